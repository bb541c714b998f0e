//! Turns a pipeline into what the engine runs.

use datumsync_connector::{At, Error, Result};
use datumsync_engine::{Control, Engine, Job};
use globset::{GlobBuilder, GlobSet};

use crate::Pipeline;
use crate::stores::{open_source_for, open_target, target_geometries};
use crate::transform::Authority;

/// Whether a run remembers anything in its target.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Purpose {
    Convert,
    Sync,
}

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
            variables: self.variables.clone(),
            hooks: None,
            transform: None,
            hash_key: None,
            mode: self.target.mode,
            if_exists: self.target.if_exists,
            on_error: self.target.on_error,
            geometries: target_geometries(self),
        })
    }

    /// Gives `work` an engine. The parameters are in hand before the source or the target is opened.
    pub(crate) fn run<T>(
        &self,
        purpose: Purpose,
        control: &Control,
        work: impl FnOnce(&mut Engine, &Authority) -> Result<T>,
    ) -> Result<T> {
        let job = Job { hooks: self.hooks(control)?, ..self.bare_job()? };
        let resolved =
            self.transform.as_ref().map(|settings| settings.or_labelling().resolve(&self.name)).transpose()?;
        let (transform, authority) = resolved.map(|each| (Some(each.transform), each.authority)).unwrap_or_default();
        let mut engine = self.open(Job { transform, hash_key: authority.hash_key(), ..job }, purpose, control)?;
        authority.audit(work(&mut engine, &authority))
    }

    /// An engine that can list pending changes. Hashes made with secret parameters need those parameters again.
    pub(crate) fn inspector(&self, control: &Control) -> Result<Engine> {
        let compares = self.source.capture.compares_hashes();
        let is_secret = |settings: &&crate::TransformSettings| settings.parameters.iter().any(|each| each.is_secret());
        let settings = self.transform.as_ref().filter(|settings| compares && is_secret(settings));
        let authority = settings.map(|settings| settings.ask(&self.name)).transpose()?.unwrap_or_default();
        self.open(Job { hash_key: authority.hash_key(), ..self.bare_job()? }, Purpose::Sync, control)
    }

    pub(crate) fn open(&self, job: Job, purpose: Purpose, control: &Control) -> Result<Engine> {
        Ok(Engine::new(job, open_source_for(self, purpose)?, open_target(self, purpose)?, control.clone()))
    }
}
