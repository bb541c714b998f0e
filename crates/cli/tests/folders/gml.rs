use datumsync_testkit::Program;
use serde_json::{Value, json};

use crate::{gdal, program};

/// Fails if a file has to go to GDAL.
const ALONE: &str = "DATUMSYNC_GDAL=absent $DATUMSYNC";

const HELD: &str = r#"
def held(path):
    data, tables = gdal.OpenEx(path, open_options=['WRITE_GFS=NO'] if path.endswith('gml') else []), {}
    for own in map(data.GetLayer, range(data.GetLayerCount())):
        crs = own.GetSpatialRef()
        columns = [(f.name, f.type, f.GetSubType(), f.width if f.type == ogr.OFTString else 0) for f in own.schema]
        rows = [(f.geometry() and f.geometry().ExportToIsoWkb().hex(), f.items()) for f in own]
        tables[own.GetName()] = (own.GetGeometryColumn(), own.GetGeomType(), crs and crs.GetAuthorityCode(None), columns, rows)
    return tables
"#;

#[test]
fn what_gdal_writes_in_any_version_reads_as_gdal_reads_it() {
    let program = program();
    gdal(
        &program,
        r#"
random.seed(6)
def points(count): return [f'{random.randrange(100 << 6, 120 << 6) / 64} {random.randrange(20 << 6, 40 << 6) / 64}' + (f' {random.randrange(90) / 4}' if z else '') for _ in range(count)]
def listed(make): return '(' + ','.join(make() for _ in range(random.randint(1, 3))) + ')'
def line(): return '(' + ','.join(points(random.randint(2, 5))) + ')'
def loop(): own = points(random.randint(3, 5)); return '(' + ','.join(own + own[:1]) + ')'
def bent(is_closed=False):
    a, b, c, d = points(4)
    return f'COMPOUNDCURVE(CIRCULARSTRING({a},{b},{c}),({c},{d}' + (f',{a}))' if is_closed else '))')
def patch(): return random.choice([f'CURVEPOLYGON({bent(True)},{loop()})', listed(loop)])
straight = {ogr.wkbPoint: lambda: f'POINT({points(1)[0]})', ogr.wkbLineString: lambda: 'LINESTRING' + line(),
    ogr.wkbPolygon: lambda: 'POLYGON' + listed(loop), ogr.wkbMultiPoint: lambda: 'MULTIPOINT' + line(),
    ogr.wkbMultiLineString: lambda: 'MULTILINESTRING' + listed(line), ogr.wkbMultiPolygon: lambda: 'MULTIPOLYGON' + listed(lambda: listed(loop)),
    ogr.wkbGeometryCollection: lambda: f'GEOMETRYCOLLECTION(POINT({points(1)[0]}),LINESTRING{line()})'}
curved = {ogr.wkbCompoundCurve: lambda: random.choice([bent(), 'LINESTRING' + line()]),
    ogr.wkbCurvePolygon: lambda: random.choice([f'CURVEPOLYGON({bent(True)})', 'POLYGON' + listed(loop)]),
    ogr.wkbMultiCurve: lambda: 'MULTICURVE' + listed(lambda: random.choice([bent(), line()])), ogr.wkbMultiSurface: lambda: 'MULTISURFACE' + listed(patch)}
moment = lambda: f'20{random.randint(10, 29)}-0{random.randint(1, 9)}-1{random.randint(0, 9)}'
columns = [('持有人', ogr.OFTString, 0, lambda: random.choice(['张 <&> "三"', '007', 'a\nb '])), ('floors', ogr.OFTInteger, 0, lambda: random.randint(-9, 99)),
    ('serial', ogr.OFTInteger64, 0, lambda: random.getrandbits(62)), ('area', ogr.OFTReal, 0, lambda: random.uniform(0, 1e4)),
    ('is_let', ogr.OFTInteger, ogr.OFSTBoolean, lambda: random.randint(0, 1)), ('since', ogr.OFTDate, 0, moment),
    ('seen', ogr.OFTDateTime, 0, lambda: moment() + random.choice(['T08:09:10', 'T08:09:10.250Z', 'T23:00:00+08:00']))]
for number in range(36):
    version, z = ['GML2', 'GML3', 'GML3.2'][number % 3], number % 4 == 3
    options = [f'FORMAT={version}', 'SRSNAME_FORMAT=' + ['SHORT', 'OGC_URN', 'OGC_URL'][number // 3 % 3], 'XSISCHEMA=' + ['EXTERNAL', 'OFF'][number // 18]]
    data = ogr.GetDriverByName('GML').CreateDataSource(f'{number}.gml', options)
    crs = osr.SpatialReference(); crs.ImportFromEPSG(random.choice([4490, 4547, 3857])); crs.SetAxisMappingStrategy(osr.OAMS_TRADITIONAL_GIS_ORDER)
    makers = straight | (curved if version != 'GML2' and not z else {})
    for name, shape in zip(['a', '宗地', 'c'], random.sample(list(makers), random.randint(1, 3))):
        # In GML 2, GDAL loses the heights of a layer that has a schema.
        z = z and (version != 'GML2' or number >= 18)
        out = data.CreateLayer(name, crs, ogr.GT_SetZ(shape) if z else shape)
        for column, field_type, subtype, _ in columns:
            field = ogr.FieldDefn(column, field_type); field.SetSubType(subtype); out.CreateField(field)
        for row in range(8):
            feature = ogr.Feature(out.GetLayerDefn())
            for column, _, _, make in columns:
                if row == 0 or random.random() < 0.8: feature[column] = make()
                elif random.random() < 0.5: feature.SetFieldNull(column)
            if row != 5: feature.SetGeometry(ogr.CreateGeometryFromWkt(makers[shape]()))
            out.CreateFeature(feature)
    data = None
"#,
    );
    program.shell(&format!("for n in $(seq 0 35); do {ALONE} convert $n.gml $n.gpkg || exit; done")).succeeds();
    let compare = "gdal.SetConfigOption('GML_FIELDTYPES', 'ALWAYS_STRING')
for number in range(36): same((number, held(f'{number}.gpkg')), (number, held(f'{number}.gml')))";
    gdal(&program, &format!("{HELD}{compare}"));
}

fn collection(namespaces: &str, features: &[&str]) -> String {
    let members: String =
        features.iter().map(|own| format!("\n<gml:featureMember><a>{own}</a></gml:featureMember>")).collect();
    format!(r#"<Collection xmlns:gml="http://www.opengis.net/gml" {namespaces}>{members}</Collection>"#)
}

fn schema(properties: &str) -> String {
    format!(
        r#"<schema><element name="a" type="aType" substitutionGroup="gml:_Feature"/><complexType name="aType">
        <complexContent><extension><sequence>{properties}</sequence></extension></complexContent></complexType></schema>"#
    )
}

#[track_caller]
fn read(program: &Program) -> Value {
    program
        .shell(&format!(
            "{ALONE} convert a.gml a.csv --overwrite >&2 && $DATUMSYNC convert a.gml - --target-format json"
        ))
        .json(0)
}

fn point(attributes: &str, position: &str) -> String {
    format!("<at><gml:Point {attributes}><gml:pos>{position}</gml:pos></gml:Point></at>")
}

#[test]
fn each_spelling_of_a_crs_has_its_order_of_axes() {
    let program = program();
    let (east_first, north_first) = ("113 23", "23 113");
    let cases = [
        ("", "EPSG:4490", east_first),
        (r#"xmlns:fme="http://www.safe.com/gml/fme""#, "EPSG:4490", north_first),
        ("", "http://www.opengis.net/gml/srs/epsg.xml#4490", east_first),
        ("", "urn:ogc:def:crs:EPSG::4490", north_first),
        ("", "urn:ogc:def:crs:EPSG:6.9:4547", north_first),
        ("", "urn:x-ogc:def:crs:EPSG:4547", north_first),
        ("", "http://www.opengis.net/def/crs/EPSG/0/4547", north_first),
        ("", "urn:ogc:def:crs:EPSG::32650", east_first),
        ("", "urn:ogc:def:crs:OGC:1.3:CRS84", east_first),
    ];
    let mut expected = Vec::new();
    for (namespaces, name, position) in cases {
        let srs = format!(r#"srsName="{name}""#);
        let envelope = format!("<gml:boundedBy><gml:Envelope {srs}/></gml:boundedBy>\n");
        let inherited = collection(namespaces, &[&point("", position)]).replacen('\n', &envelope, 1);
        for text in [collection(namespaces, &[&point(&srs, position)]), inherited] {
            let number = expected.len();
            program.write(&format!("{number}.gml"), text);
            program.shell(&format!("{ALONE} convert {number}.gml {number}.gpkg")).succeeds();
            expected.push(name.replace("CRS84", "4326").rsplit([':', '/', '#']).next().unwrap().to_owned());
        }
    }
    let compare = "same((n, rows(f'{n}.gpkg'), code(f'{n}.gpkg')), (n, [('POINT (113 23)',)], own))
    if n % 2 == 0: same(rows(f'{n}.gml'), rows(f'{n}.gpkg'))";
    gdal(&program, &format!("for n, own in enumerate({expected:?}):\n    {compare}"));
}

#[test]
fn the_geometries_of_other_programs_read_as_gdal_reads_them() {
    let program = program();
    let list = |name: &str, points: &str| format!("<gml:{name}><gml:posList>{points}</gml:posList></gml:{name}>");
    let within = |names: &str, inner: &str| {
        names.rsplit(' ').fold(inner.to_owned(), |inner, name| format!("<gml:{name}>{inner}</gml:{name}>"))
    };
    let patch = within("PolygonPatch exterior", &list("LinearRing", "0 0 0 9 9 9 0 0"));
    let (straight, arc) = (list("LineStringSegment", "2 0 5 -5 0 0"), list("Arc", "0 0 1 1 2 0"));
    let shapes = [
        within("Surface patches", &patch),
        within("Surface patches", &patch.repeat(2)),
        within("MultiSurface surfaceMembers", &within("Surface patches", &patch.repeat(2)).repeat(2)),
        within("Polygon exterior Ring curveMember Curve segments", &format!("{arc}{straight}")),
        within("Curve segments", &format!("{straight}{}", list("LineStringSegment", "0 0 7 7"))),
        within("MultiCurve curveMembers Curve segments", &arc),
        within("CompositeCurve curveMember Curve segments", &arc),
        within("LineString", &[within("pos", "1 2 3"), within("pos", "4 5 6")].concat()),
        within("Point coord", &[within("X", "1.5"), within("Y", "2")].concat()),
        within("MultiPoint pointMembers", &within("Point coordinates", "\n 1e2,+2 ").repeat(2)),
    ];
    let features = shapes.map(|shape| format!("<at>{shape}</at>"));
    program.write("a.gml", collection("", &features.each_ref().map(String::as_str)));
    program.shell(&format!("{ALONE} convert a.gml a.gpkg")).succeeds();
    gdal(&program, "same(rows('a.gpkg'), rows('a.gml')); same(len(rows('a.gpkg')), 10)");
    for (points, dimension, kind) in
        [("0 0 0 9 9 9 0 0", 2, "CURVEPOLYGON"), ("0 0 1 0 9 1 9 9 1 0 0 1", 3, "POLYGON Z")]
    {
        let polygon = within("Polygon exterior", &list("LinearRing", points));
        let polygon = polygon.replacen('>', &format!(r#" srsDimension="{dimension}">"#), 1);
        program.write("b.gml", collection("", &[&format!("<at>{polygon}</at>")]));
        program.write("b.xsd", schema(r#"<element name="at" type="gml:SurfacePropertyType"/>"#));
        program.shell(&format!("{ALONE} convert b.gml b.gpkg --overwrite")).succeeds();
        gdal(
            &program,
            &format!("same(rows('b.gpkg'), rows('b.gml')); assert rows('b.gpkg')[0][0].startswith('{kind}')"),
        );
    }
}

#[test]
fn what_a_schema_omits_or_cannot_hold_is_kept() {
    let program = program();
    let declared = r#"<element ref="gml:pointProperty"/><element name="n" type="int"/><element name="id" type="decimal"/>
        <element name="code" type="decimal"/><element name="on" type="date"/><element name="seen" type="dateTime"/>"#;
    program.write("a.xsd", schema(declared));
    let at = point(r#"srsName="EPSG:4547""#, "1 2 3").replace("at>", "gml:pointProperty>");
    let values = "<n>5000000000</n><id>440106199001011234</id><on>2024-01-05+08:00</on>\
        <seen>2024-01-05T01:02:03.123456Z</seen><more> x</more><code>44010619900101123456</code>";
    program.write(
        "a.gml",
        collection("", &[&format!("{at}{values}")]).replace("</Coll", "<member><b><c/></b></member></Coll"),
    );
    program.shell(&format!("{ALONE} convert a.gml a.gpkg")).succeeds();
    let rows = program.run("convert a.gml - --table a --target-format json").json(0);
    assert_eq!(rows[0]["code"], "44010619900101123456");
    let values = ["n", "id", "on", "seen", "more"].map(|name| rows[0][name].clone());
    assert_eq!(
        json!(values),
        json!([5_000_000_000_i64, "440106199001011234", "2024-01-05", "2024-01-05T01:02:03.123456Z", " x"])
    );
    gdal(
        &program,
        "same((rows('a.gpkg', 'a')[0][0], code('a.gpkg'), rows('a.gpkg', 'b')), ('POINT Z (1 2 3)', '4547', [(None, '')]))",
    );
}

#[test]
fn xml_attributes_are_left_out_with_a_note() {
    let program = program();
    for (property, is_noted) in [(r#"<n code="K">x</n>"#, true), (r#"<n xsi:nil="true"/>"#, false)] {
        program.write("a.gml", collection("", &[property]));
        let report = program.run("convert a.gml a.gpkg --overwrite --json").json(0).to_string();
        assert_eq!(report.contains("the XML attributes of a"), is_noted, "{report}");
    }
}

#[test]
fn a_collection_without_features_keeps_its_crs() {
    let program = program();
    program.write("a.xsd", schema(r#"<element name="at" type="gml:PointPropertyType"/>"#));
    let envelope = r#"<gml:boundedBy><gml:Envelope srsName="EPSG:4547"/></gml:boundedBy></Coll"#;
    program.write("a.gml", collection("", &[]).replace("</Coll", envelope));
    program.shell(&format!("{ALONE} convert a.gml a.gpkg")).succeeds();
    gdal(&program, "same((rows('a.gpkg'), kind('a.gpkg'), code('a.gpkg')), ([], ogr.wkbPoint, '4547'))");
}

#[test]
fn text_is_read_in_the_declared_encoding_and_else_in_the_one_that_is_named() {
    let program = program();
    let body = collection("", &["<地类> 住宅用地</地类>", "<地类/>"]);
    let expected = json!([{"地类": " 住宅用地"}, {"地类": ""}]);
    for (declared, actual) in [
        ("GBK", "gbk"),
        ("GBK", "utf-8"),
        ("GB18030", "gb18030"),
        ("UTF-16", "utf-16"),
        ("UTF-8", "gbk"),
        ("UTF-8", "utf-8"),
    ] {
        program.write("text", format!(r#"<?xml version="1.0" encoding="{declared}"?>{body}"#));
        gdal(&program, &format!("open('a.gml', 'wb').write(raw('text').decode().encode('{actual}'))"));
        assert_eq!(read(&program), expected);
        assert_eq!(program.run("convert a.gml - --target-format json --encoding GBK").json(0), expected);
    }
}

#[test]
fn whatever_is_more_than_flat_goes_to_gdal_even_in_the_last_feature() {
    let program = program();
    let circle = "<at><gml:Curve><gml:segments><gml:Circle><gml:posList>0 0 1 1 2 0</gml:posList></gml:Circle>\
        </gml:segments></gml:Curve></at>";
    let goes_to_gdal = |last: &str, found: &str| {
        program.write("a.gml", collection("", &[["<n> 1</n>"; 3000].as_slice(), &[last]].concat()));
        program.shell(&format!("{ALONE} convert a.gml a.json --overwrite")).exits(1);
        let rows = program.run("convert a.gml - --target-format json").json(0);
        assert!(rows[3000].to_string().contains(found), "{}", rows[3000]);
        rows[0]["n"].clone()
    };
    for (last, found) in [
        ("<owner><name>Li</name></owner>", r#""name":"Li""#),
        ("<tag>a</tag><tag>b</tag>", r#"["a","b"]"#),
        (r#"<area uom="m2">5</area>"#, r#""area_uom":"m2""#),
        (circle, "CIRCULARSTRING"),
    ] {
        assert_eq!(goes_to_gdal(last, found), " 1");
    }
    program.write("a.xsd", schema(r#"<element name="n" type="int" maxOccurs="unbounded"/>"#));
    goes_to_gdal("<n>2</n>", "[2]");
    std::fs::remove_file(program.path("a.xsd")).unwrap();
    program.write("a.gfs", "<GMLFeatureClassList/>");
    program.shell(&format!("{ALONE} convert a.gml a.json --overwrite")).fails(1, &["GDAL"]);
}

#[test]
fn damage_is_named_with_its_place_and_no_other_file_is_read() {
    let program = program();
    let whole = collection("", &[&point("", "1 2"), &point("", "3 4"), "<n>x</n>"]);
    let zone = |code: u16| point(&format!(r#"srsName="EPSG:{code}""#), "1 2");
    program.write("other.txt", "private");
    let entity = format!(
        r#"<?xml version="1.0" encoding="GBK"?><!DOCTYPE c [<!ENTITY e SYSTEM "other.txt">]>{}"#,
        whole.replace(">x<", ">&e;<")
    );
    for (text, words) in [
        (whole[..whole.len() - 13].to_owned(), ["line 4", "cut short", "export it again"]),
        (whole.replace("4</gml:pos>", "4</gml:po>"), ["line 3", "not well-formed", "export it again"]),
        (whole.repeat(2), ["line 4", "another document", "export it again"]),
        (whole.replace("3 4", "3 4x"), ["correct the row", "row 2", "not a number"]),
        (collection("", &[&zone(4547), &zone(4548)]), ["correct the row", "row 2", "another CRS"]),
        (entity, ["a.gml", "never read", "remove the DOCTYPE"]),
    ] {
        program.write("a.gml", text);
        program.run("convert a.gml a.gpkg").fails(1, &words);
        assert!(!program.path("a.gpkg").exists());
    }
}

#[test]
fn a_flat_line_beside_one_with_heights_stays_flat_without_an_envelope_of_its_own() {
    let program = program();
    let lines = ["LINESTRING (1 2,3 4,5 6)", "LINESTRING Z (1 2 3,4 5 6)"];
    program.write("in.csv", format!("id,WKT\n1,\"{}\"\n2,\"{}\"\n", lines[0], lines[1]));
    let options = "-select id -dsco FORMAT=GML3.2 -dsco WRITE_FEATURE_BOUNDED_BY=NO";
    gdal(&program, &format!("gdal.VectorTranslate('in.gml', 'in.csv', options='{options}')"));
    let read = program.run("convert in.gml - --target-format csv").succeeds().replace(", ", ",");
    assert!(lines.iter().all(|line| read.contains(line)), "{read}");
}
