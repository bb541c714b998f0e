//! A target among its DBA's constraints, grants and views.

use datumsync_testkit::{Database, counts};

use crate::pair::{PARCELS, Pair};

#[test]
fn a_recopy_into_another_crs_keeps_grants_views_indexes_and_references() {
    let pair = Pair::new("diff", PARCELS).synced();
    pair.target.ask(
        "CREATE VIEW near AS SELECT id, geom FROM parcels WHERE id < 4; CREATE VIEW nearer AS SELECT * FROM near WHERE id < 3;
         GRANT SELECT ON parcels, nearer TO PUBLIC; CREATE INDEX by_note ON parcels (lower(note));
         CREATE TABLE visits (parcel integer REFERENCES parcels ON DELETE CASCADE); INSERT INTO visits VALUES (1)",
    );
    let kept = "SELECT has_table_privilege('public', 'parcels', 'SELECT'), has_table_privilege('public', 'nearer', 'SELECT'),
        (SELECT count(*) FROM nearer), (SELECT count(*) FROM visits), (SELECT count(*) FROM pg_indexes WHERE tablename = 'parcels'),
        (SELECT count(*) FROM pg_constraint WHERE contype = 'f'), (SELECT max(ST_SRID(geom)) FROM nearer)";
    pair.run("sync --recopy").succeeds();
    assert_eq!(pair.target.ask(kept), "t|t|2|1|3|1|4547");
    pair.configure("[transform]\nto = 'EPSG:4490'");
    pair.run("sync --recopy").succeeds();
    assert_eq!(pair.target.ask(kept), "t|t|2|1|3|1|4490");
    pair.source.ask("DELETE FROM parcels WHERE id = 1");
    pair.run("sync --recopy").fails(1, &["foreign key"]);
    assert_eq!(pair.target.ask(kept), "t|t|2|1|3|1|4490");
}

#[test]
fn widened_columns_are_carried_over_and_another_type_stops() {
    let sql =
        "CREATE TABLE parcels (id smallint PRIMARY KEY, name varchar(2) NOT NULL, area numeric(4, 1), at timestamp(0),
            geom geometry(Point, 4547));
        INSERT INTO parcels VALUES (1, 'ab', 1.5, '2020-01-01', 'SRID=4547;POINT (1 2)')";
    let pair = Pair::new("diff", sql).synced();
    pair.target.ask("CREATE VIEW names AS SELECT name FROM parcels");
    pair.follow(
        "ALTER TABLE parcels ALTER id TYPE bigint, ALTER name TYPE varchar(9), ALTER area TYPE numeric(9, 3),
             ALTER geom TYPE geometry(MultiPointZ, 4547) USING ST_Force3D(ST_Multi(geom));
         INSERT INTO parcels VALUES (1e12, 'abcdefghi', 123456.789)",
    );
    pair.follow("ALTER TABLE parcels ALTER name DROP NOT NULL, ALTER at TYPE timestamp(3); INSERT INTO parcels (id, at) VALUES (2, now())");
    assert_eq!(pair.target.ask("SELECT count(*) FROM names"), "3");
    pair.source.ask("ALTER TABLE parcels ALTER area TYPE text");
    pair.run("sync").fails(1, &["\"area\"", "--recopy"]);
    pair.run("sync --recopy").succeeds();
    pair.assert_same("parcels");
}

#[test]
fn a_history_follows_the_types_of_its_values_and_rounds_none() {
    let pair = Pair::new("diff", PARCELS);
    pair.write("parcels.json", "", &pair.target.url(), "mode = 'upsert'\n[[tables]]\nname = 'parcels'\nkey = ['id']");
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

#[test]
fn an_adopted_table_keeps_its_definition_and_refuses_what_does_not_fit() {
    let pair = Pair::new(
        "trigger",
        &format!("{PARCELS}; ALTER TABLE parcels RENAME note TO \"Note\"; UPDATE parcels SET \"Note\" = id"),
    );
    pair.target.ask(
        "CREATE TABLE parcels (own serial PRIMARY KEY, id numeric(10), note varchar(4) UNIQUE CHECK (note <> 'bad'),
             geom geometry(Point, 4490), reviewer text NOT NULL DEFAULT 'none');
         INSERT INTO parcels (id, note, reviewer) VALUES (1, '2', '李四'), (2, '1', '王五'), (NULL, 'x', '')",
    );
    pair.configure("if_exists = 'adopt'\non_error = 'skip'");
    pair.run("deploy").succeeds();
    pair.run("sync").fails(1, &["\"geom\"", "UpdateGeometrySRID"]);
    pair.target.ask("SELECT UpdateGeometrySRID('parcels', 'geom', 4547)");
    assert_eq!(counts(&pair.sync(), "parcels"), [28, 2, 1, 0]);
    pair.source
        .ask("UPDATE parcels SET \"Note\" = (ARRAY['2', '1', 'bad', 'too long', '30', 'fine'])[id] WHERE id <= 6");
    assert_eq!(counts(&pair.run("sync --json").json(4), "parcels"), [0, 3, 0, 3]);
    let rows =
        "SELECT string_agg(concat_ws(' ', id, note, reviewer), ', ' ORDER BY id), min(own) FROM parcels WHERE id <= 6";
    assert_eq!(pair.target.ask(rows), "1 2 李四, 2 1 王五, 3 3 none, 4 4 none, 5 5 none, 6 fine none|1");
    let rejects = pair.run("rejects").exits(0);
    assert!(
        rejects.contains("parcels_note_check") && !rejects.contains("bad") && !rejects.contains("500"),
        "{rejects}"
    );
}

#[test]
fn foreign_keys_that_cascade_between_synced_tables_are_refused() {
    let tables = "CREATE TABLE a (id integer PRIMARY KEY); INSERT INTO a VALUES (1), (2);
        CREATE TABLE b (id integer PRIMARY KEY, a integer); INSERT INTO b VALUES (1, 1)";
    let pair = Pair::new("trigger", tables);
    pair.target.ask(&format!(
        "{tables}; ALTER TABLE b ADD own text; UPDATE b SET own = 'kept';
         CREATE TABLE visits (a integer REFERENCES a ON DELETE CASCADE)"
    ));
    let link = |action: &str| {
        let link = format!("ADD CONSTRAINT link FOREIGN KEY (a) REFERENCES a {action} DEFERRABLE");
        pair.target.ask(&format!("ALTER TABLE b DROP CONSTRAINT IF EXISTS link, {link}"));
    };
    pair.configure("if_exists = 'adopt'");
    pair.run("deploy").succeeds();
    for (edit, action, before, after) in [
        ("UPDATE b SET a = 2; DELETE FROM a WHERE id = 1", "ON DELETE CASCADE", "1|1|kept", "1|2|kept"),
        ("UPDATE a SET id = 3; UPDATE b SET a = 3", "ON DELETE SET NULL", "1|2|kept", "1|3|kept"),
    ] {
        link(action);
        pair.source.ask(edit);
        pair.run("sync --allow-mass-change").fails(1, &["\"link\"", "NO ACTION"]);
        assert_eq!(pair.target.ask("TABLE b"), before);
        link("ON UPDATE CASCADE");
        pair.run("sync --allow-mass-change").succeeds();
        assert_eq!(pair.target.ask("TABLE b"), after);
    }
}

#[test]
fn a_table_with_a_repeated_key_is_not_adopted() {
    let pair = Pair::new("diff", "CREATE TABLE parcels (id integer PRIMARY KEY); INSERT INTO parcels VALUES (1)");
    pair.configure("if_exists = 'adopt'");
    for rest in [
        "; CREATE INDEX ON parcels (id)",
        "; CREATE UNIQUE INDEX ON parcels (id, own)",
        "PARTITION BY HASH (own); CREATE TABLE part PARTITION OF parcels FOR VALUES WITH (MODULUS 1, REMAINDER 0)",
    ] {
        pair.target.ask(&format!(
            "DROP TABLE IF EXISTS parcels; CREATE TABLE parcels (id integer, own serial) {rest};
             INSERT INTO parcels VALUES (1), (1)"
        ));
        pair.run("sync").fails(1, &["two rows have the same key"]);
    }
    pair.target.ask("DELETE FROM parcels WHERE own = 2");
    pair.sync();
}

#[test]
fn a_generated_column_is_adopted_only_if_the_source_does_not_fill_it() {
    let pair = Pair::new(
        "diff",
        "CREATE TABLE parcels (id integer PRIMARY KEY, area integer); INSERT INTO parcels VALUES (1, 7)",
    );
    pair.target.ask("CREATE TABLE parcels (id integer PRIMARY KEY, area integer GENERATED ALWAYS AS (2 * id) STORED)");
    pair.configure("if_exists = 'adopt'");
    pair.run("sync").fails(1, &["\"area\" is generated", "DROP EXPRESSION"]);
    pair.configure("if_exists = 'adopt'\n[[tables]]\nname = 'parcels'\ndrop = ['area']");
    pair.sync();
    assert_eq!(pair.target.ask("TABLE parcels"), "1|2");
}

#[test]
fn a_view_that_is_made_anew_has_the_same_readers_and_comments() {
    let pair = Pair::new("diff", "CREATE TABLE parcels (id integer PRIMARY KEY, name varchar(2))").synced();
    pair.target.ask(
        "CREATE ROLE invited; CREATE ROLE uninvited; CREATE VIEW names AS SELECT name FROM parcels;
         CREATE VIEW private AS TABLE names; GRANT SELECT ON names TO invited; COMMENT ON COLUMN names.name IS 'it''s';
         ALTER DEFAULT PRIVILEGES GRANT SELECT ON TABLES TO uninvited, PUBLIC",
    );
    let views = "SELECT relname, coalesce(relacl, acldefault('r', relowner)), col_description(oid, 1)
                 FROM pg_class WHERE relname IN ('names', 'private') ORDER BY 1";
    let before = pair.target.ask(views);
    pair.follow("ALTER TABLE parcels ALTER name TYPE varchar(9); INSERT INTO parcels VALUES (1, 'abcdefghi')");
    assert_eq!(pair.target.ask(views), before);
}

#[test]
fn a_recopy_with_a_new_column_in_the_middle_keeps_what_is_on_the_later_ones() {
    let pair = Pair::new("diff", "CREATE TABLE parcels (id integer PRIMARY KEY, note text)").synced();
    pair.target.ask(
        "CREATE INDEX by_note ON parcels (note); ALTER TABLE parcels ADD CONSTRAINT filled CHECK (note <> '');
         GRANT SELECT (note) ON parcels TO PUBLIC",
    );
    pair.source.ask(
        "DROP TABLE parcels; CREATE TABLE parcels (id integer PRIMARY KEY, grade integer, note text);
         INSERT INTO parcels VALUES (1, 5, 'a')",
    );
    pair.run("sync --recopy").succeeds();
    let kept =
        "SELECT id, grade, note, to_regclass('by_note'), has_column_privilege('public', 'parcels', 'note', 'SELECT'),
        (SELECT count(*) FROM pg_constraint WHERE conname = 'filled') FROM parcels";
    assert_eq!(pair.target.ask(kept), "1|5|a|by_note|t|1");
    pair.run("verify").succeeds();
}

#[test]
fn a_row_that_the_server_refuses_in_a_full_copy_costs_only_itself() {
    let sql = "CREATE TABLE parcels AS SELECT n AS id, repeat('x', 500) AS note FROM generate_series(1, 9000) n";
    let pair = Pair::new("diff", sql);
    pair.target.ask("CREATE TABLE parcels (id integer CHECK (id % 4000 <> 0), note text)");
    pair.configure("if_exists = 'replace'\non_error = 'skip'\n[[tables]]\nname = 'parcels'\nkey = ['id']");
    assert_eq!(counts(&pair.run("sync --json").json(4), "parcels"), [8998, 0, 0, 2]);
    let rejects = pair.run("rejects --json").json(0);
    assert_eq!([0, 1].map(|index| rejects[index]["key"]["id"].as_i64()), [Some(4000), Some(8000)]);
}

#[test]
fn a_newer_state_is_refused() {
    let pair = Pair::new("diff", PARCELS).synced();
    pair.target.ask("COMMENT ON TABLE datumsync.state_public IS 'datumsync state, format 2'");
    pair.run("sync").fails(1, &["newer", "upgrade"]);
}

#[test]
fn a_copy_can_live_beside_its_source() {
    let mut pair = Pair::new("log", PARCELS);
    pair.target = pair.source.clone();
    pair.configure("schema = 'copy'");
    let pair = pair.synced();
    pair.source.ask("DELETE FROM parcels WHERE id > 1");
    pair.sync();
    pair.run("undeploy").succeeds();
    assert_eq!(pair.source.ask("SELECT count(*) FROM copy.parcels"), "1");
}
