//! Any vector format that GDAL reads, as a source.
//!
//! GDAL is loaded on first use rather than linked: linking costs every run its start-up, whatever the run reads,
//! and ties the program to one GDAL version. `DATUMSYNC_GDAL` names the library if it is not in the usual places.

mod cell;
mod driver;
mod ffi;
mod files;
mod geometry;
mod layout;
mod scan;
mod shapefile;
mod skipped;
mod snapshot;
mod source;
mod text;

pub use source::GdalSource;

pub fn formats() -> &'static [&'static dyn datumsync_files::Format] {
    &[]
}
