//! Two databases and a plain copy between them, judged by the server's own text of each row.

use datumsync_postgres_cluster::{Cluster, Postgres};
use datumsync_testkit::{Database, Program, Ran};
use serde_json::Value;

pub const BINARY: &str = env!("CARGO_BIN_EXE_datumsync");

/// Thirty rows.
pub const PARCELS: &str = "
    CREATE TABLE parcels (id integer PRIMARY KEY, note text, geom geometry(Point, 4547));
    INSERT INTO parcels SELECT n, 'old', ST_SetSRID(ST_MakePoint(500000 + n, 2500000), 4547) FROM generate_series(1, 30) n";

pub struct Pair {
    pub program: Program,
    pub source: Postgres,
    pub target: Postgres,
    pub capture: &'static str,
}

impl Pair {
    /// Not deployed yet. `sql` fills the source.
    pub fn new(capture: &'static str, sql: &str) -> Self {
        Pair::between(Postgres::new(&Cluster::shared()), Postgres::new(&Cluster::shared()), capture, sql)
    }

    pub fn between(source: Postgres, target: Postgres, capture: &'static str, sql: &str) -> Self {
        source.ask(sql);
        let pair = Pair { program: Program::new(BINARY), source, target, capture };
        pair.configure("");
        pair
    }

    /// Deployed, and copied once.
    pub fn synced(self) -> Self {
        self.run("deploy").succeeds();
        self.sync();
        self
    }

    /// `tail` follows the target's address.
    pub fn configure(&self, tail: &str) {
        self.write(&self.source.url(), "", &self.target.url(), tail);
    }

    pub fn write(&self, source: &str, source_tail: &str, target: &str, tail: &str) {
        let source = format!("[source]\nurl = '{source}'\ncapture = '{}'\n{source_tail}", self.capture);
        self.program.write("p.toml", format!("name = 'p'\n{source}\n[target]\nurl = '{target}'\n{tail}\n"));
    }

    pub fn run(&self, command: &str) -> Ran {
        self.program.run(&format!("{command} p.toml"))
    }

    #[track_caller]
    pub fn sync(&self) -> Value {
        self.run("sync --json").json(0)
    }

    pub fn is_same(&self, table: &str) -> bool {
        self.source.ask(&dump(table)) == self.target.psql(&dump(table)).stdout.trim_end()
    }

    #[track_caller]
    pub fn assert_same(&self, table: &str) {
        assert_eq!(self.source.ask(&dump(table)), self.target.ask(&dump(table)));
    }

    /// Edits the source, syncs, and compares `parcels`.
    #[track_caller]
    pub fn follow(&self, sql: &str) -> Value {
        self.source.ask(sql);
        let report = self.sync();
        self.assert_same("parcels");
        report
    }

    /// The sync must stop and leave `parcels` as it was, and deploying and copying afresh must cure that.
    #[track_caller]
    pub fn assert_stops_until_recopied(&self, words: &[&str]) {
        let before = self.target.ask(&dump("parcels"));
        self.run("sync").fails(1, words);
        assert_eq!(self.target.ask(&dump("parcels")), before);
        self.run("deploy").succeeds();
        self.run("sync").fails(1, &["--recopy"]);
        self.run("sync --recopy").succeeds();
        self.follow("UPDATE parcels SET note = 'after the recopy' WHERE id = 30");
    }
}

pub fn dump(table: &str) -> String {
    format!("SELECT t::text FROM {table} t ORDER BY 1")
}

/// Declares each test for capture by trigger and by log.
macro_rules! by_both {
    ($($test:ident)*) => {
        mod by_trigger { $(#[test] fn $test() { super::$test("trigger"); })* }
        mod by_log { $(#[test] fn $test() { super::$test("log"); })* }
    };
}
pub(crate) use by_both;
