//! Gathers the pages of a JSON API into one file. An answer that is known to be partial is never taken as whole.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::path::Path;

use datumsync_connector::{At, Error, Result};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::Value as Json;
use twox_hash::XxHash3_128;

use super::client::{Answer, Client, Url};
use crate::formats::json::each_record;
use crate::{Format, Options};

const MAX_PAGES: u64 = 100_000;

/// Members of a page that may hold the ones below.
const NESTS: [&str; 8] = ["links", "_links", "paging", "pagination", "meta", "metadata", "info", "properties"];
const LINKS: [&str; 7] = ["next", "nexturl", "nextlink", "nextpage", "nextpageurl", "odatanextlink", "nextrecordsurl"];
const CURSORS: [&str; 5] = ["nextcursor", "nextpagetoken", "nexttoken", "next", "nextpage"];
const FLAGS: [&str; 5] = ["hasmore", "hasnext", "hasnextpage", "more", "exceededtransferlimit"];
const TOTALS: [&str; 7] =
    ["total", "totalcount", "count", "numbermatched", "odatacount", "totalelements", "totalitems"];
const PAGE_COUNTS: [&str; 4] = ["totalpages", "pagecount", "lastpage", "pages"];

pub struct Pager {
    template: Url,
    /// The address names a file, in which a member such as `total` may mean anything.
    is_file: bool,
    pages: u64,
    records: u64,
    cursor: String,
}

impl Pager {
    pub fn new(template: &Url, is_file: bool) -> Pager {
        Pager { template: template.clone(), is_file, pages: 0, records: 0, cursor: String::new() }
    }

    fn has(&self, placeholder: &str) -> bool {
        self.template.target.contains(placeholder)
    }

    pub fn is_templated(&self) -> bool {
        ["{page}", "{page0}", "{offset}", "{cursor}"].iter().any(|placeholder| self.has(placeholder))
    }

    /// The next page's address, by the template.
    pub fn url(&self) -> Url {
        let mut url = self.template.clone();
        for (placeholder, value) in [("{page}", self.pages + 1), ("{page0}", self.pages), ("{offset}", self.records)] {
            url.target = url.target.replace(placeholder, &value.to_string());
        }
        url.target = url.target.replace("{cursor}", &utf8_percent_encode(&self.cursor, NON_ALPHANUMERIC).to_string());
        url
    }

    /// Takes the first page from the file `page`, which then holds each of the others in turn.
    pub fn gather(
        &mut self,
        client: &Client,
        mut answer: Answer,
        page: &Path,
        whole: &Path,
        format: &dyn Format,
        options: &Options,
    ) -> Result<()> {
        let mut out = BufWriter::new(File::create(whole)?);
        let (mut seen, mut crs) = (HashSet::new(), None);
        let is_lines = format.info().name == "jsonl";
        out.write_all(if is_lines { b"" } else { b"{\"data\":[\n" })?;
        loop {
            let (before, mut hasher) = (self.records, XxHash3_128::new());
            let place = format!("page {}", self.pages + 1);
            let envelope = each_record(page, is_lines, options, &mut |record| {
                hasher.write(record.as_bytes());
                self.records += 1;
                Ok(writeln!(out, "{}{record}", if self.records == 1 || is_lines { "" } else { "," })?)
            });
            let envelope = envelope.at(&place)?;
            self.pages += 1;
            crs = crs.or_else(|| envelope.get("crs").cloned());
            if self.records > before && !seen.insert(hasher.finish_128()) {
                let error = Error::data("it repeats an earlier page").with_cure("check how the API numbers its pages");
                return Err(error.at(place));
            }
            let Some(next) = self.next(&answer, &envelope, self.records > before).at(&place)? else { break };
            if self.pages == MAX_PAGES {
                return Err(
                    Error::data("it has more pages than the limit of 100,000").with_cure("ask for larger pages")
                );
            }
            answer = client.get(&next, page).at(format_args!("page {}", self.pages + 1))?;
        }
        if !is_lines {
            writeln!(out, "]{}}}", crs.map(|crs| format!(",\"crs\":{crs}")).unwrap_or_default())?;
        }
        out.flush()?;
        // A lone page stands as it was sent, with its own line numbers.
        if self.pages == 1 {
            fs::rename(page, whole)?;
        }
        Ok(())
    }

    fn next(&mut self, answer: &Answer, envelope: &Json, had_records: bool) -> Result<Option<Url>> {
        let is_address = |text: &&str| text.starts_with(['/', '?']) || text.contains("://") || text.contains('?');
        let in_list = envelope["links"].as_array().into_iter().flatten().filter(|link| link["rel"] == "next");
        let mut links =
            members(envelope, &LINKS).chain(in_list).filter_map(|link| link.as_str().or(link["href"].as_str()));
        let cursor = members(envelope, &CURSORS).find_map(|cursor| match cursor {
            Json::String(text) => Some(text.clone()).filter(|text| !text.is_empty()),
            other => other.as_u64().map(|number| number.to_string()),
        });
        let number = |names| members(envelope, names).filter_map(Json::as_u64).max();
        let flag = members(envelope, &FLAGS).find_map(Json::as_bool);
        let (total, page_count) = (number(&TOTALS).or(answer.total), number(&PAGE_COUNTS));

        let is_last = flag == Some(false) || page_count.is_some_and(|count| self.pages >= count);
        if self.has("{cursor}") {
            if let Some(cursor) = cursor.clone().filter(|cursor| !is_last && *cursor != self.cursor) {
                self.cursor = cursor;
                return Ok(Some(self.url()));
            }
        } else if self.is_templated() {
            if had_records && !is_last {
                return Ok(Some(self.url()));
            }
        } else if let Some(link) = answer.next.as_deref().or_else(|| links.find(is_address)) {
            // Some servers link on from the last page to an empty one, and from that to itself.
            let next = answer.url.join(link)?;
            return Ok(Some(next).filter(|next| had_records || next.target != answer.url.target));
        }

        let lacks_some = flag == Some(true)
            || total.is_some_and(|total| total > self.records)
            || (!self.is_templated() && self.pages == 1 && (cursor.is_some() || page_count > Some(1)));
        match (lacks_some, self.pages) {
            (false, _) => Ok(None),
            (true, 1) if self.is_file && flag != Some(true) => Ok(None),
            (true, 1) => Err(Error::data("the server has more records, but gives no link to them")
                .with_cure("put {page}, {offset} or {cursor} in the address, as in ?page={page}")),
            (true, _) => Err(Error::unavailable("the pages hold fewer records than the server counts")
                .with_cure("run it again; if pages are numbered from 0, put {page0} in the address")),
        }
    }
}

/// The members with one of these names, whatever their letter case and punctuation.
fn members<'a>(envelope: &'a Json, names: &'a [&str]) -> impl Iterator<Item = &'a Json> {
    let objects = [envelope].into_iter().chain(NESTS.map(|nest| &envelope[nest])).filter_map(Json::as_object);
    let bare = |name: &str| name.replace(|letter: char| !letter.is_ascii_alphabetic(), "").to_ascii_lowercase();
    objects.flatten().filter(move |(name, _)| names.contains(&bare(name).as_str())).map(|(_, value)| value)
}
