//! One shape, and its well-known binary.

use std::ops::Range;

use datumsync_connector::wkb::GeometryType;

use super::{Class, ShapeType};
use crate::Reading;
use crate::rings::{Ring, owners};

const CUT_SHORT: &str = "the shape is corrupt: it is shorter than its counts say";

pub struct Record<'a> {
    pub class: Class,
    /// The first point of each part. They ascend from 0, and lie within `positions`.
    pub starts: &'a [[u8; 4]],
    pub positions: &'a [u8],
    pub heights: &'a [u8],
    /// Empty if the record has no room for them.
    pub measures: &'a [u8],
}

/// What a layer's geometries become.
#[derive(Clone, Copy)]
pub struct Form {
    pub shape_type: ShapeType,
    pub is_multiple: bool,
    pub reading: Reading,
}

impl Form {
    pub fn geometry_type(self) -> GeometryType {
        match (self.shape_type.class, self.is_multiple) {
            (Class::Point, _) => GeometryType::Point,
            (Class::MultiPoint, _) => GeometryType::MultiPoint,
            (Class::Line, false) => GeometryType::LineString,
            (Class::Line, true) => GeometryType::MultiLineString,
            (Class::Polygon, false) => GeometryType::Polygon,
            (Class::Polygon, true) => GeometryType::MultiPolygon,
        }
    }

    fn start(self, geometry_type: GeometryType, out: &mut Vec<u8>) {
        let ShapeType { has_z, has_m, .. } = self.shape_type;
        out.push(1);
        out.extend((geometry_type as u32 + 1000 * u32::from(has_z) + 2000 * u32::from(has_m)).to_le_bytes());
    }
}

fn push_count(count: usize, out: &mut Vec<u8>) {
    out.extend((count as u32).to_le_bytes());
}

fn take<'a>(bytes: &mut &'a [u8], count: usize, size: usize) -> Result<&'a [u8], &'static str> {
    bytes.split_off(..count.saturating_mul(size)).ok_or(CUT_SHORT)
}

fn take_count(bytes: &mut &[u8]) -> Result<usize, &'static str> {
    let (count, rest) = bytes.split_first_chunk().ok_or(CUT_SHORT)?;
    *bytes = rest;
    Ok(u32::from_le_bytes(*count) as usize)
}

impl<'a> Record<'a> {
    /// None for a null shape.
    pub fn parse(mut content: &'a [u8], layer: Option<ShapeType>) -> Result<Option<Record<'a>>, &'static str> {
        let bytes = &mut content;
        let code = if bytes.is_empty() { 0 } else { take_count(bytes)? as u32 };
        if code == 0 {
            return Ok(None);
        }
        let own = ShapeType::from_code(code).filter(|_| layer.is_some_and(|layer| layer.code() == code));
        let ShapeType { class, has_z, has_m } = own.ok_or("the shape is corrupt: its type is not that of its file")?;
        let (mut parts, mut points, mut range_bytes) = (0, 1, 0);
        if class != Class::Point {
            take(bytes, 4, 8)?;
            parts = if class == Class::MultiPoint { 0 } else { take_count(bytes)? };
            (points, range_bytes) = (take_count(bytes)?, 16);
        }
        let starts = take(bytes, parts, 4)?.as_chunks().0;
        let positions = take(bytes, points, 16)?;
        let mut ordinates = || take(bytes, range_bytes, 1).and_then(|_| take(bytes, points, 8));
        let heights = if has_z && points > 0 { ordinates()? } else { &[] };
        let measures = if has_z || has_m { ordinates().unwrap_or_default() } else { &[] };
        let record = Record { class, starts, positions, heights, measures };
        let are_in_order = (0..parts).map(|part| record.part(part)).all(|part| part.start <= part.end);
        let first = if parts > 0 { record.part(0).start } else { points };
        if !are_in_order || (matches!(class, Class::Line | Class::Polygon) && first != 0) {
            return Err("the shape is corrupt: its parts are out of order");
        }
        Ok(Some(record))
    }

    fn points(&self) -> usize {
        self.positions.len() / 16
    }

    fn part(&self, part: usize) -> Range<usize> {
        let start = |part: usize| self.starts.get(part).map_or(self.points(), |at| u32::from_le_bytes(*at) as usize);
        start(part)..start(part + 1)
    }

    pub fn rings(&self) -> impl Iterator<Item = Ring<'a>> {
        let ring = |part: Range<usize>| Ring(&self.positions[16 * part.start..16 * part.end]);
        (0..self.starts.len()).map(move |part| ring(self.part(part)))
    }

    /// Whether it is more than one line or polygon.
    pub fn is_multiple(&self) -> bool {
        let owners = || owners(&self.rings().collect::<Vec<_>>());
        let outers = || owners().iter().enumerate().filter(|(ring, owner)| ring == *owner).count();
        self.starts.len() > 1 && (self.class == Class::Line || outers() > 1)
    }

    pub fn push_wkb(&self, form: Form, out: &mut Vec<u8>) {
        self.push_wkb_by(form, owners, out);
    }

    /// `owners` is the rule that finds the holes.
    pub fn push_wkb_by(&self, form: Form, owners: fn(&[Ring]) -> Vec<usize>, out: &mut Vec<u8>) {
        form.start(form.geometry_type(), out);
        let parts = self.starts.len();
        match self.class {
            Class::Point => self.push_points(form, 0..1, out),
            Class::MultiPoint => {
                push_count(self.points(), out);
                for point in 0..self.points() {
                    form.start(GeometryType::Point, out);
                    self.push_points(form, point..point + 1, out);
                }
            }
            _ if parts == 0 => push_count(0, out),
            Class::Line if !form.is_multiple => self.push_part(form, 0, out),
            Class::Line => {
                push_count(parts, out);
                for part in 0..parts {
                    form.start(GeometryType::LineString, out);
                    self.push_part(form, part, out);
                }
            }
            Class::Polygon if parts == 1 => self.push_polygons(form, &[(0, 0)], out),
            Class::Polygon => {
                let owners = owners(&self.rings().collect::<Vec<_>>());
                let mut rings: Vec<(usize, usize)> = owners.into_iter().zip(0..).collect();
                if form.reading == Reading::Verbatim {
                    // Each hole goes with the outer ring before it, which keeps both the order and the area.
                    let mut latest = 0;
                    for (owner, ring) in &mut rings {
                        latest = if owner == ring { *ring } else { latest };
                        *owner = latest;
                    }
                } else {
                    rings.sort_by_key(|&(owner, ring)| (owner, owner != ring));
                }
                self.push_polygons(form, &rings, out);
            }
        }
    }

    /// `rings` are pairs of an owner and a ring.
    fn push_polygons(&self, form: Form, rings: &[(usize, usize)], out: &mut Vec<u8>) {
        let polygons = || rings.chunk_by(|a, b| a.0 == b.0);
        if form.is_multiple {
            push_count(polygons().count(), out);
        }
        for polygon in polygons() {
            if form.is_multiple {
                form.start(GeometryType::Polygon, out);
            }
            push_count(polygon.len(), out);
            polygon.iter().for_each(|&(_, ring)| self.push_part(form, ring, out));
        }
    }

    fn push_part(&self, form: Form, part: usize, out: &mut Vec<u8>) {
        push_count(self.part(part).len(), out);
        self.push_points(form, self.part(part), out);
    }

    fn push_points(&self, form: Form, points: Range<usize>, out: &mut Vec<u8>) {
        let ShapeType { has_z, has_m, .. } = form.shape_type;
        if !has_z && !has_m {
            return out.extend_from_slice(&self.positions[16 * points.start..16 * points.end]);
        }
        let no_data = f64::MIN.to_le_bytes();
        for point in points {
            out.extend_from_slice(&self.positions[16 * point..][..16]);
            for (is_wanted, values) in [(has_z, self.heights), (has_m, self.measures)] {
                if is_wanted {
                    out.extend_from_slice(values.get(8 * point..8 * point + 8).unwrap_or(&no_data));
                }
            }
        }
    }
}
