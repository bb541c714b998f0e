//! Which files a pipeline has written. Each dataset's rows have their own state, in or beside it.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};

use datumsync_connector::{At, Error, Result, check_format};
use datumsync_engine::{LastChange, Operations};
use datumsync_platform::flush_folder;
use serde::{Deserialize, Serialize};

use super::Tree;
use super::inventory::Entry;
use crate::documents::Record;

const FORMAT: u32 = 1;

/// The extension under which it is written.
const STAGED: &str = "new";

pub const STATE_FOLDER: &str = ".datumsync";

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Manifest {
    format: u32,
    /// For each file of the source, its place in the target.
    pub outputs: BTreeMap<String, PathBuf>,
    pub documents: BTreeMap<String, Record>,
    /// What PROJ chose for the documents.
    pub operations: Operations,
    pub last_change: Option<LastChange>,
    /// Whether the `after` steps have yet to run.
    pub owes_after: bool,
}

/// Each pipeline has its own, so that none removes what another has written.
fn path_of(tree: Tree) -> PathBuf {
    let name = blake3::hash(tree.pipeline.name.as_bytes()).to_hex();
    tree.target.join(STATE_FOLDER).join(format!("folder-{name:.16}.json"))
}

impl Manifest {
    pub fn load(tree: Tree) -> Result<Manifest> {
        Ok(Manifest::read(&path_of(tree))?.unwrap_or_default())
    }

    fn read(path: &Path) -> Result<Option<Manifest>> {
        #[derive(Deserialize)]
        struct Version {
            format: u32,
        }
        let bytes = match fs::read(path) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
            bytes => bytes.at(path.display())?,
        };
        let version = serde_json::from_slice(&bytes).unwrap_or(Version { format: 0 });
        check_format(version.format, FORMAT, "it").at(path.display())?;
        serde_json::from_slice(&bytes).map_err(|_| {
            Error::data("it is damaged")
                .with_cure("remove it, and sync once with `if_exists = \"replace\"`")
                .at(path.display())
        })
    }

    /// Waits for the pipeline's other runs, and clears what a failed one left.
    pub fn lock(tree: Tree) -> Result<File> {
        let path = path_of(tree).with_extension("lock");
        let file = fs::create_dir_all(tree.target.join(STATE_FOLDER)).and_then(|()| File::create(&path));
        let file = file.at(path.display())?;
        // Some network shares have no locks.
        let _ = file.lock();
        let _ = fs::remove_file(path.with_extension(STAGED));
        Ok(file)
    }

    pub fn owns(&self, entry: &Entry) -> bool {
        self.outputs.get(&entry.name).is_some_and(|own| *own == entry.path || entry.output.as_ref() == Ok(own))
    }

    /// Writes it, if `change` changes it.
    pub fn update(&mut self, tree: Tree, change: impl FnOnce(&mut Manifest)) -> Result<()> {
        let before = self.clone();
        change(self);
        // JSON cannot spell such a name.
        self.outputs.retain(|_, output| output.to_str().is_some());
        if *self == before {
            return Ok(());
        }
        self.format = FORMAT;
        let path = path_of(tree);
        let write = || {
            let staged = path.with_extension(STAGED);
            let mut file = File::create(&staged)?;
            file.write_all(&serde_json::to_vec(self)?)?;
            file.sync_all().and_then(|()| fs::rename(staged, &path))?;
            flush_folder(&tree.target.join(STATE_FOLDER))
        };
        write().at(path.display())
    }
}
