//! Inserts and updates rows as arrays.

use std::collections::BTreeSet;
use std::ops::Range;

use datumsync_connector::{Batch, BatchBuilder, ColumnType, Fault, Result, Table, Value};
use datumsync_sql::list;
use datumsync_sql::target::{Refused, Write, bisect};

use super::layer::Extent;
use crate::catalog::Attribute;
use crate::cell::Cell;
use crate::layout::Layout;
use crate::sdo;
use crate::session::Session;
use crate::storage::Storage;
use crate::syntax::numbered;

const ROWS_PER_CALL: usize = 1000;

/// Turns rows into cells, and notes where their geometries lie.
pub struct Encoder {
    /// For each column that is a geometry.
    pub extents: Vec<Option<Extent>>,
}

impl Encoder {
    pub fn new(layout: &Layout) -> Encoder {
        let extent =
            |kind: &ColumnType| if let ColumnType::Geometry(own) = kind { Some(Extent::new(own)) } else { None };
        Encoder { extents: layout.table.columns.iter().map(|column| extent(&column.kind)).collect() }
    }

    pub fn unfit_rows(&mut self, layout: &Layout, batch: &Batch) -> Result<Vec<Fault>> {
        let cells = batch.cells()?;
        let fault = |row| {
            let reason = (0..cells.len()).find_map(|column| self.cell(layout, column, cells[column].get(row)).err())?;
            Some(Fault::new(row, reason))
        };
        Ok((0..batch.rows).filter_map(fault).collect())
    }

    fn cell<'a>(&mut self, layout: &Layout, column: usize, value: Value<'a>) -> Result<Cell<'a>, String> {
        let own = layout.attribute(column);
        let (Some(extent), Value::Blob(wkb), Storage::Sdo) = (&mut self.extents[column], value, own.storage) else {
            return Cell::new(value, own.storage).map_err(|unfit| format!("column {:?} holds {unfit}", own.shown));
        };
        let Some(geometry) = sdo::encode(wkb, own.layer.srid)? else { return Ok(Cell::Null) };
        let is_alike = match own.layer.dimensions.len() {
            0 => extent.shape.is_none_or(|shape| shape == (geometry.dimensions(), geometry.has_measure())),
            declared => declared == geometry.dimensions(),
        };
        if !is_alike {
            return Err("the geometry has other dimensions than its column, which Oracle does not allow".to_owned());
        }
        if own.layer.is_geodetic && geometry.has_arcs() {
            return Err("the geometry has arcs, which Oracle does not allow in longitude and latitude".to_owned());
        }
        extent.include(&geometry);
        Ok(Cell::Geometry(geometry.into()))
    }
}

/// The rows as they are read back: with NULL for what is empty, and each geometry in Oracle's form of it.
pub fn as_stored(table: &Table, batch: &Batch) -> Result<Batch> {
    let (mut columns, mut stored) = (Vec::new(), Vec::new());
    for (column, cells) in table.columns.iter().zip(batch.cells()?) {
        let mut builder = BatchBuilder::of_column(&column.kind);
        for value in (0..batch.rows).map(|row| cells.get(row)) {
            builder.push(
                0,
                match (value, &column.kind) {
                    (Value::Text([]) | Value::Blob([]), _) => Value::Null,
                    (Value::Blob(wkb), ColumnType::Geometry(_)) => match sdo::encode(wkb, None) {
                        Ok(None) => Value::Null,
                        Ok(Some(geometry)) if sdo::decode(&geometry, &mut stored).is_ok() => Value::Blob(&stored),
                        _ => value,
                    },
                    _ => value,
                },
            );
        }
        columns.push(builder.finish_column()?);
    }
    Ok(Batch { columns, rows: batch.rows, ..Batch::default() })
}

/// The statement, or None if it would set nothing, and the column of each of its placeholders.
fn statement(layout: &Layout, write: Write) -> (Option<String>, Vec<usize>) {
    let (table, key) = (&layout.relation.from, &layout.table.key);
    let is_set = |column: &usize| write == Write::Insert || !key.contains(column);
    let mut columns: Vec<usize> = (0..layout.table.columns.len()).filter(is_set).collect();
    // A long value that is bound after a LOB fails with ORA-24816.
    columns.sort_by_key(|&column| layout.attribute(column).storage.is_lob());
    let names = || columns.iter().map(|&column| &layout.attribute(column).name);
    let sql = match write {
        Write::Insert => format!("INSERT INTO {table} ({}) VALUES ({})", list(names()), list(names().map(|_| '?'))),
        Write::Update => {
            let tests: Vec<String> = layout.key().map(|own| format!("{} = ?", own.name)).collect();
            format!(
                "UPDATE {table} SET {} WHERE {}",
                list(names().map(|name| format!("{name} = ?"))),
                tests.join(" AND ")
            )
        }
    };
    let sql = (!columns.is_empty()).then(|| numbered(&sql));
    columns.extend(key.iter().filter(|_| write == Write::Update));
    (sql, columns)
}

/// The text of a cell that the server converts to the database's character set.
fn converted_text<'a>(own: &Attribute, value: Value<'a>) -> Option<&'a str> {
    match (own.storage, value) {
        (Storage::Text { is_national: false, .. } | Storage::Clob { is_national: false }, Value::Text(bytes)) => {
            str::from_utf8(bytes).ok().filter(|text| !text.is_ascii())
        }
        _ => None,
    }
}

impl Session {
    /// Oracle turns a character that its database lacks into `?` without a word, so each new one makes a trial trip.
    fn try_characters(&mut self, layout: &Layout, rows: &[&[Value]]) -> Result<()> {
        let Some(known) = &self.known_characters else { return Ok(()) };
        let texts = rows
            .iter()
            .flat_map(|row| layout.attributes().zip(*row))
            .filter_map(|(own, &value)| converted_text(own, value));
        let new: BTreeSet<char> =
            texts.flat_map(str::chars).filter(|c| !c.is_ascii() && !known.contains_key(c)).collect();
        for some in new.into_iter().collect::<Vec<_>>().chunks(300) {
            let sent: Vec<String> = some.iter().map(char::to_string).collect();
            let back = self.texts("SELECT CONCAT(:1, ',') FROM dual", &[&sent.join(",")])?.concat();
            let back: Vec<&str> = back.split(',').collect();
            let verdicts = some.iter().zip(&sent).map(|(&character, text)| (character, back.contains(&text.as_str())));
            self.known_characters.get_or_insert_default().extend(verdicts);
        }
        Ok(())
    }

    fn refuse_lost_characters(&self, layout: &Layout, row: &[Value]) -> Result<(), String> {
        let Some(known) = &self.known_characters else { return Ok(()) };
        let is_lossy = |&(own, &value): &(&Attribute, &Value)| {
            converted_text(own, value).is_some_and(|text| text.chars().any(|c| known.get(&c) == Some(&false)))
        };
        match layout.attributes().zip(row).find(is_lossy) {
            Some((own, _)) => {
                Err(format!("column {:?} holds a character that the database's character set lacks", own.shown))
            }
            None => Ok(()),
        }
    }

    pub(super) fn write_encoded(
        &mut self,
        layout: &Layout,
        encoder: &mut Encoder,
        write: Write,
        rows: &[&[Value]],
    ) -> Result<Vec<Refused>> {
        let (Some(sql), columns) = statement(layout, write) else { return Ok(Vec::new()) };
        let types: Vec<Storage> = columns.iter().map(|&column| layout.attribute(column).storage).collect();
        self.try_characters(layout, rows)?;
        let mut refused = Vec::new();
        for (first, rows) in (0..).step_by(ROWS_PER_CALL).zip(rows.chunks(ROWS_PER_CALL)) {
            let (mut numbers, mut encoded) = (Vec::new(), Vec::new());
            for (row, values) in (first..).zip(rows) {
                let cells = self.refuse_lost_characters(layout, values).and_then(|()| {
                    columns
                        .iter()
                        .map(|&column| encoder.cell(layout, column, values[column]))
                        .collect::<Result<Vec<_>, _>>()
                });
                match cells {
                    Ok(cells) => {
                        numbers.push(row);
                        encoded.push(cells);
                    }
                    Err(reason) => refused.push(Refused { row, reason, is_clash: false }),
                }
            }
            let mut own = Vec::new();
            bisect(0..encoded.len(), &mut |some: Range<usize>| self.attempt(&sql, &types, &encoded[some]), &mut own)?;
            refused.extend(own.into_iter().map(|own| Refused { row: numbers[own.row], ..own }));
        }
        refused.sort_by_key(|refused| refused.row);
        Ok(refused)
    }

    /// Writes all of the rows or none. The driver's errors by row would need a 12c client.
    fn attempt(&mut self, sql: &str, types: &[Storage], rows: &[Vec<Cell>]) -> Result<Option<Refused>> {
        self.run("SAVEPOINT datumsync_rows")?;
        let Err(failure) = self.driver.execute_many(sql, types, rows) else { return Ok(None) };
        let (reason, is_clash) = failure.refusal().ok_or(failure.error)?;
        self.run("ROLLBACK TO SAVEPOINT datumsync_rows")?;
        Ok(Some(Refused { row: 0, reason, is_clash }))
    }
}
