//! Flat features in GML 2, 3.1 and 3.2. They are read into the tables that GDAL makes of them, since GDAL reads the
//! files that hold more.

mod crs;
mod geometry;
mod layer;
mod read;
mod schema;
mod values;
mod write;

use std::path::{Path, PathBuf};

use datumsync_connector::{Error, Limitation, Result, Table};
use datumsync_files::{Format, FormatInfo, Options, Output, Reader, Writer};
use datumsync_gdal::GdalSource;

pub use read::open_flat;

pub struct Gml;

impl Format for Gml {
    fn info(&self) -> FormatInfo {
        FormatInfo {
            name: "gml",
            title: "GML",
            extensions: &["gml"],
            reads: true,
            writes: true,
            holds_many_tables: true,
        }
    }

    fn parts(&self, path: &Path) -> Vec<PathBuf> {
        ["xsd", "XSD", "gfs", "GFS"].iter().map(|own| path.with_extension(own)).chain([path.to_owned()]).collect()
    }

    fn open(&self, path: &Path, options: &Options) -> Result<Box<dyn Reader>> {
        open_flat(path, options)?.map_or_else(|| GdalSource::FORMAT.open(path, options), Ok)
    }

    fn limitations(&self, table: &Table, _options: &Options) -> Result<Vec<Limitation>> {
        Ok(write::limitations(table))
    }

    fn create(&self, output: &Output, table: &Table, _options: &Options) -> Result<Box<dyn Writer>> {
        write::create(output, table)
    }
}

/// Why reading stops.
enum Stop {
    /// The file holds more than flat features.
    Beyond,
    Failed(Error),
}

impl From<Error> for Stop {
    fn from(error: Error) -> Stop {
        Stop::Failed(error)
    }
}

type Flat<T> = Result<T, Stop>;

fn require(is_flat: bool) -> Flat<()> {
    if is_flat { Ok(()) } else { Err(Stop::Beyond) }
}
