//! Files that never end their last line, and are cut inside its last cell.

use datumsync_testkit::Program;

use crate::{listing, pipeline, program, sync};

const KEYED: &str = "name = 'in'\nkey = ['id']";

/// Long ago, so that no run waits for it to grow.
fn write(program: &Program, name: &str, text: &str) {
    program.write(name, text);
    let file = std::fs::File::options().write(true).open(program.path(name)).unwrap();
    file.set_modified(std::time::UNIX_EPOCH).unwrap();
}

fn table(values: &[&str], times: usize, last: &str) -> String {
    let rows = values.repeat(times).into_iter().chain([last]).enumerate();
    rows.fold("id,v".to_owned(), |all, (id, value)| format!("{all}\n{id},{value}"))
}

#[test]
fn a_last_value_that_falls_short_of_its_column_is_a_faulty_row() {
    type Values<'a> = &'a [&'a str];
    let program = program();
    let cases: [(Values, usize, Values, Values); 8] = [
        (&["150.00", "7.25"], 10, &["19.9", "19.", "19"], &["19.90", "0", "80"]),
        (&["150.00", "7.25"], 1, &["19."], &["19.9", "19", ""]),
        (&["429501.251", "429600.5"], 1, &["42950", "4", "429501."], &["429501", "429501.2", "800"]),
        (&["23.12345", "23.5432101", "23.11111"], 7, &["23.123", "2"], &["23.1234", "9.12345"]),
        (&["19.99", "5.49", "3.25"], 9, &[""], &["10", "7.5"]),
        (&["2024-01-15", "2024-02-01"], 10, &["2024-01-1", "2024"], &["2024-03-03", "unknown"]),
        (&["Done", "Open", "Opened"], 9, &["Do", "Opene"], &["Open", "New", "\"Do\""]),
        (&["100", "101"], 1, &[], &["10"]),
    ];
    for (values, times, cut, whole) in cases {
        for last in cut {
            write(&program, "in.csv", &table(values, times, last));
            program.run("convert in.csv -").fails(1, &["cut short", &format!("line {}", values.len() * times + 2)]);
        }
        let ended = cut.first().map(|last| format!("{last}\n"));
        for last in whole.iter().copied().chain(ended.as_deref()) {
            write(&program, "in.csv", &table(values, times, last));
            assert_eq!(program.run("convert in.csv -").succeeds(), program.read("in.csv").replace('"', ""));
        }
    }
}

#[test]
fn a_whole_file_that_seems_cut_passes_with_a_warning_on_request() {
    let program = program();
    write(&program, "in.csv", &table(&["2024-01-15"], 20, ""));
    program.run("convert in.csv out.csv").fails(1, &["cut short", "`warn` writes the row"]);
    let printed = program.shell("$DATUMSYNC convert in.csv out.csv --on-error warn 2>&1").succeeds();
    assert!(printed.contains("warning") && printed.contains("line 22"), "{printed}");
    assert_eq!(program.read("out.csv"), program.read("in.csv"));
}

#[test]
fn a_cut_coordinate_is_not_transformed() {
    let program = program();
    let flags = "--from EPSG:4547 --to EPSG:4526";
    write(&program, "in.csv", "name,X,Y\nA,2558345.625,429501.25\nB,2558350.125,42950");
    program.run(&format!("convert in.csv - --east Y --north X {flags}")).fails(1, &["line 3", "cut short"]);
    write(&program, "in.csv", "name,X,Y\nA,2558345.625,429501.25\nB,,");
    program.run(&format!("convert in.csv - --east Y --north X {flags}")).succeeds();
    write(&program, "in.dat", "A,,429501.250,2558345.625,10.000\nB,,429502.250,25583");
    program.run(&format!("convert in.dat - {flags}")).fails(1, &["line 2", "cut short"]);
}

#[test]
fn a_cut_value_does_not_overwrite_the_whole_one() {
    let typed = format!("{KEYED}\ntypes = {{ id = 'integer', v = 'real' }}\nrename = {{ v = 'w' }}");
    let marked = format!("{KEYED}\nwatermark = 'id'");
    for (source, table, target) in [
        ("'in.csv'", KEYED, "'out.csv'"),
        ("'in.csv'", &typed, "'out.gpkg'\nmode = 'upsert'"),
        ("'in.csv'\ncapture = 'full'", KEYED, "'out.csv'"),
        ("'in.csv'\ncapture = 'watermark'", &marked, "'out.csv'"),
    ] {
        let program = program();
        pipeline(&program, source, table, target);
        write(&program, "in.csv", "id,v\n1,7\n2,150\n3,12.75");
        sync(&program);
        for cut in ["id,v\n1,7\n2,150\n3,12.7", "id,v\n1,7\n2,150\n3,", "id,v\n0,1\n1,8\n2,15"] {
            write(&program, "in.csv", cut);
            for command in ["check", "sync"] {
                program.run(&format!("{command} p.toml")).fails(1, &["cut short", "--allow-mass-change"]);
            }
        }
        write(&program, "in.csv", "id,v\n1,7\n2,150\n3,12.75");
        program.run("verify p.toml").succeeds();
        write(&program, "in.csv", "id,v\n1,7\n2,150\n3,95");
        sync(&program);
        write(&program, "in.csv", "id,v\n1,7\n2,150\n3,9");
        program.run("sync p.toml --allow-mass-change").succeeds();
        program.run("verify p.toml").succeeds();
    }
}

#[test]
fn the_start_of_the_last_version_is_no_news_for_a_feed_or_a_keyless_table() {
    for table in [KEYED, ""] {
        let program = program();
        pipeline(&program, "'in.csv'", table, "'feed'\nmode = 'feed'");
        write(&program, "in.csv", "id,v\n1,red\n2,green\n3,blue");
        sync(&program);
        for cut in ["id,v\n1,red\n2,green\n3,bl", "id,v\n1,red\n2,gr"] {
            write(&program, "in.csv", cut);
            program.run("sync p.toml").fails(1, &["cut short", "shorter"]);
        }
        assert_eq!(listing(&program, "feed/in").len(), 1);
        write(&program, "in.csv", "id,v\n1,red\n2,green");
        assert_eq!(sync(&program), [0, 0, 1]);
    }
}

#[test]
fn other_edits_do_not_hide_a_cut_from_a_feed() {
    let program = program();
    pipeline(&program, "'in.csv'", KEYED, "'feed'\nmode = 'feed'");
    write(&program, "in.csv", "id,v\n1,red\n2,green\n3,white\n44,blue");
    sync(&program);
    for cut in ["id,v\n1,dark crimson\n2,green\n3,white\n44,bl", "id,v\n1,pink\n2,green\n3,whit"] {
        write(&program, "in.csv", cut);
        program.run("sync p.toml").fails(1, &["cut short", "shorter"]);
    }
    for (whole, changes) in [
        ("id,v\n1,pink\n3,white\n44,grey", [0, 2, 1]),
        ("id,v\n1,a\n3,b\n44,c", [0, 3, 0]),
        ("id,v\n1,a\n3,b\n44,c\n55,", [1, 0, 0]),
    ] {
        write(&program, "in.csv", whole);
        assert_eq!(sync(&program), changes);
    }
}

#[test]
fn a_cut_value_that_got_through_is_replaced_by_the_whole_one() {
    for (target, file) in [
        ("'out.csv'", "out.csv"),
        ("'out.csv'\nmode = 'upsert'", "out.csv"),
        ("'new'\nmode = 'feed'", "new/in/0000000002.jsonl"),
    ] {
        let program = program();
        let table = format!("{KEYED}\nwatermark = 'id'\noverlap = 0");
        pipeline(&program, "'in.csv'\ncapture = 'watermark'", &table, target);
        for text in ["id,v\n9,red\n1,gr", "id,v\n9,red\n1,green\n"] {
            write(&program, "in.csv", text);
            sync(&program);
        }
        assert!(program.read(file).contains("green"), "{target}");
    }
}
