//! Reads a File Geodatabase without GDAL, which is loaded only for the first table that is not ordinary.

#[cfg(test)]
mod tests;
mod zipped;

use std::path::{Path, PathBuf};

use datumsync_connector::{At, Batch, Result, Sink, Table};
use datumsync_files::{Options, Reader, table_name};
use datumsync_geodatabase::GeodatabaseReader;

use crate::snapshot::{Snapshot, is_lasting};
use zipped::Zipped;
pub use zipped::{Unpacked, is_zip};

struct Geodatabase {
    path: PathBuf,
    own: GeodatabaseReader,
    gdal: Option<Snapshot>,
}

/// Anything that is not such a folder, or an archive of one, is GDAL's to open.
pub fn open(path: &Path, options: &Options) -> Result<Box<dyn Reader>> {
    if let Some(unpacked) = Unpacked::of(path)? {
        return Ok(Box::new(Zipped { archive: path.to_owned(), reader: open(&unpacked.folder, options)?, unpacked }));
    }
    Ok(match GeodatabaseReader::open(path)? {
        Some(own) => Box::new(Geodatabase { path: path.to_owned(), own, gdal: None }),
        None => Box::new(Snapshot::open(path, options.encoding.as_deref())?),
    })
}

impl Geodatabase {
    fn gdal(&mut self, table: &str) -> Result<&mut Snapshot> {
        let snapshot = self.gdal.take().map_or_else(|| Snapshot::open(&self.path, None), Ok).at(table)?;
        Ok(self.gdal.insert(snapshot))
    }
}

impl Reader for Geodatabase {
    fn tables(&mut self) -> Result<Vec<String>> {
        Ok(self.own.tables())
    }

    fn describe(&mut self, name: &str) -> Result<Table> {
        self.own.describe(name)?.map_or_else(|| self.gdal(name)?.describe(name), Ok)
    }

    fn scan(&mut self, table: &Table, sink: Sink<Batch>) -> Result<()> {
        if self.own.scan(table, sink)? { Ok(()) } else { self.gdal(&table.name)?.scan(table, sink) }
    }

    fn notes(&mut self) -> Result<Vec<String>> {
        let strays = self.linked_files().into_iter().filter(|file| file.extension().is_some_and(|own| own == "shp"));
        let note = |file: PathBuf| format!("the Shapefile {} in its folder is not copied", table_name(&file));
        Ok(self.own.notes().into_iter().chain(strays.map(note)).collect())
    }

    fn linked_files(&self) -> Vec<PathBuf> {
        let files = self.path.read_dir().into_iter().flatten().flatten().map(|entry| entry.path());
        files.filter(|file| is_lasting(file)).collect()
    }
}
