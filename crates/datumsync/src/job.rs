//! Turns settings into what the engine runs.

use std::path::Path;

use datumsync_connector::{At, Error, Result};
use datumsync_engine::{Control, Engine, Job, Transform};
use datumsync_geodesy::{Crs, Document, Request};
use globset::{GlobBuilder, GlobSet};

use crate::address::{open_source, open_target};
use crate::pipeline::{names_a_crs_file, read_text};
use crate::{Pipeline, TransformSettings};

impl Pipeline {
    /// The job without its transformation, for commands that move no coordinate.
    pub(crate) fn bare_job(&self) -> Result<Job> {
        let globs = self.source.exclude.iter().map(|glob| GlobBuilder::new(glob).case_insensitive(true).build());
        let exclude =
            globs.collect::<Result<Vec<_>, _>>().and_then(GlobSet::new).map_err(Error::usage).at("exclude")?;
        Ok(Job {
            name: self.name.clone(),
            capture: self.source.capture,
            tables: self.tables.clone(),
            exclude,
            default_rule: self.default_rule.clone(),
            transform: None,
            hash_key: None,
            mode: self.target.mode,
            if_exists: self.target.if_exists,
            on_error: self.target.on_error,
        })
    }

    /// The parameters are in hand before the source or the target is opened.
    pub(crate) fn engine(&self, control: &Control) -> Result<Engine> {
        let transform = self.transform.as_ref().map(TransformSettings::resolve).transpose()?;
        self.open(Job { transform, ..self.bare_job()? }, control)
    }

    pub(crate) fn open(&self, job: Job, control: &Control) -> Result<Engine> {
        Ok(Engine::new(job, open_source(&self.source)?, open_target(&self.target)?, control.clone()))
    }
}

impl TransformSettings {
    pub(crate) fn resolve(&self) -> Result<Transform> {
        let document = self.parameters.as_ref().map(|parameters| read_document(&parameters.file)).transpose()?;
        let request = Request {
            from: self.from.as_deref().map(parse_crs).transpose().at("from")?,
            to: self.to.as_deref().map(parse_crs).transpose().at("to")?,
            document,
            model: self.model.clone(),
            inverse: self.inverse,
            operation: self.operation.clone(),
            grids: self.grids.clone(),
            heights: self.heights,
            ..Request::default()
        };
        Ok(Transform { request, override_crs: self.override_crs })
    }
}

fn parse_crs(text: &str) -> Result<Crs> {
    if names_a_crs_file(text) { Crs::parse(&read_text(Path::new(text))?).at(text) } else { Crs::parse(text) }
}

fn read_document(path: &Path) -> Result<Document> {
    let unusable = |error: Error| Error::parameters(error.message()).with_cure(error.cure().unwrap_or_default());
    Document::parse(read_text(path).map_err(unusable)?.as_bytes()).at(path.display())
}
