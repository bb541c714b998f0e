//! Hatches: their boundaries, patterns and seeds.

use datumsync_error::Result;

use super::Role::{self, Angle, Length, Loose, Point, Vector};
use super::Space::Plane;
use super::{Hold, Mark, Marker, Unit};
use crate::geometry::{length, minus, plus};
use crate::layout::{CIRCULAR, ELLIPTIC, Hatch};
use crate::record::Record;

impl Marker<'_> {
    pub(super) fn hatch(&mut self, record: Record) -> Result<()> {
        let hatch @ Hatch { head, fill, offset, .. } = Hatch::of(record)?;
        let after = head.find(20).unwrap_or(head.end - 1);
        self.elevation(head.field_or(30, 0.0, after)?);
        offset.into_iter().for_each(|offset| self.point(offset, Plane, Hold::Exact));
        for (path, is_polyline) in hatch.paths() {
            if is_polyline {
                self.vertices(path, if offset.is_some() { Vector(Plane) } else { Point(Plane) })?;
            } else {
                path.split_before(72).skip(1).try_for_each(|edge| self.edge(edge))?;
            }
        }
        self.pattern(fill)
    }

    fn edge(&mut self, edge: Record) -> Result<()> {
        match edge.integer(edge.start) {
            CIRCULAR => {
                let Some(centre) = edge.triple_of(10)? else { return Ok(()) };
                let field = |code| edge.field_or(code, 0.0, centre.last());
                let is_clockwise = edge.find(73).is_some_and(|index| edge.integer(index) == 0);
                let unit = if is_clockwise { Unit::ClockwiseDegrees } else { Unit::Degrees };
                self.arc(centre, field(40)?, [field(50)?, field(51)?], unit);
                Ok(())
            }
            ELLIPTIC => {
                self.reach(edge.triple_of(11)?.map_or(0.0, |axis| length(axis.values())));
                self.by_code(edge, &[(&[10], Point(Plane)), (&[11], Vector(Plane))])
            }
            _ => self.by_code(edge, &[(&[10, 11], Point(Plane)), (&[12, 13], Vector(Plane))]),
        }
    }

    fn pattern(&mut self, fill: Record) -> Result<()> {
        let Some(anchor) = self.figure.anchor else { return Ok(()) };
        let roles: [(&[i16], Role); 3] =
            [(&[52, 53], Angle(Unit::Bearing)), (&[41, 49], Length), (&[10], Loose(Plane))];
        self.by_code(fill, &roles)?;
        if fill.integer_of(450) != 0 {
            self.by_code(fill, &[(&[460], Angle(Unit::Radians))])?;
        }
        let mut origin = None;
        for (index, code) in fill.groups().filter(|&(index, code)| fill.code(index + 1) == Some(code + 1)) {
            if code == 45 {
                self.push(Mark::Vector(fill.pair(index, index + 1)?, Plane));
            } else if code == 43 {
                let triple = fill.pair(index, index + 1)?;
                let mut world = self.in_world(triple.values());
                // Patterns mostly start at (0, 0), so that even their phase would tell of a secret shift.
                if self.is_secret {
                    world = plus(anchor, minus(world, *origin.get_or_insert(world)));
                }
                self.push(Mark::Point { triple, world, space: Plane, hold: Hold::Carried });
            }
        }
        Ok(())
    }
}
