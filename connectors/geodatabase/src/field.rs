//! Fields: how a table's file describes them, and how a row holds their values.

use datumsync_connector::Value;
use datumsync_connector::spelling::Moment;
use datumsync_connector::wkb::Malformed;
use jiff::fmt::temporal::Pieces;

use crate::grid::{Grid, Reference};
use crate::shape::Extent;
use crate::{push_unsigned, utf16};
use FieldType::*;

/// From the format's day 0, 30 December 1899, to 1970.
pub(crate) const DAYS_TO_1970: f64 = 25_569.0;

/// The width of a text field that has none.
pub const ANY_WIDTH: u32 = 65_536;

#[derive(Clone)]
pub struct Field {
    pub name: String,
    pub kind: FieldType,
    pub is_nullable: bool,
}

#[derive(Clone)]
pub enum FieldType {
    Int16,
    Int32,
    Float32,
    Float64,
    /// Of so many characters at most.
    Text(u32),
    /// To the second, and in UTC if it has a zone.
    Time,
    ObjectId,
    Geometry(GeometryField),
    Binary,
    Guid,
    GlobalId,
    Xml,
}

#[derive(Clone)]
pub struct GeometryField {
    pub name: String,
    pub kind: GeometryKind,
    pub has_z: bool,
    pub reference: Reference,
}

/// The values are the format's codes.
#[derive(Clone, Copy, PartialEq)]
pub enum GeometryKind {
    Point = 1,
    Multipoint,
    Polyline,
    Polygon,
}

impl FieldType {
    /// Its code, the bytes of a value or else 0, and its name in a layer's definition.
    pub(crate) fn facts(&self) -> (u8, u8, &'static str) {
        match self {
            Int16 => (0, 2, "SmallInteger"),
            Int32 => (1, 4, "Integer"),
            Float32 => (2, 4, "Single"),
            Float64 => (3, 8, "Double"),
            Text(_) => (4, 0, "String"),
            Time => (5, 8, "Date"),
            ObjectId => (6, 4, "OID"),
            Geometry(_) => (7, 0, "Geometry"),
            Binary => (8, 0, "Blob"),
            Guid => (10, 38, "GUID"),
            GlobalId => (11, 38, "GlobalID"),
            Xml => (12, 0, "XML"),
        }
    }

    /// Appends a value that is not NULL. The caller has seen to it that a number fits its type.
    #[inline]
    pub(crate) fn push(&self, value: Value, out: &mut Vec<u8>) -> Result<(), Malformed> {
        match (self, value) {
            (Int16, Value::Int(number)) => out.extend((number as i16).to_le_bytes()),
            (Int32, Value::Int(number)) => out.extend((number as i32).to_le_bytes()),
            (Float32 | Float64, Value::Int(number)) => return self.push(Value::Real(number as f64), out),
            (Float32, Value::Real(number)) => out.extend((number as f32).to_le_bytes()),
            (Float64, Value::Real(number)) => out.extend(number.to_le_bytes()),
            (Time, Value::Text(text)) => out.extend(days(text)?.to_le_bytes()),
            (Guid | GlobalId, Value::Text(text)) => out.extend(guid(text).ok_or("is not a GUID")?),
            (Text(_) | Xml, Value::Text(bytes)) | (Binary | Geometry(_), Value::Blob(bytes)) => {
                push_unsigned(bytes.len() as u64, out);
                out.extend_from_slice(bytes);
            }
            _ => return Err("holds a value that its field's type cannot"),
        }
        Ok(())
    }
}

fn days(text: &[u8]) -> Result<f64, Malformed> {
    // The usual spelling is read many times faster.
    let moment = match Pieces::parse(text) {
        Ok(iso) => Moment { date: iso.date(), time: iso.time().unwrap_or_default(), offset: iso.to_numeric_offset() },
        Err(_) => Moment::parse(&String::from_utf8_lossy(text))?,
    };
    let seconds = (moment.nanoseconds() + 500_000_000).div_euclid(1_000_000_000) as i64;
    Ok(seconds as f64 / 3600.0 / 24.0 + DAYS_TO_1970)
}

fn guid(text: &[u8]) -> Option<[u8; 16]> {
    let digits = str::from_utf8(text).ok()?.replace(['{', '-', '}'], "");
    Some(turn_guid(u128::from_str_radix(&digits, 16).ok()?.to_be_bytes()))
}

/// Its first three groups are stored with their lowest byte first.
pub(crate) fn turn_guid(mut bytes: [u8; 16]) -> [u8; 16] {
    [0..4, 4..6, 6..8].into_iter().for_each(|group| bytes[group].reverse());
    bytes
}

impl Field {
    /// Appends its description. `cells` are the sizes of the cells at each level of the spatial index.
    pub(crate) fn describe(&self, extent: &Extent, cells: &[f64], out: &mut Vec<u8>) {
        const REQUIRED: u8 = 2;
        const EDITABLE: u8 = 4;
        let (name, (code, size, _), flags) =
            (utf16(&self.name), self.kind.facts(), EDITABLE | u8::from(self.is_nullable));
        out.push((name.len() / 2) as u8);
        out.extend(name);
        // No field has an alias or a default, which are the zeros.
        out.extend([0, code]);
        match &self.kind {
            Int16 | Int32 | Float32 | Float64 | Time => out.extend([size, flags, 0]),
            Text(width) => out.extend(width.to_le_bytes().into_iter().chain([flags, 0])),
            ObjectId => out.extend([size, REQUIRED]),
            Binary | Guid | GlobalId | Xml => out.extend([size, flags]),
            Geometry(geometry) => {
                out.extend([size, flags | REQUIRED]);
                geometry.describe(extent, cells, out);
            }
        }
    }
}

impl GeometryField {
    fn describe(&self, extent: &Extent, cells: &[f64], out: &mut Vec<u8>) {
        /// Grids follow for the plane, for measures and for heights.
        const ALL_GRIDS: u8 = 7;
        const UNKNOWN: f64 = f64::from_bits(0x7ff8_0000_0000_0001);
        let (wkt, plane, other) = (utf16(self.reference.text()), self.reference.grid, Grid::HEIGHTS);
        out.extend((wkt.len() as u16).to_le_bytes());
        out.extend(wkt);
        out.push(ALL_GRIDS);
        let steps =
            [plane.origin[0], plane.origin[1], plane.scale, other.origin[0], other.scale, other.origin[0], other.scale];
        let ([west, south, low], [east, north, high]) = (extent.least, extent.most);
        let sides = [west, south, east, north, low, high].map(|side| if side.is_finite() { side } else { UNKNOWN });
        let numbers = [
            &steps,
            &[plane.tolerance, other.tolerance, other.tolerance][..],
            &sides[..if self.has_z { 6 } else { 4 }],
        ];
        out.extend(numbers.concat().into_iter().flat_map(f64::to_le_bytes));
        out.push(0);
        out.extend((cells.len() as u32).to_le_bytes());
        out.extend(cells.iter().flat_map(|size| size.to_le_bytes()));
    }
}
