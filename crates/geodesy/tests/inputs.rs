//! CRSs, documents, grid files and fingerprints.
#![cfg(test)]

use std::path::Path;

use datumsync_error::Kind;
use datumsync_geodesy::{Crs, Document, Request, Transformation};
use serde_json::json;

fn crs(text: &str) -> Crs {
    Crs::parse(text).unwrap()
}

fn request(from: &str, to: &str) -> Request {
    Request { from: Some(crs(from)), to: Some(crs(to)), ..Default::default() }
}

fn document(text: &str) -> Option<Document> {
    Some(Document::parse(text.as_bytes()).unwrap())
}

const ESRI: &str = r#"PROJCS["Our_Zone",GEOGCS["GCS_Tokyo",DATUM["D_Tokyo",SPHEROID["Bessel_1841",6377397.155,299.1528128]],
PRIMEM["Greenwich",0.0],UNIT["Degree",0.0174532925199433]],PROJECTION["Transverse_Mercator"],PARAMETER["False_Easting",0.0],
PARAMETER["False_Northing",0.0],PARAMETER["Central_Meridian",136.0],PARAMETER["Scale_Factor",0.9999],
PARAMETER["Latitude_Of_Origin",36.0],UNIT["Meter",1.0]]"#;

#[test]
fn only_an_exact_equivalent_gets_an_epsg_code() {
    let epsg = |code| Some(("EPSG".to_owned(), code));
    assert_eq!(crs(ESRI).authority(), epsg(30166));
    assert_eq!(crs("\u{feff} epsg:4547\n").authority(), epsg(4547));
    assert_eq!(crs("gauss-kruger datum=cgcs2000 zone=38").authority(), epsg(4526));
    let wkt = crs("4547").wkt1().unwrap();
    assert_eq!(crs(&wkt).authority(), epsg(4547));
    assert_eq!(crs(&wkt.replace("\"central_meridian\",114", "\"central_meridian\",113.5")).authority(), None);
    assert_eq!(crs("+proj=tmerc +lon_0=114 +x_0=500000 +ellps=GRS80").authority(), None);
}

#[test]
fn the_name_of_a_datum_is_answered_with_its_codes() {
    let zones = ["3-degree Gauss-Kruger CM 114E", "3-degree Gauss-Kruger zone 38"];
    for (spellings, geographic, datum, zones) in [
        (
            &["CGCS2000", "cgcs 2000", "2000", "2000国家大地坐标系"][..],
            "China Geodetic Coordinate System 2000",
            "CGCS2000",
            &zones[..],
        ),
        (&["西安80", "Xian80", "Xi'an 1980", "80"], "Xian 1980", "Xian 1980", &zones),
        (&["北京54", "Beijing54", "BJ54", "GCS_Beijing_1954"], "Beijing 1954", "Beijing 1954", &zones),
        (&["WGS84", "WGS 84", "wgs-84"], "WGS 84", "WGS 84", &["UTM zone 50N"]),
    ] {
        let projected = zones.iter().map(|zone| format!("{datum} / {zone}"));
        let expected: Vec<String> = [geographic.to_owned()].into_iter().chain(projected).collect();
        for spelling in spellings {
            let error = Crs::parse(spelling).unwrap_err();
            let codes = error.cure().unwrap().split([' ', '.']).filter(|word| word.starts_with("EPSG:"));
            assert_eq!(codes.map(|code| crs(code).name().to_owned()).collect::<Vec<_>>(), expected, "{spelling}");
        }
    }
    assert!(crs("EPSG:2000").name().starts_with("Anguilla"));
}

#[test]
fn grids_are_compared_by_what_they_do() {
    let local = r#"LOCAL_CS["city",UNIT["metre",1]]"#;
    for (a, b, same) in [
        (ESRI, "EPSG:30166", true),
        ("EPSG:4547", "+proj=tmerc +lon_0=114 +x_0=500000 +a=6378137 +rf=298.257222101 +towgs84=0,0,0", true),
        ("EPSG:32650", "+proj=tmerc +lon_0=117 +k=0.9996 +x_0=500000 +datum=WGS84", true),
        ("EPSG:4326", "OGC:CRS84", true),
        ("EPSG:7405", "EPSG:27700", true),
        (local, local, true),
        (local, "EPSG:4547", false),
        ("EPSG:4547", "EPSG:4526", false),
        ("EPSG:4547", "EPSG:2383", false),
        ("EPSG:4547", "+proj=tmerc +lon_0=114.000001 +x_0=500000 +ellps=GRS80", false),
        ("EPSG:4490", "EPSG:4326", false),
        ("EPSG:4275", "EPSG:4807", false),
        ("EPSG:2263", "EPSG:32118", false),
    ] {
        assert_eq!(crs(a).same_grid(&crs(b)), same, "{a} and {b}");
    }
}

#[test]
fn a_raised_surface_keeps_its_meaning_through_a_prj_file() {
    let city = crs("gauss-kruger datum=cgcs2000 meridian=114 height=1000 enlarge=a latitudes=recomputed");
    let north = |to: Crs| {
        let (transformation, mut north) =
            (Transformation::new(&Request { to: Some(to), ..request("4490", "4490") }), [30.0]);
        transformation.unwrap().apply(&mut [114.1], &mut north, None);
        north[0]
    };
    assert!((north(crs(&city.wkt1().unwrap())) - north(city)).abs() < 1e-6);
}

#[test]
fn a_bad_crs_is_explained_without_quoting_its_values() {
    for (text, words) in [
        ("gauss-kruger datum=cgcs2000 zone=38 false_east=38500000", "has a prefix"),
        ("EPSG:999999", "EPSG:999999 is not a CRS"),
        ("Beijing", "no known form"),
        ("", "no known form"),
        ("+proj=tmrec +lon_0=7777", "cannot read"),
        ("PROJCS[\"7777\"", "cannot read"),
        ("EPSG:5737", "does not give positions"),
        ("gauss-kruger datum=cgcs2000 meridan=7777", "`meridian`?"),
        ("gauss-kruger datum=cgcs2000 meridian=7777", "must be degrees"),
        ("gauss-kruger datum=cgcs2000 meridian=114 height=7777", "needs `enlarge`"),
        ("gauss-kruger datum=cgcs2000 meridian=114 height=7777 enlarge=a", "needs `latitudes`"),
        ("gauss-kruger meridian=114 7777", "has no `=`"),
    ] {
        let error = Crs::parse(text).unwrap_err().to_string();
        assert!(error.contains(words) && !error.contains("7777"), "{text}: {error}");
    }
}

const SEVEN: &str = r#"{"model": "bursa-wolf", "convention": "coordinate-frame", "parameters":
    {"tx": 7777.5, "ty": 0, "tz": -82.3, "rx_arcsec": 1, "ry_arcsec": -2, "rz_arcsec": 3, "scale_ppm": 2}}"#;

#[test]
fn a_bad_document_is_explained_without_quoting_its_values() {
    for (old, new, words) in [
        ("\"tx\"", "\"dx\"", "did you mean `tx`?"),
        ("\"rx_arcsec\"", "\"rx\"", "`rx_arcsec` or `rx_rad`"),
        ("\"ty\": 0,", "", "`ty` is missing"),
        ("\"ty\": 0,", "\"ty\": 0, \"ty\": 7777,", "given twice at line 2"),
        ("\"ty\": 0,", "\"ty\": 0, \"rx_rad\": 0,", "both"),
        ("\"ty\": 0,", "\"7777.5\": 0,", "a field is unknown"),
        ("7777.5", "\"7777.5\"", "`tx` must be a number"),
        ("7777.5", "7777,5", "line 2 column"),
        ("}}", "", "not valid JSON"),
        ("\"convention\": \"coordinate-frame\",", "", "`convention` is missing"),
        ("coordinate-frame", "7777", "position-vector"),
        ("bursa-wolf", "bursa-wolfe", "did you mean `bursa-wolf`?"),
        ("\"ry_arcsec\"", "\"ry_rad\"", "check the units"),
        ("scale_ppm", "scale_factor", "check the units"),
        ("\"model\"", "\"to_crs\": \"+proj=7777\", \"model\"", "`to_crs`"),
        ("\"model\"", "\"area\": [7777, 0, 0, 0], \"model\"", "`area` must be"),
        ("\"model\"", "\"steps\": [], \"model\"", "does not go with `steps`"),
    ] {
        let error = Document::parse(SEVEN.replace(old, new).as_bytes()).unwrap_err();
        let text = error.to_string();
        assert!(error.kind() == Kind::Parameters && text.contains(words) && !text.contains("7777"), "{new}: {text}");
    }
    let request = Request { document: document(SEVEN), ..request("2414", "4526") };
    assert!(!format!("{request:?} {:?}", Transformation::new(&request).unwrap()).contains("7777"));
}

#[test]
fn the_fingerprint_follows_meaning_and_not_spelling() {
    let print = |request: Request| Transformation::new(&request).unwrap().fingerprint_inputs();
    let with = |text: &str, from, to| Request { document: document(text), ..request(from, to) };
    let plain = print(with(SEVEN, "30166", "2448"));
    let respelt = "\u{feff}{\"parameters\":{\"scale_ppm\":2.0,\"tx\":7.7775e3,\"ty\":-0.0,\"tz\":-82.3,\"rx_arcsec\":1,\
        \"ry_arcsec\":-2,\"rz_arcsec\":3},\"dropped\":[],\"convention\":\"coordinate-frame\",\"model\":\"bursa-wolf\"}";
    assert!(plain == print(with(respelt, ESRI, "2448")));
    assert!(plain != print(with(&SEVEN.replace("82.3", "82.31"), "30166", "2448")));
    assert!(plain != print(with(&SEVEN.replace("coordinate-frame", "position-vector"), "30166", "2448")));
    assert!(plain != print(with(SEVEN, "30166", "2449")));
    assert!(plain != print(Request { inverse: true, ..with(SEVEN, "30166", "2448") }));
}

#[test]
fn the_operation_suits_the_place_and_its_pin_holds_when_the_data_moves() {
    let at = |extent, operation: Option<&str>| {
        let (extent, operation) = (Some(extent), operation.map(String::from));
        Transformation::new(&Request { extent, operation, ..request("EPSG:4214", "EPSG:4326") }).unwrap()
    };
    let (tarim, ordos) = ([82.0, 39.0, 83.0, 40.0], [108.0, 36.0, 109.0, 37.0]);
    let chosen = at(tarim, None);
    assert_ne!(chosen.operation(), at(ordos, None).operation());
    let pinned = at(ordos, Some(chosen.operation().unwrap()));
    assert_eq!(
        (pinned.description(), pinned.fingerprint_inputs()),
        (chosen.description(), chosen.fingerprint_inputs())
    );
    assert!(chosen.description().contains("accuracy") && chosen.notes().is_empty() && !pinned.notes().is_empty());
}

/// An NTv2 file over 9-11° E and 49-51° N that shifts north by `seconds`, and west by one second for each degree west of 11°.
fn write_ntv2(path: &Path, seconds: f32) {
    let record = |key: &str, value: [u8; 8]| [format!("{key:8}").into_bytes(), value.to_vec()].concat();
    let whole = |key, value: i64| record(key, value.to_le_bytes());
    let real = |key, value: f64| record(key, value.to_le_bytes());
    let mut file =
        [whole("NUM_OREC", 11), whole("NUM_SREC", 11), whole("NUM_FILE", 1), record("GS_TYPE", *b"SECONDS ")].concat();
    file.extend(["VERSION", "SYSTEM_F", "SYSTEM_T"].into_iter().flat_map(|key| record(key, *b"TEST    ")));
    file.extend(["MAJOR_F", "MINOR_F", "MAJOR_T", "MINOR_T"].into_iter().flat_map(|key| real(key, 6378137.0)));
    file.extend(["SUB_NAME", "PARENT", "CREATED", "UPDATED"].into_iter().flat_map(|key| record(key, *b"NONE    ")));
    let limits =
        [("S_LAT", 49.0), ("N_LAT", 51.0), ("E_LONG", -11.0), ("W_LONG", -9.0), ("LAT_INC", 1.0), ("LONG_INC", 1.0)];
    file.extend(limits.into_iter().flat_map(|(key, degrees)| real(key, degrees * 3600.0)));
    file.extend(whole("GS_COUNT", 9));
    file.extend((0..9u8).flat_map(|node| [seconds, f32::from(node % 3), 0.0, 0.0]).flat_map(f32::to_le_bytes));
    std::fs::write(path, file).unwrap();
}

#[test]
fn an_ntv2_file_shifts_inside_its_coverage_and_is_fingerprinted_by_content() {
    let folders = [(); 2].map(|()| tempfile::Builder::new().prefix("with space").tempdir().unwrap());
    let open = |folder: usize, inverse: bool| {
        let document = document(r#"{"model": "ntv2", "parameters": {"file": "test.gsb"}}"#);
        let ends = if inverse { request("4258", "4314") } else { request("4314", "4258") };
        Transformation::new(&Request { document, inverse, grids: Some(folders[folder].path().into()), ..ends })
    };
    assert!(open(0, false).unwrap_err().to_string().contains("test.gsb was not found"));
    folders.iter().for_each(|folder| write_ntv2(&folder.path().join("test.gsb"), 3.6));
    let (mut east, mut north) = ([9.5, 12.0], [50.25, 50.0]);
    let faults = open(0, false).unwrap().apply(&mut east, &mut north, None);
    assert!(matches!(faults[..], [fault] if fault.index == 1 && fault.reason.contains("coverage")));
    assert!((east[0] - (9.5 - 1.5 / 3600.0)).abs() < 1e-10 && (north[0] - 50.251).abs() < 1e-10);
    open(0, true).unwrap().apply(&mut east, &mut north, None);
    assert!((east[0] - 9.5).abs() < 1e-10 && (north[0] - 50.25).abs() < 1e-10);

    let print = |folder| open(folder, false).unwrap().fingerprint_inputs();
    assert!(print(0) == print(1));
    write_ntv2(&folders[1].path().join("test.gsb"), 3.7);
    assert!(print(0) != print(1));
}

#[test]
fn a_triangulation_is_linear_inside_and_refuses_outside() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("tin.json");
    let request = |inverse| {
        let document = document(&json!({"model": "tin", "parameters": {"file": path}}).to_string());
        Request { document, inverse, ..Default::default() }
    };
    std::fs::write(&path, "{").unwrap();
    assert!(Transformation::new(&request(false)).unwrap_err().to_string().contains("cannot read"));
    let tin = json!({"file_type": "triangulation_file", "format_version": "1.0", "transformed_components": ["horizontal"],
        "vertices_columns": ["source_x", "source_y", "target_x", "target_y"],
        "triangles_columns": ["idx_vertex1", "idx_vertex2", "idx_vertex3"],
        "vertices": [[0, 0, 10, 20], [100, 0, 114, 20], [0, 100, 10, 128]], "triangles": [[0, 1, 2]]});
    std::fs::write(&path, tin.to_string()).unwrap();
    let (mut east, mut north) = ([25.0, 90.0], [50.0, 90.0]);
    assert_eq!(Transformation::new(&request(false)).unwrap().apply(&mut east, &mut north, None).len(), 1);
    assert!((east[0] - 36.0).hypot(north[0] - 74.0) < 1e-9);
    Transformation::new(&request(true)).unwrap().apply(&mut east, &mut north, None);
    assert!((east[0] - 25.0).hypot(north[0] - 50.0) < 1e-9);
}
