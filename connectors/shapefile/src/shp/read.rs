//! Reads shapes in the order of the index, since editors leave dead records in the `.shp` file.

use std::fs::File;
use std::io::{BufReader, Read};
use std::path::{Path, PathBuf};

use datumsync_connector::{Error, GeometryColumn, Presence, Result};

use super::record::{Form, Record};
use super::{Class, FILE_CODE, HEADER_BYTES, MULTIPATCH, ShapeType, doubles, is_measure};
use crate::style::Style;
use crate::{Reading, damaged, members};

/// How many polygons show which way a file's rings run.
const SAMPLE: u64 = 100;

pub struct Header {
    pub shape_type: u32,
    extent: [f64; 4],
    promised_bytes: u64,
    file_bytes: u64,
}

/// A big-endian count of 16-bit words, in bytes.
fn words(count: [u8; 4]) -> u64 {
    2 * u64::from(u32::from_be_bytes(count))
}

impl Header {
    pub fn read(path: &Path, extension: &str) -> Result<Header> {
        let (mut file, mut bytes) = (File::open(path)?, [0; HEADER_BYTES]);
        let is_whole = file.read_exact(&mut bytes).is_ok();
        let fields = bytes.as_chunks::<4>().0;
        if is_whole && u32::from_be_bytes(fields[0]) != FILE_CODE {
            return Err(damaged(format!("its .{extension} file is not one of a Shapefile")));
        }
        let (promised_bytes, file_bytes) = (words(fields[6]), file.metadata()?.len());
        if !is_whole || file_bytes < promised_bytes {
            return Err(damaged(format!("its .{extension} file is cut short")));
        }
        let mut sides = doubles(&bytes[36..]);
        let extent = std::array::from_fn(|_| sides.next().unwrap_or(0.0));
        Ok(Header { shape_type: u32::from_le_bytes(fields[8]), extent, promised_bytes, file_bytes })
    }
}

pub struct Shapes {
    path: PathBuf,
    index: PathBuf,
    header: Header,
    pub count: u64,
    /// None if the file holds only null shapes.
    form: Option<Form>,
}

impl Shapes {
    pub fn open(path: &Path, reading: Reading, style: &mut Style) -> Result<Shapes> {
        let header = Header::read(path, "shp")?;
        let index = members::find(path, "shx").ok_or_else(|| damaged("its .shx file is missing"))?;
        let count = Header::read(&index, "shx")?.promised_bytes.saturating_sub(HEADER_BYTES as u64) / 8;
        let form = match (header.shape_type, ShapeType::from_code(header.shape_type)) {
            (0, _) => None,
            (_, Some(shape_type)) => Some(Form { shape_type, is_multiple: reading != Reading::Once, reading }),
            (MULTIPATCH, _) => {
                return Err(Error::data("it holds multipatches").with_cure("unpack it, so that GDAL can read it"));
            }
            _ => return Err(damaged("its shape type is unknown")),
        };
        style.shape_type = header.shape_type;
        let mut shapes = Shapes { path: path.to_owned(), index, header, count, form };
        shapes.form = form.map(|form| shapes.survey(form, style)).transpose()?;
        Ok(shapes)
    }

    /// Finds what the header does not say, and reads no further than it must.
    fn survey(&self, mut form: Form, style: &mut Style) -> Result<Form> {
        let ShapeType { class, has_z, .. } = form.shape_type;
        let mut cursor = self.cursor()?;
        style.runs_clockwise = class == Class::Polygon;
        for number in 0..self.count {
            let seeks_parts = !form.is_multiple && matches!(class, Class::Line | Class::Polygon);
            let seeks_measures = has_z && !form.shape_type.has_m;
            if !seeks_parts && !seeks_measures && number >= SAMPLE {
                break;
            }
            let Ok(Some(record)) = cursor.next_record()? else { continue };
            form.is_multiple |= seeks_parts && record.is_multiple();
            if seeks_measures {
                form.shape_type.has_m = doubles(record.measures).any(is_measure);
                style.blank_measure = style.blank_measure.or(doubles(record.measures).next().map(f64::to_bits));
            }
            if number < SAMPLE {
                style.runs_clockwise &= record.rings().next().is_none_or(|ring| ring.turn() <= 0.0);
            }
        }
        style.blank_measure.take_if(|_| form.shape_type.has_m);
        Ok(form)
    }

    pub fn column(&self) -> Option<GeometryColumn> {
        let presence = |has| if has { Presence::Always } else { Presence::Never };
        self.form.map(|form| GeometryColumn {
            geometry_type: form.geometry_type(),
            z: presence(form.shape_type.has_z),
            m: presence(form.shape_type.has_m),
            crs: None,
        })
    }

    pub fn extent(&self) -> Option<[f64; 4]> {
        let [west, south, east, north] = self.header.extent;
        Some(self.header.extent).filter(|&extent| extent != [0.0; 4] && west <= east && south <= north)
    }

    pub fn cursor(&self) -> Result<Cursor> {
        let mut index = BufReader::with_capacity(32 << 10, File::open(&self.index)?);
        index.seek_relative(HEADER_BYTES as i64)?;
        let shapes = BufReader::with_capacity(64 << 10, File::open(&self.path)?);
        let (form, file_bytes) = (self.form, self.header.file_bytes);
        Ok(Cursor { index, shapes, form, file_bytes, position: 0, content: Vec::new() })
    }
}

pub struct Cursor {
    index: BufReader<File>,
    shapes: BufReader<File>,
    form: Option<Form>,
    file_bytes: u64,
    position: u64,
    content: Vec<u8>,
}

impl Cursor {
    /// The inner error concerns that shape alone.
    fn next_record(&mut self) -> Result<Result<Option<Record<'_>>, &'static str>> {
        let mut entry = [[0; 4]; 2];
        self.index.read_exact(entry.as_flattened_mut())?;
        let [offset, length] = entry.map(words);
        if (offset, length) == (0, 0) {
            return Ok(Ok(None));
        }
        let stray = || damaged("its .shx file does not belong to its .shp file");
        if offset < HEADER_BYTES as u64 || offset + 8 > self.file_bytes {
            return Err(stray());
        }
        self.shapes.seek_relative(offset.cast_signed() - self.position.cast_signed())?;
        self.shapes.read_exact(entry.as_flattened_mut())?;
        // Some writers count the record's own header in the index.
        let own_length = words(entry[1]);
        self.position = offset + 8 + own_length;
        if ![own_length, own_length + 8].contains(&length) || self.position > self.file_bytes {
            return Err(stray());
        }
        self.content.resize(own_length as usize, 0);
        self.shapes.read_exact(&mut self.content)?;
        Ok(Record::parse(&self.content, self.form.map(|form| form.shape_type)))
    }

    /// Puts the next shape into `wkb`, which a null shape leaves empty. Returns why the shape is unreadable, if it is.
    pub fn next_wkb(&mut self, wkb: &mut Vec<u8>) -> Result<Option<&'static str>> {
        wkb.clear();
        let form = self.form;
        let record = self.next_record()?;
        if let (Ok(Some(record)), Some(form)) = (&record, form) {
            record.push_wkb(form, wkb);
        }
        Ok(record.err())
    }
}
