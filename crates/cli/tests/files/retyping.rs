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
    program.write("in.json", r#"[{"id": 3, "V": "x"}]"#);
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
