//! A queue of batches in a temporary file that has no name, so that nothing outlives the process.

use std::collections::VecDeque;
use std::io::{Read, Seek, SeekFrom, Write};

use datumsync_connector::{At, Batch, BatchBuilder, Error, Result, TEMPORARY_FILE, Table, Value};
use tempfile::SpooledTempFile;

const MEMORY_BYTES: usize = 16 << 20;

pub(crate) struct Spool {
    file: SpooledTempFile,
    /// Each batch without its columns, and where their values lie in the file.
    batches: VecDeque<(Batch, u64, usize)>,
    bytes: Vec<u8>,
}

impl Default for Spool {
    fn default() -> Self {
        Spool { file: SpooledTempFile::new(MEMORY_BYTES), batches: VecDeque::new(), bytes: Vec::new() }
    }
}

impl Spool {
    pub fn push(&mut self, batch: Batch) -> Result<()> {
        if batch.rows == 0 {
            self.batches.push_back((batch, 0, 0));
            return Ok(());
        }
        self.bytes.clear();
        for cells in batch.cells()? {
            (0..batch.rows).for_each(|row| cells.get(row).encode(&mut self.bytes));
        }
        let start = self.file.seek(SeekFrom::End(0)).at(TEMPORARY_FILE)?;
        self.file.write_all(&self.bytes).at(TEMPORARY_FILE)?;
        self.batches.push_back((Batch { columns: Vec::new(), ..batch }, start, self.bytes.len()));
        Ok(())
    }

    /// The oldest batch, which must be one of `table`.
    pub fn pop(&mut self, table: &Table) -> Result<Option<Batch>> {
        let Some((batch, start, length)) = self.batches.pop_front() else { return Ok(None) };
        self.bytes.resize(length, 0);
        self.file.seek(SeekFrom::Start(start)).at(TEMPORARY_FILE)?;
        self.file.read_exact(&mut self.bytes).at(TEMPORARY_FILE)?;
        let mut rest = self.bytes.as_slice();
        let mut builder = BatchBuilder::new(table);
        for column in 0..table.columns.len() {
            for _ in 0..batch.rows {
                let value =
                    Value::decode(&mut rest).ok_or_else(|| Error::system("it is damaged").at(TEMPORARY_FILE))?;
                builder.push(column, value);
            }
        }
        Ok(Some(Batch { columns: builder.finish_columns()?, ..batch }))
    }
}
