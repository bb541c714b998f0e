//! Copies files as they are.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;

/// Whether `copy` has all that `original` has, byte for byte.
pub fn is_same(original: &Path, copy: &Path) -> io::Result<bool> {
    if original.is_dir() {
        let same =
            |entry: io::Result<fs::DirEntry>| entry.and_then(|it| is_same(&it.path(), &copy.join(it.file_name())));
        return fs::read_dir(original)?.map(same).find(|same| !matches!(same, Ok(true))).unwrap_or(Ok(true));
    }
    if !copy.is_file() || copy.metadata()?.len() != original.metadata()?.len() {
        return Ok(false);
    }
    let (mut ours, mut theirs) = (BufReader::with_capacity(256 << 10, File::open(original)?), File::open(copy)?);
    let mut other = Vec::new();
    while let bytes @ [_, ..] = ours.fill_buf()? {
        other.resize(bytes.len(), 0);
        theirs.read_exact(&mut other)?;
        if bytes != other {
            return Ok(false);
        }
        ours.consume(other.len());
    }
    Ok(true)
}

/// The copy appears whole or not at all.
pub fn replace(original: &Path, copy: &Path) -> io::Result<()> {
    let folder = copy.parent().unwrap_or(Path::new("."));
    fs::create_dir_all(folder)?;
    let stage = tempfile::Builder::new().prefix(".").suffix(".partial").tempdir_in(folder)?;
    let staged = stage.path().join("new");
    duplicate(original, &staged)?;
    if copy.is_dir() && staged.is_dir() {
        fs::rename(copy, stage.path().join("old"))?;
    }
    fs::rename(staged, copy)
}

fn duplicate(original: &Path, copy: &Path) -> io::Result<()> {
    if original.is_dir() {
        fs::create_dir(copy)?;
        return fs::read_dir(original)?
            .try_for_each(|entry| entry.and_then(|it| duplicate(&it.path(), &copy.join(it.file_name()))));
    }
    let (mut from, mut to) = (File::open(original)?, File::create(copy)?);
    io::copy(&mut from, &mut to)?;
    let metadata = from.metadata()?;
    // Some network shares have neither to set.
    let _ = metadata.modified().and_then(|time| to.set_modified(time)).and(to.set_permissions(metadata.permissions()));
    to.sync_all()
}
