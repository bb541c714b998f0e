//! Fits to invented points whose true model is known.
#![cfg(test)]

#[path = "support/models.rs"]
mod models;

use datumsync_error::{Kind, Result};
use datumsync_geodesy::*;
use fastrand::Rng;
use models::{CITY_WIDTH, cases};
use serde_json::{Value, json};

fn truth(name: &str) -> Request {
    let case = cases().into_iter().find(|case| case.name == name).unwrap();
    assert!(!case.proj_steps.is_empty() || name.starts_with("ellipsoidal"), "PROJ vouches for the model");
    case.request
}

fn convert(transformation: &Transformation, point: [f64; 3]) -> [f64; 3] {
    let [mut east, mut north, mut height] = point.map(|value| [value]);
    assert_eq!(transformation.apply_exact(&mut east, &mut north, Some(&mut height)), []);
    [east[0], north[0], height[0]]
}

fn gaussian(random: &mut Rng) -> f64 {
    (-2.0 * (1.0 - random.f64()).ln()).sqrt() * (std::f64::consts::TAU * random.f64()).cos()
}

/// Points over the city, named P0, P1 and so on, with heights if the model transforms them.
fn survey(truth: &Request, random: &mut Rng, count: usize, noise: f64) -> Vec<ControlPoint> {
    let transformation = Transformation::new(truth).unwrap();
    let point = |index| {
        let height = if truth.heights.is_some() { 900.0 * random.f64() } else { f64::NAN };
        let from = [CITY_WIDTH * random.f64(), CITY_WIDTH * random.f64(), height];
        let to = convert(&transformation, from).map(|value| value + noise * gaussian(random));
        ControlPoint { name: format!("P{index}"), from, to, is_check: false }
    };
    (0..count).map(point).collect()
}

fn request(truth: &Request, points: Vec<ControlPoint>, model: &str) -> Request {
    let (model, degree) = model.split_once(' ').map_or((model, None), |(model, degree)| (model, degree.parse().ok()));
    let document = Some(Document::from_points(ControlPoints::new(points, false).unwrap()));
    Request { document, model: Some(model.into()), degree, ..truth.clone() }
}

fn fit(truth: &Request, points: Vec<ControlPoint>, model: &str) -> Result<Fit> {
    Fit::new(&request(truth, points, model), Rejection::LeaveOneOut)
}

fn dropped(fit: &Fit) -> Vec<&str> {
    fit.with_role(Role::Dropped).map(|residual| residual.name.as_str()).collect()
}

fn refusal<T: std::fmt::Debug>(result: Result<T>) -> String {
    let error = result.unwrap_err();
    assert_eq!(error.kind(), Kind::Parameters, "{error}");
    error.to_string()
}

#[test]
fn the_document_of_a_fit_reproduces_the_model_that_made_its_points() {
    let mut random = Rng::with_seed(1);
    for model in [
        "similarity",
        "affine",
        "polynomial 2",
        "polynomial 5",
        "bursa-wolf",
        "molodensky-badekas",
        "ellipsoidal-7",
        "ellipsoidal-7-3d",
    ] {
        let has_heights = matches!(model, "bursa-wolf" | "molodensky-badekas" | "ellipsoidal-7-3d");
        let truth = Request { heights: has_heights.then_some(Heights::Transform), ..truth(model) };
        let points = survey(&truth, &mut random, 80, 0.0);
        let fit = fit(&truth, points.clone(), model).unwrap();
        assert!(fit.accuracy.unwrap().mp < 1e-6 && dropped(&fit).is_empty(), "{fit:?}");
        for convention in [Convention::CoordinateFrame, Convention::PositionVector] {
            let document = Some(Document::parse(fit.document(convention).to_string().as_bytes()).unwrap());
            let fitted =
                Transformation::new(&Request { document, heights: truth.heights, ..Default::default() }).unwrap();
            for point in &points {
                let found = convert(&fitted, point.from);
                assert!(
                    (0..3).all(|axis| (found[axis] - point.to[axis]).abs() < 1e-6 || point.to[axis].is_nan()),
                    "{model}"
                );
            }
        }
    }
}

#[test]
fn a_fit_recovers_the_parameters_themselves() {
    let seven =
        json!({"tx": 15.8, "ty": -154.4, "tz": -82.3, "rx_arcsec": 1, "ry_arcsec": -2, "rz_arcsec": 3, "scale_ppm": 2});
    let four = json!({"shift_east": 386500.2, "shift_north": 2530100.7, "rotation_arcsec": -1000.5, "scale_ppm": 60.1});
    for (model, expected) in
        [("bursa-wolf", &seven), ("ellipsoidal-7-3d", &seven), ("ellipsoidal-7", &seven), ("similarity", &four)]
    {
        let truth = Request {
            heights: matches!(model, "bursa-wolf" | "ellipsoidal-7-3d").then_some(Heights::Transform),
            ..truth(model)
        };
        let points = survey(&truth, &mut Rng::with_seed(2), 12, 0.0);
        let found = fit(&truth, points, model).unwrap().parameters(Convention::CoordinateFrame);
        for (key, expected) in expected.as_object().unwrap() {
            assert!((found[key].as_f64().unwrap() - expected.as_f64().unwrap()).abs() < 1e-3, "{model}: {found}");
        }
    }
}

#[test]
fn leaving_one_out_finds_blunders_that_three_sigma_cannot_and_seldom_cries_wolf() {
    let mut random = Rng::with_seed(3);
    for (model, heights) in [("similarity", None), ("bursa-wolf", None), ("bursa-wolf", Some(Heights::Transform))] {
        let truth = Request { heights, ..truth(model) };
        let (mut found, mut false_alarms, mut sigma0) = (0, 0, 0.0);
        for _ in 0..200 {
            let mut points = survey(&truth, &mut random, 8, 0.01);
            let clean = fit(&truth, points.clone(), model).unwrap();
            false_alarms += dropped(&clean).len();
            sigma0 += clean.sigma0.unwrap().powi(2) / 200.0;
            points[3].to[1] += 0.2;
            found += usize::from(dropped(&fit(&truth, points.clone(), model).unwrap()).contains(&"P3"));
            assert!(dropped(&Fit::new(&request(&truth, points, model), Rejection::ThreeSigma).unwrap()).is_empty());
        }
        assert!(found >= 196 && false_alarms <= 7, "{model}: found {found}, false alarms {false_alarms}");
        assert!((sigma0.sqrt() - 0.01).abs() < 5e-4, "{model}: sigma0 estimates the noise, but is {}", sigma0.sqrt());
    }
}

#[test]
fn each_rule_drops_what_it_should_among_many_points() {
    let truth = Request { to: None, ..truth("similarity") };
    let mut points = survey(&truth, &mut Rng::with_seed(4), 60, 0.01);
    points[7].to[0] += 38e6;
    points[9].to[1] -= 0.5;
    let request = request(&truth, points, "similarity");
    for rule in [Rejection::LeaveOneOut, Rejection::ThreeSigma] {
        let fit = Fit::new(&request, rule).unwrap();
        assert_eq!(dropped(&fit), ["P7", "P9"]);
        assert!((fit.residuals[9].x - 0.5).abs() < 0.05, "a residual is converted minus known, and x is north");
    }
    assert!(dropped(&Fit::new(&request, Rejection::KeepAll).unwrap()).is_empty());
}

#[test]
fn the_leave_one_out_error_is_that_of_really_leaving_each_point_out() {
    let truth = truth("affine");
    let points = survey(&truth, &mut Rng::with_seed(5), 9, 0.01);
    let squared_error = |index: usize| {
        let mut points = points.clone();
        points[index].is_check = true;
        fit(&truth, points, "affine").unwrap().check_accuracy.unwrap().mp.powi(2)
    };
    let expected = ((0..9).map(squared_error).sum::<f64>() / 9.0).sqrt();
    assert!((fit(&truth, points, "affine").unwrap().leave_one_out.unwrap() - expected).abs() < 1e-8);
}

#[test]
fn auto_recommends_the_simplest_adequate_model_despite_a_blunder() {
    for model in ["similarity", "affine", "bursa-wolf", "polynomial 2", "polynomial 5"] {
        let truth = truth(model);
        let mut points = survey(&truth, &mut Rng::with_seed(6), 90, 0.002);
        points[5].to[0] += 3.0;
        let fit = fit(&truth, points, "auto").unwrap();
        assert_eq!(fit.candidate.to_string().replace(" of degree", ""), model, "{:#?}", fit.ranking);
        assert_eq!(dropped(&fit), ["P5"]);
    }
    let truth = truth("polynomial 2");
    let points = survey(&truth, &mut Rng::with_seed(6), 40, 0.002);
    let lenient = Request { tolerance: Some(Tolerance::Metres(10.0)), ..request(&truth, points, "auto") };
    assert_eq!(Fit::new(&lenient, Rejection::LeaveOneOut).unwrap().candidate.name, ModelName::Similarity);
}

fn shifted(places: impl IntoIterator<Item = [f64; 2]>) -> Vec<ControlPoint> {
    let millimetres = |value: f64| (value * 1e3).round() / 1e3;
    let point = |(index, place): (usize, [f64; 2])| {
        let [east, north] = place.map(millimetres);
        ControlPoint {
            name: format!("P{index}"),
            from: [east, north, f64::NAN],
            to: [east + 4e5, north + 2.5e6, f64::NAN],
            is_check: false,
        }
    };
    places.into_iter().enumerate().map(point).collect()
}

#[test]
fn layouts_that_leave_a_model_free_are_refused() {
    let (none, on_earth) = (Request::default(), truth("bursa-wolf"));
    let line = || {
        shifted((0..8).map(|step| [1000.0 * f64::from(step), 333.333 * f64::from(step) + 0.3 * f64::from(step % 2)]))
    };
    assert!(fit(&none, line(), "similarity").is_ok());
    assert!(refusal(fit(&none, line(), "affine")).contains("one line"));
    assert!(refusal(fit(&on_earth, line(), "bursa-wolf")).contains("one line"));
    let ring = shifted((0..12).map(|step| f64::from(step).sin_cos()).map(|(x, y)| [5e3 * x, 5e3 * y]));
    assert!(refusal(fit(&none, ring, "polynomial 2")).contains("one curve"));
    let roads = (1..8).map(f64::from).flat_map(|step| [[1e3 * step, step.sin()], [step.cos(), 1e3 * step]]);
    assert!(refusal(fit(&none, shifted(roads), "polynomial 2")).contains("one curve"));
    let mut random = Rng::with_seed(7);
    for (model, needed) in
        [("similarity", 2), ("affine", 3), ("bursa-wolf", 3), ("ellipsoidal-7", 4), ("polynomial 2", 6)]
    {
        let points = survey(&on_earth, &mut random, needed, 0.0);
        assert!(refusal(fit(&on_earth, points[1..].to_vec(), model)).contains(&format!("at least {needed}")));
        assert!(fit(&on_earth, points, model).is_ok(), "{model}");
    }
}

#[test]
fn repeated_and_swapped_points_are_refused() {
    let square = || shifted([[0.0, 0.0], [900.0, 0.0], [0.0, 700.0], [800.0, 800.0]]);
    let (mut renamed, mut repeated, mut swapped) = (square(), square(), square());
    renamed[2].name = "P0".into();
    assert!(refusal(ControlPoints::new(renamed, false)).contains("named P0"));
    repeated[2].from = repeated[1].from;
    assert!(refusal(ControlPoints::new(repeated, false)).contains("P1 and P2 coincide"));
    swapped.iter_mut().for_each(|point| point.to.swap(0, 1));
    for model in ["similarity", "affine", "auto"] {
        assert!(refusal(fit(&Request::default(), swapped.clone(), model)).contains("swapped"));
    }
    swapped.iter_mut().for_each(|point| point.from.swap(0, 1));
    assert!(refusal(fit(&truth("similarity"), swapped, "similarity")).contains("swapped"));
}

fn run(points: &[ControlPoint], settings: Value, tolerance: Option<Tolerance>) -> Result<Transformation> {
    let entry = |point: &ControlPoint| {
        json!({"name": point.name, "from_east": point.from[0], "from_north": point.from[1],
            "to_east": point.to[0], "to_north": point.to[1], "check": point.is_check})
    };
    let mut document = json!({"model": "similarity", "control_points": points.iter().map(entry).collect::<Value>()});
    document.as_object_mut().unwrap().extend(settings.as_object().unwrap().clone());
    let document = Some(Document::parse(document.to_string().as_bytes())?);
    Transformation::new(&Request { document, tolerance, ..Default::default() })
}

#[test]
fn a_run_stops_on_any_doubt_about_its_control_points() {
    let (truth, mut random) = (truth("similarity"), Rng::with_seed(8));
    let mut points = survey(&truth, &mut random, 10, 0.005);
    assert!(
        run(&points, json!({}), None)
            .unwrap()
            .description()
            .starts_with("similarity fitted to 10 control points, Mp 0.00")
    );
    assert!(refusal(run(&points, json!({"tolerance": 0.001}), Some(Tolerance::None))).contains("Mp"));
    assert!(refusal(run(&survey(&truth, &mut random, 10, 0.1), json!({}), None)).contains("tolerance of 0.05"));
    assert!(refusal(run(&points[..2], json!({}), None)).contains("cannot be judged"));
    assert!(run(&points[..2], json!({"tolerance": "none"}), None).is_ok());
    points[4].to[0] += 1.0;
    assert!(refusal(run(&points, json!({}), None)).contains("allows: P4"));
    assert_eq!(
        run(&points, json!({"max_dropped": 1}), None).unwrap().notes(),
        ["control point P4 is dropped as a blunder"]
    );
    points[4].is_check = true;
    assert!(refusal(run(&points, json!({}), None)).contains("check point P4"));
}

#[test]
fn the_order_of_the_points_changes_neither_fingerprint_nor_result() {
    let mut points = survey(&truth("similarity"), &mut Rng::with_seed(9), 10, 0.005);
    let outcome = |points: &[ControlPoint]| {
        let transformation = run(points, json!({}), None).unwrap();
        (transformation.fingerprint_inputs(), convert(&transformation, [1e4, 2e4, 0.0]))
    };
    let before = outcome(&points);
    points.reverse();
    assert!(outcome(&points) == before);
    points[0].to[0] += 0.001;
    assert!(outcome(&points).0 != before.0);
}

#[test]
fn a_fitted_polynomial_refuses_points_far_from_a_corridor() {
    let mut random = Rng::with_seed(10);
    let corridor = (0..40).map(|step| [500.0 * f64::from(step), 500.0 * f64::from(step) + 3000.0 * random.f64()]);
    let document =
        fit(&Request::default(), shifted(corridor), "polynomial 2").unwrap().document(Convention::CoordinateFrame);
    let document = Some(Document::parse(document.to_string().as_bytes()).unwrap());
    let transformation = Transformation::new(&Request { document, ..Default::default() }).unwrap();
    let faults = transformation.apply(&mut [10_000.0, 18_000.0], &mut [11_500.0, 4_000.0], None);
    assert_eq!(faults.iter().map(|fault| fault.index).collect::<Vec<_>>(), [1]);
}
