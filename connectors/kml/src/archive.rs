//! A KMZ file is a zip archive. Its main document may be no more than links to the others, so all are read.

use std::fs::File;
use std::io::{self, BufReader, Read};
use std::path::Path;

use datumsync_connector::{At, Error, Result};
use datumsync_files::Scratch;
use datumsync_files::xml::damaged;
use zip::ZipArchive;

/// KML shrinks 5 to 50 times. Only a large archive is held to the ratio.
const MAX_RATIO: u64 = 500;
const SMALL_BYTES: u64 = 256 << 20;
const MAX_BYTES: u64 = 16 << 30;

/// The content decides, since the two extensions are often mixed up.
pub fn is_archive(path: &Path) -> Result<bool> {
    let mut start = Vec::new();
    File::open(path)?.take(2).read_to_end(&mut start)?;
    Ok(start == b"PK")
}

/// Unpacks one document after another, and visits it with its name.
pub fn each_document(path: &Path, mut visit: impl FnMut(&Path, &str) -> Result<()>) -> Result<()> {
    let unreadable = |cause| damaged(format!("it cannot be read as a zip archive: {cause}"));
    let mut archive = ZipArchive::new(BufReader::new(File::open(path)?)).map_err(unreadable)?;
    let mut room = path.metadata()?.len().saturating_mul(MAX_RATIO).clamp(SMALL_BYTES, MAX_BYTES);
    let mut has_document = false;
    for index in 0..archive.len() {
        let name = String::from_utf8_lossy(archive.by_index_raw(index).map_err(unreadable)?.name_raw()).into_owned();
        if !name.to_ascii_lowercase().ends_with(".kml") || name.starts_with("__MACOSX/") {
            continue;
        }
        let mut entry = archive.by_index(index).map_err(unreadable)?;
        let size = entry.size();
        room = room.checked_sub(size).ok_or_else(|| {
            Error::data("it unpacks to more than the limit of 16 GB, or of 500 times its size")
                .with_cure("unpack it yourself")
        })?;
        let scratch = Scratch::new()?;
        let path = scratch.path().join("doc.kml");
        let mut file = File::create(&path).at("a temporary file")?;
        // Only a read past its end has the checksum tested.
        if io::copy(&mut (&mut entry).take(size + 1), &mut file).at(&name)? != size {
            return Err(damaged("it is not as long as the archive says").at(name));
        }
        visit(&path, &name).at(&name)?;
        has_document = true;
    }
    if has_document { Ok(()) } else { Err(damaged("the archive holds no .kml file")) }
}
