//! What the connectors to database servers do alike: [`Url`], [`tls`], and the netting of changes in [`journal`].
//!
//! The rest is for databases whose DDL commits by itself and whose transactions have no usable ids. A connector
//! supplies a [`Session`]. With [`capture::SourceSession`] it gets the subscriber registry, stamped windows, and the
//! refetching of keys. With [`target::TargetSession`] it gets a whole target.
//!
//! The SQL written here is valid in MySQL 8, MariaDB 10.5 and Oracle 11.2: names have at most 30 bytes, nothing uses
//! `LIMIT`, and no empty text or bytes are stored.

pub mod capture;
pub mod exact;
pub mod journal;
mod session;
pub mod target;
pub mod tls;
mod url;

use std::hash::{BuildHasher, RandomState};

use sha2::{Digest, Sha256};

pub use session::{Link, OwnTable, OwnType, RowSink, Session, Syntax};
pub use url::{Connection, Url};

/// Starts the name of every table and trigger of ours.
pub const OWN_PREFIX: &str = "datumsync_";

/// The most keys or ids that a session is given at once.
pub const KEYS_PER_CALL: usize = 4096;

/// Sixteen hexadecimal digits that stand for a text. They are stored, so they never change.
pub fn digest(text: &str) -> String {
    hex::encode(&Sha256::digest(text)[..8])
}

/// Sixteen hexadecimal digits that no other run draws.
pub fn token() -> String {
    format!("{:016x}", RandomState::new().hash_one(std::time::SystemTime::now()))
}

/// Items with commas between them.
pub fn list(items: impl IntoIterator<Item = impl ToString>) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(", ")
}
