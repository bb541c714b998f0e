//! The strings of a parsed file, and the `${NAME}`s in them.

use std::borrow::Cow;

use datumsync_connector::{Error, Result};
use toml::Spanned;
use toml::de::{DeTable, DeValue};

use super::parse::Located;

/// The keys of a table's rule that hold SQL.
const SQL_KEYS: [&str; 3] = ["where", "columns", "query"];

/// Takes a string, and whether it is SQL.
type Visit<'a> = &'a mut dyn FnMut(&mut Cow<str>, bool) -> Result<()>;

pub(super) fn visit_strings(document: &mut DeTable, visit: Visit) -> Result<(), Located> {
    fn descend(value: &mut Spanned<DeValue>, path: &mut Vec<String>, visit: Visit) -> Result<(), Located> {
        let start = value.span().start;
        match value.get_mut() {
            DeValue::String(text) => {
                let is_sql =
                    matches!(&path[..], [section, key, ..] if section == "tables" && SQL_KEYS.contains(&&**key));
                visit(text, is_sql).map_err(|error| (error, Some(start)))
            }
            DeValue::Array(items) => items.iter_mut().try_for_each(|item| descend(item, path, visit)),
            DeValue::Table(table) => members(table, path, visit),
            _ => Ok(()),
        }
    }
    fn members(table: &mut DeTable, path: &mut Vec<String>, visit: Visit) -> Result<(), Located> {
        for (key, value) in table.iter_mut() {
            path.push(key.get_ref().to_string());
            descend(value, path, visit)?;
            path.pop();
        }
        Ok(())
    }
    members(document, &mut Vec::new(), visit)
}

/// The variables that a string names, as far as it is well formed.
pub(super) fn names_in(text: &str) -> Vec<String> {
    let mut names = Vec::new();
    let _ = expand(text, &mut |name| {
        names.push(name.to_owned());
        Ok(String::new())
    });
    names
}

/// `$${` stands for a literal `${`.
pub(super) fn expand(mut text: &str, value_of: &mut dyn FnMut(&str) -> Result<String>) -> Result<String> {
    let mut expanded = String::new();
    while let Some((before, after)) = text.split_once("${") {
        expanded.push_str(before);
        text = after;
        if before.ends_with('$') {
            expanded.push('{');
            continue;
        }
        let unclosed =
            || Error::usage("a `${` is never closed").with_cure("close it with `}`, or write `$${` for the text");
        let (name, after) = after.split_once('}').ok_or_else(unclosed)?;
        expanded.push_str(&value_of(name)?);
        text = after;
    }
    Ok(expanded + text)
}
