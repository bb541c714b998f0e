//! Decimal text to the binary form of `numeric`: digits in base 10,000.

use super::{NOT_A_NUMBER, Unfit, parse};

const MAX_WHOLE_DIGITS: i64 = 131_072;
const MAX_DECIMALS: i64 = 16_383;

/// `0.digits` times ten to the power `point`, with no zero at either end of the digits.
#[derive(PartialEq)]
struct Decimal {
    is_negative: bool,
    digits: Vec<u8>,
    point: i64,
}

/// Also returns how many decimals were written.
fn read(text: &[u8]) -> Option<(Decimal, i64)> {
    let unsigned = text.strip_prefix(b"-").or_else(|| text.strip_prefix(b"+")).unwrap_or(text);
    let mut parts = unsigned.splitn(2, |byte| byte.eq_ignore_ascii_case(&b'e'));
    let (mantissa, exponent) = (parts.next()?, i64::from(parts.next().map_or(Some(0), parse::<i32>)?));
    let mut parts = mantissa.splitn(2, |&byte| byte == b'.');
    let (whole, fraction) = (parts.next()?, parts.next().unwrap_or_default());
    let all = [whole, fraction].concat();
    if all.is_empty() || !all.iter().all(u8::is_ascii_digit) {
        return None;
    }
    let is_significant = |&digit: &u8| digit != b'0';
    let decimal = match all.iter().position(is_significant).zip(all.iter().rposition(is_significant)) {
        Some((first, last)) => Decimal {
            is_negative: text.starts_with(b"-"),
            digits: all[first..=last].to_vec(),
            point: whole.len() as i64 - first as i64 + exponent,
        },
        None => Decimal { is_negative: false, digits: Vec::new(), point: 0 },
    };
    Some((decimal, (fraction.len() as i64 - exponent).max(0)))
}

pub fn are_equal(one: &[u8], other: &[u8]) -> bool {
    read(one).map(|read| read.0) == read(other).map(|read| read.0)
}

pub fn encode(text: &[u8], size: Option<(u32, i32)>, out: &mut Vec<u8>) -> Result<(), Unfit> {
    let mut put = |word: u16| out.extend_from_slice(&word.to_be_bytes());
    let Some((Decimal { is_negative, digits, point }, written)) = read(text) else {
        let sign = match text {
            b"NaN" => 0xc000,
            b"Infinity" | b"inf" => 0xd000,
            b"-Infinity" | b"-inf" => 0xf000,
            _ => return Err(NOT_A_NUMBER),
        };
        [0, 0, sign, 0].into_iter().for_each(put);
        return Ok(());
    };
    let (whole_digits, scale) = size.map_or((MAX_WHOLE_DIGITS, written.min(MAX_DECIMALS)), |(precision, scale)| {
        (i64::from(precision) - i64::from(scale), i64::from(scale))
    });
    if !digits.is_empty() && point > whole_digits {
        return Err("a number that is too large for its type");
    }
    if !digits.is_empty() && digits.len() as i64 - point > scale {
        return Err("a number with more decimals than its type keeps");
    }
    let padding = (-point).rem_euclid(4) as usize;
    let groups = (padding + digits.len()).div_ceil(4);
    let weight = (point + padding as i64) / 4 - 1;
    [groups as u16, weight as u16, if is_negative { 0x4000 } else { 0 }, scale.max(0) as u16]
        .into_iter()
        .for_each(&mut put);
    let digit = |place: usize| place.checked_sub(padding).and_then(|at| digits.get(at)).map_or(0, |digit| digit - b'0');
    for group in 0..groups {
        put((0..4).fold(0, |sum, place| 10 * sum + u16::from(digit(4 * group + place))));
    }
    Ok(())
}
