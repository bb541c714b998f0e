//! The command line and the pipeline file.

use datumsync_testkit::{GeoPackage, Rig, counts};

use crate::{by, program};

const PIPELINE: &str = "name = 'p'\n[source]\nurl = 'source.gpkg'\n[target]\nurl = 'target.gpkg'\n";

#[test]
fn the_demo_runs_twice_and_spares_other_files() {
    let program = program();
    for _ in 0..2 {
        assert!(program.run("demo").succeeds().contains("The target matches the source."));
    }
    program.write("pipeline.toml", PIPELINE);
    program.run("demo .").fails(2, &["pipeline.toml"]);
    assert_eq!(program.read("pipeline.toml"), PIPELINE);
}

#[test]
fn a_mistake_in_the_pipeline_file_is_shown_by_line_with_its_cure() {
    let program = program();
    for (tail, words) in [
        ("on_eror = 'skip'", ["line 6", "did you mean \"on_error\""]),
        ("mode = 'miror'", ["line 6", "did you mean \"mirror\""]),
        ("[tranform]", ["line 6", "did you mean \"transform\""]),
        ("[[tables]]\nkey = ['id']", ["line 6", "`name` is missing"]),
        ("[[tables]]\nname = 'a'\nmax_deleted = '150%'", ["line 8", "100%"]),
        ("format = '${FORMAT}'", ["line 6", "FORMAT"]),
        ("format = \"C:\\data\"", ["line 6", "single quotes"]),
    ] {
        program.write("p.toml", format!("{PIPELINE}{tail}\n"));
        program.run("sync p.toml").fails(2, &words);
    }
    assert_eq!(program.run("sync absent.toml --json").json(2)["error"]["kind"], "usage");
}

#[test]
fn variables_fill_strings_and_paths_follow_the_file() {
    let rig = Rig::new(by("diff"), 3);
    std::fs::create_dir(rig.program.path("jobs")).unwrap();
    let text = "name = 'p'\r\n[variables]\r\nYEAR = '2000'\r\n[source]\r\nurl = '../${env:STEM}.gpkg'\r\n\
        exclude = ['M*']\r\n[target]\r\nurl = '城市-${YEAR}.GPKG'\r\n";
    let utf16: Vec<u8> = format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    rig.program.write("jobs/p.toml", utf16);
    rig.program.run("sync jobs/p.toml").fails(2, &["STEM"]);
    rig.program.shell("STEM=source $DATUMSYNC sync jobs/p.toml --set YAER=1").fails(2, &["\"YEAR\""]);
    rig.program.shell("STEM=source $DATUMSYNC sync jobs/p.toml --set \"YEAR=it's\"").succeeds();
    let target = GeoPackage(rig.program.path("jobs/城市-it's.GPKG"));
    assert_eq!(target.texts("SELECT table_name FROM gpkg_contents ORDER BY 1"), ["owners", "parcels"]);
}

#[test]
fn settings_are_read_once_and_so_may_come_through_a_pipe() {
    let rig = Rig::new(by("diff"), 3);
    let through_a_pipe = r#"mkfifo piped.toml; cat p.toml >piped.toml & timeout 300 "$DATUMSYNC" "#;
    rig.program.shell(&format!("{through_a_pipe} convert source.gpkg target.gpkg --config piped.toml")).succeeds();
    rig.assert_exact(rig.target.as_ref());
}

#[test]
fn convert_keeps_no_state_and_replaces_a_table_only_when_told() {
    let rig = Rig::new(by("diff"), 3);
    let convert =
        |flags: &str| rig.program.run(format!("convert source.gpkg target.gpkg --config p.toml {flags}").trim());
    convert("--dry-run").succeeds();
    assert!(!rig.program.path("target.gpkg").exists());
    convert("--table parcel").fails(1, &["did you mean \"parcels\""]);
    convert("--table parcels").succeeds();
    convert("").fails(1, &["parcels", "--overwrite"]);
    assert_eq!(counts(&convert("--overwrite --json").json(0), "marks"), [4, 0, 0, 0]);
    rig.assert_exact(rig.target.as_ref());
    let target = GeoPackage(rig.program.path("target.gpkg"));
    assert_eq!(target.number("SELECT count(*) FROM sqlite_master WHERE name LIKE '%datumsync%'"), 0);
    convert("--overwrite --rejects p.toml").fails(2, &["not a list of rejects"]);
    rig.program.run("convert source.gpkg new.gpkg --rejects ./new.gpkg").fails(2, &["overwrite the target"]);
    assert_eq!(convert("--json --no-such-flag").json(2)["error"]["kind"], "usage");
}

#[test]
fn init_gives_two_sources_of_one_target_different_names() {
    let rig = Rig::new(by("diff"), 3);
    let script = "mkdir a b; for each in a b; do cp source.gpkg $each; $DATUMSYNC init $each/source.gpkg t.gpkg > $each.toml; done";
    rig.program.shell(script).succeeds();
    rig.program.run("sync a.toml").succeeds();
    rig.program.run("sync b.toml").fails(1, &["belongs to the pipeline"]);
}

#[test]
fn unusable_parameters_exit_with_3_and_write_nothing() {
    let rig = Rig::new(by("diff"), 3);
    rig.program.write("parameters.json", rig.program.read("parameters.json").replace("scale_ppm", "scale"));
    rig.run("sync").fails(3, &["parameters.json", "scale_ppm"]);
    std::fs::remove_file(rig.program.path("parameters.json")).unwrap();
    rig.run("sync").fails(3, &["parameters.json"]);
    assert!(!rig.program.path("target.gpkg").exists());
    rig.run("status").succeeds();
}

#[test]
fn plain_sqlite_is_a_source_and_a_target() {
    let rig = Rig::new(by("trigger"), 3);
    rig.program.run("convert source.gpkg plain.sqlite").succeeds();
    rig.program.write("p.toml", rig.program.read("p.toml").replace("source.gpkg", "plain.sqlite"));
    rig.run("deploy").succeeds();
    rig.sync();
    let edit = "UPDATE parcels SET note = 'new' WHERE id = 2";
    rig.program.shell(&format!("sqlite3 plain.sqlite \"{edit}\"")).succeeds();
    rig.source.execute(edit);
    assert_eq!(counts(&rig.sync(), "parcels"), [0, 1, 0, 0]);
}

#[test]
fn deploy_names_a_table_once_however_many_targets_it_feeds() {
    let rig = Rig::new(by("trigger"), 1);
    let rule = |target| format!("[[tables]]\nname = 'parcels'\ntarget = '{target}'\n");
    rig.configure("", &["a", "b", "c"].map(rule).concat());
    let said = rig.run("deploy").succeeds();
    assert!(said.ends_with("the changes of parcels.\n"), "{said}");
}

#[test]
fn variables_that_multiply_one_another_are_refused() {
    let program = program();
    let doubled: String = (0..60).map(|n| format!("V{} = '${{V{n}}}${{V{n}}}'\n", n + 1)).collect();
    program.write("p.toml", format!("{PIPELINE}[variables]\nV0 = 'x'\n{doubled}"));
    program.run("sync p.toml").fails(2, &["p.toml, line", "16 MB"]);
}

#[test]
fn what_a_killed_run_left_in_tmpdir_goes_with_the_next_run_of_a_file_even_an_idle_one() {
    let program = program();
    program.write("orders.csv", "id\n1\n");
    let is_swept = |source: &str, target: &str| {
        let name = target.replace('.', "-");
        program.write("p.toml", format!("name = '{name}'\n[source]\nurl = '{source}'\n[target]\nurl = '{target}'\n"));
        program.run("sync p.toml").succeeds();
        program.shell("mkdir -p tmp/datumsync-scratch-a1/work; touch tmp/datumsync-scratch-a").succeeds();
        program.shell("TMPDIR=$PWD/tmp $DATUMSYNC sync p.toml > /dev/null; ls tmp").succeeds().is_empty()
    };
    assert!(is_swept("orders.csv", "a.gpkg") && is_swept("a.gpkg", "b.csv"));
    assert!(!is_swept("a.gpkg", "b.gpkg"));
}
