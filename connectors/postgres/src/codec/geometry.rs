//! ISO WKB to and from PostGIS's extended WKB, which differs only in its headers.

use datumsync_connector::wkb::{self, GeometryType, Shape};
use datumsync_connector::{GeometryColumn, Presence};

use super::{UNREADABLE, Unfit};
use crate::catalog::Attribute;

const HAS_SRID: u32 = 0x2000_0000;
const MAX_NESTING: usize = 64;

/// What a geometry or geography column demands.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Spatial {
    pub is_geography: bool,
    /// None if the column takes any type and any dimensions.
    pub shape: Option<Shape>,
    pub srid: i32,
}

impl Spatial {
    pub fn of(attribute: &Attribute) -> Spatial {
        let modifier = u32::try_from(attribute.modifier).ok();
        let shape = modifier.map(|bits| Shape {
            geometry_type: match (bits & 0xfc) >> 2 {
                13 => GeometryType::PolyhedralSurface,
                14 => GeometryType::Triangle,
                15 => GeometryType::Tin,
                code => GeometryType::from_code(code).unwrap_or(GeometryType::Geometry),
            },
            has_z: bits & 2 != 0,
            has_m: bits & 1 != 0,
        });
        let declared = modifier.map(|bits| (bits << 3).cast_signed() >> 11).filter(|&srid| srid > 0);
        let srid = declared.or(attribute.checked_srid).unwrap_or(0);
        Spatial { is_geography: attribute.type_name == "geography", shape, srid }
    }

    pub fn column(self) -> GeometryColumn {
        let presence = |has: Option<bool>| match has {
            Some(true) => Presence::Always,
            Some(false) => Presence::Never,
            None => Presence::Sometimes,
        };
        GeometryColumn {
            geometry_type: self.shape.map_or(GeometryType::Geometry, |shape| shape.geometry_type),
            z: presence(self.shape.map(|shape| shape.has_z)),
            m: presence(self.shape.map(|shape| shape.has_m)),
            crs: None,
        }
    }

    #[inline]
    pub fn decode<'a>(self, extended: &[u8], out: &'a mut Vec<u8>) -> Result<&'a [u8], Unfit> {
        let (order, code, mut rest) = header(extended).ok_or(UNREADABLE)?;
        let mut srid = 0;
        if code & HAS_SRID != 0 {
            srid = order.read(rest).ok_or(UNREADABLE)?.cast_signed();
            rest = &rest[4..];
        }
        if srid != self.srid {
            return Err("a geometry in another SRID than the column's");
        }
        out.clear();
        out.push(extended[0]);
        out.extend_from_slice(&order.write(code & !HAS_SRID));
        out.extend_from_slice(rest);
        if code >> 30 != 0 {
            standardise(out, 0).ok_or(UNREADABLE)?;
        }
        Ok(out)
    }

    /// PostGIS reads ISO type codes beside its own flag for an SRID.
    #[inline]
    pub fn encode(self, iso: &[u8], out: &mut Vec<u8>) -> Result<(), Unfit> {
        const CORRUPT: Unfit = "a corrupt geometry";
        let (order, code, rest) = header(iso).ok_or(CORRUPT)?;
        let shape = wkb::shape_of(code).ok_or(CORRUPT)?;
        match self.shape {
            Some(own) if ![GeometryType::Geometry, shape.geometry_type].contains(&own.geometry_type) => {
                return Err("a geometry of another type than the column's");
            }
            Some(own) if (own.has_z, own.has_m) != (shape.has_z, shape.has_m) => {
                return Err("a geometry with other dimensions (Z, M) than the column's");
            }
            _ => {}
        }
        let strays = |[west, south, east, north]: wkb::Bounds| east.max(-west) > 180.0 || north.max(-south) > 90.0;
        if self.is_geography && wkb::measure(iso).map_err(|_| CORRUPT)?.1.is_some_and(strays) {
            return Err("a geometry beyond the longitudes and latitudes that geography takes");
        }
        out.push(iso[0]);
        out.extend_from_slice(&order.write(code | HAS_SRID));
        out.extend_from_slice(&order.write(self.srid.cast_unsigned()));
        out.extend_from_slice(rest);
        Ok(())
    }
}

#[derive(Clone, Copy)]
struct Order {
    is_little: bool,
}

impl Order {
    fn read(self, bytes: &[u8]) -> Option<u32> {
        bytes.first_chunk().copied().map(if self.is_little { u32::from_le_bytes } else { u32::from_be_bytes })
    }

    fn write(self, number: u32) -> [u8; 4] {
        if self.is_little { number.to_le_bytes() } else { number.to_be_bytes() }
    }
}

#[inline]
fn header(bytes: &[u8]) -> Option<(Order, u32, &[u8])> {
    let order = Order { is_little: *bytes.first()? == 1 };
    Some((order, order.read(&bytes[1..])?, &bytes[5..]))
}

/// Turns the Z and M flags of a geometry and its parts into ISO codes. Returns its length.
fn standardise(bytes: &mut [u8], depth: usize) -> Option<usize> {
    use GeometryType::*;
    let (order, code, _) = header(bytes).filter(|_| depth <= MAX_NESTING)?;
    let Shape { geometry_type, has_z, has_m } = wkb::shape_of(code)?;
    let iso = geometry_type as u32 + 1000 * u32::from(has_z) + 2000 * u32::from(has_m);
    bytes[1..5].copy_from_slice(&order.write(iso));
    let point = 8 * (2 + usize::from(has_z) + usize::from(has_m));
    if geometry_type == Point {
        return Some(5 + point);
    }
    let count = order.read(&bytes[5..])? as usize;
    match geometry_type {
        LineString | CircularString => Some(9 + count * point),
        Polygon | Triangle => {
            (0..count).try_fold(9, |at, _| Some(at + 4 + order.read(bytes.get(at..)?)? as usize * point))
        }
        _ => (0..count).try_fold(9, |at, _| Some(at + standardise(bytes.get_mut(at..)?, depth + 1)?)),
    }
}
