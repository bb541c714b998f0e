//! Makes batches of rows.

use arrow_array::ArrayRef;

use super::column::{ColumnBuilder, Storage};
use super::{BATCH_BYTES, Batch, Fault};
use crate::{ColumnType, Result, Table, Value};

/// Collects rows into batches: push a value to every column, then end the row.
pub struct BatchBuilder {
    columns: Vec<ColumnBuilder>,
    rows: usize,
    bytes: usize,
    faults: Vec<Fault>,
}

/// Arrow's 32-bit offsets bound a column of one batch.
const MAX_CELL_BYTES: usize = (2 << 30) - 2 * BATCH_BYTES;

impl BatchBuilder {
    pub fn new(table: &Table) -> Self {
        let columns = table.columns.iter().map(|column| ColumnBuilder::new(Storage::of(&column.kind))).collect();
        BatchBuilder { columns, rows: 0, bytes: 0, faults: Vec::new() }
    }

    /// For one column alone, which [`BatchBuilder::finish_column`] takes.
    pub fn of_column(kind: &ColumnType) -> Self {
        BatchBuilder { columns: vec![ColumnBuilder::new(Storage::of(kind))], rows: 0, bytes: 0, faults: Vec::new() }
    }

    pub fn finish_column(mut self) -> Result<ArrayRef> {
        self.columns[0].finish()
    }

    #[inline(always)]
    pub fn push(&mut self, column: usize, mut value: Value<'_>) {
        if let Value::Text(bytes) | Value::Blob(bytes) = value {
            self.bytes += bytes.len();
            if bytes.len() > MAX_CELL_BYTES {
                self.fault("a value is larger than the limit of 2 GB");
                value = Value::Null;
            }
        }
        self.columns[column].push(value);
    }

    /// Marks the row being built as unusable. Its cells must still be pushed.
    pub fn fault(&mut self, reason: impl Into<String>) {
        self.faults.push(Fault::new(self.rows, reason));
    }

    /// Returns the batch once it is full.
    #[inline]
    pub fn end_row(&mut self) -> Result<Option<Batch>> {
        self.rows += 1;
        self.bytes += 8 * self.columns.len().max(1);
        if self.bytes < BATCH_BYTES { Ok(None) } else { self.finish() }
    }

    /// Returns the rows collected so far, if there are any, and starts afresh.
    pub fn finish(&mut self) -> Result<Option<Batch>> {
        if self.rows == 0 {
            return Ok(None);
        }
        self.bytes = 0;
        Ok(Some(Batch {
            columns: self.finish_columns()?,
            rows: std::mem::take(&mut self.rows),
            faults: std::mem::take(&mut self.faults),
            ..Batch::default()
        }))
    }

    /// Takes the columns alone, for a caller that fills them one after another and counts the rows itself.
    pub fn finish_columns(&mut self) -> Result<Vec<ArrayRef>> {
        self.columns.iter_mut().map(ColumnBuilder::finish).collect()
    }
}
