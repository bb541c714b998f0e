//! The pipeline file. Commands that take flags instead build the same settings.

mod alerts;
mod config;
mod definition;
mod outline;
mod parse;
mod raster;
mod schedule;
mod schema;
mod template;
mod variables;

use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};

use datumsync_connector::{At, Dialect, Error, Query, Result};
use datumsync_engine::{CaptureMethod, IfExists, Mode, OnError, TableRule};
use datumsync_geodesy::{Angles, Heights, Tolerance};
use datumsync_script::Variables;
use datumsync_secrets::Provider;
use datumsync_survey::Axes;
use schemars::JsonSchema;
use serde::Deserialize;

pub use alerts::*;
pub use config::*;
pub use definition::{Definition, definition};
pub use outline::{Outline, outline, variables};
pub use parse::Ask;
pub(crate) use parse::{read_bytes, read_text};
pub use raster::*;
pub use schedule::*;
pub use schema::schema;
pub use variables::Declaration;

use crate::{Address, FileRule, Hook};

/// A source, a target, and what happens to the rows between them.
#[derive(Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Pipeline {
    /// The subscriber's name in the source, and the owner's in the target.
    pub name: String,
    /// Values for `${NAME}` in a string and `:NAME` in SQL. `--set` overrides them.
    #[serde(default, deserialize_with = "variables::read_apart")]
    #[schemars(with = "std::collections::BTreeMap<String, schema::VariableSetting>")]
    pub variables: Variables,
    pub source: SourceSettings,
    /// None listed: all of the user's tables.
    #[serde(default)]
    pub tables: Vec<TableRule>,
    /// The rule for every table when none is listed.
    #[serde(skip)]
    pub default_rule: TableRule,
    /// For a folder: settings by file.
    #[serde(default)]
    pub files: Vec<FileRule>,
    /// For a folder: whether a file that the target has already is left alone.
    #[serde(skip)]
    pub skip_existing: bool,
    /// Absent: a plain copy.
    pub transform: Option<TransformSettings>,
    /// How images are converted.
    #[serde(default)]
    pub raster: RasterSettings,
    pub target: TargetSettings,
    /// Steps that run before each window that has work to do.
    #[serde(default)]
    pub before: Vec<Hook>,
    /// Steps that run after each such window has committed.
    #[serde(default)]
    pub after: Vec<Hook>,
    /// Steps that run when a sync fails.
    #[serde(default)]
    pub on_failure: Vec<Hook>,
    /// When `datumsync serve` runs the pipeline.
    pub schedule: Option<Schedule>,
    /// Whom `datumsync serve` tells of failure, lag and recovery.
    #[serde(default)]
    pub alerts: Vec<Alert>,
}

#[derive(Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SourceSettings {
    /// A path relative to this file, or a postgresql://, mysql://, oracle:// or https:// address.
    pub url: Address,
    /// How changes are found.
    #[serde(default)]
    pub capture: CaptureMethod,
    /// Default: by the file's extension.
    pub format: Option<String>,
    /// Of text, such as "gbk", where the format does not say.
    pub encoding: Option<String>,
    /// The line or row of a text file or a sheet that holds the headings, from 1. Default: found by looking.
    pub header_row: Option<u64>,
    /// Globs of the tables, or of a folder's files, to leave out.
    #[serde(default)]
    pub exclude: Vec<String>,
    /// The database's schema. Default: the connection's.
    pub schema: Option<String>,
    pub password: Option<Password>,
    #[serde(default)]
    pub deploy: DeploySettings,
}

/// Read only by `deploy`, `undeploy` and `check`.
#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct DeploySettings {
    /// The address of an account that may install capture.
    pub admin_url: Option<String>,
    pub admin_password: Option<Password>,
    /// The role that owns the capture objects.
    pub publisher: Option<String>,
    pub publisher_password: Option<Password>,
    /// Oracle: whether the administrator connects as SYSDBA.
    #[serde(default)]
    pub sysdba: bool,
    /// Oracle: the tablespace of the change tables. One that exists is used, and never dropped.
    pub tablespace: Option<String>,
    /// Oracle: the file of a new tablespace, as the server names it.
    pub datafile: Option<String>,
}

/// Read from any TOML value, so that no message about its type can quote it.
#[derive(Clone, Deserialize, JsonSchema)]
#[serde(try_from = "toml::Value")]
#[schemars(!try_from, with = "String", description = "A password, best as \"${env:NAME}\".")]
pub struct Password(pub String);

impl TryFrom<toml::Value> for Password {
    type Error = &'static str;

    fn try_from(value: toml::Value) -> Result<Self, Self::Error> {
        value.as_str().map(|text| Password(text.to_owned())).ok_or("a password stands in quotes")
    }
}

#[derive(Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct TargetSettings {
    /// A path relative to this file, or a postgresql://, mysql:// or oracle:// address.
    pub url: Address,
    /// Default: by the file's extension.
    pub format: Option<String>,
    /// Of text, such as "gbk", where the format does not say.
    pub encoding: Option<String>,
    /// The database's schema. Default: the connection's.
    pub schema: Option<String>,
    pub password: Option<Password>,
    /// Whether the target mirrors the source, never deletes, or is a feed of changes.
    #[serde(default)]
    pub mode: Mode,
    /// What to do with a table that this pipeline did not make.
    #[serde(default)]
    pub if_exists: IfExists,
    /// What to do with a faulty row.
    #[serde(default)]
    pub on_error: OnError,
}

#[derive(Clone, Default, PartialEq, Deserialize, serde::Serialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct TransformSettings {
    /// An EPSG code, a PROJ string, WKT or the path of a `.prj` file. Default: what the source declares.
    pub from: Option<String>,
    /// The CRS of the target, written like `from`.
    pub to: Option<String>,
    /// Whether the parameters map `to` to `from`.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub inverse: bool,
    /// Trusts `from` over what the source declares.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub override_crs: bool,
    /// One of PROJ's operations: a code, a name or a pipeline.
    pub operation: Option<String>,
    /// A folder of grid files.
    pub grids: Option<PathBuf>,
    pub heights: Option<Heights>,
    /// `false` admits coordinates that lie far outside the area of their CRS.
    pub guards: Option<bool>,
    /// The model to fit to control points, or `same-datum`.
    pub model: Option<String>,
    /// This and the next four are for control points.
    pub degree: Option<usize>,
    pub axes: Option<Axes>,
    pub angles: Option<Angles>,
    pub tolerance: Option<Tolerance>,
    pub max_dropped: Option<usize>,
    /// Where the parameters or the control points come from.
    pub parameters: Option<Provider>,
}

const MAX_NAME_CHARS: usize = 100;

impl Pipeline {
    /// `overrides` replace values of `[variables]`. Paths in the file are relative to its folder.
    pub fn load(path: &Path, overrides: &[(String, String)]) -> Result<Self> {
        Pipeline::load_asking(path, &mut |_| Ok(overrides.to_vec()))
    }

    /// For a caller that must see the variables before it can give their values.
    pub fn load_asking(path: &Path, ask: Ask) -> Result<Self> {
        let (pipeline, variables) = parse::parse_with(path, |document| {
            parse::name_tables(document).and_then(|()| parse::fill_in(document, ask))
        })?;
        let mut pipeline = Pipeline { variables, ..pipeline };
        let length = pipeline.name.trim().chars().count();
        if !(1..=MAX_NAME_CHARS).contains(&length) || pipeline.name.contains(char::is_control) {
            let cause = format!("`name` must be 1 to {MAX_NAME_CHARS} characters on one line");
            return Err(Error::usage(cause).with_cure("name the pipeline after its target")).at(path.display());
        }
        let folder = folder_of(path);
        pipeline.source.url.rebase(folder);
        pipeline.target.url.rebase(folder);
        pipeline.tables.iter_mut().flat_map(|rule| &mut rule.python).for_each(|function| function.rebase(folder));
        pipeline.files.iter_mut().for_each(|rule| rebase_crs(&mut rule.from, folder));
        pipeline.transform.iter_mut().for_each(|transform| transform.rebase(folder));
        [&mut pipeline.before, &mut pipeline.after, &mut pipeline.on_failure]
            .into_iter()
            .flatten()
            .for_each(|hook| hook.rebase(folder));
        Ok(pipeline)
    }

    /// The tables that are SELECTs, with their variables bound.
    pub(crate) fn queries(&self, dialect: Dialect) -> Result<Vec<Query>> {
        let queries = self.tables.iter().filter_map(|rule| Some((&rule.name, rule.query.as_ref()?)));
        let bind = |(name, sql): (&String, &String)| {
            let statement = datumsync_script::bind(sql, dialect, &self.variables);
            Ok(Query { name: name.clone(), statement: statement.at("query").at(format_args!("table {name:?}"))? })
        };
        queries.map(bind).collect()
    }

    /// Whether `status` asks a provider for secret parameters.
    pub fn status_needs_secrets(&self) -> bool {
        self.rejects_need_secrets() || self.has_secrets() && self.source.capture.compares_hashes()
    }

    /// Whether `rejects` does.
    pub fn rejects_need_secrets(&self) -> bool {
        self.has_secrets() && crate::folder::Tree::of(self).is_some()
    }

    fn has_secrets(&self) -> bool {
        self.transform.iter().flat_map(|transform| &transform.parameters).any(|provider| provider.is_secret())
    }

    /// Whether any table's rows are filtered or computed, or its columns renamed.
    pub(crate) fn has_row_steps(&self) -> bool {
        self.tables.iter().chain([&self.default_rule]).any(TableRule::has_steps)
    }

    /// A plain copy of all tables, named after its two ends.
    pub fn between(source: Address, target: Address) -> Self {
        Pipeline {
            name: default_name(&source, &target),
            variables: Variables::new(),
            source: SourceSettings {
                url: source,
                capture: CaptureMethod::default(),
                format: None,
                encoding: None,
                header_row: None,
                exclude: Vec::new(),
                schema: None,
                password: None,
                deploy: DeploySettings::default(),
            },
            tables: Vec::new(),
            default_rule: TableRule::default(),
            files: Vec::new(),
            skip_existing: false,
            transform: None,
            raster: RasterSettings::default(),
            before: Vec::new(),
            after: Vec::new(),
            on_failure: Vec::new(),
            schedule: None,
            alerts: Vec::new(),
            target: TargetSettings {
                url: target,
                format: None,
                encoding: None,
                schema: None,
                password: None,
                mode: Mode::default(),
                if_exists: IfExists::default(),
                on_error: OnError::default(),
            },
        }
    }
}

impl TransformSettings {
    fn rebase(&mut self, folder: &Path) {
        [&mut self.from, &mut self.to].into_iter().for_each(|crs| rebase_crs(crs, folder));
        self.grids.iter_mut().for_each(|path| *path = folder.join(&path));
        self.parameters.iter_mut().for_each(|provider| provider.rebase(folder));
    }
}

/// A target knows its writers by name alone, so two sources must not get the same one.
fn default_name(source: &Address, target: &Address) -> String {
    let name = format!("{:.40}-to-{:.40}", source.stem(), target.stem());
    match (source, target) {
        (Address::Path(source), Address::Path(target)) if source.parent() == target.parent() => name,
        _ => {
            let mut hasher = DefaultHasher::new();
            (source.to_string(), std::env::current_dir().ok()).hash(&mut hasher);
            format!("{name}-{:06x}", hasher.finish() >> 40)
        }
    }
}

fn rebase_crs(crs: &mut Option<String>, folder: &Path) {
    if let Some(crs) = crs.as_mut().filter(|crs| names_a_crs_file(crs)) {
        *crs = folder.join(&crs).to_string_lossy().into_owned();
    }
}

pub(crate) fn names_a_crs_file(crs: &str) -> bool {
    Path::new(crs).extension().is_some_and(|end| ["prj", "wkt"].iter().any(|known| end.eq_ignore_ascii_case(known)))
}

fn folder_of(path: &Path) -> &Path {
    path.parent().unwrap_or(Path::new(""))
}
