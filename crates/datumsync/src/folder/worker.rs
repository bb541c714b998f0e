//! What becomes of one entry of a folder.

use std::fs;
use std::path::Path;

use datumsync_connector::{At, Error, Kind, Result, Table};
use datumsync_engine::{
    Control, Coordinates, Engine, Event, FileReport, FileResult, HashKey, IfExists, Job, TableRule, Transform,
};
use datumsync_files::{Scratch, header};

use super::inventory::{self, Content, Entry};
use super::manifest::Manifest;
use super::session::Done;
use super::{Tree, copy};
use crate::documents::{Depth, Document, Order, Rewriter, Rewritten, is_dwg};
use crate::job::Purpose;
use crate::stores::open_source_for;
use crate::transform::parse_crs;
use crate::{Address, Pipeline};

pub enum Outcome<T> {
    Ran(T),
    Rewritten(Box<Rewritten>),
    /// It has nothing to transform, or is of no known format: why it is not converted.
    Plain(&'static str),
    Other(FileResult, Option<String>),
}

const NO_COORDINATES: &str =
    "it has no geometry; name its coordinate columns (`coordinates`, or --east and --north), or pass it with --copy";
const UNKNOWN: &str = "its format is not one that is converted; if it holds no coordinates, pass it with --copy";
const OTHER_MAP: &str = "it holds coordinates, in a format that is not converted; turn it into one that \
                         `datumsync formats` lists, or pass it as it is with a --copy that spells out its extension";
const UNPLACED: &str = "it has no georeferencing; put its world file beside it, or pass it with --copy";
const NO_ROWS: &str =
    "drawings and rasters are rewritten whole: `where`, `columns`, `rename` and `python` do not apply";

pub struct Worker<'a> {
    pub tree: Tree<'a>,
    pub purpose: Purpose,
    pub depth: Depth,
    pub control: &'a Control,
    pub transform: Option<&'a Transform>,
    pub hash_key: Option<HashKey>,
    pub rewriter: &'a Rewriter<'a>,
    pub manifest: &'a Manifest,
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
    let mut pipeline = Pipeline { before: Vec::new(), after: Vec::new(), on_failure: Vec::new(), ..whole.clone() };
    pipeline.source.url = Address::Path(root.join(&entry.path));
    pipeline.source.format.clone_from(&entry.rule.format);
    // Those that name files have done their work.
    pipeline.source.exclude.retain(|glob| !glob.contains(['.', '/']));
    pipeline.source.encoding = entry.rule.encoding.clone().or(pipeline.source.encoding);
    pipeline
}

impl Worker<'_> {
    /// `None` unless the entry is to be rewritten as a document.
    pub fn order<'e>(&self, entry: &'e Entry) -> Option<Order<'e>> {
        let (Content::Document(document), Ok(output)) = (&entry.content, &entry.output) else { return None };
        let format = self.tree.lone.and_then(|lone| lone.output.1).unwrap_or(*document).format;
        let (source, target) = (self.tree.source.join(&entry.path), self.tree.target.join(output));
        let order = Order { document: *document, source, from: entry.rule.from.as_deref(), target, format };
        Some(order).filter(|_| !entry.is_copied_outright())
    }

    fn rewrite(&self, entry: &Entry, order: &Order) -> Result<Rewritten> {
        self.refuse_occupied(entry, &order.target)?;
        let memory = (self.purpose == Purpose::Sync).then(|| self.manifest.documents.get(&entry.name));
        let mut rewritten = self.rewriter.run(order, self.depth, memory, &self.control_for(entry))?;
        rewritten.rejects.extend(rewritten.links.iter().filter_map(|link| self.misplacement(entry, link)));
        let Pipeline { default_rule, tables, .. } = self.tree.pipeline;
        let stem = entry.path.file_stem().unwrap_or_default();
        let own =
            tables.iter().filter(|it| stem.eq_ignore_ascii_case(&it.name) || entry.name.eq_ignore_ascii_case(&it.name));
        rewritten.notes.extend(own.chain([default_rule]).any(TableRule::has_steps).then(|| NO_ROWS.to_owned()));
        Ok(rewritten)
    }

    /// Why the drawing's copy shows the copy of a file that it links in the wrong place, if it does.
    fn misplacement(&self, drawing: &Entry, link: &str) -> Option<String> {
        let linked = inventory::linked(self.tree, drawing, link)?;
        let order = self.order(&linked)?;
        // A file that fails has no copy, and a report of its own.
        self.rewriter.can_stand_in(&order, self.control).ok().filter(|fits| !fits)?;
        let how = if order.document.is_raster() { "resampled" } else { "converted" };
        Some(format!(
            "it shows {}, which is {how} too and so lies wrong in it; attach that copy anew, or attach the original by \
             its absolute path",
            linked.name
        ))
    }

    fn refuse_occupied(&self, entry: &Entry, place: &Path) -> Result<()> {
        if place.exists() && self.tree.pipeline.target.if_exists == IfExists::Fail && !self.manifest.owns(entry) {
            return Err(Error::data("the target has another file of this name")
                .with_cure("replace it with --overwrite, or `if_exists = \"replace\"`"));
        }
        Ok(())
    }

    fn control_for(&self, entry: &Entry) -> Control {
        let (all, name) = (self.control.clone(), entry.name.clone());
        self.control.with_observer(move |event| match event {
            Event::Rows(_) => all.notify(event),
            Event::Warning(text) => all.notify(Event::Warning(&format!("{name}: {text}"))),
            _ => {}
        })
    }

    pub fn convert<T>(&self, entry: &Entry, work: impl Fn(&mut Engine, &Entry) -> Result<T>) -> Result<Outcome<T>> {
        let Tree { pipeline: whole, source, target, .. } = self.tree;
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
            (Content::OtherMap, _)
                if !entry.is_copied_outright() && (self.transform.is_some() || entry.rule.copy != Some(true)) =>
            {
                let dwg = is_dwg(&entry.path).then(|| self.explain(entry, &datumsync_dxf::dwg_refusal()));
                return other(FileResult::NotConverted, dwg.as_deref().unwrap_or(OTHER_MAP));
            }
            _ => {
                let Some(order) = self.order(entry) else {
                    let is_picture = Document::of(&entry.path, None).is_some_and(Document::is_raster);
                    return Ok(Outcome::Plain(if is_picture { UNPLACED } else { UNKNOWN }));
                };
                return self.rewrite(entry, &order).map(|rewritten| Outcome::Rewritten(Box::new(rewritten)));
            }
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
        Scratch::sweep();
        let _stand_in = if self.depth.writes() {
            fs::create_dir_all(folder).at(folder.display()).map(|()| None)?
        } else if folder.is_dir() {
            None
        } else {
            let stand_in = Scratch::new()?;
            pipeline.target.url = Address::Path(stand_in.path().join(output.file_name().unwrap_or_default()));
            Some(stand_in)
        };
        let mut transform = self.transform.cloned();
        if let (Some(transform), Some(from)) = (&mut transform, &entry.rule.from) {
            transform.request.from = Some(parse_crs(from).at("from")?);
        }
        let job = Job { transform, hash_key: self.hash_key.clone(), ..pipeline.bare_job()? };
        work(&mut pipeline.open(job, self.purpose, &self.control_for(entry))?, entry).map(Outcome::Ran)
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
                let fits = |Coordinates { east, north, .. }: &&Coordinates| has(east) || has(north);
                rule.coordinates = pairs.iter().filter(fits).cloned().collect();
                rule.coordinates.iter_mut().for_each(|pair| pair.point &= table.geometry_columns().next().is_none());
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

    pub fn conclude<T>(&self, entry: &Entry, outcome: Result<Outcome<T>>) -> Done<T> {
        let (mut value, mut document, mut output) = (None, Rewritten::default(), None);
        let verdict = outcome.and_then(|outcome| match outcome {
            Outcome::Ran(result) => {
                (value, output) = (Some(result), entry.output.clone().ok());
                Ok((FileResult::Converted, None))
            }
            Outcome::Rewritten(rewritten) => {
                (document, output) = (*rewritten, entry.output.clone().ok());
                let result = if document.is_unchanged { FileResult::Unchanged } else { FileResult::Converted };
                Ok((result, if let [only] = &document.rejects[..] { Some(only.clone()) } else { None }))
            }
            Outcome::Plain(reason) if entry.rule.copy != Some(true) && !entry.members.is_empty() => {
                Ok((FileResult::NotConverted, Some(reason.to_owned())))
            }
            Outcome::Plain(_) => {
                let result = self.copy(entry)?;
                output = Some(entry.path.clone());
                Ok((result, None))
            }
            Outcome::Other(result, reason) => Ok((result, reason)),
        });
        let may_pass = verdict.as_ref().is_err_and(|error| matches!(error.kind(), Kind::Unavailable | Kind::System));
        let (result, reason) = verdict.unwrap_or_else(|error| (FileResult::Failed, Some(self.explain(entry, &error))));
        let file = FileReport { path: entry.name.clone(), result, reason };
        let is_known = match self.order(entry) {
            Some(_) => self.manifest.documents.contains_key(&entry.name),
            None => self.manifest.owns(entry),
        };
        Done { file, value, document, output, is_new: !is_known, may_pass }
    }

    /// On one line, and without the file's own name.
    fn explain(&self, entry: &Entry, error: &Error) -> String {
        let own = format!("{}: ", self.tree.source.join(&entry.path).display());
        let cause = error.message().replace(&own, "").replace(":\n  ", ": ").replace("\n  ", "; ");
        error.cure().map_or(cause.clone(), |cure| format!("{cause}; {cure}"))
    }

    fn copy(&self, entry: &Entry) -> Result<FileResult> {
        let Tree { pipeline, source, target, .. } = self.tree;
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
        self.refuse_occupied(entry, &place)?;
        if self.depth.writes() && entry.members.is_empty() {
            fs::create_dir_all(&place)?;
        }
        for member in stale.into_iter().filter(|_| self.depth.writes()) {
            copy::replace(&source.join(member), &target.join(member))?;
        }
        Ok(FileResult::Copied)
    }
}
