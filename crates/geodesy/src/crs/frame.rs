//! How the coordinates of a CRS relate to longitude and latitude on its ellipsoid.

use std::f64::consts::{FRAC_PI_2, PI, TAU};
use std::sync::Arc;

use zeroize::Zeroizing;

use crate::area::Area;
use crate::chain::{Direction, Nature, Point, Step, each};
use crate::ellipsoid::Ellipsoid;
use crate::proj::{Class, Object, Pipeline};

/// As a step, leads forward from radians east of Greenwich to the coordinates of the CRS.
#[derive(Clone)]
pub(crate) struct Frame {
    pub ellipsoid: Ellipsoid,
    pub surface: Surface,
    /// In radians.
    prime_meridian: f64,
    /// Radians in one unit of the geographic CRS underneath.
    angular_unit: f64,
}

#[derive(Clone)]
pub(crate) enum Surface {
    Geographic,
    Geocentric,
    Projected(Arc<Pipeline>),
}

impl Frame {
    pub(super) fn of(crs: &Object) -> Option<Frame> {
        let surface = match crs.class() {
            Class::Geographic => Surface::Geographic,
            Class::Geocentric => Surface::Geocentric,
            Class::Projected => {
                let definition = Zeroizing::new(crs.projection()?.east_first()?.proj_string()?);
                Surface::Projected(Arc::new(Pipeline::new(&definition)?))
            }
            _ => return None,
        };
        let (a, f) = crs.ellipsoid()?;
        let angular_unit = if crs.class() == Class::Geocentric { 1.0 } else { crs.geodetic_crs()?.axes()?.1 };
        Some(Frame { ellipsoid: Ellipsoid { a, f }, surface, prime_meridian: crs.prime_meridian()?, angular_unit })
    }

    pub fn geocentric(ellipsoid: Ellipsoid) -> Frame {
        Frame { ellipsoid, surface: Surface::Geocentric, prime_meridian: 0.0, angular_unit: 1.0 }
    }

    /// Compares what two frames do, since one projection has many spellings.
    pub(super) fn matches(&self, other: &Frame) -> bool {
        let probes = |frame: &Frame| frame.project(Area::from([-171.0, -71.0, 173.0, 73.0]).samples(12));
        let agree = |(ours, theirs): (Point, Point)| match (ours, theirs) {
            (Ok(ours), Ok(theirs)) => {
                let allowed = if matches!(self.surface, Surface::Geographic) { 1e-8 } else { 1e-3 };
                (0..2).all(|axis| (ours[axis] - theirs[axis]).abs() <= allowed + 1e-10 * ours[axis].abs())
            }
            (ours, theirs) => ours.is_err() && theirs.is_err(),
        };
        self.ellipsoid.matches(other.ellipsoid) && probes(self).into_iter().zip(probes(other)).all(agree)
    }

    /// Whether a longitude and latitude are the very same coordinates in both.
    pub fn has_same_numbers(&self, other: &Frame) -> bool {
        let same_angles = (self.prime_meridian, self.angular_unit) == (other.prime_meridian, other.angular_unit);
        match (&self.surface, &other.surface) {
            (Surface::Geographic, Surface::Geographic) => same_angles,
            _ => same_angles && self.canonical() == other.canonical(),
        }
    }

    /// From degrees east of Greenwich to the coordinates of the CRS.
    pub fn project(&self, degrees: impl Iterator<Item = [f64; 2]>) -> Vec<Point> {
        let mut points: Vec<Point> =
            degrees.map(|[east, north]| Ok([east.to_radians(), north.to_radians(), 0.0])).collect();
        self.run(Direction::Forward, &mut points);
        points
    }

    /// The degrees that an area of the CRS spans, as far as it lies on the Earth.
    pub fn unproject_area(&self, area: Area) -> Option<Area> {
        let mut points: Vec<Point> = area.samples(5).map(|[east, north]| Ok([east, north, 0.0])).collect();
        self.run(Direction::Inverse, &mut points);
        Area::around(
            points.into_iter().flatten().map(|[east, north, _]| [wrapped(east).to_degrees(), north.to_degrees()]),
        )
    }

    /// The central meridian in degrees, if the projection is a transverse Mercator.
    pub fn central_meridian(&self) -> Option<f64> {
        let Surface::Projected(pipeline) = &self.surface else { return None };
        let value = |key| pipeline.definition().split(' ').find_map(|word| word.strip_prefix(key)?.parse::<f64>().ok());
        if pipeline.definition().contains("+proj=utm ") {
            value("+zone=").map(|zone| zone * 6.0 - 183.0)
        } else if pipeline.definition().contains("+proj=tmerc ") {
            value("+lon_0=").map(|meridian| meridian + self.prime_meridian.to_degrees())
        } else {
            None
        }
    }

    pub(super) fn canonical(&self) -> Zeroizing<String> {
        let surface = match &self.surface {
            Surface::Geographic => "geographic",
            Surface::Geocentric => "geocentric",
            Surface::Projected(pipeline) => pipeline.definition(),
        };
        Zeroizing::new(format!(
            "{:.4} {:.13} {:.12} {surface}",
            self.ellipsoid.a, self.ellipsoid.f, self.prime_meridian
        ))
    }
}

/// A longitude within half a turn of Greenwich. The antimeridian keeps its sign.
pub(crate) fn wrapped(longitude: f64) -> f64 {
    if longitude.abs() <= PI + 1e-12 { longitude } else { (longitude + PI).rem_euclid(TAU) - PI }
}

impl Step for Frame {
    fn run(&self, direction: Direction, points: &mut [Point]) {
        let (meridian, unit) = (self.prime_meridian, self.angular_unit);
        let project = |points: &mut [Point]| {
            if let Surface::Projected(pipeline) = &self.surface {
                pipeline.run(direction, points);
            }
        };
        match (&self.surface, direction) {
            (Surface::Geocentric, Direction::Forward) => each(points, |at| Ok(self.ellipsoid.geocentric(at))),
            (Surface::Geocentric, Direction::Inverse) => each(points, |at| Ok(self.ellipsoid.geographic(at))),
            (_, Direction::Forward) => {
                each(points, |[east, north, height]| Ok([wrapped(east - meridian) / unit, north / unit, height]));
                project(points);
            }
            (_, Direction::Inverse) => {
                project(points);
                each(points, |[east, north, height]| match north * unit {
                    latitude if latitude.abs() <= FRAC_PI_2 + 1e-12 => Ok([east * unit + meridian, latitude, height]),
                    _ => Err("the latitude lies beyond the pole"),
                });
            }
        }
    }

    fn nature(&self) -> Nature {
        match &self.surface {
            // The kernel's tiles lie on the map, and these coordinates are not on one.
            Surface::Geocentric => Nature { analytic: false, ..Nature::SPATIAL },
            Surface::Projected(pipeline) => Nature { analytic: pipeline.is_smooth(), ..Nature::SMOOTH },
            Surface::Geographic => Nature::SMOOTH,
        }
    }
}
