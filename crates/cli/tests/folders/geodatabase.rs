//! The geodatabases that are written without GDAL, held to those that GDAL writes.

use crate::{gdal, program};

const COMPARE: &str = r#"
import glob, xml.etree.ElementTree as tree
gdal.SetConfigOption('OPENFILEGDB_CREATOR', '')
def by_gdal(source, target):
    data, out = ogr.Open(source), ogr.GetDriverByName('OpenFileGDB').CreateDataSource(target)
    for name in sorted(own.GetName() for own in data):
        own = data.GetLayer(name)
        new = out.CreateLayer(name, own.GetSpatialRef(), own.GetGeomType(), ['FID=fid', 'GEOMETRY_NAME=geom', 'TIME_IN_UTC=NO'])
        new.CreateFields(own.schema)
        for row in own:
            copy = ogr.Feature(new.GetLayerDefn()); copy.SetFrom(row); copy.SetFID(row.GetFID()); new.CreateFeature(copy)
def members(node):
    """Later releases of GDAL differ from 3.6 in what is left out or respelled here."""
    try: text = float(node.text)
    except (TypeError, ValueError): text = (node.text or '').strip().replace('esriGeometryLine', 'esriGeometryPolyline')
    is_id = node.findtext('FieldType') == 'esriFieldTypeOID'
    kept = [own for own in node if own.tag not in ('DSID', 'LatestWKID') and not (is_id and own.tag == 'Length')]
    return node.tag, node.attrib, text, [members(own) for own in kept]
def own_table(path, number):
    data, items = ogr.Open(f'{path}/a0000000{number}.gdbtable'), ogr.Open(f'{path}/a00000004.gdbtable')
    names = {item['UUID']: item['Name'] for item in items.GetLayer(0)}
    cell = lambda name, value: members(tree.fromstring(value)) if name == 'Definition' and value else names.get(value, value)
    return [{name: cell(name, value) for name, value in row.items().items() if name != 'UUID'} for row in data.GetLayer(0)]
def found(path, name, box):
    data = ogr.Open(path); own = data.GetLayer(name); own.SetSpatialFilterRect(*box)
    return sorted(row.GetFID() for row in own if row.geometry().Intersects(own.GetSpatialFilter()))
"#;

#[test]
fn plain_tables_have_the_bytes_that_gdal_gives_them_and_need_no_gdal() {
    let program = program();
    let make = r#"
random.seed(1); data = ogr.GetDriverByName('GPKG').CreateDataSource('a.gpkg'); data.StartTransaction()
def points(count, z, x=None, y=None):
    return [f'{x + random.random()} {y + random.random()}' + f' {random.uniform(-50, 900)}' * z for _ in range(count)]
def triangle(*place): corners = points(3, *place); return '(' + ','.join(corners + corners[:1]) + ')'
line = lambda *place: '(' + ','.join(points(random.randint(2, 5), *place)) + ')'
KINDS = {'POINT': lambda *place: points(1, *place)[0], 'MULTIPOINT': lambda *place: ','.join(points(3, *place)),
    'LINESTRING': lambda *place: line(*place)[1:-1], 'MULTILINESTRING': lambda *place: f'{line(*place)},{line(*place)}',
    'POLYGON': lambda *place: f'{triangle(*place)},{triangle(*place)}', 'MULTIPOLYGON': lambda *place: f'({triangle(*place)}),({triangle(*place)})'}
FIELDS = [('名称', ogr.OFTString, 0, lambda: '地块' * random.randrange(60)), ('small', ogr.OFTInteger, ogr.OFSTInt16, lambda: random.randint(-999, 999)),
    ('whole', ogr.OFTInteger, 0, lambda: random.randint(-2**31, 2**31 - 1)), ('single', ogr.OFTReal, ogr.OFSTFloat32, random.random),
    ('double', ogr.OFTReal, 0, random.random), ('at', ogr.OFTDateTime, 0, lambda: f'{random.randint(1900, 2100)}-02-28T23:59:{random.randrange(60):02}Z'),
    ('bytes', ogr.OFTBinary, 0, lambda: b'\0\1'), ('eighth', ogr.OFTInteger, 0, lambda: 8)]
tables = [(f'{kind}{z}'.lower(), kind, z, [2435, 4490][z], 400) for kind in KINDS for z in (0, 1)]
for name, kind, z, epsg, count in sorted(tables + [('words', None, 0, 0, 3), ('zero', 'POLYGON', 0, 2435, 0)], key=lambda own: own[0]):
    crs = osr.SpatialReference(); crs.ImportFromEPSG(epsg or 4326); x, y = (113, 23) if z else (400000, 2520000)
    shape = lambda: ogr.CreateGeometryFromWkt(f'{kind} {"Z" * z} ({KINDS[kind](z, x + random.uniform(0, 30), y + random.uniform(0, 30))})')
    out = data.CreateLayer(name, crs if kind else None, shape().GetGeometryType() if kind else ogr.wkbNone)
    for field_name, field_type, subtype, _ in FIELDS:
        field = ogr.FieldDefn(field_name, field_type); field.SetSubType(subtype); field.SetWidth(200 * z * (field_type == ogr.OFTString)); out.CreateField(field)
    for number in range(count):
        row = ogr.Feature(out.GetLayerDefn()); row.SetFID(1 + number + 5000 * z * (number > 300))
        if kind and number % 50 != 7: row.SetGeometry(shape())
        for field_name, _, _, value in random.sample(FIELDS, 6):
            row.SetFieldBinaryFromHexString(field_name, value().hex()) if field_name == 'bytes' else row.SetField(field_name, value())
        out.CreateFeature(row)
data.CommitTransaction(); out = data = None
by_gdal('a.gpkg', 'theirs.gdb')
"#;
    gdal(&program, &format!("{COMPARE}{make}"));
    program.shell("DATUMSYNC_GDAL=absent $DATUMSYNC convert a.gpkg ours.gdb").succeeds();
    let check = r#"
same(sorted(os.listdir('ours.gdb')), sorted(os.listdir('theirs.gdb')))
for number in (4, 6):
    for pair in zip(own_table('ours.gdb', number), own_table('theirs.gdb', number), strict=True): same(*pair)
for name in sorted(os.listdir('ours.gdb')):
    ours, theirs = raw('ours.gdb/' + name), raw('theirs.gdb/' + name)
    number = int(name[1:9], 16) if name[0] == 'a' else 0
    if name.endswith('gdbtable'):
        # Items have random ids, and the size of the index's cells is a matter of choice.
        start = 44 + struct.unpack_from('<I', ours, 40)[0]
        cells = ours.find(b'\3f\0i\0d\0', 40, start) - 8
        pieces = [slice(40, start)] if number in (4, 6) else [slice(0, cells), slice(cells + 8, None)] if cells > 0 else [slice(None)]
        assert all(ours[piece] == theirs[piece] for piece in pieces), (name, [at for at, (a, b) in enumerate(zip(ours, theirs)) if a != b][:9], start)
    elif not name.endswith('spx') and not 0 < number < 9: assert ours == theirs, name
data = ogr.Open('a.gpkg')
for own in [own for own in data if own.GetGeomType() != ogr.wkbNone and len(own)]:
    west, _, south, _ = own.GetExtent()
    for x, y in [(west + 6 * step, south + 5 * step) for step in range(5)]:
        ours, theirs = [found(path, own.GetName(), (x, y, x + 8, y + 8)) for path in ('ours.gdb', 'theirs.gdb')]
        assert ours and ours == theirs, own.GetName()
"#;
    gdal(&program, &format!("{COMPARE}{check}"));
}

#[test]
fn an_index_of_three_levels_finds_every_point_in_a_box() {
    let program = program();
    let mut random = fastrand::Rng::with_seed(1);
    let rows: String =
        (0..120_000).map(|_| format!("POINT ({} {})\n", random.u32(1000..9000), random.u32(1000..9000))).collect();
    program.write("a.csv", format!("geom\n{rows}"));
    program.run("convert a.csv b.gdb").succeeds();
    let check = r#"
same(struct.unpack('<5I', raw('b.gdb/a00000009.spx')[-20:])[1:3], (3, 120000))
points = [tuple(map(int, line[7:-2].split())) for line in list(open('a.csv'))[1:]]
for west in range(900, 9000, 990):
    inside = [id for id, (x, y) in enumerate(points, 1) if west <= x <= west + 200 and 4000 <= y <= 4400]
    same(found('b.gdb', 'a', (west - 0.5, 3999.5, west + 200.5, 4400.5)), inside)
"#;
    gdal(&program, &format!("{COMPARE}{check}"));
}

#[test]
fn gdal_takes_over_at_a_late_curve_or_a_name_that_must_change() {
    let program = program();
    let straight: String = (0..20_000).map(|row| format!("\"LINESTRING (1000 {row},1001 {row})\",{row}\n")).collect();
    program.write("a.csv", format!("geom,n\n{straight}\"CIRCULARSTRING (5000 0,5001 1,5002 0)\",last\n"));
    gdal(
        &program,
        "layer('b.gpkg', ogr.wkbPolygon, [(square(0), 'x')]); gdal.VectorTranslate('b.gpkg', 'b.gpkg', accessMode='update', layerName='c d')",
    );
    program.shell("$DATUMSYNC convert a.csv a.gdb && $DATUMSYNC convert b.gpkg b.gdb").succeeds();
    let check = r#"
read = rows('a.gdb')
same([row[1] for row in read], [*map(str, range(20000)), 'last'])
assert 'CIRCULARSTRING' in read[-1][0] and read[7][0] == 'MULTILINESTRING ((1000 7,1001 7))', read[7]
same((found('a.gdb', 'a', (999, 6.5, 1002, 7.5)), found('a.gdb', 'a', (4999, -1, 5003, 2))), ([8], [20001]))
same((rows('b.gdb', 'b'), code('b.gdb')), (rows('b.gdb', 'c_d'), '2435'))
"#;
    gdal(&program, &format!("{COMPARE}{check}"));
}

#[test]
fn from_alone_labels_the_data_and_a_note_says_that_empty_geometries_become_null() {
    let program = program();
    let point = "POINT (512345.678901234 2512345.678901234)";
    program.write("a.csv", format!("geom,n\n{point},1\nPOINT EMPTY,2\n"));
    let report = program.run("convert a.csv a.gdb --from EPSG:4547").succeeds();
    assert!(report.contains("about 0.1 mm, and an empty geometry becomes NULL"), "{report}");
    assert!(report.contains("transformation: none"), "{report}");
    gdal(&program, "same((code('a.gdb'), rows('a.gdb')[1][0]), ('4547', None))");
    assert!(program.run("convert a.csv - --target-format csv --from EPSG:4547").succeeds().contains(point));
}

#[test]
fn a_zipped_geodatabase_is_read_as_its_folder_is() {
    let program = program();
    let make = r#"
import os, zipfile
layer('a.gpkg', ogr.wkbPolygon, [(square(0), 'x'), (square(9), 'y')])
gdal.VectorTranslate('a.gdb', 'a.gpkg', format='OpenFileGDB', layerCreationOptions=['FEATURE_DATASET=land'])
def pack(name, homes):
    with zipfile.ZipFile(name, 'w', zipfile.ZIP_DEFLATED) as archive:
        for home in homes:
            for file in os.listdir('a.gdb'): archive.write(f'a.gdb/{file}', home + file)
        archive.writestr('readme.txt', ''); archive.writestr(homes[0] + '../../a0000000b.gdbtable', '')
pack('sent.ZIP', ['成果/a.gdb/']); pack('bare.zip', ['']); pack('two.zip', ['a.gdb/', 'b.gdb/'])
"#;
    gdal(&program, make);
    let report = program.shell("DATUMSYNC_GDAL=absent $DATUMSYNC convert sent.ZIP sent.gpkg").succeeds();
    assert!(report.contains("readme.txt is no part") && report.contains("b.gdbtable is no part"), "{report}");
    program.shell("$DATUMSYNC convert bare.zip bare.gpkg && $DATUMSYNC convert sent.ZIP copy.gdb").succeeds();
    program.run("convert two.zip two.gpkg").fails(1, &["two.zip", "2 geodatabases", "unpack it"]);
    let check = r#"
for copy in ('sent.gpkg', 'bare.gpkg', 'copy.gdb'): same(rows(copy), rows('a.gdb'))
same(gdal.OpenEx('copy.gdb').GetRootGroup().GetGroupNames(), ['land'])
"#;
    gdal(&program, check);
}
