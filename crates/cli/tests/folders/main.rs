//! Shapefiles, survey text, workbooks, geodatabases and whole folders of them, made and read back by GDAL.

#![allow(clippy::unwrap_used, reason = "a panic is how a test fails")]

mod flatgeobuf;
mod folder;
mod gdal_target;
mod geodatabase;
mod gml;
mod kml;
mod points;
mod shapefile;
mod survey_text;
mod workbook;

use datumsync_testkit::{Program, python};

/// Moves every point 100 m east and 200 m north, from Beijing 1954 to CGCS2000.
const SHIFT: &str = "--to EPSG:4547 --parameters shift.json";

const PRELUDE: &str = r#"
import os, random, struct, zipfile
def layer(path, kind, rows, fields=(('name', ogr.OFTString, 20, 0),), epsg=2435, options=('ENCODING=GBK',)):
    """Rows are a geometry in WKT, then the fields."""
    os.makedirs(os.path.dirname(path) or '.', exist_ok=True)
    is_shapefile = path.endswith('.shp')
    data = ogr.GetDriverByName('ESRI Shapefile' if is_shapefile else 'GPKG').CreateDataSource(path)
    crs = osr.SpatialReference(); crs.ImportFromEPSG(epsg)
    out = data.CreateLayer(os.path.basename(path).split('.')[0], crs, kind, list(options) if is_shapefile else [])
    for name, field_type, width, decimals in fields:
        field = ogr.FieldDefn(name, field_type); field.SetWidth(width); field.SetPrecision(decimals); out.CreateField(field)
    out.StartTransaction()
    for wkt, *values in rows:
        feature = ogr.Feature(out.GetLayerDefn())
        for index, value in enumerate(values): feature[index] = value
        if wkt: feature.SetGeometry(ogr.CreateGeometryFromWkt(wkt))
        out.CreateFeature(feature)
    out.CommitTransaction()
def ring(x, y, side): return '(' + ','.join(f'{400000+x+a*side} {2520000+y+b*side}' for a, b in [(0,0),(0,1),(1,1),(1,0),(0,0)]) + ')'
def square(x, y=0, side=10): return f'POLYGON({ring(x, y, side)})'
def rows(path, name=0):
    data = ogr.Open(path)
    return [(f.geometry() and f.geometry().ExportToIsoWkt(), *f.items().values()) for f in data.GetLayer(name)]
def fields(path):
    data = ogr.Open(path)
    return [(f.name, f.type, f.width, f.precision) for f in data.GetLayer(0).schema]
def kind(path):
    data = ogr.Open(path)
    return data.GetLayer(0).GetGeomType()
def code(path):
    data = ogr.Open(path)
    return data.GetLayer(0).GetSpatialRef().GetAuthorityCode(None)
def raw(path): return open(path, 'rb').read()
def same(a, b): assert a == b, f'\n{a}\n{b}'
"#;

fn program() -> Program {
    let program = Program::new(env!("CARGO_BIN_EXE_datumsync"));
    let parameters = r#"{"shift_east": 100, "shift_north": 200, "rotation_arcsec": 0, "scale_ppm": 0}"#;
    program.write("shift.json", format!(r#"{{"model": "similarity", "parameters": {parameters}}}"#));
    program
}

#[track_caller]
fn gdal(program: &Program, script: &str) -> String {
    python(program.folder(), &format!("{PRELUDE}\n{script}"))
}

fn pipeline(program: &Program, source: &str, target: &str, more: &str) {
    let transform = "[transform]\nto = 'EPSG:4547'\nparameters = { file = 'shift.json' }";
    program.write(
        "p.toml",
        format!("name = 'p'\n[source]\nurl = '{source}'\n[target]\nurl = '{target}'\n{transform}\n{more}"),
    );
}
