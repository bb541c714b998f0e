//! The connector's promises, judged by GDAL and by SQLite's own checks.
#![allow(clippy::unwrap_used)]

mod apply;
mod capture;
mod copy;
mod files;
mod kit;
