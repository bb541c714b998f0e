//! What an entity draws, in a form that any insert can stretch, turn or mirror without loss.

use std::f64::consts::TAU;

use datumsync_dxf::geometry::{Plane, Vector, minus, plus, times, turned};

use crate::entity::Traits;
use crate::spline::Spline;

pub enum Item {
    Shape(Frame, Shape),
    Label(Label),
    Insert(Insert),
    /// A kind of entity that no table holds.
    Omitted(String),
    /// What a note counts.
    Remark(&'static str),
    Fault(String),
}

pub enum Shape {
    Point(Vector),
    Line(Path),
    /// The outer ring comes first.
    Area(Vec<Path>),
}

pub struct Label {
    pub text: String,
    pub place: Vector,
    /// Along its lines, of any length.
    pub along: Vector,
    /// From the foot of a letter to its top.
    pub up: Vector,
    /// Those of its own entity, if that is in a block.
    pub traits: Option<Box<Traits>>,
}

pub struct Insert {
    /// In upper case.
    pub block: String,
    /// Takes the block, counted from its base point, to its place.
    pub frame: Frame,
    /// How many columns and rows it has, and the step from one to the next.
    pub array: [(u32, Vector); 2],
    /// Unless it is layer 0, which stands for that of the insert around it.
    pub layer: Option<String>,
}

/// An affine map.
#[derive(Clone, Copy)]
pub struct Frame {
    pub axes: [Vector; 3],
    pub origin: Vector,
}

impl Frame {
    pub const WORLD: Frame = Frame { axes: [[1.0, 0.0, 0.0], [0.0, 1.0, 0.0], [0.0, 0.0, 1.0]], origin: [0.0; 3] };

    pub fn of(plane: Plane) -> Frame {
        Frame { axes: plane.0, origin: [0.0; 3] }
    }

    pub fn at(origin: Vector) -> Frame {
        Frame { origin, ..Frame::WORLD }
    }

    /// Scales, then turns about the vertical, then shifts.
    pub fn placing(origin: Vector, scales: Vector, radians: f64) -> Frame {
        Frame { axes: [0, 1, 2].map(|axis| turned(times(Frame::WORLD.axes[axis], scales[axis]), radians)), origin }
    }

    #[inline]
    pub fn vector(&self, vector: Vector) -> Vector {
        Plane(self.axes).in_world(vector)
    }

    #[inline]
    pub fn point(&self, point: Vector) -> Vector {
        plus(self.vector(point), self.origin)
    }

    /// Applies `inner` first.
    pub fn around(&self, inner: &Frame) -> Frame {
        Frame { axes: inner.axes.map(|axis| self.vector(axis)), origin: self.point(inner.origin) }
    }
}

/// Points that are joined by lines, except where it bends.
#[derive(Default)]
pub struct Path {
    pub points: Vec<Vector>,
    /// In order, each with the index of the point at which it starts.
    pub bends: Vec<(usize, Bend)>,
}

pub enum Bend {
    Arc(Arc),
    Spline(Box<Spline>),
}

/// Part of a circle or an ellipse. It is counted from its start, since the centre of a slight bend lies far off.
#[derive(Clone, Copy)]
pub struct Arc {
    /// From the centre to the start.
    pub radial: Vector,
    /// From the centre to the point a quarter turn later.
    pub onward: Vector,
    /// In radians, and not negative.
    pub sweep: f64,
}

impl Arc {
    /// From the start to the point so many radians along.
    pub fn offset(&self, angle: f64) -> Vector {
        let (sin, cos) = (angle / 2.0).sin_cos();
        plus(times(self.radial, -2.0 * sin * sin), times(self.onward, 2.0 * sin * cos))
    }

    /// The same ellipse from so many radians along, with a `sweep` that runs backwards if it is negative.
    fn resumed(&self, angle: f64, sweep: f64) -> Arc {
        let (sin, cos) = angle.sin_cos();
        let onward = minus(times(self.onward, cos), times(self.radial, sin));
        let radial = plus(times(self.radial, cos), times(self.onward, sin));
        Arc { radial, onward: times(onward, sweep.signum()), sweep: sweep.abs() }
    }
}

impl Path {
    pub fn through(points: Vec<Vector>) -> Path {
        Path { points, bends: Vec::new() }
    }

    /// A bulge is the tangent of a quarter of the arc that leaves its vertex, and negative if that turns clockwise.
    pub fn bulging(mut points: Vec<Vector>, bulges: &[(usize, f64)], is_closed: bool) -> Path {
        if is_closed && points.first() != points.last() {
            points.push(points[0]);
        }
        let bend = |&(index, bulge): &(usize, f64)| {
            let [x, y, _] = minus(*points.get(index + 1)?, points[index]);
            let aside = (bulge.recip() - bulge) / 4.0;
            let radial = [aside * y - x / 2.0, -aside * x - y / 2.0, 0.0];
            let onward = times([-radial[1], radial[0], 0.0], bulge.signum());
            let is_straight = bulge.abs() < 1e-12 || [x, y] == [0.0; 2];
            (!is_straight).then(|| (index, Bend::Arc(Arc { radial, onward, sweep: 4.0 * bulge.atan().abs() })))
        };
        let mut bends: Vec<_> = bulges.iter().filter_map(bend).collect();
        bends.dedup_by_key(|(index, _)| *index);
        Path { points, bends }
    }

    /// Of the ellipse with these half axes. It runs backwards if `sweep` is negative.
    pub fn arc(centre: Vector, [radial, onward]: [Vector; 2], start: f64, sweep: f64) -> Path {
        let arc = Arc { radial, onward, sweep }.resumed(start, sweep);
        let first = plus(centre, arc.radial);
        if sweep == 0.0 || radial == [0.0; 3] {
            return Path::through(vec![first]);
        }
        let last = if arc.sweep == TAU { first } else { plus(first, arc.offset(arc.sweep)) };
        Path { points: vec![first, last], bends: vec![(0, Bend::Arc(arc))] }
    }

    pub fn spline(spline: Spline) -> Path {
        Path { points: spline.ends().into(), bends: vec![(0, Bend::Spline(Box::new(spline)))] }
    }

    pub fn reverse(&mut self) {
        self.points.reverse();
        self.bends.reverse();
        for (index, bend) in &mut self.bends {
            *index = self.points.len() - 2 - *index;
            match bend {
                Bend::Arc(arc) => *arc = arc.resumed(arc.sweep, -arc.sweep),
                Bend::Spline(spline) => spline.reverse(),
            }
        }
    }

    /// A line bridges any gap.
    pub fn append(&mut self, next: Path) {
        let is_joined = self.points.last().zip(next.points.first()).is_some_and(|(a, b)| meet(*a, *b));
        let shift = self.points.len() - usize::from(is_joined);
        self.points.extend(&next.points[usize::from(is_joined)..]);
        self.bends.extend(next.bends.into_iter().map(|(index, bend)| (index + shift, bend)));
    }

    pub fn is_closed(&self) -> bool {
        matches!(self.points[..], [first, .., last] if meet(first, last))
    }

    pub fn close(&mut self) {
        let Some(&first) = self.points.first() else { return };
        if self.is_closed() {
            self.points.pop();
        }
        self.points.push(first);
    }
}

/// Whether two points differ by no more than the rounding of an arc's end.
pub fn meet(one: Vector, other: Vector) -> bool {
    minus(one, other).iter().all(|gap| gap.abs() < 1e-7)
}
