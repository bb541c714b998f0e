//! Reads a file that we did not write, or that was edited since, as rows of a table.

use std::collections::HashSet;
use std::path::Path;

use datumsync_connector::{Batch, Cells, ColumnType, Error, Key, Result, Sink, Table, Value};
use rusqlite::Connection;
use twox_hash::XxHash3_128;

use super::Site;
use super::shadow::{Editor, Shadow};
use crate::Reader;

/// One table of a dataset.
pub struct Found {
    reader: Box<dyn Reader>,
    pub table: Table,
}

impl Found {
    pub fn open(site: &Site, path: &Path, name: &str) -> Result<Found> {
        let mut reader = site.format.open(path, &site.options)?;
        let names = reader.tables()?;
        let own = match names.as_slice() {
            [only] if !site.is_shared() => Some(only),
            _ => names.iter().find(|own| own.eq_ignore_ascii_case(name)),
        };
        let table = reader.describe(own.ok_or_else(|| Error::data(format!("it has no table {name:?}")))?)?;
        Ok(Found { reader, table })
    }

    pub fn is_alone(&mut self) -> Result<bool> {
        Ok(self.reader.tables()?.len() == 1)
    }

    fn scan(&mut self, sink: Sink<Batch>) -> Result<()> {
        self.reader.scan(&self.table, sink)
    }

    /// Where each of a table's columns is. Formats name their geometry as they like.
    pub fn locate(&self, table: &Table) -> Vec<Option<usize>> {
        let first_geometry = |table: &Table| table.geometry_columns().next().map(|(index, _)| index);
        let locate = |index: usize| match self.table.column_index(&table.columns[index].name) {
            _ if table.has_surrogate_key && table.key[0] == index => None,
            None if first_geometry(table) == Some(index) => first_geometry(&self.table),
            None if table.columns[index].is_row_id => self.table.columns.iter().position(|column| column.is_row_id),
            found => found,
        };
        (0..table.columns.len()).map(locate).collect()
    }
}

/// Fills a shadow with a foreign file's rows.
pub fn import(database: &Connection, shadow: &Shadow, mut file: Found) -> Result<()> {
    let mut strangers = Strangers::new(&file, &shadow.table);
    let mut editor = shadow.edit(database)?;
    file.scan(&mut |batch| {
        if let Some(fault) = batch.faults.first() {
            return Err(Error::data(&fault.reason).with_cure("correct the file, or set `if_exists = \"replace\"`"));
        }
        let cells = batch.cells()?;
        (0..batch.rows).try_for_each(|row| {
            let values = strangers.values(&cells, row);
            editor.append(|column| values[column])
        })
    })?;
    shadow.index(database)
}

/// Fills `view` with what an edited file holds.
///
/// A format may round or retype what it is given, so the file is compared with a `pristine` one written from the
/// shadow and read the same way. Rows that the two share are the shadow's; the others are taken as they read.
pub fn reconcile(
    database: &Connection,
    shadow: &Shadow,
    view: &Shadow,
    mut pristine: Found,
    mut edited: Found,
) -> Result<()> {
    let table = &shadow.table;
    let content = pristine.table.columns.iter().filter(|column| !column.is_row_id).cloned().collect();
    let content = Table { columns: content, ..Table::default() };
    // Each row's hash and place, in the order of the hashes.
    let mut rows = Vec::new();
    let columns = pristine.locate(&content);
    pristine.scan(&mut |batch| {
        let (cells, first) = (batch.cells()?, rows.len());
        rows.extend((0..batch.rows).map(|row| (hash(&cells, &columns, row), first + row)));
        Ok(())
    })?;
    rows.sort_unstable();
    let mut is_intact = vec![false; rows.len()];

    let mut strangers = Strangers::new(&edited, table);
    let mut others = Vec::new();
    let columns = edited.locate(&content);
    edited.scan(&mut |batch| {
        let cells = batch.cells()?;
        let faulty: HashSet<usize> = batch.faults.iter().map(|fault| fault.row).collect();
        for row in (0..batch.rows).filter(|row| !faulty.contains(row)) {
            // Rows that are alike are matched in order, so the first one still free is found by bisection too.
            let wanted = hash(&cells, &columns, row);
            let free = rows.partition_point(|&(own, place)| own < wanted || (own == wanted && is_intact[place]));
            match rows.get(free).filter(|(own, _)| *own == wanted) {
                Some(&(_, place)) => is_intact[place] = true,
                None => others.push(Key::new(strangers.values(&cells, row))),
            }
        }
        Ok(())
    })?;

    let mut editor = view.edit(database)?;
    let mut is_intact = is_intact.into_iter();
    shadow.scan(database, table, &mut |batch| {
        let cells = batch.cells()?;
        let mut intact = (0..batch.rows).filter(|_| is_intact.next() == Some(true));
        intact.try_for_each(|row| editor.append(|column| cells[column].get(row)))
    })?;
    view.index(database)?;
    others.iter().enumerate().try_for_each(|(number, row)| add_other(database, view, &mut editor, row, number))
}

/// A row that repeats another's key gets one that no source has, so that it counts as extra.
fn add_other(database: &Connection, view: &Shadow, editor: &mut Editor, row: &Key, number: usize) -> Result<()> {
    let table = &view.table;
    let repeat = format!("(repeated, {number})");
    let mut values: Vec<Value> = row.values().collect();
    let key = Key::new(table.key.iter().map(|&column| values[column]));
    let mut is_taken = false;
    view.fetch(database, &table.keys_only(), &[key], &mut |_| {
        is_taken = true;
        Ok(())
    })?;
    if let Some(&column) = table.key.first().filter(|_| is_taken) {
        values[column] = Value::text(&repeat);
    }
    editor.append(|column| values[column])
}

fn hash(cells: &[Cells], columns: &[Option<usize>], row: usize) -> [u8; 16] {
    let values = columns.iter().map(|column| column.map_or(Value::Null, |column| cells[column].get(row)));
    XxHash3_128::oneshot(Key::new(values).as_bytes()).to_le_bytes()
}

/// Turns a file's rows into a table's. A keyless table's get negative ids, which the engine never gives.
struct Strangers<'a> {
    table: &'a Table,
    columns: Vec<Option<usize>>,
    last_id: i64,
}

impl<'a> Strangers<'a> {
    fn new(file: &Found, table: &'a Table) -> Self {
        Strangers { table, columns: file.locate(table), last_id: 0 }
    }

    fn values<'v>(&mut self, cells: &[Cells<'v>], row: usize) -> Vec<Value<'v>> {
        let kinds = self.table.columns.iter().map(|column| &column.kind);
        let cell = |column: &Option<usize>| column.map_or(Value::Null, |column| cells[column].get(row));
        let mut values: Vec<Value> =
            kinds.zip(&self.columns).map(|(kind, column)| retype(kind, cell(column))).collect();
        if self.table.has_surrogate_key {
            self.last_id -= 1;
            values[self.table.key[0]] = Value::Int(self.last_id);
        }
        values
    }
}

/// The value that a column of this type would have been written from.
fn retype<'a>(kind: &ColumnType, value: Value<'a>) -> Value<'a> {
    use ColumnType::*;
    let text = if let Value::Text(bytes) = value { str::from_utf8(bytes).ok() } else { None };
    match (kind, value, text) {
        (Text { .. } | Any | Other, ..) => None,
        (_, _, Some("")) => Some(Value::Null),
        (Boolean, _, Some(text)) => text.parse::<bool>().ok().map(|flag| Value::Int(flag.into())),
        (Int16 | Int32 | Int64, _, Some(text)) => text.parse().ok().map(Value::Int),
        (Float32, _, Some(text)) => text.parse::<f32>().ok().map(|number| Value::Real(number.into())),
        (Float64, _, Some(text)) => text.parse().ok().map(Value::Real),
        (Float32 | Float64, Value::Int(number), _) => Some(Value::Real(number as f64)),
        _ => None,
    }
    .unwrap_or(value)
}
