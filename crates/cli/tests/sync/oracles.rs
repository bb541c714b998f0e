//! Sources made and edited by GDAL and geodiff; targets judged by GDAL and PROJ.

use datumsync_testkit::{GeoPackage, Program, counts, python, sample};

use crate::program;

const BURSA_WOLF: &str = r#"{"model": "bursa-wolf", "convention": "coordinate-frame", "parameters":
    {"tx": 15.8, "ty": -154.4, "tz": -82.3, "rx_arcsec": 1, "ry_arcsec": -2, "rz_arcsec": 3, "scale_ppm": 2}}"#;

const BURSA_WOLF_IN_PROJ: &str = "+proj=pipeline +step +inv +proj=tmerc +lon_0=114 +x_0=500000 +ellps=krass \
    +step +proj=cart +ellps=krass \
    +step +proj=helmert +x=15.8 +y=-154.4 +z=-82.3 +rx=1 +ry=-2 +rz=3 +s=2 +convention=coordinate_frame \
    +step +inv +proj=cart +ellps=GRS80 +step +proj=tmerc +lon_0=114 +x_0=500000 +ellps=GRS80";

/// One layer for each type, in each of its four dimensions, with an empty and a NULL geometry; and a plain table.
const EVERY_TYPE: &str = r#"
import re
SHAPES = ["POINT (1 2)", "LINESTRING (0 0,5 9)", "POLYGON ((0 0,9 0,9 9,0 0),(6 1,8 1,8 3,6 1))",
    "MULTIPOINT ((1 2),(3 4))", "MULTILINESTRING ((0 0,1 1),(2 2,3 3))",
    "MULTIPOLYGON (((0 0,4 0,0 4,4 4,0 0)),((5 5,6 5,6 6,5 5)))",
    "GEOMETRYCOLLECTION (POINT (1 1),GEOMETRYCOLLECTION (LINESTRING (0 0,2 2)))", "CIRCULARSTRING (0 0,1 1,2 0)",
    "COMPOUNDCURVE (CIRCULARSTRING (0 0,1 1,2 0),(2 0,4 0))", "CURVEPOLYGON (CIRCULARSTRING (0 0,2 0,0 0))",
    "MULTICURVE (CIRCULARSTRING (0 0,1 1,2 0),(5 5,6 6))", "MULTISURFACE (CURVEPOLYGON (CIRCULARSTRING (0 0,2 0,0 0)))"]
crs = osr.SpatialReference()
crs.ImportFromEPSG(2435)
data = ogr.GetDriverByName("GPKG").CreateDataSource("source.gpkg")
data.StartTransaction()
for shape in SHAPES:
    for tag, extra in [("", ""), ("Z", " 812.5"), ("M", " 7.25"), ("ZM", " -30 7.25")]:
        text = re.sub(r"(\d) (\d)", lambda m: f"48{m[1]}000.125 255{m[2]}000.5{extra}", shape)
        geometry = ogr.CreateGeometryFromWkt(re.sub(r"([A-Z]+) ", rf"\1 {tag} ", text))
        layer = data.CreateLayer(f"{shape.split()[0]} {tag} 层", crs, geometry.GetGeometryType())
        for each in [geometry, ogr.Geometry(geometry.GetGeometryType()), None]:
            feature = ogr.Feature(layer.GetLayerDefn())
            feature.SetGeometry(each)
            feature.SetFID(10 * layer.GetFeatureCount() + 5)
            layer.CreateFeature(feature)
table = data.CreateLayer("owners", None, ogr.wkbNone)
for name, kind in [("名称", ogr.OFTString), ("big", ogr.OFTInteger64), ("share", ogr.OFTReal), ("since", ogr.OFTDateTime)]:
    table.CreateField(ogr.FieldDefn(name, kind))
for values in [["", 2**53 + 1, 0.1, "2024/05/06 07:08:09.5+00"], ["张三 \"O'B\"", None, None, None]]:
    feature = ogr.Feature(table.GetLayerDefn())
    for index, value in enumerate(values):
                feature[index] = value
    table.CreateFeature(feature)
data.CommitTransaction()
"#;

fn write_pipeline(program: &Program, capture: &str, to: u32, parameters: &str) {
    program.write("parameters.json", parameters);
    let init = format!("init source.gpkg target.gpkg --capture {capture} --to EPSG:{to} --parameters parameters.json");
    program.write("p.toml", program.run(&init).succeeds());
    for command in ["check p.toml", "deploy p.toml"] {
        program.run(command).succeeds();
    }
}

/// How many features and vertices agree.
#[track_caller]
fn judge(program: &Program, pipeline: &str, epsg: u32) -> String {
    let call = format!("compare('source.gpkg', 'target.gpkg', '{pipeline}', {epsg})");
    python(program.folder(), &format!("{}\n{call}", include_str!("oracles.py"))).trim().to_owned()
}

#[test]
fn every_geometry_type_lands_where_proj_puts_it() {
    let program = program();
    python(program.folder(), EVERY_TYPE);
    // GDAL writes some empty geometries without their layer's Z or M, so its own file is not spotless.
    let inspect_source =
        || python(program.folder(), &format!("{}\nprint(inspect('source.gpkg'))", include_str!("oracles.py")));
    let before_deploy = inspect_source();
    write_pipeline(&program, "trigger", 4547, BURSA_WOLF);
    program.run("sync p.toml").succeeds();
    assert_eq!(judge(&program, BURSA_WOLF_IN_PROJ, 4547), "146 192");
    let copy_each_first_feature = "
data = ogr.Open('source.gpkg', 1)
data.StartTransaction()
for layer in data:
    feature = layer.GetNextFeature()
    layer.ResetReading()
    layer.DeleteFeature(feature.GetFID())
    feature.SetFID(-1)
    layer.CreateFeature(feature)
    assert feature.GetFID() in (26, 3), 'the editor is told its own new fid'
data.CommitTransaction()";
    python(program.folder(), copy_each_first_feature);
    assert_eq!(counts(&program.run("sync p.toml --json").json(0), "CURVEPOLYGON ZM 层"), [1, 0, 1, 0]);
    assert_eq!(judge(&program, BURSA_WOLF_IN_PROJ, 4547), "146 192");
    assert_eq!(inspect_source(), before_deploy);
}

#[test]
fn a_pair_of_crss_takes_projs_own_operation_and_init_pins_it() {
    let program = program();
    program.write("points.csv", "name,WKT\nBig Ben,POINT (530268.1 179640.9)\nLeeds,POINT (430000 433000)\n");
    program.shell("ogr2ogr source.gpkg points.csv -a_srs EPSG:27700 -nlt POINT -oo KEEP_GEOM_COLUMNS=NO").succeeds();
    let pipeline = program.run("init source.gpkg target.gpkg --to EPSG:32630 --operation EPSG:1314").succeeds();
    program.write("p.toml", &pipeline);
    assert!(program.run("sync p.toml").succeeds().contains("OSGB36 to WGS 84 (6)"));
    let osgb_to_utm = "+proj=pipeline +step +inv +proj=tmerc +lat_0=49 +lon_0=-2 +k=0.9996012717 +x_0=400000 +y_0=-100000 \
        +ellps=airy +step +proj=cart +ellps=airy +step +proj=helmert +x=446.448 +y=-125.157 +z=542.06 +rx=0.15 +ry=0.247 \
        +rz=0.842 +s=-20.489 +convention=position_vector +step +inv +proj=cart +ellps=WGS84 +step +proj=utm +zone=30 +ellps=WGS84";
    assert_eq!(judge(&program, osgb_to_utm, 32630), "2 2");
    assert!(program.run("init target.gpkg other.gpkg --to EPSG:4230").succeeds().contains("\noperation = "));
    program.run("convert source.gpkg other.gpkg --to EPSG:4547").fails(3, &["ballpark"]);
    program
        .run("convert target.gpkg other.gpkg --config p.toml --from EPSG:27700")
        .fails(1, &["declares", "override_crs"]);
    assert!(!program.path("other.gpkg").exists());
}

#[test]
fn edits_applied_by_geodiff_are_captured() {
    let program = program();
    program.run("demo .").succeeds();
    let rebase = "
import shutil, pygeodiff
shutil.copy('town.gpkg', 'field.gpkg')
data = ogr.Open('field.gpkg', 1)
data.ExecuteSQL(\"UPDATE parcels SET land_use = 'X' WHERE fid = 20\")
data.ExecuteSQL('DELETE FROM parcels WHERE fid = 21')
data.ExecuteSQL('INSERT INTO parcels (code, geom) SELECT code, geom FROM parcels WHERE fid = 22')
data = None
geodiff = pygeodiff.GeoDiff()
geodiff.create_changeset('town.gpkg', 'field.gpkg', 'edits.diff')
assert geodiff.changes_count('edits.diff') == 3
geodiff.apply_changeset('town.gpkg', 'edits.diff')";
    python(program.folder(), rebase);
    assert_eq!(counts(&program.run("sync pipeline.toml --json").json(0), "parcels"), [1, 1, 1, 0]);
    program.run("verify pipeline.toml").succeeds();
}

#[test]
fn a_layer_overwritten_by_gdal_stops_the_sync_until_it_is_deployed_and_recopied() {
    let program = program();
    program.run("demo .").succeeds();
    program
        .shell("cp town.gpkg old.gpkg; ogr2ogr town.gpkg old.gpkg roads -overwrite -where 'fid > 2' -preserve_fid")
        .succeeds();
    program.run("sync pipeline.toml").fails(1, &["roads", "deploy"]);
    program.run("deploy pipeline.toml").succeeds();

    let report = program.run("sync pipeline.toml --recopy --table roads --json").json(0);
    assert_eq!([counts(&report, "roads"), counts(&report, "parcels")], [[14, 0, 0, 0], [0; 4]]);
    program.run("undeploy pipeline.toml").succeeds();
    assert_eq!(
        GeoPackage(program.path("town.gpkg"))
            .number("SELECT count(*) FROM sqlite_master WHERE name LIKE '%datumsync%'"),
        0
    );
}

#[test]
fn a_format_that_only_gdal_reads_is_synced_by_content() {
    let program = program();
    program.run("demo .").succeeds();
    program.shell("ogr2ogr -f FlatGeobuf roads.fgb town-2000.gpkg roads").succeeds();
    program.write("p.toml", program.run("init roads.fgb copy.gpkg --to EPSG:4490").succeeds());
    assert_eq!(counts(&program.run("sync p.toml --json").json(0), "roads"), [16, 0, 0, 0]);
    program.shell("rm roads.fgb; ogr2ogr -f FlatGeobuf roads.fgb town-2000.gpkg roads -where 'fid <> 2'").succeeds();
    assert_eq!(counts(&program.run("sync p.toml --json").json(0), "roads"), [0, 0, 1, 0]);
    program.run("verify p.toml").succeeds();
}

#[test]
#[ignore = "needs DATUMSYNC_SAMPLES"]
fn sample_tokyo_follows_its_edits_to_jgd2000() {
    let shifts = r#"{"model": "bursa-wolf", "convention": "position-vector", "parameters":
        {"tx": -146.414, "ty": 507.337, "tz": 680.507, "rx_arcsec": 0, "ry_arcsec": 0, "rz_arcsec": 0, "scale_ppm": 0}}"#;
    let in_proj = "+proj=pipeline +step +inv +proj=tmerc +lat_0=36 +lon_0=136 +k=0.9999 +ellps=bessel \
        +step +proj=cart +ellps=bessel +step +proj=helmert +x=-146.414 +y=507.337 +z=680.507 \
        +step +inv +proj=cart +ellps=GRS80 +step +proj=tmerc +lat_0=36 +lon_0=136 +k=0.9999 +ellps=GRS80";
    let edit = "
data = ogr.Open('source.gpkg', 1)
layer = data.GetLayer(0)
renamed, grown, copied = (layer.GetFeature(fid) for fid in (3, 40, 41))
renamed['AREANAME'] = '千代田区'
grown.SetGeometry(ogr.ForceTo(grown.GetGeometryRef().ConvexHull(), layer.GetGeomType()))
copied.SetFID(-1)
layer.SetFeature(renamed), layer.SetFeature(grown), layer.CreateFeature(copied), layer.DeleteFeature(100)";
    for capture in ["trigger", "diff"] {
        let program = program();
        program.run_with(&["convert", &sample("tokyo/tokyomet262.shp"), "source.gpkg"]).succeeds();
        write_pipeline(&program, capture, 2448, shifts);
        program.run("sync p.toml").succeeds();
        assert_eq!(judge(&program, in_proj, 2448), "262 10581");
        python(program.folder(), edit);
        assert_eq!(counts(&program.run("sync p.toml --json").json(0), "tokyomet262"), [1, 2, 1, 0]);
        assert!(judge(&program, in_proj, 2448).starts_with("262 "));
    }
}
