//! Which tables are recorded, and who follows them.

use std::collections::BTreeSet;

use datumsync_connector::{Result, Table, Value, check_format};
use jiff::Timestamp;

use super::Recording;
use crate::OwnType::{Integer, Text};
use crate::session::{collect, integer_at, text_at};
use crate::{OWN_PREFIX, OwnTable, Session, digest};

pub(super) const FORMAT: i64 = 1;
pub(super) const MAX_SUBSCRIBER_BYTES: u32 = 255;

pub const FEEDS: OwnTable = OwnTable {
    name: "datumsync_feeds",
    columns: &[
        ("id", Text(16)),
        ("format_no", Integer),
        ("recording", Text(16)),
        ("table_name", Text(1000)),
        ("detail", Text(4000)),
    ],
    key_columns: 1,
};

/// `acknowledged_at` is in microseconds since 1970, or 0. A connector may write any token to `pulse`, to find that
/// moment in its log.
pub const SUBSCRIPTIONS: OwnTable = OwnTable {
    name: "datumsync_subscriptions",
    columns: &[
        ("subscriber", Text(MAX_SUBSCRIBER_BYTES)),
        ("feed", Text(16)),
        ("epoch", Text(16)),
        ("consumed", Integer),
        ("acknowledged_at", Integer),
        ("pulse", Text(16)),
    ],
    key_columns: 2,
};

/// The windows whose ends a subscriber can resume from. A restored source would draw other tokens for them.
pub const WINDOWS: OwnTable = OwnTable {
    name: "datumsync_windows",
    columns: &[("feed", Text(16)), ("window_no", Integer), ("token", Text(16))],
    key_columns: 2,
};

/// A subscriber reads and updates all three, and inserts into and deletes from [`WINDOWS`]. It reads, updates and
/// deletes from the change tables.
pub const REGISTRY: [&OwnTable; 3] = [&FEEDS, &SUBSCRIPTIONS, &WINDOWS];

/// The record of one table's changes, by one key and one method. Subscribers share it.
#[derive(Clone, Debug, PartialEq)]
pub struct Feed {
    pub id: String,
    pub recording: Recording,
    /// As [`Table::name`] has it.
    pub table: String,
    /// The connector's own, such as the key's types: what it needs to check or remove the feed. Never empty.
    pub detail: String,
}

impl Feed {
    pub fn new(table: &Table, recording: Recording, detail: String) -> Feed {
        Feed { id: Feed::id_of(table, recording), recording, table: table.name.clone(), detail }
    }

    pub fn id_of(table: &Table, recording: Recording) -> String {
        digest(&serde_json::json!([table.name, table.key_names().collect::<Vec<_>>(), recording.name()]).to_string())
    }

    /// A name of 28 bytes for one of the feed's objects, such as a trigger. `c` is the change table, and the target
    /// takes `n` and `o`.
    pub fn object(&self, letter: char) -> String {
        format!("{OWN_PREFIX}{letter}_{}", self.id)
    }

    pub fn changes_table(&self) -> String {
        self.object('c')
    }
}

impl Recording {
    pub(super) fn name(self) -> &'static str {
        match self {
            Recording::Trigger => "trigger",
            Recording::Log => "log",
        }
    }
}

/// One subscriber's share in one feed.
#[derive(Clone, Debug)]
pub struct Membership {
    pub subscriber: String,
    pub feed: String,
    /// Drawn anew whenever recording may have paused.
    pub epoch: String,
    /// A window, or a place in the log.
    pub consumed: i64,
    pub acknowledged_at: Option<Timestamp>,
}

impl Membership {
    fn key(&self) -> (&str, &str) {
        (&self.feed, &self.subscriber)
    }

    pub(super) fn is_acknowledged(&self) -> bool {
        self.acknowledged_at.is_some()
    }
}

/// The default is that of a source where nothing is deployed.
#[derive(Clone, Debug, Default)]
pub struct Registry {
    /// As from [`Session::own_tables`].
    pub tables: BTreeSet<String>,
    /// Sorted by id.
    pub feeds: Vec<Feed>,
    /// Sorted by feed and subscriber.
    pub memberships: Vec<Membership>,
}

impl Registry {
    pub fn load(session: &mut impl Session) -> Result<Registry> {
        let mut registry = Registry { tables: session.own_tables()?.into_iter().collect(), ..Registry::default() };
        if registry.has_table(FEEDS.name) {
            let feeds = session.syntax().own_table(FEEDS.name);
            let formats = collect(session, &format!("SELECT format_no FROM {feeds}"), &[], |row| integer_at(row, 0))?;
            check_format(formats.into_iter().max().unwrap_or(0), FORMAT, "the source's capture")?;
            let sql = format!("SELECT id, recording, table_name, detail FROM {feeds}");
            registry.feeds = collect(session, &sql, &[], |row| {
                let recording =
                    if text_at(row, 1)? == Recording::Log.name() { Recording::Log } else { Recording::Trigger };
                Ok(Feed { id: text_at(row, 0)?, recording, table: text_at(row, 2)?, detail: text_at(row, 3)? })
            })?;
        }
        if registry.has_table(SUBSCRIPTIONS.name) {
            let subscriptions = session.syntax().own_table(SUBSCRIPTIONS.name);
            let sql = format!("SELECT subscriber, feed, epoch, consumed, acknowledged_at FROM {subscriptions}");
            registry.memberships = collect(session, &sql, &[], read_membership)?;
        }
        registry.feeds.sort_by(|one, other| one.id.cmp(&other.id));
        registry.memberships.sort_by(|one, other| one.key().cmp(&other.key()));
        Ok(registry)
    }

    pub fn has_table(&self, name: &str) -> bool {
        self.tables.contains(name)
    }

    pub fn has_changes_table(&self, feed: &Feed) -> bool {
        self.has_table(&feed.changes_table()) && self.has_table(WINDOWS.name)
    }

    pub fn feed(&self, id: &str) -> Option<&Feed> {
        self.feeds.get(self.feeds.binary_search_by_key(&id, |feed| &feed.id).ok()?)
    }

    pub fn membership(&self, subscriber: &str, feed: &str) -> Option<&Membership> {
        self.memberships.get(self.memberships.binary_search_by_key(&(feed, subscriber), Membership::key).ok()?)
    }

    /// In the order of their ids, which is the order in which they are locked.
    pub fn feeds_of<'a>(&'a self, subscriber: &'a str) -> impl Iterator<Item = &'a Feed> {
        self.feeds.iter().filter(move |feed| self.membership(subscriber, &feed.id).is_some())
    }
}

fn read_membership(row: &[Value]) -> Result<Membership> {
    let time = integer_at(row, 4)?;
    Ok(Membership {
        subscriber: text_at(row, 0)?,
        feed: text_at(row, 1)?,
        epoch: text_at(row, 2)?,
        consumed: integer_at(row, 3)?,
        acknowledged_at: Timestamp::from_microsecond(time).ok().filter(|_| time > 0),
    })
}
