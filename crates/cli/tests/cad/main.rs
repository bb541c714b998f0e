//! Drawings, made and judged by ezdxf.

#![allow(clippy::unwrap_used, reason = "a panic is how a test fails")]

mod entities;
mod faults;
mod pipelines;
mod secrets;
mod tables;

use datumsync_testkit::{Program, python};

const SIMILARITY: &str = r#"{"model": "similarity", "parameters":
    {"shift_east": -1386517.2938461, "shift_north": 730149.7183625, "rotation_arcsec": 108037.2649183, "scale_ppm": 61.8374926}}"#;

const PRELUDE: &str = "
from drawings import *
from judge import *
SIMILARITY = by_proj('+proj=helmert +x=-1386517.2938461 +y=730149.7183625 +theta=108037.2649183 +s=1.0000618374926')
";

fn program() -> Program {
    let program = Program::new(env!("CARGO_BIN_EXE_datumsync"));
    program.write("similarity.json", SIMILARITY);
    program.write("drawings.py", include_str!("drawings.py"));
    program.write("judge.py", include_str!("judge.py"));
    program
}

#[track_caller]
fn ezdxf(program: &Program, script: &str) -> String {
    python(program.folder(), &format!("{PRELUDE}\n{script}"))
}

/// A drawing of nothing but these groups, which are parted by spaces.
fn bare(entities: &str) -> String {
    format!("0 SECTION 2 ENTITIES {entities} 0 ENDSEC 0 EOF ").replace(' ', "\n")
}

fn circle(east: u32) -> String {
    bare(&format!("0 CIRCLE 10 {east}.5 20 2558000.5 40 2.0"))
}
