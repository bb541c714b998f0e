//! How triggers wake a watcher.
//!
//! NOTIFY makes commits take turns, so editors send it only while a watcher sleeps. The sleeper holds an advisory lock
//! that each editor tries to share: one that fails notifies, and one that succeeds keeps watchers awake until it ends.

use std::time::{Duration, Instant};

use datumsync_connector::Result;

use super::registry::changes_table;
use crate::LOCK_CLASS;
use crate::capture::Snapshot;
use crate::session::Db;
use crate::sql::joined;

/// Between two looks while the lock cannot be had.
const NAP: Duration = Duration::from_millis(20);

/// The triggers' part. A transaction that has notified cannot be prepared.
pub fn waking() -> String {
    format!(
        "IF NOT pg_try_advisory_xact_lock_shared({LOCK_CLASS}, 0) AND current_setting('max_prepared_transactions') = '0' THEN
        PERFORM pg_notify('datumsync', '');
    END IF;"
    )
}

#[derive(Default)]
pub struct Sleeper {
    is_listening: bool,
    holds_lock: bool,
}

impl Sleeper {
    /// The statement that releases the lock, if it is held.
    pub fn wake(&mut self) -> String {
        match std::mem::take(&mut self.holds_lock) {
            true => format!("SELECT pg_advisory_unlock({LOCK_CLASS}, 0); COMMIT;"),
            false => String::new(),
        }
    }

    /// Whether the feeds get a change that `snapshot` does not see, within `timeout`.
    pub fn wait(&mut self, db: &mut Db, feeds: &[u32], snapshot: &Snapshot, timeout: Duration) -> Result<bool> {
        let end = Instant::now() + timeout;
        let has_news =
            |&feed: &u32| format!("EXISTS (SELECT FROM {} WHERE {})", changes_table(feed), snapshot.sql_unseen());
        let look = format!("SELECT {}", joined(feeds.iter().map(has_news), " OR "));
        let can_sleep = !db.server.allows_prepared_transactions;
        if can_sleep && !std::mem::replace(&mut self.is_listening, true) {
            db.client.run("LISTEN datumsync")?;
        }
        let mut must_look = !self.holds_lock;
        loop {
            if must_look && db.client.is_true(&look)? {
                return Ok(true);
            }
            if can_sleep && !self.holds_lock {
                self.holds_lock = db.client.is_true(&format!("SELECT pg_try_advisory_lock({LOCK_CLASS}, 0)"))?;
                if self.holds_lock {
                    continue;
                }
            }
            let Some(left) = end.checked_duration_since(Instant::now()) else { return Ok(false) };
            must_look =
                db.client.await_notification(if self.holds_lock { left } else { left.min(NAP) })? || !self.holds_lock;
        }
    }
}
