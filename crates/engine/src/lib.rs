//! Moves rows from a source to a target, transformed, and keeps the two in step.
//!
//! Every command takes the same way. `select` finds the tables and their keys, `plan` gives each its transformation
//! and target definition, `strategy` decides what this window has to do with it, `flow` reads, transforms and writes
//! at once, and `window` commits rows and `records` together.

mod cast;
mod compare;
mod control;
mod cut;
mod diff;
mod filter;
mod fingerprint;
mod flow;
#[doc(hidden)]
pub mod fuzz;
mod guard;
mod hooks;
mod inspect;
mod job;
mod past;
mod plan;
mod preview;
mod python;
mod read;
mod records;
mod rejects;
mod report;
mod reprojection;
mod rule;
mod select;
mod shape;
mod strategy;
mod verify;
mod watermark;
mod window;
mod write;

use datumsync_connector::{Access, Position, Result, Source, Target};

pub use cast::TypeName;
pub use control::{Control, Event};
pub use guard::is_mass_deletion;
pub use hooks::Hooks;
pub use job::{
    CaptureMethod, Confine, Geometries, HashKey, IfExists, Job, Mode, OnError, Recopy, SyncOptions, Transform,
};
pub use report::{
    ChangeEntry, Check, FileReport, FileResult, LastChange, Preview, RejectedRow, Report, Status, TableCheck,
    TableReport, TableStatus, TableVerification, Verification,
};
pub use reprojection::{Operations, Reprojection, Reprojections};
pub use rule::{Coordinates, PythonFunction, Share, TableRule};
pub use select::subscription;
pub use shape::LooseRows;
pub use watermark::Interval;

use python::Python;
use read::Snapshot;
use records::Records;

/// One job between one source and one target. It can run any number of windows.
pub struct Engine {
    job: Job,
    source: Box<dyn Source>,
    target: Box<dyn Target>,
    control: Control,
    reprojections: Reprojections,
    python: Python,
    /// What the target has consumed and the source has not been told.
    unacknowledged: Option<Position>,
}

/// The source's snapshot and the target's transaction, with the records as that transaction sees them.
struct Run<'a> {
    job: &'a Job,
    source: Snapshot<'a>,
    target: &'a mut dyn Target,
    control: &'a Control,
    reprojections: &'a mut Reprojections,
    python: &'a mut Python,
    records: Records,
}

impl Engine {
    pub fn new(job: Job, source: Box<dyn Source>, target: Box<dyn Target>, control: Control) -> Self {
        let (reprojections, python) = Default::default();
        Engine { job, source, target, control, reprojections, python, unacknowledged: None }
    }

    /// Returns true as soon as another window may have something to do, or false after `timeout`.
    pub fn wait(&mut self, timeout: std::time::Duration) -> Result<bool> {
        self.source.wait(timeout)
    }

    /// Lets the source purge what the target has committed. A busy source is told the next time.
    pub fn acknowledge(&mut self) -> Result<()> {
        if let Some(position) = &self.unacknowledged
            && self.source.capture()?.acknowledge(&self.job.name, position)?
        {
            self.unacknowledged = None;
        }
        Ok(())
    }

    /// Whatever `work` has not committed is rolled back. A run `afresh` forgets what was learned of the source.
    fn run<T>(&mut self, access: Access, afresh: bool, work: impl FnOnce(&mut Run) -> Result<T>) -> Result<T> {
        // The target's lock comes first: a run that had to wait for it must not write an older snapshot.
        let result = self.target.begin(access).and_then(|()| {
            let mut records = Records::load(self.target.state(), &self.job.name)?;
            if let Some(habits) = self.source.habits() {
                *habits = if afresh { Default::default() } else { records.pipeline.habits.clone() };
            }
            records.tables.values_mut().filter(|_| afresh).for_each(|record| record.python = None);
            work(&mut Run {
                job: &self.job,
                records,
                python: &mut self.python,
                source: Snapshot::begin(self.source.as_mut())?,
                target: self.target.as_mut(),
                control: &self.control,
                reprojections: &mut self.reprojections,
            })
        });
        let rolled_back = self.target.rollback();
        result.and_then(|value| rolled_back.map(|()| value))
    }

    /// Runs `work` without the target's lock. A sync that commits and purges between our look at the target and our
    /// look at the source resembles a restored target, but only once.
    fn look<T>(&mut self, work: impl Fn(&mut Run) -> Result<T>) -> Result<T> {
        match self.run(Access::Read, false, &work) {
            Err(error) if error.kind() == datumsync_connector::Kind::NeedsRecopy => {
                self.run(Access::Read, false, &work)
            }
            result => result,
        }
    }
}
