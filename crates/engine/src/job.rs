//! What the user asked for.

use std::fmt;

use datumsync_geodesy::Request;
use globset::GlobSet;
use serde::{Deserialize, Serialize};

#[derive(Clone, Default)]
pub struct Job {
    /// The subscriber's name in the source, and the owner's in the target.
    pub name: String,
    pub capture: CaptureMethod,
    /// None listed: all of the user's tables.
    pub tables: Vec<TableRule>,
    pub exclude: GlobSet,
    /// The rule for every table when none is listed. Its name is not read.
    pub default_rule: TableRule,
    /// Absent: a plain copy.
    pub transform: Option<Transform>,
    /// Present when the parameters are secret.
    pub hash_key: Option<HashKey>,
    pub mode: Mode,
    pub if_exists: IfExists,
    pub on_error: OnError,
}

/// One `[[tables]]` entry of a pipeline file.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct TableRule {
    pub name: String,
    pub target: Option<String>,
    pub key: Option<Vec<String>>,
    pub capture: Option<CaptureMethod>,
    #[serde(default)]
    pub required: Vec<String>,
    #[serde(default)]
    pub drop: Vec<String>,
    #[serde(default)]
    pub max_deleted: Share,
    #[serde(default)]
    pub allow_empty: bool,
}

#[derive(Clone, Default)]
pub struct Transform {
    /// Without a `from`, each geometry column's declared CRS is used.
    pub request: Request,
    /// Whether `from` holds even where the source declares something else.
    pub override_crs: bool,
}

/// Keys fingerprints and row hashes. A plain hash of a source row would give its coordinates to a short search.
#[derive(Clone)]
pub struct HashKey(pub [u8; 32]);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum CaptureMethod {
    #[default]
    Diff,
    Full,
    Trigger,
    Log,
}

impl CaptureMethod {
    /// Whether the source itself records the changes.
    pub fn is_recorded(self) -> bool {
        matches!(self, CaptureMethod::Trigger | CaptureMethod::Log)
    }
}

impl fmt::Display for CaptureMethod {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(out)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Mode {
    #[default]
    Mirror,
    /// Never deletes.
    Upsert,
}

/// What to do with a target table that this pipeline did not create.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum IfExists {
    #[default]
    Fail,
    Replace,
    Adopt,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum OnError {
    #[default]
    Fail,
    /// Rejects the row and goes on.
    Skip,
    /// Logs a faulty attribute and writes the row. A row that cannot be written is rejected.
    Warn,
}

/// A share of a table's rows, written as `"50%"`.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub struct Share {
    pub percent: f64,
}

impl Default for Share {
    fn default() -> Self {
        Share { percent: 50.0 }
    }
}

impl TryFrom<String> for Share {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let percent = text.strip_suffix('%').and_then(|number| number.trim().parse().ok());
        let percent = percent.filter(|percent| (0.0..=100.0).contains(percent));
        percent.map(|percent| Share { percent }).ok_or("expected a share from \"0%\" to \"100%\"")
    }
}

#[derive(Clone, Debug, Default)]
pub struct SyncOptions {
    pub recopy: Recopy,
    /// Tables to compare with their copies and mend, whatever capture says.
    pub repair: Vec<String>,
    pub allow_mass_change: bool,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub enum Recopy {
    #[default]
    None,
    All,
    /// By source or target name.
    Tables(Vec<String>),
}
