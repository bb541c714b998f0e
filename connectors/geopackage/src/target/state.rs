//! The engine's records, in one table that GIS programs do not list.

use datumsync_connector::{ItemSink, Result, State, Value};

use super::SqliteTarget;

const TABLE: &str = "gpkg_datumsync_state";

/// Values can be large, so the index is kept apart from them.
const CREATE: &str =
    "CREATE TABLE gpkg_datumsync_state (section TEXT NOT NULL, item BLOB NOT NULL, value BLOB NOT NULL);
    CREATE UNIQUE INDEX gpkg_datumsync_state_items ON gpkg_datumsync_state (section, item)";

impl State for SqliteTarget {
    fn load(&mut self, section: &str, visit: ItemSink) -> Result<()> {
        let db = &self.transaction()?.db;
        if !db.has_table(TABLE)? {
            return Ok(());
        }
        let mut statement =
            db.prepare("SELECT item, value FROM gpkg_datumsync_state WHERE section = ? ORDER BY item")?;
        let mut rows = statement.query([Value::text(section)])?;
        while rows.advance()? {
            let (Value::Blob(item), Value::Blob(value)) = (rows.get(0), rows.get(1)) else {
                return Err(db.fault(format!("{TABLE} was altered")).with_cure("restore the file, or delete it"));
            };
            visit((item, value))?;
        }
        Ok(())
    }

    fn save(&mut self, section: &str, item: &[u8], value: &[u8]) -> Result<()> {
        let db = &self.writing()?.db;
        if !db.has_table(TABLE)? {
            db.batch(CREATE)?;
        }
        let sql = "INSERT INTO gpkg_datumsync_state VALUES (?, ?, ?) \
                   ON CONFLICT (section, item) DO UPDATE SET value = excluded.value";
        db.execute(sql, (section, item, value)).map(drop)
    }

    fn remove(&mut self, section: &str, item: &[u8]) -> Result<()> {
        let db = &self.writing()?.db;
        if db.has_table(TABLE)? {
            db.execute("DELETE FROM gpkg_datumsync_state WHERE section = ? AND item = ?", (section, item))?;
        }
        Ok(())
    }

    fn clear(&mut self, section: &str) -> Result<()> {
        let db = &self.writing()?.db;
        if db.has_table(TABLE)? {
            db.execute("DELETE FROM gpkg_datumsync_state WHERE section = ?", [section])?;
        }
        Ok(())
    }
}
