//! The formats that GDAL reads and that have a name here. Only those whose limits are known are written.

use std::path::{Path, PathBuf};

use datumsync_connector::{Limitation, Result, Table};
use datumsync_files::{Format, FormatInfo, Options, Output, Reader, Writer};

use crate::snapshot::Snapshot;
use crate::source::only_read;
use crate::write::{self, GeodatabaseWriter};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum GdalFormat {
    FileGeodatabase,
    /// Only read: its writer rounds coordinates.
    MapInfo,
}

pub fn formats() -> &'static [&'static dyn Format] {
    use GdalFormat::*;
    &[&FileGeodatabase, &MapInfo]
}

impl Format for GdalFormat {
    fn info(&self) -> FormatInfo {
        let (name, title, extensions): (_, _, &[&str]) = match self {
            GdalFormat::FileGeodatabase => ("filegdb", "File Geodatabase", &["gdb"]),
            GdalFormat::MapInfo => ("mapinfo", "MapInfo", &["tab", "mif"]),
        };
        let writes = *self != GdalFormat::MapInfo;
        let holds_many_tables = *self != GdalFormat::MapInfo;
        FormatInfo { name, title, extensions, reads: true, writes, holds_many_tables }
    }

    fn parts(&self, path: &Path) -> Vec<PathBuf> {
        let is_tab = path.extension().is_some_and(|own| own.eq_ignore_ascii_case("tab"));
        let companions: &[&str] = match self {
            GdalFormat::MapInfo if is_tab => &["dat", "map", "id", "ind"],
            GdalFormat::MapInfo => &["mid"],
            _ => &[],
        };
        let spellings = companions.iter().flat_map(|own| [(*own).to_owned(), own.to_ascii_uppercase()]);
        spellings.map(|extension| path.with_extension(extension)).chain([path.to_owned()]).collect()
    }

    fn open(&self, path: &Path, options: &Options) -> Result<Box<dyn Reader>> {
        match self {
            GdalFormat::FileGeodatabase => crate::geodatabase::open(path, options),
            _ => Ok(Box::new(Snapshot::open(path, options.encoding.as_deref())?)),
        }
    }

    fn limitations(&self, table: &Table, _options: &Options) -> Result<Vec<Limitation>> {
        Ok(match self {
            GdalFormat::FileGeodatabase => write::limitations(table),
            GdalFormat::MapInfo => return Err(only_read()),
        })
    }

    fn create(&self, output: &Output, table: &Table, _options: &Options) -> Result<Box<dyn Writer>> {
        match self {
            GdalFormat::FileGeodatabase => GeodatabaseWriter::create(output.path()?, table),
            GdalFormat::MapInfo => Err(only_read()),
        }
    }
}
