//! The log's events, turned into the keys of committed changes.

use std::borrow::Cow;
use std::collections::{BTreeMap, HashMap};
use std::io::{BufRead, BufReader, Read};

use datumsync_connector::{Error, Op, Result};
use datumsync_sql::capture::SUBSCRIPTIONS;
use datumsync_sql::journal::{Event, Spool};

use super::images::{Rows, Spelling, TableMap, Watched};
use super::statement::Statement;
use super::{Coordinate, Place, broken_off};
use crate::client::wire::{Reader, big_endian, little_endian, malformed};
use crate::db::Db;

const HEADER_BYTES: usize = 19;
const IGNORABLE: u64 = 0x80;

const QUERY: u8 = 2;
const ROTATE: u8 = 4;
const FORMAT_DESCRIPTION: u8 = 15;
const XID: u8 = 16;
const EXECUTE_LOAD: u8 = 18;
const TABLE_MAP: u8 = 19;
const INCIDENT: u8 = 26;
const XA_PREPARE: u8 = 38;
const PARTIAL_UPDATE: u8 = 39;
const COMPRESSED_TRANSACTION: u8 = 40;
const MARIADB_GTID: u8 = 162;
const START_ENCRYPTION: u8 = 164;
const COMPRESSED_QUERY: u8 = 165;

/// Each table's events, or None once some of its changes have no key in the log.
struct Changes(Vec<Option<Spool>>);

impl Changes {
    fn new(tables: usize) -> Self {
        Changes((0..tables).map(|_| Some(Spool::default())).collect())
    }

    fn touched(&self) -> impl Iterator<Item = usize> {
        (0..self.0.len()).filter(|&table| self.0[table].as_ref().is_none_or(|events| !events.is_empty()))
    }

    fn append(&mut self, later: Changes) -> Result<()> {
        for (own, later) in self.0.iter_mut().zip(later.0) {
            match (own.as_mut(), later) {
                (Some(own), Some(later)) => later.for_each(|record| own.push(&[record]))?,
                _ => *own = None,
            }
        }
        Ok(())
    }
}

enum Mapped {
    Watched(usize, Option<TableMap>),
    Subscriptions,
}

#[derive(PartialEq)]
enum Token<'a> {
    Awaited(&'a str),
    Seen,
    Committed,
    Done,
}

pub struct Scan<'a, S = Db> {
    pub db: &'a mut S,
    tables: &'a [Watched],
    position: Coordinate,
    /// What the first event must be.
    witness: Option<u32>,
    has_checksums: bool,
    token: Token<'a>,
    place: Option<Place>,
    maps: HashMap<u64, Mapped>,
    committed: Changes,
    /// The XA transaction that is being read, and its name. Others reach the log only if they commit.
    open: Option<(String, Changes)>,
    prepared: BTreeMap<String, Changes>,
}

fn damaged() -> Error {
    Error::needs_recopy("the binary log is damaged")
}

/// MariaDB's compression: a byte that says how wide the length is, the length, and zlib.
fn inflate(mut body: Reader<'_>) -> Result<Cow<'_, [u8]>> {
    let width = body.number(1)? as usize & 7;
    let (length, mut plain) = (big_endian(body.bytes(width)?), Vec::new());
    flate2::bufread::ZlibDecoder::new(body.0).take(length).read_to_end(&mut plain).map_err(|_| damaged())?;
    Ok(plain.into())
}

impl<'a, S: Spelling> Scan<'a, S> {
    pub fn new(db: &'a mut S, tables: &'a [Watched], from: &Place, token: Option<&'a str>) -> Self {
        // The keys of a transaction that was prepared in an earlier window are no longer at hand.
        let lost = |names: &Vec<String>| {
            Changes(tables.iter().map(|table| (!names.contains(&table.name)).then(Spool::default)).collect())
        };
        Scan {
            db,
            tables,
            position: from.start.clone(),
            witness: from.witness,
            has_checksums: false,
            token: token.map_or(Token::Done, Token::Awaited),
            place: None,
            maps: HashMap::new(),
            committed: Changes::new(tables.len()),
            open: None,
            prepared: from.prepared.iter().map(|(id, names)| (id.clone(), lost(names))).collect(),
        }
    }

    pub fn has_reached(&self, end: &Coordinate) -> bool {
        self.position.number() >= end.number()
    }

    pub fn has_changes(&self) -> bool {
        self.committed.touched().next().is_some()
    }

    pub fn prepared(&self) -> BTreeMap<String, Vec<String>> {
        let names = |changes: &Changes| changes.touched().map(|table| self.tables[table].name.clone()).collect();
        self.prepared.iter().map(|(id, changes)| (id.clone(), names(changes))).collect()
    }

    /// Each table's events, and the place of the token.
    pub fn finish(self) -> (Vec<Option<Spool>>, Option<Place>) {
        (self.committed.0, self.place)
    }

    /// Takes an event as the server sends it.
    pub fn take(&mut self, event: &[u8]) -> Result<()> {
        let header: &[u8; HEADER_BYTES] = event.first_chunk().ok_or_else(malformed)?;
        let (content, trailer) = event.split_at(event.len() - 4);
        let checksum = crc32fast::hash(content);
        let is_summed = u64::from(checksum) == little_endian(trailer);
        match header[4] {
            // The first one comes before the description that says whether events have checksums.
            ROTATE => {
                let mut body = Reader(if is_summed { content } else { event });
                let offset = body.bytes(HEADER_BYTES).and_then(|_| body.number(8))?;
                self.position = Coordinate { file: String::from_utf8_lossy(body.0).into_owned(), offset };
                return Ok(());
            }
            FORMAT_DESCRIPTION => {
                self.has_checksums = content.last() == Some(&1);
                return Ok(());
            }
            START_ENCRYPTION => return Ok(()),
            _ if self.witness.take().is_some_and(|witness| witness != checksum) => {
                return Err(broken_off(&self.position));
            }
            _ if self.has_checksums && !is_summed => return Err(damaged()),
            _ => self.read(if self.has_checksums { content } else { event })?,
        }
        // MariaDB 11.4 leaves it out within a transaction.
        let end = little_endian(&header[13..17]);
        self.position.offset = self.position.offset.max(end);
        if self.token == Token::Committed {
            let start = Coordinate {
                offset: end.checked_sub(event.len() as u64).ok_or_else(malformed)?,
                ..self.position.clone()
            };
            (self.token, self.place) =
                (Token::Done, Some(Place { start, witness: Some(checksum), prepared: self.prepared() }));
        }
        Ok(())
    }

    fn changes(&mut self) -> &mut Changes {
        self.open.as_mut().map_or(&mut self.committed, |(_, changes)| changes)
    }

    fn read(&mut self, event: &[u8]) -> Result<()> {
        let mut body = Reader(event);
        let (seconds, kind) = (body.number(4)?, body.number(1)? as u8);
        let flags = body.bytes(12).and_then(|_| body.number(2))?;
        match kind {
            TABLE_MAP => self.map_table(body)?,
            23..=25 | 30..=32 | PARTIAL_UPDATE | 166..=171 => self.read_rows(kind, seconds, body)?,
            QUERY | EXECUTE_LOAD | COMPRESSED_QUERY => self.read_statement(kind, body)?,
            XID => self.end_transaction(),
            XA_PREPARE => match self.open.take() {
                Some((_, changes)) if body.number(1)? == 1 => self.committed.append(changes)?,
                prepared => self.prepared.extend(prepared),
            },
            MARIADB_GTID => {
                const PREPARES_XA: u64 = 64;
                let is_xa = body.bytes(12).and_then(|_| body.number(1))? & PREPARES_XA != 0;
                self.open = is_xa.then(|| (String::new(), Changes::new(self.tables.len())));
            }
            COMPRESSED_TRANSACTION => self.unpack(body)?,
            // The server says that it failed to log something.
            INCIDENT => self.committed.0.fill_with(|| None),
            // Stops, heartbeats, GTIDs, checkpoints, remarks, and the values that go with a statement.
            3 | 5 | 9 | 11 | 13 | 14 | 17 | 27..=29 | 33..=37 | 41 | 42 | 160 | 161 | 163 => {}
            _ if flags & IGNORABLE != 0 => {}
            _ => {
                return Err(Error::data(format!("the binary log has an event of the unknown type {kind}"))
                    .with_cure("upgrade datumsync, or use `capture = \"trigger\"`"));
            }
        }
        Ok(())
    }

    fn end_transaction(&mut self) {
        self.maps.clear();
        if self.token == Token::Seen {
            self.token = Token::Committed;
        }
    }

    fn look_for_token(&mut self, bytes: &[u8]) {
        if matches!(self.token, Token::Awaited(token) if bytes.windows(token.len()).any(|part| part == token.as_bytes()))
        {
            self.token = Token::Seen;
        }
    }

    /// MySQL's compression: fields of a type, a length and a value, then the transaction's events.
    fn unpack(&mut self, mut body: Reader) -> Result<()> {
        const METHOD: usize = 2;
        let mut is_zstd = true;
        while let field @ 1.. = body.length()? {
            let value = body.counted()?;
            is_zstd &= field != METHOD || value == [0];
        }
        let mut events: Box<dyn BufRead> =
            if is_zstd { Box::new(BufReader::new(zstd::Decoder::with_buffer(body.0)?)) } else { Box::new(body.0) };
        let mut event = Vec::new();
        while !events.fill_buf().map_err(|_| damaged())?.is_empty() {
            event.resize(HEADER_BYTES, 0);
            events.read_exact(&mut event).map_err(|_| damaged())?;
            let rest = little_endian(&event[9..13])
                .checked_sub(HEADER_BYTES as u64)
                .filter(|_| event[4] != COMPRESSED_TRANSACTION);
            events.by_ref().take(rest.ok_or_else(damaged)?).read_to_end(&mut event).map_err(|_| damaged())?;
            self.read(&event)?;
        }
        Ok(())
    }

    fn map_table(&mut self, mut body: Reader) -> Result<()> {
        let id = body.number(6)?;
        body.bytes(2)?;
        let mut name = || {
            let name = self.db.fold(&String::from_utf8_lossy(body.prefixed(1)?));
            body.bytes(1).map(|_| name)
        };
        let (database, table) = (name()?, name()?);
        self.maps.remove(&id);
        if let Some(index) = self.tables.iter().position(|own| own.table == table && own.database == database) {
            self.maps.insert(id, Mapped::Watched(index, TableMap::parse(body)));
        } else if table == SUBSCRIPTIONS.name {
            self.maps.insert(id, Mapped::Subscriptions);
        }
        Ok(())
    }

    fn read_rows(&mut self, kind: u8, seconds: u64, mut body: Reader) -> Result<()> {
        let Some(mapped) = self.maps.get(&body.number(6)?) else { return Ok(()) };
        body.bytes(2)?;
        if matches!(kind, 30..=32 | PARTIAL_UPDATE | 169..=171) {
            body.number(2).and_then(|extra| body.bytes((extra as usize).saturating_sub(2)))?;
        }
        let op = match kind {
            23 | 30 | 166 | 169 => Op::Insert,
            25 | 32 | 168 | 171 => Op::Delete,
            _ => Op::Update,
        };
        let width = body.length()?.div_ceil(8);
        let first = body.bytes(width)?;
        let present = [first, if op == Op::Update { body.bytes(width)? } else { first }];
        let images = if kind >= 166 { inflate(body)? } else { body.0.into() };
        let Mapped::Watched(first, map) = mapped else {
            self.look_for_token(&images);
            return Ok(());
        };
        let rows = Rows { op, present, is_partial: kind == PARTIAL_UPDATE, images: &images };
        let changes = self.open.as_mut().map_or(&mut self.committed, |(_, changes)| changes);
        // A pipeline may follow a table more than once.
        let same =
            |own: &Watched| (&own.database, &own.table) == (&self.tables[*first].database, &self.tables[*first].table);
        for (table, slot) in self.tables.iter().zip(&mut changes.0).filter(|(table, _)| same(table)) {
            let is_keyed = match (map, slot.as_mut()) {
                (Some(map), Some(events)) => table.read_keys(self.db, map, &rows, &mut |op, key| {
                    Event { op, time: seconds.cast_signed() * 1_000_000, key }.write(&[], events)
                })?,
                _ => false,
            };
            slot.take_if(|_| !is_keyed);
        }
        Ok(())
    }

    fn read_statement(&mut self, kind: u8, mut body: Reader) -> Result<()> {
        let database_bytes = body.bytes(8).and_then(|_| body.number(1))? as usize;
        let settings_bytes = body.bytes(2).and_then(|_| body.number(2))? as usize;
        body.bytes(settings_bytes + if kind == EXECUTE_LOAD { 13 } else { 0 })?;
        let database = String::from_utf8_lossy(body.bytes(database_bytes)?);
        body.bytes(1)?;
        let text = if kind == COMPRESSED_QUERY { inflate(body)? } else { body.0.into() };
        self.look_for_token(&text);
        match Statement::read(&database, &text) {
            Statement::Commit => self.end_transaction(),
            Statement::Harmless => {}
            Statement::XaStart => self.open = Some((String::new(), Changes::new(self.tables.len()))),
            Statement::XaEnd(id) => self.open.iter_mut().for_each(|open| open.0.clone_from(&id)),
            Statement::XaRollback(id) => drop(self.prepared.remove(&id)),
            Statement::XaCommit(id) => match self.prepared.remove(&id) {
                Some(changes) => self.committed.append(changes)?,
                None => self.committed.0.fill_with(|| None),
            },
            Statement::Change(change) => {
                let tables = self.tables;
                for (table, slot) in tables.iter().zip(&mut self.changes().0) {
                    slot.take_if(|_| change.may_reach(&table.database, &table.table));
                }
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fuzz::NoServer;

    #[test]
    fn an_unknown_event_stops_the_run_unless_the_server_calls_it_ignorable() {
        let take = |flags: u64| {
            let start = Coordinate { file: "log.000001".to_owned(), offset: 4 };
            let mut event = [0; HEADER_BYTES];
            (event[4], event[17]) = (99, flags as u8);
            Scan::new(&mut NoServer, &[], &Place { start, witness: None, prepared: BTreeMap::new() }, None).take(&event)
        };
        let refusal = take(0).unwrap_err();
        assert!(refusal.message().ends_with("unknown type 99") && !refusal.kind().is_passing(), "{refusal}");
        take(IGNORABLE).unwrap();
    }
}
