//! A replication slot, as plain SQL reaches it.

use datumsync_connector::Result;

use super::commits::{Commits, Cut, Gathered};
use crate::capture::position::{Followed, LogPlace};
use crate::client::failure::OBJECT_IN_USE;
use crate::client::{Address, Client, Reader, malformed};
use crate::codec::Codec;
use crate::session::Db;
use crate::sql::list;

/// Past this, the server spills a transaction to disk with a system call for each row.
pub const DECODING_MEMORY: (&str, &str) = ("logical_decoding_work_mem", "256MB");

pub fn spell(position: u64) -> String {
    format!("{:X}/{:X}", position >> 32, position as u32)
}

/// The binary form spares the server spelling out the columns that are not read.
pub fn plugin_options<'a>(db: &Db, publication: &'a str, tables: &[Followed]) -> Result<Vec<(&'a str, &'a str)>> {
    let mut is_binary = db.server.version >= 140_000;
    for followed in tables {
        is_binary &= followed.key()?.into_iter().all(|own| Codec::of(own).reads_binary());
    }
    let options = [("proto_version", "1"), ("publication_names", publication)];
    Ok(options.into_iter().chain(is_binary.then_some(("binary", "true"))).collect())
}

pub fn confirmed(db: &mut Db, slot: &str) -> Result<u64> {
    let sql = "SELECT (confirmed_flush_lsn - '0/0')::int8 AS value FROM pg_replication_slots WHERE slot_name = $1";
    db.client.value(sql, &[slot])?.ok_or_else(malformed)
}

/// A slot is decoded from its restart point, which follows its position only a step at a time. Until it has caught up,
/// the server keeps that stretch of the log, and every run reads it again.
const RESTARTS_FAR_BACK: &str = "confirmed_flush_lsn - restart_lsn > 4 << 20";

pub fn restarts_far_back(db: &mut Db, slot: &str) -> Result<bool> {
    let sql = format!("SELECT true AS value FROM pg_replication_slots WHERE slot_name = $1 AND {RESTARTS_FAR_BACK}");
    Ok(db.client.value(&sql, &[slot])?.unwrap_or(false))
}

/// Returns false if a reader has the slot.
pub fn advance(db: &mut Db, slot: &str, position: u64) -> Result<bool> {
    let sql = format!(
        "SELECT (pg_replication_slot_advance(slot_name, wanted)).end_lsn::text AS value
         FROM pg_replication_slots, CAST($2 AS pg_lsn) wanted
         WHERE slot_name = $1 AND (confirmed_flush_lsn < wanted OR confirmed_flush_lsn = wanted AND {RESTARTS_FAR_BACK})"
    );
    match db.client.value::<String>(&sql, &[slot, &spell(position)]) {
        Err(failure) if failure.is(OBJECT_IN_USE) => Ok(false),
        outcome => Ok(outcome.map(|_| true)?),
    }
}

/// A connection beside the one that holds the snapshot, made on first use.
pub struct Side {
    pub address: Address,
    client: Option<Client>,
}

impl Side {
    pub fn new(address: &Address) -> Self {
        Side { address: address.clone(), client: None }
    }

    fn client(&mut self) -> Result<&mut Client> {
        let settings = [("synchronous_commit", "local"), ("default_transaction_read_only", "off"), DECODING_MEMORY];
        let client = self.client.take().map_or_else(|| Client::connect(&self.address, &settings), Ok)?;
        Ok(self.client.insert(client))
    }

    /// The server decodes only what is on disk, and a snapshot may see an asynchronous commit that is not.
    pub fn flush_to(&mut self, db: &mut Db, end: u64) -> Result<()> {
        if db.client.is_true(&format!("SELECT pg_current_wal_flush_lsn() < '{}'", spell(end)))? {
            self.client()?.run("SELECT pg_logical_emit_message(true, 'datumsync', '')")?;
        }
        Ok(())
    }

    /// Reads one window by a query. For a backlog that costs the server a third of what a stream does, which makes
    /// system calls for each record. None if another reader has the slot.
    pub fn peek(&mut self, db: &mut Db, slot: &str, cut: Cut) -> Result<Option<(LogPlace, Vec<Gathered>)>> {
        self.flush_to(db, cut.end)?;
        let options = plugin_options(db, slot, cut.request.tables)?;
        let options = list(options.iter().map(|(name, value)| format!("'{name}', '{value}'")));
        let end = spell(cut.end);
        let sql = format!("SELECT data FROM pg_logical_slot_peek_binary_changes('{slot}', '{end}', NULL, {options})");
        let mut commits = Commits::default();
        let mut sorter = commits.open_window(cut)?;
        let mut take = |mut row: Reader| commits.take(Reader(row.cell()?.unwrap_or_default()), Some(&mut sorter));
        match self.client()?.stream(&sql, &[], &[true], &mut take) {
            Err(failure) if failure.is(OBJECT_IN_USE) => return Ok(None),
            outcome => outcome?,
        };
        let start = confirmed(db, slot)?;
        sorter.check_continuity(start)?;
        Ok(Some(commits.close_window(sorter, start)))
    }
}
