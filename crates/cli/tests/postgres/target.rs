//! A target among its DBA's constraints, grants and views.

use datumsync_testkit::counts;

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
