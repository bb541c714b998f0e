//! Where a format's writer puts its bytes.

use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::thread::{self, JoinHandle};

use datumsync_connector::{Error, Result};

/// The disk gets a file in steps of this size while it is written, so that little is left for the final flush.
const FLUSH_BYTES: usize = 16 << 20;

/// Standard output, or a path in an empty folder. Everything written to that folder is part of the dataset.
#[derive(Clone, Debug)]
pub enum Output {
    Path(PathBuf),
    Stdout,
}

impl Output {
    /// For a format that needs a real file, or several.
    pub fn path(&self) -> Result<&Path> {
        match self {
            Output::Path(path) => Ok(path),
            Output::Stdout => {
                Err(Error::usage("this format cannot be written to standard output").with_cure("give a path"))
            }
        }
    }

    /// For a format that writes one file from start to end. The stream is not buffered.
    pub fn stream(&self) -> Result<Box<dyn Write + Send>> {
        Ok(match self {
            Output::Path(path) => Box::new(EagerFile { file: File::create(path)?, unflushed: 0, flushing: None }),
            Output::Stdout => Box::new(Pipe { is_closed: false }),
        })
    }
}

/// Standard output. A reader such as `head` may leave when it has seen enough, and the rest is dropped.
struct Pipe {
    is_closed: bool,
}

impl Pipe {
    fn send(&mut self, action: impl FnOnce(&mut io::Stdout) -> io::Result<()>) -> io::Result<()> {
        if !self.is_closed {
            match action(&mut io::stdout()) {
                Err(error) if error.kind() == io::ErrorKind::BrokenPipe => self.is_closed = true,
                result => return result,
            }
        }
        Ok(())
    }
}

impl Write for Pipe {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.send(|out| out.write_all(bytes)).map(|()| bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.send(Write::flush)
    }
}

struct EagerFile {
    file: File,
    unflushed: usize,
    flushing: Option<JoinHandle<io::Result<()>>>,
}

impl Write for EagerFile {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.unflushed >= FLUSH_BYTES && self.flushing.as_ref().is_none_or(JoinHandle::is_finished) {
            self.flush()?;
            let file = self.file.try_clone()?;
            self.flushing = Some(thread::Builder::new().name("flush".to_owned()).spawn(move || file.sync_data())?);
            self.unflushed = 0;
        }
        let written = self.file.write(bytes)?;
        self.unflushed += written;
        Ok(written)
    }

    /// The system reports a failed write only once, so the background flush's answer must not be lost.
    fn flush(&mut self) -> io::Result<()> {
        let Some(flushing) = self.flushing.take() else { return Ok(()) };
        flushing.join().unwrap_or_else(|_| Err(io::Error::other("flushing the file failed")))
    }
}
