//! One window, from the source's snapshot to the target's commit.

use std::collections::HashSet;
use std::time::Instant;

use datumsync_connector::{Access, At, Error, Kind, Position, Result, Target, WriteMode};
use jiff::Timestamp;

use crate::fingerprint::row_choice;
use crate::flow::Outlet;
use crate::guard::{self, Loss};
use crate::hooks::Gate;
use crate::past::Past;
use crate::plan::{Plan, TablePlan};
use crate::read::{LEDGER_MEMORY, Wanted, read_tables};
use crate::records::{PipelineRecord, Records, TableRecord, hashes_section, table_id};
use crate::rejects::{self, Reasons, Rejects};
use crate::report::key_object;
use crate::strategy::{Strategy, column_types};
use crate::write::{self, Outcome};
use crate::{Control, Engine, Event, Job, LastChange, Mode, Recopy, Report, Run, SyncOptions, TableReport};

impl Engine {
    /// One full copy that keeps no state.
    pub fn convert(&mut self) -> Result<Report> {
        self.run(Access::Write, true, |run| run.window(false, &SyncOptions::default(), &Gate::Open))
            .map(|done| done.report)
    }

    /// Brings the target into step. Follow it with [`Engine::acknowledge`], at once or after more windows.
    pub fn sync(&mut self, options: &SyncOptions) -> Result<Report> {
        match self.job.hooks.clone() {
            Some(hooks) => self.sync_between(&*hooks, options),
            None => self.pass_window(options, &Gate::Open).map(|done| done.report),
        }
    }

    pub(crate) fn pass_window(&mut self, options: &SyncOptions, gate: &Gate) -> Result<Committed> {
        // An obstacle that is met twice was not cleared after all.
        let mut met = HashSet::new();
        let done = loop {
            match self.run(Access::Write, options.recopy != Recopy::None, |run| run.window(true, options, gate)) {
                Err(error) if error.is_cleared_by_rollback() && met.insert(error.to_string()) => {
                    self.control.notify(Event::Warning(&error.message()));
                }
                outcome => break outcome?,
            }
        };
        self.unacknowledged.clone_from(&done.record.position);
        Ok(done)
    }
}

/// A plan, and the strategy for each of its tables.
type Prepared = (Plan, Vec<Strategy>);

pub(crate) struct Committed {
    pub report: Report,
    pub record: PipelineRecord,
}

struct Task<'a> {
    plan: &'a TablePlan,
    strategy: Strategy,
    old_rejects: Reasons,
}

impl Run<'_> {
    /// Plans a window, in which only a recopy of everything lets PROJ choose its operations anew.
    pub(crate) fn prepare(&mut self, keeps_state: bool, options: &SyncOptions) -> Result<Prepared> {
        let binding = keeps_state && options.recopy != Recopy::All;
        let operations = if binding { self.records.pipeline.operations.clone() } else { Default::default() };
        let mut plan = self.plan(keeps_state, options, operations)?;
        let strategies = self.choose(&mut plan, options)?;
        Ok((plan, strategies))
    }

    /// Where the window needs a recopy, plans that instead, and says why.
    pub(crate) fn prepare_or_recopy(
        &mut self,
        keeps_state: bool,
        options: &SyncOptions,
    ) -> Result<(Prepared, Option<Error>)> {
        let afresh = SyncOptions { recopy: Recopy::All, allow_mass_change: true, ..SyncOptions::default() };
        match self.prepare(keeps_state, options) {
            Err(why) if why.kind() == Kind::NeedsRecopy => Ok((self.prepare(keeps_state, &afresh)?, Some(why))),
            prepared => Ok((prepared?, None)),
        }
    }

    fn window(&mut self, keeps_state: bool, options: &SyncOptions, gate: &Gate) -> Result<Committed> {
        let started = Instant::now();
        gate.note_history(!self.records.pipeline.tables.is_empty());
        let ((plan, mut strategies), needs_recopy) = self.prepare_or_recopy(keeps_state, options)?;
        let opened = self.open_window(&plan.selections(), &mut strategies);
        if let Some(why) = needs_recopy {
            // Broken capture may be failing the editors' writes, and a recopy would only stop at it.
            return Err(opened.err().filter(|broken| broken.kind() == Kind::Data).unwrap_or(why));
        }
        let position = opened?;
        if strategies.iter().any(|strategy| strategy.rewrites()) {
            gate.admit()?;
        }

        let (mut tasks, mut readings) = (Vec::new(), Vec::new());
        let mut ledger_memory = LEDGER_MEMORY;
        for (table, strategy) in plan.tables.iter().zip(strategies) {
            let selection = &table.selection;
            let record = self.records.tables.get(&table_id(selection));
            let old_rejects = match record {
                Some(record) if record.rejected > 0 => rejects::load(self.target.state(), selection)?,
                _ => Reasons::new(),
            };
            let wanted = match strategy {
                Strategy::Copy | Strategy::Mend | Strategy::Follow => Some(Wanted::All),
                Strategy::Diff => Some(Wanted::Changed),
                Strategy::Recent => Some(Wanted::Recent),
                Strategy::Recorded => Some(Wanted::Recorded),
                Strategy::Idle => None,
            };
            if let Some(wanted) = wanted {
                let memory = continues_ledger(self.job, &self.records, table, strategy).then_some(&mut ledger_memory);
                readings.push((table, self.reading(selection, wanted, memory, &old_rejects)?));
            }
            tasks.push(Task { plan: table, strategy, old_rejects });
        }

        let mut writer = Writer {
            job: self.job,
            options,
            gate,
            control: self.control,
            records: &self.records,
            target: self.target,
            report: Report {
                transformations: plan.transformations.clone(),
                notes: plan.notes.clone(),
                ..Report::default()
            },
            is_dirty: false,
        };
        read_tables(&mut self.source, self.control, readings, |outlet| {
            tasks.iter().try_for_each(|task| writer.write_table(task, outlet).at(task.plan.selection.place()))
        })?;
        let habits = self.source.source.habits().cloned().unwrap_or_default();
        let record = if keeps_state { writer.record_window(&plan, position, habits)? } else { Default::default() };
        if writer.is_dirty {
            self.control.go_on()?;
            writer.target.commit()?;
        }
        Ok(Committed { report: Report { seconds: started.elapsed().as_secs_f64(), ..writer.report }, record })
    }
}

/// Whether the stored hashes still describe the target's rows.
pub(crate) fn continues_ledger(job: &Job, records: &Records, plan: &TablePlan, strategy: Strategy) -> bool {
    // Even a feed's recopy has to say which keys are gone.
    let has_same_key = |record: &TableRecord| !plan.selection.is_keyless() && plan.target.key_names().eq(&record.key);
    match strategy {
        Strategy::Copy => job.mode == Mode::Feed && records.own(job, &plan.selection).is_some_and(has_same_key),
        _ => records.has_hashes_for(job, plan),
    }
}

struct Writer<'a> {
    job: &'a Job,
    options: &'a SyncOptions,
    gate: &'a Gate,
    control: &'a Control,
    records: &'a Records,
    target: &'a mut dyn Target,
    report: Report,
    /// Whether there is anything to commit. An idle run leaves the target untouched.
    is_dirty: bool,
}

impl Writer<'_> {
    fn write_table(&mut self, task: &Task, outlet: &Outlet) -> Result<()> {
        let Task { plan, strategy, .. } = *task;
        let selection = &plan.selection;
        let mut report = TableReport {
            name: selection.source.name.clone(),
            target: selection.target_name.clone(),
            copied: strategy == Strategy::Copy,
            ..TableReport::default()
        };
        let mut rejects = Rejects::new(&plan.target, self.job, self.control);
        let deletes = selection.is_deleted_from(self.job.mode);
        let outcome = match strategy {
            Strategy::Idle => {
                self.report.tables.push(report);
                return Ok(());
            }
            _ if matches!(self.gate, Gate::Closed { .. }) => {
                let scanned = outlet.drain(|_| self.gate.admit())?;
                Outcome { written: Default::default(), scanned, rows_before: None, changed: Vec::new() }
            }
            Strategy::Copy => {
                let deletes = deletes && continues_ledger(self.job, self.records, plan, strategy);
                write::stream(self.target, plan, WriteMode::Replace, deletes, &task.old_rejects, outlet, &mut rejects)?
            }
            Strategy::Mend | Strategy::Follow => {
                write::mend(self.target, plan, self.job.mode.deletes(), outlet, &mut rejects)?
            }
            Strategy::Diff | Strategy::Recent | Strategy::Recorded => {
                if self.records.own(self.job, selection).is_some_and(|record| record.columns != column_types(plan)) {
                    self.target.adapt(&plan.target)?;
                }
                write::stream(self.target, plan, WriteMode::Apply, deletes, &task.old_rejects, outlet, &mut rejects)?
            }
        };
        report.inserted = outcome.written.inserted;
        report.updated = outcome.written.updated;
        report.deleted = outcome.written.deleted;
        report.changed = outcome.changed.iter().map(|key| key_object(&plan.target, key)).collect();
        report.rejected = rejects.reasons.len() as u64;
        self.is_dirty |= strategy.rewrites();
        self.is_dirty |= report.inserted + report.updated + report.deleted > 0;
        self.record_table(task, outcome, &rejects.reasons)?;
        self.report.tables.push(report);
        let rejected = rejects.reasons.iter().map(|(key, reject)| rejects::rejected_row(selection, key, reject));
        self.report.rejects.extend(rejected);
        Ok(())
    }

    /// Judges the table's losses, then stores its hashes, rejects and record.
    fn record_table(&mut self, task: &Task, outcome: Outcome, rejects: &Reasons) -> Result<()> {
        let Task { plan, strategy, .. } = *task;
        let selection = &plan.selection;
        let Some(capture) = selection.capture else { return Ok(()) };
        let Outcome { written, scanned, rows_before, .. } = outcome;
        let old = self.records.own(self.job, selection);
        let rows_before = rows_before.or(old.map(|old| old.rows)).unwrap_or(0);
        let rows_after = match strategy {
            Strategy::Copy => written.inserted,
            _ => (rows_before + written.inserted).saturating_sub(written.deleted),
        };
        if !self.options.allow_mass_change {
            let loss = Loss { rows_before, rows_after, deleted: written.deleted, blanked: 0 };
            guard::judge_scan(self.job, plan, strategy, old, &scanned, loss)?;
        }

        let state = self.target.state();
        let has_other_hashes = !selection.keeps_hashes() || !continues_ledger(self.job, self.records, plan, strategy);
        if has_other_hashes && scanned.census.is_some() && self.records.tables.contains_key(&table_id(selection)) {
            state.clear(&hashes_section(selection))?;
        }
        let record = TableRecord {
            pipeline: self.job.name.clone(),
            source: selection.source.name.clone(),
            fingerprint: plan.fingerprint.clone(),
            row_choice: row_choice(self.job, plan),
            is_secret: plan.is_secret,
            capture,
            mode: self.job.mode,
            columns: column_types(plan),
            past: Past::after(plan, old, self.job.mode == Mode::Upsert && strategy != Strategy::Copy),
            key: plan.target.key_names().map(str::to_owned).collect(),
            rows: rows_after,
            rejected: rejects.len() as u64,
            census: scanned.census.or(old.map(|old| old.census)).unwrap_or_default(),
            last_row_id: scanned.differ.as_ref().map_or(0, |differ| differ.last_row_id),
            watermark: scanned.watermark.as_ref().map(|tracker| tracker.progress.clone()),
            python: plan.steps.python.as_ref().and_then(|step| step.to_remember()),
        };
        if let Some(tracker) = scanned.watermark.filter(|_| strategy != Strategy::Recent) {
            self.report.notes.extend(tracker.remarks().map(|remark| format!("{}: {remark}", selection.place())));
        }
        if let Some(differ) = scanned.differ {
            self.is_dirty |= differ.save(state, &hashes_section(selection))?;
        }
        self.is_dirty |= rejects::save(state, selection, &task.old_rejects, rejects)?;
        // A table that was taken over has its new owner only in memory so far.
        if old != Some(&record) || matches!(strategy, Strategy::Copy | Strategy::Mend) {
            self.is_dirty = true;
            record.save(state, selection)?;
        }
        Ok(())
    }

    fn record_window(
        &mut self,
        plan: &Plan,
        position: Option<Position>,
        habits: serde_json::Value,
    ) -> Result<PipelineRecord> {
        let old = &self.records.pipeline;
        let had_work = self.report.changed_rows() > 0 || self.report.tables.iter().any(|table| table.copied);
        let mut record = PipelineRecord {
            position,
            tables: plan.tables.iter().map(|table| table_id(&table.selection)).collect(),
            operations: plan.operations.clone(),
            last_change: old.last_change.clone(),
            habits,
            owes_after: self.job.hooks.is_some() && (old.owes_after || had_work || matches!(self.gate, Gate::Prepared)),
        };
        if self.is_dirty {
            let sum = |count: fn(&TableReport) -> u64| self.report.tables.iter().map(count).sum();
            let (inserted, updated, deleted) = (sum(|t| t.inserted), sum(|t| t.updated), sum(|t| t.deleted));
            record.last_change = Some(LastChange { time: Timestamp::now(), inserted, updated, deleted });
        }
        if record != *old {
            self.is_dirty = true;
            record.save(self.target.state(), &self.job.name)?;
        }
        Ok(record)
    }
}
