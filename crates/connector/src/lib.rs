//! The vocabulary that the engine and the connectors share.
//!
//! A connector implements [`Source`], [`Target`] or both, and [`Capture`] if its store can record changes. Each
//! trait states what the engine may count on; the conformance suite holds every connector to it.

mod arc;
mod batch;
mod capture;
mod client;
mod identity;
mod key;
mod schema;
pub mod spelling;
mod spool;
mod store;
mod value;
pub mod wkb;

pub use arc::Arc;
pub use batch::{Batch, BatchBuilder, Cells, Fault, Op, Places};
pub use capture::{
    Capture, CaptureStatus, Change, PendingChange, Position, Subscriber, Subscription, TableChanges, Window,
};
pub use client::{Argument, Dialect, Query, Results, SqlClient, Statement};
pub use datumsync_error::{At, Error, Kind, Result, check_format, suggest};
pub use identity::{file_identity, real_path};
pub use key::Key;
pub use schema::{Bound, Column, ColumnType, Crs, GeometryColumn, Native, OpenRow, Presence, Since, Table};
pub use spool::{Spool, TEMPORARY_FILE};
pub use store::{
    Access, ItemSink, Limitation, Probe, Refusal, Sink, Source, State, Store, TableWriter, Target, WriteMode, Written,
};
pub use value::Value;
