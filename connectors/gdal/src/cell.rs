//! GDAL's field types and values in datumsync's terms.

use std::borrow::Cow;

use datumsync_connector::{BatchBuilder, ColumnType, Error, Result, Value};
use serde_json::Value as Json;

use crate::ffi::{DateTime, Field, FieldDefinition, FieldType};
use crate::text::Decoder;

const UTC: u8 = 100;

pub fn column_type(field: &FieldDefinition) -> Result<ColumnType> {
    use FieldType::*;
    Ok(match field.kind() {
        Boolean => ColumnType::Boolean,
        Int16 => ColumnType::Int16,
        Int32 => ColumnType::Int32,
        Int64 => ColumnType::Int64,
        Float32 => ColumnType::Float32,
        Float64 => ColumnType::Float64,
        Text => ColumnType::Text { max_chars: Some(field.width).filter(|&width| width > 0) },
        Uuid => ColumnType::Uuid,
        Binary => ColumnType::Binary,
        Date => ColumnType::Date,
        Time => ColumnType::Time,
        // Each value has its own zone, or none.
        DateTime => ColumnType::Timestamp { zoned: true },
        Json | BooleanList | Int32List | Int64List | RealList | TextList => ColumnType::Json,
        Unknown => {
            return Err(Error::data("its type is unknown to this version").with_cure("export it as text"));
        }
    })
}

#[inline]
pub fn push(
    rows: &mut BatchBuilder,
    column: usize,
    definition: &FieldDefinition,
    field: Field,
    text: &Decoder,
) -> Result<()> {
    let spelled: Cow<str>;
    let value = match field {
        Field::Null => Value::Null,
        Field::Int(number) => Value::Int(number),
        Field::Real(number) => Value::Real(number),
        Field::Binary(bytes) => Value::Blob(bytes),
        Field::Text(bytes) if bytes.len() == definition.width as usize && text.is_cut(bytes) => {
            let name = text.decode(definition.name)?;
            rows.fault(format!("{name} is cut off in the middle of a character, unless `--encoding` is wrong"));
            Value::Null
        }
        other => {
            spelled = spell(definition.kind(), other, text)?;
            Value::text(&spelled)
        }
    };
    rows.push(column, value);
    Ok(())
}

#[inline]
fn spell<'a>(kind: FieldType, field: Field<'a>, text: &Decoder) -> Result<Cow<'a, str>> {
    let list: Json = match field {
        Field::Text(bytes) => return text.decode(bytes),
        Field::DateTime(time) => return Ok(iso(kind, time).into()),
        Field::Int32List(items) if kind == FieldType::BooleanList => items.iter().map(|&item| item != 0).collect(),
        Field::Int32List(items) => items.into(),
        Field::Int64List(items) => items.into(),
        Field::RealList(items) => items.iter().map(|&item| Value::Real(item).to_json()).collect(),
        Field::TextList(items) => items.into_iter().map(|item| text.decode(item)).collect::<Result<_>>()?,
        Field::Null | Field::Int(_) | Field::Real(_) | Field::Binary(_) => Json::Null,
    };
    Ok(list.to_string().into())
}

/// As GDAL writes to a GeoPackage. It holds seconds in single precision, which is good for milliseconds.
fn iso(kind: FieldType, time: DateTime) -> String {
    let DateTime { year, month, day, hour, minute, zone, second, .. } = time;
    let date = || format!("{year:04}-{month:02}-{day:02}");
    // Rounding must not carry into the next minute.
    let last = if second < 60.0 { 59_999 } else { 60_999 };
    let milliseconds = ((second * 1000.0).round() as u32).min(last);
    let (second, fraction) = (milliseconds / 1000, milliseconds % 1000);
    match kind {
        FieldType::Date => date(),
        FieldType::Time if fraction == 0 => format!("{hour:02}:{minute:02}:{second:02}"),
        FieldType::Time => format!("{hour:02}:{minute:02}:{second:02}.{fraction:03}"),
        _ => format!("{}T{hour:02}:{minute:02}:{second:02}.{fraction:03}{}", date(), offset(zone)),
    }
}

fn offset(zone: u8) -> String {
    let quarters = zone.abs_diff(UTC);
    match zone {
        0 | 1 => String::new(),
        UTC => "Z".to_owned(),
        _ => format!("{}{:02}:{:02}", if zone > UTC { '+' } else { '-' }, quarters / 4, quarters % 4 * 15),
    }
}
