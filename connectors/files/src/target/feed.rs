//! A change feed: each window's changes to a table become the file `TABLE/0000000001.EXT`.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use arrow_array::StringArray;
use datumsync_connector::{
    Access, At, Batch, BatchBuilder, Column, ColumnType, Error, Fault, Key, Limitation, Op, Result, Sink, State, Store,
    Table, TableWriter, Target, Value, WriteMode, Written, file_identity,
};
use serde::{Deserialize, Serialize};

use super::moves::Moves;
use super::shadow::Shadow;
use super::{Destination, Site, accepted, occupied, safe_name, store, visible_batch, visible_table};
use crate::stamp::entries;
use crate::{Format, Options, Output, Writer, table_name};

const OP: &str = "_op";

#[derive(Serialize, Deserialize)]
struct Stream {
    /// Holds rows only for a keyless table, whose deleted rows can be named by their content alone.
    shadow: Shadow,
    last_file: u64,
}

pub struct FeedTarget {
    site: Site,
    state: store::Store,
    with_op: bool,
    /// By the table's name in lower case.
    streams: BTreeMap<String, Stream>,
    moves: Moves,
}

impl FeedTarget {
    /// Records carry `_op` if `with_op`. Without it nothing can be deleted.
    pub fn open(folder: &Path, format: &'static dyn Format, options: Options, with_op: bool) -> Result<FeedTarget> {
        let site = Site::new(Destination::Folder(folder.to_owned()), format, options)?;
        if format.parts(Path::new("table")).len() > 1 {
            return Err(Error::usage(format!("a feed cannot be written as {}", format.info().title))
                .with_cure("set `format` to csv, json, jsonl or parquet"));
        }
        let state = store::Store::new(folder.join(super::STATE_FOLDER).join("feed.state"));
        Ok(FeedTarget { site, state, with_op, streams: BTreeMap::new(), moves: Moves::default() })
    }

    fn folder_of(&self, table: &str) -> PathBuf {
        self.site.root.join(safe_name(table))
    }

    fn highest_file(&self, table: &str) -> Option<u64> {
        entries(&self.folder_of(table)).filter_map(|path| table_name(&path).parse().ok()).max()
    }

    fn stream(&mut self, table: &str) -> Result<&mut Stream> {
        let stream = self.streams.get_mut(&table.to_ascii_lowercase());
        stream.ok_or_else(|| Error::needs_recopy("the feed's state does not know this table"))
    }

    fn record_table(&self, table: &Table) -> Result<Table> {
        let mut records = visible_table(table);
        records.key.clear();
        for column in &mut records.columns {
            (column.nullable, column.is_row_id) = (column.nullable || self.with_op, false);
        }
        // Titles and envelopes belong to the source's file, not to its changes.
        records.native.iter_mut().for_each(|native| native.metadata = serde_json::Value::Null);
        if self.with_op {
            if records.column_index(OP).is_some() {
                return Err(Error::data(format!("a feed adds the column {OP:?}, which the table already has"))
                    .with_cure("leave it out with `drop`"));
            }
            records.columns.insert(0, Column::new(OP, ColumnType::Text { max_chars: None }));
        }
        Ok(records)
    }
}

fn only_written() -> Error {
    Error::usage("a feed holds changes, so it has no rows to compare")
        .with_cure("`sync --recopy` emits every row again")
}

impl Store for FeedTarget {
    fn identity(&mut self, table: &str) -> Result<String> {
        Ok(file_identity(&self.folder_of(table)))
    }

    fn describe(&mut self, table: &str) -> Result<Option<Table>> {
        let known = self.stream(table).ok().map(|stream| stream.shadow.table.clone());
        Ok(known.or_else(|| self.highest_file(table).map(|_| occupied(table))))
    }

    fn scan(&mut self, _table: &Table, _sink: Sink<Batch>) -> Result<()> {
        Err(only_written())
    }
}

impl Target for FeedTarget {
    fn begin(&mut self, access: Access) -> Result<()> {
        self.rollback()?;
        self.state.begin(&self.site.root, access)?;
        self.streams = self.state.get("streams")?;
        Ok(())
    }

    fn commit(&mut self) -> Result<()> {
        self.state.set("streams", &self.streams)?;
        self.state.commit(&self.site.root, std::mem::take(&mut self.moves))
    }

    fn rollback(&mut self) -> Result<()> {
        self.streams.clear();
        self.moves = Moves::default();
        self.state.rollback()
    }

    fn state(&mut self) -> &mut dyn State {
        &mut self.state
    }

    fn limitations(&mut self, table: &Table) -> Result<Vec<Limitation>> {
        self.site.format.limitations(&self.record_table(table)?, &self.site.options)
    }

    /// Consumers may remove the files that they have read.
    fn is_empty(&mut self, _table: &str) -> Result<bool> {
        Ok(false)
    }

    fn fetch(&mut self, _table: &Table, _keys: &[Key], _sink: Sink<Batch>) -> Result<()> {
        Err(only_written())
    }

    fn as_stored(&mut self, _table: &Table, _batch: &Batch) -> Result<Option<Batch>> {
        Ok(None)
    }

    fn stored_keys(&mut self, _table: &Table, keys: Vec<Key>) -> Result<Vec<Key>> {
        Ok(keys)
    }

    fn unfit_rows(&mut self, table: &Table, _mode: WriteMode, batch: &Batch) -> Result<Vec<Fault>> {
        self.site.unfit_rows(table, batch)
    }

    fn adapt(&mut self, table: &Table) -> Result<()> {
        self.stream(&table.name).map(|stream| stream.shadow.widen(table))
    }

    fn write<'a>(&'a mut self, table: &'a Table, mode: WriteMode) -> Result<Box<dyn TableWriter + 'a>> {
        if mode == WriteMode::Replace {
            let new_id = self.streams.len();
            let old = self.streams.get(&table.name.to_ascii_lowercase());
            let (id, last_file) = old.map_or((new_id, 0), |old| (old.shadow.id(), old.last_file));
            let last_file = last_file.max(self.highest_file(&table.name).unwrap_or(0));
            let shadow = Shadow::create(self.state.database()?, id, table.clone(), false)?;
            shadow.index(self.state.database()?)?;
            self.streams.insert(table.name.to_ascii_lowercase(), Stream { shadow, last_file });
        }
        self.adapt(table)?;
        let shadow = self.stream(&table.name)?.shadow.clone();
        let shadow = Some(shadow).filter(|_| table.has_surrogate_key && self.with_op);
        let records = self.record_table(table)?;
        Ok(Box::new(Window { feed: self, table, records, mode, shadow, file: None, written: Written::default() }))
    }
}

struct Window<'a> {
    feed: &'a mut FeedTarget,
    table: &'a Table,
    records: Table,
    mode: WriteMode,
    shadow: Option<Shadow>,
    file: Option<(Box<dyn Writer>, PathBuf)>,
    written: Written,
}

impl Window<'_> {
    fn emit(&mut self, batch: &Batch, op: impl Fn(usize) -> Op) -> Result<Vec<Fault>> {
        let mut records = visible_batch(self.table, batch);
        if self.feed.with_op {
            let letters = (0..batch.rows).map(|row| match op(row) {
                Op::Insert => "I",
                Op::Update => "U",
                Op::Delete => "D",
            });
            records.columns.insert(0, Arc::new(StringArray::from_iter_values(letters)));
        }
        let file = match self.file.take() {
            Some(file) => file,
            None => {
                let path = self.feed.state.staged_path()?;
                let Site { format, options, .. } = &self.feed.site;
                (format.create(&Output::Path(path.clone()), &self.records, options)?, path)
            }
        };
        let faults = self.file.insert(file).0.write(&records).at(self.feed.site.root.display())?;
        for row in accepted(batch, &faults) {
            *match op(row) {
                Op::Insert => &mut self.written.inserted,
                Op::Update => &mut self.written.updated,
                Op::Delete => &mut self.written.deleted,
            } += 1;
        }
        Ok(faults)
    }

    /// The rows that say what was deleted: their keys, or all of them where there is no key.
    fn deleted_rows(&self, keys: &[Key]) -> Result<Vec<Batch>> {
        let mut batches = Vec::new();
        if let Some(shadow) = &self.shadow {
            let database = self.feed.state.database()?;
            shadow.fetch(database, self.table, keys, &mut |batch| {
                batches.push(batch);
                Ok(())
            })?;
            shadow.edit(database)?.delete(keys)?;
            return Ok(batches);
        }
        let mut builder = BatchBuilder::new(self.table);
        for key in keys {
            let mut values = vec![Value::Null; self.table.columns.len()];
            self.table.key.iter().zip(key.values()).for_each(|(&column, value)| values[column] = value);
            values.into_iter().enumerate().for_each(|(column, value)| builder.push(column, value));
            batches.extend(builder.end_row()?);
        }
        batches.extend(builder.finish()?);
        Ok(batches)
    }
}

impl TableWriter for Window<'_> {
    fn upsert(&mut self, batch: &Batch) -> Result<Vec<Fault>> {
        let is_new = self.mode == WriteMode::Replace || !self.feed.with_op;
        let unknown = if is_new { Op::Insert } else { Op::Update };
        let ops = batch.ops.as_ref().filter(|_| self.mode == WriteMode::Apply);
        let faults = self.emit(batch, |row| ops.map_or(unknown, |ops| ops[row]))?;
        if let Some(shadow) = &self.shadow {
            let (cells, mut editor) = (batch.cells()?, shadow.edit(self.feed.state.database()?)?);
            let sources: Vec<_> = shadow.table.columns.iter().map(|own| self.table.column_index(&own.name)).collect();
            for row in accepted(batch, &faults) {
                editor.upsert(|column| sources[column].map(|source| cells[source].get(row)))?;
            }
        }
        Ok(faults)
    }

    fn delete(&mut self, keys: &[Key]) -> Result<()> {
        if !self.feed.with_op {
            return Ok(());
        }
        for batch in self.deleted_rows(keys)? {
            // A key that the format cannot hold was never emitted either.
            self.emit(&batch, |_| Op::Delete)?;
        }
        Ok(())
    }

    fn finish(self: Box<Self>) -> Result<Written> {
        let Window { feed, table, file, written, .. } = *self;
        let Some((writer, staged)) = file.filter(|_| written != Written::default()) else { return Ok(written) };
        writer.finish().at(feed.site.root.display())?;
        let extension = feed.site.format.info().extensions[0];
        let stream = feed.stream(&table.name)?;
        stream.last_file += 1;
        let name =
            Path::new(&safe_name(&stream.shadow.table.name)).join(format!("{:010}.{extension}", stream.last_file));
        let path = feed.site.root.join(&name);
        if path.exists() {
            return Err(
                Error::needs_recopy("it is there already, so the feed's state is out of date").at(path.display())
            );
        }
        feed.moves.add_file(&feed.site.root, &staged, &name);
        Ok(written)
    }
}
