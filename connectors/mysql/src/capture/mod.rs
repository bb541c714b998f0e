//! Change capture: the shared recorder, with MySQL's triggers and its binary log.

mod install;
pub mod log;
mod rights;
mod storage;
mod triggers;

use datumsync_connector::{
    At, Capture, CaptureStatus, Change, Error, Key, PendingChange, Position, Result, Sink, Subscription, Table, Window,
};
use datumsync_sql::capture::{Followed, Recording, SourceSession, not_deployed, place_of};
use datumsync_sql::{RowSink, digest, list};

use crate::MysqlSource;
use crate::catalog::{Attribute, Relation};
use crate::client::Parameters;
use crate::db::Db;
pub use log::{Coordinate, LogFollower};
use storage::Storage;
use triggers::Triggers;

/// Who installs capture, and as whom its triggers run.
#[derive(Clone, Default)]
pub struct Deploy {
    /// By default, the source's own user installs it.
    pub admin_url: Option<String>,
    pub admin_password: Option<String>,
    /// The account that runs the triggers, as `user` or `user@host`. It is created, locked, if it does not exist.
    pub publisher: Option<String>,
}

#[derive(Clone, Default)]
pub struct Subscribing {
    pub subscriber: String,
    /// None if no table's changes are recorded.
    pub recording: Option<Recording>,
    pub deploy: Deploy,
}

/// Refuses a table that can change with no record.
fn check_recordable(db: &mut Db, table: &Table) -> Result<()> {
    let layout = db.layout(table)?;
    layout.tests().at(place_of(table))?;
    let relation = &layout.relation;
    let error = if !relation.is_transactional {
        Error::data("its changes cannot be recorded, since it is not an ordinary InnoDB table").with_cure(format!(
            "set `capture = \"diff\"` for it, or run: ALTER TABLE {} ENGINE = InnoDB;",
            relation.sql_name
        ))
    } else if let Some(name) = db.cascade_into(relation)? {
        Error::data(format!("its foreign key {name:?} cascades, which fires no trigger and need not reach the log"))
            .with_cure("set `capture = \"diff\"` for this table, or make the foreign key RESTRICT")
    } else {
        return Ok(());
    };
    Err(error.at(place_of(table)))
}

/// A new type or formula, or a column that is dropped and added again, can change every value with no record.
fn definition_of(relation: &Relation) -> String {
    let describe =
        |own: &Attribute| format!("{} {} {} {}", own.name, own.declared, own.remarks.collation, own.derivation);
    list(relation.attributes.iter().map(describe))
}

impl SourceSession for Db {
    fn take_snapshot(&mut self) -> Result<()> {
        self.start_snapshot()?;
        if self.reading.as_ref().is_some_and(|reading| reading.follows_log) {
            // What keeps it from being read is reported when a window needs it.
            self.log_end = self.log_status().ok().map(|status| status.end);
        }
        Ok(())
    }

    fn in_snapshot(&self, own_table: &str) -> String {
        own_table.to_owned()
    }

    fn query_changes(&mut self, table: &Table, rest: &str, visit: RowSink) -> Result<()> {
        let (layout, mut key) = (self.layout(table)?, Vec::new());
        let sql = format!("SELECT op, changed_at, {} {rest}", triggers::key_columns(table.key.len()));
        self.client.query_bound(&sql, &Parameters::default(), &mut |row| {
            let (head, stored) = row.split_at(row.len().min(2));
            key.clear();
            layout.read_key(stored, &mut key);
            let key = Key::from_bytes(&key);
            visit(&head.iter().copied().chain(key.values()).collect::<Vec<_>>())
        })?;
        Ok(())
    }

    fn stamp(&mut self, own_table: &str, ids: &[i64], window: i64) -> Result<()> {
        let sql =
            format!("UPDATE {own_table} FORCE INDEX (PRIMARY) SET window_no = {window} WHERE id IN ({})", list(ids));
        Ok(self.client.run(&sql).map(drop)?)
    }

    fn purge(&mut self, own_table: &str, ids: &[i64]) -> Result<()> {
        let sql = format!("DELETE {own_table} FROM {own_table} FORCE INDEX (PRIMARY) WHERE id IN ({})", list(ids));
        Ok(self.client.run(&sql).map(drop)?)
    }
}

impl Capture for MysqlSource {
    fn deploy(&mut self, subscription: &Subscription) -> Result<()> {
        self.install(|source, admin| source.plan_deploy(admin, subscription)).map(drop)
    }

    fn undeploy(&mut self, subscriber: &str) -> Result<bool> {
        self.install(|_, admin| install::plan_undeploy(admin, subscriber))
    }

    fn deploy_script(&mut self, subscription: &Subscription) -> Result<String> {
        self.print(|source, admin| source.plan_deploy(admin, subscription))
    }

    fn undeploy_script(&mut self, subscriber: &str) -> Result<String> {
        self.print(|_, admin| install::plan_undeploy(admin, subscriber))
    }

    fn open_window(
        &mut self,
        subscription: &Subscription,
        since: Option<&Position>,
        resuming: &[bool],
    ) -> Result<Window> {
        let (db, by_log) = (self.reader.get()?, self.recording == Some(Recording::Log));
        let (mut tables, mut storage) = (Vec::new(), None);
        for (table, &resumes) in subscription.tables.iter().zip(resuming) {
            let relation = db.relation(&table.name)?;
            let mut feeds = self.recorder.registry().feeds_of(&self.subscribing.subscriber);
            if let Some(damage) = feeds.find_map(|feed| triggers::lost_key(feed, table, &relation)) {
                return Err(not_deployed(damage).at(place_of(table)));
            }
            let feed = self.recorder.feed(table)?;
            check_recordable(db, table)?;
            let mut state = definition_of(&relation);
            if !by_log {
                let storage = match &mut storage {
                    Some(storage) => storage,
                    unread => unread.insert(Storage::read(db)?),
                };
                let installed = Triggers::new(db, table)?.inspect(db, feed)?;
                state += &installed.map_err(|damage| not_deployed(damage).at(place_of(table)))?;
                state += &storage.state_of(db, &relation)?;
            }
            tables.push(Followed { table, resumes, storage: digest(&state) });
        }
        if !by_log {
            return self.recorder.open_stamped(db, &tables, since);
        }
        self.recorder.open_logged(&tables, since, |since| self.log.read(&self.address, db, &subscription.tables, since))
    }

    fn read_changes(&mut self, table: &Table, retry: &[Key], sink: Sink<Change>) -> Result<()> {
        self.recorder.read_changes(self.reader.get()?, table, retry, sink)
    }

    fn list_changes(&mut self, table: &Table, sink: Sink<PendingChange>) -> Result<()> {
        self.recorder.list_changes(self.reader.get()?, table, sink)
    }

    fn acknowledge(&mut self, subscriber: &str, position: &Position) -> Result<bool> {
        self.recorder.acknowledge(self.reader.fresh()?, subscriber, position)
    }

    fn status(&mut self) -> Result<CaptureStatus> {
        let db = self.reader.get()?;
        let sql = match self.recording {
            Some(Recording::Log) => "SHOW BINARY LOGS",
            _ => {
                r"SELECT table_name, data_length + index_length FROM information_schema.tables
                   WHERE table_schema = DATABASE() AND table_name LIKE 'datumsync\_c\_%'"
            }
        };
        // The status is wanted most when the log is off or closed to us.
        let sizes = db.client.texts(sql).ok();
        let retained_bytes = sizes.map(|sizes| sizes.iter().filter_map(|[_, bytes]| bytes.parse::<u64>().ok()).sum());
        Ok(CaptureStatus { retained_bytes, ..self.recorder.status(db)? })
    }

    fn missing_rights(&mut self, subscription: &Subscription) -> Result<Vec<String>> {
        self.list_missing_rights(subscription)
    }
}
