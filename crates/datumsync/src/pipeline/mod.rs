//! The pipeline file. Commands that take flags instead build the same settings.

mod parse;
mod variables;

use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};

use datumsync_connector::{At, Error, Result};
use datumsync_engine::{CaptureMethod, IfExists, Mode, OnError, TableRule};
use datumsync_geodesy::{Angles, Heights, Tolerance};
use datumsync_secrets::Provider;
use datumsync_survey::Axes;
use serde::Deserialize;

pub(crate) use parse::{read_bytes, read_text};

use crate::{Address, FileRule};

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Pipeline {
    /// The subscriber's name in the source, and the owner's in the target.
    pub name: String,
    /// Already substituted. It is here so that a misspelling of it is recognised.
    #[serde(default, rename = "variables")]
    _variables: serde::de::IgnoredAny,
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
    pub target: TargetSettings,
}

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SourceSettings {
    pub url: Address,
    #[serde(default)]
    pub capture: CaptureMethod,
    /// Default: by the file's extension.
    pub format: Option<String>,
    pub encoding: Option<String>,

    /// Globs of table names.
    #[serde(default)]
    pub exclude: Vec<String>,
    pub schema: Option<String>,
    pub password: Option<Password>,
    #[serde(default)]
    pub deploy: DeploySettings,
}

/// Read only by `deploy`, `undeploy` and `check`.
#[derive(Clone, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct DeploySettings {
    pub admin_url: Option<String>,
    pub admin_password: Option<Password>,
    /// The role that owns the capture objects.
    pub publisher: Option<String>,
    pub publisher_password: Option<Password>,
}

/// Read from any TOML value, so that no message about its type can quote it.
#[derive(Clone, Deserialize)]
#[serde(try_from = "toml::Value")]
pub struct Password(pub String);

impl TryFrom<toml::Value> for Password {
    type Error = &'static str;

    fn try_from(value: toml::Value) -> Result<Self, Self::Error> {
        value.as_str().map(|text| Password(text.to_owned())).ok_or("a password stands in quotes")
    }
}

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct TargetSettings {
    pub url: Address,
    /// Default: by the file's extension.
    pub format: Option<String>,
    pub encoding: Option<String>,
    pub schema: Option<String>,
    pub password: Option<Password>,
    #[serde(default)]
    pub mode: Mode,
    #[serde(default)]
    pub if_exists: IfExists,
    #[serde(default)]
    pub on_error: OnError,
}

#[derive(Clone, Default, PartialEq, Deserialize, serde::Serialize)]
#[serde(deny_unknown_fields)]
pub struct TransformSettings {
    /// An EPSG code, a PROJ string, WKT or the path of a `.prj` file. Default: what the source declares.
    pub from: Option<String>,
    pub to: Option<String>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub inverse: bool,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub override_crs: bool,
    pub operation: Option<String>,
    pub grids: Option<PathBuf>,
    pub heights: Option<Heights>,
    /// `false` admits coordinates that lie far outside the area of their CRS.
    pub guards: Option<bool>,
    pub model: Option<String>,
    /// This and the next four are for control points.
    pub degree: Option<usize>,
    pub axes: Option<Axes>,
    pub angles: Option<Angles>,
    pub tolerance: Option<Tolerance>,
    pub max_dropped: Option<usize>,
    pub parameters: Option<Provider>,
}

const MAX_NAME_CHARS: usize = 100;

impl Pipeline {
    /// `overrides` replace values of `[variables]`. Paths in the file are relative to its folder.
    pub fn load(path: &Path, overrides: &[(String, String)]) -> Result<Self> {
        let mut pipeline: Pipeline = parse::parse(path, overrides)?;
        let length = pipeline.name.trim().chars().count();
        if !(1..=MAX_NAME_CHARS).contains(&length) || pipeline.name.contains(char::is_control) {
            let cause = format!("`name` must be 1 to {MAX_NAME_CHARS} characters on one line");
            return Err(Error::usage(cause).with_cure("name the pipeline after its target")).at(path.display());
        }
        let folder = folder_of(path);
        pipeline.source.url.rebase(folder);
        pipeline.target.url.rebase(folder);
        pipeline.files.iter_mut().for_each(|rule| rebase_crs(&mut rule.from, folder));
        pipeline.transform.iter_mut().for_each(|transform| transform.rebase(folder));
        Ok(pipeline)
    }

    /// A plain copy of all tables, named after its two ends.
    pub fn between(source: Address, target: Address) -> Self {
        Pipeline {
            name: default_name(&source, &target),
            _variables: serde::de::IgnoredAny,
            source: SourceSettings {
                url: source,
                capture: CaptureMethod::default(),
                format: None,
                encoding: None,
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
    /// Reads `[transform]` from a file, which need not be a whole pipeline.
    pub fn load(path: &Path, overrides: &[(String, String)]) -> Result<Self> {
        #[derive(Deserialize)]
        struct Part {
            transform: Option<TransformSettings>,
            #[serde(default)]
            files: Vec<FileRule>,
        }
        let Part { transform, files } = parse::parse(path, overrides)?;
        let missing = || Error::usage("`transform` is missing").with_cure("add it").at(path.display());
        let mut transform = transform.or_else(|| files.first().map(|_| Self::default())).ok_or_else(missing)?;
        transform.rebase(folder_of(path));
        Ok(transform)
    }

    fn rebase(&mut self, folder: &Path) {
        [&mut self.from, &mut self.to].into_iter().for_each(|crs| rebase_crs(crs, folder));
        self.grids.iter_mut().for_each(|path| *path = folder.join(&path));
        self.parameters.iter_mut().for_each(|provider| provider.rebase(folder));
    }
}

impl FileRule {
    /// Reads `[[files]]` from a file, which need not be a whole pipeline.
    pub fn load(path: &Path, overrides: &[(String, String)]) -> Result<Vec<Self>> {
        #[derive(Deserialize)]
        struct Part {
            #[serde(default)]
            files: Vec<FileRule>,
        }
        let Part { mut files } = parse::parse(path, overrides)?;
        files.iter_mut().for_each(|rule| rebase_crs(&mut rule.from, folder_of(path)));
        Ok(files)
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
