//! A GeoPackage as plain SQLite sees it.

use std::path::{Path, PathBuf};

use datumsync_connector::wkb;
use rusqlite::Connection;
use rusqlite::functions::{Context, FunctionFlags};
use rusqlite::types::ValueRef;

use crate::{Cell, Database, Row};

pub struct GeoPackage(pub PathBuf);

const CORE_TABLES: &str = "
    PRAGMA application_id = 0x47504B47;
    PRAGMA user_version = 10200;
    CREATE TABLE IF NOT EXISTS gpkg_spatial_ref_sys (srs_name TEXT NOT NULL, srs_id INTEGER NOT NULL PRIMARY KEY,
        organization TEXT NOT NULL, organization_coordsys_id INTEGER NOT NULL, definition TEXT NOT NULL, description TEXT);
    CREATE TABLE IF NOT EXISTS gpkg_contents (table_name TEXT NOT NULL PRIMARY KEY, data_type TEXT NOT NULL,
        identifier TEXT UNIQUE, description TEXT DEFAULT '',
        last_change DATETIME NOT NULL DEFAULT (strftime('%Y-%m-%dT%H:%M:%fZ','now')),
        min_x DOUBLE, min_y DOUBLE, max_x DOUBLE, max_y DOUBLE, srs_id INTEGER);
    CREATE TABLE IF NOT EXISTS gpkg_geometry_columns (table_name TEXT NOT NULL UNIQUE, column_name TEXT NOT NULL,
        geometry_type_name TEXT NOT NULL, srs_id INTEGER NOT NULL, z TINYINT NOT NULL, m TINYINT NOT NULL);";

impl GeoPackage {
    /// A [`crate::Factory`]. The file appears when something is written to it.
    pub fn boxed(folder: &Path, name: &str) -> Box<dyn Database> {
        Box::new(GeoPackage(folder.join(format!("{name}.gpkg"))))
    }

    /// A connection with the functions that a spatial index's triggers call.
    pub fn connect(&self) -> Connection {
        let db = Connection::open(&self.0).unwrap();
        db.pragma_update(None, "busy_timeout", 60_000).unwrap();
        db.pragma_update(None, "synchronous", "OFF").unwrap();
        let bounds =
            |call: &Context| call.get_raw(0).as_blob().ok().and_then(|blob| wkb::measure(wkb_of(blob)).ok()?.1);
        let flags = FunctionFlags::SQLITE_UTF8 | FunctionFlags::SQLITE_DETERMINISTIC;
        db.create_scalar_function("ST_IsEmpty", 1, flags, move |call| Ok(bounds(call).is_none())).unwrap();
        for (side, name) in ["ST_MinX", "ST_MinY", "ST_MaxX", "ST_MaxY"].into_iter().enumerate() {
            db.create_scalar_function(name, 1, flags, move |call| Ok(bounds(call).map(|all| all[side]))).unwrap();
        }
        db
    }

    pub fn number(&self, query: &str) -> i64 {
        self.connect().query_row(query, [], |row| row.get(0)).unwrap()
    }

    pub fn texts(&self, query: &str) -> Vec<String> {
        let db = self.connect();
        db.prepare(query).unwrap().query_map([], |row| row.get(0)).unwrap().map(Result::unwrap).collect()
    }

    fn has(&self, table: &str) -> bool {
        self.0.exists() && self.number(&format!("SELECT count(*) FROM sqlite_master WHERE name = '{table}'")) > 0
    }
}

fn wkb_of(blob: &[u8]) -> &[u8] {
    let envelope = blob.get(3).and_then(|flags| [0, 32, 48, 48, 64].get(usize::from(flags >> 1 & 7)));
    envelope.and_then(|envelope| blob.get(8 + envelope..)).unwrap_or_default()
}

impl Database for GeoPackage {
    fn url(&self) -> String {
        self.0.display().to_string()
    }

    fn create(&self, table: &str, columns: &str, geometry: Option<(&str, i32)>) {
        let mut sql = CORE_TABLES.to_owned();
        let columns = columns.replace("{id}", "INTEGER PRIMARY KEY").replace("BIGINT", "INTEGER");
        let columns = columns.replace("DOUBLE PRECISION", "DOUBLE");
        sql += &match geometry {
            None => format!(
                "CREATE TABLE {table} ({columns});
                 INSERT INTO gpkg_contents (table_name, data_type) VALUES ('{table}', 'attributes');"
            ),
            Some((kind, srid)) => format!(
                "CREATE TABLE {table} ({columns}, geom {kind});
                 INSERT OR IGNORE INTO gpkg_spatial_ref_sys VALUES ('EPSG {srid}', {srid}, 'EPSG', {srid}, '{}', NULL);
                 INSERT INTO gpkg_contents (table_name, data_type, srs_id) VALUES ('{table}', 'features', {srid});
                 INSERT INTO gpkg_geometry_columns VALUES ('{table}', 'geom', '{kind}', {srid}, 0, 0);",
                crate::program::wkt_of(srid)
            ),
        };
        self.execute(&sql);
    }

    fn execute(&self, sql: &str) {
        self.connect().execute_batch(&format!("BEGIN IMMEDIATE; {sql}; COMMIT")).unwrap();
    }

    fn geometry(&self, wkb: &[u8], srid: i32) -> String {
        let blob = [b"GP\0\x01", &srid.to_le_bytes()[..], wkb].concat();
        format!("x'{}'", datumsync_connector::Value::Blob(&blob))
    }

    fn drop_table(&self, table: &str) {
        let registries = ["gpkg_extensions", "gpkg_ogr_contents", "gpkg_geometry_columns", "gpkg_contents"];
        let registries = registries.iter().filter(|registry| self.has(registry));
        let forget: String =
            registries.map(|each| format!("DELETE FROM {each} WHERE table_name = '{table}';")).collect();
        self.execute(&format!("{forget} DROP TABLE IF EXISTS rtree_{table}_geom; DROP TABLE {table}"));
    }

    fn rows(&self, table: &str, columns: &[&str]) -> Option<Vec<Row>> {
        let cell = |name: &str, value: ValueRef| match value {
            ValueRef::Null => Cell::Null,
            ValueRef::Integer(number) => Cell::Int(number),
            ValueRef::Real(number) => Cell::Real(number),
            ValueRef::Text(text) => Cell::Text(String::from_utf8(text.to_vec()).unwrap()),
            ValueRef::Blob(blob) => Cell::Blob(if name == "geom" { wkb_of(blob) } else { blob }.to_vec()),
        };
        self.has(table).then(|| {
            let db = self.connect();
            let mut query = db.prepare(&format!("SELECT {} FROM {table}", columns.join(", "))).unwrap();
            let read = |row: &rusqlite::Row| columns.iter().map(|&name| Ok(cell(name, row.get_ref(name)?))).collect();
            query.query_map([], read).unwrap().map(Result::unwrap).collect()
        })
    }

    fn assert_sound(&self) {
        assert_eq!(self.texts("PRAGMA integrity_check"), ["ok"]);
        for table in self.texts("SELECT table_name FROM gpkg_geometry_columns WHERE column_name = 'geom'") {
            let index = format!("rtree_{table}_geom");
            if !self.has(&index) {
                continue;
            }
            assert_eq!(self.texts(&format!("SELECT rtreecheck('{index}')")), ["ok"]);
            let located = self.number(&format!("SELECT count(*) FROM {table} WHERE NOT ST_IsEmpty(geom)"));
            let indexed = self.number(&format!(
                "SELECT count(*) FROM {table} t JOIN {index} i ON i.id = t.rowid, gpkg_contents c
                 WHERE ST_MinX(geom) - minx BETWEEN 0 AND 1 AND maxx - ST_MaxX(geom) BETWEEN 0 AND 1
                   AND ST_MinY(geom) - miny BETWEEN 0 AND 1 AND maxy - ST_MaxY(geom) BETWEEN 0 AND 1
                   AND c.table_name = '{table}' AND c.min_x <= ST_MinX(geom) AND c.max_x >= ST_MaxX(geom)
                   AND c.min_y <= ST_MinY(geom) AND c.max_y >= ST_MaxY(geom)"
            ));
            let entries = self.number(&format!("SELECT count(*) FROM {index}"));
            assert_eq!((indexed, entries), (located, located), "the index or the extent of {table}");
        }
        if self.has("gpkg_ogr_contents") {
            for table in self.texts("SELECT table_name FROM gpkg_ogr_contents WHERE feature_count NOT NULL") {
                let stated =
                    self.number(&format!("SELECT feature_count FROM gpkg_ogr_contents WHERE table_name = '{table}'"));
                assert_eq!(stated, self.number(&format!("SELECT count(*) FROM \"{table}\"")), "the count of {table}");
            }
        }
    }
}
