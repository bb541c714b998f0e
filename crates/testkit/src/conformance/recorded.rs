//! Publish, subscribe, consume: what holds where the source records its changes.

use crate::{Pairing, Rig, counts};

pub fn subscribers_consume_independently(pairing: Pairing) {
    let rig = Rig::synced(pairing, 30);
    let slow_target = rig.another_target("slow");
    rig.write_pipeline("slow", slow_target.as_ref(), "");
    rig.program.run("sync slow.toml").fails(1, &["deploy"]);
    for command in ["deploy slow.toml", "sync slow.toml"] {
        rig.program.run(command).succeeds();
    }
    for id in 1..=3 {
        rig.source.execute(&format!("UPDATE parcels SET note = 'new' WHERE id = {id}"));
        rig.run("deploy").succeeds();
        assert_eq!(counts(&rig.sync(), "parcels"), [0, 1, 0, 0]);
    }
    assert_eq!(rig.run("status --json").json(0)["subscribers"].as_array().unwrap().len(), 2);
    rig.run("undeploy").succeeds();
    rig.source.execute("DELETE FROM parcels WHERE id = 4");
    assert_eq!(counts(&rig.program.run("sync slow.toml --json").json(0), "parcels"), [0, 3, 1, 0]);
    rig.assert_exact(slow_target.as_ref());
    assert_eq!(rig.program.run("status slow.toml --json").json(0)["retained_changes"].as_u64().unwrap_or(0), 0);
}

pub fn a_dropped_subscriber_must_copy_afresh(pairing: Pairing) {
    let rig = Rig::synced(pairing, 30);
    rig.write_pipeline("other", rig.another_target("other").as_ref(), "");
    rig.program.run("deploy other.toml").succeeds();
    rig.program.run("undeploy other.toml --subscriber p").succeeds();
    rig.source.execute("DELETE FROM parcels WHERE id = 1");
    rig.assert_stops("sync", 1, &["deploy"]);
    rig.run("deploy").succeeds();
    rig.assert_stops("sync", 1, &["--recopy"]);
    assert!(rig.run("status --json").json(0)["problem"].is_string());
    rig.run("sync --recopy").succeeds();
    rig.assert_exact(rig.target.as_ref());
}

pub fn a_change_of_capture_loses_nothing(pairing: Pairing) {
    let mut rig = Rig::synced(pairing, 30);
    for (id, capture) in (1..).zip(["diff", pairing.capture, "full", "diff", "diff"]) {
        rig.source
            .execute(&format!("DELETE FROM parcels WHERE id = {id}; UPDATE parcels SET note = '{id}' WHERE id = 9"));
        rig.pairing.capture = capture;
        rig.configure("", "");
        rig.sync();
    }
}
