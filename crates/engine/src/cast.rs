//! A table's `types`: gives columns of text the types that the user names. Nothing is rounded or cut.

use datumsync_connector::{Batch, BatchBuilder, Cells, ColumnType, Fault, Result, Table, Value};
use jiff::civil::Time;
use serde::Deserialize;

use datumsync_connector::spelling::{Misspelt, Moment, Number, parse_boolean, parse_time};

/// A type as a pipeline file names it, such as `decimal(10,2)`.
#[derive(Clone, Debug, PartialEq, Deserialize, schemars::JsonSchema)]
#[serde(try_from = "String")]
#[schemars(!try_from, with = "String")]
pub struct TypeName(pub ColumnType);

impl TryFrom<String> for TypeName {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let unknown = || {
            format!(
                "unknown type {text:?}: the types are boolean, smallint, integer, bigint, real, decimal(P,S), text, \
                 text(N), date, time, timestamp, timestamptz, uuid and json"
            )
        };
        let compact = text.to_ascii_lowercase().replace(' ', "");
        let (name, sizes) = compact.strip_suffix(')').and_then(|open| open.split_once('(')).unwrap_or((&compact, ""));
        let sizes =
            sizes.split_terminator(',').map(str::parse).collect::<Result<Vec<u16>, _>>().map_err(|_| unknown())?;
        let decimal = |precision: u16, scale: u16| ColumnType::Decimal {
            precision: Some(precision.into()),
            scale: Some(scale.into()),
        };
        Ok(TypeName(match (name, sizes.as_slice()) {
            ("boolean" | "bool", []) => ColumnType::Boolean,
            ("smallint", []) => ColumnType::Int16,
            ("integer" | "int" | "bigint", []) => ColumnType::Int64,
            ("real" | "double" | "doubleprecision" | "float", []) => ColumnType::Float64,
            ("decimal" | "numeric", []) => ColumnType::Decimal { precision: None, scale: None },
            ("decimal" | "numeric", &[precision]) if precision > 0 => decimal(precision, 0),
            ("decimal" | "numeric", &[precision, scale]) if precision >= scale.max(1) => decimal(precision, scale),
            ("text" | "varchar", [] | [_]) => ColumnType::Text { max_chars: sizes.first().map(|&most| most.into()) },
            ("date", []) => ColumnType::Date,
            ("time", []) => ColumnType::Time,
            ("timestamp" | "datetime", []) => ColumnType::Timestamp { zoned: false },
            ("timestamptz", []) => ColumnType::Timestamp { zoned: true },
            ("uuid", []) => ColumnType::Uuid,
            ("json", []) => ColumnType::Json,
            _ => return Err(unknown()),
        }))
    }
}

/// Casts these columns to their types in `table`. A cell that does not fit stays as it is, and is a flaw.
pub(crate) fn cast(table: &Table, columns: &[usize], batch: &mut Batch) -> Result<()> {
    columns.iter().try_for_each(|&index| cast_cells(table, index, batch, |_| true))
}

/// The same for the chosen cells of one column.
pub(crate) fn cast_cells(
    table: &Table,
    index: usize,
    batch: &mut Batch,
    is_chosen: impl Fn(Value) -> bool,
) -> Result<()> {
    convert(table, index, batch, None, |value, kind, out| match is_chosen(value) {
        true => cast_value(value, kind, out),
        false => Ok(value),
    })
}

/// The same for types that earlier values have shown. Nobody asked for those, so `007` is no number here.
pub(crate) fn keep(table: &Table, columns: &[usize], batch: &mut Batch) -> Result<()> {
    let cure = "The column has the type of its earlier values; `sync --recopy --allow-mass-change` types it afresh, \
                without the rows that only the target has";
    columns.iter().try_for_each(|&index| convert(table, index, batch, Some(cure), kept_value))
}

fn kept_value<'a>(value: Value<'a>, kind: &ColumnType, out: &'a mut String) -> Result<Value<'a>, Misspelt> {
    match (kind, value) {
        (ColumnType::Any, _)
        | (_, Value::Null)
        | (ColumnType::Int64, Value::Int(_))
        | (ColumnType::Float64, Value::Real(_)) => Ok(value),
        (ColumnType::Int64 | ColumnType::Float64, _) => {
            let text = value.to_string();
            let text = text.trim();
            let plain = if text.contains('.') { text.trim_end_matches('0').trim_end_matches('.') } else { text };
            let whole = plain.parse().ok().filter(|own: &i64| own.to_string() == plain).map(Value::Int);
            let real = plain.parse().ok().filter(|own: &f64| own.is_finite() && own.to_string() == plain);
            let number = if *kind == ColumnType::Int64 { whole } else { real.map(Value::Real) };
            number.or(text.is_empty().then_some(Value::Null)).ok_or("is not a number like the earlier ones")
        }
        _ => cast_value(value, kind, out),
    }
}

fn convert(
    table: &Table,
    index: usize,
    batch: &mut Batch,
    cure: Option<&'static str>,
    typed: impl for<'a> Fn(Value<'a>, &ColumnType, &'a mut String) -> Result<Value<'a>, Misspelt>,
) -> Result<()> {
    let column = &table.columns[index];
    let mut builder = BatchBuilder::of_column(&column.kind);
    let cells = Cells::new(&batch.columns[index])?;
    let mut text = String::new();
    for row in 0..batch.rows {
        let value = cells.get(row);
        builder.push(
            0,
            typed(value, &column.kind, &mut text).unwrap_or_else(|why| {
                let reason = format!("the value of column {:?} {why}", column.name);
                batch.flaws.push(Fault { cure, ..Fault::new(row, reason) });
                value
            }),
        );
    }
    batch.columns[index] = builder.finish_column()?;
    Ok(())
}

fn cast_value<'a>(value: Value, kind: &ColumnType, out: &'a mut String) -> Result<Value<'a>, Misspelt> {
    let spelt;
    let text = match value {
        Value::Null => return Ok(Value::Null),
        Value::Text(bytes) => str::from_utf8(bytes).map_err(|_| "is not UTF-8 text")?,
        Value::Blob(_) => return Err("is binary"),
        Value::Real(number)
            if number.abs() >= 2f64.powi(53) && matches!(kind, ColumnType::Int64 | ColumnType::Decimal { .. }) =>
        {
            return Err("is a floating-point number so long that it may have lost digits");
        }
        number => {
            spelt = number.to_string();
            &spelt
        }
    };
    *out = match kind {
        ColumnType::Text { max_chars: Some(most) } if text.chars().count() > *most as usize => {
            return Err("is too long");
        }
        ColumnType::Text { .. } => text.to_owned(),
        _ if text.trim().is_empty() => return Ok(Value::Null),
        ColumnType::Boolean => return parse_boolean(text).map(|flag| Value::Int(flag.into())),
        ColumnType::Float64 => return Ok(Value::Real(Number::parse(text, false)?.value())),
        ColumnType::Int16 => return integer::<i16>(text),
        ColumnType::Int64 => return integer::<i64>(text),
        ColumnType::Decimal { precision, scale } => decimal(text, precision.zip(*scale))?,
        ColumnType::Time => parse_time(text)?.to_string(),
        ColumnType::Date | ColumnType::Timestamp { .. } => moment(Moment::parse(text)?, kind)?,
        ColumnType::Json => {
            serde_json::from_str::<serde::de::IgnoredAny>(text).map(|_| text.to_owned()).map_err(|_| "is not JSON")?
        }
        ColumnType::Uuid => uuid(text)?,
        _ => return Err("cannot be given that type"),
    };
    Ok(Value::text(out))
}

fn integer<T: std::str::FromStr + Into<i64>>(text: &str) -> Result<Value<'static>, Misspelt> {
    let number = text.parse::<T>().or_else(|_| match Number::parse(text, false)?.digits() {
        Some((sign, whole, "")) => format!("{sign}0{whole}").parse().map_err(|_| "is too large"),
        _ => Err("is not a whole number"),
    });
    number.map(|number| Value::Int(number.into()))
}

fn decimal(text: &str, size: Option<(u32, i32)>) -> Result<String, Misspelt> {
    let number = Number::parse(text, false)?;
    let (sign, whole, fraction) = number.digits().ok_or("has an exponent, so digits may have been lost")?;
    let scale = size.map_or(number.decimals(), |(_, scale)| scale.unsigned_abs() as usize);
    if fraction.len() > scale || size.is_some_and(|(precision, _)| whole.len() + scale > precision as usize) {
        return Err("has more digits than its type holds");
    }
    Ok(format!("{sign}{whole:0>1}{}{fraction:0<scale$}", if scale > 0 { "." } else { "" }))
}

fn moment(Moment { date, time, offset }: Moment, kind: &ColumnType) -> Result<String, Misspelt> {
    match (kind, offset) {
        (ColumnType::Date, None) if time == Time::midnight() => Ok(date.to_string()),
        (ColumnType::Date, _) => Err("has a time of day; make it a timestamp"),
        (ColumnType::Timestamp { zoned: false }, None) => Ok(date.to_datetime(time).to_string()),
        (ColumnType::Timestamp { zoned: false }, Some(_)) => Err("has a time zone; make it a timestamptz"),
        (_, None) => Err("has no time zone; make it a timestamp"),
        (_, Some(offset)) => {
            offset.to_timestamp(date.to_datetime(time)).map(|utc| utc.to_string()).map_err(|_| "is out of range")
        }
    }
}

pub(crate) fn uuid(text: &str) -> Result<String, Misspelt> {
    let hex = text.trim().trim_matches(['{', '}']).replace('-', "").to_ascii_lowercase();
    if hex.len() != 32 || !hex.bytes().all(|byte| byte.is_ascii_hexdigit()) {
        return Err("is not a UUID");
    }
    Ok([&hex[..8], &hex[8..12], &hex[12..16], &hex[16..20], &hex[20..]].join("-"))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn cast_text(text: &str, name: &str) -> Result<String, Misspelt> {
        let TypeName(kind) = name.to_owned().try_into().unwrap();
        cast_value(Value::text(text), &kind, &mut String::new()).map(|value| value.to_string())
    }

    #[test]
    fn values_are_respelt_exactly_or_refused() {
        for (text, name, expected) in [
            ("150", "DECIMAL(10, 2)", "150.00"),
            ("-,5", "decimal(3,2)", "-0.50"),
            ("12345678901234567890.10", "decimal", "12345678901234567890.10"),
            ("9007199254740993", "integer", "9007199254740993"),
            ("007.0", "integer", "7"),
            (" ", "integer", "NULL"),
            ("2024/1/5", "date", "2024-01-05"),
            ("2024-01-05 08:00+08", "timestamptz", "2024-01-05T00:00:00Z"),
        ] {
            assert_eq!(cast_text(text, name).as_deref(), Ok(expected));
        }
        let lossy = [("1.005", "decimal(10,2)"), ("100", "decimal(3,1)"), ("1.5", "integer"), ("40000", "smallint")];
        for (text, name) in lossy.into_iter().chain([("2024-01-05 08:00", "date"), ("地块一", "text(2)")]) {
            assert!(cast_text(text, name).is_err(), "{text} as {name}");
        }
    }
}
