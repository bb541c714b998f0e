//! A file or a paged JSON API on the web. Each snapshot is a download into a temporary folder.

mod client;
mod companions;
mod envelope;
mod fullness;
mod pages;
mod url;

use std::fs::{self, File};
use std::io::Read;
use std::path::Path;
use std::time::{Duration, Instant};

use datumsync_connector::{At, Batch, Capture, Error, Result, Sink, Source, Store, Table};

use super::union::Union;
use super::{cannot_capture, recall};
use crate::formats::json::LIST_NOTE;
use crate::text::Charset;
use crate::{Habits, Options, Reader, Scratch, format_named, table_name};
use client::{Answer, Client, parameter};
use pages::Pager;
use url::Url;

/// How often `--watch` asks again.
const POLL: Duration = Duration::from_secs(10);

/// Reads downloads, in formats that this crate need not know.
pub trait Opener: Send {
    /// The usual extension of the format that has this name or extension.
    fn extension_of(&self, name: &str) -> Option<&'static str>;

    fn open(&self, path: &Path, options: &Options) -> Result<Box<dyn Reader>>;
}

pub struct HttpSource {
    url: Url,
    client: Client,
    opener: Box<dyn Opener>,
    /// Unless only the answer can tell.
    extension: Option<String>,
    options: Options,
    habits: serde_json::Value,
    last_read: Option<Instant>,
    snapshot: Option<Union>,
    note: Option<String>,
    /// See [`Pager::unconfirmed`].
    unconfirmed: Option<u64>,
    has_joined_pages: bool,
    /// It outlasts the snapshot, since a target may copy definitions from it until it commits.
    folder: Option<Scratch>,
}

/// An address without its password, and without its query, which often holds a key.
pub fn redacted(url: &str) -> String {
    Url::parse(url).map_or_else(|_| "the address".to_owned(), |url| url.to_string())
}

/// The extension in an address, if it has one.
pub fn extension_in(url: &str) -> Option<String> {
    Some(Url::parse(url).ok()?.file_name().rsplit_once('.')?.1.to_owned())
}

impl HttpSource {
    /// Without a `format`, the address's extension or the server's content type decides. A `password` goes with the
    /// address's user, or without one is a bearer token.
    pub fn open(
        url: &str,
        password: Option<&str>,
        format: Option<&str>,
        options: Options,
        opener: Box<dyn Opener>,
    ) -> Result<HttpSource> {
        let own =
            extension_in(url).map(|own| own.to_ascii_lowercase()).filter(|own| opener.extension_of(own).is_some());
        let extension = format.and_then(|name| opener.extension_of(name)).map(str::to_owned).or(own);
        let url = Url::parse(url)?;
        let (client, (habits, last_read, snapshot, note, unconfirmed, has_joined_pages, folder)) =
            (Client::new(&url, password), Default::default());
        Ok(HttpSource {
            url,
            client,
            opener,
            extension,
            options,
            habits,
            last_read,
            snapshot,
            note,
            unconfirmed,
            has_joined_pages,
            folder,
        })
    }

    fn download(&mut self) -> Result<(Union, Scratch)> {
        let folder = Scratch::new()?;
        let name = table_name(self.url.file_name().as_ref());
        let first = folder.path().join("page");
        let mut pager = Pager::new(&self.url, self.extension.is_some());
        let answer = self.client.get(&pager.url(), &first)??;
        let extension = self.extension.clone().map_or_else(|| self.extension_by(&answer, &first), Ok)?;
        let path = folder.path().join(format!("{}.{extension}", crate::target::safe_name(&name)));
        let mut options = recall(&self.options, &self.habits);
        options.encoding = options.encoding.or_else(|| declared_encoding(&answer));
        let tag = answer.tag.clone();
        match format_named(&extension).map(|format| format.info().name) {
            Some(format @ ("json" | "jsonl" | "geojson")) => {
                pager.gather(&self.client, answer, &first, &path, format == "jsonl", &options)?;
                if pager.has_joined_pages() {
                    options.encoding = Some("UTF-8".to_owned());
                }
            }
            _ if answer.next.is_some() || pager.is_templated() => {
                return Err(
                    Error::data("it comes in pages, and only JSON is read page by page").with_cure("ask for JSON")
                );
            }
            _ => fs::rename(&first, &path)?,
        }
        companions::fetch(&self.client, &self.url, &path, tag)?;
        let mut reader = self.opener.open(&path, &options)?;
        let is_named_after_file = reader.tables()? == [table_name(&path)];
        let mut union = Union::default();
        union.add(self.url.to_string(), reader, is_named_after_file.then_some(name.as_str()))?;
        self.has_joined_pages = pager.has_joined_pages();
        (self.note, self.unconfirmed) = (pager.note, pager.unconfirmed);
        Ok((union, folder))
    }

    /// By the name that the server gives the file, its content type, or its first bytes.
    fn extension_by(&self, answer: &Answer, body: &Path) -> Result<String> {
        let mut start = Vec::new();
        File::open(body)?.take(64).read_to_end(&mut start)?;
        let named = answer.file_name.as_deref().and_then(|name| self.opener.extension_of(name.rsplit_once('.')?.1));
        let extension = match (named.or_else(|| format_of(&answer.content_type)), start.trim_ascii_start()) {
            // Windows gives CSV files Excel's content type.
            (Some("xls"), [first, ..]) if named.is_none() && *first != 0xd0 && !start.starts_with(b"PK") => Some("csv"),
            (None, [b'[' | b'{', ..]) => Some("json"),
            (extension, _) => extension,
        };
        extension.map(str::to_owned).ok_or_else(|| {
            Error::data(format!("the server sent {:?}, which does not say its format", answer.content_type))
                .with_cure("check the address, or name the format with `format` (--format)")
        })
    }

    fn snapshot(&mut self) -> Result<&mut Union> {
        self.snapshot.as_mut().ok_or_else(super::outside_snapshot)
    }
}

/// Servers put these two on text of any encoding, so they say nothing.
fn declared_encoding(answer: &Answer) -> Option<String> {
    let encoding = Charset::named(parameter(&answer.content_type, "charset")?).ok()?.encoding;
    (!["UTF-8", "windows-1252"].contains(&encoding.as_str())).then_some(encoding)
}

fn format_of(content_type: &str) -> Option<&'static str> {
    let words = [
        ("geo+json", "geojson"),
        ("ndjson", "jsonl"),
        ("jsonl", "jsonl"),
        ("json", "json"),
        ("csv", "csv"),
        ("tab-separated", "tsv"),
        ("parquet", "parquet"),
        ("spreadsheetml", "xlsx"),
        ("ms-excel", "xls"),
        ("geopackage", "gpkg"),
        ("flatgeobuf", "fgb"),
        ("gml", "gml"),
        ("kml", "kml"),
        ("/zip", "zip"),
        ("x-zip", "zip"),
    ];
    words.into_iter().find(|(word, _)| content_type.contains(word)).map(|(_, format)| format)
}

impl Store for HttpSource {
    fn identity(&mut self, _table: &str) -> Result<String> {
        Ok(self.url.to_string())
    }

    fn describe(&mut self, table: &str) -> Result<Option<Table>> {
        let earlier = recall(&self.options, &self.habits).habits.length;
        let possible_cap = self.unconfirmed.filter(|&records| fullness::may_be_cap(records, earlier));
        Ok(self.snapshot()?.describe(table)?.map(|table| Table { possible_cap, ..table }))
    }

    fn scan(&mut self, table: &Table, sink: Sink<Batch>) -> Result<()> {
        self.snapshot()?.scan(table, sink)
    }
}

impl Source for HttpSource {
    fn begin(&mut self) -> Result<()> {
        (self.snapshot, self.folder) = (None, None);
        self.last_read = Some(Instant::now());
        (self.snapshot, self.folder) = Some(self.download().at(&self.url)?).unzip();
        Ok(())
    }

    fn end(&mut self) -> Result<()> {
        if let Some(union) = self.snapshot.take() {
            let habits = union.habits().next().map(|own| Habits { length: self.unconfirmed.or(own.length), ..own });
            self.habits = serde_json::json!(habits);
        }
        Ok(())
    }

    fn habits(&mut self) -> Option<&mut serde_json::Value> {
        Some(&mut self.habits)
    }

    fn tables(&mut self) -> Result<Vec<String>> {
        Ok(self.snapshot()?.names())
    }

    fn left_behind(&mut self) -> Result<Vec<String>> {
        let notes = self.snapshot()?.notes()?.into_iter();
        // Joined pages are in a list of our own, whose name means nothing to the user.
        Ok(notes.filter(|note| !(self.has_joined_pages && note.contains(LIST_NOTE))).chain(self.note.clone()).collect())
    }

    fn waiting_editors(&self) -> Option<datumsync_connector::Probe> {
        None
    }

    fn wait(&mut self, timeout: Duration) -> Result<bool> {
        let rest = self.last_read.map_or(Duration::ZERO, |last| POLL.saturating_sub(last.elapsed()));
        std::thread::sleep(rest.min(timeout));
        Ok(rest <= timeout)
    }

    fn capture(&mut self) -> Result<&mut dyn Capture> {
        Err(cannot_capture().at(&self.url))
    }
}
