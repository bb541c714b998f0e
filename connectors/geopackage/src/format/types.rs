//! Declared column types, and what SQLite does to a value stored under each.

use datumsync_connector::{ColumnType, Value};

use crate::Flavour;

/// The conversion that SQLite applies to what a column is given. INTEGER and NUMERIC convert alike.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Affinity {
    Numeric,
    Real,
    Text,
    None,
}

impl Affinity {
    pub fn of(declared: &str) -> Affinity {
        let declared = declared.to_ascii_uppercase();
        let has = |parts: &[&str]| parts.iter().any(|part| declared.contains(part));
        match () {
            () if has(&["INT"]) => Affinity::Numeric,
            () if has(&["CHAR", "CLOB", "TEXT"]) => Affinity::Text,
            () if has(&["BLOB"]) || declared.is_empty() => Affinity::None,
            () if has(&["REAL", "FLOA", "DOUB"]) => Affinity::Real,
            () => Affinity::Numeric,
        }
    }

    /// What storing would do to a value, unless it keeps it. Equal numbers count as the same, whatever their type.
    #[inline]
    pub fn alters(self, value: Value<'_>) -> Option<&'static str> {
        match (self, value) {
            (_, Value::Real(number)) if number.is_nan() => Some("NaN, which SQLite would turn into NULL"),
            (Affinity::Text, Value::Int(_) | Value::Real(_)) => Some("a number, which SQLite would turn into text"),
            (Affinity::Numeric | Affinity::Real, Value::Text(text)) if looks_like_number(text) => {
                Some("text that SQLite would turn into a number")
            }
            (Affinity::Real, Value::Int(number)) if exact_real(number).is_none() => {
                Some("an integer that a real number cannot hold exactly")
            }
            _ => None,
        }
    }
}

pub fn exact_real(number: i64) -> Option<f64> {
    Some(number as f64).filter(|&real| real as i128 == i128::from(number))
}

pub fn exact_int(number: f64) -> Option<i64> {
    Some(number as i64).filter(|&int| exact_real(int) == Some(number))
}

#[inline]
fn looks_like_number(text: &[u8]) -> bool {
    let is_date = matches!(text, [b'0'..=b'9', b'0'..=b'9', b'0'..=b'9', b'0'..=b'9', b'-', ..]);
    !is_date && is_number(text)
}

fn is_number(text: &[u8]) -> bool {
    let is_space = |byte: &u8| matches!(byte, b' ' | b'\t'..=b'\r');
    // Some versions of SQLite stop reading at a NUL.
    let mut rest = text.iter().take_while(|&&byte| byte != 0).skip_while(|byte| is_space(byte)).peekable();
    let mut skip = |most: usize, wanted: fn(&u8) -> bool| {
        (0..most).take_while(|_| rest.next_if(|byte| wanted(byte)).is_some()).count()
    };
    let is_sign = |byte: &u8| matches!(byte, b'+' | b'-');
    skip(1, is_sign);
    let mut digits = skip(usize::MAX, u8::is_ascii_digit);
    if skip(1, |&byte| byte == b'.') == 1 {
        digits += skip(usize::MAX, u8::is_ascii_digit);
    }
    if skip(1, |byte| matches!(byte, b'e' | b'E')) == 1 {
        skip(1, is_sign);
        digits = digits.min(skip(usize::MAX, u8::is_ascii_digit));
    }
    digits > 0 && rest.all(is_space)
}

/// A declared type's name in capitals, and the number in parentheses after it.
fn split(declared: &str) -> (String, Option<u32>) {
    let (name, size) = declared.split_once('(').unwrap_or((declared, ""));
    (name.trim().to_ascii_uppercase(), size.trim_end_matches(')').trim().parse().ok().filter(|&size| size > 0))
}

/// Whether the type is one whose cells SQLite stores as integers or reals, whichever fits.
pub fn is_decimal(declared: &str) -> bool {
    matches!(split(declared).0.as_str(), "NUMERIC" | "DECIMAL" | "NUMBER" | "MONEY")
}

pub fn kind_of(declared: &str, flavour: Flavour) -> ColumnType {
    let (name, size) = split(declared);
    // Only the GeoPackage standard gives these names a width or a zone. SQLite stores 64 bits under any of them.
    let is_standard = flavour == Flavour::GeoPackage;
    match (name.as_str(), Affinity::of(declared)) {
        ("BOOLEAN" | "BOOL" | "INTEGER_BOOLEAN", _) => ColumnType::Boolean,
        ("TINYINT" | "SMALLINT", _) if is_standard => ColumnType::Int16,
        ("MEDIUMINT", _) if is_standard => ColumnType::Int32,
        ("FLOAT", _) if is_standard => ColumnType::Float32,
        ("DATE", _) => ColumnType::Date,
        ("TIME", _) => ColumnType::Time,
        ("DATETIME" | "TIMESTAMP", _) => ColumnType::Timestamp { zoned: is_standard },
        ("UUID", _) => ColumnType::Uuid,
        ("JSON" | "JSONINTEGERLIST" | "JSONINTEGER64LIST" | "JSONREALLIST" | "JSONSTRINGLIST", _) => ColumnType::Json,
        (_, Affinity::Numeric) if name.contains("INT") => ColumnType::Int64,
        (_, Affinity::Real) => ColumnType::Float64,
        (_, Affinity::Text) => ColumnType::Text { max_chars: size },
        (_, Affinity::None) if !name.is_empty() => ColumnType::Binary,
        _ => ColumnType::Any,
    }
}

/// The type that keeps every value of a kind, spelled as GDAL expects it in that flavour.
pub fn declare(kind: &ColumnType, flavour: Flavour) -> String {
    let pick = |geopackage, plain| if flavour == Flavour::GeoPackage { geopackage } else { plain };
    let name = match kind {
        ColumnType::Boolean => "BOOLEAN",
        ColumnType::Int16 => "SMALLINT",
        ColumnType::Int32 => pick("MEDIUMINT", "INTEGER"),
        ColumnType::Int64 => pick("INTEGER", "BIGINT"),
        ColumnType::Float32 => "FLOAT",
        ColumnType::Float64 => "REAL",
        ColumnType::Text { max_chars: Some(size) } => return format!("{}({size})", pick("TEXT", "VARCHAR")),
        ColumnType::Binary => "BLOB",
        ColumnType::Date => "DATE",
        ColumnType::Time => pick("TEXT", "TIME"),
        ColumnType::Timestamp { .. } => "DATETIME",
        ColumnType::Geometry(geometry) => pick(geometry.geometry_type.name(), "BLOB"),
        ColumnType::Any => pick("BLOB", ""),
        _ => "TEXT",
    };
    name.to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_is_refused_exactly_when_sqlite_would_convert_it() {
        let db = rusqlite::Connection::open_in_memory().unwrap();
        db.execute_batch("CREATE TABLE t (n NUMERIC)").unwrap();
        let mut store = db.prepare("INSERT INTO t VALUES (?) RETURNING typeof(n) <> 'text'").unwrap();
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..20_000 {
            let text: String = (0..random.usize(..7))
                .map(|_| random.choice(b"0019.eE+- \t\x0bx").map_or('0', |&b| b as char))
                .collect();
            let converted: bool = store.query_row([&text], |row| row.get(0)).unwrap();
            assert_eq!(Affinity::Numeric.alters(Value::text(&text)).is_some(), converted, "{text:?}");
        }
    }
}
