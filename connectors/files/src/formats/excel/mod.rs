//! Excel workbooks as tables of values: a sheet is a table.

mod cells;
mod package;
mod read;
mod spool;
mod write;

use std::path::Path;

use datumsync_connector::{Error, Limitation, Result, Table};

use crate::{Format, FormatInfo, Options, Output, Reader, Writer};

#[derive(Clone, Copy, PartialEq)]
pub enum Excel {
    Xlsx,
    Xls,
}

impl Format for Excel {
    fn info(&self) -> FormatInfo {
        let (name, title, extensions): (_, _, &[&str]) = match self {
            Excel::Xlsx => ("xlsx", "Excel", &["xlsx"]),
            Excel::Xls => ("xls", "Excel 97-2003 and macro-enabled Excel", &["xls", "xlsm"]),
        };
        FormatInfo { name, title, extensions, reads: true, writes: *self == Excel::Xlsx, holds_many_tables: true }
    }

    fn open(&self, path: &Path, options: &Options) -> Result<Box<dyn Reader>> {
        Ok(Box::new(read::ExcelReader::open(path, options)?))
    }

    fn limitations(&self, table: &Table, _options: &Options) -> Result<Vec<Limitation>> {
        Ok(write::limitations(table))
    }

    fn create(&self, output: &Output, table: &Table, _options: &Options) -> Result<Box<dyn Writer>> {
        match self {
            Excel::Xlsx => Ok(Box::new(write::ExcelWriter::create(output, table)?)),
            Excel::Xls => Err(Error::usage("only .xlsx workbooks are written").with_cure("end the name in .xlsx")),
        }
    }
}
