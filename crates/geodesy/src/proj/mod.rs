//! The boundary with the PROJ library. Nothing outside this module sees a C pointer.
#![allow(unsafe_code)]

mod context;
mod ffi;
mod object;
mod pipeline;

pub(crate) use context::with_database;
pub(crate) use object::{Class, Object, Place};
pub(crate) use pipeline::Pipeline;
