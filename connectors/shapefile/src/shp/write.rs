//! Writes shapes from well-known binary.

use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};

use datumsync_connector::wkb::{self, GeometryType, Run, Shape};
use datumsync_connector::{GeometryColumn, Presence, Result};
use datumsync_files::Output;

use super::{Class, FILE_CODE, HEADER_BYTES, ShapeType, VERSION, doubles, is_measure};
use crate::rings::{Extent, Ring};
use crate::style::Style;
use crate::{check_size, members};

/// None for what has no shape of its own, or may be anything.
pub fn class_of(geometry_type: GeometryType) -> Option<Class> {
    use GeometryType::*;
    match geometry_type {
        Point => Some(Class::Point),
        MultiPoint => Some(Class::MultiPoint),
        LineString | MultiLineString | MultiCurve | Curve | CompoundCurve | CircularString => Some(Class::Line),
        Polygon | MultiPolygon | MultiSurface | Surface | CurvePolygon => Some(Class::Polygon),
        Geometry | GeometryCollection | PolyhedralSurface | Tin | Triangle => None,
    }
}

struct Stream {
    path: PathBuf,
    file: Box<dyn Write + Send>,
    pending: Vec<u8>,
    written: u64,
}

impl Stream {
    fn create(path: PathBuf) -> Result<Stream> {
        Ok(Stream { file: Output::Path(path.clone()).stream()?, path, pending: vec![0; HEADER_BYTES], written: 0 })
    }

    fn send(&mut self) -> Result<()> {
        self.written += self.pending.len() as u64;
        check_size("shp", self.written)?;
        self.file.write_all(&self.pending)?;
        self.pending.clear();
        Ok(())
    }
}

pub struct ShapeWriter {
    shapes: Stream,
    index: Stream,
    column: Option<GeometryColumn>,
    style: Option<Style>,
    /// Settled by the first geometries.
    shape_type: Option<ShapeType>,
    keeps_direction: bool,
    count: u32,
    extent: Extent,
    /// The least height and measure, then the greatest.
    ranges: Extent,
    staged: Staged,
}

/// One shape's arrays.
#[derive(Default)]
struct Staged {
    is_null: bool,
    runs: Vec<Run>,
    starts: Vec<u8>,
    positions: Vec<u8>,
    heights: Vec<u8>,
    measures: Vec<u8>,
}

impl ShapeWriter {
    pub fn create(path: &Path, column: Option<&GeometryColumn>, style: Option<Style>) -> Result<ShapeWriter> {
        Ok(ShapeWriter {
            shapes: Stream::create(path.to_owned())?,
            index: Stream::create(members::name(path, "shx"))?,
            column: column.cloned(),
            keeps_direction: style.is_some(),
            style,
            shape_type: None,
            count: 0,
            extent: Extent::EMPTY,
            ranges: Extent::EMPTY,
            staged: Staged::default(),
        })
    }

    fn choose_type(&self, shapes: &[Shape]) -> Option<ShapeType> {
        let column = self.column.as_ref()?;
        let classes = || shapes.iter().filter_map(|shape| class_of(shape.geometry_type));
        let class = match class_of(column.geometry_type).or_else(|| classes().next())? {
            Class::Point if classes().any(|class| class == Class::MultiPoint) => Class::MultiPoint,
            class => class,
        };
        let has_z = column.z == Presence::Always || shapes.iter().any(|shape| shape.has_z);
        Some(ShapeType { class, has_z, has_m: column.m == Presence::Always || shapes.iter().any(|shape| shape.has_m) })
    }

    /// Lets the first geometries decide what the column's declaration leaves open.
    pub fn settle<'a>(&mut self, geometries: impl Iterator<Item = &'a [u8]>) {
        if self.shape_type.is_some() {
            return;
        }
        let (mut shapes, mut all_run_anticlockwise) = (Vec::new(), true);
        for geometry in geometries {
            let mut first = None;
            if let (Ok(shape), Some(run)) = (wkb::walk(geometry, |run| first = first.or(Some(run))), first) {
                shapes.push(shape);
                let positions: Vec<u8> = run.positions(geometry).flatten().flat_map(f64::to_le_bytes).collect();
                all_run_anticlockwise &= Ring(&positions).turn() > 0.0;
            }
        }
        if !shapes.is_empty() {
            self.shape_type = self.choose_type(&shapes);
            // A transformation that mirrors, as one that swaps the axes does, would turn outer rings into holes.
            let was_clockwise = self.style.as_ref().is_some_and(|style| style.runs_clockwise);
            self.keeps_direction &= !(was_clockwise && all_run_anticlockwise);
        }
    }

    /// Readies a geometry for [`ShapeWriter::push_staged`], or says why the file cannot hold it.
    pub fn stage(&mut self, geometry: Option<&[u8]>) -> Result<(), String> {
        use GeometryType::*;
        let staged = &mut self.staged;
        staged.is_null = true;
        let Some(geometry) = geometry else { return Ok(()) };
        staged.runs.clear();
        let shape = wkb::walk(geometry, |run| staged.runs.push(run))?;
        if staged.runs.iter().all(|run| run.points == 0) {
            return Ok(());
        }
        let name = shape.geometry_type.name();
        let class = class_of(shape.geometry_type).ok_or_else(|| format!("a Shapefile cannot hold a {name}"))?;
        let is_straight = |run: &Run| match run.shape.geometry_type {
            LineString => class == Class::Line,
            other => other != CircularString,
        };
        if !staged.runs.iter().all(is_straight) {
            return Err("a Shapefile cannot hold curves".to_owned());
        }
        let fits = |own: &ShapeType| own.class == class || (own.class, class) == (Class::MultiPoint, Class::Point);
        let Some(own) = self.shape_type.filter(fits) else {
            return Err(format!(
                "a Shapefile holds one kind of geometry, and a {name} is not that of the other rows (`where` or \
                 --where picks the rows of one kind)"
            ));
        };
        if (shape.has_z && !own.has_z) || (shape.has_m && !own.has_m) {
            return Err("it has heights or measures, and the Shapefile was begun with rows that have none".to_owned());
        }
        let blank = self.style.as_ref().and_then(|style| style.blank_measure).map(f64::from_bits);
        staged.gather(geometry, own, own.has_m.then_some(f64::MIN).or(blank), self.keeps_direction);
        Ok(())
    }

    pub fn push_staged(&mut self) {
        let (out, staged) = (&mut self.shapes.pending, &self.staged);
        let start = out.len();
        self.count += 1;
        out.extend([self.count.to_be_bytes(), [0; 4]].as_flattened());
        let shape_type = self.shape_type.filter(|_| !staged.is_null);
        out.extend(shape_type.map_or(0, ShapeType::code).to_le_bytes());
        if let Some(ShapeType { class, .. }) = shape_type {
            let extent = Ring(&staged.positions).bounds();
            self.extent = self.extent.with(extent);
            if class != Class::Point {
                out.extend(extent.or_zeros().map(f64::to_le_bytes).as_flattened());
                let counts = [staged.starts.len() / 4, staged.positions.len() / 16];
                let counts = counts.map(|count| (count as u32).to_le_bytes());
                out.extend(counts[usize::from(class == Class::MultiPoint)..].as_flattened());
            }
            if matches!(class, Class::Line | Class::Polygon) {
                out.extend_from_slice(&staged.starts);
            }
            out.extend_from_slice(&staged.positions);
            for (axis, values) in [&staged.heights, &staged.measures].into_iter().enumerate() {
                let Some(first) = doubles(values).next() else { continue };
                let known = doubles(values).filter(|&value| is_measure(value));
                let range = known.fold(None, |range, value| {
                    Some(range.map_or([value; 2], |[least, most]: [f64; 2]| [least.min(value), most.max(value)]))
                });
                if let Some([least, most]) = range {
                    let all = &mut self.ranges.0;
                    (all[axis], all[axis + 2]) = (all[axis].min(least), all[axis + 2].max(most));
                }
                if class != Class::Point {
                    out.extend(range.unwrap_or([first; 2]).map(f64::to_le_bytes).as_flattened());
                }
                out.extend_from_slice(values);
            }
        }
        let (offset, length) = (words(self.shapes.written + start as u64), words((out.len() - start - 8) as u64));
        out[start + 4..start + 8].copy_from_slice(&length);
        self.index.pending.extend([offset, length].as_flattened());
    }

    pub fn send(&mut self) -> Result<()> {
        self.shapes.send().and_then(|()| self.index.send())
    }

    pub fn finish(mut self) -> Result<()> {
        self.send()?;
        let code = self.shape_type.or_else(|| self.choose_type(&[])).map_or(0, ShapeType::code);
        let [least_z, least_m, most_z, most_m] = self.ranges.0;
        let ranges =
            [[least_z, most_z], [least_m, most_m]].map(|range| if range[0] <= range[1] { range } else { [0.0; 2] });
        for Stream { path, mut file, written, .. } in [self.shapes, self.index] {
            file.flush()?;
            let mut header = [&FILE_CODE.to_be_bytes()[..], &[0; 20], &words(written)].concat();
            header.extend([VERSION, code].map(u32::to_le_bytes).as_flattened());
            header
                .extend(self.extent.or_zeros().iter().chain(ranges.as_flattened()).flat_map(|side| side.to_le_bytes()));
            File::options().write(true).open(path)?.write_all(&header)?;
        }
        Ok(())
    }
}

fn words(bytes: u64) -> [u8; 4] {
    ((bytes / 2) as u32).to_be_bytes()
}

impl Staged {
    /// `blank_measure` is None if the file has no measures.
    fn gather(&mut self, geometry: &[u8], own: ShapeType, blank_measure: Option<f64>, keeps_direction: bool) {
        let Staged { is_null, runs, starts, positions, heights, measures } = self;
        *is_null = false;
        [&mut *starts, positions, heights, measures].into_iter().for_each(Vec::clear);
        let mut last_end = 0;
        for run in runs.iter() {
            // Only its count of points stands between a hole and the ring before it.
            let is_hole = run.offset == std::mem::replace(&mut last_end, run.range().end) + 4;
            if run.points == 0 {
                continue;
            }
            let first = positions.len() / 16;
            starts.extend((first as u32).to_le_bytes());
            if run.little_endian && run.stride() == 16 {
                positions.extend_from_slice(&geometry[run.range()]);
            } else {
                positions.extend(run.positions(geometry).flatten().flat_map(f64::to_le_bytes));
            }
            let points = || geometry[run.range()].chunks_exact(run.stride());
            if own.has_z {
                let height = |point| if run.shape.has_z { run.read(point, 2) } else { 0.0 };
                heights.extend(points().flat_map(|point| height(point).to_le_bytes()));
            }
            if let Some(blank) = blank_measure {
                let measure = |point| run.shape.has_m.then(|| run.read(point, run.stride() / 8 - 1));
                let measure = |point| measure(point).filter(|measure| !measure.is_nan()).unwrap_or(blank);
                measures.extend(points().flat_map(|point| measure(point).to_le_bytes()));
            }
            if own.class != Class::Polygon || keeps_direction {
                continue;
            }
            let turn = Ring(&positions[16 * first..]).turn();
            if turn != 0.0 && (turn > 0.0) != is_hole {
                positions[16 * first..].as_chunks_mut::<16>().0.reverse();
                for values in [&mut *heights, measures].into_iter().filter(|values| !values.is_empty()) {
                    values[8 * first..].as_chunks_mut::<8>().0.reverse();
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn shapes_stop_at_2_gb() {
        let folder = tempfile::tempdir().unwrap();
        let mut stream = Stream::create(folder.path().join("a.shp")).unwrap();
        stream.written = crate::MAX_FILE_BYTES - HEADER_BYTES as u64;
        stream.send().unwrap();
        stream.pending.push(0);
        assert!(stream.send().unwrap_err().to_string().contains("2 GB"));
    }
}
