//! One tile: polynomials fitted to the exact path and checked against it at other points.

use std::sync::{LazyLock, OnceLock};

use zeroize::Zeroizing;

use super::Exact;
use super::chebyshev::Basis;
use super::polynomial::{Polynomial, terms};
use crate::chain::Point;
use crate::lanes::{Block, LANES, Lanes, Portable};

/// Heights beyond this many metres, up or down, take the exact path.
pub(super) const HIGHEST: f64 = 9000.0;

/// No grid reaches further, even in feet.
const FARTHEST: f64 = 2e8;

/// The error in metres allowed at the check points. The rest of the promised micrometre covers the places between them.
const ALLOWED: f64 = 0.35e-6;
const ALLOWED_WITH_HEIGHT: f64 = 0.6e-6;

/// Where each axis is checked: the edges, where errors peak and seams enter, and no node of the fit.
const CHECKS: [f64; 2 * LANES] = [-0.5, -0.44, -0.27, -0.1, 0.11, 0.28, 0.43, 0.5];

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
    at_height_zero: Polynomial<{ terms(11) }>,
    /// The lowest degree that passed the check.
    pub degree: usize,
    /// Fitted when the first point with a height arrives.
    pub height_terms: OnceLock<Option<Box<HeightTerms>>>,
}

/// The factors of the first three powers of `height / HIGHEST`. Each is about a thousandth of the one before.
pub(super) struct HeightTerms(Polynomial<{ terms(5) }>, Polynomial<{ terms(3) }>, Polynomial<{ terms(1) }>);

/// Evaluates `$body` with the tile's degree as the constant `$degree`.
macro_rules! for_degree {
    ($tile:expr, $degree:ident => $body:expr) => {
        for_degree!($tile, $degree => $body, 5 7 9 11)
    };
    ($tile:expr, $degree:ident => $body:expr, $($known:literal)*) => {
        match $tile.degree {
            $($known => {
                const $degree: usize = $known;
                $body
            })*
            _ => unreachable!("a tile is fitted with one of these degrees"),
        }
    };
}
pub(super) use for_degree;

fn check_points() -> impl Iterator<Item = [f64; 2]> {
    CHECKS.into_iter().flat_map(|u| CHECKS.map(|v| [u, v]))
}

impl Site<'_> {
    pub fn centre_is_valid(&self) -> bool {
        self.centre.iter().all(|centre| centre.abs() <= FARTHEST) && self.sample([[0.0; 2]].into_iter(), 0.0).is_some()
    }

    /// `None` if the exact path fails anywhere.
    fn sample(&self, places: impl Iterator<Item = [f64; 2]>, height: f64) -> Option<Zeroizing<Vec<[f64; 2]>>> {
        let [east, north] = self.centre;
        let mut points: Vec<Point> =
            places.map(|[u, v]| Ok([east + u * self.width, north + v * self.width, height])).collect();
        (self.exact)(&mut points);
        points.into_iter().map(|point| point.ok().map(|[a, b, _]| [a, b])).collect::<Option<_>>().map(Zeroizing::new)
    }

    fn agrees(&self, expected: &[[f64; 2]], allowed: f64, value: impl Fn(Block, Block) -> [Block; 2]) -> bool {
        let blocks = CHECKS.into_iter().flat_map(|u| CHECKS.as_chunks().0.iter().map(move |&v| ([u; LANES], v)));
        let found = blocks.map(|(u, v)| value(u, v)).flat_map(|[east, north]| east.into_iter().zip(north));
        let allowed = (allowed / self.metres_per_output_unit).powi(2);
        found
            .zip(expected)
            .all(|((east, north), expected)| (east - expected[0]).powi(2) + (north - expected[1]).powi(2) <= allowed)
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
            .find(|tile| site.agrees(&expected, ALLOWED, |u, v| tile.portable_value(u, v)))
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
                site.agrees(&expected, ALLOWED_WITH_HEIGHT, |u, v| {
                    terms.raise(Portable, self.portable_value(u, v), u, v, [height; LANES])
                })
            })
        };
        (holds_at(-0.7 * HIGHEST) && holds_at(HIGHEST)).then(|| Box::new(terms))
    }

    fn portable_value(&self, u: Block, v: Block) -> [Block; 2] {
        for_degree!(self, DEGREE => self.value::<Portable, DEGREE>(Portable, u, v))
    }

    /// `u` and `v` run from -1/2 to 1/2 across the tile.
    #[inline(always)]
    pub fn value<L: Lanes, const DEGREE: usize>(&self, lanes: L, u: L::Register, v: L::Register) -> [L::Register; 2] {
        self.at_height_zero.value::<L, DEGREE>(lanes, u, v)
    }
}

impl HeightTerms {
    /// Moves positions from height zero to their heights. A height of zero changes no bit.
    #[inline(always)]
    pub fn raise<L: Lanes>(
        &self,
        lanes: L,
        mut positions: [L::Register; 2],
        u: L::Register,
        v: L::Register,
        height: L::Register,
    ) -> [L::Register; 2] {
        let share = lanes.mul_add(height, lanes.splat(1.0 / HIGHEST), lanes.splat(0.0));
        let factors =
            [self.0.value::<L, 5>(lanes, u, v), self.1.value::<L, 3>(lanes, u, v), self.2.value::<L, 1>(lanes, u, v)];
        for (axis, position) in positions.iter_mut().enumerate() {
            let slope =
                lanes.mul_add(lanes.mul_add(factors[2][axis], share, factors[1][axis]), share, factors[0][axis]);
            *position = lanes.mul_add(slope, share, *position);
        }
        positions
    }
}
