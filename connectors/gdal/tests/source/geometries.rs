use datumsync_connector::Presence;
use datumsync_connector::wkb::GeometryType;
use serde_json::Value as Json;

use crate::support::{Folder, read};

const SQUARE: &str = "((0 0,0 9,9 9,9 0,0 0))";
const HOLED: &str = "((0 0,0 9,9 9,9 0,0 0),(1 1,2 1,2 2,1 1))";
const TWO_PARTS: &str = "MULTIPOLYGON (((0 0,0 9,9 9,0 0)),((20 20,20 29,29 29,20 20)))";

fn csv(wkts: &[&str]) -> String {
    wkts.iter().fold("WKT,s\n".to_owned(), |csv, wkt| format!("{csv}\"{wkt}\",a\n"))
}

#[test]
fn curves_z_m_and_empties_stay_as_they_are() {
    let wkts = [
        "CIRCULARSTRING ZM (0 0 1 2,1 1 3 4,2 0 5 6)",
        "CURVEPOLYGON (COMPOUNDCURVE (CIRCULARSTRING (0 0,1 1,2 0),(2 0,0 0)))",
        "POINT M (1 2 3)",
        "POLYGON EMPTY",
        "GEOMETRYCOLLECTION Z (POINT Z (1 2 3))",
    ];
    let folder = Folder::new();
    let read = read(&folder.convert(&csv(&wkts), "a.db", "-f SQLite"));
    assert_eq!(read.column("GEOMETRY"), folder.wkb(&wkts));
    assert_eq!(read.geometry().geometry_type, GeometryType::Geometry);
}

#[test]
fn a_shapefile_is_multi_only_if_some_feature_has_several_parts() {
    let folder = Folder::new();
    let [square, holed] = [SQUARE, HOLED].map(|rings| format!("POLYGON {rings}"));
    let plain = read(&folder.convert(&csv(&[&square, &holed]), "plain.shp", ""));
    assert_eq!(plain.geometry().geometry_type, GeometryType::Polygon);
    assert_eq!(plain.column("geom"), folder.wkb(&[&square, &holed]));

    let promoted = folder.wkb(&[&format!("MULTIPOLYGON ({HOLED})"), TWO_PARTS]);
    for name in ["mixed.shp", "mixed.shp.zip", "mixed.shz"] {
        let mixed = read(&folder.convert(&csv(&[&holed, "", TWO_PARTS]), name, ""));
        assert_eq!(mixed.geometry().geometry_type, GeometryType::MultiPolygon);
        assert_eq!(mixed.column("geom"), [promoted[0].clone(), Json::Null, promoted[1].clone()]);
    }

    let lines = ["LINESTRING ZM (0 0 1 2,1 1 3 4)", "MULTILINESTRING ZM ((0 0 1 2,1 1 3 4),(5 5 1 2,6 6 3 4))"];
    let mixed = read(&folder.convert(&csv(&lines), "lines.shp", ""));
    assert_eq!(mixed.column("geom"), folder.wkb(&["MULTILINESTRING ZM ((0 0 1 2,1 1 3 4))", lines[1]]));
    assert_eq!((mixed.geometry().z, mixed.geometry().m), (Presence::Always, Presence::Always));
}

#[test]
fn measures_survive_a_first_shape_without_one() {
    let folder = Folder::new();
    let points = csv(&["POINT ZM (1 2 3 -1e39)", "POINT ZM (1 2 3 4)"]);
    let read = read(&folder.convert(&points, "a.shp", ""));
    assert_eq!(read.column("geom")[1], folder.wkb(&["POINT ZM (1 2 3 4)"])[0]);
}

#[test]
fn a_geodatabase_with_arcs_is_declared_wide_enough_for_them() {
    let folder = Folder::new();
    let wkts = [TWO_PARTS, "MULTISURFACE (CURVEPOLYGON (COMPOUNDCURVE (CIRCULARSTRING (0 0,1 1,2 0),(2 0,0 0))))"];
    folder.python(&format!(
        "ds = ogr.GetDriverByName('OpenFileGDB').CreateDataSource('a.gdb')
layer = ds.CreateLayer('a', geom_type=ogr.wkbMultiPolygon)
layer.CreateField(ogr.FieldDefn('s'))
for wkt in {wkts:?}:
    feature = ogr.Feature(layer.GetLayerDefn()); feature['s'] = 'a'
    feature.SetGeometry(ogr.CreateGeometryFromWkt(wkt)); layer.CreateFeature(feature)
layer = ds = None"
    ));
    let read = read(&folder.path("a.gdb"));
    assert_eq!(read.geometry().geometry_type, GeometryType::MultiSurface);
    assert_eq!(read.column("s"), ["a", "a"]);
}

#[test]
fn several_geometry_columns_are_all_read() {
    let folder = Folder::new();
    let read = read(&folder.write("a.csv", "_WKTa,_WKTb\nPOINT (1 2),POINT (3 4)\n"));
    let geometries: Vec<Json> = read.table.geometry_columns().map(|(index, _)| read.rows[0][index].clone()).collect();
    assert_eq!(geometries, folder.wkb(&["POINT (1 2)", "POINT (3 4)"]));
}

#[test]
fn a_north_first_crs_keeps_its_code_and_is_read_east_first() {
    let folder = Folder::new();
    let point = "POINT (426800 2558300)";
    for (name, column) in [("a.shp", "geom"), ("a.gml", "geometryProperty"), ("a.fgb", "geom"), ("a.geojson", "geom")] {
        let read = read(&folder.convert(&csv(&[point]), name, "-a_srs EPSG:4547 -nlt POINT"));
        let crs = read.geometry().crs.clone().unwrap();
        assert_eq!(crs.authority, Some(("EPSG".to_owned(), 4547)), "{name}");
        assert!(crs.wkt1.unwrap().starts_with("PROJCS") && crs.wkt2.unwrap().starts_with("PROJCRS"));
        assert_eq!(read.column(column), folder.wkb(&[point]), "{name}");
    }
}

#[test]
fn an_edited_definition_loses_the_code_that_it_still_claims() {
    let folder = Folder::new();
    let path = folder.convert(&csv(&["POINT (1 2)"]), "a.shp", "");
    assert_eq!(read(&path).geometry().crs, None);
    let national = folder.python("s = osr.SpatialReference(); s.ImportFromEPSG(4547); print(s.ExportToWkt())");
    folder.write("a.prj", national.replace("\"central_meridian\",114", "\"central_meridian\",113.5"));
    let crs = read(&path).geometry().crs.clone().unwrap();
    assert_eq!(crs.authority, None);
    assert!(crs.wkt1.unwrap().contains("113.5"));
}
