//! What the engine remembers in the target, committed with the rows.

use std::collections::{BTreeMap, BTreeSet};

use datumsync_connector::{ColumnType, Error, Position, Result, State, check_format};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::guard::Census;
use crate::past::Past;
use crate::plan::TablePlan;
use crate::python::Returns;
use crate::reprojection::Operations;
use crate::select::Selection;
use crate::watermark::Progress;
use crate::{CaptureMethod, Job, LastChange, Mode};

/// Covers the two records below, and the hashes and rejects that belong to a table's record.
const FORMAT: u32 = 1;

const PIPELINES: &str = "pipelines";
const TABLES: &str = "tables";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct PipelineRecord {
    pub position: Option<Position>,
    /// The tables that the last window covered. Any other has missed changes.
    pub tables: BTreeSet<String>,
    pub operations: Operations,
    pub last_change: Option<LastChange>,
    /// See [`datumsync_connector::Source::habits`].
    #[serde(default, skip_serializing_if = "serde_json::Value::is_null")]
    pub habits: serde_json::Value,
    /// A window has committed, and the `after` steps have not yet ended well.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub owes_after: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct TableRecord {
    /// The one pipeline that writes this table.
    pub pipeline: String,
    pub source: String,
    pub fingerprint: String,
    /// See [`crate::fingerprint::row_choice`].
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub row_choice: Option<String>,
    /// Whether the fingerprint and the hashes are keyed by secret parameters.
    pub is_secret: bool,
    pub capture: CaptureMethod,
    pub mode: Mode,
    pub columns: Vec<(String, ColumnType)>,
    #[serde(flatten)]
    pub past: Past,
    pub key: Vec<String>,
    /// In the target, as far as we wrote them.
    pub rows: u64,
    pub rejected: u64,
    pub census: Census,
    /// The last id given to a keyless row.
    pub last_row_id: i64,
    pub watermark: Option<Progress>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub python: Option<Returns>,
}

#[derive(Serialize, Deserialize)]
struct Versioned<T> {
    format: u32,
    #[serde(flatten)]
    record: T,
}

pub(crate) struct Records {
    pub pipeline: PipelineRecord,
    /// Of every pipeline that writes to this target, by `table_id`.
    pub tables: BTreeMap<String, TableRecord>,
}

/// Most stores take names that differ only in letter case for the same table.
pub(crate) fn table_id(selection: &Selection) -> String {
    selection.target_name.to_ascii_lowercase()
}

pub(crate) fn hashes_section(selection: &Selection) -> String {
    format!("hashes/{}", table_id(selection))
}

pub(crate) fn rejects_section(selection: &Selection) -> String {
    format!("rejects/{}", table_id(selection))
}

impl Records {
    pub fn load(state: &mut dyn State, pipeline: &str) -> Result<Self> {
        let pipeline = load_section(state, PIPELINES)?.remove(pipeline).unwrap_or_default();
        Ok(Records { pipeline, tables: load_section(state, TABLES)? })
    }

    /// The record of a table, if this job's pipeline wrote it.
    pub fn own(&self, job: &Job, selection: &Selection) -> Option<&TableRecord> {
        self.tables.get(&table_id(selection)).filter(|record| record.pipeline == job.name)
    }

    /// Whether the stored hashes, if there are any, were made as this plan makes them.
    pub fn has_hashes_for(&self, job: &Job, plan: &TablePlan) -> bool {
        // Hashes know no names, so a column could pass for the one that it replaces.
        let is_there = |(name, _): &(String, ColumnType)| plan.target.column_index(name).is_some();
        self.own(job, &plan.selection).is_some_and(|record| {
            record.fingerprint == plan.fingerprint
                && (plan.selection.is_keyless() || record.columns.iter().all(is_there))
        })
    }

    /// Whether the table's copy is whole as of the last window, so that its changes since are all it needs.
    pub fn is_in_step(&self, job: &Job, selection: &Selection) -> bool {
        self.own(job, selection).is_some_and(|record| {
            Some(record.capture) == selection.capture
                && record.mode == job.mode
                && self.pipeline.tables.contains(&table_id(selection))
        })
    }
}

impl PipelineRecord {
    pub fn save(&self, state: &mut dyn State, name: &str) -> Result<()> {
        save(state, PIPELINES, name, self)
    }
}

impl TableRecord {
    pub fn save(&self, state: &mut dyn State, selection: &Selection) -> Result<()> {
        save(state, TABLES, &table_id(selection), self)
    }
}

fn save(state: &mut dyn State, section: &str, name: &str, record: impl Serialize) -> Result<()> {
    let json = serde_json::to_vec(&Versioned { format: FORMAT, record }).map_err(Error::system)?;
    state.save(section, name.as_bytes(), &json)
}

fn load_section<T: DeserializeOwned>(state: &mut dyn State, section: &str) -> Result<BTreeMap<String, T>> {
    let mut records = BTreeMap::new();
    state.load(section, &mut |(name, json)| {
        let name = String::from_utf8_lossy(name);
        let damaged = |error| {
            Error::data(format!("the target's record of {name:?} is damaged: {error}"))
                .with_cure("restore the target from a backup, or sync to a new one")
        };
        let format = serde_json::from_slice::<Versioned<()>>(json).map_err(damaged)?.format;
        check_format(format, FORMAT, "the target")?;
        records.insert(name.to_string(), serde_json::from_slice(json).map_err(damaged)?);
        Ok(())
    })?;
    Ok(records)
}
