//! Gathers the pages of a JSON API into one file. An answer that is known to be partial is never taken as whole.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::path::Path;

use datumsync_connector::{At, Error, Kind, Result};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use twox_hash::XxHash3_128;

use super::client::{Answer, Client};
use super::envelope::Envelope;
use super::fullness;
use super::url::Url;
use crate::Options;
use crate::formats::json::Page;

const MAX_PAGES: u64 = 100_000;

const PAGING: &str = "put {page}, {offset} or {cursor} in the address, as in ?page={page}";

pub struct Pager {
    template: Url,
    /// The address names a file, in which a member such as `total` may mean anything.
    is_file: bool,
    pages: u64,
    records: u64,
    cursor: String,
    /// Of the first page, if its records are in a list.
    first: Option<Envelope>,
    /// The name of that list.
    list: Option<String>,
    /// The server's latest counts. An empty page may count nothing at all.
    total: Option<u64>,
    page_count: Option<u64>,
    /// About an answer that looks like a full page, though nothing shows that there is another.
    pub note: Option<String>,
    /// The number of records, if they end without a word from the server that they are all.
    pub unconfirmed: Option<u64>,
}

impl Pager {
    pub fn new(template: &Url, is_file: bool) -> Pager {
        let (pages, records, cursor, first, list, total, page_count, note, unconfirmed) = Default::default();
        let template = template.clone();
        Pager { template, is_file, pages, records, cursor, first, list, total, page_count, note, unconfirmed }
    }

    fn has(&self, placeholder: &str) -> bool {
        self.template.target.contains(placeholder)
    }

    pub fn is_templated(&self) -> bool {
        ["{page}", "{page0}", "{offset}", "{cursor}"].iter().any(|placeholder| self.has(placeholder))
    }

    pub fn has_joined_pages(&self) -> bool {
        self.pages > 1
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
        is_lines: bool,
        options: &Options,
    ) -> Result<()> {
        let mut out = BufWriter::new(File::create(whole)?);
        let (mut seen, mut is_sure_of_end) = (HashSet::new(), false);
        out.write_all(if is_lines { b"" } else { b"{\"data\":[\n" })?;
        loop {
            let place = format!("page {}", self.pages + 1);
            let sent_cursor = self.cursor.clone();
            let (envelope, hash) = self.append(page, is_lines, options, &mut out).at(&place)?;
            self.total = envelope.total().max(answer.total).filter(|&total| total > 0).or(self.total);
            self.page_count =
                envelope.page_count().max(answer.page_count).filter(|&count| count > 0).or(self.page_count);
            if hash.is_some_and(|hash| !seen.insert(hash)) {
                let error = Error::data("it repeats an earlier page").with_cure("check how the API numbers its pages");
                return Err(error.at(place));
            }
            if self.pages == 1 && self.has("{page}") {
                self.refuse_earlier_page(client, page, is_lines, options)?;
            }
            let Some(next) = self.next(&answer, &envelope, hash.is_some())? else {
                self.refuse_part(&answer, &envelope, hash.is_some()).at(&place)?;
                is_sure_of_end = self.says_it_is_last(&envelope);
                if self.pages == 1 && !self.is_templated() {
                    self.refuse_full_page(client, &answer, &envelope, page, is_lines, options).at(place)?;
                }
                break;
            };
            if self.pages == MAX_PAGES {
                return Err(
                    Error::data("it has more pages than the limit of 100,000").with_cure("ask for larger pages")
                );
            }
            let following = format!("page {}", self.pages + 1);
            let is_cursor_kept = self.has("{cursor}") && envelope.cursor() == Some(sent_cursor);
            let last_records = is_cursor_kept.then(|| record_hashes(page, is_lines, options)).flatten();
            answer = match client.get(&next, page).at(&following)? {
                // Some servers have no empty page after the last.
                Err(_) if self.is_templated() && !self.has("{cursor}") && !self.is_promised(&envelope, true) => {
                    break;
                }
                found => found.at(following)?,
            };
            // Under an unchanged cursor one server scrolls on, and another sends its last page again, perhaps grown.
            let is_resent =
                |last: Vec<_>| record_hashes(page, is_lines, options).is_some_and(|new| new.starts_with(&last));
            if last_records.is_some_and(is_resent) {
                self.refuse_part(&answer, &envelope, true).at(place)?;
                break;
            }
        }
        // A search engine's pages run dry at its cap, as they would at the end.
        if self.pages > 1 && self.total.is_none() && !is_sure_of_end && fullness::is_notorious_cap(self.records) {
            self.unconfirmed = Some(self.records);
        }
        if !is_lines {
            let crs = self.first.as_ref().and_then(|first| first.0.get("crs"));
            writeln!(out, "]{}}}", crs.map(|crs| format!(",\"crs\":{crs}")).unwrap_or_default())?;
        }
        out.flush()?;
        // A lone page stands as it was sent, with its own line numbers.
        if self.pages == 1 {
            fs::rename(page, whole)?;
        }
        Ok(())
    }

    fn says_it_is_last(&self, envelope: &Envelope) -> bool {
        envelope.has_more() == Some(false)
            || self.page_count == Some(self.pages)
            || (envelope.has_place_for_cursor() && envelope.cursor().is_none())
    }

    /// An API that numbers its pages from 1 refuses page 0, or takes it for the first.
    fn refuse_earlier_page(&self, client: &Client, first: &Path, is_lines: bool, options: &Options) -> Result<()> {
        let first_record = |path: &Path| {
            let (page, mut found) = (Page::open(path, is_lines, options).ok()?, None);
            page.each_record(&mut |record| Ok(_ = found.get_or_insert_with(|| record.to_owned()))).ok()?;
            found.filter(|_| is_lines || page.has_list())
        };
        let (mut url, path) = (self.template.clone(), first.with_extension("zero"));
        url.target = url.target.replace("{page}", "0").replace("{offset}", "0");
        let earlier = client.get(&url, &path).ok().and_then(Result::ok).and_then(|_| first_record(&path));
        if earlier.is_none() || earlier == first_record(first) {
            return Ok(());
        }
        Err(Error::unavailable("the server has other records on a page 0, which {page} leaves out")
            .with_cure("put {page0} in the address; if pages are numbered from 1, the data just changed: run it again"))
    }

    /// Fails if the only page, in the file `path`, is as large as a page may be, or the server has others.
    fn refuse_full_page(
        &mut self,
        client: &Client,
        answer: &Answer,
        envelope: &Envelope,
        path: &Path,
        is_lines: bool,
        options: &Options,
    ) -> Result<()> {
        let (url, records) = (&self.template, self.records);
        if records == 0 || self.says_it_is_last(envelope) {
            return Ok(());
        }
        let is_counted = answer.total.is_some() || (envelope.has_sure_total() && self.total == Some(records));
        if !is_counted && [fullness::asked_size(url), envelope.page_size()].contains(&Some(records)) {
            let cause = format!("its {records} records fill a page, and it does not say that it is the last");
            return Err(Error::data(cause).with_cure(PAGING));
        }
        self.unconfirmed = (!is_counted).then_some(records);
        if !(fullness::is_round(records) || (records <= fullness::MAX_PAGE && fullness::names_a_position(url))) {
            return Ok(());
        }
        let own: HashSet<_> = record_hashes(path, is_lines, options).into_iter().flatten().collect();
        let other = path.with_extension("other");
        // A server may refuse a parameter that it does not know. One that is out of reach has not answered.
        let is_all_new = |url: &Url| match client.get(url, &other) {
            Err(error) if error.kind() == Kind::Unavailable => Err(error),
            Ok(Ok(_)) => Ok(record_hashes(&other, is_lines, options)
                .is_some_and(|found| !found.iter().any(|hash| own.contains(hash)))),
            _ => Ok(false),
        };
        for (sequel, placeholder) in fullness::sequels(url, records) {
            // One that fails twice, and answers its own address in between, fails at the parameters.
            let is_other =
                is_all_new(&sequel).or_else(|_| is_all_new(url).map(|_| is_all_new(&sequel).unwrap_or(false)))?;
            // Readings that change by the second are all new at any address.
            if is_other && !is_all_new(url)? {
                return Err(Error::data("the server has more records when it is asked for the next page").with_cure(
                    format!("put {placeholder} in the address, as the value of the API's parameter for paging"),
                ));
            }
        }
        if !self.is_file && !is_counted && fullness::is_notorious_cap(records) {
            let cause =
                format!("the server sent exactly {records} records, a usual cap, and no sign that they are all");
            return Err(Error::data(cause)
                .with_cure(format!("{PAGING}; if the answer is whole, name the format (--format json)")));
        }
        self.note = (!self.is_file && !is_counted && fullness::is_round(records)).then(|| {
            format!("the server sent exactly {records} records and no sign of more; if it caps its answers, {PAGING}")
        });
        Ok(())
    }

    /// Writes a page's records. Returns what else it says, and their hash if there are any.
    fn append(
        &mut self,
        path: &Path,
        is_lines: bool,
        options: &Options,
        out: &mut impl Write,
    ) -> Result<(Envelope, Option<u128>)> {
        let page = Page::open(path, is_lines, options)?;
        let (before, mut hasher, mut lone) = (self.records, XxHash3_128::new(), Envelope::default());
        let (list, around) = page.each_record(&mut |record| {
            if !page.has_list() && !is_lines && self.records == before {
                lone = Envelope(serde_json::from_str(record).unwrap_or_default());
                // The list is null or left out on an empty page, whose one object is no record.
                if self.first.is_some() {
                    return Ok(());
                }
            }
            hasher.write(record.as_bytes());
            self.records += 1;
            Ok(writeln!(out, "{}{record}", if self.records == 1 || is_lines { "" } else { "," })?)
        })?;
        let is_report = !self.is_file && self.first.is_none() && self.records == before + 1 && lone.is_only_a_report();
        let envelope = if self.first.is_some() && !page.has_list() { lone } else { Envelope(around) };
        let is_api = !self.is_file || self.pages > 0;
        let is_unlike_first = self.first.as_ref().is_some_and(|first| match page.has_list() {
            true => self.records > before && list != self.list,
            false => !envelope.is_like(first),
        });
        if is_report
            || is_unlike_first
            || (is_api && envelope.reports_failure(self.first.as_ref().unwrap_or(&envelope)))
        {
            return Err(Error::unavailable("the server sent an error message in the place of the records")
                .with_cure("open the address in a browser to read it"));
        }
        if self.pages == 0 && page.has_list() {
            (self.first, self.list) = (Some(envelope.clone()), list);
        }
        self.pages += 1;
        Ok((envelope, (self.records > before).then(|| hasher.finish_128())))
    }

    fn next(&mut self, answer: &Answer, envelope: &Envelope, had_records: bool) -> Result<Option<Url>> {
        let is_last = envelope.has_more() == Some(false) || self.page_count.is_some_and(|count| self.pages >= count);
        if self.has("{cursor}") {
            // Without a cursor, a link may lead on.
            if let Some(cursor) = envelope.cursor() {
                let is_new = std::mem::replace(&mut self.cursor, cursor) != self.cursor;
                return Ok(((is_new || had_records) && !is_last).then(|| self.url()));
            }
        } else if self.is_templated() {
            return Ok((had_records && !is_last).then(|| self.url()));
        }
        let next = answer.next.as_deref().or(envelope.link()).map(|link| answer.url.join(link)).transpose()?;
        // Some servers link on from the last page to an empty one, and from that to itself.
        Ok(next.filter(|next| had_records || next.target != answer.url.target))
    }

    /// Whether the server has said that there are more records than have come.
    fn is_promised(&self, envelope: &Envelope, had_records: bool) -> bool {
        // A counted page may be empty only if there are no records, or all of them have come.
        let is_hollow = !had_records && self.pages > 1 && self.total != Some(self.records);
        envelope.has_more() == Some(true)
            || self.total.is_some_and(|total| total > self.records)
            || self.page_count.is_some_and(|count| count > self.pages - u64::from(is_hollow))
    }

    /// Fails if the last page that can be reached is not the last.
    fn refuse_part(&self, answer: &Answer, envelope: &Envelope, had_records: bool) -> Result<()> {
        let is_promised = self.is_promised(envelope, had_records);
        if self.pages > 1 && is_promised {
            return Err(Error::unavailable("the pages hold fewer records than the server counts")
                .with_cure("run it again; if pages are numbered from 0, put {page0} in the address"));
        }
        let is_last = envelope.has_more() == Some(false) || self.page_count == Some(1);
        let is_open = self.pages == 1 && had_records && !is_last;
        // A total that is met proves nothing, since `count` is as often the page's own.
        if self.has("{cursor}") && is_open && !envelope.has_place_for_cursor() {
            return Err(Error::data("it has no cursor under a usual name, and does not say that it is the last page")
                .with_cure("use {page} or {offset} if the API takes them; if this is its only page, remove {cursor}"));
        }
        let has_unused_cursor =
            !self.is_templated() && is_open && (envelope.cursor().is_some() || envelope.has_foreign_cursor());
        if !is_promised && !has_unused_cursor {
            return Ok(());
        }
        let error = Error::data("the server has more records, but gives no link to them");
        if self.is_templated() || envelope.is_surely_paged() || answer.total.or(answer.page_count).is_some() {
            Err(error.with_cure(PAGING))
        } else if self.is_file {
            Ok(())
        } else {
            Err(error.with_cure(format!(
                "{PAGING}; if it is whole, and its `total` or the like is data, name the format (--format json)"
            )))
        }
    }
}

/// None if the page has no list of records, or an empty one.
fn record_hashes(path: &Path, is_lines: bool, options: &Options) -> Option<Vec<u128>> {
    let (page, mut hashes) = (Page::open(path, is_lines, options).ok()?, Vec::new());
    let (list, around) = page
        .each_record(&mut |record| {
            hashes.push(XxHash3_128::oneshot(record.as_bytes()));
            Ok(())
        })
        .ok()?;
    let envelope = Envelope(around);
    // A list of errors is the only list in many a report.
    let is_report = envelope.reports_failure(&envelope) || list.is_some_and(|name| fullness::bare(&name) == "errors");
    let has_records = (is_lines || page.has_list()) && !is_report;
    (has_records && !hashes.is_empty()).then_some(hashes)
}
