//! A DXF drawing as a table.
//!
//! Each `entity` is read as the items of a `figure`. Those of `blocks` are kept; those of model space are placed in the
//! world, traced as an `outline` and set aside in the `table`, whose columns are known only at the end.

mod blocks;
mod cells;
mod entity;
mod figure;
mod outline;
mod read;
mod spline;
mod table;
mod text;

use std::path::Path;

use datumsync_connector::{Limitation, Result, Table};
use datumsync_files::{Format, FormatInfo, Options, Output, Reader, Writer, dxf};

pub struct Drawing {
    /// Otherwise circular arcs become chords, as other curves do.
    keeps_arcs: bool,
    /// Its coordinates are those of a sheet, which no transformation may move.
    keeps_paper_space: bool,
}

impl Drawing {
    pub const fn keeping(arcs: bool, paper_space: bool) -> &'static Drawing {
        match (arcs, paper_space) {
            (true, true) => &Drawing { keeps_arcs: true, keeps_paper_space: true },
            (true, false) => &Drawing { keeps_arcs: true, keeps_paper_space: false },
            (false, true) => &Drawing { keeps_arcs: false, keeps_paper_space: true },
            (false, false) => &Drawing { keeps_arcs: false, keeps_paper_space: false },
        }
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
