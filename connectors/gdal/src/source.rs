use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use datumsync_connector::{At, Batch, Capture, Error, Result, Sink, Source, Store, Table, file_identity};

use crate::ffi::Gdal;
use crate::files::Stamp;
use crate::snapshot::Snapshot;

const POLL: Duration = Duration::from_millis(50);

/// A file, or a folder such as a File Geodatabase, in any vector format that GDAL reads.
///
/// Files offer no snapshot, so they are opened afresh by each `begin`, and `end` fails if they changed meanwhile.
pub struct GdalSource {
    path: PathBuf,
    encoding: Option<String>,
    /// The files as the last `begin` found them.
    stamp: Stamp,
    snapshot: Option<Snapshot>,
}

impl GdalSource {
    /// `encoding` overrides what the file declares. Formats with a fixed encoding take no notice of it.
    pub fn open(path: &Path, encoding: Option<&str>) -> Result<GdalSource> {
        path.metadata().at(path.display())?;
        Gdal::load().at(path.display())?;
        let encoding = encoding.map(str::to_owned);
        Ok(GdalSource { path: path.to_owned(), encoding, stamp: Stamp::take(path), snapshot: None })
    }

    fn snapshot(&mut self) -> Result<&mut Snapshot> {
        self.snapshot.as_mut().ok_or_else(not_begun)
    }
}

fn not_begun() -> Error {
    Error::system("the source is read outside a snapshot")
}

fn changed(path: &Path) -> Error {
    Error::unavailable("it changed while it was being read")
        .with_cure("run the command again once the file is written")
        .at(path.display())
}

/// Damage found in a file that is being written is no damage: the next run may succeed.
fn explain(error: Error, path: &Path, stamp: &Stamp) -> Error {
    if stamp.is_current() { error.at(path.display()) } else { changed(path) }
}

impl Store for GdalSource {
    fn identity(&mut self, _table: &str) -> Result<String> {
        Ok(file_identity(&self.path))
    }

    fn describe(&mut self, table: &str) -> Result<Option<Table>> {
        self.snapshot()?.describe(table).map_err(|error| explain(error.at(table), &self.path, &self.stamp))
    }

    fn scan(&mut self, table: &Table, sink: Sink<Batch>) -> Result<()> {
        let snapshot = self.snapshot.as_mut().ok_or_else(not_begun)?;
        snapshot.scan(table, sink, |error| explain(error.at(&table.name), &self.path, &self.stamp))
    }
}

impl Source for GdalSource {
    fn begin(&mut self) -> Result<()> {
        self.snapshot = None;
        self.stamp = Stamp::when_quiet(&self.path);
        self.path.metadata().at(self.path.display())?;
        let snapshot = Snapshot::open(&self.path, self.encoding.as_deref());
        let snapshot = snapshot.map_err(|error| explain(error, &self.path, &self.stamp))?;
        self.stamp.include(snapshot.files.iter().map(PathBuf::from));
        self.snapshot = Some(snapshot);
        Ok(())
    }

    fn end(&mut self) -> Result<()> {
        let was_open = self.snapshot.take().is_some();
        if was_open && !self.stamp.is_current() { Err(changed(&self.path)) } else { Ok(()) }
    }

    fn tables(&mut self) -> Result<Vec<String>> {
        Ok(self.snapshot()?.names.clone())
    }

    fn left_behind(&mut self) -> Result<Vec<String>> {
        self.snapshot()?.left_behind().at(self.path.display())
    }

    fn waiting_editors(&self) -> Option<datumsync_connector::Probe> {
        None
    }

    fn wait(&mut self, timeout: Duration) -> Result<bool> {
        let start = Instant::now();
        while self.stamp.is_current() {
            let Some(rest) = timeout.checked_sub(start.elapsed()) else { return Ok(false) };
            std::thread::sleep(rest.min(POLL));
        }
        Ok(true)
    }

    fn capture(&mut self) -> Result<&mut dyn Capture> {
        let error = Error::usage("this format cannot record its changes").at(self.path.display());
        Err(error.with_cure("set `capture = \"diff\"`, which needs nothing in the source"))
    }
}
