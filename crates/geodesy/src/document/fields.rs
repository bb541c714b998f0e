//! Strict reading of JSON objects. No message quotes a value, since values may be secret.

use std::collections::HashSet;
use std::fmt;

use datumsync_error::{Error, Result};
use serde::de::{self, Deserialize, Deserializer, MapAccess, SeqAccess, Visitor};
use serde_json::{Map, Value};

pub(super) fn parse_json(bytes: &[u8]) -> Result<Value> {
    let bytes = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes);
    // serde_json's own messages about syntax give a position and never the text.
    serde_json::from_slice::<NoFieldTwice>(bytes).and_then(|_| serde_json::from_slice(bytes)).map_err(|error| {
        Error::parameters(format!("the parameter document is not valid JSON: {error}"))
            .with_cure("correct it at that place, and check that it is complete and saved as UTF-8")
    })
}

#[derive(Clone, Copy)]
pub(crate) struct Fields<'a>(&'a Map<String, Value>);

impl<'a> Fields<'a> {
    /// Refuses an object that has any field but the `known` ones.
    pub fn of(value: &'a Value, known: &[&str]) -> Result<Fields<'a>> {
        let object = value.as_object().ok_or_else(|| Error::parameters("an object in braces is expected"))?;
        let Some(stranger) = object.keys().find(|key| !known.contains(&key.as_str())) else {
            return Ok(Fields(object));
        };
        // A misplaced value can end up as a key.
        let is_a_word = stranger.len() <= 32 && stranger.bytes().filter(u8::is_ascii_digit).count() <= 2;
        let cause = if is_a_word { format!("unknown field `{stranger}`") } else { "a field is unknown".to_owned() };
        Err(Error::parameters(cause).with_cure(suggestion(stranger, known)))
    }

    pub fn get(self, name: &str) -> Option<&'a Value> {
        self.0.get(name)
    }

    pub fn optional<T>(
        self,
        name: &str,
        expected: &str,
        read: impl FnOnce(&'a Value) -> Option<T>,
    ) -> Result<Option<T>> {
        let wrong = || Error::parameters(format!("`{name}` must be {expected}"));
        self.get(name).map(|value| read(value).ok_or_else(wrong)).transpose()
    }

    pub fn required<T>(self, name: &str, expected: &str, read: impl FnOnce(&'a Value) -> Option<T>) -> Result<T> {
        self.optional(name, expected, read)?
            .ok_or_else(|| Error::parameters(format!("`{name}` is missing")).with_cure(format!("add it as {expected}")))
    }

    pub fn number(self, name: &str) -> Result<f64> {
        self.required(name, "a number, without quotes", Value::as_f64)
    }

    pub fn text(self, name: &str) -> Result<Option<&'a str>> {
        self.optional(name, "text in quotes", Value::as_str)
    }

    /// The angle `STEM_arcsec` or `STEM_rad`, in radians.
    pub fn angle(self, stem: &str) -> Result<f64> {
        self.in_either_unit(&format!("{stem}_arcsec"), crate::model::ARCSECOND, &format!("{stem}_rad"), 0.0)
    }

    /// `scale_ppm` or `scale_factor`, as the factor's excess over one.
    pub fn scale(self) -> Result<f64> {
        let excess = self.in_either_unit("scale_ppm", 1e-6, "scale_factor", -1.0)?;
        if excess <= -1.0 {
            return Err(Error::parameters("the scale is zero or negative")
                .with_cure("no change of scale is `scale_factor` 1, or `scale_ppm` 0"));
        }
        Ok(excess)
    }

    fn in_either_unit(self, scaled: &str, unit: f64, shifted: &str, offset: f64) -> Result<f64> {
        match (self.get(scaled), self.get(shifted)) {
            (Some(_), None) => Ok(self.number(scaled)? * unit),
            (None, Some(_)) => Ok(self.number(shifted)? + offset),
            (None, None) => Err(Error::parameters(format!("`{scaled}` is missing"))
                .with_cure(format!("add it, or `{shifted}`, even where it changes nothing"))),
            _ => Err(Error::parameters(format!("both `{scaled}` and `{shifted}` are given")).with_cure("keep one")),
        }
    }
}

pub(crate) fn numbers(value: &Value) -> Option<Vec<f64>> {
    value.as_array()?.iter().map(Value::as_f64).collect()
}

/// The cure for a word that is none of the `known` ones.
pub(crate) fn suggestion(word: &str, known: &[&str]) -> String {
    let word = word.to_lowercase();
    let mut near: Vec<&str> = known.iter().copied().filter(|name| name.starts_with(&format!("{word}_"))).collect();
    if near.is_empty() {
        let distance = |name: &&str| strsim::damerau_levenshtein(&word, name);
        // On a tie `dx` is `tx`, not the first name in the list.
        let rank = |name: &&str| (distance(name), name.chars().last() != word.chars().last());
        near.extend(known.iter().copied().filter(|name| distance(name) <= name.len().div_ceil(3)).min_by_key(rank));
    }
    match near.as_slice() {
        [] => format!("use one of: {}", known.join(", ")),
        near => format!("did you mean `{}`?", near.join("` or `")),
    }
}

/// The same bytes for the same content, whatever its spacing, key order or spelling of numbers.
pub(super) fn write_canonical(value: &Value, out: &mut Vec<u8>) {
    match value {
        Value::Object(object) => {
            let mut entries: Vec<_> = object.iter().collect();
            entries.sort_by_key(|(key, _)| *key);
            out.push(b'{');
            for (key, value) in entries {
                out.extend(key.bytes().chain([b':']));
                write_canonical(value, out);
            }
            out.push(b'}');
        }
        Value::Array(items) => {
            out.push(b'[');
            items.iter().for_each(|item| write_canonical(item, out));
            out.push(b']');
        }
        // Adding zero turns -0 into 0.
        Value::Number(number) => {
            out.extend([b'#'].into_iter().chain((number.as_f64().unwrap_or(0.0) + 0.0).to_le_bytes()))
        }
        other => out.extend(other.to_string().bytes()),
    }
}

/// Accepts any JSON in which no object repeats a field. `Value` would keep the last of them in silence.
struct NoFieldTwice;

impl<'de> Deserialize<'de> for NoFieldTwice {
    fn deserialize<D: Deserializer<'de>>(json: D) -> Result<Self, D::Error> {
        json.deserialize_any(NoFieldTwice)
    }
}

macro_rules! accept {
    ($($method:ident: $type:ty),*) => {$(
        fn $method<E>(self, _: $type) -> Result<Self, E> {
            Ok(self)
        }
    )*};
}

impl<'de> Visitor<'de> for NoFieldTwice {
    type Value = NoFieldTwice;

    fn expecting(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str("JSON")
    }

    accept!(visit_bool: bool, visit_i64: i64, visit_u64: u64, visit_f64: f64, visit_str: &str);

    fn visit_unit<E>(self) -> Result<Self, E> {
        Ok(self)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Self, A::Error> {
        while items.next_element::<NoFieldTwice>()?.is_some() {}
        Ok(self)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut object: A) -> Result<Self, A::Error> {
        let mut seen = HashSet::new();
        while let Some(key) = object.next_key::<String>()? {
            if !seen.insert(key) {
                return Err(de::Error::custom("a field is given twice"));
            }
            object.next_value::<NoFieldTwice>()?;
        }
        Ok(self)
    }
}
