use datumsync_connector::{ColumnType, Source, Store, Table};
use datumsync_gdal::GdalSource;
use serde_json::json;

use crate::support::{Folder, assert_refused, read, read_as, scan};

#[test]
fn every_type_arrives_exactly() {
    let folder = Folder::new();
    folder.python(
        "ds = ogr.GetDriverByName('FlatGeobuf').CreateDataSource('t.fgb')
layer = ds.CreateLayer('inner', geom_type=ogr.wkbPoint, options=['SPATIAL_INDEX=NO'])
for name, kind, subtype in [('big', ogr.OFTInteger64, 0), ('flag', ogr.OFTInteger, ogr.OFSTBoolean),
        ('real', ogr.OFTReal, 0), ('text', ogr.OFTString, 0), ('blob', ogr.OFTBinary, 0), ('at', ogr.OFTDateTime, 0)]:
    field = ogr.FieldDefn(name, kind); field.SetSubType(subtype); field.SetWidth(12 if name == 'text' else 0)
    layer.CreateField(field)
for row in [(2**53 + 1, 1, 0.1 + 0.2, '地块', '00ff', '2024/02/29 23:59:59.999+08'),
        (-2**63, 0, -1e-300, ' a ', '01', '0987/01/02 03:04:05-0330'), (None,) * 5 + ('2024/01/02 03:04:05+00',),
        (None,) * 5 + ('2024/01/02 03:04:05.12',)]:
    feature = ogr.Feature(layer.GetLayerDefn())
    feature.SetGeometry(ogr.CreateGeometryFromWkt('POINT (1 2)'))
    for index, value in enumerate(row):
        if index == 4 and value: feature.SetFieldBinaryFromHexString(index, value)
        elif value is not None: feature.SetField(index, value)
    layer.CreateFeature(feature)
layer = ds = None",
    );
    let read = read(&folder.path("t.fgb"));
    assert_eq!(read.table.name, "t");
    assert_eq!(read.names(), ["geom", "big", "flag", "real", "text", "blob", "at"]);
    assert_eq!(
        json!(read.rows.iter().map(|row| &row[1..]).collect::<Vec<_>>()),
        json!([
            [9007199254740993_i64, 1, 0.1 + 0.2, "地块", "00ff", "2024-02-29T23:59:59.999+08:00"],
            [i64::MIN, 0, -1e-300, " a ", "01", "0987-01-02T03:04:05.000-03:30"],
            [null, null, null, null, null, "2024-01-02T03:04:05.000Z"],
            [null, null, null, null, null, "2024-01-02T03:04:05.120"],
        ])
    );
    assert_eq!(read.table.columns[2].kind, ColumnType::Boolean);
    assert_eq!(read.table.columns[4].kind, ColumnType::Text { max_chars: Some(12) });
}

#[test]
fn geojson_keeps_its_ids_lists_empty_strings_and_the_spelling_of_times() {
    let feature = |id, properties| json!({"type": "Feature", "id": id, "geometry": null, "properties": properties});
    let features = [
        feature(
            7,
            json!({"s": "", "n": [1, 2], "r": [0.5], "t": ["a\"", "地"], "b": [true], "at": "2024-01-02T03:04:05.123456Z"}),
        ),
        feature(9, json!({"s": null})),
    ];
    let folder = Folder::new();
    let read = read(&folder.write("a.geojson", json!({"type": "FeatureCollection", "features": features}).to_string()));
    assert_eq!(read.names(), ["id", "geom", "s", "n", "r", "t", "b", "at"]);
    assert_eq!(
        json!(read.rows),
        json!([
            [7, null, "", "[1,2]", "[0.5]", "[\"a\\\"\",\"地\"]", "[true]", "2024-01-02T03:04:05.123456Z"],
            [9, null, null, null, null, null, null, null]
        ])
    );
}

#[test]
fn a_shapefile_keeps_nineteen_digits_and_its_dates() {
    let folder = Folder::new();
    folder.write("input.csvt", "WKT,Integer64(20),Integer64(12),Date");
    let read = read(&folder.convert("WKT,big,small,day\nPOINT (1 2),9007199254740993001,5,2024-02-29\n", "a.shp", ""));
    assert_eq!(json!(read.rows[0][1..]), json!([9007199254740993001_i64, 5, "2024-02-29"]));
    assert_eq!(read.table.columns[2].kind, ColumnType::Int64);
    assert!(read.table.key.is_empty());
}

#[test]
fn a_value_that_gdal_would_blank_stops_the_scan_unquoted() {
    let folder = Folder::new();
    folder.write("a.csvt", "Integer,String");
    let path = folder.write("a.csv", "n,s\n1,a\nsecret,b\n");
    assert_refused(read_as(&path, None), &["a.csv", "row 2"]);
    assert!(!read_as(&path, None).unwrap_err().to_string().contains("secret"));
}

#[test]
fn feature_ids_are_the_key_only_where_the_format_keeps_them() {
    let folder = Folder::new();
    for (name, options, id, key) in
        [("a.gdb", "-f OpenFileGDB -nlt POINT", "OBJECTID", vec![]), ("a.db", "-f SQLite", "ogc_fid", vec![0])]
    {
        let read = read(&folder.convert("WKT,s\nPOINT (1 2),a\nPOINT (3 4),b\n", name, options));
        assert_eq!(read.column(id), [1, 2]);
        assert!(read.table.columns[0].is_row_id);
        assert_eq!(read.table.key, key);
    }
}

#[test]
fn a_scan_takes_any_columns_in_any_order_over_many_batches() {
    let folder = Folder::new();
    let lines: String = (0..30_000).map(|row| format!("{row},x,name {row}\n")).collect();
    let mut source = GdalSource::open(&folder.write("a.csv", format!("n,x,s\n{lines}")), None).unwrap();
    source.begin().unwrap();
    assert_eq!(source.describe("b").unwrap(), None);
    let table = source.describe("A").unwrap().unwrap();
    let columns = vec![table.columns[2].clone(), table.columns[0].clone()];
    let expected: Vec<_> = (0..30_000).map(|row| vec![json!(format!("name {row}")), json!(row.to_string())]).collect();
    assert!(scan(&mut source, Table { columns, ..table }).unwrap().rows == expected);
}
