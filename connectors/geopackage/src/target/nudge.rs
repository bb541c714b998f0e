//! Spares the spatial index a removal and an insertion when a geometry moves too little to affect its leaf's box.
//!
//! The entry is overwritten where it is. The standard triggers stand aside for that one statement, because each is
//! conditional on `ST_IsEmpty`, which answers NULL meanwhile. Every other trigger fires as usual.

use std::sync::atomic::Ordering;

use datumsync_connector::{Result, Value};

use super::rtree::{self, CELL_BYTES, Cell, NODE_HEADER, must_run};
use crate::format::blob;
use crate::sqlite::{Db, OUR_PREFIX, Object, ObjectKind, Outcome, Statement, ddl, has_prefix, quote};

pub struct Nudger<'a> {
    db: &'a Db,
    read: Statement<'a>,
    write: Statement<'a>,
    leaf: Vec<u8>,
}

/// What a move needs done to the index.
pub enum Nudge {
    Nothing,
    /// The number of the leaf whose new content is held ready.
    Leaf(i64),
}

impl<'a> Nudger<'a> {
    /// None unless the table has an index, and only that index's triggers depend on `ST_IsEmpty`.
    pub fn new(db: &'a Db, table: &str, column: &str) -> Result<Option<Self>> {
        let (name, schema) = (rtree::name(table, column), db.schema()?);
        let is_plain = |object: &Object| match object.kind {
            ObjectKind::Trigger if has_prefix(&object.name, &name) => true,
            // A user's trigger may change other spatial tables.
            ObjectKind::Trigger => {
                has_prefix(&object.name, OUR_PREFIX)
                    || !ddl::has_words(&object.sql, &["UPDATE", "OF"])
                        && !ddl::has_words(&object.sql, &["UPDATE", "ON"])
            }
            _ => !ddl::has_words(&object.sql, &["ST_IsEmpty"]),
        };
        if schema.table(&name).is_none() || !schema.objects_of(table).all(is_plain) {
            return Ok(None);
        }
        let [nodes, leaves] = ["node", "rowid"].map(|part| quote(&format!("{name}_{part}")));
        let read =
            format!("SELECT nodeno, data FROM {nodes} WHERE nodeno = (SELECT nodeno FROM {leaves} WHERE rowid = ?)");
        let write = format!("UPDATE {nodes} SET data = ? WHERE nodeno = ?");
        Ok(Some(Nudger { db, read: db.prepare(&read)?, write: db.prepare(&write)?, leaf: Vec::new() }))
    }

    /// None if the triggers have to do the work.
    pub fn plan(&mut self, id: Value<'_>, old: Value<'_>, new: Value<'_>) -> Result<Option<Nudge>> {
        let (Value::Int(id), Value::Blob(old), Value::Blob(new)) = (id, old, new) else { return Ok(None) };
        let Some((old, new)) = blob::bounds_of(old).zip(blob::bounds_of(new)) else { return Ok(None) };
        let cell = Cell::new(id, new);
        if cell == Cell::new(id, old) {
            return Ok(Some(Nudge::Nothing));
        }
        let mut found = self.read.query([Value::Int(id)])?;
        let (true, Value::Int(number), Value::Blob(leaf)) = (found.advance()?, found.get(0), found.get(1)) else {
            return Ok(None);
        };
        let Some(place) = Cell::all_in(leaf).position(|each| each.id == id) else { return Ok(None) };
        leaf.clone_into(&mut self.leaf);
        self.leaf[NODE_HEADER + place * CELL_BYTES..][..CELL_BYTES].copy_from_slice(&cell.to_bytes());
        let keeps_box = Cell::around(0, Cell::all_in(leaf)) == Cell::around(0, Cell::all_in(&self.leaf));
        Ok(keeps_box.then_some(Nudge::Leaf(number)))
    }

    pub fn run(&mut self, nudge: Nudge, update: impl FnOnce() -> Result<Outcome>) -> Result<Outcome> {
        self.db.hides_emptiness.store(true, Ordering::Relaxed);
        let outcome = update();
        self.db.hides_emptiness.store(false, Ordering::Relaxed);
        if let (Ok(Outcome::Changed(1..)), Nudge::Leaf(number)) = (&outcome, nudge) {
            must_run(self.db, self.write.run([Value::Blob(&self.leaf), Value::Int(number)])?)?;
        }
        outcome
    }
}
