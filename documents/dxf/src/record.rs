//! A run of groups: an entity, an object, a header variable, or part of one.

use std::ops::Range;

use datumsync_error::Result;

use crate::chunk::{Chunk, damaged};

/// Indexes count the groups of the whole chunk.
#[derive(Clone, Copy)]
pub struct Record<'a> {
    chunk: &'a Chunk,
    pub start: usize,
    pub end: usize,
}

/// A number, and where to write its replacement.
#[derive(Clone, Copy)]
pub struct Field {
    pub value: f64,
    pub index: u32,
    /// The code of a number that the drawing leaves at its default. It would follow the group at `index`.
    pub absent: Option<i16>,
}

#[derive(Clone, Copy)]
pub struct Triple {
    pub x: Field,
    pub y: Field,
    pub z: Option<Field>,
}

impl Triple {
    #[inline]
    pub fn values(&self) -> [f64; 3] {
        [self.x.value, self.y.value, self.z.map_or(0.0, |z| z.value)]
    }

    pub fn last(&self) -> usize {
        self.z.unwrap_or(self.y).index as usize
    }
}

impl Field {
    pub fn absent(code: i16, value: f64, after: usize) -> Field {
        Field { value, index: after as u32, absent: Some(code) }
    }
}

impl<'a> Record<'a> {
    pub fn new(chunk: &'a Chunk, Range { start, end }: Range<usize>) -> Record<'a> {
        Record { chunk, start, end }
    }

    /// Each group's index and code.
    #[inline]
    pub fn groups(self) -> impl DoubleEndedIterator<Item = (usize, i16)> + use<'a> {
        (self.start..self.end).zip(self.chunk.groups[self.start..self.end].iter().map(|group| group.code))
    }

    pub fn split(self, is_start: impl Fn(usize) -> bool) -> impl Iterator<Item = Record<'a>> {
        let mut rest = self;
        std::iter::from_fn(move || {
            let part;
            (part, rest) = rest.split_at((rest.start + 1..rest.end).find(|&index| is_start(index)));
            (part.start < part.end).then_some(part)
        })
    }

    pub fn split_before(self, code: i16) -> impl Iterator<Item = Record<'a>> {
        self.split(move |index| self.chunk.groups[index].code == code)
    }

    /// Without an index, the second part is empty.
    #[inline]
    pub fn split_at(self, index: Option<usize>) -> (Record<'a>, Record<'a>) {
        let index = index.unwrap_or(self.end);
        (Record { end: index, ..self }, Record { start: index, ..self })
    }

    /// Without its vertices or attributes.
    #[inline]
    pub fn head(self) -> Record<'a> {
        self.split_before(0).next().unwrap_or(self)
    }

    #[inline]
    pub fn name(self) -> &'a [u8] {
        self.text(self.start)
    }

    #[inline]
    pub fn code(self, index: usize) -> Option<i16> {
        (index < self.end).then(|| self.chunk.groups[index].code)
    }

    #[inline]
    pub fn find(self, wanted: i16) -> Option<usize> {
        self.groups().find(|(_, code)| *code == wanted).map(|(index, _)| index)
    }

    pub fn find_text(self, wanted: i16, text: &[u8]) -> Option<usize> {
        self.groups().find(|&(index, code)| code == wanted && self.text(index) == text).map(|(index, _)| index)
    }

    #[inline]
    pub fn text(self, index: usize) -> &'a [u8] {
        self.raw(index).trim_ascii()
    }

    /// With the blanks around it.
    #[inline]
    pub fn raw(self, index: usize) -> &'a [u8] {
        self.chunk.value(self.chunk.groups[index])
    }

    #[inline]
    pub fn text_of(self, code: i16) -> &'a [u8] {
        self.find(code).map_or(&[], |index| self.text(index))
    }

    pub fn handle(self, index: usize) -> Option<u64> {
        u64::from_str_radix(str::from_utf8(self.text(index)).ok()?, 16).ok()
    }

    pub fn handle_of(self, code: i16) -> Option<u64> {
        self.handle(self.find(code)?)
    }

    pub fn integer(self, index: usize) -> i32 {
        self.chunk.syntax.integer(self.chunk.value(self.chunk.groups[index])).unwrap_or(0)
    }

    pub fn integer_of(self, code: i16) -> i32 {
        self.find(code).map_or(0, |index| self.integer(index))
    }

    #[inline]
    pub fn field(self, index: usize) -> Result<Field> {
        match self.chunk.syntax.real(self.chunk.value(self.chunk.groups[index])) {
            Some(value) => Ok(Field { value, index: index as u32, absent: None }),
            None => Err(damaged("the group's value is not a number").at(self.chunk.place_of(index))),
        }
    }

    pub fn field_of(self, code: i16) -> Result<Option<Field>> {
        self.find(code).map(|index| self.field(index)).transpose()
    }

    pub fn field_or(self, code: i16, default: f64, after: usize) -> Result<Field> {
        Ok(self.field_of(code)?.unwrap_or(Field::absent(code, default, after)))
    }

    /// The point whose X is at `index`.
    #[inline]
    pub fn triple(self, index: usize) -> Result<Triple> {
        let code = self.chunk.groups[index].code;
        let own = |wanted: i16, usual: usize| match self.code(usual) {
            Some(found) if found == wanted => Some(usual),
            // A few programs write both X of a line before its Y.
            _ => self.split_at(Some(index)).1.split_before(code).next()?.find(wanted),
        };
        let y = own(code + 10, index + 1);
        let y = y.ok_or_else(|| damaged("a point lacks its Y").at(self.chunk.place_of(index)))?;
        let z = own(code + 20, y + 1).map(|z| self.field(z)).transpose()?;
        Ok(Triple { x: self.field(index)?, y: self.field(y)?, z })
    }

    pub fn triple_of(self, code: i16) -> Result<Option<Triple>> {
        self.find(code).map(|index| self.triple(index)).transpose()
    }

    pub fn pair(self, x: usize, y: usize) -> Result<Triple> {
        Ok(Triple { x: self.field(x)?, y: self.field(y)?, z: None })
    }

    /// Of the line or group at which it starts.
    pub fn number(self) -> u64 {
        self.chunk.number_of(self.start)
    }

    /// Such as `CIRCLE 2F (line 1201)`.
    pub fn place(self) -> String {
        let handle = self.head().handle_of(5).map(|handle| format!(" {handle:X}")).unwrap_or_default();
        format!("{:.40}{handle} ({})", String::from_utf8_lossy(self.name()), self.chunk.place_of(self.start))
    }
}
