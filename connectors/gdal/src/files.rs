//! Notices when any of a dataset's files changes.

use std::collections::BTreeMap;
use std::fs::{self, Metadata};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant, SystemTime};

/// Extensions of files that make one dataset together. Other files of the same stem, such as the target, do not count.
const FAMILIES: [&[&str]; 7] = [
    &["shp", "shx", "dbf", "prj", "cpg"],
    &["tab", "dat", "map", "id"],
    &["mif", "mid"],
    &["csv", "csvt", "prj"],
    &["gml", "gfs", "xsd"],
    &["gdbtable", "gdbtablx"],
    &["fgb"],
];

/// Longer than a tick of the clock that stamps files, so that a later write always gets a later stamp.
const QUIET: Duration = Duration::from_millis(50);

/// How long to wait for a writer to finish before reading anyway.
const PATIENCE: Duration = Duration::from_secs(2);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Stat {
    length: u64,
    modified: Option<SystemTime>,
    /// Inode and its change time, which give away a replacement that keeps the length and the modification time.
    inode: (u64, i64, i64),
}

impl Stat {
    fn of(path: &Path) -> Option<Stat> {
        let metadata = fs::metadata(path).ok().filter(Metadata::is_file)?;
        #[cfg(unix)]
        let inode = {
            use std::os::unix::fs::MetadataExt;
            (metadata.ino(), metadata.ctime(), metadata.ctime_nsec())
        };
        #[cfg(not(unix))]
        let inode = (0, 0, 0);
        Some(Stat { length: metadata.len(), modified: metadata.modified().ok(), inode })
    }
}

/// The state of a dataset's files at one moment.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Stamp {
    path: PathBuf,
    files: BTreeMap<PathBuf, Stat>,
}

impl Stamp {
    pub fn take(path: &Path) -> Stamp {
        let mut stamp = Stamp { path: path.to_owned(), files: BTreeMap::new() };
        stamp.include(parts(path));
        stamp
    }

    /// Takes a stamp once nothing has been written for a moment.
    pub fn when_quiet(path: &Path) -> Stamp {
        let deadline = Instant::now() + PATIENCE;
        loop {
            let stamp = Stamp::take(path);
            let age = stamp.files.values().filter_map(|stat| stat.modified?.elapsed().ok()).min();
            match age.and_then(|age| QUIET.checked_sub(age)) {
                Some(rest) if Instant::now() < deadline => std::thread::sleep(rest),
                _ => return stamp,
            }
        }
    }

    /// Adds files that turn out to belong to the dataset.
    pub fn include(&mut self, files: impl IntoIterator<Item = PathBuf>) {
        for file in files {
            if let Some(stat) = Stat::of(&file) {
                self.files.entry(file).or_insert(stat);
            }
        }
    }

    pub fn is_current(&self) -> bool {
        let mut now = Stamp::take(&self.path);
        now.include(self.files.keys().cloned());
        now == *self
    }
}

fn family(path: &Path) -> Option<&'static [&'static str]> {
    let extension = path.extension()?.to_str()?.to_ascii_lowercase();
    FAMILIES.into_iter().find(|family| family.contains(&extension.as_str()))
}

/// The files that may be part of the dataset, whether or not they exist.
fn parts(path: &Path) -> Vec<PathBuf> {
    if let Ok(entries) = fs::read_dir(path) {
        return entries.flatten().map(|entry| entry.path()).filter(|file| family(file).is_some()).collect();
    }
    let extensions = family(path).unwrap_or_default().iter();
    let spellings = extensions.flat_map(|extension| [extension.to_string(), extension.to_ascii_uppercase()]);
    let mut log = path.as_os_str().to_owned();
    log.push("-wal");
    // SQLite's log is empty until something is committed to it, and a reader may create it.
    let log = Some(PathBuf::from(log)).filter(|log| Stat::of(log).is_some_and(|stat| stat.length > 0));
    spellings.map(|extension| path.with_extension(extension)).chain([path.to_owned()]).chain(log).collect()
}
