//! Rows that cannot be written: each stops the run or is set aside with its key and reason, as `on_error` says.

use std::collections::BTreeMap;

use datumsync_connector::{Batch, Error, Fault, Key, Result, State, Table, Value};

use crate::records::rejects_section;
use crate::report::key_object;
use crate::select::Selection;
use crate::shape::Shaped;
use crate::{Control, Event, OnError, RejectedRow};

/// Reasons by key.
pub(crate) type Reasons = BTreeMap<Key, String>;

pub(crate) fn load(state: &mut dyn State, selection: &Selection) -> Result<Reasons> {
    let mut reasons = Reasons::new();
    state.load(&rejects_section(selection), &mut |(key, reason)| {
        reasons.insert(Key::from_bytes(key), String::from_utf8_lossy(reason).into_owned());
        Ok(())
    })?;
    Ok(reasons)
}

/// Every window retries every reject, so its own replace the old. Returns whether they differ.
pub(crate) fn save(state: &mut dyn State, selection: &Selection, old: &Reasons, new: &Reasons) -> Result<bool> {
    let section = rejects_section(selection);
    for key in old.keys().filter(|key| !new.contains_key(key)) {
        state.remove(&section, key.as_bytes())?;
    }
    for (key, reason) in new.iter().filter(|&(key, reason)| old.get(key) != Some(reason)) {
        state.save(&section, key.as_bytes(), reason.as_bytes())?;
    }
    Ok(old != new)
}

pub(crate) fn rejected_row(selection: &Selection, key: &Key, reason: &str) -> RejectedRow {
    RejectedRow {
        table: selection.source.name.clone(),
        key: key_object(&selection.rows, key),
        reason: reason.to_owned(),
        old_version_remains: None,
    }
}

/// Collects one table's rejects in one window.
pub(crate) struct Rejects<'a> {
    table: &'a Table,
    on_error: OnError,
    control: &'a Control,
    pub reasons: Reasons,
    rows_read: usize,
    /// The numbers in the source of the rows last let through, which name them where there is no key.
    row_numbers: Vec<usize>,
}

impl<'a> Rejects<'a> {
    pub fn new(table: &'a Table, on_error: OnError, control: &'a Control) -> Self {
        Rejects { table, on_error, control, reasons: Reasons::new(), rows_read: 0, row_numbers: Vec::new() }
    }

    /// Returns the rows that are fit to write.
    pub fn sift(&mut self, Shaped { mut batch, flaws }: Shaped) -> Result<Batch> {
        self.row_numbers.clear();
        self.row_numbers.extend(self.rows_read + 1..=self.rows_read + batch.rows);
        self.rows_read += batch.rows;
        let mut faults = std::mem::take(&mut batch.faults);
        if self.on_error == OnError::Warn {
            for (key, flaw) in self.keys_of(&batch, &flaws)?.iter().zip(flaws) {
                let warning = format!("table {:?}: {}: {}", self.table.name, self.describe(key), flaw.reason);
                self.control.notify(Event::Warning(&warning));
            }
        } else {
            faults.extend(flaws);
        }
        if faults.is_empty() {
            return Ok(batch);
        }
        faults.sort_by_key(|fault| fault.row);
        let mut keep = vec![true; batch.rows];
        faults.iter().for_each(|fault| keep[fault.row] = false);
        self.add_faults(&batch, faults)?;
        let mut kept = keep.iter();
        self.row_numbers.retain(|_| kept.next() == Some(&true));
        batch.filter(&keep)
    }

    pub fn add_faults(&mut self, batch: &Batch, faults: Vec<Fault>) -> Result<()> {
        self.keys_of(batch, &faults)?.into_iter().zip(faults).try_for_each(|(key, fault)| self.add(key, fault.reason))
    }

    pub fn add(&mut self, key: Key, reason: String) -> Result<()> {
        if self.on_error == OnError::Fail {
            return Err(Error::data(reason).at(self.describe(&key)).with_cure(
                "correct the row in the source, or set `on_error = \"skip\"` (--on-error skip) to go on without it",
            ));
        }
        self.reasons.entry(key).or_insert(reason);
        Ok(())
    }

    fn keys_of(&self, batch: &Batch, faults: &[Fault]) -> Result<Vec<Key>> {
        let cells = batch.cells()?;
        let key_of = |&Fault { row, .. }: &Fault| match self.table.key.as_slice() {
            [] => Key::new([Value::Int(self.row_numbers[row] as i64)]),
            columns => Key::new(columns.iter().map(|&column| cells[column].get(row))),
        };
        Ok(faults.iter().map(key_of).collect())
    }

    fn describe(&self, key: &Key) -> String {
        match key.values().next() {
            Some(number) if self.table.key.is_empty() => format!("row {number}"),
            _ => key.describe(self.table),
        }
    }
}
