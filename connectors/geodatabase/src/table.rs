//! One table: a file of its fields and rows, and one that has each row's place under its object id.

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use datumsync_connector::wkb::{Bounds, Malformed};
use datumsync_connector::{Error, Result, Value};
use datumsync_files::Output;

use crate::field::{Field, FieldType, GeometryField};
use crate::index;
use crate::shape::{Encoder, Extent};

pub(crate) const HEADER_BYTES: u64 = 40;

/// Places are kept in blocks of so many ids. A block without a row is left out.
pub(crate) const BLOCK: u32 = 1024;
const PLACE_BYTES: usize = 5;

const MAX_ROW_BYTES: usize = i32::MAX as usize;

pub(crate) fn path(folder: &Path, number: usize) -> PathBuf {
    folder.join(format!("a{number:08x}.gdbtable"))
}

/// Start a row, set each of its fields but the object id, in their order, and store it.
pub struct TableFile {
    path: PathBuf,
    out: BufWriter<Box<dyn Write + Send>>,
    fields: Vec<Field>,
    /// The sizes of the spatial index's cells.
    cells: Vec<f64>,
    length: u64,
    longest: usize,
    places: Vec<(u32, u64)>,
    last_id: u32,
    bounds: Vec<(u32, Bounds)>,
    extent: Extent,
    encoder: Encoder,
    /// It starts with a bit for each field that may be NULL.
    row: Vec<u8>,
    null_bytes: usize,
    /// The next field, and the next of those bits.
    next: (usize, usize),
}

impl TableFile {
    pub(crate) fn create(path: PathBuf, fields: Vec<Field>) -> Result<TableFile> {
        TableFile::with_cells(path, fields, vec![0.0])
    }

    pub(crate) fn with_cells(path: PathBuf, fields: Vec<Field>, cells: Vec<f64>) -> Result<TableFile> {
        let out = BufWriter::with_capacity(256 << 10, Output::Path(path.clone()).stream()?);
        let null_bytes = fields.iter().filter(|field| field.is_nullable).count().div_ceil(8);
        let (length, longest, places, last_id, bounds, extent, encoder, row, next) = Default::default();
        let mut file = TableFile {
            path,
            out,
            fields,
            cells,
            length,
            longest,
            places,
            last_id,
            bounds,
            extent,
            encoder,
            row,
            null_bytes,
            next,
        };
        let head = file.head();
        file.out.write_all(&head)?;
        file.length = head.len() as u64;
        Ok(file)
    }

    fn geometry(&self) -> Option<&GeometryField> {
        self.fields.iter().find_map(|field| if let FieldType::Geometry(own) = &field.kind { Some(own) } else { None })
    }

    /// The header and the fields. Their length stays the same as rows are added.
    fn head(&self) -> Vec<u8> {
        const UTF8: u8 = 1;
        let (kind, has_z) = self.geometry().map_or((0, false), |geometry| (geometry.kind as u8, geometry.has_z));
        let mut fields = vec![4, 0, 0, 0, kind, UTF8 | u8::from(kind > 0) << 1, 0, u8::from(has_z) << 7];
        fields.extend((self.fields.len() as u16).to_le_bytes());
        self.fields.iter().for_each(|field| field.describe(&self.extent, &self.cells, &mut fields));
        fields.extend([0xde, 0xad, 0xbe, 0xef]);
        let counts =
            [3, self.places.len(), self.longest.max(fields.len()), 5, 0, 0].map(|count| (count as u32).to_le_bytes());
        let places = [self.length, HEADER_BYTES].map(u64::to_le_bytes);
        [counts.as_flattened(), places.as_flattened(), &(fields.len() as u32).to_le_bytes(), &fields].concat()
    }

    #[inline]
    pub fn start_row(&mut self) {
        self.row.clear();
        self.row.resize(self.null_bytes, 0xff);
        self.encoder.bytes.clear();
        self.next = (0, 0);
    }

    /// A geometry is WKB of its field's kind, without curves.
    #[inline]
    pub fn set(&mut self, value: Value) -> Result<(), Malformed> {
        let (index, bit) = &mut self.next;
        *index += usize::from(matches!(self.fields[*index].kind, FieldType::ObjectId));
        let field = &self.fields[*index];
        let mut own = value;
        if let (FieldType::Geometry(geometry), Value::Blob(wkb)) = (&field.kind, value) {
            self.encoder.encode(wkb, geometry)?;
            own = if self.encoder.bytes.is_empty() { Value::Null } else { Value::Blob(&self.encoder.bytes) };
        }
        if !own.is_null() {
            field.kind.push(own, &mut self.row)?;
            if field.is_nullable {
                self.row[*bit / 8] &= !(1 << (*bit % 8));
            }
        }
        (*index, *bit) = (*index + 1, *bit + usize::from(field.is_nullable));
        if self.row.len() > MAX_ROW_BYTES {
            Err("makes the row larger than the format's limit of 2 GB")
        } else {
            Ok(())
        }
    }

    /// An id lies between 1 and 2^31 - 1. Without one, the row gets the next.
    #[inline]
    pub fn store(&mut self, id: Option<u32>) -> Result<()> {
        let id = id.unwrap_or(self.last_id + 1);
        if id > i32::MAX as u32 || self.length >> (8 * PLACE_BYTES) > 0 {
            return Err(Error::data("the table would pass the format's limit of 2,147,483,647 rows or 1 TB")
                .with_cure("write a GeoPackage, or split the table with `where`"));
        }
        self.out.write_all(&(self.row.len() as u32).to_le_bytes())?;
        self.out.write_all(&self.row)?;
        self.places.push((id, self.length));
        (self.last_id, self.longest) = (self.last_id.max(id), self.longest.max(self.row.len()));
        self.length += 4 + self.row.len() as u64;
        if !self.encoder.bytes.is_empty() {
            self.bounds.push((id, self.encoder.bounds));
            [self.encoder.extent.least, self.encoder.extent.most]
                .into_iter()
                .for_each(|corner| self.extent.include(corner));
        }
        Ok(())
    }

    pub fn finish(mut self) -> Result<()> {
        self.places.sort_unstable();
        if self.places.windows(2).any(|pair| pair[0].0 == pair[1].0) {
            return Err(Error::data("two rows have the same object id").with_cure("`drop` the column of the ids"));
        }
        let cell_size = index::cell_size(&self.bounds, &self.extent);
        if cell_size > 0.0 {
            self.cells = vec![cell_size];
            index::write(&self.path, std::mem::take(&mut self.bounds), cell_size)?;
        }
        self.out.flush()?;
        File::options().write(true).open(&self.path)?.write_all(&self.head())?;
        Ok(self.write_places()?)
    }

    fn write_places(&self) -> io::Result<()> {
        let blocks = self.places.chunk_by(|a, b| (a.0 - 1) / BLOCK == (b.0 - 1) / BLOCK);
        let (present, all) = (blocks.clone().count() as u32, self.last_id.div_ceil(BLOCK));
        let mut out = BufWriter::new(File::create(self.path.with_extension("gdbtablx"))?);
        out.write_all([3, present, self.last_id, PLACE_BYTES as u32].map(u32::to_le_bytes).as_flattened())?;
        // A bit for each block that is there, unless all are.
        let mut map = vec![0_u32; all.div_ceil(32) as usize];
        for block in blocks {
            let (mut places, number) = ([[0; PLACE_BYTES]; BLOCK as usize], (block[0].0 - 1) / BLOCK);
            for (id, place) in block {
                places[((id - 1) % BLOCK) as usize].copy_from_slice(&place.to_le_bytes()[..PLACE_BYTES]);
            }
            out.write_all(places.as_flattened())?;
            map[number as usize / 32] |= 1 << (number % 32);
        }
        let used = if present == all { 0 } else { map.len() };
        map.resize(used.next_multiple_of(32), 0);
        let mut trailer = [map.len() as u32, all, present, used as u32].into_iter().chain(map);
        trailer.try_for_each(|word| out.write_all(&word.to_le_bytes()))?;
        out.flush()
    }
}
