//! Rows that met a unique constraint, which the rest of their window may yet clear.

use datumsync_connector::{Key, Refusal, Result, Value};

use super::apply::{Editor, rejection_of};
use super::encode::{Encoder, Measure};
use crate::format::layout::Layout;
use crate::format::read::decode_all;
use crate::sqlite::{Db, Rejection, join, quote};

/// A window may renumber a whole table, so the rows wait where SQLite can spill them.
const CREATE: &str = "CREATE TEMP TABLE IF NOT EXISTS gpkg_datumsync_deferred (id INTEGER PRIMARY KEY, new, old)";

#[derive(Default)]
pub struct Deferred {
    rows: Vec<Waiting>,
}

struct Waiting {
    id: i64,
    key: Key,
    measure: Option<Measure>,
    has_old_version: bool,
}

fn encode_all<'v>(values: impl Iterator<Item = Value<'v>>) -> Vec<u8> {
    let mut bytes = Vec::new();
    values.for_each(|value| value.encode(&mut bytes));
    bytes
}

impl Waiting {
    fn load(&self, db: &Db, version: &str) -> Result<Vec<u8>> {
        Ok(db
            .value(&format!("SELECT {version} FROM temp.gpkg_datumsync_deferred WHERE id = ?"), [self.id])?
            .unwrap_or_default())
    }

    fn refuse(self, editor: &mut Editor<'_>, Rejection { reason, .. }: Rejection) {
        editor.written.refused.push(Refusal { key: self.key, reason });
    }
}

impl Deferred {
    pub fn push(&mut self, db: &Db, key: Key, values: &[Value<'_>], measure: Option<Measure>) -> Result<()> {
        if self.rows.is_empty() {
            db.batch(CREATE)?;
        }
        let id = self.rows.len() as i64;
        let sql = "REPLACE INTO temp.gpkg_datumsync_deferred (id, new) VALUES (?, ?)";
        db.execute(sql, (id, encode_all(values.iter().copied())))?;
        self.rows.push(Waiting { id, key, measure, has_old_version: false });
        Ok(())
    }

    pub fn settle(self, editor: &mut Editor<'_>, layout: &Layout, encoder: &Encoder) -> Result<()> {
        let mut stuck = Vec::new();
        // In a chain of rows that each take the next one's value, the last comes free first.
        for row in self.rows.into_iter().rev() {
            let new = row.load(editor.db, "new")?;
            match editor.upsert(&decode_all(&new).collect::<Vec<_>>(), &row.key.values().collect::<Vec<_>>())? {
                None => editor.seen.add(row.measure),
                Some(Rejection { is_conflict: true, .. }) => stuck.push(row),
                Some(rejection) => row.refuse(editor, rejection),
            }
        }
        if stuck.is_empty() { Ok(()) } else { reinsert(stuck, editor, layout, encoder) }
    }
}

/// Takes all the rows out and puts their new versions in, with their row ids and other columns. A row that is still
/// refused gets its old version back. If a new one has taken its place meanwhile, the round is undone and repeated.
fn reinsert(mut rows: Vec<Waiting>, editor: &mut Editor<'_>, layout: &Layout, encoder: &Encoder) -> Result<()> {
    let db = editor.db;
    let stored: Vec<&str> = layout.columns.iter().filter(|each| !each.is_generated).map(|each| &*each.name).collect();
    let slots: Vec<_> = stored.iter().map(|name| encoder.slots.iter().position(|slot| slot.name == *name)).collect();
    let (table, names) = (quote(&layout.name), join(stored.iter().map(|name| quote(name)), ", "));
    let mut select = db.prepare(&format!("SELECT {names} FROM {table} WHERE {}", editor.by_key))?;
    let marks = vec!["?"; stored.len()].join(", ");
    let mut insert = db.prepare(&format!("INSERT {} INTO {table} ({names}) VALUES ({marks})", editor.or_abort))?;
    for row in &mut rows {
        let mut found = select.query(row.key.values())?;
        let old = found.advance()?.then(|| encode_all((0..stored.len()).map(|column| found.get(column))));
        drop(found);
        row.has_old_version = old.is_some();
        db.execute("UPDATE temp.gpkg_datumsync_deferred SET old = ? WHERE id = ?", (old, row.id))?;
    }
    loop {
        // New rows come last, so that they take neither the values nor the row ids of rows that are out.
        rows.reverse();
        rows.sort_by_key(|row| !row.has_old_version);
        db.batch("SAVEPOINT round")?;
        let mut rejections = Vec::new();
        for row in &rows {
            rejections.push(editor.delete(&row.key)?.err());
        }
        let mut is_sound = true;
        for (row, rejection) in rows.iter().zip(&mut rejections).filter(|(_, rejection)| rejection.is_none()) {
            let (new, old) = (row.load(db, "new")?, row.load(db, "old")?);
            let new: Vec<Value<'_>> = decode_all(&new).collect();
            if !row.has_old_version {
                *rejection = if is_sound { editor.insert(&new)? } else { None };
                continue;
            }
            let merged = decode_all(&old).zip(&slots).map(|(old, slot)| slot.map_or(old, |slot| new[slot]));
            *rejection = rejection_of(insert.run(merged)?);
            if rejection.is_some() {
                is_sound &= rejection_of(insert.run(decode_all(&old))?).is_none();
            }
        }
        db.batch(if is_sound { "RELEASE round" } else { "ROLLBACK TO round; RELEASE round" })?;
        for (row, rejection) in std::mem::take(&mut rows).into_iter().zip(rejections) {
            match rejection {
                Some(rejection) => row.refuse(editor, rejection),
                None if !is_sound => rows.push(row),
                None => {
                    editor.seen.add(row.measure);
                    editor.written.updated += u64::from(row.has_old_version);
                    editor.written.inserted += u64::from(!row.has_old_version);
                }
            }
        }
        if rows.is_empty() {
            return Ok(());
        }
    }
}
