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
    for (target, code, kept) in [("b.gdb", 4, "[0, 2]"), ("b.fgb", 4, "[0, 1]"), ("b.gml", 0, "[0, 1, 2]")] {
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
