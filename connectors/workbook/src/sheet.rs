//! Rewrites cells in a sheet's XML.

use std::collections::{BTreeMap, HashSet};
use std::fmt::Write;

use datumsync_connector::{Error, Result};
use quick_xml::escape::escape;

use crate::edits::{Content, Edits};
use crate::xml::{self, Element};

/// Indexes into the workbook's table of shared texts.
#[derive(Default)]
pub struct SharedTexts {
    pub replaced: HashSet<usize>,
    pub used: HashSet<usize>,
}

/// The column of `BC12`, counted from 0.
fn column_of(reference: &str) -> Option<usize> {
    let letters = reference.bytes().take_while(u8::is_ascii_alphabetic).take(4);
    letters.fold(0, |number, letter| 26 * number + usize::from(letter.to_ascii_uppercase() - b'@')).checked_sub(1)
}

fn push_letters(column: usize, out: &mut String) {
    (column / 26).checked_sub(1).into_iter().for_each(|earlier| push_letters(earlier, out));
    out.push(char::from(b'A' + (column % 26) as u8));
}

/// Text is written in its cell, where it can never be taken for a formula.
fn push_cell(prefix: &str, (row, column): (u64, usize), style: Option<&str>, content: &Content, out: &mut String) {
    out.extend(["<", prefix, "c r=\""]);
    push_letters(column, out);
    let _never_fails = write!(out, "{row}\"");
    if let Some(style) = style.filter(|style| style.parse::<u32>().is_ok()) {
        out.extend([" s=\"", style, "\""]);
    }
    let _never_fails = match content {
        Content::Blank => out.write_str("/>"),
        Content::Number(number) => write!(out, "><{prefix}v>{number:?}</{prefix}v></{prefix}c>"),
        Content::Text(text) => write!(
            out,
            " t=\"inlineStr\"><{prefix}is><{prefix}t xml:space=\"preserve\">{}</{prefix}t></{prefix}is></{prefix}c>",
            escape(text.as_str())
        ),
    };
}

pub struct Patch<'a> {
    pub edits: Edits,
    pub texts: &'a mut SharedTexts,
    /// A formula's saved value may repeat a source coordinate.
    pub clears_results: bool,
}

impl Patch<'_> {
    /// Gives the new XML to `send`, piece by piece.
    pub fn apply(&mut self, sheet: &str, send: impl Fn(String)) -> Result<()> {
        const PIECE_BYTES: usize = 64 << 10;
        let (mut number, mut piece) = (0_u64, String::new());
        let is_widened = self.edits.values().next().is_some_and(|headings| !headings.is_empty());
        xml::push_rewritten(sheet, &["row", "dimension"], &mut piece, |element, out| {
            if element.is("dimension") {
                out.push_str(if is_widened { "" } else { element.whole });
                return Ok(());
            }
            number = element.attribute("r").and_then(|own| own.parse().ok()).unwrap_or(number.saturating_add(1));
            let edits = self.edits.remove(&number).unwrap_or_default();
            element.push_start(&["spans"], "", out);
            self.push_cells(element, number, edits, out)?;
            element.push_end(out);
            if out.len() >= PIECE_BYTES {
                send(std::mem::replace(out, String::with_capacity(2 * PIECE_BYTES)));
            }
            Ok(())
        })?;
        send(piece);
        Ok(())
    }

    fn push_cells(
        &mut self,
        row: Element,
        number: u64,
        mut edits: BTreeMap<usize, Content>,
        out: &mut String,
    ) -> Result<()> {
        let (mut next, edited) = (0, edits.keys().copied().collect::<Vec<_>>());
        xml::push_rewritten(row.inside, &["c"], out, |cell, out| {
            let column = cell.attribute("r").and_then(column_of).unwrap_or(next);
            next = column + 1;
            while let Some(earlier) = edits.first_entry().filter(|entry| *entry.key() < column) {
                push_cell(row.prefix(), (number, *earlier.key()), None, &earlier.remove(), out);
            }
            let (mut text, mut has_formula, mut is_shared_beyond) = (None, false, false);
            if cell.attribute("t") == Some("s") {
                xml::each(cell.inside, "v", |value| text = value.inside.trim().parse::<usize>().ok())?;
            } else if cell.inside.contains('f') {
                xml::each(cell.inside, "f", |formula| {
                    let mut ends =
                        formula.attribute("ref").into_iter().flat_map(|range| range.split(':')).filter_map(column_of);
                    (has_formula, is_shared_beyond) = (true, ends.any(|end| !edited.contains(&end)));
                })?;
            }
            match edits.remove(&column) {
                Some(_) if is_shared_beyond => {
                    let mut letters = String::new();
                    push_letters(column, &mut letters);
                    return Err(Error::data(format!("cell {letters}{number} shares its formula with other columns"))
                        .with_cure("paste the coordinates as values"));
                }
                Some(content) => {
                    self.texts.replaced.extend(text);
                    push_cell(row.prefix(), (number, column), cell.attribute("s"), &content, out);
                }
                None if has_formula && self.clears_results => {
                    cell.respell(&["t"], "", &xml::rewrite(cell.inside, &["v"], |_, _| Ok(()))?, out);
                }
                None => {
                    self.texts.used.extend(text);
                    out.push_str(cell.whole);
                }
            }
            Ok(())
        })?;
        edits.iter().for_each(|(&column, content)| push_cell(row.prefix(), (number, column), None, content, out));
        Ok(())
    }
}
