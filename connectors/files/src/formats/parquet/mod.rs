//! Parquet, and GeoParquet where a table has geometry.

mod geo;
mod nested;
mod read;
mod scalar;
mod write;

use std::collections::BTreeMap;
use std::path::Path;

use datumsync_connector::{Error, Limitation, Result, Table};
use parquet::errors::ParquetError;
use serde::{Deserialize, Serialize};

use crate::{Format, FormatInfo, Options, Output, Reader, Writer};

const FAMILY: &str = "parquet";

pub struct Parquet;

/// How a file was written, so that its copy can be written alike.
#[derive(Default, Serialize, Deserialize)]
struct Style {
    compression: String,
    columns: Vec<String>,
    /// By the name of the geometry column.
    geometries: BTreeMap<String, geo::Traits>,
}

/// The file's own keys and values.
type Metadata = Vec<(String, Option<String>)>;

impl Format for Parquet {
    fn info(&self) -> FormatInfo {
        let (title, extensions) = ("Parquet and GeoParquet", &["parquet", "geoparquet"]);
        FormatInfo { name: "parquet", title, extensions, reads: true, writes: true, holds_many_tables: false }
    }

    fn open(&self, path: &Path, _options: &Options) -> Result<Box<dyn Reader>> {
        Ok(Box::new(read::ParquetReader::open(path)?))
    }

    fn limitations(&self, table: &Table, _options: &Options) -> Result<Vec<Limitation>> {
        Ok(write::limitations(table))
    }

    fn create(&self, output: &Output, table: &Table, _options: &Options) -> Result<Box<dyn Writer>> {
        Ok(Box::new(write::ParquetWriter::create(output, table)?))
    }
}

fn unreadable(cause: impl std::fmt::Display) -> Error {
    Error::data(format!("it cannot be read as Parquet: {cause}")).with_cure("check that it was written whole")
}

fn unwritable(error: ParquetError) -> Error {
    match error {
        ParquetError::External(inner) => {
            inner.downcast::<std::io::Error>().map_or_else(Error::system, |io| (*io).into())
        }
        other => Error::system(other),
    }
}
