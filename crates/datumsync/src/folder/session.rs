//! Works through a folder's files, several at once, on parameters that are fetched once.

use std::path::PathBuf;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;

use datumsync_connector::{Error, Kind, Result};
use datumsync_engine::{ChangeEntry, Control, Engine, Event, FileReport, FileResult, Transform};

use super::inventory::Entry;
use super::manifest::Manifest;
use super::worker::{Outcome, Worker};
use super::{Tree, merge};
use crate::TransformSettings;
use crate::documents::{Depth, Rewriter, Rewritten};
use crate::job::Purpose;
use crate::transform::Authority;

/// What came of one entry.
pub struct Done<T> {
    pub file: FileReport,
    /// Of a dataset.
    pub value: Option<T>,
    /// Empty unless it is a document.
    pub document: Rewritten,
    /// Within the target, if it is there now.
    pub output: Option<PathBuf>,
    /// Whether the pipeline had no copy of it.
    pub is_new: bool,
    /// Whether the same attempt may succeed later.
    pub may_pass: bool,
}

impl<T> Done<T> {
    /// Or, in a run that writes nothing, whether it would be.
    pub fn is_written(&self) -> bool {
        matches!(self.file.result, FileResult::Converted | FileResult::Copied)
    }

    pub fn rejected(&self, rows: impl FnOnce(&T) -> u64) -> u64 {
        self.value.as_ref().map_or(self.document.rejects.len() as u64, rows)
    }
}

pub struct Session<'a> {
    tree: Tree<'a>,
    purpose: Purpose,
    control: &'a Control,
    transform: Option<Transform>,
    authority: Authority,
    rewriter: Rewriter<'a>,
    pub is_watching: bool,
}

impl<'a> Session<'a> {
    pub fn start(tree: Tree<'a>, purpose: Purpose, control: &'a Control) -> Result<Session<'a>> {
        let pipeline = tree.pipeline;
        if purpose == Purpose::Sync && pipeline.source.capture.is_recorded() {
            return Err(Error::usage("a folder cannot record its changes").with_cure("set `capture = \"diff\"`"));
        }
        let has_nowhere_to_go = pipeline.transform.as_ref().is_none_or(TransformSettings::is_idle);
        if has_nowhere_to_go && pipeline.files.iter().any(|rule| rule.from.is_some()) {
            return Err(Error::usage("a rule has `from`, but nothing says what to transform to").with_cure("set `to`"));
        }
        let resolve = |settings: &TransformSettings| settings.or_labelling().resolve(&pipeline.name);
        let resolved = pipeline.transform.as_ref().map(resolve).transpose()?;
        let (transform, authority) = resolved.map(|each| (Some(each.transform), each.authority)).unwrap_or_default();
        let rewriter = Rewriter::new(pipeline, transform.clone(), authority.hash_key());
        Ok(Session { tree, purpose, control, transform, authority, rewriter, is_watching: false })
    }

    pub fn renew(&self) -> Result<()> {
        let pipeline = self.tree.pipeline;
        pipeline.transform.iter().try_for_each(|settings| self.authority.renew(settings, &pipeline.name))
    }

    /// Returns a result for each entry, in their order. One file's failure does not stop the others.
    pub fn run<T: Send>(
        &self,
        entries: &[Entry],
        manifest: &Manifest,
        depth: Depth,
        work: impl Fn(&mut Engine, &Entry) -> Result<T> + Sync,
    ) -> Result<Vec<Done<T>>> {
        let Session { tree, purpose, control, ref rewriter, .. } = *self;
        let (transform, hash_key) = (self.transform.as_ref(), self.authority.hash_key());
        let worker = Worker { tree, purpose, depth, control, transform, hash_key, rewriter, manifest };
        let name = tree.pipeline.source.url.to_string();
        control.notify(Event::Table { name: &name, estimated_rows: None });
        rewriter.plan(entries.iter().filter_map(|entry| worker.order(entry)), &manifest.operations);
        let outcomes = in_parallel(entries, |entry| worker.convert(entry, &work))?;
        if control.is_stopped() {
            return Err(Error::new(Kind::Interrupted, "interrupted; each file in the target is whole"));
        }
        let has_run = outcomes.iter().any(|outcome| matches!(outcome, Ok(Outcome::Ran(_) | Outcome::Rewritten(_))));
        let is_fatal = |error: &&Error| {
            // A watch outlasts a document that is being saved.
            (error.kind() == Kind::Parameters && !has_run) || (tree.lone.is_some() && !self.is_watching)
        };
        if let Some(error) = outcomes.iter().filter_map(|outcome| outcome.as_ref().err()).find(is_fatal) {
            return self.authority.audit(Err(if tree.lone.is_some() { error.clone().at(name) } else { error.clone() }));
        }
        Ok(entries.iter().zip(outcomes).map(|(entry, outcome)| worker.conclude(entry, outcome)).collect())
    }

    /// The pending changes, and what is wrong with the files that would fail.
    pub fn changes(&self, entries: &[Entry], manifest: &Manifest) -> Result<(Vec<ChangeEntry>, Vec<String>)> {
        self.run(entries, manifest, Depth::Glance, |engine, _| engine.changes()).map(merge::changes)
    }

    /// Notes what a run has written, and forgets the copies that are no more.
    pub fn record<T>(&self, manifest: &mut Manifest, done: &[Done<T>]) {
        for Done { file, output, document, .. } in done {
            manifest.outputs.extend(output.clone().map(|output| (file.path.clone(), output)));
            manifest.documents.extend(document.record.clone().map(|record| (file.path.clone(), record)));
        }
        manifest.outputs.retain(|_, output| self.tree.target.join(output).exists());
        manifest.documents.retain(|name, _| manifest.outputs.contains_key(name));
        manifest.operations = self.rewriter.operations();
    }
}

fn in_parallel<T: Send>(entries: &[Entry], work: impl Fn(&Entry) -> T + Sync) -> Result<Vec<T>> {
    let next = AtomicUsize::new(0);
    let take = || {
        let indexes = std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed));
        indexes.map_while(|index| Some((index, work(entries.get(index)?)))).collect::<Vec<_>>()
    };
    // One more than there are cores, since each waits for the disk at the end of every file.
    let threads = (thread::available_parallelism().map_or(1, usize::from) + 1).min(8).min(entries.len());
    let mut results = thread::scope(|scope| {
        let spawn = |_| thread::Builder::new().stack_size(8 << 20).spawn_scoped(scope, take);
        let mut results = Vec::new();
        for helper in (0..threads).map(spawn).collect::<Result<Vec<_>, _>>()? {
            results.extend(helper.join().map_err(|_| Error::system("a thread that converts files failed"))?);
        }
        Result::<_>::Ok(results)
    })?;
    results.sort_by_key(|(index, _)| *index);
    Ok(results.into_iter().map(|(_, result)| result).collect())
}
