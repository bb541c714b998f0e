//! A PROJ pipeline that several threads can run at once.

use std::sync::{Mutex, PoisonError};

use zeroize::Zeroizing;

use super::context::Context;
use super::ffi;
use crate::chain::{Direction, Point, each};

/// Takes and gives angles in degrees, also where the definition works in radians.
pub(crate) struct Pipeline {
    definition: Zeroizing<String>,
    /// PROJ's objects are not thread-safe, so each caller borrows one of its own.
    idle: Mutex<Vec<Instance>>,
}

struct Instance {
    operation: *mut ffi::Object,
    _context: Context,
}

// SAFETY: the operation moves together with the only context that it refers to.
unsafe impl Send for Instance {}

impl Pipeline {
    /// `None` if PROJ refuses the definition or cannot open one of its files.
    pub fn new(definition: &str) -> Option<Pipeline> {
        let first = Instance::new(definition)?;
        Some(Pipeline { definition: Zeroizing::new(definition.to_owned()), idle: Mutex::new(vec![first]) })
    }

    pub fn definition(&self) -> &str {
        &self.definition
    }

    /// False for the projections whose rounding or iteration in PROJ jitters by micrometres, which no polynomial follows.
    pub fn is_smooth(&self) -> bool {
        // The inverse stereographic stops iterating early in narrow bands beside the equator, which a tile's checks miss.
        const JITTERY: [&str; 9] = ["poly", "cass", "stere", "ups", "loxim", "vandg", "tpeqd", "peirce_q", "adams_ws2"];
        !self.definition.split(' ').filter_map(|word| word.strip_prefix("+proj=")).any(|name| JITTERY.contains(&name))
    }

    pub fn run(&self, direction: Direction, points: &mut [Point]) {
        let idle = || self.idle.lock().unwrap_or_else(PoisonError::into_inner);
        let borrowed = idle().pop();
        match borrowed.or_else(|| Instance::new(&self.definition)) {
            Some(instance) => {
                instance.run(direction, points);
                idle().push(instance);
            }
            None => each(points, |_| Err("PROJ can no longer open the operation's files")),
        }
    }
}

impl Instance {
    fn new(definition: &str) -> Option<Instance> {
        let context = Context::new();
        let operation = context.create_raw(definition);
        (!operation.is_null()).then(|| Instance { operation, _context: context })
    }

    fn run(&self, direction: Direction, points: &mut [Point]) {
        let direction = if direction == Direction::Forward { 1 } else { -1 };
        let per_degree = |in_radians| if in_radians != 0 { 1f64.to_radians() } else { 1.0 };
        // SAFETY: the operation is live, and this thread alone holds it.
        let (input, output) = unsafe {
            let input = ffi::proj_angular_input(self.operation, direction);
            (per_degree(input), per_degree(ffi::proj_angular_output(self.operation, direction)))
        };
        each(points, |[east, north, height]| {
            // An infinite time tells PROJ that the point has no epoch.
            let coordinate = ffi::Coordinate([east * input, north * input, height, f64::INFINITY]);
            // SAFETY: as above.
            let (ffi::Coordinate([east, north, height, _]), error) = unsafe {
                ffi::proj_errno_reset(self.operation);
                (ffi::proj_trans(self.operation, direction, coordinate), ffi::proj_errno(self.operation))
            };
            match error {
                _ if east.is_finite() && north.is_finite() => Ok([east / output, north / output, height]),
                ffi::ERR_OUTSIDE_GRID | ffi::ERR_GRID_AT_NODATA => {
                    Err("the point lies outside the grid file's coverage")
                }
                _ => Err("the point lies outside the area that the projection or operation covers"),
            }
        });
    }
}

impl Drop for Instance {
    fn drop(&mut self) {
        // SAFETY: the operation is ours, and its context is dropped after it.
        unsafe { ffi::proj_destroy(self.operation) };
    }
}
