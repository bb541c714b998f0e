//! Ordinary edits arrive.

use std::sync::atomic::{AtomicBool, Ordering};

use serde_json::json;

use crate::{Cell, History, Pairing, Rig, counts, figures};

pub fn random_histories_end_like_a_fresh_copy(pairing: Pairing) {
    for seed in 0..2 {
        let rig = Rig::synced(pairing, 40);
        let mut history = History::new(seed);
        for round in 0..12 {
            (0..=round % 3).for_each(|_| history.edit(&rig));
            rig.run("sync --allow-mass-change").succeeds();
            rig.assert_exact(rig.target.as_ref());
        }
        rig.run("verify").succeeds();
        let fresh = rig.another_target("fresh");
        rig.program.run_with(&["convert", &rig.source.url(), &fresh.url(), "--config", "p.toml"]).succeeds();
        assert!(rig.contents(fresh.as_ref()) == rig.contents(rig.target.as_ref()), "seed {seed}: bits differ");
    }
}

pub fn unique_values_pass_along_a_chain_in_any_order(pairing: Pairing) {
    let rig = Rig::synced(pairing, 30);
    let mut shuffled: Vec<usize> = (1..=30).collect();
    fastrand::Rng::with_seed(1).shuffle(&mut shuffled);
    for (round, chain) in [vec![3, 2, 1], vec![1, 2, 3], shuffled].iter().enumerate() {
        let codes = |id: usize| format!("'R{round}-{id}'");
        let set = |id: usize, code: String| format!("UPDATE parcels SET code = {code} WHERE id = {id}");
        let start: Vec<String> = chain.iter().map(|&id| set(id, codes(id))).collect();
        // The first takes a new code, and each of the others that of the one before.
        let former = [0].iter().chain(chain);
        let passing: Vec<String> = chain.iter().zip(former).map(|(&id, &former)| set(id, codes(former))).collect();
        // Captures that keep the order of edits get that of the keys.
        let touching: Vec<String> =
            (1..=30).map(|id| format!("UPDATE parcels SET area = {round} WHERE id = {id}")).collect();
        for edits in [start, [touching, passing].concat()] {
            rig.source.execute(&edits.join(";"));
            rig.sync();
            rig.assert_exact(rig.target.as_ref());
        }
    }
}

pub fn only_the_changes_are_listed_and_written(pairing: Pairing) {
    let rig = Rig::new(pairing, 30);
    assert_eq!(counts(&rig.sync(), "parcels"), [30, 0, 0, 0]);
    assert_eq!(counts(&rig.sync(), "parcels"), [0; 4]);
    rig.source.execute(&format!(
        "UPDATE parcels SET geom = {} WHERE id = 1; DELETE FROM parcels WHERE id = 2; {};
         UPDATE owners SET name = '' WHERE name IS NULL;
         DELETE FROM marks WHERE label = 'a'; INSERT INTO marks VALUES ('a', {mark}), ('a', {mark})",
        rig.square(10.101),
        rig.insert_parcel(31),
        mark = rig.point(1.0),
    ));
    for _ in 0..2 {
        let changes = rig.run("changes --json").json(0);
        let listed: Vec<_> =
            changes.as_array().unwrap().iter().map(|c| json!([c["table"], c["key"], c["op"]])).collect();
        let parcels = [(1, "U"), (2, "D"), (31, "I")].map(|(id, op)| json!(["parcels", {"id": id}, op]));
        let owner = json!(["owners", {"district": "越秀", "num": 2}, "U"]);
        assert!(listed.len() == 5 && parcels.iter().chain([&owner]).all(|change| listed.contains(change)), "{changes}");
    }
    assert_eq!(rig.run("status --json").json(0)["pending"], 5);
    let verification = rig.run("verify --json").json(0);
    assert_eq!(figures(&verification, "parcels", ["missing", "extra", "different", "pending"]), [0, 0, 0, 3]);
    let report = rig.sync();
    assert_eq!(
        ["parcels", "owners", "marks"].map(|table| counts(&report, table)),
        [[1, 1, 1, 0], [0, 1, 0, 0], [0, 0, 1, 0]]
    );
    assert_eq!(rig.run("changes --json").json(0), json!([]));
}

pub fn upsert_never_deletes(pairing: Pairing) {
    let mut rig = Rig::new(pairing, 30);
    rig.configure("mode = 'upsert'", "");
    rig.sync();
    rig.source.execute(&format!(
        "DELETE FROM parcels WHERE id > 1; UPDATE parcels SET note = 'new'; {}; DELETE FROM marks",
        rig.insert_parcel(31)
    ));
    assert_eq!(counts(&rig.run("sync --json").json(0), "parcels"), [1, 1, 0, 0]);
    rig.source.execute("INSERT INTO marks VALUES ('b', NULL)");
    for command in ["sync", "sync --recopy", "verify"] {
        rig.run(command).succeeds();
        assert_eq!(rig.contents(rig.target.as_ref()).iter().map(Vec::len).collect::<Vec<_>>(), [31, 3, 4]);
    }
    rig.set_shift(5.0);
    rig.assert_stops("sync --recopy", 1, &["only the target has", "--allow-mass-change"]);
    rig.run("sync --recopy --allow-mass-change").succeeds();
    rig.assert_exact(rig.target.as_ref());
}

pub fn a_new_column_is_carried_over_and_a_dropped_one_stops(pairing: Pairing) {
    let rig = Rig::synced(pairing, 3);
    rig.source.execute("ALTER TABLE parcels ADD COLUMN zoning TEXT DEFAULT 'R'; DELETE FROM parcels WHERE id = 3");
    rig.sync();
    assert_eq!(rig.target.rows("parcels", &["zoning"]), Some(vec![vec![Cell::Text("R".to_owned())]; 2]));
    rig.source.execute("ALTER TABLE parcels DROP COLUMN zoning; UPDATE parcels SET note = 'still editable'");
    rig.assert_stops("sync", 1, &["parcels", "zoning", "--recopy"]);
    rig.run("sync --recopy --table parcels").succeeds();
    rig.assert_exact(rig.target.as_ref());
}

pub fn upsert_keeps_a_dropped_column(pairing: Pairing) {
    let rig = Rig::new(pairing, 1);
    rig.source.execute("ALTER TABLE parcels ADD COLUMN zoning TEXT DEFAULT 'R'");
    rig.configure("mode = 'upsert'", "");
    rig.sync();
    rig.source.execute("ALTER TABLE parcels DROP COLUMN zoning; UPDATE parcels SET note = 'new'");
    rig.sync();
    let kept = ["new", "R"].map(|text| Cell::Text(text.to_owned())).to_vec();
    assert_eq!(rig.target.rows("parcels", &["note", "zoning"]), Some(vec![kept]));
    rig.source.execute(&rig.insert_parcel(2));
    assert_eq!(counts(&rig.sync(), "parcels"), [1, 0, 0, 0]);
    rig.run("verify").succeeds();
}

pub fn a_declared_key_matches_rows_exactly(pairing: Pairing) {
    let rig = Rig::new(pairing, 1);
    rig.source.create("codes", "code TEXT, note TEXT", None);
    rig.source.execute("INSERT INTO codes VALUES ('a', '1'), ('A', '2'), ('a ', '3'), ('b', '4')");
    rig.configure(
        "",
        "[[tables]]\nname = 'codes'\ntarget = 'codes_2000'\nkey = ['code']\n[[tables]]\nname = 'parcels'",
    );
    rig.run("deploy").succeeds();
    let sync_and_compare = || {
        rig.run("sync").succeeds();
        let [ours, theirs] = [(&rig.source, "codes"), (&rig.target, "codes_2000")].map(|(store, table)| {
            let mut rows = store.rows(table, &["code", "note"]).unwrap();
            rows.sort_by(|a, b| a.partial_cmp(b).unwrap());
            rows
        });
        assert_eq!(ours, theirs);
    };
    sync_and_compare();
    rig.source.execute("UPDATE codes SET code = 'B' WHERE code = 'b'; UPDATE codes SET note = '5' WHERE code = 'A'");
    sync_and_compare();
    for (code, words) in [("'a'", ["two rows", "\"a\""]), ("NULL", ["NULL", "\"code\""])] {
        rig.source.execute(&format!("INSERT INTO codes VALUES ({code}, 'odd')"));
        rig.run("sync").fails(1, &words);
        rig.source.execute("DELETE FROM codes WHERE note = 'odd'");
        sync_and_compare();
    }
}

pub fn a_watch_follows_writers_from_before_the_first_copy(pairing: Pairing) {
    let rig = Rig::new(pairing, 2000);
    let tables =
        ["parcels", "owners", "marks"].map(|name| format!("[[tables]]\nname = '{name}'\nmax_deleted = '100%'\n"));
    rig.configure("", &tables.concat());
    let is_done = AtomicBool::new(false);
    let mut watch = std::thread::scope(|scope| {
        scope.spawn(|| {
            let mut history = History::new(7);
            for _ in (0..3000).take_while(|_| !is_done.load(Ordering::Relaxed)) {
                history.edit(&rig);
                std::thread::sleep(std::time::Duration::from_millis(10));
            }
        });
        let mut watch = rig.program.start("sync --watch --json p.toml");
        watch.brings_about(|| rig.target.rows("owners", &["num"]).is_some());
        is_done.store(true, Ordering::Relaxed);
        watch
    });
    for id in [5000, 5001] {
        rig.source.execute(&rig.insert_parcel(id));
        watch.brings_about(|| rig.difference(rig.target.as_ref()).is_none());
    }
    assert!(counts(&watch.stop().json(0), "parcels")[0] > 1900);
    rig.assert_exact(rig.target.as_ref());
}

pub fn a_transaction_over_two_tables_arrives_whole(pairing: Pairing) {
    let rig = Rig::synced(pairing, 3);
    let stamp = |number: u32| format!("UPDATE parcels SET note = '{number}'; UPDATE owners SET name = '{number}'");
    rig.source.execute(&stamp(0));
    std::thread::scope(|scope| {
        let syncs = scope.spawn(|| {
            for _ in 0..4 {
                rig.run("sync").succeeds();
                let stamps = [("parcels", "note"), ("owners", "name")];
                let stamps = stamps.map(|(table, column)| rig.target.rows(table, &[column]).unwrap()).concat();
                assert!(stamps.len() == 6 && stamps.iter().all(|stamp| *stamp == stamps[0]), "{stamps:?}");
            }
        });
        for number in (1..).take_while(|_| !syncs.is_finished()) {
            rig.source.execute(&stamp(number));
            // Without a pause, a file's editor would keep its readers out.
            std::thread::sleep(std::time::Duration::from_millis(10));
        }
    });
    rig.sync();
}
