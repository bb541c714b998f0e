//! ISO 8601 text to the server's days and microseconds since 2000.
//!
//! PostgreSQL's range is wider than a date library's, and its own parser would take `today` or `1/2/3` as well.

use super::Unfit;

/// From 1970 to 2000.
pub const EPOCH_MICROSECONDS: i64 = 946_684_800 * SECOND;

const SECOND: i64 = 1_000_000;
const DAY: i64 = 86_400 * SECOND;
const TOO_FINE: Unfit = "a time with more decimals than its type keeps";

struct Scanner<'a>(&'a [u8]);

impl Scanner<'_> {
    fn skip(&mut self, any_of: &[u8]) -> Option<u8> {
        let first = *self.0.first().filter(|first| any_of.contains(first))?;
        self.0 = &self.0[1..];
        Some(first)
    }

    fn number(&mut self, fewest: usize, most: usize) -> Option<i64> {
        let count = self.0.iter().take(most).take_while(|byte| byte.is_ascii_digit()).count();
        let digits = self.0.split_off(..count).filter(|_| count >= fewest)?;
        Some(digits.iter().fold(0, |sum, digit| 10 * sum + i64::from(digit - b'0')))
    }

    fn days(&mut self, is_bc: bool) -> Option<i64> {
        let year = self.number(4, 7).filter(|&year| year > 0)?;
        let year = if is_bc { 1 - year } else { year };
        let month = self.skip(b"-/").and_then(|_| self.number(1, 2))?;
        let day = self.skip(b"-/").and_then(|_| self.number(1, 2))?;
        // The calendar repeats every 400 years.
        let cycles = (year - 2000).div_euclid(400);
        let date = jiff::civil::Date::new((year - 400 * cycles) as i16, month as i8, day as i8).ok()?;
        Some(date.duration_since(jiff::civil::date(2000, 1, 1)).as_hours() / 24 + 146_097 * cycles)
    }

    /// In nanoseconds.
    fn clock(&mut self) -> Option<i64> {
        let hour = self.number(1, 2)?;
        let minute = self.skip(b":").and_then(|_| self.number(2, 2)).filter(|&minute| minute < 60)?;
        let second = self.skip(b":").map_or(Some(0), |_| self.number(2, 2)).filter(|&second| second < 60)?;
        let mut fraction = 0;
        if self.skip(b".").is_some() {
            let before = self.0.len();
            fraction = self.number(1, 9)? * 10_i64.pow(9 - (before - self.0.len()) as u32);
        }
        Some(((hour * 60 + minute) * 60 + second) * 1000 * SECOND + fraction).filter(|&time| time <= 1000 * DAY)
    }

    /// East of UTC, in microseconds.
    fn offset(&mut self) -> Option<i64> {
        self.skip(b" ");
        let Some(sign @ (b'+' | b'-')) = self.skip(b"+-Zz") else { return Some(0) };
        let hours = self.number(2, 2).filter(|&hours| hours < 24)?;
        self.skip(b":");
        let minutes = self.number(0, 2).filter(|&minutes| minutes < 60)?;
        Some((hours * 60 + minutes) * 60 * if sign == b'-' { -SECOND } else { SECOND })
    }
}

/// Days, nanoseconds of the day, and offset.
fn moment(text: &[u8]) -> Option<(i64, i64, i64)> {
    let before_christ = text.strip_suffix(b" BC");
    let mut scanner = Scanner(before_christ.unwrap_or(text));
    let days = scanner.days(before_christ.is_some())?;
    let clock = scanner.skip(b"Tt ").map_or(Some(0), |_| scanner.clock())?;
    Some((days, clock, scanner.offset()?)).filter(|_| scanner.0.is_empty())
}

fn microseconds(nanoseconds: i64, decimals: u32) -> Result<i64, Unfit> {
    if nanoseconds % 10_i64.pow(9 - decimals) == 0 { Ok(nanoseconds / 1000) } else { Err(TOO_FINE) }
}

pub fn date(text: &[u8]) -> Result<i32, Unfit> {
    const NOT_A_DATE: Unfit = "a value that is not an ISO 8601 date";
    match (text, moment(text)) {
        (_, Some((days, 0, 0))) => days.try_into().map_err(|_| NOT_A_DATE),
        (_, Some(_)) => Err("a date with a time or a zone, which its type would drop"),
        (b"infinity", _) => Ok(i32::MAX),
        (b"-infinity", _) => Ok(i32::MIN),
        _ => Err(NOT_A_DATE),
    }
}

pub fn time(text: &[u8], decimals: u32) -> Result<i64, Unfit> {
    let mut scanner = Scanner(text);
    let clock = scanner.clock().filter(|_| scanner.0.is_empty());
    microseconds(clock.ok_or("a value that is not an ISO 8601 time without a zone")?, decimals)
}

/// A time without a zone is taken as UTC.
pub fn timestamp(text: &[u8], zoned: bool, decimals: u32) -> Result<i64, Unfit> {
    const NOT_A_TIME: Unfit = "a value that is not an ISO 8601 date and time";
    match (text, moment(text)) {
        (_, Some((_, _, offset))) if offset != 0 && !zoned => Err("a time with a zone, which its type would drop"),
        (_, Some((days, clock, offset))) => {
            let clock = microseconds(clock, decimals)? - offset;
            days.checked_mul(DAY).and_then(|midnight| midnight.checked_add(clock)).ok_or(NOT_A_TIME)
        }
        (b"infinity", _) => Ok(i64::MAX),
        (b"-infinity", _) => Ok(i64::MIN),
        _ => Err(NOT_A_TIME),
    }
}

/// The server's `2020-01-02 03:04:05.6+00` as GeoPackage spells it: `2020-01-02T03:04:05.600Z`.
pub fn respell<'a>(text: &'a [u8], out: &'a mut Vec<u8>) -> &'a [u8] {
    if text.len() < 19 || text[10] != b' ' || text.ends_with(b"BC") {
        return text;
    }
    let in_utc = text.strip_suffix(b"+00");
    out.clear();
    out.extend_from_slice(in_utc.unwrap_or(text));
    out[10] = b'T';
    if out.len() == 19 {
        out.push(b'.');
    }
    out.resize(if out.len() <= 23 { 23 } else { 26 }, b'0');
    out.extend(in_utc.map(|_| b'Z'));
    out
}
