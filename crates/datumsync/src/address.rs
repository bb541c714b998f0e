//! From an address to its connector. This is the only place that knows them all.

use std::fmt;
use std::path::{Path, PathBuf};

use datumsync_connector::{At, Error, Result, Source, Target};
use datumsync_gdal::GdalSource;
use datumsync_geopackage::{Flavour, SqliteSource, SqliteTarget, needs_gdal};
use serde::Deserialize;

use crate::{SourceSettings, TargetSettings};

/// Where a source or a target is. Its `Display` never shows a password.
#[derive(Clone, Deserialize)]
#[serde(try_from = "String")]
pub enum Address {
    Path(PathBuf),
}

impl TryFrom<String> for Address {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        match text.split_once("://") {
            Some((scheme, _)) => Err(format!("addresses that start with {scheme}:// are not supported; give a path")),
            None if text.is_empty() => Err("the address is empty".to_owned()),
            None => Ok(Address::Path(text.into())),
        }
    }
}

impl fmt::Display for Address {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Address::Path(path) => path.display().fmt(out),
        }
    }
}

impl Address {
    pub(crate) fn rebase(&mut self, folder: &Path) {
        match self {
            Address::Path(path) => *path = folder.join(&path),
        }
    }

    /// A short name for what is there.
    pub(crate) fn stem(&self) -> String {
        match self {
            Address::Path(path) => path.file_stem().unwrap_or_default().to_string_lossy().into_owned(),
        }
    }
}

fn extension(path: &Path) -> String {
    path.extension().unwrap_or_default().to_string_lossy().into_owned()
}

fn sqlite_flavour(format: &str) -> Option<Flavour> {
    match format.to_ascii_lowercase().as_str() {
        "gpkg" | "geopackage" => Some(Flavour::GeoPackage),
        "sqlite" | "sqlite3" | "db" | "db3" => Some(Flavour::Sqlite),
        _ => None,
    }
}

pub(crate) fn open_source(settings: &SourceSettings) -> Result<Box<dyn Source>> {
    match &settings.url {
        Address::Path(path) => {
            path.metadata().at(format_args!("the source {}", path.display()))?;
            if sqlite_flavour(&extension(path)).is_some() && !needs_gdal(path)? {
                Ok(Box::new(SqliteSource::open(path)?))
            } else {
                Ok(Box::new(GdalSource::open(path, settings.encoding.as_deref())?))
            }
        }
    }
}

pub(crate) fn open_target(settings: &TargetSettings) -> Result<Box<dyn Target>> {
    match &settings.url {
        Address::Path(path) => {
            let place = format!("the target {}", path.display());
            let format = settings.format.clone().unwrap_or_else(|| extension(path));
            let flavour = sqlite_flavour(&format).ok_or_else(|| {
                Error::usage(format!("the format {format:?} cannot be written"))
                    .with_cure("end its name in .gpkg or .sqlite, or set `format` (--target-format) to one of them")
                    .at(&place)
            })?;
            if path.parent().is_some_and(|folder| !folder.as_os_str().is_empty() && !folder.is_dir()) {
                return Err(Error::system("its folder does not exist").with_cure("create the folder").at(place));
            }
            Ok(Box::new(SqliteTarget::open(path, flavour)?))
        }
    }
}
