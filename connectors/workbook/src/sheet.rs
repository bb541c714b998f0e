//! Rewrites cells in a sheet's XML.

use std::collections::{BTreeMap, HashSet};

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

fn letters_of(column: usize) -> String {
    (column / 26).checked_sub(1).map(letters_of).unwrap_or_default()
        + &char::from(b'A' + (column % 26) as u8).to_string()
}

/// Text is written in its cell, where it can never be taken for a formula.
fn push_cell(prefix: &str, (row, column): (u64, usize), style: Option<&str>, content: &Content, out: &mut String) {
    let style =
        style.and_then(|style| style.parse::<u32>().ok()).map(|style| format!(" s=\"{style}\"")).unwrap_or_default();
    out.push_str(&format!("<{prefix}c r=\"{}{row}\"{style}", letters_of(column)));
    out.push_str(&match content {
        Content::Blank => "/>".to_owned(),
        Content::Number(number) => format!("><{prefix}v>{number:?}</{prefix}v></{prefix}c>"),
        Content::Text(text) => format!(
            " t=\"inlineStr\"><{prefix}is><{prefix}t xml:space=\"preserve\">{}</{prefix}t></{prefix}is></{prefix}c>",
            escape(text.as_str())
        ),
    });
}

pub struct Patch<'a> {
    pub edits: Edits,
    pub texts: &'a mut SharedTexts,
    /// A formula's saved value may repeat a source coordinate.
    pub clears_results: bool,
}

impl Patch<'_> {
    pub fn apply(&mut self, sheet: &str) -> Result<String> {
        let mut number = 0;
        let is_widened = self.edits.values().next().is_some_and(|headings| !headings.is_empty());
        xml::rewrite(sheet, &["row", "dimension"], &mut |element, out| {
            if element.is("dimension") {
                out.push_str(if is_widened { "" } else { element.whole });
                return Ok(());
            }
            number = element.attribute("r").and_then(|own| own.parse().ok()).unwrap_or(number + 1);
            let edits = self.edits.remove(&number).unwrap_or_default();
            element.respell(&["spans"], "", &self.row(element, number, edits)?, out);
            Ok(())
        })
    }

    fn row(&mut self, row: Element, number: u64, mut edits: BTreeMap<usize, Content>) -> Result<String> {
        let (mut next, edited) = (0, edits.keys().copied().collect::<Vec<_>>());
        let mut cells = xml::rewrite(row.inside, &["c"], &mut |cell, out| {
            let column = cell.attribute("r").and_then(column_of).unwrap_or(next);
            next = column + 1;
            while let Some(earlier) = edits.first_entry().filter(|entry| *entry.key() < column) {
                push_cell(row.prefix(), (number, *earlier.key()), None, &earlier.remove(), out);
            }
            let (mut text, mut has_formula, mut is_shared_beyond) = (None, false, false);
            if cell.attribute("t") == Some("s") {
                xml::each(cell.inside, "v", |value| text = value.inside.trim().parse::<usize>().ok())?;
            } else if cell.inside.contains("f>") || cell.inside.contains("f ") {
                xml::each(cell.inside, "f", |formula| {
                    let mut ends =
                        formula.attribute("ref").into_iter().flat_map(|range| range.split(':')).filter_map(column_of);
                    (has_formula, is_shared_beyond) = (true, ends.any(|end| !edited.contains(&end)));
                })?;
            }
            match edits.remove(&column) {
                Some(_) if is_shared_beyond => {
                    return Err(Error::data(format!(
                        "cell {}{number} shares its formula with other columns",
                        letters_of(column)
                    ))
                    .with_cure("paste the coordinates as values"));
                }
                Some(content) => {
                    self.texts.replaced.extend(text);
                    push_cell(row.prefix(), (number, column), cell.attribute("s"), &content, out);
                }
                None if has_formula && self.clears_results => {
                    cell.respell(&["t"], "", &xml::rewrite(cell.inside, &["v"], &mut |_, _| Ok(()))?, out);
                }
                None => {
                    self.texts.used.extend(text);
                    out.push_str(cell.whole);
                }
            }
            Ok(())
        })?;
        edits
            .iter()
            .for_each(|(&column, content)| push_cell(row.prefix(), (number, column), None, content, &mut cells));
        Ok(cells)
    }
}
