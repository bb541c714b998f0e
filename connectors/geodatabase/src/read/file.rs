//! Finds a table's rows, in the order of their object ids.

use std::fmt::Display;
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};

use datumsync_connector::{At, Error, Result};

use super::bytes::{Bytes, Parsed, Trouble, usual};
use super::fields::Fields;
use crate::table::{BLOCK, HEADER_BYTES};

/// The versions of both files. The later has 64-bit object ids.
const NARROW: u32 = 3;
const WIDE: u32 = 4;

const MAX_FIELDS_BYTES: u32 = 10 << 20;

pub fn damaged(cause: impl Display) -> Error {
    Error::data(cause).with_cure("copy the whole folder again, or export the table again")
}

/// None for what is left to GDAL.
pub fn settled<T>(parsed: Parsed<T>) -> Result<Option<T>> {
    match parsed {
        Ok(value) => Ok(Some(value)),
        Err(Trouble::Unusual) => Ok(None),
        Err(trouble) => Err(trouble.into()),
    }
}

impl From<Trouble> for Error {
    #[cold]
    fn from(trouble: Trouble) -> Error {
        match trouble {
            Trouble::Unusual => damaged("it is damaged, or in a form unknown to this version"),
            Trouble::Damaged(cause) => damaged(format_args!("it is damaged: {cause}")),
        }
    }
}

/// A file, and the part of it that was read last.
struct Window {
    file: File,
    name: String,
    length: u64,
    start: u64,
    bytes: Vec<u8>,
}

impl Window {
    fn open(path: &Path) -> Result<Window> {
        let name = path.file_name().unwrap_or_default().to_string_lossy().into_owned();
        let file = File::open(path).map_err(|error| match error.kind() {
            io::ErrorKind::NotFound => damaged(format_args!("the file {name} is missing")),
            _ => Error::from(error).at(&name),
        })?;
        Ok(Window { length: file.metadata().at(&name)?.len(), file, name, start: 0, bytes: Vec::new() })
    }

    #[inline]
    fn get(&mut self, place: u64, count: usize) -> Result<Bytes<'_>> {
        if place < self.start || (place - self.start).saturating_add(count as u64) > self.bytes.len() as u64 {
            self.fill(place, count)?;
        }
        Ok(Bytes(&self.bytes[(place - self.start) as usize..][..count]))
    }

    /// Edited rows lie anywhere, so it reads far ahead only for as long as rows follow each other.
    #[cold]
    fn fill(&mut self, place: u64, count: usize) -> Result<()> {
        let left = self.length.checked_sub(place).filter(|&left| left >= count as u64);
        let left = left.ok_or_else(|| damaged(format_args!("the file {} is cut short or damaged", self.name)))?;
        let follows = (self.start..=self.start + 2 * self.bytes.len() as u64).contains(&place);
        let ahead = if follows { 2 * self.bytes.len() } else { 0 }.clamp(4 << 10, 128 << 10);
        self.bytes.resize(left.min(count.max(ahead) as u64) as usize, 0);
        self.start = place;
        self.file.seek(SeekFrom::Start(place)).and_then(|_| self.file.read_exact(&mut self.bytes)).at(&self.name)
    }
}

/// Its files are open only while they are read, since a geodatabase may have thousands.
pub struct StoredTable {
    path: PathBuf,
    pub count: u64,
    pub fields: Fields,
}

impl StoredTable {
    /// None for a table that is left to GDAL.
    pub fn open(path: PathBuf) -> Result<Option<StoredTable>> {
        let mut file = Window::open(&path)?;
        let mut header = file.get(0, HEADER_BYTES as usize)?;
        let (version, narrow_count, _) = (header.word()?, header.word()?, header.long()?);
        let (wide_count, _, place) = (header.long()?, header.long()?, header.long()?);
        let count = match version {
            NARROW => narrow_count.into(),
            WIDE if wide_count == 0 || Places::open(&path)?.is_some() => wide_count,
            _ => return Ok(None),
        };
        let length = file.get(place, 4)?.word()?.min(MAX_FIELDS_BYTES);
        let fields = settled(Fields::parse(file.get(place + 4, length as usize)?)).at("its list of fields");
        Ok(fields.at(&file.name)?.map(|fields| StoredTable { path, count, fields }))
    }

    pub fn rows(&self) -> Result<RowReader> {
        let file = Window::open(&self.path)?;
        // ArcGIS may leave the index of an emptied table as it was.
        let places = (self.count > 0).then(|| Places::open(&self.path)).transpose()?.flatten();
        Ok(RowReader { room: file.length, file, places, recorded: self.count, count: 0 })
    }
}

/// Each row's place, under its object id.
struct Places {
    file: Window,
    /// The bytes of a place.
    size: usize,
    /// The numbers of the blocks that are there.
    blocks: Vec<u32>,
    last_id: u64,
    next: usize,
}

impl Places {
    const START: u64 = 16;

    /// None for 64-bit ids with gaps of whole blocks, whose map is only partly understood.
    fn open(table: &Path) -> Result<Option<Places>> {
        let mut file = Window::open(&table.with_extension("gdbtablx"))?;
        let mut header = file.get(0, Places::START as usize)?;
        let (version, present, last_id, size) = (header.word()?, header.word()?, header.word()?, header.word()?);
        usual(matches!(version, NARROW | WIDE) && (4..=6).contains(&size)).map_err(Error::from).at(&file.name)?;
        let end = Places::START + u64::from(size * BLOCK) * u64::from(present);
        let (size, mut trailer) = (size as usize, file.get(end, 12)?);
        if version == WIDE {
            let (last_id, map_bytes) = (trailer.long()?, trailer.word()?);
            return Ok((map_bytes == 0).then(|| Places {
                file,
                size,
                blocks: (0..present).collect(),
                last_id,
                next: 0,
            }));
        }
        let (map_words, all) = (trailer.word()?, trailer.word()?);
        let blocks: Vec<u32> = if map_words == 0 {
            (0..present).collect()
        } else {
            let Bytes(map) = file.get(end + 16, all.div_ceil(8) as usize)?;
            let is_there = |block: &u32| map[*block as usize / 8] >> (block % 8) & 1 != 0;
            (0..all).filter(is_there).take(present as usize + 1).collect()
        };
        if blocks.len() != present as usize || (map_words == 0 && all != present) {
            return Err(Error::from(Trouble::Damaged("its counts of blocks differ")).at(&file.name));
        }
        Ok(Some(Places { file, size, blocks, last_id: last_id.into(), next: 0 }))
    }

    /// The next id that has a row, and the row's place.
    #[inline]
    fn next(&mut self) -> Result<Option<(u64, u64)>> {
        while let Some(&block) = self.blocks.get(self.next / BLOCK as usize) {
            let id = u64::from(block) * u64::from(BLOCK) + (self.next % BLOCK as usize) as u64 + 1;
            // The trailer follows, so eight bytes are always there.
            let bytes = self.file.get(Places::START + (self.next * self.size) as u64, 8)?.array()?;
            let place = u64::from_le_bytes(bytes) & (u64::MAX >> (64 - 8 * self.size));
            self.next += 1;
            if place != 0 && id <= self.last_id {
                return Ok(Some((id, place)));
            }
        }
        Ok(None)
    }
}

pub struct RowReader {
    file: Window,
    places: Option<Places>,
    /// The bytes that no row has taken yet.
    room: u64,
    recorded: u64,
    count: u64,
}

impl RowReader {
    /// The next row's object id and bytes.
    #[inline]
    pub fn next(&mut self) -> Result<Option<(u64, &[u8])>> {
        let Some((id, place)) = self.places.as_mut().map_or(Ok(None), Places::next)? else {
            let RowReader { count, recorded, .. } = *self;
            let is_whole = count >= recorded;
            let error = || damaged(format_args!("only {count} of its {recorded} rows can be found"));
            return if is_whole { Ok(None) } else { Err(error()) };
        };
        self.count += 1;
        let length = self.file.get(place, 4).map_err(|error| in_row(error, id))?.word()?;
        let Bytes(row) = self.file.get(place + 4, length as usize).map_err(|error| in_row(error, id))?;
        let overlap = || in_row(Trouble::Damaged("its rows overlap").into(), id);
        self.room = self.room.checked_sub(4 + u64::from(length)).ok_or_else(overlap)?;
        Ok(Some((id, row)))
    }
}

#[cold]
pub fn in_row(error: Error, id: u64) -> Error {
    error.at(format_args!("the row with the object id {id}"))
}
