//! How the groups of some entities are laid out.

use datumsync_error::Result;

use crate::geometry::length;
use crate::record::{Record, Triple};

/// Kinds of a hatch's edges.
pub const CIRCULAR: i32 = 2;
pub const ELLIPTIC: i32 = 3;

const POLYLINE_PATH: i32 = 2;

/// Whether a line of text is placed by its second point.
pub fn is_justified(line: Record) -> bool {
    let vertical = if matches!(line.name(), b"ATTRIB" | b"ATTDEF") { 74 } else { 73 };
    (line.integer_of(72), line.integer_of(vertical)) != (0, 0) && line.find(11).is_some()
}

/// A HATCH or an MPOLYGON.
pub struct Hatch<'a> {
    pub head: Record<'a>,
    boundary: Record<'a>,
    pub fill: Record<'a>,
    /// The vertices of an MPOLYGON may count from here.
    pub offset: Option<Triple>,
}

impl<'a> Hatch<'a> {
    pub fn of(record: Record<'a>) -> Result<Hatch<'a>> {
        let (head, rest) = record.split_at(record.find(91));
        let (boundary, fill) = rest.split_at(rest.groups().find(|(_, code)| matches!(code, 75 | 76)).map(|(at, _)| at));
        let offset = fill.triple_of(11)?.filter(|offset| record.name() == b"MPOLYGON" && length(offset.values()) > 0.0);
        Ok(Hatch { head, boundary, fill, offset })
    }

    /// Each path, and whether it is a list of vertices. Otherwise it is one of edges.
    pub fn paths(&self) -> impl Iterator<Item = (Record<'a>, bool)> {
        let is_polygon = self.head.name() == b"MPOLYGON";
        let paths = self.boundary.split_before(92).skip(1);
        paths.map(move |path| (path, is_polygon || path.integer(path.start) & POLYLINE_PATH != 0))
    }
}
