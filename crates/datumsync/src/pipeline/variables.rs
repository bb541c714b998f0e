//! Fills in `${NAME}` and `${env:NAME}`. It works on parsed strings, so a value can never change the file's structure.

use std::collections::BTreeMap;

use datumsync_connector::{Error, Result, suggest};
use toml::Spanned;
use toml::de::{DeTable, DeValue};

type Variables = BTreeMap<String, String>;

/// An error, and where in the file it arose.
type Located = (Error, Option<usize>);

pub(super) fn substitute(document: &mut DeTable, overrides: &[(String, String)]) -> Result<(), Located> {
    let mut variables = Variables::new();
    if let Some(section) = document.remove("variables") {
        let not_a_value = |at| (Error::usage("a variable is a string, a number or a boolean"), Some(at));
        for (name, value) in section.get_ref().as_table().ok_or_else(|| not_a_value(section.span().start))? {
            let (name, start) = (name.get_ref().to_string(), value.span().start);
            let text = match value.get_ref() {
                _ if overrides.iter().any(|(overridden, _)| *overridden == name) => String::new(),
                DeValue::String(text) => expand(text, &variables).map_err(|error| (error, Some(start)))?,
                DeValue::Integer(number) => number.to_string(),
                DeValue::Float(number) => number.to_string(),
                DeValue::Boolean(flag) => flag.to_string(),
                DeValue::Datetime(time) => time.to_string(),
                DeValue::Array(_) | DeValue::Table(_) => return Err(not_a_value(start)),
            };
            let given = overrides.iter().rfind(|(overridden, _)| *overridden == name);
            variables.insert(name, given.map_or(text, |(_, value)| value.clone()));
        }
    }
    if let Some((name, _)) = overrides.iter().find(|(name, _)| !variables.contains_key(name)) {
        return Err((unknown(name, &variables).at("--set"), None));
    }
    document.iter_mut().try_for_each(|(_, value)| fill(value, &variables))
}

fn fill(value: &mut Spanned<DeValue>, variables: &Variables) -> Result<(), Located> {
    let start = value.span().start;
    match value.get_mut() {
        DeValue::String(text) => *text = expand(text, variables).map_err(|error| (error, Some(start)))?.into(),
        DeValue::Array(items) => items.iter_mut().try_for_each(|item| fill(item, variables))?,
        DeValue::Table(table) => table.iter_mut().try_for_each(|(_, item)| fill(item, variables))?,
        _ => {}
    }
    Ok(())
}

/// `$${` stands for a literal `${`.
fn expand(mut text: &str, variables: &Variables) -> Result<String> {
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
        expanded.push_str(&match name.strip_prefix("env:") {
            Some(name) => std::env::var(name).map_err(|_| {
                Error::usage(format!("the environment variable {name} is not set")).with_cure("set it for this command")
            })?,
            None => variables.get(name).ok_or_else(|| unknown(name, variables))?.clone(),
        });
        text = after;
    }
    Ok(expanded + text)
}

fn unknown(name: &str, variables: &Variables) -> Error {
    let cure = match variables.is_empty() {
        true => "declare it under [variables]; the environment is read only by ${env:NAME}".to_owned(),
        false => suggest(name, &variables.keys().collect::<Vec<_>>()),
    };
    Error::usage(format!("there is no variable {name:?}")).with_cure(cure)
}
