//! Writes records, in fields that widen to hold their values.
//!
//! Widths are not known before the last row. Records are written as wide as they are so far, and if the widths grew
//! after the first batch, the file is copied once at the end.

use std::fs::{self, File};
use std::io::{BufReader, BufWriter, Read, Write};
use std::path::{Path, PathBuf};

use datumsync_connector::{Cells, ColumnType, Error, Result, Value};
use datumsync_files::Output;

use super::plan::{MAX_WIDTH, Plan};
use super::{END_OF_FIELDS, END_OF_FILE, FIELD_BYTES, Field, HEADER_BYTES, cell};
use crate::check_size;
use crate::style::Style;

const DBASE_3: u8 = 3;

/// Consecutive records of the same widths.
struct Stretch {
    widths: Vec<usize>,
    records: u64,
}

pub struct RecordWriter {
    path: PathBuf,
    file: Box<dyn Write + Send>,
    plan: Plan,
    date: [u8; 3],
    has_end_mark: bool,
    stretches: Vec<Stretch>,
    count: u64,
    /// The cells of the rows not yet sent, and where each ends.
    texts: Vec<u8>,
    ends: Vec<usize>,
    staged_rows: u64,
    records: Vec<u8>,
}

impl RecordWriter {
    pub fn create(path: &Path, plan: Plan, style: Option<&Style>) -> Result<RecordWriter> {
        let today = jiff::Timestamp::now().to_zoned_datetime(jiff::tz::TimeZone::UTC);
        let today = [(today.year() - 1900) as u8, today.month() as u8, today.day() as u8];
        let mut writer = RecordWriter {
            path: path.to_owned(),
            file: Output::Path(path.to_owned()).stream()?,
            plan,
            date: style.map_or(today, |style| style.date),
            has_end_mark: style.is_none_or(|style| !style.lacks_end_mark),
            stretches: Vec::new(),
            count: 0,
            texts: Vec::new(),
            ends: Vec::new(),
            staged_rows: 0,
            records: Vec::new(),
        };
        let header = writer.header();
        writer.file.write_all(&header)?;
        Ok(writer)
    }

    /// Takes a row, or says why the table cannot hold it.
    pub fn stage(&mut self, cells: &[Cells], row: usize) -> Result<(), String> {
        let (texts_before, ends_before) = (self.texts.len(), self.ends.len());
        for planned in &self.plan.fields {
            let (start, field) = (self.texts.len(), planned.field);
            let spelled = match cells[planned.source].get(row) {
                Value::Blob(bytes) if planned.is_verbatim && bytes.len() <= field.width => {
                    self.texts.extend_from_slice(bytes);
                    Ok(())
                }
                value => cell::spell(field, &planned.column.kind, value, self.plan.encoding, &mut self.texts),
            };
            let refusal = match self.texts.len() - start {
                length if length > MAX_WIDTH.max(field.width) => {
                    Some(format!("has {length} bytes, and a dBASE field holds {MAX_WIDTH}"))
                }
                _ => spelled.err(),
            };
            if let Some(refusal) = refusal {
                self.texts.truncate(texts_before);
                self.ends.truncate(ends_before);
                return Err(format!("column {:?} {refusal}", planned.column.name));
            }
            self.ends.push(self.texts.len());
        }
        self.staged_rows += 1;
        Ok(())
    }

    fn widths(&self) -> Vec<usize> {
        self.plan.fields.iter().map(|planned| planned.field.width).collect()
    }

    fn record_bytes(&self) -> usize {
        1 + self.widths().iter().sum::<usize>()
    }

    fn widen(&mut self) {
        let (fields, mut start) = (&mut self.plan.fields, 0);
        for (&end, index) in self.ends.iter().zip((0..fields.len()).cycle()) {
            let (length, planned) = (end - std::mem::replace(&mut start, end), &mut fields[index]);
            if length > planned.field.width {
                // Text of no stated width gets room to spare, so that a later batch seldom needs more.
                let is_bounded = matches!(planned.column.kind, ColumnType::Text { max_chars: Some(_) });
                let step = if planned.field.letter == b'C' && !is_bounded { 32 } else { 1 };
                planned.field.width = length.next_multiple_of(step).min(MAX_WIDTH);
            }
        }
    }

    pub fn send(&mut self) -> Result<()> {
        self.widen();
        let (widths, rows) = (self.widths(), std::mem::take(&mut self.staged_rows));
        if self.record_bytes() > usize::from(u16::MAX) {
            return Err(Error::data("a record would pass the format's limit of 65,535 bytes")
                .with_cure("write a GeoPackage, or `drop` some columns"));
        }
        self.count += rows;
        check_size("dbf", self.header().len() as u64 + self.count * self.record_bytes() as u64)?;
        match self.stretches.last_mut() {
            Some(last) if last.widths == widths => last.records += rows,
            _ => self.stretches.push(Stretch { widths, records: rows }),
        }
        let (mut start, mut ends) = (0, self.ends.drain(..));
        for _ in 0..rows {
            self.records.push(b' ');
            for (planned, end) in self.plan.fields.iter().zip(&mut ends) {
                pad(planned.field, &self.texts[std::mem::replace(&mut start, end)..end], &mut self.records);
            }
            if self.records.len() >= 1 << 20 {
                self.file.write_all(&self.records)?;
                self.records.clear();
            }
        }
        self.texts.clear();
        Ok(())
    }

    fn header(&self) -> Vec<u8> {
        let length = HEADER_BYTES + FIELD_BYTES * self.plan.fields.len() + 1;
        let mut header = [&[DBASE_3][..], &self.date, &(self.count as u32).to_le_bytes()].concat();
        header.extend([length, self.record_bytes()].map(|bytes| (bytes as u16).to_le_bytes()).as_flattened());
        header.resize(HEADER_BYTES, 0);
        header[29] = self.plan.language;
        for planned in &self.plan.fields {
            let (mut bytes, field) = ([0; FIELD_BYTES], planned.field);
            bytes[..planned.name.len()].copy_from_slice(&planned.name);
            (bytes[11], bytes[16], bytes[17]) = (field.letter, field.width as u8, field.decimals as u8);
            header.extend(bytes);
        }
        header.push(END_OF_FIELDS);
        header
    }

    pub fn finish(mut self) -> Result<()> {
        self.file.write_all(&self.records)?;
        if self.stretches.len() > 1 {
            self.file.flush()?;
            self.copy_at_full_width()?;
        }
        self.file.write_all(&[END_OF_FILE][..usize::from(self.has_end_mark)])?;
        self.file.flush()?;
        Ok(File::options().write(true).open(&self.path)?.write_all(&self.header())?)
    }

    fn copy_at_full_width(&mut self) -> Result<()> {
        let narrow_path = self.path.with_extension("narrow");
        fs::rename(&self.path, &narrow_path)?;
        self.file = Box::new(BufWriter::with_capacity(1 << 20, Output::Path(self.path.clone()).stream()?));
        let (mut narrow, header) = (BufReader::with_capacity(1 << 20, File::open(&narrow_path)?), self.header());
        narrow.seek_relative(header.len() as i64)?;
        self.file.write_all(&header)?;
        for Stretch { widths, records } in &self.stretches {
            let mut record = vec![0; 1 + widths.iter().sum::<usize>()];
            for _ in 0..*records {
                narrow.read_exact(&mut record)?;
                self.records.clear();
                self.records.push(b' ');
                let mut start = 1;
                for (planned, width) in self.plan.fields.iter().zip(widths) {
                    pad(planned.field, &record[start..start + width], &mut self.records);
                    start += width;
                }
                self.file.write_all(&self.records)?;
            }
        }
        drop(narrow);
        Ok(fs::remove_file(narrow_path)?)
    }
}

#[inline]
fn pad(field: Field, text: &[u8], out: &mut Vec<u8>) {
    let end = out.len() + field.width;
    if field.is_number() && !text.is_empty() {
        out.resize(end - text.len(), b' ');
    }
    out.extend_from_slice(text);
    out.resize(end, if text.is_empty() { field.filler } else { b' ' });
}
