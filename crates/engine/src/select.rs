//! Which of the source's tables a job takes, with which columns, key and capture.

pub(crate) mod secrets;

use std::collections::HashSet;

use datumsync_connector::{At, Column, ColumnType, Error, Result, Source, Subscription, Table, suggest};

use crate::filter::Filter;
use crate::read::Snapshot;
use crate::{CaptureMethod, Interval, Job, Mode, TableRule, TypeName};
use secrets::Secrets;

pub(crate) struct Selection {
    pub rule: TableRule,
    pub target_name: String,
    /// What is read from the source.
    pub source: Table,
    /// What leaves the reader: the same with its `types`, after an id of our own where a sync has no key.
    pub rows: Table,
    /// Indexes into `source`.
    pub casts: Vec<usize>,
    /// The columns that keep the type of their earlier values, likewise.
    pub kept: Vec<usize>,
    pub watermark: Option<usize>,
    /// Set by the plan, once the types are settled.
    pub filter: Option<Filter>,
    /// Those of the rule's `drop` that were read for the steps or are made by them, and a row id that a step reads.
    pub dropped_last: Vec<String>,
    /// None in a conversion, which keeps no state.
    pub capture: Option<CaptureMethod>,
    /// Whether only the user vouches for the key.
    pub key_is_declared: bool,
    pub secrets: Secrets,
    pub is_feed: bool,
}

impl Selection {
    pub fn is_keyless(&self) -> bool {
        self.source.key.is_empty()
    }

    pub fn is_recorded(&self) -> bool {
        self.capture.is_some_and(CaptureMethod::is_recorded)
    }

    /// Keyless rows need their hashes under any capture, to find their ids again. A feed cannot be read back, so
    /// its hashes are all that says what it has been told.
    pub fn keeps_hashes(&self) -> bool {
        self.capture.is_some_and(|capture| capture.compares_hashes() || self.is_keyless())
            || (self.is_feed && self.is_recorded())
    }

    /// A watermark's feed has no way to say that a row is gone.
    pub fn is_deleted_from(&self, mode: Mode) -> bool {
        mode.deletes() && !(self.is_feed && self.watermark.is_some())
    }

    /// `rows` without the id of our own.
    pub fn typed_source(&self) -> Table {
        let columns = self.rows.columns[usize::from(self.rows.has_surrogate_key)..].to_vec();
        Table { columns, key: self.source.key.clone(), ..Table::default() }
    }

    /// The key's columns, as the target names them.
    pub fn target_key(&self) -> Table {
        let mut table = Table { name: self.target_name.clone(), ..self.rows.keys_only() };
        for column in &mut table.columns {
            column.name = self.rule.new_name(&column.name).to_owned();
        }
        table
    }

    pub fn is_named(&self, name: &str) -> bool {
        [&self.source.name, &self.target_name].iter().any(|own| own.eq_ignore_ascii_case(name))
    }

    pub fn place(&self) -> String {
        format!("table {:?}", self.source.name)
    }
}

/// The tables whose changes the source has to record for a job.
pub fn subscription(job: &Job, source: &mut dyn Source) -> Result<Subscription> {
    let mut snapshot = Snapshot::begin(source)?;
    let selections = select(job, snapshot.source, true)?;
    snapshot.end()?;
    Ok(subscription_of(job, &selections))
}

pub(crate) fn subscription_of<'a>(job: &Job, selections: impl IntoIterator<Item = &'a Selection>) -> Subscription {
    let recorded = selections.into_iter().filter(|selection| selection.is_recorded());
    Subscription { subscriber: job.name.clone(), tables: recorded.map(|selection| selection.source.clone()).collect() }
}

pub(crate) fn select(job: &Job, source: &mut dyn Source, keeps_state: bool) -> Result<Vec<Selection>> {
    let mut rules = job.tables.clone();
    if rules.is_empty() {
        rules.extend(source.tables()?.into_iter().map(|name| TableRule { name, ..job.default_rule.clone() }));
    }
    rules.retain(|rule| !job.exclude.is_match(&rule.name));
    if rules.is_empty() {
        return Err(Error::data("the source has no table to copy").with_cure("check its address, and `exclude`"));
    }
    let mut target_names = HashSet::new();
    let mut selections = Vec::new();
    for rule in rules {
        let secrets = Secrets::of(&rule, &job.variables);
        let Some(table) = source.describe(&rule.name).map_err(|error| secrets.mask_error(error))? else {
            let cause = format!("the source has no table {:?}", rule.name);
            return Err(Error::data(cause).with_cure(suggest(&rule.name, &source.tables()?)));
        };
        let place = format!("table {:?}", table.name);
        let capture = keeps_state.then(|| rule.capture.unwrap_or(job.capture));
        let selection = apply_rule(rule, table, capture, job).map_err(|error| secrets.mask_error(error)).at(place)?;
        if !target_names.insert(selection.target_name.to_ascii_lowercase()) {
            let cause = format!("two tables would be written to {:?}", selection.target_name);
            return Err(Error::usage(cause).with_cure("give one of them another `target`"));
        }
        selections.push(selection);
    }
    Ok(selections)
}

fn apply_rule(rule: TableRule, mut table: Table, capture: Option<CaptureMethod>, job: &Job) -> Result<Selection> {
    if job.mode == Mode::Upsert && table.has_guessed_types && table.estimated_rows == Some(0) {
        add_named_columns(&rule, &mut table);
    }
    let key_is_declared = choose_key(&rule, &mut table, capture.is_some())?;
    let (unread, dropped_last) = choose_columns(&rule, &table, job.hash_key.is_some())?;
    let source = without_columns(table, &unread);
    // A source records keys of tables, so it has nothing to record of a query or of a table without a key.
    let is_recordable = !source.key.is_empty() && rule.query.is_none();
    let capture = capture.map(|own| if own.is_recorded() && !is_recordable { CaptureMethod::Diff } else { own });
    let mut rows = source.clone();
    let mut casts = Vec::new();
    // Whether a history has the column, or the name is wrong, shows when the target's table is planned.
    let may_lapse = |name: &str| job.mode == Mode::Upsert && source.column_index(name).is_none();
    let is_read = |name: &str| !is_made_later(&rule, &source, name) && !may_lapse(name);
    for (name, TypeName(kind)) in rule.types.iter().filter(|(name, _)| is_read(name)) {
        let index = find_column(&source, name).at("types")?;
        let is_recorded_key = source.key.contains(&index) && capture.is_some_and(CaptureMethod::is_recorded);
        if is_recorded_key || matches!(source.columns[index].kind, ColumnType::Geometry(_)) {
            let cause = format!("{name:?} is a geometry, or a key that the source records, and keeps its type");
            return Err(Error::usage(cause).with_cure("take it out of `types`"));
        }
        rows.columns[index] = Column { kind: kind.clone(), declared: None, ..source.columns[index].clone() };
        casts.push(index);
    }
    let watermark = find_watermark(&rule, &source, capture)?;
    if capture.is_some() && source.key.is_empty() {
        let mut taken = source.clone();
        let made = rule.columns.iter().map(|(name, _)| name).chain(rule.rename.values());
        taken.columns.extend(made.map(|name| Column::new(name, ColumnType::Any)));
        rows.columns.insert(0, Column::row_id(taken.unused_name("fid")));
        rows.key = vec![0];
        rows.has_surrogate_key = true;
    }
    Ok(Selection {
        target_name: rule.target.clone().unwrap_or_else(|| source.name.clone()),
        secrets: Secrets::of(&rule, &job.variables),
        rule,
        source,
        rows,
        casts,
        kept: Vec::new(),
        watermark,
        filter: None,
        dropped_last,
        capture,
        key_is_declared,
        is_feed: job.mode == Mode::Feed,
    })
}

/// A day without records has no columns either.
fn add_named_columns(rule: &TableRule, table: &mut Table) {
    let coordinates = rule.coordinates.iter().flat_map(|pair| [&pair.east, &pair.north]);
    let read = rule.key.iter().flatten().chain(&rule.watermark).chain(&rule.required).chain(coordinates);
    let last = rule.drop.iter().chain(rule.rename.keys()).filter(|name| !rule.computes(name));
    for name in read.chain(last) {
        if table.column_index(name).is_none() {
            table.columns.push(Column::new(name, ColumnType::Text { max_chars: None }));
            table.blank_columns.push(name.clone());
        }
    }
}

/// Sets the table's key, and returns whether only the user vouches for it.
fn choose_key(rule: &TableRule, table: &mut Table, keeps_state: bool) -> Result<bool> {
    let own_key = table.key.clone();
    if let Some(names) = &rule.key {
        table.key = find_columns(table, names).at("key")?;
    }
    if table.key.iter().any(|&index| matches!(table.columns[index].kind, ColumnType::Geometry(_))) {
        return Err(Error::usage("a geometry cannot be a key").with_cure("name other columns in `key`, or none"));
    }
    let named = rule.drop.iter().chain(rule.columns.iter().map(|(name, _)| name));
    let altered: Vec<usize> = named.filter_map(|name| table.column_index(name)).collect();
    if let Some(&index) = altered.iter().find(|index| table.key.contains(index)) {
        if keeps_state {
            let name = &table.columns[index].name;
            return Err(Error::usage(format!("column {name:?} is part of the key and cannot be dropped or replaced"))
                .with_cure("set `key` to other columns"));
        }
        // A conversion needs no key.
        table.key.clear();
    }
    let is_declared = table.key != own_key && !table.key.is_empty();
    // Ids that a format may renumber are no key for a sync, but one conversion can keep them.
    if !keeps_state && table.key.is_empty() {
        table.key.extend(table.columns.iter().position(|column| column.is_row_id).filter(|id| !altered.contains(id)));
    }
    Ok(is_declared)
}

/// The columns that need not be read, and the names of those that are dropped after the steps.
fn choose_columns(rule: &TableRule, table: &Table, is_secret: bool) -> Result<(Vec<usize>, Vec<String>)> {
    let (mut last, own): (Vec<String>, Vec<String>) =
        rule.drop.iter().cloned().partition(|name| is_made_later(rule, table, name));
    let mut unwanted = find_columns(table, &own).at("drop")?;
    let is_spare_id = |&index: &usize| {
        let Column { name, is_row_id, .. } = &table.columns[index];
        let is_renamed = rule.rename.keys().any(|old| old.eq_ignore_ascii_case(name));
        *is_row_id && !table.key.contains(&index) && !rule.computes(name) && !is_renamed
    };
    unwanted.extend((0..table.columns.len()).filter(is_spare_id));
    unwanted.retain(|&index| {
        let Column { name, kind, is_row_id, .. } = &table.columns[index];
        // Only the geometry shows which other columns repeat it.
        let is_evidence = is_secret && matches!(kind, ColumnType::Geometry(_));
        let is_needed =
            is_evidence || rule.mentions(name) || rule.computes(name) || (rule.python.is_some() && !is_row_id);
        last.extend(is_needed.then(|| name.clone()));
        !is_needed
    });
    Ok((unwanted, last))
}

/// Whether a name that the source lacks may be of a column that a step adds.
fn is_made_later(rule: &TableRule, table: &Table, name: &str) -> bool {
    table.column_index(name).is_none() && (rule.computes(name) || rule.python.is_some())
}

fn find_watermark(rule: &TableRule, table: &Table, capture: Option<CaptureMethod>) -> Result<Option<usize>> {
    if matches!(rule.reconcile_every, Some(Interval::Number(_))) {
        return Err(
            Error::usage("`reconcile_every` has no unit").with_cure("write a time such as \"24h\", or \"never\"")
        );
    }
    match (&rule.watermark, capture) {
        (Some(name), Some(CaptureMethod::Watermark)) => find_column(table, name).map(Some).at("watermark"),
        (None, Some(CaptureMethod::Watermark)) => Err(Error::usage("it has no `watermark`")
            .with_cure("under [[tables]], name a column that grows with each change, or set `capture = \"diff\"`")),
        (Some(_), Some(other)) => Err(Error::usage(format!("it has a `watermark`, but its capture is {other}"))
            .with_cure("set `capture = \"watermark\"`, or remove the watermark")),
        _ => Ok(None),
    }
}

pub(crate) fn without_columns(mut table: Table, dropped: &[usize]) -> Table {
    let kept: Vec<usize> = (0..table.columns.len()).filter(|index| !dropped.contains(index)).collect();
    table.key = table.key.iter().filter_map(|index| kept.binary_search(index).ok()).collect();
    table.columns = kept.iter().map(|&index| table.columns[index].clone()).collect();
    table
}

pub(crate) fn find_column(table: &Table, name: &str) -> Result<usize> {
    table.column_index(name).ok_or_else(|| {
        let known: Vec<_> = table.columns.iter().map(|column| &column.name).collect();
        Error::usage(format!("there is no column {name:?}")).with_cure(suggest(name, &known))
    })
}

pub(crate) fn find_columns(table: &Table, names: &[String]) -> Result<Vec<usize>> {
    let mut seen = HashSet::new();
    names
        .iter()
        .map(|name| find_column(table, name))
        .filter(|found| found.iter().all(|&index| seen.insert(index)))
        .collect()
}
