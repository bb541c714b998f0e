use crate::{SHIFT, gdal, pipeline, program};

#[test]
fn a_geodatabase_keeps_its_datasets_aliases_domains_ids_and_relationships() {
    let program = program();
    gdal(
        &program,
        r#"
data = gdal.GetDriverByName('OpenFileGDB').Create('a.gdb', 0, 0, 0, 0)
crs = osr.SpatialReference(); crs.ImportFromEPSG(2435)
data.AddFieldDomain(ogr.CreateCodedFieldDomain('uses', '', ogr.OFTString, 0, {'r': '住宅'}))
options = ['FEATURE_DATASET=地籍', 'LAYER_ALIAS=A & B', 'XYTOLERANCE=0.25', 'CREATE_SHAPE_AREA_AND_LENGTH_FIELDS=YES']
parcels = data.CreateLayer('宗地', crs, ogr.wkbMultiPolygon, options)
field = ogr.FieldDefn('use', ogr.OFTString); field.SetWidth(4); field.SetAlternativeName('用途'); field.SetDomainName('uses')
parcels.CreateField(field)
feature = ogr.Feature(parcels.GetLayerDefn()); feature['use'] = 'r'; feature.SetFID(7)
feature.SetGeometry(ogr.CreateGeometryFromWkt('MULTISURFACE(CURVEPOLYGON(CIRCULARSTRING(400000 2520000,400001 2520001,400002 2520000,400001 2519999,400000 2520000)))'))
parcels.CreateFeature(feature)
data.CreateLayer('owners', None, ogr.wkbNone).CreateField(ogr.FieldDefn('parcel', ogr.OFTInteger))
data = None; data = gdal.OpenEx('a.gdb', gdal.OF_UPDATE)
link = gdal.Relationship('owns', '宗地', 'owners', gdal.GRC_ONE_TO_MANY)
link.SetLeftTableFields(['OBJECTID']); link.SetRightTableFields(['parcel'])
assert data.AddRelationship(link)
data = None
"#,
    );
    program.run(&format!("convert a.gdb b.gdb {SHIFT}")).succeeds();
    program.run(&format!("convert a.gdb b.gdb {SHIFT} --overwrite")).succeeds();
    gdal(
        &program,
        r#"
data = gdal.OpenEx('b.gdb'); parcels = data.GetLayer('宗地')
same(data.GetRootGroup().OpenGroup('地籍').GetVectorLayerNames(), ['宗地'])
same((data.GetFieldDomain('uses').GetEnumeration(), data.GetRelationshipNames()), ({'r': '住宅'}, ['owns']))
same((fields('a.gdb'), code('b.gdb')), (fields('b.gdb'), '4547'))
same([(f.GetAlternativeName(), f.GetDomainName()) for f in parcels.schema if f.name == 'use'], [('用途', 'uses')])
feature = parcels.GetFeature(7)
assert feature.geometry().HasCurveGeometry() and abs(feature.geometry().GetEnvelope()[0] - 400100) < 1e-3
result = data.ExecuteSQL('GetLayerDefinition 宗地'); xml = result.GetNextFeature()[0]; data.ReleaseResultSet(result)
assert '<AliasName>A &amp; B<' in xml and '<XYTolerance>0.25<' in xml, xml
"#,
    );
}

#[test]
fn each_format_holds_the_rows_or_rejects_them() {
    let program = program();
    gdal(
        &program,
        r#"
columns = [('name', ogr.OFTString, 0, 0), ('big', ogr.OFTInteger64, 0, 0)]
layer('a.gpkg', ogr.wkbPolygon, [(square(0), '甲 <&>', 5), (square(20), None, 2**53 + 1), (None, 'c', None)], columns)
"#,
    );
    for (target, code, kept) in [("b.gdb", 4, "[0, 2]"), ("b.fgb", 0, "[0, 1, 2]"), ("b.gml", 0, "[0, 1, 2]")] {
        program.run(&format!("convert a.gpkg {target} {SHIFT} --on-error skip")).exits(code);
        gdal(
            &program,
            &format!(
                r#"
west = lambda wkt: wkt and round(ogr.CreateGeometryFromWkt(wkt).GetEnvelope()[0], 3)
expected = [(400100, '甲 <&>', 5), (400120, None, 2**53 + 1), (None, 'c', None)]
same({{(west(row[0]), *row[-2:]) for row in rows('{target}')}}, {{expected[index] for index in {kept}}})
same(code('{target}'), '4547')
"#
            ),
        );
    }
}

#[test]
fn a_geodatabase_is_kept_in_step() {
    let program = program();
    gdal(&program, "layer('a.gpkg', ogr.wkbPolygon, [(square(20 * i), str(i)) for i in range(5)])");
    pipeline(&program, "a.gpkg", "b.gdb", "");
    program.run("sync p.toml").succeeds();
    gdal(&program, "data = ogr.Open('a.gpkg', 1); data.GetLayer(0).DeleteFeature(2); data = None");
    assert_eq!(program.run("sync p.toml --json").json(0)["tables"][0]["deleted"], 1);
    program.run("verify p.toml").succeeds();
    gdal(
        &program,
        "data = ogr.Open('b.gdb'); same([(f.GetFID(), f['name']) for f in data.GetLayer(0)], [(1, '0'), (3, '2'), (4, '3'), (5, '4')])",
    );
}

#[test]
fn a_geodatabase_keeps_the_ids_that_rows_refer_to_and_says_what_it_loses() {
    let program = program();
    gdal(
        &program,
        r#"
data = gdal.GetDriverByName('OpenFileGDB').Create('a.gdb', 0, 0, 0, 0)
crs = osr.SpatialReference(); crs.ImportFromEPSG(2435)
wells = data.CreateLayer('wells', crs, ogr.wkbPoint, ['COLUMN_TYPES=global=esriFieldTypeGlobalID'])
wells.CreateField(ogr.FieldDefn('global', ogr.OFTString)); wells.CreateField(ogr.FieldDefn('kind', ogr.OFTInteger))
feature = ogr.Feature(wells.GetLayerDefn()); feature.SetFID(7); feature.SetGeometry(ogr.CreateGeometryFromWkt('POINT(400000 2520000)'))
wells.CreateFeature(feature)
data.CreateLayer('checks', None, ogr.wkbNone).CreateField(ogr.FieldDefn('well', ogr.OFTInteger))
data = None; data = gdal.OpenEx('a.gdb', gdal.OF_UPDATE)
link = gdal.Relationship('has', 'wells', 'checks', gdal.GRC_ONE_TO_MANY)
link.SetLeftTableFields(['OBJECTID']); link.SetRightTableFields(['well'])
assert data.AddRelationship(link)
data = None
items, old, new = 'a.gdb/a00000004.gdbtable', b'<ChildrenExpanded>false</ChildrenExpanded>', b'<SubtypeFieldName>kind</SubtypeFieldName> '
patched = raw(items).replace(b'<Name>wells</Name>\n  ' + old, b'<Name>wells</Name>\n  ' + new)
open(items, 'wb').write(patched)
"#,
    );
    let printed = program.shell("$DATUMSYNC convert a.gdb b.gdb --dry-run 2>&1").succeeds();
    assert!(printed.contains("the subtypes of wells are copied only to another File Geodatabase"), "{printed}");
    pipeline(&program, "a.gdb", "b.gdb", "");
    program.run("sync p.toml").succeeds();
    gdal(
        &program,
        "a, b = ogr.Open('a.gdb'), ogr.Open('b.gdb'); same(*[[(f.GetFID(), f['global']) for f in it.GetLayer('wells')] for it in (a, b)])",
    );
    std::fs::remove_file(program.path("a.gdb/a00000009.gdbtable")).unwrap();
    program.run("convert a.gdb c.gpkg").fails(1, &["a00000009.gdbtable", "wells", "missing"]);
}

#[test]
fn subtypes_reach_a_geodatabase_and_domains_a_geopackage() {
    let program = program();
    let items = r#"
SUBTYPES = ("<SubtypeFieldName>kind</SubtypeFieldName><DefaultSubtypeCode>1</DefaultSubtypeCode><Subtypes xsi:type='typens:ArrayOfSubtype'>"
    "<Subtype><SubtypeName>宅基地 &amp; 院</SubtypeName><SubtypeCode>1</SubtypeCode><FieldInfos><SubtypeFieldInfo>"
    "<FieldName>use</FieldName><DomainName>homes</DomainName></SubtypeFieldInfo></FieldInfos></Subtype></Subtypes>")
def items(path, number=4):
    data = ogr.Open(f'{path}/a0000000{number}.gdbtable')
    return [f.items() for f in data.GetLayer(0)]
"#;
    let make = r#"
data = gdal.GetDriverByName('OpenFileGDB').Create('a.gdb', 0, 0, 0, 0)
for name, codes in [('uses', {'r': '住宅', 'c': 'A & B'}), ('homes', {'r': '住宅'})]:
    data.AddFieldDomain(ogr.CreateCodedFieldDomain(name, '', ogr.OFTString, 0, codes))
data.AddFieldDomain(ogr.CreateRangeFieldDomain('parcels', '', ogr.OFTInteger, 0, 1, True, 9, True))
for table, shape in [('parcels', ogr.wkbPoint), ('owners', ogr.wkbNone)]:
    out = data.CreateLayer(table, None, shape)
    for name, field_type, domain in [('kind', ogr.OFTInteger, 'parcels'), ('use', ogr.OFTString, 'uses')]:
        field = ogr.FieldDefn(name, field_type); field.SetDomainName(domain); field.SetAlternativeName('别名'); out.CreateField(field)
data = None; data = ogr.Open('a.gdb/a00000004.gdbtable', 1)
for item in [item for item in data.GetLayer(0) if '<CLSID>' in (item['Definition'] or '')]:
    item['Definition'] = item['Definition'].replace('<IsTimeInUTC>', SUBTYPES + '<IsTimeInUTC>'); data.GetLayer(0).SetFeature(item)
data = None
"#;
    gdal(&program, &format!("{items}{make}"));
    program.shell("$DATUMSYNC convert a.gdb b.gdb && $DATUMSYNC convert a.gdb c.gpkg").succeeds();
    let printed = program.shell("$DATUMSYNC convert a.gdb d.gdb --drop use 2>&1").succeeds();
    assert!(printed.contains(r#"subtypes are not copied, since column "use""#), "{printed}");
    let check = r#"
import sqlite3, xml.dom.minidom
kept = [item for item in items('b.gdb') if SUBTYPES in (item['Definition'] or '')]
same(sorted(item['Name'] for item in kept), ['owners', 'parcels'])
assert all(xml.dom.minidom.parseString(item['Definition']) for item in kept)
assert {item['UUID'] for item in kept} <= {link['DestID'] for link in items('b.gdb', 6)}
assert not any('Subtype' in (item['Definition'] or '') for item in items('d.gdb'))
data = gdal.OpenEx('b.gdb'); same(data.GetFieldDomain('homes').GetEnumeration(), {'r': '住宅'})
data = gdal.OpenEx('c.gpkg'); limits = data.GetFieldDomain('parcels')
same((data.GetFieldDomain('uses').GetEnumeration(), limits.GetMinAsDouble(), limits.GetMaxAsDouble()), ({'r': '住宅', 'c': 'A & B'}, 1, 9))
for table in ['parcels', 'owners']: same([f.GetDomainName() for f in data.GetLayer(table).schema], ['parcels', 'uses'])
same(sqlite3.connect('c.gpkg').execute('SELECT title FROM gpkg_data_columns').fetchall(), [('别名',)] * 4)
"#;
    gdal(&program, &format!("{items}{check}"));
}

#[test]
fn degrees_without_a_crs_keep_their_decimals_in_a_geodatabase() {
    let program = program();
    program.write("a.csv", "wkt\nPOINT (113.123456789 -23.1)\n");
    program.run("convert a.csv b.gdb").succeeds();
    gdal(
        &program,
        "point = ogr.CreateGeometryFromWkt(rows('b.gdb')[0][0]); assert abs(point.GetX() - 113.123456789) + abs(point.GetY() + 23.1) < 1e-9",
    );
}

#[test]
fn gml_holds_every_kind_of_geometry_to_the_bit_and_columns_whose_names_are_alike() {
    let program = program();
    let shapes = r#"
shapes = ['POINT (400000.12345678912 2520000.1)', 'LINESTRING Z (0 1 2,3 4 5)', 'POLYGON ((0 0,0 9,9 9,0 0),(1 2,1 3,2 3,1 2))',
    'MULTIPOINT ((1 2),(3 4))', 'MULTILINESTRING ((0 0,1 2))', 'MULTIPOLYGON (((0 0,0 9,9 9,0 0)))', 'CIRCULARSTRING (0 0,1 1,2 0)',
    'GEOMETRYCOLLECTION (POINT (1 2),LINESTRING (0 0,1 2))', 'COMPOUNDCURVE ((0 -1,0 0),CIRCULARSTRING (0 0,1 1,2 0))',
    'MULTISURFACE (CURVEPOLYGON (COMPOUNDCURVE (CIRCULARSTRING (0 0,1 1,2 0),(2 0,0 0))))', 'MULTICURVE (CIRCULARSTRING (0 0,1 1,2 0))',
    'TIN Z (((0 0 1,0 9 1,9 9 2,0 0 1)))', 'POLYHEDRALSURFACE Z (((0 0 1,0 9 1,9 9 2,0 0 1)))']
values = {'Name': 'a\n<&>', 'name': '乙', 'a b': 0.1 + 0.2, 'a_b': 2**62 + 1, '1st': True}
"#;
    gdal(
        &program,
        &format!(
            "{shapes}import json\njson.dump([values | {{'wkt': 'SRID=4547;' + wkt}} for wkt in shapes], open('a.json', 'w'))"
        ),
    );
    let printed = program.shell("$DATUMSYNC convert a.json b.gml 2>&1 && $DATUMSYNC convert b.gml c.gml").succeeds();
    assert!(printed.contains(r#"column "name" is named "name_1""#), "{printed}");
    let check = r#"
for path in ['b.gml', 'c.gml']:
    data = ogr.Open(path); features = list(data.GetLayer(0))
    same([f.geometry().ExportToIsoWkb() for f in features], [ogr.CreateGeometryFromWkt(wkt).ExportToIsoWkb() for wkt in shapes])
    same(features[0].items(), dict(zip(['gml_id', 'Name', 'name_1', 'a_b', 'a_b_1', '_1st'], ['a.1', *values.values()])))
    same(code(path), '4547')
    assert b'EPSG::4547"><gml:pos>2520000.1 400000.' in raw(path)
"#;
    gdal(&program, &format!("{shapes}{check}"));
}

#[test]
fn tables_become_a_drawing_and_a_drawing_a_table() {
    let program = program();
    let rows = [
        "POINT (400000.123456789 2520000),界址点,J1",
        "\"LINESTRING Z (0 0 1,5 5 2)\",,",
        "\"POLYGON ((0 0,0 9,9 9,0 0))\",,",
        "\"CIRCULARSTRING (0 0,3 9,10 10)\",,",
    ];
    program.write("宗地.csv", format!("wkt,Layer,Text,holder\n{},张三\n", rows.join(",张三\n")));
    program.run("convert 宗地.csv b.dxf").succeeds();
    program.run("convert b.dxf c.gpkg").succeeds();
    gdal(
        &program,
        r#"
data = ogr.Open('c.gpkg'); point, line, ring, arc = data.GetLayer('b')
same((point['Layer'], point['Text'], point.geometry().GetX(), line['Layer']), ('界址点', 'J1', 400000.123456789, '宗地'))
same([it.geometry().ExportToIsoWkt() for it in (line, ring)], ['LINESTRING Z (0 0 1,5 5 2)', 'LINESTRING Z (0 0 0,0 9 0,9 9 0,0 0 0)'])
same([it['holder'] for it in (point, line, ring, arc)], ['张三'] * 4)
true_arc = ogr.CreateGeometryFromWkt('CIRCULARSTRING (0 0,3 9,10 10)')
assert abs(arc.geometry().Length() - true_arc.Length()) < 1e-9
assert max(abs(a - b) for a, b in zip(arc.geometry().GetEnvelope(), true_arc.GetEnvelope())) < 0.01
same(raw('b.dxf').decode('gbk').count('1000\nholder=张三\n'), 4)
text = raw('b.dxf').decode('gbk')
open('new.dxf', 'wb').write(text.replace('AC1009', 'AC1027').encode())
open('mislabelled.dxf', 'wb').write(text.replace('ANSI_936', 'ANSI_1252').encode('gbk'))
"#,
    );
    for name in ["new", "mislabelled"] {
        assert_eq!(program.run(&format!("convert {name}.dxf - --target-format json")).json(0)[0]["Layer"], "界址点");
    }
}

#[test]
fn gml_keeps_the_types_of_dates_and_their_zones() {
    let program = program();
    let columns = "[('day', ogr.OFTDate, 0, 0), ('time', ogr.OFTDateTime, 0, 0), ('small', ogr.OFTInteger, 0, 0)]";
    let rows = "[(square(0), '2024-01-02', '2024-01-02T03:04:05.5' + zone, 1) for zone in ['Z', '+08:00', '']]";
    gdal(&program, &format!("layer('a.gpkg', ogr.wkbPolygon, {rows}, {columns})"));
    program.run("convert a.gpkg b.gml").succeeds();
    gdal(
        &program,
        "same([row[-3:] for row in rows('b.gml')], [row[-3:] for row in rows('a.gpkg')]); same(kind('b.gml'), ogr.wkbPolygon)",
    );
}

#[test]
fn a_geodatabase_keeps_early_times_and_gives_none_a_zone() {
    let program = program();
    let times = ["1965-03-04T00:00:00", "1899-12-31T23:59:59", "1969-12-31T23:59:58", "1970-01-01T00:00:00"];
    gdal(
        &program,
        &format!(
            r#"
for path, flag in [('local.gdb', 'NO'), ('utc.gdb', 'YES')]:
    data = ogr.GetDriverByName('OpenFileGDB').CreateDataSource(path)
    out = data.CreateLayer('t', None, ogr.wkbNone, ['TIME_IN_UTC=' + flag]); out.CreateField(ogr.FieldDefn('at', ogr.OFTDateTime))
    for time in {times:?}:
        feature = ogr.Feature(out.GetLayerDefn()); feature['at'] = time + 'Z'; out.CreateFeature(feature)
    data = None
layer('a.gpkg', ogr.wkbPolygon, [(square(0), '2024-01-02T09:00:00' + zone) for zone in ['+08:00', '']], [('at', ogr.OFTDateTime, 0, 0)])
"#
        ),
    );
    let read = |name: &str| -> Vec<String> {
        let rows = program.run(&format!("convert {name} - --target-format json")).json(0);
        rows.as_array().unwrap().iter().map(|row| row["at"].as_str().unwrap().replace(".000", "")).collect()
    };
    for (name, zone, is_zoned) in [("local", "", "False"), ("utc", "Z", "True")] {
        program.run(&format!("convert {name}.gdb {name}-copy.gdb")).succeeds();
        assert_eq!(read(&format!("{name}-copy.gdb")), times.map(|time| format!("{time}{zone}")));
        program.run(&format!("convert {name}.gdb {name}.parquet")).succeeds();
        let zone = format!("pyarrow.parquet.read_schema('{name}.parquet').field('at').type.tz");
        gdal(&program, &format!("import pyarrow.parquet\nsame(bool({zone}), {is_zoned})"));
    }
    let printed = program.shell("$DATUMSYNC convert a.gpkg b.gdb 2>&1").succeeds();
    assert!(printed.contains("converted to UTC"), "{printed}");
    assert_eq!(read("b.gdb"), ["2024-01-02T01:00:00", "2024-01-02T09:00:00"]);
}

#[test]
fn heights_that_a_geodatabase_would_change_make_a_faulty_row() {
    let program = program();
    program.write("arc.csv", "wkt\n\"CIRCULARSTRING Z (0 0 1,1 1 50,2 0 3)\"\n");
    program.run("convert arc.csv b.gdb").fails(1, &["middle point"]);
    program.write("mixed.csv", "wkt\n\"LINESTRING (0 0,1 1)\"\n\"LINESTRING Z (0 0 1,1 1 2)\"\n");
    program.run("convert mixed.csv b.gdb").fails(1, &["other rows have heights and it has none"]);
    program.write("level.csv", "wkt\n\"CIRCULARSTRING Z (0 0 5,1 1 5,2 0 5)\"\n");
    program.run("convert level.csv b.gdb").succeeds();
    gdal(&program, "assert '(0 0 5,1 1 5,2 0 5)' in rows('b.gdb')[0][0], rows('b.gdb')");
}

#[test]
fn gml_text_is_read_as_it_stands() {
    let program = program();
    let read = |name: &str, column: &str| -> serde_json::Value {
        let rows = program.run(&format!("convert {name} - --target-format json")).json(0);
        rows.as_array().unwrap().iter().map(|row| row[column].clone()).collect()
    };
    let texts = serde_json::json!(["  lead ", "", null, " ", "\n<", "a b"]);
    let row =
        |text| serde_json::json!({"text": text, "code": "007", "size": 5, "boundedBy": "x", "wkt": "POINT (1 2)"});
    program.write("a.json", serde_json::Value::from_iter(texts.as_array().unwrap().iter().map(row)).to_string());
    program.run("convert a.json b.gml").succeeds();
    assert_eq!(read("b.gml", "text"), texts);
    assert_eq!(read("b.gml", "boundedBy_1")[0], "x");
    let others = program.read("b.gml").replace("<app:text></app:text>", "<app:text/>").replace(">5<", "><");
    program.write("b.gml", format!("\u{feff}{others}"));
    assert_eq!(read("b.gml", "text"), texts);
    assert!(read("b.gml", "size")[0].is_null());
    std::fs::remove_file(program.path("b.xsd")).unwrap();
    assert_eq!(read("b.gml", "text"), texts);
    assert_eq!(read("b.gml", "code")[0], "007");
}
