//! What GDAL does not check or tell about a Shapefile.

use std::io::{self, BufReader, Read};
use std::path::Path;

use datumsync_connector::{At, Error, Result};

use crate::ffi::{File, Gdal, Layer};
use crate::text::Decoder;

const HEADER_BYTES: u64 = 100;
const INDEX_ENTRY_BYTES: u64 = 8;

/// Before a line's or polygon's count of parts: the record's header, the shape type and the bounds.
const PART_COUNT_OFFSET: u64 = 8 + 4 + 32;

/// The dBASE language byte that stands for the code page of whichever machine wrote the file.
const LANGUAGE_ANSI: &str = "87";

pub struct Shapefile<'a> {
    gdal: &'static Gdal,
    /// Any one of its files.
    member: &'a Path,
}

impl<'a> Shapefile<'a> {
    /// Finds a layer among its dataset's files.
    pub fn of(gdal: &'static Gdal, layer: Layer, files: &'a [String]) -> Result<Shapefile<'a>> {
        let is_named = |file: &&Path| file.file_stem().is_some_and(|stem| stem.as_encoded_bytes() == layer.name());
        let member = files.iter().map(Path::new).find(is_named);
        Ok(Shapefile { gdal, member: member.ok_or_else(|| damaged("its files cannot be listed"))? })
    }

    fn part(&self, extension: &str) -> Option<File> {
        let open = |extension: &str| File::open(self.gdal, self.member.with_extension(extension).to_str()?);
        open(extension).or_else(|| open(&extension.to_ascii_uppercase()))
    }

    /// The first bytes of a part, once its length is found to be what they say.
    fn header(&self, extension: &str, promised: impl Fn(&[u8; 32]) -> u64) -> Result<[u8; 32]> {
        let mut file = self.part(extension).ok_or_else(|| damaged(format!("its .{extension} file is missing")))?;
        let mut header = [0; 32];
        let length = file.length();
        if file.read_exact(&mut header).is_err() || length < promised(&header) {
            return Err(damaged(format!("its .{extension} file is cut short")));
        }
        Ok(header)
    }

    /// GDAL reads a set with a short or missing part as if rows, geometries or columns had never been there.
    pub fn check(&self, layer: Layer) -> Result<()> {
        let rows = |header: &[u8; 32]| little_endian(&header[4..8]);
        let table =
            self.header("dbf", |header| little_endian(&header[8..10]) + rows(header) * little_endian(&header[10..12]))?;
        let is_table_only = self.part("shp").is_none() && self.part("shx").is_none();
        if layer.fields().is_empty() && little_endian(&table[10..12]) != 1 {
            return Err(damaged("its .dbf file is unreadable"));
        }
        if is_table_only {
            return Ok(());
        }
        let length = |header: &[u8; 32]| words(&header[24..28]);
        self.header("shp", length)?;
        let shapes = length(&self.header("shx", length)?).saturating_sub(HEADER_BYTES) / INDEX_ENTRY_BYTES;
        if shapes != rows(&table) {
            return Err(damaged(format!("it has {shapes} shapes, but its .dbf file has {} rows", rows(&table))));
        }
        Ok(())
    }

    /// Whether `test` holds for any line or polygon of several parts or rings, given its id. Others are not parsed.
    pub fn any_with_parts(&self, mut test: impl FnMut(i64) -> bool) -> Result<bool> {
        let (Some(index), Some(shapes)) = (self.part("shx"), self.part("shp")) else { return Ok(false) };
        let (mut index, mut shapes) = (BufReader::new(index), BufReader::with_capacity(1 << 16, shapes));
        let mut search = || -> io::Result<bool> {
            index.seek_relative(HEADER_BYTES as i64)?;
            let (mut id, mut position) = (0, 0);
            let (mut entry, mut parts) = ([0; INDEX_ENTRY_BYTES as usize], [0; 4]);
            while index.read_exact(&mut entry).is_ok() {
                // A null shape is too short to have a count.
                if words(&entry[4..]) >= PART_COUNT_OFFSET - 4 {
                    let wanted = (words(&entry[..4]) + PART_COUNT_OFFSET) as i64;
                    shapes.seek_relative(wanted - position)?;
                    shapes.read_exact(&mut parts)?;
                    position = wanted + 4;
                    if little_endian(&parts) > 1 && test(id) {
                        return Ok(true);
                    }
                }
                id += 1;
            }
            Ok(false)
        };
        search().map_err(|_| damaged("its .shx file points past the end of its .shp file"))
    }

    /// The encoding that the .cpg file or the table's language byte declares.
    pub fn decoder(&self, layer: Layer) -> Result<Decoder> {
        let item = |name| layer.metadata(name, c"SHAPEFILE");
        let name = match (item(c"ENCODING_FROM_CPG").or(item(c"CPG_VALUE")), item(c"ENCODING_FROM_LDID")) {
            (None, _) if item(c"LDID_VALUE").as_deref() == Some(LANGUAGE_ANSI) => return Ok(Decoder::Ansi),
            (Some(name), _) | (None, Some(name)) => name,
            (None, None) => return Ok(Decoder::UTF_8),
        };
        let name = name.trim_start_matches('\u{feff}').trim();
        Decoder::named(self.gdal, name).ok_or_else(|| Decoder::unknown(name)).at("its .cpg file")
    }
}

fn damaged(cause: impl std::fmt::Display) -> Error {
    Error::data(cause).with_cure("copy or export the Shapefile again, with all its files")
}

fn little_endian(bytes: &[u8]) -> u64 {
    bytes.iter().rfold(0, |number, &byte| number << 8 | u64::from(byte))
}

/// A big-endian count of 16-bit words, in bytes.
fn words(bytes: &[u8]) -> u64 {
    2 * bytes.iter().fold(0, |number, &byte| number << 8 | u64::from(byte))
}
