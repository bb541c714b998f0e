//! Text, dimensions and leaders.

use datumsync_error::Result;

use super::Role::{Angle, Direction, Length, Loose, Point, Size, Vector};
use super::Space::{Plane, World};
use super::{Hold, Mark, Marker, Roles, Unit};
use crate::geometry::is_origin;
use crate::layout::is_justified;
use crate::record::Record;

const ROTATED: i32 = 0;
const ANGULAR: [i32; 2] = [2, 5];
const ORDINATE: i32 = 6;

/// Whether it is a dimension that shows an ordinate of the grid.
pub fn is_grid_ordinate(entity: Record) -> bool {
    entity.name() == b"DIMENSION"
        && entity.integer_of(70) & 15 == ORDINATE
        && matches!(entity.triple_of(10), Ok(Some(origin)) if is_origin(origin.values()))
}

impl Marker<'_> {
    pub(super) fn text(&mut self, record: Record) -> Result<()> {
        let (line, embedded) = record.split_at(record.find(101));
        let Some(first) = line.triple_of(10)? else { return Ok(()) };
        // One of its two points places it. Some programs leave the other at (0, 0).
        let (ruling, other) = if is_justified(line) { (11, 10) } else { (10, 11) };
        self.by_code(line, &[(&[ruling], Point(Plane)), (&[other], Loose(Plane))])?;
        if let Some(height) = line.field_of(40)? {
            self.size(height);
            self.reach(height.value * line.text_of(1).len() as f64);
        }
        self.rotation(line, 50, Unit::Bearing, first.last())?;
        self.paragraph(embedded)
    }

    pub(super) fn paragraph(&mut self, record: Record) -> Result<()> {
        let is_own = |index: &usize| *index > record.start;
        let (text, columns) = record.split_at(record.find(101).filter(is_own));
        let (text, old_columns) = text.split_at(text.find(75));
        let Some(position) = text.triple_of(10)? else { return Ok(()) };
        self.by_code(text, &[(&[10], Point(World)), (&[40, 41, 42, 43, 46], Size), (&[50], Angle(Unit::Bearing))])?;
        if text.find(11).is_some() || text.find(50).is_none() {
            self.x_axis(text, 11, position.last())?;
        }
        self.by_code(old_columns, &[(&[48, 49, 50], Length)])?;
        self.by_code(columns, &[(&[10], Direction), (&[11], Loose(World)), (&[40, 41, 42, 43, 44, 45, 46], Length)])
    }

    /// A tolerance or a table. A table's cells have groups with the same codes.
    pub(super) fn frame(&mut self, record: Record) -> Result<()> {
        let Some(position) = record.triple_of(10)? else { return Ok(()) };
        self.point(position, World, Hold::Exact);
        self.x_axis(record, 11, record.find_text(100, b"AcDbTable").unwrap_or(position.last()))
    }

    pub(super) fn dimension(&mut self, record: Record) -> Result<()> {
        let kind = (record.name() == b"DIMENSION").then(|| record.integer_of(70) & 15);
        let Some(origin) = record.triple_of(10)? else { return Ok(()) };
        if kind == Some(ORDINATE) {
            // It measures from its origin, which is mostly the grid's, along its own axes.
            self.by_code(record, &[(&[13, 14], Point(World))])?;
            self.point(origin, World, Hold::Carried);
            self.rotation(record, 51, Unit::ClockwiseDegrees, origin.last())?;
        } else {
            self.point(origin, World, Hold::Exact);
            self.by_code(record, &[(&[13, 14, 15], Loose(World)), (&[51], Angle(Unit::ClockwiseDegrees))])?;
        }
        self.by_code(record, &[(&[11], Loose(Plane)), (&[12], Vector(Plane))])?;
        if let Some(measured) = record.field_of(42)?.filter(|measured| measured.value > 0.0)
            && !kind.is_some_and(|kind| ANGULAR.contains(&kind))
        {
            self.length(measured);
        }
        match kind {
            Some(ROTATED) => {
                let after = record.triple_of(14)?.unwrap_or(origin).last();
                self.rotation(record, 50, Unit::Bearing, after)
            }
            Some(_) => self.by_code(record, &[(&[16], Loose(Plane)), (&[40], Length), (&[50], Angle(Unit::Bearing))]),
            None if record.name() == b"ARC_DIMENSION" => {
                let arc = record.split_at(record.find_text(100, b"AcDbArcDimension")).1;
                self.by_code(arc, &[(&[16, 17], Loose(World)), (&[40, 41], Angle(Unit::Radians))])
            }
            None => Ok(()),
        }
    }

    pub(super) fn leader(&mut self, record: Record) -> Result<()> {
        self.by_code(record, &[(&[10], Point(World)), (&[40, 41], Length), (&[212, 213], Vector(World))])?;
        let before_offsets = record.find(212).or(record.find(213)).unwrap_or(record.end);
        self.x_axis(record, 211, before_offsets - 1)
    }

    /// The same codes mean other things in each of its nested parts.
    pub(super) fn multileader(&mut self, record: Record) -> Result<()> {
        const CONTENT: Roles = &[
            (&[10, 110], Loose(World)),
            (&[12, 15], Point(World)),
            (&[13, 111, 112], Direction),
            (&[16, 26, 36, 41, 43, 44, 140, 142, 143, 144, 145], Length),
            (&[42, 46], Angle(Unit::Radians)),
        ];
        const LEADER: Roles = &[(&[10, 12, 13], Loose(World)), (&[11], Direction), (&[40], Length)];
        const LINE: Roles = &[(&[10, 11, 12], Point(World))];
        const BLOCK_COPY: Roles = &[(&[10, 20, 30], Length), (&[43], Angle(Unit::Radians))];
        let after_content = if record.find(15).is_some() { BLOCK_COPY } else { &[] };
        let roles_after = |index: usize| match (record.code(index)?, record.text(index)) {
            (300, b"CONTEXT_DATA{") | (303, b"}") => Some(CONTENT),
            (302, b"LEADER{") | (305, b"}") => Some(LEADER),
            (304, b"LEADER_LINE{") => Some(LINE),
            (301, b"}") => Some(after_content),
            _ => None,
        };
        if let Some(content) = record.split_before(302).next()
            && let Some(normal) = content.triple_of(11)?.or(content.triple_of(14)?)
        {
            self.figure.plane = crate::geometry::Plane::of(normal.values());
            self.normal(normal);
        }
        for part in record.split(|index| roles_after(index).is_some()) {
            self.by_code(part, roles_after(part.start).unwrap_or_default())?;
        }
        // The matrix that places its block, row by row.
        if let Some(first) = record.find(47).filter(|first| (0..16).all(|step| record.code(first + step) == Some(47))) {
            for column in first..first + 3 {
                self.push(Mark::Vector(record.pair(column, column + 4)?, World));
            }
            self.point(record.pair(first + 3, first + 7)?, World, Hold::Loose);
        }
        Ok(())
    }
}
