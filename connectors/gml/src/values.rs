//! A property's text or geometry as a value of its column's type.

use std::io::Write;

use datumsync_connector::spelling::{Moment, parse_boolean, parse_time};
use datumsync_connector::wkb::GeometryType::{self, *};
use datumsync_connector::wkb::{Malformed, Shape};
use datumsync_connector::{ColumnType, GeometryColumn, Presence, Value};
use datumsync_files::geometry::{Shapes, WkbReader, push_head};
use jiff::civil::Time;

/// None if the type cannot hold it. Dates and times are spelled in `out`.
pub fn typed<'a>(text: &'a [u8], kind: &ColumnType, out: &'a mut Vec<u8>) -> Option<Value<'a>> {
    if let ColumnType::Text { .. } = kind {
        return Some(Value::Text(text));
    }
    let word = str::from_utf8(text.trim_ascii()).ok()?;
    let whole =
        || word.split_once('.').filter(|own| own.1.bytes().all(|digit| digit == b'0')).map_or(word, |own| own.0);
    out.clear();
    let spelled = match kind {
        _ if word.is_empty() => return Some(Value::Null),
        ColumnType::Boolean => return Some(Value::Int(parse_boolean(word).ok()?.into())),
        ColumnType::Int16 => return Some(Value::Int(whole().parse::<i16>().ok()?.into())),
        ColumnType::Int32 => return Some(Value::Int(whole().parse::<i32>().ok()?.into())),
        ColumnType::Int64 => return Some(Value::Int(whole().parse().ok()?)),
        ColumnType::Float32 | ColumnType::Float64 => {
            // A long id in a decimal field would lose its last digits.
            let is_exact = |number: &f64| word.parse::<i128>().map_or(true, |own| own == *number as i128);
            return word.parse().ok().filter(is_exact).map(Value::Real);
        }
        ColumnType::Date => {
            // Servers add their zone.
            let dated = word.split_at_checked(10).filter(|own| own.1.starts_with(['Z', '+', '-']));
            let moment = Moment::parse(&dated.map_or(word.into(), |(date, zone)| format!("{date}T{zone}"))).ok()?;
            write!(out, "{}", Some(moment.date).filter(|_| moment.time == Time::midnight())?)
        }
        ColumnType::Time => {
            let time = parse_time(Some(word.trim_end_matches('Z')).filter(|own| !own.contains(['+', '-']))?).ok()?;
            push_time(time, time.subsec_nanosecond() > 0, out)
        }
        _ => {
            let Moment { date, time, offset } = Moment::parse(word).ok()?;
            write!(out, "{date}T").and_then(|()| push_time(time, true, out)).ok()?;
            match offset.map(|offset| offset.seconds() / 60) {
                None => Ok(()),
                Some(0) => write!(out, "Z"),
                Some(east) => {
                    write!(out, "{}{:02}:{:02}", if east < 0 { '-' } else { '+' }, east.abs() / 60, east.abs() % 60)
                }
            }
        }
    };
    spelled.ok().map(|()| Value::Text(out))
}

/// In milliseconds, unless it is finer.
fn push_time(time: Time, has_fraction: bool, out: &mut Vec<u8>) -> std::io::Result<()> {
    let is_in_milliseconds = has_fraction && time.subsec_nanosecond() % 1_000_000 == 0;
    if is_in_milliseconds { write!(out, "{time:.3}") } else { write!(out, "{time}") }
}

fn is_collection(kind: GeometryType) -> bool {
    matches!(kind, MultiPoint | MultiLineString | MultiPolygon | MultiCurve | MultiSurface | GeometryCollection)
}

/// Whether a geometry of this `kind` can be made a `holder` with no loss.
pub fn holds(holder: GeometryType, kind: GeometryType) -> bool {
    match (holder, kind) {
        (MultiPoint, Point) | (MultiLineString, LineString) | (MultiPolygon | CurvePolygon, Polygon) => true,
        (CompoundCurve | MultiCurve, LineString | CircularString) => true,
        (MultiCurve, CompoundCurve | MultiLineString) | (MultiSurface, Polygon | CurvePolygon | MultiPolygon) => true,
        _ => holder == kind || matches!(holder, GeometryCollection | Geometry),
    }
}

/// The declared type if it holds these shapes, or else one that does. Where none is declared, single geometries and
/// collections share only a column that may hold anything.
pub fn geometry_column(shapes: &Shapes, declared: Option<GeometryType>) -> GeometryColumn {
    let kinds = || shapes.iter().map(|shape| shape.geometry_type);
    // As in GDAL, geometries with heights are not made curves only because they may be.
    let declared = match declared.filter(|_| shapes.iter().any(|shape| shape.has_z)) {
        Some(CompoundCurve) => Some(LineString),
        Some(CurvePolygon) => Some(Polygon),
        Some(MultiCurve) => Some(MultiLineString),
        Some(MultiSurface) => Some(MultiPolygon),
        _ => declared,
    };
    let holds_all = |&holder: &GeometryType| {
        kinds().all(|kind| holds(holder, kind) && (declared.is_some() || is_collection(holder) == is_collection(kind)))
    };
    match declared.into_iter().chain(kinds()).chain([CompoundCurve, MultiCurve, MultiSurface]).find(holds_all) {
        None | Some(Geometry) => {
            GeometryColumn { geometry_type: Geometry, z: Presence::Sometimes, m: Presence::Sometimes, crs: None }
        }
        Some(geometry_type) => GeometryColumn { geometry_type, ..shapes.column(None) },
    }
}

/// A geometry as the type that [`holds`] it.
pub fn cast<'a>(wkb: &'a [u8], holder: GeometryType, out: &'a mut Vec<u8>) -> Result<&'a [u8], Malformed> {
    let mut reader = WkbReader::new(wkb);
    let shape = reader.head(0)?;
    if holder == shape.geometry_type || holder == Geometry {
        return Ok(wkb);
    }
    out.clear();
    push_head(out, Shape { geometry_type: holder, ..shape });
    if holder == CurvePolygon {
        let rings = reader.count()?;
        out.extend(rings.to_le_bytes());
        for _ in 0..rings {
            push_head(out, Shape { geometry_type: LineString, ..shape });
            let points = reader.count()?;
            out.extend(points.to_le_bytes());
            for _ in 0..points * (2 + u32::from(shape.has_z)) {
                out.extend(reader.ordinate()?.to_le_bytes());
            }
        }
    } else if is_collection(shape.geometry_type) {
        out.extend_from_slice(&wkb[out.len()..]);
    } else {
        out.extend(1_u32.to_le_bytes());
        out.extend_from_slice(wkb);
    }
    Ok(out)
}
