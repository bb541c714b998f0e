//! What is read without GDAL, held to what is read through it.
#![allow(clippy::unwrap_used, reason = "a panic is how a test fails")]

use std::fs;
use std::process::Command;

use datumsync_connector::{Error, Value};
use tempfile::TempDir;

use super::*;

const HELPERS: &str = r#"
import math, random, struct, uuid
from osgeo import gdal, ogr, osr
gdal.UseExceptions(); ogr.UseExceptions()
data = gdal.GetDriverByName('OpenFileGDB').Create('a.gdb', 0, 0, 0, gdal.GDT_Unknown)
CITY = '+proj=tmerc +lon_0=113.28 +x_0=40000 +y_0=-2330000 +ellps=krass'
def crs(text):
    own = osr.SpatialReference()
    return text and (own.SetFromUserInput(text), own)[1]
def layer(name, kind, reference, shapes, options=[]):
    new = data.CreateLayer(name, crs(reference), kind, options)
    new.CreateField(ogr.FieldDefn('s'))
    for wkt in shapes:
        row = ogr.Feature(new.GetLayerDefn()); row['s'] = 'text'
        row.SetGeometry(ogr.CreateGeometryFromWkt(wkt)); new.CreateFeature(row)
def replace(file, old, new):
    bytes = open('a.gdb/' + file, 'rb').read(); assert old in bytes and len(old) == len(new), bytes[-200:]
    open('a.gdb/' + file, 'wb').write(bytes.replace(old, new))
"#;

const RANDOM: &str = r#"
data.AddFieldDomain(ogr.CreateCodedFieldDomain('uses', '', ogr.OFTInteger, ogr.OFSTNone, {1: '耕地', 2: 'a < b'}))
text = lambda: ''.join(random.choices('ab 地块<&😀', k=random.choice([0, 1, 5, 200])))
moment = lambda: f'{random.choice([1, 1899, 1969, 1970, 2024, 9999]):04}-12-{random.randint(1, 30):02}T23:59:{random.randrange(60):02}Z'
FIELDS = [(ogr.OFTString, 0, text), (ogr.OFTInteger, ogr.OFSTInt16, lambda: random.randint(-2**15, 2**15 - 1)),
    (ogr.OFTInteger, 0, lambda: random.randint(-2**31, 2**31 - 1)), (ogr.OFTReal, ogr.OFSTFloat32, random.random),
    (ogr.OFTReal, 0, lambda: random.uniform(-1e9, 1e9)), (ogr.OFTDateTime, 0, moment),
    (ogr.OFTBinary, 0, lambda: random.randbytes(random.choice([1, 300, 9000])).hex()),
    ('GUID', 0, lambda: '{%s}' % uuid.UUID(int=random.getrandbits(128))), ('GlobalID', 0, None), ('XML', 0, text)]
def point(x, y): return f'{x} {y}' + ''.join(f' {random.uniform(-50, 900)}' for _ in dimensions)
def points(count): return [point(random.uniform(-80, 80), random.uniform(-80, 80)) for _ in range(count)]
def ring():
    """Rings lie in, beside and across each other, and many touch or coincide."""
    x, y, size = random.randrange(4), random.randrange(4), random.choice([0.25, 1, 2, 3, 5, 8])
    corners = random.choice([[(1, 1), (-1, 1), (-1, -1), (1, -1)], [(0, 1), (-1, 0), (0, -1), (1, 0)], [(0, 0), (1, 0), (0, 1)]])
    own = [point(x + size * a, y + size * b) for a, b in corners]
    return '(' + ','.join(own + own[:1]) + ')'
several = lambda make: ','.join(make() for _ in range(random.choice([1, 1, 2, 3])))
KINDS = {'POINT': lambda: points(1)[0], 'MULTIPOINT': lambda: ','.join(points(random.randint(2, 5))),
    'MULTILINESTRING': lambda: several(lambda: '(' + ','.join(points(random.randint(2, 40))) + ')'),
    'MULTIPOLYGON': lambda: several(lambda: f'({several(ring)})')}
for number, (kind, dimensions) in enumerate([(kind, own) for kind in KINDS for own in ('', 'Z', 'M', 'ZM')] + [(None, '')] * 2):
    shape = lambda: ogr.CreateGeometryFromWkt(f'{kind} {dimensions} ({KINDS[kind]()})')
    fields = {f'字段{place}': own for place, own in enumerate(random.sample(FIELDS, random.randint(1, 10)) + FIELDS[:number % 7])}
    reference = random.choice([None, 'EPSG:4490', 'EPSG:4326', 'EPSG:4547', 'EPSG:2435', 'EPSG:3857', 'EPSG:2263', CITY])
    types = ','.join(f'{name}=esriFieldType{own[0]}' for name, own in fields.items() if isinstance(own[0], str))
    options = [f'TIME_IN_UTC={random.choice(["YES", "NO"])}', 'COLUMN_TYPES=' + types]
    options += random.sample(['FID=id', 'GEOMETRY_NAME=geom', 'CREATE_SHAPE_AREA_AND_LENGTH_FIELDS=YES', 'DOCUMENTATION=<metadata/>'], 2)
    options += [f'FEATURE_DATASET=set{number}'] * (bool(kind and reference) and number % 2)
    new = data.CreateLayer(f'表{17 - number}', crs(kind and reference), shape().GetGeometryType() if kind else ogr.wkbNone, options)
    for name, (own, subtype, _) in fields.items():
        field = ogr.FieldDefn(name, ogr.OFTString if isinstance(own, str) else own); field.SetSubType(subtype)
        field.SetNullable(own != 'GlobalID' and random.random() < 0.8)
        if own == ogr.OFTString: field.SetWidth(random.choice([0, 200, 65535, 70000])); field.SetDefault("'none'")
        if own == ogr.OFTInteger and random.random() < 0.3: field.SetDefault('2'); field.SetDomainName('uses')
        if random.random() < 0.1: field.SetAlternativeName('别名')
        new.CreateField(field)
    def fill(row):
        if kind and random.random() < 0.9: row.SetGeometry(shape())
        for name, (own, _, value) in fields.items():
            if value and (random.random() < 0.8 or not row.GetFieldDefnRef(name).IsNullable()):
                row.SetFieldBinaryFromHexString(name, value()) if own == ogr.OFTBinary else row.SetField(name, value())
        return row
    # Rows lie out of order, and with gaps.
    ids = random.sample(range(1, random.choice([ROWS + 1, 3000, 90_000])), 0 if number == SEED else ROWS)
    for id in ids: row = fill(ogr.Feature(new.GetLayerDefn())); row.SetFID(id); new.CreateFeature(row)
    for id in ids[1::7]: new.DeleteFeature(id)
    new.SyncToDisk()
new = row = None; data.ExecuteSQL(f'DELLAYER:表{2 + 4 * SEED}'); data = None
"#;

/// Returns the folder to keep, and the geodatabase in it.
fn made(script: &str) -> (TempDir, PathBuf) {
    let (folder, script) = (tempfile::tempdir().unwrap(), format!("{HELPERS}{script}\ndata = None"));
    let output = Command::new("/usr/bin/python3").args(["-c", &script]).current_dir(&folder).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let path = folder.path().join("a.gdb");
    (folder, path)
}

fn random(seed: u32, rows: u32) -> (TempDir, PathBuf) {
    made(&format!("SEED, ROWS = {seed}, {rows}; random.seed(SEED){RANDOM}"))
}

/// Each row's cells, to the bit.
fn rows(scan: impl FnOnce(Sink<Batch>) -> Result<()>) -> Result<Vec<Vec<String>>> {
    let mut rows = Vec::new();
    scan(&mut |batch| {
        if let Some(fault) = batch.faults.first() {
            return Err(Error::data(&fault.reason).with_cure("reject the row"));
        }
        let cells = batch.cells()?;
        let spell = |value: Value| if let Value::Text(_) = value { format!("'{value}'") } else { format!("{value:?}") };
        rows.extend((0..batch.rows).map(|row| cells.iter().map(|cells| spell(cells.get(row))).collect()));
        Ok(())
    })?;
    Ok(rows)
}

/// Returns the tables that are left to GDAL.
fn compare(path: &Path) -> Vec<String> {
    let (mut ours, mut theirs) = (open(path, &Options::default()).unwrap(), Snapshot::open(path, None).unwrap());
    assert_eq!(ours.tables().unwrap(), theirs.tables().unwrap());
    assert_eq!(ours.notes().unwrap(), theirs.notes().unwrap());
    assert_eq!(ours.linked_files(), theirs.linked_files());
    for name in theirs.tables().unwrap() {
        let table = theirs.describe(&name).unwrap();
        assert_eq!(ours.describe(&name).unwrap(), table);
        let some = Table { columns: table.columns.iter().rev().step_by(2).cloned().collect(), ..table.clone() };
        for table in [table, some] {
            let expected = rows(|sink| theirs.scan(&table, sink)).unwrap();
            let read = rows(|sink| ours.scan(&table, sink)).unwrap();
            assert_eq!(read.len(), expected.len(), "{name}");
            read.iter().zip(&expected).for_each(|(read, expected)| assert_eq!(read, expected, "{name}"));
        }
    }
    let Some(mut own) = GeodatabaseReader::open(path).unwrap() else { return theirs.tables().unwrap() };
    own.tables().into_iter().filter(|name| own.describe(name).unwrap().is_none()).collect()
}

#[test]
fn random_geodatabases_read_as_through_gdal_and_need_none() {
    for seed in 0..4 {
        assert_eq!(compare(&random(seed, 120).1), [""; 0], "seed {seed}");
    }
}

#[test]
fn a_crs_without_a_code_is_found_or_kept_as_through_gdal() {
    let script = r#"
for code in (4490, 4547, 2435, 32650): layer(f'p{code}', ogr.wkbPoint, f'EPSG:{code}', ['POINT (1 2)'])
layer('city', ogr.wkbPoint, CITY, ['POINT (1 2)'])
data = None; replace('a00000004.gdbtable', b'WKID>', b'Code>')
"#;
    let left = compare(&made(script).1);
    assert!(!left.contains(&"city".to_owned()) && !left.contains(&"p32650".to_owned()), "{left:?}");
}

#[test]
fn only_the_unusual_tables_are_left_to_gdal() {
    let script = r#"
straight = ['LINESTRING (0 0,1 1)'] * 3000
layer('straight', ogr.wkbMultiLineString, 'EPSG:4547', straight)
layer('late_curve', ogr.wkbMultiLineString, 'EPSG:4547', straight + ['CIRCULARSTRING (0 0,1 1,2 0)'])
layer('levelled', ogr.wkbPoint25D, 'EPSG:4547+5737', ['POINT Z (1 2 3)'])
layer('esri', ogr.wkbPoint, 'ESRI:102025', ['POINT (1 2)'])
"#;
    assert_eq!(compare(&made(script).1), ["late_curve", "levelled", "esri"]);
}

#[test]
fn tables_that_are_no_item_and_shapes_without_their_measures_read_as_through_gdal() {
    let script = r#"
layer('lines', ogr.wkbMultiLineStringM, None, ['LINESTRING M (0 0 -99999.9997,1 1 -99999.9994)', 'LINESTRING M (0 0 1,1 1 2)'])
for name in ('z', 'b'): layer(name, ogr.wkbNone, None, [])
data = None; replace('a00000004.gdbtable', b'DETableInfo', b'DEOtherInfo')
table = bytearray(open('a.gdb/a00000009.gdbtable', 'rb').read())
end = table.index(b'\3\3\4text'); start = table.rindex(b'\x17\2\1', 0, end)
table[start - 1] -= 1; table[end:end + 7] = b'\x42\4text\0'
open('a.gdb/a00000009.gdbtable', 'wb').write(table)
"#;
    let (_folder, path) = made(script);
    assert_eq!(compare(&path), [""; 0]);
    let table = open(&path, &Options::default()).unwrap().describe("lines").unwrap();
    assert_eq!(table.geometry_columns().next().unwrap().1.m, datumsync_connector::Presence::Sometimes);
}

#[test]
fn the_multipoints_that_gdal_would_lose_are_read_or_refused() {
    let script = r#"
layer('a', ogr.wkbMultiPoint, 'EPSG:4490', ['MULTIPOINT (-400 -400,1 2)'])
data = None; replace('a00000009.gdbtable', b'\x08\2\0\0', b'\x35\2\0\0')
"#;
    let (_folder, path) = made(script);
    let mut reader = open(&path, &Options::default()).unwrap();
    let table = reader.describe("a").unwrap();
    let wkb = [&[1, 1, 0, 0, 0][..], &1_f64.to_le_bytes(), &2_f64.to_le_bytes()].concat();
    let end = format!("{wkb:?})").replace('[', " ");
    assert!(rows(|sink| reader.scan(&table, sink)).unwrap()[0][1].ends_with(&end));
    let refusal = Snapshot::open(&path, None).unwrap().describe("a").unwrap_err();
    assert!(refusal.message().contains("cannot read the multipoints"), "{refusal}");
}

#[test]
fn a_shapefile_saved_in_the_folder_does_not_hide_the_tables() {
    let script = r#"
layer('a', ogr.wkbPoint, None, ['POINT (1 2)'])
data = ogr.GetDriverByName('ESRI Shapefile').CreateDataSource('a.gdb/stray.shp'); layer('stray', ogr.wkbPoint, None, [])
"#;
    let (_folder, path) = made(script);
    let mut reader = open(&path, &Options::default()).unwrap();
    assert_eq!([reader.tables().unwrap(), Snapshot::open(&path, None).unwrap().tables().unwrap()], [["a"]; 2]);
    assert_eq!(reader.notes().unwrap(), ["the Shapefile stray in its folder is not copied"]);
}

/// The rows of each table. None if any is left to GDAL.
fn read_alone(path: &Path) -> Result<Option<Vec<Vec<Vec<String>>>>> {
    let Some(mut reader) = GeodatabaseReader::open(path)? else { return Ok(None) };
    let read = |name: String| {
        let table = reader.describe(&name)?;
        table.map(|table| rows(|sink| reader.scan(&table, sink).map(drop))).transpose()
    };
    GeodatabaseReader::open(path)?.iter().flat_map(GeodatabaseReader::tables).map(read).collect()
}

#[test]
fn a_cut_file_loses_no_row_in_silence_and_damage_causes_no_panic() {
    let script = r#"
layer('a', ogr.wkbMultiPolygonZM, None, ['POLYGON ZM ((0 0 1 2,0 9 1 2,9 9 1 2,0 0 1 2),(1 2 3 4,1 5 3 4,2 5 3 4,1 2 3 4))'] * 30)
layer('b', ogr.wkbPoint, None, ['POINT (1 2)'] * 30)
row = data.GetLayer(1).GetFeature(1); row.SetFID(50_000); data.GetLayer(1).CreateFeature(row)
"#;
    let ((_folder, path), mut random) = (made(script), fastrand::Rng::with_seed(1));
    let (whole, mut refusals) = (read_alone(&path).unwrap(), 0);
    for round in 0..1500 {
        let number = random.choice([1, 4, 9, 9, 10, 10]).unwrap();
        let name = format!("a{number:08x}.{}", random.choice(["gdbtable", "gdbtable", "gdbtablx"]).unwrap());
        let sound = fs::read(path.join(&name)).unwrap();
        let (mut bytes, is_cut) = (sound.clone(), round % 4 == 0);
        if is_cut {
            bytes.truncate(random.usize(..bytes.len()));
        }
        for _ in 0..if is_cut { 0 } else { random.u8(1..4) } {
            // Most of an index is zeros.
            let near = 1 + random.usize(..bytes.len()).min(1 << random.u8(4..14));
            let place = if random.bool() { random.usize(..near) } else { bytes.len() - 1 - random.usize(..near) };
            bytes[place] = [0, 0x7f, 0xff, random.u8(..)][random.usize(..4)];
        }
        fs::write(path.join(&name), bytes).unwrap();
        match read_alone(&path) {
            Ok(read) => assert!(!is_cut || read == whole, "{name} in round {round}"),
            Err(error) => {
                assert!(error.cure().is_some() && (!is_cut || error.message().contains(&name)), "{name}: {error}");
                refusals += 1;
            }
        }
        fs::write(path.join(&name), sound).unwrap();
    }
    assert!(refusals > 400, "{refusals}");
}
