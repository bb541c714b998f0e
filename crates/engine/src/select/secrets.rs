//! The secret variables that a table's SQL names, which a server may echo and a preview may show.

use datumsync_connector::Error;
use datumsync_script::{Variable, Variables, redact};

use crate::TableRule;

#[derive(Clone)]
pub(crate) struct Secrets(Variables);

impl Secrets {
    pub fn of(rule: &TableRule, variables: &Variables) -> Secrets {
        let sql: Vec<_> =
            rule.query.iter().chain(&rule.filter).chain(rule.columns.iter().map(|(_, text)| text)).collect();
        let secrets = named_in(&sql, variables).filter(|(_, variable)| variable.is_secret);
        Secrets(secrets.map(|(name, variable)| (name.clone(), variable.clone())).collect())
    }

    pub fn are_named_in(&self, sql: &str) -> bool {
        self.0.keys().any(|name| names_variable(sql, name))
    }

    pub fn mask(&self, text: &str) -> String {
        redact(text, &self.0)
    }

    pub fn mask_error(&self, error: Error) -> Error {
        let masked = Error::new(error.kind(), self.mask(&error.message()));
        error.cure().into_iter().fold(masked, |masked, cure| masked.with_cure(self.mask(cure)))
    }
}

/// The variables that any of these statements names.
pub(crate) fn named_in<'a>(
    sql: &[&String],
    variables: &'a Variables,
) -> impl Iterator<Item = (&'a String, &'a Variable)> {
    variables.iter().filter(|(name, _)| sql.iter().any(|text| names_variable(text, name)))
}

/// In any of the ways that SQL can, and within strings too.
fn names_variable(sql: &str, name: &str) -> bool {
    sql.match_indices(name).any(|(at, _)| {
        [":", ":'", ":\"", "${"].iter().any(|mark| sql[..at].ends_with(mark))
            && !sql[at + name.len()..].starts_with(|each: char| each.is_alphanumeric() || each == '_')
    })
}
