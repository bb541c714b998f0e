//! The `.shp` file and its index, the `.shx` file.

pub mod read;
pub mod record;
pub mod write;

const FILE_CODE: u32 = 9994;
const VERSION: u32 = 1000;
const HEADER_BYTES: usize = 100;
pub const MULTIPATCH: u32 = 31;

/// A measure below this is "no data".
const LEAST_MEASURE: f64 = -1e38;

/// The values are the shape types without Z and M.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Class {
    Point = 1,
    Line = 3,
    Polygon = 5,
    MultiPoint = 8,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ShapeType {
    pub class: Class,
    pub has_z: bool,
    /// With Z, whether there are measures is up to each record.
    pub has_m: bool,
}

impl ShapeType {
    pub fn from_code(code: u32) -> Option<ShapeType> {
        let classes = [Class::Point, Class::Line, Class::Polygon, Class::MultiPoint];
        let class = classes.into_iter().find(|class| *class as u32 == code % 10 && code < 30)?;
        Some(ShapeType { class, has_z: code / 10 == 1, has_m: code / 10 == 2 })
    }

    pub fn code(self) -> u32 {
        self.class as u32 + if self.has_z { 10 } else { 20 * u32::from(self.has_m) }
    }
}

fn is_measure(value: f64) -> bool {
    value > LEAST_MEASURE
}

fn doubles(bytes: &[u8]) -> impl Iterator<Item = f64> {
    bytes.as_chunks::<8>().0.iter().map(|bytes| f64::from_le_bytes(*bytes))
}
