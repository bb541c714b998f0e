use crate::{program, py, records};

const ARROW: &str = "import pyarrow as pa, pyarrow.parquet as pq, datetime as dt\nfrom decimal import Decimal\n";

#[test]
fn every_type_and_the_compression_survive_a_copy_and_a_sync() {
    let program = program();
    let make = r#"
columns = {
    "i8": (pa.int8(), -128), "u16": (pa.uint16(), 65535), "u64": (pa.uint64(), 2**64 - 1), "i64": (pa.int64(), -2**63),
    "f32": (pa.float32(), 0.1), "f64": (pa.float64(), float("inf")), "on": (pa.bool_(), True), "text": (pa.string(), "地"),
    "bytes": (pa.binary(), b"\0\xff"), "fixed": (pa.binary(2), b"ab"), "day": (pa.date32(), dt.date(1, 1, 1)),
    "money": (pa.decimal128(38, 10), Decimal("-1234567890123456789012345678.0123456789")),
    "wide": (pa.decimal256(50, 2), Decimal("1" * 48 + ".05")), "time": (pa.time32("ms"), dt.time(23, 59, 59, 1000)),
    "naive": (pa.timestamp("ns"), -1), "zoned": (pa.timestamp("us", "UTC"), dt.datetime(9999, 12, 31, 23, 59, 59)),
    "list": (pa.list_(pa.int32()), [1, None]), "nothing": (pa.null(), None),
    "map": (pa.map_(pa.string(), pa.list_(pa.bool_())), [("k", [True]), ("l", [])]),
    "struct": (pa.struct([("a b", pa.date32()), ("c", pa.binary()), ("d", pa.float32())]), {"a b": dt.date(2024, 5, 6), "c": b"\1", "d": 0.1}),
}
table = pa.table({name: pa.array([value, None], kind) for name, (kind, value) in columns.items()})
pq.write_table(table.replace_schema_metadata({"owner": "survey"}), "in.parquet", compression="zstd")
"#;
    py(&program, &format!("{ARROW}{make}"));
    program.run("convert in.parquet out.parquet").succeeds();
    crate::pipeline(&program, "'in.parquet'", "", "'synced.parquet'");
    crate::sync(&program);
    program.write("synced.parquet", "cut");
    program.run("verify p.toml --repair").succeeds();
    let check = r#"
for name in ["out.parquet", "synced.parquet"]:
    assert pq.read_table(name).equals(pq.read_table("in.parquet")), pq.read_table(name)
    metadata = pq.read_metadata(name)
    assert metadata.row_group(0).column(0).compression == "ZSTD" and metadata.metadata[b"owner"] == b"survey"
"#;
    py(&program, &format!("{ARROW}{check}"));
    let first = &records(&program, "in.parquet")[0];
    assert_eq!(first["naive"], "1969-12-31T23:59:59.999999999");
    assert_eq!(first["zoned"], "9999-12-31T23:59:59Z");
    assert_eq!(first["struct"]["a b"], "2024-05-06");
}

#[test]
fn geoparquet_declares_its_new_crs_and_has_no_box_of_the_old() {
    let program = program();
    let make = r#"
crs = osr.SpatialReference()
crs.ImportFromEPSG(4547)
corners = ["xmin", "ymin", "xmax", "ymax"]
line = ogr.CreateGeometryFromWkt("LINESTRING (426800 2558300,426900 2558400)")
table = pa.table({"geometry": [bytes(line.ExportToIsoWkb()), None], "n": [1, 2],
    "bbox": [dict(zip(corners, [426800.0, 2558300.0, 426900.0, 2558400.0])), None]})
column = {"encoding": "WKB", "geometry_types": ["LineString"], "crs": json.loads(crs.ExportToPROJJSON()),
    "bbox": [426800, 2558300, 426900, 2558400], "covering": {"bbox": {corner: ["bbox", corner] for corner in corners}}}
geo = {"version": "1.1.0", "primary_column": "geometry", "columns": {"geometry": column}}
pq.write_table(table.replace_schema_metadata({"geo": json.dumps(geo)}), "in.parquet")
"#;
    py(&program, &format!("{ARROW}{make}"));
    program.run("convert in.parquet out.parquet --to EPSG:4490").succeeds();
    program.run("convert in.parquet mid.gpkg").succeeds();
    program.run("convert mid.gpkg plain.parquet").succeeds();
    let check = r#"
geo = lambda name: json.loads(pq.read_schema(name).metadata[b"geo"])["columns"]["geometry"]
assert geo("plain.parquet")["crs"]["id"]["code"] == 4547
column, (first, second) = geo("out.parquet"), pq.read_table("out.parquet").to_pylist()
assert column["crs"]["id"] == {"authority": "EPSG", "code": 4490} and column["geometry_types"] == ["LineString"]
west, east, south, north = ogr.CreateGeometryFromWkb(first["geometry"]).GetEnvelope()
assert 113 < west < 114 and column["bbox"] == [west, south, east, north]
box = first["bbox"]
assert all(0 <= gap < 1e-4 for gap in [west - box["xmin"], south - box["ymin"], box["xmax"] - east, box["ymax"] - north])
assert second == {"geometry": None, "n": 2, "bbox": None}
"#;
    py(&program, &format!("{ARROW}{check}"));

    let whole = std::fs::read(program.path("in.parquet")).unwrap();
    program.write("cut.parquet", &whole[..whole.len() - 9]);
    program.run("convert cut.parquet cut.csv").fails(1, &["cut.parquet", "Parquet"]);
}

#[test]
fn a_value_that_its_column_cannot_hold_is_refused_not_changed() {
    let program = program();
    py(
        &program,
        r#"
import sqlite3
sqlite3.connect("in.sqlite").executescript("""CREATE TABLE t (id INTEGER PRIMARY KEY, n INTEGER, day DATE);
    INSERT INTO t VALUES (1, 'many', NULL), (2, 2, '2024-05-06'), (3, 3, '2024-05-06 10:00')""")
"#,
    );
    program.run("convert in.sqlite out.parquet").fails(1, &["id 1", "\"n\""]);
    program.run("convert in.sqlite out.parquet --on-error skip").exits(4);
    let check = r#"assert pq.read_table("out.parquet").to_pylist() == [{"id": 2, "n": 2, "day": dt.date(2024, 5, 6)}]"#;
    py(&program, &format!("{ARROW}{check}"));
}
