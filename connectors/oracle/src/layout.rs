//! Reads the columns of a table that the engine asks for, whole or by key.

use std::sync::Arc;

use datumsync_connector::{Batch, BatchBuilder, Bound, ColumnType, Error, Fault, Key, Result, Sink, Table, Value};
use datumsync_sql::list;

use crate::catalog::{Attribute, Relation};
use crate::cell::Cell;
use crate::driver::{Bind, Driver};
use crate::sdo;
use crate::storage::Storage;

/// An IN list holds at most 1,000 items.
const KEYS_PER_STATEMENT: usize = 512;

const FETCH_BYTES: usize = 16 << 20;

pub struct Layout {
    pub relation: Arc<Relation>,
    pub table: Table,
    /// For each of the table's columns, its index among the relation's attributes.
    places: Vec<usize>,
}

impl Layout {
    pub fn new(relation: Arc<Relation>, table: &Table) -> Result<Layout> {
        let place = |name: &str| match relation.attribute(name) {
            Some(place) if relation.attributes[place].storage != Storage::Unreadable => Ok(place),
            Some(_) => {
                Err(Error::data(format!("column {name:?} has a type that cannot be read, such as an object or BFILE"))
                    .with_cure("leave it out with `drop`, or convert it in a `query`"))
            }
            None => Err(Error::unavailable(format!("it has no column {name:?} any more"))),
        };
        let places = table.columns.iter().map(|column| place(&column.name)).collect::<Result<_>>()?;
        Ok(Layout { relation, table: table.clone(), places })
    }

    pub fn attribute(&self, column: usize) -> &Attribute {
        &self.relation.attributes[self.places[column]]
    }

    pub fn attributes(&self) -> impl Iterator<Item = &Attribute> {
        (0..self.places.len()).map(|column| self.attribute(column))
    }

    pub fn key(&self) -> impl Iterator<Item = &Attribute> {
        self.table.key.iter().map(|&column| self.attribute(column))
    }

    fn read(
        &self,
        driver: &mut dyn Driver,
        condition: &str,
        more: Vec<Bind>,
        decoder: &mut Decoder,
        sink: Sink<Batch>,
    ) -> Result<()> {
        let expression = |Attribute { name, storage, .. }: &Attribute| match storage {
            Storage::StGeometry => format!("CASE WHEN t.{name} IS NOT NULL THEN SDE.ST_ASBINARY(t.{name}) END"),
            Storage::Xml => format!("XMLSERIALIZE(CONTENT t.{name} AS CLOB)"),
            Storage::Json => format!("JSON_SERIALIZE(t.{name} RETURNING CLOB)"),
            Storage::Boolean => format!("TO_NUMBER(t.{name})"),
            _ => format!("t.{name}"),
        };
        let columns = if self.places.is_empty() { "1".to_owned() } else { list(self.attributes().map(expression)) };
        let sql = format!("SELECT {columns} FROM {} t{condition}", self.relation.from);
        let row_bytes: usize = self.attributes().map(|own| own.storage.fetch_bytes()).sum();
        let rows_per_fetch = (FETCH_BYTES / row_bytes.max(1)).clamp(16, 2000) as u32;
        let binds: Vec<Bind> = self.relation.binds.iter().cloned().chain(more).collect();
        Ok(driver
            .query(&sql, &binds, rows_per_fetch, &mut |row| decoder.take(self, row)?.map_or(Ok(()), &mut *sink))?)
    }

    pub fn scan(&self, driver: &mut dyn Driver, sink: Sink<Batch>) -> Result<()> {
        let ((condition, binds), mut decoder) = (self.since().unwrap_or_default(), Decoder::new(&self.table));
        self.read(driver, &condition, binds, &mut decoder, sink)?;
        decoder.finish()?.map_or(Ok(()), sink)
    }

    fn since(&self) -> Option<(String, Vec<Bind<'static>>)> {
        let since = self.table.since.as_ref()?;
        let Attribute { name, storage, .. } = &self.relation.attributes[self.relation.attribute(&since.column)?];
        let cell = match (storage, since.bound) {
            (Storage::Number { .. } | Storage::Float(_), Bound::Number(number)) => Cell::Int(number),
            (Storage::Date | Storage::Timestamp { .. }, Bound::Time(time)) if time.as_second() > 0 => {
                match Cell::new(Value::text(&format!("{time:.0}")), *storage).ok()? {
                    Cell::Time(moment) => Cell::Time(moment),
                    _ => return None,
                }
            }
            _ => return None,
        };
        let place = self.relation.binds.len() + 1;
        Some((format!(" WHERE t.{name} >= :{place} OR t.{name} IS NULL"), vec![(cell, *storage)]))
    }

    /// None if no row can have this key.
    pub fn key_cells<'a>(&self, key: &'a Key) -> Option<Vec<Cell<'a>>> {
        let cell = |(value, own): (Value<'a>, &Attribute)| {
            Cell::new(value, own.storage).ok().filter(|cell| *cell != Cell::Null)
        };
        key.values().zip(self.key()).map(cell).collect()
    }

    /// A key as it is read from the table.
    pub fn key_of(&self, cells: &[Cell]) -> Key {
        let (mut bytes, mut scratch) = (Vec::new(), Vec::new());
        for (cell, &column) in cells.iter().zip(&self.table.key) {
            cell.value(&self.table.columns[column].kind, &mut scratch).encode(&mut bytes);
        }
        Key::from_bytes(&bytes)
    }

    /// Calls with WHERE clauses, and their values, that together find these keys in a table known as `t`.
    pub fn by_keys(&self, keys: &[Key], call: &mut dyn FnMut(&str, Vec<Bind>) -> Result<()>) -> Result<()> {
        if let Some(own) = self.key().find(|own| !own.storage.is_comparable()) {
            return Err(Error::usage(format!(
                "Oracle cannot find a row by column {:?}, which is {}",
                own.shown, own.storage
            ))
            .with_cure("name other columns in `key`"));
        }
        let wanted: Vec<Vec<Cell>> = keys.iter().filter_map(|key| self.key_cells(key)).collect();
        let (width, before) = (self.table.key.len(), self.relation.binds.len());
        let group = |items: String| if width > 1 { format!("({items})") } else { items };
        for keys in wanted.chunks(KEYS_PER_STATEMENT) {
            // Repeating keys up to a power of two leaves the server few statements to parse.
            let count = keys.len().next_power_of_two();
            let places =
                (0..count).map(|row| group(list((1..=width).map(|own| format!(":{}", before + row * width + own)))));
            let columns = group(list(self.key().map(|own| format!("t.{}", own.name))));
            let binds = keys
                .iter()
                .cycle()
                .take(count)
                .flat_map(|key| key.iter().cloned().zip(self.key().map(|own| own.storage)));
            call(&format!(" WHERE {columns} IN ({})", list(places)), binds.collect())?;
        }
        Ok(())
    }

    pub fn fetch(&self, driver: &mut dyn Driver, keys: &[Key], sink: Sink<Batch>) -> Result<()> {
        let mut decoder = Decoder::new(&self.table);
        self.by_keys(keys, &mut |condition, binds| self.read(driver, condition, binds, &mut decoder, sink))?;
        decoder.finish()?.map_or(Ok(()), sink)
    }
}

struct Decoder {
    builder: BatchBuilder,
    rows: usize,
    flaws: Vec<Fault>,
    scratch: Vec<u8>,
}

impl Decoder {
    fn new(table: &Table) -> Decoder {
        Decoder { builder: BatchBuilder::new(table), rows: 0, flaws: Vec::new(), scratch: Vec::new() }
    }

    fn take(&mut self, layout: &Layout, row: &[Cell]) -> Result<Option<Batch>> {
        for (index, (cell, column)) in row.iter().zip(&layout.table.columns).enumerate() {
            let (Cell::Geometry(geometry), ColumnType::Geometry(_)) = (cell, &column.kind) else {
                self.builder.push(index, cell.value(&column.kind, &mut self.scratch));
                continue;
            };
            let decoded = match geometry.srid {
                Some(srid) if Some(srid) != layout.attribute(index).layer.srid => {
                    Err("the geometry has another SRID than its column")
                }
                _ => sdo::decode(geometry, &mut self.scratch),
            };
            self.builder.push(index, if decoded.is_ok() { Value::Blob(&self.scratch) } else { Value::Null });
            match decoded {
                Ok(loss) => self.flaws.extend(loss.map(|loss| Fault::new(self.rows, loss))),
                Err(reason) => self.builder.fault(reason),
            }
        }
        self.rows += 1;
        let batch = self.builder.end_row()?;
        Ok(batch.map(|batch| self.with_flaws(batch)))
    }

    fn finish(mut self) -> Result<Option<Batch>> {
        let batch = self.builder.finish()?;
        Ok(batch.map(|batch| self.with_flaws(batch)))
    }

    fn with_flaws(&mut self, batch: Batch) -> Batch {
        self.rows = 0;
        Batch { flaws: std::mem::take(&mut self.flaws), ..batch }
    }
}
