//! Control points: places whose coordinates are known on both sides.

use std::collections::HashMap;
use std::fmt;

use datumsync_error::{At, Error, Result};
use serde_json::Value;
use zeroize::Zeroize;

use crate::document::fields::Fields;

#[derive(Clone)]
pub struct ControlPoint {
    pub name: String,
    /// East, north and height, which is NaN if unknown. Or geocentric X, Y and Z.
    pub from: [f64; 3],
    pub to: [f64; 3],
    /// A check point takes no part in the fit.
    pub is_check: bool,
}

impl Drop for ControlPoint {
    fn drop(&mut self) {
        self.from.zeroize();
        self.to.zeroize();
    }
}

/// Points with distinct names and places.
#[derive(Clone)]
pub struct ControlPoints {
    points: Vec<ControlPoint>,
    is_geocentric: bool,
}

const ON_MAP: [&str; 6] = ["from_east", "from_north", "from_height", "to_east", "to_north", "to_height"];
const GEOCENTRIC: [&str; 6] = ["from_x", "from_y", "from_z", "to_x", "to_y", "to_z"];

impl ControlPoints {
    pub fn new(points: Vec<ControlPoint>, is_geocentric: bool) -> Result<ControlPoints> {
        let (mut names, mut places) = (HashMap::new(), HashMap::new());
        for point in &points {
            let name = &point.name;
            if names.insert(name, ()).is_some() {
                return Err(Error::parameters(format!("two control points are named {name}"))
                    .with_cure("remove the repeated row, or rename one"));
            }
            for (side, [a, b, c]) in [("source", point.from), ("target", point.to)] {
                if !(a.is_finite() && b.is_finite() && (c.is_finite() || c.is_nan() && !is_geocentric)) {
                    return Err(Error::parameters(format!("a {side} coordinate of {name} is not a finite number")));
                }
                if is_geocentric && !(6.3e6..6.45e6).contains(&a.hypot(b).hypot(c)) {
                    return Err(Error::parameters(format!("the {side} X, Y, Z of {name} are not geocentric"))
                        .with_cure("for grid coordinates, name the columns by east, north and height"));
                }
                let place = [a, b, if is_geocentric { c } else { 0.0 }].map(|value| (value + 0.0).to_bits());
                if let Some(other) = places.insert((side, place), name) {
                    return Err(Error::parameters(format!(
                        "{other} and {name} coincide: their {side} coordinates are equal"
                    ))
                    .with_cure("correct or remove one of them"));
                }
            }
        }
        Ok(ControlPoints { points, is_geocentric })
    }

    pub(crate) fn read(list: &[Value]) -> Result<ControlPoints> {
        let is_geocentric = list.first().is_some_and(|first| first.get("from_z").or(first.get("to_z")).is_some());
        let keys = if is_geocentric { GEOCENTRIC } else { ON_MAP };
        let known = [&["name", "check"][..], &keys].concat();
        let read = |value| {
            let fields = Fields::of(value, &known)?;
            let third =
                |key| if is_geocentric || fields.get(key).is_some() { fields.number(key) } else { Ok(f64::NAN) };
            let side = |first: usize| -> Result<[f64; 3]> {
                Ok([fields.number(keys[first])?, fields.number(keys[first + 1])?, third(keys[first + 2])?])
            };
            Ok::<_, Error>(ControlPoint {
                name: fields.required("name", "text in quotes", Value::as_str)?.to_owned(),
                from: side(0)?,
                to: side(3)?,
                is_check: fields.optional("check", "true or false", Value::as_bool)?.unwrap_or(false),
            })
        };
        let points =
            list.iter().enumerate().map(|(index, value)| read(value).at(format!("control point {}", index + 1)));
        ControlPoints::new(points.collect::<Result<_>>()?, is_geocentric)
    }

    pub fn points(&self) -> &[ControlPoint] {
        &self.points
    }

    pub fn is_geocentric(&self) -> bool {
        self.is_geocentric
    }

    /// The same bytes for the same points, from a table or a document and in any order.
    pub(crate) fn write_canonical(&self, out: &mut Vec<u8>) {
        let mut points: Vec<&ControlPoint> = self.points.iter().filter(|point| !point.is_check).collect();
        points.sort_by_key(|point| &point.name);
        out.push(self.is_geocentric.into());
        for value in points.iter().flat_map(|point| point.from.iter().chain(&point.to)) {
            out.extend(if value.is_nan() { f64::MAX } else { value + 0.0 }.to_le_bytes());
        }
    }
}

impl fmt::Debug for ControlPoints {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "ControlPoints({})", self.points.len())
    }
}
