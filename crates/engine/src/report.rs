//! What the commands return. These are also their `--json` output.

use datumsync_connector::{CaptureStatus, Key, Op, Table};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::CaptureMethod;

#[derive(Clone, Debug, Default, Serialize)]
pub struct Report {
    pub tables: Vec<TableReport>,
    /// Each operation that was used, with its accuracy.
    pub transformations: Vec<String>,
    pub notes: Vec<String>,
    pub seconds: f64,
    /// Every row that the target lacks or holds in an old version.
    #[serde(skip)]
    pub rejects: Vec<RejectedRow>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub files: Vec<FileReport>,
}

/// What became of one file or dataset of a folder.
#[derive(Clone, Debug, Serialize)]
pub struct FileReport {
    /// Within the source, with forward slashes.
    pub path: String,
    pub result: FileResult,
    pub reason: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum FileResult {
    Converted,
    Copied,
    /// Gone from the source, and so from the target.
    Removed,
    Unchanged,
    /// Left out as the user asked.
    Skipped,
    /// Converted without its rejected rows.
    Incomplete,
    /// Gone from the source, but still in the target.
    Orphaned,
    NotConverted,
    Failed,
}

impl FileReport {
    pub fn is_done(&self) -> bool {
        self.result < FileResult::Incomplete
    }
}

impl Report {
    pub fn is_complete(&self) -> bool {
        self.rejects.is_empty() && self.files.iter().all(FileReport::is_done)
    }

    pub fn changed_rows(&self) -> u64 {
        self.tables.iter().map(|table| table.inserted + table.updated + table.deleted).sum()
    }

    /// Adds an earlier window's work to this one's.
    pub fn include(&mut self, earlier: &Report) {
        self.seconds += earlier.seconds;
        for table in &mut self.tables {
            if let Some(before) = earlier.tables.iter().find(|before| before.target == table.target) {
                table.inserted += before.inserted;
                table.updated += before.updated;
                table.deleted += before.deleted;
                table.copied |= before.copied;
            }
        }
    }
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct TableReport {
    pub name: String,
    pub target: String,
    pub inserted: u64,
    pub updated: u64,
    pub deleted: u64,
    /// All that remain rejected, not only this window's.
    pub rejected: u64,
    /// Whether the table was copied whole, in which case every row counts as inserted.
    pub copied: bool,
    /// The keys of the first rows that were written, unless the table was copied whole.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub changed: Vec<Map<String, Value>>,
}

#[derive(Clone, Debug, Serialize)]
pub struct RejectedRow {
    pub table: String,
    /// The key's columns and values. Without a key, the reason starts with the row's place.
    pub key: Map<String, Value>,
    pub reason: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub old_version_remains: Option<bool>,
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct Verification {
    pub tables: Vec<TableVerification>,
    /// Whether the differences have been mended since they were counted.
    pub repaired: bool,
    /// The files of a folder that could not be compared, or whose copies differ.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub files: Vec<FileReport>,
    pub seconds: f64,
}

impl Verification {
    pub fn is_complete(&self) -> bool {
        self.files.is_empty()
            && self.tables.iter().all(|table| table.rejected == 0 && (self.repaired || !table.differs()))
    }
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct TableVerification {
    pub name: String,
    pub target: String,
    pub equal: u64,
    pub missing: u64,
    pub extra: u64,
    pub different: u64,
    pub pending: u64,
    pub rejected: u64,
    /// The first few rows at fault, such as `fid 7: differs in geom`.
    pub examples: Vec<String>,
}

impl TableVerification {
    pub fn differs(&self) -> bool {
        self.missing + self.extra + self.different > 0
    }
}

#[derive(Clone, Debug, Serialize)]
pub struct ChangeEntry {
    /// Unknown where changes are found by comparing.
    pub time: Option<Timestamp>,
    pub table: String,
    pub key: Map<String, Value>,
    pub op: Op,
}

#[derive(Clone, Debug, Serialize)]
pub struct Status {
    pub name: String,
    pub capture: CaptureMethod,
    pub last_run: Option<LastChange>,
    /// The age of the oldest pending change. Unknown where changes carry no time.
    pub lag_seconds: Option<f64>,
    pub pending: u64,
    pub rejected: u64,
    pub tables: Vec<TableStatus>,
    #[serde(flatten)]
    pub source: CaptureStatus,
    /// Why the next sync would stop.
    pub problem: Option<String>,
    /// Whether the problem is that a token did not take its PIN.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub wrong_pin: bool,
}

/// The last window that was committed. An idle run writes nothing.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LastChange {
    pub time: Timestamp,
    pub inserted: u64,
    pub updated: u64,
    pub deleted: u64,
}

#[derive(Clone, Debug, Serialize)]
pub struct TableStatus {
    pub name: String,
    pub target: String,
    /// Unknown before the first copy.
    pub rows: Option<u64>,
    /// Unknown where the next sync goes through the whole table.
    pub pending: Option<u64>,
    pub rejected: u64,
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct Check {
    pub tables: Vec<TableCheck>,
    pub transformations: Vec<String>,
    /// What pins the operation that PROJ chose, if it chose one for all tables.
    pub operation: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub files: Vec<FileReport>,
    pub notes: Vec<String>,
    /// Why the next sync would stop for a recopy. The rest is what that recopy would do.
    pub problem: Option<String>,
}

impl Check {
    /// Whether the run that it foresees would leave nothing out.
    pub fn is_complete(&self) -> bool {
        self.tables.iter().all(|table| table.rejected == 0) && self.files.iter().all(FileReport::is_done)
    }
}

#[derive(Clone, Debug, Serialize)]
pub struct TableCheck {
    pub name: String,
    pub target: String,
    pub key: Vec<String>,
    pub capture: CaptureMethod,
    /// The name of the CRS that the source declares.
    pub crs: Option<String>,
    pub rows: Option<u64>,
    pub rejected: u64,
    /// What the next run would do with the table.
    pub action: &'static str,
    /// Whether its rows are filtered, computed or come from a query.
    #[serde(skip)]
    pub is_shaped: bool,
    pub preview: Preview,
}

/// The first rows that would be written. A geometry is shown by its type and its first point.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Preview {
    pub columns: Vec<String>,
    pub types: Vec<String>,
    pub rows: Vec<Vec<Value>>,
}

pub(crate) fn key_object(table: &Table, key: &Key) -> Map<String, Value> {
    table.key_names().zip(key.values()).map(|(name, value)| (name.to_owned(), value.to_json())).collect()
}
