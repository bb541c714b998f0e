//! Splits delimited text into records. Unlike the `csv` crate it refuses a quote that is never closed, which would
//! swallow the rest of a cut file, and it tells which cells were quoted.

use datumsync_connector::{Error, Result};
use serde::{Deserialize, Serialize};

use crate::header::{MAX_COLUMNS, too_many_columns};
use crate::text::TextReader;

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Dialect {
    pub delimiter: u8,
    /// A space after each delimiter belongs to it.
    pub is_spaced: bool,
}

#[derive(Clone, Copy)]
pub struct Cell {
    start: usize,
    end: usize,
    pub is_quoted: bool,
    has_quotes_inside: bool,
}

pub struct Record<'a> {
    /// With its line end, if it has one.
    pub text: &'a str,
    pub cells: &'a [Cell],
    pub line: u64,
}

impl<'a> Record<'a> {
    /// `unquoted` is used only for a cell with quotes in it.
    #[inline]
    pub fn get<'b>(&self, index: usize, unquoted: &'b mut String) -> &'b str
    where
        'a: 'b,
    {
        let Some(cell) = self.cells.get(index) else { return "" };
        let text = &self.text[cell.start..cell.end];
        if !cell.has_quotes_inside {
            return text;
        }
        *unquoted = text.replace("\"\"", "\"");
        unquoted
    }

    /// A cell with its quotes.
    pub fn raw(&self, index: usize) -> &'a str {
        let quote = |cell: &Cell| usize::from(cell.is_quoted);
        self.cells.get(index).map_or("", |cell| &self.text[cell.start - quote(cell)..cell.end + quote(cell)])
    }

    #[inline]
    pub fn is_blank_from(&self, index: usize) -> bool {
        let is_blank = |cell: &Cell| self.text.as_bytes()[cell.start..cell.end].iter().all(u8::is_ascii_whitespace);
        self.cells.iter().skip(index).all(is_blank)
    }

    pub fn has_line_end(&self) -> bool {
        self.text.ends_with(['\n', '\r'])
    }
}

pub struct Records {
    text: TextReader,
    dialect: Dialect,
    cells: Vec<Cell>,
    /// The bytes and lines of the record last returned.
    last: (usize, u64),
}

enum Stop {
    NeedsMore,
    TooWide,
    Malformed(&'static str),
}

impl Records {
    pub fn new(text: TextReader, dialect: Dialect) -> Records {
        Records { text, dialect, cells: Vec::new(), last: (0, 0) }
    }

    #[inline]
    pub fn next(&mut self) -> Result<Option<Record<'_>>> {
        let (bytes, lines) = std::mem::take(&mut self.last);
        self.text.advance_lines(bytes, lines);
        loop {
            let rest = self.text.rest().as_bytes();
            if rest.is_empty() && self.text.is_last() {
                return Ok(None);
            }
            match split(rest, self.text.is_last(), self.dialect, &mut self.cells) {
                Ok(last) => {
                    self.last = last;
                    return Ok(Some(Record {
                        text: &self.text.rest()[..last.0],
                        cells: &self.cells,
                        line: self.text.line(),
                    }));
                }
                Err(Stop::NeedsMore) => self.text.fill()?,
                Err(Stop::TooWide) => return Err(too_many_columns().at(self.text.place(0))),
                Err(Stop::Malformed(cause)) => {
                    return Err(Error::data(cause)
                        .with_cure("check that the file is whole; inside quotes, a quote is written twice")
                        .at(format_args!("line {}, column {}", self.text.line(), self.cells.len() + 1)));
                }
            }
        }
    }
}

/// Finds the cells of the first record. Returns its length in bytes and in lines.
#[inline]
fn split(bytes: &[u8], is_last: bool, dialect: Dialect, cells: &mut Vec<Cell>) -> Result<(usize, u64), Stop> {
    cells.clear();
    let (mut at, mut lines) = (0, 1);
    loop {
        if bytes.get(at) == Some(&b'"') {
            let (cell, end) = quoted(bytes, at + 1, is_last)?;
            lines += memchr::memchr_iter(b'\n', &bytes[cell.start..cell.end]).count() as u64;
            if bytes.get(end).is_some_and(|byte| ![dialect.delimiter, b'\n', b'\r'].contains(byte)) {
                return Err(Stop::Malformed("text follows the quote that ends the cell"));
            }
            cells.push(cell);
            at = end;
        } else {
            let end = cell_end(bytes, at, dialect.delimiter);
            cells.push(Cell { start: at, end, is_quoted: false, has_quotes_inside: false });
            at = end;
        }
        match &bytes[at..] {
            [first, rest @ ..] if *first == dialect.delimiter => {
                at += 1 + usize::from(dialect.is_spaced && rest.first() == Some(&b' '));
                if cells.len() > MAX_COLUMNS {
                    return Err(Stop::TooWide);
                }
            }
            [] | [b'\r'] if !is_last => return Err(Stop::NeedsMore),
            [] => return Ok((at, lines)),
            [b'\r', b'\n', ..] => return Ok((at + 2, lines)),
            _ => return Ok((at + 1, lines)),
        }
    }
}

/// The cell whose text starts at `start`, and where its closing quote and any spaces after it end.
fn quoted(bytes: &[u8], start: usize, is_last: bool) -> Result<(Cell, usize), Stop> {
    let mut at = start;
    loop {
        let stop = if is_last { Stop::Malformed("a quote is never closed") } else { Stop::NeedsMore };
        let end = at + memchr::memchr(b'"', &bytes[at..]).ok_or(stop)?;
        if bytes.get(end + 1) != Some(&b'"') {
            let spaces = bytes[end + 1..].iter().take_while(|&&byte| byte == b' ').count();
            return Ok((Cell { start, end, is_quoted: true, has_quotes_inside: at > start }, end + 1 + spaces));
        }
        at = end + 2;
    }
}

/// Looks at eight bytes at a time: most cells are too short to repay a call to `memchr`.
#[inline]
fn cell_end(bytes: &[u8], mut at: usize, delimiter: u8) -> usize {
    const ONES: u64 = u64::MAX / 255;
    while let Some(word) = bytes[at..].first_chunk().copied().map(u64::from_le_bytes) {
        let marks = |byte: u8| {
            let differences = word ^ (ONES * u64::from(byte));
            differences.wrapping_sub(ONES) & !differences & (ONES << 7)
        };
        let found = marks(delimiter) | marks(b'\n') | marks(b'\r');
        if found != 0 {
            return at + found.trailing_zeros() as usize / 8;
        }
        at += 8;
    }
    at + bytes[at..].iter().take_while(|byte| ![delimiter, b'\n', b'\r'].contains(byte)).count()
}
