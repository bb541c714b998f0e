//! Changes rows by key. The table's triggers stay on, since it may be another pipeline's source.

use datumsync_connector::wkb::Bounds;
use datumsync_connector::{Batch, Fault, Key, Result, Table, TableWriter, Value, Written};

use super::contents::{self, Seen};
use super::deferred::Deferred;
use super::encode::Encoder;
use super::nudge::Nudger;
use super::{adapt, rtree};
use crate::Flavour;
use crate::format::layout::Layout;
use crate::format::types::Affinity;
use crate::format::{blob, catalog};
use crate::sqlite::{Db, Outcome, Rejection, Statement, ddl, join, quote};

pub struct Applier<'a> {
    table: &'a Table,
    layout: Layout,
    encoder: Encoder,
    editor: Editor<'a>,
    deferred: Deferred,
    /// The count that the catalogue gave before any change.
    rows_before: Option<u64>,
    blobs: Vec<u8>,
}

/// Edits single rows. Each statement takes the values of all slots, followed by those of the key.
pub struct Editor<'a> {
    pub db: &'a Db,
    /// The condition on a key whose values are the first parameters.
    pub by_key: String,
    /// Overrides a conflict clause of the table's own, which could evict or skip rows in silence.
    pub or_abort: &'static str,
    pub seen: Seen,
    pub written: Written,
    /// Around the geometries that were moved or removed.
    pub vacated: Option<Bounds>,
    geometry: Option<usize>,
    /// The slot of a row id that is not the key.
    movable_id: Option<usize>,
    look_up: Lazy<'a>,
    insert: Lazy<'a>,
    /// With the geometry, and without. None if there is nothing to set.
    updates: [Option<Lazy<'a>>; 2],
    delete: Lazy<'a>,
    /// An override also turns the spatial triggers' REPLACE into ABORT, so the old entry has to go first.
    unindex: Option<Statement<'a>>,
    nudger: Option<Nudger<'a>>,
}

/// A statement that is compiled, with all the triggers that it fires, only if a row needs it.
struct Lazy<'a> {
    db: &'a Db,
    sql: String,
    statement: Option<Statement<'a>>,
}

impl<'a> Lazy<'a> {
    fn get(&mut self) -> Result<&mut Statement<'a>> {
        Ok(match &mut self.statement {
            Some(statement) => statement,
            none => none.insert(self.db.prepare(&self.sql)?),
        })
    }
}

impl<'a> Applier<'a> {
    pub fn new(db: &'a Db, flavour: Flavour, table: &'a Table) -> Result<Self> {
        if table.key.is_empty() {
            return Err(db.fault(format!("rows of {} cannot be changed without a key", table.name)));
        }
        let layout = Layout::of(db, flavour, &table.name)?;
        let encoder = Encoder::new(db, &layout, table)?;
        adapt::index_key(db, &layout, table)?;
        let editor = Editor::new(db, &layout, &encoder, table)?;
        let rows_before = catalog::feature_count(db, &table.name)?;
        Ok(Applier { table, layout, encoder, editor, deferred: Deferred::default(), rows_before, blobs: Vec::new() })
    }

    fn update_catalogue(&self) -> Result<()> {
        let Editor { db, seen, written, vacated, .. } = &self.editor;
        let Some(contents) = catalog::contents_of(db, &self.table.name)? else { return Ok(()) };
        let mut extent = catalog::extent_of(&contents);
        if let Some((column, _)) = self.layout.feature_geometry() {
            let reaches_edge =
                |(old, all): (Bounds, Bounds)| (0..2).any(|at| old[at] <= all[at] || old[at + 2] >= all[at + 2]);
            if extent.is_none() || vacated.zip(extent).is_some_and(reaches_edge) {
                extent = rtree::measure_extent(db, &self.table.name, column, self.layout.row_id_name())?;
            }
            blob::include(&mut extent, seen.extent);
            seen.declare(db, &self.layout)?;
        }
        let rows = self.rows_before.and_then(|rows| (rows + written.inserted).checked_sub(written.deleted));
        contents::touch(db, &self.table.name, extent, rows)
    }
}

impl<'a> Editor<'a> {
    fn new(db: &'a Db, layout: &Layout, encoder: &Encoder, table: &Table) -> Result<Self> {
        let name = format!("main.{}", quote(&table.name));
        let condition = |first: usize| {
            let term = |(number, column): (usize, &str)| {
                let quoted = quote(column);
                // 1 and 1.0 are equal to SQLite, but two keys.
                let is_untyped = layout.column(column).is_some_and(|stored| stored.affinity == Affinity::None);
                let same_type =
                    if is_untyped { format!(" AND typeof({quoted}) = typeof(?{number})") } else { String::new() };
                format!("{quoted} IS ?{number} COLLATE BINARY{same_type}")
            };
            join((first..).zip(table.key_names()).map(term), " AND ")
        };
        let by_key = condition(1);
        let has_clause =
            db.schema()?.table(&table.name).is_some_and(|own| ddl::has_words(&own.sql, &["ON", "CONFLICT"]));
        let or_abort = if has_clause { "OR ABORT" } else { "" };
        let geometry = encoder.geometry.map(|(slot, _)| slot);
        let lazy = |sql| Lazy { db, sql, statement: None };
        let update = |skipped: Option<usize>| {
            let set = encoder.slots.iter().enumerate().filter(|(at, slot)| !slot.is_key && Some(*at) != skipped);
            let set = join(set.map(|(at, slot)| format!("{} = ?{}", quote(&slot.name), at + 1)), ", ");
            let sql = format!("UPDATE {or_abort} {name} SET {set} WHERE {}", condition(encoder.slots.len() + 1));
            (!set.is_empty()).then(|| lazy(sql))
        };
        let column = layout.feature_geometry().map(|(column, _)| column);
        let [stored_geometry, stored_id] = [column, layout.row_id_name()].map(|name| name.map_or("NULL".into(), quote));
        let index = column.map(|column| rtree::name(&table.name, column)).filter(|_| has_clause);
        let unindex = match index {
            Some(index) if db.has_table(&index)? => {
                Some(db.prepare(&format!("DELETE FROM {} WHERE id = ?", quote(&index)))?)
            }
            _ => None,
        };
        let (names, marks) = (join(encoder.quoted_names(), ", "), vec!["?"; encoder.slots.len()].join(", "));
        Ok(Editor {
            db,
            or_abort,
            seen: Seen::default(),
            written: Written::default(),
            vacated: None,
            geometry,
            movable_id: encoder.slots.iter().position(|slot| slot.is_row_id && !slot.is_key),
            look_up: lazy(format!("SELECT {stored_geometry}, {stored_id} FROM {name} WHERE {by_key}")),
            insert: lazy(format!("INSERT {or_abort} INTO {name} ({names}) VALUES ({marks})")),
            updates: [update(None), update(geometry)],
            delete: lazy(format!("DELETE FROM {name} WHERE {by_key}")),
            unindex,
            nudger: column.map(|column| Nudger::new(db, &table.name, column)).transpose()?.flatten(),
            by_key,
        })
    }

    /// Updates or inserts one row, and counts it.
    pub fn upsert(&mut self, values: &[Value<'_>], key: &[Value<'_>]) -> Result<Option<Rejection>> {
        let mut old = self.look_up.get()?.query(key.iter().copied())?;
        if !old.advance()? {
            drop(old);
            let rejection = self.insert(values)?;
            self.written.inserted += u64::from(rejection.is_none());
            return Ok(rejection);
        }
        // Setting the geometry fires the spatial triggers, and in old files nothing else does.
        let id = if let Value::Int(id) = old.get(1) { Value::Int(id) } else { Value::Null };
        let keeps_id = self.movable_id.is_none_or(|slot| values[slot] == id);
        let moved_to = self.geometry.map(|slot| values[slot]).filter(|&new| new != old.get(0) || !keeps_id);
        if let (Some(_), Value::Blob(bytes)) = (moved_to, old.get(0)) {
            blob::include(&mut self.vacated, blob::bounds_of(bytes));
        }
        let nudge = match (moved_to, &mut self.nudger) {
            (Some(new), Some(nudger)) if keeps_id => nudger.plan(id, old.get(0), new)?.map(|nudge| (nudger, nudge)),
            _ => None,
        };
        drop(old);
        let values = values.iter().chain(key).copied();
        let update = self.updates[usize::from(moved_to.is_none())].as_mut().map(Lazy::get).transpose()?;
        let rejection = match (update, nudge, &mut self.unindex) {
            (None, _, _) => None,
            (Some(update), Some((nudger, nudge)), _) => rejection_of(nudger.run(nudge, || update.run(values))?),
            (Some(update), None, Some(unindex)) if moved_to.is_some() => {
                self.db.execute("SAVEPOINT row", [])?;
                unindex.run([id])?;
                let rejection = rejection_of(update.run(values)?);
                self.db.batch(if rejection.is_some() { "ROLLBACK TO row; RELEASE row" } else { "RELEASE row" })?;
                rejection
            }
            (Some(update), None, _) => rejection_of(update.run(values)?),
        };
        self.written.updated += u64::from(rejection.is_none());
        Ok(rejection)
    }

    pub fn insert(&mut self, values: &[Value<'_>]) -> Result<Option<Rejection>> {
        self.insert.get()?.run(values.iter().copied()).map(rejection_of)
    }

    /// Returns whether there was such a row.
    pub fn delete(&mut self, key: &Key) -> Result<Result<bool, Rejection>> {
        let mut old = self.look_up.get()?.query(key.values())?;
        if !old.advance()? {
            return Ok(Ok(false));
        }
        if let Value::Blob(bytes) = old.get(0) {
            blob::include(&mut self.vacated, blob::bounds_of(bytes));
        }
        drop(old);
        Ok(rejection_of(self.delete.get()?.run(key.values())?).map_or(Ok(true), Err))
    }
}

/// A change that a trigger skips in silence is refused too.
pub fn rejection_of(outcome: Outcome) -> Option<Rejection> {
    match outcome {
        Outcome::Changed(0) => {
            Some(Rejection { reason: "a trigger of the target skips the row".into(), is_conflict: false })
        }
        Outcome::Changed(_) => None,
        Outcome::Rejected(rejection) => Some(rejection),
    }
}

impl TableWriter for Applier<'_> {
    fn upsert(&mut self, batch: &Batch) -> Result<Vec<Fault>> {
        let (encoded, mut faults) = self.encoder.encode(batch, &mut self.blobs)?;
        let mut values = Vec::new();
        for row in &encoded.rows {
            values.clear();
            values.extend(encoded.values(row).chain(encoded.key_values(row, self.table)));
            let (values, key) = values.split_at(self.encoder.slots.len());
            match self.editor.upsert(values, key)? {
                None => self.editor.seen.add(row.measure),
                Some(Rejection { is_conflict: true, .. }) => {
                    self.deferred.push(self.editor.db, encoded.key(row, self.table), values, row.measure)?;
                }
                Some(Rejection { reason, .. }) => faults.push(Fault::new(row.index, reason)),
            }
        }
        faults.sort_by_key(|fault| fault.row);
        Ok(faults)
    }

    fn delete(&mut self, keys: &[Key]) -> Result<()> {
        let affinities = self.table.key_names().filter_map(|name| Some(self.layout.column(name)?.affinity));
        let affinities: Vec<Affinity> = affinities.collect();
        // A key that the column would convert was never stored, and would match another row.
        let is_storable =
            |key: &&Key| key.values().zip(&affinities).all(|(value, affinity)| affinity.alters(value).is_none());
        for key in keys.iter().filter(is_storable) {
            let refused = |rejection: Rejection| {
                let cause = format!(
                    "{} of {} cannot be deleted: {}",
                    key.describe(self.table),
                    self.table.name,
                    rejection.reason
                );
                datumsync_connector::Error::data(cause).with_cure("remove that trigger, or use `mode = \"upsert\"`")
            };
            let existed = self.editor.delete(key)?.map_err(refused)?;
            self.editor.written.deleted += u64::from(existed);
        }
        Ok(())
    }

    fn finish(mut self: Box<Self>) -> Result<Written> {
        std::mem::take(&mut self.deferred).settle(&mut self.editor, &self.layout, &self.encoder)?;
        let Written { inserted, updated, deleted, .. } = self.editor.written;
        if inserted + updated + deleted > 0 {
            self.update_catalogue()?;
        }
        Ok(self.editor.written)
    }
}
