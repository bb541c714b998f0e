//! Times every analytic model against PROJ on one thread, and prints a line of JSON for each.
//!
//! `proj_ns` is PROJ doing the same work or, for a model that PROJ lacks, its Bursa-Wolf chain. `max_error_m` is
//! against PROJ, or against the exact path where PROJ has nothing equal. `--all` adds inverses, heights and hard layouts.

#[path = "../tests/support/models.rs"]
mod models;
#[path = "../tests/support/proj.rs"]
mod proj;

use std::time::Instant;

use datumsync_error::Result;
use datumsync_geodesy::{ControlPoint, ControlPoints, Crs, Document, Fit, Heights, Rejection, Request, Transformation};
use models::{CITY_WIDTH, cases};
use proj::Proj;
use serde_json::json;

const POINTS: usize = 30_000;

#[derive(Clone)]
struct Points {
    east: Vec<f64>,
    north: Vec<f64>,
    height: Option<Vec<f64>>,
}

impl Points {
    /// Runs of neighbours, as the vertices of polygons are, at random places in a rectangle.
    fn scattered([west, south, width, height]: [f64; 4], run_lengths: std::ops::RangeInclusive<usize>) -> Points {
        let mut random = fastrand::Rng::with_seed(1);
        let (mut east, mut north) = (Vec::new(), Vec::new());
        while east.len() < POINTS {
            let (x, y) = (random.f64() * 0.999, random.f64() * 0.999);
            for _ in 0..random.usize(run_lengths.clone()).min(POINTS - east.len()) {
                east.push(west + width * (x + random.f64() * 0.001));
                north.push(south + height * (y + random.f64() * 0.001));
            }
        }
        Points { east, north, height: None }
    }

    /// The result, and nanoseconds a point in the first round and in the best. The best is what a busy machine hides.
    fn time(&self, rounds: usize, apply: impl Fn(&mut [f64], &mut [f64], Option<&mut [f64]>)) -> (Points, f64, f64) {
        let mut result = self.clone();
        let round = |_| {
            result.clone_from(self);
            let start = Instant::now();
            apply(&mut result.east, &mut result.north, result.height.as_deref_mut());
            start.elapsed().as_secs_f64() * 1e9 / POINTS as f64
        };
        let times: Vec<f64> = (0..rounds).map(round).collect();
        (result, times[0], times.iter().copied().fold(f64::INFINITY, f64::min))
    }

    fn distance_to(&self, other: &Points) -> f64 {
        let gap = |index: usize| (self.east[index] - other.east[index]).hypot(self.north[index] - other.north[index]);
        (0..POINTS).map(gap).max_by(f64::total_cmp).unwrap_or_default()
    }
}

fn oracle(steps: &[String]) -> Proj {
    Proj::new(&steps.iter().map(String::as_str).collect::<Vec<_>>())
}

/// Prints one line, and returns the transformed points.
fn measure(name: &str, request: &Request, points: &Points, proj_steps: &[String], chain_ns: f64) -> Result<Points> {
    let transformation = Transformation::new(request)?;
    let (ours, first_ns, ours_ns) = points.time(200, |e, n, h| assert!(transformation.apply(e, n, h).is_empty()));
    let (expected, proj_ns) = if proj_steps.is_empty() {
        (points.time(1, |e, n, h| drop(transformation.apply_exact(e, n, h))).0, chain_ns)
    } else {
        let proj = oracle(proj_steps);
        let (expected, _, proj_ns) = points.time(12, |e, n, h| proj.apply(e, n, h));
        (expected, proj_ns)
    };
    let error = ours.distance_to(&expected) * transformation.target_crs().map_or(1.0, Crs::metres_per_unit);
    let round = |nanoseconds: f64| (nanoseconds * 100.0).round() / 100.0;
    let line = json!({"model": name, "ours_ns": round(ours_ns), "proj_ns": round(proj_ns), "max_error_m": error,
        "first_batch_ns": round(first_ns), "proj_chain_ns": round(chain_ns)});
    println!("{line}");
    Ok(ours)
}

fn main() -> Result<()> {
    let everything = std::env::args().any(|argument| argument == "--all");
    let (cases, city) = (cases(), Points::scattered([0.0, 0.0, CITY_WIDTH, CITY_WIDTH], 5..=60));
    let chain = oracle(&cases[0].proj_steps);
    let (.., chain_ns) = city.time(12, |e, n, h| chain.apply(e, n, h));
    for case in &cases {
        let result = measure(case.name, &case.request, &city, &case.proj_steps, chain_ns)?;
        if everything {
            let Request { from, to, .. } = case.request.clone();
            let back = Request { from: to, to: from, inverse: true, ..case.request.clone() };
            measure(&format!("{}, inverse", case.name), &back, &result, &[], chain_ns)?;
        }
    }
    if everything {
        let (request, steps) = (&cases[0].request, &cases[0].proj_steps);
        let in_3d = Points { height: Some(city.east.iter().map(|east| east / 100.0).collect()), ..city };
        measure("bursa-wolf, with heights", request, &in_3d, steps, chain_ns)?;
        let lifting = Request { heights: Some(Heights::Transform), ..request.clone() };
        measure("bursa-wolf, heights transformed", &lifting, &in_3d, steps, chain_ns)?;
        measure(
            "bursa-wolf, single points over 800 km",
            request,
            &Points::scattered([-4e5, -4e5, 8e5, 8e5], 1..=1),
            steps,
            chain_ns,
        )?;
        let world =
            Request { from: Some(Crs::parse("EPSG:4326")?), to: Some(Crs::parse("EPSG:3857")?), ..Default::default() };
        let mercator = ["+proj=unitconvert +xy_in=deg +xy_out=rad".to_owned(), "+proj=webmerc +ellps=WGS84".to_owned()];
        let globe = Points::scattered([-180.0, -80.0, 360.0, 160.0], 1..=1);
        measure("Web Mercator, single points over the world", &world, &globe, &mercator, chain_ns)?;
        time_fits(request)?;
    }
    Ok(())
}

/// Fits to 10,000 points with 1 cm of noise and 20 blunders.
fn time_fits(request: &Request) -> Result<()> {
    let (from, transformation) =
        (Points::scattered([0.0, 0.0, CITY_WIDTH, CITY_WIDTH], 1..=1), Transformation::new(request)?);
    let (to, ..) = from.time(1, |e, n, h| drop(transformation.apply(e, n, h)));
    let mut random = fastrand::Rng::with_seed(2);
    let point = |index: usize| {
        let mut noisy =
            |value: f64| value + 0.035 * (random.f64() - 0.5) + if index.is_multiple_of(500) { 2.0 } else { 0.0 };
        let to = [noisy(to.east[index]), noisy(to.north[index]), f64::NAN];
        ControlPoint {
            name: index.to_string(),
            from: [from.east[index], from.north[index], f64::NAN],
            to,
            is_check: false,
        }
    };
    let document = Some(Document::from_points(ControlPoints::new((0..10_000).map(point).collect(), false)?));
    for (model, degree) in [("similarity", None), ("bursa-wolf", None), ("polynomial", Some(5)), ("auto", None)] {
        let request = Request { document: document.clone(), model: Some(model.into()), degree, ..request.clone() };
        let start = Instant::now();
        let fit = Fit::new(&request, Rejection::LeaveOneOut)?;
        println!("{}", json!({"fit": model, "ms": start.elapsed().as_millis() as u64, "result": fit.summary()}));
    }
    Ok(())
}
