//! A whole rewrite that needs no geodesy, for `crates/fuzz` and the tests of damage.

use std::io::Cursor;

use datumsync_error::Result;

use crate::{Settings, rewrite};

/// A quarter turn, which floating point does exactly.
pub fn turn(drawing: &[u8], is_secret: bool) -> Result<Vec<u8>> {
    let settings = Settings {
        transform: &|east, north, _| {
            east.iter_mut().zip(north).for_each(|(east, north)| (*east, *north) = (-*north, *east));
            Ok(Vec::new())
        },
        metres_per_source_unit: 1.0,
        metres_per_target_unit: 1.0,
        is_secret,
        skips_faults: is_secret,
        progress: &|_| Ok(()),
    };
    let mut output = Vec::new();
    rewrite(Cursor::new(drawing), &mut output, &settings).map(|_| output)
}
