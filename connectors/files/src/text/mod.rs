//! Text files in any encoding, read and written as UTF-8.

mod detect;
mod last_cell;
mod read;
mod write;

use datumsync_connector::{ColumnType, Error, Result, Value};
use encoding_rs::Encoding;
use serde::{Deserialize, Serialize};

pub(crate) use detect::evidence;
pub use detect::{ENCODING_CURE, guess_encoding, is_surely_utf_8, settle_encoding};
pub use last_cell::{LastCells, SEEMS_CUT};
pub use read::{TextFile, TextReader};
pub use write::{Field, Framing, RowText, TextWriter};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Charset {
    pub encoding: String,
    pub has_bom: bool,
}

impl Default for Charset {
    fn default() -> Self {
        Charset { encoding: "UTF-8".to_owned(), has_bom: false }
    }
}

impl Charset {
    /// From a name such as `GBK`, `cp936` or `UTF-8-BOM`.
    pub fn named(name: &str) -> Result<Charset> {
        let lower = name.to_ascii_lowercase().replace('_', "-");
        let bare = lower.strip_suffix("-bom").or(lower.strip_suffix("-sig"));
        let encoding = encoding_named(bare.unwrap_or(&lower))?;
        Ok(Charset { encoding: encoding.name().to_owned(), has_bom: bare.is_some() || !encoding.is_ascii_compatible() })
    }
}

pub fn encoding_named(name: &str) -> Result<&'static Encoding> {
    let by_number = || codepage::to_encoding_no_replacement(name.trim_start_matches("cp").parse().ok()?);
    let by_label = |label: &str| Encoding::for_label_no_replacement(label.as_bytes());
    by_label(name).or_else(|| by_label(&name.replace('-', ""))).or_else(by_number).ok_or_else(|| {
        Error::usage(format!("{name:?} is not a known encoding"))
            .with_cure("use a name such as UTF-8, UTF-8-BOM, UTF-16, GBK, GB18030, Big5 or windows-1252")
    })
}

/// Appends a cell as plain text: nothing for NULL, and hexadecimal for bytes.
pub fn push_value(out: &mut Vec<u8>, kind: &ColumnType, value: Value) {
    match value {
        Value::Null => {}
        Value::Int(flag @ (0 | 1)) if *kind == ColumnType::Boolean => {
            out.extend_from_slice(if flag == 1 { b"true" } else { b"false" });
        }
        Value::Int(number) => out.extend_from_slice(itoa::Buffer::new().format(number).as_bytes()),
        Value::Real(number) if *kind == ColumnType::Float32 && f64::from(number as f32) == number => {
            out.extend_from_slice(zmij::Buffer::new().format(number as f32).as_bytes());
        }
        Value::Real(number) => out.extend_from_slice(zmij::Buffer::new().format(number).as_bytes()),
        Value::Text(bytes) => out.extend_from_slice(bytes),
        Value::Blob(bytes) => {
            let digit = |half: u8| b"0123456789abcdef"[usize::from(half)];
            out.extend(bytes.iter().flat_map(|byte| [digit(byte >> 4), digit(byte & 15)]));
        }
    }
}
