//! Capture by trigger, among the source's editors.

use datumsync_postgres_cluster::{Cluster, Postgres};
use datumsync_testkit::{Database, eventually};

use crate::pair::{PARCELS, Pair};

#[test]
fn disabled_triggers_stop_the_sync_and_a_spell_without_them_is_noticed() {
    let pair = Pair::new("trigger", PARCELS).synced();
    pair.follow(
        "ALTER TABLE parcels DISABLE TRIGGER datumsync_1_rows; UPDATE parcels SET note = 'unseen' WHERE id = 1;
         ALTER TABLE parcels ENABLE ALWAYS TRIGGER datumsync_1_rows",
    );
    pair.source.ask("ALTER TABLE parcels DISABLE TRIGGER ALL; UPDATE parcels SET note = 'unseen' WHERE id = 2");
    pair.assert_stops_until_recopied(&["parcels", "disabled"]);
}

#[test]
fn edits_go_on_whatever_happens_to_the_key() {
    let pair = Pair::new("trigger", PARCELS).synced();
    pair.follow("ALTER TABLE parcels ALTER id TYPE bigint; INSERT INTO parcels VALUES (9007199254740993)");
    pair.follow(
        "ALTER TABLE parcels RENAME id TO fid; DELETE FROM parcels WHERE fid = 1; ALTER TABLE parcels RENAME fid TO id",
    );
}

#[test]
fn consumed_changes_are_purged() {
    let pair = Pair::new("trigger", PARCELS).synced();
    pair.follow("UPDATE parcels SET note = 'new'");
    assert_eq!(pair.source.ask("SELECT count(*) FROM datumsync.changes_1"), "0");
}

#[test]
fn half_a_set_up_is_removed_and_a_newer_one_is_refused() {
    let pair = Pair::new("trigger", PARCELS).synced();
    pair.source.ask("COMMENT ON TABLE datumsync.feeds IS 'datumsync capture, format 2'");
    pair.run("sync").fails(1, &["newer", "upgrade"]);
    pair.source.ask("DROP TABLE datumsync.feeds CASCADE");
    pair.run("undeploy").succeeds();
    assert_eq!(
        pair.source.ask("SELECT to_regnamespace('datumsync'), count(*) FROM pg_trigger WHERE tgname ~ 'datumsync'"),
        "|0"
    );
}

#[test]
fn a_sleeping_watch_is_woken_rather_than_polling() {
    let pair = Pair::new("trigger", PARCELS).synced();
    let watch = pair.program.start("sync --watch p.toml");
    let sleeper = "SELECT query_start FROM pg_stat_activity JOIN pg_locks USING (pid)
                   WHERE locktype = 'advisory' AND datname = current_database() AND state = 'idle'";
    eventually(|| {
        let before = pair.source.ask(sleeper);
        std::thread::sleep(std::time::Duration::from_millis(400));
        !before.is_empty() && pair.source.ask(sleeper) == before
    });
    pair.source.ask("DELETE FROM parcels WHERE id = 1");
    eventually(|| pair.is_same("parcels"));
    watch.stop().succeeds();
}

#[test]
fn a_dump_loaded_into_another_cluster_must_copy_afresh() {
    let mut pair = Pair::new("trigger", PARCELS).synced();
    pair.source.ask("UPDATE parcels SET note = 'in the dump' WHERE id = 1");
    let dump = pair.source.cluster.shell(&format!("pg_dump {}", pair.source.name));
    pair.source = Postgres::without_postgis(&Cluster::new("max_prepared_transactions = 1"));
    pair.source.ask(&dump);
    pair.configure("");
    pair.source.execute("UPDATE parcels SET note = 'under a lower id' WHERE id = 2");
    pair.assert_stops_until_recopied(&["restored"]);
    assert_eq!(pair.source.ask("SELECT count(*) FROM datumsync.changes_1"), "0");

    let watch = pair.program.start("sync --watch p.toml");
    for id in 3..6 {
        pair.source
            .ask(&format!("BEGIN; DELETE FROM parcels WHERE id = {id}; PREPARE TRANSACTION 't'; COMMIT PREPARED 't'"));
        eventually(|| pair.is_same("parcels"));
    }
    watch.stop().succeeds();
}
