//! A surveyor's paperwork: control-point tables as people save them, and the report on a fit.

mod report;
mod table;

pub use report::{Language, Report, Secrets};
pub use table::{Axes, Reading, read_document};
