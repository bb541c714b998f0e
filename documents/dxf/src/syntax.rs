//! A drawing is a list of groups, each a code and a value. They are spelled as lines of text, or in binary.

const SENTINEL: &[u8] = b"AutoCAD Binary DXF\r\n\x1a\0";
const BYTE_ORDER_MARK: &[u8] = b"\xEF\xBB\xBF";

/// Stands before a code that does not fit R12's one byte.
const ESCAPE: u8 = 255;

#[derive(Clone, Copy, PartialEq)]
pub enum Syntax {
    Text,
    /// Codes are `wide`, of two bytes, since R13.
    Binary {
        wide: bool,
    },
}

/// Offsets into a chunk's bytes.
#[derive(Clone, Copy)]
pub struct Group {
    pub code: i16,
    pub start: u32,
    pub value: u32,
    pub value_end: u32,
    pub end: u32,
}

pub enum Scanned {
    Group(Group),
    Incomplete,
    Malformed,
}

pub fn is_real(code: i16) -> bool {
    matches!(code, 10..=59 | 110..=149 | 210..=239 | 460..=469 | 1010..=1059)
}

/// The size in binary of a value that is a number.
fn width(code: i16) -> Option<usize> {
    match code {
        290..=299 => Some(1),
        60..=79 | 170..=179 | 270..=289 | 370..=389 | 400..=409 | 1060..=1070 => Some(2),
        90..=99 | 420..=429 | 440..=459 | 1071 => Some(4),
        160..=169 => Some(8),
        _ => is_real(code).then_some(8),
    }
}

impl Syntax {
    /// Also returns where the first group starts.
    pub fn of(start: &[u8]) -> (Syntax, usize) {
        match start.strip_prefix(SENTINEL) {
            Some(rest) => (Syntax::Binary { wide: matches!(rest, [0, 0, ..] | [0xE7, 3, ..]) }, SENTINEL.len()),
            None => (Syntax::Text, if start.starts_with(BYTE_ORDER_MARK) { BYTE_ORDER_MARK.len() } else { 0 }),
        }
    }

    /// `is_all` says that no more bytes will come.
    #[inline]
    pub fn scan(self, bytes: &[u8], start: usize, is_all: bool) -> Scanned {
        match self {
            Syntax::Text => scan_text(bytes, start, is_all),
            Syntax::Binary { wide } => scan_binary(bytes, start, wide).map_or(Scanned::Incomplete, Scanned::Group),
        }
    }

    #[inline]
    pub fn real(self, value: &[u8]) -> Option<f64> {
        match self {
            Syntax::Text => fast_float2::parse(value.trim_ascii()).ok(),
            Syntax::Binary { .. } => value.try_into().ok().map(f64::from_le_bytes),
        }
    }

    pub fn integer(self, value: &[u8]) -> Option<i32> {
        match (self, value) {
            (Syntax::Text, _) => self.real(value).map(|number| number as i32),
            (_, &[byte]) => Some(byte.into()),
            (_, &[low, high]) => Some(i16::from_le_bytes([low, high]).into()),
            _ => value.try_into().ok().map(i32::from_le_bytes),
        }
    }

    pub fn write_real(self, value: f64, out: &mut Vec<u8>) {
        match self {
            Syntax::Text => out.extend_from_slice(zmij::Buffer::new().format(value).as_bytes()),
            Syntax::Binary { .. } => out.extend_from_slice(&value.to_le_bytes()),
        }
    }

    /// Lines end as the `neighbour` group's do.
    pub fn write_group(self, code: i16, value: f64, neighbour: &[u8], out: &mut Vec<u8>) {
        let ending = if neighbour.ends_with(b"\r\n") { "\r\n" } else { "\n" };
        match (self, u8::try_from(code)) {
            (Syntax::Text, _) => out.extend_from_slice(format!("{code:3}{ending}").as_bytes()),
            (Syntax::Binary { wide: true }, _) => out.extend(code.to_le_bytes()),
            (_, Ok(byte)) => out.push(byte),
            _ => out.extend([ESCAPE].into_iter().chain(code.to_le_bytes())),
        }
        self.write_real(value, out);
        if self == Syntax::Text {
            out.extend_from_slice(ending.as_bytes());
        }
    }
}

fn group(code: i16, [start, value, value_end, end]: [usize; 4]) -> Group {
    Group { code, start: start as u32, value: value as u32, value_end: value_end as u32, end: end as u32 }
}

#[inline]
fn scan_text(bytes: &[u8], start: usize, is_all: bool) -> Scanned {
    let (mut code, mut digits, mut value) = (0, 0, start);
    loop {
        let Some(&byte) = bytes.get(value) else { return Scanned::Incomplete };
        value += 1;
        match byte {
            b'0'..=b'9' if digits < 4 => (code, digits) = (10 * code + i16::from(byte - b'0'), digits + 1),
            b' ' | b'\t' | b'\r' => digits = if digits == 0 { 0 } else { 4 },
            b'\n' if digits > 0 => break,
            _ => return Scanned::Malformed,
        }
    }
    let (line_end, end) = match memchr::memchr(b'\n', &bytes[value..]) {
        Some(length) => (value + length, value + length + 1),
        None if is_all => (bytes.len(), bytes.len()),
        None => return Scanned::Incomplete,
    };
    let value_end = line_end - usize::from(bytes[value..line_end].ends_with(b"\r"));
    Scanned::Group(group(code, [start, value, value_end, end]))
}

fn scan_binary(bytes: &[u8], start: usize, wide: bool) -> Option<Group> {
    let two = |at: usize| Some((i16::from_le_bytes(*bytes.get(at..)?.first_chunk()?), at + 2));
    let (code, value) = match *bytes.get(start)? {
        _ if wide => two(start)?,
        ESCAPE => two(start + 1)?,
        byte => (byte.into(), start + 1),
    };
    let (length, terminator) = match width(code) {
        Some(width) => (width, 0),
        None if matches!(code, 310..=319 | 1004) => (1 + usize::from(*bytes.get(value)?), 0),
        None => (memchr::memchr(0, &bytes[value..])?, 1),
    };
    let end = value + length + terminator;
    (end <= bytes.len()).then(|| group(code, [start, value, value + length, end]))
}
