//! Stops a run whose source looks cut, emptied or blanked rather than edited.

use arrow_array::cast::AsArray;
use datumsync_connector::{Batch, Error, Result, Table, wkb};
use serde::{Deserialize, Serialize};

use crate::diff::Scanned;
use crate::fingerprint::row_choice;
use crate::plan::TablePlan;
use crate::records::TableRecord;
use crate::strategy::Strategy;
use crate::{Job, TableRule};

/// Up to this many rows, any share short of all may be an ordinary edit.
const SMALL_TABLE: u64 = 20;

const LEAST_USUAL_CAP: u64 = 50;

/// The bytes of an empty point with Z and M.
const LONGEST_EMPTY: usize = 37;

/// What a scan of a whole table found.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Census {
    pub rows: u64,
    pub without_geometry: u64,
}

impl Census {
    pub fn count(&mut self, table: &Table, batch: &Batch) {
        self.rows += batch.rows as u64;
        if let Some((index, _)) = table.geometry_columns().next() {
            let is_empty = |bytes: &[u8]| bytes.len() <= LONGEST_EMPTY && matches!(wkb::measure(bytes), Ok((_, None)));
            let geometries = batch.columns[index].as_binary_opt::<i32>().into_iter().flatten();
            self.without_geometry += geometries.filter(|geometry| geometry.is_none_or(is_empty)).count() as u64;
        }
    }

    /// Rows that lost their geometry: neither new rows without one nor deleted rows with one count.
    pub fn blanked_since(self, before: Census) -> u64 {
        let with_geometry = |census: Census| census.rows.saturating_sub(census.without_geometry);
        let fewer_with = with_geometry(before).saturating_sub(with_geometry(self));
        fewer_with.min(self.without_geometry.saturating_sub(before.without_geometry))
    }
}

/// What a window would do to a target table.
pub(crate) struct Loss {
    pub rows_before: u64,
    pub rows_after: u64,
    pub deleted: u64,
    pub blanked: u64,
}

/// Whether losing so many of a folder's files would stop a run.
pub fn is_mass_deletion(before: u64, deleted: u64) -> bool {
    let loss = Loss { rows_before: before, rows_after: before.saturating_sub(deleted), deleted, blanked: 0 };
    judge(&TableRule::default(), loss).is_err()
}

/// Judges a table's share of a window. The scan says what is `blanked`.
pub(crate) fn judge_scan(
    job: &Job,
    plan: &TablePlan,
    strategy: Strategy,
    old: Option<&TableRecord>,
    scanned: &Scanned,
    loss: Loss,
) -> Result<()> {
    let selection = &plan.selection;
    scanned.cut_signs.judge(job, plan)?;
    // A source that records a change to a whole table is believed.
    let is_inferred = strategy != Strategy::Follow && !(strategy == Strategy::Diff && selection.is_recorded());
    let Some(census) = scanned.census.filter(|_| is_inferred) else { return Ok(()) };
    // A new filter is meant to lose rows, though hardly all.
    let row_choice = row_choice(job, plan);
    if row_choice.is_some() && old.is_some_and(|old| old.row_choice != row_choice) {
        return judge(&selection.rule, Loss { deleted: 0, blanked: 0, ..loss });
    }
    let net = loss.rows_before.saturating_sub(loss.rows_after);
    if let Some(records) = selection.source.possible_cap {
        // Without a key an edit is a delete too, and small tables are often of a round size by chance.
        let may_be_edits = selection.is_keyless() && records < LEAST_USUAL_CAP;
        refuse_capped(&selection.rule, records, if may_be_edits { net } else { loss.deleted.max(net) })?;
    }
    let deleted = if strategy == Strategy::Copy || selection.is_keyless() { net } else { loss.deleted };
    judge(&selection.rule, Loss { deleted, blanked: old.map_or(0, |old| census.blanked_since(old.census)), ..loss })
}

/// A row that is missing from a capped answer may only have been pushed out of it.
fn refuse_capped(rule: &TableRule, records: u64, deleted: u64) -> Result<()> {
    if deleted == 0 || rule.max_deleted.percent == 100.0 {
        return Ok(());
    }
    Err(Error::data(format!(
        "this run would delete {deleted} of its rows, but the server may have capped its answer: it sent exactly \
         {records} records, and no sign that they are all"
    ))
    .with_cure(
        "if it has more, put {page}, {offset} or {cursor} in the address, or set `mode = \"upsert\"`. If the answer is \
         whole, pass --allow-mass-change once, or set `max_deleted = \"100%\"` for the table. Without a `key`, an \
         edited row counts as deleted",
    ))
}

fn judge(rule: &TableRule, Loss { rows_before, rows_after, deleted, blanked }: Loss) -> Result<()> {
    let is_too_many = (deleted + blanked) as f64 * 100.0 > rule.max_deleted.percent * rows_before as f64;
    let (cause, setting) = if rows_after == 0 {
        if rows_before == 0 || rule.allow_empty {
            return Ok(());
        }
        (format!("this run would empty the table, which has {rows_before} rows"), "allow_empty = true")
    } else if rows_before <= SMALL_TABLE || !is_too_many {
        return Ok(());
    } else if blanked > deleted {
        (format!("this run would erase the geometry of {blanked} of its {rows_before} rows"), "max_deleted")
    } else {
        (format!("this run would delete {deleted} of its {rows_before} rows"), "max_deleted")
    };
    Err(Error::data(cause).with_cure(format!(
        "check that the source is complete. If it is, pass --allow-mass-change once, or set `{setting}` for the \
         table. If each file holds only that day's rows, set `mode = \"upsert\"`"
    )))
}
