//! Any format's reader as a source.

pub mod http;
mod pattern;
mod union;
mod wrapped;

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use datumsync_connector::{At, Batch, Capture, Error, Result, Sink, Source, Store, Table, file_identity};
use serde::Deserialize;
use serde_json::Value as Json;

use crate::{Format, Habits, Options, Stamp};
use pattern::Pattern;
pub use pattern::is_pattern;
use union::Union;
pub use wrapped::reader_of;

/// Longer than a tick of the clock that stamps files, so that a later write always gets a later stamp.
const QUIET: Duration = Duration::from_millis(20);

/// How long to wait for a writer to finish.
const PATIENCE: Duration = Duration::from_secs(10);

const POLL: Duration = Duration::from_millis(50);

enum Origin {
    File(PathBuf),
    Pattern(Pattern),
}

/// A dataset, or all that match a pattern.
///
/// Files offer no snapshot, so each `begin` waits until they are at rest, and `end` fails if they changed meanwhile.
pub struct FileSource {
    origin: Origin,
    format: &'static dyn Format,
    options: Options,
    /// The files as the last `begin` found them.
    stamp: Stamp,
    /// The files that they refer to.
    linked: Vec<PathBuf>,
    /// With the datasets that it holds.
    snapshot: Option<(Union, Vec<PathBuf>)>,
    /// By [`FileSource::name_of`] a dataset.
    habits: Json,
}

impl FileSource {
    /// `path` may be a pattern such as `in/orders-*.csv`, whose files are then read as one.
    pub fn open(path: &Path, format: &'static dyn Format, options: Options) -> Result<FileSource> {
        let origin = if is_pattern(path) {
            Origin::Pattern(Pattern::new(path)?)
        } else {
            path.metadata().at(path.display())?;
            Origin::File(path.to_owned())
        };
        let (stamp, linked, snapshot, habits) = Default::default();
        Ok(FileSource { origin, format, options, stamp, linked, snapshot, habits })
    }

    /// Names the columns that are transformed. If one file of a pattern has such a column, all must.
    #[must_use]
    pub fn with_coordinates(self, coordinates: Vec<String>) -> FileSource {
        FileSource { options: Options { coordinates, ..self.options }, ..self }
    }

    /// Refuses a target that a pattern would read back on the next run, and so transform twice. For a folder,
    /// give any file that will be in it.
    pub fn refuse_target(&self, target: &Path) -> Result<()> {
        match &self.origin {
            Origin::Pattern(pattern) if pattern.would_match(target) => {
                Err(Error::usage("the target matches the source's pattern, so it would be read as a source")
                    .with_cure("write it to another folder")
                    .at(target.display()))
            }
            _ => Ok(()),
        }
    }

    fn path(&self) -> &Path {
        match &self.origin {
            Origin::File(path) => path,
            Origin::Pattern(pattern) => pattern.path(),
        }
    }

    fn datasets(&self) -> Vec<PathBuf> {
        match &self.origin {
            Origin::File(path) => vec![path.clone()],
            Origin::Pattern(pattern) => pattern.matches(),
        }
    }

    /// A lone file keeps its habits when each day's has another name.
    fn name_of(&self, dataset: &Path) -> String {
        match &self.origin {
            Origin::File(_) => String::new(),
            Origin::Pattern(pattern) => pattern.name_of(dataset),
        }
    }

    fn stamp_of(&self, datasets: &[PathBuf]) -> Stamp {
        Stamp::take(datasets.iter().flat_map(|path| self.format.parts(path)).chain(self.linked.iter().cloned()))
    }

    fn has_changed(&self) -> bool {
        self.stamp_of(&self.datasets()) != self.stamp
    }

    fn changed(&self) -> Error {
        Error::unavailable("it changed while it was being read")
            .with_cure("run the command again once the file is written")
            .at(self.path().display())
    }

    /// Damage found in a file that is being written is no damage: the next run may succeed.
    fn explain(&self, error: Error) -> Error {
        if self.has_changed() { self.changed() } else { error }
    }

    fn snapshot(&mut self) -> Result<&mut Union> {
        self.snapshot.as_mut().map(|(union, _)| union).ok_or_else(outside_snapshot)
    }

    fn open_all(&self, datasets: &[PathBuf]) -> Result<Union> {
        let mut union = Union::new(self.options.coordinates.clone());
        let name = match &self.origin {
            Origin::Pattern(pattern) if datasets.is_empty() => {
                return Err(Error::data("no file matches it").with_cure("check the path").at(pattern.path().display()));
            }
            Origin::Pattern(pattern) => Some(pattern.table_name()).filter(|_| !self.format.info().holds_many_tables),
            Origin::File(_) => None,
        };
        for path in datasets {
            path.metadata().at(path.display())?;
            let options = recall(&self.options, &self.habits[self.name_of(path)]);
            let reader = self.format.open(path, &options).at(path.display())?;
            union.add(path.display().to_string(), reader, name.as_deref())?;
        }
        Ok(union)
    }
}

impl Store for FileSource {
    fn identity(&mut self, _table: &str) -> Result<String> {
        Ok(file_identity(self.path()))
    }

    fn describe(&mut self, table: &str) -> Result<Option<Table>> {
        self.snapshot()?.describe(table).map_err(|error| self.explain(error))
    }

    fn scan(&mut self, table: &Table, sink: Sink<Batch>) -> Result<()> {
        self.snapshot()?.scan(table, sink).map_err(|error| self.explain(error))
    }
}

impl Source for FileSource {
    fn begin(&mut self) -> Result<()> {
        (self.snapshot, self.linked) = Default::default();
        let deadline = Instant::now() + PATIENCE;
        while Instant::now() < deadline {
            let datasets = self.datasets();
            self.stamp = self.stamp_of(&datasets);
            std::thread::sleep(QUIET.saturating_sub(self.stamp.age()));
            if self.has_changed() {
                continue;
            }
            let union = self.open_all(&datasets);
            if !self.has_changed() {
                let union = union?;
                self.linked = union.linked_files();
                self.stamp.include(Stamp::take(self.linked.iter().cloned()));
                self.snapshot = Some((union, datasets));
                return Ok(());
            }
        }
        Err(self.changed())
    }

    fn end(&mut self) -> Result<()> {
        let Some((union, datasets)) = self.snapshot.take() else { return Ok(()) };
        let learned = datasets.iter().zip(union.habits()).filter(|(_, habits)| *habits != Habits::default());
        self.habits = learned.map(|(path, habits)| (self.name_of(path), serde_json::json!(habits))).collect();
        // A file that joins a pattern meanwhile is for the next run.
        if self.stamp.is_part_of(&self.stamp_of(&self.datasets())) { Ok(()) } else { Err(self.changed()) }
    }

    fn habits(&mut self) -> Option<&mut Json> {
        Some(&mut self.habits)
    }

    fn tables(&mut self) -> Result<Vec<String>> {
        Ok(self.snapshot()?.names())
    }

    fn left_behind(&mut self) -> Result<Vec<String>> {
        self.snapshot()?.notes()
    }

    fn waiting_editors(&self) -> Option<datumsync_connector::Probe> {
        None
    }

    fn wait(&mut self, timeout: Duration) -> Result<bool> {
        let start = Instant::now();
        while !self.has_changed() {
            let Some(rest) = timeout.checked_sub(start.elapsed()) else { return Ok(false) };
            std::thread::sleep(rest.min(POLL));
        }
        Ok(true)
    }

    fn capture(&mut self) -> Result<&mut dyn Capture> {
        Err(cannot_capture().at(self.path().display()))
    }
}

/// The options for a file whose habits the last sync stored.
fn recall(options: &Options, stored: &Json) -> Options {
    Options { habits: Habits::deserialize(stored).unwrap_or_default(), ..options.clone() }
}

fn outside_snapshot() -> Error {
    Error::system("the source is read outside a snapshot")
}

fn cannot_capture() -> Error {
    Error::usage("a file cannot record its changes")
        .with_cure("set `capture = \"diff\"`, which needs nothing in the source")
}
