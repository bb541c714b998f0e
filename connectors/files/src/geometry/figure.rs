//! A geometry as lists of points, for formats that tell its type and dimensions only once all of it is read.

use datumsync_connector::wkb::GeometryType::{self, *};
use datumsync_connector::wkb::Shape;

use super::{push_empty_point, push_head};

/// A point or a line has one list of points, and a polygon one for each ring. Any other kind has parts.
pub struct Figure {
    pub kind: GeometryType,
    pub lists: Vec<Vec<[f64; 3]>>,
    pub parts: Vec<Figure>,
}

impl Figure {
    /// Appends it as well-known binary, east first.
    pub fn push(&self, has_z: bool, is_north_first: bool, wkb: &mut Vec<u8>) -> Shape {
        let shape = Shape { geometry_type: self.kind, has_z, has_m: false };
        let push_count = |count: usize, wkb: &mut Vec<u8>| wkb.extend((count as u32).to_le_bytes());
        push_head(wkb, shape);
        match self.kind {
            Point if self.lists.iter().all(Vec::is_empty) => push_empty_point(wkb, shape),
            Point | LineString | CircularString => {}
            _ => push_count(self.lists.len() + self.parts.len(), wkb),
        }
        for list in &self.lists {
            if self.kind != Point {
                push_count(list.len(), wkb);
            }
            for &[first, second, height] in list {
                let point = if is_north_first { [second, first, height] } else { [first, second, height] };
                point[..2 + usize::from(has_z)].iter().for_each(|own| wkb.extend_from_slice(&own.to_le_bytes()));
            }
        }
        for part in &self.parts {
            part.push(has_z, is_north_first, wkb);
        }
        shape
    }
}

/// Points such as `1,2 3,4,5`. White space parts them, except beside a comma. One without a height gets 0.
pub fn tuples(text: &str, has_z: &mut bool) -> Option<Vec<[f64; 3]>> {
    let (mut points, mut point, mut count, mut rest) = (Vec::new(), [0.0; 3], 0, text.trim_ascii());
    while !rest.is_empty() {
        let length = rest.bytes().position(|byte| byte == b',' || byte.is_ascii_whitespace()).unwrap_or(rest.len());
        *point.get_mut(count)? = rest[..length].parse().ok().filter(|ordinate: &f64| ordinate.is_finite())?;
        (count, rest) = (count + 1, rest[length..].trim_ascii_start());
        match rest.strip_prefix(',') {
            Some(more) => rest = more.trim_ascii_start(),
            None if count == 1 => return None,
            None => {
                *has_z |= std::mem::take(&mut count) == 3;
                points.push(std::mem::take(&mut point));
            }
        }
    }
    (count == 0).then_some(points)
}
