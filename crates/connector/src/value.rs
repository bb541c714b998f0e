use std::fmt::{self, Display};

/// One cell, exactly as its store holds it.
///
/// Booleans are the integers 0 and 1, geometry is ISO WKB, and every type that no variant holds exactly (decimals,
/// dates, UUIDs) is text. A cell need not match its column's type: SQLite lets text stand in an INTEGER column.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Value<'a> {
    Null,
    Int(i64),
    Real(f64),
    /// UTF-8, unless the store let something else in.
    Text(&'a [u8]),
    Blob(&'a [u8]),
}

const SIGN: u64 = 1 << 63;

impl<'a> Value<'a> {
    pub fn text(text: &'a str) -> Self {
        Value::Text(text.as_bytes())
    }

    pub fn is_null(self) -> bool {
        matches!(self, Value::Null)
    }

    /// Appends a type tag, a length and the exact bytes. Integers sort in numeric order.
    ///
    /// Stored keys and row hashes are made of this encoding, so it never changes.
    #[inline]
    pub fn encode(self, out: &mut Vec<u8>) {
        let (tag, head, bytes): (u8, u64, &[u8]) = match self {
            Value::Null => return out.push(0),
            Value::Int(number) => (1, number.cast_unsigned() ^ SIGN, &[]),
            Value::Real(number) => (2, number.to_bits(), &[]),
            Value::Text(bytes) => (3, bytes.len() as u64, bytes),
            Value::Blob(bytes) => (4, bytes.len() as u64, bytes),
        };
        out.push(tag);
        out.extend_from_slice(&head.to_be_bytes());
        if !bytes.is_empty() {
            out.extend_from_slice(bytes);
        }
    }

    /// Takes one encoded value off the front of `bytes`.
    pub fn decode(bytes: &mut &'a [u8]) -> Option<Self> {
        let tag = *bytes.split_off_first()?;
        if tag == 0 {
            return Some(Value::Null);
        }
        let head = u64::from_be_bytes(bytes.split_off(..8)?.try_into().ok()?);
        match tag {
            1 => Some(Value::Int((head ^ SIGN).cast_signed())),
            2 => Some(Value::Real(f64::from_bits(head))),
            3 => bytes.split_off(..usize::try_from(head).ok()?).map(Value::Text),
            4 => bytes.split_off(..usize::try_from(head).ok()?).map(Value::Blob),
            _ => None,
        }
    }

    pub fn to_json(self) -> serde_json::Value {
        match self {
            Value::Null => serde_json::Value::Null,
            Value::Int(number) => number.into(),
            Value::Real(number) if number.is_finite() => number.into(),
            other => other.to_string().into(),
        }
    }
}

impl Display for Value<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Value::Null => out.write_str("NULL"),
            Value::Int(number) => number.fmt(out),
            Value::Real(number) => number.fmt(out),
            Value::Text(bytes) => String::from_utf8_lossy(bytes).fmt(out),
            Value::Blob(bytes) => bytes.iter().try_for_each(|byte| write!(out, "{byte:02x}")),
        }
    }
}
