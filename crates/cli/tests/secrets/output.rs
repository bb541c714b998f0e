//! What is written does not pair a source coordinate with its image.

use datumsync_testkit::{Database, GeoPackage, square};

use crate::office::*;
use crate::trace::Marks;

/// Coordinates with digits that occur nowhere else.
const MARKED: [f64; 2] = [43_918.273_645_5, 27_465.192_837_4];

fn assert_source_is_not_in(office: &Office, files: &[&str], said: &str) {
    let mut marks = Marks::default();
    MARKED.into_iter().for_each(|value| marks.number(value));
    let mut found = marks.found_in(said.as_bytes(), "the messages");
    for name in files {
        found.extend(marks.found_in(&std::fs::read(office.program.path(name)).unwrap(), name));
    }
    assert!(found.is_empty(), "{found:#?}");
}

#[test]
fn a_vertex_at_the_origin_is_a_faulty_row() {
    let office = Office::new();
    office.add_parcel([0.0, 0.0]);
    office.run("convert city.gpkg out.gpkg --config job.toml").fails(1, &["fid 4", "(0, 0)"]);
    office.run("convert city.gpkg out.gpkg --config job.toml --on-error warn").exits(4);
    office.assert_holds(&PARCELS);
    assert_ne!(office.run("transform --config job.toml 0 0").code, Some(0));

    office.source.create("blocks", "fid {id}", Some(("POLYGON", 2435)));
    office.source.execute("UPDATE gpkg_geometry_columns SET srs_id = -1; UPDATE gpkg_contents SET srs_id = -1");
    let block = office.source.geometry(&square(-500.0, -500.0, 500.0), -1);
    office.source.execute(&format!("INSERT INTO blocks (geom) VALUES ({block})"));
    office.run("convert city.gpkg blocks.gpkg --config job.toml --table blocks").fails(1, &["(0, 0)"]);
}

#[test]
fn a_column_that_repeats_source_coordinates_stops_the_run_until_it_is_dropped() {
    for (kind, value) in [
        ("DOUBLE", "ST_MinX(geom)"),
        ("DOUBLE", "round(ST_MinY(geom), 1)"),
        ("TEXT", "printf('%.3f', ST_MinX(geom))"),
        ("TEXT", "printf('POINT (%.3f %.3f)', ST_MinX(geom), ST_MinY(geom))"),
    ] {
        let office = Office::new();
        office.add_parcel(MARKED);
        office.source.execute(&format!("ALTER TABLE parcels ADD memo {kind}; UPDATE parcels SET memo = {value}"));
        let ran = office.run("sync job.toml");
        assert_source_is_not_in(&office, &[], &ran.stderr);
        ran.fails(1, &["memo", "drop"]);
        assert_eq!(office.target.rows("parcels", &["fid"]), None, "{value}");
        office.configure(COMMAND, "[[tables]]\nname = 'parcels'\ndrop = ['memo']");
        office.run("sync job.toml").succeeds();
    }
}

#[test]
fn coordinates_that_appear_in_a_column_later_stop_the_run_too() {
    let office = Office::new();
    office.source.execute("ALTER TABLE parcels ADD x DOUBLE; ALTER TABLE parcels ADD y DOUBLE");
    office.run("sync job.toml").succeeds();
    office.add_parcel(MARKED);
    office.source.execute("UPDATE parcels SET x = ST_MinY(geom), y = ST_MinX(geom) WHERE fid = 4");
    office.run("sync job.toml").fails(1, &["drop"]);
    assert_source_is_not_in(&office, &["out.gpkg"], "");
}

#[test]
fn coordinates_in_a_minority_of_rows_stop_the_run() {
    for (others, marked) in [
        ("x = 0, y = 0", "x = ST_MinX(geom), y = ST_MinY(geom)"),
        ("memo = 'surveyed in 1998'", "memo = printf('corner at X=%.3f, Y=%.3f.', ST_MinY(geom), ST_MinX(geom))"),
    ] {
        let office = Office::new();
        office.add_parcel(MARKED);
        office.source.execute(&format!(
            "ALTER TABLE parcels ADD x DOUBLE; ALTER TABLE parcels ADD y DOUBLE; ALTER TABLE parcels ADD memo TEXT;
             UPDATE parcels SET {others}; UPDATE parcels SET {marked} WHERE fid > 2"
        ));
        office.run("sync job.toml").fails(1, &["drop"]);
    }
}

#[test]
fn any_spelling_of_a_coordinate_stops_the_run_and_an_area_that_resembles_one_does_not() {
    let office = Office::new();
    let convert = |cell: &dyn Fn(i32, i32, i32) -> String| {
        let row = |n: i32| {
            let (east, north) = (40_000 + 37 * n, if n == 0 { 40_000 } else { 28_000 + 91 * n });
            format!(
                "\"{}\",\"LINESTRING ({east}.25 {north}.25,{} {})\"\n",
                cell(n, east, north),
                east + 900,
                north + 900
            )
        };
        office.program.write("roads.csv", format!("memo,WKT\n{}", (0..10).map(row).collect::<String>()));
        office.run("convert roads.csv out.csv --config job.toml --overwrite")
    };
    convert(&|_, east, _| format!("{},{:03}.25", east / 1000, east % 1000)).fails(1, &["memo"]);
    convert(&|_, _, north| format!("{north},25")).fails(1, &["memo"]);
    convert(&|_, east, _| east.to_string()).fails(1, &["memo"]);
    convert(&|n, east, north| if n == 4 { format!("E {east} N {north}") } else { "in 2019".into() })
        .fails(1, &["memo"]);
    convert(&|n, _, _| format!("{}.25", 40_000 - 1000 * n)).succeeds();
}

#[test]
fn coordinates_in_a_table_without_geometry_stop_the_run() {
    let office = Office::new();
    office.source.create("corners", "id {id}, x DOUBLE, y DOUBLE", None);
    office.source.execute(
        "INSERT INTO corners SELECT NULL, ST_MinX(geom) + 0.1, ST_MinY(geom) + 0.1 FROM parcels;
         UPDATE gpkg_contents SET (min_x, min_y, max_x, max_y) = (SELECT min(x), min(y), max(x), max(y) FROM corners)
         WHERE table_name = 'parcels'",
    );
    office.run("convert city.gpkg out.gpkg --config job.toml").fails(1, &["corners", "\"x\" and \"y\""]);
}

#[test]
fn a_control_point_left_at_zero_is_refused_before_its_residual_shows_the_shift() {
    let office = Office::new();
    let table = "name,from_east,from_north,to_east,to_north\nA,100,100,5100,7100\nB,900,100,5900,7100\nC,0,0,0,0\n";
    office.safe.write("parameters", table);
    office.run("fit --config job.toml --model similarity").fails(3, &["number 3", "(0, 0)"]);
}

#[test]
fn a_control_point_that_is_grossly_wrong_is_named_and_no_figure_shows_its_coordinates() {
    let office = Office::new();
    office.safe.write("parameters", crate::office::table() + "P9,41000,27000,400000,2000000\n");
    office.configure(crate::office::COMMAND, "model = 'similarity'");
    for flags in ["--json", "--keep-all", "--report fit.html"] {
        let ran = office.run(&format!("fit --config job.toml {flags}"));
        let lines = ran.stdout.lines().chain(ran.stderr.lines());
        let printed: String = lines.filter(|line| !line.starts_with("audit:")).collect();
        assert!(printed.split(|each: char| !each.is_ascii_digit()).all(|digits| digits.len() < 4), "{printed}");
        ran.fails(3, &["P9", "over 100 m"]);
    }
    assert!(!office.program.path("fit.html").exists());
    office.safe.write(
        "parameters",
        crate::office::table().replace('\n', ",\n").replacen(",\n", ",check\n", 1)
            + "P9,41000,27000,400000,2000000,1\n",
    );
    office.run("sync job.toml").fails(3, &["check point P9 is over 100 m"]);
}

#[test]
fn metadata_state_and_rejects_hold_no_source_coordinate() {
    let office = Office::new();
    let [east, north] = MARKED;
    office.add_parcel(MARKED);
    office.add_parcel([east, f64::INFINITY]);
    let script = format!(
        "source = ogr.Open('city.gpkg', 1)
source.SetMetadataItem('CORNER', '{east} {north}')
source.GetLayer('parcels').SetMetadataItem('CORNER', '{east} {north}')
source.GetLayer('parcels').SetMetadataItem('DESCRIPTION', 'reaches {east} {north}')
source = None"
    );
    datumsync_testkit::python(office.program.folder(), &script);
    office.source.execute(&format!("UPDATE gpkg_contents SET max_x = {east}, max_y = {north}"));
    office
        .program
        .write("job.toml", office.program.read("job.toml").replace("[transform]", "on_error = 'skip'\n[transform]"));
    let convert = "convert city.gpkg copy.gpkg --config job.toml --rejects rejects.jsonl";
    let runs = ["sync job.toml", "rejects job.toml", "status job.toml", convert].map(|line| office.run(line));
    office.target.execute("UPDATE parcels SET geom = (SELECT geom FROM parcels WHERE fid = 1) WHERE fid = 4");
    let said: String =
        runs.into_iter().chain([office.run("verify job.toml")]).map(|ran| ran.stdout + &ran.stderr).collect();
    assert_source_is_not_in(&office, &["out.gpkg", "copy.gpkg", "rejects.jsonl"], &said);
}

#[test]
fn the_extent_that_qgis_saves_in_a_style_is_not_copied() {
    let office = Office::new();
    let [east, north] = MARKED;
    let style = format!(
        r#"<qgis><resourceMetadata><extent><spatial minx="{east}" miny="{north}"/></extent></resourceMetadata></qgis>"#
    );
    let columns = "id {id}, f_table_catalog TEXT, f_table_schema TEXT, f_table_name TEXT, f_geometry_column TEXT,
        styleName TEXT, styleQML TEXT, styleSLD TEXT, useAsDefault BOOLEAN, description TEXT, owner TEXT, ui TEXT";
    office.source.create("layer_styles", columns, None);
    office.source.execute(&format!(
        "INSERT INTO layer_styles (f_table_name, f_geometry_column, styleName, styleQML)
         VALUES ('parcels', 'geom', 'plain', '{style}')"
    ));
    office.run("convert city.gpkg all.gpkg --config job.toml").succeeds();
    office.run("convert city.gpkg one.gpkg --config job.toml --table parcels").succeeds();
    assert_source_is_not_in(&office, &["all.gpkg", "one.gpkg"], "");
}

#[test]
fn a_secret_crs_is_written_as_undefined() {
    let office = Office::new();
    office.run("sync job.toml").succeeds();
    let crs = "+proj=tmerc +lat_0=23 +lon_0=113.28 +x_0=41827 +ellps=krass +units=m";
    office.safe.write("parameters", document().replacen('{', &format!(r#"{{"from_crs": "{crs}", "#), 1));
    office.run("convert out.gpkg back.gpkg --inverse --parameters-command ./reader").succeeds();
    let back = GeoPackage(office.program.path("back.gpkg"));
    let declared = "SELECT definition FROM gpkg_spatial_ref_sys JOIN gpkg_geometry_columns USING (srs_id)";
    assert_eq!(back.texts(declared), ["undefined"]);
}

#[test]
fn row_hashes_and_the_fingerprint_are_keyed_by_the_secret() {
    let stored = |is_secret: bool, document: String| {
        let office = Office::new();
        office.safe.write("parameters", document);
        if !is_secret {
            office.configure(&format!("{{ file = '{}' }}", office.parameters()), "");
        }
        office.run("sync job.toml").succeeds();
        let state = |value: &str, section: &str| {
            office
                .target
                .texts(&format!("SELECT {value} FROM gpkg_datumsync_state WHERE section = '{section}'"))
                .remove(0)
        };
        (state("hex(value)", "hashes/parcels"), state("CAST(value AS TEXT) ->> 'fingerprint'", "tables"))
    };
    let other = || document().replace("386517", "386518");
    let (public, secret) = (stored(false, document()), stored(true, document()));
    assert_eq!(stored(false, other()).0, public.0, "a plain hash depends on the source row alone");
    assert!(secret.0 != public.0 && secret.1 != public.1);
    assert_ne!(stored(true, other()).0, secret.0);
}

#[test]
fn points_that_are_made_of_columns_keep_the_secret() {
    let office = Office::new();
    let [east, north] = MARKED;
    let convert = "convert marks.csv marks.gpkg --config job.toml --east Y --north X --point";
    office.program.write("marks.csv", format!("name,X,Y,memo\nA,{north},{east},{east} {north}\nB,0,0,\n"));
    office.run(convert).fails(1, &["memo", "drop"]);
    office.run(&format!("{convert} --drop memo")).fails(1, &["line 3", "(0, 0)"]);
    let ran = office.run(&format!("{convert} --drop memo --on-error warn"));
    assert_source_is_not_in(&office, &["marks.gpkg"], &(ran.stdout.clone() + &ran.stderr));
    ran.exits(4);
    let target = GeoPackage(office.program.path("marks.gpkg"));
    assert_eq!(target.rows("marks", &["name", "geom"]).unwrap().len(), 1);
}
