//! The `.dbf` file: records of fixed width, in which every value is text.

mod cell;
pub mod plan;
pub mod read;
pub mod write;

use std::fmt;

use datumsync_connector::ColumnType;

const HEADER_BYTES: usize = 32;
const FIELD_BYTES: usize = 32;
const END_OF_FIELDS: u8 = 0x0d;
const END_OF_FILE: u8 = 0x1a;
const DELETED: u8 = b'*';

/// How a field's values are spelled where there is a choice.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Spelling {
    /// The fewest digits, padded with zeros; T and F.
    #[default]
    Usual,
    /// Every decimal of the binary value, as C prints it; Y and N.
    Other,
    /// `1.50000000000e+003`, as ArcGIS writes.
    Exponent,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Field {
    /// Such as `C` for text.
    pub letter: u8,
    pub width: usize,
    pub decimals: usize,
    pub spelling: Spelling,
    /// What NULL is written with.
    pub filler: u8,
}

impl Field {
    fn new(letter: u8, width: usize, decimals: usize) -> Field {
        Field { letter, width, decimals, spelling: Spelling::Usual, filler: b' ' }
    }

    /// The reverse of `Display`.
    fn parse(declared: &str) -> Option<Field> {
        let (letter, rest) = declared.split_once('(')?;
        let (sizes, marks) = rest.split_once(')')?;
        let (width, decimals) = sizes.split_once(',')?;
        let spelling = match marks {
            _ if marks.contains('e') => Spelling::Exponent,
            _ if marks.contains('f') => Spelling::Other,
            _ => Spelling::Usual,
        };
        let filler = marks.bytes().find(|mark| !mark.is_ascii_alphabetic()).unwrap_or(b' ');
        let field = Field::new(*letter.as_bytes().first()?, width.parse().ok()?, decimals.parse().ok()?);
        Some(Field { spelling, filler, ..field })
    }

    fn is_number(self) -> bool {
        matches!(self.letter, b'N' | b'F')
    }

    fn column_type(self) -> ColumnType {
        match (self.letter, self.decimals) {
            (b'N', 0) if self.width < 10 => ColumnType::Int32,
            (b'N', 0) => ColumnType::Int64,
            (b'N' | b'F', _) => ColumnType::Float64,
            (b'C', _) => ColumnType::Text { max_chars: Some(self.width.max(1) as u32) },
            (b'D', _) => ColumnType::Date,
            (b'L', _) => ColumnType::Boolean,
            _ => ColumnType::Other,
        }
    }
}

/// Such as `N(24,15)f*`.
impl fmt::Display for Field {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let spelling = match self.spelling {
            Spelling::Usual => "",
            Spelling::Other => "f",
            Spelling::Exponent => "e",
        };
        let filler = char::from(self.filler).to_string();
        write!(out, "{}({},{}){spelling}{}", char::from(self.letter), self.width, self.decimals, filler.trim())
    }
}
