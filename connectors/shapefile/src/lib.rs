//! Shapefiles, zipped or not, and their dBASE tables alone.
//!
//! A copy to the same format keeps the encoding, the field definitions and the order and direction of rings.

mod archive;
mod dbf;
mod encoding;
mod members;
mod prj;
mod read;
pub mod rings;
mod shp;
mod style;
mod write;

use std::path::{Path, PathBuf};

use datumsync_connector::{Error, Limitation, Result, Table};
use datumsync_files::{Format, FormatInfo, Options, Output, Reader, Writer};

pub use prj::{parse as parse_prj, read_text as read_prj};
pub use read::needs_gdal;

/// For the File Geodatabase, whose geometries are packed shapes.
pub mod shapes {
    pub use crate::shp::record::{Form, Record};
    pub use crate::shp::{Class, ShapeType};
}

/// Readers that use signed offsets, as most do, stop here.
const MAX_FILE_BYTES: u64 = i32::MAX as u64;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Packing {
    Loose,
    Zipped,
    /// A `.dbf` file, without shapes.
    TableOnly,
}

/// The format does not tell single lines and polygons from multiple ones, and most others must.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reading {
    /// Single if every shape is, and otherwise all multiple.
    Once,
    /// All multiple, so that no later edit changes the column's type.
    Repeatedly,
    /// For a copy in the same format: rings stay in their order, and text that was cut short stays as its bytes.
    Verbatim,
}

#[derive(Clone, Copy, Debug)]
pub struct Shapefile {
    pub packing: Packing,
    pub reading: Reading,
}

impl Format for Shapefile {
    fn info(&self) -> FormatInfo {
        let (name, title, extensions): (_, _, &[&str]) = match self.packing {
            Packing::Loose => ("shapefile", "Shapefile", &["shp"]),
            Packing::Zipped => ("zipped-shapefile", "Zipped Shapefiles", &["zip", "shz"]),
            Packing::TableOnly => ("dbase", "dBASE table", &["dbf"]),
        };
        let holds_many_tables = self.packing == Packing::Zipped;
        FormatInfo { name, title, extensions, reads: true, writes: true, holds_many_tables }
    }

    fn parts(&self, path: &Path) -> Vec<PathBuf> {
        members::all(path, self.packing)
    }

    fn open(&self, path: &Path, options: &Options) -> Result<Box<dyn Reader>> {
        Ok(match self.packing {
            Packing::Zipped => Box::new(archive::ArchiveReader::open(path, self.reading, options)?),
            _ => Box::new(read::LayerReader::open(path, *self, options)?),
        })
    }

    fn limitations(&self, table: &Table, options: &Options) -> Result<Vec<Limitation>> {
        write::limitations(table, self.packing, options)
    }

    fn create(&self, output: &Output, table: &Table, options: &Options) -> Result<Box<dyn Writer>> {
        Ok(match self.packing {
            Packing::Zipped => Box::new(archive::ArchiveWriter::create(output.path()?, table, options)?),
            packing => Box::new(write::LayerWriter::create(output.path()?, table, packing, options)?),
        })
    }
}

fn damaged(cause: impl std::fmt::Display) -> Error {
    Error::data(cause).with_cure("copy or export the Shapefile again, with all its files")
}

fn check_size(extension: &str, bytes: u64) -> Result<()> {
    if bytes <= MAX_FILE_BYTES {
        return Ok(());
    }
    Err(Error::data(format!("the .{extension} file would pass the format's limit of 2 GB"))
        .with_cure("write a GeoPackage, or split the table with `where`"))
}
