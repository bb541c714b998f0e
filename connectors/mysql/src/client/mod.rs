//! The client's side of the protocol. Rows are lent from one buffer, and statements can be sent ahead of their replies.

mod address;
pub mod failure;
mod login;
mod tls;
pub mod values;
pub mod wire;

use std::collections::HashMap;
use std::ops::Range;

use datumsync_connector::{Error, Result, Value};
use datumsync_sql::RowSink;

pub use address::{Address, redact};
use failure::{Failure, Login, Outcome, ServerError};
pub use values::{Field, Parameters};
use wire::{Reader, Wire, malformed};

const COM_QUIT: u8 = 1;
const COM_QUERY: u8 = 3;
const COM_PING: u8 = 14;
const COM_BINLOG_DUMP: u8 = 18;
const COM_STMT_PREPARE: u8 = 22;
const COM_STMT_EXECUTE: u8 = 23;
const COM_STMT_CLOSE: u8 = 25;

const MORE_RESULTS: u64 = 8;

/// The server limits prepared statements, and each takes its memory.
const MAX_PREPARED: usize = 48;

/// The replies to so many statements fit the socket's buffer, so neither side waits for the other to read.
const SENT_AHEAD: usize = 64;

pub enum Reply<'a> {
    Fields(&'a [Field]),
    Row(&'a [Value<'a>]),
}

pub type ReplySink<'a> = &'a mut dyn FnMut(Reply) -> Result<()>;

pub struct Client {
    wire: Wire,
    /// False once an exchange was broken off.
    is_usable: bool,
    prepared: HashMap<String, u32>,
    pub login: Login,
    /// Whether the server had warnings about the last statement that succeeded.
    pub has_warnings: bool,
}

fn lost(error: &std::io::Error) -> Error {
    let cause = match error.kind() {
        std::io::ErrorKind::UnexpectedEof => "the other end closed it".to_owned(),
        _ => error.to_string(),
    };
    Error::unavailable(format!("the connection to the MySQL server was lost: {cause}"))
}

fn rows_to(visit: RowSink<'_>) -> impl FnMut(Reply) -> Result<()> {
    move |reply| if let Reply::Row(row) = reply { visit(row) } else { Ok(()) }
}

impl Client {
    fn new(wire: Wire, address: &Address) -> Self {
        let account = crate::sql::account(&format!("{}@%", address.user));
        Client {
            wire,
            is_usable: false,
            has_warnings: false,
            prepared: HashMap::new(),
            login: Login { account, database: address.database.clone() },
        }
    }

    fn flush(&mut self) -> Outcome<()> {
        Ok(self.wire.flush().map_err(|error| lost(&error))?)
    }

    #[inline]
    fn receive(&mut self) -> Outcome<()> {
        self.wire.receive().map_err(|error| lost(&error))?;
        match &self.wire.payload[..] {
            [0xff, body @ ..] => Err(Failure::Server(ServerError::parse(body, &self.login))),
            _ => Ok(()),
        }
    }

    fn is_at_end(&self) -> bool {
        self.wire.payload.len() < 9 && self.wire.payload.first() == Some(&0xfe)
    }

    /// Only a server's error ends an exchange early and leaves the connection in step.
    fn exchange<T>(&mut self, work: impl FnOnce(&mut Self) -> Outcome<T>) -> Outcome<T> {
        if !self.is_usable {
            return Err(Error::unavailable("the connection to the MySQL server was lost").into());
        }
        let outcome = work(self);
        self.is_usable = !matches!(outcome, Err(Failure::Other(_)));
        outcome
    }

    fn read_fields(&mut self, count: usize) -> Outcome<Vec<Field>> {
        let mut fields = Vec::new();
        for _ in 0..count {
            self.receive()?;
            fields.push(Field::parse(&self.wire.payload)?);
        }
        if count > 0 {
            self.receive()?;
        }
        Ok(fields)
    }

    /// Returns how many rows were changed, unless the reply was only rows.
    fn read_reply(&mut self, is_binary: bool, visit: ReplySink) -> Outcome<Option<u64>> {
        let (mut changed, mut scratch) = (None, Vec::new());
        loop {
            self.receive()?;
            let mut reader = Reader(&self.wire.payload);
            let (status, warnings) = match reader.length()? {
                0 => {
                    changed = Some(reader.length()? as u64);
                    (reader.length().and_then(|_| reader.number(2))?, reader.number(2)?)
                }
                count => {
                    let fields = self.read_fields(count)?;
                    visit(Reply::Fields(&fields))?;
                    while self.receive().map(|()| !self.is_at_end())? {
                        visit(Reply::Row(&values::read_row(&fields, is_binary, &self.wire.payload, &mut scratch)?))?;
                    }
                    let end = Reader(&self.wire.payload).number(5)?;
                    (end >> 24, end >> 8 & 0xffff)
                }
            };
            if status & MORE_RESULTS == 0 {
                self.has_warnings = warnings > 0;
                return Ok(changed);
            }
        }
    }

    pub fn ping(&mut self) -> Outcome<()> {
        self.ask_once(&[&[COM_PING]], &mut |_| Ok(())).map(drop)
    }

    fn ask_once(&mut self, command: &[&[u8]], visit: ReplySink) -> Outcome<Option<u64>> {
        self.exchange(|client| {
            client.wire.command(command);
            client.flush()?;
            client.read_reply(false, visit)
        })
    }

    /// Sends a statement as it is. Its floats and times come as the server prints them.
    pub fn send(&mut self, sql: &str, visit: ReplySink) -> Outcome<Option<u64>> {
        self.ask_once(&[&[COM_QUERY], sql.as_bytes()], visit)
    }

    pub fn run(&mut self, sql: &str) -> Outcome<u64> {
        Ok(self.send(sql, &mut |_| Ok(()))?.unwrap_or(0))
    }

    pub fn query(&mut self, sql: &str, visit: RowSink) -> Outcome<()> {
        self.send(sql, &mut rows_to(visit)).map(drop)
    }

    /// The first `N` cells of each row, as text. NULL is empty.
    pub fn texts<const N: usize>(&mut self, sql: &str) -> Outcome<Vec<[String; N]>> {
        let mut rows = Vec::new();
        self.query(sql, &mut |row| {
            rows.push(row.first_chunk::<N>().ok_or_else(malformed)?.map(|value| match value {
                Value::Null => String::new(),
                Value::Blob(bytes) => Value::Text(bytes).to_string(),
                value => value.to_string(),
            }));
            Ok(())
        })?;
        Ok(rows)
    }

    pub fn first<const N: usize>(&mut self, sql: &str) -> Outcome<Option<[String; N]>> {
        Ok(self.texts(sql)?.into_iter().next())
    }

    fn prepare(&mut self, sql: &str) -> Outcome<u32> {
        if let Some(&id) = self.prepared.get(sql) {
            return Ok(id);
        }
        if self.prepared.len() == MAX_PREPARED {
            self.prepared.drain().for_each(|(_, id)| self.wire.command(&[&[COM_STMT_CLOSE], &id.to_le_bytes()]));
        }
        self.wire.command(&[&[COM_STMT_PREPARE], sql.as_bytes()]);
        self.flush()?;
        self.receive()?;
        let mut reader = Reader(&self.wire.payload);
        let (id, fields, parameters) = ((reader.number(5)? >> 8) as u32, reader.number(2)?, reader.number(2)?);
        self.read_fields(parameters as usize)?;
        self.read_fields(fields as usize)?;
        self.prepared.insert(sql.to_owned(), id);
        Ok(id)
    }

    fn put_execute(&mut self, id: u32, parameters: &Parameters, range: Range<usize>) {
        const NO_CURSOR_AND_ONCE: &[u8] = &[0, 1, 0, 0, 0];
        let head = parameters.head(range.clone());
        self.wire.command(&[&[COM_STMT_EXECUTE], &id.to_le_bytes(), NO_CURSOR_AND_ONCE, &head, parameters.data(range)]);
    }

    /// Runs a statement with these of the parameters bound. Its values come exactly.
    pub fn send_bound(
        &mut self,
        sql: &str,
        parameters: &Parameters,
        range: Range<usize>,
        visit: ReplySink,
    ) -> Outcome<Option<u64>> {
        self.exchange(|client| {
            let id = client.prepare(sql)?;
            client.put_execute(id, parameters, range);
            client.flush()?;
            client.read_reply(true, visit)
        })
    }

    pub fn query_bound(&mut self, sql: &str, parameters: &Parameters, visit: RowSink) -> Outcome<u64> {
        Ok(self.send_bound(sql, parameters, 0..parameters.count(), &mut rows_to(visit))?.unwrap_or(0))
    }

    /// Runs a statement for each `width` parameters, and returns the rows that were refused with their errors.
    pub fn run_each(
        &mut self,
        sql: &str,
        parameters: &Parameters,
        width: usize,
    ) -> Outcome<Vec<(usize, Box<ServerError>)>> {
        self.exchange(|client| {
            let (id, count) = (client.prepare(sql)?, parameters.count() / width);
            let mut errors = Vec::new();
            for rows in (0..count).step_by(SENT_AHEAD).map(|first| first..count.min(first + SENT_AHEAD)) {
                rows.clone().for_each(|row| client.put_execute(id, parameters, row * width..(row + 1) * width));
                client.flush()?;
                for row in rows {
                    match client.read_reply(true, &mut |_| Ok(())) {
                        Err(Failure::Server(error)) => errors.push((row, error)),
                        outcome => drop(outcome?),
                    }
                }
                if let Some(index) = errors.iter().position(|(_, error)| error.refusal().is_none()) {
                    return Err(Failure::Server(errors.swap_remove(index).1));
                }
            }
            Ok(errors)
        })
    }

    /// Gives `visit` each event of the binary log from a place on, until it returns false or the log ends.
    pub fn dump_log(mut self, file: &str, offset: u32, visit: &mut dyn FnMut(&[u8]) -> Result<bool>) -> Outcome<()> {
        const STOP_AT_END_AS_NO_REPLICA: &[u8] = &[1, 0, 0, 0, 0, 0];
        self.is_usable = false;
        self.wire.command(&[&[COM_BINLOG_DUMP], &offset.to_le_bytes(), STOP_AT_END_AS_NO_REPLICA, file.as_bytes()]);
        self.flush()?;
        while self.receive().map(|()| !self.is_at_end())? && visit(self.wire.payload.get(1..).ok_or_else(malformed)?)? {
        }
        Ok(())
    }
}

impl Drop for Client {
    /// The server counts and logs a connection that ends without a word.
    fn drop(&mut self) {
        if self.is_usable {
            self.wire.command(&[&[COM_QUIT]]);
            let _ = self.wire.flush();
        }
    }
}
