//! Finds changed rows by comparing their hashes with those of the last sync.
//!
//! A ledger entry is a key followed by its row's hash. Where there is no key, it is the hash followed by the id that
//! the row was given, so equal rows count as a multiset and an edit is a delete and an insert.

mod finder;
mod ledger;
mod sorter;

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use arrow_array::Int64Array;
use datumsync_connector::{Batch, Error, Key, Op, Result, Sink, State, Table, Value};

use finder::Finder;
pub(crate) use ledger::Ledger;
use ledger::{Marks, damaged};
pub(crate) use sorter::Sorter;

use crate::HashKey;
use crate::cut::CutSigns;
use crate::guard::Census;
use crate::watermark::Tracker;

const HASH_BYTES: usize = 16;

/// Few enough that their ledger entries stay in the cache until they are compared.
const ROWS_PER_PREFETCH: usize = 64;

/// How many keys travel together.
pub(crate) const KEYS_PER_PIECE: usize = 4096;

/// What the reader learned from a table.
#[derive(Default)]
pub(crate) struct Scanned {
    /// Absent unless the whole table was read.
    pub census: Option<Census>,
    pub differ: Option<Differ>,
    pub watermark: Option<Tracker>,
    pub cut_signs: CutSigns,
}

pub(crate) struct Differ {
    table: Table,
    hash_key: Option<HashKey>,
    ledger: Ledger,
    finder: Finder,
    seen: Marks,
    removed: Marks,
    added: Sorter,
    /// Rejected rows, which count as changed until they get through.
    retry: HashMap<Key, Op>,
    /// The entry after the last match, which is the next match in a scan in key order.
    next: usize,
    /// For each group of equal keyless rows, the next entry to match.
    next_equal: HashMap<[u8; HASH_BYTES], usize>,
    pub last_row_id: i64,
    row: Vec<u8>,
    entry: Vec<u8>,
}

impl Differ {
    pub fn new(
        table: &Table,
        hash_key: Option<HashKey>,
        ledger: Ledger,
        last_row_id: i64,
        retry: HashMap<Key, Op>,
    ) -> Self {
        Differ {
            table: table.clone(),
            hash_key,
            seen: Marks::new(ledger.len()),
            removed: Marks::new(ledger.len()),
            ledger,
            finder: match table.key.is_empty() {
                true => Finder::new(|entry| entry.get(..HASH_BYTES)),
                false => Finder::new(|entry| key_of(entry, false).ok()),
            },
            added: Sorter::default(),
            retry,
            next: 0,
            next_equal: HashMap::new(),
            last_row_id,
            row: Vec::new(),
            entry: Vec::new(),
        }
    }

    /// What happened to each row, if anything. A keyless batch gets its ids as a new first column.
    pub fn compare(&mut self, batch: &mut Batch) -> Result<Vec<Option<Op>>> {
        let cells = batch.cells()?;
        let faulty: HashSet<usize> = batch.faults.iter().map(|fault| fault.row).collect();
        let (mut ops, mut ids) = (Vec::with_capacity(batch.rows), Vec::new());
        let mut group = vec![(Vec::new(), [0; HASH_BYTES]); ROWS_PER_PREFETCH.min(batch.rows)];
        let is_keyless = self.table.key.is_empty();
        for first in (0..batch.rows).step_by(ROWS_PER_PREFETCH) {
            group.truncate(batch.rows - first);
            for (row, (key, hash)) in (first..).zip(&mut group) {
                self.row.clear();
                cells.iter().for_each(|cells| cells.get(row).encode(&mut self.row));
                // An unreadable cell arrives as NULL, and must not pass for one.
                if faulty.contains(&row) {
                    Value::Null.encode(&mut self.row);
                }
                *hash = self.hash_row();
                key.clear();
                self.table.key.iter().for_each(|&column| cells[column].get(row).encode(key));
            }
            let leads = group.iter().map(|(key, hash)| if is_keyless { hash } else { key.as_slice() });
            self.finder.prefetch(&self.ledger, leads);
            for (key, hash) in &group {
                ops.push(if is_keyless {
                    let (id, op) = self.match_content(*hash)?;
                    ids.push(id);
                    op
                } else {
                    self.match_key(key, *hash)?
                });
            }
        }
        if is_keyless {
            batch.columns.insert(0, Arc::new(Int64Array::from(ids)));
        }
        Ok(ops)
    }

    /// Targets store these, so the function never changes.
    fn hash_row(&self) -> [u8; HASH_BYTES] {
        let mut hash = twox_hash::XxHash3_128::oneshot(&self.row).to_be_bytes();
        if let Some(key) = &self.hash_key {
            let keyed = blake3::keyed_hash(&key.0, &hash);
            hash.copy_from_slice(&keyed.as_bytes()[..HASH_BYTES]);
        }
        hash
    }

    fn match_key(&mut self, key: &[u8], hash: [u8; HASH_BYTES]) -> Result<Option<Op>> {
        let is_same = |entry: &[u8]| entry.strip_prefix(key).map(|stored| stored == hash);
        let mut index = self.next;
        let mut found = self.ledger.get(index)?.and_then(is_same);
        if found.is_none() {
            index = self.finder.find(&mut self.ledger, key)?;
            found = self.ledger.get(index)?.and_then(is_same);
        }
        if let Some(is_same) = found {
            if self.seen.get(index) {
                return Err(repeated_key(&self.table, key));
            }
            self.seen.set(index);
            self.next = index + 1;
            if is_same {
                return Ok(self.retried(key));
            }
            self.removed.set(index);
        }
        let op = if found.is_some() { self.retried(key).unwrap_or(Op::Update) } else { Op::Insert };
        key.clone_into(&mut self.entry);
        self.entry.extend_from_slice(&hash);
        self.added.push(&self.entry)?;
        Ok(Some(op))
    }

    fn retried(&self, key: &[u8]) -> Option<Op> {
        if self.retry.is_empty() { None } else { self.retry.get(&Key::from_bytes(key)).copied() }
    }

    fn match_content(&mut self, hash: [u8; HASH_BYTES]) -> Result<(i64, Option<Op>)> {
        let mut index = self.finder.find(&mut self.ledger, &hash)?;
        if index < self.ledger.len() && self.seen.get(index) {
            let is_equal = self.ledger.get(index)?.is_some_and(|entry| entry.starts_with(&hash));
            if is_equal {
                let next = self.next_equal.entry(hash).or_insert(index);
                *next += 1;
                index = *next;
            }
        }
        if let Some(mut id) = self.ledger.get(index)?.and_then(|entry| entry.strip_prefix(&hash)) {
            let is_retried = !self.retry.is_empty() && self.retry.contains_key(&Key::from_bytes(id));
            let Some(Value::Int(id)) = Value::decode(&mut id) else { return Err(damaged()) };
            self.seen.set(index);
            return Ok((id, is_retried.then_some(Op::Insert)));
        }
        self.last_row_id += 1;
        self.entry.clear();
        self.entry.extend_from_slice(&hash);
        Value::Int(self.last_row_id).encode(&mut self.entry);
        self.added.push(&self.entry)?;
        Ok((self.last_row_id, Some(Op::Insert)))
    }

    /// Removes keys that the source says are gone, and returns whether each was there.
    pub fn forget(&mut self, keys: &[Key]) -> Result<Vec<bool>> {
        let forget = |key: &Key| {
            let index = self.ledger.lower_bound(key.as_bytes())?;
            let is_known = self.ledger.get(index)?.is_some_and(|entry| entry.starts_with(key.as_bytes()));
            if is_known {
                self.removed.set(index);
            }
            Ok(is_known)
        };
        keys.iter().map(forget).collect()
    }

    /// After the last row: stops on a key that came twice, and sends the keys that did not come. Where the target
    /// keeps such rows, so does the ledger.
    pub fn finish(&mut self, deletes: bool, sink: Sink<Vec<Key>>) -> Result<()> {
        let is_keyless = self.table.key.is_empty();
        let mut added = self.added.sorted()?;
        let mut last = Vec::new();
        while let Some(entry) = added.current().filter(|_| !is_keyless) {
            let key = key_of(entry, false)?;
            if key == last {
                return Err(repeated_key(&self.table, key));
            }
            key.clone_into(&mut last);
            added.advance()?;
        }
        if !deletes && self.retry.is_empty() {
            return Ok(());
        }
        let mut gone = Vec::new();
        for index in (0..self.ledger.len()).filter(|&index| !self.seen.get(index)) {
            let key = Key::from_bytes(key_of(self.ledger.get(index)?.ok_or_else(damaged)?, is_keyless)?);
            if deletes || self.retry.contains_key(&key) {
                self.removed.set(index);
            }
            if deletes {
                gone.push(key);
            }
            if gone.len() == KEYS_PER_PIECE {
                sink(std::mem::take(&mut gone))?;
            }
        }
        if gone.is_empty() { Ok(()) } else { sink(gone) }
    }

    /// Returns whether the ledger changed.
    pub fn save(mut self, state: &mut dyn State, section: &str) -> Result<bool> {
        self.ledger.save(state, section, &self.removed, &mut self.added)
    }
}

fn key_of(entry: &[u8], is_keyless: bool) -> Result<&[u8]> {
    let length = entry.len().checked_sub(HASH_BYTES).ok_or_else(damaged)?;
    Ok(if is_keyless { &entry[HASH_BYTES..] } else { &entry[..length] })
}

pub(crate) const KEY_CURE: &str =
    "correct the source, name other columns in `key`, or set `key = []` to match rows by their content";

fn repeated_key(table: &Table, key: &[u8]) -> Error {
    Error::data(format!("two rows have the key {}", Key::from_bytes(key).describe(table))).with_cure(KEY_CURE)
}
