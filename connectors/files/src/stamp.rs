//! Notices when files change.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::time::Duration;

use datumsync_platform::FileState;
use twox_hash::XxHash3_128;

/// The state of some files at one moment.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Stamp(BTreeMap<PathBuf, FileState>);

impl Stamp {
    pub fn take(parts: impl IntoIterator<Item = PathBuf>) -> Stamp {
        let stat = |path: PathBuf| fs::metadata(&path).ok().map(|file| (path, FileState::of(&file)));
        Stamp(files_in(parts).into_iter().filter_map(stat).collect())
    }

    /// Adds the files of a `later` stamp that this one lacks.
    pub fn include(&mut self, mut later: Stamp) {
        later.0.append(&mut self.0);
        *self = later;
    }

    /// Whether `later` has each of these files unchanged.
    pub fn is_part_of(&self, later: &Stamp) -> bool {
        self.0.iter().all(|(path, stat)| later.0.get(path) == Some(stat))
    }

    /// The time since the last write to any of the files.
    pub fn age(&self) -> Duration {
        self.0.values().filter_map(|stat| stat.modified?.elapsed().ok()).min().unwrap_or(Duration::MAX)
    }
}

/// The parts that exist, with each folder replaced by the files in it, in order.
pub(crate) fn files_in(parts: impl IntoIterator<Item = PathBuf>) -> Vec<PathBuf> {
    fn gather(path: PathBuf, files: &mut Vec<PathBuf>) {
        if path.is_dir() {
            let is_linked_folder = |entry: &PathBuf| entry.is_symlink() && entry.is_dir();
            entries(&path).filter(|entry| !is_linked_folder(entry)).for_each(|entry| gather(entry, files));
        } else if path.exists() {
            files.push(path);
        }
    }
    let mut files = Vec::new();
    parts.into_iter().for_each(|part| gather(part, &mut files));
    files.sort();
    files.dedup();
    files
}

pub(crate) fn entries(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path())
}

pub(crate) fn hash_of(path: &Path) -> io::Result<String> {
    let mut file = BufReader::with_capacity(256 << 10, File::open(path)?);
    let mut hasher = XxHash3_128::new();
    while let bytes @ [_, ..] = file.fill_buf()? {
        hasher.write(bytes);
        let length = bytes.len();
        file.consume(length);
    }
    Ok(format!("{:032x}", hasher.finish_128()))
}
