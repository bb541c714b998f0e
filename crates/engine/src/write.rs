//! The writer's side of a window: one table's pieces go into the target.

use datumsync_connector::{Key, Result, TableWriter, Target, WriteMode, Written};

use crate::compare::{Comparison, Verdict};
use crate::diff::Scanned;
use crate::flow::{Outlet, Piece, Spool};
use crate::plan::TablePlan;
use crate::rejects::{Reasons, Rejects};

pub(crate) struct Outcome {
    pub written: Written,
    pub scanned: Scanned,
    /// The target's rows beforehand, if they were counted.
    pub rows_before: Option<u64>,
    /// The first rows that were written, unless all were.
    pub changed: Vec<Key>,
}

/// Enough to show on a map.
const LISTED_CHANGES: usize = 500;

/// Writes the pieces as they come. `deletes_removed` says whether rows that a step leaves out may have to go.
pub(crate) fn stream(
    target: &mut dyn Target,
    plan: &TablePlan,
    mode: WriteMode,
    deletes_removed: bool,
    old_rejects: &Reasons,
    outlet: &Outlet,
    rejects: &mut Rejects,
) -> Result<Outcome> {
    let mut writer = target.write(&plan.target, mode)?;
    let mut changed = Vec::new();
    let scanned = outlet.drain(|piece| match piece {
        Piece::Rows(batch) => {
            let batch = rejects.sift(batch)?;
            if mode == WriteMode::Apply && changed.len() < LISTED_CHANGES {
                changed.extend(batch.keys(&plan.target)?.into_iter().take(LISTED_CHANGES - changed.len()));
            }
            rejects.add_faults(&batch, writer.upsert(&batch)?)
        }
        Piece::Deleted(keys) => writer.delete(&only_sent(keys, old_rejects)),
        Piece::Removed(keys) if deletes_removed => writer.delete(&only_sent(keys, old_rejects)),
        Piece::Removed(_) | Piece::Pending(_) | Piece::End(_) => Ok(()),
    })?;
    Ok(Outcome { written: finish(writer, rejects)?, scanned, rows_before: None, changed })
}

/// A feed has nothing to take back of a row that has been rejected ever since it was new.
fn only_sent(mut keys: Vec<Key>, old_rejects: &Reasons) -> Vec<Key> {
    keys.retain(|key| !old_rejects.get(key).is_some_and(|reject| reject.is_new));
    keys
}

/// Takes all of the source's rows, and writes only what the target has otherwise.
pub(crate) fn mend(
    target: &mut dyn Target,
    plan: &TablePlan,
    deletes: bool,
    outlet: &Outlet,
    rejects: &mut Rejects,
) -> Result<Outcome> {
    target.adapt(&plan.target)?;
    let mut comparison = Comparison::new(plan);
    let mut differing = Spool::default();
    let scanned = outlet.drain(|piece| {
        let Piece::Rows(batch) = piece else { return Ok(()) };
        let batch = rejects.sift(batch)?;
        let verdicts = comparison.compare(target, &batch, &batch.keys(&plan.target)?)?;
        differing.push(batch.filter(&verdicts.iter().map(|&verdict| verdict != Verdict::Equal).collect::<Vec<_>>())?)
    })?;
    comparison.expect(target, rejects.reasons.keys())?;
    let mut leftovers = comparison.finish(target)?;
    let mut writer = target.write(&plan.target, WriteMode::Apply)?;
    if deletes {
        leftovers.extra_keys(&mut |keys| writer.delete(&keys))?;
    }
    while let Some(batch) = differing.pop(&plan.target)? {
        rejects.add_faults(&batch, writer.upsert(&batch)?)?;
    }
    Ok(Outcome {
        written: finish(writer, rejects)?,
        scanned,
        rows_before: Some(leftovers.target_rows),
        changed: Vec::new(),
    })
}

fn finish(writer: Box<dyn TableWriter + '_>, rejects: &mut Rejects) -> Result<Written> {
    let mut written = writer.finish()?;
    written.refused.drain(..).try_for_each(|refusal| rejects.add_refusal(refusal))?;
    Ok(written)
}
