//! Rows in Arrow columns.
//!
//! A column is stored as `Int64`, `Float64`, `Utf8` or `Binary`. In a batch whose cells do not all have one of
//! those types, it is a dense union of them, so that every [`Value`] arrives unchanged.

mod builder;
mod column;

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, BinaryArray, BooleanArray, Float64Array, Int64Array, StringArray, UnionArray};
use arrow_schema::DataType;
use serde::Serialize;

use crate::{Error, Key, Result, Table, Value};
pub use builder::BatchBuilder;
use column::Storage;

/// Small enough to stay in the processor's cache from reader to writer.
const BATCH_BYTES: usize = 512 << 10;

/// What happened to a row.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub enum Op {
    #[serde(rename = "I")]
    Insert,
    #[serde(rename = "U")]
    Update,
    #[serde(rename = "D")]
    Delete,
}

/// Why one row of a batch cannot be used. The reason quotes no coordinate and no cell.
#[derive(Clone, Debug, PartialEq)]
pub struct Fault {
    pub row: usize,
    pub reason: String,
    /// What to try besides correcting the row. It is shown if the fault stops the run, and never stored.
    pub cure: Option<&'static str>,
}

impl Fault {
    pub fn new(row: usize, reason: impl Into<String>) -> Self {
        Fault { row, reason: reason.into(), cure: None }
    }
}

/// Whole rows of one [`Table`].
#[derive(Clone, Debug, Default)]
pub struct Batch {
    pub columns: Vec<ArrayRef>,
    pub rows: usize,
    /// Rows that must not be written. They stay in the batch, so that their keys can be reported.
    pub faults: Vec<Fault>,
    /// Rows with a faulty attribute, which `on_error = "warn"` writes all the same.
    pub flaws: Vec<Fault>,
    /// Whether each row is new or changed, if that is known.
    pub ops: Option<Vec<Op>>,
    pub places: Option<Places>,
}

/// Where each row of a batch stands in its file, for messages.
#[derive(Clone, Debug)]
pub struct Places {
    /// Named where a table is made of several.
    pub file: Option<Arc<str>>,
    /// Such as `line` or `row`.
    pub unit: &'static str,
    pub numbers: Vec<u64>,
}

impl Places {
    pub fn describe(&self, row: usize) -> String {
        let file = self.file.as_ref().map(|file| format!("{file}, ")).unwrap_or_default();
        format!("{file}{} {}", self.unit, self.numbers[row])
    }
}

impl Batch {
    pub fn cells(&self) -> Result<Vec<Cells<'_>>> {
        self.columns.iter().map(Cells::new).collect()
    }

    /// The key of every row.
    pub fn keys(&self, table: &Table) -> Result<Vec<Key>> {
        let cells = self.cells()?;
        Ok((0..self.rows).map(|row| Key::new(table.key.iter().map(|&column| cells[column].get(row)))).collect())
    }

    pub fn bytes(&self) -> usize {
        self.columns.iter().map(|column| column.get_buffer_memory_size()).sum()
    }

    /// The rows for which `keep` is true, with their faults.
    pub fn filter(self, keep: &[bool]) -> Result<Batch> {
        let kept: Vec<usize> = (0..self.rows).filter(|&row| keep[row]).collect();
        if kept.len() == self.rows {
            return Ok(self);
        }
        let mask = arrow_select::filter::FilterBuilder::new(&BooleanArray::from(keep.to_vec())).optimize().build();
        let columns = self.columns.iter().map(|column| mask.filter(column)).collect::<Result<_, _>>();
        let renumber = |fault: Fault| Some(Fault { row: kept.binary_search(&fault.row).ok()?, ..fault });
        Ok(Batch {
            columns: columns.map_err(Error::system)?,
            rows: kept.len(),
            faults: self.faults.into_iter().filter_map(renumber).collect(),
            flaws: self.flaws.into_iter().filter_map(renumber).collect(),
            ops: self.ops.map(|ops| kept.iter().map(|&row| ops[row]).collect()),
            places: self
                .places
                .map(|all| Places { numbers: kept.iter().map(|&row| all.numbers[row]).collect(), ..all }),
        })
    }
}

/// One column of a batch, read as [`Value`]s.
pub enum Cells<'a> {
    Int(&'a Int64Array),
    Real(&'a Float64Array),
    Text(&'a StringArray),
    Blob(&'a BinaryArray),
    Mixed(&'a UnionArray, Vec<Cells<'a>>),
}

impl<'a> Cells<'a> {
    pub fn new(array: &'a ArrayRef) -> Result<Self> {
        Ok(match array.data_type() {
            DataType::Int64 => Cells::Int(array.as_primitive()),
            DataType::Float64 => Cells::Real(array.as_primitive()),
            DataType::Utf8 => Cells::Text(array.as_string()),
            DataType::Binary => Cells::Blob(array.as_binary()),
            DataType::Union(..) => {
                let union = array.as_union();
                let children = Storage::ALL.iter().map(|&storage| Cells::new(union.child(storage as i8)));
                Cells::Mixed(union, children.collect::<Result<_>>()?)
            }
            other => return Err(Error::system(format!("a batch holds the unsupported Arrow type {other}"))),
        })
    }

    #[inline(always)]
    pub fn get(&self, row: usize) -> Value<'a> {
        match self {
            Cells::Int(array) if array.is_valid(row) => Value::Int(array.value(row)),
            Cells::Real(array) if array.is_valid(row) => Value::Real(array.value(row)),
            Cells::Text(array) if array.is_valid(row) => Value::Text(array.value(row).as_bytes()),
            Cells::Blob(array) if array.is_valid(row) => Value::Blob(array.value(row)),
            Cells::Mixed(union, children) => Self::get_mixed(union, children, row),
            _ => Value::Null,
        }
    }

    #[cold]
    fn get_mixed(union: &UnionArray, children: &[Cells<'a>], row: usize) -> Value<'a> {
        let child = union.type_id(row);
        match children[child as usize].get(union.value_offset(row)) {
            Value::Blob(bytes) if child == Storage::Text as i8 => Value::Text(bytes),
            value => value,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Column, ColumnType};

    #[test]
    fn any_value_in_any_column_survives_building_and_filtering() {
        let pool = [Value::Null, Value::Int(-7), Value::Real(0.1), Value::text("地块"), Value::Text(b"\xb5\xd8")];
        let pool = [&pool[..], &[Value::text(""), Value::Blob(b""), Value::Blob(b"\0")]].concat();
        let kinds = [ColumnType::Int64, ColumnType::Float64, ColumnType::Date, ColumnType::Binary];
        let table = Table { columns: kinds.map(|kind| Column::new("c", kind)).to_vec(), ..Table::default() };
        let mut builder = BatchBuilder::new(&table);
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..500 {
            let some = random.choose_multiple(pool.iter().copied(), 2);
            let rows: Vec<[Value; 4]> =
                (0..random.usize(1..20)).map(|_| std::array::from_fn(|_| some[random.usize(..2)])).collect();
            for row in &rows {
                row.iter().enumerate().for_each(|(column, &value)| builder.push(column, value));
                assert!(builder.end_row().unwrap().is_none());
            }
            let keep: Vec<bool> = rows.iter().map(|_| random.u8(..8) > 0).collect();
            let batch = builder.finish().unwrap().unwrap().filter(&keep).unwrap();
            let cells = batch.cells().unwrap();
            let read: Vec<[Value; 4]> = (0..batch.rows).map(|row| std::array::from_fn(|c| cells[c].get(row))).collect();
            let kept: Vec<_> = rows.iter().zip(&keep).filter(|(_, keep)| **keep).map(|(row, _)| *row).collect();
            assert_eq!(read, kept);
        }
    }
}
