//! Servers that are set up otherwise, lose their log, crash, or come back from a backup. Starting one takes seconds,
//! so each is put through all of it.

use std::sync::Arc;

use datumsync_mysql_server::{Flavour, Server};
use datumsync_testkit::{counts, eventually};

use crate::access::tls_is_verified_as_far_as_asked;
use crate::log::only_committed_xa_transactions_arrive;
use crate::pair::{PARCELS, Pair, RECORDED, dump, on_both};

on_both! { a_server_of_its_own_goes_through_every_mishap }

fn a_server_of_its_own_goes_through_every_mishap(flavour: Flavour) {
    let server = Server::new(flavour);
    only_committed_xa_transactions_arrive(&server);
    crate::log::a_session_that_logs_statements_is_followed(&server);
    many_changes_scan_no_table(&server);
    let pairs = RECORDED.map(|capture| Pair::between(&server, &Server::shared(flavour), capture, PARCELS).synced());
    let [_, by_log] = &pairs;
    a_wrong_setting_is_named_and_loses_nothing(by_log);
    compressed_and_unsummed_events_are_read(by_log);
    if flavour == Flavour::MySql {
        turning_gtids_on_loses_nothing(by_log);
    }
    a_purged_or_reset_log_stops_the_sync(by_log);
    a_watch_outlasts_a_crash(&server, &pairs);
    a_source_restored_from_a_backup_must_copy_afresh(&server, &pairs);
    tls_is_verified_as_far_as_asked(&server, by_log);
}

fn many_changes_scan_no_table(server: &Arc<Server>) {
    let sql = format!(
        "{PARCELS}; INSERT INTO parcels SELECT a.id * 10000 + b.id * 100 + c.id, 'old' FROM parcels a, parcels b, parcels c"
    );
    let pair = Pair::between(server, server, "log", &sql).synced();
    pair.source.ask("UPDATE parcels SET note = 'new' WHERE id % 3 = 0; DELETE FROM parcels WHERE id % 3 = 1");
    let scanned = || -> u64 {
        pair.source.ask("SHOW GLOBAL STATUS LIKE 'Handler_read_rnd_next'").split('|').nth(1).unwrap().parse().unwrap()
    };
    // Their keys need a temporary file.
    pair.program.shell("TMPDIR=absent $DATUMSYNC sync p.toml").fails(1, &["temporary file", "TMPDIR"]);
    let before = scanned();
    assert_eq!(counts(&pair.sync(), "parcels"), [0, 9010, 9010, 0]);
    assert!(scanned() - before < 9000);
    pair.assert_same("parcels");
}

fn a_wrong_setting_is_named_and_loses_nothing(pair: &Pair) {
    pair.source.ask("SET GLOBAL binlog_format = MIXED");
    pair.source.ask("UPDATE parcels SET note = 'as a statement' WHERE id = 1");
    for command in ["check", "deploy", "sync"] {
        pair.run(command).fails(1, &["binlog_format = 'ROW';"]);
    }
    assert_eq!(counts(&pair.follow("SET GLOBAL binlog_format = 'ROW'"), "parcels"), [0, 1, 0, 0]);
}

fn compressed_and_unsummed_events_are_read(pair: &Pair) {
    let settings = match pair.source.server.flavour {
        Flavour::MariaDb => ["log_bin_compress = 1, GLOBAL log_bin_compress_min_len = 10", "gtid_domain_id = 7"],
        Flavour::MySql => {
            ["binlog_transaction_compression = 1", "gtid_mode = ON_PERMISSIVE; SET GLOBAL gtid_mode = OFF_PERMISSIVE"]
        }
    };
    for (id, setting) in (2..).zip(settings.into_iter().chain(["binlog_checksum = NONE"])) {
        pair.source.ask(&format!("SET GLOBAL {setting}"));
        pair.source.ask(&format!("UPDATE parcels SET note = REPEAT('x', 200) WHERE id = {id}"));
        assert_eq!(pair.pending(), [format!("U {id}")], "{setting}");
        pair.follow("DO 0");
    }
    pair.follow("CREATE TABLE kept AS SELECT * FROM parcels WHERE id > 1; TRUNCATE parcels; INSERT INTO parcels SELECT * FROM kept; DROP TABLE kept");
}

/// It leaves them on, as the restart after the crash will: else the server would withhold what was logged last.
fn turning_gtids_on_loses_nothing(pair: &Pair) {
    pair.source.ask("UPDATE parcels SET note = 'without a GTID' WHERE id = 2");
    pair.source.ask("SET GLOBAL gtid_mode = ON_PERMISSIVE; SET GLOBAL gtid_mode = ON");
    pair.run("sync").fails(1, &["`gtid_mode` was changed", "ON_PERMISSIVE"]);
    assert_eq!(counts(&pair.follow("SET GLOBAL gtid_mode = ON_PERMISSIVE"), "parcels"), [0, 1, 0, 0]);
    pair.follow("SET GLOBAL gtid_mode = ON; UPDATE parcels SET note = 'with one' WHERE id = 2");
}

fn a_purged_or_reset_log_stops_the_sync(pair: &Pair) {
    let purge = || {
        let newest = pair.source.ask("SHOW BINARY LOGS").lines().last().unwrap().split('|').next().unwrap().to_owned();
        // MariaDB keeps a file until its transactions are flushed.
        eventually(|| {
            pair.source
                .ask(&format!("FLUSH ENGINE LOGS; PURGE BINARY LOGS TO '{newest}'; SHOW BINARY LOGS"))
                .starts_with(&newest)
        });
    };
    pair.follow("FLUSH BINARY LOGS");
    purge();
    pair.follow("DELETE FROM parcels WHERE id = 5");
    pair.source.ask("DELETE FROM parcels WHERE id = 6; FLUSH BINARY LOGS");
    purge();
    assert!(pair.run("status").stdout.contains("purged"));
    pair.assert_stops_until_recopied(&["purged", "binlog_expire_logs_seconds"]);
    // The second time, the new log has the old one's name and grows past the old position.
    let reset =
        if pair.source.server.flavour == Flavour::MySql { "RESET BINARY LOGS AND GTIDS;" } else { "RESET MASTER;" };
    for edits in [1, 100] {
        pair.source.ask(&(reset.to_owned() + &"UPDATE parcels SET note = RAND() WHERE id = 7;".repeat(edits)));
        pair.assert_stops_until_recopied(&["reset"]);
    }
}

fn a_watch_outlasts_a_crash(server: &Arc<Server>, pairs: &[Pair; 2]) {
    server.client("mysql", "SET GLOBAL innodb_flush_log_at_trx_commit = 1, GLOBAL sync_binlog = 1").succeeds();
    let mut watches = pairs.each_ref().map(|pair| pair.program.start("sync --watch p.toml"));
    let mut edit_and_await = |id: u32| {
        for (pair, watch) in pairs.iter().zip(&mut watches) {
            pair.source.ask(&format!("DELETE FROM parcels WHERE id = {id}"));
            watch.brings_about(|| dump(&pair.source, "parcels") == dump(&pair.target, "parcels"));
        }
    };
    edit_and_await(10);
    server.crash();
    pairs[0].run("status").fails(1, &["cannot connect", &server.port.to_string()]);
    server.start("");
    edit_and_await(11);
    for ran in watches.map(|watch| watch.stop()) {
        assert!(ran.stderr.contains("trying again"), "{}", ran.stderr);
        ran.succeeds();
    }
}

fn a_source_restored_from_a_backup_must_copy_afresh(server: &Arc<Server>, pairs: &[Pair; 2]) {
    let while_stopped = |script: &str| {
        server.stop();
        server.shell(script);
        server.start("");
    };
    while_stopped("cp -a data backup");
    pairs.iter().for_each(|pair| drop(pair.follow("DELETE FROM parcels WHERE id = 12")));
    while_stopped("rm -r data; mv backup data");
    for pair in pairs {
        pair.source.ask(&"UPDATE parcels SET note = RAND() WHERE id = 13;".repeat(100));
        pair.assert_stops_until_recopied(&["source was restored"]);
    }
}
