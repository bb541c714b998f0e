//! Finds the cells that change, by comparing the rows that arrive with those of the original sheet.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::BufReader;
use std::path::Path;

use calamine::{Data, Xlsx};
use datumsync_connector::{Batch, ColumnType, Error, Fault, Key, Result, Table, Value};
use datumsync_files::geometry::{WktStyle, write_wkt};
use datumsync_files::header;

use crate::original::Original;
use crate::{Origin, origin, unreadable};

const MAX_COLUMNS: usize = 16_384;
const MAX_TEXT: usize = 32_767;

/// Excel keeps 15 digits of a number.
const LONG_NUMBER: u64 = 1_000_000_000_000_000;

pub enum Content {
    Blank,
    Number(f64),
    Text(String),
}

/// By row, counted from 1, and column, counted from 0.
pub type Edits = BTreeMap<u64, BTreeMap<usize, Content>>;

pub struct SheetEditor {
    sheet: String,
    table: Table,
    /// For each of the table's columns, its place in a row and its index in the original's.
    columns: Vec<(usize, Option<usize>)>,
    /// The place of each of the original's columns, and those that are dropped.
    places: Vec<usize>,
    dropped: Vec<usize>,
    /// The original's rows that have not arrived.
    awaited: BTreeMap<u64, Key>,
    edits: Edits,
}

pub type Book = Xlsx<BufReader<File>>;

/// A sheet's first rows from the row `from` on, by their numbers, and the first place that none of them uses, or
/// with `is_whole` none in the sheet.
pub fn sample(book: &mut Book, sheet: &str, from: u64, is_whole: bool) -> Result<(BTreeMap<u64, Vec<String>>, usize)> {
    let mut cells = book.worksheet_cells_reader(sheet).map_err(unreadable)?;
    let (mut sample, mut width) = (BTreeMap::<u64, Vec<String>>::new(), 0);
    while let Some(cell) = cells.next_cell().map_err(unreadable)? {
        let ((row, column), text) = (cell.get_position(), Data::from(cell.get_value().clone()).to_string());
        if text.trim().is_empty() || column as usize >= MAX_COLUMNS {
            continue;
        }
        width = width.max(column as usize + 1);
        let row = u64::from(row) + 1;
        if row >= from && (sample.len() < header::SAMPLE_ROWS || sample.contains_key(&row)) {
            let texts = sample.entry(row).or_default();
            texts.resize(texts.len().max(column as usize + 1), String::new());
            texts[column as usize] = text;
        } else if row >= from && !is_whole {
            break;
        }
    }
    Ok((sample, width))
}

/// The header's row, the name that the reader gives each place, and the first place that no cell uses.
fn locate(path: &Path, sheet: &str, named: Option<u64>, is_whole: bool) -> Result<(u64, Vec<String>, usize)> {
    let (sample, width) =
        sample(&mut calamine::open_workbook(path).map_err(unreadable)?, sheet, named.unwrap_or(0), is_whole)?;
    let (mut numbers, mut rows): (Vec<u64>, Vec<_>) = sample.into_iter().unzip();
    let index = header::locate(&mut rows, &mut numbers, named)?;
    Ok((numbers[index], header::names(&rows[index], width)?, width))
}

impl SheetEditor {
    pub fn open(table: &Table) -> Result<SheetEditor> {
        let Origin { path, sheet, header_row, ticket, .. } = origin(table)?;
        let Original { table: original, rows: awaited } = Original::take(ticket)?;
        // A column that is added, or that has no heading, may lie to the right of all that the first rows show.
        let is_whole = table.columns.iter().any(|column| original.column_index(&column.name).is_none())
            || original.columns.iter().any(|column| column.name.starts_with("column_"));
        let (header, names, mut free) = locate(&path, &sheet, header_row, is_whole)?;
        // A heading that is a date is spelled another way there, and its column is found by its neighbour.
        let mut places: Vec<usize> = Vec::new();
        for column in &original.columns {
            let next = places.last().map_or(0, |last| last + 1);
            let beside = || names.iter().skip(next).position(|name| !name.starts_with("column_")).map(|gap| next + gap);
            let place = names.iter().position(|name| *name == column.name).or_else(beside);
            places.push(place.ok_or_else(|| unreadable(format!("column {:?} is not found", column.name)))?);
        }
        let (mut headings, mut columns) = (BTreeMap::new(), Vec::new());
        for column in &table.columns {
            let own = original.column_index(&column.name);
            columns.push((own.map_or(free, |own| places[own]), own));
            if own.is_none() {
                headings.insert(free, Content::Text(column.name.clone()));
                free += 1;
            }
        }
        let dropped: Vec<usize> =
            places.iter().copied().filter(|place| columns.iter().all(|own| own.0 != *place)).collect();
        headings.extend(dropped.iter().map(|&place| (place, Content::Blank)));
        let edits = Edits::from_iter((header > 0).then_some((header, headings)));
        Ok(SheetEditor { sheet, table: table.clone(), columns, places, dropped, awaited, edits })
    }

    pub fn take(&mut self, batch: &Batch) -> Result<Vec<Fault>> {
        let (cells, mut faults) = (batch.cells()?, Vec::new());
        for (row, number) in numbers(batch)?.iter().enumerate() {
            let old = self
                .awaited
                .get(number)
                .ok_or_else(|| Error::unavailable("the source changed while it was being read"))?;
            let old: Vec<Value> = old.values().collect();
            let changed = self.columns.iter().zip(&cells).zip(&self.table.columns).filter_map(
                |((&(place, own), cells), column)| {
                    let value =
                        Some(cells.get(row)).filter(|value| *value != own.map_or(Value::Null, |own| old[own]))?;
                    let content = content(value, &column.kind, || WktStyle::of(column));
                    Some(
                        content
                            .map(|content| (place, content))
                            .map_err(|why| format!("column {:?} {why}", column.name)),
                    )
                },
            );
            match changed.chain(self.dropped.iter().map(|&place| Ok((place, Content::Blank)))).collect() {
                Ok(changed) => {
                    self.edits.insert(*number, changed);
                    self.awaited.remove(number);
                }
                Err(reason) => faults.push(Fault::new(row, reason)),
            }
        }
        Ok(faults)
    }

    /// The headings of the original's columns in which a cell has changed so far.
    pub fn changed_headings(&self) -> impl Iterator<Item = String> {
        let columns = self.columns.iter().zip(&self.table.columns);
        columns
            .filter(|((place, own), _)| own.is_some() && self.edits.values().any(|row| row.contains_key(place)))
            .map(|(_, column)| column.name.clone())
    }

    /// A row that was rejected or filtered out is emptied, since it would keep its old coordinates.
    pub fn finish(mut self) -> (String, Edits) {
        let blanks = || self.places.iter().map(|&place| (place, Content::Blank)).collect();
        self.edits.extend(self.awaited.keys().map(|&number| (number, blanks())));
        (self.sheet, self.edits)
    }
}

pub fn numbers(batch: &Batch) -> Result<&[u64]> {
    let numbers = batch.places.as_ref().map(|places| places.numbers.as_slice());
    numbers.ok_or_else(|| Error::usage("its rows can no longer be told apart").with_cure("write another format"))
}

fn content(value: Value, kind: &ColumnType, style: impl FnOnce() -> WktStyle) -> Result<Content, &'static str> {
    let text = match (value, kind) {
        (Value::Null, _) => return Ok(Content::Blank),
        (Value::Int(number), _) if number.unsigned_abs() < LONG_NUMBER => return Ok(Content::Number(number as f64)),
        (Value::Real(number), _) if number.is_finite() => return Ok(Content::Number(number)),
        (Value::Blob(wkb), ColumnType::Geometry(_)) => {
            let mut text = Vec::new();
            write_wkt(wkb, style(), &mut text)?;
            String::from_utf8_lossy(&text).into_owned()
        }
        (other, _) => other.to_string(),
    };
    if text.encode_utf16().count() > MAX_TEXT
        || text.contains(|letter: char| letter < ' ' && !"\t\n\r".contains(letter))
    {
        return Err("is longer than a cell, or holds a control character");
    }
    Ok(Content::Text(text))
}
