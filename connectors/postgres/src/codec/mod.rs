//! Cells to and from the server's types. A cell is written as it is or not at all, never rounded or cut short.

mod geometry;
mod numeric;
mod time;

use std::io::Write;

use datumsync_connector::{ColumnType, Value};

use crate::catalog::Attribute;
pub use geometry::Spatial;
pub use time::EPOCH_MICROSECONDS;

/// What is wrong with a cell, to follow "the column holds".
pub type Unfit = &'static str;

const NOT_A_NUMBER: Unfit = "a value that is not a number";
const UNREADABLE: Unfit = "a value that cannot be read";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Codec {
    Bool,
    /// Of this many bytes.
    Int(usize),
    Float4,
    Float8,
    /// Precision and scale.
    Numeric(Option<(u32, i32)>),
    /// Of at most this many characters.
    Text(Option<u32>),
    Bytea,
    Date,
    /// With this many decimals.
    Time(u32),
    Timestamp {
        zoned: bool,
        decimals: u32,
    },
    Uuid,
    Json,
    Jsonb,
    Enum,
    Geometry(Spatial),
    /// Travels as text, which the server converts.
    Other,
}

impl Codec {
    pub fn of(attribute: &Attribute) -> Codec {
        let size = u32::try_from(attribute.modifier - 4).ok();
        let decimals = u32::try_from(attribute.modifier).map_or(6, |decimals| decimals.min(6));
        match attribute.type_name.as_str() {
            _ if attribute.is_enum => Codec::Enum,
            "geometry" | "geography" => Codec::Geometry(Spatial::of(attribute)),
            _ if !attribute.is_built_in => Codec::Other,
            "bool" => Codec::Bool,
            "int2" => Codec::Int(2),
            "int4" => Codec::Int(4),
            "int8" => Codec::Int(8),
            "float4" => Codec::Float4,
            "float8" => Codec::Float8,
            // The scale is a signed number of eleven bits.
            "numeric" => Codec::Numeric(size.map(|size| (size >> 16, ((size as i32 & 0x7ff) ^ 1024) - 1024))),
            "text" | "varchar" | "bpchar" => Codec::Text(size),
            "bytea" => Codec::Bytea,
            "date" => Codec::Date,
            "time" => Codec::Time(decimals),
            "timestamp" => Codec::Timestamp { zoned: false, decimals },
            "timestamptz" => Codec::Timestamp { zoned: true, decimals },
            "uuid" => Codec::Uuid,
            "json" => Codec::Json,
            "jsonb" => Codec::Jsonb,
            _ => Codec::Other,
        }
    }

    pub fn kind(self) -> ColumnType {
        match self {
            Codec::Bool => ColumnType::Boolean,
            Codec::Int(2) => ColumnType::Int16,
            Codec::Int(4) => ColumnType::Int32,
            Codec::Int(_) => ColumnType::Int64,
            Codec::Float4 => ColumnType::Float32,
            Codec::Float8 => ColumnType::Float64,
            Codec::Numeric(size) => {
                ColumnType::Decimal { precision: size.map(|size| size.0), scale: size.map(|size| size.1) }
            }
            Codec::Text(max_chars) => ColumnType::Text { max_chars },
            Codec::Bytea => ColumnType::Binary,
            Codec::Date => ColumnType::Date,
            Codec::Time(_) => ColumnType::Time,
            Codec::Timestamp { zoned, .. } => ColumnType::Timestamp { zoned },
            Codec::Uuid => ColumnType::Uuid,
            Codec::Json | Codec::Jsonb => ColumnType::Json,
            Codec::Geometry(spatial) => ColumnType::Geometry(spatial.column()),
            Codec::Enum | Codec::Other => ColumnType::Other,
        }
    }

    /// The name and id of the type that [`Codec::encode`] writes.
    pub fn wire_type(self) -> (&'static str, u32) {
        match self {
            Codec::Bool => ("bool", 16),
            Codec::Int(2) => ("int2", 21),
            Codec::Int(4) => ("int4", 23),
            Codec::Int(_) => ("int8", 20),
            Codec::Float4 => ("float4", 700),
            Codec::Float8 => ("float8", 701),
            Codec::Numeric(_) => ("numeric", 1700),
            Codec::Bytea | Codec::Geometry(_) => ("bytea", 17),
            Codec::Date => ("date", 1082),
            Codec::Time(_) => ("time", 1083),
            Codec::Timestamp { zoned: false, .. } => ("timestamp", 1114),
            Codec::Timestamp { zoned: true, .. } => ("timestamptz", 1184),
            Codec::Uuid => ("uuid", 2950),
            Codec::Jsonb => ("jsonb", 3802),
            Codec::Text(_) | Codec::Json | Codec::Enum | Codec::Other => ("text", 25),
        }
    }

    /// Whether [`Codec::decode`] takes the binary form. For the other types a cell is the text form anyway.
    pub fn reads_binary(self) -> bool {
        use Codec::*;
        matches!(self, Bool | Int(_) | Float4 | Float8 | Text(_) | Bytea | Geometry(_))
    }

    #[inline]
    pub fn decode<'a>(self, bytes: &'a [u8], scratch: &'a mut Vec<u8>) -> Result<Value<'a>, Unfit> {
        fn sized<const N: usize>(bytes: &[u8]) -> Result<[u8; N], Unfit> {
            bytes.try_into().map_err(|_| UNREADABLE)
        }
        Ok(match self {
            Codec::Bool => Value::Int(u8::from_be_bytes(sized(bytes)?).into()),
            // A key in the log has the width that its column had then.
            Codec::Int(_) if bytes.len() == 2 => Value::Int(i16::from_be_bytes(sized(bytes)?).into()),
            Codec::Int(_) if bytes.len() == 4 => Value::Int(i32::from_be_bytes(sized(bytes)?).into()),
            Codec::Int(_) => Value::Int(i64::from_be_bytes(sized(bytes)?)),
            Codec::Float4 => Value::Real(f32::from_be_bytes(sized(bytes)?).into()),
            Codec::Float8 => Value::Real(f64::from_be_bytes(sized(bytes)?)),
            Codec::Bytea => Value::Blob(bytes),
            Codec::Geometry(spatial) => Value::Blob(spatial.decode(bytes, scratch)?),
            Codec::Timestamp { .. } => Value::Text(time::respell(bytes, scratch)),
            _ => Value::Text(bytes),
        })
    }

    /// The same value as [`Codec::decode`] gives, from the text form.
    pub fn decode_text<'a>(self, bytes: &'a [u8], scratch: &'a mut Vec<u8>) -> Result<Value<'a>, Unfit> {
        Ok(match self {
            Codec::Bool => Value::Int((bytes == b"t").into()),
            Codec::Int(_) => Value::Int(parse(bytes).ok_or(UNREADABLE)?),
            Codec::Float4 => Value::Real(parse::<f32>(bytes).ok_or(UNREADABLE)?.into()),
            Codec::Float8 => Value::Real(parse(bytes).ok_or(UNREADABLE)?),
            Codec::Bytea => {
                *scratch = hex::decode(bytes.get(2..).ok_or(UNREADABLE)?).map_err(|_| UNREADABLE)?;
                Value::Blob(scratch)
            }
            _ => self.decode(bytes, scratch)?,
        })
    }

    /// Appends the binary form of a value that is not NULL.
    #[inline]
    pub fn encode(self, value: Value, out: &mut Vec<u8>) -> Result<(), Unfit> {
        match (self, value) {
            (Codec::Bool, _) => out.push(match integer(value) {
                Ok(bit @ (0 | 1)) => bit as u8,
                _ => return Err("a value that is neither true nor false"),
            }),
            (Codec::Int(width), _) => {
                let number = integer(value)?;
                if !matches!(number >> (8 * width - 1), 0 | -1) {
                    return Err("a number that is too large for its type");
                }
                out.extend_from_slice(&number.to_be_bytes()[8 - width..]);
            }
            (Codec::Float8, _) => out.extend_from_slice(&real(value)?.to_be_bytes()),
            (Codec::Float4, _) => {
                let (wide, narrow) = real(value).map(|wide| (wide, wide as f32))?;
                if f64::from(narrow) != wide && !wide.is_nan() && narrow.to_string().parse() != Ok(wide) {
                    return Err("a number with more digits than the type real keeps");
                }
                out.extend_from_slice(&narrow.to_be_bytes());
            }
            (Codec::Bytea, Value::Blob(bytes) | Value::Text(bytes)) => out.extend_from_slice(bytes),
            (Codec::Bytea, _) => return Err("a number, where bytes belong"),
            (Codec::Geometry(spatial), Value::Blob(wkb)) => spatial.encode(wkb, out)?,
            (Codec::Geometry(_), _) => return Err("a value that is not a geometry"),
            (_, Value::Text(text)) => self.encode_text(text, out)?,
            (_, Value::Blob(_)) => return Err("bytes, which its type cannot hold"),
            (_, number) => self.encode_text(number.to_string().as_bytes(), out)?,
        }
        Ok(())
    }

    #[inline]
    fn encode_text(self, bytes: &[u8], out: &mut Vec<u8>) -> Result<(), Unfit> {
        match self {
            Codec::Numeric(size) => return numeric::encode(bytes, size, out),
            Codec::Date => out.extend_from_slice(&time::date(bytes)?.to_be_bytes()),
            Codec::Time(decimals) => out.extend_from_slice(&time::time(bytes, decimals)?.to_be_bytes()),
            Codec::Timestamp { zoned, decimals } => {
                out.extend_from_slice(&time::timestamp(bytes, zoned, decimals)?.to_be_bytes());
            }
            Codec::Uuid => {
                let digits: Vec<u8> = bytes.iter().copied().filter(|byte| !b"{-}".contains(byte)).collect();
                let mut uuid = [0; 16];
                hex::decode_to_slice(digits, &mut uuid).map_err(|_| "a value that is not a UUID")?;
                out.extend_from_slice(&uuid);
            }
            _ => {
                let text = str::from_utf8(bytes).map_err(|_| "text that is not UTF-8")?;
                match self {
                    _ if bytes.contains(&0) => return Err("a NUL character, which PostgreSQL cannot store"),
                    Codec::Text(Some(most)) if bytes.len() > most as usize && text.chars().count() > most as usize => {
                        return Err("text that is too long for its type");
                    }
                    Codec::Jsonb => out.push(1),
                    _ => {}
                }
                out.extend_from_slice(bytes);
            }
        }
        Ok(())
    }
}

/// How a kind of column has its cells.
#[derive(Clone, Copy, PartialEq)]
pub enum Cell {
    Int,
    Real,
    Text,
    AsStored,
}

impl Cell {
    pub fn of(kind: &ColumnType) -> Cell {
        match kind {
            ColumnType::Boolean | ColumnType::Int16 | ColumnType::Int32 | ColumnType::Int64 => Cell::Int,
            ColumnType::Float32 | ColumnType::Float64 => Cell::Real,
            ColumnType::Text { .. } | ColumnType::Decimal { .. } => Cell::Text,
            _ => Cell::AsStored,
        }
    }

    /// An adopted table may keep a column in another type than the source. This gives back what was written to it.
    #[inline]
    pub fn restore<'a>(self, value: Value<'a>, scratch: &'a mut Vec<u8>) -> Value<'a> {
        match (self, value) {
            (Cell::Int, Value::Real(_)) => integer(value).map_or(value, Value::Int),
            (Cell::Int, Value::Text(text)) => {
                let is_zero = |digits: &[u8]| digits.iter().all(|&digit| digit == b'0');
                let point = text.iter().position(|&byte| byte == b'.').filter(|&point| is_zero(&text[point + 1..]));
                parse(&text[..point.unwrap_or(text.len())]).map_or(value, Value::Int)
            }
            (Cell::Real, Value::Int(_) | Value::Text(_)) => real(value).map_or(value, Value::Real),
            (Cell::Text, Value::Int(_) | Value::Real(_)) => {
                scratch.clear();
                write!(scratch, "{value}").map_or(value, |()| Value::Text(scratch))
            }
            _ => value,
        }
    }
}

fn parse<T: std::str::FromStr>(bytes: &[u8]) -> Option<T> {
    str::from_utf8(bytes).ok()?.parse().ok()
}

#[inline]
fn integer(value: Value) -> Result<i64, Unfit> {
    match value {
        Value::Int(number) => Some(number),
        Value::Real(number) => i64::try_from(number as i128).ok().filter(|_| number.fract() == 0.0),
        // `007` is not 7.
        Value::Text(text) => parse::<i64>(text).filter(|number| number.to_string().as_bytes() == text),
        _ => None,
    }
    .ok_or("a value that is not an integer")
}

#[inline]
fn real(value: Value) -> Result<f64, Unfit> {
    let real = match value {
        Value::Real(number) => return Ok(number),
        Value::Int(number) => Some(number as f64).filter(|&real| real as i128 == i128::from(number)),
        Value::Text(text) => {
            let real: f64 = parse(text).ok_or(NOT_A_NUMBER)?;
            Some(real).filter(|real| numeric::are_equal(real.to_string().as_bytes(), text))
        }
        _ => return Err(NOT_A_NUMBER),
    };
    real.ok_or("a number that floating point cannot hold exactly")
}
