//! Reads zip archives, within limits on what they unpack to.

use std::fs::File;
use std::io::{BufReader, Read, Write};
use std::path::Path;

use datumsync_connector::{At, Error, Result};
use zip::ZipArchive;

use crate::guess_from_pieces;

const MAX_ENTRIES: usize = 20_000;
const MAX_UNPACKED_BYTES: u64 = 16 << 30;

/// A table of blank fields packs about 300 to 1, so small archives are not held to a ratio.
const MAX_RATIO: u64 = 500;
const SMALL_BYTES: u64 = 256 << 20;

pub struct Archive {
    zip: ZipArchive<BufReader<File>>,
    most_bytes: u64,
}

pub struct Entry {
    index: usize,
    /// Its path, with `/` between the steps. Never a safe name for a file.
    pub name: String,
    bytes: u64,
}

impl Archive {
    /// The archive and its files, less those that macOS adds.
    pub fn open(path: &Path) -> Result<(Archive, Vec<Entry>)> {
        let mut zip = ZipArchive::new(BufReader::new(File::open(path)?)).map_err(Archive::unreadable)?;
        if zip.len() > MAX_ENTRIES {
            return Err(too_large("the archive has more than the limit of 20,000 files"));
        }
        let indexes = 0..zip.len();
        let raw = |index| zip.by_index_raw(index).map(|entry| (entry.name_raw().to_vec(), entry.size()));
        let raw: Vec<_> = indexes.map(raw).collect::<Result<_, _>>().map_err(Archive::unreadable)?;
        // Windows names the files in its own code page, and does not say which.
        let encoding = guess_from_pieces(raw.iter().map(|(name, _)| name.as_slice()));
        let entries = raw.iter().enumerate().map(|(index, (name, bytes))| Entry {
            index,
            name: encoding.decode(name).0.replace('\\', "/"),
            bytes: *bytes,
        });
        let is_file = |entry: &Entry| !entry.name.ends_with('/') && !entry.name.starts_with("__MACOSX/");
        let most_bytes = path.metadata()?.len().saturating_mul(MAX_RATIO).clamp(SMALL_BYTES, MAX_UNPACKED_BYTES);
        Ok((Archive { zip, most_bytes }, entries.filter(is_file).collect()))
    }

    pub fn unreadable(cause: impl std::fmt::Display) -> Error {
        Error::data(format!("the archive cannot be read: {cause}")).with_cure("copy it again, or unpack it yourself")
    }

    /// To be asked about all the entries that may be unpacked, before the first one is.
    pub fn check_size<'a>(&self, entries: impl IntoIterator<Item = &'a Entry>) -> Result<()> {
        if entries.into_iter().fold(0, |sum, entry| entry.bytes.saturating_add(sum)) > self.most_bytes {
            return Err(too_large("the archive unpacks to more than the limit of 16 GB, or of 500 times its size"));
        }
        Ok(())
    }

    pub fn unpack(&mut self, entry: &Entry, path: &Path) -> Result<()> {
        self.copy(entry, path).at(&entry.name)
    }

    /// The limits were checked against what the archive says of itself, so it is held to its word.
    fn copy(&mut self, entry: &Entry, path: &Path) -> Result<()> {
        // Only a read past its end has the checksum tested.
        let mut packed = self.zip.by_index(entry.index).map_err(Archive::unreadable)?.take(entry.bytes + 1);
        let (mut file, mut buffer, mut bytes) = (File::create(path).at("a temporary file")?, vec![0; 256 << 10], 0);
        while let length @ 1.. = packed.read(&mut buffer).map_err(Archive::unreadable)? {
            file.write_all(&buffer[..length]).at("a temporary file")?;
            bytes += length as u64;
        }
        if bytes == entry.bytes { Ok(()) } else { Err(Archive::unreadable("a file in it is not as long as it says")) }
    }
}

impl Entry {
    /// Its path without the extension, if that is one of these, and the extension.
    pub fn split(&self, extensions: &[&'static str]) -> Option<(&str, &'static str)> {
        extensions.iter().find_map(|&extension| {
            let (stem, own) = self.name.split_at_checked(self.name.len().checked_sub(extension.len())?)?;
            Some((stem.strip_suffix('.').filter(|_| own.eq_ignore_ascii_case(extension))?, extension))
        })
    }
}

fn too_large(cause: &str) -> Error {
    Error::data(cause).with_cure("if you trust the archive, unpack it yourself and convert what it holds")
}
