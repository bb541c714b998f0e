//! `polynomial` (多项式拟合) of degree 2 to 5, which follows the distortions of an old network.

use std::ops::RangeInclusive;

use datumsync_error::{Error, Result};
use serde_json::{Value, json};
use zeroize::Zeroizing;

use crate::area::Area;
use crate::chain::{Direction, Nature, Point, Step, each};
use crate::document::fields::{Fields, numbers};
use crate::hull::Hull;

pub(crate) const DEGREES: RangeInclusive<usize> = 2..=5;

/// How far outside its points a polynomial may be used, as a share of their breadth. A tile that touches
/// the hull ends within it.
const MARGIN: f64 = 0.15;

const OUTSIDE: &str = "the point lies far outside the control points, where a polynomial is not valid";

#[derive(Clone)]
pub(crate) struct Polynomial {
    pub degree: usize,
    pub origin: Zeroizing<[f64; 2]>,
    pub unit: f64,
    /// For east and north, in the order of [`powers`].
    pub coefficients: Zeroizing<Vec<[f64; 2]>>,
    /// Of the control points, in source coordinates.
    pub hull: Option<Hull>,
}

/// The powers of u and v in each term: 1, u, v, u², uv, v², u³ and so on.
pub(crate) fn powers(degree: usize) -> impl Iterator<Item = (usize, usize)> {
    (0..=degree).flat_map(|total| (0..=total).map(move |of_v| (total - of_v, of_v)))
}

pub(crate) fn read_degree(fields: Fields) -> Result<Option<usize>> {
    fields.optional("degree", "2, 3, 4 or 5", |value| {
        DEGREES.into_iter().find(|&degree| value.as_f64() == Some(degree as f64))
    })
}

impl Polynomial {
    pub fn read(parameters: &Value, document_degree: Option<usize>) -> Result<Polynomial> {
        let fields =
            Fields::of(parameters, &["degree", "origin_east", "origin_north", "unit", "east", "north", "hull"])?;
        let degree = match (read_degree(fields)?, document_degree) {
            (Some(inner), Some(outer)) if inner != outer => {
                return Err(Error::parameters("`degree` differs from the document's").with_cure("keep one"));
            }
            (inner, outer) => {
                inner.or(outer).map_or_else(|| fields.required("degree", "2, 3, 4 or 5", |_| None), Ok)?
            }
        };
        let count = powers(degree).count();
        let list = |name| {
            let read = |value| numbers(value).filter(|list| list.len() == count).map(Zeroizing::new);
            fields.required(name, &format!("a list of {count} numbers for this degree"), read)
        };
        let origin = [fields.number("origin_east")?, fields.number("origin_north")?];
        let unit = fields.required("unit", "a positive number", |value| value.as_f64().filter(|&unit| unit > 0.0))?;
        let hull =
            fields.optional("hull", "a list of at least three [east, north] pairs that enclose an area", |value| {
                let corners = value.as_array()?.iter().map(|corner| numbers(corner)?.try_into().ok());
                Hull::around(corners.collect::<Option<Vec<_>>>()?)
            })?;
        let coefficients =
            list("east")?.iter().zip(list("north")?.iter()).map(|(&east, &north)| [east, north]).collect();
        Ok(Polynomial { degree, origin: origin.into(), unit, coefficients: Zeroizing::new(coefficients), hull })
    }

    pub fn write(&self) -> Value {
        let list = |axis: usize| self.coefficients.iter().map(|pair| pair[axis]).collect::<Value>();
        json!({"degree": self.degree, "origin_east": self.origin[0], "origin_north": self.origin[1], "unit": self.unit,
            "east": list(0), "north": list(1), "hull": self.hull.as_ref().map(Hull::corners)})
    }

    /// For east and for north: the value, and its slopes along u and v.
    fn evaluate(&self, u: f64, v: f64) -> [[f64; 3]; 2] {
        let series = |x: f64| [1.0, x, x * x, x * x * x, x * x * x * x, x * x * x * x * x];
        let slope = |series: &[f64; 6], power: usize| power as f64 * series[power.saturating_sub(1)];
        let (us, vs) = (series(u), series(v));
        let mut sums = [[0.0; 3]; 2];
        // The constant goes in last, so that its size does not round the small terms away.
        for ((i, j), coefficient) in powers(self.degree).zip(self.coefficients.iter()).skip(1) {
            let term = [us[i] * vs[j], slope(&us, i) * vs[j], us[i] * slope(&vs, j)];
            sums = [0, 1].map(|axis| [0, 1, 2].map(|part| sums[axis][part] + coefficient[axis] * term[part]));
        }
        [0, 1].map(|axis| [sums[axis][0] + self.coefficients[0][axis], sums[axis][1], sums[axis][2]])
    }

    pub fn forward(&self, [east, north]: [f64; 2]) -> [f64; 2] {
        self.evaluate((east - self.origin[0]) / self.unit, (north - self.origin[1]) / self.unit)
            .map(|[value, ..]| value)
    }

    /// Newton's method, from the origin.
    fn inverse(&self, target: [f64; 2]) -> Option<[f64; 2]> {
        let (mut u, mut v) = (0.0, 0.0);
        for _ in 0..30 {
            let [[east, east_u, east_v], [north, north_u, north_v]] = self.evaluate(u, v);
            let (short_east, short_north) = (target[0] - east, target[1] - north);
            let determinant = east_u * north_v - east_v * north_u;
            u += (north_v * short_east - east_v * short_north) / determinant;
            v += (east_u * short_north - north_u * short_east) / determinant;
            if short_east.abs().max(short_north.abs()) < 1e-6 {
                return Some([self.origin[0] + u * self.unit, self.origin[1] + v * self.unit]);
            }
        }
        None
    }

    /// The step, which refuses points far outside the control points. If their hull is unknown, the document's `area`
    /// stands in for it, or else the square in which u and v reach 1.
    pub fn confined(&self, area: Option<Area>) -> Result<Confined> {
        let [east, north] = *self.origin;
        let area = area.unwrap_or(Area::from([east, north, east, north]).widened(self.unit));
        let hull = self.hull.clone().or_else(|| Hull::around(area.samples(2))).ok_or_else(|| {
            Error::parameters("the polynomial is valid nowhere").with_cure("check its `unit` and the document's `area`")
        })?;
        let length = Area::around(hull.corners().iter().copied()).map_or(0.0, |area| area.width().hypot(area.height()));
        let (domain, nature) = (hull.widened(MARGIN * hull.breadth()), Nature::confined(length, hull.breadth()));
        Ok(Confined { polynomial: self.clone(), domain, nature })
    }
}

pub(crate) struct Confined {
    polynomial: Polynomial,
    domain: Hull,
    nature: Nature,
}

impl Step for Confined {
    fn run(&self, direction: Direction, points: &mut [Point]) {
        each(points, |[east, north, height]| {
            let moved = match direction {
                Direction::Forward => self.domain.holds([east, north]).then(|| self.polynomial.forward([east, north])),
                Direction::Inverse => {
                    self.polynomial.inverse([east, north]).filter(|&source| self.domain.holds(source))
                }
            };
            moved.map(|[east, north]| [east, north, height]).ok_or(OUTSIDE)
        });
    }

    fn nature(&self) -> Nature {
        self.nature
    }
}
