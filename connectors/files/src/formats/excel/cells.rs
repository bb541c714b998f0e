//! A workbook's sheets, row by row, whichever kind of file it is.

use std::borrow::Cow;
use std::fs::File;
use std::io::{BufReader, Read};
use std::path::Path;

use calamine::{Data, DataRef, ExcelDateTime, Reader, SheetType, Xls, Xlsx};
use datumsync_connector::{Error, Result, Value};

use crate::header::{MAX_COLUMNS, too_many_columns};

/// Sheets shrink 10 to 30 times in a workbook. Only a large one is held to the ratio.
const MAX_EXPANSION: u128 = 200;
const SMALL_BYTES: u128 = 256 << 20;
const MAX_BYTES: u128 = 8 << 30;

/// Stands for a formula that was saved without its value, which must not pass for a blank cell.
const NOT_CALCULATED: &str = "#NOT-CALCULATED";

#[derive(Clone, Copy, PartialEq)]
pub enum Sort {
    Integer,
    Float,
    Boolean,
    Date,
    Time,
    Timestamp,
    Text,
}

#[derive(Clone, Default)]
pub enum Cell<'a> {
    #[default]
    Empty,
    Integer(i64),
    Float(f64),
    Boolean(bool),
    /// Dates and times are ISO 8601 text.
    Text(Sort, Cow<'a, str>),
}

impl Cell<'_> {
    pub fn sort(&self) -> Option<Sort> {
        match self {
            Cell::Empty => None,
            Cell::Integer(_) => Some(Sort::Integer),
            Cell::Float(_) => Some(Sort::Float),
            Cell::Boolean(_) => Some(Sort::Boolean),
            Cell::Text(sort, _) => Some(*sort),
        }
    }

    pub fn value(&self) -> Value<'_> {
        match self {
            Cell::Empty => Value::Null,
            Cell::Integer(number) => Value::Int(*number),
            Cell::Float(number) => Value::Real(*number),
            Cell::Boolean(flag) => Value::Int((*flag).into()),
            Cell::Text(_, text) => Value::text(text),
        }
    }

    pub fn text(&self) -> Cow<'_, str> {
        match self {
            Cell::Empty => "".into(),
            Cell::Text(_, text) => text.as_ref().into(),
            Cell::Boolean(flag) => if *flag { "TRUE" } else { "FALSE" }.into(),
            number => number.value().to_string().into(),
        }
    }

    pub fn is_blank(&self) -> bool {
        matches!(self, Cell::Empty) || matches!(self, Cell::Text(_, text) if text.trim().is_empty())
    }
}

impl<'a> From<DataRef<'a>> for Cell<'a> {
    fn from(data: DataRef<'a>) -> Self {
        match data {
            DataRef::SharedString(text) => Cell::Text(Sort::Text, text.into()),
            other => Data::from(other).into(),
        }
    }
}

impl From<Data> for Cell<'_> {
    fn from(data: Data) -> Self {
        match data {
            Data::Empty => Cell::Empty,
            Data::Int(number) => Cell::Integer(number),
            Data::Float(number) if number.fract() == 0.0 && number.abs() < 1e15 => Cell::Integer(number as i64),
            // By its digits: a long id is the number that Excel shows, not the nearest binary one.
            Data::Float(number) if number.fract() == 0.0 => {
                number.to_string().parse().map_or(Cell::Float(number), Cell::Integer)
            }
            Data::Float(number) => Cell::Float(number),
            Data::Bool(flag) => Cell::Boolean(flag),
            Data::DateTime(time) => spell_time(time),
            Data::DateTimeIso(text) => {
                Cell::Text(if text.contains('T') { Sort::Timestamp } else { Sort::Date }, text.into())
            }
            Data::String(text) | Data::DurationIso(text) => Cell::Text(Sort::Text, text.into()),
            Data::Error(error) => Cell::Text(Sort::Text, error.to_string().into()),
        }
    }
}

fn spell_time(time: ExcelDateTime) -> Cell<'static> {
    const LAST_DAY: f64 = 2_958_466.0;
    let days = time.as_f64();
    if !(0.0..LAST_DAY).contains(&days) {
        return Cell::Float(days);
    }
    let clock = |hour: u64, minute, second, milli| match milli {
        0 => format!("{hour:02}:{minute:02}:{second:02}"),
        _ => format!("{hour:02}:{minute:02}:{second:02}.{milli:03}"),
    };
    if time.is_duration() || days < 1.0 {
        let all = (days * 86_400_000.0).round() as u64;
        let sort = if time.is_duration() { Sort::Text } else { Sort::Time };
        return Cell::Text(sort, clock(all / 3_600_000, all / 60_000 % 60, all / 1000 % 60, all % 1000).into());
    }
    let (year, month, day, hour, minute, second, milli) = time.to_ymd_hms_milli();
    let date = format!("{year:04}-{month:02}-{day:02}");
    match (hour, minute, second, milli) {
        (0, 0, 0, 0) => Cell::Text(Sort::Date, date.into()),
        _ => Cell::Text(
            Sort::Timestamp,
            format!("{date}T{}", clock(hour.into(), minute.into(), second.into(), milli.into())).into(),
        ),
    }
}

pub enum Workbook {
    Xlsx(Box<Xlsx<BufReader<File>>>),
    Xls(Box<Xls<BufReader<File>>>),
}

/// Takes a row that is not blank, with its number. Returns whether to go on.
pub type Visit<'a> = &'a mut dyn FnMut(u64, &[Cell]) -> Result<bool>;

fn unreadable(cause: impl std::fmt::Display) -> Error {
    Error::data(format!("it cannot be read as a workbook: {cause}"))
        .with_cure("check that it is whole and has no password, or save it again as .xlsx")
}

impl Workbook {
    /// The content decides which kind it is, since the extension often lies.
    pub fn open(path: &Path) -> Result<Workbook> {
        let mut magic = Vec::new();
        File::open(path)?.take(2).read_to_end(&mut magic)?;
        let file = BufReader::new(File::open(path)?);
        match magic.as_slice() {
            b"PK" => {
                let packed = u128::from(path.metadata()?.len());
                let unpacked =
                    zip::ZipArchive::new(File::open(path)?).map_err(unreadable)?.decompressed_size().unwrap_or(0);
                if unpacked > (packed * MAX_EXPANSION).clamp(SMALL_BYTES, MAX_BYTES) {
                    return Err(Error::data("it unpacks to more than the limit of 8 GB, or of 200 times its size")
                        .with_cure("save the sheet as CSV"));
                }
                Ok(Workbook::Xlsx(Box::new(Xlsx::new(file).map_err(unreadable)?)))
            }
            [0xd0, 0xcf] => Ok(Workbook::Xls(Box::new(Xls::new(file).map_err(unreadable)?))),
            [] => Err(unreadable("it is empty")),
            _ => Err(unreadable("it is text or a web page under a workbook's name")),
        }
    }

    /// The names of the worksheets, without charts and macros.
    pub fn sheets(&self) -> Vec<String> {
        let sheets = match self {
            Workbook::Xlsx(book) => book.sheets_metadata(),
            Workbook::Xls(book) => book.sheets_metadata(),
        };
        sheets.iter().filter(|sheet| sheet.typ == SheetType::WorkSheet).map(|sheet| sheet.name.clone()).collect()
    }

    pub fn each_row(&mut self, sheet: &str, visit: Visit) -> Result<()> {
        match self {
            Workbook::Xlsx(book) => {
                let mut reader = book.worksheet_cells_reader(sheet).map_err(unreadable)?;
                let cells =
                    std::iter::from_fn(|| reader.next_cell_with_formula_metadata().map_err(unreadable).transpose());
                let cells = cells.map(|cell| {
                    cell.map(|cell| match cell.value {
                        DataRef::Empty if cell.formula.is_some() => {
                            (cell.pos, Cell::Text(Sort::Text, NOT_CALCULATED.into()))
                        }
                        value => (cell.pos, value.into()),
                    })
                });
                gather(cells, visit)
            }
            Workbook::Xls(book) => {
                let range = book.worksheet_range(sheet).map_err(unreadable)?;
                let (top, left) = range.start().unwrap_or_default();
                let cells = range.used_cells();
                gather(
                    cells
                        .map(|(row, column, data)| Ok(((top + row as u32, left + column as u32), data.clone().into()))),
                    visit,
                )
            }
        }
    }
}

fn gather<'a>(cells: impl Iterator<Item = Result<((u32, u32), Cell<'a>)>>, visit: Visit) -> Result<()> {
    let (mut row, mut current) = (Vec::new(), 0);
    let mut send = |number: u32, row: &[Cell]| {
        Ok::<_, Error>(row.iter().all(Cell::is_blank) || visit(u64::from(number) + 1, row)?)
    };
    for cell in cells {
        let ((number, column), cell) = cell?;
        if number != current {
            if !send(current, &row)? {
                return Ok(());
            }
            row.clear();
            current = number;
        }
        let column = Some(column as usize).filter(|&column| column < MAX_COLUMNS).ok_or_else(too_many_columns)?;
        if cell.sort().is_some() {
            row.resize(row.len().max(column + 1), Cell::Empty);
            row[column] = cell;
        }
    }
    send(current, &row).map(drop)
}
