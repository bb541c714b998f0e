//! Tests the `datumsync` program from outside, as its users meet it.
//!
//! A connector implements [`Database`] with its store's own client, and names the pairs it takes part in with
//! [`conformance!`]. What a target should hold is worked out here, with none of the product's code.

#![allow(clippy::unwrap_used, reason = "a panic is how a test fails")]

pub mod conformance;
mod database;
mod geopackage;
mod history;
mod program;
mod rig;

pub use database::{Cell, Database, Factory, Row, point, square};
pub use geopackage::GeoPackage;
pub use history::History;
pub use program::{Program, Ran, Running, eventually, python, sample};
pub use rig::{Pairing, Rig, TABLES, counts, figures};
