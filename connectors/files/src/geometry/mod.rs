//! Well-known binary as formats need it, and geometry as text: WKT and GeoJSON.

mod figure;
mod geojson;
mod wkt;

use datumsync_connector::wkb::{self, GeometryType, Malformed, Shape};
use datumsync_connector::{Crs, GeometryColumn, Presence};

pub use figure::{Figure, tuples};
pub(crate) use geojson::{geojson_name, geojson_outline, read_geojson, write_geojson};
pub use wkt::{WktStyle, WktSurvey, read_wkt, wkt_shape, write_wkt};

/// As deep as the engine goes.
pub const MAX_NESTING: usize = 64;
pub const TOO_DEEP: Malformed = "the geometry is nested more than 64 deep";
pub const CORRUPT: Malformed = "the geometry is corrupt";

/// The shapes seen in a column, from which its type follows.
#[derive(Clone, Debug, Default)]
pub struct Shapes(Vec<Shape>);

impl Shapes {
    pub fn add(&mut self, shape: Shape) {
        if !self.0.contains(&shape) {
            self.0.push(shape);
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = Shape> {
        self.0.iter().copied()
    }

    pub fn column(&self, crs: Option<Crs>) -> GeometryColumn {
        let presence = |has: fn(&Shape) -> bool| match self.iter().filter(has).count() {
            0 => Presence::Never,
            count if count == self.0.len() => Presence::Always,
            _ => Presence::Sometimes,
        };
        let types = self.iter().map(|shape| shape.geometry_type);
        let common = types.reduce(|a, b| if a == b { a } else { GeometryType::Geometry });
        let geometry_type = common.unwrap_or(GeometryType::Geometry);
        GeometryColumn { geometry_type, z: presence(|shape| shape.has_z), m: presence(|shape| shape.has_m), crs }
    }
}

/// What a layer is declared as, where all its geometries have the same dimensions. The `first` of them decide what the
/// column leaves open.
pub fn layer_shape(column: &GeometryColumn, first: &[Shape]) -> Shape {
    let is_abstract = matches!(column.geometry_type, GeometryType::Curve | GeometryType::Surface);
    Shape {
        geometry_type: if is_abstract { GeometryType::Geometry } else { column.geometry_type },
        has_z: column.z == Presence::Always || first.iter().any(|shape| shape.has_z),
        has_m: column.m == Presence::Always || first.iter().any(|shape| shape.has_m),
    }
}

/// Why such a layer cannot hold a geometry, if it cannot. The format knows whether it `is_of_kind`.
#[inline]
pub fn unlike_layer(layer: Shape, shape: Shape, is_of_kind: bool) -> Option<String> {
    if !is_of_kind {
        return Some(format!(
            "a {} layer cannot hold a {} (`where` or --where picks the rows of one kind)",
            layer.geometry_type.name(),
            shape.geometry_type.name()
        ));
    }
    let dimensions = [("heights", shape.has_z, layer.has_z), ("measures", shape.has_m, layer.has_m)];
    let (what, has_them, _) = dimensions.into_iter().find(|(_, own, wanted)| own != wanted)?;
    let contrast = if has_them {
        format!("it has {what} and earlier rows have none")
    } else {
        format!("other rows have {what} and it has none")
    };
    Some(format!("{contrast}, but one layer cannot hold both kinds"))
}

/// A CRS known only by its code.
pub(crate) fn coded_crs(authority: &str, code: i32) -> Crs {
    Crs { name: format!("{authority}:{code}"), authority: Some((authority.to_owned(), code)), ..Crs::default() }
}

fn dimensions(shape: Shape) -> usize {
    2 + usize::from(shape.has_z) + usize::from(shape.has_m)
}

#[inline]
pub fn push_head(out: &mut Vec<u8>, shape: Shape) {
    let code = shape.geometry_type as u32 + 1000 * u32::from(shape.has_z) + 2000 * u32::from(shape.has_m);
    out.push(1);
    out.extend_from_slice(&code.to_le_bytes());
}

pub fn push_empty_point(out: &mut Vec<u8>, shape: Shape) {
    (0..dimensions(shape)).for_each(|_| out.extend_from_slice(&f64::NAN.to_le_bytes()));
}

/// Appends a count and the items that `item` appends, until it says that there are no more.
fn push_list(
    out: &mut Vec<u8>,
    mut item: impl FnMut(&mut Vec<u8>) -> Result<bool, Malformed>,
) -> Result<(), Malformed> {
    let start = out.len();
    out.extend_from_slice(&[0; 4]);
    let mut count = 1_u32;
    while item(out)? {
        count += 1;
    }
    out[start..start + 4].copy_from_slice(&count.to_le_bytes());
    Ok(())
}

/// The fewest digits that read back as the same number.
#[inline]
pub fn push_ordinate(out: &mut Vec<u8>, ordinate: f64) {
    let mut buffer = zmij::Buffer::new();
    let text = buffer.format(ordinate).as_bytes();
    out.extend_from_slice(text.strip_suffix(b".0").unwrap_or(text));
}

/// Reads well-known binary from the front.
pub struct WkbReader<'a> {
    rest: &'a [u8],
    little_endian: bool,
}

impl<'a> WkbReader<'a> {
    pub fn new(wkb: &'a [u8]) -> Self {
        WkbReader { rest: wkb, little_endian: true }
    }

    #[inline]
    fn take<const N: usize>(&mut self) -> Result<[u8; N], Malformed> {
        let (bytes, rest) = self.rest.split_first_chunk().ok_or(CORRUPT)?;
        self.rest = rest;
        Ok(*bytes)
    }

    pub fn head(&mut self, depth: usize) -> Result<Shape, Malformed> {
        if depth > MAX_NESTING {
            return Err(TOO_DEEP);
        }
        self.little_endian = self.take()? == [1];
        wkb::shape_of(self.count()?).ok_or(CORRUPT)
    }

    pub fn count(&mut self) -> Result<u32, Malformed> {
        self.take().map(if self.little_endian { u32::from_le_bytes } else { u32::from_be_bytes })
    }

    #[inline]
    pub fn ordinate(&mut self) -> Result<f64, Malformed> {
        let bytes = self.take()?;
        Ok(if self.little_endian { f64::from_le_bytes(bytes) } else { f64::from_be_bytes(bytes) })
    }

    /// Steps over the point that follows if it is empty.
    fn skips_empty_point(&mut self, shape: Shape) -> Result<bool, Malformed> {
        let start = self.rest;
        if self.ordinate()?.is_nan() && self.ordinate()?.is_nan() {
            return (2..dimensions(shape)).try_for_each(|_| self.ordinate().map(drop)).map(|()| true);
        }
        self.rest = start;
        Ok(false)
    }
}

/// Reads punctuation, words and numbers from the front of a text.
#[derive(Clone, Copy)]
struct Tokens<'a>(&'a str);

impl<'a> Tokens<'a> {
    #[inline]
    fn take(&mut self, belongs: impl Fn(u8) -> bool) -> &'a str {
        let text = self.0.trim_ascii_start();
        let (token, rest) = text.split_at(text.bytes().position(|byte| !belongs(byte)).unwrap_or(text.len()));
        self.0 = rest;
        token
    }

    #[inline]
    fn eat(&mut self, mark: char) -> bool {
        self.0 = self.0.trim_ascii_start();
        self.0.strip_prefix(mark).map(|rest| self.0 = rest).is_some()
    }

    fn word(&mut self) -> &'a str {
        self.take(|byte| byte.is_ascii_alphabetic())
    }

    #[inline]
    fn number(&mut self) -> &'a str {
        self.take(|byte| byte.is_ascii_alphanumeric() || matches!(byte, b'.' | b'-' | b'+'))
    }
}
