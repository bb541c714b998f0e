//! Rows that cannot be written: each stops the run or is set aside with its key and reason, as `on_error` says.

use std::collections::BTreeMap;

use datumsync_connector::{Batch, Error, Fault, Key, Op, Places, Refusal, Result, State, Table, Value};

use crate::records::rejects_section;
use crate::report::key_object;
use crate::select::Selection;
use crate::{Control, Event, Job, Mode, OnError, RejectedRow};

#[derive(PartialEq)]
pub(crate) struct Reject {
    pub reason: String,
    /// Whether a feed has yet to report the row's insert. Any other target can tell by itself.
    pub is_new: bool,
}

pub(crate) type Reasons = BTreeMap<Key, Reject>;

/// Stored before the reason of a new row.
const NEW_MARK: &[u8] = &[0];

pub(crate) fn load(state: &mut dyn State, selection: &Selection) -> Result<Reasons> {
    let mut reasons = Reasons::new();
    state.load(&rejects_section(selection), &mut |(key, stored)| {
        let reason = String::from_utf8_lossy(stored.strip_prefix(NEW_MARK).unwrap_or(stored)).into_owned();
        reasons.insert(Key::from_bytes(key), Reject { reason, is_new: stored.starts_with(NEW_MARK) });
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
    for (key, reject) in new.iter().filter(|&(key, reject)| old.get(key) != Some(reject)) {
        let mark = if reject.is_new { NEW_MARK } else { &[] };
        state.save(&section, key.as_bytes(), &[mark, reject.reason.as_bytes()].concat())?;
    }
    Ok(old != new)
}

pub(crate) fn rejected_row(selection: &Selection, key: &Key, reject: &Reject) -> RejectedRow {
    RejectedRow {
        table: selection.source.name.clone(),
        key: if has_own_key(&selection.rows) { key_object(&selection.rows, key) } else { Default::default() },
        reason: reject.reason.clone(),
        old_version_remains: None,
    }
}

/// Collects one table's rejects in one window.
pub(crate) struct Rejects<'a> {
    table: &'a Table,
    job: &'a Job,
    control: &'a Control,
    pub reasons: Reasons,
}

impl<'a> Rejects<'a> {
    pub fn new(table: &'a Table, job: &'a Job, control: &'a Control) -> Self {
        Rejects { table, job, control, reasons: Reasons::new() }
    }

    /// Returns the rows that are fit to write.
    pub fn sift(&mut self, mut batch: Batch) -> Result<Batch> {
        let (mut faults, flaws) = (std::mem::take(&mut batch.faults), std::mem::take(&mut batch.flaws));
        if self.job.on_error == OnError::Warn {
            for (key, Fault { reason, .. }) in self.name_rows(&batch, flaws)? {
                let warning = self.error(&key, reason).at(format_args!("table {:?}", self.table.name));
                self.control.notify(Event::Warning(&warning.message()));
            }
        } else {
            faults.extend(flaws);
        }
        if faults.is_empty() {
            return Ok(batch);
        }
        faults.sort_by_key(|fault| fault.row);
        faults.dedup_by_key(|fault| fault.row);
        let mut keep = vec![true; batch.rows];
        faults.iter().for_each(|fault| keep[fault.row] = false);
        self.add_faults(&batch, faults)?;
        batch.filter(&keep)
    }

    pub fn add_faults(&mut self, batch: &Batch, faults: Vec<Fault>) -> Result<()> {
        let is_insert = |row: usize| batch.ops.as_ref().is_none_or(|ops| ops[row] == Op::Insert);
        let are_new: Vec<bool> =
            faults.iter().map(|fault| self.job.mode == Mode::Feed && is_insert(fault.row)).collect();
        let mut named = self.name_rows(batch, faults)?.into_iter().zip(are_new);
        named.try_for_each(|((key, Fault { reason, cure, .. }), is_new)| self.add(key, Reject { reason, is_new }, cure))
    }

    pub fn add_refusal(&mut self, Refusal { key, reason }: Refusal) -> Result<()> {
        self.add(key, Reject { reason, is_new: false }, None)
    }

    fn add(&mut self, key: Key, reject: Reject, own_cure: Option<&str>) -> Result<()> {
        if self.job.on_error == OnError::Fail {
            let usual =
                "correct the row in the source, or set `on_error = \"skip\"` (--on-error skip) to go on without it";
            let cure = own_cure.map_or(usual.to_owned(), |own| format!("{usual}. {own}"));
            return Err(self.error(&key, reject.reason).with_cure(cure));
        }
        self.reasons.entry(key).or_insert(reject);
        Ok(())
    }

    /// Gives each fault its row's key, and puts the row's place in its reason. A conversion without a key numbers
    /// its rejects instead.
    fn name_rows(&self, batch: &Batch, faults: Vec<Fault>) -> Result<Vec<(Key, Fault)>> {
        if faults.is_empty() {
            return Ok(Vec::new());
        }
        let cells = batch.cells()?;
        let name = |(number, fault): (usize, Fault)| {
            let row = fault.row;
            let key = match self.table.key.as_slice() {
                [] => Key::new([Value::Int(number as i64)]),
                columns => Key::new(columns.iter().map(|&column| cells[column].get(row))),
            };
            let placed = |reason, places: &Places| format!("{}: {reason}", places.describe(row));
            (key, Fault { reason: batch.places.iter().fold(fault.reason, placed), ..fault })
        };
        Ok((self.reasons.len()..).zip(faults).map(name).collect())
    }

    fn error(&self, key: &Key, reason: String) -> Error {
        if has_own_key(self.table) { Error::data(reason).at(key.describe(self.table)) } else { Error::data(reason) }
    }
}

/// Whether the user knows rows by this key.
fn has_own_key(table: &Table) -> bool {
    !table.key.is_empty() && !table.has_surrogate_key
}
