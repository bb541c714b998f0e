//! One value and its text.

use std::io::Write;

use datumsync_connector::{ColumnType, Value};
use encoding_rs::{EncoderResult, Encoding, UTF_8};

use super::{Field, Spelling};

/// A cell without its padding. Text may start with blanks.
#[inline]
pub fn trim(field: Field, mut cell: &[u8]) -> &[u8] {
    while let Some(rest) = cell.strip_suffix(b"        ") {
        cell = rest;
    }
    if cell.contains(&0) {
        cell = cell.split(|&byte| byte == 0).next().unwrap_or_default();
    }
    while let [rest @ .., b' '] = cell {
        cell = rest;
    }
    if field.letter == b'C' { cell } else { cell.trim_ascii() }
}

/// `cell` is trimmed.
#[inline]
pub fn is_null(field: Field, cell: &[u8]) -> bool {
    match field.letter {
        b'C' => cell.is_empty(),
        b'D' => cell.iter().all(|&byte| byte == b'0'),
        _ => cell.iter().all(|byte| b"*?".contains(byte)),
    }
}

/// A number, a date or a truth value. None for whatever else the cell holds.
#[inline]
pub fn parse<'a>(field: Field, cell: &[u8], date: &'a mut [u8; 10]) -> Option<Value<'a>> {
    match (field.letter, cell) {
        (b'C', _) => None,
        (b'L', [b'T' | b't' | b'Y' | b'y']) => Some(Value::Int(1)),
        (b'L', [b'F' | b'f' | b'N' | b'n']) => Some(Value::Int(0)),
        (b'D', &[a, b, c, d, e, f, g, h]) if cell.iter().all(u8::is_ascii_digit) => {
            *date = [a, b, c, d, b'-', e, f, b'-', g, h];
            Some(Value::Text(date))
        }
        (b'N' | b'F', _) => {
            let text = str::from_utf8(cell).ok()?;
            if (field.letter, field.decimals) == (b'N', 0) && cell[1..].iter().all(u8::is_ascii_digit) {
                // One that is too long for an integer stays text, which keeps its digits.
                return text.parse().ok().map(Value::Int);
            }
            text.parse().or_else(|_| text.replace(',', ".").parse()).ok().map(Value::Real)
        }
        _ => None,
    }
}

/// Appends a value's text, without padding, or says why the field cannot hold it.
#[inline]
pub fn spell(
    field: Field,
    kind: &ColumnType,
    value: Value,
    encoding: &'static Encoding,
    out: &mut Vec<u8>,
) -> Result<(), String> {
    match (field.letter, value) {
        (_, Value::Null) => {}
        (b'L', Value::Int(flag @ (0 | 1))) => {
            out.push(if field.spelling == Spelling::Other { b"NY" } else { b"FT" }[flag as usize]);
        }
        (b'D', Value::Text(&[a, b, c, d, b'-', e, f, b'-', g, h])) => out.extend([a, b, c, d, e, f, g, h]),
        (b'D', _) => return Err("is not a date".to_owned()),
        (b'L', _) => return Err("is not true or false".to_owned()),
        (_, Value::Int(number)) => drop(write!(out, "{number}")),
        (b'C', Value::Real(number)) => drop(write!(out, "{number:?}")),
        (_, Value::Real(number)) if !number.is_finite() => return Err("is not a finite number".to_owned()),
        (_, Value::Real(number)) if *kind == ColumnType::Float32 && f64::from(number as f32) == number => {
            spell_real(field, (number as f32).to_string().parse().unwrap_or(number), out);
        }
        (_, Value::Real(number)) => spell_real(field, number, out),
        (_, Value::Blob(_)) => return Err("holds bytes, which a dBASE table cannot".to_owned()),
        (_, Value::Text(bytes)) => {
            let text = str::from_utf8(bytes).map_err(|_| "is not valid UTF-8")?;
            if field.is_number() && !text.parse::<f64>().is_ok_and(f64::is_finite) {
                return Err("is not a number".to_owned());
            }
            if bytes.contains(&0) {
                return Err("holds a NUL character, which would end the text".to_owned());
            }
            encode(text, encoding, out)?;
        }
    }
    Ok(())
}

/// The text reads back as the same number, even if that takes more decimals than the field declares.
pub fn spell_real(field: Field, number: f64, out: &mut Vec<u8>) {
    let (start, decimals) = (out.len(), field.decimals);
    match field.spelling {
        Spelling::Usual => {}
        Spelling::Other => drop(write!(out, "{number:.decimals$}")),
        Spelling::Exponent => {
            let text = format!("{number:.decimals$e}");
            let (digits, power) = text.split_once('e').unwrap_or_default();
            drop(write!(out, "{digits}e{:+04}", power.parse::<i32>().unwrap_or(0)));
        }
    }
    // A writer that runs out of room cuts the last decimals off.
    if field.spelling == Spelling::Other {
        out.truncate(start + field.width);
    }
    if str::from_utf8(&out[start..]).is_ok_and(|text| text.parse() == Ok(number)) {
        return;
    }
    out.truncate(start);
    drop(write!(out, "{number}"));
    if out.len() - start > field.width.max(24) {
        out.truncate(start);
        return drop(write!(out, "{number:e}"));
    }
    let point = out[start..].iter().position(|&byte| byte == b'.');
    let wanted = (point.unwrap_or(out.len() - start) + 1 + decimals).min(field.width);
    if decimals > 0 && wanted > out.len() - start + usize::from(point.is_none()) {
        out.extend(point.is_none().then_some(b'.'));
        out.resize(start + wanted, b'0');
    }
}

pub fn encode(text: &str, encoding: &'static Encoding, out: &mut Vec<u8>) -> Result<(), String> {
    if encoding == UTF_8 || text.is_ascii() {
        out.extend_from_slice(text.as_bytes());
        return Ok(());
    }
    let start = out.len();
    // No encoding needs more than twice the bytes of UTF-8.
    out.resize(start + 2 * text.len() + 8, 0);
    let (result, _, written) =
        encoding.new_encoder().encode_from_utf8_without_replacement(text, &mut out[start..], true);
    out.truncate(start + written);
    match result {
        EncoderResult::Unmappable(letter) => {
            Err(format!("has the character U+{:04X}, which {} lacks", letter as u32, encoding.name()))
        }
        _ => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_number_reads_back_exactly_in_any_field() {
        let mut bits = 1_u64;
        for round in 0..30_000_usize {
            bits = bits.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
            let number = [f64::from_bits(bits), (bits >> 30) as f64 / 100.0, -((bits >> 50) as f64)][round % 3];
            let spelling = [Spelling::Usual, Spelling::Other, Spelling::Exponent][round / 3 % 3];
            let field = Field { spelling, ..Field::new(b'F', 1 + round % 31, round % 17) };
            let mut text = Vec::new();
            if spell(field, &ColumnType::Float64, Value::Real(number), UTF_8, &mut text).is_ok() {
                assert_eq!(parse(field, &text, &mut [0; 10]), Some(Value::Real(number)));
            } else {
                assert!(!number.is_finite());
            }
        }
    }
}
