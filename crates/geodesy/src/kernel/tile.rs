//! One tile: polynomials fitted to the exact path and checked against it at other points.

use std::sync::{LazyLock, OnceLock};

use zeroize::Zeroizing;

use super::Exact;
use super::chebyshev::Basis;
use super::polynomial::{Lanes, Polynomial, Portable, quads};
use crate::chain::Point;

/// Heights beyond this many metres, up or down, take the exact path.
pub(super) const HIGHEST: f64 = 9000.0;

/// The error in metres allowed at the check points. The rest of the promised micrometre covers the places between them.
const ALLOWED: f64 = 0.35e-6;
const ALLOWED_WITH_HEIGHT: f64 = 0.6e-6;

/// Where each axis is checked: the edges, where errors peak and seams enter, and no node of the fit.
const CHECKS: [f64; 7] = [-0.5, -0.41, -0.23, 0.01, 0.24, 0.42, 0.5];

static FINE: LazyLock<Basis<12>> = LazyLock::new(Basis::new);
static COARSE: LazyLock<Basis<6>> = LazyLock::new(Basis::new);

/// A square of source coordinates, and the means to learn what the exact path does there.
#[derive(Clone, Copy)]
pub(super) struct Site<'a> {
    pub exact: Exact<'a>,
    pub centre: [f64; 2],
    pub width: f64,
    pub metres_per_output_unit: f64,
}

pub(super) struct Tile {
    at_height_zero: Polynomial<{ quads(11) }>,
    /// The lowest degree that passed the check.
    degree: usize,
    /// Fitted when the first point with a height arrives.
    pub height_terms: OnceLock<Option<Box<HeightTerms>>>,
}

/// The factors of the first three powers of `height / HIGHEST`. Each is about a thousandth of the one before.
pub(super) struct HeightTerms(Polynomial<{ quads(5) }>, Polynomial<{ quads(3) }>, Polynomial<{ quads(1) }>);

fn check_points() -> impl Iterator<Item = [f64; 2]> {
    CHECKS.into_iter().flat_map(|u| CHECKS.map(|v| [u, v]))
}

impl Site<'_> {
    /// `None` if the exact path fails anywhere.
    fn sample(&self, places: impl Iterator<Item = [f64; 2]>, height: f64) -> Option<Zeroizing<Vec<[f64; 2]>>> {
        let [east, north] = self.centre;
        let mut points: Vec<Point> =
            places.map(|[u, v]| Ok([east + u * self.width, north + v * self.width, height])).collect();
        (self.exact)(&mut points);
        points.into_iter().map(|point| point.ok().map(|[a, b, _]| [a, b])).collect::<Option<_>>().map(Zeroizing::new)
    }

    fn agrees(&self, expected: &[[f64; 2]], allowed: f64, value: impl Fn(f64, f64) -> [f64; 2]) -> bool {
        check_points().zip(expected).all(|([u, v], expected)| {
            let [east, north] = value(u, v);
            (east - expected[0]).powi(2) + (north - expected[1]).powi(2)
                <= (allowed / self.metres_per_output_unit).powi(2)
        })
    }
}

impl Tile {
    /// `None` where no polynomial is good enough: at a pole, a seam or the edge of a model's domain.
    pub fn fit(site: Site) -> Option<Tile> {
        let expected = site.sample(check_points(), 0.0)?;
        let values = site.sample(FINE.nodes(), 0.0)?;
        let series = FINE.series(|node| values[node]);
        [5, 7, 9, 11]
            .into_iter()
            .filter(|&degree| series.largest_beyond(degree) * site.metres_per_output_unit <= ALLOWED)
            .map(|degree| Tile { at_height_zero: series.cut_at(degree), degree, height_terms: OnceLock::new() })
            .find(|tile| site.agrees(&expected, ALLOWED, |u, v| tile.value(Portable, u, v)))
    }

    pub fn fit_height_terms(&self, site: Site) -> Option<Box<HeightTerms>> {
        let level = |share: f64| site.sample(COARSE.nodes(), share * HIGHEST);
        let (zero, low, half, top) = (level(0.0)?, level(-1.0)?, level(0.5)?, level(1.0)?);
        // The cubic through the four levels, as weights of their differences from level zero.
        let term = |[of_low, of_half, of_top]: [f64; 3]| {
            COARSE.series(|node| {
                let rise = |level: &[[f64; 2]], axis: usize| level[node][axis] - zero[node][axis];
                [0, 1].map(|axis| of_low * rise(&low, axis) + of_half * rise(&half, axis) + of_top * rise(&top, axis))
            })
        };
        let terms = HeightTerms(
            term([-1.0 / 6.0, 8.0 / 3.0, -0.5]).cut_at(5),
            term([0.5, 0.0, 0.5]).cut_at(3),
            term([-1.0 / 3.0, -8.0 / 3.0, 1.0]).cut_at(1),
        );
        let holds_at = |height: f64| {
            site.sample(check_points(), height).is_some_and(|expected| {
                site.agrees(&expected, ALLOWED_WITH_HEIGHT, |u, v| self.value_at_height(Portable, &terms, u, v, height))
            })
        };
        (holds_at(-0.7 * HIGHEST) && holds_at(HIGHEST)).then(|| Box::new(terms))
    }

    /// `u` and `v` run from -1/2 to 1/2 across the tile.
    #[inline(always)]
    pub fn value<L: Lanes>(&self, lanes: L, u: f64, v: f64) -> [f64; 2] {
        let polynomial = &self.at_height_zero;
        let parts = if self.degree == 5 {
            polynomial.parts::<L, 5>(lanes, u, v)
        } else if self.degree == 7 {
            polynomial.parts::<L, 7>(lanes, u, v)
        } else if self.degree == 9 {
            polynomial.parts::<L, 9>(lanes, u, v)
        } else {
            polynomial.parts::<L, 11>(lanes, u, v)
        };
        lanes.join(parts, v)
    }

    #[inline(always)]
    pub fn value_at_height<L: Lanes>(&self, lanes: L, terms: &HeightTerms, u: f64, v: f64, height: f64) -> [f64; 2] {
        let share = height * (1.0 / HIGHEST);
        let sum =
            lanes.mul_add(terms.2.parts::<L, 1>(lanes, u, v), lanes.splat(share), terms.1.parts::<L, 3>(lanes, u, v));
        let slope = lanes.join(lanes.mul_add(sum, lanes.splat(share), terms.0.parts::<L, 5>(lanes, u, v)), v);
        let [east, north] = self.value(lanes, u, v);
        [east + share * slope[0], north + share * slope[1]]
    }
}
