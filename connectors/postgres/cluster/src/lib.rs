//! Throw-away PostgreSQL servers on loopback, reached through `psql` and so with none of the product's code.

#![allow(clippy::unwrap_used, reason = "a panic is how a test fails")]

mod cluster;
mod database;

pub use cluster::Cluster;
pub use database::{Postgres, Transaction};
