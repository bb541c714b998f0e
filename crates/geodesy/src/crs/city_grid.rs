//! A Gauss-Krüger grid in a surveyor's terms, such as
//! `gauss-kruger datum=cgcs2000 meridian=113:17 height=1000 enlarge=a latitudes=kept`.

use std::collections::HashMap;

use datumsync_error::{Error, Result};

use crate::angle::Angles;
use crate::document::fields::suggestion;
use crate::ellipsoid::Ellipsoid;

pub(super) const KEYWORD: &str = "gauss-kruger";

/// Ends the name of a datum whose ellipsoid is enlarged about the same centre. A name survives in every file format.
pub(super) const RAISED: &str = "raised";

const KEYS: [&str; 11] = [
    "datum",
    "ellipsoid",
    "meridian",
    "zone",
    "false_east",
    "false_north",
    "scale",
    "height",
    "enlarge",
    "latitude",
    "latitudes",
];

struct Datum {
    word: &'static str,
    ellipsoid_word: &'static str,
    crs_name: &'static str,
    name: &'static str,
    a: f64,
    inverse_flattening: f64,
}

#[rustfmt::skip]
const DATUMS: [Datum; 4] = [
    Datum { word: "beijing1954", ellipsoid_word: "krassovsky", crs_name: "Beijing 1954", name: "Beijing_1954", a: 6378245.0, inverse_flattening: 298.3 },
    Datum { word: "xian1980", ellipsoid_word: "iag75", crs_name: "Xian 1980", name: "Xian_1980", a: 6378140.0, inverse_flattening: 298.257 },
    Datum { word: "cgcs2000", ellipsoid_word: "grs80", crs_name: "CGCS2000", name: "China_2000", a: 6378137.0, inverse_flattening: 298.257222101 },
    Datum { word: "wgs84", ellipsoid_word: "wgs84", crs_name: "WGS 84", name: "WGS_1984", a: 6378137.0, inverse_flattening: 298.257223563 },
];

struct Terms<'a>(HashMap<&'a str, &'a str>);

/// `terms` is the text after the keyword. No error quotes a value.
pub(super) fn to_wkt(terms: &str) -> Result<String> {
    let terms = Terms::read(terms)?;
    let (datum, is_named) = terms.datum()?;
    let (meridian, prefix) = terms.meridian()?;
    let false_east = terms.number("false_east")?.unwrap_or(500_000.0);
    if prefix > 0.0 && false_east >= 1e6 {
        return Err(Error::usage(format!("`false_east` of the {KEYWORD} grid has a prefix, and `zone` adds another"))
            .with_cure("give it without the prefix"));
    }
    let false_east = prefix + false_east;
    let false_north = terms.number("false_north")?.unwrap_or(0.0);
    let (mut a, mut scale) = (datum.a, terms.number("scale")?.unwrap_or(1.0));
    let (mut crs_name, mut name) = if is_named { (datum.crs_name, datum.name) } else { ("unknown", "unknown") };
    let raised_name = format!("{name}_{RAISED}");
    if let Some(growth) = terms.growth(Ellipsoid { a, f: 1.0 / datum.inverse_flattening })? {
        if terms.choice("latitudes", &["kept", "recomputed"])? == "kept" {
            // Enlarging the ellipsoid under unchanged latitudes only scales the map.
            scale *= 1.0 + growth / a;
        } else {
            (a, crs_name, name) = (a + growth, &raised_name, &raised_name);
        }
    }
    Ok(format!(
        r#"PROJCS["Gauss-Kruger city grid",GEOGCS["{crs_name}",DATUM["{name}",SPHEROID["{}",{a},{}]],PRIMEM["Greenwich",0],UNIT["degree",0.0174532925199433]],PROJECTION["Transverse_Mercator"],PARAMETER["latitude_of_origin",0],PARAMETER["central_meridian",{meridian}],PARAMETER["scale_factor",{scale}],PARAMETER["false_easting",{false_east}],PARAMETER["false_northing",{false_north}],UNIT["metre",1]]"#,
        if a == datum.a { datum.ellipsoid_word } else { RAISED },
        datum.inverse_flattening,
    ))
}

impl<'a> Terms<'a> {
    fn read(text: &'a str) -> Result<Terms<'a>> {
        let mut terms = HashMap::new();
        for (index, word) in text.split_whitespace().enumerate() {
            let wrong = |cause: &str| Error::usage(format!("term {} of the {KEYWORD} grid {cause}", index + 1));
            let (key, value) =
                word.split_once('=').ok_or_else(|| wrong("has no `=`").with_cure("write NAME=VALUE, with no space"))?;
            if !KEYS.contains(&key) {
                return Err(wrong("is unknown").with_cure(suggestion(key, &KEYS)));
            }
            if terms.insert(key, value).is_some() {
                return Err(wrong("is given twice").with_cure(format!("keep one `{key}`")));
            }
        }
        Ok(Terms(terms))
    }

    fn get<T>(&self, key: &str, expected: &str, read: impl Fn(&str) -> Option<T>) -> Result<Option<T>> {
        let wrong = || Error::usage(format!("`{key}` of the {KEYWORD} grid must be {expected}"));
        self.0.get(key).map(|value| read(value).ok_or_else(wrong)).transpose()
    }

    fn number(&self, key: &str) -> Result<Option<f64>> {
        self.get(key, "a number", |value| value.parse().ok().filter(|number: &f64| number.is_finite()))
    }

    fn angle(&self, key: &str, limit: f64) -> Result<Option<f64>> {
        let read = |value: &str| Angles::Degrees.read(value).filter(|degrees| degrees.abs() <= limit);
        self.get(key, "degrees, such as 113.5 or 113:30:00", read)
    }

    fn choice(&self, key: &str, words: &[&'static str]) -> Result<&'static str> {
        let expected = format!("one of {}", words.join(", "));
        self.get(key, &expected, |value| words.iter().copied().find(|word| *word == value))?.ok_or_else(|| {
            Error::usage(format!("a raised surface needs `{key}`, whose choices differ by metres"))
                .with_cure(format!("set it to {expected}, as the grid's technical report says"))
        })
    }

    /// The datum, and whether the grid is on it rather than only on its ellipsoid.
    fn datum(&self) -> Result<(&'static Datum, bool)> {
        let find = |value: &str| {
            let word = value.to_lowercase().replace(['-', '_'], "");
            DATUMS.iter().find(|datum| datum.word == word || datum.ellipsoid_word == word)
        };
        let datum = self.get("datum", "beijing1954, xian1980, cgcs2000 or wgs84", find)?;
        match (datum, self.get("ellipsoid", "krassovsky, iag75, cgcs2000, grs80 or wgs84", find)?) {
            (Some(datum), None) => Ok((datum, true)),
            (None, Some(datum)) => Ok((datum, false)),
            _ => Err(Error::usage(format!("a {KEYWORD} grid needs either `datum` or `ellipsoid`"))
                .with_cure("give `datum` if the grid is tied to a national datum, and `ellipsoid` if it is not")),
        }
    }

    /// The central meridian, and what the zone prefix adds to eastings.
    fn meridian(&self) -> Result<(f64, f64)> {
        // China's 6° zones are 13 to 23 and its 3° zones 25 to 45, so the number tells the width.
        let zone = self.get("zone", "13 to 23 (6° zones) or 25 to 45 (3° zones)", |value| {
            value.parse::<u8>().ok().filter(|zone| matches!(zone, 13..=23 | 25..=45)).map(f64::from)
        })?;
        match (self.angle("meridian", 180.0)?, zone) {
            (Some(meridian), None) => Ok((meridian, 0.0)),
            (None, Some(zone)) => Ok((if zone < 24.0 { 6.0 * zone - 3.0 } else { 3.0 * zone }, zone * 1e6)),
            _ => Err(Error::usage(format!("a {KEYWORD} grid needs either `meridian` or `zone`"))
                .with_cure("give `zone` if eastings carry its number as a prefix, and `meridian` if they do not")),
        }
    }

    /// How much the semi-major axis grows to reach the raised surface (抵偿高程面), if there is one.
    fn growth(&self, ellipsoid: Ellipsoid) -> Result<Option<f64>> {
        let Some(height) = self.number("height")? else {
            return match ["enlarge", "latitude", "latitudes"].into_iter().find(|key| self.0.contains_key(key)) {
                Some(key) => {
                    Err(Error::usage(format!("`{key}` describes a raised surface")).with_cure("add its `height`"))
                }
                None => Ok(None),
            };
        };
        let radius = self.choice("enlarge", &["a", "normal", "mean"])?;
        if radius == "a" {
            return Ok(Some(height));
        }
        let latitude = self.angle("latitude", 90.0)?.ok_or_else(|| {
            Error::usage("that radius depends on the place").with_cure("add the grid's reference `latitude`")
        })?;
        let w = ellipsoid.w(latitude.to_radians());
        Ok(Some(if radius == "normal" { height * w } else { height * w * w / (1.0 - ellipsoid.f) }))
    }
}
