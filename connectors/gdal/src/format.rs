//! The formats that GDAL also writes for us. Each is one whose limits are known, so that nothing is lost in silence.

use std::path::{Path, PathBuf};

use datumsync_connector::{Batch, Error, Limitation, Result, Sink, Table};
use datumsync_files::{Format, FormatInfo, Options, Output, Reader, Writer};

use crate::snapshot::Snapshot;
use crate::write::{self, GdalWriter};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum GdalFormat {
    FileGeodatabase,
    FlatGeobuf,
    Gml,
    /// This and the next are only read: their writers round coordinates or reproject them.
    Kml,
    MapInfo,
}

pub fn formats() -> &'static [&'static dyn Format] {
    use GdalFormat::*;
    &[&FileGeodatabase, &FlatGeobuf, &Gml, &Kml, &MapInfo]
}

impl Format for GdalFormat {
    fn info(&self) -> FormatInfo {
        let (name, title, extensions): (_, _, &[&str]) = match self {
            GdalFormat::FileGeodatabase => ("filegdb", "File Geodatabase", &["gdb"]),
            GdalFormat::FlatGeobuf => ("flatgeobuf", "FlatGeobuf", &["fgb"]),
            GdalFormat::Gml => ("gml", "GML", &["gml"]),
            GdalFormat::Kml => ("kml", "KML", &["kml", "kmz"]),
            GdalFormat::MapInfo => ("mapinfo", "MapInfo", &["tab", "mif"]),
        };
        let writes = !matches!(self, GdalFormat::Kml | GdalFormat::MapInfo);
        let holds_many_tables = !matches!(self, GdalFormat::FlatGeobuf | GdalFormat::MapInfo);
        FormatInfo { name, title, extensions, reads: true, writes, holds_many_tables }
    }

    fn parts(&self, path: &Path) -> Vec<PathBuf> {
        let is_tab = path.extension().is_some_and(|own| own.eq_ignore_ascii_case("tab"));
        let companions: &[&str] = match self {
            GdalFormat::Gml => &["xsd", "gfs"],
            GdalFormat::MapInfo if is_tab => &["dat", "map", "id", "ind"],
            GdalFormat::MapInfo => &["mid"],
            _ => &[],
        };
        let spellings = companions.iter().flat_map(|own| [(*own).to_owned(), own.to_ascii_uppercase()]);
        spellings.map(|extension| path.with_extension(extension)).chain([path.to_owned()]).collect()
    }

    fn open(&self, path: &Path, options: &Options) -> Result<Box<dyn Reader>> {
        Ok(Box::new(Snapshot::open(path, options.encoding.as_deref())?))
    }

    fn limitations(&self, table: &Table, _options: &Options) -> Result<Vec<Limitation>> {
        Ok(write::limitations(*self, table))
    }

    fn create(&self, output: &Output, table: &Table, _options: &Options) -> Result<Box<dyn Writer>> {
        Ok(Box::new(GdalWriter::create(*self, output.path()?, table)?))
    }
}

impl Reader for Snapshot {
    fn tables(&mut self) -> Result<Vec<String>> {
        Ok(self.names.clone())
    }

    fn describe(&mut self, name: &str) -> Result<Table> {
        Snapshot::describe(self, name)?.ok_or_else(|| Error::data(format!("it has no table {name:?}")))
    }

    fn scan(&mut self, table: &Table, sink: Sink<Batch>) -> Result<()> {
        Snapshot::scan(self, table, sink, |error| error)
    }

    fn notes(&mut self) -> Result<Vec<String>> {
        self.left_behind()
    }
}
