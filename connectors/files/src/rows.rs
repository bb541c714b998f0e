//! Collects a reader's rows into batches of the wanted columns.

use datumsync_connector::{Batch, BatchBuilder, Error, Fault, Places, Result, Sink, Table, Value};

/// Push every column of the file by its index there, then end the row.
pub struct Rows<'a> {
    builder: BatchBuilder,
    /// For each of the file's columns, its place in the batch.
    slots: Vec<Option<usize>>,
    unit: &'static str,
    numbers: Vec<u64>,
    flaws: Vec<Fault>,
    sink: Sink<'a, Batch>,
}

impl<'a> Rows<'a> {
    /// `unit` is what messages count rows in, such as `line`.
    pub fn new(file: &Table, wanted: &Table, unit: &'static str, sink: Sink<'a, Batch>) -> Result<Self> {
        let mut slots = vec![None; file.columns.len()];
        for (slot, index) in column_indexes(file, wanted)?.into_iter().enumerate() {
            slots[index] = Some(slot);
        }
        Ok(Rows { builder: BatchBuilder::new(wanted), slots, unit, numbers: Vec::new(), flaws: Vec::new(), sink })
    }

    #[inline]
    pub fn wants(&self, column: usize) -> bool {
        self.slots[column].is_some()
    }

    #[inline]
    pub fn push(&mut self, column: usize, value: Value) {
        if let Some(slot) = self.slots[column] {
            self.builder.push(slot, value);
        }
    }

    /// Marks the row as unusable. Its cells must still be pushed.
    pub fn fault(&mut self, reason: impl Into<String>) {
        self.builder.fault(reason);
    }

    /// Marks the row as faulty, though `warn` may write it.
    pub fn flaw(&mut self, reason: &str, cure: &'static str) {
        self.flaws.push(Fault { cure: Some(cure), ..Fault::new(self.numbers.len(), reason) });
    }

    #[inline]
    pub fn end_row(&mut self, number: u64) -> Result<()> {
        self.numbers.push(number);
        self.builder.end_row()?.map_or(Ok(()), |batch| self.send(batch))
    }

    pub fn finish(mut self) -> Result<()> {
        self.builder.finish()?.map_or(Ok(()), |batch| self.send(batch))
    }

    fn send(&mut self, mut batch: Batch) -> Result<()> {
        let numbers = std::mem::replace(&mut self.numbers, Vec::with_capacity(batch.rows));
        batch.places = Some(Places { file: None, unit: self.unit, numbers });
        batch.flaws.append(&mut self.flaws);
        (self.sink)(batch)
    }
}

/// Where each wanted column is in the file.
pub(crate) fn column_indexes(file: &Table, wanted: &Table) -> Result<Vec<usize>> {
    let find = |name: &str| file.column_index(name).ok_or_else(|| Error::data(format!("it has no column {name:?}")));
    wanted.columns.iter().map(|column| find(&column.name)).collect()
}
