//! Which encoding a table's text is in.

use datumsync_connector::{Error, Result};
pub use datumsync_files::guess_from_pieces as guess;
use datumsync_files::text::Charset;
pub use datumsync_files::text::ENCODING_CURE as CURE;
use encoding_rs::{Encoding, GBK};

/// dBASE language bytes and their code pages. 3 and 87 are left out: writers put them on text of any encoding.
const LANGUAGES: [(&[u8], u16); 25] = [
    (&[77, 122], 936),
    (&[79, 120], 950),
    (&[19, 123], 932),
    (&[78, 121], 949),
    (&[80, 124], 874),
    (&[88, 89], 1252),
    (&[200], 1250),
    (&[201], 1251),
    (&[202], 1254),
    (&[203], 1253),
    (&[204], 1257),
    (&[125], 1255),
    (&[126], 1256),
    (&[38, 101], 866),
    (&[4], 10000),
    (&[150], 10007),
    (&[1, 11, 13, 15, 17, 21, 24, 25, 27], 437),
    (&[2, 10, 14, 16, 18, 20, 22, 26, 29, 37, 55], 850),
    (&[31, 34, 35, 64, 100, 135], 852),
    (&[8, 23, 102], 865),
    (&[28, 108], 863),
    (&[36], 860),
    (&[103], 861),
    (&[106, 134], 737),
    (&[107, 136], 857),
];

pub fn named(name: &str) -> Result<&'static Encoding> {
    Encoding::for_label(Charset::named(name)?.encoding.as_bytes())
        .filter(|encoding| encoding.is_ascii_compatible())
        .ok_or_else(|| Error::usage(format!("a dBASE table cannot be in {name}")).with_cure("use UTF-8 or GBK"))
}

/// The name of what the `.cpg` file declares, or else the language byte.
pub fn declared(code_page: Option<&str>, language: u8) -> Option<String> {
    let spelled = code_page.map(|text| text.trim().to_ascii_uppercase()).unwrap_or_default();
    let bare = spelled.trim_start_matches("ANSI").trim_start_matches("OEM").trim();
    match bare.strip_prefix("8859") {
        Some(part) => Some(format!("ISO-8859-{}", part.trim_start_matches(['-', '_']))),
        None if !matches!(bare, "" | "SYSTEM") => Some(bare.to_owned()),
        None => LANGUAGES.iter().find(|(bytes, _)| bytes.contains(&language)).map(|(_, page)| page.to_string()),
    }
}

/// A name for the `.cpg` file that ArcGIS and GDAL both know, and the language byte for programs that read neither.
pub fn declare(encoding: &'static Encoding) -> (String, u8) {
    let page = LANGUAGES.iter().find(|(_, page)| named(&page.to_string()).is_ok_and(|own| own == encoding));
    match page {
        Some((bytes, _)) if encoding == GBK => ("GBK".to_owned(), bytes[0]),
        Some((bytes, page)) => (page.to_string(), bytes[0]),
        None => (encoding.name().to_ascii_uppercase(), 0),
    }
}
