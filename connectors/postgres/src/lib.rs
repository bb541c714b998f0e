//! PostgreSQL, with or without PostGIS, as a source and as a target.
//!
//! `client` speaks the protocol, `catalog` describes tables, and `codec` and `layout` carry their rows. `source` and
//! `target` build on those, and `capture` finds the changed keys, by trigger or in the log. `script` and `query`
//! run the user's own SQL.

mod capture;
mod catalog;
mod client;
mod codec;
#[doc(hidden)]
pub mod fuzz;
mod layout;
mod query;
mod script;
mod session;
mod source;
mod sql;
mod target;

pub use capture::{Deploy, Recording};
pub use client::redact;
pub use script::PostgresClient;
pub use session::Connection;
pub use source::PostgresSource;
pub use target::PostgresTarget;

/// Holds every object of ours, in a source and in a target.
const OWN_SCHEMA: &str = "datumsync";

/// The first half of each of our advisory locks.
const LOCK_CLASS: i32 = i32::from_be_bytes(*b"dsyn");

/// Refuses what a newer version stored. `label` ends in the number of its format.
fn check_format(label: Option<&str>, format: u32, what: &str) -> datumsync_connector::Result<()> {
    let found = label.and_then(|label| label.rsplit(' ').next()?.parse().ok());
    found.map_or(Ok(()), |found| datumsync_connector::check_format(found, format, what))
}
