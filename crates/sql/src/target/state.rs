//! The engine's state, in one table beside the target's own.

use std::collections::BTreeMap;

use datumsync_connector::{Error, ItemSink, Result, Value, check_format};

use crate::OwnType::{Blob, Bytes, Text};
use crate::session::{bytes_at, collect, damaged};
use crate::{OwnTable, Session, digest};

const FORMAT: u8 = 1;
const FLUSH_BYTES: usize = 4 << 20;
const MAX_SECTION_BYTES: u32 = 500;

/// An index holds only so much of an item. Longer ones that start alike are told apart by a digest.
const INDEXED_BYTES: usize = 900;

/// `item` is a byte that keeps it from being empty, then the item's indexed part. `content` is the format, the
/// length of the item's rest, that rest, and the value.
pub const STATE: OwnTable = OwnTable {
    name: "datumsync_state",
    columns: &[("section", Text(MAX_SECTION_BYTES)), ("item", Bytes(1000)), ("content", Blob)],
    key_columns: 2,
};

pub struct StateTable {
    exists: bool,
    /// Whether this run created it.
    pub is_new: bool,
    /// Contents by section and stored item. None removes.
    unsaved: BTreeMap<(String, Vec<u8>), Option<Vec<u8>>>,
    unsaved_bytes: usize,
    sql_name: String,
}

impl StateTable {
    pub fn open(session: &impl Session, own_tables: &[String]) -> Self {
        let (exists, sql_name) =
            (own_tables.iter().any(|name| name == STATE.name), session.syntax().own_table(STATE.name));
        StateTable { exists, is_new: false, unsaved: BTreeMap::new(), unsaved_bytes: 0, sql_name }
    }

    /// Returns whether it is time to flush.
    pub fn queue(&mut self, section: &str, item: &[u8], value: Option<&[u8]>) -> Result<bool> {
        if section.len() > MAX_SECTION_BYTES as usize {
            return Err(Error::data("the table's name is too long").with_cure("give it a shorter `target`"));
        }
        let (indexed, rest) = item.split_at(item.len().min(INDEXED_BYTES));
        let suffix = if rest.is_empty() { String::new() } else { digest(&hex::encode(rest)) };
        let content = value.map(|value| [&[FORMAT], &(rest.len() as u32).to_be_bytes()[..], rest, value].concat());
        self.unsaved_bytes += 100 + item.len() + value.map_or(0, <[u8]>::len);
        self.unsaved.insert((section.to_owned(), [&[1], indexed, suffix.as_bytes()].concat()), content);
        Ok(self.unsaved_bytes > FLUSH_BYTES)
    }

    pub fn needs_creating(&self) -> bool {
        !self.exists && self.unsaved.values().any(Option::is_some)
    }

    pub fn create(&mut self, builder: &mut impl Session) -> Result<()> {
        builder.execute(&builder.syntax().create_table(&STATE), &[])?;
        (self.exists, self.is_new) = (true, true);
        Ok(())
    }

    pub fn flush(&mut self, writer: &mut impl Session) -> Result<()> {
        let (unsaved, table) = (std::mem::take(&mut self.unsaved), &self.sql_name);
        self.unsaved_bytes = 0;
        let (mut items, mut rows) = (Vec::new(), Vec::new());
        for ((section, item), content) in unsaved.iter().filter(|_| self.exists) {
            items.push(vec![Value::text(section), Value::Blob(item)]);
            rows.extend(
                content.as_ref().map(|content| vec![Value::text(section), Value::Blob(item), Value::Blob(content)]),
            );
        }
        if !items.is_empty() {
            writer.execute_each(&format!("DELETE FROM {table} WHERE section = ? AND item = ?"), &items)?;
        }
        if !rows.is_empty() {
            writer.execute_each(&format!("INSERT INTO {table} VALUES (?, ?, ?)"), &rows)?;
        }
        Ok(())
    }

    /// Of what is flushed.
    pub fn load(&self, session: &mut impl Session, section: &str, visit: ItemSink) -> Result<()> {
        if !self.exists {
            return Ok(());
        }
        let sql = format!("SELECT item, content FROM {} WHERE section = ? ORDER BY item", self.sql_name);
        session.query(&sql, &[Value::text(section)], &mut |row| {
            let (&[format, length @ ..], content) = bytes_at(row, 1)?.split_first_chunk::<5>().ok_or_else(damaged)?;
            check_format(format, FORMAT, "the target's state")?;
            let (rest, value) = content.split_at_checked(u32::from_be_bytes(length) as usize).ok_or_else(damaged)?;
            let indexed = bytes_at(row, 0)?.iter().skip(1).take(INDEXED_BYTES);
            visit((&indexed.chain(rest).copied().collect::<Vec<u8>>(), value))
        })
    }

    pub fn clear(&mut self, writer: &mut impl Session, section: &str) -> Result<()> {
        self.unsaved.retain(|(own, _), _| own != section);
        if self.exists {
            writer.execute(&format!("DELETE FROM {} WHERE section = ?", self.sql_name), &[Value::text(section)])?;
        }
        Ok(())
    }

    /// A conversion leaves no trace. Outside a transaction only.
    pub fn drop_if_unused(&mut self, writer: &mut impl Session) -> Result<()> {
        let sql = format!("SELECT 1 FROM dual WHERE EXISTS (SELECT 1 FROM {})", self.sql_name);
        if self.exists && collect(writer, &sql, &[], |_| Ok(()))?.is_empty() {
            writer.execute(&writer.syntax().drop_table(STATE.name), &[])?;
            self.exists = false;
        }
        Ok(())
    }
}
