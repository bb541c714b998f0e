//! `[variables]`, and the filling in of `${NAME}` and `${env:NAME}`.
//!
//! It works on parsed strings, so a value can never change the file's structure. SQL is left as it is: there a
//! variable is bound.

use std::borrow::Cow;
use std::cell::Cell;

use datumsync_connector::{Argument, Error, Result, suggest};
use datumsync_script::{Variable, Variables};
use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize};
use toml::Spanned;
use toml::de::{DeArray, DeTable, DeValue, ValueDeserializer};

use super::Alert;
use super::parse::{Located, MAX_BYTES, from_toml};
use super::template::{expand, names_in, visit_strings};

const ENVIRONMENT: &str = "env:";

/// A variable as its file declares it.
#[derive(Clone, Debug, Serialize)]
pub struct Declaration {
    pub name: String,
    pub description: Option<String>,
    /// As written, so with any `${...}` unfilled. Never given for a secret.
    pub default: Option<String>,
    /// Whether it has no default, so that a run needs a value.
    pub is_required: bool,
    pub secret: bool,
    /// If there are any, the only values that it takes.
    pub choices: Vec<String>,
    /// Whether its value becomes part of a path, an address, a command or another setting. Otherwise it is only ever
    /// a value in SQL.
    pub is_spliced: bool,
}

/// A variable with more than a value.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct LongForm {
    /// Without one, a run needs `--set`, or asks on a terminal.
    default: Option<Scalar>,
    /// Shown when its value is asked for.
    description: Option<String>,
    /// Never shown, and refused in `--set`, where other users could see it.
    #[serde(default)]
    secret: bool,
    /// The only values that it takes.
    #[serde(default)]
    choices: Vec<Scalar>,
}

/// Read from any TOML value, so that no message about its type can quote it.
#[derive(Deserialize, JsonSchema)]
#[serde(try_from = "toml::Value")]
#[schemars(!try_from, inline, with = "serde_json::Value", description = "", extend("type" = ["string", "number", "boolean"]))]
pub(super) struct Scalar(toml::Value);

impl TryFrom<toml::Value> for Scalar {
    type Error = &'static str;

    fn try_from(value: toml::Value) -> Result<Self, Self::Error> {
        let is_scalar = !value.is_array() && !value.is_table();
        is_scalar.then_some(Scalar(value)).ok_or("a variable is a string, a number or a boolean")
    }
}

impl Scalar {
    fn text(&self) -> String {
        match &self.0 {
            toml::Value::String(text) => text.clone(),
            toml::Value::Datetime(time) => time.to_string(),
            other => other.to_string(),
        }
    }
}

/// The section is taken out before the rest is read. Its field is there so that a misspelling of it is recognised.
pub(super) fn read_apart<'de, D: Deserializer<'de>>(_: D) -> Result<Variables, D::Error> {
    Ok(Variables::new())
}

struct Declared {
    name: String,
    form: LongForm,
    start: usize,
}

impl Declared {
    fn value(&self, text: &str) -> Result<Argument> {
        let LongForm { default, choices, .. } = &self.form;
        let choices_text: Vec<String> = choices.iter().map(Scalar::text).collect();
        let refuse = |cause: &str, cure: String| {
            Error::usage(format!("the value of the variable {} {cause}", self.name)).with_cure(cure)
        };
        if !choices.is_empty() && !choices_text.iter().any(|choice| choice == text) {
            return Err(refuse("is not among its choices", format!("use one of: {}", choices_text.join(", "))));
        }
        match default.as_ref().or(choices.first()).map(|like| &like.0) {
            Some(toml::Value::Integer(_) | toml::Value::Float(_)) => {
                let real = text.trim().parse().ok().filter(|real: &f64| real.is_finite()).map(Argument::Real);
                text.trim()
                    .parse()
                    .ok()
                    .map(Argument::Int)
                    .or(real)
                    .ok_or_else(|| refuse("is not a number", "give a number, or put its default in quotes".to_owned()))
            }
            Some(toml::Value::Boolean(_)) => match text.to_lowercase().parse::<bool>() {
                Ok(flag) => Ok(Argument::Int(flag.into())),
                Err(_) => Err(refuse("is not a boolean", "give true or false".to_owned())),
            },
            _ => Ok(Argument::Text(text.to_owned())),
        }
    }
}

/// Takes `[variables]` out of the document.
fn take_declarations(document: &mut DeTable) -> Result<Vec<Declared>, Located> {
    let Some(section) = document.remove("variables") else { return Ok(Vec::new()) };
    let start = section.span().start;
    let DeValue::Table(section) = section.into_inner() else {
        return Err((Error::usage("`variables` is a section").with_cure("write [variables]"), Some(start)));
    };
    let declare = |(name, value): (Spanned<Cow<str>>, Spanned<DeValue>)| {
        let (start, is_long) = (value.span().start, value.get_ref().is_table());
        let value = ValueDeserializer::from(value);
        let form = match is_long {
            true => LongForm::deserialize(value),
            false => Scalar::deserialize(value).map(|value| LongForm { default: Some(value), ..LongForm::default() }),
        };
        let form = form.map_err(from_toml).map_err(|(error, offset)| (error, offset.or(Some(start))))?;
        Ok(Declared { name: name.into_inner().into_owned(), form, start })
    };
    let mut declared = section.into_iter().map(declare).collect::<Result<Vec<_>, Located>>()?;
    declared.sort_by_key(|each| each.start);
    Ok(declared)
}

pub(super) fn declarations(document: &DeTable) -> Result<Vec<Declaration>, Located> {
    if !document.contains_key("variables") {
        return Ok(Vec::new());
    }
    let document = &mut document.clone();
    let declared = take_declarations(document)?;
    let mut spliced = Vec::new();
    visit_strings(document, &mut |text, is_sql| {
        spliced.extend(names_in(text).into_iter().filter(|_| !is_sql));
        Ok(())
    })?;
    // A default names only earlier variables.
    for Declared { name, form, .. } in declared.iter().rev() {
        if let Some(default) = form.default.as_ref().filter(|_| spliced.contains(name)) {
            spliced.extend(names_in(&default.text()));
        }
    }
    let describe = |Declared { name, form, .. }| Declaration {
        is_spliced: spliced.contains(&name),
        name,
        description: form.description,
        default: form.default.as_ref().filter(|_| !form.secret).map(Scalar::text),
        is_required: form.default.is_none(),
        secret: form.secret,
        choices: form.choices.iter().map(Scalar::text).collect(),
    };
    Ok(declared.into_iter().map(describe).collect())
}

pub(super) fn substitute(document: &mut DeTable, overrides: &[(String, String)]) -> Result<Variables, Located> {
    let declared = take_declarations(document)?;
    let names: Vec<&String> = declared.iter().map(|each| &each.name).collect();
    if let Some((name, _)) = overrides.iter().find(|(name, _)| !names.contains(&name)) {
        return Err((unknown(name, &names).at("--set"), None));
    }
    let mut values = Values::default();
    for each in &declared {
        if let Err(error) = values.define(each, overrides)
            && !is_only_for_alerts(&each.name, &declared, document)
        {
            return Err((error, Some(each.start)));
        }
    }
    values.fill(document).map(|(variables, _)| variables)
}

fn is_only_for_alerts(name: &str, declared: &[Declared], document: &DeTable) -> bool {
    let mentions = |document: &mut DeTable| {
        let mut count = 0;
        let _ = visit_strings(document, &mut |text, _| {
            count += usize::from(text.contains(name));
            Ok(())
        });
        count
    };
    let mut document = document.clone();
    let anywhere = mentions(&mut document);
    document.remove("alerts");
    let mut defaults = declared.iter().filter_map(|each| each.form.default.as_ref());
    let is_in_a_default = defaults.any(|default| names_in(&default.text()).iter().any(|own| own == name));
    anywhere > 0 && mentions(&mut document) == 0 && !is_in_a_default
}

/// Fills in the document from the variables that have a usable default, and leaves the others out. Returns what is
/// wrong with the alerts that it has set aside.
pub(super) fn substitute_defaults(document: &mut DeTable) -> Result<Vec<Error>, Located> {
    let mut values = Values::default();
    for each in &take_declarations(document)? {
        // Only a setting that names the variable needs it.
        let _ = values.define(each, &[]);
    }
    values.fill(document).map(|(_, faults)| faults)
}

#[derive(Default)]
struct Values {
    bound: Variables,
    /// As they were spelled.
    texts: Vec<(String, String)>,
    /// How many bytes have been filled in. Defaults that repeat one another grow exponentially.
    filled: Cell<u64>,
}

impl Values {
    fn define(&mut self, declared: &Declared, overrides: &[(String, String)]) -> Result<()> {
        let Declared { name, form, .. } = declared;
        let (text, holds_a_secret) = match (overrides.iter().rfind(|(given, _)| given == name), &form.default) {
            (Some((_, given)), _) => (given.clone(), false),
            (None, Some(default)) => {
                let is_secret = |name: &String| self.bound.get(name).is_some_and(|variable| variable.is_secret);
                (expand(&default.text(), &mut |name| self.text(name))?, names_in(&default.text()).iter().any(is_secret))
            }
            (None, None) => {
                let cure = match form.secret {
                    true => format!("give it `default = \"${{env:{name}}}\"`, or run on a terminal to be asked"),
                    false => format!("pass --set {name}=VALUE, or give it a `default`"),
                };
                return Err(Error::usage(format!("the variable {name} has no value")).with_cure(cure));
            }
        };
        let variable = Variable { value: declared.value(&text)?, is_secret: form.secret || holds_a_secret };
        self.bound.insert(name.clone(), variable);
        self.texts.push((name.clone(), text));
        Ok(())
    }

    fn text(&self, name: &str) -> Result<String> {
        let text = self.look_up(name)?;
        self.filled.set(self.filled.get() + text.len() as u64);
        if self.filled.get() > MAX_BYTES {
            return Err(Error::usage("its variables fill in more than the limit of 16 MB for settings")
                .with_cure("shorten their values, or name them less often"));
        }
        Ok(text)
    }

    fn look_up(&self, name: &str) -> Result<String> {
        if let Some(name) = name.strip_prefix(ENVIRONMENT) {
            return std::env::var(name).map_err(|_| {
                Error::usage(format!("the environment variable {name} is not set")).with_cure("set it for this command")
            });
        }
        let found = self.texts.iter().find(|(own, _)| own == name).map(|(_, text)| text.clone());
        found.ok_or_else(|| unknown(name, &self.bound.keys().collect::<Vec<_>>()))
    }

    /// Takes out each alert that its variables or the environment leave unusable, since no sync depends on one.
    fn set_alerts_aside(&self, document: &mut DeTable) -> Vec<Error> {
        let Some(DeValue::Array(alerts)) = document.get_mut("alerts").map(Spanned::get_mut) else { return Vec::new() };
        let (mut kept, mut faults) = (DeArray::new(), Vec::new());
        for (number, alert) in (1..).zip(alerts.iter()) {
            match self.alert_fault(alert.clone()) {
                Some(fault) => faults.push(fault.at(format_args!("[[alerts]] number {number}"))),
                None => kept.push(alert.clone()),
            }
        }
        *alerts = kept;
        faults
    }

    fn alert_fault(&self, mut alert: Spanned<DeValue>) -> Option<Error> {
        let DeValue::Table(keys) = alert.get_mut() else { return None };
        let mut is_filled_in = false;
        let filled = visit_strings(keys, &mut |text, _| {
            is_filled_in |= !names_in(text).is_empty();
            *text = expand(text, &mut |name| self.text(name))?.into();
            Ok(())
        });
        let read = filled.and_then(|()| Alert::deserialize(ValueDeserializer::from(alert)).map_err(from_toml));
        read.err().filter(|_| is_filled_in).map(|(error, _)| error)
    }

    fn fill(mut self, document: &mut DeTable) -> Result<(Variables, Vec<Error>), Located> {
        let faults = self.set_alerts_aside(document);
        visit_strings(document, &mut |text, is_sql| {
            if !is_sql {
                *text = expand(text, &mut |name| self.text(name))?.into();
                return Ok(());
            }
            for name in names_in(text).into_iter().filter(|name| name.starts_with(ENVIRONMENT)) {
                self.bound.insert(name.clone(), Variable { value: Argument::Text(self.text(&name)?), is_secret: true });
            }
            Ok(())
        })?;
        Ok((self.bound, faults))
    }
}

fn unknown(name: &str, known: &[&String]) -> Error {
    let cure = match known.is_empty() {
        true => "declare it under [variables]; the environment is read only by ${env:NAME}".to_owned(),
        false => suggest(name, known),
    };
    Error::usage(format!("there is no variable {name:?}")).with_cure(cure)
}
