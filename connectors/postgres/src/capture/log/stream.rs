//! A replication connection, which lasts from window to window and wakes a watcher.

use std::time::{Duration, Instant};

use datumsync_connector::{Error, Result};

use super::commits::{Commits, Cut, Gathered, Sorter};
use super::slot::{self, DECODING_MEMORY, Side};
use crate::capture::position::{Followed, LogPlace};
use crate::client::failure::OBJECT_IN_USE;
use crate::client::{Client, Reader, malformed};
use crate::codec::EPOCH_MICROSECONDS;
use crate::session::Db;
use crate::sql::list;

/// After this much silence, the server is asked how far it has read.
const SILENCE: Duration = Duration::from_millis(100);

/// The server sends each row by itself. Letting a long run of them gather saves both sides a wake-up for each.
const GATHER: Duration = Duration::from_millis(1);
const LONG_RUN: u64 = 2000;

/// Before another look at a commit that the last snapshot did not see.
const UNSEEN_PAUSE: Duration = Duration::from_millis(5);

/// A watcher takes a window for no other reason than to free this much of the log.
const WORTH_WAKING: u64 = 16 << 20;

pub struct Stream {
    client: Client,
    side: Side,
    /// Another reader has the slot, so this one reads a temporary copy of it.
    pub is_copy: bool,
    tables: Vec<String>,
    commits: Commits,
    confirmed: u64,
    /// Of the last window, if there was one.
    last_end: Option<u64>,
}

impl Stream {
    /// Starts at the slot's own position. Asked for an earlier one, the server would skip ahead in silence.
    pub fn start(side: Side, db: &mut Db, slot: &str, tables: &[Followed]) -> Result<Stream> {
        // With no time-out, a window may take as long as it needs, and only a shutdown asks for a reply.
        let settings = [("replication", "database"), ("wal_sender_timeout", "0"), DECODING_MEMORY];
        let mut client = Client::connect(&side.address, &settings)?;
        let options = slot::plugin_options(db, slot, tables)?;
        let options = list(options.iter().map(|(name, value)| format!("{name} '{value}'")));
        let start = |slot: &str| format!("START_REPLICATION SLOT {slot} LOGICAL 0/0 ({options})");
        let mut read = slot.to_owned();
        match client.start_copy(&start(slot)) {
            Err(failure) if failure.is(OBJECT_IN_USE) => {
                let name = "'datumsync_reader_' || pg_backend_pid()";
                let sql = format!("SELECT slot_name FROM pg_copy_logical_replication_slot('{slot}', {name}, true)");
                read = client.ask(&sql)?.pop().ok_or_else(malformed)?;
                client.start_copy(&start(&read))?;
            }
            outcome => outcome?,
        }
        let (confirmed, mut commits) = (slot::confirmed(db, &read)?, Commits::default());
        commits.reached = confirmed;
        let tables = tables.iter().map(Followed::id).collect();
        Ok(Stream { client, side, is_copy: read != slot, tables, commits, confirmed, last_end: None })
    }

    pub fn serves(&self, tables: &[Followed]) -> bool {
        self.client.is_streaming() && tables.iter().map(Followed::id).eq(self.tables.iter().cloned())
    }

    /// Reads every commit before the cut's end, and keeps for later those that the snapshot does not see.
    pub fn cut(&mut self, db: &mut Db, cut: Cut) -> Result<(LogPlace, Vec<Gathered>)> {
        if self.commits.reached < cut.end {
            self.side.flush_to(db, cut.end)?;
        }
        let (mut sorter, mut run) = (self.commits.open_window(cut)?, 0);
        while self.commits.open.map_or(self.commits.reached, |commit| commit.position) < cut.end {
            if run > LONG_RUN && self.client.is_drained() {
                std::thread::sleep(GATHER);
            }
            if self.step(SILENCE, Some(&mut sorter))? {
                run += 1;
            } else {
                self.report(true)?;
            }
        }
        if self.last_end.replace(cut.end).is_none() {
            sorter.check_continuity(self.confirmed)?;
        }
        Ok(self.commits.close_window(sorter, self.confirmed))
    }

    /// Whether there is reason for a window, within `timeout`.
    pub fn wait(&mut self, timeout: Duration) -> Result<bool> {
        let end = Instant::now() + timeout;
        if !self.commits.unseen.is_empty() {
            std::thread::sleep(timeout.min(UNSEEN_PAUSE));
            return Ok(true);
        }
        while self.commits.open.is_none() && self.commits.reached < self.last_end.unwrap_or(0) + WORTH_WAKING {
            let Some(left) = end.checked_duration_since(Instant::now()) else { return Ok(false) };
            self.step(left, None)?;
        }
        Ok(true)
    }

    pub fn confirm(&mut self, position: u64) -> Result<()> {
        self.confirmed = self.confirmed.max(position);
        self.report(false)
    }

    fn report(&mut self, wants_reply: bool) -> Result<()> {
        let position = self.confirmed.to_be_bytes();
        let now = jiff::Timestamp::now().as_microsecond() - EPOCH_MICROSECONDS;
        self.client.send_copy(&[b"r", &position, &position, &position, &now.to_be_bytes(), &[wants_reply.into()]])
    }

    /// Takes one message, and returns whether there was one.
    fn step(&mut self, timeout: Duration, sorter: Option<&mut Sorter>) -> Result<bool> {
        let Some(mut message) = self.client.receive_copy(timeout)?.map(Reader) else { return Ok(false) };
        if message.u8()? != b'k' {
            let _positions_and_time = message.bytes(24)?;
            return self.commits.take(message, sorter).map(|()| true);
        }
        let (position, _time, wants_reply) = (message.u64()?, message.u64()?, message.u8()? == 1);
        self.commits.reached = self.commits.reached.max(position);
        // The shutdown would wait for a confirmation that only the target's commit can justify.
        if wants_reply {
            return Err(Error::unavailable("the server is shutting down").at(&self.side.address));
        }
        Ok(true)
    }
}

impl Drop for Stream {
    /// The next run finds the slot free, and the last confirmation taken.
    fn drop(&mut self) {
        self.client.hang_up();
    }
}
