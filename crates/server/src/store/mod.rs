//! The history: one SQLite file, which the server and `datumsync user` share.

mod audit;
mod outbox;
mod runs;

use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::Duration;

use datumsync_error::{At, Error, Result, check_format};
use rusqlite::types::Type;
use rusqlite::{Connection, Params, Row, TransactionBehavior};
use serde::Serialize;
use serde::de::DeserializeOwned;

pub use audit::AuditEntry;
pub use outbox::{Delivery, Recipient};
pub use runs::{Bucket, Note, RunFilter};

use crate::lock;
use crate::time::{DAY, Time};

const FORMAT: u32 = 1;

const IDLE_RUN_DAYS: u32 = 7;
const MIN_AUDIT_DAYS: u32 = 366;

pub struct Store {
    database: Mutex<Connection>,
    path: PathBuf,
}

/// Made on first use, for its owner alone.
pub fn state_folder(folder: &Path) -> Result<PathBuf> {
    if !folder.is_dir() {
        let cure = "name the folder that holds the pipeline files";
        return Err(Error::usage("it is not a folder").with_cure(cure).at(folder.display()));
    }
    let state = folder.join(".datumsync-server");
    datumsync_platform::create_private_folder(&state).at(state.display()).map(|()| state)
}

fn explain(error: rusqlite::Error) -> Error {
    Error::system(error)
        .with_cure("check the disk and the file's owner; if it is damaged, move it away to start afresh")
}

impl Store {
    pub fn open(folder: &Path) -> Result<Self> {
        let path = state_folder(folder)?.join("history.sqlite");
        let database = Connection::open(&path).map_err(explain).at(path.display())?;
        let store = Store { database: Mutex::new(database), path };
        store.with(|database| database.execute_batch("PRAGMA busy_timeout = 5000; PRAGMA foreign_keys = ON"))?;
        let format = store.atomically(|database| {
            let format: u32 = database.query_row("PRAGMA user_version", [], |row| row.get(0))?;
            if format == 0 {
                database.execute_batch(include_str!("schema.sql"))?;
                database.pragma_update(None, "user_version", FORMAT)?;
            }
            Ok(format)
        })?;
        check_format(format, FORMAT, "it").at(store.path.display())?;
        store.with(|database| database.execute_batch("PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL"))?;
        Ok(store)
    }

    fn with<T>(&self, work: impl FnOnce(&mut Connection) -> rusqlite::Result<T>) -> Result<T> {
        work(&mut lock(&self.database)).map_err(explain).at(self.path.display())
    }

    pub fn atomically<T>(&self, work: impl FnOnce(&Connection) -> rusqlite::Result<T>) -> Result<T> {
        self.with(|database| {
            let transaction = database.transaction_with_behavior(TransactionBehavior::Immediate)?;
            work(&transaction).and_then(|value| transaction.commit().map(|()| value))
        })
    }

    /// Returns how many rows it changed.
    pub fn execute(&self, sql: &str, values: impl Params) -> Result<usize> {
        self.with(|database| database.execute(sql, values))
    }

    pub fn select<T>(
        &self,
        sql: &str,
        values: impl Params,
        read: impl FnMut(&Row) -> rusqlite::Result<T>,
    ) -> Result<Vec<T>> {
        self.with(|database| database.prepare(sql)?.query_map(values, read)?.collect())
    }

    /// Deletes in small steps, so that nobody waits long for the database.
    pub fn prune(&self, keep_days: u32) -> Result<()> {
        let rules = [
            ("runs", "is_notable = 0 AND finished < ?", keep_days.min(IDLE_RUN_DAYS)),
            ("runs", "is_notable = 1 AND finished < ?", keep_days),
            ("alerts", "time < ?", keep_days),
            ("audit", "time < ?", keep_days.max(MIN_AUDIT_DAYS)),
            ("sessions", "expires < ?", 0),
        ];
        for (table, condition, days) in rules {
            let sql =
                format!("DELETE FROM {table} WHERE rowid IN (SELECT rowid FROM {table} WHERE {condition} LIMIT 500)");
            while self.execute(&sql, [Time::now() - days * DAY])? > 0 {
                std::thread::sleep(Duration::from_millis(20));
            }
        }
        for pipeline in self.select("SELECT DISTINCT pipeline FROM notes", [], |row| row.get::<_, String>(0))? {
            let sql = "DELETE FROM changes WHERE pipeline = ? AND minute < ?";
            self.execute(sql, (pipeline, Time::now() - keep_days * DAY))?;
        }
        Ok(())
    }
}

fn to_json(value: &impl Serialize) -> String {
    serde_json::to_string(value).unwrap_or_default()
}

fn damaged(column: usize) -> impl Fn(serde_json::Error) -> rusqlite::Error {
    move |error| rusqlite::Error::FromSqlConversionFailure(column, Type::Text, error.into())
}

fn json_at<T: DeserializeOwned>(row: &Row, column: usize) -> rusqlite::Result<T> {
    serde_json::from_str(&row.get::<_, String>(column)?).map_err(damaged(column))
}

/// Reads what [`crate::word`] wrote.
pub fn word_at<T: DeserializeOwned>(row: &Row, column: usize) -> rusqlite::Result<T> {
    serde_json::from_value(row.get::<_, String>(column)?.into()).map_err(damaged(column))
}
