//! The program's main job, from outside: between GeoPackages, and judged by GDAL, PROJ and geodiff.

#![allow(clippy::unwrap_used, reason = "a panic is how a test fails")]

mod columns;
mod commands;
mod conformance;
mod faults;
mod oracles;
mod watermark;

use datumsync_testkit::{GeoPackage, Pairing, Program};

const BINARY: &str = env!("CARGO_BIN_EXE_datumsync");

fn program() -> Program {
    Program::new(BINARY)
}

fn by(capture: &'static str) -> Pairing {
    Pairing { binary: BINARY, source: GeoPackage::boxed, target: GeoPackage::boxed, capture }
}
