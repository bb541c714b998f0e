//! A table's fields, as its file describes them, and the place of each in a row.

use datumsync_shapefile::shapes::Class;

use super::bytes::{Bytes, Parsed, Trouble, usual};

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Int16,
    Int32,
    Int64,
    Float32,
    Float64,
    /// Of so many characters at most, or 0.
    Text(u32),
    Utf16Text(u32),
    /// A day and its time. The layer's definition tells more.
    Moment,
    Day,
    TimeOfDay,
    ZonedMoment,
    ObjectId,
    Geometry,
    Binary,
    Guid,
}

pub struct Field {
    pub name: String,
    pub kind: Kind,
    pub is_nullable: bool,
    pub has_alias: bool,
}

/// An ordinate is stored as whole steps from an origin.
#[derive(Clone, Copy, Default)]
pub struct Axis {
    pub origin: f64,
    pub scale: f64,
}

impl Axis {
    #[inline]
    pub fn ordinate(self, steps: f64) -> f64 {
        steps / self.scale + self.origin
    }

    pub fn is_usable(self) -> bool {
        self.origin.is_finite() && self.scale.is_normal()
    }
}

pub struct Geometry {
    /// None for a multipatch.
    pub class: Option<Class>,
    pub has_crs: bool,
    /// East, north, height and measure.
    pub axes: [Axis; 4],
    /// West, south, east, north.
    pub extent: [f64; 4],
}

pub struct Fields {
    pub list: Vec<Field>,
    pub geometry: Option<Geometry>,
    /// A row starts with a bit for each field that may be NULL.
    null_bytes: usize,
}

impl Fields {
    pub fn parse(mut bytes: Bytes) -> Parsed<Fields> {
        const NULLABLE: u8 = 1;
        const HAS_DEFAULT: u8 = 4;
        // ArcGIS 9, 10, and Pro 3.2 with its new types.
        usual(matches!(bytes.word()?, 3 | 4 | 6))?;
        let [class, text_flags, _, dimensions] = bytes.array()?;
        let (mut list, mut geometry) = (Vec::new(), None);
        for _ in 0..bytes.short()? {
            let mut text = || bytes.byte().and_then(|units| bytes.utf16(2 * usize::from(units)));
            let (name, alias, code) = (text()?, text()?, bytes.byte()?);
            let kind = match code {
                0 => Kind::Int16,
                1 => Kind::Int32,
                2 => Kind::Float32,
                3 => Kind::Float64,
                4 if text_flags & 1 == 0 => Kind::Utf16Text(bytes.word()?),
                4 => Kind::Text(bytes.word()?),
                5 => Kind::Moment,
                6 => Kind::ObjectId,
                7 if geometry.is_none() => Kind::Geometry,
                8 => Kind::Binary,
                10 | 11 => Kind::Guid,
                12 => Kind::Text(0),
                13 => Kind::Int64,
                14 => Kind::Day,
                15 => Kind::TimeOfDay,
                16 => Kind::ZonedMoment,
                _ => return Err(Trouble::Unusual),
            };
            // Any other type has its size here.
            bytes.take(usize::from(code != 4))?;
            let flags = bytes.byte()?;
            let default_bytes = match code {
                4 => bytes.unsigned()? as usize,
                6..=12 => 0,
                _ => bytes.byte()?.into(),
            };
            bytes.take(if flags & HAS_DEFAULT == 0 { 0 } else { default_bytes })?;
            if kind == Kind::Geometry {
                geometry = Some(Geometry::parse(&mut bytes, class, dimensions)?);
            }
            list.push(Field { name, kind, is_nullable: flags & NULLABLE != 0, has_alias: !alias.is_empty() });
        }
        let null_bytes = list.iter().filter(|field| field.is_nullable).count().div_ceil(8);
        Ok(Fields { list, geometry, null_bytes })
    }

    /// Gives the bytes of each field in turn, or None for NULL. The object id has none, and is not NULL.
    #[inline]
    pub fn cells<'a>(&self, row: &'a [u8]) -> Parsed<impl Iterator<Item = Parsed<Option<&'a [u8]>>>> {
        let (mut bytes, mut bit) = (Bytes(row), 0);
        let nulls = bytes.take(self.null_bytes)?;
        Ok(self.list.iter().map(move |field| {
            let is_null = field.is_nullable && nulls[bit / 8] >> (bit % 8) & 1 != 0;
            bit += usize::from(field.is_nullable);
            let size = match field.kind {
                _ if is_null => return Ok(None),
                Kind::ObjectId => 0,
                Kind::Int16 => 2,
                Kind::Int32 | Kind::Float32 => 4,
                Kind::Int64 | Kind::Float64 | Kind::Moment | Kind::Day | Kind::TimeOfDay => 8,
                Kind::ZonedMoment => 10,
                Kind::Guid => 16,
                Kind::Text(_) | Kind::Utf16Text(_) | Kind::Geometry | Kind::Binary => return bytes.counted().map(Some),
            };
            bytes.take(size).map(Some)
        }))
    }

    /// The bytes of a row's geometry.
    #[inline]
    pub fn shape<'a>(&self, row: &'a [u8]) -> Parsed<Option<&'a [u8]>> {
        for (field, cell) in self.list.iter().zip(self.cells(row)?) {
            if cell.is_err() || field.kind == Kind::Geometry {
                return cell;
            }
        }
        Ok(None)
    }
}

impl Geometry {
    fn parse(bytes: &mut Bytes, class: u8, dimensions: u8) -> Parsed<Geometry> {
        let wkt = bytes.short().and_then(|length| bytes.utf16(length.into()))?;
        let grids = bytes.byte()?;
        let (east, north, scale) = (bytes.real()?, bytes.real()?, bytes.real()?);
        let mut axis = |flag: u8| match grids & flag {
            0 => Ok(Axis::default()),
            _ => Ok(Axis { origin: bytes.real()?, scale: bytes.real()? }),
        };
        let (measure, height) = (axis(2)?, axis(4)?);
        let tolerances = 1 + (grids & 6).count_ones() as usize;
        bytes.take(8 * tolerances)?;
        let extent = [bytes.real()?, bytes.real()?, bytes.real()?, bytes.real()?];
        // The ranges of heights and measures, a zero, and the sizes of the spatial index's cells.
        bytes.take(16 * (dimensions >> 6).count_ones() as usize)?;
        let (zero, levels) = (bytes.byte()?, bytes.word()?);
        usual(zero == 0 && (1..=3).contains(&levels))?;
        bytes.take(8 * levels as usize)?;
        let classes = [Class::Point, Class::MultiPoint, Class::Line, Class::Polygon];
        Ok(Geometry {
            class: classes.get(usize::from(class).wrapping_sub(1)).copied(),
            has_crs: super::crs::is_definition(&wkt),
            axes: [Axis { origin: east, scale }, Axis { origin: north, scale }, height, measure],
            extent,
        })
    }
}
