//! Capture by watermark, on a database.

use datumsync_testkit::{Rig, counts};

use crate::by;

fn log_of(rows: &str, settings: &str) -> Rig {
    let rig = Rig::new(by("diff"), 1);
    rig.source.create("log", "id {id}, stamp TEXT, note TEXT", None);
    rig.source.execute(&format!("INSERT INTO log (id, stamp) VALUES {rows}"));
    configure(&rig, settings);
    rig
}

fn configure(rig: &Rig, settings: &str) {
    rig.configure(
        "",
        &format!("[[tables]]\nname = 'parcels'\n[[tables]]\nname = 'log'\ncapture = 'watermark'\n{settings}"),
    );
}

#[track_caller]
fn sync_after(rig: &Rig, edit: &str) -> [u64; 4] {
    rig.source.execute(edit);
    counts(&rig.run("sync --json").json(0), "log")
}

#[test]
fn late_commits_ties_blanks_and_future_stamps_are_caught_and_the_rest_is_reconciled() {
    let rows = "(1, '2020-01-01 08:00'), (2, '2024-05-06T10:01:00Z'), (3, NULL), (4, '2099-01-01'), (5, '2020-01-01')";
    let rig = log_of(rows, "watermark = 'stamp'");
    let notes = rig.run("sync").succeeds();
    assert!(notes.contains("blank in 1 rows") && notes.contains("future in 1 rows"), "{notes}");
    assert_eq!(sync_after(&rig, "SELECT 1"), [0; 4]);
    let late = "INSERT INTO log (id, stamp) VALUES (6, '2024/5/6 9:00'), (7, '2024-05-06T18:01:00+08:00');
        UPDATE log SET note = 'same tick' WHERE id IN (2, 3)";
    assert_eq!(sync_after(&rig, late), [2, 2, 0, 0]);
    assert_eq!(
        sync_after(&rig, "UPDATE log SET note = 'unstamped' WHERE id = 1; DELETE FROM log WHERE id = 5"),
        [0; 4]
    );
    configure(&rig, "watermark = 'stamp'\nreconcile_every = '0s'");
    assert_eq!(sync_after(&rig, "SELECT 1"), [0, 1, 1, 0]);
    rig.run("verify").succeeds();
}

#[test]
fn numbers_in_text_are_compared_as_numbers_and_mixed_values_are_refused() {
    let rig = log_of("(1, '98'), (2, '99')", "watermark = 'stamp'\noverlap = 0");
    rig.run("sync").succeeds();
    assert_eq!(sync_after(&rig, "INSERT INTO log (id, stamp) VALUES (3, '100')"), [1, 0, 0, 0]);
    rig.source.execute("INSERT INTO log (id, stamp) VALUES (4, '2024-01-01')");
    rig.run("sync").fails(1, &["\"stamp\" mixes"]);
}

#[test]
fn an_id_is_reread_from_its_overlap_on() {
    let rig = log_of("(1, ''), (95, ''), (100, '')", "watermark = 'id'\noverlap = 10");
    rig.run("sync").succeeds();
    assert_eq!(sync_after(&rig, "INSERT INTO log (id) VALUES (50), (99), (101)"), [2, 0, 0, 0]);
    configure(&rig, "");
    rig.run("sync").fails(2, &["no `watermark`"]);
}
