//! From the bytes of a text file or a workbook to rows of cells.

use std::io::Cursor;

use calamine::{Data, Reader, SheetVisible};
use chardetng::{EncodingDetector, Iso2022JpDetection, Utf8Detection};
use datumsync_error::{Error, Result};
use zeroize::Zeroizing;

pub(super) struct Row {
    /// As an editor or a spreadsheet shows it.
    pub number: usize,
    /// Likewise, that of its first cell's column.
    pub first_column: usize,
    pub cells: Zeroizing<Vec<String>>,
}

pub(super) struct Sheet {
    pub name: String,
    pub rows: Vec<Row>,
}

impl Row {
    fn new(number: usize, cells: impl Iterator<Item = impl AsRef<str>>) -> Row {
        let mut cells: Vec<String> = cells.map(|cell| cell.as_ref().trim().to_owned()).collect();
        cells.truncate(cells.iter().rposition(|cell| !cell.is_empty()).map_or(0, |last| last + 1));
        Row { number, first_column: 1, cells: Zeroizing::new(cells) }
    }

    pub fn cell(&self, column: usize) -> &str {
        self.cells.get(column).map_or("", String::as_str)
    }
}

/// By the signature of a zip or an OLE file.
pub(super) fn is_workbook(bytes: &[u8]) -> bool {
    bytes.starts_with(b"PK\x03\x04") || bytes.starts_with(b"\xd0\xcf\x11\xe0")
}

/// The visible sheets.
pub(super) fn sheets(bytes: &[u8]) -> Result<Vec<Sheet>> {
    // The library's own messages can quote a cell.
    let unreadable = |_| {
        Error::parameters("the workbook cannot be read").with_cure("save it again as .xlsx or CSV, with no password")
    };
    let mut workbook = calamine::open_workbook_auto_from_rs(Cursor::new(bytes)).map_err(unreadable)?;
    let visible = workbook.sheets_metadata().iter().filter(|sheet| sheet.visible == SheetVisible::Visible);
    let names: Vec<String> = visible.map(|sheet| sheet.name.clone()).collect();
    let text = |cell: &Data| if let Data::DateTime(_) = cell { "a date".to_owned() } else { cell.to_string() };
    let read = |name: String| {
        let range = workbook.worksheet_range(&name).map_err(unreadable)?;
        let (first, first_column) =
            range.start().map_or((1, 1), |(row, column)| (row as usize + 1, column as usize + 1));
        let row = |(cells, number): (&[Data], usize)| Row { first_column, ..Row::new(number, cells.iter().map(text)) };
        let rows = range.rows().zip(first..).map(row);
        Ok(Sheet { name, rows: rows.filter(|row| !row.cells.is_empty()).collect() })
    };
    names.into_iter().map(read).collect()
}

pub(super) fn decode(bytes: &[u8]) -> Zeroizing<String> {
    let mut detector = EncodingDetector::new(Iso2022JpDetection::Deny);
    detector.feed(bytes, true);
    // A few Chinese headers among digits are too little evidence without the hint.
    Zeroizing::new(detector.guess(Some(b"cn"), Utf8Detection::Allow).decode(bytes).0.into_owned())
}

/// The text as each of the usual delimiters would cut it. The header shows which one is right.
pub(super) fn cuts(text: &str) -> impl Iterator<Item = Vec<Row>> {
    let text = Zeroizing::new(text.replace("\r\n", "\n").replace('\r', "\n").replace('，', ",").replace('；', ";"));
    b",;\t| ".iter().map(move |&delimiter| {
        let mut reader = csv::ReaderBuilder::new()
            .delimiter(delimiter)
            .has_headers(false)
            .flexible(true)
            .from_reader(text.as_bytes());
        let row = |record: csv::StringRecord| {
            // A record's position is where the one before it ended, which may be some blank lines earlier.
            let (line, byte) =
                record.position().map_or((0, 0), |position| (position.line() as usize, position.byte() as usize));
            let blank_lines = text.bytes().skip(byte).take_while(|&byte| byte == b'\n').count();
            Row::new(line + blank_lines, record.iter().filter(|cell| delimiter != b' ' || !cell.is_empty()))
        };
        reader.records().map_while(Result::ok).map(row).filter(|row| !row.cells.is_empty()).collect()
    })
}

/// Chinese input methods type Latin letters and digits in their full-width forms.
pub(super) fn narrow(letter: char) -> char {
    match letter {
        '！'..='～' => char::from_u32(letter as u32 - 0xfee0).unwrap_or(letter),
        _ => letter,
    }
}
