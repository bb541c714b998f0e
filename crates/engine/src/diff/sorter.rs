//! Sorts any number of byte strings in bounded memory.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::fs::File;
use std::io::{BufRead, BufReader, BufWriter, Read, Seek, Write};

use datumsync_connector::{At, Result, TEMPORARY_FILE};

const MEMORY_BYTES: usize = 64 << 20;

pub(crate) struct Sorter {
    memory_bytes: usize,
    bytes: Vec<u8>,
    /// Each entry's first eight bytes, which settle most comparisons, its start and its length.
    entries: Vec<(u64, u32, u32)>,
    runs: Vec<File>,
    len: usize,
}

impl Default for Sorter {
    fn default() -> Self {
        Sorter { memory_bytes: MEMORY_BYTES, bytes: Vec::new(), entries: Vec::new(), runs: Vec::new(), len: 0 }
    }
}

impl Sorter {
    pub fn len(&self) -> usize {
        self.len
    }

    pub fn push(&mut self, entry: &[u8]) -> Result<()> {
        self.len += 1;
        let mut head = [0; 8];
        let length = entry.len().min(8);
        head[..length].copy_from_slice(&entry[..length]);
        self.entries.push((u64::from_be_bytes(head), self.bytes.len() as u32, entry.len() as u32));
        self.bytes.extend_from_slice(entry);
        if self.bytes.len() + size_of_val(self.entries.as_slice()) > self.memory_bytes {
            self.spill().at(TEMPORARY_FILE)?;
        }
        Ok(())
    }

    /// Goes through the entries in byte order. It can be asked for again.
    pub fn sorted(&mut self) -> Result<Sorted<'_>> {
        self.sort();
        let mut sorted = Sorted { sorter: self, next_in_memory: 0, runs: Vec::new(), heads: BinaryHeap::new() };
        for (index, mut run) in self.runs.iter().enumerate() {
            run.rewind().at(TEMPORARY_FILE)?;
            sorted.runs.push(BufReader::with_capacity(64 << 10, run));
            sorted.refill(index, Vec::new()).at(TEMPORARY_FILE)?;
        }
        Ok(sorted)
    }

    fn sort(&mut self) {
        let bytes = &self.bytes;
        self.entries.sort_unstable_by(|a, b| a.0.cmp(&b.0).then_with(|| slice(bytes, a).cmp(slice(bytes, b))));
    }

    fn spill(&mut self) -> std::io::Result<()> {
        self.sort();
        let mut run = BufWriter::with_capacity(64 << 10, tempfile::tempfile()?);
        for entry in self.entries.drain(..) {
            run.write_all(&entry.2.to_le_bytes())?;
            run.write_all(slice(&self.bytes, &entry))?;
        }
        self.bytes.clear();
        self.runs.push(run.into_inner()?);
        Ok(())
    }
}

fn slice<'a>(bytes: &'a [u8], &(_, start, length): &(u64, u32, u32)) -> &'a [u8] {
    &bytes[start as usize..][..length as usize]
}

/// Merges the runs on disk with what is still in memory.
pub(crate) struct Sorted<'a> {
    sorter: &'a Sorter,
    next_in_memory: usize,
    runs: Vec<BufReader<&'a File>>,
    heads: BinaryHeap<Reverse<(Vec<u8>, usize)>>,
}

impl Sorted<'_> {
    pub fn current(&self) -> Option<&[u8]> {
        if self.is_on_disk() { self.heads.peek().map(|head| head.0.0.as_slice()) } else { self.in_memory() }
    }

    pub fn advance(&mut self) -> Result<()> {
        if !self.is_on_disk() {
            self.next_in_memory += 1;
        } else if let Some(Reverse((buffer, run))) = self.heads.pop() {
            self.refill(run, buffer).at(TEMPORARY_FILE)?;
        }
        Ok(())
    }

    fn in_memory(&self) -> Option<&[u8]> {
        self.sorter.entries.get(self.next_in_memory).map(|entry| slice(&self.sorter.bytes, entry))
    }

    fn is_on_disk(&self) -> bool {
        self.heads.peek().is_some_and(|head| self.in_memory().is_none_or(|own| head.0.0.as_slice() < own))
    }

    fn refill(&mut self, run: usize, mut buffer: Vec<u8>) -> std::io::Result<()> {
        let reader = &mut self.runs[run];
        if !reader.fill_buf()?.is_empty() {
            let mut length = [0; 4];
            reader.read_exact(&mut length)?;
            buffer.resize(u32::from_le_bytes(length) as usize, 0);
            reader.read_exact(&mut buffer)?;
            self.heads.push(Reverse((buffer, run)));
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sorts_alike_in_memory_and_on_disk_and_can_be_read_twice() {
        let mut random = fastrand::Rng::with_seed(2);
        let mut entries: Vec<Vec<u8>> =
            (0..3000).map(|_| (0..random.u8(..12)).map(|_| random.u8(..3)).collect()).collect();
        let sorters = [MEMORY_BYTES, 4000].map(|memory_bytes| {
            let mut sorter = Sorter { memory_bytes, ..Sorter::default() };
            entries.iter().for_each(|entry| sorter.push(entry).unwrap());
            sorter
        });
        assert!(sorters[0].runs.is_empty() && sorters[1].runs.len() > 10);
        entries.sort();
        for mut sorter in sorters {
            for _ in 0..2 {
                let mut sorted = sorter.sorted().unwrap();
                for entry in &entries {
                    assert_eq!(sorted.current(), Some(entry.as_slice()));
                    sorted.advance().unwrap();
                }
                assert_eq!(sorted.current(), None);
            }
        }
    }
}
