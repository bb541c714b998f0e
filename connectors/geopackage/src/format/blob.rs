//! The header that a GeoPackage puts before a geometry's WKB.

use datumsync_connector::wkb::{self, Bounds, GeometryType, Malformed, Shape};

const MAGIC: [u8; 2] = *b"GP";
const LITTLE_ENDIAN: u8 = 1;
const XY_ENVELOPE: u8 = 1 << 1;
const EMPTY: u8 = 1 << 4;
const EXTENDED: u8 = 1 << 5;

pub struct Blob<'a> {
    pub srs_id: i32,
    pub wkb: &'a [u8],
    flags: u8,
    envelope: &'a [u8],
}

impl<'a> Blob<'a> {
    pub fn has_header(bytes: &[u8]) -> bool {
        bytes.starts_with(&MAGIC)
    }

    #[inline]
    pub fn parse(bytes: &'a [u8]) -> Result<Self, Malformed> {
        const BAD: Malformed = "the geometry is corrupt: its GeoPackage header is wrong";
        let Some((&[b'G', b'P', 0, flags, a, b, c, d], rest)) = bytes.split_first_chunk() else { return Err(BAD) };
        if flags & EXTENDED != 0 {
            return Err("the geometry is of a vendor's extended type, whose coordinates cannot be read");
        }
        let envelope_bytes = *[0, 32, 48, 48, 64].get(usize::from(flags >> 1 & 7)).ok_or(BAD)?;
        let (envelope, wkb) = rest.split_at_checked(envelope_bytes).ok_or(BAD)?;
        let read = if flags & LITTLE_ENDIAN != 0 { i32::from_le_bytes } else { i32::from_be_bytes };
        Ok(Blob { srs_id: read([a, b, c, d]), wkb, flags, envelope })
    }

    /// None if the geometry is empty or corrupt.
    pub fn bounds(&self) -> Option<Bounds> {
        let read = if self.flags & LITTLE_ENDIAN != 0 { f64::from_le_bytes } else { f64::from_be_bytes };
        match self.envelope.as_chunks().0 {
            _ if self.flags & EMPTY != 0 => None,
            &[west, east, south, north, ..] if !read(west).is_nan() => Some([west, south, east, north].map(read)),
            _ => wkb::measure(self.wkb).ok()?.1,
        }
    }
}

pub fn bounds_of(bytes: &[u8]) -> Option<Bounds> {
    Blob::parse(bytes).ok()?.bounds()
}

#[inline]
pub fn append(out: &mut Vec<u8>, srs_id: i32, wkb: &[u8], shape: Shape, bounds: Option<Bounds>) {
    // A point is its own envelope.
    let envelope = bounds.filter(|_| shape.geometry_type != GeometryType::Point);
    let flags = LITTLE_ENDIAN | envelope.map_or(0, |_| XY_ENVELOPE) | bounds.map_or(EMPTY, |_| 0);
    let [a, b, c, d] = srs_id.to_le_bytes();
    out.extend_from_slice(&[MAGIC[0], MAGIC[1], 0, flags, a, b, c, d]);
    if let Some([west, south, east, north]) = envelope {
        out.extend_from_slice([west, east, south, north].map(f64::to_le_bytes).as_flattened());
    }
    out.extend_from_slice(wkb);
}

/// Grows `total` to take in `bounds`.
#[inline]
pub fn include(total: &mut Option<Bounds>, bounds: Option<Bounds>) {
    *total = match (*total, bounds) {
        (Some(a), Some(b)) => Some([a[0].min(b[0]), a[1].min(b[1]), a[2].max(b[2]), a[3].max(b[3])]),
        (one, other) => one.or(other),
    };
}

/// Whether a column declared as `column` may hold a geometry of type `actual`.
pub fn is_assignable(column: GeometryType, actual: GeometryType) -> bool {
    use GeometryType::*;
    let parent = match actual {
        _ if column == actual => return true,
        Geometry => return false,
        LineString | CircularString | CompoundCurve => Curve,
        Triangle => Polygon,
        Polygon => CurvePolygon,
        Tin => PolyhedralSurface,
        CurvePolygon | PolyhedralSurface => Surface,
        MultiLineString => MultiCurve,
        MultiPolygon => MultiSurface,
        MultiPoint | MultiCurve | MultiSurface => GeometryCollection,
        Point | Curve | Surface | GeometryCollection => Geometry,
    };
    is_assignable(column, parent)
}
