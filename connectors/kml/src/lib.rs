//! KML and KMZ, which are only read. Each document or folder of placemarks is a table.

mod archive;
mod folder;
mod geometry;
mod read;

use std::path::Path;

use datumsync_connector::{Error, Limitation, Result, Table};
use datumsync_files::{Format, FormatInfo, Options, Output, Reader, Writer};

pub struct Kml;

impl Format for Kml {
    fn info(&self) -> FormatInfo {
        let extensions = &["kml", "kmz"];
        FormatInfo { name: "kml", title: "KML", extensions, reads: true, writes: false, holds_many_tables: true }
    }

    fn open(&self, path: &Path, options: &Options) -> Result<Box<dyn Reader>> {
        Ok(Box::new(read::KmlReader::open(path, options)?))
    }

    fn limitations(&self, _table: &Table, _options: &Options) -> Result<Vec<Limitation>> {
        Err(only_read())
    }

    fn create(&self, _output: &Output, _table: &Table, _options: &Options) -> Result<Box<dyn Writer>> {
        Err(only_read())
    }
}

fn only_read() -> Error {
    Error::usage("KML can only be read").with_cure("write GeoJSON, which maps on the web take too")
}
