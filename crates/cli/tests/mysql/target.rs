//! Replacing and adopting tables, where DDL commits by itself.

use datumsync_mysql_server::Flavour;
use datumsync_testkit::{Database, counts, eventually};

use crate::pair::{PARCELS, Pair, dump, on_both};

on_both! {
    a_recopy_keeps_grants_views_and_indexes
    a_swap_that_was_cut_off_is_finished_by_the_next_run
    a_failed_copy_and_a_conversion_leave_nothing_of_ours
    rows_swap_unique_values_and_keep_their_other_columns
    an_adopted_table_never_merges_keys_or_bends_text
    a_table_without_transactions_or_with_a_trigger_is_not_overwritten
    a_column_widens_with_the_sources
    a_history_follows_the_types_of_its_values_and_rounds_none
    a_geometry_is_indexed_while_every_row_has_one
    gdal_reads_our_tables_without_a_warning_and_hides_them_from_a_reader_of_single_tables
}

fn a_recopy_keeps_grants_views_and_indexes(flavour: Flavour) {
    let pair = Pair::new(flavour, "full", PARCELS).synced();
    let user = format!("{}_viewer", pair.target.name);
    pair.target.ask(&format!(
        "CREATE USER {user}; GRANT SELECT ON parcels TO {user}; CREATE VIEW total AS SELECT COUNT(*) FROM parcels; CREATE INDEX by_note ON parcels (note(9))"
    ));
    let fittings = || pair.target.ask(&format!("SHOW GRANTS FOR {user}; SHOW CREATE TABLE parcels; SHOW TABLES"));
    let before = fittings();
    pair.follow("DELETE FROM parcels WHERE id = 1");
    assert_eq!((fittings(), pair.target.ask("SELECT * FROM total")), (before, "29".to_owned()));
}

fn a_swap_that_was_cut_off_is_finished_by_the_next_run(flavour: Flavour) {
    let pair =
        Pair::new(flavour, "trigger", &format!("{PARCELS}; CREATE TABLE deeds AS SELECT * FROM parcels")).synced();
    let old = dump(&pair.target, "parcels");
    pair.source.ask("UPDATE parcels SET note = 'new'; UPDATE deeds SET note = 'new'");
    // A reader keeps the rename waiting, after the window has committed.
    let reader = pair.target.session("BEGIN; SELECT COUNT(*) FROM parcels");
    let recopy = pair.program.start("sync --recopy p.toml");
    let waiting = "SELECT id FROM information_schema.processlist
        WHERE db = DATABASE() AND info LIKE 'RENAME%' AND state LIKE '%lock'";
    let mut id = String::new();
    // MySQL fails to list its sessions while one of them runs a statement that holds binary data.
    eventually(|| {
        id = pair.target.client(waiting).stdout;
        !id.is_empty()
    });
    pair.target.ask(&format!("KILL {id}"));
    recopy.wait().exits(1);
    drop(reader);
    assert_eq!(dump(&pair.target, "parcels"), old);
    pair.run("verify").succeeds();
    assert_eq!(counts(&pair.follow("DELETE FROM parcels WHERE id = 1"), "parcels"), [0, 0, 1, 0]);
    assert_eq!(pair.target.ask("SHOW TABLES; SELECT DISTINCT note FROM deeds"), "datumsync_state\ndeeds\nparcels\nnew");
}

fn a_failed_copy_and_a_conversion_leave_nothing_of_ours(flavour: Flavour) {
    let pair = Pair::new(flavour, "diff", &format!("{PARCELS}; CREATE TABLE twins AS SELECT 1 AS id FROM parcels"));
    pair.configure("[[tables]]\nname = 'parcels'\n[[tables]]\nname = 'twins'\nkey = ['id']");
    pair.run("sync").fails(1, &["twins", "two rows"]);
    assert_eq!(pair.target.ask("SHOW TABLES"), "");
    // As a killed run leaves it.
    pair.target.ask("CREATE TABLE datumsync_n_0123456789abcdef (id int)");
    pair.program.run_with(&["convert", &pair.source.url(), &pair.target.url()]).succeeds();
    assert_eq!(pair.target.ask("SHOW TABLES"), "parcels\ntwins");
}

fn rows_swap_unique_values_and_keep_their_other_columns(flavour: Flavour) {
    let pair = Pair::new(flavour, "trigger", &format!("{PARCELS}; UPDATE parcels SET note = id"));
    pair.target
        .ask("CREATE TABLE parcels (id int PRIMARY KEY, note varchar(200) UNIQUE, reviewed datetime, mark point)");
    pair.configure("if_exists = 'adopt'\non_error = 'skip'");
    let pair = pair.synced();
    pair.target.ask(
        "UPDATE parcels SET reviewed = '2024-01-01' + INTERVAL id DAY, mark = ST_GeomFromText('POINT(1 2)', 4547)",
    );
    pair.source
        .ask("UPDATE parcels SET note = CASE id WHEN 1 THEN 2 WHEN 2 THEN 3 WHEN 3 THEN 1 ELSE 30 END WHERE id <= 4");
    assert_eq!(counts(&pair.run("sync --json").json(4), "parcels"), [0, 3, 0, 1]);
    let rows = pair.target.ask("SELECT note, DAY(reviewed), ST_SRID(mark) FROM parcels WHERE id <= 4 ORDER BY id");
    assert_eq!(rows, "2|2|4547\n3|3|4547\n1|4|4547\n4|5|4547");
}

/// The server is not strict, and would store each of the faulty texts changed.
fn an_adopted_table_never_merges_keys_or_bends_text(flavour: Flavour) {
    let sql = "CREATE TABLE parcels (code varchar(9), note text);
        INSERT INTO parcels VALUES ('a', '1'), ('A', '2'), ('a ', '3'), ('long', 'too long'), ('padded', 'abc  '), ('rare', '𠮷')";
    let pair = Pair::new(flavour, "diff", sql);
    pair.target.ask("CREATE TABLE parcels (code varchar(9), note varchar(3)) CHARSET gbk");
    pair.configure("if_exists = 'adopt'\non_error = 'skip'\n[[tables]]\nname = 'parcels'\nkey = ['code']");
    assert_eq!(counts(&pair.run("sync --json").json(4), "parcels"), [3, 0, 0, 3]);
    let reasons = pair.run("rejects").succeeds();
    assert!(
        reasons.matches("too long for").count() == 2 && reasons.contains("cannot store") && !reasons.contains("F0"),
        "{reasons}"
    );
    let report = pair
        .follow("DELETE FROM parcels WHERE note NOT IN ('2', '3'); UPDATE parcels SET note = '地' WHERE note = '2'");
    assert_eq!(counts(&report, "parcels"), [0, 1, 1, 0]);
}

fn a_table_without_transactions_or_with_a_trigger_is_not_overwritten(flavour: Flavour) {
    let pair = Pair::new(flavour, "diff", PARCELS);
    pair.target.ask("CREATE TABLE parcels (id int PRIMARY KEY, note text) ENGINE = MyISAM; CREATE TRIGGER audit AFTER INSERT ON parcels FOR EACH ROW SET @seen = 1");
    pair.configure("if_exists = 'replace'");
    pair.run("sync").fails(1, &["audit", "adopt"]);
    pair.configure("if_exists = 'adopt'");
    pair.run("sync").fails(1, &["ENGINE = InnoDB;"]);
    pair.target.ask("ALTER TABLE parcels ENGINE = InnoDB");
    pair.follow("DO 0");
    pair.target.execute("UPDATE datumsync_state SET content = CONCAT(x'63', SUBSTRING(content, 2))");
    pair.run("sync").fails(1, &["newer datumsync"]);
}

fn a_column_widens_with_the_sources(flavour: Flavour) {
    let sql = "CREATE TABLE parcels (id tinyint PRIMARY KEY, kind enum('a'), area decimal(4,1), geom point NOT NULL); INSERT INTO parcels VALUES (1, 'a', 1.5, Point(1, 2))";
    let pair = Pair::new(flavour, "diff", sql).synced();
    assert!(pair.target.ask("SHOW CREATE TABLE parcels").contains("SPATIAL KEY"));
    pair.follow("ALTER TABLE parcels MODIFY id smallint, MODIFY kind enum('a', 'b'), MODIFY geom point NULL; INSERT INTO parcels VALUES (300, 'b', 1, NULL)");
    pair.follow("ALTER TABLE parcels MODIFY area decimal(9,3); UPDATE parcels SET area = 123456.789");
}

fn a_history_follows_the_types_of_its_values_and_rounds_none(flavour: Flavour) {
    let pair = Pair::new(flavour, "diff", PARCELS);
    pair.connect_as("parcels.json", "", "mode = 'upsert'\n[[tables]]\nname = 'parcels'\nkey = ['id']");
    for day in [
        r#"[{"id": 1, "area": null}]"#,
        r#"[{"id": 2, "area": 10}]"#,
        r#"[{"id": 3, "area": 9.5, "n": 9007199254740993}]"#,
    ] {
        pair.program.write("parcels.json", day);
        pair.run("check").succeeds();
        pair.sync();
    }
    assert_eq!(pair.target.ask("SELECT min(area) FROM parcels"), "9.5");
    pair.program.write("parcels.json", r#"[{"id": 4, "n": 0.5}]"#);
    pair.run("sync").fails(1, &["\"n\" has another type"]);
    assert_eq!(pair.target.ask("SELECT max(n) FROM parcels"), "9007199254740993");
}

fn a_geometry_is_indexed_while_every_row_has_one(flavour: Flavour) {
    let pair = Pair::new(flavour, "diff", PARCELS);
    // Several batches, of which only the last will lack a geometry.
    pair.source.ask(&format!(
        "ALTER TABLE parcels MODIFY note longtext, ADD geom point {}; CREATE TABLE deeds AS SELECT id FROM parcels;
         UPDATE parcels SET note = REPEAT('x', 60000), geom = ST_GeomFromText('POINT(1 2)', 4547)",
        pair.source.srid(4547)
    ));
    let is_indexed = || pair.target.ask("SHOW CREATE TABLE parcels").contains("SPATIAL KEY");
    pair.follow("DO 0");
    assert!(is_indexed());
    pair.source.ask(
        "UPDATE parcels SET note = REPEAT('y', 60000), geom = IF(id < 30, geom, NULL); INSERT INTO deeds VALUES (99)",
    );
    let ran = pair.run("sync --json");
    assert!(ran.stderr.contains("without its spatial index"), "{}", ran.stderr);
    let report = ran.json(0);
    assert_eq!([counts(&report, "parcels"), counts(&report, "deeds")], [[0, 30, 0, 0], [1, 0, 0, 0]]);
    for command in ["verify", "sync --recopy"] {
        pair.run(command).succeeds();
        pair.assert_same("parcels");
        assert!(!is_indexed());
    }
    pair.configure("on_error = 'skip'\n[[tables]]\nname = 'parcels'\nrequired = ['geom']");
    pair.run("sync --recopy").exits(4);
    assert!(is_indexed());
}

fn gdal_reads_our_tables_without_a_warning_and_hides_them_from_a_reader_of_single_tables(flavour: Flavour) {
    let pair = Pair::new(flavour, "trigger", PARCELS).synced();
    for database in [&pair.source, &pair.target] {
        let (name, port) = (&database.name, database.server.port);
        database.ask(&format!("CREATE USER {name}_map; GRANT SELECT ON parcels TO {name}_map"));
        let layers = |user: &str| {
            let ran =
                pair.program.shell(&format!("ogrinfo -ro -q MYSQL:{name},host=127.0.0.1,port={port},user={user}"));
            assert_eq!(ran.stderr, "");
            ran.succeeds()
        };
        assert!(layers("root").contains("parcels"));
        assert_eq!(layers(&format!("{name}_map")).trim(), "1: parcels (None)");
    }
}
