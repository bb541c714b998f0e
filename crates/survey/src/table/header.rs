//! Finds the header among the first rows, and which column holds what.

use datumsync_error::{Error, Result};

use super::cells::Row;
use super::heading::{Word, words};

/// How far down title rows may push the header.
const DEEPEST: usize = 50;

pub(super) struct Header {
    /// The index of the first row below it.
    pub end: usize,
    pub width: usize,
    pub name: Option<usize>,
    pub check: Option<usize>,
    pub purpose: Option<usize>,
    first_column: usize,
    headings: Vec<Heading>,
}

struct Heading {
    text: String,
    axis: Option<Word>,
    side: Option<Word>,
}

/// The columns of one side: east, north and height, or else X, Y and Z.
#[derive(Clone, Copy)]
pub(super) struct Side {
    pub first: usize,
    pub second: usize,
    pub third: Option<usize>,
    pub says_only_xy: bool,
}

fn first_of(words: &[Word], wanted: &[Word]) -> Option<Word> {
    wanted.iter().copied().find(|word| words.contains(word))
}

/// A heading such as `X (north)` counts by its plainer word.
fn axis_of(words: &[Word]) -> Option<Word> {
    use Word::*;
    first_of(words, &[East, North, Height, X, Y, Z]).filter(|_| !words.contains(&Error))
}

fn side_of(words: &[Word]) -> Option<Word> {
    first_of(words, &[Word::From, Word::To]).filter(|_| !(words.contains(&Word::From) && words.contains(&Word::To)))
}

impl Header {
    /// The first row that names four horizontal coordinates. Merged cells in the row above may say whose they are.
    pub fn find(rows: &[Row]) -> Option<Header> {
        let is_horizontal =
            |cell: &&String| matches!(axis_of(&words(cell)), Some(Word::East | Word::North | Word::X | Word::Y));
        let index = rows.iter().take(DEEPEST).position(|row| row.cells.iter().filter(is_horizontal).count() >= 4)?;
        let row = &rows[index];
        // A title fills one cell, and the upper half of a header at least two.
        let above =
            rows[..index].last().filter(|above| above.cells.iter().filter(|cell| !cell.is_empty()).count() >= 2);
        let width = row.cells.len().max(above.map_or(0, |above| above.cells.len()));
        let upper = |column| above.map_or("", |above| above.cell(column));
        let own = |column| if row.cell(column).is_empty() { upper(column) } else { row.cell(column) };
        let heading = |column: usize| {
            let group = words((0..=column).rev().map(upper).find(|text| !text.is_empty()).unwrap_or_default());
            let own = words(row.cell(column));
            let axis = axis_of(&own).filter(|_| !group.contains(&Word::Error));
            Heading { text: row.cell(column).to_owned(), axis, side: side_of(&own).or(side_of(&group)) }
        };
        let headings: Vec<Heading> = (0..width).map(heading).collect();
        let column = |wanted: Word, unless: &[Word]| {
            let says = |words: Vec<Word>| words.contains(&wanted) && first_of(&words, unless).is_none();
            (0..width).find(|&column| headings[column].axis.is_none() && says(words(own(column))))
        };
        Some(Header {
            end: index + 1,
            width,
            name: column(Word::Name, &[Word::Check, Word::Purpose, Word::Error]).or(column(Word::Number, &[])),
            check: column(Word::Check, &[]),
            purpose: column(Word::Purpose, &[]),
            first_column: row.first_column,
            headings,
        })
    }

    pub fn text(&self, column: usize) -> &str {
        &self.headings[column].text
    }

    /// The column for a message. A heading with a digit is not quoted, since it may be a point such as `x=1234.5`.
    pub fn label(&self, column: usize) -> String {
        match self.text(column) {
            text if text.is_empty() || text.contains(char::is_numeric) => {
                format!("column {}", self.first_column + column)
            }
            text => format!("column {text:?}"),
        }
    }

    /// The source's columns and the target's. Where the headings do not say which is which, the source comes first.
    pub fn sides(&self) -> Result<[Side; 2]> {
        let pair = |axes: [Word; 2]| self.source_and_target(&axes);
        let axis = |column: usize| self.headings[column].axis;
        let (firsts, seconds) = (pair([Word::East, Word::X])?, pair([Word::North, Word::Y])?);
        let thirds = pair([Word::Height, Word::Z])?;
        let side = |index: usize| {
            let (first, second) = firsts[index].zip(seconds[index])?;
            let says_only_xy = axis(first) == Some(Word::X);
            (says_only_xy == (axis(second) == Some(Word::Y))).then_some(Side {
                first,
                second,
                third: thirds[index],
                says_only_xy,
            })
        };
        side(0)
            .zip(side(1))
            .map(Into::into)
            .ok_or_else(|| unclear("the header does not name east and north for both sides"))
    }

    fn source_and_target(&self, axes: &[Word]) -> Result<[Option<usize>; 2]> {
        let columns = |side: Option<Word>| -> Vec<usize> {
            let fits =
                |heading: &Heading| heading.side == side && heading.axis.is_some_and(|axis| axes.contains(&axis));
            (0..self.width).filter(|&column| fits(&self.headings[column])).collect()
        };
        let (from, to, unmarked) = (columns(Some(Word::From)), columns(Some(Word::To)), columns(None));
        let is_settled = from.len() == 1 && to.len() == 1;
        if !is_settled && (from.len() > 1 || to.len() > 1 || from.len() + to.len() + unmarked.len() > 2) {
            let names: Vec<String> =
                [from, to, unmarked].concat().into_iter().map(|column| self.label(column)).collect();
            return Err(unclear(&format!(
                "it is unclear which of {} are the source's and the target's",
                names.join(", ")
            )));
        }
        let mut unmarked = unmarked.into_iter();
        Ok([from, to].map(|marked| marked.first().copied().or_else(|| unmarked.next())))
    }
}

pub(super) fn unclear(cause: &str) -> Error {
    Error::parameters(cause).with_cure(
        "head the columns name, from_east, from_north, to_east, to_north, with from_height, to_height and check if needed",
    )
}
