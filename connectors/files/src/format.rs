//! What a file format has to provide. Snapshots, atomic replacement, state and merging are built on top of it.

use std::path::{Path, PathBuf};

use datumsync_connector::{Batch, Error, Fault, Limitation, Result, Sink, Table};
use serde::{Deserialize, Serialize};

use crate::Output;

#[derive(Clone, Debug, Default)]
pub struct Options {
    /// Of the text read or written. By default a source's is detected, and a target keeps it or uses UTF-8.
    pub encoding: Option<String>,
    /// Leaves WKT as the text it is, for a copy between text formats that moves no coordinate.
    pub keeps_wkt_text: bool,
    /// The header's row in a sheet or a delimited file, counted from 1, or 0 if it has none. By default it is found.
    pub header_row: Option<u64>,
    /// The columns that are named as coordinates, and so are transformed.
    pub coordinates: Vec<String>,
    /// As the last sync found them.
    pub habits: Habits,
}

impl Options {
    pub fn with_encoding(encoding: Option<&str>) -> Options {
        Options { encoding: encoding.map(str::to_owned), ..Options::default() }
    }
}

/// How a file is written, where one version of it alone cannot tell. A sync carries this from run to run.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Habits {
    /// The encoding that its bytes have shown, if neither the file nor the user names one.
    pub encoding: Option<String>,
    /// Whether every version so far has ended its last line.
    pub ends_last_line: Option<bool>,
    /// In bytes, of a file that may lack that line end. The length of a web API's answer is in records.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub length: Option<u64>,
    /// The bytes before and in the last cell, if no line end follows it. Its text could give coordinates away.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub open_row: Option<(usize, usize)>,
}

#[derive(Clone, Copy, Debug, Serialize)]
pub struct FormatInfo {
    /// As `format` and `--target-format` spell it.
    pub name: &'static str,
    pub title: &'static str,
    /// In lower case. New files get the first.
    pub extensions: &'static [&'static str],
    pub reads: bool,
    pub writes: bool,
    /// Otherwise a dataset holds one table, which is named after the file.
    pub holds_many_tables: bool,
}

impl FormatInfo {
    /// Whether this is the format's name or one of its extensions.
    pub fn answers_to(&self, name: &str) -> bool {
        self.extensions.iter().chain([&self.name]).any(|own| own.eq_ignore_ascii_case(name))
    }
}

/// A way of storing tables in a dataset: a file, a file with companions, or a folder.
///
/// Errors need not name the dataset; the caller does.
pub trait Format: Sync {
    fn info(&self) -> FormatInfo;

    /// The files that may belong to the dataset at `path`, whether or not they exist; a folder stands for all in
    /// it. They are watched together, and those that a new version lacks are removed with the old one.
    fn parts(&self, path: &Path) -> Vec<PathBuf> {
        vec![path.to_owned()]
    }

    fn open(&self, path: &Path, options: &Options) -> Result<Box<dyn Reader>>;

    /// What the format cannot hold of a table, as far as its definition tells.
    fn limitations(&self, table: &Table, options: &Options) -> Result<Vec<Limitation>>;

    /// Starts a new dataset with its first table.
    fn create(&self, output: &Output, table: &Table, options: &Options) -> Result<Box<dyn Writer>>;
}

/// One dataset as it was when it was opened.
pub trait Reader: Send {
    fn tables(&mut self) -> Result<Vec<String>>;

    /// `name` is one of [`Reader::tables`].
    fn describe(&mut self, name: &str) -> Result<Table>;

    /// Reads every row, in the file's order. `table` may list fewer columns than were described, in any order.
    fn scan(&mut self, table: &Table, sink: Sink<Batch>) -> Result<()>;

    /// A sentence for each thing that is not copied, or that had to be guessed.
    fn notes(&mut self) -> Result<Vec<String>>;

    /// What the next sync is to be given as [`Options::habits`].
    fn habits(&self) -> Habits {
        Habits::default()
    }

    /// Files that turn out to belong to the dataset, beyond [`Format::parts`].
    fn linked_files(&self) -> Vec<PathBuf> {
        Vec::new()
    }
}

/// Writes a dataset from start to end. It may be dropped unfinished; the caller removes what it left.
pub trait Writer: Send {
    /// Returns the rows it left out because the format cannot hold them.
    fn write(&mut self, batch: &Batch) -> Result<Vec<Fault>>;

    /// Ends one table and starts another, in a format that holds many.
    fn next_table(&mut self, table: &Table) -> Result<()> {
        Err(Error::usage(format!("the file holds one table, so it has no room for {:?}", table.name)))
    }

    /// Completes and closes every file. The caller flushes them to disk.
    fn finish(self: Box<Self>) -> Result<()>;
}

/// The name of the table in a file that holds one.
pub fn table_name(path: &Path) -> String {
    path.file_stem().unwrap_or_default().to_string_lossy().into_owned()
}
