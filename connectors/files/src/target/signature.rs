//! Tells whether a dataset is still the one that was written.

use std::io;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use datumsync_connector::{At, Result};
use serde::{Deserialize, Serialize};

use super::moves::within;
use crate::stamp::{files_in, hash_of};

#[derive(Serialize, Deserialize)]
pub struct Signature(Vec<Part>);

#[derive(Serialize, Deserialize)]
struct Part {
    name: PathBuf,
    length: u64,
    modified: Option<SystemTime>,
    hash: String,
}

impl Signature {
    /// Of everything in a folder. Renaming the files keeps it.
    pub fn take(folder: &Path) -> Result<Signature> {
        let part = |path: &Path| {
            let metadata = path.metadata()?;
            let (length, modified) = (metadata.len(), metadata.modified().ok());
            io::Result::Ok(Part { name: within(folder, path), length, modified, hash: hash_of(path)? })
        };
        files_in([folder.to_owned()]).iter().map(|path| part(path).at(path.display())).collect::<Result<_>>().map(Self)
    }

    /// Unless it is `thorough`, a file whose length and time are unchanged is not read.
    pub fn holds(&self, root: &Path, thorough: bool) -> bool {
        self.0.iter().all(|part| {
            let path = root.join(&part.name);
            path.metadata().is_ok_and(|metadata| {
                let looks_same = !thorough && part.modified.is_some() && metadata.modified().ok() == part.modified;
                metadata.len() == part.length && (looks_same || hash_of(&path).is_ok_and(|hash| hash == part.hash))
            })
        })
    }
}
