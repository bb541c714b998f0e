//! A table's exact rows and definition, kept in the state in the order of the file.

use std::collections::BTreeSet;
use std::sync::{Mutex, PoisonError};

use datumsync_connector::{
    Batch, BatchBuilder, Column, ColumnType, Crs, Error, Key, Native, Result, Sink, Table, Value,
};
use rusqlite::{Connection, OptionalExtension, Statement, params};
use serde::{Deserialize, Serialize};

use super::store::{blob, sql};
use crate::rows::column_indexes;

#[derive(Clone, Serialize, Deserialize)]
pub struct Shadow {
    id: usize,
    /// One that lasts only as long as the transaction.
    #[serde(skip)]
    is_temporary: bool,
    #[serde(with = "stored")]
    pub table: Table,
}

impl Shadow {
    /// Starts an empty one, without an index until [`Shadow::index`].
    pub fn create(database: &Connection, id: usize, table: Table, is_temporary: bool) -> Result<Shadow> {
        let shadow = Shadow { id, is_temporary, table };
        shadow.remove(database)?;
        let create = format!("CREATE TABLE {} (place INTEGER PRIMARY KEY, key BLOB, cells BLOB)", shadow.name());
        database.execute_batch(&create).map_err(sql)?;
        Ok(shadow)
    }

    pub fn id(&self) -> usize {
        self.id
    }

    fn name(&self) -> String {
        format!("{}.rows_{}", if self.is_temporary { "temp" } else { "main" }, self.id)
    }

    pub fn remove(&self, database: &Connection) -> Result<()> {
        database.execute_batch(&format!("DROP TABLE IF EXISTS {}", self.name())).map_err(sql)
    }

    /// Indexes the key, and fails if two rows share one.
    pub fn index(&self, database: &Connection) -> Result<()> {
        let name = self.name();
        let Err(error) = database.execute_batch(&format!("CREATE UNIQUE INDEX {name}_key ON rows_{} (key)", self.id))
        else {
            return Ok(());
        };
        if error.sqlite_error_code() != Some(rusqlite::ErrorCode::ConstraintViolation) {
            return Err(sql(error));
        }
        let query = format!("SELECT key FROM {name} GROUP BY key HAVING count(*) > 1");
        let key: Vec<u8> = database.query_row(&query, [], |row| row.get(0)).map_err(sql)?;
        Err(Error::data(format!("more than one row has the key {}", Key::from_bytes(&key).describe(&self.table)))
            .with_cure("correct the rows, or set `key` to columns that are unique"))
    }

    pub fn is_empty(&self, database: &Connection) -> Result<bool> {
        let query = format!("SELECT NOT EXISTS (SELECT 1 FROM {})", self.name());
        database.query_row(&query, [], |row| row.get(0)).map_err(sql)
    }

    /// Takes on a definition, and keeps the columns that it lacks. Stored rows read as NULL in new columns.
    pub fn widen(&mut self, table: &Table) {
        let old = std::mem::take(&mut self.table);
        let mut wide = Table { name: old.name, columns: old.columns, ..table.clone() };
        wide.columns.iter_mut().for_each(|column| column.nullable = true);
        wide.key.clear();
        let mut indexes = Vec::new();
        for column in &table.columns {
            let index = wide.column_index(&column.name).unwrap_or(wide.columns.len());
            match wide.columns.get_mut(index) {
                // One day's numbers may all be whole, and the stored ones not.
                Some(known) if (&known.kind, &column.kind) == (&ColumnType::Float64, &ColumnType::Int64) => {}
                Some(known) => *known = column.clone(),
                None => wide.columns.push(Column { nullable: true, ..column.clone() }),
            }
            indexes.push(index);
        }
        wide.key = table.key.iter().map(|&index| indexes[index]).collect();
        self.table = wide;
    }

    pub fn scan(&self, database: &Connection, wanted: &Table, sink: Sink<Batch>) -> Result<()> {
        let mut decoder = Decoder::new(&self.table, wanted, sink)?;
        let mut statement =
            database.prepare(&format!("SELECT cells FROM {} ORDER BY place", self.name())).map_err(sql)?;
        let mut rows = statement.query([]).map_err(sql)?;
        while let Some(row) = rows.next().map_err(sql)? {
            decoder.push(blob(row, 0)?)?;
        }
        decoder.finish()
    }

    pub fn fetch(&self, database: &Connection, wanted: &Table, keys: &[Key], sink: Sink<Batch>) -> Result<()> {
        let mut decoder = Decoder::new(&self.table, wanted, sink)?;
        let mut statement =
            database.prepare(&format!("SELECT cells FROM {} WHERE key = ?", self.name())).map_err(sql)?;
        for key in keys {
            if let Some(row) = statement.query([key.as_bytes()]).map_err(sql)?.next().map_err(sql)? {
                decoder.push(blob(row, 0)?)?;
            }
        }
        decoder.finish()
    }

    pub fn edit<'a>(&'a self, database: &'a Connection) -> Result<Editor<'a>> {
        let prepare = |text: &str| database.prepare(&text.replace("ROWS", &self.name())).map_err(sql);
        Ok(Editor {
            table: &self.table,
            insert: prepare("INSERT INTO ROWS (key, cells) VALUES (?, ?)")?,
            find: prepare("SELECT place, cells FROM ROWS WHERE key = ?")?,
            update: prepare("UPDATE ROWS SET cells = ? WHERE place = ?")?,
            delete: prepare("DELETE FROM ROWS WHERE key = ?")?,
            key: Vec::new(),
            cells: Vec::new(),
        })
    }
}

pub struct Editor<'a> {
    table: &'a Table,
    insert: Statement<'a>,
    find: Statement<'a>,
    update: Statement<'a>,
    delete: Statement<'a>,
    key: Vec<u8>,
    cells: Vec<u8>,
}

impl Editor<'_> {
    /// Adds a row at the end. `value` gives each column's cell.
    pub fn append<'v>(&mut self, value: impl Fn(usize) -> Value<'v>) -> Result<()> {
        self.encode_key(&value);
        self.cells.clear();
        (0..self.table.columns.len()).for_each(|column| value(column).encode(&mut self.cells));
        self.insert.execute(params![self.key, self.cells]).map(drop).map_err(sql)
    }

    /// Updates the row with the same key, or appends it. Columns without a value keep theirs. Returns whether it
    /// was new.
    pub fn upsert<'v>(&mut self, value: impl Fn(usize) -> Option<Value<'v>>) -> Result<bool> {
        let or_null = |column| value(column).unwrap_or(Value::Null);
        self.encode_key(&or_null);
        let found = self.find.query_row([&self.key], |row| Ok((row.get::<_, i64>(0)?, row.get::<_, Vec<u8>>(1)?)));
        let Some((place, old)) = found.optional().map_err(sql)? else { return self.append(or_null).map(|()| true) };
        self.cells.clear();
        for (column, old) in decode(&old).take(self.table.columns.len()).enumerate() {
            value(column).unwrap_or(old).encode(&mut self.cells);
        }
        self.update.execute(params![self.cells, place]).map(|_| false).map_err(sql)
    }

    /// Returns how many of the keys there were.
    pub fn delete(&mut self, keys: &[Key]) -> Result<u64> {
        keys.iter().map(|key| self.delete.execute([key.as_bytes()]).map(|rows| rows as u64).map_err(sql)).sum()
    }

    fn encode_key<'v>(&mut self, value: &impl Fn(usize) -> Value<'v>) {
        self.key.clear();
        self.table.key.iter().for_each(|&column| value(column).encode(&mut self.key));
    }
}

/// A row's cells, and then NULLs without end.
fn decode(mut cells: &[u8]) -> impl Iterator<Item = Value<'_>> {
    std::iter::repeat_with(move || Value::decode(&mut cells).unwrap_or(Value::Null))
}

struct Decoder<'a> {
    /// For each stored column, its place in the batch.
    slots: Vec<Option<usize>>,
    builder: BatchBuilder,
    sink: Sink<'a, Batch>,
}

impl<'a> Decoder<'a> {
    fn new(stored: &Table, wanted: &Table, sink: Sink<'a, Batch>) -> Result<Self> {
        let indexes = column_indexes(stored, wanted)?;
        let slots = (0..stored.columns.len()).map(|column| indexes.iter().position(|&index| index == column));
        Ok(Decoder { slots: slots.collect(), builder: BatchBuilder::new(wanted), sink })
    }

    fn push(&mut self, cells: &[u8]) -> Result<()> {
        for (slot, value) in self.slots.iter().zip(decode(cells)) {
            if let Some(slot) = slot {
                self.builder.push(*slot, value);
            }
        }
        self.builder.end_row()?.map_or(Ok(()), &mut self.sink)
    }

    fn finish(mut self) -> Result<()> {
        self.builder.finish()?.map_or(Ok(()), self.sink)
    }
}

/// A definition as the state holds it: all that is needed to write the file again.
mod stored {
    use super::*;

    #[derive(Serialize, Deserialize)]
    struct StoredTable {
        name: String,
        columns: Vec<StoredColumn>,
        key: Vec<usize>,
        has_surrogate_key: bool,
        description: Option<String>,
        /// Known only in a plain copy, which is how a format tells that the source's heading still holds.
        extent: Option<[f64; 4]>,
        native: Option<(String, serde_json::Value, serde_json::Value)>,
    }

    #[derive(Serialize, Deserialize)]
    struct StoredColumn {
        name: String,
        kind: ColumnType,
        nullable: bool,
        declared: Option<String>,
        is_row_id: bool,
        crs: Option<StoredCrs>,
    }

    #[derive(Serialize, Deserialize)]
    struct StoredCrs {
        name: String,
        authority: Option<(String, i32)>,
        wkt1: Option<String>,
        wkt2: Option<String>,
        projjson: Option<String>,
    }

    pub fn serialize<S: serde::Serializer>(table: &Table, serializer: S) -> Result<S::Ok, S::Error> {
        let Table { name, columns, key, has_surrogate_key, description, extent, native, .. } = table.clone();
        let extent = extent.filter(|sides| sides.iter().all(|side| side.is_finite()));
        let columns = columns.into_iter().map(|Column { name, mut kind, nullable, declared, is_row_id, .. }| {
            let crs = if let ColumnType::Geometry(geometry) = &mut kind { geometry.crs.take() } else { None };
            let crs = crs.map(|Crs { name, authority, wkt1, wkt2, projjson }| StoredCrs {
                name,
                authority,
                wkt1,
                wkt2,
                projjson,
            });
            StoredColumn { name, kind, nullable, declared, is_row_id, crs }
        });
        let native = native.map(|native| (native.family.to_owned(), native.definition, native.metadata));
        StoredTable { name, columns: columns.collect(), key, has_surrogate_key, description, extent, native }
            .serialize(serializer)
    }

    pub fn deserialize<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<Table, D::Error> {
        let StoredTable { name, columns, key, has_surrogate_key, description, extent, native } =
            StoredTable::deserialize(deserializer)?;
        if key.iter().any(|&index| index >= columns.len()) || (has_surrogate_key && key.is_empty()) {
            return Err(serde::de::Error::custom("a key names no column"));
        }
        let columns = columns.into_iter().map(|StoredColumn { name, mut kind, nullable, declared, is_row_id, crs }| {
            if let (ColumnType::Geometry(geometry), Some(stored)) = (&mut kind, crs) {
                let StoredCrs { name, authority, wkt1, wkt2, projjson } = stored;
                geometry.crs = Some(Crs { name, authority, wkt1, wkt2, projjson });
            }
            Column { nullable, declared, is_row_id, ..Column::new(name, kind) }
        });
        let native =
            native.map(|(family, definition, metadata)| Native { family: intern(family), definition, metadata });
        Ok(Table {
            name,
            columns: columns.collect(),
            key,
            has_surrogate_key,
            description,
            extent,
            native,
            ..Table::default()
        })
    }

    fn intern(family: String) -> &'static str {
        static FAMILIES: Mutex<BTreeSet<&str>> = Mutex::new(BTreeSet::new());
        let mut families = FAMILIES.lock().unwrap_or_else(PoisonError::into_inner);
        let family = families.get(family.as_str()).copied().unwrap_or_else(|| family.leak());
        families.insert(family);
        family
    }
}
