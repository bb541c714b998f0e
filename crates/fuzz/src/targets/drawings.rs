use datumsync_drawing::{Drawing, Fate};
use datumsync_dxf::check;
use datumsync_dxf::fuzz::turn;

use super::files::copies;
use crate::bytes;

const ENTITIES: &[&str] = &[
    "0 ARC 10 5 20 5 30 0 40 2 50 0 51 90 210 0 220 0 230 -1 1001 SOUTH 1011 5 1021 5 1031 0 1040 4000.5",
    "0 POLYLINE 66 1 70 8 10 0 20 0 0 VERTEX 10 1 20 2 30 3 42 0.5 0 VERTEX 10 4 20 5 0 SEQEND",
    "0 LWPOLYLINE 90 2 38 1 43 0.5 10 1 20 2 42 1 10 3 20 4 0 SPLINE 10 1 20 2 11 3 21 4 12 1 22 0",
    "0 HATCH 10 0 20 0 30 0 91 2 92 2 93 1 10 1 20 1 92 1 72 2 10 1 20 1 40 1 50 0 51 360 \
     75 0 52 0 43 0 44 0 45 1 46 1",
    "0 TEXT 10 1 20 2 40 1 1 X=4000.25 50 30 72 1 11 1 21 2 0 MTEXT 10 1 20 2 11 1 21 0 3 a 1 {\\fa;b\\P}",
    "0 INSERT 66 1 2 B 10 1 20 2 41 2 50 10 0 ATTRIB 10 1 20 2 1 a 0 SEQEND 0 ELLIPSE 10 1 20 2 11 3 21 0 40 0.5",
    "0 DIMENSION 2 *D1 70 38 10 1 20 2 11 3 21 4 13 5 23 6 42 4000.25 0 LEADER 10 1 20 2 0 TOLERANCE 10 1 20 2",
    "0 MULTILEADER 300 CONTEXT_DATA{ 10 1 20 2 30 0 302 LEADER{ 10 1 20 2 303 } 301 } 0 IMAGE 10 1 20 2 11 1 21 0",
    "0 SPLINE 71 2 40 0 40 0 40 0 40 1 40 1 40 1 41 1 41 2 41 1 10 0 20 0 10 1 20 1 10 2 20 0",
    "0 HATCH 91 2 92 1 72 1 10 0 20 0 11 9 21 0 72 3 10 0 20 0 11 9 21 0 40 0.5 50 0 51 90 73 1 \
     72 4 94 1 10 0 20 4 10 0 20 0 92 2 10 1 20 1 42 1 10 2 20 1 42 1 75 1",
    "0 POLYLINE 70 64 0 VERTEX 70 192 10 1 20 2 0 VERTEX 70 128 71 1 72 -1 0 SEQEND \
     0 POLYLINE 70 17 71 1 72 1 0 VERTEX 10 1 20 2 0 MESH 100 AcDbSubDMesh 10 1 20 2 93 2 90 1 90 0",
    "0 WIPEOUT 10 1 20 2 11 1 21 0 12 0 22 1 14 0 24 0 14 1 24 1 0 MLINE 11 1 21 2 13 0 23 1 74 2 41 1 41 0",
    "0 POINT 10 1 20 2 1001 DATUMSYNC 1000 a=^J\\U+D83D\\U+DE00\\M+5BDE7 0 MTEXT 10 1 20 2 1 %%c\\S1#2;界",
    "0 VIEWPORT 67 1 10 1 20 2 12 3 22 4 16 0 26 0 36 1 17 0 27 0 45 9 51 0 69 2 0 MLINE 10 1 20 2 11 1 21 2",
];

/// The output must be a drawing too. It is also read as a table, with arcs and with chords.
pub fn dxf(bytes: &[u8]) -> bool {
    let moves = |is_secret| turn(bytes, is_secret).map(|output| check(&output[..]).unwrap()).is_ok();
    moves(false)
        | moves(true)
        | copies(Drawing::of(Fate::Transformed, true), bytes)
        | copies(Drawing::of(Fate::Copied, false), bytes)
}

pub fn dxf_seeds() -> Vec<Vec<u8>> {
    let line = "0 LINE 10 1 20 1 11 5000 21 5000";
    let sections = format!(
        "0 SECTION 2 HEADER 9 $EXTMIN 10 1 20 1 9 $EXTMAX 10 9 20 9 9 $UCSORG 10 0 20 0 0 ENDSEC \
         0 SECTION 2 TABLES 0 VPORT 12 1 22 1 16 0 26 0 36 1 17 0 27 0 40 9 0 UCS 10 1 20 1 11 1 21 0 0 ENDSEC \
         0 SECTION 2 BLOCKS 0 BLOCK 2 B 10 0 20 0 0 CIRCLE 10 0 20 0 40 1 0 ENDBLK \
         0 BLOCK 2 *D1 10 0 20 0 0 INSERT 2 B 10 1 20 1 0 ENDBLK 0 ENDSEC \
         0 SECTION 2 ENTITIES {line} 0 INSERT 2 B 10 1 20 2 0 DIMENSION 2 *D1 10 1 20 2 0 ENDSEC \
         0 SECTION 2 OBJECTS 0 DICTIONARY 3 ACAD_GEOGRAPHICDATA 360 A 0 GEODATA 5 A 0 IMAGEDEF 1 a.tif \
         0 LAYOUT 100 AcDbLayout 1 Model 14 1 24 1 0 SPATIAL_FILTER 10 1 20 1 40 1 0 ENDSEC 0 EOF"
    );
    let drawings = ENTITIES.iter().map(|own| format!("0 SECTION 2 ENTITIES {line} {own} 0 ENDSEC 0 EOF"));
    let binary = bytes![
        b"AutoCAD Binary DXF\r\n\x1a\0\0\0SECTION\0\x02\0ENTITIES\0\0\0POINT\0\x46\0\x01\0\x36\x01\x02ab\x0a\0",
        1f64.to_le_bytes(),
        [20, 0],
        2f64.to_le_bytes(),
        b"\0\0ENDSEC\0\0\0EOF\0",
    ];
    drawings.chain([sections]).map(|groups| groups.replace(' ', "\n").into_bytes()).chain([binary]).collect()
}
