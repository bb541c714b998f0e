//! Rational B-splines.

use datumsync_dxf::geometry::{Vector, minus, norm, plus, times, unit};

/// AutoCAD's limit.
const MAX_DEGREE: usize = 25;

pub struct Spline {
    degree: usize,
    knots: Vec<f64>,
    /// Each counted from the `origin` and multiplied by its weight, which follows.
    controls: Vec<[f64; 4]>,
    origin: Vector,
}

impl Spline {
    /// None unless the parts agree. Without knots, it is uniform and ends at its first and last point.
    pub fn new(degree: usize, mut knots: Vec<f64>, points: &[Vector], weights: &[f64]) -> Option<Spline> {
        let count = points.len();
        if !(1..=MAX_DEGREE).contains(&degree) || count <= degree {
            return None;
        }
        if knots.is_empty() {
            knots = (0..=count + degree).map(|index| index.clamp(degree, count) as f64).collect();
        }
        let is_sound = knots.len() == count + degree + 1
            && knots.is_sorted()
            && knots[degree] < knots[count]
            && (weights.is_empty() || weights.len() == count)
            && weights.iter().all(|weight| *weight > 0.0);
        let control = |(index, point): (usize, &Vector)| {
            let weight = weights.get(index).copied().unwrap_or(1.0);
            let [x, y, z] = times(minus(*point, points[0]), weight);
            [x, y, z, weight]
        };
        let controls = points.iter().enumerate().map(control).collect();
        is_sound.then_some(Spline { degree, knots, controls, origin: points[0] })
    }

    /// The cubic through these points, by the lengths of their chords. An end without a tangent does not bend.
    pub fn through(mut points: Vec<Vector>, tangents: [Option<Vector>; 2]) -> Option<Spline> {
        points.dedup();
        let chords: Vec<Vector> = points.windows(2).map(|pair| minus(pair[1], pair[0])).collect();
        let spans: Vec<f64> = chords.iter().copied().map(norm).collect();
        let last = Some(chords.len()).filter(|last| *last > 0)?;
        let [start, end] = tangents.map(|tangent| tangent.filter(|own| *own != [0.0; 3]).map(unit));
        // The derivatives at the points solve a tridiagonal system: eliminate forwards, then substitute backwards.
        let (mut ratios, mut slopes) = (Vec::<f64>::new(), Vec::<Vector>::new());
        for index in 0..=last {
            let ([before, own, after], sum) = match start.filter(|_| index == 0).or(end.filter(|_| index == last)) {
                Some(tangent) => ([0.0, 1.0, 0.0], tangent),
                None if index == 0 => ([0.0, 2.0, 1.0], times(unit(chords[0]), 3.0)),
                None if index == last => ([1.0, 2.0, 0.0], times(unit(chords[last - 1]), 3.0)),
                None => {
                    let (left, right) = (spans[index - 1], spans[index]);
                    let sum = plus(times(unit(chords[index - 1]), right), times(unit(chords[index]), left));
                    ([right, 2.0 * (left + right), left], times(sum, 3.0))
                }
            };
            let pivot = own - before * ratios.last().unwrap_or(&0.0);
            ratios.push(after / pivot);
            slopes.push(times(minus(sum, times(*slopes.last().unwrap_or(&[0.0; 3]), before)), pivot.recip()));
        }
        for index in (0..last).rev() {
            slopes[index] = minus(slopes[index], times(slopes[index + 1], ratios[index]));
        }
        let (mut controls, mut knots) = (vec![points[0]], vec![0.0; 4]);
        for (index, span) in spans.iter().enumerate() {
            let [from, to] = [index, index + 1].map(|at| times(slopes[at], span / 3.0));
            controls.extend([plus(points[index], from), minus(points[index + 1], to), points[index + 1]]);
            knots.extend([index as f64 + 1.0; 3]);
        }
        knots.push(last as f64);
        Spline::new(3, knots, &controls, &[])
    }

    /// Each polynomial piece, by the index of its first knot, and its range.
    pub fn pieces(&self) -> impl Iterator<Item = (usize, [f64; 2])> {
        let piece = |index: usize| (index, [self.knots[index], self.knots[index + 1]]);
        (self.degree..self.controls.len()).map(piece).filter(|(_, [from, to])| from < to)
    }

    pub fn ends(&self) -> [Vector; 2] {
        let first = self.pieces().next().map(|(piece, [from, _])| self.at(piece, from));
        let last = self.pieces().last().map(|(piece, [_, to])| self.at(piece, to));
        [first, last].map(|end| end.unwrap_or(self.origin))
    }

    pub fn at(&self, piece: usize, parameter: f64) -> Vector {
        // Nearly all are cubic, and need little room.
        if self.degree <= 3 {
            self.blend::<4>(piece, parameter)
        } else {
            self.blend::<{ MAX_DEGREE + 1 }>(piece, parameter)
        }
    }

    /// By de Boor's algorithm.
    fn blend<const ROOM: usize>(&self, piece: usize, parameter: f64) -> Vector {
        let (degree, first) = (self.degree, piece - self.degree);
        let mut blend = [[0.0; 4]; ROOM];
        blend[..=degree].copy_from_slice(&self.controls[first..=piece]);
        for round in 1..degree + 1 {
            for index in (round..degree + 1).rev() {
                let (low, high) = (self.knots[first + index], self.knots[piece + 1 + index - round]);
                let (share, from, to) = ((parameter - low) / (high - low), blend[index - 1], blend[index]);
                let mix = |axis: usize| (1.0 - share) * from[axis] + share * to[axis];
                blend[index] = [mix(0), mix(1), mix(2), mix(3)];
            }
        }
        let [x, y, z, weight] = blend[degree];
        plus(self.origin, [x / weight, y / weight, z / weight])
    }

    pub fn reverse(&mut self) {
        self.controls.reverse();
        self.knots.reverse();
        self.knots.iter_mut().for_each(|knot| *knot = -*knot);
    }

    pub fn size(&self) -> usize {
        self.controls.len() * self.degree
    }
}
