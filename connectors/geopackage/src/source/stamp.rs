//! Notices a change to a database from its files' metadata alone, so that waiting takes no lock.

use std::fs::Metadata;
use std::path::Path;
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use crate::sqlite::sidecar;

const POLL: Duration = Duration::from_millis(4);

/// Two writes within one tick of the kernel's clock get the same time.
const TICK: Duration = Duration::from_millis(12);

/// FAT counts time in steps of two seconds. A commit to a `-wal` shows only once it is flushed, which may be as late.
const LONG_DOUBT: Duration = Duration::from_millis(2100);

#[derive(PartialEq)]
struct FileState {
    length: u64,
    modified: Option<SystemTime>,
    /// Catches a replacement that keeps length and time.
    inode: [i64; 3],
}

pub struct Stamp {
    files: [Option<FileState>; 2],
    /// When to look again even if the metadata stays the same, because the file was written just before the stamp.
    doubt_at: Option<Instant>,
}

impl Stamp {
    pub fn take(path: &Path) -> Stamp {
        let files = states(path);
        let doubt_at = files.iter().flatten().filter_map(|file| file.modified).max().and_then(|modified| {
            let age = SystemTime::now().duration_since(modified).unwrap_or_else(|ahead| ahead.duration());
            let is_coarse = modified.duration_since(UNIX_EPOCH).is_ok_and(|time| time.subsec_nanos() % 10_000_000 == 0);
            let doubt = if is_coarse || files[1].is_some() { LONG_DOUBT } else { TICK };
            (age < doubt).then(|| Instant::now() + age.max(TICK))
        });
        Stamp { files, doubt_at }
    }

    pub fn has_changed(&self, path: &Path) -> bool {
        states(path) != self.files
    }

    pub fn wait(&self, path: &Path, timeout: Duration) -> bool {
        let start = Instant::now();
        loop {
            if self.has_changed(path) || self.doubt_at.is_some_and(|at| at <= Instant::now()) {
                return true;
            }
            match timeout.checked_sub(start.elapsed()) {
                Some(left) => std::thread::sleep(left.min(POLL)),
                None => return false,
            }
        }
    }
}

fn states(path: &Path) -> [Option<FileState>; 2] {
    let state = |file: &Metadata, inode| FileState { length: file.len(), modified: file.modified().ok(), inode };
    // Merely reading creates an empty `-wal`, and may touch the inode of one that is there.
    let wal = sidecar(path, "-wal").metadata().ok().filter(|wal| wal.len() > 0);
    [path.metadata().ok().map(|main| state(&main, inode(&main))), wal.map(|wal| state(&wal, [0; 3]))]
}

#[cfg(unix)]
fn inode(metadata: &Metadata) -> [i64; 3] {
    use std::os::unix::fs::MetadataExt;
    [metadata.ino().cast_signed(), metadata.ctime(), metadata.ctime_nsec()]
}

#[cfg(not(unix))]
fn inode(_: &Metadata) -> [i64; 3] {
    [0; 3]
}
