//! Change capture. Triggers and the log both yield only keys, of exactly the transactions that the source's snapshot
//! sees and the last one did not. The rows are then read from that snapshot, so they are whole and of one moment.

mod log;
mod position;
mod script;
mod snapshot;
mod trigger;

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use datumsync_connector::{
    Batch, Capture, CaptureStatus, Change, Error, Key, PendingChange, Position, Result, Sink, Subscription, Table,
    TableChanges, Window,
};
use jiff::Timestamp;

use crate::PostgresSource;
use crate::codec::EPOCH_MICROSECONDS;
use crate::layout::{KEYS_PER_QUERY, Layout};
pub use datumsync_sql::capture::Recording;
use datumsync_sql::capture::{in_calls, not_deployed, send_deletes};
use datumsync_sql::journal::{Event, Spool};
pub use log::Decoder;
use position::{Followed, Mark, Method, Place, restored_source, table_id};
pub use snapshot::Snapshot;

/// Who installs capture, and who owns it.
#[derive(Clone, Default)]
pub struct Deploy {
    /// By default, the source's own user installs it.
    pub admin_url: Option<String>,
    pub admin_password: Option<String>,
    /// The role that owns the change tables and runs the triggers. It is created if it does not exist.
    pub publisher: Option<String>,
    /// Without one, a new publisher cannot log in, which it never needs to.
    pub publisher_password: Option<String>,
}

pub struct Recorder {
    recording: Recording,
    deploy: Deploy,
    /// Where each table's events are, in the open window or the last. By [`table_id`].
    window: HashMap<String, Events>,
    sleeper: trigger::Sleeper,
    stream: Option<log::Stream>,
    has_read_log: bool,
    /// Where the last window ended, while the connection that cut it lasts.
    last_place: Option<Place>,
}

enum Events {
    InTable(trigger::Selection),
    Spooled(Spool),
}

/// What a window is asked for.
struct Request<'a> {
    subscriber: &'a str,
    tables: &'a [Followed],
    resuming: &'a [bool],
    /// None if no table resumes.
    since: Option<&'a Place>,
    snapshot: &'a Snapshot,
    /// Whether this connection cut `since`, so that nothing can have been restored.
    continues: bool,
}

/// What a method found for one table.
struct Found {
    mark: Mark,
    changes: TableChanges,
    events: Events,
}

impl Recorder {
    pub fn new(recording: Recording, deploy: Deploy) -> Self {
        Recorder {
            recording,
            deploy,
            window: HashMap::new(),
            sleeper: Default::default(),
            stream: None,
            has_read_log: false,
            last_place: None,
        }
    }

    pub fn forget_connections(&mut self) {
        (self.sleeper, self.stream, self.last_place) = Default::default();
    }

    pub fn follows(&self, table: &Table) -> bool {
        self.window.contains_key(&table_id(table))
    }

    /// Statements that end a wait.
    pub fn wake(&mut self) -> String {
        self.sleeper.wake()
    }
}

fn restored_target() -> Error {
    Error::needs_recopy(
        "the source no longer has the changes that the target needs: the target was restored, another target uses \
         this pipeline's name, or capture was installed anew",
    )
}

impl PostgresSource {
    fn followed(&mut self, subscription: &Subscription) -> Result<Vec<Followed>> {
        let followed = |table: &Table| Ok(Followed { table: table.clone(), relation: self.relation(&table.name)? });
        subscription.tables.iter().map(followed).collect()
    }

    pub(crate) fn await_changes(&mut self, timeout: Duration) -> Result<bool> {
        let Recorder { window, sleeper, stream, last_place, .. } = &mut self.recorder;
        let db = self.session.db()?;
        match (last_place.as_ref().map(|place| &place.method), stream.as_mut()) {
            (Some(Method::Log(_)), Some(open)) => open.wait(timeout).inspect_err(|_| *stream = None),
            (Some(Method::Log(_)), None) => Ok(true),
            (Some(Method::Trigger { .. }), _) => {
                let feeds = window.values().filter_map(|events| match events {
                    Events::InTable(selection) => Some(selection.feed),
                    Events::Spooled(_) => None,
                });
                sleeper.wait(db, &feeds.collect::<Vec<_>>(), &self.snapshot, timeout)
            }
            // Only to notice a lost connection.
            (None, _) => Ok(db.client.await_notification(timeout)?),
        }
    }

    /// Gives `visit` a table's events in the open window.
    fn with_events(
        &mut self,
        table: &Table,
        in_order: bool,
        visit: impl FnOnce(&mut Self, &Spool) -> Result<()>,
    ) -> Result<()> {
        let id = table_id(table);
        let events =
            self.recorder.window.remove(&id).ok_or_else(|| Error::system("changes are read outside a window"))?;
        let outcome = match &events {
            Events::Spooled(spool) => visit(self, spool),
            Events::InTable(selection) => {
                let spool = self.session.db().and_then(|db| selection.read(&mut db.client, in_order));
                spool.and_then(|spool| visit(self, &spool))
            }
        };
        self.recorder.window.insert(id, events);
        outcome
    }

    fn refetch(&mut self, table: &Table, events: &Spool, retry: &[Key], sink: Sink<Change>) -> Result<()> {
        let relation = self.relation(&table.name)?;
        let layout = Layout::new(&relation, table)?;
        let client = &mut self.session.db()?.client;
        let present = send_deletes(events, retry, KEYS_PER_QUERY, |keys| layout.finds(client, keys), sink)?;
        in_calls(&present, KEYS_PER_QUERY, |keys, ops| {
            layout.fetch(client, table, keys, &mut |(batch, numbers)| {
                sink(Change::Upsert(Batch { ops: Some(numbers.iter().map(|&number| ops[number]).collect()), ..batch }))
            })
        })?;
        self.check_undisturbed(&relation)
    }
}

impl Capture for PostgresSource {
    fn deploy(&mut self, subscription: &Subscription) -> Result<()> {
        self.run_script(|source| source.plan_deploy(subscription, true)).map(drop)
    }

    fn undeploy(&mut self, subscriber: &str) -> Result<bool> {
        self.run_script(|source| source.plan_undeploy(subscriber))
    }

    fn deploy_script(&mut self, subscription: &Subscription) -> Result<String> {
        self.start("SELECT")?;
        Ok(self.plan_deploy(subscription, false)?.to_string())
    }

    fn undeploy_script(&mut self, subscriber: &str) -> Result<String> {
        self.start("SELECT")?;
        Ok(self.plan_undeploy(subscriber)?.to_string())
    }

    fn open_window(
        &mut self,
        subscription: &Subscription,
        since: Option<&Position>,
        resuming: &[bool],
    ) -> Result<Window> {
        let tables = self.followed(subscription)?;
        let since = since.map(Place::parse).transpose()?.flatten().filter(|_| resuming.contains(&true));
        let last_place = self.recorder.last_place.take();
        let system = self.session.db()?.server.system.clone();
        let is_possible = |since: &Place| since.system == system && self.snapshot.covers(&since.snapshot);
        if resuming.contains(&true) && !since.as_ref().is_some_and(is_possible) {
            return Err(restored_source());
        }
        let continues = since.is_some() && since == last_place;
        let subscriber = &subscription.subscriber;
        let request = Request {
            subscriber,
            tables: &tables,
            resuming,
            since: since.as_ref(),
            snapshot: &self.snapshot,
            continues,
        };
        let (method, found) = match self.recorder.recording {
            Recording::Trigger => trigger::open(self.session.db()?, &request)?,
            Recording::Log => {
                let is_first = !std::mem::replace(&mut self.recorder.has_read_log, true);
                log::open(&mut self.session, &mut self.recorder.stream, &request, self.log_position, is_first)?
            }
        };

        self.recorder.window.clear();
        let (mut marks, mut changes) = (BTreeMap::new(), Vec::new());
        for ((followed, found), &resumes) in tables.iter().zip(found).zip(resuming) {
            changes.push(match since.as_ref().and_then(|since| since.tables.get(&followed.id())) {
                _ if !resumes => TableChanges::Incomplete,
                Some(mark) if *mark == found.mark => found.changes,
                Some(mark) if mark.recording == found.mark.recording => TableChanges::Incomplete,
                _ => return Err(Error::needs_recopy("its changes were not recorded for a time").at(followed.place())),
            });
            marks.insert(followed.id(), found.mark);
            self.recorder.window.insert(followed.id(), found.events);
        }
        let place = Place { system, snapshot: self.snapshot.clone(), tables: marks, method };
        let is_quiet = changes.iter().all(|&changes| changes == TableChanges::None);
        let place = match since.filter(|since| is_quiet && since.tables == place.tables) {
            Some(since) if !log::holds_back(self.session.db()?, subscriber, &since.method, &place.method)? => since,
            _ => place,
        };
        Ok(Window { position: self.recorder.last_place.insert(place).to_position(), tables: changes })
    }

    fn read_changes(&mut self, table: &Table, retry: &[Key], sink: Sink<Change>) -> Result<()> {
        self.with_events(table, false, |source, events| source.refetch(table, events, retry, sink))
    }

    fn list_changes(&mut self, table: &Table, sink: Sink<PendingChange>) -> Result<()> {
        self.with_events(table, true, |_, events| {
            events.for_each(|record| {
                let Event { op, time, key } = Event::read(record)?;
                let time = Timestamp::from_microsecond(time.saturating_add(EPOCH_MICROSECONDS)).ok();
                sink(PendingChange { time, key: Key::from_bytes(key), op })
            })
        })
    }

    fn acknowledge(&mut self, subscriber: &str, position: &Position) -> Result<bool> {
        let place = Place::parse(position)?.ok_or_else(|| Error::system("the position is not PostgreSQL's"))?;
        self.start("SELECT")?;
        let db = self.session.db()?;
        match place.method {
            _ if place.system != db.server.system => Err(restored_source()),
            Method::Trigger { .. } => trigger::acknowledge(db, subscriber, &place),
            Method::Log(place) => log::acknowledge(db, self.recorder.stream.as_mut(), subscriber, place.resume),
        }
    }

    fn status(&mut self) -> Result<CaptureStatus> {
        let db = self.session.db()?;
        let mut status = trigger::status(db)?;
        log::add_status(db, &mut status)?;
        Ok(status)
    }

    fn missing_rights(&mut self, subscription: &Subscription) -> Result<Vec<String>> {
        self.list_missing_rights(subscription)
    }
}
