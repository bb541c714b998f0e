//! No marked value is written, passed as an argument or put in an environment, on success or on any failure.

use std::process::Command;

use datumsync::{Control, Pipeline, SyncOptions, WipingAllocator};
use datumsync_testkit::{Database, Ran};

use crate::office::*;
use crate::trace::{Marks, Trace};

#[global_allocator]
static ALLOCATOR: WipingAllocator = WipingAllocator;

/// The parameters, what the kernel derives from them, and the control points.
fn marks() -> Marks {
    let mut marks = Marks::default();
    let (scale, rotation) = (1.0 + SCALE_PPM * 1e-6, (ROTATION_ARCSEC / 3600.0).to_radians());
    let derived = [rotation, rotation.to_degrees(), SCALE_PPM * 1e-6, scale, scale * rotation.sin()];
    let points = CONTROL.into_iter().flat_map(|point| point.into_iter().chain(image(point)));
    for value in [SHIFT_EAST, SHIFT_NORTH, ROTATION_ARCSEC, SCALE_PPM].into_iter().chain(derived).chain(points) {
        marks.number(value);
    }
    marks
}

fn leaks(office: &Office, command: &Command, marks: &Marks) -> (Ran, Vec<String>) {
    let trace = Trace::of(office, command);
    let found = [marks.found_in(&trace.calls, "the trace"), marks.found_under(office.program.folder())].concat();
    (trace.ran, found)
}

#[track_caller]
fn run_without_leak(office: &Office, command: &Command, marks: &Marks) -> Ran {
    let (ran, found) = leaks(office, command, marks);
    assert!(found.is_empty(), "{found:#?}\n{}", ran.stderr);
    ran
}

/// Exit 3 with a cause and an audit line, and the target's bytes as they were.
#[track_caller]
fn assert_refused(office: &Office, command: &Command, marks: &Marks, cause: &str) {
    let target = || std::fs::read(office.program.path("out.gpkg")).ok();
    let before = target();
    let ran = run_without_leak(office, command, marks);
    assert!(ran.stderr.contains(cause) && ran.stderr.contains(r#""event":"refused""#), "{cause}: {}", ran.stderr);
    ran.exits(3);
    assert!(target() == before, "the target was touched");
}

#[test]
fn the_search_finds_text_binary_arguments_environments_and_files_that_are_gone() {
    let office = Office::new();
    let binary: String = SHIFT_NORTH.to_le_bytes().iter().map(|byte| format!("\\x{byte:02x}")).collect();
    for (script, expected) in [
        ("echo $(<$0) > gone; rm gone".to_owned(), "386517.29 in the trace"),
        (format!("printf '{binary}' > /dev/null"), "2530149.7183625 in binary in the trace"),
        (r#"/bin/true "$(<$0)"; true"#.to_owned(), "1037.2649 in the trace"),
        ("V=$(<$0) /bin/true; true".to_owned(), "61.837492 in the trace"),
        ("cp $0 copy; true".to_owned(), "copy"),
    ] {
        let mut leaky = Command::new("bash");
        leaky.args(["-c", &format!("echo started; {script}"), &office.parameters()]);
        let (_, found) = leaks(&office, &leaky, &marks());
        assert!(found.iter().any(|leak| leak.ends_with(expected)), "{script}: {found:?}");
    }
}

#[test]
fn the_search_finds_what_the_program_prints_of_public_parameters() {
    let office = Office::new();
    let line = format!("transform --parameters {} --json 0 0", office.parameters());
    let (ran, found) = leaks(&office, &office.command(&line), &marks());
    ran.succeeds();
    assert!(found.contains(&"386517.29 in the trace".to_owned()), "{found:?}");
}

#[test]
fn the_process_is_closed_before_the_provider_starts() {
    let office = Office::new();
    let trace = Trace::of(&office, &office.command("sync job.toml"));
    let steps = ["RLIMIT_CORE, {rlim_cur=0, rlim_max=0}", "PR_SET_DUMPABLE, SUID_DUMP_DISABLE", "execve("];
    let places = steps.map(|step| trace.position(step).unwrap_or_else(|| panic!("{step} is not in the trace")));
    assert!(places.is_sorted() && trace.position("PROJ_DEBUG=").is_none() && trace.position("CPL_DEBUG=").is_none());
}

#[test]
fn no_command_leaks_on_success() {
    let office = Office::new();
    let marks = marks();
    for line in [
        "init city.gpkg new.gpkg --config job.toml",
        "check job.toml",
        "sync job.toml",
        "sync job.toml --recopy --json",
        "status job.toml",
        "verify job.toml --repair",
        "convert city.gpkg copy.gpkg --to EPSG:4547 --parameters-command ./reader",
        "transform --config job.toml 40000 28000",
    ] {
        run_without_leak(&office, &office.command(line), &marks).succeeds();
    }
    office.assert_holds(&PARCELS);
}

#[test]
fn fitted_values_and_control_points_do_not_leak() {
    let office = Office::new();
    office.safe.write("parameters", table());
    office.configure(COMMAND, "model = 'similarity'");
    for line in ["sync job.toml", "fit --config job.toml --report fit.html", "fit --config job.toml --json"] {
        run_without_leak(&office, &office.command(line), &marks()).succeeds();
    }
    office.assert_holds(&PARCELS);
}

#[test]
fn a_secret_crs_and_seven_parameters_do_not_reach_the_logs_of_proj() {
    let (meridian, false_east, tx, rz) = (113.283_746_19, 41_827.364_519, 15.837_264_91, 3.192_837_465);
    let office = Office::new();
    let mut marks = Marks::default();
    [meridian, f64::to_radians(meridian), false_east, tx, rz].into_iter().for_each(|value| marks.number(value));
    let crs = format!("+proj=tmerc +lat_0=23 +lon_0={meridian} +x_0={false_east} +ellps=krass +units=m");
    let parameters = format!(
        r#""tx": {tx}, "ty": -154, "tz": -82, "rx_arcsec": 1, "ry_arcsec": -2, "rz_arcsec": {rz}, "scale_ppm": 2"#
    );
    let document = |crs: &str| {
        let head = r#""model": "bursa-wolf", "convention": "coordinate-frame""#;
        format!(r#"{{{head}, "from_crs": "{crs}", "parameters": {{{parameters}}}}}"#)
    };
    office.safe.write("parameters", document(&crs));
    for line in [
        "sync job.toml",
        "check job.toml --json",
        "init city.gpkg new.gpkg --config job.toml",
        "convert out.gpkg back.gpkg --from EPSG:4547 --inverse --parameters-command ./reader",
    ] {
        run_without_leak(&office, &office.command(line), &marks).succeeds();
    }
    assert!(office.target.rows("parcels", &["fid"]).is_some());
    for broken in [crs.replace("tmerc", "tmrec"), crs.replace("krass", "kras"), format!("PROJCS[{meridian}")] {
        office.safe.write("parameters", document(&broken));
        assert_refused(&office, &office.command("sync job.toml"), &marks, "from_crs");
    }
    office.safe.write("parameters", document(&crs));
    office.configure(COMMAND, "from = 'EPSG:2435'");
    assert_refused(&office, &office.command("sync job.toml"), &marks, "CRS");
}

#[test]
fn a_failing_command_does_not_leak() {
    let office = Office::new();
    office.run("sync job.toml").succeeds();
    office.add_parcel([40_000.0, 28_000.0]);
    for (script, timeout, cause) in [
        ("cat $PARAMETERS; echo not authorised >&2; exit 1", 100, "not authorised"),
        ("cat $PARAMETERS; cat $PARAMETERS >&2; exit 1", 100, "withheld"),
        ("cat $PARAMETERS; exec sleep 600", 1, "no answer within 1 s"),
        (r#"exec yes "$(cat $PARAMETERS)""#, 100, "limit of 4 MB"),
        ("true", 100, "printed nothing"),
    ] {
        office.set_reader(script);
        office.configure(&format!("{{ command = ['./reader'], timeout = {timeout} }}"), "");
        assert_refused(&office, &office.command("sync job.toml --json"), &marks(), cause);
    }
}

#[test]
fn a_cut_or_mistyped_document_or_table_does_not_leak() {
    let office = Office::new();
    office.configure(COMMAND, "model = 'similarity'");
    let (document, table, east) = (document(), table(), SHIFT_EAST.to_string());
    let first = CONTROL[0][0].to_string();
    for (wrong, cause) in [
        (document[..document.len() - 4].to_owned(), "line 2"),
        (document.replace(&east, &format!("\"{east}\"")), "shift_east"),
        (document.replace(&east, &format!("{east}m")), "line 1"),
        (document.replace(&format!("\"shift_east\": {east}"), &format!("\"{east}\": 1")), "unknown"),
        (document.replace("similarity", &east), "model"),
        (document.replace("\"model\"", &format!("\"convention\": \"{east}\", \"model\"")), "convention"),
        (format!("[{document}]"), ""),
        (format!("{SHIFT_EAST} {SHIFT_NORTH} {ROTATION_ARCSEC} {SCALE_PPM}"), ""),
        (table.split_once('\n').unwrap().1.to_owned(), ""),
        (table.replace(&first, &format!("{first}m")), "2"),
        (table.replace(&format!("P0,{first}"), &format!("{first},")), ""),
        (table.replace(&first, "31873.46139"), "P0"),
    ] {
        office.safe.write("parameters", wrong);
        assert_refused(&office, &office.command("sync job.toml"), &marks(), cause);
    }
}

#[test]
fn a_coordinate_in_the_place_of_a_heading_or_a_name_does_not_leak() {
    let office = Office::new();
    office.configure(COMMAND, "model = 'similarity'");
    let first = CONTROL[0][0].to_string();
    for wrong in
        [format!("x={first},y=1,x=2,y=3\nx=4,y=5,x=6,y=7"), table().replace("P0", &first).replace("P1", &first)]
    {
        office.safe.write("parameters", wrong);
        assert_refused(&office, &office.command("sync job.toml"), &marks(), "the parameters");
    }
}

#[test]
fn a_vault_does_not_leak() {
    let office = Office::new();
    office.use_vault();
    let mut marks = marks();
    marks.text("AGE-SECRET-KEY-1");
    let public = office.run("vault keygen other.key --json").json(0)["public_key"].as_str().unwrap().to_owned();
    for line in [
        "sync job.toml",
        "vault inspect city.vault --identity owner.key",
        "vault inspect owner.key",
        &format!("vault seal second.vault {} --identity owner.key", office.parameters()),
        &format!("vault license city.vault other.license --identity owner.key --expires 1d --office {public}"),
    ] {
        run_without_leak(&office, &office.command(line), &marks).succeeds();
    }
    office.add_parcel([40_000.0, 28_000.0]);
    let sync = office.command("sync job.toml");
    office.configure(&VAULT.replace("office.key", "other.key"), "");
    assert_refused(&office, &sync, &marks, "another key");
    office.configure(VAULT, "");
    office.license("--expires 2020-01-01");
    assert_refused(&office, &sync, &marks, "expired");
    office.program.write("office.license", office.program.read("office.license").replace("2020-", "2099-"));
    assert_refused(&office, &sync, &marks, "altered");
    office.license("--expires 1d --to EPSG:4548");
    assert_refused(&office, &sync, &marks, "licence");
}

#[test]
fn a_token_does_not_leak() {
    let office = Office::new();
    office.use_token();
    let mut marks = marks();
    marks.text(PIN);
    let load = format!("vault load-token {} --config job.toml --replace", office.parameters());
    for line in [&load, "sync job.toml", "init city.gpkg new.gpkg --config job.toml"] {
        run_without_leak(&office, &office.command(line), &marks).succeeds();
    }
    office.add_parcel([40_000.0, 28_000.0]);
    assert_refused(&office, office.command("sync job.toml").env("PIN", format!("{PIN}0")), &marks, "PIN is wrong");
    office.pull_token();
    assert_refused(&office, &office.command("sync job.toml"), &marks, "not plugged in");
}

#[test]
fn a_panic_does_not_leak() {
    let office = Office::new();
    let mut child = Command::new(std::env::current_exe().unwrap());
    child.args(["--ignored", "--nocapture", "--exact", "leaks::a_sync_that_panics_with_a_parameter"]);
    let ran = run_without_leak(&office, &child, &marks());
    assert!(ran.stderr.contains("released") && ran.stderr.contains("its message is withheld"), "{ran:?}");
}

#[test]
#[ignore = "runs as a child of a_panic_does_not_leak"]
#[should_panic]
fn a_sync_that_panics_with_a_parameter() {
    let pipeline = Pipeline::load("job.toml".as_ref(), &[]).unwrap();
    let control = Control::observed_by(|_| panic!("the shift is {SHIFT_EAST}"));
    datumsync::sync(&pipeline, &SyncOptions::default(), &control).unwrap();
}
