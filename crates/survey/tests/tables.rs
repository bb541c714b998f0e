//! One set of points, saved in many ways.
#![cfg(test)]

use datumsync_error::{Kind, Result};
use datumsync_geodesy::Angles;
use datumsync_survey::{Axes, Reading, read_document};
use rust_xlsxwriter::{Format, Workbook};

/// From east, from north, to east, to north. The last is a check point.
const POINTS: [[f64; 4]; 3] = [
    [40120.5, 28011.2, 38426801.912, 2558322.4],
    [-1120.25, 31011.0, 38385561.7, 2561322.25],
    [45000.0, 999.125, 38431681.0, 2531310.333],
];

const NORTH_FIRST: Reading = Reading { axes: Some(Axes::NorthEast), angles: None };

fn read(bytes: impl AsRef<[u8]>, reading: Reading) -> Result<Vec<(String, [f64; 4], bool)>> {
    let document = read_document(bytes.as_ref(), reading)?;
    let points = document.control_points().unwrap().points().iter();
    Ok(points
        .map(|point| (point.name.clone(), [point.from[0], point.from[1], point.to[0], point.to[1]], point.is_check))
        .collect())
}

fn expected() -> Vec<(String, [f64; 4], bool)> {
    POINTS.iter().enumerate().map(|(index, &point)| (format!("点{index}"), point, index == 2)).collect()
}

/// `order` says which of a point's four numbers each column holds.
fn text(header: &str, delimiter: &str, order: [usize; 4], spell: impl Fn(f64) -> String) -> String {
    let row = |(name, point, is_check): (String, [f64; 4], bool)| {
        format!(
            "{name}{delimiter}{}{delimiter}{}\r\n",
            order.map(|at| spell(point[at])).join(delimiter),
            if is_check { "是" } else { "" }
        )
    };
    format!("{header}\r\n{}", expected().into_iter().map(row).collect::<String>())
}

fn plain(header: &str, order: [usize; 4]) -> String {
    text(header, ",", order, |value| value.to_string())
}

const HEADER: &str = "name,from_east,from_north,to_east,to_north,check";

#[test]
fn headers_in_either_language_and_any_order_give_the_same_points() {
    for (header, order) in [
        (HEADER, [0, 1, 2, 3]),
        (
            "Point ID,Target Northing (m),Target Easting (m),Source Northing (m),Source Easting (m),Check point",
            [3, 2, 1, 0],
        ),
        ("Survey of 2024\r\n\r\nStation,E1,N1,E2,N2,Check", [0, 1, 2, 3]),
        ("点名,原X,原Y,新X,新Y,检核", [1, 0, 3, 2]),
        ("点号，北京54X，北京54Y，CGCS2000 X，CGCS2000 Y，是否检核点", [1, 0, 3, 2]),
        ("点名,目标横坐标,目标纵坐标,横坐标,纵坐标,检查点", [2, 3, 0, 1]),
        ("控制点成果表,,,,,\r\n点名,目标坐标系,,源坐标系,,检核\r\n,X(m),Y(m),X(m),Y(m),", [3, 2, 1, 0]),
    ] {
        assert_eq!(read(plain(header, order), NORTH_FIRST).unwrap(), expected(), "{header}");
    }
}

#[test]
fn encodings_delimiters_and_number_styles_give_the_same_points() {
    let chinese = plain("点名,源东坐标,源北坐标,目标东坐标,目标北坐标,检核", [0, 1, 2, 3]);
    let with = |delimiter, spell: &dyn Fn(f64) -> String| {
        text(&HEADER.replace(',', delimiter), delimiter, [0, 1, 2, 3], spell).into_bytes()
    };
    let grouped = |value: f64| format!("{value:.3}").replace("38426", "38,426,").replace("2558", "2,558,");
    for (case, bytes) in [
        ("GBK", encoding_rs::GBK.encode(&chinese).0.into_owned()),
        ("UTF-8 with a BOM", format!("\u{feff}{chinese}").into_bytes()),
        ("UTF-16", format!("\u{feff}{chinese}").encode_utf16().flat_map(u16::to_le_bytes).collect()),
        ("notes and totals", format!("{chinese},,,,,\r\n合计,1,2,3,4,\r\n制表 2024\r\n").into_bytes()),
        ("semicolons and decimal commas", with(";", &|value| value.to_string().replace('.', ","))),
        ("spaces between thousands", with(";", &|value| grouped(value).replace(',', " ").replace('.', ","))),
        ("tabs and thousands", with("\t", &grouped)),
        ("spaces", with("   ", &|value| value.to_string())),
        ("quotes and a true minus", with(",", &|value| format!("\"{value}\"").replace('-', "−"))),
    ] {
        assert_eq!(read(bytes, Reading::default()).unwrap(), expected(), "{case}");
    }
}

#[test]
fn a_workbook_with_a_cover_sheet_and_merged_headings_gives_the_same_points() {
    let (mut workbook, format) = (Workbook::new(), Format::new());
    workbook.add_worksheet().write(0, 0, "封面").unwrap();
    let sheet = workbook.add_worksheet().set_name("成果").unwrap();
    sheet.merge_range(1, 1, 1, 6, "公共点成果表", &format).unwrap();
    sheet.merge_range(2, 1, 3, 1, "点名", &format).unwrap();
    sheet.merge_range(2, 2, 2, 3, "城市坐标系", &format).unwrap();
    sheet.merge_range(2, 4, 2, 5, "2000国家大地坐标系", &format).unwrap();
    sheet.write_row(3, 2, ["X", "Y", "X", "Y", "类型"]).unwrap();
    for (row, (name, [east, north, to_east, to_north], is_check)) in (4..).zip(expected()) {
        sheet.write(row, 1, name).unwrap().write_row(row, 2, [north, east, to_north]).unwrap();
        sheet.write_row(row, 5, [to_east.to_string().as_str(), if is_check { "检核点" } else { "C级" }]).unwrap();
    }
    let bytes = workbook.save_to_buffer().unwrap();
    assert_eq!(read(&bytes, NORTH_FIRST).unwrap(), expected());
    assert!(read(&bytes[..bytes.len() / 2], NORTH_FIRST).unwrap_err().to_string().contains("cannot be read"));
}

#[test]
fn packed_angles_are_read_only_when_asked_and_never_taken_for_degrees() {
    let table = "点名,B,L,北坐标,东坐标\nA,30.302515,114.3,1,2\nB,30.151234,114.150011,3,4\nC,30.451234,114.250011,5,6\nD,30.051234,114.050011,7,8";
    assert!(read(table, Reading::default()).unwrap_err().to_string().contains("DD.MMSS"));
    let whole_seconds = table.replace("2515", "25").replace("1234", "12").replace("0011", "11");
    assert!(read(whole_seconds, Reading::default()).unwrap_err().to_string().contains("DD.MMSS"));
    let first =
        |table: &str, angles| read(table, Reading { axes: None, angles: Some(angles) }).map(|points| points[0].1);
    assert_eq!(first(table, Angles::Degrees).unwrap()[0], 114.3);
    let table = table.replace("1,2", "3375000.5,524000.75");
    assert_eq!(first(&table, Angles::Packed).unwrap(), [114.5, 30.5 + 25.15 / 3600.0, 524000.75, 3375000.5]);
    assert!(first(&table.replace("114.3,", "114.7,"), Angles::Packed).unwrap_err().to_string().contains("line 2"));
}

#[test]
fn points_go_by_their_lines_where_a_name_could_be_a_coordinate() {
    let names = |name: &str| {
        let points = read(plain(HEADER, [0, 1, 2, 3]).replace("点1", name), Reading::default()).unwrap();
        [points[0].0.clone(), points[1].0.clone()]
    };
    for name in ["31872.461", "-31872.4", "x=31872.461", "\"31872,461\"", "114°30′25″"] {
        assert_eq!(names(name), ["line 2", "line 3"], "{name}");
    }
    for name in ["440106001", "1.2", "K12+345.678", "GPS-2024-001"] {
        assert_eq!(names(name), ["点0", name]);
    }
}

#[test]
fn doubtful_tables_are_refused_by_place_and_without_quoting_a_coordinate() {
    let good = plain(HEADER, [0, 1, 2, 3]);
    for (table, words) in [
        (plain("name,from_x,from_y,to_x,to_y,check", [0, 1, 2, 3]), "--axes"),
        (
            good.replace("31011", "31O11").replace("\r\n点1", "\r\n\r\n点1"),
            "line 4, column \"from_north\": the coordinate is not",
        ),
        (good.replace("31011", ""), "line 3, column \"from_north\": the coordinate is missing"),
        (good.replace("38385561.7", "3.84E+07"), "scientific notation"),
        (good.replace("31011", "31011,5,5"), "more cells"),
        (good.replace("点1,-1120.25,31011,38385561.7,2561322.25,", "点1 -1120.25 31011 1 2"), "line 3"),
        (good.replace("是", "maybe"), "neither yes nor no"),
        (good.replace("点1", "点0"), "named 点0"),
        (
            good.replace("点0", "31872.461").replace("点1", "31872.461"),
            "lines 2 and 3: two control points have the same",
        ),
        (good.replace("点0", "31872").replace("点2", "31872"), "lines 2 and 4"),
        ("A,x=31872.461,y=17364.8,x=31.5,y=31.6\nB,x=1,y=2,x=3,y=4".to_owned(), "line 2, column 2"),
        ("A,x=31872.461,y=17364.8,x=31.5,y=31.6\nB,1,2,3,4".to_owned(), "column 2 and column 3"),
        ("A,x=31872.461,y=17364.8,x=31.5,y=31.6,x=31.7\nB,1,2,3,4,5".to_owned(), "unclear which of column 2"),
        (good.replace("to_east", "from_east"), "unclear which"),
        (good.replace(HEADER, ""), "neither a JSON document nor a table"),
        (HEADER.to_owned(), "no points"),
        (String::new(), "neither"),
        (format!("{}\nA;310,110;1,000;2,000;3,000", HEADER.replace(',', ";")), "decimals or thousands"),
    ] {
        let error = read(&table, Reading::default()).unwrap_err();
        let text = error.to_string();
        assert!(error.kind() == Kind::Parameters && text.contains(words) && !text.contains("31"), "{words}: {text}");
    }
}
