//! A sheet's rows, set aside while its types are learned. Parsing its XML again would double the time.

use std::io::{BufRead, BufReader, Read, Seek, SeekFrom, Write};

use datumsync_connector::{At, Result, Value};
use tempfile::SpooledTempFile;

use super::cells::{Cell, Sort};

/// More than this goes to a temporary file.
const MEMORY: usize = 256 << 10;

const PLACE: &str = "a temporary file";

pub struct Spool {
    file: SpooledTempFile,
    pending: Vec<u8>,
}

impl Spool {
    pub fn new() -> Spool {
        Spool { file: SpooledTempFile::new(MEMORY), pending: Vec::new() }
    }

    /// A row is its number, its length in bytes, and each cell's sort and value.
    pub fn push(&mut self, number: u64, cells: &[Cell]) -> Result<()> {
        self.pending.extend_from_slice([number.to_le_bytes(), [0; 8]].as_flattened());
        let start = self.pending.len();
        for cell in cells {
            self.pending.push(cell.sort().unwrap_or(Sort::Text) as u8);
            cell.value().encode(&mut self.pending);
        }
        let length = (self.pending.len() - start) as u64;
        self.pending[start - 8..start].copy_from_slice(&length.to_le_bytes());
        if self.pending.len() < MEMORY { Ok(()) } else { self.flush() }
    }

    fn flush(&mut self) -> Result<()> {
        self.file.seek(SeekFrom::End(0)).and_then(|_| self.file.write_all(&self.pending)).at(PLACE)?;
        self.pending.clear();
        Ok(())
    }

    pub fn each_row(&mut self, mut visit: impl FnMut(u64, &[Cell]) -> Result<()>) -> Result<()> {
        self.flush()?;
        self.file.rewind().at(PLACE)?;
        let (mut file, mut row) = (BufReader::with_capacity(MEMORY, &mut self.file), Vec::new());
        while !file.fill_buf().at(PLACE)?.is_empty() {
            let mut head = [[0; 8]; 2];
            file.read_exact(head.as_flattened_mut()).at(PLACE)?;
            let [number, length] = head.map(u64::from_le_bytes);
            row.resize(length as usize, 0);
            file.read_exact(&mut row).at(PLACE)?;
            let mut rest = row.as_slice();
            visit(number, &std::iter::from_fn(|| decode(&mut rest)).collect::<Vec<_>>())?;
        }
        Ok(())
    }
}

fn decode<'a>(bytes: &mut &'a [u8]) -> Option<Cell<'a>> {
    let tag = *bytes.split_off_first()?;
    let sort = [Sort::Boolean, Sort::Date, Sort::Time, Sort::Timestamp].into_iter().find(|&sort| sort as u8 == tag);
    Some(match Value::decode(bytes)? {
        Value::Int(flag) if sort == Some(Sort::Boolean) => Cell::Boolean(flag == 1),
        Value::Int(number) => Cell::Integer(number),
        Value::Real(number) => Cell::Float(number),
        Value::Text(text) => Cell::Text(sort.unwrap_or(Sort::Text), String::from_utf8_lossy(text)),
        Value::Null | Value::Blob(_) => Cell::Empty,
    })
}
