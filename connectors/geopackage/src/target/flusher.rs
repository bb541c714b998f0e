//! Keeps the disk writing while rows are still being made, so that little is left for the final flush.

use std::fs::File;
use std::io;
use std::path::PathBuf;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::thread::{self, JoinHandle};
use std::time::Duration;

const EVERY: Duration = Duration::from_millis(40);

/// Its thread ends when it is dropped.
pub struct Flusher {
    stop: mpsc::Sender<()>,
    thread: JoinHandle<io::Result<()>>,
}

impl Flusher {
    pub fn of_file(file: File) -> io::Result<Flusher> {
        Flusher::start(move |stopped| {
            loop {
                match stopped.recv_timeout(EVERY) {
                    Err(RecvTimeoutError::Timeout) => file.sync_data()?,
                    Err(RecvTimeoutError::Disconnected) => return Ok(()),
                    Ok(()) => return file.sync_all(),
                }
            }
        })
    }

    /// For a journal, which SQLite creates and flushes itself, and on which it holds no lock.
    pub fn of_journal(path: PathBuf) -> io::Result<Flusher> {
        Flusher::start(move |stopped| {
            // While it is open here, the commit does not wait for its space to be freed.
            let mut journal = None;
            while stopped.recv_timeout(EVERY) == Err(RecvTimeoutError::Timeout) {
                journal = journal.or_else(|| File::open(&path).ok());
                journal.as_ref().map_or(Ok(()), File::sync_data)?;
            }
            Ok(())
        })
    }

    fn start(work: impl FnOnce(Receiver<()>) -> io::Result<()> + Send + 'static) -> io::Result<Flusher> {
        let (stop, stopped) = mpsc::channel();
        Ok(Flusher { stop, thread: thread::Builder::new().name("flush".to_owned()).spawn(|| work(stopped))? })
    }

    /// Returns once all of the file is on disk.
    pub fn finish(self) -> io::Result<()> {
        // A thread that is gone has an error to report.
        let _ = self.stop.send(());
        self.thread.join().unwrap_or_else(|_| Err(io::Error::other("the file could not be flushed")))
    }
}
