//! One invented case of each analytic model, for a city on a Krassovsky grid, with the PROJ pipeline that equals it.

use datumsync_geodesy::{Crs, Document, Request};
use serde_json::{Value, json};

pub const CITY_GRID: &str = "+proj=tmerc +lon_0=113.25 +x_0=40000 +y_0=-2530000 +ellps=krass";
const NATIONAL_GRID: &str = "+proj=tmerc +lon_0=114 +x_0=500000 +ellps=GRS80";

/// The city spans this many metres from its grid's origin, both east and north.
pub const CITY_WIDTH: f64 = 80_000.0;

pub struct Case {
    pub name: &'static str,
    pub request: Request,
    /// Empty if PROJ does not have the model.
    pub proj_steps: Vec<String>,
}

fn case(name: &'static str, from: &str, document: Option<Value>, proj_steps: Vec<String>) -> Case {
    let request = Request {
        from: Some(Crs::parse(from).expect("a valid CRS")),
        to: Some(Crs::parse("EPSG:4547").expect("a valid CRS")),
        document: document.map(|json| Document::parse(json.to_string().as_bytes()).expect("a valid document")),
        ..Default::default()
    };
    Case { name, request, proj_steps }
}

pub fn cases() -> Vec<Case> {
    let seven = |model: &str, convention: &str| {
        json!({"model": model, "convention": convention, "parameters":
            {"tx": 15.8, "ty": -154.4, "tz": -82.3, "rx_arcsec": 1, "ry_arcsec": -2, "rz_arcsec": 3, "scale_ppm": 2}})
    };
    let chain = |operator: &str| {
        let shift = format!("{operator} +x=15.8 +y=-154.4 +z=-82.3 +rx=1 +ry=-2 +rz=3 +s=2");
        [&format!("+inv {CITY_GRID}"), "+proj=cart +ellps=krass", &shift, "+inv +proj=cart +ellps=GRS80", NATIONAL_GRID]
            .map(str::to_owned)
            .to_vec()
    };
    let mut pivoted = seven("molodensky-badekas", "coordinate-frame");
    (pivoted["parameters"]["px"], pivoted["parameters"]["py"], pivoted["parameters"]["pz"]) =
        (json!(-2.3e6), json!(5.4e6), json!(2.5e6));
    let similarity = json!({"model": "similarity", "parameters":
        {"shift_east": 386500.2, "shift_north": 2530100.7, "rotation_arcsec": -1000.5, "scale_ppm": 60.1}});
    let affine = json!({"model": "affine", "parameters":
        {"shift_east": 386500.2, "shift_north": 2530100.7, "a11": 1.00004, "a12": -0.0048, "a21": 0.0049, "a22": 0.99998}});
    let nudge = json!({"model": "similarity", "to_crs": CITY_GRID, "parameters":
        {"shift_east": 1.5, "shift_north": -2.5, "rotation_arcsec": 20, "scale_ppm": 0}});
    let steps = json!({"steps": [nudge, seven("bursa-wolf", "coordinate-frame")]});
    let frame_chain = chain("+proj=helmert +convention=coordinate_frame");
    let national_city = CITY_GRID.replace("krass", "GRS80");
    let on_city = |name, document, proj_steps| case(name, CITY_GRID, Some(document), proj_steps);
    vec![
        on_city("bursa-wolf", seven("bursa-wolf", "coordinate-frame"), frame_chain.clone()),
        on_city(
            "bursa-wolf position-vector",
            seven("bursa-wolf", "position-vector"),
            chain("+proj=helmert +convention=position_vector"),
        ),
        on_city(
            "molodensky-badekas",
            pivoted,
            chain("+proj=molobadekas +convention=coordinate_frame +px=-2300000 +py=5400000 +pz=2500000"),
        ),
        on_city("ellipsoidal-7", seven("ellipsoidal-7", "coordinate-frame"), Vec::new()),
        on_city("ellipsoidal-7-3d", seven("ellipsoidal-7-3d", "coordinate-frame"), Vec::new()),
        on_city(
            "similarity",
            similarity,
            vec!["+proj=helmert +x=386500.2 +y=2530100.7 +theta=-1000.5 +s=1.0000601".into()],
        ),
        on_city(
            "affine",
            affine,
            vec![
                "+proj=affine +xoff=386500.2 +yoff=2530100.7 +s11=1.00004 +s12=-0.0048 +s21=0.0049 +s22=0.99998".into(),
            ],
        ),
        polynomial("polynomial 2", 2),
        polynomial("polynomial 5", 5),
        on_city("steps", steps, [vec!["+proj=helmert +x=1.5 +y=-2.5 +theta=20 +s=1".into()], frame_chain].concat()),
        case(
            "same-datum",
            &national_city,
            Some(json!({"model": "same-datum"})),
            vec![format!("+inv {national_city}"), NATIONAL_GRID.into()],
        ),
    ]
}

fn polynomial(name: &'static str, degree: i32) -> Case {
    let unit = CITY_WIDTH / 2.0;
    let coefficient = |axis: usize, i: i32, j: i32| match (i, j) {
        (0, 0) => [426_500.2, 2_570_100.7][axis],
        (1, 0) => [unit + 2.0, 190.0][axis],
        (0, 1) => [-195.0, unit - 1.0][axis],
        _ => 0.3 * f64::from(3 * i + 5 * j + 7 * axis as i32).sin(),
    };
    let ours =
        |axis| (0..=degree).flat_map(|sum| (0..=sum).map(move |j| coefficient(axis, sum - j, j))).collect::<Value>();
    // PROJ's `horner` lists the powers of an output's own axis first, and has no unit.
    let theirs = |axis: usize| {
        let powers = (0..=degree).flat_map(|other| (0..=degree - other).map(move |own| (own, other)));
        let values = powers.map(|(own, other)| {
            let (i, j) = if axis == 0 { (own, other) } else { (other, own) };
            format!("{:e}", coefficient(axis, i, j) / unit.powi(i + j))
        });
        values.collect::<Vec<_>>().join(",")
    };
    let document = json!({"model": "polynomial", "parameters":
        {"degree": degree, "origin_east": unit, "origin_north": unit, "unit": unit, "east": ours(0), "north": ours(1)}});
    let (u, v) = (theirs(0), theirs(1));
    let horner = format!("+proj=horner +ellps=GRS80 +deg={degree} +fwd_origin={unit},{unit} +fwd_u={u} +fwd_v={v}");
    case(name, CITY_GRID, Some(document), vec![horner])
}
