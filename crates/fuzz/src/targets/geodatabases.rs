//! A geodatabase of one layer: its table and index, and those of the catalog.

use std::fs;
use std::path::{Path, PathBuf};

use datumsync_connector::{Result, Value, wkb};
use datumsync_files::geometry::read_wkt;
use datumsync_geodatabase::{
    Field, FieldType, Geodatabase, GeodatabaseReader, GeometryField, GeometryKind, Grid, Layer, Reference,
};

use crate::{joined, parts};

/// An index is mostly zeros, which would take most mutations. So an input has its ends, and this fills the middle.
const INDEX_BYTES: usize = 16 + 5 * 1024 + 16;
const INDEX_START: usize = 16 + 5 * 12;

fn files(folder: &Path) -> impl Iterator<Item = (PathBuf, bool)> {
    let pair = |number| {
        [("gdbtable", false), ("gdbtablx", true)].map(|(end, is_index)| (format!("a0000000{number}.{end}"), is_index))
    };
    [9, 4, 1].into_iter().flat_map(pair).map(|(name, is_index)| (folder.join(name), is_index))
}

fn read(folder: &Path) -> Result<bool> {
    let Some(mut reader) = GeodatabaseReader::open(folder)? else { return Ok(false) };
    reader.notes();
    for name in reader.tables() {
        let Some(table) = reader.describe(&name)? else { return Ok(false) };
        reader.scan(&table, &mut |batch| {
            let cells = batch.cells()?;
            for (column, _) in table.geometry_columns() {
                for row in 0..batch.rows {
                    if let Value::Blob(geometry) = cells[column].get(row) {
                        wkb::measure(geometry).unwrap();
                    }
                }
            }
            Ok(())
        })?;
    }
    Ok(true)
}

pub fn geodatabase(bytes: &[u8]) -> bool {
    let folder = tempfile::tempdir().unwrap();
    for ((path, is_index), part) in files(folder.path()).zip(parts(bytes)) {
        let (start, end) = part.split_at(part.len().min(INDEX_START));
        let zeros = vec![0; if is_index { INDEX_BYTES.saturating_sub(part.len()) } else { 0 }];
        fs::write(path, [start, &zeros, end].concat()).unwrap();
    }
    read(folder.path()).unwrap_or(false)
}

pub fn geodatabase_seeds() -> Vec<Vec<u8>> {
    let shapes = [
        (GeometryKind::Point, "POINT Z (1 2 3)"),
        (GeometryKind::Multipoint, "MULTIPOINT ((1 2),(3 4))"),
        (GeometryKind::Polyline, "MULTILINESTRING Z ((1 2 3,4 5 6),(7 8 9,1 1 1))"),
        (GeometryKind::Polygon, "MULTIPOLYGON (((0 0,0 9,9 9,0 0),(1 2,1 5,2 5,1 2)),((20 0,20 1,21 1,20 0)))"),
    ];
    // Items get random ids.
    fastrand::seed(1);
    shapes.into_iter().map(|(kind, shape)| seed(kind, shape).unwrap()).collect()
}

fn seed(kind: GeometryKind, shape: &str) -> Result<Vec<u8>> {
    let cells = [
        (FieldType::Int16, Value::Int(1)),
        (FieldType::Float64, Value::Real(2.5)),
        (FieldType::Text(9), Value::text("甲")),
        (FieldType::Time, Value::text("2020-02-29T12:00:00")),
        (FieldType::Guid, Value::text("{52353152-891A-11D0-BEC6-00805F7C4268}")),
        (FieldType::Binary, Value::Null),
    ];
    let (scratch, mut geometry) = (tempfile::tempdir()?, Vec::new());
    read_wkt(shape, &mut geometry).unwrap();
    let folder = scratch.path().join("a.gdb");
    let reference = Reference { wkt: None, epsg: None, grid: Grid::LENGTHS };
    let field = |(place, (kind, _)): (usize, &(FieldType, Value))| Field {
        name: format!("f{place}"),
        kind: kind.clone(),
        is_nullable: true,
    };
    let mut geodatabase = Geodatabase::create(&folder)?;
    let mut table = geodatabase.add_layer(Layer {
        name: "a".to_owned(),
        id: "id".to_owned(),
        geometry: Some(GeometryField { name: "shape".to_owned(), kind, has_z: shape.contains('Z'), reference }),
        fields: cells.iter().enumerate().map(field).collect(),
    })?;
    for _ in 0..12 {
        table.start_row();
        let mut values = [Value::Blob(&geometry)].into_iter().chain(cells.iter().map(|(_, value)| *value));
        values.try_for_each(|value| table.set(value)).unwrap();
        table.store(None)?;
    }
    table.finish()?;
    geodatabase.finish()?;
    let part = |(path, is_index)| {
        let mut bytes = fs::read(path).unwrap();
        bytes.drain(if is_index { INDEX_START..INDEX_BYTES - 16 } else { 0..0 });
        bytes
    };
    Ok(joined(&files(&folder).map(part).collect::<Vec<_>>()))
}
