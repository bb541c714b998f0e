//! Reads files that GDAL's own tools wrote.
#![allow(clippy::unwrap_used)]

mod damage;
mod encodings;
mod geometries;
mod samples;
mod support;
mod values;
