//! Secret parameters, from the command line to the target.
#![cfg(target_os = "linux")]
#![allow(clippy::unwrap_used, reason = "a panic is how a test fails")]

mod leaks;
mod office;
mod output;
mod providers;
mod token;
mod trace;
