//! The writer's side of a window: one table's pieces go into the target.

use datumsync_connector::{Result, TableWriter, Target, WriteMode, Written};

use crate::compare::{Comparison, Verdict};
use crate::diff::Scanned;
use crate::flow::{Outlet, Piece, Spool};
use crate::plan::TablePlan;
use crate::rejects::Rejects;

pub(crate) struct Outcome {
    pub written: Written,
    pub scanned: Scanned,
    /// The target's rows beforehand, if they were counted.
    pub rows_before: Option<u64>,
}

/// Writes the pieces as they come.
pub(crate) fn stream(
    target: &mut dyn Target,
    plan: &TablePlan,
    mode: WriteMode,
    outlet: &Outlet,
    rejects: &mut Rejects,
) -> Result<Outcome> {
    let mut writer = target.write(&plan.target, mode)?;
    let scanned = outlet.drain(|piece| match piece {
        Piece::Rows(batch) => {
            let batch = rejects.sift(batch)?;
            rejects.add_faults(&batch, writer.upsert(&batch)?)
        }
        Piece::Deleted(keys) => writer.delete(&keys),
        Piece::Pending(_) | Piece::End(_) => Ok(()),
    })?;
    Ok(Outcome { written: finish(writer, rejects)?, scanned, rows_before: None })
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
    comparison.expect(rejects.reasons.keys())?;
    let mut leftovers = comparison.finish(target)?;
    let mut writer = target.write(&plan.target, WriteMode::Apply)?;
    if deletes {
        leftovers.extra_keys(&mut |keys| writer.delete(&keys))?;
    }
    while let Some(batch) = differing.pop(&plan.target)? {
        rejects.add_faults(&batch, writer.upsert(&batch)?)?;
    }
    Ok(Outcome { written: finish(writer, rejects)?, scanned, rows_before: Some(leftovers.target_rows) })
}

fn finish(writer: Box<dyn TableWriter + '_>, rejects: &mut Rejects) -> Result<Written> {
    let mut written = writer.finish()?;
    written.refused.drain(..).try_for_each(|refusal| rejects.add(refusal.key, refusal.reason))?;
    Ok(written)
}
