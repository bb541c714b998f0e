use crate::{SHIFT, gdal, program};

/// The first parcel's hole comes after its second polygon, whose ring is left open.
const BOUNDARY: &str = r#"
def text(system, east, north, parameters):
    def ring(number, first, x, y, side, closed=True):
        corners = [(0, 0), (0, side), (side, side), (side, 0), (0, 0)][:4 + closed]
        return [f'J{first + i % 4},{number},{north + y + b:.4f},{east + x + a:.4f}' for i, (a, b) in enumerate(corners)]
    lines = ['[扩展信息]', '备注=甲', '[属性描述]', '数据产生单位=某测绘院', f'坐标系={system}', '几度分带=3', '投影类型=高斯克吕格',
             '计量单位=米', '带号=38', '精度=0.001', f'转换参数={parameters}', '[地块坐标]', '14,0.0600,007,地块一,面,F49,住宅,,@',
             *ring(1, 1, 0, 0, 20), *ring(2, 5, 30, 0, 5, False), *ring(3, 9, 1, 1, 2), '@', *ring(1, 1, 50, 0, 5),
             '5,1,2,b,面,,,,x,y,z,@', *ring(1, 1, 70, 0, 5), '']
    return '\r\n'.join(lines).encode('gbk')
"#;

#[test]
fn boundary_text_changes_only_in_coordinates_and_grid() {
    let program = program();
    gdal(
        &program,
        &format!(
            "{BOUNDARY}\nopen('a.txt', 'wb').write(text('1954北京坐标系', 400000.5, 2520000.25, '1,2,3,4,5,6,7'))"
        ),
    );
    program.run("convert a.txt same.txt").succeeds();
    program.run(&format!("convert a.txt b.txt {SHIFT}")).succeeds();
    program.run("convert a.txt a.gpkg").succeeds();
    program.run(&format!("convert b.txt twice.txt --from EPSG:2435 {SHIFT}")).fails(1, &["transformed already"]);
    gdal(
        &program,
        &format!(
            r#"{BOUNDARY}
same(raw('a.txt'), raw('same.txt'))
same(raw('b.txt').decode('gbk'), text('2000国家大地坐标系', 400100.5, 2520200.25, ',,,,,,').decode('gbk'))
first = rows('a.gpkg')[0]
same((code('a.gpkg'), ogr.CreateGeometryFromWkt(first[0]).Area(), first[3], first[4]), ('2435', 421, '007', '地块一'))
assert first[0].startswith('MULTIPOLYGON (((400000.5 2520000.25')
open('cut.txt', 'wb').write(raw('a.txt')[:-70])
"#
        ),
    );
    program.run("convert cut.txt c.txt").fails(1, &["cut short"]);
}

#[test]
fn a_layer_becomes_boundary_text_unless_a_column_would_be_lost() {
    let program = program();
    gdal(
        &program,
        "layer('a.shp', ogr.wkbPolygon, [(square(0), '甲', 'x')], [('name', ogr.OFTString, 9, 0), ('owner', ogr.OFTString, 9, 0)])",
    );
    program.run("convert a.shp a.txt").fails(1, &["owner"]);
    program.run("convert a.shp a.txt --drop owner --target-encoding UTF-8").succeeds();
    let text = program.read("a.txt");
    for line in ["坐标系=1954北京坐标系", "带号=38", "5,,,甲,面,,,,@", "J2,1,2520010.000,400000.000"] {
        assert!(text.lines().any(|own| own == line), "{line}: {text}");
    }
}

#[test]
fn cass_points_keep_their_spelling_and_a_faulty_line_is_named() {
    let program = program();
    program.write("a.dat", "1,,400000.125,2520000.500,12.50\r\n点2,房角,400001.000,2520001.000,\r\n3,,,,\r\n");
    program.run(&format!("convert a.dat b.dat --from EPSG:2435 {SHIFT}")).succeeds();
    assert_eq!(
        program.read("b.dat"),
        "1,,400100.125,2520200.500,12.50\r\n点2,房角,400101.000,2520201.000,\r\n3,,,,\r\n"
    );
    program.run("convert a.dat a.gpkg").succeeds();
    gdal(
        &program,
        "same(rows('a.gpkg')[:2], [('POINT Z (400000.125 2520000.5 12.5)', '1', ''), ('POINT (400001 2520001)', '点2', '房角')])",
    );
    program.write("bad.dat", "1,,1,2,3\n\n2,,1,x,3\n");
    program.run("convert bad.dat c.dat").fails(1, &["line 3", "not a number"]);
}

#[test]
fn a_plain_sync_of_boundary_text_keeps_a_local_grids_name() {
    let program = program();
    program.write("p.toml", "name = 'p'\n[source]\nurl = 'a.txt'\n[target]\nurl = 'b.txt'");
    for north in ["28000.25", "28001.25"] {
        gdal(
            &program,
            &format!("{BOUNDARY}\nopen('a.txt', 'wb').write(text('城建坐标系', 40000.5, {north}, ',,,,,,'))"),
        );
        program.run("sync p.toml").succeeds();
        gdal(&program, "same(raw('b.txt').decode('gbk'), raw('a.txt').decode('gbk'))");
    }
}
