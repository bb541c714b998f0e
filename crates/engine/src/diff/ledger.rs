//! A sorted set of byte strings, one for each synced row, kept in the target's state.
//!
//! It is stored as a sorted base and a log of toggles, each of which adds an entry or removes it. Scattered edits would
//! touch every page of the base, so a window only appends to the log, until that has grown enough to be folded in.
//! Both are made of chunks: a count and each entry's end as little-endian 32-bit numbers, then the entries.

use std::collections::BTreeSet;
use std::fs::File;
use std::hint::black_box;
use std::io::{Read, Seek, SeekFrom, Write};

use datumsync_connector::{At, Error, Result, State, TEMPORARY_FILE};

use super::sorter::{Sorted, Sorter};

const CHUNK_BYTES: usize = 8 << 10;

/// A chunk's item is one of these and its number. The log sorts first, so it is known when the base is read.
const LOG: u8 = 0;
const BASE: u8 = 1;

/// The log is held in memory on loading, and may reach an eighth of the base or this many chunks.
const MAX_LOG_CHUNKS: usize = 1000;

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
    log_chunks: usize,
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

    fn iter(self) -> impl Iterator<Item = &'a [u8]> {
        (0..self.ends.len()).map(move |index| self.get(index))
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
        let (mut toggles, mut log_chunks) = (BTreeSet::<Vec<u8>>::new(), 0);
        let mut keep = |chunk: &[u8]| ledger.append(chunk, memory_left);
        let mut merged = ChunkWriter::new(&mut keep);
        state.load(section, &mut |(item, bytes)| {
            let entries = Entries::parse(bytes).filter(|entries| entries.is_sound()).ok_or_else(damaged)?;
            if item.first() == Some(&LOG) {
                log_chunks += 1;
                for entry in entries.iter() {
                    if !toggles.remove(entry) {
                        toggles.insert(entry.to_vec());
                    }
                }
                return Ok(());
            }
            let last = entries.get(entries.ends.len() - 1);
            let mut own = Vec::new();
            while toggles.first().is_some_and(|toggle| toggle.as_slice() <= last) {
                own.extend(toggles.pop_first());
            }
            merged.push_toggled(entries, &own)
        })?;
        toggles.iter().try_for_each(|entry| merged.push(entry))?;
        merged.finish()?;
        Ok(Ledger { log_chunks, ..ledger })
    }

    fn append(&mut self, bytes: &[u8], memory_left: &mut usize) -> Result<()> {
        let entries = Entries::parse(bytes).ok_or_else(damaged)?;
        let is_in_memory = bytes.len() <= *memory_left;
        let start = if is_in_memory {
            *memory_left -= bytes.len();
            self.memory.extend_from_slice(bytes);
            (self.memory.len() - bytes.len()) as u64
        } else {
            self.append_to_file(bytes).at(TEMPORARY_FILE)?
        };
        let first_entry = entries.get(0).to_vec();
        self.chunks.push(Chunk { first_entry, first_index: self.len, is_in_memory, start, length: bytes.len() });
        self.len += entries.ends.len();
        Ok(())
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
            self.finger = self.chunk_of(index);
        }
        let within = index - self.chunks[self.finger].first_index;
        Ok(Some(self.entries(self.finger)?.get(within)))
    }

    fn chunk_of(&self, index: usize) -> usize {
        self.chunks.partition_point(|chunk| chunk.first_index <= index) - 1
    }

    /// Brings these entries, and those that follow them, into the processor's cache. Each pass is short and its reads
    /// are independent, so they wait for memory together.
    pub fn prefetch(&self, indexes: impl Iterator<Item = usize>) {
        let chunks: Vec<_> = indexes.map(|index| (&self.chunks[self.chunk_of(index)], index)).collect();
        let pairs: Vec<_> = (chunks.into_iter().filter(|(chunk, _)| chunk.is_in_memory))
            .filter_map(|(chunk, index)| {
                let entries = Entries::parse(&self.memory[chunk.start as usize..][..chunk.length])?;
                let within = index - chunk.first_index;
                Some([within, (within + 1).min(entries.ends.len() - 1)].map(|within| entries.get(within)))
            })
            .collect();
        for entry in pairs.as_flattened() {
            black_box((entry.first().copied(), entry.last().copied()));
        }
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
    pub fn save(&mut self, state: &mut dyn State, section: &str, removed: &Marks, added: &mut Sorter) -> Result<bool> {
        let toggles = removed.count() + added.len();
        if toggles == 0 {
            return Ok(false);
        }
        let new_chunks = (toggles * self.chunks.len()).div_ceil(self.len.max(1)).max(1);
        let appends = self.log_chunks + new_chunks <= MAX_LOG_CHUNKS.min(self.chunks.len() / 8);
        let (kind, mut number) = if appends { (LOG, self.log_chunks as u64) } else { (BASE, 0) };
        if !appends {
            state.clear(section)?;
        }
        let mut store = |chunk: &[u8]| {
            number += 1;
            state.save(section, &[&[kind], &number.to_be_bytes()[..]].concat(), chunk)
        };
        let (mut writer, mut added) = (ChunkWriter::new(&mut store), added.sorted()?);
        for index in (0..self.len).filter(|&index| removed.get(index) == appends) {
            let entry = self.get(index)?.ok_or_else(damaged)?;
            writer.push_from(&mut added, Some(entry))?;
            writer.push(entry)?;
        }
        writer.push_from(&mut added, None)?;
        writer.finish().map(|()| true)
    }
}

struct ChunkWriter<'a> {
    store: &'a mut dyn FnMut(&[u8]) -> Result<()>,
    ends: Vec<[u8; 4]>,
    bytes: Vec<u8>,
}

impl<'a> ChunkWriter<'a> {
    fn new(store: &'a mut dyn FnMut(&[u8]) -> Result<()>) -> Self {
        ChunkWriter { store, ends: Vec::new(), bytes: Vec::new() }
    }

    #[inline]
    fn push(&mut self, entry: &[u8]) -> Result<()> {
        self.bytes.extend_from_slice(entry);
        self.ends.push((self.bytes.len() as u32).to_le_bytes());
        if self.bytes.len() >= CHUNK_BYTES { self.finish() } else { Ok(()) }
    }

    fn push_from(&mut self, added: &mut Sorted, before: Option<&[u8]>) -> Result<()> {
        while let Some(entry) = added.current().filter(|&entry| before.is_none_or(|limit| entry < limit)) {
            self.push(entry)?;
            added.advance()?;
        }
        Ok(())
    }

    /// `toggles` are sorted, and none sorts after the last entry.
    fn push_toggled(&mut self, entries: Entries, toggles: &[Vec<u8>]) -> Result<()> {
        let mut toggles = toggles.iter().map(Vec::as_slice).peekable();
        for entry in entries.iter() {
            while let Some(added) = toggles.next_if(|&toggle| toggle < entry) {
                self.push(added)?;
            }
            if toggles.next_if_eq(&entry).is_none() {
                self.push(entry)?;
            }
        }
        Ok(())
    }

    fn finish(&mut self) -> Result<()> {
        if !self.ends.is_empty() {
            (self.store)(&[&(self.ends.len() as u32).to_le_bytes(), self.ends.as_flattened(), &self.bytes].concat())?;
        }
        self.ends.clear();
        self.bytes.clear();
        Ok(())
    }
}

/// One bit for each entry of a ledger.
pub(crate) struct Marks(Vec<u64>);

impl Marks {
    pub fn new(len: usize) -> Self {
        Marks(vec![0; len.div_ceil(64)])
    }

    fn count(&self) -> usize {
        self.0.iter().map(|word| word.count_ones() as usize).sum()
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
    use crate::diff::finder::Finder;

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
        let mut windows_logged = 0;
        for round in 0..60 {
            let mut ledger = Ledger::load(&mut state, "", &mut [0, 20_000, usize::MAX][round % 3]).unwrap();
            let expected: Vec<Vec<u8>> = model.iter().cloned().collect();
            assert_eq!(ledger.len(), expected.len());
            let mut removed = Marks::new(ledger.len());
            let mut finder = Finder::new(|entry| entry.get(..8));
            let removal_chance = [0.0, 0.001, 0.3, 0.0, 0.002, 0.001, 0.0, 0.001, 0.0, 0.001, 1.0][round % 11];
            for (index, entry) in expected.iter().enumerate() {
                assert_eq!(ledger.lower_bound(&entry[..8]).unwrap(), index);
                assert_eq!(finder.find(&mut ledger, &entry[..8]).unwrap(), index);
                assert_eq!(ledger.get(index).unwrap(), Some(entry.as_slice()));
                if random.f64() < removal_chance {
                    removed.set(index);
                    model.remove(entry);
                }
            }
            finder.prefetch(&ledger, expected.iter().map(|entry| &entry[..8]).chain([b"no entry".as_slice()]));
            assert_eq!(finder.find(&mut ledger, b"no entry").unwrap(), ledger.len());
            let mut added = Sorter::default();
            for _ in 0..[20_000, 1, 0, 40, 300, 3, 7][round % 7] {
                let entry = random.u64(..).to_be_bytes().repeat(random.usize(1..6));
                added.push(&entry).unwrap();
                model.insert(entry);
            }
            let changed = ledger.save(&mut state, "", &removed, &mut added).unwrap();
            assert_eq!(changed, !model.iter().eq(&expected));
            windows_logged += usize::from(ledger.log_chunks > 1);
        }
        assert!(windows_logged > 10);
    }
}
