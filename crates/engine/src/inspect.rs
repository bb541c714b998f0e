//! Questions about a job that change nothing: `check`, `changes`, `status` and `rejects`.

use std::collections::{BTreeSet, HashSet};

use datumsync_connector::{At, CaptureStatus, Error, Key, Kind, Op, PendingChange, Result, Sink, WriteMode};
use jiff::Timestamp;

use crate::diff::Scanned;
use crate::flow::Piece;
use crate::guard::{Loss, judge_scan};
use crate::plan::TablePlan;
use crate::read::{LEDGER_MEMORY, Wanted, read_tables};
use crate::records::TableRecord;
use crate::rejects::{self, Reasons, Reject, Rejects};
use crate::report::key_object;
use crate::select::{Selection, select, subscription_of};
use crate::strategy::{Strategy, incremental};
use crate::window::continues_ledger;
use crate::{
    CaptureMethod, ChangeEntry, Check, Engine, Job, Mode, Preview, RejectedRow, Run, Status, SyncOptions, TableCheck,
    TableStatus,
};

impl Engine {
    /// What a sync would do, from the tables' definitions alone.
    pub fn survey(&mut self) -> Result<Check> {
        self.look(|run| {
            let plan = run.plan(true, &SyncOptions::default(), Default::default())?;
            let tables = plan.tables.iter().map(|table| table_check(table, Strategy::Copy)).collect();
            let operations: BTreeSet<String> = plan.operations.into_values().collect();
            let operation = operations.first().filter(|_| plan.transformations.len() == 1).cloned();
            Ok(Check {
                tables,
                transformations: plan.transformations,
                operation,
                notes: plan.notes,
                ..Check::default()
            })
        })
    }

    /// Goes through a sync, or a conversion, up to the writing: every row is read and transformed.
    pub fn check(&mut self, keeps_state: bool) -> Result<Check> {
        self.look(|run| run.check(keeps_state))
    }

    /// The pending changes, oldest first, and the tables whose changes cannot be listed because the next sync goes
    /// through them whole.
    pub fn changes(&mut self) -> Result<(Vec<ChangeEntry>, Vec<String>)> {
        self.look(|run| {
            let mut changes = Vec::new();
            let selections = select(run.job, run.source.source, true)?;
            let listed = run.list_pending(&selections, &mut |(index, change)| {
                let Selection { source, rows, .. } = &selections[index];
                let key = key_object(rows, &change.key);
                changes.push(ChangeEntry { time: change.time, table: source.name.clone(), key, op: change.op });
                Ok(())
            })?;
            changes.sort_by_key(|change| change.time);
            let unlisted = selections.iter().zip(listed).filter(|(_, is_listed)| !is_listed);
            Ok((changes, unlisted.map(|(selection, _)| selection.source.name.clone()).collect()))
        })
    }

    pub fn status(&mut self) -> Result<Status> {
        self.look(|run| run.status())
    }

    pub fn rejects(&mut self) -> Result<Vec<RejectedRow>> {
        self.look(|run| {
            let mut rows = Vec::new();
            for selection in select(run.job, run.source.source, true)? {
                if run.records.own(run.job, &selection).is_some() {
                    rows.extend(run.rejected_rows(&selection).at(selection.place())?);
                }
            }
            Ok(rows)
        })
    }
}

fn table_check(plan: &TablePlan, strategy: Strategy) -> TableCheck {
    let Selection { source, target_name, capture, rule, .. } = &plan.selection;
    TableCheck {
        name: source.name.clone(),
        target: target_name.clone(),
        key: source.key_names().map(str::to_owned).collect(),
        capture: capture.unwrap_or(CaptureMethod::Full),
        crs: source.geometry_columns().find_map(|(_, column)| column.crs.as_ref()).map(|crs| crs.name.clone()),
        rows: source.estimated_rows,
        rejected: 0,
        action: strategy.describe(),
        is_shaped: rule.has_steps() || rule.query.is_some(),
        preview: Preview::of(&plan.target),
    }
}

/// `rows` are those that the source leaves in the target, and `deleted` those whose stored hashes it no longer matches.
fn foreseen_loss(job: &Job, plan: &TablePlan, old: &TableRecord, rows: u64, deleted: u64) -> Loss {
    let rows_after = if plan.selection.is_deleted_from(job.mode) { rows } else { rows.max(old.rows) };
    Loss { rows_before: old.rows, rows_after, deleted: deleted.min(old.rows), blanked: 0 }
}

impl Run<'_> {
    fn check(&mut self, keeps_state: bool) -> Result<Check> {
        // Whoever has just changed a step wants to see its rows before the recopy.
        let ((plan, mut strategies), needs_recopy) = self.prepare_or_recopy(keeps_state, &SyncOptions::default())?;
        let problem = needs_recopy.map(|why| why.to_string());
        let mut notes = plan.notes.clone();
        let subscription = subscription_of(self.job, plan.selections());
        if !subscription.tables.is_empty() {
            let missing = self.source.source.capture()?.missing_rights(&subscription)?;
            if !missing.is_empty() {
                return Err(Error::data(format!("the source cannot record changes yet:\n  {}", missing.join("\n  ")))
                    .with_cure("have its administrator grant these, or use `capture = \"diff\"`"));
            }
            let subscribers = self.source.source.capture()?.status()?.subscribers;
            if subscribers.iter().any(|subscriber| subscriber.name == self.job.name) {
                self.open_window(&plan.selections(), &mut strategies)?;
            } else {
                notes.push("capture is not installed in the source yet: run `datumsync deploy` before the sync".into());
            }
        }
        let mut ledger_memory = LEDGER_MEMORY;
        let readings = plan.tables.iter().zip(&strategies).map(|(table, &strategy)| {
            let memory = continues_ledger(self.job, &self.records, table, strategy).then_some(&mut ledger_memory);
            self.reading(&table.selection, Wanted::All, memory, &Reasons::new()).map(|reading| (table, reading))
        });
        let readings = readings.collect::<Result<_>>()?;
        let tables = read_tables(&mut self.source, self.control, readings, |outlet| {
            let check_table = |(table, strategy): (&TablePlan, Strategy)| {
                let mut rejects = Rejects::new(&table.target, self.job, self.control);
                let (mut check, mut rows, mut deleted) = (table_check(table, strategy), 0, 0);
                let take = |piece: Piece<datumsync_connector::Batch>| {
                    if let Piece::Deleted(keys) = &piece {
                        deleted += keys.len() as u64;
                    }
                    let Piece::Rows(batch) = piece else { return Ok(()) };
                    rows += batch.rows as u64;
                    let mut batch = rejects.sift(batch)?;
                    let mode = if strategy == Strategy::Copy { WriteMode::Replace } else { WriteMode::Apply };
                    batch.faults = self.target.unfit_rows(&table.target, mode, &batch)?;
                    check.preview.add(&table.target, &rejects.sift(batch)?)
                };
                let scanned = outlet.drain(take).at(table.selection.place())?;
                let old = self.records.own(self.job, &table.selection).filter(|_| keeps_state && problem.is_none());
                if let Some(old) = old {
                    // Other rejects may leave an old version.
                    let leaves_none = strategy == Strategy::Copy || table.selection.is_keyless();
                    let absent = rejects.reasons.values().filter(|reject| leaves_none || reject.is_new).count();
                    let loss = foreseen_loss(self.job, table, old, rows.saturating_sub(absent as u64), deleted);
                    let scanned = Scanned { census: scanned.census.filter(|_| strategy.scans_all()), ..scanned };
                    judge_scan(self.job, table, strategy, Some(old), &scanned, loss).at(table.selection.place())?;
                }
                check.preview.mask_secrets(table);
                Ok(TableCheck { rows: Some(rows), rejected: rejects.reasons.len() as u64, ..check })
            };
            plan.tables.iter().zip(strategies).map(check_table).collect()
        })?;
        Ok(Check { tables, transformations: plan.transformations, notes, problem, ..Check::default() })
    }

    /// Sends each change with the index of its table. Returns for each table whether its changes could be listed.
    fn list_pending(&mut self, selections: &[Selection], sink: Sink<(usize, PendingChange)>) -> Result<Vec<bool>> {
        let strategy_of = |selection: &Selection| match self.records.own(self.job, selection) {
            Some(record) if record.is_secret && !selection.is_recorded() && self.job.hash_key.is_none() => {
                Strategy::Copy
            }
            Some(record) if self.records.is_in_step(self.job, selection) && record.capture != CaptureMethod::Full => {
                incremental(selection, record)
            }
            _ => Strategy::Copy,
        };
        let strategies: Vec<Strategy> = selections.iter().map(strategy_of).collect();
        if strategies.contains(&Strategy::Recorded) {
            self.open_window(&selections.iter().collect::<Vec<_>>(), &mut strategies.clone())?;
        }
        for (index, (selection, strategy)) in selections.iter().zip(&strategies).enumerate() {
            let sink = &mut |change| sink((index, change));
            match strategy {
                Strategy::Recorded => self.source.source.capture()?.list_changes(&selection.source, sink),
                Strategy::Diff => self.list_differences(selection, Wanted::Changed, sink),
                Strategy::Recent => self.list_differences(selection, Wanted::Recent, sink),
                _ => Ok(()),
            }
            .at(selection.place())?;
        }
        Ok(strategies.iter().map(|&strategy| strategy != Strategy::Copy).collect())
    }

    fn list_differences(&mut self, selection: &Selection, wanted: Wanted, sink: Sink<PendingChange>) -> Result<()> {
        let reading = self.reading(selection, wanted, Some(&mut { LEDGER_MEMORY }), &Reasons::new())?;
        reading.read(self.source.source, selection, self.control, &mut |piece| {
            let changes: Vec<(Key, Op)> = match piece {
                Piece::Rows(batch) => {
                    batch.keys(&selection.rows)?.into_iter().zip(batch.ops.unwrap_or_default()).collect()
                }
                Piece::Deleted(keys) => keys.into_iter().map(|key| (key, Op::Delete)).collect(),
                Piece::Removed(_) | Piece::Pending(_) | Piece::End(_) => Vec::new(),
            };
            changes.into_iter().try_for_each(|(key, op)| sink(PendingChange { time: None, key, op }))
        })
    }

    fn status(&mut self) -> Result<Status> {
        let selections = select(self.job, self.source.source, true)?;
        let mut pending = vec![0; selections.len()];
        let mut oldest: Option<Timestamp> = None;
        let listed = self.list_pending(&selections, &mut |(index, change)| {
            pending[index] += 1;
            oldest = oldest.into_iter().chain(change.time).min();
            Ok(())
        });
        // A broken pipeline is when its status is wanted most.
        let (listed, problem) = match listed {
            Ok(listed) => (listed, None),
            Err(error) if matches!(error.kind(), Kind::NeedsRecopy | Kind::Data | Kind::Usage) => {
                (vec![false; selections.len()], Some(error.to_string()))
            }
            Err(error) => return Err(error),
        };
        let table_status = |(index, selection): (usize, &Selection)| {
            let record = self.records.own(self.job, selection);
            TableStatus {
                name: selection.source.name.clone(),
                target: selection.target_name.clone(),
                rows: record.map(|record| record.rows),
                pending: listed[index].then_some(pending[index]),
                rejected: record.map_or(0, |record| record.rejected),
            }
        };
        let tables: Vec<TableStatus> = selections.iter().enumerate().map(table_status).collect();
        let is_current = tables.iter().all(|table| table.pending == Some(0));
        let lag = oldest.map(|oldest| Timestamp::now().duration_since(oldest).as_secs_f64().max(0.0));
        let is_recorded = selections.iter().any(Selection::is_recorded);
        Ok(Status {
            name: self.job.name.clone(),
            capture: self.job.capture,
            last_run: self.records.pipeline.last_change.clone(),
            lag_seconds: lag.or(is_current.then_some(0.0)),
            pending: pending.iter().sum(),
            rejected: tables.iter().map(|table| table.rejected).sum(),
            tables,
            source: if is_recorded { self.source.source.capture()?.status()? } else { CaptureStatus::default() },
            problem,
            wrong_pin: false,
        })
    }

    fn rejected_rows(&mut self, selection: &Selection) -> Result<Vec<RejectedRow>> {
        let reasons = rejects::load(self.target.state(), selection)?;
        let mut keys: Vec<Key> = reasons.keys().cloned().collect();
        let keys_only = selection.target_key();
        let mut stored = HashSet::new();
        if !keys.is_empty() && self.job.mode != Mode::Feed && self.target.describe(&keys_only.name)?.is_some() {
            keys = self.target.stored_keys(&keys_only, keys)?;
            self.target
                .fetch(&keys_only, &keys, &mut |batch| batch.keys(&keys_only).map(|keys| stored.extend(keys)))?;
        }
        let row = |((key, reject), stored_key): ((&Key, &Reject), &Key)| RejectedRow {
            old_version_remains: Some(stored.contains(stored_key)),
            ..rejects::rejected_row(selection, key, reject)
        };
        Ok(reasons.iter().zip(&keys).map(row).collect())
    }
}
