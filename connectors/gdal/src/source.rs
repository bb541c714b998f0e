//! Whatever GDAL reads, as a source.

use std::path::{Path, PathBuf};

use datumsync_connector::{At, Error, Limitation, Result, Table};
use datumsync_files::{FileSource, Format, FormatInfo, Options, Output, Reader, Writer};
use datumsync_geodatabase::GeodatabaseReader;

use crate::ffi::Gdal;
use crate::geodatabase::{self, is_zip};

/// A file, or a folder such as a File Geodatabase, in any vector format that GDAL reads.
pub struct GdalSource;

impl GdalSource {
    pub const FORMAT: &'static dyn Format = &GdalSource;

    /// `encoding` overrides what the file declares. Formats with a fixed encoding take no notice of it.
    pub fn open(path: &Path, encoding: Option<&str>) -> Result<FileSource> {
        path.metadata().at(path.display())?;
        if !GeodatabaseReader::recognises(path) && !is_zip(path) {
            Gdal::load().at(path.display())?;
        }
        FileSource::open(path, GdalSource::FORMAT, Options::with_encoding(encoding))
    }
}

pub fn only_read() -> Error {
    Error::usage("this format can only be read")
}

impl Format for GdalSource {
    fn info(&self) -> FormatInfo {
        let (name, title) = ("gdal", "A format that GDAL reads");
        FormatInfo { name, title, extensions: &[], reads: true, writes: false, holds_many_tables: true }
    }

    fn parts(&self, path: &Path) -> Vec<PathBuf> {
        crate::files::parts(path)
    }

    fn open(&self, path: &Path, options: &Options) -> Result<Box<dyn Reader>> {
        geodatabase::open(path, options)
    }

    fn limitations(&self, _table: &Table, _options: &Options) -> Result<Vec<Limitation>> {
        Err(only_read())
    }

    fn create(&self, _output: &Output, _table: &Table, _options: &Options) -> Result<Box<dyn Writer>> {
        Err(only_read())
    }
}
