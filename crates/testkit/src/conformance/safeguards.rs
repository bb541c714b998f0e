//! Runs that would give a wrong target stop, and say what to do.

use crate::{Cell, Pairing, Rig, square};

pub fn changed_parameters_demand_a_recopy(pairing: Pairing) {
    let mut rig = Rig::synced(pairing, 3);
    rig.program.write("parameters.json", rig.program.read("parameters.json").replace(',', ",\n "));
    rig.sync();
    rig.set_shift(-60.251);
    rig.source.execute("UPDATE parcels SET note = 'new' WHERE id = 1");
    rig.assert_stops("sync", 1, &["transformation", "--recopy"]);
    rig.assert_stops("sync --recopy --table parcels", 1, &["marks", "--recopy"]);
    rig.run("sync --recopy").succeeds();
    rig.assert_exact(rig.target.as_ref());
}

pub fn a_table_of_another_maker_is_refused_replaced_or_adopted(pairing: Pairing) {
    for if_exists in ["replace", "adopt"] {
        let rig = Rig::new(pairing, 3);
        let columns = "id {id}, code TEXT, area DOUBLE PRECISION, note TEXT, reviewer TEXT";
        rig.target.create("parcels", columns, Some(("POLYGON", 4547)));
        rig.target.create("bystander", "id {id}", None);
        rig.target.execute(&format!(
            "INSERT INTO parcels (id, reviewer, geom) VALUES (1, '李四', {}), (9, '王五', NULL); INSERT INTO bystander VALUES (1)",
            rig.target.geometry(&square(480_000.0, 2_550_000.0, 1.0), 4547)
        ));
        rig.assert_stops("sync", 1, &["parcels", "if_exists"]);
        rig.configure(&format!("if_exists = '{if_exists}'"), "");
        rig.sync();
        rig.source.execute("UPDATE parcels SET note = 'new'");
        rig.sync();
        assert_eq!(rig.target.rows("bystander", &["id"]), Some(vec![vec![Cell::Int(1)]]));
        if if_exists == "adopt" {
            let reviewed = vec![Cell::Int(1), Cell::Text("李四".to_owned())];
            assert!(rig.target.rows("parcels", &["id", "reviewer"]).unwrap().contains(&reviewed));
        }
    }
}

pub fn the_source_and_another_pipelines_target_are_refused(pairing: Pairing) {
    let rig = Rig::synced(pairing, 3);
    rig.write_pipeline("rival", rig.target.as_ref(), "if_exists = 'replace'");
    rig.program.run("deploy rival.toml").succeeds();
    rig.program.run("sync rival.toml").fails(1, &["belongs to the pipeline \"p\""]);
    rig.program.run_with(&["convert", &rig.source.url(), &rig.target.url(), "--overwrite"]).fails(1, &["\"p\""]);
    rig.write_pipeline("rival", rig.source.as_ref(), "if_exists = 'replace'");
    rig.program.run("sync rival.toml").fails(2, &["the target is the source"]);
    rig.assert_exact(rig.target.as_ref());
}

pub fn a_table_that_vanishes_from_the_source_stops_the_run(pairing: Pairing) {
    let rig = Rig::synced(pairing, 3);
    rig.source.drop_table("owners");
    rig.assert_stops("sync", 1, &["owners", "exclude"]);
    rig.configure("", "[[tables]]\nname = 'owners'");
    rig.assert_stops("sync", 1, &["no table \"owners\""]);
    rig.configure("", "[[tables]]\nname = 'parcels'");
    rig.run("sync").succeeds();
    assert_eq!(rig.contents(rig.target.as_ref())[1].len(), 3);
}

pub fn a_mass_change_stops_wherever_deletes_are_inferred(pairing: Pairing) {
    let rig = Rig::synced(pairing, 60);
    let sync = if rig.is_recorded() { "sync --recopy" } else { "sync" };
    for (edit, cause) in [
        ("DELETE FROM parcels WHERE id > 29", "delete 31 of its 60 rows"),
        ("UPDATE parcels SET geom = NULL WHERE id > 9", "erase the geometry of 20 of its 29 rows"),
        ("DELETE FROM marks", "empty the table"),
    ] {
        rig.source.execute(edit);
        rig.assert_stops(sync, 1, &[cause, "--allow-mass-change", "upsert"]);
        rig.run(&format!("{sync} --allow-mass-change")).succeeds();
        rig.assert_exact(rig.target.as_ref());
    }
    rig.source.execute("DELETE FROM parcels WHERE id > 15; DELETE FROM owners WHERE num = 1");
    rig.sync();
}
