use serde_json::Value;

use crate::{program, py, records};

#[test]
fn values_keep_their_types_digits_and_absence() {
    let program = program();
    let lines = [
        r#"{"id":9007199254740993,"f":0.1,"big":123456789012345678901234567890.10,"on":true,"mixed":1,"deep":{"a":[1.50]}}"#,
        r#"{"id":2,"f":null,"big":1,"on":false,"mixed":"1","deep":"text","late":"地\n"}"#,
    ];
    program.write("in.jsonl", lines.join("\n") + "\n");
    program.run("convert in.jsonl mid.json").succeeds();
    program.run("convert mid.json out.jsonl").succeeds();
    assert_eq!(program.read("out.jsonl"), program.read("in.jsonl"));
    program.write("long.json", r#"[{"x": 409726.712999999988824}]"#);
    assert_eq!(program.run("convert long.json - --target-format csv").succeeds(), "x\n409726.713\n");
}

#[test]
fn records_are_found_in_a_list_an_envelope_or_a_sequence() {
    let program = program();
    let contents = [
        "\u{feff}[\r\n {\"a\": 1},\r\n {\"a\": 2}\r\n]",
        r#"{"links": [{"rel": "self"}], "data": [{"a": 1}, {"a": 2}], "n": 2}"#,
        r#"{"orders": [{"a": 1}, {"a": 2}], "tags": ["x"]}"#,
        "{\"a\": 1}\n\n{\"a\": 2}\n",
        r#"{"code": 0, "data": {"list": [{"a": 1}, {"a": 2}], "total": 2}}"#,
    ];
    for content in contents {
        program.write("in.json", content);
        assert_eq!(program.run("convert in.json - --target-format jsonl").succeeds(), "{\"a\":1}\n{\"a\":2}\n");
    }
    for content in [contents[2], contents[4]] {
        program.write("in.json", content);
        assert_eq!(records(&program, "in.json"), serde_json::from_str::<Value>(content).unwrap());
    }
    program.write("in.json", r#"{"a": [{"x": 1}], "b": [{"y": 1}]}"#);
    program.run("convert in.json out.csv").fails(1, &["\"a\"", "\"b\""]);
}

#[test]
fn every_cut_is_refused_and_errors_name_line_and_column() {
    let program = program();
    let whole = r#"{"data":[{"a":-1.5e3,"b":"x"},{"a":2}],"n":12}"#;
    for length in (0..whole.len()).step_by(3) {
        program.write("in.json", &whole[..length]);
        program.run("convert in.json out.csv").fails(1, &["in.json"]);
    }
    program.write("in.json", "[\n  {\"a\": 1},\n  {\"a\": 2,}\n]");
    program.run("convert in.json out.csv").fails(1, &["line 3, column 11"]);
    program.write("in.json", "[{\"a\": 1}, 426800.5]");
    program.run("convert in.json out.csv").fails(1, &["line 1", "object"]);
    assert!(!program.path("out.csv").exists());
}

#[test]
fn endless_nesting_is_carried_or_refused_but_never_a_crash() {
    let program = program();
    program.write("deep.json", format!("[{{\"a\":{}{}}}]", "[".repeat(100_000), "]".repeat(100_000)));
    program.run("convert deep.json deep.jsonl").succeeds();
    assert_eq!(program.read("deep.jsonl").len(), 200_007);
    let open = r#"{"type":"GeometryCollection","geometries":["#.repeat(1000);
    program.write("deep.geojson", format!(r#"{{"type":"Feature","geometry":{open}{}}}"#, "]}".repeat(1000)));
    program.run("convert deep.geojson deep.gpkg").fails(1, &["nested more than 64"]);
}

#[test]
fn geojson_keeps_ids_and_foreign_members_and_drops_stale_boxes() {
    let program = program();
    program.write(
        "in.geojson",
        r#"{"bbox": [1, 2, 3, 4], "features": [
            {"id": "f1", "type": "Feature", "bbox": [1, 2, 3, 4], "title": "t", "properties": {"id": 7},
             "geometry": {"coordinates": [426800.5, 2558300.25], "type": "Point"}},
            {"type": "Feature", "properties": {"id": 8}, "geometry": null}],
          "type": "FeatureCollection", "name": "marks",
          "crs": {"type": "name", "properties": {"name": "urn:ogc:def:crs:EPSG::4547"}}}"#,
    );
    program.run("convert in.geojson out.geojson --to EPSG:4490").succeeds();
    py(
        &program,
        r#"
out = json.load(open("out.geojson"))
assert "bbox" not in open("out.geojson").read() and out["name"] == "marks"
first, second = out["features"]
assert (first["id"], first["title"], first["properties"]) == ("f1", "t", {"id": 7}), first
assert second == {"type": "Feature", "properties": {"id": 8}, "geometry": None}, second
grid, degrees = osr.SpatialReference(), osr.SpatialReference()
grid.ImportFromEPSG(4547), degrees.ImportFromEPSG(4490)
north, east, _ = osr.CoordinateTransformation(grid, degrees).TransformPoint(2558300.25, 426800.5)
assert max(abs(a - b) for a, b in zip(first["geometry"]["coordinates"], [east, north])) < 1e-9
file = ogr.Open("out.geojson")
assert file.GetLayer().GetSpatialRef().GetAuthorityCode(None) == "4490"
"#,
    );
}

#[test]
fn a_property_that_holds_wkt_does_not_take_the_place_of_the_geometry() {
    let program = program();
    let feature = serde_json::json!({"type": "Feature", "properties": {"n": 1, "label": "POINT (1 2)"},
        "geometry": {"type": "LineString", "coordinates": [[0.5, 0.5], [1.5, 1.5]]}});
    let [properties, geometry] = [&feature["properties"], &feature["geometry"]];
    let text = format!(r#"{{"type":"Feature","properties":{properties},"geometry":{geometry}}}"#);
    program.write("in.geojson", format!(r#"{{"type":"FeatureCollection","features":[{text}]}}"#));
    assert_eq!(program.run("convert in.geojson - --target-format geojson").json(0)["features"][0], feature);
}
