use std::collections::BTreeMap;
use std::time::Duration;

use serde_json::{Value, json};

use crate::{listing, pipeline, program, records, sync};

const KEYED: &str = "name = 'in'\nkey = ['id']";

fn feed(format: &str) -> String {
    format!("'feed'\nmode = 'feed'\nformat = '{format}'")
}

fn sorted(records: Value) -> Value {
    let mut records = records.as_array().unwrap().clone();
    records.sort_by_key(Value::to_string);
    records.into()
}

#[test]
fn each_window_with_changes_is_one_numbered_file() {
    for format in ["csv", "json", "jsonl", "parquet"] {
        let program = program();
        pipeline(&program, "'in.csv'", KEYED, &feed(format));
        program.write("in.csv", "id,v\n1,a\n2,b\n");
        assert_eq!((sync(&program), sync(&program)), ([2, 0, 0], [0, 0, 0]));
        let first = format!("feed/in/0000000001.{format}");
        assert_eq!(
            records(&program, &first),
            json!([{"_op": "I", "id": "1", "v": "a"}, {"_op": "I", "id": "2", "v": "b"}])
        );
        std::fs::remove_file(program.path(&first)).unwrap();

        program.write("in.csv", "id,v\n2,B\n3,c\n");
        assert_eq!(sync(&program), [1, 1, 1]);
        assert_eq!(listing(&program, "feed/in"), [format!("0000000002.{format}")]);
        let nothing = if format == "csv" { json!("") } else { Value::Null };
        assert_eq!(
            sorted(records(&program, &format!("feed/in/0000000002.{format}"))),
            json!([{"_op": "D", "id": "1", "v": nothing}, {"_op": "I", "id": "3", "v": "c"}, {"_op": "U", "id": "2", "v": "B"}])
        );
    }
}

#[test]
fn a_rejected_row_comes_as_an_insert_unless_an_earlier_version_was_reported() {
    let program = program();
    pipeline(&program, "'in.csv'", &format!("{KEYED}\nrequired = ['v']"), &(feed("jsonl") + "\non_error = 'skip'"));
    for (rows, code) in [("1,a\n2,\n", 4), ("1,\n2,\n3,\n", 4), ("1,A\n2,b\n3,c\n", 0)] {
        program.write("in.csv", format!("id,v\n{rows}"));
        program.run("sync p.toml").exits(code);
    }
    assert_eq!(
        sorted(records(&program, "feed/in/0000000002.jsonl")),
        json!([{"_op": "I", "id": "2", "v": "b"}, {"_op": "I", "id": "3", "v": "c"}, {"_op": "U", "id": "1", "v": "A"}])
    );
}

#[test]
fn only_a_row_that_was_sent_is_taken_back() {
    let program = program();
    pipeline(&program, "'in.csv'", &format!("{KEYED}\nrequired = ['v']"), &(feed("csv") + "\non_error = 'skip'"));
    // Rows 2 and 3 are sent before they are rejected, and a recopy does not make them new.
    for (rows, flags) in [("2,b\n3,c\n4,\n", ""), ("2,\n3,\n4,\n5,\n", ""), ("2,\n3,\n4,\n5,\n", " --recopy")] {
        program.write("in.csv", format!("id,v\n1,a\n{rows}"));
        program.run(&format!("sync p.toml{flags}")).exits(4);
    }
    program.write("in.csv", "id,v\n1,a\n3,C\n5,e\n");
    assert_eq!(sync(&program), [1, 1, 1]);
    assert_eq!(program.read("feed/in/0000000003.csv"), "_op,id,v\nU,3,C\nI,5,e\nD,2,\n");
}

#[test]
fn a_consumer_never_meets_an_operation_that_its_copy_contradicts() {
    let program = program();
    pipeline(&program, "'in.csv'", &format!("{KEYED}\nrequired = ['v']"), &(feed("csv") + "\non_error = 'skip'"));
    let (mut random, mut copy) = (fastrand::Rng::with_seed(6), BTreeMap::new());
    for _ in 0..12 {
        let cells = (1..20).filter_map(|id| Some((id, *["", "", "a", "b"].get(random.usize(..6))?)));
        let source: BTreeMap<u32, &str> = cells.chain([(0, "a"), (20, "")]).collect();
        program.write("in.csv", source.iter().fold("id,v\n".to_owned(), |all, (id, v)| format!("{all}{id},{v}\n")));
        program.run("sync p.toml --allow-mass-change").exits(4);
        for name in listing(&program, "feed/in").iter().map(|name| format!("feed/in/{name}")) {
            for line in program.read(&name).lines().skip(1) {
                let [op, id, v] = line.split(',').collect::<Vec<_>>()[..] else { panic!("{line}") };
                let id: u32 = id.parse().unwrap();
                let old = if op == "D" { copy.remove(&id) } else { copy.insert(id, v.to_owned()) };
                assert_eq!(old.is_none(), op == "I", "{line}");
            }
            std::fs::remove_file(program.path(&name)).unwrap();
        }
        assert!(copy.keys().all(|id| source.contains_key(id)));
        assert!(source.iter().all(|(id, v)| v.is_empty() || copy[id] == *v));
    }
}

#[test]
fn without_a_key_a_deleted_row_is_given_whole() {
    let program = program();
    pipeline(&program, "'in.csv'", "", &feed("jsonl"));
    program.write("in.csv", "a,b\nx,1\nx,1\ny,2\n");
    sync(&program);
    program.write("in.csv", "a,b\nx,1\ny,2\n");
    sync(&program);
    assert_eq!(program.read("feed/in/0000000002.jsonl"), "{\"_op\":\"D\",\"a\":\"x\",\"b\":\"1\"}\n");
}

#[test]
fn a_file_that_could_not_be_put_in_place_appears_on_the_next_run() {
    let program = program();
    pipeline(&program, "'in.csv'", KEYED, &feed("csv"));
    program.write("in.csv", "id,v\n1,a\n");
    std::fs::create_dir(program.path("feed")).unwrap();
    program.write("feed/in", "in the way of the table's folder");
    program.run("sync p.toml").exits(1);
    std::fs::remove_file(program.path("feed/in")).unwrap();
    assert_eq!(sync(&program), [0, 0, 0]);
    assert_eq!(listing(&program, "feed/in"), ["0000000001.csv"]);
    assert_eq!(program.read("feed/in/0000000001.csv"), "_op,id,v\nI,1,a\n");
}

#[test]
fn every_change_appears_exactly_once_however_runs_are_killed() {
    let program = program();
    pipeline(&program, "'in.csv'", KEYED, &feed("csv"));
    let mut source = "id,v\n".to_owned();
    for round in 0..40 {
        source += &format!("{round},a\n");
        program.write("in.csv", &source);
        let doomed = program.start("sync p.toml");
        std::thread::sleep(Duration::from_millis(15 + round));
        drop(doomed);
    }
    sync(&program);
    let names = listing(&program, "feed/in");
    assert_eq!(names, (1..=names.len()).map(|number| format!("{number:010}.csv")).collect::<Vec<_>>());
    let emitted: String =
        names.iter().map(|name| program.read(&format!("feed/in/{name}")).replace("_op,id,v\n", "")).collect();
    assert_eq!(emitted, (0..40).map(|id| format!("I,{id},a\n")).collect::<String>());
}
