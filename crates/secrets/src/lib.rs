//! Secret parameters from a command, a sealed vault or a hardware token, held in memory only.
//!
//! A [`Provider`] says where the parameters are, and [`Provider::fetch`] asks for them. A program that holds secrets
//! installs [`WipingAllocator`], and derives things from them inside [`confine`].

mod audit;
mod memory;
mod provider;
mod release;
mod secret;
pub mod vault;

pub use memory::{WipingAllocator, confine, confine_by_depth};
pub use provider::{Asker, Command, Pin, Provider, Timeout, Token, TokenProvider, VaultProvider};
pub use release::{Limits, Release};
pub use secret::Secret;

/// Parameters in a newer format are unusable ones, with their exit code.
fn check_format(found: u32, known: u32, what: &str) -> datumsync_error::Result<()> {
    datumsync_error::check_format(found, known, what)
        .map_err(|error| error.with_kind(datumsync_error::Kind::Parameters))
}
