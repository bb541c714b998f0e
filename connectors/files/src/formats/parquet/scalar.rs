//! Between Arrow's many types and the four that batches use.

use std::io::Write;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::*;
use arrow_array::{
    Array, ArrayRef, BinaryArray, BooleanArray, FixedSizeBinaryArray, Float32Array, Float64Array, Int64Array,
    NullArray, PrimitiveArray, StringArray,
};
use arrow_schema::{DataType, TimeUnit};
use datumsync_connector::{ColumnType, Error, Result, Value};
use jiff::SignedDuration;
use jiff::civil::{Date, DateTime, Time, date};
use jiff::fmt::temporal::{DateTimePrinter, Pieces};

use crate::text::push_value;

const EPOCH: Date = date(1970, 1, 1);
const DAY: i128 = 86_400_000_000_000;

/// Calls `$each!` with the primitive type of a data type that is stored as an integer.
macro_rules! with_integer_type {
    ($data_type:expr, $each:ident, $otherwise:expr) => {
        match $data_type {
            DataType::Int8 => $each!(Int8Type),
            DataType::Int16 => $each!(Int16Type),
            DataType::Int32 => $each!(Int32Type),
            DataType::Int64 => $each!(Int64Type),
            DataType::UInt8 => $each!(UInt8Type),
            DataType::UInt16 => $each!(UInt16Type),
            DataType::UInt32 => $each!(UInt32Type),
            DataType::UInt64 => $each!(UInt64Type),
            DataType::Decimal128(..) => $each!(Decimal128Type),
            DataType::Date32 => $each!(Date32Type),
            DataType::Time32(TimeUnit::Millisecond) => $each!(Time32MillisecondType),
            DataType::Time64(TimeUnit::Microsecond) => $each!(Time64MicrosecondType),
            DataType::Time64(TimeUnit::Nanosecond) => $each!(Time64NanosecondType),
            DataType::Timestamp(TimeUnit::Millisecond, _) => $each!(TimestampMillisecondType),
            DataType::Timestamp(TimeUnit::Microsecond, _) => $each!(TimestampMicrosecondType),
            DataType::Timestamp(TimeUnit::Nanosecond, _) => $each!(TimestampNanosecondType),
            _ => $otherwise,
        }
    };
}

/// What a Parquet column means, unless its type cannot be read.
pub fn kind_of(data_type: &DataType) -> Option<ColumnType> {
    use DataType::*;
    let decimal =
        |precision: u8, scale: i8| ColumnType::Decimal { precision: Some(precision.into()), scale: Some(scale.into()) };
    Some(match data_type {
        Boolean => ColumnType::Boolean,
        Int8 | UInt8 | Int16 => ColumnType::Int16,
        UInt16 | Int32 => ColumnType::Int32,
        UInt32 | Int64 => ColumnType::Int64,
        UInt64 => decimal(20, 0),
        Float16 | Float32 => ColumnType::Float32,
        Float64 => ColumnType::Float64,
        Decimal128(precision, scale) | Decimal256(precision, scale) => decimal(*precision, *scale),
        Utf8 | Null => ColumnType::Text { max_chars: None },
        Binary | FixedSizeBinary(_) => ColumnType::Binary,
        Date32 => ColumnType::Date,
        Time32(_) | Time64(_) => ColumnType::Time,
        Timestamp(_, zone) => ColumnType::Timestamp { zoned: zone.is_some() },
        List(item) | Map(item, _) => kind_of(item.data_type()).map(|_| ColumnType::Json)?,
        Struct(fields) if fields.iter().all(|field| kind_of(field.data_type()).is_some()) => ColumnType::Json,
        _ => return None,
    })
}

/// The usual type for a column. Whatever Parquet has no exact type for is text.
pub fn data_type_of(kind: &ColumnType) -> DataType {
    match *kind {
        ColumnType::Boolean => DataType::Boolean,
        ColumnType::Int16 => DataType::Int16,
        ColumnType::Int32 => DataType::Int32,
        ColumnType::Int64 => DataType::Int64,
        ColumnType::Float32 => DataType::Float32,
        ColumnType::Float64 => DataType::Float64,
        ColumnType::Decimal { precision: Some(precision @ 1..=76), scale } => match scale.unwrap_or(0) {
            scale if !(0..=precision as i32).contains(&scale) => DataType::Utf8,
            scale if precision <= 38 => DataType::Decimal128(precision as u8, scale as i8),
            scale => DataType::Decimal256(precision as u8, scale as i8),
        },
        ColumnType::Binary | ColumnType::Geometry(_) => DataType::Binary,
        ColumnType::Date => DataType::Date32,
        ColumnType::Time => DataType::Time64(TimeUnit::Microsecond),
        ColumnType::Timestamp { zoned } => DataType::Timestamp(TimeUnit::Microsecond, zoned.then(|| "UTC".into())),
        _ => DataType::Utf8,
    }
}

fn nanoseconds(unit: &TimeUnit) -> i128 {
    match unit {
        TimeUnit::Second => 1_000_000_000,
        TimeUnit::Millisecond => 1_000_000,
        TimeUnit::Microsecond => 1000,
        TimeUnit::Nanosecond => 1,
    }
}

/// A column that is not nested, as a batch holds it.
pub fn to_cells(array: ArrayRef) -> Result<ArrayRef> {
    fn texts<T: AsRef<str>>(values: impl Iterator<Item = Option<T>>) -> ArrayRef {
        Arc::new(values.collect::<StringArray>())
    }
    fn decimals<T: DecimalType>(array: &PrimitiveArray<T>) -> ArrayRef {
        texts((0..array.len()).map(|row| array.is_valid(row).then(|| array.value_as_string(row))))
    }
    macro_rules! integers {
        ($type:ty) => {
            array.as_primitive::<$type>().values().iter().map(|&value| i128::from(value)).collect()
        };
    }
    Ok(match array.data_type() {
        DataType::Int64 | DataType::Float64 | DataType::Utf8 | DataType::Binary => array,
        DataType::Null => Arc::new(StringArray::new_null(array.len())),
        DataType::Boolean => {
            Arc::new(array.as_boolean().iter().map(|flag| flag.map(i64::from)).collect::<Int64Array>())
        }
        DataType::Float16 => Arc::new(array.as_primitive::<Float16Type>().unary::<_, Float64Type>(f64::from)),
        DataType::Float32 => Arc::new(array.as_primitive::<Float32Type>().unary::<_, Float64Type>(f64::from)),
        DataType::FixedSizeBinary(_) => Arc::new(array.as_fixed_size_binary().iter().collect::<BinaryArray>()),
        DataType::Decimal128(..) => decimals(array.as_primitive::<Decimal128Type>()),
        DataType::Decimal256(..) => decimals(array.as_primitive::<Decimal256Type>()),
        DataType::UInt64 => {
            texts(array.as_primitive::<UInt64Type>().iter().map(|value| value.map(|value| value.to_string())))
        }
        data_type => {
            let values: Vec<i128> = with_integer_type!(data_type, integers, return Err(unknown(data_type)));
            if data_type.is_integer() {
                return Ok(Arc::new(Int64Array::new(
                    values.iter().map(|&value| value as i64).collect(),
                    array.nulls().cloned(),
                )));
            }
            let (mut text, mut lengths) = (Vec::with_capacity(values.len() * 24), Vec::with_capacity(values.len()));
            for (row, value) in values.into_iter().enumerate() {
                let start = text.len();
                if array.is_valid(row) {
                    print_time(data_type, value, &mut text)
                        .ok_or_else(|| Error::data("a date is beyond the year 9999"))?;
                }
                lengths.push(text.len() - start);
            }
            let offsets = arrow_buffer::OffsetBuffer::from_lengths(lengths);
            Arc::new(StringArray::try_new(offsets, text.into(), array.nulls().cloned()).map_err(Error::system)?)
        }
    })
}

fn unknown(data_type: &DataType) -> Error {
    Error::data(format!("the type {data_type} is not supported"))
}

fn print_time(data_type: &DataType, value: i128, out: &mut Vec<u8>) -> Option<()> {
    let unit = match data_type {
        DataType::Time32(unit) | DataType::Time64(unit) | DataType::Timestamp(unit, _) => nanoseconds(unit),
        _ => DAY,
    };
    let (seconds, fraction) = match i64::try_from(1_000_000_000 / unit).ok()? {
        0 => (i64::try_from(value * (unit / 1_000_000_000)).ok()?, 0),
        per_second => ((value as i64).div_euclid(per_second), (value as i64).rem_euclid(per_second) * unit as i64),
    };
    let day = EPOCH
        .checked_add(SignedDuration::from_hours(
            seconds.div_euclid(86_400).checked_mul(24).filter(|hours| hours.abs() < 1 << 32)?,
        ))
        .ok()?;
    let second = seconds.rem_euclid(86_400);
    let time = Time::new((second / 3600) as i8, (second / 60 % 60) as i8, (second % 60) as i8, fraction as i32).ok()?;
    let digits = [(1_000_000_000, 0), (1_000_000, 3), (1000, 6)].into_iter().find(|(step, _)| fraction % step == 0);
    let printer = DateTimePrinter::new().precision(Some(digits.map_or(9, |(_, digits)| digits)));
    match data_type {
        DataType::Date32 => printer.print_date(&day, &mut *out).ok(),
        DataType::Timestamp(_, zone) => {
            printer.print_datetime(&day.to_datetime(time), &mut *out).ok()?;
            out.write_all(if zone.is_some() { b"Z" } else { b"" }).ok()
        }
        _ => printer.print_time(&time, &mut *out).ok(),
    }
}

/// Builds a column that is not nested. A value that the type cannot hold exactly is `refused`, and left NULL.
pub fn from_values(
    data_type: &DataType,
    kind: &ColumnType,
    values: &[Value],
    refused: &mut Vec<usize>,
) -> Result<ArrayRef> {
    fn convert<'a, 'v, T>(
        values: &'a [Value<'v>],
        refused: &'a mut Vec<usize>,
        exactly: impl Fn(Value<'v>) -> Option<T> + 'a,
    ) -> impl Iterator<Item = Option<T>> + 'a {
        values.iter().enumerate().map(move |(row, &value)| {
            let converted = (!value.is_null()).then(|| exactly(value))?;
            refused.extend(converted.is_none().then_some(row));
            converted
        })
    }
    macro_rules! integers {
        ($type:ty) => {{
            let exactly = |value| <$type as ArrowPrimitiveType>::Native::try_from(integer(data_type, value)?).ok();
            Arc::new(
                convert(values, refused, exactly).collect::<PrimitiveArray<$type>>().with_data_type(data_type.clone()),
            )
        }};
    }
    Ok(match data_type {
        DataType::Null => Arc::new(NullArray::new(convert(values, refused, |_| None::<()>).count())),
        DataType::Boolean => {
            let flag = |value| [false, true].into_iter().find(|&flag| value == Value::Int(flag.into()));
            Arc::new(convert(values, refused, flag).collect::<BooleanArray>())
        }
        DataType::Float64 => Arc::new(convert(values, refused, float).collect::<Float64Array>()),
        DataType::Float32 => {
            // A store without 32-bit floats holds the nearest double to their digits.
            let is_single = |&double: &f64| {
                double.is_nan()
                    || f64::from(double as f32) == double
                    || (double as f32).to_string().parse() == Ok(double)
            };
            let single = |value| float(value).filter(is_single).map(|double| double as f32);
            Arc::new(convert(values, refused, single).collect::<Float32Array>())
        }
        DataType::Utf8 => {
            let spell = |value| {
                let mut text = Vec::new();
                push_value(&mut text, kind, value);
                String::from_utf8(text).ok()
            };
            Arc::new(convert(values, refused, spell).collect::<StringArray>())
        }
        DataType::Binary => Arc::new(convert(values, refused, bytes).collect::<BinaryArray>()),
        DataType::FixedSizeBinary(size) => {
            let cells = convert(values, refused, |value| bytes(value).filter(|bytes| bytes.len() == *size as usize));
            Arc::new(FixedSizeBinaryArray::try_from_sparse_iter_with_size(cells, *size).map_err(Error::system)?)
        }
        DataType::Decimal256(precision, scale) => {
            let exactly = |value| arrow_buffer::i256::from_string(&scaled_digits(value, *precision, *scale)?);
            let array: PrimitiveArray<Decimal256Type> = convert(values, refused, exactly).collect();
            Arc::new(array.with_data_type(data_type.clone()))
        }
        _ => with_integer_type!(data_type, integers, return Err(unknown(data_type))),
    })
}

fn bytes(value: Value<'_>) -> Option<&[u8]> {
    if let Value::Blob(bytes) | Value::Text(bytes) = value { Some(bytes) } else { None }
}

fn text(value: Value<'_>) -> Option<&str> {
    if let Value::Text(bytes) = value { str::from_utf8(bytes).ok() } else { None }
}

fn float(value: Value) -> Option<f64> {
    match value {
        Value::Real(number) => Some(number),
        Value::Int(number) => Some(number as f64).filter(|&float| float as i128 == i128::from(number)),
        // JSON has no other way to say NaN.
        _ => text(value)?.parse().ok().filter(|number: &f64| !number.is_finite()),
    }
}

fn integer(data_type: &DataType, value: Value) -> Option<i128> {
    let in_units = |nanos: i128, unit: i128| (nanos % unit == 0).then(|| nanos / unit);
    match (data_type, value) {
        (DataType::Decimal128(precision, scale), _) => scaled_digits(value, *precision, *scale)?.parse().ok(),
        (DataType::Date32, _) => in_units(instant(text(value)?, false)?, DAY),
        (DataType::Timestamp(unit, zone), _) => in_units(instant(text(value)?, zone.is_some())?, nanoseconds(unit)),
        (DataType::Time32(unit) | DataType::Time64(unit), _) => {
            let time: Time = text(value).filter(|text| !text.contains(['+', '-']))?.parse().ok()?;
            in_units(time.duration_since(Time::midnight()).as_nanos(), nanoseconds(unit))
        }
        (_, Value::Int(number)) => Some(number.into()),
        (_, Value::Real(number)) => Some(number as i128).filter(|&integer| integer as f64 == number),
        (DataType::UInt64, _) => text(value)?.parse().ok(),
        _ => None,
    }
}

/// Nanoseconds since 1970. A time without a zone counts as UTC, and only a zoned column can take another offset.
fn instant(text: &str, is_zoned: bool) -> Option<i128> {
    let pieces = Pieces::parse(text).ok()?;
    let offset = pieces.to_numeric_offset().map_or(0, |offset| offset.seconds());
    let civil: DateTime = pieces.date().to_datetime(pieces.time().unwrap_or_default());
    let since = civil.duration_since(EPOCH.into()) - SignedDuration::from_secs(offset.into());
    (is_zoned || offset == 0).then(|| since.as_nanos())
}

/// A decimal's sign and digits with the point moved `scale` places, unless that loses a digit or makes too many.
fn scaled_digits(value: Value, precision: u8, scale: i8) -> Option<String> {
    let spelled = Some(value).filter(|value| !matches!(value, Value::Blob(_)))?.to_string();
    let (mantissa, exponent) = spelled.trim().split_once(['e', 'E']).unwrap_or((spelled.trim(), "0"));
    let (sign, unsigned) =
        mantissa.strip_prefix('-').map_or(("", mantissa.trim_start_matches('+')), |rest| ("-", rest));
    let (whole, fraction) = unsigned.split_once('.').unwrap_or((unsigned, ""));
    let digits = format!("{whole}{fraction}");
    if digits.is_empty() || !digits.bytes().all(|byte| byte.is_ascii_digit()) {
        return None;
    }
    let significant = digits.trim_end_matches('0');
    let zeros =
        i64::from(scale) + i64::from(exponent.parse::<i16>().ok()?) + whole.len() as i64 - significant.len() as i64;
    match significant.trim_start_matches('0') {
        "" => Some("0".to_owned()),
        digits => {
            let zeros = usize::try_from(zeros).ok().filter(|zeros| digits.len() + zeros <= precision.into())?;
            Some(format!("{sign}{digits}{}", "0".repeat(zeros)))
        }
    }
}
