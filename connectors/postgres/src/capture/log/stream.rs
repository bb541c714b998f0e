//! A replication connection, cut into windows that match the source's snapshots.

use std::time::{Duration, Instant};

use datumsync_connector::{Error, Result};

use super::decode::Decoder;
use crate::capture::journal::{Event, Spool};
use crate::capture::position::{Followed, LogPlace, Witness, restored_source};
use crate::capture::{Request, Snapshot, restored_target};
use crate::client::failure::OBJECT_IN_USE;
use crate::client::{Address, Client, Reader, malformed};
use crate::codec::Codec;
use crate::session::Db;

/// After this much silence, the server is asked how far it has read.
const SILENCE: Duration = Duration::from_millis(100);

/// The server sends each row by itself. Letting a long run of them gather saves both sides a wake-up for each.
const GATHER: Duration = Duration::from_millis(1);
const LONG_RUN: u64 = 2000;

/// A watcher takes a window for no other reason than to free this much of the log.
const WORTH_WAKING: u64 = 16 << 20;

/// Marks an event whose key the log lacks.
const NO_KEY: &[u8] = &[];

pub struct Stream {
    client: Client,
    address: Address,
    /// For writing to the source while its other connection holds the snapshot.
    flusher: Option<Client>,
    /// Another reader has the slot, so this one reads a temporary copy of it.
    pub is_copy: bool,
    tables: Vec<String>,
    decoder: Decoder,
    confirmed: u64,
    /// Every commit before this position has been read, apart from the open one.
    reached: u64,
    last_end: u64,
    open: Option<Commit>,
    witness: Witness,
    /// Where the stream started, if it is still to be shown that the log before `since` is the one that was consumed.
    unproven_from: Option<u64>,
    /// The events of commits that the last snapshot did not see yet, each after its commit and table.
    unseen: Spool,
}

#[derive(Clone, Copy)]
struct Commit {
    position: u64,
    time: i64,
    transaction: u32,
}

#[derive(Default)]
pub struct Gathered {
    pub events: Spool,
    pub lacks_keys: bool,
}

/// Sorts events into those consumed, those of this window, and those of a later one.
struct Sorter<'a> {
    since: Option<(LogPlace, &'a Snapshot)>,
    request: &'a Request<'a>,
    gathered: Vec<Gathered>,
    unseen: Spool,
    first_unseen: Option<u64>,
}

impl Sorter<'_> {
    fn take(&mut self, commit: Commit, table: usize, event: Event) -> Result<()> {
        let transaction = self.request.snapshot.widen(commit.transaction);
        let is_consumed = self.since.is_some_and(|(since, seen)| {
            commit.position < since.resume || commit.position < since.end && seen.sees(transaction)
        });
        if !self.request.snapshot.sees(transaction) {
            self.first_unseen.get_or_insert(commit.position);
            let prefix = [commit.position, commit.transaction.into(), table as u64].map(u64::to_be_bytes);
            event.write(prefix.as_flattened(), &mut self.unseen)
        } else if is_consumed || !self.request.resuming[table] {
            Ok(())
        } else if event.key == NO_KEY {
            self.gathered[table].lacks_keys = true;
            Ok(())
        } else {
            event.write(&[], &mut self.gathered[table].events)
        }
    }
}

pub fn spell(position: u64) -> String {
    format!("{:X}/{:X}", position >> 32, position as u32)
}

impl Stream {
    /// Starts at the slot's own position. Asked for an earlier one, the server would skip ahead in silence.
    pub fn start(
        address: &Address,
        db: &mut Db,
        slot: &str,
        tables: &[Followed],
        since: Option<LogPlace>,
    ) -> Result<Stream> {
        // With no time-out, a window may take as long as it needs, and only a shutdown asks for a reply.
        let mut client = Client::connect(address, &[("replication", "database"), ("wal_sender_timeout", "0")])?;
        let mut is_binary = db.server.version >= 140_000;
        for followed in tables {
            is_binary &= followed.key()?.into_iter().all(|own| Codec::of(own).reads_binary());
        }
        let options =
            format!("proto_version '1', publication_names '{slot}'{}", if is_binary { ", binary 'true'" } else { "" });
        let start = |client: &mut Client, slot: &str| {
            client.start_copy(&format!("START_REPLICATION SLOT {slot} LOGICAL 0/0 ({options})"))
        };
        let mut read = slot.to_owned();
        match start(&mut client, slot) {
            Err(failure) if failure.is(OBJECT_IN_USE) => {
                let sql = format!(
                    "SELECT slot_name FROM pg_copy_logical_replication_slot('{slot}', 'datumsync_reader_' || pg_backend_pid(), true)"
                );
                read = client.ask(&sql)?.pop().ok_or_else(malformed)?;
                start(&mut client, &read)?;
            }
            outcome => outcome?,
        }
        let sql = "SELECT (confirmed_flush_lsn - '0/0')::int8 AS value FROM pg_replication_slots WHERE slot_name = $1";
        let confirmed: u64 = db.client.value(sql, &[&read])?.ok_or_else(malformed)?;
        let stream = Stream {
            client,
            address: address.clone(),
            flusher: None,
            is_copy: read != slot,
            tables: tables.iter().map(Followed::id).collect(),
            decoder: Decoder::default(),
            confirmed,
            reached: confirmed,
            last_end: confirmed,
            open: None,
            witness: Witness { position: confirmed, time: None },
            unproven_from: since.map(|_| confirmed),
            unseen: Spool::default(),
        };
        if since.is_some_and(|since| since.resume < confirmed) { Err(restored_target()) } else { Ok(stream) }
    }

    pub fn serves(&self, tables: &[Followed]) -> bool {
        self.client.is_streaming() && tables.iter().map(Followed::id).eq(self.tables.iter().cloned())
    }

    /// Reads every commit before `end`, and keeps for later those that the snapshot does not see.
    pub fn cut(
        &mut self,
        db: &mut Db,
        request: &Request,
        since: Option<(LogPlace, &Snapshot)>,
        end: u64,
    ) -> Result<(LogPlace, Vec<Gathered>)> {
        if end < self.confirmed {
            return Err(Error::unavailable("the replication slot moved on while it was opened"));
        }
        self.flush_to(db, end)?;
        self.decoder.follow(request.tables)?;
        let gathered = request.tables.iter().map(|_| Gathered::default()).collect();
        let mut sorter = Sorter { since, request, gathered, unseen: Spool::default(), first_unseen: None };
        std::mem::take(&mut self.unseen).for_each(|record| {
            let mut reader = Reader(record);
            let (position, transaction, table) = (reader.u64()?, reader.u64()? as u32, reader.u64()? as usize);
            let event = Event::read(reader.0)?;
            sorter.take(Commit { position, time: event.time, transaction }, table, event)
        })?;
        if let Some((start, (since, _))) = self.unproven_from.take().zip(since) {
            self.read_to(since.end, &mut sorter)?;
            let is_same_log = match self.witness.time {
                Some(_) if since.witness.time.is_none() => self.witness.position < since.witness.position,
                Some(_) => self.witness == since.witness,
                None => since.witness.time.is_none() || since.witness.position < start,
            };
            if !is_same_log {
                return Err(restored_source());
            }
            self.witness = since.witness;
        }
        self.read_to(end, &mut sorter)?;
        (self.unseen, self.last_end) = (sorter.unseen, end);
        Ok((LogPlace { resume: sorter.first_unseen.unwrap_or(end), end, witness: self.witness }, sorter.gathered))
    }

    /// The server sends only what is on disk, and a snapshot may see an asynchronous commit that is not.
    fn flush_to(&mut self, db: &mut Db, end: u64) -> Result<()> {
        if self.reached < end && db.client.is_true(&format!("SELECT pg_current_wal_flush_lsn() < '{}'", spell(end)))? {
            let settings = [("synchronous_commit", "local"), ("default_transaction_read_only", "off")];
            let flusher = self.flusher.take().map_or_else(|| Client::connect(&self.address, &settings), Ok)?;
            self.flusher.insert(flusher).run("SELECT pg_logical_emit_message(true, 'datumsync', '')")?;
        }
        Ok(())
    }

    fn read_to(&mut self, end: u64, sorter: &mut Sorter) -> Result<()> {
        let mut run = 0;
        while self.open.map_or(self.reached, |commit| commit.position) < end {
            if run > LONG_RUN && self.client.is_drained() {
                std::thread::sleep(GATHER);
            }
            if self.step(SILENCE, Some(sorter))? {
                run += 1;
            } else {
                self.report(true)?;
            }
        }
        Ok(())
    }

    /// Whether there is reason for a window, within `timeout`.
    pub fn wait(&mut self, timeout: Duration) -> Result<bool> {
        let end = Instant::now() + timeout;
        if !self.unseen.is_empty() {
            std::thread::sleep(timeout.min(5 * GATHER));
            return Ok(true);
        }
        while self.open.is_none() && self.reached < self.last_end + WORTH_WAKING {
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
        let now = jiff::Timestamp::now().as_microsecond() - crate::codec::EPOCH_MICROSECONDS;
        self.client.send_copy(&[b"r", &position, &position, &position, &now.to_be_bytes(), &[wants_reply.into()]])
    }

    /// Takes one message, and returns whether there was one. Rows come only within a commit, and so with a sorter.
    fn step(&mut self, timeout: Duration, sorter: Option<&mut Sorter>) -> Result<bool> {
        let Some(mut message) = self.client.receive_copy(timeout)?.map(Reader) else { return Ok(false) };
        if message.u8()? == b'k' {
            let (position, _time, wants_reply) = (message.u64()?, message.u64()?, message.u8()? == 1);
            self.reached = self.reached.max(position);
            // The shutdown would wait for a confirmation that only the target's commit can justify.
            return if wants_reply {
                Err(Error::unavailable("the server is shutting down").at(&self.address))
            } else {
                Ok(true)
            };
        }
        let _positions_and_time = message.bytes(24)?;
        match (message.u8()?, self.open, sorter) {
            (b'B', None, _) => {
                let (position, time, transaction) = (message.u64()?, message.u64()?.cast_signed(), message.u32()?);
                self.open = Some(Commit { position, time, transaction });
            }
            (b'C', Some(_), _) => {
                let (_flags, _position, end) = (message.u8()?, message.u64()?, message.u64()?);
                (self.open, self.reached) = (None, self.reached.max(end));
            }
            (b'R', ..) => self.decoder.learn_relation(message)?,
            // Types and origins say nothing of keys. A truncation shows in the table's storage.
            (b'Y' | b'O' | b'T', ..) => {}
            (letter @ (b'I' | b'U' | b'D'), Some(commit), Some(sorter)) => {
                self.witness = Witness { position: commit.position, time: Some(commit.time) };
                self.decoder.read_row(Event::op_of(letter), message, &mut |table, op, key| {
                    sorter.take(commit, table, Event { op, time: commit.time, key: key.unwrap_or(NO_KEY) })
                })?;
            }
            _ => return Err(malformed()),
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
