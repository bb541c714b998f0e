//! Files to test on, and a copy loop as small as the traits allow.

use std::path::{Path, PathBuf};
use std::process::Command;

use datumsync_connector::{
    Access, Batch, BatchBuilder, Fault, Key, Result, Source, Store, Table, Target, Value, WriteMode, Written,
};
use datumsync_geopackage::{Flavour, SqliteSource, SqliteTarget};
use rusqlite::types::ValueRef;

pub struct Folder(tempfile::TempDir);

impl Folder {
    pub fn new() -> Folder {
        Folder(tempfile::tempdir().unwrap())
    }

    pub fn file(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn listing(&self) -> Vec<String> {
        let entries = std::fs::read_dir(self.0.path()).unwrap();
        let mut names: Vec<_> = entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
        names.sort();
        names
    }

    /// A plain database.
    pub fn database(&self, name: &str, script: &str) -> PathBuf {
        run(&self.file(name), script);
        self.file(name)
    }

    /// A GeoPackage that GDAL makes, with layer `parcels` (code, holder) in EPSG:4547, and then `script`.
    pub fn town(&self, name: &str, script: &str) -> PathBuf {
        let town = r#"
ds = gdal.GetDriverByName("GPKG").Create(path, 0, 0, 0, gdal.GDT_Unknown)
crs = osr.SpatialReference()
crs.ImportFromEPSG(4547)
parcels = ds.CreateLayer("parcels", crs, ogr.wkbPolygon)
parcels.CreateField(ogr.FieldDefn("code", ogr.OFTString))
parcels.CreateField(ogr.FieldDefn("holder", ogr.OFTString))
for n in range(1, 6):
    add(parcels, f"POLYGON(({n} {n},{n + 1} {n},{n} {n + 1},{n} {n}))", code=f"P{n}", holder="张三")
"#;
        gdal(&self.file(name), &format!("{town}{script}\nparcels = ds = None"));
        self.file(name)
    }
}

/// Runs Python with GDAL on `path`, and returns what it prints. A warning fails the test.
pub fn gdal(path: &Path, script: &str) -> String {
    let prelude = r#"
import sys
from osgeo import gdal, ogr, osr
gdal.UseExceptions()
ogr.UseExceptions()
path = sys.argv[1]
def add(layer, wkt, **fields):
    feature = ogr.Feature(layer.GetLayerDefn())
    if wkt:
        feature.SetGeometry(ogr.CreateGeometryFromWkt(wkt))
    for name, value in fields.items():
        feature[name] = value
    layer.CreateFeature(feature)
    return feature.GetFID()
"#;
    let output =
        Command::new("/usr/bin/python3").args(["-c", &format!("{prelude}{script}")]).arg(path).output().unwrap();
    assert!(output.status.success() && output.stderr.is_empty(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

/// Every layer, field and feature as GDAL sees them, once the file has passed its validator and the index checks.
pub fn validated(path: &Path) -> String {
    let script = r#"
if path.endswith(".gpkg"):
    from osgeo_utils.samples.validate_gpkg import GPKGChecker
    # This version reads the empty flag from the wrong bit, and so refuses GDAL's own empty geometries.
    checker = GPKGChecker(path, abort_at_first_error=False)
    checker.check()
    errors = [error for error in checker.errors if error[0] != 152]
    assert not errors, errors
ds = ogr.Open(path)
for layer in sorted(ds, key=lambda layer: layer.GetName()):
    crs = layer.GetSpatialRef()
    print(layer.GetName(), layer.GetGeomType(), crs and crs.GetName(), layer.GetFeatureCount(), layer.GetMetadata())
    print([(f.GetName(), f.GetType(), f.GetSubType(), f.GetWidth(), f.IsNullable(), f.IsUnique(), f.GetDefault(),
            f.GetDomainName()) for f in layer.schema])
    boxes = {}
    for feature in layer:
        geometry = feature.GetGeometryRef()
        print(feature.GetFID(), feature.items(), geometry and geometry.ExportToIsoWkt())
        if geometry and not geometry.IsEmpty():
            boxes[feature.GetFID()] = geometry.GetEnvelope()
    assert layer.GetFeatureCount() == sum(1 for _ in layer)
    if boxes and path.endswith(".gpkg"):
        exact = [pick(box[side] for box in boxes.values()) for side, pick in enumerate([min, max, min, max])]
        assert all(abs(a - b) < 1e-7 for a, b in zip(layer.GetExtent(), exact)), (layer.GetExtent(), exact)
        rtree = f"rtree_{layer.GetName()}_{layer.GetGeometryColumn()}"
        import sqlite3
        db = sqlite3.connect(path)
        if db.execute("SELECT 1 FROM sqlite_master WHERE name = ?", [rtree]).fetchone():
            assert db.execute("SELECT rtreecheck(?)", [rtree]).fetchone() == ("ok",)
            indexed = {row[0]: row[1:] for row in db.execute('SELECT * FROM "%s"' % rtree.replace('"', '""'))}
            assert indexed.keys() == boxes.keys()
            for fid, box in boxes.items():
                assert all(-1e-9 <= (i - b) * s <= 1e-6 * (1 + abs(b)) for i, b, s in zip(indexed[fid], box, [-1, 1, -1, 1]))
        db.close()
"#;
    gdal(path, script)
}

pub fn run(path: &Path, script: &str) {
    rusqlite::Connection::open(path).unwrap().execute_batch(script).unwrap();
}

/// Rows as `a|b`, joined by spaces. Text is quoted, so types show.
pub fn query(path: &Path, sql: &str) -> String {
    let db = rusqlite::Connection::open(path).unwrap();
    let mut statement = db.prepare(sql).unwrap();
    let width = statement.column_count();
    let cell = |value: ValueRef<'_>| match value {
        ValueRef::Null => show(Value::Null),
        ValueRef::Integer(number) => show(Value::Int(number)),
        ValueRef::Real(number) => show(Value::Real(number)),
        ValueRef::Text(text) => show(Value::Text(text)),
        ValueRef::Blob(blob) => show(Value::Blob(blob)),
    };
    let row =
        |row: &rusqlite::Row<'_>| Ok((0..width).map(|at| cell(row.get_ref_unwrap(at))).collect::<Vec<_>>().join("|"));
    statement.query_map([], row).unwrap().map(|row| row.unwrap()).collect::<Vec<_>>().join(" ")
}

pub fn show(value: Value<'_>) -> String {
    match value {
        Value::Text(_) => format!("'{value}'"),
        Value::Real(number) => format!("{number:?}"),
        _ => value.to_string(),
    }
}

pub fn rows_of(batch: &Batch) -> Vec<String> {
    let cells = batch.cells().unwrap();
    (0..batch.rows).map(|row| cells.iter().map(|cells| show(cells.get(row))).collect::<Vec<_>>().join("|")).collect()
}

pub fn scanned(store: &mut dyn Store, table: &Table) -> Vec<String> {
    let mut rows = Vec::new();
    let mut keep = |batch: Batch| {
        assert_eq!(batch.faults, []);
        rows.extend(rows_of(&batch));
        Ok(())
    };
    store.scan(table, &mut keep).unwrap();
    rows.sort();
    rows
}

pub fn snapshot(path: &Path) -> SqliteSource {
    let mut source = SqliteSource::open(path).unwrap();
    source.begin().unwrap();
    source
}

pub fn described(path: &Path, name: &str) -> Table {
    snapshot(path).describe(name).unwrap().unwrap()
}

pub fn writing(path: &Path) -> SqliteTarget {
    let is_geopackage = path.extension().is_some_and(|extension| extension == "gpkg");
    let mut target =
        SqliteTarget::open(path, if is_geopackage { Flavour::GeoPackage } else { Flavour::Sqlite }).unwrap();
    target.begin(Access::Write).unwrap();
    target
}

/// Copies each table as `edit` leaves it, unless that empties its name, and checks that it reads back the same.
pub fn copy(from: &Path, to: &Path, edit: impl Fn(&mut Table)) {
    let (mut source, mut target) = (snapshot(from), writing(to));
    for name in source.tables().unwrap() {
        let mut table = source.describe(&name).unwrap().unwrap();
        edit(&mut table);
        if table.name.is_empty() {
            continue;
        }
        let read = Table { name, ..table.clone() };
        let mut writer = target.write(&table, WriteMode::Replace).unwrap();
        source.scan(&read, &mut |batch| writer.upsert(&batch).map(|faults| assert_eq!(faults, []))).unwrap();
        writer.finish().unwrap();
        assert_eq!(scanned(&mut target, &table), scanned(&mut source, &read));
    }
    target.commit().unwrap();
}

/// Keeps these columns, of which the first `key` are the key.
pub fn project(table: &mut Table, names: &[&str], key: usize) {
    table.columns = names.iter().map(|name| table.columns[table.column_index(name).unwrap()].clone()).collect();
    table.key = (0..key).collect();
}

pub fn batch<'a, R: AsRef<[Value<'a>]>>(table: &Table, rows: &[R]) -> Batch {
    let mut builder = BatchBuilder::new(table);
    for row in rows {
        row.as_ref().iter().enumerate().for_each(|(column, &value)| builder.push(column, value));
        assert!(builder.end_row().unwrap().is_none());
    }
    builder
        .finish()
        .unwrap()
        .unwrap_or_else(|| Batch { columns: builder.finish_columns().unwrap(), ..Batch::default() })
}

/// Writes one window, upserts before deletes, and commits it.
pub fn write<'a, R: AsRef<[Value<'a>]>>(
    path: &Path,
    table: &Table,
    mode: WriteMode,
    rows: &[R],
    deletes: &[Value<'_>],
) -> Result<(Vec<Fault>, Written)> {
    let mut target = writing(path);
    let mut writer = target.write(table, mode)?;
    let faults = writer.upsert(&batch(table, rows))?;
    writer.delete(&deletes.iter().map(|&value| Key::new([value])).collect::<Vec<_>>())?;
    let written = writer.finish()?;
    target.commit().map(|()| (faults, written))
}

/// A triangle of side 1.
pub fn triangle(x: f64, y: f64) -> Vec<u8> {
    let head = [1].into_iter().chain([3u32, 1, 4].into_iter().flat_map(u32::to_le_bytes));
    head.chain([x, y, x + 1.0, y, x, y + 1.0, x, y].into_iter().flat_map(f64::to_le_bytes)).collect()
}
