//! Hatches, as the areas that they fill.

use std::collections::VecDeque;
use std::f64::consts::TAU;

use datumsync_connector::{Error, Result};
use datumsync_dxf::chunk::damaged;
use datumsync_dxf::geometry::{Bounds, Vector, length, minus, plus, times};
use datumsync_dxf::layout::{CIRCULAR, ELLIPTIC, Hatch};
use datumsync_dxf::record::Record;

use super::lines::{circle, spline, sweep, vertices};
use super::{Pen, number, plane, runs, vector};
use crate::figure::{Frame, Item, Path, Shape, meet};
use crate::outline::Trace;

/// Finding out which lies in which takes the square of their number.
const MAX_RINGS: usize = 20_000;

/// How many later edges are tried where the next does not carry on from the last.
const SEARCH: usize = 256;

impl Pen<'_> {
    pub(super) fn hatch(&mut self, record: Record) -> Result<()> {
        let (hatch, mut rings) = (Hatch::of(record)?, Vec::new());
        for (path, is_polyline) in hatch.paths() {
            if is_polyline {
                rings.push(vertices(path, 0.0, true)?);
            } else {
                chain(runs(path, 72).map(edge).collect::<Result<_>>()?, &mut rings);
            }
        }
        if rings.len() > MAX_RINGS {
            return Err(Error::data("it has more boundaries than the limit of 20,000").with_cure("split it"));
        }
        let [x, y, _] = hatch.offset.map(|offset| offset.values()).unwrap_or_default();
        let frame = plane(record)?.around(&Frame::at([x, y, number(hatch.head, 30, 0.0)?]));
        let deepest = match hatch.fill.integer_of(75) {
            1 => 1,
            2 => 0,
            _ => usize::MAX,
        };
        self.items.extend(nest(rings, deepest).into_iter().map(|rings| Item::Shape(frame, Shape::Area(rings))));
        Ok(())
    }
}

fn edge(edge: Record) -> Result<Path> {
    const STRAIGHT: i32 = 1;
    const SPLINE: i32 = 4;
    let flat = |[x, y, _]: Vector| [x, y, 0.0];
    let point = |code| vector(edge, code).map(|own| flat(own.unwrap_or_default()));
    let axes = match edge.integer(edge.start) {
        STRAIGHT => return Ok(Path::through(vec![point(10)?, point(11)?])),
        SPLINE => return spline(edge, edge.integer_of(94), 42, false, flat),
        CIRCULAR => circle(number(edge, 40, 0.0)?),
        ELLIPTIC => {
            let (major, ratio) = (point(11)?, number(edge, 40, 1.0)?);
            [major, times([-major[1], major[0], 0.0], ratio)]
        }
        _ => return Err(damaged("an edge of its boundary is of no known kind")),
    };
    // The angles are those under which the centre sees the ends, and run the way that the edge does.
    let angles = [number(edge, 50, 0.0)?, number(edge, 51, 360.0)?].map(f64::to_radians);
    let parameters = angles.map(|angle| (angle.sin() * length(axes[0])).atan2(angle.cos() * length(axes[1])));
    let turn = if sweep(angles) == TAU { TAU } else { (parameters[1] - parameters[0]).rem_euclid(TAU) };
    let way = if edge.find(73).is_some_and(|index| edge.integer(index) == 0) { -1.0 } else { 1.0 };
    Ok(Path::arc(point(10)?, axes, way * parameters[0], way * turn))
}

/// Joins edges into rings. Some programs list them in any order and direction.
fn chain(mut edges: VecDeque<Path>, rings: &mut Vec<Path>) {
    edges.retain(|edge| edge.points.len() > 1);
    while let Some(mut ring) = edges.pop_front() {
        while let Some(&end) = ring.points.last() {
            let ends = edges.iter().take(SEARCH).enumerate().flat_map(|(index, edge)| {
                [(edge.points[0], index, false), (edge.points[edge.points.len() - 1], index, true)]
            });
            let gap = |point| length(minus(point, end));
            let next = ends.clone().find(|own| meet(own.0, end));
            let next = next.or_else(|| ends.min_by(|a, b| gap(a.0).total_cmp(&gap(b.0))));
            let is_whole = |point| {
                !meet(point, end) && (ring.is_closed() || gap(ring.points[0]) < gap(point) && ring.points.len() > 2)
            };
            let Some((_, index, is_backward)) = next.filter(|own| !is_whole(own.0)) else { break };
            if let Some(mut edge) = edges.remove(index) {
                if is_backward {
                    edge.reverse();
                }
                ring.append(edge);
            }
        }
        ring.close();
        rings.push(ring);
    }
}

struct Ring {
    path: Path,
    points: Vec<Vector>,
    bounds: Bounds,
    area: f64,
}

impl Ring {
    fn of(path: Path) -> Ring {
        let (mut trace, mut bounds) = (Trace::default(), Bounds::default());
        trace.sketch(&path);
        let points = trace.points;
        points.iter().for_each(|point| bounds.include(Bounds::around(*point, 0.0)));
        let strip = |pair: &[Vector]| (pair[1][0] - pair[0][0]) * (pair[0][1] + pair[1][1] - 2.0 * points[0][1]);
        Ring { path, bounds, area: points.windows(2).map(strip).sum::<f64>().abs(), points }
    }

    /// By a vote of several points, since rings may touch.
    fn holds(&self, inner: &Ring) -> bool {
        let has = |[x, y, _]: Vector| {
            let crosses = |pair: &&[Vector]| {
                let (a, b) = (pair[0], pair[1]);
                (a[1] > y) != (b[1] > y) && x < a[0] + (y - a[1]) / (b[1] - a[1]) * (b[0] - a[0])
            };
            self.points.windows(2).filter(crosses).count() % 2 == 1
        };
        let sides = || inner.points.windows(2).step_by(inner.points.len() / 8 + 1);
        self.bounds.holds(inner.bounds.centre())
            && 2 * sides().filter(|side| has(times(plus(side[0], side[1]), 0.5))).count() > sides().count()
    }
}

/// Areas with their holes. A ring within more than `deepest` others is ignored.
fn nest(mut paths: Vec<Path>, deepest: usize) -> Vec<Vec<Path>> {
    paths.retain(|path| path.points.len() > 3 || !path.bends.is_empty());
    if paths.len() == 1 {
        return vec![paths];
    }
    let mut rings: Vec<Ring> = paths.into_iter().map(Ring::of).collect();
    rings.sort_by(|a, b| b.area.total_cmp(&a.area));
    // Each ring's depth, and the index of the area that it bounds.
    let (mut places, mut count) = (Vec::<(usize, usize)>::new(), 0);
    for (index, ring) in rings.iter().enumerate() {
        let around = rings[..index].iter().rposition(|outer| outer.holds(ring)).map(|outer| places[outer]);
        places.push(match around {
            Some((depth, area)) if depth % 2 == 0 => (depth + 1, area),
            _ => (around.map_or(0, |(depth, _)| depth + 1), count),
        });
        count += usize::from(places[index].1 == count);
    }
    let mut areas: Vec<Vec<Path>> = (0..count).map(|_| Vec::new()).collect();
    for (ring, (_, area)) in rings.into_iter().zip(places).filter(|(_, (depth, _))| *depth <= deepest) {
        areas[area].push(ring.path);
    }
    areas.retain(|rings| !rings.is_empty());
    areas
}
