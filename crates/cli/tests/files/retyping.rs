//! JSON and workbooks are typed by their values, which differ from day to day.

use datumsync_testkit::Program;
use serde_json::{Value, json};

use crate::{pipeline, program, py, records, sync};

const KEYED: &str = "name = 'in'\nkey = ['id']";

/// Syncs a file of one new record for each day, and gives the target's values.
fn history(target: &str, days: &[&str]) -> Value {
    let program = program();
    pipeline(&program, "'in.json'", KEYED, &format!("'{target}'\nmode = 'upsert'"));
    for (id, members) in days.iter().enumerate() {
        program.write("in.json", format!("[{{\"id\": {id}{members}}}]"));
        program.run("check p.toml").succeeds();
        assert_eq!(sync(&program), [1, 0, 0]);
        program.run("verify p.toml").succeeds();
    }
    values(&program, target)
}

fn values(program: &Program, target: &str) -> Value {
    records(program, target).as_array().unwrap().iter().map(|record| record["v"].clone()).collect()
}

#[test]
fn a_history_keeps_its_numbers_through_blank_and_whole_ones() {
    let [blank, whole, real] = [r#", "v": null"#, r#", "v": 7"#, r#", "v": 1.5"#];
    for target in ["out.parquet", "out.gpkg", "out.json"] {
        assert_eq!(history(target, &[real, blank, whole, "", blank]), json!([1.5, null, 7.0, null, null]), "{target}");
        assert_eq!(history(target, &[blank, "", whole, real]), json!([null, null, 7.0, 1.5]), "{target}");
    }
}

#[test]
fn a_lost_column_may_not_come_back_with_another_type() {
    let program = program();
    pipeline(&program, "'in.json'", KEYED, "'out.parquet'\nmode = 'upsert'");
    for day in [r#"[{"id": 1, "v": 1.5}]"#, r#"[{"id": 2}]"#] {
        program.write("in.json", day);
        sync(&program);
    }
    program.write("in.json", r#"[{"id": 3, "V": true}]"#);
    program.run("sync p.toml").fails(1, &["\"v\" has another type"]);
    assert_eq!(values(&program, "out.parquet"), json!([1.5, null]));
}

#[test]
fn a_sheet_whose_column_is_cleared_is_still_mirrored() {
    let program = program();
    pipeline(&program, "'in.xlsx'", "", "'out.parquet'");
    for value in [json!(1.5), json!(null), json!(2.5)] {
        let rows = format!("for row in [['id', 'v'], [1, json.loads('{value}')]]: book.active.append(row)");
        py(&program, &format!("import openpyxl\nbook = openpyxl.Workbook()\n{rows}\nbook.save('in.xlsx')"));
        sync(&program);
        assert_eq!(values(&program, "out.parquet"), json!([value]));
    }
}

#[test]
fn a_history_keeps_its_types_wherever_the_values_fit() {
    for target in ["out.parquet", "out.gpkg", "out.json"] {
        let numbers = [r#", "v": 1.5"#, r#", "v": """#, r#", "v": "2.50""#];
        assert_eq!(history(target, &numbers), json!([1.5, null, 2.5]), "{target}");
        assert_eq!(history(target, &[r#", "v": "A1""#, r#", "v": 7"#]), json!(["A1", "7"]), "{target}");
    }
}

#[test]
fn text_among_numbers_is_a_faulty_row_until_a_recopy() {
    let program = program();
    pipeline(&program, "'in.json'", KEYED, "'out.json'\nmode = 'upsert'");
    program.write("in.json", r#"[{"id": 1, "v": 1}]"#);
    sync(&program);
    let day =
        |value: &str| program.write("in.json", format!("[{{\"id\": 2, \"v\": 2.5}},\n{{\"id\": 3, \"v\": {value}}}]"));
    for value in [r#""-""#, r#""007""#] {
        day(value);
        for command in ["check p.toml", "sync p.toml", "sync p.toml --recopy"] {
            program.run(command).fails(1, &["line 2", "\"v\" is not a number", "--recopy --allow-mass-change"]);
        }
    }
    day(r#""""#);
    sync(&program);
    assert_eq!(values(&program, "out.json"), json!([1.0, 2.5, null]));
    day(r#""-""#);
    program.run("sync p.toml --recopy --allow-mass-change").succeeds();
    program.write("in.json", r#"[{"id": 4, "v": 4}]"#);
    sync(&program);
    assert_eq!(values(&program, "out.json"), json!([2.5, "-", 4]));
}

#[test]
fn a_sheets_dates_may_gain_and_lose_their_times() {
    for target in ["out.parquet", "out.gpkg"] {
        let program = program();
        pipeline(&program, "'in.xlsx'", KEYED, &format!("'{target}'\nmode = 'upsert'"));
        for (day, hour) in [(1, 0), (2, 8), (3, 0)] {
            let rows = format!("[['id', 'v'], [{day}, datetime.datetime(2024, 1, {day}, {hour})]]");
            let script = format!("book = openpyxl.Workbook()\nfor row in {rows}: book.active.append(row)");
            py(&program, &format!("import datetime, openpyxl\n{script}\nbook.save('in.xlsx')"));
            assert_eq!(sync(&program), [1, 0, 0]);
            program.run("verify p.toml").succeeds();
        }
        let found = values(&program, target);
        assert!(found[0].as_str().unwrap().starts_with("2024-01-01"), "{found}");
        assert_eq!([&found[1], &found[2]], ["2024-01-02T08:00:00", "2024-01-03T00:00:00"], "{target}");
    }
}

#[test]
fn a_filter_sees_the_type_that_a_blank_column_keeps() {
    let program = program();
    pipeline(&program, "'in.json'", &format!("{KEYED}\nwhere = 'v > 1'"), "'out.json'\nmode = 'upsert'");
    for (day, inserted) in [(r#"[{"id": 1, "v": 1.5}]"#, 1), (r#"[{"id": 2, "v": null}]"#, 0)] {
        program.write("in.json", day);
        assert_eq!(sync(&program), [inserted, 0, 0]);
    }
}

#[test]
fn a_day_without_records_adds_nothing_to_a_history() {
    for target in ["out.parquet", "out.gpkg"] {
        let program = program();
        pipeline(&program, "'in.json'", KEYED, &format!("'{target}'\nmode = 'upsert'"));
        for day in ["[]", r#"[{"id": 1, "v": 1.5}]"#, "[]", r#"[{"id": 2, "v": 2.5}]"#] {
            program.write("in.json", day);
            assert_eq!(sync(&program), [u64::from(day != "[]"), 0, 0], "{target}");
        }
        assert_eq!(values(&program, target), json!([1.5, 2.5]), "{target}");
    }
}

#[test]
fn the_files_of_a_pattern_may_be_blank_or_whole() {
    let program = program();
    pipeline(&program, "'in-*.json'", KEYED, "'out.parquet'");
    for (id, value) in ["1", "null", "2.5"].iter().enumerate() {
        program.write(&format!("in-{id}.json"), format!("[{{\"id\": {id}, \"v\": {value}}}]"));
        sync(&program);
    }
    assert_eq!(values(&program, "out.parquet"), json!([1.0, null, 2.5]));
    std::fs::remove_file(program.path("in-0.json")).unwrap();
    program.run("convert in-*.json both.parquet").succeeds();
    assert_eq!(values(&program, "both.parquet"), json!([null, 2.5]));
}
