use std::time::Duration;

use datumsync_testkit::Program;
use serde_json::json;

use crate::{counts, listing, pipeline, program, py, records, sync};

const KEYED: &str = "name = 'in'\nkey = ['id']";

fn verify(program: &Program, code: i32) -> [u64; 3] {
    counts(program, "verify", code, ["missing", "extra", "different"])
}

#[test]
fn every_format_follows_its_source_and_an_idle_run_writes_nothing() {
    for format in ["csv", "tsv", "json", "jsonl", "geojson", "parquet", "xlsx"] {
        for table in [KEYED, ""] {
            let (program, out) = (program(), format!("out.{format}"));
            pipeline(&program, "'in.csv'", table, &format!("'{out}'"));
            program.write("in.csv", "id,v,wkt\n1,a,POINT (1 2)\n2,b,POINT (3 4)\n3,c,POINT (5 6)\n");
            assert_eq!(sync(&program), [3, 0, 0]);
            program.write("in.csv", "id,v,wkt\n1,a,POINT (1 2)\n3,C,POINT (5 6)\n4,d,POINT (7 8)\n");
            assert_eq!(sync(&program), if table.is_empty() { [2, 0, 2] } else { [1, 1, 1] });
            program.run(&format!("convert in.csv fresh/ --target-format {format}")).succeeds();
            assert_eq!(
                records(&program, &format!("{out} --format {format}")),
                records(&program, &format!("fresh/in.{format}"))
            );
            let modified = || program.path(&out).metadata().unwrap().modified().unwrap();
            let before = modified();
            assert_eq!((sync(&program), verify(&program, 0), modified()), ([0; 3], [0; 3], before));
            assert_eq!(listing(&program, ".datumsync"), [format!("{out}.state")]);
        }
    }
}

#[test]
fn upsert_adds_each_days_file_to_the_history_even_after_the_output_is_cut() {
    let program = program();
    pipeline(&program, "'in.csv'", KEYED, "'out.csv'\nmode = 'upsert'");
    program.write("in.csv", "id;v\r\n1;150.00\r\n2;b\r\n");
    sync(&program);
    program.write("in.csv", "id;v\r\n2;B\r\n3;c\r\n");
    assert_eq!(sync(&program), [1, 1, 0]);
    assert_eq!(program.read("out.csv"), "id;v\r\n1;150.00\r\n2;B\r\n3;c\r\n");
    program.write("out.csv", "id;v\r\n");
    program.write("in.csv", "id;v;note\r\n4;d;new\r\n");
    sync(&program);
    assert_eq!(program.read("out.csv"), "id;v;note\r\n1;150.00;\r\n2;B;\r\n3;c;\r\n4;d;new\r\n");
}

#[test]
fn verify_counts_hand_edits_and_repair_keeps_the_edited_file_aside() {
    let program = program();
    program.write(
        "in.jsonl",
        (1..=4).map(|id| format!("{{\"id\":{id},\"x\":{id}.5,\"note\":null}}\n")).collect::<String>(),
    );
    pipeline(&program, "'in.jsonl'", KEYED, "'out.csv'");
    sync(&program);
    let written = program.read("out.csv");
    let edited = written.replace("2,2.5,\n", "").replace("3.5", "3.6") + "9,9.5,\n4,4.5,\n";
    program.write("out.csv", &edited);
    assert_eq!(verify(&program, 4), [1, 2, 1]);
    program.run("verify p.toml --repair").succeeds();
    assert_eq!((program.read("out.csv"), program.read(".datumsync/edited/out.csv")), (written.clone(), edited));

    let modified = program.path("out.csv").metadata().unwrap().modified().unwrap();
    program.write("out.csv", written.replace("1.5", "1.6"));
    std::fs::File::options().write(true).open(program.path("out.csv")).unwrap().set_modified(modified).unwrap();
    assert_eq!(verify(&program, 4), [0, 0, 1]);
    std::fs::remove_file(program.path("out.csv")).unwrap();
    assert_eq!(verify(&program, 4), [4, 0, 0]);
    sync(&program);
    assert_eq!(program.read("out.csv"), written);
}

#[test]
fn a_source_replaced_with_the_same_size_and_time_is_noticed() {
    let program = program();
    pipeline(&program, "'in.csv'", KEYED, "'out.json'");
    for value in ["a", "b"] {
        program.write("in.csv", format!("id,v\n1,{value}\n"));
        std::fs::File::options()
            .write(true)
            .open(program.path("in.csv"))
            .unwrap()
            .set_modified(std::time::UNIX_EPOCH)
            .unwrap();
        sync(&program);
        assert_eq!(records(&program, "out.json"), json!([{"id": "1", "v": value}]));
    }
}

#[test]
fn a_failed_run_leaves_the_target_and_its_folder_as_they_were() {
    let program = program();
    pipeline(&program, "'in.csv'", KEYED, "'out.json'");
    program.write("in.csv", "id,v\n1,a\n1,b\n");
    program.run("sync p.toml").exits(1);
    program.run("status p.toml").succeeds();
    assert_eq!(listing(&program, ""), ["in.csv", "p.toml"]);
    program.write("in.csv", "id,v\n1,a\n2,b\n");
    sync(&program);
    let written = program.read("out.json");
    for cut in ["id,v\n1,A\n2", "id,v\n", ""] {
        program.write("in.csv", cut);
        program.run("sync p.toml").exits(1);
        assert_eq!((program.read("out.json"), listing(&program, ".datumsync").len()), (written.clone(), 1));
    }
    std::fs::remove_file(program.path("in.csv")).unwrap();
    program.run("sync p.toml").fails(1, &["in.csv"]);
    assert_eq!(program.read("out.json"), written);
}

#[test]
fn a_write_that_fails_at_any_size_leaves_the_old_file_and_the_next_run_completes() {
    let program = program();
    pipeline(&program, "'in.csv'", KEYED, "'out.csv'");
    let version = |note: &str| "id,v\n".to_owned() + &(0..3000).map(|id| format!("{id},{note}\n")).collect::<String>();
    program.write("in.csv", version("old"));
    sync(&program);
    let new = version(&"x".repeat(200));
    program.write("in.csv", &new);
    for kilobytes in [1, 100, 500] {
        program.shell(&format!("trap '' XFSZ; ulimit -f {kilobytes}; $DATUMSYNC sync p.toml")).fails(1, &["disk"]);
        assert!(program.read("out.csv") == version("old"));
    }
    assert_eq!(sync(&program), [0, 3000, 0]);
    assert!(program.read("out.csv") == new);
}

#[test]
fn a_file_that_is_not_ours_is_refused_or_adopted_with_its_extra_columns() {
    let program = program();
    program.write("in.json", r#"[{"id": 1, "v": 1.5}, {"id": 2, "v": 2.5}]"#);
    program.write("out.csv", "id,remark,v\n1,mine,1.5\n3,gone,0\n");
    pipeline(&program, "'in.json'", KEYED, "'out.csv'");
    program.run("sync p.toml").fails(1, &["if_exists"]);
    pipeline(&program, "'in.json'", KEYED, "'out.csv'\nif_exists = 'adopt'");
    assert_eq!(sync(&program), [1, 0, 1]);
    program.write("in.json", r#"[{"id": 1, "v": 1.25}, {"id": 2, "v": 2.5}]"#);
    sync(&program);
    assert_eq!(program.read("out.csv"), "id,remark,v\n1,mine,1.25\n2,,2.5\n");
    program.run("convert in.json out.csv --overwrite").fails(1, &["belongs to the pipeline"]);
}

#[test]
fn a_change_to_one_table_keeps_the_others_in_a_workbook_and_in_a_folder() {
    let program = program();
    let run = |sql: &str| py(&program, &format!("import sqlite3\nsqlite3.connect('in.sqlite').executescript('{sql}')"));
    run(
        "CREATE TABLE a (id INTEGER PRIMARY KEY); CREATE TABLE b (n REAL); INSERT INTO a VALUES (1); INSERT INTO b VALUES (0.5)",
    );
    for (id, target) in [(2, "'out.xlsx'"), (3, "'out/'\nformat = 'parquet'")] {
        pipeline(&program, "'in.sqlite'", "", target);
        sync(&program);
        run(&format!("INSERT INTO a VALUES ({id})"));
        assert_eq!(sync(&program), [1, 0, 0]);
    }
    assert_eq!(records(&program, "out.xlsx --table a"), json!([{"id": 1}, {"id": 2}]));
    assert_eq!(records(&program, "out.xlsx --table b"), json!([{"n": 0.5}]));
    assert_eq!(records(&program, "out/a.parquet"), json!([{"id": 1}, {"id": 2}, {"id": 3}]));
    assert_eq!(listing(&program, "out"), [".datumsync", "a.parquet", "b.parquet"]);
}

#[test]
fn killed_and_overlapping_runs_leave_a_whole_file_that_the_next_run_brings_up_to_date() {
    let program = program();
    pipeline(&program, "'in.csv'", KEYED, "'out.csv'");
    let version = |round: u64| "id,v\n".to_owned() + &(0..3000).map(|id| format!("{id},{round}\n")).collect::<String>();
    program.write("in.csv", version(0));
    sync(&program);
    for round in 1..25 {
        program.write("in.csv", version(round));
        let doomed = program.start("sync p.toml");
        std::thread::sleep(Duration::from_millis(15 + 3 * round));
        drop(doomed);
        assert!([version(round - 1), version(round)].contains(&program.read("out.csv")));
        let rival = program.start("sync p.toml");
        sync(&program);
        rival.wait().succeeds();
        assert_eq!(program.read("out.csv"), version(round));
    }
    // SQLite leaves a killed run's unused journal until it next writes.
    program.write("in.csv", version(25));
    sync(&program);
    assert_eq!(listing(&program, ".datumsync"), ["out.csv.state"]);
}

#[test]
fn state_from_a_newer_version_is_refused() {
    let program = program();
    program.write("in.csv", "id,v\n1,a\n");
    pipeline(&program, "'in.csv'", KEYED, "'out.csv'");
    sync(&program);
    py(&program, "import sqlite3\nsqlite3.connect('.datumsync/out.csv.state').execute('PRAGMA user_version = 2')");
    program.run("sync p.toml").fails(1, &["newer datumsync"]);
}

#[test]
fn every_replaced_version_is_kept_and_named() {
    let program = program();
    pipeline(&program, "'in.csv'", KEYED, "'out.csv'\nmode = 'upsert'");
    program.write("in.csv", "id,v\n1,a\n");
    sync(&program);
    let versions =
        [(".datumsync/edited/out.csv", "id,v\n0,history\n"), (".datumsync/edited/2/out.csv", "id,v\n1,mine\n")];
    for (copy, text) in versions {
        program.write("out.csv", text);
        let printed = program.shell("$DATUMSYNC sync p.toml 2>&1").succeeds();
        assert!(printed.contains(copy), "{printed}");
    }
    versions.iter().for_each(|(copy, text)| assert_eq!(program.read(copy), *text));
}

#[test]
fn a_last_line_without_its_end_gets_a_note() {
    let program = program();
    program.write("in.csv", "id,v\n1,150.00\n2,20");
    pipeline(&program, "'in.csv'", KEYED, "'out.csv'");
    let printed = program.shell("$DATUMSYNC sync p.toml 2>&1").succeeds();
    assert!(printed.contains("no line end"), "{printed}");
}

#[test]
fn a_history_outlives_a_column_of_the_daily_file() {
    for target in ["out.csv", "out.parquet", "out.gpkg"] {
        let program = program();
        let table = format!("{KEYED}\ntypes = {{ a = 'text(9)' }}");
        pipeline(&program, "'in.csv'", &table, &format!("'{target}'\nmode = 'upsert'"));
        let day = |text: &str| {
            program.write("in.csv", text);
            let printed = program.run("sync p.toml").succeeds();
            program.run("verify p.toml").succeeds();
            printed
        };
        day("id,a,b\n1,a1,b1\n2,a2,b2\n");
        assert!(day("id,b\n2,B2\n3,x\n").contains("no longer has column \"a\""));
        day("id,a\n1,A1\n");
        // The same text as two days ago, in another column.
        day("id,a\n3,x\n4,a4\n");
        let rows = "data = ogr.Open('all.csv')\nfor row in data.GetLayer(0): print(row['id'], row['a'], row['b'])";
        program.run(&format!("convert {target} all.csv")).succeeds();
        assert_eq!(crate::py(&program, rows), "1 A1 b1\n2 a2 B2\n3 x x\n4 a4 \n", "{target}");
    }
}

#[test]
fn a_history_without_a_key_goes_on_once_its_lost_column_is_back() {
    let program = program();
    pipeline(&program, "'in.csv'", "", "'out.csv'\nmode = 'upsert'");
    program.write("in.csv", "a,b\n1,2\n");
    sync(&program);
    program.write("in.csv", "a\n3\n");
    program.run("sync p.toml").fails(1, &["column \"b\"", "to keep the history", "come back empty"]);
    program.write("in.csv", "a,b\n3,\n");
    sync(&program);
    assert_eq!(program.read("out.csv"), "a,b\n1,2\n3,\n");
}
