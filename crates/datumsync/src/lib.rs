//! Keeps a coordinate-transformed copy of data in step with its source.
//!
//! A [`Pipeline`] says what to do, and there is one function for each command of the `datumsync` program.
//!
//! ```no_run
//! use datumsync::{Control, Pipeline, SyncOptions};
//!
//! let pipeline = Pipeline::load("parcels.toml".as_ref(), &[])?;
//! let report = datumsync::sync(&pipeline, &SyncOptions::default(), &Control::default())?;
//! println!("{} rows changed", report.changed_rows());
//! # Ok::<(), datumsync::Error>(())
//! ```
//!
//! A pipeline can also be made in code. [`convert`] makes one full copy, and keeps no state:
//!
//! ```
//! use datumsync::{Address, Control, Coordinates, Error, Pipeline, TransformSettings};
//!
//! # let folder = tempfile::tempdir()?;
//! # let (source, target) = (folder.path().join("marks.csv"), folder.path().join("grid.csv"));
//! std::fs::write(&source, "name,lon,lat\nA,114,23\n")?;
//! let address = |path: &std::path::Path| Address::try_from(path.display().to_string()).map_err(Error::usage);
//! let mut pipeline = Pipeline::between(address(&source)?, address(&target)?);
//! pipeline.default_rule.coordinates = vec![Coordinates { east: "lon".into(), north: "lat".into(), point: false }];
//! let (from, to) = (Some("EPSG:4490".into()), Some("EPSG:4547".into()));
//! pipeline.transform = Some(TransformSettings { from, to, ..Default::default() });
//!
//! let report = datumsync::convert(&pipeline, &Control::default())?;
//! assert!(report.is_complete() && std::fs::read_to_string(&target)?.contains("A,500000.000,2544"));
//! # Ok::<(), Error>(())
//! ```
//!
//! | to | use |
//! |---|---|
//! | follow a source | [`deploy`], then [`sync`] or [`watch()`]; [`status`], [`changes`] and [`verify`] look on |
//! | move points, arrays or Arrow batches in memory | [`Transformer`] |
//! | fit a model to control points | [`fit()`] |
//! | show progress, or stop a run from another thread | [`Control`] |
//! | tell whether a failure is worth another try | [`Error`] and its [`Kind`] |
//!
//! Every call blocks. Rejected rows are no error: ask [`Report::is_complete`]. A program that handles secret
//! parameters installs [`WipingAllocator`]. Arrow and `serde_json` are re-exported, in the versions that the API uses.

mod address;
mod commands;
mod demo;
mod documents;
mod fit;
mod folder;
mod hooks;
mod init;
mod job;
pub mod map;
mod pipeline;
mod points;
pub mod sql;
mod stores;
mod transform;
mod transformer;
pub mod vault;
mod watch;

pub use address::{Address, Dbms};
pub use commands::*;
pub use datumsync_connector::{Argument, Error, Kind, Op, Result, Value};
pub use datumsync_engine::{
    CaptureMethod, ChangeEntry, Check, Control, Coordinates, Event, FileReport, FileResult, IfExists, LastChange, Mode,
    OnError, Preview, PythonFunction, Recopy, RejectedRow, Report, Status, SyncOptions, TableCheck, TableReport,
    TableRule, TableStatus, TableVerification, Verification,
};
pub use datumsync_files::FormatInfo;
pub use datumsync_geodesy::{Accuracy, Angles, Convention, Fit, Heights, Rejection, Role, Tolerance};
pub use datumsync_geopackage::skip_sqlite_statistics;
pub use datumsync_script::{Variable, Variables};
pub use datumsync_secrets::{Provider, WipingAllocator};
pub use datumsync_survey::{Axes, Language};
pub use demo::*;
pub use fit::{FitOptions, Fitted, ReportOptions, fit};
pub use folder::FileRule;
pub use hooks::*;
pub use init::init;
pub use pipeline::*;
pub use points::{Point, TransformedPoints, transform_points};
pub use stores::formats;
pub use transformer::*;
pub use watch::watch;
pub use {arrow_array, arrow_schema, serde_json};
