//! What the user asked for.

use std::collections::BTreeMap;
use std::fmt;

use datumsync_connector::wkb::Bounds;
use datumsync_connector::{Error, Result};
use datumsync_geodesy::{PointFault, Request, Transformation};
use globset::GlobSet;
use serde::{Deserialize, Serialize};

use crate::{Interval, TypeName};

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
    pub watermark: Option<String>,
    pub overlap: Option<Interval>,
    pub reconcile_every: Option<Interval>,
    #[serde(default)]
    pub types: BTreeMap<String, TypeName>,
    #[serde(default)]
    pub coordinates: Vec<Coordinates>,
    #[serde(default)]
    pub required: Vec<String>,
    #[serde(default)]
    pub drop: Vec<String>,
    #[serde(default)]
    pub max_deleted: Share,
    #[serde(default)]
    pub allow_empty: bool,
}

/// Two columns that hold a point.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Coordinates {
    pub east: String,
    pub north: String,
}

#[derive(Clone)]
pub struct Transform {
    /// Without a `from`, each geometry column's declared CRS is used.
    pub request: Request,
    /// Whether `from` holds even where the source declares something else.
    pub override_crs: bool,
    pub is_secret: bool,
    pub confine: Confine,
    /// Where a licence allows the parameters to be used, in the coordinates that they map from.
    pub licensed_area: Option<Bounds>,
}

impl Transform {
    /// Applies a transformation made from this request, within the licence. Faults come in order.
    pub fn apply(
        &self,
        transformation: &Transformation,
        east: &mut [f64],
        north: &mut [f64],
        height: Option<&mut [f64]>,
    ) -> Result<Vec<PointFault>> {
        let mut faults = if self.request.inverse { Vec::new() } else { self.unlicensed(east, north) };
        if self.is_secret {
            let reason = "a point lies at (0, 0), whose image would give the secret shift away";
            let at_origin = (0..east.len()).filter(|&index| east[index] == 0.0 && north[index] == 0.0);
            faults.splice(..0, at_origin.map(|index| PointFault { index, reason }));
        }
        faults.extend(self.confine.run(|| transformation.apply(east, north, height))?);
        if self.request.inverse {
            faults.extend(self.unlicensed(east, north));
        }
        faults.sort_by_key(|fault| fault.index);
        Ok(faults)
    }

    fn unlicensed(&self, eastings: &[f64], northings: &[f64]) -> Vec<PointFault> {
        let Some([west, south, east, north]) = self.licensed_area else { return Vec::new() };
        let is_inside =
            |index: usize| (west..=east).contains(&eastings[index]) && (south..=north).contains(&northings[index]);
        let outside = (0..eastings.len()).filter(|&index| !is_inside(index));
        outside.map(|index| PointFault { index, reason: "a point lies outside the area of the licence" }).collect()
    }
}

/// Runs work that may derive something from secret parameters, and keeps what it leaves in memory off the disk.
#[derive(Clone, Copy)]
pub struct Confine(pub fn(&mut dyn FnMut()));

impl Confine {
    pub fn run<T>(self, work: impl FnOnce() -> T) -> Result<T> {
        let (mut work, mut result) = (Some(work), None);
        self.0(&mut || result = work.take().map(|work| work()));
        result.ok_or_else(|| Error::system("the transformation was not run"))
    }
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
    Watermark,
    Trigger,
    Log,
}

impl CaptureMethod {
    /// Whether the source itself records the changes.
    pub fn is_recorded(self) -> bool {
        matches!(self, CaptureMethod::Trigger | CaptureMethod::Log)
    }

    pub fn compares_hashes(self) -> bool {
        matches!(self, CaptureMethod::Diff | CaptureMethod::Watermark)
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
    /// Writes each window's changes, and keeps no copy.
    Feed,
}

impl Mode {
    pub fn deletes(self) -> bool {
        self != Mode::Upsert
    }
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
