//! A full copy keeps all that the target can hold.

use datumsync_connector::Value::{Blob, Int, Null, Real};
use datumsync_connector::wkb::GeometryType;
use datumsync_connector::{
    Column, ColumnType, Crs, GeometryColumn, Presence, Source, Store, Table, Target, Value, WriteMode,
};
use datumsync_geopackage::needs_gdal;

use crate::kit::*;

const EVERY_TYPE: &str = r#"
mixed = ds.CreateLayer('mi"x 地', crs, ogr.wkbUnknown, ["FID=oid", "GEOMETRY_NAME=shape", "DESCRIPTION=All sorts"])
for wkt in ["POINT ZM(1 2 3 4)", "POINT EMPTY", "POLYGON EMPTY", None, "LINESTRING M(0 0 1,1 1 2)",
        "CIRCULARSTRING(13 24,6 17,14 17)", "GEOMETRYCOLLECTION(CURVEPOLYGON(CIRCULARSTRING(0 0,2 0,0 0)))",
        "MULTISURFACE(((0 0,1 0,0 1,0 0)))", "MULTIPOINT Z(1 1 1,-5 2 2)"]:
    add(mixed, wkt)
notes = ds.CreateLayer("notes", None, ogr.wkbNone)
ds.AddFieldDomain(ogr.CreateCodedFieldDomain("uses", "", ogr.OFTString, 0, {"R": "home", "C": None}))
ds.AddFieldDomain(ogr.CreateRangeFieldDomain("positive", "", ogr.OFTReal, 0, 0, True, float("inf"), True))
for name, kind, subtype in [("b", 0, 1), ("s", 0, 2), ("i", 0, 0), ("l", 12, 0), ("f", 2, 3), ("r", 2, 0), ("t", 4, 0),
        ("j", 4, 4), ("d", 9, 0), ("w", 11, 0), ("x", 8, 0)]:
    field = ogr.FieldDefn(name, kind)
    field.SetSubType(subtype)
    if name == "t":
        field.SetWidth(9), field.SetUnique(True), field.SetNullable(False), field.SetDefault("'a''b'")
    field.SetDomainName({"t": "uses", "r": "positive"}.get(name, ""))
    notes.CreateField(field)
add(notes, None, b=1, s=-3, i=7, l=2**53 + 1, f=0.5, r=0.1, t="007", j="[1]", d="2024/02/29", w="2024/02/29 01:02:03.5+00")
add(notes, None, t="")
notes.SetMetadataItem("SURVEYOR", "Li")
ds.SetMetadataItem("OFFICE", "Planning")
ds.CreateLayer("empty", None, ogr.wkbPoint25D).SyncToDisk()
mixed = notes = None
"#;

#[test]
fn gdal_sees_a_copy_as_it_sees_the_source() {
    let folder = Folder::new();
    let source = folder.town("a.gpkg", EVERY_TYPE);
    let expected = validated(&source).replace("Undefined geographic", "Undefined Cartesian");
    for _ in ["into a new file", "over itself"] {
        copy(&source, &folder.file("b.gpkg"), |_| ());
        assert_eq!(validated(&folder.file("b.gpkg")), expected);
        for sql in [
            "SELECT table_name, identifier, description FROM gpkg_contents ORDER BY 1",
            "SELECT table_name, geometry_type_name, z, m FROM gpkg_geometry_columns ORDER BY 1",
            "SELECT * FROM gpkg_data_column_constraints ORDER BY 1, 3",
            "SELECT table_name, metadata FROM gpkg_metadata m LEFT JOIN gpkg_metadata_reference ON md_file_id = m.id ORDER BY 1",
        ] {
            assert_eq!(query(&folder.file("b.gpkg"), sql), query(&source, sql));
        }
    }
    assert_eq!(folder.listing(), ["a.gpkg", "b.gpkg"]);
}

#[test]
fn geometry_survives_a_plain_database() {
    let folder = Folder::new();
    let source = folder.town("a.gpkg", "");
    copy(&source, &folder.file("b.sqlite"), |_| ());
    assert!(!needs_gdal(&folder.file("b.sqlite")).unwrap());
    copy(&folder.file("b.sqlite"), &folder.file("c.gpkg"), |_| ());
    assert_eq!(validated(&folder.file("b.sqlite")), validated(&source));
    assert_eq!(validated(&folder.file("c.gpkg")), validated(&source));
}

#[test]
fn spatialite_geometry_is_never_read_as_a_blob() {
    let folder = Folder::new();
    folder.town("a.gpkg", "gdal.VectorTranslate(path + '.db', path, format='SQLite', datasetCreationOptions=['SPATIALITE=YES', 'INIT_WITH_EPSG=NO'])");
    assert!(needs_gdal(&folder.file("a.gpkg.db")).unwrap());
    assert!(snapshot(&folder.file("a.gpkg.db")).describe("parcels").unwrap_err().message().contains("SpatiaLite"));
}

const LEDGER: &str = "
    CREATE TABLE owners (name TEXT COLLATE NOCASE, since DATETIME DEFAULT CURRENT_TIMESTAMP, PRIMARY KEY (name)) WITHOUT ROWID;
    CREATE TABLE deeds (id INTEGER PRIMARY KEY AUTOINCREMENT, owner VARCHAR(20) NOT NULL REFERENCES owners ON DELETE CASCADE,
        price DECIMAL(10, 2) CONSTRAINT dear CHECK (deeds.price > 0), phone TEXT, anything, tax REAL AS (price / 2.0) STORED,
        UNIQUE (owner, phone), CHECK (phone <> owner));
    CREATE INDEX by_price ON deeds (price DESC) WHERE price > 5;
    CREATE INDEX by_phone ON deeds (lower(phone));
    CREATE TABLE typed (k TEXT PRIMARY KEY, v ANY) STRICT;
    INSERT INTO typed VALUES ('a', '007');
    INSERT INTO owners VALUES ('Li', 1700000000), ('Wu', '2024-1-1');
    INSERT INTO deeds VALUES (7, 'Li', 10, '1', '007'), (9, 'Wu', 2.5, CAST(x'b5d8' AS TEXT), 1.0), ('11', 'Wu', 'dear', NULL, x'');";

#[test]
fn a_plain_copy_keeps_every_clause_and_every_odd_value() {
    let folder = Folder::new();
    let (source, target) = (folder.database("a.db", LEDGER), folder.file("b.db"));
    copy(&source, &target, |_| ());
    let schema = |path| {
        query(path, "SELECT sql FROM sqlite_master WHERE name <> 'gpkg_datumsync_key_owners' ORDER BY name")
            .replace(['"', ' ', '\n'], "")
    };
    assert_eq!(schema(&target), schema(&source).replace("deeds.price", "price"));
}

#[test]
fn constraints_follow_renamed_tables_and_leave_with_dropped_columns() {
    let folder = Folder::new();
    let (source, target) = (folder.database("a.db", LEDGER), folder.file("b.gpkg"));
    run(&source, "UPDATE owners SET since = NULL");
    let edit = |table: &mut Table| {
        table.columns.retain(|column| column.name != "phone");
        table.name += "_2000";
    };
    copy(&source, &target, edit);
    validated(&target);
    assert_eq!(
        query(&target, "SELECT \"table\", \"to\" FROM pragma_foreign_key_list('deeds_2000')"),
        "'owners_2000'|'name'"
    );
    assert_eq!(query(&target, "SELECT name FROM pragma_index_list('deeds_2000')"), "'by_price'");
    assert_eq!(query(&target, "SELECT name FROM pragma_table_xinfo('deeds_2000') WHERE hidden"), "'tax'");
    let cheap = rusqlite::Connection::open(&target).unwrap().execute("UPDATE deeds_2000 SET price = 0", []);
    assert!(cheap.unwrap_err().to_string().contains("dear"));
    let mut deeds = described(&source, "deeds");
    edit(&mut deeds);
    let notes = writing(&target).limitations(&deeds).unwrap();
    assert!(notes.iter().all(|note| !note.loses_data) && notes.iter().any(|note| note.text.contains("by_phone")));

    copy(&source, &folder.file("orphan.gpkg"), |table| {
        table.name.retain(|_| table.key == [0] && table.columns.len() > 2)
    });
    assert!(validated(&folder.file("orphan.gpkg")).starts_with("deeds"));
}

#[test]
fn relations_and_styles_follow_a_renamed_table() {
    let folder = Folder::new();
    let script = r#"
photos = ds.CreateLayer("photos", None, ogr.wkbNone)
add(photos, None)
photos = None
ds.ExecuteSQL("CREATE TABLE layer_styles (id INTEGER PRIMARY KEY, f_table_name TEXT, f_geometry_column TEXT, styleQML TEXT)")
ds.ExecuteSQL("INSERT INTO layer_styles VALUES (4, 'parcels', 'geom', '<qgis/>')")
ds.ExecuteSQL("CREATE TABLE parcels_photos (base_id INTEGER NOT NULL, related_id INTEGER NOT NULL)")
ds.ExecuteSQL("""CREATE TABLE gpkgext_relations (id INTEGER PRIMARY KEY, base_table_name, base_primary_column,
    related_table_name, related_primary_column, relation_name, mapping_table_name)""")
ds.ExecuteSQL("INSERT INTO gpkgext_relations VALUES (1, 'parcels', 'fid', 'photos', 'fid', 'attributes', 'parcels_photos')")
"#;
    let (source, target) = (folder.town("a.gpkg", script), folder.file("b.gpkg"));
    copy(&source, &target, |table| {
        table.name = if table.name == "layer_styles" { String::new() } else { format!("new_{}", table.name) }
    });
    validated(&target);
    let tables = "ds = gdal.OpenEx(path)\nlink = ds.GetRelationship(ds.GetRelationshipNames()[0])\n\
                  print(link.GetLeftTableName(), link.GetRightTableName(), link.GetMappingTableName())";
    assert_eq!(gdal(&target, tables), "new_parcels new_photos new_parcels_photos\n");
    assert_eq!(query(&target, "SELECT id, f_table_name, styleQML FROM layer_styles"), "4|'new_parcels'|'<qgis/>'");
}

pub fn shapes(crs: Option<Crs>) -> Table {
    let geometry = GeometryColumn { geometry_type: GeometryType::Polygon, z: Presence::Never, m: Presence::Never, crs };
    let columns = vec![Column::row_id("fid"), Column::new("geom", ColumnType::Geometry(geometry))];
    Table { name: "shapes".to_owned(), columns, key: vec![0], ..Table::default() }
}

#[test]
fn the_packed_index_is_sound_at_every_depth() {
    let (folder, mut random) = (Folder::new(), fastrand::Rng::with_seed(3));
    let mut target = writing(&folder.file("a.gpkg"));
    for count in [0, 1, 51, 52, 2448, 2449, 12_000] {
        let mut triangles: Vec<_> =
            (0..count).map(|_| triangle(4e5 + 9e3 * random.f64(), -9e3 * random.f64())).collect();
        triangles.iter_mut().take(1).for_each(|stray| *stray = triangle(1e12, 0.0));
        let mut rows: Vec<_> = triangles.iter().zip(-5..).map(|(wkb, id)| [Int(id * 3), Blob(wkb)]).collect();
        random.shuffle(&mut rows);
        let table = Table { name: format!("t{count}"), ..shapes(None) };
        let mut writer = target.write(&table, WriteMode::Replace).unwrap();
        rows.chunks(1000).for_each(|rows| assert_eq!(writer.upsert(&batch(&table, rows)).unwrap(), []));
        assert_eq!(writer.finish().unwrap().inserted, count);
    }
    target.commit().unwrap();
    let edit = "ds = ogr.Open(path, 1)\nfor layer in ds: add(layer, 'POLYGON((0 0,1 0,0 1,0 0))')\nlayer = ds = None";
    gdal(&folder.file("a.gpkg"), edit);
    validated(&folder.file("a.gpkg"));
}

#[test]
fn a_declaration_widens_to_the_geometries_that_come() {
    let folder = Folder::new();
    let point_z = [&[1][..], &1001u32.to_le_bytes(), &[0; 24]].concat();
    let rows = [[Int(1), Blob(&triangle(0.0, 0.0))], [Int(2), Blob(&point_z)], [Int(3), Blob(&point_z[..20])]];
    let (faults, _) = write(&folder.file("a.gpkg"), &shapes(None), WriteMode::Replace, &rows, &[]).unwrap();
    assert!(faults.len() == 1 && faults[0].row == 2 && faults[0].reason.contains("cut short"));
    validated(&folder.file("a.gpkg"));
    assert_eq!(
        query(&folder.file("a.gpkg"), "SELECT geometry_type_name, z, m FROM gpkg_geometry_columns"),
        "'GEOMETRY'|2|0"
    );
}

#[test]
fn a_crs_is_reused_when_equal_and_never_overwritten() {
    let folder = Folder::new();
    let path = folder.town("a.gpkg", "");
    let ColumnType::Geometry(GeometryColumn { crs: Some(national), .. }) =
        described(&path, "parcels").columns[1].kind.clone()
    else {
        panic!("parcels has no CRS");
    };
    let wkt2 = gdal(
        &path,
        "crs = osr.SpatialReference()\ncrs.ImportFromEPSG(4979)\nprint(crs.ExportToWkt(['FORMAT=WKT2']), end='')",
    );
    let local = Some("LOCAL_CS[\"City\",UNIT[\"metre\",1]]".to_owned());
    let all = [
        national,
        Crs { name: "City".into(), authority: Some(("CITY".into(), 4547)), wkt1: local, ..Crs::default() },
        Crs { name: "WGS 84".into(), authority: Some(("EPSG".into(), 4979)), wkt2: Some(wkt2), ..Crs::default() },
    ];
    for (number, crs) in all.iter().chain(&all).enumerate() {
        let table = Table { name: format!("t{number}"), ..shapes(Some(crs.clone())) };
        write(&path, &table, WriteMode::Replace, &[[Int(1), Null]], &[]).unwrap();
        assert_eq!(described(&path, &table.name).columns[1].kind, table.columns[1].kind);
    }
    validated(&path);
    assert_eq!(query(&path, "SELECT srs_id FROM gpkg_spatial_ref_sys"), "-1 0 4326 4547 4979 100000");
}

#[test]
fn values_that_sqlite_would_alter_are_refused_row_by_row() {
    let folder = Folder::new();
    let decimal = ColumnType::Decimal { precision: None, scale: None };
    let kinds = [
        ("k", ColumnType::Text { max_chars: None }),
        ("d", ColumnType::Date),
        ("r", ColumnType::Float64),
        ("n", decimal),
    ];
    let table = Table {
        name: "t".into(),
        columns: kinds.map(|(name, kind)| Column::new(name, kind)).into(),
        key: vec![0],
        ..Table::default()
    };
    let text = Value::text;
    let rows = [
        [text("a"), text("2024-01-01"), Real(f64::INFINITY), text("0.10000000000000000000000000001")],
        [text("A"), Null, Real(1.0), text("150.00")],
        [text("b"), text("2024"), Null, Null],
        [text("c"), Null, Real(f64::NAN), Null],
        [text("d"), Null, Int((1 << 53) + 1), Null],
        [Null, Null, Null, Null],
    ];
    for name in ["a.gpkg", "a.db"] {
        let (faults, _) = write(&folder.file(name), &table, WriteMode::Replace, &rows, &[]).unwrap();
        assert_eq!(faults.iter().map(|fault| fault.row).collect::<Vec<_>>(), [2, 3, 4, 5]);
        assert_eq!(scanned(&mut snapshot(&folder.file(name)), &table), rows_of(&batch(&table, &[rows[1], rows[0]])));
    }
}

#[test]
fn a_refused_row_costs_no_other_and_a_repeated_key_fails_the_copy() {
    let folder = Folder::new();
    for options in ["", "STRICT"] {
        let sql = format!(
            "DROP TABLE IF EXISTS t; CREATE TABLE t (id INTEGER PRIMARY KEY, n INT UNIQUE ON CONFLICT IGNORE CHECK (n % 7)) {options}"
        );
        let mut table = described(&folder.database("a.db", &sql), "t");
        let rows: Vec<_> = (1..=200).map(|id| [Int(id), Int(id.min(190))]).collect();
        let (faults, written) = write(&folder.file("b.db"), &table, WriteMode::Replace, &rows, &[]).unwrap();
        let refused: Vec<usize> = (1..=200).filter(|id| id % 7 == 0 || *id > 190).collect();
        assert_eq!(faults.iter().map(|fault| fault.row + 1).collect::<Vec<_>>(), refused);
        assert_eq!(query(&folder.file("b.db"), "SELECT count(*) FROM t"), written.inserted.to_string());
        assert_eq!(written.inserted as usize + refused.len(), 200);
        for key in [0, 1] {
            table.key = vec![key];
            let twice = [[Int(1), Int(1)], [Int(1 + key as i64), Int(2 - key as i64)]];
            let error = write(&folder.file("c.gpkg"), &table, WriteMode::Replace, &twice, &[]).unwrap_err();
            assert!(error.message().contains("more than one row"), "{error}");
        }
    }
    assert_eq!(folder.listing(), ["a.db", "b.db"]);
}

#[test]
fn what_cannot_be_held_is_named_before_writing() {
    let folder = Folder::new();
    let mut target = writing(&folder.file("a.gpkg"));
    let with = |name: &str, column: Column| Table {
        name: name.into(),
        columns: [shapes(None).columns, vec![column]].concat(),
        ..shapes(None)
    };
    let number = |name| Column::new(name, ColumnType::Int64);
    assert_eq!(target.limitations(&with("t", number("n"))).unwrap(), []);
    for (table, word) in [
        (with("t", Column { name: "label".into(), ..shapes(None).columns[1].clone() }), "geom and label"),
        (with("t", number("GEOM")), "geom and GEOM"),
        (with("T", number("n")), "t and T"),
        (with("gpkg_contents", number("n")), "reserved"),
    ] {
        let found = target.limitations(&table).unwrap();
        assert!(found[0].loses_data && found[0].text.contains(word), "{found:?}");
        assert!(target.write(&table, WriteMode::Replace).is_err());
    }
}

#[test]
fn tiles_are_left_behind_and_bad_geometries_are_faults() {
    let folder = Folder::new();
    let script = r#"
ds.ExecuteSQL("CREATE VIEW few AS SELECT fid, geom FROM parcels WHERE fid = 5")
ds.ExecuteSQL("INSERT INTO gpkg_contents (table_name, data_type, srs_id) VALUES ('few', 'features', 4547)")
ds.ExecuteSQL("INSERT INTO gpkg_geometry_columns VALUES ('few', 'geom', 'POLYGON', 0, 0, 0)")
ds.ExecuteSQL("CREATE TABLE loose (a)")
parcels = ds = None
tiles = gdal.GetDriverByName("GPKG").Create(path, 1, 1, options=["APPEND_SUBDATASET=YES", "RASTER_TABLE=aerial"])
tiles.SetGeoTransform([0, 1, 0, 0, 0, -1])
tiles = None
"#;
    let path = folder.town("a.gpkg", script);
    let triggers = (1..=4).map(|number| format!("DROP TRIGGER rtree_parcels_geom_update{number};")).collect::<String>();
    let edits = "UPDATE parcels SET geom = CASE fid WHEN 1 THEN x'4750' WHEN 2 THEN 'text' \
                 WHEN 3 THEN x'47500021c3110000' WHEN 4 THEN x'47500001e6100000' ELSE geom END";
    run(&path, &(triggers + edits));
    let mut source = snapshot(&path);
    assert_eq!(source.tables().unwrap(), ["parcels", "few", "loose"]);
    assert_eq!(source.left_behind().unwrap(), ["aerial holds tiles, and is not copied"]);
    let few = source.describe("FEW").unwrap().unwrap();
    assert!(few.name == "few" && few.key.is_empty() && few.geometry_columns().all(|(_, column)| column.crs.is_none()));
    assert!(source.describe("loose").unwrap().unwrap().key.is_empty());
    let (table, mut faults) = (source.describe("parcels").unwrap().unwrap(), Vec::new());
    let mut keep = |batch: datumsync_connector::Batch| {
        faults.extend(batch.faults);
        Ok(())
    };
    source.scan(&table, &mut keep).unwrap();
    assert_eq!(faults.len(), 4);
    for (fault, word) in faults.iter().zip(["header", "not a blob", "extended", "SRS 4326"]) {
        assert!(fault.reason.contains(word), "{fault:?}");
    }
}
