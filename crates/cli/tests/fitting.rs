//! `fit` and `transform` as a user runs them.
#![cfg(test)]

use std::process::Command;

use serde_json::{Value, json};
use tempfile::TempDir;

/// A shift of 386500 east and 2530100 north, with millimetres of noise and a blunder at F.
const TABLE: &str = "公共点成果表
点名;原X;原Y;新X;新Y
A;20000,000;40000,000;2550100,002;426499,998
B;20000,000;48000,000;2550099,997;434500,001
C;29000,000;40000,000;2559100,001;426500,003
D;29000,000;48000,000;2559099,999;434499,997
E;24000,000;44000,000;2554100,002;430500,001
F;26000,000;42000,000;2556100,600;428500,000
";

struct Office(TempDir);

impl Office {
    fn new() -> Office {
        let office = Office(tempfile::tempdir().unwrap());
        office.write("points.csv", TABLE);
        office
    }

    fn write(&self, name: &str, text: &str) {
        std::fs::write(self.0.path().join(name), text).unwrap();
    }

    /// The exit code, the JSON result and the log.
    fn run(&self, line: &str) -> (i32, Value, String) {
        let mut command = Command::new(env!("CARGO_BIN_EXE_datumsync"));
        let output = command.args(line.split(' ')).arg("--json").current_dir(&self.0).output().unwrap();
        let log = String::from_utf8(output.stderr).unwrap();
        (output.status.code().unwrap(), serde_json::from_slice(&output.stdout).expect(&log), log)
    }
}

fn assert_at(points: &Value, east: f64, north: f64) {
    let gap = (points[0]["east"].as_f64().unwrap() - east).hypot(points[0]["north"].as_f64().unwrap() - north);
    assert!(gap < 0.02, "{points}");
}

#[test]
fn what_fit_prints_transforms_points_there_and_back() {
    let office = Office::new();
    let (code, document, _) = office.run("fit points.csv --axes ne --model auto --to EPSG:4547 --report fit.html");
    assert_eq!((code, &document["model"], &document["dropped"]), (0, &json!("similarity"), &json!(["F"])));
    assert!(office.0.path().join("fit.html").exists());
    office.write("fitted.json", &document.to_string());
    assert_at(&office.run("transform --parameters fitted.json -1000 25000").1, 385_500.0, 2_555_100.0);
    assert_at(&office.run("transform --parameters fitted.json --inverse 430000,2555100").1, 43_500.0, 25_000.0);
}

#[test]
fn a_fit_beyond_its_tolerance_leaves_a_report_and_no_document() {
    let office = Office::new();
    let (code, result, log) =
        office.run("fit points.csv --axes ne --model affine --keep-all --tolerance 0.05 --report fit.html");
    assert!(code == 3 && result["parameters"].is_null() && log.contains("Residuals"), "{log}");
    assert!(std::fs::read_to_string(office.0.path().join("fit.html")).unwrap().contains("exceeds the tolerance"));
    assert_eq!(office.run("fit points.csv --axes ne --model affine --report points.csv").0, 2);
}

#[test]
fn a_pipelines_points_are_fitted_for_each_run_and_never_shown() {
    let office = Office::new();
    office.write(
        "job.toml",
        "[transform]\nparameters = { file = 'points.csv' }\nmodel = 'similarity'\naxes = 'ne'\ntolerance = 0.01",
    );
    let (code, _, log) = office.run("transform --config job.toml 44000 25000");
    assert!(code == 3 && log.contains("allows: F"), "{log}");
    assert_at(&office.run("transform --config job.toml --max-dropped 1 44000 25000").1, 430_500.0, 2_555_100.0);
    let (code, findings, _) = office.run("fit --config job.toml");
    assert!(code == 0 && findings["parameters"].is_null() && findings["accuracy"]["mp"].is_f64());
    assert_eq!(office.run("fit --config job.toml --report fit.html --with-parameters").0, 2);
}

#[test]
fn transform_names_the_point_that_cannot_be_right() {
    let office = Office::new();
    assert_at(&office.run("transform --from 4490 --to 4526 --angles dd.mmss 114.0000 0").1, 38_500_000.0, 0.0);
    let (code, _, log) = office.run("transform --from 4547 --to 4490 524000,3375000 3375000,524000");
    assert!(code == 1 && log.contains("line 2") && log.contains("swapped"), "{log}");
    assert_eq!(office.run("transform --from 4547 --to 4490 --no-guards 3375000 524000").0, 0);
    assert_eq!(office.run("transform --from 2414 --to 4526 38524000 3375000").0, 3);
}
