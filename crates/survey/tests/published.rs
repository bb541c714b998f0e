//! Fits to real control points from the folder that `DATUMSYNC_SAMPLES` names: the test points of OSTN15 (Ordnance
//! Survey) and seven stations from Grafarend and Awange (2003).
//!
//! `expected_fits.json` holds figures computed with NumPy and PROJ 9.8.1. Each is named by its JSON pointer into the
//! output of `datumsync fit --keep-all --json`, and holds within one in its last digit.
#![cfg(test)]

use datumsync_geodesy::{Convention, Crs, Document, Fit, Rejection, Request, Transformation};
use datumsync_survey::{Reading, read_document};
use serde_json::Value;

fn sample(file: &str) -> String {
    let folder = std::env::var("DATUMSYNC_SAMPLES").expect("DATUMSYNC_SAMPLES names the sample folder");
    std::fs::read_to_string(format!("{folder}/{file}")).unwrap()
}

fn table(file: &str) -> Document {
    read_document(sample(file).as_bytes(), Reading::default()).unwrap()
}

#[test]
#[ignore = "needs DATUMSYNC_SAMPLES"]
fn sample_fits_give_the_expected_figures() {
    let cases: Vec<Value> = serde_json::from_str(include_str!("expected_fits.json")).unwrap();
    for case in cases {
        let crs = |side: &str| case[side].as_str().map(|text| Crs::parse(text).unwrap());
        let request = Request {
            document: Some(table(case["file"].as_str().unwrap())),
            model: case["model"].as_str().map(String::from),
            degree: case["degree"].as_u64().map(|degree| degree as usize),
            from: crs("from"),
            to: crs("to"),
            ..Default::default()
        };
        let document = Fit::new(&request, Rejection::KeepAll).unwrap().document(Convention::CoordinateFrame);
        for (pointer, expected) in case["figures"].as_object().unwrap() {
            let (expected, found) = (expected.as_str().unwrap(), document.pointer(pointer).unwrap().as_f64().unwrap());
            let decimals = expected.split_once('.').unwrap().1.len();
            let last_digits = (found - expected.parse::<f64>().unwrap()) * 10f64.powi(decimals as i32);
            assert!(last_digits.abs() <= 1.0, "{pointer} of {}: {found}", case["model"]);
        }
    }
}

#[test]
#[ignore = "needs DATUMSYNC_SAMPLES"]
fn sample_the_epsg_operation_for_britain_misses_its_test_points_by_the_known_amount() {
    let on_grid = "+proj=tmerc +lat_0=49 +lon_0=-2 +k=0.9996012717 +x_0=400000 +y_0=-100000 +datum=WGS84";
    let (from, to) = (Crs::parse("EPSG:27700").ok(), Crs::parse(on_grid).ok());
    let transformation =
        Transformation::new(&Request { from, to, operation: Some("EPSG:1314".into()), ..Default::default() }).unwrap();
    let (mut sum, mut largest) = (0.0, 0f64);
    for point in table("ostn15-plane.csv").control_points().unwrap().points() {
        let (mut east, mut north) = ([point.from[0]], [point.from[1]]);
        assert_eq!(transformation.apply(&mut east, &mut north, None), []);
        let error = (east[0] - point.to[0]).hypot(north[0] - point.to[1]);
        (sum, largest) = (sum + error * error, largest.max(error));
    }
    let mp = (sum / 39.0).sqrt();
    assert!((mp - 2.2620).abs() < 2e-4 && (largest - 4.9375).abs() < 2e-4, "{mp} {largest}");
}

#[test]
#[ignore = "needs DATUMSYNC_SAMPLES"]
fn sample_a_target_in_degrees_gives_residuals_in_metres() {
    let (from, to) = (Crs::parse("EPSG:27700").ok(), Crs::parse("EPSG:4937").ok());
    let without_heights = sample("ostn15-osgb36-to-etrs89.csv").replace("_height", "_unused");
    let document = read_document(without_heights.as_bytes(), Reading::default()).ok();
    let request = Request { from, to, document, model: Some("bursa-wolf".into()), ..Default::default() };
    let accuracy = Fit::new(&request, Rejection::KeepAll).unwrap().accuracy.unwrap();
    // On the grid Mp is 2.2424 m, and the grid's scale is within 0.1% of one.
    assert!((accuracy.mp - 2.2424).abs() < 0.002, "{accuracy:?}");
}
