//! Sources and targets. No method has a default: a connector answers each one, if only by refusing.

use crate::{Batch, Capture, Fault, Key, Result, Table};
use std::time::Duration;

/// Takes what a connector reads. The connector stops at its first error and returns it.
pub type Sink<'a, T> = &'a mut dyn FnMut(T) -> Result<()>;

/// Takes an item of [`State`] and its value, lent for the call.
pub type ItemSink<'a> = &'a mut dyn FnMut((&[u8], &[u8])) -> Result<()>;

/// A place that holds tables. These calls are made between `begin` and its end, and all see one state.
pub trait Store: Send {
    /// What a table is physically part of, however its address was spelled. A target is refused if one of its
    /// tables has the identity of a source table, so a file gives the same answer for all its tables.
    fn identity(&mut self, table: &str) -> Result<String>;

    /// The table of that name, matched as the store itself would match it.
    fn describe(&mut self, table: &str) -> Result<Option<Table>>;

    /// Reads every row, in any order. `table` may list fewer columns than [`Store::describe`] did, in any order.
    /// An unreadable cell is a [`Fault`]; a scan that may have missed a row is an error.
    fn scan(&mut self, table: &Table, sink: Sink<Batch>) -> Result<()>;
}

/// A question that can be asked while the source is busy with a scan.
pub type Probe = Box<dyn Fn() -> bool + Send>;

pub trait Source: Store {
    /// Starts reading from one snapshot of all tables. It works also after a scan that its sink cut short.
    fn begin(&mut self) -> Result<()>;

    /// Releases the snapshot. A source that cannot hold one fails here if it changed while it was read.
    fn end(&mut self) -> Result<()>;

    /// The user's tables: not the format's, nor ours.
    fn tables(&mut self) -> Result<Vec<String>>;

    /// A sentence for each thing in the source that is not a table and so is not copied, such as a tile pyramid.
    fn left_behind(&mut self) -> Result<Vec<String>>;

    /// Where the snapshot keeps editors from committing, a way to ask whether one is waiting. From then on, rows
    /// are spilled rather than read at the target's pace.
    fn waiting_editors(&self) -> Option<Probe>;

    /// Returns true as soon as the source may differ from the last snapshot, or false after `timeout`.
    fn wait(&mut self, timeout: Duration) -> Result<bool>;

    /// The store's own record of changes, or an error that says why it has none.
    fn capture(&mut self) -> Result<&mut dyn Capture>;

    /// What the source has learned of how its data is written, such as a file's encoding. The engine sets it before
    /// `begin` to what the last window stored, or to null, and stores what it holds after `end`.
    fn habits(&mut self) -> Option<&mut serde_json::Value>;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    /// Creates and changes nothing. A target that does not exist yet reads as empty.
    Read,
    /// Excludes every other run that writes, so state read after `begin` is still current at `commit`.
    Write,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WriteMode {
    /// The table becomes this definition with these rows, whether or not it exists. No key is repeated, unless
    /// the source breaks its key, which must fail `finish`. Only a feed is given deletes. Without a key, the table gets one if it must.
    Replace,
    /// Rows of the existing table are changed by key. Columns that the definition lacks keep their values.
    Apply,
}

/// Something in a table that a target cannot hold as it is.
#[derive(Clone, Debug, PartialEq)]
pub struct Limitation {
    pub text: String,
    /// Whether data would be lost, which stops the run. Otherwise it is a note.
    pub loses_data: bool,
}

pub trait Target: Store {
    /// Starts the one transaction that holds a window's rows and state. Dropping the target rolls it back.
    fn begin(&mut self, access: Access) -> Result<()>;

    /// Makes everything since `begin` visible at once, and returns when it is on disk.
    fn commit(&mut self) -> Result<()>;

    /// Leaves the target as it was before `begin`, or absent if it was absent. Harmless outside a transaction.
    fn rollback(&mut self) -> Result<()>;

    fn state(&mut self) -> &mut dyn State;

    fn limitations(&mut self, table: &Table) -> Result<Vec<Limitation>>;

    /// Whether an existing table has no rows. Costs the same whatever its size.
    fn is_empty(&mut self, table: &str) -> Result<bool>;

    /// Reads the rows that have exactly these keys, in any order.
    fn fetch(&mut self, table: &Table, keys: &[Key], sink: Sink<Batch>) -> Result<()>;

    /// The rows as the store would give them back, if it respells values as Oracle turns '' into NULL. For comparing.
    fn as_stored(&mut self, table: &Table, batch: &Batch) -> Result<Option<Batch>>;

    /// Each key as the existing table would give it back, where the store spells a time or a decimal its own way.
    fn stored_keys(&mut self, table: &Table, keys: Vec<Key>) -> Result<Vec<Key>>;

    /// The rows that writing in this mode would refuse for their values alone. It changes nothing.
    fn unfit_rows(&mut self, table: &Table, mode: WriteMode, batch: &Batch) -> Result<Vec<Fault>>;

    /// Readies an existing table for this definition and loses nothing in doing so: adds and widens columns, and
    /// indexes the key. Refuses what it cannot do, such as a geometry column declared in another CRS.
    fn adapt(&mut self, table: &Table) -> Result<()>;

    fn write<'a>(&'a mut self, table: &'a Table, mode: WriteMode) -> Result<Box<dyn TableWriter + 'a>>;
}

/// Takes one table's share of a window. A key comes at most once, so order carries no meaning: two rows may swap
/// unique values, and a value may be taken before the delete that frees it.
pub trait TableWriter {
    /// Updates the row with each key, or inserts it. Returns the rows it refused, whose old versions stay.
    fn upsert(&mut self, batch: &Batch) -> Result<Vec<Fault>>;

    /// A key that the table lacks is no error.
    fn delete(&mut self, keys: &[Key]) -> Result<()>;

    /// Completes the table: deferred rows, indexes, counts, extents.
    fn finish(self: Box<Self>) -> Result<Written>;
}

/// Counts what really happened to the target's rows.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Written {
    pub inserted: u64,
    pub updated: u64,
    pub deleted: u64,
    /// Rows whose refusal could be decided only at the end.
    pub refused: Vec<Refusal>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Refusal {
    pub key: Key,
    pub reason: String,
}

/// The engine's records, in sections of items, committed with the rows. A target that is never given any keeps no
/// trace of this store, and GIS programs never list it.
pub trait State {
    /// Visits a section's items and their values, in byte order of the items.
    fn load(&mut self, section: &str, visit: ItemSink) -> Result<()>;

    fn save(&mut self, section: &str, item: &[u8], value: &[u8]) -> Result<()>;

    fn remove(&mut self, section: &str, item: &[u8]) -> Result<()>;

    fn clear(&mut self, section: &str) -> Result<()>;
}
