//! Fields' types and values in datumsync's terms, spelled as GDAL spells them.

use std::io::Write;

use datumsync_connector::wkb::Malformed;
use datumsync_connector::{Column, ColumnType, Value};
use jiff::SignedDuration;
use jiff::civil::{DateTime, date};

use super::bytes::letters;
use super::fields::{Field, Kind};
use crate::field::{ANY_WIDTH, DAYS_TO_1970, turn_guid};

/// None for the object id and the geometry.
pub fn column(field: &Field) -> Option<Column> {
    let mut declared = None;
    let kind = match field.kind {
        Kind::Int16 => ColumnType::Int16,
        Kind::Int32 => ColumnType::Int32,
        Kind::Int64 => ColumnType::Int64,
        Kind::Float32 => ColumnType::Float32,
        Kind::Float64 => ColumnType::Float64,
        Kind::Text(width @ 1..ANY_WIDTH) | Kind::Utf16Text(width @ 1..ANY_WIDTH) => {
            declared = Some(format!("Text({width},0)"));
            ColumnType::Text { max_chars: Some(width) }
        }
        Kind::Text(_) | Kind::Utf16Text(_) | Kind::Guid => ColumnType::Text { max_chars: None },
        Kind::Moment | Kind::ZonedMoment => ColumnType::Timestamp { zoned: true },
        Kind::Day => ColumnType::Date,
        Kind::TimeOfDay => ColumnType::Time,
        Kind::Binary => ColumnType::Binary,
        Kind::ObjectId | Kind::Geometry => return None,
    };
    Some(Column { nullable: field.is_nullable, declared, ..Column::new(&field.name, kind) })
}

/// What a layer's definition says of a field of moments.
#[derive(Clone, Copy, Default)]
pub struct Clock {
    pub is_in_utc: bool,
    pub has_milliseconds: bool,
}

/// `bytes` are as many as the type has. What has to be spelled is put in `text`.
#[inline]
pub fn value<'a>(kind: Kind, clock: Clock, bytes: &'a [u8], text: &'a mut Vec<u8>) -> Result<Value<'a>, Malformed> {
    fn first<const N: usize>(bytes: &[u8]) -> [u8; N] {
        bytes.first_chunk().copied().unwrap_or([0; N])
    }
    let real = || f64::from_le_bytes(first(bytes));
    text.clear();
    match kind {
        Kind::Int16 => return Ok(Value::Int(i16::from_le_bytes(first(bytes)).into())),
        Kind::Int32 => return Ok(Value::Int(i32::from_le_bytes(first(bytes)).into())),
        Kind::Int64 => return Ok(Value::Int(i64::from_le_bytes(first(bytes)))),
        Kind::Float32 => return Ok(Value::Real(f32::from_le_bytes(first(bytes)).into())),
        Kind::Float64 => return Ok(Value::Real(real())),
        Kind::Binary | Kind::Geometry | Kind::ObjectId => return Ok(Value::Blob(bytes)),
        Kind::Text(_) => {
            let own = until_nul(bytes);
            return if own.is_ascii() || str::from_utf8(own).is_ok() { Ok(Value::Text(own)) } else { Err(NOT_TEXT) };
        }
        Kind::Utf16Text(_) => {
            for letter in letters(bytes) {
                text.extend(letter.map_err(|_| NOT_TEXT)?.encode_utf8(&mut [0; 4]).as_bytes());
            }
        }
        Kind::Guid => push_guid(first(bytes), text),
        Kind::Moment => {
            push_moment(moment(real(), clock.has_milliseconds)?, text);
            text.extend(clock.is_in_utc.then_some(b'Z'));
        }
        Kind::Day => {
            push_moment(moment(real(), false)?, text);
            text.truncate(DAY_BYTES);
        }
        Kind::TimeOfDay => {
            let days = Some(real()).filter(|days| (0.0..=1.0).contains(days)).ok_or(NOT_TIME)?;
            // Rounding must not carry into the next day.
            let time = moment(days.min(1.0 - 1e-8), true)?;
            push_moment(time, text);
            return Ok(Value::Text(&text[DAY_BYTES + 1..text.len() - if time.millisecond() == 0 { 4 } else { 0 }]));
        }
        Kind::ZonedMoment => {
            push_moment(moment(real(), true)?, text);
            let minutes = i16::from_le_bytes(first(&bytes[8..]));
            let (sign, size) = (if minutes < 0 { '-' } else { '+' }, minutes.unsigned_abs());
            match size {
                0 => text.push(b'Z'),
                1..=840 => write!(text, "{sign}{:02}:{:02}", size / 60, size % 60).map_err(|_| NOT_TIME)?,
                _ => return Err(NOT_TIME),
            }
        }
    }
    Ok(Value::Text(text))
}

const NOT_TEXT: Malformed = "holds bytes that are not text";
const NOT_TIME: Malformed = "holds no time of the years 0 to 9999";
const DAY_BYTES: usize = "2000-01-01".len();

#[inline]
fn until_nul(text: &[u8]) -> &[u8] {
    &text[..memchr::memchr(0, text).unwrap_or(text.len())]
}

/// For the catalog, where one flawed document is not to stop every table.
pub fn lossy_text(kind: Kind, bytes: &[u8]) -> String {
    match kind {
        Kind::Utf16Text(_) => letters(bytes).map(|letter| letter.unwrap_or(char::REPLACEMENT_CHARACTER)).collect(),
        _ => String::from_utf8_lossy(until_nul(bytes)).into_owned(),
    }
}

fn moment(days: f64, has_milliseconds: bool) -> Result<DateTime, Malformed> {
    let seconds = (days - DAYS_TO_1970) * 3600.0 * 24.0;
    let milliseconds = if has_milliseconds { (seconds * 1000.0).round() } else { (seconds + 0.5).floor() * 1000.0 };
    let moment = date(1970, 1, 1).at(0, 0, 0, 0).checked_add(SignedDuration::from_millis(milliseconds as i64));
    moment.ok().filter(|moment| !days.is_nan() && moment.year() >= 0).ok_or(NOT_TIME)
}

/// Several times as fast as `write!`.
fn push_moment(at: DateTime, out: &mut Vec<u8>) {
    let mut text = *b"0000-00-00T00:00:00.000";
    let small = [at.month(), at.day(), at.hour(), at.minute(), at.second()].map(i16::from);
    let numbers = [at.year()].into_iter().chain(small).chain([at.millisecond()]);
    for (mut number, mut end) in numbers.zip([4, 7, 10, 13, 16, 19, 23]) {
        while number > 0 {
            end -= 1;
            (text[end], number) = (b'0' + (number % 10) as u8, number / 10);
        }
    }
    out.extend_from_slice(&text);
}

fn push_guid(stored: [u8; 16], out: &mut Vec<u8>) {
    out.push(b'{');
    for (place, byte) in turn_guid(stored).into_iter().enumerate() {
        out.extend(matches!(place, 4 | 6 | 8 | 10).then_some(b'-'));
        out.extend([byte >> 4, byte & 15].map(|digit| b"0123456789ABCDEF"[usize::from(digit)]));
    }
    out.push(b'}');
}

#[cfg(test)]
mod tests {
    use super::*;

    fn spelled(kind: Kind, days: f64, minutes: i16) -> Result<String, Malformed> {
        let bytes = [&days.to_le_bytes()[..], &minutes.to_le_bytes()].concat();
        let clock = Clock { is_in_utc: false, has_milliseconds: true };
        value(kind, clock, &bytes, &mut Vec::new()).map(|value| value.to_string())
    }

    /// The GDAL of the other tests is older than these types.
    #[test]
    fn the_times_of_arcgis_pro_are_spelled_as_iso_8601() {
        let time = 45_296.789 / 86_400.0;
        for (kind, days, minutes, text) in [
            (Kind::Day, 45_657.0, 0, "2024-12-31"),
            (Kind::TimeOfDay, 0.5, 0, "12:00:00"),
            (Kind::TimeOfDay, time, 0, "12:34:56.789"),
            (Kind::TimeOfDay, 1.0, 0, "23:59:59.999"),
            (Kind::Moment, 2.0 + time, 0, "1900-01-01T12:34:56.789"),
            (Kind::ZonedMoment, 45_661.0 + time, 0, "2025-01-04T12:34:56.789Z"),
            (Kind::ZonedMoment, 45_661.0 + time, -210, "2025-01-04T12:34:56.789-03:30"),
        ] {
            assert_eq!(spelled(kind, days, minutes).as_deref(), Ok(text));
        }
        for days in [f64::NAN, f64::INFINITY, -1e6, 3e6] {
            assert_eq!(spelled(Kind::Moment, days, 0), Err(NOT_TIME));
        }
    }

    #[test]
    fn text_ends_at_a_nul_and_must_be_unicode() {
        let text = |kind, bytes: &[u8]| value(kind, Clock::default(), bytes, &mut Vec::new()).map(|it| it.to_string());
        assert_eq!(text(Kind::Text(9), b"ab\0\xff").as_deref(), Ok("ab"));
        assert_eq!(text(Kind::Utf16Text(9), b"\x32\x75a\0\0\0b\0").as_deref(), Ok("甲a"));
        assert_eq!(
            [text(Kind::Text(9), b"\xb5\xd8"), text(Kind::Utf16Text(9), b"\0\xd8")],
            [const { Err(NOT_TEXT) }; 2]
        );
    }
}
