//! `check` exits as the sync that it foresees.

use crate::{pipeline, program};

#[test]
fn check_and_sync_agree() {
    let rows = |ids: std::ops::Range<u32>| ids.map(|id| format!("{id},a\n")).collect::<String>();
    for (next, settings, code) in [
        (rows(0..31), "", 0),
        (rows(0..30) + "30,\n", "", 1),
        (rows(0..30) + "30,\n", "on_error = 'skip'", 4),
        (rows(0..30) + "30,\n", "on_error = 'warn'", 0),
        (rows(0..30) + "30,a,b\n", "on_error = 'warn'", 4),
        (rows(0..30) + "7,b\n", "", 1),
        (rows(0..15), "", 0),
        (rows(0..14), "", 1),
        (rows(20..50), "", 1),
        (rows(20..50), "mode = 'upsert'", 0),
        (String::new(), "", 1),
        (String::new(), "mode = 'upsert'", 0),
    ] {
        let program = program();
        pipeline(
            &program,
            "'in.csv'",
            "name = 'in'\nkey = ['id']\nrequired = ['v']",
            &format!("'out.csv'\n{settings}"),
        );
        program.write("in.csv", format!("id,v\n{}", rows(0..30)));
        program.run("sync p.toml").succeeds();
        program.write("in.csv", format!("id,v\n{next}"));
        let codes = ["check", "sync"].map(|command| program.run(&format!("{command} p.toml")).code);
        assert_eq!(codes, [Some(code); 2], "{settings}\n{next}");
    }
}

#[test]
fn check_sees_that_rejects_would_empty_a_table() {
    for (key, target) in [("", "'out.csv'"), ("key = ['id']", "'feed'\nmode = 'feed'")] {
        let program = program();
        let table = format!("name = 'in'\nrequired = ['v']\n{key}");
        pipeline(&program, "'in.csv'", &table, &format!("{target}\non_error = 'skip'"));
        program.write("in.csv", "id,v\n1,a\n");
        program.run("sync p.toml").succeeds();
        program.write("in.csv", "id,v\n2,\n");
        for command in ["check", "sync"] {
            program.run(&format!("{command} p.toml")).fails(1, &["would empty"]);
        }
    }
}
