//! The exact path: steps applied one after another. The fast kernel is fitted to it and checked against it.

/// A position on its way through a chain. Between the steps of a datum change it is longitude and latitude in radians
/// from Greenwich, and ellipsoidal height.
pub(crate) type Point = Result<[f64; 3], &'static str>;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Direction {
    Forward,
    Inverse,
}

impl Direction {
    pub fn reversed(self) -> Direction {
        if self == Direction::Forward { Direction::Inverse } else { Direction::Forward }
    }
}

/// What the kernel may assume about a step.
#[derive(Clone, Copy)]
pub(crate) struct Nature {
    /// Smooth enough for polynomials: there is no grid or triangulation in it.
    pub analytic: bool,
    /// The height moves the position.
    pub uses_height: bool,
    /// The width in metres over which the step is well behaved.
    pub reach: f64,
}

impl Nature {
    pub const SMOOTH: Nature = Nature { analytic: true, uses_height: false, reach: f64::INFINITY };
    pub const SPATIAL: Nature = Nature { uses_height: true, ..Nature::SMOOTH };

    /// Of a step that refuses points outside a region, whose size is given in metres. Small tiles leave only a narrow
    /// border to the exact path, but a long corridor must not need too many.
    pub fn confined(length: f64, breadth: f64) -> Nature {
        Nature { reach: (breadth / 14.0).max(length / 256.0).max(1.0), ..Nature::SMOOTH }
    }
}

pub(crate) trait Step: Send + Sync {
    fn run(&self, direction: Direction, points: &mut [Point]);
    fn nature(&self) -> Nature;

    /// The rows `[shift, per east, per north]` of a step that is affine, and so faster than any polynomial.
    fn affine(&self, _: Direction) -> Option<[[f64; 3]; 2]> {
        None
    }
}

/// Moves every point that has no fault yet.
pub(crate) fn each(points: &mut [Point], mut step: impl FnMut([f64; 3]) -> Point) {
    for point in points {
        *point = point.and_then(&mut step);
    }
}

#[derive(Default)]
pub(crate) struct Chain(Vec<(Box<dyn Step>, Direction)>);

impl Chain {
    pub fn then(mut self, step: impl Step + 'static, direction: Direction) -> Chain {
        self.0.push((Box::new(step), direction));
        self
    }

    pub fn followed_by(mut self, other: Chain) -> Chain {
        self.0.extend(other.0);
        self
    }

    pub fn inverted(self) -> Chain {
        Chain(self.0.into_iter().rev().map(|(step, direction)| (step, direction.reversed())).collect())
    }

    pub fn run(&self, points: &mut [Point]) {
        for (step, direction) in &self.0 {
            step.run(*direction, points);
        }
        each(
            points,
            |at| if at.iter().all(|value| value.is_finite()) { Ok(at) } else { Err("the result is not finite") },
        );
    }

    pub fn nature(&self) -> Nature {
        self.0.iter().map(|(step, _)| step.nature()).fold(Nature::SMOOTH, |all, one| Nature {
            analytic: all.analytic && one.analytic,
            uses_height: all.uses_height || one.uses_height,
            reach: all.reach.min(one.reach),
        })
    }

    pub fn affine(&self) -> Option<[[f64; 3]; 2]> {
        match self.0.as_slice() {
            [] => Some([[0.0, 1.0, 0.0], [0.0, 0.0, 1.0]]),
            [(step, direction)] => step.affine(*direction),
            _ => None,
        }
    }
}
