//! What the user asked for one table.

use std::collections::BTreeMap;
use std::fmt;
use std::path::{Path, PathBuf};

use schemars::JsonSchema;
use serde::de::{MapAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize};

use crate::{CaptureMethod, Interval, TypeName};

/// One table of the source. Its steps run in this order: types, where, required, the transformation, columns, python,
/// drop, rename.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct TableRule {
    /// The table, or SCHEMA.TABLE. With `query`, a name for its result.
    #[serde(default)]
    pub name: String,
    /// A SELECT in the source's own dialect, which stands for the table.
    pub query: Option<String>,
    /// Its name in the target. Default: the same.
    pub target: Option<String>,
    /// The columns that identify a row. Default: the primary key. With none, rows are matched by content.
    pub key: Option<Vec<String>>,
    /// Default: that of the source.
    pub capture: Option<CaptureMethod>,
    /// A column that grows with each change: an id or a time.
    pub watermark: Option<String>,
    /// How far below the watermark each run rereads.
    pub overlap: Option<Interval>,
    /// How often a table with a watermark is compared whole.
    pub reconcile_every: Option<Interval>,
    /// Types for columns of the source, or for computed ones.
    #[serde(default)]
    pub types: BTreeMap<String, TypeName>,
    /// An SQL condition on the source's values. Only the rows that meet it are copied.
    #[serde(rename = "where")]
    pub filter: Option<String>,
    /// Columns that must be neither NULL nor blank.
    #[serde(default)]
    pub required: Vec<String>,
    /// Pairs of columns that hold coordinates. They are transformed in place.
    #[serde(default)]
    pub coordinates: Vec<Coordinates>,
    /// Columns to add or replace, as SQL expressions. Each sees the transformed geometry and the columns before it.
    #[serde(default, deserialize_with = "in_written_order")]
    #[schemars(with = "BTreeMap<String, String>")]
    pub columns: Vec<(String, String)>,
    /// "file.py:function", which takes a pyarrow.RecordBatch and returns one.
    pub python: Option<PythonFunction>,
    /// Columns to leave out.
    #[serde(default)]
    pub drop: Vec<String>,
    /// New names for columns, by their old names.
    #[serde(default)]
    pub rename: BTreeMap<String, String>,
    /// A run that would delete more of the table than this stops. Default: "50%".
    #[serde(default)]
    pub max_deleted: Share,
    /// Lets a run empty the table.
    #[serde(default)]
    pub allow_empty: bool,
}

impl TableRule {
    /// Whether rows are filtered or computed, or columns renamed.
    pub fn has_steps(&self) -> bool {
        self.filter.is_some() || !self.columns.is_empty() || self.python.is_some() || !self.rename.is_empty()
    }

    /// What `rename` makes of a column's name.
    pub(crate) fn new_name<'a>(&'a self, column: &'a str) -> &'a str {
        self.rename.iter().find(|(old, _)| old.eq_ignore_ascii_case(column)).map_or(column, |(_, new)| new)
    }

    pub(crate) fn picks_rows(&self) -> bool {
        self.filter.is_some() || self.python.is_some() || self.query.is_some()
    }

    pub(crate) fn computes(&self, column: &str) -> bool {
        self.columns.iter().any(|(name, _)| name.eq_ignore_ascii_case(column))
    }

    /// Whether a setting may need the column's values. It errs only towards true.
    pub(crate) fn mentions(&self, column: &str) -> bool {
        let coordinates = self.coordinates.iter().flat_map(|pair| [&pair.east, &pair.north]);
        let mut names = self.required.iter().chain(&self.watermark).chain(self.types.keys()).chain(coordinates);
        let mut expressions = self.filter.iter().chain(self.columns.iter().map(|(_, text)| text));
        names.any(|name| name.eq_ignore_ascii_case(column)) || expressions.any(|text| has_word(text, column))
    }
}

fn has_word(text: &str, word: &str) -> bool {
    let [text, word] = [text, word].map(|each| each.to_ascii_lowercase().replace(['"', '`'], " "));
    let is_letter = |each: char| each.is_alphanumeric() || each == '_';
    // A quote within a name is doubled in SQL.
    let word = word.split(' ').find(|part| !part.is_empty()).unwrap_or_default();
    let stands_alone = |at: usize| !text[..at].ends_with(is_letter) && !text[at + word.len()..].starts_with(is_letter);
    text.match_indices(word).any(|(at, _)| stands_alone(at))
}

fn in_written_order<'de, D: Deserializer<'de>>(setting: D) -> Result<Vec<(String, String)>, D::Error> {
    struct Entries;
    impl<'de> Visitor<'de> for Entries {
        type Value = Vec<(String, String)>;

        fn expecting(&self, out: &mut fmt::Formatter) -> fmt::Result {
            out.write_str(r#"names with SQL expressions, such as { area = "ST_Area(geom)" }"#)
        }

        fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<Self::Value, A::Error> {
            std::iter::from_fn(|| entries.next_entry().transpose()).collect()
        }
    }
    setting.deserialize_map(Entries)
}

/// Two columns that hold a point.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Coordinates {
    /// Eastings or longitudes. In a surveyor's table this is Y.
    pub east: String,
    /// Northings or latitudes.
    pub north: String,
    /// Also makes a point of them, in a new column `geom`.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub point: bool,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(!try_from, with = "String")]
pub struct PythonFunction {
    pub file: PathBuf,
    pub name: String,
}

impl PythonFunction {
    pub fn rebase(&mut self, folder: &Path) {
        self.file = folder.join(&self.file);
    }
}

impl TryFrom<String> for PythonFunction {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let is_name = |name: &str| !name.is_empty() && name.chars().all(|each| each.is_alphanumeric() || each == '_');
        let (file, name) =
            text.rsplit_once(':').filter(|(_, name)| is_name(name)).ok_or("expected \"file.py:function\"")?;
        Ok(PythonFunction { file: file.into(), name: name.to_owned() })
    }
}

impl fmt::Display for PythonFunction {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{}:{}", self.file.display(), self.name)
    }
}

/// A share of a table's rows, written as `"50%"`.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(!try_from, with = "String")]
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
