//! Excel to Excel. The copy is the original workbook with the cells that changed rewritten, so its other sheets,
//! titles, formats and formulas stay.
//!
//! [`Sheets`] marks a source's tables with their workbook, and [`KeptWorkbook`] writes such tables.

mod edits;
#[doc(hidden)]
pub mod fuzz;
mod original;
mod package;
mod passed;
mod sheet;
mod source;
mod xml;

use std::path::{Path, PathBuf};

use datumsync_connector::{Batch, Error, Fault, Limitation, Result, Table};
use datumsync_files::{Format, FormatInfo, Options, Output, Reader, Writer, format_named};
use serde::{Deserialize, Serialize};

use edits::{Edits, SheetEditor};
pub use source::Sheets;

const FAMILY: &str = "workbook";

/// Where a table came from.
#[derive(Serialize, Deserialize)]
struct Origin {
    path: PathBuf,
    sheet: String,
    header_row: Option<u64>,
    ticket: u64,
    /// Whether the workbook may have sheets that no note speaks of.
    has_unnamed_sheets: bool,
}

fn origin(table: &Table) -> Result<Origin> {
    let native = table.native.as_ref().filter(|native| native.family == FAMILY);
    let origin = native.and_then(|native| serde_json::from_value(native.definition.clone()).ok());
    origin.ok_or_else(|| Error::system("the table is not a sheet of the workbook"))
}

fn plain_format() -> Result<&'static dyn Format> {
    format_named("xlsx").ok_or_else(|| Error::system("this build cannot read workbooks"))
}

fn unreadable(cause: impl std::fmt::Display) -> Error {
    Error::data(format!("the source workbook cannot be copied: {cause}")).with_cure("save it again as .xlsx")
}

pub struct KeptWorkbook;

impl Format for KeptWorkbook {
    fn info(&self) -> FormatInfo {
        FormatInfo {
            name: "xlsx",
            title: "Excel",
            extensions: &["xlsx"],
            reads: true,
            writes: true,
            holds_many_tables: true,
        }
    }

    fn open(&self, path: &Path, options: &Options) -> Result<Box<dyn Reader>> {
        plain_format()?.open(path, options)
    }

    fn limitations(&self, table: &Table, _options: &Options) -> Result<Vec<Limitation>> {
        let note = || Limitation {
            text: "the sheets that are not converted are copied as they are".to_owned(),
            loses_data: false,
        };
        Ok(origin(table)?.has_unnamed_sheets.then(note).into_iter().collect())
    }

    fn create(&self, output: &Output, table: &Table, _options: &Options) -> Result<Box<dyn Writer>> {
        // The engine withholds a table's metadata when the parameters are secret.
        let is_secret = table.native.as_ref().is_some_and(|native| native.metadata.is_null());
        let (original, editor) = (origin(table)?.path, SheetEditor::open(table)?);
        Ok(Box::new(Patcher {
            original,
            output: output.clone(),
            is_secret,
            editor,
            done: Vec::new(),
            changed: Vec::new(),
        }))
    }
}

struct Patcher {
    original: PathBuf,
    output: Output,
    is_secret: bool,
    editor: SheetEditor,
    done: Vec<(String, Edits)>,
    /// The headings of the columns that have changed.
    changed: Vec<String>,
}

impl Writer for Patcher {
    fn write(&mut self, batch: &Batch) -> Result<Vec<Fault>> {
        self.editor.take(batch)
    }

    fn next_table(&mut self, table: &Table) -> Result<()> {
        self.changed.extend(self.editor.changed_headings());
        self.done.push(std::mem::replace(&mut self.editor, SheetEditor::open(table)?).finish());
        Ok(())
    }

    fn finish(mut self: Box<Self>) -> Result<()> {
        self.changed.extend(self.editor.changed_headings());
        self.done.push(self.editor.finish());
        passed::refuse_coordinates(&self.original, &self.done, &self.changed)?;
        package::copy(&self.original, &self.output, self.done, self.is_secret)
    }
}
