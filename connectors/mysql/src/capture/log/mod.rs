//! Capture from the binary log.
//!
//! A commit is logged a moment before anyone sees it, and a snapshot does not say where in the log it stands. So a
//! token is committed just before the snapshot. Commits become visible in the log's order, hence the snapshot sees all
//! up to the token, and that is where the window ends. It may see a few later ones too; their keys are read in this
//! window, which keeps transactions whole, and again in the next.

pub mod events;
pub mod images;
mod statement;

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use datumsync_connector::{Error, Result, Table, Value};
use datumsync_sql::capture::{Logged, Recording, SUBSCRIPTIONS, restored_source};
use datumsync_sql::{Session, token};
use serde::{Deserialize, Serialize};

use super::rights::{not_ready, wrong_settings};
use crate::client::failure::LOG_UNREADABLE;
use crate::client::{Address, Client};
use crate::db::Db;
use events::Scan;
use images::Watched;

/// A quiet subscriber moves on once it would reread so much of other tables' changes.
const MAX_LAG_BYTES: i64 = 1 << 20;

/// Each look at the log takes a connection.
const REST_AFTER_LOOK: Duration = Duration::from_millis(40);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Coordinate {
    file: String,
    offset: u64,
}

impl Coordinate {
    /// Rises with the log.
    fn number(&self) -> i64 {
        let file: i64 = self.file.rsplit('.').next().and_then(|number| number.parse().ok()).unwrap_or(0);
        file << 32 | self.offset.min(u32::MAX.into()).cast_signed()
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Place {
    /// Of the event that commits the token. Everything before it is consumed.
    start: Coordinate,
    /// That event's checksum. The log of a restored server, or of another, has something else there.
    witness: Option<u32>,
    /// The XA transactions that are prepared there, with the tables that they touch.
    prepared: BTreeMap<String, Vec<String>>,
}

pub struct LogStatus {
    pub end: Coordinate,
    /// The databases that are logged, if not all are, and those that are not.
    filters: [String; 2],
}

impl Db {
    pub fn log_status(&mut self) -> Result<LogStatus> {
        let is_renamed = !self.server.is_mariadb && self.server.version >= [8, 2, 0];
        let status = self.client.first(if is_renamed { "SHOW BINARY LOG STATUS" } else { "SHOW MASTER STATUS" })?;
        let [file, offset, logged, ignored] = status.ok_or_else(|| Error::data("the binary log is off"))?;
        Ok(LogStatus { end: Coordinate { file, offset: offset.parse().unwrap_or(0) }, filters: [logged, ignored] })
    }
}

#[derive(Default)]
pub struct LogFollower {
    /// For the current snapshot: the log before the token, and the token.
    marked: Option<Result<(LogStatus, String)>>,
    /// The tables of the last window, and up to where the log has nothing new for them.
    examined: Option<(Vec<Watched>, Place)>,
    rests_until: Option<Instant>,
}

impl LogFollower {
    /// Commits a token. A failure is kept until a window needs it, since `deploy` and `check` take snapshots too.
    pub fn mark(&mut self, db: &mut Db, subscriber: &str) {
        let mut mark = || {
            let (status, token) = (db.log_status()?, token());
            let sql = format!("UPDATE {} SET pulse = ? WHERE subscriber = ?", SUBSCRIPTIONS.name);
            db.execute(&sql, &[Value::text(&token), Value::text(subscriber)])?;
            db.commit().map(|()| (status, token))
        };
        self.marked = Some(mark());
    }

    pub fn read(
        &mut self,
        address: &Address,
        db: &mut Db,
        tables: &[Table],
        since: Option<&serde_json::Value>,
    ) -> Result<Logged> {
        let settings = wrong_settings(db, Recording::Log)?;
        if !settings.is_empty() {
            return Err(not_ready(&settings));
        }
        let (status, token) =
            self.marked.take().ok_or_else(|| Error::system("the log is read outside a snapshot"))??;
        let end =
            db.log_end.clone().ok_or_else(|| Error::unavailable("the end of the binary log could not be read"))?;
        let watched = tables.iter().map(|table| Watched::new(db, table)).collect::<Result<Vec<_>>>()?;
        for database in watched.iter().map(|table| &table.database).chain([&db.server.database]) {
            let [is_listed, is_ignored] =
                status.filters.each_ref().map(|list| list.split(',').any(|own| own == database));
            if !is_listed && (is_ignored || !status.filters[0].is_empty()) {
                return Err(not_ready(&[format!(
                    "the binary log leaves out the database {database:?}: correct `binlog_do_db` or `binlog_ignore_db` in my.cnf"
                )]));
            }
        }
        let from = match since {
            Some(since) => Place::deserialize(since).map_err(|_| restored_source())?,
            None => Place { start: status.end.clone(), witness: None, prepared: BTreeMap::new() },
        };
        if from.start.number() > status.end.number() {
            return Err(broken_off(&from.start));
        }
        let mut scan = Scan::new(db, &watched, &from, Some(&token));
        follow(address, &from, &end, &mut scan)?;
        let (events, place) = scan.finish();
        let place = place.ok_or_else(|| {
            Error::unavailable("the binary log lacks this run's own commit")
                .with_cure("check that `sql_log_bin` is on for the source's user")
        })?;
        let consumed = place.start.number();
        let must_advance = consumed - from.start.number() > MAX_LAG_BYTES || place.prepared != from.prepared;
        let logged = Logged { place: serde_json::json!(place), consumed, must_advance, events };
        self.examined = Some((watched, place));
        Ok(logged)
    }

    /// Whether the log has anything for the last window's tables.
    pub fn has_news(&mut self, address: &Address, db: &mut Db) -> Result<bool> {
        let is_resting = self.rests_until.is_some_and(|time| Instant::now() < time);
        let Some((watched, place)) = self.examined.as_mut().filter(|_| !is_resting) else { return Ok(false) };
        let end = db.log_status()?.end;
        if end == place.start {
            return Ok(false);
        }
        let mut scan = Scan::new(db, watched, place, None);
        // The window says what is wrong with the log.
        if follow(address, place, &end, &mut scan).is_err() || scan.has_changes() || !scan.has_reached(&end) {
            return Ok(true);
        }
        *place = Place { start: end, witness: None, prepared: scan.prepared() };
        self.rests_until = Some(Instant::now() + REST_AFTER_LOOK);
        Ok(false)
    }
}

fn broken_off(place: &Coordinate) -> Error {
    let Coordinate { file, offset } = place;
    Error::needs_recopy(format!(
        "the binary log no longer goes on from {file}:{offset}: it was purged or reset, or the source was restored or replaced"
    ))
    .with_cure(
        "copy afresh with `datumsync sync PIPELINE --recopy`; to keep 30 days of it, run: \
         SET GLOBAL binlog_expire_logs_seconds = 2592000;",
    )
}

fn follow(address: &Address, from: &Place, end: &Coordinate, scan: &mut Scan) -> Result<()> {
    let mut client = Client::connect(address)?;
    client.login = scan.db.client.login.clone();
    // These say that we know checksums, and MariaDB's own events.
    client.run(
        "SET @master_binlog_checksum = @@GLOBAL.binlog_checksum, @source_binlog_checksum = @@GLOBAL.binlog_checksum, \
         @mariadb_slave_capability = 4",
    )?;
    let offset = u32::try_from(from.start.offset)
        .map_err(|_| Error::unavailable("the binary log is about to start a new file"))?;
    match client.dump_log(&from.start.file, offset, &mut |event| scan.take(event).map(|()| !scan.has_reached(end))) {
        Err(failure) if failure.is_about_gtid_mode() => {
            Err(Error::data("the server withholds the part of its binary log from before `gtid_mode` was changed")
                .with_cure("for one sync, set `gtid_mode` from ON to ON_PERMISSIVE, or from OFF to OFF_PERMISSIVE; or use `sync --recopy`"))
        }
        Err(failure) if failure.is(LOG_UNREADABLE) => Err(broken_off(&from.start)),
        Err(failure) if failure.is_denial() => Err(Error::system("the source's user may not read the binary log")
            .with_cure(format!(
                "have an administrator run: GRANT REPLICATION SLAVE ON *.* TO {};",
                scan.db.client.login.account
            ))),
        outcome => Ok(outcome?),
    }
}
