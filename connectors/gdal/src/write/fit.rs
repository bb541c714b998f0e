//! What a File Geodatabase holds. GDAL would convert the rest with at most a warning.

use std::collections::HashSet;

use datumsync_connector::wkb::{self, GeometryType, Shape};
use datumsync_connector::{Column, ColumnType, GeometryColumn, Limitation, Table, Value};
use datumsync_files::geometry::{self, unlike_layer};

use crate::ffi::FieldType;

/// The largest whole number that a double holds with all its neighbours.
const EXACT: u64 = 1 << 53;

/// None for a geometry.
pub fn field_type(column: &Column) -> Option<FieldType> {
    Some(match column.kind {
        ColumnType::Geometry(_) => return None,
        ColumnType::Boolean | ColumnType::Int16 => FieldType::Int16,
        ColumnType::Int32 => FieldType::Int32,
        ColumnType::Int64 | ColumnType::Float64 => FieldType::Float64,
        ColumnType::Float32 => FieldType::Float32,
        ColumnType::Binary => FieldType::Binary,
        ColumnType::Date | ColumnType::Timestamp { .. } => FieldType::DateTime,
        _ => FieldType::Text,
    })
}

/// The column that becomes the object id.
pub fn id_column(table: &Table) -> Option<usize> {
    table.columns.iter().position(|column| column.is_row_id)
}

/// Whether a File Geodatabase takes a name as it is.
pub fn is_plain_name(name: &str) -> bool {
    const RESERVED: &str = "objectid add alter and as asc between by column create date delete desc drop exists for from \
        in insert into is like not null or order select set table update values where";
    name.chars().all(|letter| letter.is_alphanumeric() || letter == '_')
        && !name.starts_with(|first: char| first.is_ascii_digit())
        && !RESERVED.split(' ').any(|word| word.eq_ignore_ascii_case(name))
}

pub fn limitations(table: &Table) -> Vec<Limitation> {
    let mut limitations = Vec::new();
    let mut limit = |loses_data, text| limitations.push(Limitation { text, loses_data });
    let origin = datumsync_geodatabase::Origin::of(table);
    if let Some(name) = origin.as_ref().and_then(|origin| origin.lost_subtype_field(table)) {
        limit(false, format!("its subtypes are not copied, since column {name:?} is dropped, renamed or retyped"));
    }
    let (is_foreign, global_id) = (origin.is_none(), origin.and_then(|origin| origin.global_id));
    let mut names = HashSet::new();
    let (first_geometry, id) = (table.geometry_columns().next().map(|(index, _)| index), id_column(table));
    for (index, column) in table.columns.iter().enumerate().filter(|(index, _)| Some(*index) != id) {
        let name = &column.name;
        let remark = match column.kind {
            ColumnType::Geometry(_) if first_geometry != Some(index) => {
                limit(true, format!("the format has no place for column {name:?}"));
                continue;
            }
            ColumnType::Geometry(_) if is_foreign => {
                "is rounded to the format's grid of about 0.1 mm, and an empty geometry becomes NULL"
            }
            ColumnType::Geometry(_) => continue,
            _ if global_id.as_ref() == Some(name) => "keeps its global ids, but as a GUID field",
            ColumnType::Int64 => "is stored as floating point, which is exact up to 2^53",
            ColumnType::Timestamp { .. } if is_foreign => {
                "is rounded to whole seconds, and a time with a zone is converted to UTC and stored without one"
            }
            ColumnType::Decimal { .. } | ColumnType::Time | ColumnType::Any => "is stored as text",
            _ => "",
        };
        if !remark.is_empty() {
            limit(false, format!("column {name:?} {remark}"));
        }
        if !names.insert(name.to_lowercase()) || !is_plain_name(name) {
            limit(false, format!("the name of column {name:?} gets underscores or a number, as the format demands"));
        }
    }
    if !is_plain_name(&table.name) {
        limit(false, "its name gets underscores, as the format demands".to_owned());
    }
    limitations
}

/// The value as a field of this type holds it exactly, or why it cannot. `text` is room to spell a number in.
#[inline]
pub fn value<'a>(
    kind: FieldType,
    width: u32,
    value: Value<'a>,
    text: &'a mut String,
) -> Result<Value<'a>, &'static str> {
    use FieldType::*;
    let fits = match (kind, value) {
        (_, Value::Null) | (Float64, Value::Real(_)) | (Binary, Value::Blob(_)) => true,
        (Int16, Value::Int(number)) => i16::try_from(number).is_ok(),
        (Int32, Value::Int(number)) => i32::try_from(number).is_ok(),
        (Float64, Value::Int(number)) => number.unsigned_abs() <= EXACT,
        (Float32, Value::Int(number)) => number as f32 as i64 == number,
        (Float32, Value::Real(number)) => (number as f32).is_finite() == number.is_finite(),
        (Text, Value::Int(_) | Value::Real(_)) => {
            *text = value.to_string();
            return Ok(Value::text(text));
        }
        (Text | DateTime, Value::Text(bytes)) => {
            let text = str::from_utf8(bytes).map_err(|_| "is not valid UTF-8")?;
            if width > 0 && bytes.len() > width as usize && text.chars().count() > width as usize {
                return Err("is longer than its field");
            }
            !bytes.contains(&0)
        }
        _ => false,
    };
    if fits { Ok(value) } else { Err("holds a value that its field's type cannot") }
}

/// A File Geodatabase has four kinds of layer.
fn family(geometry_type: GeometryType) -> Option<GeometryType> {
    use GeometryType::*;
    match geometry_type {
        Point | MultiPoint => Some(geometry_type),
        LineString | MultiLineString | CircularString | CompoundCurve | MultiCurve | Curve => Some(MultiLineString),
        Polygon | MultiPolygon | CurvePolygon | MultiSurface | Surface => Some(MultiPolygon),
        Geometry | GeometryCollection | PolyhedralSurface | Tin | Triangle => None,
    }
}

/// What the layer is declared as. The `first` geometries decide what the column leaves open.
pub fn layer_shape(column: &GeometryColumn, first: &[Shape]) -> Shape {
    let found = first.iter().find_map(|shape| family(shape.geometry_type));
    let geometry_type = family(column.geometry_type).or(found).unwrap_or(GeometryType::Point);
    Shape { geometry_type, ..geometry::layer_shape(column, first) }
}

/// Why the layer cannot hold a geometry, if it cannot.
pub fn geometry_refusal(layer: Shape, geometry: &[u8]) -> Option<String> {
    let mut points = 0;
    match wkb::walk(geometry, |run| points += run.points) {
        Ok(_) if points == 0 => None,
        Ok(shape) => unlike_layer(layer, shape, family(shape.geometry_type) == Some(layer.geometry_type)),
        Err(reason) => Some(reason.to_owned()),
    }
}

/// A File Geodatabase stores only where an arc's middle point lies. It reads back with the height and the measure of
/// the arc's start.
pub fn arc_refusal(geometry: &[u8]) -> Option<String> {
    const GRID: f64 = 1e-4;
    let mut is_changed = false;
    let walked = wkb::walk(geometry, |run| {
        if run.shape.geometry_type == GeometryType::CircularString {
            for pair in geometry[run.range()].chunks_exact(2 * run.stride()) {
                let (start, middle) = pair.split_at(run.stride());
                is_changed |= (2..run.stride() / 8).any(|at| (run.read(start, at) - run.read(middle, at)).abs() > GRID);
            }
        }
    });
    (walked.is_ok() && is_changed)
        .then(|| "a File Geodatabase cannot hold the height or measure of an arc's middle point".to_owned())
}
