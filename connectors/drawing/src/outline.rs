//! Traces the shapes of one row in the world, and writes them as one geometry.

use std::f64::consts::PI;

use datumsync_connector::wkb::GeometryType::{self, *};
use datumsync_dxf::geometry::{Vector, dot, minus, norm, plus, times};

use crate::figure::{Arc, Bend, Frame, Path, Shape};
use crate::spline::Spline;

/// In the drawing's units: how far a chord may stray from its curve.
const TOLERANCE: f64 = 0.001;

/// In radians: how far the curve may turn along one chord, so that small ones stay round.
const MAX_TURN: f64 = 4.0 * PI / 180.0;

/// Of one arc.
const MAX_CHORDS: f64 = 4096.0;

/// Of one piece of a spline.
const MAX_HALVINGS: u32 = 10;

/// Of one geometry. Tracing stops soon after.
const MAX_POINTS: usize = 10_000_000;

/// A byte order, a type and a count.
const HEAD: usize = 9;

/// A path as points in the world.
#[derive(Default)]
pub struct Trace {
    pub points: Vec<Vector>,
    /// Each stretch of lines or of circular arcs, with the index of its last point.
    stretches: Vec<(GeometryType, usize)>,
    is_rough: bool,
}

impl Trace {
    /// A few points of each bend, which are enough to tell what lies within it.
    pub fn sketch(&mut self, path: &Path) {
        self.is_rough = true;
        self.follow(path, &Frame::WORLD, false);
    }

    fn follow(&mut self, path: &Path, frame: &Frame, keeps_arcs: bool) {
        self.points.clear();
        self.stretches.clear();
        let mut next = 0;
        for (index, bend) in &path.bends {
            self.points.extend(path.points[next..=*index].iter().map(|point| frame.point(*point)));
            self.end_stretch(LineString);
            let (from, mut kind) = (frame.point(path.points[*index]), LineString);
            match bend {
                _ if self.points.len() > MAX_POINTS => {}
                Bend::Arc(arc) => {
                    let arc = Arc { radial: frame.vector(arc.radial), onward: frame.vector(arc.onward), ..*arc };
                    kind = self.arc(from, &arc, keeps_arcs);
                }
                Bend::Spline(spline) => self.spline(spline, frame),
            }
            self.points.push(frame.point(path.points[index + 1]));
            self.end_stretch(kind);
            next = index + 2;
        }
        self.points.extend(path.points[next..].iter().map(|point| frame.point(*point)));
        self.end_stretch(LineString);
    }

    fn tolerance(&self) -> f64 {
        if self.is_rough { f64::INFINITY } else { TOLERANCE }
    }

    fn end_stretch(&mut self, kind: GeometryType) {
        let last = self.points.len().saturating_sub(1);
        match self.stretches.last_mut() {
            Some((own, end)) if *own == kind || *end == last => *end = last,
            _ if last > 0 => self.stretches.push((kind, last)),
            _ => {}
        }
    }

    /// Adds the points between the arc's ends, and returns how they are joined.
    fn arc(&mut self, from: Vector, arc: &Arc, keeps_arcs: bool) -> GeometryType {
        let Arc { radial, onward, sweep } = *arc;
        let (squares, skew) = ([dot(radial, radial), dot(onward, onward)], dot(radial, onward));
        let excess = ((squares[0] - squares[1]) / 2.0).hypot(skew);
        let radius = (squares[0].midpoint(squares[1]) + excess).sqrt();
        let is_level_circle = excess <= 1e-10 * squares[0] && radial[2].abs() + onward[2].abs() <= 1e-12 * radius;
        // Three points must still show the bend once they are rounded.
        let is_visible = sweep > 1e-8 && radius * sweep * sweep / 8.0 > 1e-14 * norm(from);
        let (kind, steps) = match keeps_arcs && is_level_circle && is_visible {
            true => (CircularString, if sweep > 1.5 * PI { 4.0 } else { 2.0 }),
            false => {
                (LineString, (sweep / (8.0 * self.tolerance() / radius).sqrt().min(MAX_TURN)).ceil().min(MAX_CHORDS))
            }
        };
        self.points.extend((1..steps as u32).map(|step| plus(from, arc.offset(sweep * f64::from(step) / steps))));
        kind
    }

    /// Adds the points between the spline's ends.
    fn spline(&mut self, spline: &Spline, frame: &Frame) {
        for (piece, [from, to]) in spline.pieces() {
            let at = |parameter| frame.point(spline.at(piece, parameter));
            self.halve(&at, [from, to], [from, from.midpoint(to), to].map(at), 1);
        }
        self.points.pop();
    }

    /// Adds the points after the first of a piece, given its ends and its middle. Both halves must be straight, since
    /// one alone may seem so where the curve changes its turn.
    fn halve(&mut self, at: &impl Fn(f64) -> Vector, [from, to]: [f64; 2], [a, c, e]: [Vector; 3], depth: u32) {
        let middle = from.midpoint(to);
        let (first, second) = ([a, at(from.midpoint(middle)), c], [c, at(middle.midpoint(to)), e]);
        if depth < MAX_HALVINGS && self.points.len() <= MAX_POINTS && (self.strays(first) || self.strays(second)) {
            self.halve(at, [from, middle], first, depth + 1);
            self.halve(at, [middle, to], second, depth + 1);
        } else {
            self.points.extend_from_slice(&[c, e]);
        }
    }

    /// Whether a point lies too far from the chord between its neighbours. All distances are squared.
    fn strays(&self, [start, point, end]: [Vector; 3]) -> bool {
        let (arm, chord) = (minus(point, start), minus(end, start));
        let length = dot(chord, chord);
        let share = if length > 0.0 { (dot(arm, chord) / length).clamp(0.0, 1.0) } else { 0.0 };
        let gap = minus(arm, times(chord, share));
        // The curve may stray a little further beside the point that is tried.
        let allowed = (0.9 * self.tolerance()).powi(2).min(length * (MAX_TURN / 8.0).powi(2));
        dot(gap, gap) > allowed.max(1e-28 * dot(start, start))
    }

    fn kind(&self) -> GeometryType {
        match self.stretches[..] {
            [] => LineString,
            [(only, _)] => only,
            _ => CompoundCurve,
        }
    }
}

#[derive(Default)]
pub struct Outline {
    keeps_arcs: bool,
    has_z: bool,
    /// Room for the head of a collection, and then its members.
    wkb: Vec<u8>,
    members: usize,
    collection: Option<GeometryType>,
    rings: Vec<Trace>,
    pub points: usize,
    is_unbounded: bool,
    /// Whether any point of any row lay off the ground.
    pub has_met_heights: bool,
}

impl Outline {
    pub fn new(keeps_arcs: bool, has_z: bool) -> Outline {
        Outline { keeps_arcs, has_z, ..Outline::default() }
    }

    pub fn clear(&mut self) {
        self.wkb.clear();
        self.wkb.extend([0; HEAD]);
        (self.members, self.collection, self.points, self.is_unbounded) = (0, None, 0, false);
    }

    pub fn is_empty(&self) -> bool {
        self.members == 0
    }

    pub fn add(&mut self, shape: &Shape, frame: &Frame) {
        let paths = match shape {
            _ if self.points > MAX_POINTS => return,
            Shape::Point(point) => {
                self.wkb.extend(&self.head(Point, 0)[..HEAD - 4]);
                self.push_points(&[frame.point(*point)]);
                return self.count_member(MultiPoint);
            }
            Shape::Line(path) => std::slice::from_ref(path),
            Shape::Area(rings) => rings,
        };
        let mut pool = std::mem::take(&mut self.rings);
        pool.resize_with(pool.len().max(paths.len()), Trace::default);
        let (mut traced, mut points) = (0, 0);
        while traced < paths.len() && points <= MAX_POINTS {
            pool[traced].follow(&paths[traced], frame, self.keeps_arcs);
            (traced, points) = (traced + 1, points + pool[traced].points.len());
        }
        let traces = &pool[..traced];
        let is_curved = traces.iter().any(|trace| trace.kind() != LineString);
        if let Shape::Area(_) = shape {
            self.wkb.extend(self.head(if is_curved { CurvePolygon } else { Polygon }, traces.len()));
            self.count_member(if is_curved { MultiSurface } else { MultiPolygon });
        } else {
            self.count_member(if is_curved { MultiCurve } else { MultiLineString });
        }
        for trace in traces {
            if is_curved || matches!(shape, Shape::Line(_)) {
                self.push_curve(trace);
            } else {
                self.wkb.extend((trace.points.len() as u32).to_le_bytes());
                self.push_points(&trace.points);
            }
        }
        self.rings = pool;
    }

    /// A lone member stands for itself.
    pub fn geometry(&mut self) -> Result<&[u8], &'static str> {
        if self.points > MAX_POINTS {
            return Err("it has more points than the limit of 10 million");
        } else if self.is_unbounded {
            return Err("a coordinate is not a finite number");
        }
        let head = self.head(self.collection.unwrap_or(GeometryCollection), self.members);
        self.wkb[..HEAD].copy_from_slice(&head);
        Ok(&self.wkb[if self.members == 1 { HEAD } else { 0 }..])
    }

    fn count_member(&mut self, collection: GeometryType) {
        self.members += 1;
        self.collection = Some(match (self.collection.unwrap_or(collection), collection) {
            (known, new) if known == new => new,
            (MultiLineString | MultiCurve, MultiLineString | MultiCurve) => MultiCurve,
            (MultiPolygon | MultiSurface, MultiPolygon | MultiSurface) => MultiSurface,
            _ => GeometryCollection,
        });
    }

    fn head(&self, kind: GeometryType, count: usize) -> [u8; HEAD] {
        let mut head = [1; HEAD];
        head[1..5].copy_from_slice(&(kind as u32 + 1000 * u32::from(self.has_z)).to_le_bytes());
        head[5..].copy_from_slice(&(count as u32).to_le_bytes());
        head
    }

    fn push_curve(&mut self, trace: &Trace) {
        if trace.kind() == CompoundCurve {
            self.wkb.extend(self.head(CompoundCurve, trace.stretches.len()));
        }
        let mut first = 0;
        for &(kind, last) in &trace.stretches {
            self.wkb.extend(self.head(kind, last + 1 - first));
            self.push_points(&trace.points[first..=last]);
            first = last;
        }
    }

    fn push_points(&mut self, points: &[Vector]) {
        self.points += points.len();
        for &[x, y, z] in points {
            self.is_unbounded |= !(x + y + z).is_finite();
            self.has_met_heights |= z.abs() > 1e-12;
            self.wkb.extend_from_slice([x.to_le_bytes(), y.to_le_bytes()].as_flattened());
            if self.has_z {
                self.wkb.extend_from_slice(&z.to_le_bytes());
            }
        }
    }
}
