//! Control points together with their CRSs, in the forms that fitting needs.

use std::array::from_fn;

use datumsync_error::{Error, Result};

use super::layout::centroid;
use super::points::{ControlPoint, ControlPoints};
use super::spatial::local_axes;
use crate::chain::{Direction, Point, Step};
use crate::crs::{Crs, Frame, Surface, wrapped};
use crate::ellipsoid::Ellipsoid;
use crate::guard::Fence;
use crate::model::helmert::dot;
use crate::model::{Model, ModelName};
use crate::plan::{check_is_between_grids, frames};

pub(super) struct Survey<'a> {
    pub points: &'a [ControlPoint],
    pub from: Option<&'a Crs>,
    pub to: Option<&'a Crs>,
    /// Every point has a height on both sides.
    pub has_heights: bool,
    is_geocentric: bool,
    earth: Result<OnEarth>,
}

/// The points as longitude, latitude and height. Without heights on both sides, all heights are zero.
pub(super) struct OnEarth {
    pub source: Frame,
    pub target: Frame,
    pub from: Vec<[f64; 3]>,
    pub to: Vec<[f64; 3]>,
}

/// Stands in where geocentric points come without a CRS. It only says which way is up.
const GRS80: Ellipsoid = Ellipsoid { a: 6378137.0, f: 1.0 / 298.257222101 };

impl<'a> Survey<'a> {
    pub fn new(table: &'a ControlPoints, from: Option<&'a Crs>, to: Option<&'a Crs>, guarded: bool) -> Result<Self> {
        let (points, is_geocentric) = (table.points(), table.is_geocentric());
        if guarded && !is_geocentric {
            check_belong(points, "from", from, |point| point.from)?;
            check_belong(points, "to", to, |point| point.to)?;
        }
        let has_heights = points.iter().all(|point| point.from[2].is_finite() && point.to[2].is_finite());
        let geocentric =
            |crs: Option<&Crs>| Frame::geocentric(crs.and_then(Crs::frame).map_or(GRS80, |frame| frame.ellipsoid));
        let ends = match is_geocentric {
            true => Ok((geocentric(from), geocentric(to))),
            false => frames("a seven-parameter fit", from, to).map(|(source, target)| (source.clone(), target.clone())),
        };
        let earth = ends.and_then(|(source, target)| {
            let from = locate(points, &source, has_heights, |point| point.from)?;
            Ok(OnEarth { from, to: locate(points, &target, has_heights, |point| point.to)?, source, target })
        });
        Ok(Survey { points, from, to, has_heights, is_geocentric, earth })
    }

    pub fn on_earth(&self, model: ModelName) -> Result<&OnEarth> {
        let earth = self.earth.as_ref().map_err(Error::clone)?;
        if model == ModelName::Ellipsoidal7 && self.has_geocentric_target() {
            return Err(Error::usage("ellipsoidal-7 ignores heights, so it cannot reach geocentric points")
                .with_cure("use bursa-wolf or ellipsoidal-7-3d"));
        }
        if model == ModelName::Ellipsoidal7In3d {
            frames("ellipsoidal-7-3d", self.from, self.to)?;
        }
        Ok(earth)
    }

    /// Refuses a model that cannot work with these kinds of coordinates.
    pub fn admits(&self, model: ModelName) -> Result<()> {
        if !model.is_plane() {
            return self.on_earth(model).map(drop);
        }
        if self.is_geocentric {
            return Err(Error::usage(format!("{model} cannot fit geocentric points")).with_cure("use bursa-wolf"));
        }
        check_is_between_grids(model, self.from, self.to)?;
        let are_degrees = |side: fn(&ControlPoint) -> [f64; 3]| {
            self.points.iter().map(side).all(|[east, north, _]| east.abs() <= 180.0 && north.abs() <= 180.0)
                && decimal_step(self.points.iter().map(side)) < 1e-5
        };
        let sides = (are_degrees(|point| point.from), are_degrees(|point| point.to));
        if sides == (true, false) && self.from.is_none() || sides == (false, true) && self.to.is_none() {
            return Err(Error::parameters(format!(
                "{model} maps one grid to another, but one side seems to be in degrees"
            ))
            .with_cure("name both CRSs with `--from` and `--to`, and use bursa-wolf"));
        }
        Ok(())
    }

    pub fn has_geocentric_target(&self) -> bool {
        self.is_geocentric || self.to.is_some_and(Crs::is_geocentric)
    }

    pub fn metres_per_target_unit(&self) -> f64 {
        self.to.filter(|_| !self.is_geocentric).map_or(1.0, Crs::metres_per_unit)
    }

    /// The size in metres that a residual can reach through rounding alone, and at least a millimetre.
    pub fn rounding(&self) -> f64 {
        let metres = |crs: Option<&Crs>| crs.filter(|_| !self.is_geocentric).map_or(1.0, Crs::metres_per_unit);
        let from = decimal_step(self.points.iter().map(|point| point.from)) * metres(self.from);
        let to = decimal_step(self.points.iter().map(|point| point.to)) * metres(self.to);
        // The finer side counts, because round numbers on one side may well be exact.
        (1.5 * from.min(to)).max(1e-3)
    }

    /// The source and the target positions as seen from above, in metres or grid units.
    pub fn seen_from_above(&self, model: ModelName) -> [Vec<[f64; 2]>; 2] {
        match self.earth.as_ref().ok().filter(|_| !model.is_plane()) {
            Some(earth) => [&earth.from, &earth.to].map(|side| tangent_plane(side)),
            None => {
                let metres = self.metres_per_target_unit();
                let from = self.points.iter().map(|point| [point.from[0], point.from[1]]).collect();
                [from, self.points.iter().map(|point| [point.to[0] * metres, point.to[1] * metres]).collect()]
            }
        }
    }

    /// Converted minus known, in metres along the target's axes, and east and north of that.
    pub fn residuals(&self, name: ModelName, model: &Model) -> Result<Vec<([f64; 3], [f64; 2])>> {
        let metres = self.metres_per_target_unit();
        let on_grid = |converted: [f64; 2], known: [f64; 3], up: f64| {
            let [east, north] = [0, 1].map(|axis| (converted[axis] - known[axis]) * metres);
            ([east, north, up], [east, north])
        };
        let in_plane = |convert: &dyn Fn([f64; 2]) -> [f64; 2]| {
            Ok(self
                .points
                .iter()
                .map(|point| on_grid(convert([point.from[0], point.from[1]]), point.to, 0.0))
                .collect())
        };
        let helmert = match model {
            Model::Affine(affine) => return in_plane(&|at| affine.forward(at)),
            Model::Polynomial(polynomial) => return in_plane(&|at| polynomial.forward(at)),
            Model::Helmert(helmert) => helmert,
            Model::File(_) | Model::Nothing => return Err(Error::usage(format!("{name} cannot be fitted"))),
        };
        let earth = self.on_earth(name)?;
        let target = earth.target.ellipsoid;
        let mut moved: Vec<Point> = earth.from.iter().copied().map(Ok).collect();
        helmert.shift(name, earth.source.ellipsoid, target, false).run(&mut moved);
        let mut converted = moved.clone();
        earth.target.run(Direction::Forward, &mut converted);
        let residual = |index: usize| {
            let (moved, converted, known) = (moved[index]?, converted[index]?, earth.to[index]);
            let (normal, meridian) = target.radii(known[1]);
            let (east, north) =
                (wrapped(moved[0] - known[0]) * normal * known[1].cos(), (moved[1] - known[1]) * meridian);
            Ok::<_, &str>(match earth.target.surface {
                Surface::Projected(_) => {
                    on_grid([converted[0], converted[1]], self.points[index].to, moved[2] - known[2])
                }
                Surface::Geographic => ([east, north, moved[2] - known[2]], [east, north]),
                Surface::Geocentric => (from_fn(|axis| converted[axis] - self.points[index].to[axis]), [east, north]),
            })
        };
        (0..self.points.len())
            .map(|index| residual(index).map_err(|reason| faulty(&self.points[index], reason)))
            .collect()
    }
}

fn faulty(point: &ControlPoint, reason: &str) -> Error {
    Error::parameters(reason).at(format!("control point {}", point.name)).with_cure("check the point and the CRS")
}

fn check_belong(
    points: &[ControlPoint],
    side: &str,
    crs: Option<&Crs>,
    of: fn(&ControlPoint) -> [f64; 3],
) -> Result<()> {
    let (mut east, mut north): (Vec<f64>, Vec<f64>) =
        points.iter().map(of).map(|[east, north, _]| (east, north)).unzip();
    let mut faults = Vec::new();
    Fence::for_source(crs, None).check(&mut east, &mut north, &mut faults);
    faults.first().map_or(Ok(()), |fault| {
        let error = faulty(&points[fault.index], &fault.reason.replace("source CRS", &format!("`{side}` CRS")));
        Err(error.with_cure(format!("check the table's columns, `axes` and the `{side}` CRS")))
    })
}

fn locate(
    points: &[ControlPoint],
    frame: &Frame,
    has_heights: bool,
    side: fn(&ControlPoint) -> [f64; 3],
) -> Result<Vec<[f64; 3]>> {
    let place = |[east, north, height]: [f64; 3]| match frame.surface {
        _ if has_heights => Ok([east, north, height]),
        Surface::Geocentric => Err("with a geocentric CRS, every point needs three coordinates on both sides"),
        _ => Ok([east, north, 0.0]),
    };
    let mut places: Vec<Point> = points.iter().map(side).map(place).collect();
    frame.run(Direction::Inverse, &mut places);
    places.into_iter().zip(points).map(|(place, point)| place.map_err(|reason| faulty(point, reason))).collect()
}

fn tangent_plane(places: &[[f64; 3]]) -> Vec<[f64; 2]> {
    let in_space: Vec<[f64; 3]> = places.iter().map(|&[east, north, _]| GRS80.geocentric([east, north, 0.0])).collect();
    let [east, north, _] = local_axes(GRS80.geographic(centroid(&in_space)));
    in_space.into_iter().map(|point| [dot(point, east), dot(point, north)]).collect()
}

/// The value of the last decimal place that the coordinates use.
fn decimal_step(places: impl Iterator<Item = [f64; 3]> + Clone) -> f64 {
    let is_multiple = |value: f64, per_unit: f64| (value * per_unit).round() / per_unit == value;
    let fits = |&per_unit: &f64| places.clone().all(|[a, b, _]| is_multiple(a, per_unit) && is_multiple(b, per_unit));
    (0..10).map(|decimals| 10f64.powi(decimals)).find(fits).map_or(0.0, f64::recip)
}
