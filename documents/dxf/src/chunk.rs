//! Reads a drawing piece by piece. A piece ends between two entities.

use std::io::Read;

use datumsync_error::{Error, Result};

use crate::record::Record;
use crate::syntax::{Group, Scanned, Syntax};

const STEP: u64 = 128 << 10;

/// Of one entity, which is held whole.
const MAX_BYTES: usize = 256 << 20;

const SAVE_AGAIN: &str = "copy the file again, or recover it in a CAD program and save it as DXF";

pub struct Chunk {
    pub syntax: Syntax,
    pub bytes: Vec<u8>,
    pub groups: Vec<Group>,
    /// Where the next chunk starts.
    pub end: usize,
    groups_before: u64,
}

impl Chunk {
    /// Each with the vertices or attributes that follow it.
    pub fn entities(&self) -> impl Iterator<Item = Record<'_>> {
        Record::new(self, 0..self.groups.len()).split(|index| self.starts_entity(self.groups[index]))
    }

    pub fn value(&self, group: Group) -> &[u8] {
        &self.bytes[group.value as usize..group.value_end as usize]
    }

    /// What places are counted in.
    pub fn unit(&self) -> &'static str {
        if self.syntax == Syntax::Text { "line" } else { "group" }
    }

    pub fn number_of(&self, index: usize) -> u64 {
        (self.groups_before + index as u64) * if self.syntax == Syntax::Text { 2 } else { 1 } + 1
    }

    pub fn place_of(&self, index: usize) -> String {
        format!("{} {}", self.unit(), self.number_of(index))
    }

    fn starts_entity(&self, group: Group) -> bool {
        group.code == 0 && !matches!(self.value(group).trim_ascii(), b"VERTEX" | b"ATTRIB" | b"SEQEND")
    }
}

pub struct Reader<R> {
    input: R,
    chunk: Chunk,
    has_ended: bool,
}

impl<R: Read> Reader<R> {
    pub fn new(input: R) -> Reader<R> {
        let chunk = Chunk { syntax: Syntax::Text, bytes: Vec::new(), groups: Vec::new(), end: 0, groups_before: 0 };
        Reader { input, chunk, has_ended: false }
    }

    pub fn next_chunk(&mut self) -> Result<Option<&Chunk>> {
        if self.has_ended {
            return Ok(None);
        }
        let chunk = &mut self.chunk;
        chunk.bytes.drain(..chunk.end);
        chunk.groups_before += chunk.groups.len() as u64;
        chunk.groups.clear();
        let (mut at, mut last_start) = (0, 0);
        while last_start == 0 {
            // Growing steps keep the search for the end of one long value linear.
            let step = STEP.max((chunk.bytes.len() - at) as u64);
            let is_all = (self.input.by_ref().take(step).read_to_end(&mut chunk.bytes)? as u64) < step;
            if chunk.groups_before == 0 && chunk.groups.is_empty() {
                (chunk.syntax, at) = Syntax::of(&chunk.bytes);
            }
            loop {
                let group = match chunk.syntax.scan(&chunk.bytes, at, is_all) {
                    Scanned::Group(group) => group,
                    Scanned::Incomplete if is_all => return Err(broken(chunk, "the drawing is cut short")),
                    Scanned::Incomplete => break,
                    Scanned::Malformed => return Err(broken(chunk, "a group code is expected here")),
                };
                if chunk.starts_entity(group) {
                    last_start = chunk.groups.len();
                }
                chunk.groups.push(group);
                at = group.end as usize;
                if group.code == 0 && matches!(chunk.value(group).trim_ascii(), b"EOF" | b"EOF\x1a") {
                    (self.has_ended, chunk.end) = (true, at);
                    return Ok(Some(chunk));
                }
            }
            if chunk.bytes.len() > MAX_BYTES {
                return Err(Error::data("an entity is larger than the limit of 256 MB")
                    .with_cure("split it in a CAD program")
                    .at(chunk.place_of(0)));
            }
        }
        chunk.end = chunk.groups[last_start].start as usize;
        chunk.groups.truncate(last_start);
        Ok(Some(chunk))
    }

    /// What follows the end of the drawing.
    pub fn rest(&mut self) -> impl Read {
        self.chunk.bytes[self.chunk.end..].chain(&mut self.input)
    }
}

fn broken(chunk: &Chunk, cause: &str) -> Error {
    match chunk.groups_before + chunk.groups.len() as u64 {
        0 if chunk.bytes.starts_with(b"AC") => crate::dwg_refusal(),
        0 if memchr::memmem::find(&chunk.bytes, b"\rSECTION\r").is_some() => {
            damaged("its lines end in a carriage return alone")
        }
        0 => Error::data("it is not a DXF drawing").with_cure(SAVE_AGAIN),
        _ => damaged(cause).at(chunk.place_of(chunk.groups.len())),
    }
}

pub fn damaged(cause: &str) -> Error {
    Error::data(cause).with_cure(SAVE_AGAIN)
}
