//! Streams rows into a new workbook. Text is never a formula, and what Excel would round is written as text.

use std::io::{BufWriter, Write};

use datumsync_connector::{Batch, Column, ColumnType, Error, Fault, Limitation, Result, Table, Value};
use jiff::civil::{DateTime, Time, date};
use jiff::fmt::temporal::Pieces;
use zip::write::{SimpleFileOptions, StreamWriter};
use zip::{CompressionMethod, ZipWriter};

use super::package::{self, Look};
use crate::formats::{loss, note, unrecorded_crs};
use crate::geometry::{WktStyle, write_wkt};
use crate::text::push_value;
use crate::{Output, Writer};

const MAX_ROWS: u64 = 1 << 20;
const MAX_COLUMNS: usize = 1 << 14;
const MAX_TEXT: usize = 32_767;
const MAX_NAME: usize = 31;
const MAX_DIGITS: usize = 15;

pub struct ExcelWriter {
    zip: ZipWriter<StreamWriter<BufWriter<Box<dyn Write + Send>>>>,
    sheets: Vec<String>,
    /// With each one's letters.
    columns: Vec<(Column, String)>,
    rows: u64,
    xml: Vec<u8>,
    text: Vec<u8>,
}

pub fn limitations(table: &Table) -> Vec<Limitation> {
    let mut limitations = unrecorded_crs(table);
    if table.columns.len() > MAX_COLUMNS {
        limitations.push(loss(format!("a sheet holds at most {MAX_COLUMNS} columns")));
    }
    let name = sheet_name(&table.name, &[]);
    limitations
        .extend((name != table.name).then(|| note(format!("its sheet is named {name:?}, as Excel's rules require"))));
    limitations
}

fn sheet_name(table: &str, taken: &[String]) -> String {
    let legal = table.replace(|letter: char| letter.is_control() || r"[]:*?/\".contains(letter), "_");
    let legal = Some(legal.trim_matches('\'')).filter(|name| !name.is_empty()).unwrap_or("Sheet");
    let numbered = |number: usize| {
        let suffix = if number == 1 { String::new() } else { format!("~{number}") };
        let mut length = suffix.len();
        let fits = |letter: &char| {
            length += letter.len_utf16();
            length <= MAX_NAME
        };
        legal.chars().take_while(fits).collect::<String>() + &suffix
    };
    let is_free = |name: &String| taken.iter().all(|other| other.to_lowercase() != name.to_lowercase());
    (1..=taken.len() + 1).map(numbered).find(is_free).unwrap_or_default()
}

fn letters(index: usize) -> String {
    let before = if index < 26 { String::new() } else { letters(index / 26 - 1) };
    format!("{before}{}", char::from(b'A' + (index % 26) as u8))
}

impl ExcelWriter {
    pub fn create(output: &Output, table: &Table) -> Result<ExcelWriter> {
        let zip = ZipWriter::new_stream(BufWriter::with_capacity(128 << 10, output.stream()?));
        let mut writer =
            ExcelWriter { zip, sheets: Vec::new(), columns: Vec::new(), rows: 0, xml: Vec::new(), text: Vec::new() };
        writer.start_sheet(table)?;
        Ok(writer)
    }

    fn start_part(&mut self, path: &str, content: &str) -> Result<()> {
        let options =
            SimpleFileOptions::default().compression_method(CompressionMethod::Deflated).compression_level(Some(2));
        self.zip.start_file(path, options).map_err(std::io::Error::from)?;
        Ok(self.zip.write_all(content.as_bytes())?)
    }

    fn start_sheet(&mut self, table: &Table) -> Result<()> {
        self.sheets.push(sheet_name(&table.name, &self.sheets));
        self.columns = table.columns.iter().cloned().zip((0..).map(letters)).collect();
        self.rows = 0;
        let least = |column: &Column| if matches!(column.kind, ColumnType::Timestamp { .. }) { 20 } else { 14 };
        let widths = table.columns.iter().map(|column| (column.name.len() + 2).clamp(least(column), 40));
        self.start_part(&package::sheet_path(self.sheets.len()), &package::sheet_start(widths))?;
        self.push_row(|index| Value::text(&table.columns[index].name)).map_err(Error::data)?;
        self.flush_rows()
    }

    fn flush_rows(&mut self) -> Result<()> {
        self.zip.write_all(&self.xml)?;
        self.xml.clear();
        Ok(())
    }

    fn push_row<'v>(&mut self, value: impl Fn(usize) -> Value<'v>) -> Result<(), String> {
        let (xml, text, mut buffer) = (&mut self.xml, &mut self.text, itoa::Buffer::new());
        let (start, number) = (xml.len(), buffer.format(self.rows + 1));
        push_all(xml, &["<row r=\"", number, "\">"]);
        for (index, (column, letters)) in self.columns.iter().enumerate() {
            let value = value(index);
            if value.is_null() {
                continue;
            }
            push_all(xml, &["<c r=\"", letters, number]);
            text.clear();
            let content =
                if self.rows == 0 { spell_text(value, Look::Heading, text) } else { spell(column, value, text) };
            if let Err(reason) = content.and_then(|content| push_cell(content, text, xml)) {
                xml.truncate(start);
                return Err(format!("column {:?}: {reason}", column.name));
            }
        }
        xml.extend_from_slice(b"</row>");
        self.rows += 1;
        Ok(())
    }
}

enum Content {
    Number(Look),
    Boolean,
    Text(Look),
}

fn spell_text(value: Value, look: Look, out: &mut Vec<u8>) -> Result<Content, &'static str> {
    push_value(out, &ColumnType::Any, value);
    Ok(Content::Text(look))
}

/// Appends a cell's content, and says what it is.
fn spell(column: &Column, value: Value, out: &mut Vec<u8>) -> Result<Content, &'static str> {
    let kind = &column.kind;
    let (content, value) = match (value, kind) {
        (Value::Int(0 | 1), ColumnType::Boolean) => {
            push_value(out, &ColumnType::Int64, value);
            return Ok(Content::Boolean);
        }
        (Value::Blob(wkb), ColumnType::Geometry(_)) => {
            return write_wkt(wkb, WktStyle::of(column), out).map(|()| Content::Text(Look::Text));
        }
        (Value::Int(number), _) if number.unsigned_abs() < 10_u64.pow(MAX_DIGITS as u32) => (Look::Plain, value),
        (Value::Real(number), _) if number.is_finite() => (Look::Plain, value),
        (Value::Text(text), ColumnType::Decimal { .. }) if is_short_number(text) => (Look::Plain, value),
        (Value::Text(text), ColumnType::Date | ColumnType::Time | ColumnType::Timestamp { .. }) => {
            match serial(kind, text) {
                Some((look, days)) => (look, Value::Real(days)),
                None => return spell_text(value, Look::Text, out),
            }
        }
        _ => return spell_text(value, Look::Text, out),
    };
    push_value(out, kind, value);
    Ok(Content::Number(content))
}

fn is_short_number(text: &[u8]) -> bool {
    text.iter().filter(|byte| byte.is_ascii_digit()).count() <= MAX_DIGITS
        && str::from_utf8(text).is_ok_and(|text| text.parse().is_ok_and(f64::is_finite))
}

/// Days as Excel counts them. It knows no zones, nothing below a millisecond, and no true date before March 1900.
fn serial(kind: &ColumnType, text: &[u8]) -> Option<(Look, f64)> {
    let text = str::from_utf8(text).ok()?;
    let (look, since) = if *kind == ColumnType::Time {
        let time: Time = Some(text).filter(|text| !text.contains(['+', '-']))?.parse().ok()?;
        (Look::Time, time.duration_since(Time::midnight()))
    } else {
        let pieces =
            Pieces::parse(text).ok().filter(|pieces| pieces.offset().is_none() && pieces.date() >= date(1900, 3, 1))?;
        let time: DateTime = pieces.date().to_datetime(pieces.time().unwrap_or_default());
        (
            if pieces.time().is_some() { Look::Timestamp } else { Look::Date },
            time.duration_since(date(1899, 12, 30).into()),
        )
    };
    (since.subsec_nanos() % 1_000_000 == 0).then(|| (look, since.as_millis() as f64 / 86_400_000.0))
}

fn push_all(xml: &mut Vec<u8>, pieces: &[&str]) {
    pieces.iter().for_each(|piece| xml.extend_from_slice(piece.as_bytes()));
}

/// Continues a cell whose reference is still open.
fn push_cell(content: Content, spelled: &[u8], xml: &mut Vec<u8>) -> Result<(), &'static str> {
    let text = str::from_utf8(spelled).map_err(|_| "the text is not valid UTF-8")?;
    let mut buffer = itoa::Buffer::new();
    match content {
        Content::Boolean => push_all(xml, &["\" t=\"b\"><v>", text, "</v></c>"]),
        Content::Number(Look::Plain) => push_all(xml, &["\"><v>", text, "</v></c>"]),
        Content::Number(look) => push_all(xml, &["\" s=\"", buffer.format(look as u8), "\"><v>", text, "</v></c>"]),
        Content::Text(_) if text.len() > MAX_TEXT && text.encode_utf16().count() > MAX_TEXT => {
            return Err("a cell holds at most 32,767 characters");
        }
        Content::Text(look) => {
            let space = if text.trim_ascii().len() < text.len() || text.contains('\n') {
                " xml:space=\"preserve\""
            } else {
                ""
            };
            push_all(xml, &["\" s=\"", buffer.format(look as u8), "\" t=\"inlineStr\"><is><t", space, ">"]);
            push_escaped(text, xml);
            xml.extend_from_slice(b"</t></is></c>");
        }
    }
    Ok(())
}

/// What XML cannot hold is written `_xHHHH_`, and so is the underscore of text that already looks like that.
fn push_escaped(text: &str, xml: &mut Vec<u8>) {
    if !text
        .bytes()
        .fold(false, |found, byte| found | (byte < b' ') | matches!(byte, b'<' | b'>' | b'&' | b'"' | b'_' | 0xef))
    {
        return xml.extend_from_slice(text.as_bytes());
    }
    for (at, letter) in text.char_indices() {
        let looks_escaped = || matches!(&text.as_bytes()[at..], [b'_', b'x', digits @ .., ] if digits.get(4) == Some(&b'_') && digits[..4].iter().all(u8::is_ascii_hexdigit));
        match letter {
            '<' | '>' | '&' | '"' | '\r' => push_all(xml, &[&format!("&#{};", letter as u32)]),
            '\t' | '\n' => xml.push(letter as u8),
            _ if letter < ' ' || matches!(letter, '\u{fffe}' | '\u{ffff}') || looks_escaped() => {
                push_all(xml, &[&format!("_x{:04X}_", letter as u32)]);
            }
            _ => push_all(xml, &[letter.encode_utf8(&mut [0; 4])]),
        }
    }
}

impl Writer for ExcelWriter {
    fn write(&mut self, batch: &Batch) -> Result<Vec<Fault>> {
        let cells = batch.cells()?;
        let refusal = |row| self.push_row(|column| cells[column].get(row)).err().map(|reason| Fault::new(row, reason));
        let faults = (0..batch.rows).filter_map(refusal).collect();
        if self.rows > MAX_ROWS {
            return Err(
                Error::data("a sheet holds at most 1,048,575 rows under its header").with_cure("write CSV or Parquet")
            );
        }
        self.flush_rows().map(|()| faults)
    }

    fn next_table(&mut self, table: &Table) -> Result<()> {
        self.zip.write_all(package::SHEET_END.as_bytes())?;
        self.start_sheet(table)
    }

    fn finish(mut self: Box<Self>) -> Result<()> {
        self.zip.write_all(package::SHEET_END.as_bytes())?;
        let escaped = |name: &String| {
            let mut xml = Vec::new();
            push_escaped(name, &mut xml);
            String::from_utf8_lossy(&xml).into_owned()
        };
        for (path, content) in package::parts(&self.sheets.iter().map(escaped).collect::<Vec<_>>()) {
            self.start_part(path, &content)?;
        }
        Ok(self.zip.finish().map_err(std::io::Error::from)?.flush()?)
    }
}
