//! Each provider gives the same result, and only while it is authorised.

use std::process::Stdio;

use datumsync_testkit::{Database, Ran, eventually};

use crate::office::*;

#[test]
fn a_sync_carries_on_across_providers_and_stops_at_other_parameters() {
    let office = Office::new();
    let mut parcels = PARCELS.to_vec();
    office.run("sync job.toml").succeeds();
    for switch in [Office::use_vault, Office::use_token] {
        switch(&office);
        parcels.push([40_000.0 + parcels.len() as f64, 28_000.0]);
        office.add_parcel(parcels[parcels.len() - 1]);
        let report = office.run("sync job.toml --json").json(0);
        assert_eq!([&report["tables"][0]["inserted"], &report["tables"][0]["updated"]], [1, 0]);
        office.assert_holds(&parcels);
    }
    office.configure(COMMAND, "");
    office.safe.write("parameters", document().replace("386517", "386518"));
    office.run("sync job.toml").fails(1, &["--recopy"]);
}

#[test]
fn every_provider_serves_convert_transform_and_fit_with_a_table() {
    for (switch, parameters) in
        [((|_| {}) as fn(&Office), COMMAND), (Office::use_vault, VAULT), (Office::use_token, TOKEN)]
    {
        let office = Office::new();
        office.safe.write("parameters", table());
        switch(&office);
        office.configure(parameters, "model = 'similarity'");
        office.run("convert city.gpkg out.gpkg --config job.toml").succeeds();
        office.assert_holds(&PARCELS);
        let moved = office.run("transform --config job.toml 40000 28000").succeeds();
        assert!(moved.contains(&format!("{:.3}", image([40_000.0, 28_000.0])[0])[..9]), "{moved}");
        let fit = office.run("fit --config job.toml --json").json(0);
        assert!(fit["accuracy"]["mp"].as_f64().unwrap() < 1e-6 && fit.get("parameters").is_none(), "{fit}");
    }
}

#[test]
fn the_owner_seals_from_standard_input_and_only_what_is_usable() {
    let office = Office::new();
    office.use_vault();
    let seal =
        |input: &str| office.program.shell(&format!("{input} | $DATUMSYNC vault seal new.vault --identity owner.key"));
    seal(&format!("head -c 60 {}", office.parameters())).fails(3, &["standard input", "line 1"]);
    seal("echo name,from_east").fails(3, &["standard input"]);
    seal("$DATUMSYNC fit absent.csv --json").fails(3, &["standard input", "the command that wrote it failed"]);
    seal("true").fails(3, &["empty"]);
    assert!(!office.program.path("new.vault").exists());
    let sealed = seal(&format!("cat {}", office.parameters())).succeeds();
    seal(&format!("cat {}", office.parameters())).fails(2, &["--replace"]);

    let fingerprint = sealed.lines().find_map(|line| line.strip_prefix("fingerprint: ")).unwrap();
    assert!(office.run("sync job.toml").stderr.contains(&format!(r#""fingerprint":"{fingerprint}""#)));
    let license = office.run("vault inspect office.license --json").json(0);
    assert_eq!(license["vault"], office.run("vault inspect city.vault --json").json(0)["vault"]);
    assert!(license["problem"].is_null());
}

#[test]
fn a_licence_limits_the_target_crs_and_the_area() {
    let office = Office::new();
    office.use_vault();
    office.license("--expires 1d --to EPSG:4547 --area 40000,28000,42000,30000");
    office.run("convert city.gpkg out.gpkg --config job.toml --to EPSG:4548").fails(3, &["licence"]);
    office.run("convert city.gpkg out.gpkg --config job.toml --inverse --from EPSG:4547").fails(3, &["licence"]);
    assert_ne!(office.run("transform --config job.toml 45000 21000").code, Some(0));
    office
        .program
        .write("job.toml", office.program.read("job.toml").replace("[transform]", "on_error = 'skip'\n[transform]"));
    office.run("sync job.toml").exits(4);
    office.assert_holds(&PARCELS[..2]);

    office.license("--expires 1y");
    office.run("sync job.toml").succeeds();
    office.assert_holds(&PARCELS);
}

#[test]
fn a_watch_ends_when_the_licence_expires_or_the_token_is_pulled() {
    let (licensed, plugged) = (Office::new(), Office::new());
    licensed.use_vault();
    plugged.use_token();
    let watches = [&licensed, &plugged].map(|office| {
        let mut watch = std::process::Command::new("timeout");
        watch.args(["200", env!("CARGO_BIN_EXE_datumsync"), "sync", "job.toml", "--watch"]);
        office.environment(&mut watch);
        let watch = watch.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        eventually(|| office.target.rows("parcels", &["fid"]).is_some());
        watch
    });
    licensed.license("--expires 2020-01-01");
    plugged.pull_token();
    for (watch, cause) in watches.into_iter().zip(["expired", "not plugged in"]) {
        Ran::from(watch.wait_with_output().unwrap()).fails(3, &[cause]);
    }
    licensed.assert_holds(&PARCELS);
    plugged.assert_holds(&PARCELS);
}

#[test]
fn the_example_reader_works() {
    let office = Office::new();
    let example = concat!(env!("CARGO_MANIFEST_DIR"), "/../../examples/dongle_reader.py");
    let prepare = format!("age-keygen -o stick.key; age -e -i stick.key -o city.age {}", office.parameters());
    office.program.shell(&prepare).succeeds();
    office.configure(&format!("{{ command = ['{example}', 'stick.key', 'city.age', 'EPSG:4547'] }}"), "");
    office.run("sync job.toml").succeeds();
    office.assert_holds(&PARCELS);
    office.run("convert city.gpkg other.gpkg --config job.toml --to EPSG:4548").fails(3, &["allows only EPSG:4547"]);
    office.program.shell("rm stick.key").succeeds();
    office.run("sync job.toml").fails(3, &["not plugged in"]);
}
