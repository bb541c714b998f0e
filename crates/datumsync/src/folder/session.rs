//! Runs an engine for each of a folder's datasets, several at once, on parameters that are fetched once.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;

use datumsync_connector::{At, Error, Kind, Result, Table};
use datumsync_engine::{
    Control, Coordinates, Engine, Event, FileReport, FileResult, HashKey, IfExists, Job, TableRule, Transform,
};
use datumsync_files::header;

use super::inventory::{Content, Entry};
use super::manifest::Manifest;
use super::{Tree, copy};
use crate::job::Purpose;
use crate::stores::open_source_for;
use crate::transform::{Authority, parse_crs};
use crate::{Address, Pipeline};

/// What came of one entry.
pub struct Done<T> {
    pub file: FileReport,
    pub value: Option<T>,
    /// Within the target, if it is there now.
    pub output: Option<PathBuf>,
    /// Whether the same attempt may succeed later.
    pub may_pass: bool,
}

enum Outcome<T> {
    Ran(T),
    /// It has nothing to transform, or is of no known format: why it is not converted.
    Plain(&'static str),
    Other(FileResult, Option<String>),
}

const NO_COORDINATES: &str =
    "it has no geometry; name its coordinate columns (`coordinates`, or --east and --north), or pass it with --copy";
const UNKNOWN: &str = "its format is not one that is converted; if it holds no coordinates, pass it with --copy";

pub struct Session<'a> {
    worker: Worker<'a>,
    authority: Authority,
}

struct Worker<'a> {
    tree: Tree<'a>,
    purpose: Purpose,
    writes: bool,
    control: &'a Control,
    transform: Option<Transform>,
    hash_key: Option<HashKey>,
}

impl<'a> Session<'a> {
    /// Unless it `writes`, the target is left as it is, or absent.
    pub fn start(tree: Tree<'a>, purpose: Purpose, writes: bool, control: &'a Control) -> Result<Session<'a>> {
        let pipeline = tree.pipeline;
        if purpose == Purpose::Sync && pipeline.source.capture.is_recorded() {
            return Err(Error::usage("a folder cannot record its changes").with_cure("set `capture = \"diff\"`"));
        }
        if pipeline.transform.is_none() && pipeline.files.iter().any(|rule| rule.from.is_some()) {
            return Err(Error::usage("a rule has `from`, but nothing says what to transform to").with_cure("set `to`"));
        }
        let resolved = pipeline.transform.as_ref().map(|settings| settings.resolve(&pipeline.name)).transpose()?;
        let (transform, authority) = resolved.map(|each| (Some(each.transform), each.authority)).unwrap_or_default();
        let worker = Worker { tree, purpose, writes, control, transform, hash_key: authority.hash_key() };
        Ok(Session { worker, authority })
    }

    pub fn renew(&self) -> Result<()> {
        let pipeline = self.worker.tree.pipeline;
        pipeline.transform.iter().try_for_each(|settings| self.authority.renew(settings, &pipeline.name))
    }

    /// Returns a result for each entry, in their order. One file's failure does not stop the others.
    pub fn run<T: Send>(
        &self,
        entries: &[Entry],
        manifest: &Manifest,
        work: impl Fn(&mut Engine, &Entry) -> Result<T> + Sync,
    ) -> Result<Vec<Done<T>>> {
        let worker = &self.worker;
        let name = worker.tree.source.display().to_string();
        worker.control.notify(Event::Table { name: &name, estimated_rows: None });
        let outcomes = in_parallel(entries, |entry| worker.convert(entry, &work))?;
        let errors = || outcomes.iter().filter_map(|outcome| outcome.as_ref().err());
        if worker.control.is_stopped() {
            return Err(Error::new(Kind::Interrupted, "interrupted; each file in the target is whole"));
        }
        let has_run = outcomes.iter().any(|outcome| matches!(outcome, Ok(Outcome::Ran(_))));
        if let Some(refusal) = errors().find(|error| error.kind() == Kind::Parameters && !has_run) {
            return self.authority.audit(Err(refusal.clone()));
        }
        Ok(entries.iter().zip(outcomes).map(|(entry, outcome)| worker.conclude(entry, outcome, manifest)).collect())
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

/// The tables as they would be read, given the `coordinates` that pick a workbook's sheets.
fn tables_of(pipeline: &Pipeline, coordinates: &[Coordinates], purpose: Purpose) -> Result<Vec<Table>> {
    let mut pipeline = pipeline.clone();
    pipeline.default_rule.coordinates = coordinates.to_vec();
    pipeline.default_rule.coordinates.extend(pipeline.tables.iter().flat_map(|rule| rule.coordinates.clone()));
    let mut source = open_source_for(&pipeline, purpose)?;
    source.begin()?;
    source.tables()?.iter().filter_map(|name| source.describe(name).transpose()).collect()
}

/// A file's own pipeline, without its target.
pub fn pipeline_for(whole: &Pipeline, root: &Path, entry: &Entry) -> Pipeline {
    let mut pipeline = whole.clone();
    pipeline.source.url = Address::Path(root.join(&entry.path));
    pipeline.source.format.clone_from(&entry.rule.format);
    // Those that name files have done their work.
    pipeline.source.exclude.retain(|glob| !glob.contains(['.', '/']));
    pipeline.source.encoding = entry.rule.encoding.clone().or(pipeline.source.encoding);
    pipeline
}

impl Worker<'_> {
    fn convert<T>(&self, entry: &Entry, work: impl Fn(&mut Engine, &Entry) -> Result<T>) -> Result<Outcome<T>> {
        let Tree { pipeline: whole, source, target } = self.tree;
        let other = |result, reason: &str| Ok(Outcome::Other(result, Some(reason.to_owned())));
        let (own, output) = match (&entry.content, &entry.output) {
            _ if self.control.is_stopped() => return other(FileResult::Skipped, "the run was interrupted"),
            (Content::Skipped(reason), _) => return other(FileResult::Skipped, reason),
            (Content::Unreadable(reason), _) | (_, Err(reason)) => return other(FileResult::NotConverted, reason),
            (Content::EmptyFolder, _) => return Ok(Outcome::Plain("")),
            (_, Ok(output)) if whole.skip_existing && target.join(output).exists() => {
                return other(FileResult::Skipped, "the target has it already");
            }
            (Content::Dataset(own), Ok(output)) if !entry.is_copied_outright() => (own, target.join(output)),
            _ => return Ok(Outcome::Plain(UNKNOWN)),
        };
        let mut pipeline = pipeline_for(whole, source, entry);
        if pipeline.target.format.is_none() && own.writes {
            pipeline.target.format = Some(own.name.to_owned());
        }
        pipeline.target.url = Address::Path(output.clone());
        if let Some(outcome) = self.choose_tables(&mut pipeline, entry)? {
            return Ok(outcome);
        }
        let folder = output.parent().unwrap_or(target);
        let _stand_in = if self.writes {
            fs::create_dir_all(folder).at(folder.display()).map(|()| None)?
        } else if folder.is_dir() {
            None
        } else {
            let stand_in = tempfile::tempdir().at("a temporary folder")?;
            pipeline.target.url = Address::Path(stand_in.path().join(output.file_name().unwrap_or_default()));
            Some(stand_in)
        };
        let mut transform = self.transform.clone();
        if let (Some(transform), Some(from)) = (&mut transform, &entry.rule.from) {
            transform.request.from = Some(parse_crs(from).at("from")?);
        }
        let (all, name) = (self.control.clone(), entry.name.clone());
        let control = self.control.with_observer(move |event| match event {
            Event::Rows(_) => all.notify(event),
            Event::Warning(text) => all.notify(Event::Warning(&format!("{name}: {text}"))),
            _ => {}
        });
        let job = Job { transform, hash_key: self.hash_key.clone(), ..pipeline.bare_job()? };
        work(&mut pipeline.open(job, self.purpose, &control)?, entry).map(Outcome::Ran)
    }

    /// Fits the rules to the file's tables. Returns an outcome if there is nothing for an engine to do.
    fn choose_tables<T>(&self, pipeline: &mut Pipeline, entry: &Entry) -> Result<Option<Outcome<T>>> {
        let default = pipeline.default_rule.clone();
        let has_rules = !pipeline.tables.is_empty() || !default.drop.is_empty() || !default.required.is_empty();
        let pairs = entry.rule.coordinates.as_ref().unwrap_or(&default.coordinates);
        let is_a_map = matches!(entry.content, Content::Dataset(own) if !own.holds_many_tables) && !entry.is_tabular();
        if is_a_map && !has_rules && pairs.is_empty() && pipeline.source.exclude.is_empty() {
            return Ok(None);
        }
        let may_copy = entry.rule.copy == Some(true) && entry.rule.coordinates.is_none();
        let tables = match tables_of(pipeline, pairs, self.purpose) {
            // Such as a JSON file of settings.
            Err(error) if error.kind() == Kind::Data && may_copy && entry.is_tabular() => {
                return Ok(Some(Outcome::Plain(UNKNOWN)));
            }
            tables => tables?,
        };
        let (excluded, mut rules, mut is_spatial) = (pipeline.bare_job()?.exclude, Vec::new(), false);
        let mut unmoved = None;
        for table in tables.iter().filter(|table| !excluded.is_match(&table.name)) {
            let listed = pipeline.tables.iter().find(|rule| rule.name.eq_ignore_ascii_case(&table.name));
            let Some(mut rule) = listed.or(pipeline.tables.is_empty().then_some(&default)).cloned() else { continue };
            // What is said of all files holds for the tables that have those columns.
            let has = |name: &String| table.column_index(name).is_some();
            if rule.coordinates.is_empty() || listed.is_none() {
                let fits = |Coordinates { east, north }: &&Coordinates| has(east) || has(north);
                rule.coordinates = pairs.iter().filter(fits).cloned().collect();
            }
            if listed.is_none() {
                [&mut rule.drop, &mut rule.required].into_iter().for_each(|names| names.retain(has));
            }
            let moves = !rule.coordinates.is_empty() || table.geometry_columns().next().is_some();
            if !moves && listed.is_none() && header::names_coordinates(table.columns.iter().map(|column| &*column.name))
            {
                unmoved.get_or_insert(&table.name);
            }
            is_spatial |= moves;
            rules.push(TableRule { name: table.name.clone(), ..rule });
        }
        if let Some(sheet) = unmoved.filter(|_| is_spatial && entry.is_tabular() && self.transform.is_some()) {
            return Err(header::untransformed_sheet(sheet));
        }
        let has_pairs = rules.iter().any(|rule| !rule.coordinates.is_empty());
        let Some(first) = rules.first_mut() else {
            return Ok(Some(Outcome::Other(FileResult::Skipped, Some("none of its tables is asked for".to_owned()))));
        };
        match &entry.rule.coordinates {
            // The engine names the column that is missing, and those that there are.
            Some(named) if !named.is_empty() && !has_pairs => first.coordinates.clone_from(named),
            _ if !is_spatial && (self.transform.is_some() || may_copy) => {
                return Ok(Some(Outcome::Plain(NO_COORDINATES)));
            }
            _ => {}
        }
        // A pipeline that lists no tables also reports what its source holds besides them.
        if pipeline.tables.is_empty() && rules.len() == 1 {
            pipeline.default_rule = rules.remove(0);
        } else if has_rules || !pairs.is_empty() {
            pipeline.tables = rules;
        }
        Ok(None)
    }

    fn conclude<T>(&self, entry: &Entry, outcome: Result<Outcome<T>>, manifest: &Manifest) -> Done<T> {
        let (mut value, mut output) = (None, None);
        let verdict = outcome.and_then(|outcome| match outcome {
            Outcome::Ran(result) => {
                (value, output) = (Some(result), entry.output.clone().ok());
                Ok((FileResult::Converted, None))
            }
            Outcome::Plain(reason) if entry.rule.copy != Some(true) && !entry.members.is_empty() => {
                Ok((FileResult::NotConverted, Some(reason.to_owned())))
            }
            Outcome::Plain(_) => {
                let result = self.copy(entry, manifest)?;
                output = Some(entry.path.clone());
                Ok((result, None))
            }
            Outcome::Other(result, reason) => Ok((result, reason)),
        });
        let may_pass = verdict.as_ref().is_err_and(|error| matches!(error.kind(), Kind::Unavailable | Kind::System));
        let (result, reason) = verdict.unwrap_or_else(|error| (FileResult::Failed, Some(self.explain(entry, &error))));
        Done { file: FileReport { path: entry.name.clone(), result, reason }, value, output, may_pass }
    }

    /// On one line, and without the file's own name.
    fn explain(&self, entry: &Entry, error: &Error) -> String {
        let own = format!("{}: ", self.tree.source.join(&entry.path).display());
        let cause = error.message().replace(&own, "").replace(":\n  ", ": ").replace("\n  ", "; ");
        error.cure().map_or(cause.clone(), |cure| format!("{cause}; {cure}"))
    }

    fn copy(&self, entry: &Entry, manifest: &Manifest) -> Result<FileResult> {
        let Tree { pipeline, source, target } = self.tree;
        let place = target.join(&entry.path);
        let mut stale = Vec::new();
        for member in &entry.members {
            if !copy::is_same(&source.join(member), &target.join(member))? {
                stale.push(member);
            }
        }
        if stale.is_empty() && place.exists() {
            return Ok(FileResult::Unchanged);
        }
        if place.exists() && pipeline.skip_existing {
            return Ok(FileResult::Skipped);
        }
        if place.exists() && pipeline.target.if_exists == IfExists::Fail && !manifest.owns(entry) {
            return Err(Error::data("the target has another file of this name")
                .with_cure("replace it with --overwrite, or `if_exists = \"replace\"`"));
        }
        if self.writes && entry.members.is_empty() {
            fs::create_dir_all(&place)?;
        }
        for member in stale.into_iter().filter(|_| self.writes) {
            copy::replace(&source.join(member), &target.join(member))?;
        }
        Ok(FileResult::Copied)
    }
}
