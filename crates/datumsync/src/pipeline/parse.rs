//! Reads TOML into settings. An error gives the line but never shows it, since it may hold a password.

use std::io::Read;
use std::path::Path;

use datumsync_connector::{Error, Result};
use datumsync_script::Variables;
use serde::de::DeserializeOwned;
use toml::Spanned;
use toml::de::{DeTable, DeValue, Deserializer};

use super::{Declaration, variables};

/// A pipeline of 10,000 tables is about one megabyte.
pub(super) const MAX_BYTES: u64 = 16 << 20;

pub(crate) fn read_bytes(path: &Path) -> Result<Vec<u8>> {
    let refuse = |cause: &dyn std::fmt::Display, cure| Error::usage(cause).with_cure(cure).at(path.display());
    let mut bytes = Vec::new();
    std::fs::File::open(path)
        .and_then(|file| file.take(MAX_BYTES + 1).read_to_end(&mut bytes))
        .map_err(|error| refuse(&error, "check the path"))?;
    if bytes.len() as u64 > MAX_BYTES {
        return Err(refuse(&"it is larger than the limit of 16 MB for settings", "check that it is the right file"));
    }
    Ok(bytes)
}

/// A small file of settings: UTF-8, or UTF-16 with its byte-order mark.
pub(crate) fn read_text(path: &Path) -> Result<String> {
    match encoding_rs::UTF_8.decode(&read_bytes(path)?) {
        (text, _, false) => Ok(text.into_owned()),
        _ => Err(Error::usage("it is not UTF-8 text")
            .with_cure("check that it is the right file, and save it as UTF-8")
            .at(path.display())),
    }
}

/// Is shown the variables that a file declares, and returns the values that replace their defaults.
pub type Ask<'a> = &'a mut dyn FnMut(&[Declaration]) -> Result<Vec<(String, String)>>;

pub(super) fn parse<T: DeserializeOwned>(path: &Path, ask: Ask) -> Result<(T, Variables)> {
    parse_with(path, |document| fill_in(document, ask))
}

pub(super) fn fill_in(document: &mut DeTable, ask: Ask) -> Result<Variables, Located> {
    let overrides = ask(&variables::declarations(document)?).map_err(|error| (error, None))?;
    variables::substitute(document, &overrides)
}

/// `prepare` may change the document before it is read as settings.
pub(super) fn parse_with<T: DeserializeOwned, Found>(
    path: &Path,
    prepare: impl FnOnce(&mut DeTable) -> Result<Found, Located>,
) -> Result<(T, Found)> {
    let text = read_text(path)?;
    let locate = |(error, offset): Located| match offset.and_then(|offset| text.get(..offset)) {
        Some(before) => error.at(format_args!("{}, line {}", path.display(), before.matches('\n').count() + 1)),
        None => error.at(path.display()),
    };
    let mut document = DeTable::parse(&text).map_err(from_toml).map_err(locate)?;
    let found = prepare(document.get_mut()).map_err(locate)?;
    Ok((T::deserialize(Deserializer::from(document)).map_err(from_toml).map_err(locate)?, found))
}

/// Every table needs a name, and a query may take that of its target.
pub(super) fn name_tables(document: &mut DeTable) -> Result<(), Located> {
    let Some(DeValue::Array(rules)) = document.get_mut("tables").map(Spanned::get_mut) else { return Ok(()) };
    for rule in rules.iter_mut() {
        let span = rule.span();
        let DeValue::Table(rule) = rule.get_mut() else { continue };
        if rule.get("name").is_none() {
            let missing = || (Error::usage("`name` is missing").with_cure("add it"), Some(span.start));
            let name = rule.get("query").and(rule.get("target")).cloned().ok_or_else(missing)?;
            rule.insert(Spanned::new(span, "name".into()), name);
        }
    }
    Ok(())
}

/// An error, and where in the file it arose.
pub(super) type Located = (Error, Option<usize>);

pub(super) fn from_toml(error: toml::de::Error) -> Located {
    (explain(error.message()), error.span().map(|span| span.start))
}

/// Serde puts the wrong name and then the right ones in backticks.
fn explain(message: &str) -> Error {
    let mut names = message.split('`').skip(1).step_by(2);
    let kind = [("unknown field", "key"), ("unknown variant", "value"), ("missing field", "")];
    match (kind.iter().find(|(start, _)| message.starts_with(start)), names.next()) {
        (Some((_, "")), Some(missing)) => Error::usage(format!("`{missing}` is missing")).with_cure("add it"),
        (Some((_, noun)), Some(wrong)) => {
            let cure = datumsync_connector::suggest(wrong, &names.collect::<Vec<_>>());
            Error::usage(format!("unknown {noun} `{wrong}`")).with_cure(cure)
        }
        _ if message.contains("escape") || message.contains("unicode") => {
            Error::usage(message).with_cure(r"write a path with backslashes in single quotes: 'C:\data\city.gpkg'")
        }
        _ => Error::usage(message).with_cure("correct the line; `datumsync init` prints an example"),
    }
}
