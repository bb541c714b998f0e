//! Which files a sync has written. Each dataset's rows have their own state, in or beside it.

use std::collections::{BTreeMap, HashSet};
use std::fs;
use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};

use datumsync_connector::{At, Error, Result};
use datumsync_engine::{FileReport, FileResult, Mode};
use serde::{Deserialize, Serialize};

use super::Tree;
use super::inventory::Entry;

const FORMAT: u32 = 1;

#[derive(Default, Serialize, Deserialize)]
pub struct Manifest {
    format: u32,
    /// For each file of the source, its place in the target.
    #[serde(default)]
    outputs: BTreeMap<String, String>,
}

fn path_in(target: &Path) -> PathBuf {
    target.join(".datumsync").join("folder.json")
}

impl Manifest {
    pub fn load(target: &Path) -> Result<Manifest> {
        let path = path_in(target);
        let manifest = match fs::read(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Manifest::default()),
            bytes => serde_json::from_slice::<Manifest>(&bytes.at(path.display())?),
        };
        match manifest {
            Ok(manifest) if manifest.format <= FORMAT => Ok(manifest),
            Ok(_) => Err(Error::data("it was written by a newer datumsync").with_cure("upgrade datumsync")),
            Err(_) => Err(Error::data("it is damaged").with_cure("remove it; the next sync writes it anew")),
        }
        .at(path.display())
    }

    pub fn owns(&self, entry: &Entry) -> bool {
        self.outputs.contains_key(&entry.name)
    }

    /// Nothing is deleted for a file's absence, which may be a share that is not mounted.
    pub fn orphans(&self, tree: Tree, entries: &[Entry]) -> Vec<FileReport> {
        let present: HashSet<&str> = entries.iter().map(|entry| entry.name.as_str()).collect();
        let is_left = |(name, output): &(&String, &String)| {
            !present.contains(name.as_str()) && !tree.source.join(name).exists() && tree.target.join(output).exists()
        };
        let reason = "the source no longer has it; restore it, delete its copy, or set `mode = \"upsert\"`";
        let report = |(name, _): (&String, _)| FileReport {
            path: name.clone(),
            result: FileResult::Orphaned,
            reason: Some(reason.to_owned()),
        };
        self.outputs.iter().filter(|_| tree.pipeline.target.mode != Mode::Upsert).filter(is_left).map(report).collect()
    }

    pub fn save<'a>(&mut self, target: &Path, written: impl Iterator<Item = (&'a String, &'a PathBuf)>) -> Result<()> {
        let before = self.outputs.clone();
        self.outputs.extend(written.map(|(name, output)| (name.clone(), output.to_string_lossy().into_owned())));
        if self.outputs == before {
            return Ok(());
        }
        self.format = FORMAT;
        let path = path_in(target);
        let folder = path.parent().unwrap_or(target);
        let write = || {
            fs::create_dir_all(folder)?;
            let staged = folder.join(format!("folder-{}.new", std::process::id()));
            let mut file = fs::File::create(&staged)?;
            file.write_all(&serde_json::to_vec(self)?)?;
            file.sync_all().and_then(|()| fs::rename(staged, &path))
        };
        write().at(path.display())
    }
}
