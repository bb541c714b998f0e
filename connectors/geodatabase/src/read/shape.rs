//! Unpacks a row's geometry into the parts of a Shapefile's, which it is a packed form of.

use datumsync_shapefile::shapes::{Class, Form, Record, ShapeType};
use datumsync_shapefile::{Reading, rings};

use super::bytes::{Bytes, CUT_SHORT, Parsed, Trouble, usual};
use super::fields::Axis;

/// Flags of the general types.
const HAS_Z: u64 = 1 << 31;
const HAS_M: u64 = 1 << 30;
const HAS_CURVES: u64 = 1 << 29;

/// Stands for the measures of a shape that has none.
const NO_MEASURES: &[u8] = &[0x42];

/// One geometry after another.
pub struct Decoder {
    class: Class,
    axes: [Axis; 4],
    points: usize,
    /// The fewest points in a part.
    shortest: usize,
    starts: Vec<[u8; 4]>,
    positions: Vec<[[u8; 8]; 2]>,
    heights: Vec<[u8; 8]>,
    measures: Vec<[u8; 8]>,
    wkb: Vec<u8>,
}

impl Decoder {
    pub fn new(class: Class, axes: [Axis; 4]) -> Decoder {
        let (points, shortest, starts, positions, heights, measures, wkb) = Default::default();
        Decoder { class, axes, points, shortest, starts, positions, heights, measures, wkb }
    }

    /// Reads as little as tells a shape's type, and whether it is usual. None for NULL.
    #[inline]
    pub fn survey(&mut self, shape: &[u8]) -> Parsed<Option<ShapeType>> {
        let mut bytes = Bytes(shape);
        match self.head(&mut bytes)? {
            Some(own) if own.has_m || own.class == Class::Point => self.body(bytes, own).map(Some),
            own => Ok(own),
        }
    }

    /// Lines and polygons are always multiple.
    #[inline]
    pub fn wkb(&mut self, shape: &[u8]) -> Parsed<Option<&[u8]>> {
        let mut bytes = Bytes(shape);
        let Some(stated) = self.head(&mut bytes)? else { return Ok(None) };
        let form = form(self.body(bytes, stated)?);
        let record = Record {
            class: self.class,
            starts: &self.starts,
            positions: self.positions.as_flattened().as_flattened(),
            heights: self.heights.as_flattened(),
            measures: self.measures.as_flattened(),
        };
        self.wkb.clear();
        // Some programs write rings in either direction.
        record.push_wkb_by(form, rings::owners_by_nesting, &mut self.wkb);
        Ok(Some(&self.wkb))
    }

    #[inline]
    fn head(&mut self, bytes: &mut Bytes) -> Parsed<Option<ShapeType>> {
        let code = bytes.unsigned()?;
        // Flat, with heights, with measures, with both; and the general type.
        let (codes, general) = match self.class {
            Class::Point => ([1, 9, 21, 11], Some(52)),
            Class::MultiPoint => ([8, 20, 28, 18], None),
            Class::Line => ([3, 10, 23, 13], Some(50)),
            Class::Polygon => ([5, 19, 25, 15], Some(51)),
        };
        let (has_z, has_m) = match codes.iter().position(|&own| own == code) {
            Some(place) => (place & 1 != 0, place & 2 != 0),
            None if code == 0 => return Ok(None),
            None if Some(code & !(HAS_Z | HAS_M | HAS_CURVES)) == general => (code & HAS_Z != 0, code & HAS_M != 0),
            None => return Err(Trouble::Unusual),
        };
        let needed = [true, true, has_z, has_m];
        usual(self.axes.iter().zip(needed).all(|(axis, is_needed)| !is_needed || axis.is_usable()))?;
        if self.class != Class::Point {
            self.parts(bytes, code & HAS_CURVES != 0)?;
        }
        Ok(Some(ShapeType { class: self.class, has_z, has_m }))
    }

    /// Releases of GDAL differ over empty shapes and parts, so those are unusual, as curves are.
    #[inline]
    fn parts(&mut self, bytes: &mut Bytes, counts_curves: bool) -> Parsed<()> {
        self.points = bytes.count()?;
        usual(self.points > 0)?;
        let parts = if self.class == Class::MultiPoint { 1 } else { bytes.count()? };
        usual(parts > 0 && (!counts_curves || bytes.unsigned()? == 0))?;
        for _side_of_the_bounds in 0..4 {
            bytes.unsigned()?;
        }
        self.starts.clear();
        self.shortest = self.points;
        let mut left = self.points;
        for part in 1..=parts {
            let length = if part == parts { left } else { bytes.count()? };
            usual(length > 0)?;
            self.starts.push(((self.points - left) as u32).to_le_bytes());
            self.shortest = self.shortest.min(length);
            left = left.checked_sub(length).ok_or(Trouble::Damaged("a geometry's parts have more points than it"))?;
        }
        if bytes.0.len() / 2 < self.points { Err(CUT_SHORT) } else { Ok(()) }
    }

    /// Returns the type that the shape turns out to have.
    #[inline]
    fn body(&mut self, mut bytes: Bytes, mut own: ShapeType) -> Parsed<ShapeType> {
        let [east, north, height, measure] = self.axes;
        self.positions.clear();
        self.heights.clear();
        self.measures.clear();
        if own.class == Class::Point {
            // Steps count from 1, and 0 is no value.
            let mut next =
                |axis: Axis| Ok(bytes.unsigned()?.checked_sub(1).map_or(f64::NAN, |steps| axis.ordinate(steps as f64)));
            let position = [next(east)?, next(north)?];
            usual(!position.iter().any(|ordinate| ordinate.is_nan()))?;
            self.positions.push(position.map(f64::to_le_bytes));
            self.heights.extend(own.has_z.then(|| next(height)).transpose()?.map(f64::to_le_bytes));
            self.measures.extend(own.has_m.then(|| next(measure)).transpose()?.map(f64::to_le_bytes));
            return Ok(own);
        }
        let (mut x, mut y) = (0, 0);
        self.positions.resize(self.points, Default::default());
        for position in &mut self.positions {
            *position = [step(&mut bytes, &mut x, east)?, step(&mut bytes, &mut y, north)?];
        }
        if own.has_z {
            steps(&mut bytes, self.points, height, &mut self.heights)?;
        }
        if own.has_m && (bytes.0 == NO_MEASURES || bytes.0.len() < self.points) {
            usual(bytes.0.len() < self.shortest)?;
            own.has_m = false;
        } else if own.has_m {
            steps(&mut bytes, self.points, measure, &mut self.measures)?;
        }
        Ok(own)
    }
}

pub fn form(shape_type: ShapeType) -> Form {
    Form { shape_type, is_multiple: true, reading: Reading::Repeatedly }
}

/// Each point is stored as the way from the last.
#[inline(always)]
fn step(bytes: &mut Bytes, last: &mut i64, axis: Axis) -> Parsed<[u8; 8]> {
    *last = last.wrapping_add(bytes.signed()?);
    Ok(axis.ordinate(*last as f64).to_le_bytes())
}

fn steps(bytes: &mut Bytes, count: usize, axis: Axis, out: &mut Vec<[u8; 8]>) -> Parsed<()> {
    let mut last = 0;
    (0..count).try_for_each(|_| step(bytes, &mut last, axis).map(|ordinate| out.push(ordinate)))
}
