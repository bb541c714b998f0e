//! Change capture. Triggers and logs both yield only keys; the rows are then read from the source's snapshot.
//!
//! A connector keeps one [`Recorder`] and two connections: a reader, which holds the snapshot, and a clerk, which
//! writes to the registry meanwhile. It plans `deploy` and `undeploy` with [`Registry`].

mod refetch;
mod registry;
mod script;
mod stamps;

use std::collections::{BTreeMap, HashMap};

use datumsync_connector::{
    CaptureStatus, Change, Error, Key, Kind, PendingChange, Position, Result, Sink, Subscriber, Table, TableChanges,
    Value, Window, check_format,
};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::journal::{Event, Spool};
use crate::{Link, RowSink, Session};
pub(crate) use refetch::existing;
use refetch::refetch;
pub use refetch::{in_calls, send_deletes};
pub use registry::{FEEDS, Feed, Membership, REGISTRY, Registry, SUBSCRIPTIONS, WINDOWS};
pub use script::{Installer, Wanted};
use stamps::Head;

const POSITION_FORMAT: i64 = 1;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Recording {
    /// Triggers write each changed key to a table, in the editor's own transaction.
    Trigger,
    /// The server's own log is read.
    Log,
}

/// A session on a source.
///
/// A feed's change table has the columns `id` (its primary key, rising), `window_no` (0 until it is stamped, and
/// indexed), `op` (`I`, `U` or `D`), `changed_at` (a timestamp in UTC), and `key1`, `key2`... in types of their own.
pub trait SourceSession: Session {
    /// Ends any transaction and starts reading from a snapshot that sees everything committed so far.
    fn take_snapshot(&mut self) -> Result<()>;

    /// How a `FROM` clause names a table of ours to read it from the snapshot. No alias follows it.
    fn in_snapshot(&self, own_table: &str) -> String;

    /// Runs `SELECT op, changed_at, key1, key2... {rest}`, giving each key just as a scan of `table` would.
    fn query_changes(&mut self, table: &Table, rest: &str, visit: RowSink) -> Result<()>;

    /// Sets `window_no` in these rows of a change table. It goes by primary key, and so never waits for an editor.
    fn stamp(&mut self, own_table: &str, ids: &[i64], window: i64) -> Result<()>;

    /// Deletes these rows of a change table, likewise.
    fn purge(&mut self, own_table: &str, ids: &[i64]) -> Result<()>;
}

/// A table of a subscription, whose capture the connector has found intact.
pub struct Followed<'a> {
    pub table: &'a Table,
    /// Whether the target holds it as of the stored position.
    pub resumes: bool,
    /// Changes whenever rows may have changed with no record, as in a TRUNCATE. The table is then compared whole.
    pub storage: String,
}

/// What a connector read in its log, from the stored place to the snapshot.
pub struct Logged {
    /// The connector's own, handed back for the next window.
    pub place: serde_json::Value,
    /// The same as a number that rises, for the registry.
    pub consumed: i64,
    /// Whether the new place should be stored even if no table changed, because the old one is falling behind.
    pub must_advance: bool,
    /// For each table, its [`Event`]s in the log's order, or None if some of its changes have no key there.
    pub events: Vec<Option<Spool>>,
}

/// A subscriber's position, as the target stores it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Place {
    sql_format: i64,
    /// By feed.
    marks: BTreeMap<String, Mark>,
    log: Option<serde_json::Value>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Mark {
    epoch: String,
    storage: String,
    head: Head,
}

impl Place {
    /// None if another kind of store made the position.
    fn parse(position: &Position) -> Result<Option<Place>> {
        check_format(position.0["sql_format"].as_i64().unwrap_or(0), POSITION_FORMAT, "the target's position")?;
        Ok(Place::deserialize(&position.0).ok())
    }

    fn window(&self, tables: Vec<TableChanges>) -> Window {
        Window { position: Position(serde_json::json!(self)), tables }
    }
}

enum Events {
    /// In the change table, after this window.
    After(i64),
    Spooled(Spool),
}

pub fn not_deployed(cause: impl std::fmt::Display) -> Error {
    Error::data(cause)
        .with_cure("run `datumsync deploy PIPELINE`; after an earlier sync, follow it with `sync --recopy`")
}

pub fn restored_source() -> Error {
    Error::needs_recopy(
        "the source was restored or replaced since the last sync, and lacks changes that the target has",
    )
}

/// One subscriber's windows.
pub struct Recorder {
    subscriber: String,
    recording: Recording,
    registry: Registry,
    /// The last window of each of the subscriber's trigger feeds. The snapshot sees exactly the changes up to it.
    heads: HashMap<String, Head>,
    /// By feed, in the open window or the last.
    events: HashMap<String, Events>,
}

impl Recorder {
    pub fn new(subscriber: &str, recording: Recording) -> Self {
        let (registry, heads, events) = Default::default();
        Recorder { subscriber: subscriber.to_owned(), recording, registry, heads, events }
    }

    /// Takes the reader's snapshot. Changes that triggers have recorded for the subscriber are stamped with it.
    pub fn begin<S: SourceSession>(&mut self, reader: &mut S, clerk: &mut Link<S>) -> Result<()> {
        reader.take_snapshot()?;
        self.registry = Registry::load(reader)?;
        self.events.clear();
        let feeds: Vec<&Feed> =
            self.registry.feeds_of(&self.subscriber).filter(|feed| self.recording == feed.recording).collect();
        let stamped: Vec<&Feed> = feeds.into_iter().filter(|feed| self.registry.has_changes_table(feed)).collect();
        self.heads = stamps::cut(reader, clerk, &stamped).inspect_err(|_| clerk.roll_back())?;
        Ok(())
    }

    /// As of [`Recorder::begin`].
    pub fn registry(&self) -> &Registry {
        &self.registry
    }

    /// The feed by which the subscriber follows a table, or an error that asks for `deploy`.
    pub fn feed(&self, table: &Table) -> Result<&Feed> {
        self.membership(table).map(|(feed, _)| feed)
    }

    fn membership(&self, table: &Table) -> Result<(&Feed, &Membership)> {
        if self.registry.feeds_of(&self.subscriber).next().is_none() {
            return Err(not_deployed(format!("the source has no subscriber {:?}", self.subscriber)));
        }
        let id = Feed::id_of(table, self.recording);
        let feed = self.registry.feed(&id);
        let feed = feed.filter(|feed| feed.recording == Recording::Log || self.registry.has_changes_table(feed));
        let found = feed.zip(self.registry.membership(&self.subscriber, &id));
        found.ok_or_else(|| not_deployed("its changes are not being recorded").at(place_of(table)))
    }

    /// Whether the open window, or the last, covers this table.
    pub fn follows(&self, table: &Table) -> bool {
        self.events.contains_key(&Feed::id_of(table, self.recording))
    }

    /// The stored mark of a table that resumes, once it is known that recording has not paused since.
    fn resumed<'a>(&self, followed: &Followed, since: Option<&'a Place>) -> Result<Option<&'a Mark>> {
        let (feed, membership) = self.membership(followed.table)?;
        match since.map(|since| since.marks.get(&feed.id)) {
            _ if !followed.resumes => Ok(None),
            None => Err(restored_source()),
            Some(Some(mark)) if mark.epoch == membership.epoch => Ok(Some(mark)),
            Some(_) => {
                Err(Error::needs_recopy("its changes were not recorded for a time").at(place_of(followed.table)))
            }
        }
    }

    fn mark(&self, followed: &Followed, head: Head) -> Result<(String, Mark)> {
        let (feed, membership) = self.membership(followed.table)?;
        Ok((feed.id.clone(), Mark { epoch: membership.epoch.clone(), storage: followed.storage.clone(), head }))
    }

    /// `Capture::open_window` for triggers.
    pub fn open_stamped(
        &mut self,
        reader: &mut impl SourceSession,
        tables: &[Followed],
        since: Option<&Position>,
    ) -> Result<Window> {
        let since = since.map(Place::parse).transpose()?.flatten();
        let (mut marks, mut changes) = (BTreeMap::new(), Vec::new());
        for followed in tables {
            let feed = self.feed(followed.table)?;
            let head = self.heads.get(&feed.id).ok_or_else(|| not_deployed("capture is only half installed"))?;
            let old = self.resumed(followed, since.as_ref())?;
            if let Some(old) = old {
                stamps::check_continuity(reader, feed, &old.head)?;
            }
            changes.push(match old {
                Some(old) if old.storage != followed.storage => TableChanges::Incomplete,
                Some(old) if old.head == *head => TableChanges::None,
                Some(old) if !stamps::lacks_keys(reader, feed, followed.table, old.head.window)? => {
                    TableChanges::Recorded
                }
                _ => TableChanges::Incomplete,
            });
            let after = old.map_or(head.window, |old| old.head.window);
            let (id, mark) = self.mark(followed, head.clone())?;
            self.events.insert(id.clone(), Events::After(after));
            marks.insert(id, mark);
        }
        Ok(Place { sql_format: POSITION_FORMAT, marks, log: None }.window(changes))
    }

    /// `Capture::open_window` for a log. `read` gets the stored [`Logged::place`], or None if no table resumes, and
    /// fails with `Kind::NeedsRecopy` unless the log is whole from there on.
    pub fn open_logged(
        &mut self,
        tables: &[Followed],
        since: Option<&Position>,
        read: impl FnOnce(Option<&serde_json::Value>) -> Result<Logged>,
    ) -> Result<Window> {
        let since = since.map(Place::parse).transpose()?.flatten();
        let old = tables.iter().map(|followed| self.resumed(followed, since.as_ref())).collect::<Result<Vec<_>>>()?;
        let start = since.as_ref().filter(|_| old.iter().any(Option::is_some));
        let logged = read(start.map(|start| start.log.as_ref().ok_or_else(restored_source)).transpose()?)?;
        let (mut marks, mut changes) = (BTreeMap::new(), Vec::new());
        for ((followed, old), events) in tables.iter().zip(old).zip(logged.events) {
            changes.push(match (old, &events) {
                (Some(old), _) if old.storage != followed.storage => TableChanges::Incomplete,
                (Some(_), Some(events)) if events.is_empty() => TableChanges::None,
                (Some(_), Some(_)) => TableChanges::Recorded,
                _ => TableChanges::Incomplete,
            });
            let (id, mark) = self.mark(followed, Head { window: logged.consumed, token: String::new() })?;
            self.events.insert(id.clone(), Events::Spooled(events.unwrap_or_default()));
            marks.insert(id, mark);
        }
        let is_quiet = !logged.must_advance && changes.iter().all(|&changes| changes == TableChanges::None);
        Ok(match start.filter(|start| is_quiet && start.marks.keys().eq(marks.keys())) {
            Some(start) => start.window(changes),
            None => Place { sql_format: POSITION_FORMAT, marks, log: Some(logged.place) }.window(changes),
        })
    }

    fn with_events<S: SourceSession>(
        &self,
        reader: &mut S,
        table: &Table,
        visit: impl FnOnce(&mut S, &Spool) -> Result<()>,
    ) -> Result<()> {
        let feed = self.feed(table)?;
        match self.events.get(&feed.id).ok_or_else(|| Error::system("changes are read outside a window"))? {
            Events::Spooled(events) => visit(reader, events),
            Events::After(window) => {
                stamps::read(reader, feed, table, *window).and_then(|events| visit(reader, &events))
            }
        }
    }

    /// `Capture::read_changes`.
    pub fn read_changes(
        &self,
        reader: &mut impl SourceSession,
        table: &Table,
        retry: &[Key],
        sink: Sink<Change>,
    ) -> Result<()> {
        self.with_events(reader, table, |reader, events| refetch(reader, table, events, retry, sink))
    }

    /// `Capture::list_changes`.
    pub fn list_changes(
        &self,
        reader: &mut impl SourceSession,
        table: &Table,
        sink: Sink<PendingChange>,
    ) -> Result<()> {
        self.with_events(reader, table, |_, events| {
            events.for_each(|record| {
                let Event { op, time, key } = Event::read(record)?;
                sink(PendingChange { time: Timestamp::from_microsecond(time).ok(), key: Key::from_bytes(key), op })
            })
        })
    }

    /// Whether triggers have recorded anything since the last window. It takes a snapshot, and ends it.
    pub fn has_news(&self, reader: &mut impl SourceSession) -> Result<bool> {
        reader.take_snapshot()?;
        let mut has_news = false;
        for (id, head) in &self.heads {
            if let Some(feed) = self.registry.feed(id).filter(|_| !has_news) {
                has_news = stamps::has_any_after(reader, feed, head.window)?;
            }
        }
        reader.rollback().map(|()| has_news)
    }

    /// `Capture::acknowledge`.
    pub fn acknowledge(&self, clerk: &mut impl SourceSession, subscriber: &str, position: &Position) -> Result<bool> {
        let place = Place::parse(position)?.ok_or_else(|| Error::system("the position is another store's"))?;
        let outcome = place.marks.iter().try_for_each(|(id, mark)| {
            let is_there = |own: &Membership| own.epoch == mark.epoch && own.consumed >= mark.head.window;
            let is_known =
                self.registry.membership(subscriber, id).is_some_and(|own| is_there(own) && own.is_acknowledged());
            match self.registry.feed(id) {
                Some(feed) if !is_known => advance(clerk, subscriber, feed, mark),
                _ => Ok(()),
            }
        });
        match outcome.and_then(|()| clerk.commit()) {
            Ok(()) => Ok(true),
            Err(error) if clerk.rollback().is_ok() && error.kind() == Kind::Unavailable => Ok(false),
            Err(error) => Err(error),
        }
    }

    /// `Capture::status`, within the snapshot, without `retained_bytes`.
    pub fn status(&self, reader: &mut impl SourceSession) -> Result<CaptureStatus> {
        let mut subscribers = BTreeMap::new();
        for own in &self.registry.memberships {
            let name = own.subscriber.clone();
            let blank = Subscriber { name, acknowledged_at: None, pending_changes: None, oldest_pending: None };
            let subscriber = subscribers.entry(&own.subscriber).or_insert(blank);
            subscriber.acknowledged_at = subscriber.acknowledged_at.max(own.acknowledged_at);
            if let Some(feed) = self.registry.feed(&own.feed).filter(|feed| self.registry.has_changes_table(feed)) {
                let (count, oldest) = stamps::count_after(reader, feed, own.consumed)?;
                *subscriber.pending_changes.get_or_insert(0) += count;
                subscriber.oldest_pending = subscriber.oldest_pending.into_iter().chain(oldest).min();
            }
        }
        let mut status = CaptureStatus { subscribers: subscribers.into_values().collect(), ..CaptureStatus::default() };
        for feed in self.registry.feeds.iter().filter(|feed| self.registry.has_changes_table(feed)) {
            *status.retained_changes.get_or_insert(0) += stamps::count_after(reader, feed, 0)?.0;
        }
        Ok(status)
    }
}

fn advance(clerk: &mut impl SourceSession, subscriber: &str, feed: &Feed, mark: &Mark) -> Result<()> {
    stamps::lock(clerk, feed, " NOWAIT")?;
    let sql = format!(
        "UPDATE {} SET consumed = ?, acknowledged_at = ? WHERE subscriber = ? AND feed = ? AND epoch = ? \
         AND (consumed < ? OR acknowledged_at = 0)",
        clerk.syntax().own_table(SUBSCRIPTIONS.name)
    );
    let (window, now) = (Value::Int(mark.head.window), Value::Int(Timestamp::now().as_microsecond()));
    let arguments = [window, now, Value::text(subscriber), Value::text(&feed.id), Value::text(&mark.epoch), window];
    if clerk.execute(&sql, &arguments)? > 0 && feed.recording == Recording::Trigger {
        stamps::purge(clerk, feed)?;
    }
    Ok(())
}

pub fn place_of(table: &Table) -> String {
    format!("table {:?}", table.name)
}
