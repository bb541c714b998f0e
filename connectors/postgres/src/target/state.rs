//! The engine's state, in one table for each target schema, so that users of different schemas share no rights.

use std::collections::BTreeMap;

use datumsync_connector::{Error, ItemSink, Result, State, Value};
use serde::Deserialize;

use super::{PostgresTarget, has_schema};
use crate::codec::{Cell, Codec};
use crate::layout::{Field, Layout, Tuples};
use crate::session::Db;
use crate::sql::{MAX_NAME_BYTES, digest, qualified, tolerating};
use crate::{OWN_SCHEMA, check_format};

const FORMAT: u32 = 1;
const FLUSH_BYTES: usize = 4 << 20;

#[derive(Default)]
pub struct Pending {
    exists: bool,
    /// Values by section and item. None removes.
    items: BTreeMap<(String, Vec<u8>), Option<Vec<u8>>>,
    bytes: usize,
    /// Whether the engine has saved anything, without which the table is not created.
    is_wanted: bool,
}

pub fn table_name(db: &Db) -> String {
    let name = format!("state_{}", db.server.schema);
    if name.len() <= MAX_NAME_BYTES { name } else { format!("state_{}", digest(&name)) }
}

fn sql_name(db: &Db) -> String {
    qualified(OWN_SCHEMA, &table_name(db))
}

impl PostgresTarget {
    pub(super) fn open_state(&mut self) -> Result<()> {
        #[derive(Deserialize)]
        struct Found {
            label: Option<String>,
        }
        let (db, transaction) = self.parts()?;
        let sql = "SELECT obj_description(c.oid, 'pg_class') AS label \
                   FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace WHERE nspname = $1 AND relname = $2";
        let found = db.client.records::<Found>(sql, &[OWN_SCHEMA, &table_name(db)])?.pop();
        transaction.state.exists = found.is_some();
        check_format(found.and_then(|found| found.label).as_deref(), FORMAT, "the target's state")
    }

    /// Saves an item of the connector's own, but only beside the engine's: a conversion leaves no trace.
    pub(super) fn remember(&mut self, section: &str, item: &[u8], value: Vec<u8>) -> Result<()> {
        self.parts()?.1.state.items.insert((section.to_owned(), item.to_vec()), Some(value));
        Ok(())
    }

    pub(super) fn recall(&mut self, section: &str, item: &[u8]) -> Result<Option<Vec<u8>>> {
        let (db, transaction) = self.parts()?;
        let mut found = transaction.state.items.get(&(section.to_owned(), item.to_vec())).cloned().flatten();
        if found.is_none() && transaction.state.exists {
            let sql = format!("SELECT value FROM {} WHERE section = $1 AND item = $2", sql_name(db));
            db.client.stream(&sql, &[section.into(), item.into()], &[true], &mut |mut row| {
                found = row.cell()?.map(<[u8]>::to_vec);
                Ok(())
            })?;
        }
        Ok(found)
    }

    /// The items of a section that [`PostgresTarget::remember`] fills.
    pub(super) fn remembered(&mut self, section: &str) -> Result<Vec<Vec<u8>>> {
        let mut items = Vec::new();
        self.load(section, &mut |(item, _)| {
            items.push(item.to_vec());
            Ok(())
        })?;
        let unsaved = self.parts()?.1.state.items.keys().filter(|(own, _)| own == section);
        items.extend(unsaved.map(|(_, item)| item.clone()));
        Ok(items)
    }

    fn queue(&mut self, section: &str, item: &[u8], value: Option<&[u8]>) -> Result<()> {
        let state = &mut self.parts()?.1.state;
        state.is_wanted |= value.is_some();
        state.bytes += 100 + item.len() + value.map_or(0, <[u8]>::len);
        state.items.insert((section.to_owned(), item.to_vec()), value.map(<[u8]>::to_vec));
        if state.bytes > FLUSH_BYTES { self.flush_state() } else { Ok(()) }
    }

    pub(super) fn flush_state(&mut self) -> Result<()> {
        let (db, transaction) = self.parts()?;
        let state = &mut transaction.state;
        if state.items.is_empty() || !state.exists && !state.is_wanted {
            return Ok(());
        }
        if !std::mem::replace(&mut state.exists, true) {
            create(db)?;
        }
        let field = |codec| Field::bare(codec, Cell::AsStored);
        let fields = [Codec::Text(None), Codec::Bytea, Codec::Bytea].map(field).to_vec();
        let layout = Layout { relation: sql_name(db), fields, key: Vec::new() };
        let mut tuples = Tuples::default();
        for ((section, item), value) in std::mem::take(&mut state.items) {
            let values = [Value::text(&section), Value::Blob(&item), value.as_deref().map_or(Value::Null, Value::Blob)];
            tuples.encode(0, &layout.fields, values.into_iter()).map_or(Ok(()), |reason| Err(Error::data(reason)))?;
        }
        state.bytes = 0;
        let (table, given) = (&layout.relation, layout.given());
        let sql = format!(
            "WITH removed AS (DELETE FROM {table} USING {given} WHERE section = c1 AND item = c2 AND c3 IS NULL)
             INSERT INTO {table} SELECT c1, c2, c3 FROM {given} WHERE c3 IS NOT NULL
             ON CONFLICT (section, item) DO UPDATE SET value = excluded.value"
        );
        Ok(db.client.stream(&sql, &layout.arrays(&tuples.all())?, &[], &mut |_| Ok(())).map(drop)?)
    }
}

fn create(db: &mut Db) -> Result<()> {
    let table = sql_name(db);
    let mut statements = Vec::new();
    if !has_schema(db, OWN_SCHEMA)? {
        statements.push(tolerating(&format!("CREATE SCHEMA {OWN_SCHEMA}"), "unique_violation OR duplicate_schema"));
    }
    // Row hashes do not compress.
    statements.push(format!(
        "CREATE TABLE {table} (section text COLLATE \"C\", item bytea, value bytea NOT NULL, PRIMARY KEY (section, item));
         ALTER TABLE {table} ALTER value SET STORAGE EXTERNAL;
         COMMENT ON TABLE {table} IS 'datumsync state, format {FORMAT}'"
    ));
    Ok(db.client.run(&statements.join(";\n"))?)
}

impl State for PostgresTarget {
    fn load(&mut self, section: &str, visit: ItemSink) -> Result<()> {
        self.flush_state()?;
        let (db, transaction) = self.parts()?;
        if transaction.state.exists {
            let sql = format!("SELECT item, value FROM {} WHERE section = $1 ORDER BY item", sql_name(db));
            db.client.stream(&sql, &[section.into()], &[true, true], &mut |mut row| {
                visit((row.cell()?.unwrap_or_default(), row.cell()?.unwrap_or_default()))
            })?;
        }
        Ok(())
    }

    fn save(&mut self, section: &str, item: &[u8], value: &[u8]) -> Result<()> {
        self.queue(section, item, Some(value))
    }

    fn remove(&mut self, section: &str, item: &[u8]) -> Result<()> {
        self.queue(section, item, None)
    }

    fn clear(&mut self, section: &str) -> Result<()> {
        let (db, transaction) = self.parts()?;
        transaction.state.items.retain(|(own, _), _| own != section);
        if transaction.state.exists {
            let sql = format!("DELETE FROM {} WHERE section = $1", sql_name(db));
            db.client.stream(&sql, &[section.into()], &[], &mut |_| Ok(()))?;
        }
        Ok(())
    }
}
