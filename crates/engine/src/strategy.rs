//! Decides what a window has to do with each table, or why it must stop.

use datumsync_connector::{At, Column, ColumnType, Error, Position, Result, Table, TableChanges, suggest};

use crate::plan::{Plan, TablePlan};
use crate::records::{TableRecord, table_id};
use crate::select::{Selection, subscription_of};
use crate::{CaptureMethod, Geometries, IfExists, Mode, Recopy, Run, SyncOptions};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Strategy {
    /// Create the table, or replace it.
    Copy,
    /// Compare every row with the target's, and write what differs.
    Mend,
    /// The same, because the source recorded a change to the whole table, such as TRUNCATE.
    Follow,
    /// Compare every row with its stored hash.
    Diff,
    /// The same, from the watermark on.
    Recent,
    /// Apply what the source recorded.
    Recorded,
    Idle,
}

impl Strategy {
    /// Whether it goes through the whole table in the target.
    pub fn rewrites(self) -> bool {
        matches!(self, Strategy::Copy | Strategy::Mend | Strategy::Follow)
    }

    /// Whether it goes through the whole table in the source.
    pub fn scans_all(self) -> bool {
        self.rewrites() || self == Strategy::Diff
    }

    pub fn describe(self) -> &'static str {
        match self {
            Strategy::Copy => "full copy",
            Strategy::Mend | Strategy::Follow => "compare and mend",
            Strategy::Diff | Strategy::Recent | Strategy::Recorded | Strategy::Idle => "changes only",
        }
    }
}

impl Run<'_> {
    /// Chooses from what the target holds. `open_window` then narrows `Recorded` down.
    pub(crate) fn choose(&mut self, plan: &mut Plan, options: &SyncOptions) -> Result<Vec<Strategy>> {
        if let Recopy::Tables(names) = &options.recopy {
            let is_known = |name: &&String| plan.tables.iter().any(|table| table.selection.is_named(name));
            if let Some(name) = names.iter().find(|name| !is_known(name)) {
                let known: Vec<String> = plan.tables.iter().map(|table| table.selection.source.name.clone()).collect();
                return Err(
                    Error::usage(format!("the pipeline has no table {name:?}")).with_cure(suggest(name, &known))
                );
            }
        }
        if options.recopy != Recopy::All {
            self.refuse_vanished_tables(plan)?;
        }
        let mut strategies = Vec::new();
        let mut losses = Vec::new();
        for table in &plan.tables {
            let strategy = self.choose_for(table, options, &mut plan.notes).at(table.selection.place())?;
            if strategy == Strategy::Mend && table.selection.is_keyless() {
                self.refuse_matching_by_position(table).at(table.selection.place())?;
            }
            if matches!(strategy, Strategy::Copy | Strategy::Mend) {
                for limitation in self.target.limitations(&table.target)? {
                    let list = if limitation.loses_data { &mut losses } else { &mut plan.notes };
                    list.push(format!("{}: {}", table.selection.place(), limitation.text));
                }
                plan.notes.extend(self.keyless_note(&table.selection));
                plan.notes.extend(self.pointless_note(table));
            }
            strategies.push(strategy);
        }
        if !losses.is_empty() {
            return Err(Error::data(format!("the target cannot hold all of the source:\n  {}", losses.join("\n  ")))
                .with_cure(
                    "leave those columns out with `drop` or those tables with `exclude`, or choose another format",
                ));
        }
        Ok(strategies)
    }

    fn keyless_note(&self, selection: &Selection) -> Option<String> {
        let asked = selection.rule.capture.unwrap_or(self.job.capture);
        (selection.capture.is_some() && asked.is_recorded() && !selection.is_recorded()).then(|| {
            let place = selection.place();
            match selection.rule.query {
                Some(_) => format!("{place} is a query, so its changes are found by diff"),
                None => format!("{place} has no key, so its changes are found by diff; set `key` to use {asked}"),
            }
        })
    }

    fn pointless_note(&self, plan: &TablePlan) -> Option<String> {
        let has_pair = !plan.selection.rule.coordinates.is_empty();
        (has_pair && self.job.geometries == Geometries::Optional && plan.target.geometry_columns().next().is_none())
            .then(|| {
                let place = plan.selection.place();
                format!("{place} has no geometry; --point, or `point = true` in `coordinates`, makes it a point layer")
            })
    }

    /// Where a pipeline takes all tables, one that disappears would otherwise go stale unnoticed.
    fn refuse_vanished_tables(&self, plan: &Plan) -> Result<()> {
        let planned: std::collections::HashSet<_> =
            plan.tables.iter().map(|table| table_id(&table.selection)).collect();
        let left = self.records.pipeline.tables.iter().filter(|id| !planned.contains(*id));
        let mut sources = left.filter_map(|id| self.records.tables.get(id)).map(|record| &record.source);
        let is_planned = |name: &str| plan.tables.iter().any(|table| table.selection.source.name == name);
        match sources.find(|name| !self.job.exclude.is_match(name) && !is_planned(name)) {
            Some(name) if self.job.tables.is_empty() => {
                Err(Error::data(format!("table {name:?} was synced before, but the source no longer has it"))
                    .with_cure("restore it, or name it in `exclude` to go on without it; its copy stays in the target"))
            }
            _ => Ok(()),
        }
    }

    fn choose_for(&mut self, plan: &TablePlan, options: &SyncOptions, notes: &mut Vec<String>) -> Result<Strategy> {
        let selection = &plan.selection;
        let is_recopy = options.recopy.includes(selection);
        let takes_over = is_recopy && self.job.if_exists != IfExists::Fail;
        if let Some(record) = self.records.tables.get_mut(&table_id(selection)).filter(|_| takes_over) {
            // What is known of its rows still holds, and keeps an archive from being replaced.
            record.pipeline.clone_from(&self.job.name);
        }
        let record = self.records.tables.get(&table_id(selection));
        let Some(stored) = self.target.describe(&plan.target.name)? else {
            if self.job.mode == Mode::Upsert && !is_recopy && record.is_some_and(|record| record.rows > 0) {
                return Err(Error::data(
                    "it is missing from the target, and with it the rows that only the target had",
                )
                .with_cure("restore it from a backup, or start it afresh with `sync --recopy`"));
            }
            if record.is_some() {
                notes.push(format!("{} was missing from the target, so it is copied afresh", selection.place()));
            }
            return Ok(Strategy::Copy);
        };
        let record = match record {
            Some(record) if selection.capture.is_some() && record.pipeline == self.job.name => record,
            Some(record) => {
                let cause = format!("the target's {:?} belongs to the pipeline {:?}", stored.name, record.pipeline);
                return Err(Error::data(cause).with_cure(
                    "choose another target; a pipeline takes the table over with `if_exists` and one `sync --recopy`",
                ));
            }
            None => return self.choose_for_foreign(selection),
        };
        let keeps_rows = self.job.mode == Mode::Upsert;
        if record.mode == Mode::Upsert && self.job.mode.deletes() && record.rows > 0 && !options.allow_mass_change {
            return Err(Error::data("it was kept by `upsert`, so a mirror would delete the rows that only it has")
                .with_cure("set `mode = \"upsert\"` again, or pass --allow-mass-change once"));
        }
        let keeps_definition = self.job.if_exists == IfExists::Adopt && self.job.mode != Mode::Feed;
        let is_plain_mirror = self.job.mode == Mode::Mirror && !keeps_definition;
        let whole = if keeps_rows || keeps_definition { Strategy::Mend } else { Strategy::Copy };
        match break_with(record, plan, self.job.mode) {
            // An empty source may say nothing of its CRS or its types, and an empty copy has nothing to mix.
            Some(_) if is_plain_mirror && record.rows == 0 && self.target.is_empty(&plan.target.name)? => {
                return Ok(Strategy::Copy);
            }
            Some(cause) if !is_recopy && keeps_rows => {
                return Err(Error::needs_recopy(cause).with_cure(
                    "to keep the history, undo that (a lost column may come back empty), or sync to another target; \
                     `sync --recopy --allow-mass-change` starts afresh, without the rows that only the target has",
                ));
            }
            Some(cause) if !is_recopy => return Err(Error::needs_recopy(cause)),
            Some(cause) if keeps_rows && !options.allow_mass_change => {
                return Err(Error::data(format!("{cause}, so a recopy would lose the rows that only the target has"))
                    .with_cure("add --allow-mass-change to replace the table, or sync to another target"));
            }
            Some(_) if keeps_rows || !keeps_definition => return Ok(Strategy::Copy),
            _ if is_recopy => return Ok(whole),
            _ => {}
        }
        let is_emptied = record.rows > 0 && self.job.mode != Mode::Feed && self.target.is_empty(&plan.target.name)?;
        if is_emptied || declares_another_crs(&stored, &plan.target) {
            let what = match keeps_rows {
                true => "is not as the last sync left it, so every row of the source is applied again",
                false => "was emptied or replaced in the target, so it is copied afresh",
            };
            notes.push(format!("{} {what}", selection.place()));
            return Ok(whole);
        }
        let has_all_columns = plan.target.columns.iter().all(|column| stored.column_index(&column.name).is_some());
        for (name, _) in record.columns.iter().filter(|(name, _)| plan.target.column_index(name).is_none()) {
            let kept = "the target keeps it and its values, and new rows have none";
            notes.push(format!("{}: the source no longer has column {name:?}; {kept}", selection.place()));
        }
        let needs_mending = !self.records.is_in_step(self.job, selection)
            || !has_all_columns
            || record.columns != column_types(plan)
            || options.repair.contains(&selection.target_name);
        // A fresh copy cannot tell which rows it loses.
        let may_hide_rows = selection.source.possible_cap.is_some() && self.job.mode == Mode::Mirror;
        let strategy = match selection.capture {
            Some(CaptureMethod::Full) if may_hide_rows => Strategy::Mend,
            Some(CaptureMethod::Full) => whole,
            _ if !needs_mending => incremental(selection, record),
            _ if self.job.mode != Mode::Feed => Strategy::Mend,
            _ if record.capture != CaptureMethod::Full => Strategy::Diff,
            _ => Strategy::Copy,
        };
        if !options.allow_mass_change {
            self.refuse_cut_values(plan, &stored)?;
        }
        Ok(strategy)
    }

    /// Without a key or our own hashes, a row's id says nothing of which stored row it is. That does no harm only
    /// if every stored value is to be overwritten anyway.
    fn refuse_matching_by_position(&mut self, plan: &TablePlan) -> Result<()> {
        if self.records.has_hashes_for(self.job, plan) || self.target.is_empty(&plan.target.name)? {
            return Ok(());
        }
        let stored = self.target.describe(&plan.target.name)?.unwrap_or_default();
        let is_extra = |column: &Column| !column.is_row_id && plan.target.column_index(&column.name).is_none();
        if self.job.mode.deletes() && !stored.columns.iter().any(is_extra) {
            return Ok(());
        }
        Err(Error::data("it has no key, so its rows cannot be matched with those that the target already has")
            .with_cure("name its `key`, or set `if_exists = \"replace\"`"))
    }

    fn choose_for_foreign(&self, selection: &Selection) -> Result<Strategy> {
        let cure = match (self.job.if_exists, selection.capture) {
            (IfExists::Replace, _) => return Ok(Strategy::Copy),
            (IfExists::Adopt, _) if self.job.mode == Mode::Feed => return Ok(Strategy::Copy),
            (IfExists::Adopt, _) => return Ok(Strategy::Mend),
            (IfExists::Fail, None) => "pass --overwrite to replace it, or choose another target",
            (IfExists::Fail, Some(_)) => "set `if_exists` to \"replace\" or \"adopt\", or choose another target",
        };
        Err(Error::data(format!("the target already has a table {:?}", selection.target_name)).with_cure(cure))
    }

    /// Cuts the source's window, and returns where it ends, if the source records changes for any table.
    pub(crate) fn open_window(
        &mut self,
        selections: &[&Selection],
        strategies: &mut [Strategy],
    ) -> Result<Option<Position>> {
        let subscription = subscription_of(self.job, selections.iter().copied());
        if subscription.tables.is_empty() {
            return Ok(None);
        }
        let mut recorded: Vec<_> = selections.iter().zip(strategies).filter(|(each, _)| each.is_recorded()).collect();
        let resuming: Vec<bool> = recorded.iter().map(|(_, strategy)| **strategy == Strategy::Recorded).collect();
        let since = self.records.pipeline.position.as_ref();
        let window = self.source.source.capture()?.open_window(&subscription, since, &resuming)?;
        for ((selection, strategy), changes) in recorded.iter_mut().zip(window.tables) {
            let has_rejects = self.records.own(self.job, selection).is_some_and(|record| record.rejected > 0);
            **strategy = match (**strategy, changes) {
                (Strategy::Recorded, TableChanges::None) if !has_rejects => Strategy::Idle,
                (Strategy::Recorded, TableChanges::Incomplete) if self.job.mode == Mode::Feed => Strategy::Diff,
                (Strategy::Recorded, TableChanges::Incomplete) => Strategy::Follow,
                (strategy, _) => strategy,
            };
        }
        Ok(Some(window.position))
    }
}

impl Recopy {
    pub(crate) fn includes(&self, selection: &Selection) -> bool {
        match self {
            Recopy::None => false,
            Recopy::All => true,
            Recopy::Tables(names) => names.iter().any(|name| selection.is_named(name)),
        }
    }
}

/// How the changes of a table that is in step are found.
pub(crate) fn incremental(selection: &Selection, record: &TableRecord) -> Strategy {
    let column = selection.watermark.map(|index| &selection.source.columns[index].name);
    match &record.watermark {
        _ if selection.is_recorded() => Strategy::Recorded,
        Some(progress) if Some(&progress.column) == column && !progress.needs_reconciling(&selection.rule) => {
            Strategy::Recent
        }
        _ => Strategy::Diff,
    }
}

fn declares_another_crs(stored: &Table, wanted: &Table) -> bool {
    let code = |table: &Table| table.geometry_columns().next()?.1.crs.as_ref()?.authority.clone();
    code(stored).zip(code(wanted)).is_some_and(|(stored, wanted)| stored.0 == wanted.0 && stored.1 != wanted.1)
}

/// As they are stored, without the CRS.
pub(crate) fn column_types(plan: &TablePlan) -> Vec<(String, ColumnType)> {
    let mut columns: Vec<_> =
        plan.target.columns.iter().map(|column| (column.name.clone(), column.kind.clone())).collect();
    for (_, kind) in &mut columns {
        if let ColumnType::Geometry(geometry) = kind {
            geometry.crs = None;
        }
    }
    columns
}

/// Why rows made by this plan cannot stand beside the stored ones. New and resized columns are no obstacle.
fn break_with(record: &TableRecord, plan: &TablePlan, mode: Mode) -> Option<String> {
    // An archive or a feed may take each day's rows from a file of another name.
    if mode == Mode::Mirror && record.source != plan.selection.source.name {
        return Some(format!("it was copied from another table, {:?}", record.source));
    }
    if record.fingerprint != plan.fingerprint {
        return Some("its transformation, CRS, key, steps or settings differ from those it was copied with".to_owned());
    }
    let keeps_lost_columns = mode == Mode::Upsert && !plan.selection.is_keyless();
    let is_geometry = |column: &Column| matches!(column.kind, ColumnType::Geometry(_));
    for (name, was) in record.known_columns() {
        let is_lost_already = || record.past.lost_columns.iter().any(|(lost, _)| lost == name);
        match plan.target.columns.iter().find(|column| column.name == *name) {
            None if is_lost_already() => {}
            // A history outlives a column. But a row that has moved must not keep its old place.
            None if keeps_lost_columns && !matches!(was, ColumnType::Geometry(_)) => {}
            None => return Some(format!("its column {name:?} was dropped or renamed in the source")),
            // Only a mirror can be copied afresh without loss, once the first value shows a column's type.
            Some(column) if mode != Mode::Mirror && record.shown_type(name).is_none() && !is_geometry(column) => {}
            // A sheet's first time of day.
            Some(Column { kind: ColumnType::Timestamp { zoned: false }, .. })
                if *was == ColumnType::Date && plan.selection.source.has_guessed_types => {}
            Some(column) if !differ_at_most_in_size(was, &column.kind) => {
                return Some(format!("its column {name:?} has another type in the source"));
            }
            Some(_) => {}
        }
    }
    let same_names =
        record.columns.iter().map(|(name, _)| name).eq(plan.target.columns.iter().map(|column| &column.name));
    (mode == Mode::Upsert && plan.selection.is_keyless() && !same_names)
        .then(|| "its columns changed, and without a key its rows cannot be matched with the old ones".to_owned())
}

fn differ_at_most_in_size(was: &ColumnType, is: &ColumnType) -> bool {
    use ColumnType::*;
    match (was, is) {
        // JSON and workbooks are typed from their values, so a column of whole numbers may gain a fraction.
        (Int16 | Int32 | Int64 | Float32 | Float64, Int16 | Int32 | Int64 | Float32 | Float64) => true,
        (Timestamp { .. }, _) => was == is,
        _ => std::mem::discriminant(was) == std::mem::discriminant(is),
    }
}
