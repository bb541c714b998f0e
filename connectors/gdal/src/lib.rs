//! Any vector format that GDAL reads, as a source, and File Geodatabase as a target.
//!
//! GDAL is loaded on first use rather than linked: linking costs every run its start-up, whatever the run reads,
//! and ties the program to one GDAL version. `DATUMSYNC_GDAL` names the library if it is not in the usual places.

mod cell;
mod driver;
mod early_dates;
mod ffi;
mod files;
mod format;
mod geodatabase;
mod geometry;
mod gml_text;
mod layout;
mod scan;
mod shapefile;
mod skipped;
mod snapshot;
mod source;
mod text;
mod write;

pub use format::formats;
pub use source::GdalSource;

/// The loader and its error handling, for crates that call other parts of GDAL.
pub mod library {
    pub use libloading::{Error as Unbound, Library};

    pub use crate::ffi::{Gdal, Handle, List, Scope, Text, bytes, c_string, list, slice, string};
    pub use crate::functions;
}
