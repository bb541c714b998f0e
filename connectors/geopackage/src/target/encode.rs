//! Readies a batch for a stored table: refuses what SQLite would alter, and gives geometries their header.

use std::ops::Range;

use datumsync_connector::wkb::{self, Bounds, GeometryType, Shape};
use datumsync_connector::{Batch, Cells, ColumnType, Fault, Key, Result, Table, Value, WriteMode};

use super::{Transaction, adapt, plan};
use crate::format::blob;
use crate::format::definition::Definition;
use crate::format::layout::{Encoding, Layout};
use crate::format::srs::UNDEFINED_CARTESIAN;
use crate::format::types::Affinity;
use crate::sqlite::{Db, quote};

/// A column that is written.
pub struct Slot {
    /// Its place in the batch.
    pub source: usize,
    pub name: String,
    pub affinity: Affinity,
    pub is_key: bool,
    pub is_row_id: bool,
    not_null: bool,
    /// Geometry without a header, as plain SQLite holds it.
    is_wkb: bool,
}

pub struct Encoder {
    pub slots: Vec<Slot>,
    /// The slot of a GeoPackage's geometry column, and its SRS.
    pub geometry: Option<(usize, i32)>,
}

/// What a geometry tells the file's catalogue.
#[derive(Clone, Copy)]
pub struct Measure {
    pub shape: Shape,
    pub bounds: Option<Bounds>,
    /// A bit for each type of geometry in it.
    pub types: u32,
}

pub struct Row {
    /// Its place in the batch.
    pub index: usize,
    pub measure: Option<Measure>,
    blob: Range<usize>,
}

pub struct Encoded<'a> {
    encoder: &'a Encoder,
    cells: Vec<Cells<'a>>,
    blobs: &'a [u8],
    /// The rows that can be written.
    pub rows: Vec<Row>,
}

impl Encoder {
    pub fn new(db: &Db, layout: &Layout, table: &Table) -> Result<Encoder> {
        let mut encoder = Encoder { slots: Vec::new(), geometry: None };
        for (source, column) in table.columns.iter().enumerate() {
            let position = layout.position(db, &column.name)?;
            let stored = &layout.columns[position];
            let is_geometry = matches!(column.kind, ColumnType::Geometry(_));
            let encoding = stored.geometry.map(|geometry| geometry.encoding);
            if is_geometry != encoding.is_some() {
                let cause = format!("column {} of {} holds geometry on only one side", column.name, table.name);
                return Err(db.fault(cause).with_cure("`rename` or `drop` the column, or replace the target's table"));
            }
            let is_key = table.key.contains(&source);
            if stored.is_generated {
                continue;
            }
            if let Some(geometry) = stored.geometry.filter(|geometry| geometry.encoding == Encoding::GeoPackage) {
                encoder.geometry = Some((encoder.slots.len(), geometry.srs_id.unwrap_or(UNDEFINED_CARTESIAN)));
            }
            let is_row_id = layout.row_id == Some(position);
            encoder.slots.push(Slot {
                source,
                name: stored.name.clone(),
                affinity: stored.affinity,
                is_key,
                is_row_id,
                not_null: stored.not_null || is_key || is_row_id,
                is_wkb: is_geometry && encoding != Some(Encoding::GeoPackage),
            });
        }
        Ok(encoder)
    }

    /// For the columns as they would be once the table is created or adapted. It serves only to find faults.
    pub fn planned(Transaction { db, flavour, .. }: &Transaction, table: &Table, mode: WriteMode) -> Result<Encoder> {
        let layout = (mode == WriteMode::Apply).then(|| Layout::of(db, *flavour, &table.name)).transpose()?;
        let definition = Definition::of(table);
        let mut slots = Vec::new();
        for (source, column) in table.columns.iter().enumerate() {
            let declared = plan::declared_type(column, definition.as_ref(), *flavour);
            let (affinity, not_null) =
                match layout.as_ref().and_then(|layout| layout.column(&column.name).zip(Some(layout))) {
                    Some((stored, _)) if stored.is_generated => continue,
                    Some((stored, layout)) => {
                        (adapt::affinity_after(db, layout, column, stored, &declared)?, stored.not_null)
                    }
                    None => (Affinity::of(&declared), !column.nullable),
                };
            let (name, is_key) = (column.name.clone(), table.key.contains(&source));
            slots.push(Slot { source, name, affinity, is_key, is_row_id: false, not_null, is_wkb: false });
        }
        Ok(Encoder { slots, geometry: None })
    }

    pub fn quoted_names(&self) -> impl Iterator<Item = String> {
        self.slots.iter().map(|slot| quote(&slot.name))
    }

    /// Also returns the rows that cannot be written, apart from those that came with a fault.
    pub fn encode<'a>(&'a self, batch: &'a Batch, blobs: &'a mut Vec<u8>) -> Result<(Encoded<'a>, Vec<Fault>)> {
        let cells = batch.cells()?;
        let mut is_refused = vec![false; batch.rows];
        batch.faults.iter().for_each(|fault| is_refused[fault.row] = true);
        let mut faults = Vec::new();
        for slot in self.slots.iter().filter(|slot| !slot.takes_all(&cells[slot.source], batch)) {
            for (row, is_refused) in is_refused.iter_mut().enumerate() {
                if let Some(reason) = slot.refusal(cells[slot.source].get(row)).filter(|_| !*is_refused) {
                    *is_refused = true;
                    faults.push(Fault::new(row, reason));
                }
            }
        }
        blobs.clear();
        let mut rows = Vec::with_capacity(batch.rows);
        for index in (0..batch.rows).filter(|&row| !is_refused[row]) {
            let start = blobs.len();
            let geometry = self.geometry.map(|(slot, srs_id)| (cells[self.slots[slot].source].get(index), srs_id));
            let measure = match geometry {
                None | Some((Value::Null, _)) => Ok(None),
                Some((Value::Blob(wkb), srs_id)) => measure(wkb).map(|measure| {
                    blob::append(blobs, srs_id, wkb, measure.shape, measure.bounds);
                    Some(measure)
                }),
                Some(_) => Err(NOT_WKB),
            };
            match measure {
                Ok(measure) => rows.push(Row { index, measure, blob: start..blobs.len() }),
                Err(reason) => faults.push(Fault::new(index, reason)),
            }
        }
        Ok((Encoded { encoder: self, cells, blobs, rows }, faults))
    }
}

const NOT_WKB: &str = "the geometry is corrupt: it is not binary";

#[inline]
fn measure(wkb: &[u8]) -> Result<Measure, wkb::Malformed> {
    let (shape, bounds) = wkb::measure(wkb)?;
    let mut types = 1 << shape.geometry_type as u32;
    if shape.geometry_type as u32 >= GeometryType::GeometryCollection as u32 {
        wkb::walk(wkb, |run| types |= 1 << run.shape.geometry_type as u32)?;
    }
    Ok(Measure { shape, bounds, types })
}

impl Slot {
    /// Whether the column's storage alone proves that no cell is refused.
    fn takes_all(&self, cells: &Cells<'_>, batch: &Batch) -> bool {
        let fits = match (cells, self.affinity) {
            (Cells::Int(_), Affinity::Numeric | Affinity::None) => true,
            (Cells::Text(_), Affinity::Text | Affinity::None) | (Cells::Blob(_), _) => !self.is_row_id,
            _ => false,
        };
        fits && !self.is_wkb && (!self.not_null || batch.columns[self.source].null_count() == 0)
    }

    #[inline(always)]
    fn refusal(&self, value: Value<'_>) -> Option<String> {
        let what = match value {
            Value::Null if self.not_null => "NULL, which the target does not allow there",
            Value::Null => return None,
            Value::Blob(bytes) if self.is_wkb => return wkb::walk(bytes, |_| ()).err().map(str::to_owned),
            _ if self.is_wkb => return Some(NOT_WKB.to_owned()),
            Value::Real(_) | Value::Text(_) | Value::Blob(_) if self.is_row_id => "no integer, which a row id must be",
            _ => self.affinity.alters(value)?,
        };
        Some(format!("column {} holds {what}", self.name))
    }
}

impl<'a> Encoded<'a> {
    #[inline(always)]
    pub fn value(&self, row: &Row, slot: usize) -> Value<'a> {
        match self.encoder.geometry {
            Some((geometry, _)) if geometry == slot && row.measure.is_some() => {
                Value::Blob(&self.blobs[row.blob.clone()])
            }
            _ => self.cells[self.encoder.slots[slot].source].get(row.index),
        }
    }

    /// One value for each slot.
    #[inline]
    pub fn values(&self, row: &Row) -> impl Iterator<Item = Value<'a>> {
        (0..self.encoder.slots.len()).map(move |slot| self.value(row, slot))
    }

    pub fn key_values(&self, row: &Row, table: &Table) -> impl Iterator<Item = Value<'a>> {
        table.key.iter().map(move |&column| self.cells[column].get(row.index))
    }

    pub fn key(&self, row: &Row, table: &Table) -> Key {
        Key::new(self.key_values(row, table))
    }
}
