use crate::{program, py};

/// Writes `in.csv` with GDAL's spelling of each geometry, and defines `same`.
const SHAPES: &str = r#"
plain = ["POINT (1.5 -2e-7)", "POINT Z (1 2 3)", "POINT EMPTY", "LINESTRING (0.1 0.2,426800.123456789 2558300.9876543)",
    "LINESTRING EMPTY", "POLYGON ((0 0,4 0,4 4,0 0),(1 1,2 1,2 2,1 1))", "MULTIPOINT ((1 2),(3 4))", "MULTIPOINT (1 2, 3 4)",
    "MULTILINESTRING Z ((0 0 1,1 1 2),(2 2 3,3 3 4))", "MULTIPOLYGON (((0 0,1 0,1 1,0 0)),((5 5,6 5,6 6,5 5)))",
    "GEOMETRYCOLLECTION (POINT (1 2),GEOMETRYCOLLECTION (LINESTRING (1 2,3 4)))", "GEOMETRYCOLLECTION EMPTY", "point(1 2 3)"]
exotic = ["POINT M (1 2 3)", "LINESTRING ZM (1 2 3 4,5 6 7 8)", "CIRCULARSTRING (0 0,1 1,2 0)",
    "COMPOUNDCURVE ((0 0,1 0),CIRCULARSTRING (1 0,2 1,3 0))", "CURVEPOLYGON (CIRCULARSTRING (0 0,2 0,0 0))",
    "MULTISURFACE (((0 0,1 0,1 1,0 0)),CURVEPOLYGON (COMPOUNDCURVE (CIRCULARSTRING (0 0,1 1,2 0),(2 0,0 0))))",
    "TIN Z (((0 0 0,1 0 0,0 1 0,0 0 0)))", "POLYHEDRALSURFACE Z (((0 0 0,1 0 0,0 1 0,0 0 0)))"]
def save(name, shapes):
    with open(name, "w", newline="") as file:
        csv.writer(file).writerows([("n", "outline"), *enumerate(shapes + [""])])
def same(name, shapes):
    file = ogr.Open(name)
    found = [feature.GetGeometryRef() and feature.GetGeometryRef().ExportToIsoWkb() for feature in file.GetLayer()]
    for wkt, wkb in zip(shapes + [None], found, strict=True):
        assert wkb == (wkt and ogr.CreateGeometryFromWkt(wkt).ExportToIsoWkb()), (name, wkt)
"#;

#[test]
fn every_kind_of_geometry_reads_as_gdal_reads_it_and_survives_each_format() {
    let program = program();
    py(&program, &format!("{SHAPES}\nsave('all.csv', plain + exotic)\nsave('plain.csv', plain)"));
    let steps = [
        "all.csv a.gpkg",
        "a.gpkg b.json",
        "b.json c.parquet",
        "c.parquet d.xlsx",
        "d.xlsx e.gpkg",
        "plain.csv f.geojson",
        "f.geojson g.gpkg",
    ];
    for step in steps {
        program.run(&format!("convert {step}")).succeeds();
    }
    let checks = r#"
same("a.gpkg", plain + exotic), same("e.gpkg", plain + exotic), same("g.gpkg", plain)
for wkt, record in zip(plain + exotic, json.load(open("b.json"))):
    assert ogr.CreateGeometryFromWkt(record["outline"]).ExportToIsoWkb() == ogr.CreateGeometryFromWkt(wkt).ExportToIsoWkb()
for wkt, feature in zip(plain, json.load(open("f.geojson"))["features"]):
    if wkt != "POINT EMPTY":
        assert ogr.CreateGeometryFromJson(json.dumps(feature["geometry"])).Equals(ogr.CreateGeometryFromWkt(wkt)), wkt
"#;
    py(&program, &format!("{SHAPES}{checks}"));
    program.run("convert all.csv all.geojson").fails(1, &["GeoJSON cannot hold"]);
}

#[test]
fn wkt_is_moved_in_its_own_spelling_and_a_bad_cell_is_named() {
    let program = program();
    program.write("shift.json", r#"{"model": "similarity", "parameters": {"shift_east": 100, "shift_north": 200, "rotation_arcsec": 0, "scale_ppm": 0}}"#);
    let file = "id;WKT\n007;LINESTRING(426800 2558300, 426801.5 2558301)\n008;\n";
    program.write("in.csv", file);
    let flags = "--from EPSG:2435 --to EPSG:4547 --parameters shift.json";
    program.run(&format!("convert in.csv out.csv {flags}")).succeeds();
    assert_eq!(program.read("out.csv"), "id;WKT\n007;LINESTRING(426900 2558500, 426901.5 2558501)\n008;\n");
    program.write("in.csv", format!("{file}009;POINT(426800 2558300\n"));
    let ran = program.run(&format!("convert in.csv bad.csv {flags}"));
    assert!(!ran.stderr.contains("426800"));
    ran.fails(1, &["line 4", "\"WKT\"", "not valid WKT"]);
}
