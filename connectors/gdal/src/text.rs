//! Turns a file's text into UTF-8, or stops. Nothing is replaced or dropped.

use std::borrow::Cow;
use std::ffi::CString;

use datumsync_connector::{Error, Result};
use encoding_rs::{Encoding, UTF_8, WINDOWS_1252};

use crate::ffi::{Gdal, c_string};

const CURE: &str =
    "name the file's encoding with `--encoding`, or `encoding` under [source]; Chinese files are mostly GBK";

#[derive(Clone)]
pub enum Decoder {
    Standard(&'static Encoding),
    /// The DOS code pages and others that only GDAL converts.
    Legacy(&'static Gdal, CString),
    /// The file says only "the writer's own code page". That is read as Western for as long as it looks Western.
    Ansi,
}

impl Decoder {
    pub const UTF_8: Decoder = Decoder::Standard(UTF_8);

    /// From a name such as `GBK`, `CP936` or `936`.
    pub fn named(gdal: &'static Gdal, name: &str) -> Option<Decoder> {
        let number = name.to_ascii_uppercase().trim_start_matches("ANSI").trim_start_matches("CP").trim().parse().ok();
        if let Some(encoding) = Encoding::for_label(name.as_bytes()).or_else(|| codepage::to_encoding(number?)) {
            return encoding.is_ascii_compatible().then_some(Decoder::Standard(encoding));
        }
        let name = c_string(number.map_or_else(|| name.to_owned(), |number| format!("CP{number}"))).ok()?;
        // Given a name that it does not know, GDAL hands the bytes back.
        let converts = gdal.recode(c"a\xa4\xa4", &name, c"UTF-8").to_str().is_ok_and(|text| text.starts_with('a'));
        converts.then_some(Decoder::Legacy(gdal, name))
    }

    pub fn unknown(name: &str) -> Error {
        Error::usage(format!("\"{name}\" is not an encoding that this format can be read in")).with_cure(CURE)
    }

    #[inline]
    pub fn decode<'a>(&self, bytes: &'a [u8]) -> Result<Cow<'a, str>> {
        let text = match self {
            Decoder::Standard(encoding) => encoding.decode_without_bom_handling_and_without_replacement(bytes),
            Decoder::Ansi if looks_western(bytes) => {
                WINDOWS_1252.decode_without_bom_handling_and_without_replacement(bytes)
            }
            Decoder::Ansi => None,
            Decoder::Legacy(gdal, name) => {
                let original = c_string(bytes)?;
                let text = gdal.recode(&original, name, c"UTF-8");
                let whole = gdal.recode(&text, c"UTF-8", name) == original;
                text.into_string().ok().filter(|_| whole).map(Cow::Owned)
            }
        };
        text.ok_or_else(|| self.refusal())
    }

    /// Whether only the last character is incomplete, as when a writer cut the text to a width in bytes.
    pub fn is_cut(&self, bytes: &[u8]) -> bool {
        let is_text = |start: &[u8]| !start.is_ascii() && self.decode(start).is_ok();
        self.decode(bytes).is_err() && (1..4).any(|lost| is_text(&bytes[..bytes.len().saturating_sub(lost)]))
    }

    #[cold]
    fn refusal(&self) -> Error {
        let cause = match self {
            Decoder::Standard(encoding) => format!("the text is not valid {}", encoding.name()),
            Decoder::Legacy(_, name) => format!("the text is not valid {}", name.to_string_lossy()),
            Decoder::Ansi => "the file does not say which encoding its text is in".to_owned(),
        };
        Error::data(cause).with_cure(CURE)
    }
}

/// In Western text, accented letters stand alone or, within a word, in pairs. It is not UTF-8 by chance.
fn looks_western(bytes: &[u8]) -> bool {
    let longest_run = if bytes.iter().any(u8::is_ascii_alphabetic) { 2 } else { 1 };
    bytes.is_ascii()
        || (str::from_utf8(bytes).is_err() && bytes.split(u8::is_ascii).all(|run| run.len() <= longest_run))
}
