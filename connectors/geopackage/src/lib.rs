//! GeoPackage and plain SQLite files as a source, with capture by triggers, and as a target.
//!
//! `source`, `capture` and `target` implement the traits. They share `format`, which knows how a file lays out tables
//! and geometry, and `sqlite`, which knows only SQLite.

mod capture;
mod format;
mod source;
mod sqlite;
mod target;

use std::path::Path;

use datumsync_connector::Result;
pub use source::SqliteSource;
pub use target::SqliteTarget;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flavour {
    GeoPackage,
    Sqlite,
}

/// Whether a SQLite file holds geometry in SpatiaLite's or FDO's own encoding, which [`SqliteSource`] refuses.
pub fn needs_gdal(path: &Path) -> Result<bool> {
    format::catalog::has_foreign_geometry(&sqlite::Db::read(path)?)
}
