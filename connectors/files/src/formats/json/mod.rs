//! JSON, JSON Lines and GeoJSON. A file is read twice: once to learn its columns and their types, once for its rows.

mod document;
mod read;
mod survey;
mod write;

use std::collections::BTreeSet;
use std::path::Path;

use datumsync_connector::{Limitation, Result, Table};
use serde::{Deserialize, Serialize};

pub use survey::number as exact_number;

use crate::text::TextFile;
use crate::{Format, FormatInfo, Options, Output, Reader, Writer};

const FAMILY: &str = "json";

/// The [`datumsync_connector::Column::declared`] of a geometry that is a GeoJSON object.
const AS_OBJECT: &str = "GeoJSON";

/// Starts the note that names the list which is read.
pub(crate) const LIST_NOTE: &str = "the records are those in";

/// All three read any of the three; they differ in what they write.
#[derive(Clone, Copy, PartialEq)]
pub enum Json {
    Array,
    Lines,
    Features,
}

/// How a file was written, so that its copy can be written alike.
#[derive(Default, Serialize, Deserialize)]
struct Style {
    /// The format that the file's content is in.
    format: String,
    has_features: bool,
    /// GeoJSON often goes by `.json`, and then stays GeoJSON under that extension.
    is_named_json: bool,
    /// Columns that are left out of a record rather than null.
    optional: BTreeSet<String>,
    /// Columns that are members of a feature rather than properties, with their names there.
    members: Vec<(String, String)>,
}

/// The object around the records, if there is one.
#[derive(Default, Serialize, Deserialize)]
struct Envelope {
    /// The member that holds the records.
    list: Option<String>,
    /// The other members, as JSON text.
    others: Vec<(String, String)>,
    /// The object in `list`, if the records are one level further down.
    inner: Option<Box<Envelope>>,
}

impl Envelope {
    /// The other members of both levels.
    fn all_others(&self) -> impl Iterator<Item = &(String, String)> {
        self.others.iter().chain(self.inner.iter().flat_map(|inner| &inner.others))
    }
}

impl Format for Json {
    fn info(&self) -> FormatInfo {
        let (name, title, extensions): (_, _, &[&str]) = match self {
            Json::Array => ("json", "JSON", &["json"]),
            Json::Lines => ("jsonl", "JSON Lines", &["jsonl", "ndjson"]),
            Json::Features => ("geojson", "GeoJSON", &["geojson"]),
        };
        FormatInfo { name, title, extensions, reads: true, writes: true, holds_many_tables: false }
    }

    fn open(&self, path: &Path, options: &Options) -> Result<Box<dyn Reader>> {
        Ok(Box::new(read::JsonReader::open(*self, path, options)?))
    }

    fn limitations(&self, table: &Table, _options: &Options) -> Result<Vec<Limitation>> {
        Ok(write::limitations(*self, table))
    }

    fn create(&self, output: &Output, table: &Table, options: &Options) -> Result<Box<dyn Writer>> {
        write::create(*self, output, table, options)
    }
}

/// One answer of a paged API.
pub struct Page {
    file: TextFile,
    layout: document::Layout,
}

impl Page {
    pub fn open(path: &Path, is_lines: bool, options: &Options) -> Result<Page> {
        let file = TextFile::open(path, options)?;
        Ok(Page { layout: document::Layout::find(&file, is_lines)?, file })
    }

    /// Otherwise it holds one object after another, or a lone one.
    pub fn has_list(&self) -> bool {
        self.layout != document::Layout::Sequence
    }

    /// Visits each record as one line of JSON, and returns the name of their list and the members beside it.
    pub fn each_record(
        &self,
        visit: &mut dyn FnMut(&str) -> Result<()>,
    ) -> Result<(Option<String>, serde_json::Value)> {
        let envelope = self.layout.walk(&self.file, &mut |record, _| {
            let members =
                record.0.iter().map(|(name, value)| format!("{}:{value}", serde_json::Value::from(name.as_ref())));
            visit(&format!("{{{}}}", members.collect::<Vec<_>>().join(",")).replace(['\n', '\r'], " "))
        })?;
        let others = envelope
            .all_others()
            .map(|(name, json)| (name.clone(), serde_json::from_str::<serde_json::Value>(json).unwrap_or_default()))
            .collect();
        Ok((envelope.list, others))
    }
}
