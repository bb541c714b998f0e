//! Each file is read and copied to its own format, whose writer takes its style from what the reader found.

use std::path::{Path, PathBuf};

use datumsync_cadastre::{BoundaryText, Cass};
use datumsync_connector::{Result, Value, wkb};
use datumsync_files::{Format, Options, Output, Reader, format_named};
use datumsync_flatgeobuf::FlatGeobuf;
use datumsync_gml::{Gml, open_flat};
use datumsync_kml::Kml;
use datumsync_shapefile::{Packing, Reading, Shapefile};

use super::geometry::SHAPES;
use crate::{joined, parts, texts, with_file};

const MEMBERS: [&str; 4] = ["shp", "shx", "dbf", "cpg"];

fn copy(from: &dyn Format, source: &Path, to: &dyn Format, target: PathBuf) -> Result<()> {
    write(from.open(source, &Options::default())?, to, target)
}

fn write(mut reader: Box<dyn Reader>, to: &dyn Format, target: PathBuf) -> Result<()> {
    let (options, output) = (Options::default(), Output::Path(target));
    for name in reader.tables()? {
        let table = reader.describe(&name)?;
        to.limitations(&table, &options)?;
        let mut writer = to.create(&output, &table, &options)?;
        reader.scan(&table, &mut |mut batch| {
            let mut is_sound = vec![true; batch.rows];
            std::mem::take(&mut batch.faults).iter().for_each(|fault| is_sound[fault.row] = false);
            let batch = batch.filter(&is_sound)?;
            let cells = batch.cells()?;
            for (column, _) in table.geometry_columns() {
                for row in 0..batch.rows {
                    if let Value::Blob(geometry) = cells[column].get(row) {
                        wkb::measure(geometry).unwrap();
                    }
                }
            }
            writer.write(&batch).map(drop)
        })?;
        writer.finish()?;
    }
    reader.notes().map(drop)
}

pub(super) fn copies(format: &dyn Format, bytes: &[u8]) -> bool {
    with_file(format.info().extensions[0], bytes, |source, target| copy(format, source, format, target).is_ok())
}

pub fn in_gbk(text: &str) -> Vec<u8> {
    encoding_rs::GBK.encode(text).0.into_owned()
}

pub fn in_utf16(text: &str) -> Vec<u8> {
    [0xfeff].into_iter().chain(text.encode_utf16()).flat_map(u16::to_le_bytes).collect()
}

pub fn csv(bytes: &[u8]) -> bool {
    copies(format_named("csv").unwrap(), bytes)
}

pub fn csv_seeds() -> Vec<Vec<u8>> {
    let plain = "id,名称,x,y,day\r\n1,\"甲 \"\"乙\"\"\n丙\",400000.5,2520000.25,2020-01-31\r\n2,,1e3,-2,\r\n";
    let others = [
        plain,
        "\u{feff}sep=;\nid;area;WKT\n1;\"1,5\";POINT (1 2)\n2;2,5;SRID=4547;POINT Z (1 2 3)",
        "A title\n\nid\twkt\n007\tPOLYGON ((0 0,1 0,1 1,0 0))\n",
    ];
    [texts(&others), vec![in_gbk(plain), in_utf16(plain)]].concat()
}

pub fn json(bytes: &[u8]) -> bool {
    copies(format_named("json").unwrap(), bytes)
}

pub fn json_seeds() -> Vec<Vec<u8>> {
    texts(&[
        r#"[{"id": 1, "name": "a\"\u00e9\ud83d\ude00", "tags": [1, {"b": null}], "ok": true}, {"id": 2.5e3}]"#,
        "{\"id\": 1, \"wkt\": \"POINT (1 2)\"}\n{\"id\": 18446744073709551616, \"wkt\": null}\n",
        r#"{"total": 1, "data": [{"id": 1, "geom": {"type": "MultiPoint", "coordinates": [[1, 2, 3]]}}]}"#,
        r#"{"type": "FeatureCollection", "bbox": [0, 0, 1, 1], "crs": {"type": "name", "properties": {"name":
        "urn:ogc:def:crs:EPSG::4547"}}, "features": [{"type": "Feature", "id": 1, "properties": {"a": "b"}, "geometry":
        {"type": "MultiPolygon", "coordinates": [[[[0, 0], [1, 0], [1, 1], [0, 0]]]]}}, {"type": "Feature", "geometry":
        {"geometries": [{"type": "LineString", "coordinates": [[1, 2], [3, 4]]}], "type": "GeometryCollection"},
        "properties": null}]}"#,
    ])
}

/// The parts are the files of `MEMBERS`.
pub fn shapefile(bytes: &[u8]) -> bool {
    let parts = parts(bytes);
    with_file("shp", parts[0], |source, target| {
        for (extension, part) in MEMBERS.iter().zip(&parts).skip(1) {
            std::fs::write(source.with_extension(extension), part).unwrap();
        }
        let format = |reading| Shapefile { packing: Packing::Loose, reading };
        let target = |reading| target.with_file_name(format!("{reading:?}.shp"));
        let copies = |reading| copy(&format(reading), source, &format(reading), target(reading)).is_ok();
        copies(Reading::Once) & copies(Reading::Verbatim)
    })
}

/// Has our own writer make a file of each of the simple shapes, and returns what `read` takes from its path.
fn written(format: &dyn Format, read: impl Fn(&Path) -> Vec<u8>) -> Vec<Vec<u8>> {
    let seed = |shape: &&str| {
        let rows = format!(r#"[{{"id": 1, "名": "甲", "area": 2.5, "ok": true, "wkt": "{shape}"}}, {{"id": 2}}]"#);
        with_file("json", rows.as_bytes(), |source, target| {
            let target = target.with_extension(format.info().extensions[0]);
            copy(format_named("json").unwrap(), source, format, target.clone()).unwrap();
            read(&target)
        })
    };
    SHAPES[..6].iter().map(seed).collect()
}

pub fn shapefile_seeds() -> Vec<Vec<u8>> {
    written(&Shapefile { packing: Packing::Loose, reading: Reading::Once }, |path| {
        let mut members = MEMBERS.map(|extension| std::fs::read(path.with_extension(extension)).unwrap());
        // The table's header has today's date.
        members[2][1..4].fill(1);
        joined(&members)
    })
}

pub fn flatgeobuf(bytes: &[u8]) -> bool {
    copies(&FlatGeobuf, bytes)
}

pub fn flatgeobuf_seeds() -> Vec<Vec<u8>> {
    written(&FlatGeobuf, |path| std::fs::read(path).unwrap())
}

/// The parts are a file and its schema. GDAL gets none that holds more than flat features.
pub fn gml(bytes: &[u8]) -> bool {
    let parts = parts(bytes);
    with_file("gml", parts[0], |source, target| {
        parts.get(1).iter().for_each(|schema| std::fs::write(source.with_extension("xsd"), schema).unwrap());
        let reader = open_flat(source, &Options::default()).ok().flatten();
        reader.is_some_and(|reader| write(reader, &Gml, target).is_ok())
    })
}

pub fn gml_seeds() -> Vec<Vec<u8>> {
    let ring = "<LinearRing><posList srsDimension='3'>0 0 1 9 0 1 9 9 1 0 0 1</posList></LinearRing>";
    let arcs = "<Curve><segments><Arc><pos>0 0</pos><pos>1 1</pos><pos>2 0</pos></Arc>\
        <LineStringSegment><coordinates>2,0 0,0</coordinates></LineStringSegment></segments></Curve>";
    let shapes = [
        "<Point srsName='urn:ogc:def:crs:EPSG::4490'><coord><X>23</X><Y>113</Y></coord></Point>",
        &format!("<Polygon><exterior>{ring}</exterior><interior>{ring}</interior></Polygon>"),
        &format!("<Polygon><exterior><Ring><curveMember>{arcs}</curveMember></Ring></exterior></Polygon>"),
        &format!("<MultiCurve><curveMembers>{arcs}{ring}</curveMembers></MultiCurve>"),
    ];
    let head = "<?xml version='1.0' encoding='GBK'?><c xmlns='http://www.opengis.net/gml'><member><a fid='a.1'>";
    let values = "<n>5</n><on>2024-01-05Z</on><at>2024-01-05T08:00:00.5+08:00</at><s>甲 &amp;</s>";
    let schema = br#"<schema><element name="a" type="aType" substitutionGroup="_Feature"/><complexType name="aType">
        <complexContent><extension><sequence><element name="g" type="gml:SurfacePropertyType"/>
        <!-- srsName="EPSG:4490" --><element name="n" type="short"/><element name="on" type="date"/>
        <element name="at" type="dateTime"/></sequence></extension></complexContent></complexType></schema>"#;
    let files = shapes.map(|shape| in_gbk(&format!("{head}<g>{shape}</g>{values}</a></member></c>")));
    files.into_iter().flat_map(|file| [joined(&[file.clone(), schema.into()]), file]).collect()
}

/// KML is only read.
pub fn kml(bytes: &[u8]) -> bool {
    with_file("kml", bytes, |source, target| copy(&Kml, source, format_named("json").unwrap(), target).is_ok())
}

pub fn kml_seeds() -> Vec<Vec<u8>> {
    let ring = "<LinearRing><coordinates>0,0,1 9,0,1 9,9,1 0,0,1</coordinates></LinearRing>";
    let placemarks = [
        "<name>甲 &amp; &#20057;</name><description><![CDATA[<b>]]></description>\
         <Point><coordinates>1, 2</coordinates></Point>",
        r##"<ExtendedData><SchemaData schemaUrl="#s"><SimpleData name="n">5</SimpleData></SchemaData>
        <Data name="by"><value>a</value></Data></ExtendedData><TimeStamp><when>2024-05</when></TimeStamp>"##,
        "<gx:Track><when>2024-05-01</when><gx:coord>113 23 5</gx:coord><gx:coord>114 24 6</gx:coord></gx:Track>",
        &format!("<MultiGeometry><Polygon><outerBoundaryIs>{ring}</outerBoundaryIs></Polygon>{ring}</MultiGeometry>"),
    ];
    let head = r#"<?xml version="1.0" encoding="UTF-8"?><kml xmlns:gx="g"><Document><!-- a -->
        <Schema id="s"><SimpleField name="n" type="int"/></Schema><Folder><name>f</name>"#;
    placemarks.map(|own| format!("{head}<Placemark>{own}</Placemark></Folder></Document></kml>").into_bytes()).into()
}

pub fn boundary_text(bytes: &[u8]) -> bool {
    copies(&BoundaryText, bytes)
}

pub fn boundary_text_seeds() -> Vec<Vec<u8>> {
    let text = "[属性描述]\r\n坐标系=2000国家大地坐标系\r\n几度分带=3\r\n投影类型=高斯克吕格\r\n计量单位=米\r\n带号=38\r\n\
        精度=0.001\r\n转换参数=0,0,0,0,0,0,0\r\n[地块坐标]\r\n8,0.06,007,地块一,面,F49,住宅,,@\r\n\
        J1,1,2520000.000,38400000.000\r\nJ2,1,2520020.000,38400000.000\r\nJ3,1,2520020.000,38400020.000\r\n\
        J1,1,2520000.000,38400000.000\r\nJ4,2,2520005.000,38400001.000\r\nJ5,2,2520009.000,38400001.000\r\n\
        J6,2,2520009.000,38400003.000\r\nJ4,2,2520005.000,38400001.000\r\n";
    vec![text.into(), in_gbk(text)]
}

pub fn cass(bytes: &[u8]) -> bool {
    copies(&Cass, bytes)
}

pub fn cass_seeds() -> Vec<Vec<u8>> {
    let text = "1,,400000.125,2520000.500,12.50\r\n点2,房角,400001.000,2520001.000,,more\r\n3,,,,\r\n";
    vec![text.into(), in_gbk(text), in_utf16(text)]
}
