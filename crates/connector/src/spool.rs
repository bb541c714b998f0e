//! Room for what a connector sets aside and reads again.

use std::io::{BufRead, BufReader, Read, Seek, SeekFrom, Write};

use crate::{At, Error, Result};

/// More than this goes to a file, which has no name and so does not outlive the process.
const MEMORY: usize = 256 << 10;

/// The place in an error about one.
pub const TEMPORARY_FILE: &str = "a temporary file (TMPDIR chooses its folder)";

/// Records in the order they came, in memory while they are few.
#[derive(Default)]
pub struct Spool {
    file: Option<std::fs::File>,
    tail: Vec<u8>,
    bytes: u64,
}

impl Spool {
    pub fn is_empty(&self) -> bool {
        self.bytes == 0
    }

    pub fn bytes(&self) -> u64 {
        self.bytes
    }

    /// Adds one record, made of these parts.
    pub fn push(&mut self, parts: &[&[u8]]) -> Result<()> {
        self.push_with(|record| parts.iter().for_each(|part| record.extend_from_slice(part)))
    }

    /// Adds the record that `encode` appends.
    #[inline]
    pub fn push_with(&mut self, encode: impl FnOnce(&mut Vec<u8>)) -> Result<()> {
        let start = self.tail.len();
        self.tail.extend_from_slice(&[0; 4]);
        encode(&mut self.tail);
        let length = u32::try_from(self.tail.len() - start - 4)
            .map_err(|_| Error::data("a row is larger than the limit of 4 GB").with_cure("split or remove it"))?;
        self.tail[start..start + 4].copy_from_slice(&length.to_le_bytes());
        self.bytes += 4 + u64::from(length);
        if self.tail.len() > MEMORY { self.spill().at(TEMPORARY_FILE) } else { Ok(()) }
    }

    fn spill(&mut self) -> std::io::Result<()> {
        let file = self.file.take().map_or_else(tempfile::tempfile, Ok)?;
        let file = self.file.insert(file);
        // A visit may have stopped halfway.
        file.seek(SeekFrom::End(0))?;
        file.write_all(&self.tail).map(|()| self.tail.clear())
    }

    pub fn for_each(&self, mut visit: impl FnMut(&[u8]) -> Result<()>) -> Result<()> {
        let mut reader: Box<dyn BufRead> = match self.file.as_ref() {
            Some(mut file) => {
                file.rewind().at(TEMPORARY_FILE)?;
                Box::new(BufReader::with_capacity(MEMORY, file).chain(&self.tail[..]))
            }
            None => Box::new(&self.tail[..]),
        };
        let (mut length, mut record) = ([0; 4], Vec::new());
        while !reader.fill_buf().at(TEMPORARY_FILE)?.is_empty() {
            reader.read_exact(&mut length).at(TEMPORARY_FILE)?;
            record.resize(u32::from_le_bytes(length) as usize, 0);
            reader.read_exact(&mut record).at(TEMPORARY_FILE)?;
            visit(&record)?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn records_come_back_in_order_also_when_more_follow_a_visit_that_stopped() {
        let (mut random, mut spool, mut pushed) = (fastrand::Rng::with_seed(1), Spool::default(), Vec::new());
        for _ in 0..400 {
            let record = vec![random.u8(..); random.usize(..20_000) * random.usize(..2)];
            spool.push(&[&record]).unwrap();
            pushed.push(record);
            assert!(spool.for_each(|_| Err(Error::data("enough"))).is_err());
        }
        let mut expected = pushed.iter();
        let visit = |record: &[u8]| {
            assert!(expected.next().is_some_and(|own| own == record));
            Ok(())
        };
        spool.for_each(visit).unwrap();
        assert!(expected.next().is_none() && spool.bytes() > 4 * MEMORY as u64);
    }
}
