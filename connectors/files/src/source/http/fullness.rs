//! A page that names neither a next one nor its end may still be one of many. Its size tells, or the server does when
//! it is asked for more.

use super::url::Url;

/// No server is asked again for an answer with more records.
pub const MAX_PAGE: u64 = 10_000;

/// What addresses and pages call the number of records on a page, as [`bare`] spells it.
pub const SIZES: [&str; 9] = [
    "limit",
    "perpage",
    "pagesize",
    "pagelimit",
    "maxresults",
    "maxrecords",
    "maxfeatures",
    "resultrecordcount",
    "top",
];

const PAGES: [&str; 7] = ["page", "_page", "pageNo", "pageNum", "pageNumber", "pageIndex", "current"];
const OFFSETS: [&str; 7] = ["offset", "$offset", "skip", "$skip", "start", "startIndex", "resultOffset"];

/// A name without its letter case and punctuation.
pub fn bare(name: &str) -> String {
    name.replace(|letter: char| !letter.is_ascii_alphabetic(), "").to_ascii_lowercase()
}

fn pairs(url: &Url) -> impl Iterator<Item = &str> {
    url.target.split_once('?').into_iter().flat_map(|(_, query)| query.split('&'))
}

/// The name and value of the first parameter that has one of these names and is a number.
fn number<'a>(url: &'a Url, names: &[&str]) -> Option<(&'a str, u64)> {
    let decoded = |name: &str| bare(&percent_encoding::percent_decode_str(name).decode_utf8_lossy());
    let named = pairs(url).filter_map(|pair| pair.split_once('='));
    let mut wanted = named.filter(|(own, _)| names.iter().any(|name| bare(name) == decoded(own)));
    wanted.find_map(|(name, value)| Some((name, value.parse().ok()?)))
}

pub fn asked_size(url: &Url) -> Option<u64> {
    number(url, &SIZES).map(|(_, size)| size)
}

pub fn names_a_position(url: &Url) -> bool {
    number(url, &PAGES).or_else(|| number(url, &OFFSETS)).is_some()
}

/// Whether a server might choose this number for the size of its pages.
pub fn is_round(records: u64) -> bool {
    let step = if records <= 50 { 5 } else { 50 };
    (10..=MAX_PAGE).contains(&records) && (records.is_multiple_of(step) || records.is_power_of_two())
}

/// Whether so many records are far more often a server's limit than all that it has.
pub fn is_notorious_cap(records: u64) -> bool {
    [1000, 2000, 5000, 10_000].contains(&records)
}

/// Whether an answer that gives no sign of its end may be capped, where the one before had `earlier` records. A
/// table that shrinks to a round number has shown that the server sends more, unless a cap has just been set.
pub fn may_be_cap(records: u64, earlier: Option<u64>) -> bool {
    let is_usual_cap = [50, 100, 200, 250, 500].contains(&records) || is_notorious_cap(records);
    is_usual_cap || (is_round(records) && Some(records) >= earlier)
}

/// Addresses at which a server that knows the usual parameters has what follows these records, each with the
/// placeholder that would read it.
pub fn sequels(url: &Url, records: u64) -> [(Url, &'static str); 2] {
    [(&PAGES, 1, 2, "{page}"), (&OFFSETS, records, records, "{offset}")].map(|(names, step, second, placeholder)| {
        let (own, path) = (number(url, names), url.target.split('?').next().unwrap_or_default());
        let kept = pairs(url).filter(|pair| pair.split('=').next() != own.map(|(name, _)| name)).map(str::to_owned);
        let added: Vec<String> = match own {
            Some((name, value)) => vec![format!("{name}={}", value.saturating_add(step))],
            None => names.iter().map(|name| format!("{name}={second}")).collect(),
        };
        let target = format!("{path}?{}", kept.chain(added).collect::<Vec<_>>().join("&"));
        (Url { target, ..url.clone() }, placeholder)
    })
}
