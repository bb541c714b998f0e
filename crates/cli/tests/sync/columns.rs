//! What a table's rule does to its columns: `required`, `drop`, `types` and `coordinates`.

use datumsync_testkit::{Cell, Program, Rig, counts};

use crate::{by, program};

const SHIFT: &str = r#"{"model": "similarity",
    "parameters": {"shift_east": 1000.5, "shift_north": -2000, "rotation_arcsec": 0, "scale_ppm": 0}}"#;

#[test]
fn a_blank_required_column_fails_is_skipped_or_is_warned_of() {
    let rig = Rig::new(by("diff"), 1);
    let tables = "[[tables]]\nname = 'parcels'\ndrop = ['NOTE']\n[[tables]]\nname = 'owners'\nrequired = ['name']";
    rig.configure("", tables);
    rig.assert_stops("sync", 1, &["owners", "num 2", "\"name\" is empty"]);
    rig.configure("on_error = 'skip'", tables);
    assert_eq!(counts(&rig.run("sync --json").json(4), "owners"), [1, 0, 0, 2]);
    rig.configure("on_error = 'warn'", tables);
    let warned = rig.run("sync --json");
    assert_eq!(warned.stderr.matches("warning:").count(), 2);
    assert_eq!(counts(&warned.json(0), "owners"), [2, 0, 0, 0]);
    rig.source.execute("UPDATE parcels SET note = 'private'");
    assert_eq!(counts(&rig.run("sync --json").json(0), "parcels"), [0; 4]);
    assert!(!rig.program.shell("sqlite3 target.gpkg .dump").succeeds().contains("note"));
}

#[test]
fn a_required_column_keeps_the_sources_definition() {
    let rig = Rig::new(by("diff"), 1);
    rig.program.run("convert source.gpkg target.gpkg --table parcels --required note").succeeds();
    let query = "sqlite3 target.gpkg \"SELECT \\\"notnull\\\" FROM pragma_table_info('parcels') WHERE name = 'note'\"";
    assert_eq!(rig.program.shell(query).succeeds(), "0\n");
}

#[test]
fn a_dry_run_finds_the_values_that_a_file_cannot_hold() {
    let program = program();
    program.write("in.csv", format!("id,name\n1,{}\n2,😀\n", "x".repeat(255)));
    program.run("convert in.csv out.shp --dry-run").fails(1, &["line 2", "255 bytes"]);
    program.run("convert in.csv out.csv --target-encoding gbk --dry-run").fails(1, &["line 3", "U+1F600"]);
    datumsync_testkit::python(
        program.folder(),
        "import pyarrow, pyarrow.parquet\npyarrow.parquet.write_table(pyarrow.table({'r': [float('nan')]}), 'in.parquet')",
    );
    program.run("convert in.parquet out.gpkg --dry-run").fails(1, &["NaN"]);
    assert_eq!(std::fs::read_dir(program.folder()).unwrap().count(), 2);
}

#[test]
fn types_turn_text_into_values_and_name_what_does_not_fit() {
    let program = program();
    let rule = "name = 'orders'\nkey = ['id']\ntypes = { id = 'integer', amount = 'decimal(10,2)', day = 'date' }";
    program.write(
        "p.toml",
        format!("name = 'p'\n[source]\nurl = 'orders.csv'\n[[tables]]\n{rule}\n[target]\nurl = 'out.sqlite'"),
    );
    program.write("orders.csv", "id;amount;day\n7;150,5;2024/1/5\n10;;2024年12月31日\n");
    program.run("sync p.toml").succeeds();
    let query = "sqlite3 out.sqlite 'SELECT quote(id), quote(amount), day FROM orders ORDER BY id'";
    assert_eq!(program.shell(query).succeeds(), "7|'150.50'|2024-01-05\n10|NULL|2024-12-31\n");
    program.run("verify p.toml").succeeds();
    program.write("orders.csv", "id;amount;day\n7;150,5;2024/1/5\n10;1;03/04/2024\n");
    program.run("sync p.toml").fails(1, &["line 3", "\"day\"", "swapped"]);
}

#[test]
fn headings_in_another_letter_case_are_the_same_columns() {
    let program = program();
    let rest = "[[tables]]\nname = 'day'\nkey = ['id']\n[target]\nurl = 'all.csv'\nmode = 'upsert'";
    program.write("p.toml", format!("name = 'p'\n[source]\nurl = 'day.csv'\n{rest}"));
    for day in ["ID,Amount\n1,10\n", "id,AMOUNT\n2,20\n"] {
        program.write("day.csv", day);
        program.run("sync p.toml").succeeds();
    }
    assert_eq!(program.read("all.csv"), "ID,Amount\n1,10\n2,20\n");
}

#[test]
fn a_pattern_never_reads_its_own_output() {
    let program = program();
    program.write("a.csv", "id\n1\n");
    program.run("convert *.csv all.csv").fails(2, &["pattern"]);
}

fn convert_points(program: &Program, text: &str) -> datumsync_testkit::Ran {
    program.write("shift.json", SHIFT);
    program.write("points.csv", text);
    program.run("convert points.csv - --parameters shift.json --east Y --north X")
}

#[test]
fn coordinate_columns_keep_their_spelling_and_blanks_stay_blank() {
    let program = program();
    let moved = convert_points(&program, "id,X,Y\n007,28011.2,40120.12345\n008,,\n").succeeds();
    assert_eq!(moved, "id,X,Y\n007,26011.200,41120.62345\n008,,\n");
    let moved = convert_points(&program, "id;X;Y\n1;28011,25;40120\n").succeeds();
    assert_eq!(moved, "id;X;Y\n1;26011,250;41120,500\n");
    convert_points(&program, "id,X,Y\n1,28011.2,\n").fails(1, &["line 2", "\"Y\" is empty"]);
    convert_points(&program, "id;X;Y\n1;28,011;40,120\n").fails(1, &["line 2", "decimals or thousands"]);
    program.run("convert points.csv out.csv --parameters shift.json").fails(1, &["--east"]);
}

#[test]
fn coordinate_columns_move_with_the_geometry_beside_them() {
    let rig = Rig::new(by("trigger"), 1);
    rig.source.create("posts", "id {id}, e BIGINT, n DOUBLE PRECISION", Some(("POINT", 2435)));
    rig.source.execute(&format!("INSERT INTO posts VALUES (1, 480005, 2550005, {})", rig.point(5.0)));
    rig.configure("", "[[tables]]\nname = 'posts'\ncoordinates = [{ east = 'e', north = 'n' }]");
    for command in ["deploy", "sync", "verify"] {
        rig.run(command).succeeds();
    }
    let rows = rig.target.rows("posts", &["e", "n", "geom"]).unwrap();
    let [Cell::Real(east), Cell::Real(north), Cell::Blob(geometry)] = &rows[0][..] else { panic!("{rows:?}") };
    assert_eq!(*geometry, datumsync_testkit::point(*east, *north));
}

#[test]
fn only_a_row_that_cannot_be_transformed_brings_the_hint_to_swap_the_axes() {
    let program = program();
    let convert = |rows: &str| {
        program.write("points.csv", format!("lon,lat\n114,23\n{rows}\n"));
        program.run("convert points.csv - --from EPSG:4490 --to EPSG:4547 --east lon --north lat")
    };
    convert("23,114").fails(1, &["line 3", "--on-error skip", "swap the east and north columns"]);
    let blank = convert("114,");
    assert!(!blank.stderr.contains("swap"), "{}", blank.stderr);
    blank.fails(1, &["line 3", "--on-error skip"]);
}
