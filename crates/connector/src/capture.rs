//! Change capture by a source itself: publish, subscribe, consume.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::{Batch, Key, Op, Result, Sink, Table};

/// How far a subscriber has consumed. Only the connector that made it can read it; the target stores it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Position(pub serde_json::Value);

/// A subscriber and the tables it follows, each by its [`Table::key`].
#[derive(Clone, Debug)]
pub struct Subscription {
    pub subscriber: String,
    pub tables: Vec<Table>,
}

/// The changes between a stored position and the source's current snapshot.
#[derive(Clone, Debug)]
pub struct Window {
    /// Where the window ends. It equals the stored position if nothing was recorded since.
    pub position: Position,
    /// For each table of the subscription.
    pub tables: Vec<TableChanges>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TableChanges {
    None,
    Recorded,
    /// Some changes left no record, so the whole table has to be compared with its copy.
    Incomplete,
}

pub enum Change {
    Delete(Vec<Key>),
    /// Rows as they are in the snapshot.
    Upsert(Batch),
}

#[derive(Clone, Debug)]
pub struct PendingChange {
    pub time: Option<Timestamp>,
    pub key: Key,
    pub op: Op,
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct CaptureStatus {
    pub subscribers: Vec<Subscriber>,
    pub retained_changes: Option<u64>,
    pub retained_bytes: Option<u64>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Subscriber {
    pub name: String,
    pub acknowledged_at: Option<Timestamp>,
    pub pending_changes: Option<u64>,
    pub oldest_pending: Option<Timestamp>,
}

/// `open_window`, `read_changes`, `list_changes`, `status` and `missing_rights` are called within a source's
/// snapshot; the others outside one.
pub trait Capture {
    /// Makes the subscriber follow exactly these tables, installing or mending what that takes, all or nothing.
    /// Repeatable: a subscription that is whole keeps its place.
    fn deploy(&mut self, subscription: &Subscription) -> Result<()>;

    /// Unsubscribes, and removes every object that no other subscriber needs, even after half a set-up.
    /// Returns whether there was anything to remove.
    fn undeploy(&mut self, subscriber: &str) -> Result<bool>;

    /// What `deploy` would run, as a script for the store's own client.
    fn deploy_script(&mut self, subscription: &Subscription) -> Result<String>;

    fn undeploy_script(&mut self, subscriber: &str) -> Result<String>;

    /// Cuts a window at the snapshot. `resuming` says for each table whether the target holds it as of `since`; the
    /// others are about to be copied whole, and `since` does not matter to them.
    ///
    /// Fails if capture is not deployed and intact for every table. Fails with `Kind::NeedsRecopy` unless every
    /// change to a resuming table since `since` is provably still there: the source or the target may have been
    /// restored, or capture reinstalled. Costs the same whatever the tables' size when nothing changed.
    fn open_window(
        &mut self,
        subscription: &Subscription,
        since: Option<&Position>,
        resuming: &[bool],
    ) -> Result<Window>;

    /// Reads the net changes of a resuming table in the open window, deletes first, each key once. The keys in
    /// `retry` count as changed.
    fn read_changes(&mut self, table: &Table, retry: &[Key], sink: Sink<Change>) -> Result<()>;

    /// Lists the same changes as they were recorded, oldest first. A change of key is a delete and an insert.
    fn list_changes(&mut self, table: &Table, sink: Sink<PendingChange>) -> Result<()>;

    /// Records that the target has durably consumed up to `position`, and purges what all subscribers have. Never
    /// moves a subscriber back, and writes nothing if it is already there. Returns false, without waiting long, if
    /// the source is busy; the next acknowledgement makes up for it.
    fn acknowledge(&mut self, subscriber: &str, position: &Position) -> Result<bool>;

    fn status(&mut self) -> Result<CaptureStatus>;

    /// A sentence for each right or setting that deploying or consuming needs and lacks, with what grants it.
    fn missing_rights(&mut self, subscription: &Subscription) -> Result<Vec<String>>;
}
