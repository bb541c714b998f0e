//! A sorted set of byte strings, one for each synced row, kept in the target's state.
//!
//! It is stored in chunks, each under its first entry, so that a window rewrites only the chunks it touches. A chunk
//! is its count and each entry's end as little-endian 32-bit numbers, then the entries.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom, Write};

use datumsync_connector::{At, Error, Result, State};

use super::sorter::Sorted;
use crate::flow::TEMPORARY_FILE;

/// A chunk is written at this size, and split when it has doubled.
const CHUNK_BYTES: usize = 8 << 10;

#[derive(Default)]
pub(crate) struct Ledger {
    chunks: Vec<Chunk>,
    memory: Vec<u8>,
    /// Holds the chunks that memory had no room for.
    file: Option<File>,
    /// The chunk last read from the file, and its bytes.
    loaded: Option<(usize, Vec<u8>)>,
    len: usize,
    /// The chunk of the last entry asked for. Scans in key order rarely leave it.
    finger: usize,
}

struct Chunk {
    first_entry: Vec<u8>,
    first_index: usize,
    is_in_memory: bool,
    start: u64,
    length: usize,
}

#[derive(Clone, Copy)]
struct Entries<'a> {
    ends: &'a [[u8; 4]],
    bytes: &'a [u8],
}

impl<'a> Entries<'a> {
    fn parse(chunk: &'a [u8]) -> Option<Self> {
        let (count, rest) = chunk.split_first_chunk()?;
        let (ends, bytes) = rest.split_at_checked(4 * u32::from_le_bytes(*count) as usize)?;
        Some(Entries { ends: ends.as_chunks().0, bytes })
    }

    fn end(self, index: usize) -> usize {
        u32::from_le_bytes(self.ends[index]) as usize
    }

    fn get(self, index: usize) -> &'a [u8] {
        &self.bytes[index.checked_sub(1).map_or(0, |before| self.end(before))..self.end(index)]
    }

    fn is_sound(self) -> bool {
        let ends = || (0..self.ends.len()).map(|index| self.end(index));
        ends().is_sorted() && ends().next_back() == Some(self.bytes.len())
    }
}

pub(super) fn damaged() -> Error {
    Error::needs_recopy("the row hashes stored in the target are damaged")
}

impl Ledger {
    /// Takes what it keeps in memory from `memory_left`.
    pub fn load(state: &mut dyn State, section: &str, memory_left: &mut usize) -> Result<Self> {
        let mut ledger = Ledger::default();
        state.load(section, &mut |(_, bytes)| {
            let entries = Entries::parse(bytes).filter(|entries| entries.is_sound()).ok_or_else(damaged)?;
            let is_in_memory = bytes.len() <= *memory_left;
            let start = if is_in_memory {
                *memory_left -= bytes.len();
                ledger.memory.extend_from_slice(bytes);
                (ledger.memory.len() - bytes.len()) as u64
            } else {
                ledger.append_to_file(bytes).at(TEMPORARY_FILE)?
            };
            let first_entry = entries.get(0).to_vec();
            ledger.chunks.push(Chunk {
                first_entry,
                first_index: ledger.len,
                is_in_memory,
                start,
                length: bytes.len(),
            });
            ledger.len += entries.ends.len();
            Ok(())
        })?;
        Ok(ledger)
    }

    fn append_to_file(&mut self, bytes: &[u8]) -> std::io::Result<u64> {
        let file = match &mut self.file {
            Some(file) => file,
            none => none.insert(tempfile::tempfile()?),
        };
        let start = file.stream_position()?;
        file.write_all(bytes).map(|()| start)
    }

    pub fn len(&self) -> usize {
        self.len
    }

    #[inline]
    fn entries(&mut self, chunk: usize) -> Result<Entries<'_>> {
        let Chunk { is_in_memory, start, length, .. } = self.chunks[chunk];
        let bytes = if is_in_memory { &self.memory[start as usize..][..length] } else { self.read_from_file(chunk)? };
        Entries::parse(bytes).ok_or_else(damaged)
    }

    #[cold]
    fn read_from_file(&mut self, chunk: usize) -> Result<&[u8]> {
        let (loaded, mut bytes) = self.loaded.take().unwrap_or((usize::MAX, Vec::new()));
        if let Some(file) = self.file.as_mut().filter(|_| loaded != chunk) {
            bytes.resize(self.chunks[chunk].length, 0);
            file.seek(SeekFrom::Start(self.chunks[chunk].start)).at(TEMPORARY_FILE)?;
            file.read_exact(&mut bytes).at(TEMPORARY_FILE)?;
        }
        Ok(&self.loaded.insert((chunk, bytes)).1)
    }

    fn indexes(&self, chunk: usize) -> std::ops::Range<usize> {
        self.chunks[chunk].first_index..self.chunks.get(chunk + 1).map_or(self.len, |next| next.first_index)
    }

    #[inline]
    pub fn get(&mut self, index: usize) -> Result<Option<&[u8]>> {
        if index >= self.len {
            return Ok(None);
        }
        if !self.indexes(self.finger).contains(&index) {
            self.finger = self.chunks.partition_point(|chunk| chunk.first_index <= index) - 1;
        }
        let within = index - self.chunks[self.finger].first_index;
        Ok(Some(self.entries(self.finger)?.get(within)))
    }

    /// The index of the first entry that does not sort before `prefix`.
    pub fn lower_bound(&mut self, prefix: &[u8]) -> Result<usize> {
        let after = self.chunks.partition_point(|chunk| chunk.first_entry.as_slice() < prefix);
        let Some(chunk) = after.checked_sub(1) else { return Ok(0) };
        self.finger = chunk;
        let first_index = self.chunks[chunk].first_index;
        let entries = self.entries(chunk)?;
        let (mut low, mut high) = (0, entries.ends.len());
        while low < high {
            let middle = low.midpoint(high);
            if entries.get(middle) < prefix { low = middle + 1 } else { high = middle }
        }
        Ok(first_index + low)
    }

    /// Stores the ledger without the entries marked in `removed`, and with `added`. Returns whether it changed.
    pub fn save(&mut self, state: &mut dyn State, section: &str, removed: &Marks, mut added: Sorted) -> Result<bool> {
        let mut writer = ChunkWriter { state, section, bytes: Vec::new(), ends: Vec::new(), replaced: None };
        let mut changed = added.current().is_some();
        for chunk in 0..self.chunks.len() {
            let next = self.chunks.get(chunk + 1).map(|next| next.first_entry.clone());
            let indexes = self.indexes(chunk);
            let gains = added.current().is_some_and(|entry| next.as_deref().is_none_or(|next| entry < next));
            if !gains && !indexes.clone().any(|index| removed.get(index)) {
                continue;
            }
            changed = true;
            writer.replaced = Some(self.chunks[chunk].first_entry.clone());
            let entries = self.entries(chunk)?;
            for (within, _) in indexes.enumerate().filter(|&(_, index)| !removed.get(index)) {
                writer.push_from(&mut added, Some(entries.get(within)))?;
                writer.push(entries.get(within))?;
            }
            writer.push_from(&mut added, next.as_deref())?;
            writer.finish()?;
        }
        writer.push_from(&mut added, None)?;
        writer.finish()?;
        Ok(changed)
    }
}

struct ChunkWriter<'a> {
    state: &'a mut dyn State,
    section: &'a str,
    bytes: Vec<u8>,
    ends: Vec<usize>,
    /// The item of the chunk being rewritten, until a new chunk overwrites it.
    replaced: Option<Vec<u8>>,
}

impl ChunkWriter<'_> {
    fn push(&mut self, entry: &[u8]) -> Result<()> {
        self.bytes.extend_from_slice(entry);
        self.ends.push(self.bytes.len());
        if self.bytes.len() >= 2 * CHUNK_BYTES { self.write(self.ends.len().div_ceil(2)) } else { Ok(()) }
    }

    fn push_from(&mut self, added: &mut Sorted, before: Option<&[u8]>) -> Result<()> {
        while let Some(entry) = added.current().filter(|&entry| before.is_none_or(|limit| entry < limit)) {
            self.push(entry)?;
            added.advance()?;
        }
        Ok(())
    }

    fn write(&mut self, count: usize) -> Result<()> {
        let (first, length) = (&self.bytes[..self.ends[0]], self.ends[count - 1]);
        let numbers = [count].into_iter().chain(self.ends.drain(..count));
        let mut chunk: Vec<u8> = numbers.flat_map(|number| (number as u32).to_le_bytes()).collect();
        chunk.extend_from_slice(&self.bytes[..length]);
        self.state.save(self.section, first, &chunk)?;
        self.replaced.take_if(|item| item == first);
        self.bytes.drain(..length);
        self.ends.iter_mut().for_each(|end| *end -= length);
        Ok(())
    }

    fn finish(&mut self) -> Result<()> {
        if !self.ends.is_empty() {
            self.write(self.ends.len())?;
        }
        self.replaced.take().map_or(Ok(()), |item| self.state.remove(self.section, &item))
    }
}

/// One bit for each entry of a ledger.
pub(crate) struct Marks(Vec<u64>);

impl Marks {
    pub fn new(len: usize) -> Self {
        Marks(vec![0; len.div_ceil(64)])
    }

    #[inline]
    pub fn get(&self, index: usize) -> bool {
        self.0[index / 64] & (1 << (index % 64)) != 0
    }

    #[inline]
    pub fn set(&mut self, index: usize) {
        self.0[index / 64] |= 1 << (index % 64);
    }
}

#[cfg(test)]
mod tests {
    use std::collections::{BTreeMap, BTreeSet};

    use datumsync_connector::ItemSink;

    use super::*;
    use crate::diff::Sorter;

    #[derive(Default)]
    struct OneSection(BTreeMap<Vec<u8>, Vec<u8>>);

    impl State for OneSection {
        fn load(&mut self, _: &str, visit: ItemSink) -> Result<()> {
            self.0.iter().try_for_each(|(item, value)| visit((item, value)))
        }

        fn save(&mut self, _: &str, item: &[u8], value: &[u8]) -> Result<()> {
            self.0.insert(item.to_vec(), value.to_vec());
            Ok(())
        }

        fn remove(&mut self, _: &str, item: &[u8]) -> Result<()> {
            assert!(self.0.remove(item).is_some());
            Ok(())
        }

        fn clear(&mut self, _: &str) -> Result<()> {
            self.0.clear();
            Ok(())
        }
    }

    #[test]
    fn behaves_as_a_sorted_set_through_random_windows_in_memory_and_on_disk() {
        let mut random = fastrand::Rng::with_seed(3);
        let (mut state, mut model) = (OneSection::default(), BTreeSet::<Vec<u8>>::new());
        for round in 0..60 {
            let mut ledger = Ledger::load(&mut state, "", &mut [0, 20_000, usize::MAX][round % 3]).unwrap();
            let expected: Vec<Vec<u8>> = model.iter().cloned().collect();
            assert_eq!(ledger.len(), expected.len());
            let mut removed = Marks::new(ledger.len());
            let removal_chance = [0.0, 0.001, 0.3, 0.0, 1.0][round % 5];
            for (index, entry) in expected.iter().enumerate() {
                assert_eq!(ledger.lower_bound(&entry[..8]).unwrap(), index);
                assert_eq!(ledger.get(index).unwrap(), Some(entry.as_slice()));
                if random.f64() < removal_chance {
                    removed.set(index);
                    model.remove(entry);
                }
            }
            let mut added = Sorter::default();
            for _ in 0..[2000, 1, 0, 40][round % 4] {
                let entry = random.u64(..).to_be_bytes().repeat(random.usize(1..6));
                added.push(&entry).unwrap();
                model.insert(entry);
            }
            let changed = ledger.save(&mut state, "", &removed, added.sorted().unwrap()).unwrap();
            assert_eq!(changed, !model.iter().eq(&expected));
        }
    }
}
