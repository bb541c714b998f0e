//! A drawing that is read as a table.

use datumsync_testkit::Program;
use serde_json::{Value, json};

use crate::{bare, ezdxf};

fn program() -> Program {
    let program = crate::program();
    program.write("tables.py", include_str!("tables.py"));
    program
}

#[track_caller]
fn rows(program: &Program, file: &str) -> Value {
    program.run(&format!("convert {file} - --target-format json")).json(0)
}

fn column(rows: &Value, name: &str) -> Value {
    rows.as_array().unwrap().iter().map(|row| row[name].clone()).collect()
}

fn with_blocks(blocks: &str, entities: &str) -> String {
    format!("0 SECTION 2 BLOCKS {blocks} 0 ENDSEC ").replace(' ', "\n") + &bare(entities)
}

#[test]
fn every_entity_lies_where_ezdxf_draws_it_as_arcs_and_as_chords() {
    let program = program();
    ezdxf(
        &program,
        "everything('R12').saveas('old.dxf', fmt='bin')
drawing = everything('R2018')
outer = drawing.blocks.new('OUTER', base_point=(2, 1))
outer.add_blockref('界桩', (4, 4), {'rotation': 90, 'xscale': 2, 'extrusion': MIRRORED})
outer.add_rational_spline([(0, 0), (1, 2), (3, 2), (4, 0)], [1, 3, 0.5, 1])
drawing.modelspace().add_blockref('OUTER', at(80, 0), {'rotation': 25, 'xscale': 3, 'yscale': -1.5})
drawing.modelspace().add_spline([at(80, 20), at(82, 25), at(88, 21), at(89, 24, 1)])
# ezdxf heeds tangents only in pairs.
drawing.modelspace().query('SPLINE')[0].dxf.end_tangent = (0.6, 0.8, 0)
drawing.saveas('new.dxf'); drawing.saveas('binary.dxf', fmt='bin')",
    );
    for line in ["old.dxf old.gpkg", "new.dxf new.gpkg", "new.dxf new.geojson"] {
        program.run(&format!("convert {line}")).succeeds();
    }
    ezdxf(
        &program,
        "from tables import *
for pair in [('old.dxf', 'old.gpkg'), ('new.dxf', 'new.gpkg'), ('new.dxf', 'new.geojson')]:
    assert_as_ezdxf_draws(*pair)
kinds = [row.geometry().GetGeometryName() for row in features('new.gpkg') if row['Entity'] == 'CIRCLE']
assert kinds == ['CIRCULARSTRING', 'CIRCULARSTRING', 'LINESTRING'], kinds",
    );
    assert_eq!(rows(&program, "new.dxf"), rows(&program, "binary.dxf"));
}

#[test]
fn random_entities_and_their_columns_are_as_gdal_reads_them() {
    let program = program();
    ezdxf(
        &program,
        "import random
random.seed(6)
drawing, size = blank('R2004'), lambda: random.uniform(0.5, 9)
model, spot = drawing.modelspace(), lambda: (random.uniform(-50, 50), random.uniform(-50, 50))
block = drawing.blocks.new('B', base_point=(1, 2))
block.add_arc((1, 1), 2, 30, 250); block.add_line((0, 0), (3, 1))
for _ in range(10):
    own = {'layer': '界址点', 'linetype': 'Continuous', 'extrusion': (0, 0, random.choice([1, -1]))}
    model.add_arc(spot(), size(), random.uniform(0, 360), random.uniform(0, 360), dxfattribs=own)
    bulges = [random.choice([0, random.uniform(-1.5, 1.5)]) for _ in range(4)]
    model.add_lwpolyline([(size(), size(), bulge) for bulge in bulges], 'xyb', close=random.random() < 0.5, dxfattribs=own)
    model.add_blockref('B', spot(), own | {'rotation': random.uniform(0, 360), 'xscale': -2, 'yscale': 2})
    model.add_text('宗地 45%%d', dxfattribs=own).set_placement(spot())
drawing.layout('Layout1').add_line((0, 0), (297, 0))
drawing.saveas('a.dxf')",
    );
    program.run("convert a.dxf a.gpkg").succeeds();
    ezdxf(&program, "from tables import *\nassert assert_as_gdal_reads('a.dxf', 'a.gpkg') == 31");
}

#[test]
fn a_hatch_has_its_holes_and_islands_whatever_the_order_of_its_edges() {
    let program = program();
    let square =
        |low: u8, high: u8| format!("92 2 10 {low} 20 {low} 10 {high} 20 {low} 10 {high} 20 {high} 10 {low} 20 {high}");
    let edges =
        "92 1 72 1 10 0 20 0 11 9 21 0 72 1 10 9 20 9 11 0 21 9 72 1 10 0 20 0 11 0 21 9 72 1 10 9 20 9 11 9 21 0";
    let hatch = |style: u8| format!("0 HATCH 91 3 {} {edges} {} 75 {style}", square(3, 4), square(1, 8));
    program.write("a.dxf", bare(&[0, 1, 2].map(hatch).join(" ")));
    let (outer, hole) = ("(0 0,9 0,9 9,0 9,0 0)", "(1 1,8 1,8 8,1 8,1 1)");
    let expected = json!([
        format!("MULTIPOLYGON (({outer},{hole}),((3 3,4 3,4 4,3 4,3 3)))"),
        format!("POLYGON ({outer},{hole})"),
        format!("POLYGON ({outer})"),
    ]);
    assert_eq!(column(&rows(&program, "a.dxf"), "geom").to_string().replace(", ", ","), expected.to_string());
}

#[test]
fn extended_data_and_attributes_become_columns_but_points_in_them_do_not() {
    let program = program();
    let insert = "0 INSERT 8 L 2 b 10 5 20 6 50 90 1001 SOUTH 1000 300000 1000 GB007 1070 3 1011 426812.5 1021 2558341.5 \
                  0 ATTRIB 10 7 20 8 2 NAME 1 J1 0 ATTRIB 10 0 20 0 2 HIDDEN 1 7 70 1 0 SEQEND";
    let many = format!("0 POINT 10 1 20 1 1001 SOUTH{}", " 1040 2.5".repeat(18));
    let block =
        "0 BLOCK 2 B 10 0 20 0 0 POINT 10 1 20 0 0 TEXT 8 0 10 2 20 0 40 3 1 x 0 ATTDEF 10 0 20 0 2 NAME 0 ENDBLK";
    program.write("a.dxf", with_blocks(block, &format!("{insert} {many}")));
    let rows = rows(&program, "a.dxf");
    for (name, expected) in [
        ("geom", json!(["POINT (5 7)", "POINT (5 8)", "POINT (7 8)", "POINT (1 1)"])),
        ("Entity", json!(["INSERT", "TEXT", "ATTRIB", "POINT"])),
        ("Layer", json!(["L", "L", null, null])),
        ("BlockName", json!(["b", "b", "b", null])),
        ("Text", json!([null, "x", "J1", null])),
        ("TextAngle", json!([null, 90.0, 0.0, null])),
        ("SOUTH", json!(["300000", "300000", null, "2.5"])),
        ("SOUTH_2", json!(["GB007", "GB007", null, "2.5"])),
        ("SOUTH_3", json!(["3", "3", null, "2.5"])),
        ("NAME", json!(["J1", "J1", null, null])),
        ("HIDDEN", json!(["7", "7", null, null])),
        ("MoreData", json!([null, null, null, "SOUTH=2.5\nSOUTH=2.5"])),
    ] {
        assert_eq!(column(&rows, name), expected, "{name}");
    }
    assert!(!rows.to_string().contains("426812"));
}

#[test]
fn the_cells_of_a_table_come_back_from_its_drawing() {
    let program = program();
    let remark = " a^b=c\n😀 %%d ß";
    program.write("a.json", json!([{"wkt": "LINESTRING (1 2,3 4)", "Text": "路", "备注": remark}]).to_string());
    program.run("convert a.json a.dxf").succeeds();
    let rows = rows(&program, "a.dxf");
    assert_eq!([&rows[0]["Text"], &rows[0]["备注"]], ["路", remark]);
}

#[test]
fn what_is_left_out_is_counted_and_paper_space_is_never_transformed() {
    let program = program();
    let entities = "0 CIRCLE 10 426812 20 2558341 40 50 1001 A 1010 1 1020 2 0 3DSOLID 0 3DSOLID 0 XLINE 10 1 20 1 \
                    0 LWPOLYLINE 0 INSERT 2 ELSEWHERE 10 0 20 0 0 POINT 67 1 10 5 20 5";
    program.write("a.dxf", bare(entities));
    assert_eq!(column(&rows(&program, "a.dxf"), "PaperSpace"), json!([null, true]));
    let ran = program.run("convert a.dxf a.gpkg --from EPSG:4547 --to EPSG:4490 --json");
    let report = ran.json(0).to_string();
    for note in [
        "left out: 2 3DSOLID, 1 XLINE, 1 empty INSERT, 1 empty LWPOLYLINE",
        "no place in the world and are left out: 1",
        "not drawn: 1",
        "which are not copied: 1",
    ] {
        assert!(report.contains(note), "{report}");
    }
    // In degrees, the circle is an ellipse.
    ezdxf(
        &program,
        "from tables import *
[row] = features('a.gpkg')
back = by_proj('+proj=pipeline +step +proj=unitconvert +xy_in=deg +xy_out=rad +step +proj=tmerc +lon_0=114 +x_0=500000 +ellps=GRS80')
[line] = lines_of(row.geometry())
assert np.allclose(np.linalg.norm(back(line[:, :2]) - (426812, 2558341), axis=1), 50, rtol=0, atol=1e-6)",
    );
}

#[test]
fn secret_parameters_are_told_by_no_angle_and_no_extended_data() {
    let program = program();
    let convert = |data: &str| {
        let text = format!("0 TEXT 10 426812.375 20 2558341.625 50 30 1 a 1001 SOUTH 1000 300000 {data}");
        program.write("a.dxf", bare(&text));
        program.run_with(&["convert", "a.dxf", "a.csv", "--overwrite", "--parameters-command", "cat similarity.json"])
    };
    assert!(convert("1011 426812.375 1021 2558341.625").succeeds().contains("secret rotation: 1"));
    let written = program.read("a.csv");
    assert!(
        written.contains(",a,0.0,,TEXT,") && written.contains("300000") && !written.contains("426812"),
        "{written}"
    );
    convert("1040 426812.375 1040 2558341.625").fails(1, &["SOUTH_2", "would give the secret parameters away"]);
}

#[test]
fn one_row_that_would_tell_secret_parameters_is_faulty_among_many_others() {
    let program = program();
    let spot =
        |at: u32| format!("0 TEXT 10 {} 20 {} 1 12.35 1001 A 1000 202101", 426_800 + 90 * at, 2_558_300 + 90 * at);
    let spots = (0..10).map(spot).collect::<Vec<_>>().join(" ");
    let blocks = "0 BLOCK 2 B 0 CIRCLE 10 0 20 0 40 1 0 ENDBLK 0 BLOCK 2 WORLD 0 POINT 10 426900 20 2558400 0 ENDBLK";
    let convert = |entity: &str, options: &str| {
        program.write("a.dxf", with_blocks(blocks, &format!("{spots} {entity}")));
        let secret = "--parameters-command 'cat similarity.json'";
        program.shell(&format!("$DATUMSYNC convert a.dxf a.csv --overwrite {secret} {options}"))
    };
    let far = "10 427600 20 2559100";
    let attributes = format!(
        "0 INSERT 2 B {far} 0 ATTRIB {far} 70 1 2 N 1 2558341.625 0 ATTRIB {far} 70 1 2 E 1 426812.375 0 SEQEND"
    );
    for (entity, words, cure) in [
        ("0 TEXT 10 426815 20 2558340 1 2558341.62", "column \"Text\"", "--drop Text"),
        (&format!("0 MTEXT 8 Z {far} 1 X=2558341.6"), "column \"Text\"", "--where \"Layer IS NULL\""),
        (&format!("0 POINT {far} 1001 A 1000 426812,2558341"), "column \"A\"", "--drop A"),
        (&attributes, "column \"N\" and \"E\"", "--east E --north N"),
        ("0 DIMENSION 8 Z 2 WORLD 10 0 20 0 70 6", "states source coordinates", "--where \"Layer IS NULL\""),
        ("0 CIRCLE 8 Z 10 0 20 0 40 2", "(0, 0)", "--where \"Layer IS NULL\""),
        ("0 INSERT 8 Z 2 B 10 0 20 0", "(0, 0)", "--where \"Layer IS NULL\""),
    ] {
        convert(entity, "").fails(1, &["line", words, "give the secret"]);
        convert(entity, cure).succeeds();
        let written = program.read("a.csv");
        assert!(written.lines().count() > 10 && !written.contains("2558341"), "{written}");
    }
    convert("0 INSERT 2 WORLD 10 0 20 0", "").succeeds();
}

#[test]
fn a_prj_file_declares_the_crs_unless_it_is_a_shapefiles() {
    let program = program();
    program.write("a.dxf", bare("0 POINT 10 500100 20 2558000"));
    program.run("convert a.dxf a.shp --from EPSG:4547 --to EPSG:4547").succeeds();
    program.run("convert a.dxf a.gpkg --to EPSG:4490").fails(2, &["source CRS"]);
    std::fs::remove_file(program.path("a.shp")).unwrap();
    let moved = rows(&program, "a.dxf --to EPSG:4490");
    assert!(moved[0]["geom"].to_string().contains("POINT (114"), "{moved}");
}

#[test]
fn blocks_may_come_last_and_one_height_gives_all_rows_a_z() {
    let program = program();
    let groups = "0 SECTION 2 ENTITIES 0 POINT 10 1 20 1 0 INSERT 2 B 10 5 20 5 0 ENDSEC \
                  0 SECTION 2 BLOCKS 0 BLOCK 2 B 10 0 20 0 0 POINT 10 1 20 0 30 2 0 ENDBLK 0 ENDSEC 0 EOF ";
    program.write("a.dxf", groups.replace(' ', "\n"));
    assert_eq!(column(&rows(&program, "a.dxf"), "geom"), json!(["POINT Z (1 1 0)", "POINT Z (6 5 2)"]));
}

#[test]
fn damage_and_endless_blocks_are_refused_with_their_place() {
    let program = program();
    let doubling =
        |level: u8| format!("0 BLOCK 2 B{level}{} 0 ENDBLK", format!(" 0 INSERT 2 B{}", level + 1).repeat(2));
    let doubling: Vec<String> = (0..30).map(doubling).collect();
    let point = "0 BLOCK 2 B0 0 POINT 10 1 20 1 0 ENDBLK";
    let insert = "0 INSERT 2 B0 10 1 20 1";
    for (drawing, words) in [
        (with_blocks("0 BLOCK 2 B0 0 INSERT 2 B0 0 ENDBLK", insert), ["line 21", "hold themselves"]),
        (with_blocks(&doubling.join(" "), insert), ["line", "limit of 10 million"]),
        (with_blocks(point, &format!("{insert} 70 32767 71 32767 44 1 45 1")), ["line 23", "limit of 10 million"]),
        (with_blocks("0 BLOCK 2 B0 0 POINT 10 x 20 1 0 ENDBLK", insert), ["line 11", "not a number"]),
        (bare("0 LINE 10 1 20 1 11 nan 21 1"), ["line 5", "not a finite number"]),
        (bare("0 SPLINE 71 3 10 1 20 1"), ["line 5", "do not agree"]),
        (bare("0 POINT 10 1 20 1").replace("0\nENDSEC\n0\nEOF\n", ""), ["line 11", "cut short"]),
        ("AC1032\0\0".to_owned(), ["DWG", "save it as DXF"]),
    ] {
        program.write("a.dxf", drawing);
        program.run("convert a.dxf a.gpkg").fails(1, &words);
        assert!(!program.path("a.gpkg").exists());
    }
}

#[test]
fn text_is_read_in_the_encoding_that_its_bytes_bear_out() {
    let program = program();
    ezdxf(
        &program,
        r"for name, version, page, codec, text in [
    ('gbk', 'AC1015', 'ANSI_936', 'gbk', '界址点測繪診'), ('belied', 'AC1027', 'ANSI_1252', 'gbk', '界址点宗地'),
    ('utf8', 'AC1015', 'ANSI_936', 'utf8', '界址点宗地'), ('big5', 'AC1015', 'ANSI_950', 'big5', '許功蓋'),
    ('school', 'AC1015', 'ANSI_936', 'gbk', '学校'), ('western', 'AC1015', 'ANSI_1252', 'cp1252', 'Straße')]:
    head = f'0 SECTION 2 HEADER 9 $ACADVER 1 {version} 9 $DWGCODEPAGE 3 {page} 0 ENDSEC 0 SECTION 2 ENTITIES 0 MTEXT 10 1 20 1 3 '
    own = (r'{\fSimSun|b0;' + text + r'}\P\M+5BDE7\S1#2;\\').encode(codec)
    Path(name + '.dxf').write_bytes((head.encode() + own[:14] + b' 1 ' + own[14:] + b' 0 ENDSEC 0 EOF ').replace(b' ', b'\n'))",
    );
    for (name, text) in [
        ("gbk", "界址点測繪診"),
        ("belied", "界址点宗地"),
        ("utf8", "界址点宗地"),
        ("big5", "許功蓋"),
        ("school", "学校"),
        ("western", "Straße"),
    ] {
        assert_eq!(rows(&program, &format!("{name}.dxf"))[0]["Text"], format!("{text}\n界1/2\\"), "{name}");
    }
    program.run("convert gbk.dxf a.gpkg --encoding UTF-8").fails(1, &["line 19", "not valid UTF-8", "--encoding"]);
}
