//! A file or a paged JSON API on the web. Each snapshot is a download into a temporary folder.

mod client;
mod pages;

use std::time::{Duration, Instant};

use datumsync_connector::{At, Batch, Capture, Error, Result, Sink, Source, Store, Table};
use tempfile::TempDir;

use super::cannot_capture;
use super::union::Union;
use crate::{Format, Options, format_named, table_name};
use client::{Client, Url};
use pages::Pager;

/// How often `--watch` asks again.
const POLL: Duration = Duration::from_secs(10);

pub struct HttpSource {
    url: Url,
    client: Client,
    format: Option<&'static dyn Format>,
    options: Options,
    last_read: Option<Instant>,
    snapshot: Option<(Union, TempDir)>,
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
        format: Option<&'static dyn Format>,
        options: Options,
    ) -> Result<HttpSource> {
        let format = format.or_else(|| format_named(&extension_in(url)?));
        let url = Url::parse(url)?;
        Ok(HttpSource { client: Client::new(&url, password), url, format, options, last_read: None, snapshot: None })
    }

    fn download(&self) -> Result<(Union, TempDir)> {
        let folder = tempfile::tempdir().at("a temporary folder")?;
        let name = table_name(self.url.file_name().as_ref());
        let first = folder.path().join("page");
        let mut pager = Pager::new(&self.url, self.format.is_some());
        let answer = self.client.get(&pager.url(), &first)?;
        let format = self.format.or_else(|| format_named(format_of(&answer.content_type)?)).ok_or_else(|| {
            Error::data(format!("the server sent {:?}, which is no format that can be read", answer.content_type))
                .with_cure("check the address; a login page often comes in the place of the data")
        })?;
        let path = folder.path().join(format!("{}.{}", crate::target::safe_name(&name), format.info().extensions[0]));
        if ["json", "jsonl", "geojson"].contains(&format.info().name) {
            pager.gather(&self.client, answer, &first, &path, format, &self.options)?;
        } else if answer.next.is_some() || pager.is_templated() {
            return Err(Error::data("it comes in pages, and only JSON is read page by page").with_cure("ask for JSON"));
        } else {
            std::fs::rename(&first, &path)?;
        }
        let mut union = Union::default();
        let name = Some(name.as_str()).filter(|_| !format.info().holds_many_tables);
        union.add(self.url.to_string(), format.open(&path, &self.options)?, name)?;
        Ok((union, folder))
    }

    fn snapshot(&mut self) -> Result<&mut Union> {
        self.snapshot.as_mut().map(|(union, _)| union).ok_or_else(super::outside_snapshot)
    }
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
    ];
    words.into_iter().find(|(word, _)| content_type.contains(word)).map(|(_, format)| format)
}

impl Store for HttpSource {
    fn identity(&mut self, _table: &str) -> Result<String> {
        Ok(self.url.to_string())
    }

    fn describe(&mut self, table: &str) -> Result<Option<Table>> {
        self.snapshot()?.describe(table)
    }

    fn scan(&mut self, table: &Table, sink: Sink<Batch>) -> Result<()> {
        self.snapshot()?.scan(table, sink)
    }
}

impl Source for HttpSource {
    fn begin(&mut self) -> Result<()> {
        self.snapshot = None;
        self.last_read = Some(Instant::now());
        self.snapshot = Some(self.download().at(&self.url)?);
        Ok(())
    }

    fn end(&mut self) -> Result<()> {
        self.snapshot = None;
        Ok(())
    }

    fn tables(&mut self) -> Result<Vec<String>> {
        Ok(self.snapshot()?.names())
    }

    fn left_behind(&mut self) -> Result<Vec<String>> {
        self.snapshot()?.notes()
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
