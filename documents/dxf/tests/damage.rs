//! Drawings that are cut, garbled or larger than a chunk.

#![allow(clippy::unwrap_used, reason = "a panic is how a test fails")]

use datumsync_dxf::fuzz::turn;

fn text(section: &str, groups: &str) -> Vec<u8> {
    format!("0 SECTION 2 {section} {groups} 0 ENDSEC 0 EOF").replace(' ', "\n").into_bytes()
}

#[test]
fn a_drawing_that_is_cut_anywhere_is_refused() {
    let mut binary = b"AutoCAD Binary DXF\r\n\x1a\0\0\0SECTION\0\x02\0ENTITIES\0\0\0POINT\0".to_vec();
    for code in [10, 20] {
        binary.extend([code, 0].into_iter().chain(f64::from(code).to_le_bytes()));
    }
    binary.extend(b"\0\0ENDSEC\0\0\0EOF\0");
    for whole in [binary, text("ENTITIES", "0 POINT 10 1 20 2")] {
        assert_ne!(turn(&whole, false).unwrap(), whole);
        assert!((0..whole.len()).all(|length| turn(&whole[..length], false).is_err()));
    }
}

#[test]
fn entities_of_any_size_cross_the_ends_of_chunks() {
    let mut random = fastrand::Rng::with_seed(1);
    let (mut before, mut after) = (Vec::new(), Vec::new());
    for _ in 0..300 {
        let vertices = if random.u8(..50) == 0 { 20_000 } else { random.usize(1..200) };
        for groups in [&mut before, &mut after] {
            groups.push("0 POLYLINE 66 1 10 0 20 0 210 0 220 0 230 -1".to_owned());
        }
        for (x, y) in (0..vertices).map(|_| (random.u32(1..1000), random.u32(1000..9999))) {
            before.push(format!("0 VERTEX 10 {x} 20 {y}"));
            after.push(format!("0 VERTEX 10 {y}.0 20 -{x}.0"));
        }
    }
    assert!(turn(&text("ENTITIES", &before.join(" ")), false).unwrap() == text("ENTITIES", &after.join(" ")));
}

#[test]
fn groups_in_any_order_give_an_error_or_a_drawing_that_reads_again() {
    let names = "POLYLINE VERTEX LWPOLYLINE ARC HATCH MPOLYGON TEXT ATTRIB MTEXT INSERT DIMENSION ARC_DIMENSION LEADER \
        MULTILEADER IMAGE VIEWPORT VPORT VIEW UCS BLOCK ENDBLK LAYOUT SPATIAL_FILTER DICTIONARY TOLERANCE HELIX";
    let names: Vec<&str> = names.split_whitespace().collect();
    let codes = [1, 2, 3, 9, 38, 40, 41, 42, 43, 44, 45, 46, 47, 50, 51, 70, 72, 75, 91, 92, 100, 101, 310, 1000, 1001];
    let values = ["0", "1", "2", "-1", "0.5", "4000.25", "1e308", "nan", "Model", "AcDbLayout", "MVIEW", "$EXTMIN"];
    let mut random = fastrand::Rng::with_seed(2);
    let mut rewritten = 0;
    for round in 0..20_000 {
        let mut groups = vec![format!("0 {}", random.choice(&names).unwrap())];
        for _ in 0..random.usize(..20) {
            let [x, y, z] = [(); 3].map(|()| values[random.usize(..8)]);
            let (code, point) =
                (random.choice(codes).unwrap(), random.choice([10, 10, 11, 12, 16, 17, 210, 1011]).unwrap());
            groups.push(match random.u8(..10) {
                0 => format!("0 {}", random.choice(&names).unwrap()),
                1..=3 => format!("{point} {x} {} {y} {} {z}", point + 10, point + 20),
                _ => format!("{code} {}", if (10..100).contains(&code) { x } else { random.choice(values).unwrap() }),
            });
        }
        let section = random.choice(["ENTITIES", "ENTITIES", "BLOCKS", "TABLES", "OBJECTS"]).unwrap();
        let model = "0 ENDSEC 0 SECTION 2 ENTITIES 0 LINE 10 1 20 1 11 5000 21 5000";
        if let Ok(output) = turn(&text(section, &format!("{} {model}", groups.join(" "))), round % 2 == 0) {
            datumsync_dxf::check(&output[..]).unwrap();
            rewritten += 1;
        }
    }
    assert!(rewritten > 10_000);
}
