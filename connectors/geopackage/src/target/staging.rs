//! A new file is built under a hidden name, and takes its own only when it is whole and on disk.

use std::ffi::OsString;
use std::fs::{self, File, TryLockError};
use std::io;
use std::path::{Path, PathBuf};
use std::thread;
use std::time::{Duration, Instant};

use datumsync_connector::{At, Error, Result};
use tempfile::TempPath;

use super::flusher::Flusher;
use crate::sqlite::sidecar;

/// How long a run waits for another that is building the same file.
const PATIENCE: Duration = Duration::from_secs(60);
const LOCK_POLL: Duration = Duration::from_millis(10);

pub struct Staging {
    target: PathBuf,
    flusher: Flusher,
    /// Removed when dropped, which happens before the lock is released.
    file: TempPath,
    _lock: Lock,
}

impl Staging {
    /// None if the target exists, perhaps because another run has just finished it.
    pub fn unless_present(target: &Path) -> Result<Option<Staging>> {
        let name = target.display();
        // A link to a file that is not there yet stays a link.
        let target = fs::read_link(target).map_or_else(|_| target.to_owned(), |to| target.with_file_name(to));
        let target = std::path::absolute(target).at(&name)?;
        let [lock_path, path] = ["lock", "new"].map(|role| {
            let parts = [".".as_ref(), target.file_name().unwrap_or_default(), ".datumsync-".as_ref(), role.as_ref()];
            target.with_file_name(parts.into_iter().collect::<OsString>())
        });
        let start = Instant::now();
        let lock = loop {
            if target.exists() && !lock_path.exists() {
                return Ok(None);
            }
            match Lock::try_take(&lock_path) {
                Ok(Some(lock)) => break lock,
                _ if target.exists() => return Ok(None),
                Ok(None) if start.elapsed() < PATIENCE => thread::sleep(LOCK_POLL),
                Ok(None) => return Err(Error::unavailable("another run is still creating the file").at(name)),
                Err(error) => return Err(Error::from(error).at(name)),
            }
        };
        // Whatever is there was left by a run that was killed.
        remove_if_present(&path).at(path.display())?;
        if target.exists() {
            return Ok(None);
        }
        let handle = File::create_new(&path).at(&name)?;
        let file = TempPath::try_from_path(path).at(&name)?;
        Ok(Some(Staging { flusher: Flusher::of_file(handle).at(name)?, target, file, _lock: lock }))
    }

    pub fn path(&self) -> &Path {
        &self.file
    }

    pub fn publish(self) -> Result<()> {
        let name = self.target.display();
        self.flusher.finish().at(&name)?;
        let taken = || Error::unavailable("another program created the file during this run").at(&name);
        if self.target.exists() {
            return Err(taken());
        }
        // The log of a deleted database would be replayed into this one.
        for suffix in ["-wal", "-shm", "-journal"] {
            remove_if_present(&sidecar(&self.target, suffix)).at(&name)?;
        }
        match self.file.persist_noclobber(&self.target) {
            Err(failure) if failure.error.kind() == io::ErrorKind::AlreadyExists => return Err(taken()),
            outcome => outcome.map_err(|failure| failure.error).at(&name)?,
        }
        // Some systems cannot open or flush a folder, and need no such flush.
        match self.target.parent().map(File::open) {
            Some(Ok(folder)) => folder.sync_all().or_else(|error| match error.kind() {
                io::ErrorKind::InvalidInput | io::ErrorKind::Unsupported => Ok(()),
                _ => Err(Error::from(error).at(name)),
            }),
            _ => Ok(()),
        }
    }
}

fn remove_if_present(path: &Path) -> io::Result<()> {
    fs::remove_file(path).or_else(|error| if error.kind() == io::ErrorKind::NotFound { Ok(()) } else { Err(error) })
}

/// A lock that the system releases when its holder dies, on a file that its holder removes.
struct Lock {
    path: PathBuf,
    _file: File,
}

impl Lock {
    fn try_take(path: &Path) -> io::Result<Option<Lock>> {
        let file = File::options().write(true).create(true).truncate(false).open(path)?;
        match file.try_lock() {
            Ok(()) => Ok(is_linked(&file)?.then(|| Lock { path: path.to_owned(), _file: file })),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(error)) => Err(error),
        }
    }
}

/// The last holder may have removed the file between our opening and locking it.
#[cfg(unix)]
fn is_linked(file: &File) -> io::Result<bool> {
    Ok(std::os::unix::fs::MetadataExt::nlink(&file.metadata()?) > 0)
}

#[cfg(not(unix))]
fn is_linked(_: &File) -> io::Result<bool> {
    Ok(true)
}

impl Drop for Lock {
    fn drop(&mut self) {
        // If it stays, the next run removes it.
        let _ = fs::remove_file(&self.path);
    }
}
