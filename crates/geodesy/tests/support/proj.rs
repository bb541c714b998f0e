//! PROJ called directly, as an oracle that shares no code with the crate under test.
#![allow(unsafe_code)]

use std::ffi::{CString, c_char, c_int, c_void};
use std::ptr::null_mut;

unsafe extern "C" {
    safe fn proj_context_create() -> *mut c_void;
    fn proj_context_destroy(context: *mut c_void) -> *mut c_void;
    fn proj_create(context: *mut c_void, definition: *const c_char) -> *mut c_void;
    fn proj_destroy(operation: *mut c_void) -> *mut c_void;
    fn proj_trans_generic(
        operation: *mut c_void,
        direction: c_int,
        x: *mut f64,
        x_stride: usize,
        x_count: usize,
        y: *mut f64,
        y_stride: usize,
        y_count: usize,
        z: *mut f64,
        z_stride: usize,
        z_count: usize,
        t: *mut f64,
        t_stride: usize,
        t_count: usize,
    ) -> usize;
}

pub struct Proj {
    context: *mut c_void,
    operation: *mut c_void,
}

impl Proj {
    /// `steps` are the operators of a pipeline, each without its `+step`.
    pub fn new(steps: &[&str]) -> Proj {
        let text = CString::new(format!("+proj=pipeline +step {}", steps.join(" +step "))).expect("no NUL");
        let context = proj_context_create();
        // SAFETY: the context is live and the text ends in NUL.
        let operation = unsafe { proj_create(context, text.as_ptr()) };
        assert!(!operation.is_null(), "PROJ refuses {text:?}");
        Proj { context, operation }
    }

    pub fn apply(&self, east: &mut [f64], north: &mut [f64], height: Option<&mut [f64]>) {
        let (z, z_count) = height.map_or((null_mut(), 0), |height| (height.as_mut_ptr(), height.len()));
        let (x, x_count, y, y_count) = (east.as_mut_ptr(), east.len(), north.as_mut_ptr(), north.len());
        // SAFETY: each pointer comes with its own length.
        unsafe { proj_trans_generic(self.operation, 1, x, 8, x_count, y, 8, y_count, z, 8, z_count, null_mut(), 0, 0) };
    }
}

impl Drop for Proj {
    fn drop(&mut self) {
        // SAFETY: both are ours, and the operation goes first.
        unsafe {
            proj_destroy(self.operation);
            proj_context_destroy(self.context);
        }
    }
}
