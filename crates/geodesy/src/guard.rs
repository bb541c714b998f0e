//! Guards against coordinates that cannot belong to their CRS, with the likely cause named.

use datumsync_error::{Error, Result};

use crate::PointFault;
use crate::area::Area;
use crate::chain::{Direction, Nature, Point, Step, each};
use crate::crs::{Crs, Frame, Surface};
use crate::lanes::{self, ALL_LANES, Lanes, Work};

/// Real data strays some degrees past the area of use of its CRS.
const MARGIN_DEGREES: f64 = 10.0;
const ZONE_PREFIX: f64 = 1e6;
const DEGREES: Area = Area { west: -180.0, south: -90.0, east: 180.0, north: 90.0 };

pub(crate) const NOT_FINITE: &str = "a coordinate is not a finite number";
const OUTSIDE_STEP: &str =
    "the point lands far outside the CRS between two `steps`: check the order of east and north, and the zone prefix";
const OUTSIDE_DOCUMENT: &str = "the point lies outside the `area` of the parameter document";

/// The coordinates that one end of a transformation admits.
#[derive(Clone, Copy)]
pub(crate) struct Fence {
    of_crs: Area,
    of_document: Area,
    /// Numbers that are far likelier to be degrees than a place on the grid.
    degrees: Area,
    is_geographic: bool,
    is_result: bool,
}

impl Fence {
    const OPEN: Fence = Fence {
        of_crs: Area::within(1e12),
        of_document: Area::within(f64::MAX),
        degrees: Area::NOWHERE,
        is_geographic: false,
        is_result: false,
    };

    pub fn for_source(crs: Option<&Crs>, area: Option<Area>) -> Fence {
        let fence = crs.and_then(Fence::around).unwrap_or(Fence::OPEN);
        Fence { of_document: area.unwrap_or(fence.of_document), ..fence }
    }

    pub fn for_result(crs: Option<&Crs>, area: Option<Area>) -> Fence {
        Fence { is_result: true, degrees: Area::NOWHERE, ..Fence::for_source(crs, area) }
    }

    fn around(crs: &Crs) -> Option<Fence> {
        let frame = crs.frame()?;
        match frame.surface {
            Surface::Geocentric => None,
            Surface::Geographic => {
                let right_angle = std::f64::consts::FRAC_PI_2 * frame.ellipsoid.a / crs.metres_per_unit() + 1e-9;
                let of_crs = Area::from([-4.0, -1.0, 4.0, 1.0].map(|count| count * right_angle));
                Some(Fence { of_crs, is_geographic: true, ..Fence::OPEN })
            }
            Surface::Projected(_) => {
                let Some(home) = home_of(crs) else { return Some(Fence { of_crs: Area::within(2e8), ..Fence::OPEN }) };
                let on_grid = |area: Area| {
                    Area::around(frame.project(area.samples(9)).into_iter().flatten().map(|[e, n, _]| [e, n]))
                };
                let near = near(home);
                // Small numbers are real places on a grid whose origin lies in its own area.
                let degrees = if on_grid(home)?.widened(1e5).holds(0.0, 0.0) { Area::NOWHERE } else { near };
                let of_crs = on_grid(near)?.overlap(own_zone(frame).unwrap_or(Fence::OPEN.of_crs));
                Some(Fence { of_crs, degrees, ..Fence::OPEN })
            }
        }
    }

    /// Blanks each point that is not admitted, and adds its fault.
    pub fn check(&self, east: &mut [f64], north: &mut [f64], faults: &mut Vec<PointFault>) {
        let (allowed, degrees) = (self.of_crs.overlap(self.of_document), self.degrees);

        if lanes::run_fastest(AllAdmitted { allowed, degrees, east, north }) {
            return;
        }
        for (index, (east, north)) in east.iter_mut().zip(north).enumerate() {
            if !allowed.holds(*east, *north) || degrees.holds(*east, *north) {
                faults.push(PointFault { index, reason: self.reason(*east, *north) });
                (*east, *north) = (f64::NAN, f64::NAN);
            }
        }
    }

    fn reason(&self, east: f64, north: f64) -> &'static str {
        let fits = |east, north| self.of_crs.holds(east, north);
        let prefix = |east: f64| (east / ZONE_PREFIX).floor().max(0.0) * ZONE_PREFIX;
        let own_prefix = prefix((self.of_crs.west + self.of_crs.east) / 2.0);
        let fits_with_own_prefix = fits(east - prefix(east) + own_prefix, north);
        if !(east.is_finite() && north.is_finite()) {
            NOT_FINITE
        } else if fits(east, north) && !self.degrees.holds(east, north) {
            OUTSIDE_DOCUMENT
        } else if self.is_result {
            if fits(north, east) {
                "the result lies far outside the target CRS: the parameters seem to have east and north swapped"
            } else if fits_with_own_prefix {
                "the result lies far outside the target CRS: the parameters, the data and the CRS disagree on the zone prefix"
            } else {
                "the result lies far outside the target CRS: check the order of east and north, the zone prefix and `inverse`"
            }
        } else if self.is_geographic {
            if fits(north, east) {
                "the latitude is beyond 90 degrees: longitude and latitude seem to be swapped"
            } else {
                "the source CRS is in degrees, but the coordinates seem to be metres"
            }
        } else if DEGREES.holds(east, north) && (east, north) != (0.0, 0.0) {
            "the source CRS is a grid, but the coordinates seem to be degrees"
        } else if fits(north, east) {
            "the point cannot belong to the source CRS: east and north seem to be swapped (a surveyor's X is north)"
        } else if fits_with_own_prefix && own_prefix == 0.0 && east >= 10.0 * ZONE_PREFIX {
            "the easting seems to have a zone prefix, which the source CRS does not use"
        } else if fits_with_own_prefix && own_prefix > 0.0 && prefix(east) == 0.0 {
            "the easting seems to lack the zone prefix that the source CRS uses"
        } else if fits_with_own_prefix && own_prefix > 0.0 {
            "the easting seems to have the prefix of another zone than the source CRS"
        } else {
            "the point lies far outside the area of the source CRS"
        }
    }
}

/// Between two steps of a chain.
impl Step for Fence {
    fn run(&self, _: Direction, points: &mut [Point]) {
        each(points, |at @ [east, north, _]| if self.of_crs.holds(east, north) { Ok(at) } else { Err(OUTSIDE_STEP) });
    }

    fn nature(&self) -> Nature {
        // A tile that crosses the fence falls to the exact path, so none that holds ordinary data may reach it.
        Nature { reach: 1e5, ..Nature::SMOOTH }
    }
}

/// The usual case, decided with vector instructions.
struct AllAdmitted<'a> {
    allowed: Area,
    degrees: Area,
    east: &'a [f64],
    north: &'a [f64],
}

impl Work for AllAdmitted<'_> {
    type Output = bool;

    #[inline(always)]
    fn run<L: Lanes>(self, lanes: L) -> bool {
        let AllAdmitted { allowed, degrees, east, north } = self;
        let ((east, east_rest), (north, north_rest)) = (east.as_chunks(), north.as_chunks());
        let mut admitted = ALL_LANES;
        for (&east, &north) in east.iter().zip(north) {
            let (east, north) = (lanes.load(east), lanes.load(north));
            admitted &=
                lanes.within(east, allowed.west, allowed.east) & lanes.within(north, allowed.south, allowed.north);
            admitted &=
                !(lanes.within(east, degrees.west, degrees.east) & lanes.within(north, degrees.south, degrees.north));
        }
        let mut rest = east_rest.iter().zip(north_rest);
        admitted == ALL_LANES && rest.all(|(&east, &north)| allowed.holds(east, north) && !degrees.holds(east, north))
    }
}

/// The `area` of a document in the middle of a chain.
pub(crate) struct Within {
    pub area: Area,
    pub metres_per_unit: f64,
}

impl Step for Within {
    fn run(&self, _: Direction, points: &mut [Point]) {
        each(points, |point| if self.area.holds(point[0], point[1]) { Ok(point) } else { Err(OUTSIDE_DOCUMENT) });
    }

    fn nature(&self) -> Nature {
        let (width, height) = (self.area.width() * self.metres_per_unit, self.area.height() * self.metres_per_unit);
        Nature::confined(width.max(height), width.min(height))
    }
}

/// The degrees that a CRS is meant for, or `None` if that is unknown or most of the world.
fn home_of(crs: &Crs) -> Option<Area> {
    let zone =
        || crs.frame()?.central_meridian().map(|meridian| Area::from([meridian - 3.0, -89.0, meridian + 3.0, 89.0]));
    crs.area_of_use().or_else(zone).filter(|area| area.width() <= 180.0)
}

/// On a grid with one of China's zone prefixes, the eastings short of where those of the next zones begin.
fn own_zone(frame: &Frame) -> Option<Area> {
    let meridian = frame.central_meridian()?;
    let [middle, ..] = frame.project([[meridian, 0.0]].into_iter()).pop()?.ok()?;
    let zone = (middle / ZONE_PREFIX).floor();
    let (zone_meridian, half_width) = match zone {
        13.0..=23.0 => (6.0 * zone - 3.0, 350e3),
        25.0..=45.0 => (3.0 * zone, 200e3),
        _ => return None,
    };
    let reach = ZONE_PREFIX - half_width;
    ((meridian - zone_meridian).abs() <= 3.0).then_some(Area {
        west: middle - reach,
        east: middle + reach,
        ..Fence::OPEN.of_crs
    })
}

fn near(home: Area) -> Area {
    home.widened(MARGIN_DEGREES).overlap(Area::from([-540.0, -90.0, 540.0, 90.0]))
}

/// Catches what only the data as a whole can show, since each of its points could be right by itself.
pub(crate) fn check_extent(extent: Area, from: &Crs, to: Option<&Crs>) -> Result<()> {
    let stop = |cause: &str, cure: &str| {
        Err(Error::data(cause).with_cure(format!("{cure}; if the data is right, set `guards = false` (--no-guards)")))
    };
    if !extent.is_sound() {
        return Ok(());
    }
    if from.is_geographic() {
        let is_swapped = |home: Area| {
            let is_far = [-360.0, 0.0, 360.0].iter().all(|turn| {
                !near(home).overlap(Area { west: extent.west + turn, east: extent.east + turn, ..extent }).is_sound()
            });
            is_far && home.covers(extent.transposed())
        };
        let stated_homes = [Some(from), to].into_iter().flatten().filter(|crs| crs.area_of_use().is_some());
        // A latitude beyond the pole is a fault of its own row.
        if DEGREES.covers(extent) && stated_homes.filter_map(home_of).any(is_swapped) {
            return stop("longitude and latitude seem to be swapped in the source", "put longitude first");
        }
    } else if from.area_of_use().is_some_and(|home| home.widened(MARGIN_DEGREES / 2.0).covers(extent))
        && !extent.holds(0.0, 0.0)
    {
        return stop(
            "the source CRS is a grid, but all coordinates seem to be degrees",
            "name the geographic CRS in `from`",
        );
    }
    Ok(())
}
