//! Changes by key. A row that clashes with another waits for the end, when the other may have made way.

use std::collections::{HashMap, HashSet};
use std::ops::Range;

use datumsync_connector::{Batch, ColumnType, Error, Fault, Key, Refusal, Result, Table, TableWriter, Value, Written};

use super::{Refused, TargetSession, Write};
use crate::KEYS_PER_CALL;
use crate::capture::existing;

const MAX_WAITING_BYTES: usize = 512 << 20;

/// Of retries, and of exchanges. An exchange gives up the rows that clash for good, whose old versions may then be in
/// the way of others.
pub const MAX_ROUNDS: usize = 8;

/// Tries rows again while some get through, and returns the rest in their order. `retry` returns those that it refused.
pub fn retry_by_turns<T>(mut rows: Vec<T>, mut retry: impl FnMut(Vec<T>) -> Result<Vec<T>>) -> Result<Vec<T>> {
    let (mut rounds, mut before) = (0, usize::MAX);
    while rounds < MAX_ROUNDS && (1..before).contains(&rows.len()) {
        (rounds, before) = (rounds + 1, rows.len());
        // In a chain of rows that each take the next one's value, the last comes free first.
        rows.reverse();
        rows = retry(rows)?;
    }
    if rounds % 2 == 1 {
        rows.reverse();
    }
    Ok(rows)
}

/// Finds the rows that a server refuses, given an `attempt` that writes all of some rows or, with a refusal, none.
pub fn bisect(
    rows: Range<usize>,
    attempt: &mut impl FnMut(Range<usize>) -> Result<Option<Refused>>,
    refused: &mut Vec<Refused>,
) -> Result<()> {
    match attempt(rows.clone())? {
        None => {}
        Some(refusal) if rows.len() == 1 => refused.push(Refused { row: rows.start, ..refusal }),
        Some(_) => {
            let middle = rows.start + rows.len() / 2;
            bisect(rows.start..middle, attempt, refused)?;
            bisect(middle..rows.end, attempt, refused)?;
        }
    }
    Ok(())
}

struct Waiting {
    /// All of the row's values, encoded as a key's are.
    row: Key,
    reason: String,
}

pub struct Applier<'a, S> {
    session: &'a mut S,
    table: &'a Table,
    waiting: Vec<Waiting>,
    waiting_bytes: usize,
    /// The stored form of each key written, where two spellings of a key are one here. A row whose key was only
    /// respelled in the source must not be deleted under the old spelling.
    written_keys: Option<HashSet<Key>>,
    written: Written,
}

impl<'a, S: TargetSession> Applier<'a, S> {
    pub fn new(session: &'a mut S, table: &'a Table) -> Result<Self> {
        use ColumnType::{Binary, Int16, Int32, Int64, Text};
        if table.key.is_empty() {
            return Err(Error::system("changes cannot be applied without a key"));
        }
        let has_one_spelling =
            |&key: &usize| matches!(table.columns[key].kind, Int16 | Int32 | Int64 | Text { .. } | Binary);
        let written_keys = (!table.key.iter().all(has_one_spelling)).then(HashSet::new);
        Ok(Applier { session, table, waiting: Vec::new(), waiting_bytes: 0, written_keys, written: Written::default() })
    }

    fn key_of(&self, row: &[Value]) -> Key {
        Key::new(self.table.key.iter().map(|&column| row[column]))
    }

    fn stored_keys(&mut self, rows: &[&[Value]]) -> Result<Vec<Option<Key>>> {
        let keys: Vec<Key> = rows.iter().map(|row| self.key_of(row)).collect();
        self.session.respell(self.table, &keys)
    }

    /// Writes the rows with these numbers, and returns how many were taken.
    fn write_some(
        &mut self,
        table: &Table,
        write: Write,
        rows: &[(usize, &[Value])],
        refused: &mut Vec<Refused>,
    ) -> Result<u64> {
        let before = refused.len();
        for rows in rows.chunks(KEYS_PER_CALL) {
            let own = self.session.write_rows(table, write, &rows.iter().map(|row| row.1).collect::<Vec<_>>())?;
            refused.extend(own.into_iter().map(|own| Refused { row: rows[own.row].0, ..own }));
        }
        Ok((rows.len() - (refused.len() - before)) as u64)
    }

    /// An upsert of the database's own would match a row by any unique index, and under its collation.
    fn write(&mut self, rows: &[&[Value]]) -> Result<Vec<Refused>> {
        let keys = self.stored_keys(rows)?;
        let possible: Vec<Key> = keys.iter().flatten().cloned().collect();
        let found = existing(self.session, self.table, &possible)?;
        let is_old = |&(row, _): &(usize, &[Value])| keys[row].as_ref().is_some_and(|key| found.contains(key));
        let (old, new): (Vec<_>, Vec<_>) = rows.iter().copied().enumerate().partition(is_old);
        let mut refused = Vec::new();
        self.written.updated += self.write_some(self.table, Write::Update, &old, &mut refused)?;
        self.written.inserted += self.write_some(self.table, Write::Insert, &new, &mut refused)?;
        self.written_keys.iter_mut().for_each(|written| written.extend(possible.iter().cloned()));
        refused.sort_by_key(|refused| refused.row);
        Ok(refused)
    }

    /// Lets rows swap unique values: all are deleted, then inserted again with what their other columns held.
    /// Changes nothing if it returns rows that still clash.
    fn exchange(&mut self, others: &Table, rows: &[&[Value]]) -> Result<Vec<Refused>> {
        let keys = self.stored_keys(rows)?;
        let mut kept = HashMap::new();
        self.session.execute("SAVEPOINT datumsync_exchange", &[])?;
        for keys in keys.iter().flatten().cloned().collect::<Vec<_>>().chunks(KEYS_PER_CALL) {
            self.session.fetch(others, keys, &mut |batch| {
                if let Some(fault) = batch.faults.first() {
                    return Err(Error::data(&fault.reason).with_cure("correct the row in the target"));
                }
                let cells = batch.cells()?;
                let rest = |row| Key::new(cells[others.key.len()..].iter().map(|cells| cells.get(row)));
                kept.extend(batch.keys(others)?.into_iter().zip((0..batch.rows).map(rest)));
                Ok(())
            })?;
            self.session.delete_rows(self.table, keys)?;
        }
        let (mut old, mut new) = (Vec::new(), Vec::new());
        for (number, (&row, key)) in rows.iter().zip(&keys).enumerate() {
            match key.as_ref().and_then(|key| kept.get(key)) {
                Some(rest) => old.push((number, row.iter().copied().chain(rest.values()).collect::<Vec<_>>())),
                None => new.push((number, row)),
            }
        }
        let old: Vec<_> = old.iter().map(|(number, row)| (*number, row.as_slice())).collect();
        let mut whole = self.table.clone();
        whole.columns.extend_from_slice(&others.columns[others.key.len()..]);
        let mut refused = Vec::new();
        let updated = self.write_some(&whole, Write::Insert, &old, &mut refused)?;
        let inserted = self.write_some(self.table, Write::Insert, &new, &mut refused)?;
        if refused.is_empty() {
            self.written.updated += updated;
            self.written.inserted += inserted;
        } else {
            self.session.execute("ROLLBACK TO SAVEPOINT datumsync_exchange", &[])?;
        }
        Ok(refused)
    }

    /// Has the waiting rows written, and returns the reasons of those refused again, by their numbers.
    fn retry(
        &mut self,
        write: impl FnOnce(&mut Self, &[&[Value]]) -> Result<Vec<Refused>>,
    ) -> Result<HashMap<usize, String>> {
        let waiting = std::mem::take(&mut self.waiting);
        let rows: Vec<Vec<Value>> = waiting.iter().map(|waiting| waiting.row.values().collect()).collect();
        let refused = write(self, &rows.iter().map(Vec::as_slice).collect::<Vec<_>>())?;
        self.waiting = waiting;
        Ok(refused.into_iter().map(|refused| (refused.row, refused.reason)).collect())
    }

    /// Takes the rows with these numbers out of the waiting ones.
    fn take_waiting(&mut self, mut reasons: HashMap<usize, String>) -> Vec<Waiting> {
        let mut taken = Vec::new();
        for (number, waiting) in std::mem::take(&mut self.waiting).into_iter().enumerate() {
            match reasons.remove(&number) {
                Some(reason) => taken.push(Waiting { reason, ..waiting }),
                None => self.waiting.push(waiting),
            }
        }
        taken
    }
}

impl<S: TargetSession> TableWriter for Applier<'_, S> {
    fn upsert(&mut self, batch: &Batch) -> Result<Vec<Fault>> {
        let cells = batch.cells()?;
        let values: Vec<Value> =
            (0..batch.rows).flat_map(|row| cells.iter().map(move |cells| cells.get(row))).collect();
        let rows: Vec<&[Value]> = values.chunks(cells.len()).collect();
        let mut faults = Vec::new();
        for Refused { row, reason, is_clash } in self.write(&rows)? {
            if is_clash {
                let row = Key::new(rows[row].iter().copied());
                self.waiting_bytes += row.as_bytes().len();
                self.waiting.push(Waiting { row, reason });
            } else {
                faults.push(Fault::new(row, reason));
            }
        }
        if self.waiting_bytes > MAX_WAITING_BYTES {
            return Err(Error::needs_recopy("more than 512 MB of rows clash with other rows of the target"));
        }
        Ok(faults)
    }

    fn delete(&mut self, keys: &[Key]) -> Result<()> {
        for keys in keys.chunks(KEYS_PER_CALL) {
            // Only an adopted table has rows without a key, and the source has none of them.
            let (mut stored, whole): (Vec<Key>, Vec<Key>) =
                keys.iter().cloned().partition(|key| key.values().any(Value::is_null));
            stored.extend(self.session.respell(self.table, &whole)?.into_iter().flatten());
            stored.retain(|key| self.written_keys.as_ref().is_none_or(|written| !written.contains(key)));
            if !stored.is_empty() {
                self.written.deleted += self.session.delete_rows(self.table, &stored)?;
            }
        }
        Ok(())
    }

    fn finish(mut self: Box<Self>) -> Result<Written> {
        let mut given_up = Vec::new();
        self.waiting = retry_by_turns(std::mem::take(&mut self.waiting), |rows| {
            self.waiting = rows;
            let refused = self.retry(Self::write)?;
            Ok(self.take_waiting(refused))
        })?;
        if !self.waiting.is_empty()
            && let Some(columns) = self.session.other_columns(self.table)?
        {
            let mut others = self.table.keys_only();
            others.columns.extend(columns);
            for _ in 0..MAX_ROUNDS {
                let stuck = self.retry(|applier, rows| applier.exchange(&others, rows))?;
                if stuck.is_empty() {
                    self.waiting.clear();
                    break;
                }
                given_up.extend(self.take_waiting(stuck));
            }
        }
        given_up.append(&mut self.waiting);
        let refusal = |Waiting { row, reason }| Refusal { key: self.key_of(&row.values().collect::<Vec<_>>()), reason };
        let refused = given_up.into_iter().map(refusal).collect();
        Ok(Written { refused, ..self.written })
    }
}
