//! What the user asked for.

use std::fmt;
use std::sync::Arc;

use datumsync_connector::wkb::Bounds;
use datumsync_connector::{Error, Result};
use datumsync_geodesy::{PointFault, Request, Transformation};
use datumsync_script::Variables;
use globset::GlobSet;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Hooks, TableRule};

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
    pub variables: Variables,
    pub hooks: Option<Arc<dyn Hooks>>,
    /// Absent: a plain copy.
    pub transform: Option<Transform>,
    /// Present when the parameters are secret.
    pub hash_key: Option<HashKey>,
    pub mode: Mode,
    pub if_exists: IfExists,
    pub on_error: OnError,
    pub geometries: Geometries,
}

/// What geometry is to the target's format.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Geometries {
    /// It is for plain tables, and can at most spell one as text.
    #[default]
    Foreign,
    Optional,
    /// It is for maps alone, so coordinate columns become points unasked.
    Essential,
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
        faults.extend(self.confine.run_by_depth(|| transformation.apply_noting_depth(east, north, height))?);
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
/// The work returns whether it was shallow, and so left little on the stack.
#[derive(Clone, Copy)]
pub struct Confine(pub fn(&mut dyn FnMut() -> bool));

impl Confine {
    pub fn run<T>(self, work: impl FnOnce() -> T) -> Result<T> {
        self.run_by_depth(|| (work(), false))
    }

    fn run_by_depth<T>(self, work: impl FnOnce() -> (T, bool)) -> Result<T> {
        let (mut work, mut result) = (Some(work), None);
        self.0(&mut || {
            work.take().is_some_and(|work| {
                let (done, is_shallow) = work();
                result = Some(done);
                is_shallow
            })
        });
        result.ok_or_else(|| Error::system("the transformation was not run"))
    }
}

/// Keys fingerprints and row hashes. A plain hash of a source row would give its coordinates to a short search.
#[derive(Clone)]
pub struct HashKey(pub [u8; 32]);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum CaptureMethod {
    /// Compares each row with its hash. It needs nothing in the source.
    #[default]
    Diff,
    /// Copies everything each time.
    Full,
    /// Reads from the highest value of a growing column on.
    Watermark,
    /// Triggers record the changes, after `deploy`.
    Trigger,
    /// Reads the log of the database, after `deploy`.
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

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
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
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum IfExists {
    #[default]
    Fail,
    Replace,
    Adopt,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum OnError {
    #[default]
    Fail,
    /// Rejects the row and goes on.
    Skip,
    /// Logs a faulty attribute and writes the row. A row that cannot be written is rejected.
    Warn,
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
