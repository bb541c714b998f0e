use datumsync_testkit::{Program, eventually};
use serde_json::Value;

use crate::{SHIFT, gdal, pipeline, program};

fn results(report: &Value) -> String {
    let line = |file: &Value| format!("{} {}", file["path"].as_str().unwrap(), file["result"].as_str().unwrap());
    report["files"].as_array().unwrap().iter().map(line).collect::<Vec<_>>().join("; ")
}

fn office() -> Program {
    let program = program();
    gdal(
        &program,
        r#"
layer('in/a/宗地.shp', ogr.wkbPolygon, [(square(0), '甲')]); open('in/a/宗地.sbn', 'w')
layer('in/b.gpkg', ogr.wkbPolygon, [(square(0), 'b')])
gdal.VectorTranslate('in/c.gdb', 'in/b.gpkg', format='OpenFileGDB')
os.makedirs('in/survey'); os.makedirs('in/empty')
"#,
    );
    program.write("in/survey/points.csv", "name,X,Y\np,2520000.000,400000.000\n");
    program.write("in/staff.csv", "name,age\np,3\n");
    program.write("in/notes.txt", "hello\n");
    program.write("in/Thumbs.db", "");
    program
}

#[test]
fn a_tree_is_mirrored_and_nothing_passes_untransformed_unless_asked() {
    let program = office();
    let convert = |more: &str| program.run(format!("convert in out --from EPSG:2435 {SHIFT} --json {more}").trim());
    let expected = "a/宗地.shp converted; b.gpkg converted; c.gdb converted; empty copied; notes.txt not-converted; \
        staff.csv not-converted; survey/points.csv not-converted";
    assert_eq!(results(&convert("--dry-run").json(4)), expected);
    assert!(!program.path("out").exists());
    assert_eq!(results(&convert("").json(4)), expected);
    assert!(!program.path("out/survey/points.csv").exists() && !program.path("out/a/宗地.sbn").exists());
    assert!(results(&convert("").json(4)).starts_with("a/宗地.shp failed"));

    program.write("rules.toml", "[[files]]\nmatch = 'SURVEY/*.csv'\ncoordinates = [{ east = 'Y', north = 'X' }]");
    assert_eq!(
        results(&convert("--skip-existing --config rules.toml --copy *").json(0)),
        "a/宗地.shp skipped; b.gpkg skipped; c.gdb skipped; empty unchanged; notes.txt copied; staff.csv copied; \
         survey/points.csv converted"
    );
    convert("--overwrite --east Y --north X --copy *").json(0);
    assert_eq!(program.read("out/survey/points.csv"), "name,X,Y\np,2520200.000,400100.000\n");
    assert_eq!(program.read("out/notes.txt"), "hello\n");
    gdal(
        &program,
        r#"
for path in ['out/a/宗地.shp', 'out/b.gpkg', 'out/c.gdb']:
    same((code(path), round(ogr.CreateGeometryFromWkt(rows(path)[0][0]).GetEnvelope()[0])), ('4547', 400100))
"#,
    );
}

#[test]
fn a_catch_all_passes_no_map_of_a_format_that_is_not_converted() {
    let program = program();
    gdal(&program, "layer('in/b.gpkg', ogr.wkbPolygon, [(square(0), 'b')])");
    for name in ["dem.ASC", "logo.bmp", "scan.bmp", "scan.bpw", "sheets.vrt"] {
        program.write(&format!("in/{name}"), "");
    }
    let convert = |flags: &str, code| results(&program.run(&format!("convert in {flags} --json")).json(code));
    assert_eq!(
        convert(&format!("out {SHIFT} --copy *"), 4),
        "b.gpkg converted; dem.ASC not-converted; logo.bmp copied; scan.bmp not-converted; scan.bpw not-converted; \
         sheets.vrt not-converted"
    );
    assert!(!program.path("out/dem.ASC").exists());
    assert!(convert(&format!("named {SHIFT} --copy *.asc"), 4).contains("dem.ASC copied"));
    assert_eq!(convert("plain --copy *", 0).matches("copied").count(), 5);
}

#[test]
fn secret_parameters_are_fetched_once_and_a_refusal_writes_nothing() {
    let program = office();
    let convert = |command: &str| {
        program.run_with(&["convert", "in", "out", "--to", "EPSG:4547", "--copy", "*", "--parameters-command", command])
    };
    convert("false").fails(3, &[]);
    assert!(!program.path("out").exists());
    let text = convert("sh -c \"echo asked >> asked; cat shift.json\"").succeeds();
    assert_eq!(program.read("asked"), "asked\n");
    assert!(text.contains("Files: 3 converted, 4 copied"), "{text}");
}

#[test]
fn one_bad_file_stops_no_other_and_the_source_is_never_the_target() {
    let program = program();
    gdal(
        &program,
        "for name in ['a.shp', 'a.gpkg', 'b.shp', 'c.shp']: layer(f'in/{name}', ogr.wkbPolygon, [(square(0), 'x')])\nos.truncate('in/b.shp', 120)",
    );
    for _ in 0..2 {
        let report = program.run("convert in in/out --target-format gpkg --overwrite --json").json(4);
        assert_eq!(results(&report), "a.gpkg converted; a.shp not-converted; b.shp failed; c.shp converted");
        assert!(report["files"][2]["reason"].as_str().unwrap().contains("cut short"));
    }
    program.run("convert in in/. --overwrite").fails(2, &["overwritten"]);
    program.run("convert in/out in --overwrite").fails(2, &["overwritten"]);
}

#[test]
fn a_pipeline_picks_up_new_and_changed_files_and_removes_those_that_went() {
    let program = program();
    gdal(&program, "layer('in/a.shp', ogr.wkbPolygon, [(square(0), 'a')])");
    program.write("in/notes.txt", "one");
    pipeline(&program, "in", "out", "[[files]]\nmatch = '*.txt'\ncopy = true");
    let sync = |code| results(&program.run("sync p.toml --json").json(code));
    assert_eq!(sync(0), "a.shp converted; notes.txt copied");
    assert_eq!(sync(0), "a.shp unchanged; notes.txt unchanged");

    gdal(&program, "layer('in/new/b.gpkg', ogr.wkbPolygon, [(square(0), 'b')])");
    program.write("in/notes.txt", "two");
    program.run("verify p.toml").exits(4);
    assert_eq!(sync(0), "a.shp unchanged; new/b.gpkg converted; notes.txt copied");
    program.run("verify p.toml").succeeds();

    let watch = program.start("sync p.toml --watch");
    gdal(&program, "layer('more/c.shp', ogr.wkbPolygon, [(square(0), 'c')]); os.rename('more', 'in/more')");
    eventually(|| program.path("out/more/c.shp").exists());
    watch.stop().succeeds();

    program.shell("rm in/a.*").succeeds();
    program.run("verify p.toml").exits(4);
    assert!(sync(0).starts_with("a.shp removed; more/c.shp unchanged"));
    assert_eq!(program.shell("find out -name 'a.*'").succeeds(), "");
}

#[test]
fn a_list_of_files_that_a_killed_run_had_staged_is_cleared() {
    let program = program();
    gdal(&program, "layer('in/a.shp', ogr.wkbPolygon, [(square(0), 'a')])");
    pipeline(&program, "in", "out", "");
    program.run("sync p.toml").succeeds();
    let staged = program.shell("ls out/.datumsync/folder-*.json").succeeds().trim().replace(".json", ".new");
    program.write(&staged, "{");
    program.run("sync p.toml").succeeds();
    assert!(!program.path(&staged).exists());
}

#[test]
fn a_pipeline_is_written_for_a_tree_and_tells_what_is_pending() {
    let program = office();
    let file = program.run(&format!("init in out --from EPSG:2435 {SHIFT} --east Y --north X --copy *")).succeeds();
    program.write("p.toml", &file);
    assert_eq!(program.run("status p.toml --json").json(0)["last_run"], Value::Null);
    program.run("sync p.toml").succeeds();
    assert_eq!(program.read("out/survey/points.csv"), "name,X,Y\np,2520200.000,400100.000\n", "{file}");
    assert_eq!(program.run("changes p.toml").succeeds(), "No pending changes.\n");

    program.write("in/survey/points.csv", "name,X,Y\np,2520000.000,400000.000\nq,2520001.000,400000.000\n");
    program.shell("rm -r in/c.gdb").succeeds();
    let changes = program.run("changes p.toml --json").json(0);
    let lines: Vec<_> = changes.as_array().unwrap().iter().map(|it| format!("{} {}", it["table"], it["op"])).collect();
    assert_eq!(lines, [r#""survey/points.csv: points" "I""#, r#""c.gdb" "D""#]);
    assert_eq!(program.run("status p.toml --json").json(0)["pending"], 2);
    program.run("sync p.toml").succeeds();
    assert!(!program.path("out/c.gdb").exists());
}

#[test]
fn a_folder_is_gathered_into_one_database() {
    let program = program();
    gdal(&program, "for name in ['a', 'east/a']: layer(f'in/{name}.shp', ogr.wkbPolygon, [(square(0), name)])");
    pipeline(&program, "in", "all.gpkg", "");
    program.run("sync p.toml").succeeds();
    gdal(&program, "layer('in/b.gpkg', ogr.wkbPolygon, [(square(0), 'b')])");
    program.run("sync p.toml").succeeds();
    gdal(&program, "same([rows('all.gpkg', name)[0][1] for name in ['a', 'east_a', 'b']], ['a', 'east/a', 'b'])");
    program.write("in/points.csv", "X,Y\n1,2\n");
    program.run("sync p.toml").fails(1, &["points.csv", "no geometry"]);
}

#[test]
fn a_shapefiles_prj_also_declares_a_drawing_and_an_image_of_its_name() {
    let program = program();
    gdal(
        &program,
        r#"
layer('in/base.shp', ogr.wkbPolygon, [(square(0), 'a')])
gdal.GetDriverByName('GTiff').Create('in/base.tif', 8, 8).SetGeoTransform([400000, 1, 0, 2520000, 0, -1])
"#,
    );
    program
        .write("in/base.dxf", "0 SECTION 2 ENTITIES 0 POINT 10 400000 20 2520000 0 ENDSEC 0 EOF ".replace(' ', "\n"));
    let report = program.run("convert in out --to EPSG:4214 --json").json(0);
    assert_eq!(results(&report), "base.dxf converted; base.shp converted; base.tif converted");
    assert!(program.read("out/base.dxf").contains("\n113.0"));
    gdal(&program, "same((code('out/base.shp'), int(gdal.Open('out/base.tif').GetGeoTransform()[0])), ('4214', 113))");
}

#[test]
fn check_names_the_file_that_needs_a_recopy() {
    let program = program();
    gdal(&program, "layer('in/a.gpkg', ogr.wkbPolygon, [(square(0), 'a')])");
    pipeline(&program, "in", "out", "");
    program.run("sync p.toml").succeeds();
    program.write("shift.json", program.read("shift.json").replace("100", "101"));
    let check = program.run("check p.toml --json").json(4);
    program.run("sync p.toml").exits(4);
    assert_eq!(results(&check), "a.gpkg failed");
    assert!(check["problem"].as_str().unwrap().starts_with("a.gpkg: "), "{check}");
}

#[test]
fn from_alone_labels_the_files_and_moves_nothing() {
    let program = program();
    gdal(&program, "layer('in/a.shp', ogr.wkbPolygon, [(square(0), 'a')]); os.remove('in/a.prj')");
    program.write("in/b.csv", "name,wkt\nb,POINT (400000.125 2520000.5)\n");
    let report = program.run("convert in out --from EPSG:4547 --target-format gpkg --json").json(0);
    assert_eq!(results(&report), "a.shp converted; b.csv converted");
    let check = "same([code('out/a.gpkg'), code('out/b.gpkg')], ['4547'] * 2)
same(rows('out/b.gpkg'), [('POINT (400000.125 2520000.5)', 'b')])
assert ring(0, 0, 10) in rows('out/a.gpkg')[0][0]";
    gdal(&program, check);
    program.write("rules.toml", "[[files]]\nmatch = 'b.csv'\nfrom = 'EPSG:4548'");
    program.run("convert in other --from EPSG:4547 --config rules.toml").fails(2, &["set `to`"]);
}
