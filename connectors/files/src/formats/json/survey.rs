//! Learns a column's type from all its values, and reads them accordingly.

use std::borrow::Cow;

use datumsync_connector::{Column, ColumnType, Crs, Value};

use super::AS_OBJECT;
use crate::Rows;
use crate::geometry::{Shapes, WktSurvey, geojson_outline, read_geojson, wkt_shape};

/// How many values of each sort a column has.
#[derive(Clone, Default)]
pub struct Tally {
    nulls: u64,
    booleans: u64,
    integers: u64,
    /// Those of the integers that no float holds.
    long_integers: u64,
    floats: u64,
    /// Numbers that neither an integer nor a float holds.
    decimals: u64,
    strings: u64,
    empty_strings: u64,
    wkt_strings: u64,
    nested: u64,
    geometries: u64,
    wkt: WktSurvey,
    shapes: Shapes,
    /// Whether a geometry lies beyond the range of degrees.
    pub is_projected: bool,
}

impl Tally {
    pub fn add(&mut self, json: &str) {
        match json.as_bytes() {
            [b'n', ..] => self.nulls += 1,
            [b't' | b'f', ..] => self.booleans += 1,
            [b'"', b'"'] => self.empty_strings += 1,
            [b'"', first, ..] => {
                self.strings += 1;
                let text = &json[1..json.len() - 1];
                if first.is_ascii_alphabetic() && text.ends_with([')', 'Y']) && wkt_shape(text).is_some() {
                    self.wkt_strings += 1;
                    self.wkt.add(text);
                }
            }
            [b'{' | b'[', ..] => {
                self.nested += 1;
                if let Some((shape, position)) = json.starts_with('{').then(|| geojson_outline(json)).flatten() {
                    self.geometries += 1;
                    self.shapes.add(shape);
                    self.is_projected |= position.is_some_and(|[east, north]| east.abs() > 360.0 || north.abs() > 90.0);
                }
            }
            _ => match number(json) {
                Value::Int(integer) => {
                    self.integers += 1;
                    self.long_integers += u64::from(integer.unsigned_abs() > 1 << f64::MANTISSA_DIGITS);
                }
                Value::Real(_) => self.floats += 1,
                _ => self.decimals += 1,
            },
        }
    }

    pub fn is_sometimes_left_out(&self, records: u64) -> bool {
        self.nulls == 0 && self.values() < records
    }

    pub fn is_blank(&self) -> bool {
        self.values() == 0
    }

    pub fn has_fractions(&self) -> bool {
        self.floats > 0
    }

    fn values(&self) -> u64 {
        self.booleans + self.integers + self.floats + self.decimals + self.strings + self.empty_strings + self.nested
    }

    pub fn geometry(&self, name: &str, crs: Option<Crs>) -> (Column, Reading) {
        let column = Column::new(name, ColumnType::Geometry(self.shapes.column(crs)));
        (Column { declared: Some(AS_OBJECT.to_owned()), ..column }, Reading::Object)
    }

    pub fn column(&self, name: &str, keeps_wkt_text: bool) -> (Column, Reading) {
        let (all, numbers) = (self.values(), self.integers + self.floats + self.decimals);
        let texts = self.strings + self.empty_strings;
        let (kind, reading) = match all {
            _ if self.geometries * 2 > all => return self.geometry(name, None),
            _ if self.wkt_strings * 2 > all - self.empty_strings && !keeps_wkt_text => {
                return (self.wkt.column(name), Reading::Wkt(self.wkt.clone()));
            }
            _ if all == texts => (ColumnType::Text { max_chars: None }, Reading::Plain),
            _ if all == self.booleans => (ColumnType::Boolean, Reading::Plain),
            _ if all == self.integers => (ColumnType::Int64, Reading::Plain),
            _ if all == numbers && self.decimals + self.long_integers == 0 => (ColumnType::Float64, Reading::Float),
            _ if all == numbers => (ColumnType::Decimal { precision: None, scale: None }, Reading::Verbatim),
            _ if all == texts + self.integers + self.floats => (ColumnType::Any, Reading::Plain),
            _ => (ColumnType::Json, Reading::Verbatim),
        };
        (Column::new(name, kind), reading)
    }
}

/// An integer, a float, or else the text, whichever holds a number without loss.
pub fn number(json: &str) -> Value<'_> {
    const FLOAT_DIGITS: usize = 17;
    if let Ok(integer) = json.parse() {
        return Value::Int(integer);
    }
    let digits = || {
        let mantissa = json.split(['e', 'E']).next().unwrap_or(json);
        mantissa.trim_matches(['-', '0', '.']).bytes().filter(u8::is_ascii_digit).count()
    };
    // GDAL, for one, prints more digits of a float than it takes to tell it from its neighbours.
    let is_printed = |float: f64| {
        json.split_once('.')
            .is_some_and(|(_, decimals)| decimals.len() < 400 && format!("{float:.*}", decimals.len()) == json)
    };
    let is_exact = |&float: &f64| {
        float.is_finite() && (json.len() <= FLOAT_DIGITS || digits() <= FLOAT_DIGITS || is_printed(float))
    };
    let float = json.contains(['.', 'e', 'E']).then(|| json.parse().ok()).flatten();
    float.filter(is_exact).map_or(Value::text(json), Value::Real)
}

pub fn string(json: &str) -> Option<Cow<'_, str>> {
    let inside = json.strip_prefix('"')?.strip_suffix('"')?;
    if inside.contains('\\') { serde_json::from_str(json).ok().map(Cow::Owned) } else { Some(Cow::Borrowed(inside)) }
}

#[derive(Clone)]
pub enum Reading {
    Plain,
    Float,
    /// The JSON text itself.
    Verbatim,
    Wkt(WktSurvey),
    Object,
}

impl Reading {
    /// `wkb` is for reuse.
    pub fn push(&self, rows: &mut Rows, column: usize, name: &str, json: &str, wkb: &mut Vec<u8>) {
        let text;
        let value = match (self, json.as_bytes()) {
            _ if !rows.wants(column) => return,
            (_, [b'n', ..]) => Ok(Value::Null),
            (Reading::Verbatim, _) => Ok(Value::text(json)),
            (Reading::Object, _) => {
                wkb.clear();
                read_geojson(json, wkb).map(|()| Value::Blob(wkb))
            }
            (Reading::Wkt(survey), _) => {
                return survey.push(rows, column, name, &string(json).unwrap_or(json.into()), wkb);
            }
            (Reading::Float, _) => Ok(json.parse().map_or(Value::text(json), Value::Real)),
            (Reading::Plain, [flag @ (b't' | b'f'), ..]) => Ok(Value::Int((*flag == b't').into())),
            (Reading::Plain, [b'"', ..]) => {
                text = string(json);
                text.as_deref().map(Value::text).ok_or("the text holds half a character")
            }
            (Reading::Plain, _) => Ok(number(json)),
        };
        if let Err(reason) = value {
            rows.fault(format!("column {name:?}: {reason}"));
        }
        rows.push(column, value.unwrap_or(Value::Null));
    }
}
