//! A KMZ file is a zip archive. Its main document may be no more than links to the others, so all are read.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use datumsync_connector::{At, Result};
use datumsync_files::xml::damaged;
use datumsync_files::{Archive, Scratch};

/// The content decides, since the two extensions are often mixed up.
pub fn is_archive(path: &Path) -> Result<bool> {
    let mut start = Vec::new();
    File::open(path)?.take(2).read_to_end(&mut start)?;
    Ok(start == b"PK")
}

/// Unpacks one document after another, and visits it with its name.
pub fn each_document(path: &Path, mut visit: impl FnMut(&Path, &str) -> Result<()>) -> Result<()> {
    let (mut archive, mut documents) = Archive::open(path)?;
    documents.retain(|entry| entry.split(&["kml"]).is_some());
    if documents.is_empty() {
        return Err(damaged("the archive holds no .kml file"));
    }
    archive.check_size(&documents)?;
    let scratch = Scratch::new()?;
    let path = scratch.path().join("doc.kml");
    documents.iter().try_for_each(|entry| {
        archive.unpack(entry, &path)?;
        visit(&path, &entry.name).at(&entry.name)
    })
}
