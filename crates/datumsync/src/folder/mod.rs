//! A folder as a source: mirrored file by file into another folder, or gathered into one dataset.

mod copy;
mod gather;
mod inventory;
mod manifest;
mod merge;
mod rules;
mod session;

use std::collections::HashMap;
use std::path::Path;
use std::time::{Duration, Instant};

use datumsync_connector::{Kind, Result};
use datumsync_engine::{
    Check, Control, FileReport, FileResult, Mode, Recopy, RejectedRow, Report, SyncOptions, Verification,
};
use datumsync_files::Stamp;

use crate::job::Purpose;
use crate::stores::names_a_dataset;
use crate::watch::AUTHORISE_EVERY;
use crate::{Address, Pipeline};
pub(crate) use gather::Gathered;
use inventory::Entry;
use manifest::Manifest;
pub use rules::FileRule;
use session::{Done, Session};

/// How often a watch looks at the folder.
const POLL: Duration = Duration::from_millis(250);

/// Whether a path is a folder of datasets, and not itself one.
pub(crate) fn is_folder(path: &Path) -> bool {
    path.is_dir() && !inventory::is_geodatabase(path)
}

/// A pipeline that mirrors a folder into a folder.
#[derive(Clone, Copy)]
pub(crate) struct Tree<'a> {
    pipeline: &'a Pipeline,
    source: &'a Path,
    target: &'a Path,
}

/// What a watch knows of each file: as it was when it was last looked at, and what came of it.
type Seen = HashMap<String, (Stamp, FileReport)>;

impl<'a> Tree<'a> {
    pub fn of(pipeline: &'a Pipeline) -> Option<Tree<'a>> {
        let (Address::Path(source), Address::Path(target)) = (&pipeline.source.url, &pipeline.target.url) else {
            return None;
        };
        let is_one_place = pipeline.target.mode == Mode::Feed
            || pipeline.target.url.is_standard_output()
            || (names_a_dataset(target) && !is_folder(target));
        (is_folder(source) && !is_one_place).then_some(Tree { pipeline, source, target })
    }

    pub fn convert(self, control: &Control) -> Result<Report> {
        let started = Instant::now();
        let session = Session::start(self, Purpose::Convert, true, control)?;
        let done = session.run(&inventory::take(self)?, &Manifest::default(), |engine, _| engine.convert())?;
        Ok(merge::reports(done, started))
    }

    pub fn check(self, purpose: Purpose, control: &Control) -> Result<Check> {
        let session = Session::start(self, purpose, false, control)?;
        let manifest = if purpose == Purpose::Sync { Manifest::load(self.target)? } else { Manifest::default() };
        let done =
            session.run(&inventory::take(self)?, &manifest, |engine, _| engine.check(purpose == Purpose::Sync))?;
        Ok(merge::checks(done))
    }

    /// With `repair`, whether it may change most of a table.
    pub fn verify(self, repair: Option<bool>, control: &Control) -> Result<Verification> {
        let started = Instant::now();
        let session = Session::start(self, Purpose::Sync, repair.is_some(), control)?;
        let done = session.run(&inventory::take(self)?, &Manifest::load(self.target)?, |engine, _| match repair {
            Some(allow_mass_change) => engine.repair(allow_mass_change),
            None => engine.verify(),
        })?;
        Ok(merge::verifications(done, repair.is_some(), started))
    }

    pub fn rejects(self, control: &Control) -> Result<Vec<RejectedRow>> {
        let session = Session::start(self, Purpose::Sync, false, control)?;
        let done = session.run(&inventory::take(self)?, &Manifest::load(self.target)?, |engine, _| engine.rejects())?;
        let placed =
            |done: Done<Vec<RejectedRow>>| merge::place_rejects(&done.file.path, done.value.unwrap_or_default());
        Ok(done.into_iter().flat_map(placed).collect())
    }

    pub fn sync(self, options: &SyncOptions, control: &Control) -> Result<Report> {
        self.window(&Session::start(self, Purpose::Sync, true, control)?, options, &mut Seen::new())
    }

    /// Syncs the files that are not as they were `seen`.
    fn window(self, session: &Session, options: &SyncOptions, seen: &mut Seen) -> Result<Report> {
        let started = Instant::now();
        let (mut manifest, entries) = (Manifest::load(self.target)?, inventory::take(self)?);
        let orphans = manifest.orphans(self, &entries);
        let (mut changed, mut stamps, mut resting) = (Vec::new(), Vec::new(), Vec::new());
        for entry in entries {
            let stamp = Stamp::take(entry.members.iter().map(|member| self.source.join(member)));
            match seen.get(&entry.name) {
                Some((known, file)) if *known == stamp => resting.push(file.clone()),
                _ => {
                    changed.push(entry);
                    stamps.push(stamp);
                }
            }
        }
        let mut done = session.run(&changed, &manifest, |engine, entry| engine.sync(&narrow(options, entry)))?;
        manifest.save(self.target, done.iter().filter_map(|done| Some((&done.file.path, done.output.as_ref()?))))?;
        for (done, stamp) in done.iter_mut().zip(stamps) {
            let is_idle =
                |report: &Report| report.changed_rows() == 0 && report.tables.iter().all(|table| !table.copied);
            if done.value.as_ref().is_some_and(is_idle) {
                done.file.result = FileResult::Unchanged;
            }
            merge::mark_rejected(&mut done.file, done.value.as_ref().map_or(0, |report| report.rejects.len() as u64));
            let result = if done.file.is_done() { FileResult::Unchanged } else { done.file.result };
            if !done.may_pass {
                seen.insert(done.file.path.clone(), (stamp, FileReport { result, ..done.file.clone() }));
            }
        }
        let mut report = merge::reports(done, started);
        report.files.extend(resting.into_iter().chain(orphans));
        report.files.sort_by(|a, b| a.path.cmp(&b.path));
        Ok(report)
    }

    /// A file that fails does not end the watch. It is tried again when it changes.
    pub fn watch(self, options: &SyncOptions, control: &Control, on_window: &mut dyn FnMut(&Report)) -> Result<Report> {
        let session = Session::start(self, Purpose::Sync, true, control)?;
        let (mut options, mut seen, mut total) = (options.clone(), Seen::new(), Report::default());
        let (mut authorised, mut last) = (Instant::now(), None);
        while !control.is_stopped() {
            let is_due = authorised.elapsed() >= AUTHORISE_EVERY;
            if is_due {
                authorised = Instant::now();
                session.renew()?;
            }
            let looked = Instant::now();
            let stamp = Some(Stamp::take([self.source.to_owned()]));
            // A large folder is looked at less often, so that waiting costs little.
            let pause = POLL.max(10 * looked.elapsed());
            if stamp != last || is_due {
                last = stamp;
                let mut report = match self.window(&session, &std::mem::take(&mut options), &mut seen) {
                    Err(error) if error.kind() == Kind::Interrupted => break,
                    report => report?,
                };
                on_window(&report);
                report.include(&total);
                let is_idle = |table: &_| !report.tables.iter().any(|own| merge::is_same_table(own, table));
                let idle: Vec<_> = total.tables.into_iter().filter(is_idle).collect();
                report.tables.extend(idle);
                total = report;
            }
            crate::watch::pause(pause, control);
        }
        Ok(total)
    }
}

/// `--recopy --table` names a file of the folder, with or without its extension.
fn narrow(options: &SyncOptions, entry: &Entry) -> SyncOptions {
    let Recopy::Tables(names) = &options.recopy else { return options.clone() };
    let stem = entry.path.file_stem().unwrap_or_default();
    let is_named = names.iter().any(|name| entry.name.eq_ignore_ascii_case(name) || stem.eq_ignore_ascii_case(name));
    SyncOptions { recopy: if is_named { Recopy::All } else { Recopy::None }, ..options.clone() }
}
