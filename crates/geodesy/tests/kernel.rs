//! The fast path against PROJ and against the exact path, on seeded random points.
#![cfg(test)]

#[path = "support/models.rs"]
mod models;
#[path = "support/proj.rs"]
mod proj;

use datumsync_geodesy::{Crs, Document, Heights, PointFault, Request, Transformation};
use fastrand::Rng;
use models::{CITY_WIDTH, cases};
use proj::Proj;

const MICROMETRE: f64 = 1e-6;

#[derive(Clone)]
struct Points([Vec<f64>; 3]);

impl Points {
    fn of(points: impl IntoIterator<Item = [f64; 3]>) -> Points {
        let points: Vec<[f64; 3]> = points.into_iter().collect();
        Points([0, 1, 2].map(|axis| points.iter().map(|point| point[axis]).collect()))
    }

    /// Heights are zero, unknown, ordinary, or beyond what the kernel covers.
    fn random(random: &mut Rng, count: usize, [west, south, east, north]: [f64; 4]) -> Points {
        Points::of((0..count).map(|_| {
            let height =
                [0.0, f64::NAN, 8999.0 * random.f64(), -400.0 * random.f64(), 9000.0, 12_000.0][random.usize(..6)];
            [west + (east - west) * random.f64(), south + (north - south) * random.f64(), height]
        }))
    }

    fn get(&self, index: usize) -> [f64; 3] {
        [0, 1, 2].map(|axis| self.0[axis][index])
    }

    fn iter(&self) -> impl Iterator<Item = [f64; 3]> {
        (0..self.0[0].len()).map(|index| self.get(index))
    }

    fn through<T>(&self, apply: impl FnOnce(&mut [f64], &mut [f64], Option<&mut [f64]>) -> T) -> (Points, T) {
        let Points([mut east, mut north, mut height]) = self.clone();
        let output = apply(&mut east, &mut north, Some(&mut height));
        (Points([east, north, height]), output)
    }

    fn fast(&self, transformation: &Transformation) -> (Points, Vec<PointFault>) {
        self.through(|east, north, height| transformation.apply(east, north, height))
    }

    fn assert_near(&self, expected: &Points, metres_per_unit: f64, within: f64, what: &str) {
        for (found, expected) in self.iter().zip(expected.iter()).filter(|(found, _)| !found[0].is_nan()) {
            let gap = (found[0] - expected[0]).hypot(found[1] - expected[1]) * metres_per_unit;
            let same_height = (found[2] - expected[2]).abs() <= within || found[2].is_nan() && expected[2].is_nan();
            assert!(gap <= within && same_height, "{what}: {found:?} is {gap} m from {expected:?}");
        }
    }
}

fn city(random: &mut Rng, count: usize) -> Points {
    Points::random(random, count, [0.0, 0.0, CITY_WIDTH, CITY_WIDTH])
}

#[test]
fn every_model_that_proj_has_agrees_with_it_and_keeps_heights() {
    let points = city(&mut Rng::with_seed(1), 500);
    let known = Points::of(points.iter().map(|[east, north, z]| [east, north, if z.abs() < 5000.0 { z } else { 0.0 }]));
    for case in cases().into_iter().filter(|case| !case.proj_steps.is_empty()) {
        let proj = Proj::new(&case.proj_steps.iter().map(String::as_str).collect::<Vec<_>>());
        let (mut expected, ()) = known.through(|east, north, height| proj.apply(east, north, height));
        expected.0[2].clone_from(&known.0[2]);
        let (found, faults) = known.fast(&Transformation::new(&case.request).unwrap());
        assert_eq!(faults, [], "{}", case.name);
        found.assert_near(&expected, 1.0, MICROMETRE, case.name);
    }
}

#[test]
fn the_inverse_undoes_every_model() {
    let points = city(&mut Rng::with_seed(2), 300);
    // A height that is unknown cannot be carried there and back.
    let measured = Points::of(points.iter().filter(|point| !point[2].is_nan()));
    for case in cases() {
        let lifts = case.name.starts_with("bursa") || case.name.starts_with("molo") || case.name.ends_with("3d");
        for heights in [Heights::Keep, Heights::Transform].into_iter().take(if lifts { 2 } else { 1 }) {
            let points = if heights == Heights::Keep { &points } else { &measured };
            let forward = Request { heights: Some(heights), ..case.request.clone() };
            let back = Request { from: forward.to.clone(), to: forward.from.clone(), inverse: true, ..forward.clone() };
            let (there, _) = points.fast(&Transformation::new(&forward).unwrap());
            let (again, faults) = there.fast(&Transformation::new(&back).unwrap());
            assert_eq!(faults, [], "{}", case.name);
            again.assert_near(points, 1.0, 2.0 * MICROMETRE, case.name);
        }
    }
}

fn shifted(from: &str, to: &str, heights: Heights) -> Transformation {
    let document = br#"{"model": "bursa-wolf", "convention": "position-vector", "parameters":
        {"tx": -146.4, "ty": 507.3, "tz": 680.5, "rx_arcsec": 4, "ry_arcsec": -7, "rz_arcsec": 9, "scale_ppm": -20}}"#;
    let (from, to) = (Some(Crs::parse(from).unwrap()), Some(Crs::parse(to).unwrap()));
    let document = Some(Document::parse(document).unwrap());
    Transformation::new(&Request { from, to, document, heights: Some(heights), unguarded: true, ..Default::default() })
        .unwrap()
}

/// Random points, and points on and one bit beside the lines where tiles of any size can meet.
fn with_edges(random: &mut Rng, area: [f64; 4]) -> Points {
    let step = ((area[2] - area[0]) / 64.0).log2().ceil().exp2();
    let points = Points::random(random, 900, area);
    let mut snap = |value: f64| {
        let edge = (value / step).round() * step;
        [value, edge, edge.next_down(), edge.next_up()][random.usize(..4)]
    };
    Points::of(points.iter().map(|[east, north, height]| [snap(east), snap(north), height]))
}

#[test]
fn the_kernel_follows_the_exact_path_over_many_projections_and_into_their_singularities() {
    let mut random = Rng::with_seed(3);
    for (from, to, area) in [
        ("EPSG:2414", "EPSG:4547", [37.2e6, 1e6, 39.9e6, 6e6]),
        ("EPSG:2435", "EPSG:4490", [-9e6, -1e6, 9e6, 10.5e6]),
        ("EPSG:4214", "EPSG:4547", [60.0, -10.0, 200.0, 92.0]),
        ("EPSG:4326", "EPSG:3857", [150.0, -90.0, 200.0, 90.0]),
        ("EPSG:3857", "EPSG:4326", [17e6, -3e6, 22e6, 3e6]),
        ("EPSG:3413", "EPSG:4326", [-2e6, -2e6, 2e6, 2e6]),
        ("EPSG:4326", "EPSG:3031", [-30.0, -90.0, 30.0, -50.0]),
        ("EPSG:2263", "EPSG:32618", [-2e6, -2e6, 3e6, 2e6]),
        ("EPSG:27572", "EPSG:3035", [0.0, 1.5e6, 1.3e6, 2.8e6]),
        ("EPSG:4807", "EPSG:2154", [-10.0, 40.0, 10.0, 60.0]),
        ("EPSG:21781", "EPSG:5514", [4e5, 0.0, 1.3e6, 5e5]),
        ("EPSG:28992", "EPSG:5070", [-3e5, 0.0, 6e5, 9e5]),
        ("EPSG:27200", "EPSG:3460", [2e6, 5.3e6, 3.6e6, 6.9e6]),
        ("EPSG:4674", "EPSG:5880", [-70.0, -0.01, -40.0, 0.01]),
        ("ESRI:54026", "EPSG:4326", [-3e6, -3e3, 5e6, 3e3]),
        ("EPSG:4326", "+proj=robin +ellps=WGS84", [-30.0, -30.0, 30.0, 30.0]),
        ("EPSG:4326", "+proj=igh +ellps=WGS84", [-60.0, -50.0, 0.0, 50.0]),
        ("EPSG:4326", "+proj=ortho +ellps=WGS84", [50.0, -20.0, 110.0, 20.0]),
    ] {
        for heights in [Heights::Keep, Heights::Transform] {
            let (transformation, points) = (shifted(from, to, heights), with_edges(&mut random, area));
            let (fast, faults) = points.fast(&transformation);
            let (exact, exact_faults) = points.through(|east, north, z| transformation.apply_exact(east, north, z));
            assert_eq!(faults, exact_faults, "{from} to {to}");
            assert!(faults.len() < 600, "{from} to {to} hardly works at all");
            let metres = transformation.target_crs().unwrap().metres_per_unit();
            fast.assert_near(&exact, metres, MICROMETRE, &format!("{from} to {to}"));
        }
    }
}

#[test]
fn a_result_is_the_same_to_the_bit_whatever_the_batch_order_or_thread() {
    let bits = |point: [f64; 3]| point.map(|value| if value.is_nan() { 0 } else { value.to_bits() });
    for (from, to, area) in
        [("EPSG:30166", "EPSG:2448", [-6e5, -6e5, 6e5, 6e5]), ("EPSG:4214", "EPSG:3857", [-9.0, 60.0, 9.0, 91.0])]
    {
        for heights in [Heights::Keep, Heights::Transform] {
            let points = with_edges(&mut Rng::with_seed(4), area);
            let (expected, _) = points.fast(&shifted(from, to, heights));
            let shared = shifted(from, to, heights);
            let work = |seed| {
                let mut random = Rng::with_seed(seed);
                let mut order: Vec<usize> = (0..900).collect();
                random.shuffle(&mut order);
                if seed % 2 == 0 {
                    order.sort_by_key(|&index| (points.get(index).map(|value| (value / area[2] * 2.0) as i32), index));
                }
                for batch in order.chunks(1 + 6 * seed as usize) {
                    let (found, _) = Points::of(batch.iter().map(|&index| points.get(index))).fast(&shared);
                    assert!(found.iter().zip(batch).all(|(found, &index)| bits(found) == bits(expected.get(index))));
                }
            };
            std::thread::scope(|threads| (0..4).for_each(|seed| drop(threads.spawn(move || work(seed)))));
        }
    }
}

#[test]
fn a_flat_point_lands_exactly_where_one_at_height_zero_does() {
    let (transformation, points) =
        (shifted("EPSG:30166", "EPSG:2448", Heights::Keep), city(&mut Rng::with_seed(5), 200));
    let (with_heights, _) = points.fast(&transformation);
    let (flat, _) = points.through(|east, north, _| transformation.apply(east, north, None));
    for (solid, flat) in with_heights.iter().zip(flat.iter()) {
        assert_eq!(solid[..2] == flat[..2], solid[2] == 0.0 || solid[2].is_nan());
    }
}

#[test]
fn faults_come_in_order_and_leave_no_source_coordinate_behind() {
    let transformation = Transformation::new(&cases()[0].request).unwrap();
    let good = [40_000.0, 30_000.0, 0.0];
    let (found, faults) =
        Points::of([[1.0, 2.0, f64::INFINITY], good, [f64::NAN; 3], [9e7, 1.0, 0.0], good]).fast(&transformation);
    assert_eq!(faults.iter().map(|fault| fault.index).collect::<Vec<_>>(), [0, 2, 3]);
    assert!(faults.iter().all(|fault| found.get(fault.index)[..2].iter().all(|value| value.is_nan())));
    assert!(found.get(1)[0].is_finite() && found.get(1) == found.get(4));
}
