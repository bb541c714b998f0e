//! A surveyor's table becomes a layer of points.

use crate::{SHIFT, gdal, pipeline, program};

const MARKS: &str = "name,X,Y\nJ1,2520000.25,400000.5\nJ2,,\n";

const PAIR: &str = "--east Y --north X --from EPSG:2435";

#[test]
fn a_map_gets_points_unasked_and_a_database_when_asked() {
    let program = program();
    program.write("marks.csv", MARKS);
    for (format, flag) in [("shp", ""), ("geojson", ""), ("fgb", ""), ("gpkg", " --point"), ("gdb", " --point")] {
        program.run(&format!("convert marks.csv out.{format} {PAIR} {SHIFT}{flag}")).succeeds();
        let check = "same(sorted(rows(path), key=lambda row: row[1]),
    [('POINT (400100.5 2520200.25)', 'J1', '2520200.250', '400100.500'), (None, 'J2', blank, blank)])
same((kind(path), code(path)), (ogr.wkbPoint, '4547'))";
        // A dBASE table has no empty text.
        gdal(&program, &format!("path = 'out.{format}'\nblank = None if 'shp' in path else ''\n{check}"));
    }
}

#[test]
fn a_table_gets_no_column_unasked_and_says_how_to_ask() {
    let program = program();
    program.write("marks.csv", MARKS);
    let printed = program.run(&format!("convert marks.csv out.gpkg {PAIR} {SHIFT}")).succeeds();
    assert!(printed.contains("--point"), "{printed}");
    gdal(&program, "same(kind('out.gpkg'), ogr.wkbNone)");
    assert!(!program.run(&format!("convert marks.csv out.csv {PAIR} {SHIFT}")).succeeds().contains("--point"));
    program.run("convert marks.csv other.gpkg --point").exits(2);
}

#[test]
fn a_point_has_the_digits_that_its_text_loses() {
    let program = program();
    program.write("marks.csv", "lon,lat\n113.5,23.1\n");
    program.run("convert marks.csv out.gpkg --east lon --north lat --point --from 4490 --to 4547").succeeds();
    let check = "ends = [osr.SpatialReference(), osr.SpatialReference()]
for crs, epsg in zip(ends, [4490, 4547]): crs.ImportFromEPSG(epsg); crs.SetAxisMappingStrategy(osr.OAMS_TRADITIONAL_GIS_ORDER)
expected = osr.CoordinateTransformation(*ends).TransformPoint(113.5, 23.1)
data = ogr.Open('out.gpkg'); feature = data.GetLayer(0).GetNextFeature()
assert all(abs(a - b) < 1e-6 for a, b in zip(feature.geometry().GetPoint_2D(), expected))";
    gdal(&program, check);
}

#[test]
fn points_need_no_transformation_and_half_a_point_is_a_faulty_row() {
    let program = program();
    program.write("marks.csv", format!("{MARKS}J3,2520000,\n"));
    let convert = "convert marks.csv out.gpkg --east Y --north X --point --drop X --drop Y";
    program.run(convert).fails(1, &["line 4", "\"Y\" is empty"]);
    program.run(&format!("{convert} --on-error skip")).exits(4);
    gdal(&program, "same(rows('out.gpkg'), [('POINT (400000.5 2520000.25)', 'J1'), (None, 'J2')])");
}

#[test]
fn a_sync_moves_the_point_with_its_columns() {
    let program = program();
    let table = "[[tables]]\nname = 'marks'\nkey = ['name']\ncoordinates = [{ east = 'Y', north = 'X', point = true }]";
    pipeline(&program, "marks.csv", "out.gpkg", &format!("from = 'EPSG:2435'\n{table}"));
    for text in [MARKS, "name,X,Y\nJ1,,\nJ2,2520001,400002\n"] {
        program.write("marks.csv", text);
        program.run("sync p.toml").succeeds();
        program.run("verify p.toml").succeeds();
    }
    gdal(&program, "same([row[0] for row in rows('out.gpkg')], [None, 'POINT (400102 2520201)'])");
    let written = program.run(&format!("init marks.csv new.gpkg {PAIR} {SHIFT} --point")).succeeds();
    assert!(written.contains("point = true"), "{written}");
}

#[test]
fn a_workbook_takes_the_point_as_text() {
    let program = program();
    program.write("marks.csv", MARKS);
    program.run("convert marks.csv marks.xlsx").succeeds();
    program.run(&format!("convert marks.xlsx out.xlsx {PAIR} {SHIFT} --point")).succeeds();
    gdal(&program, "assert any('POINT (400100.5 2520200.25)' in row for row in rows('out.xlsx'))");
}

#[test]
fn a_drawing_gets_points_unasked() {
    let program = program();
    program.write("marks.csv", MARKS.replace("J2,,\n", ""));
    program.run(&format!("convert marks.csv out.dxf {PAIR} {SHIFT}")).succeeds();
    gdal(&program, "same([row[0] for row in rows('out.dxf')], ['POINT (400100.5 2520200.25)'])");
}

#[test]
fn in_a_folder_a_map_with_such_columns_gets_no_second_geometry() {
    let program = program();
    program.shell("mkdir in").succeeds();
    program.write("in/marks.csv", MARKS);
    program.run(&format!("convert in/marks.csv in/map.shp {PAIR}")).succeeds();
    program.run(&format!("convert in out {PAIR} {SHIFT} --point --target-format gpkg")).succeeds();
    gdal(&program, "for name in 'map', 'marks': same(rows(f'out/{name}.gpkg')[0][0], 'POINT (400100.5 2520200.25)')");
}

#[test]
fn one_column_is_no_pair_and_a_sheet_without_the_pair_can_be_left_out() {
    let program = program();
    program.write("marks.csv", MARKS);
    program.run("convert marks.csv out.gpkg --east Y --north y --point").fails(2, &["named twice"]);
    let sheets = "book.active.append(['X', 'Y']); book.active.append([2520000, 400000]); book.create_sheet('notes').append(['a'])";
    gdal(&program, &format!("import openpyxl; book = openpyxl.Workbook(); {sheets}; book.save('marks.xlsx')"));
    let command = format!("convert marks.xlsx out.gpkg {PAIR} --point");
    program.run(&command).fails(2, &["\"notes\"", "--exclude"]);
    program.run(&format!("{command} --exclude notes")).succeeds();
}
