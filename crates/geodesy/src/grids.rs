//! PROJ pipelines as steps, and the grid and triangulation files that they read.

use std::path::{Path, PathBuf};

use datumsync_error::{At, Error, Result};
use sha2::{Digest, Sha256};

use crate::chain::{Direction, Nature, Point, Step, each};
use crate::proj::{Pipeline, with_database};

/// The options by which a PROJ operator names files.
const FILE_OPTIONS: [&str; 7] = ["grids", "xy_grids", "z_grids", "nadgrids", "geoidgrids", "file", "model"];

/// Finds files in the user's folder first, then where PROJ keeps its own.
pub(crate) struct Shelf<'a>(pub Option<&'a Path>);

impl Shelf<'_> {
    pub fn find(&self, name: &str) -> Option<PathBuf> {
        let (user, data, old_name) =
            with_database(|database| (database.user_folder(), database.data_folder(), database.grid_path(name)));
        let from_environment =
            std::env::var_os("PROJ_DATA").or_else(|| std::env::var_os("PROJ_LIB")).unwrap_or_default();
        let folders = self.0.map(Path::to_owned).into_iter().chain([PathBuf::new()]).chain(user);
        let folders = folders.chain(std::env::split_paths(&from_environment)).chain(data);
        let path = folders.map(|folder| folder.join(name)).chain(old_name).find(|path| path.is_file())?;
        std::path::absolute(path).ok()
    }

    /// The first file that a definition needs and that is nowhere to be found.
    pub fn missing<'d>(&self, definition: &'d str) -> Option<&'d str> {
        let names = words(definition).filter_map(file_option).flat_map(|(_, names)| names.split(','));
        names.into_iter().find(|name| !name.starts_with('@') && *name != "null" && self.find(name).is_none())
    }

    /// Opens a pipeline with its files. The fingerprint gets their contents and not their paths, so they may move.
    pub fn open(&self, definition: &str, fingerprint: &mut Vec<u8>) -> Result<ProjStep> {
        if let Some(name) = self.missing(definition) {
            return Err(Error::parameters(format!("the file {name} was not found"))
                .with_cure("check its name, and give its folder as `grids`"));
        }
        let (mut located, mut has_files) = (Vec::new(), false);
        for word in words(definition) {
            let Some((option, names)) = file_option(word) else {
                fingerprint.extend(word.bytes().chain([b' ']));
                located.push(word.to_owned());
                continue;
            };
            let mut paths = Vec::new();
            for name in names.split(',') {
                let Some(path) = self.find(name.trim_start_matches('@')) else {
                    paths.push(name.to_owned());
                    continue;
                };
                fingerprint.extend(Sha256::digest(std::fs::read(&path).at(path.display())?));
                paths.push(path.display().to_string());
            }
            has_files = true;
            located.push(format!("+{option}={}", quoted(&paths.join(","))));
        }
        let pipeline = Pipeline::new(&located.join(" ")).ok_or_else(|| match has_files {
            true => Error::parameters("PROJ cannot read the operation or its file")
                .with_cure("check that the file is whole and of the right format, and that its path has no comma"),
            false => {
                Error::parameters("PROJ cannot read the operation").with_cure("try the pipeline with PROJ's `cct`")
            }
        })?;
        let uses_height = ["cart", "molodensky", "towgs84", "topocentric"].iter().any(|word| definition.contains(word));
        let nature = Nature { analytic: !has_files && pipeline.is_smooth(), uses_height, ..Nature::SMOOTH };
        Ok(ProjStep { pipeline, nature, scale: 1.0 })
    }
}

/// A path as the value of a PROJ option.
pub(crate) fn quoted(path: &str) -> String {
    if path.contains(char::is_whitespace) { format!("\"{path}\"") } else { path.to_owned() }
}

fn words(definition: &str) -> impl Iterator<Item = &str> {
    let mut in_quotes = false;
    let is_gap = move |letter: char| {
        in_quotes ^= letter == '"';
        letter.is_whitespace() && !in_quotes
    };
    definition.split(is_gap).filter(|word| !word.is_empty())
}

fn file_option(word: &str) -> Option<(&str, &str)> {
    let (option, names) = word.trim_start_matches('+').split_once('=')?;
    FILE_OPTIONS.contains(&option).then(|| (option, names.trim_matches('"')))
}

pub(crate) struct ProjStep {
    pipeline: Pipeline,
    nature: Nature,
    /// The pipeline's units in one of the chain's.
    scale: f64,
}

impl ProjStep {
    /// For a pipeline between longitudes and latitudes in the middle of a chain.
    pub fn in_radians(self) -> ProjStep {
        ProjStep { scale: 1f64.to_degrees(), ..self }
    }
}

impl Step for ProjStep {
    fn run(&self, direction: Direction, points: &mut [Point]) {
        each(points, |[east, north, height]| Ok([east * self.scale, north * self.scale, height]));
        self.pipeline.run(direction, points);
        each(points, |[east, north, height]| Ok([east / self.scale, north / self.scale, height]));
    }

    fn nature(&self) -> Nature {
        self.nature
    }
}
