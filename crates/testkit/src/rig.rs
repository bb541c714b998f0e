//! A source with three tables, a target, and a pipeline between them.

use serde_json::Value;

use crate::database::{SOURCE_SRID, points_of};
use crate::{Cell, Database, Factory, Program, Ran, Row, point, square};

/// What a run of the conformance suite is about.
#[derive(Clone, Copy)]
pub struct Pairing {
    pub binary: &'static str,
    pub source: Factory,
    pub target: Factory,
    pub capture: &'static str,
}

/// An integer key with a unique column, a composite key with no geometry, and no key at all.
pub const TABLES: [(&str, &[&str]); 3] = [
    ("parcels", &["id", "code", "area", "note", "geom"]),
    ("owners", &["district", "num", "name"]),
    ("marks", &["label", "geom"]),
];

/// The south-west corner of the test data.
pub(crate) const ORIGIN: [f64; 2] = [480_000.0, 2_550_000.0];

const ROTATION_ARCSEC: f64 = 12.5;
const SCALE_PPM: f64 = 8.0;
const SHIFT_NORTH: f64 = 31.5;

pub struct Rig {
    pub program: Program,
    pub pairing: Pairing,
    pub source: Box<dyn Database>,
    pub target: Box<dyn Database>,
    shift_east: f64,
}

impl Rig {
    /// The source has `parcels` parcels, three owners and four marks, three of them alike. The pipeline `p.toml` is
    /// deployed but has not run.
    pub fn new(pairing: Pairing, parcels: i64) -> Self {
        let program = Program::new(pairing.binary);
        let (source, target) =
            ((pairing.source)(program.folder(), "source"), (pairing.target)(program.folder(), "target"));
        let mut rig = Rig { program, pairing, source, target, shift_east: 0.0 };
        let parcel_columns = "id {id}, code TEXT UNIQUE, area DOUBLE PRECISION, note TEXT";
        rig.source.create("parcels", parcel_columns, Some(("POLYGON", SOURCE_SRID)));
        rig.source.create("owners", "district TEXT, num BIGINT, name TEXT, PRIMARY KEY (district, num)", None);
        rig.source.create("marks", "label TEXT", Some(("POINT", SOURCE_SRID)));
        let parcels: Vec<String> = (1..=parcels).map(|id| rig.insert_parcel(id)).collect();
        rig.source.execute(&format!(
            "{}; INSERT INTO owners VALUES ('越秀', 1, '张三'), ('越秀', 2, NULL), ('天河', 1, '');
             INSERT INTO marks VALUES ('a', {same}), ('a', {same}), ('a', {same}), ('b', NULL)",
            parcels.join(";"),
            same = rig.point(1.0),
        ));
        rig.set_shift(-60.25);
        rig.configure("", "");
        rig.run("deploy").succeeds();
        rig
    }

    /// As [`Rig::new`], after the first sync.
    pub fn synced(pairing: Pairing, parcels: i64) -> Self {
        let rig = Rig::new(pairing, parcels);
        rig.sync();
        rig
    }

    /// Rewrites the parameters. They admit coordinates up to 100 km from the origin.
    pub fn set_shift(&mut self, shift_east: f64) {
        self.shift_east = shift_east;
        let [west, south] = ORIGIN;
        let document = serde_json::json!({"model": "similarity", "area": [west - 1.0, south - 1.0, west + 1e5, south + 1e5],
            "parameters": {"shift_east": shift_east, "shift_north": SHIFT_NORTH, "rotation_arcsec": ROTATION_ARCSEC,
                "scale_ppm": SCALE_PPM}});
        self.program.write("parameters.json", document.to_string());
    }

    /// Rewrites `p.toml` with more lines for `[target]` and with `[[tables]]`.
    pub fn configure(&self, target_lines: &str, tables: &str) {
        self.write_pipeline("p", self.target.as_ref(), &format!("{target_lines}\n{tables}"));
    }

    /// Writes `NAME.toml` from this source to any target. `tail` follows the target's address.
    pub fn write_pipeline(&self, name: &str, target: &dyn Database, tail: &str) {
        let (source, target, capture) = (self.source.url(), target.url(), self.pairing.capture);
        self.program.write(
            &format!("{name}.toml"),
            format!(
                "name = '{name}'\n[source]\nurl = '{source}'\ncapture = '{capture}'\n\
                 [transform]\nto = 'EPSG:4547'\nparameters = {{ file = 'parameters.json' }}\n\
                 [target]\nurl = '{target}'\n{tail}\n"
            ),
        );
    }

    pub fn another_target(&self, name: &str) -> Box<dyn Database> {
        (self.pairing.target)(self.program.folder(), name)
    }

    pub fn is_recorded(&self) -> bool {
        ["trigger", "log"].contains(&self.pairing.capture)
    }

    /// Runs a command, with its flags, on `p.toml`.
    pub fn run(&self, command: &str) -> Ran {
        self.program.run(&format!("{command} p.toml"))
    }

    /// Syncs, checks that the target is exact, and returns the report.
    #[track_caller]
    pub fn sync(&self) -> Value {
        let report = self.run("sync --json").json(0);
        self.assert_exact(self.target.as_ref());
        report
    }

    /// SQL for a square this many metres north-east of the origin.
    pub fn square(&self, metres: f64) -> String {
        self.source.geometry(&square(ORIGIN[0] + metres, ORIGIN[1] + metres, 20.0), SOURCE_SRID)
    }

    pub fn point(&self, metres: f64) -> String {
        self.source.geometry(&point(ORIGIN[0] + metres, ORIGIN[1] + metres), SOURCE_SRID)
    }

    pub fn insert_parcel(&self, id: i64) -> String {
        let geometry = self.square((id % 9000) as f64 * 10.1);
        format!("INSERT INTO parcels (id, code, area, note, geom) VALUES ({id}, 'P{id}', {id}.25, '地块', {geometry})")
    }

    /// The rows of the three tables, sorted. A missing table has none.
    pub fn contents(&self, store: &dyn Database) -> Vec<Vec<Row>> {
        let sorted = |(table, columns): (&str, &[&str])| {
            let mut rows = store.rows(table, columns).unwrap_or_default();
            let order = |row: &Row| -> (Row, Option<Vec<[f64; 2]>>) {
                match row.split_last() {
                    Some((Cell::Blob(wkb), rest)) => (rest.to_vec(), Some(points_of(wkb).1)),
                    _ => (row.iter().take(3).filter(|cell| **cell != Cell::Null).cloned().collect(), None),
                }
            };
            rows.sort_by(|a, b| (&a[0], order(a)).partial_cmp(&(&b[0], order(b))).unwrap());
            rows
        };
        TABLES.map(sorted).to_vec()
    }

    /// The first difference between a target and the source moved by the similarity's own equations.
    pub fn difference(&self, target: &dyn Database) -> Option<String> {
        let (sin, cos) = (ROTATION_ARCSEC / 3600.0).to_radians().sin_cos();
        let scale = 1.0 + SCALE_PPM * 1e-6;
        let is_image = |(&[e, n], &[east, north]): (&[f64; 2], &[f64; 2])| {
            let expected = [self.shift_east + scale * (cos * e + sin * n), SHIFT_NORTH + scale * (cos * n - sin * e)];
            (east - expected[0]).hypot(north - expected[1]) < 1e-6
        };
        let is_copy = |cells: (&Cell, &Cell)| match cells {
            (Cell::Blob(ours), Cell::Blob(theirs)) => {
                let (ours, theirs) = (points_of(ours), points_of(theirs));
                ours.0 == theirs.0 && ours.1.len() == theirs.1.len() && ours.1.iter().zip(&theirs.1).all(is_image)
            }
            (ours, theirs) => ours == theirs,
        };
        let tables = self.contents(self.source.as_ref()).into_iter().zip(self.contents(target));
        tables.zip(TABLES).find_map(|((ours, theirs), (table, _))| {
            let wrong = ours.iter().zip(&theirs).find(|(ours, theirs)| !ours.iter().zip(*theirs).all(is_copy));
            let counts = (ours.len(), theirs.len());
            (wrong.is_some() || counts.0 != counts.1).then(|| format!("{table} has {counts:?} rows; first: {wrong:?}"))
        })
    }

    #[track_caller]
    pub fn assert_exact(&self, target: &dyn Database) {
        assert_eq!(self.difference(target), None);
        target.assert_sound();
    }

    /// Runs a command that must stop with a message and leave the target as it was.
    #[track_caller]
    pub fn assert_stops(&self, command: &str, code: i32, words: &[&str]) {
        let before = self.contents(self.target.as_ref());
        self.run(command).fails(code, words);
        assert!(self.contents(self.target.as_ref()) == before, "the target changed");
    }
}

/// Some numbers of one table, from the JSON of `sync`, `verify` or `status`.
#[track_caller]
pub fn figures<const N: usize>(report: &Value, table: &str, names: [&str; N]) -> [u64; N] {
    let entry = report["tables"].as_array().unwrap().iter().find(|entry| entry["name"] == table).unwrap();
    names.map(|name| entry[name].as_u64().unwrap())
}

/// Inserted, updated, deleted, rejected.
#[track_caller]
pub fn counts(report: &Value, table: &str) -> [u64; 4] {
    figures(report, table, ["inserted", "updated", "deleted", "rejected"])
}
