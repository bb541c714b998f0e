use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::process::Child;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use datumsync_testkit::{Cell, Database, Ran, Row};
use serde_json::Value;

use crate::Cluster;

/// One database of a cluster.
#[derive(Clone)]
pub struct Postgres {
    pub cluster: Arc<Cluster>,
    pub name: String,
    /// The last clone drops the database.
    handles: Option<Arc<()>>,
}

impl Postgres {
    /// A new database with PostGIS.
    pub fn new(cluster: &Arc<Cluster>) -> Self {
        Postgres::from_template(cluster, "spatial")
    }

    pub fn without_postgis(cluster: &Arc<Cluster>) -> Self {
        Postgres::from_template(cluster, "template0")
    }

    fn from_template(cluster: &Arc<Cluster>, template: &str) -> Self {
        static COUNT: AtomicU32 = AtomicU32::new(0);
        let name = format!("test{}", COUNT.fetch_add(1, Ordering::Relaxed));
        // Copied through the log, it would have to be read by every slot of the cluster.
        let script = format!(
            "SELECT CASE WHEN :SERVER_VERSION_NUM >= 150000 THEN 'STRATEGY file_copy' ELSE '' END AS how \\gset
             CREATE DATABASE {name} TEMPLATE {template} :how"
        );
        cluster.psql("postgres", &script).succeeds();
        Postgres { cluster: cluster.clone(), name, handles: Some(Arc::new(())) }
    }

    /// A [`datumsync_testkit::Factory`] on the shared cluster.
    pub fn boxed(_folder: &Path, _name: &str) -> Box<dyn Database> {
        Box::new(Postgres::new(&Cluster::shared()))
    }

    /// `login` is a user, or `user:password`.
    pub fn url_for(&self, login: &str) -> String {
        format!("postgresql://{login}@127.0.0.1:{}/{}", self.cluster.port, self.name)
    }

    pub fn psql(&self, script: &str) -> Ran {
        self.cluster.psql(&self.name, script)
    }

    /// Runs statements, each in its own transaction. Returns what they print, with `|` between columns.
    #[track_caller]
    pub fn ask(&self, script: &str) -> String {
        self.psql(script).succeeds().trim_end().to_owned()
    }

    /// Starts a transaction with these statements, and returns when they have run.
    pub fn begin(&self, statements: &str) -> Transaction {
        let mut transaction = Transaction(self.cluster.spawn_psql(&self.name));
        transaction.run(&format!("BEGIN; {statements}"));
        transaction
    }
}

/// Rolled back when dropped.
pub struct Transaction(Child);

impl Transaction {
    pub fn run(&mut self, statements: &str) {
        writeln!(self.0.stdin.as_mut().unwrap(), "{statements};\n\\echo done").unwrap();
        let mut lines = BufReader::new(self.0.stdout.as_mut().unwrap()).lines();
        assert!(lines.any(|line| line.unwrap() == "done"), "this failed: {statements}");
    }

    pub fn commit(mut self) {
        self.run("COMMIT");
    }
}

impl Drop for Transaction {
    fn drop(&mut self) {
        let _ = self.0.wait();
    }
}

impl Drop for Postgres {
    fn drop(&mut self) {
        if self.handles.take().and_then(Arc::into_inner).is_some() {
            // Only to free the disk early. The cluster goes in any case.
            let _ = self.cluster.psql("postgres", &format!("DROP DATABASE {} WITH (FORCE)", self.name));
        }
    }
}

impl Database for Postgres {
    fn url(&self) -> String {
        self.url_for("postgres")
    }

    fn create(&self, table: &str, columns: &str, geometry: Option<(&str, i32)>) {
        let geometry = geometry.map_or(String::new(), |(kind, srid)| format!(", geom geometry({kind}, {srid})"));
        let columns = columns.replace("{id}", "bigint PRIMARY KEY");
        // A declared key reaches the log only if the whole row does.
        let identity = if columns.contains("PRIMARY KEY") { "DEFAULT" } else { "FULL" };
        self.execute(&format!(
            "CREATE TABLE {table} ({columns}{geometry}); ALTER TABLE {table} REPLICA IDENTITY {identity}"
        ));
    }

    fn execute(&self, sql: &str) {
        self.ask(&format!("BEGIN; {sql}; COMMIT"));
    }

    fn geometry(&self, wkb: &[u8], srid: i32) -> String {
        format!("'SRID={srid};{}'::geometry", hex::encode_upper(wkb))
    }

    fn drop_table(&self, table: &str) {
        self.execute(&format!("DROP TABLE {table}"));
    }

    fn rows(&self, table: &str, columns: &[&str]) -> Option<Vec<Row>> {
        let typed = |&column: &&str| match column {
            "geom" => "json_build_array('bytea', ST_AsBinary(geom, 'NDR'))".to_owned(),
            _ => format!("json_build_array(pg_typeof({column}), {column})"),
        };
        let cells = columns.iter().map(typed).collect::<Vec<_>>().join(", ");
        let ran = self.psql(&format!("SELECT json_build_array({cells}) FROM {table}"));
        if ran.stderr.contains(&format!("relation \"{table}\" does not exist")) {
            return None;
        }
        let cell = |(kind, value): (String, Value)| match (kind.as_str(), value) {
            (_, Value::Null) => Cell::Null,
            ("bytea", Value::String(text)) => Cell::Blob(hex::decode(&text[2..]).unwrap()),
            ("double precision" | "real", Value::Number(number)) => Cell::Real(number.as_f64().unwrap()),
            (_, Value::Number(number)) => Cell::Int(number.as_i64().unwrap()),
            (_, Value::String(text)) => Cell::Text(text),
            (_, other) => Cell::Text(other.to_string()),
        };
        let row = |line| serde_json::from_str::<Vec<_>>(line).unwrap().into_iter().map(cell).collect();
        Some(ran.succeeds().lines().map(row).collect())
    }

    /// Every table has its key, and every geometry column one SRID.
    fn assert_sound(&self) {
        let flaws = "SELECT relname FROM pg_class WHERE relnamespace = 'public'::regnamespace AND relkind = 'r'
                         AND NOT EXISTS (SELECT FROM pg_index WHERE indrelid = oid AND indisunique AND indisvalid);
                     SELECT f_table_name FROM geometry_columns WHERE srid = 0";
        assert_eq!(self.ask(flaws), "");
    }
}
