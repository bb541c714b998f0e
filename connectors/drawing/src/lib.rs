//! A DXF drawing as a table.
//!
//! Each `entity` is read as the items of a `figure`. Those of `blocks` are kept; those of model space are placed in the
//! world, traced as an `outline` and set aside in the `table`, whose columns are known only at the end.

mod blocks;
mod cells;
mod entity;
mod figure;
mod outline;
pub mod prj;
mod read;
mod secrecy;
mod spline;
mod table;
mod text;

use std::path::Path;

use datumsync_connector::{Limitation, Result, Table};
use datumsync_files::{Format, FormatInfo, Options, Output, Reader, Writer, dxf};

/// What becomes of the coordinates that are read.
#[derive(Clone, Copy, PartialEq)]
pub enum Fate {
    Copied,
    /// Paper space is then left out, since its coordinates are those of a sheet.
    Transformed,
    /// So are the angles of texts, which would tell the rotation. A row that states source coordinates is faulty.
    TransformedInSecret,
}

pub struct Drawing {
    fate: Fate,
    /// Otherwise circular arcs become chords, as other curves do.
    keeps_arcs: bool,
}

impl Drawing {
    pub const fn of(fate: Fate, keeps_arcs: bool) -> &'static Drawing {
        const fn both(fate: Fate) -> [Drawing; 2] {
            [Drawing { fate, keeps_arcs: false }, Drawing { fate, keeps_arcs: true }]
        }
        static ALL: [[Drawing; 2]; 3] = [both(Fate::Copied), both(Fate::Transformed), both(Fate::TransformedInSecret)];
        &ALL[fate as usize][keeps_arcs as usize]
    }
}

impl Format for Drawing {
    fn info(&self) -> FormatInfo {
        let extensions = &["dxf"];
        FormatInfo { name: "dxf", title: "DXF", extensions, reads: true, writes: true, holds_many_tables: true }
    }

    fn open(&self, path: &Path, options: &Options) -> Result<Box<dyn Reader>> {
        Ok(Box::new(read::read(path, options, self)?))
    }

    fn limitations(&self, table: &Table, _options: &Options) -> Result<Vec<Limitation>> {
        Ok(dxf::limitations(table))
    }

    fn create(&self, output: &Output, table: &Table, options: &Options) -> Result<Box<dyn Writer>> {
        dxf::create(output, table, options)
    }
}
