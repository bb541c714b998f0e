//! Unpacks a row's geometry into the parts of a Shapefile's, which it is a packed form of.

use datumsync_shapefile::shapes::{Class, Form, Record, ShapeType};
use datumsync_shapefile::{Reading, rings};

use super::bytes::{Bytes, CUT_SHORT, Parsed, Trouble, usual};
use super::fields::Axis;

/// Flags of the general types.
const HAS_Z: u64 = 1 << 31;
const HAS_M: u64 = 1 << 30;
const HAS_CURVES: u64 = 1 << 29;
const HAS_POINT_IDS: u64 = 1 << 28;

/// ArcGIS Pro writes it, and GDAL reads it as NULL.
const GENERAL_MULTIPOINT: u64 = 53;

pub fn is_lost_by_gdal(shape: &[u8]) -> bool {
    Bytes(shape).unsigned().is_ok_and(|code| code & 0xff == GENERAL_MULTIPOINT)
}

/// Stands for the measures of a shape that has none.
const NO_MEASURES: u8 = 0x42;

/// One geometry after another.
pub struct Decoder {
    class: Class,
    axes: [Axis; 4],
    points: usize,
    /// The fewest points in a part. GDAL finds no measures where fewer bytes than that are left.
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
        // Flat, with heights, with measures, with both; the general type, and its other flags.
        let (codes, general, flags) = match self.class {
            Class::Point => ([1, 9, 21, 11], 52, 0),
            Class::MultiPoint => ([8, 20, 28, 18], GENERAL_MULTIPOINT, HAS_POINT_IDS),
            Class::Line => ([3, 10, 23, 13], 50, HAS_CURVES),
            Class::Polygon => ([5, 19, 25, 15], 51, HAS_CURVES),
        };
        let (has_z, has_m) = match codes.iter().position(|&own| own == code) {
            Some(place) => (place & 1 != 0, place & 2 != 0),
            None if code == 0 => return Ok(None),
            None if code & !(HAS_Z | HAS_M | flags) == general => (code & HAS_Z != 0, code & HAS_M != 0),
            None => return Err(Trouble::Unusual),
        };
        let needed = [true, true, has_z, has_m];
        usual(self.axes.iter().zip(needed).all(|(axis, is_needed)| !is_needed || axis.is_usable()))?;
        if self.class != Class::Point {
            self.parts(bytes, code & HAS_CURVES != 0)?;
        }
        if code & 0xff == GENERAL_MULTIPOINT {
            self.shortest = usize::MAX;
        }
        Ok(Some(ShapeType { class: self.class, has_z, has_m }))
    }

    /// Releases of GDAL differ over empty lines, polygons and parts, so those are unusual, as curves are.
    #[inline]
    fn parts(&mut self, bytes: &mut Bytes, counts_curves: bool) -> Parsed<()> {
        self.points = bytes.count()?;
        if self.points == 0 {
            return usual(self.class == Class::MultiPoint);
        }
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
        if own.has_m && self.points > 0 && (bytes.0.first() == Some(&NO_MEASURES) || bytes.0.len() < self.points) {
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

#[cfg(test)]
mod tests {
    use super::*;

    /// As the ordinates of its points.
    fn multipoint(flags: u64, body: &[u8]) -> Option<Vec<f64>> {
        let mut shape = Vec::new();
        crate::push_unsigned(GENERAL_MULTIPOINT | flags, &mut shape);
        shape.extend(body);
        assert!(is_lost_by_gdal(&shape));
        let mut decoder = Decoder::new(Class::MultiPoint, [Axis { origin: 100.0, scale: 2.0 }; 4]);
        let (wkb, mut ordinates) = (decoder.wkb(&shape).ok()??, Vec::new());
        let walked = datumsync_connector::wkb::walk(wkb, |run| {
            ordinates.extend(wkb[run.range()].as_chunks().0.iter().map(|bytes| f64::from_le_bytes(*bytes)));
        });
        walked.ok().map(|_| ordinates)
    }

    /// GDAL neither writes nor reads these.
    #[test]
    fn the_multipoints_of_arcgis_pro_are_read() {
        let (two, ids) = ([2, 0, 0, 0, 0, 2, 4, 0x41, 1], [7, 8]);
        assert_eq!(multipoint(0, &two), Some(vec![101.0, 102.0, 100.5, 102.5]));
        let all = multipoint(HAS_Z | HAS_M | HAS_POINT_IDS, &[&two[..], &[6, 2], &[8, 0], &ids].concat());
        assert_eq!(all, Some(vec![101.0, 102.0, 103.0, 104.0, 100.5, 102.5, 104.0, 104.0]));
        let unmeasured = multipoint(HAS_M | HAS_POINT_IDS, &[&two[..], &[NO_MEASURES], &ids].concat());
        assert_eq!(unmeasured, multipoint(0, &two));
        assert_eq!([multipoint(HAS_M, &[0]), multipoint(0, &two[..8])], [Some(Vec::new()), None]);
    }
}
