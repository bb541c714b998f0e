//! Finds a drawing's encoding, and reads its strings.

use std::borrow::Cow;
use std::fs::File;
use std::io::{BufRead, BufReader};
use std::path::Path;

use datumsync_connector::{Error, Result};
use datumsync_dxf::chunk::Reader;
use datumsync_dxf::record::Record;
use datumsync_dxf::text::unescaped;
use datumsync_files::Habits;
use datumsync_files::text::{ENCODING_CURE, encoding_named, guess_encoding, is_surely_utf_8, settle_encoding};
use encoding_rs::{BIG5, EUC_KR, Encoding, GB18030, GBK, SHIFT_JIS, UTF_8, WINDOWS_1252};

/// How much of the text that is not ASCII decides the encoding.
const EVIDENCE: usize = 64 << 10;

/// From this version on, which is AutoCAD 2007, text is UTF-8 whatever the code page.
const UNICODE_VERSION: &[u8] = b"AC1021";

#[derive(Clone, Copy)]
pub struct Decoder(&'static Encoding);

impl Decoder {
    /// The header is believed unless the bytes belie it. Also returns a note if they do.
    pub fn of(path: &Path, named: Option<&str>) -> Result<(Decoder, Option<String>)> {
        if let Some(name) = named {
            return Ok((Decoder(encoding_named(name)?), None));
        } else if is_ascii(path)? {
            return Ok((Decoder(UTF_8), None));
        }
        let Clues { is_unicode, page, evidence } = Clues::gather(path)?;
        let (declared, is_utf_8) = (if is_unicode { Some(UTF_8) } else { page }, str::from_utf8(&evidence).is_ok());
        let fits =
            |page: &'static Encoding| page.decode_without_bom_handling_and_without_replacement(&evidence).is_some();
        let guess = || settle_encoding(guess_encoding(&evidence), &evidence, &Habits::default());
        // Many programs name the Western code page whatever they write, and it fits any bytes.
        let found = match page.filter(|page| *page != WINDOWS_1252) {
            _ if evidence.is_empty() || (is_unicode && is_utf_8) => return Ok((Decoder(UTF_8), None)),
            Some(page) if !page.is_single_byte() && fits(page) && !is_surely_utf_8(&evidence) => page,
            _ if is_utf_8 && guess().is_ok() => UTF_8,
            Some(page) if fits(page) || !is_unicode => page,
            _ => match guess() {
                Err(_) if !is_utf_8 && declared.is_some() => declared,
                guess => guess?,
            }
            .unwrap_or(UTF_8),
        };
        let note = (Some(found) != declared && (found != UTF_8 || declared.is_some())).then(|| {
            let name = if found == GB18030 { GBK.name() } else { found.name() };
            format!("its text is read as {name}, which its header does not say; set `encoding` (--encoding) if that is wrong")
        });
        Ok((Decoder(found), note))
    }

    /// Also undoes the escapes of characters that a line or the code page cannot hold.
    pub fn decode(self, bytes: &[u8]) -> Result<Cow<'_, str>> {
        let text = self.0.decode_without_bom_handling_and_without_replacement(bytes);
        let text = text
            .ok_or_else(|| Error::data(format!("its text is not valid {}", self.0.name())).with_cure(ENCODING_CURE))?;
        if !text.bytes().any(|byte| matches!(byte, b'\\' | b'^')) {
            return Ok(text);
        }
        let spelled = replaced(&text, |rest| match rest.as_bytes() {
            [b'^', b' ', ..] => Some((2, '^')),
            [b'^', letter @ b'A'..=b'_', ..] => Some((2, char::from(letter - b'@'))),
            [b'\\', b'M', b'+', page, ..] => {
                let page = [(b'1', SHIFT_JIS), (b'2', BIG5), (b'3', EUC_KR), (b'5', GBK)]
                    .into_iter()
                    .find(|own| own.0 == *page)?
                    .1;
                let bytes = u16::from_str_radix(rest.get(4..8)?, 16).ok()?.to_be_bytes();
                Some((8, page.decode_without_bom_handling_and_without_replacement(&bytes)?.chars().next()?))
            }
            _ => None,
        });
        Ok(String::from_utf8_lossy(&unescaped(spelled.as_bytes())).into_owned().into())
    }
}

/// With the signs for `%%c`, `%%d` and their like, and without the switches of underlining.
pub fn with_signs(text: &str) -> String {
    if !text.contains("%%") {
        return text.to_owned();
    }
    replaced(text, |rest| match rest.strip_prefix("%%")?.bytes().next()?.to_ascii_lowercase() {
        b'c' => Some((3, Some('⌀'))),
        b'd' => Some((3, Some('°'))),
        b'p' => Some((3, Some('±'))),
        b'%' => Some((3, Some('%'))),
        b'k' | b'o' | b'u' => Some((3, None)),
        _ => Some((5, Some(char::from(rest.get(2..5)?.parse::<u8>().ok().filter(|code| (32..127).contains(code))?)))),
    })
}

/// `escape` knows whether the text that it is given starts with one, how long that is, and what it stands for.
fn replaced<T: Into<Option<char>>>(mut text: &str, escape: impl Fn(&str) -> Option<(usize, T)>) -> String {
    let mut out = String::with_capacity(text.len());
    while let Some(first) = text.chars().next() {
        let (length, letter) =
            escape(text).map_or((first.len_utf8(), Some(first)), |(length, own)| (length, own.into()));
        out.extend(letter);
        text = &text[length..];
    }
    out
}

fn is_ascii(path: &Path) -> Result<bool> {
    let mut file = BufReader::with_capacity(128 << 10, File::open(path)?);
    loop {
        match file.fill_buf()? {
            [] => return Ok(true),
            bytes if !bytes.is_ascii() => return Ok(false),
            bytes => {
                let length = bytes.len();
                file.consume(length);
            }
        }
    }
}

#[derive(Default)]
struct Clues {
    is_unicode: bool,
    page: Option<&'static Encoding>,
    /// The strings that are not ASCII, one to a line.
    evidence: Vec<u8>,
}

impl Clues {
    fn gather(path: &Path) -> Result<Clues> {
        let (mut clues, mut reader) = (Clues::default(), Reader::new(File::open(path)?));
        while clues.evidence.len() < EVIDENCE
            && let Some(chunk) = reader.next_chunk()?
        {
            chunk.entities().for_each(|record| clues.note(record));
        }
        Ok(clues)
    }

    fn ends_within_a_line(&self) -> bool {
        self.evidence.last().is_some_and(|last| *last != b'\n')
    }

    fn note(&mut self, record: Record) {
        let is_paragraph = record.name() == b"MTEXT";
        for (index, code) in record.groups() {
            let value = || record.code(index + 1).map_or(&[][..], |_| record.text(index + 1));
            match (code, record.raw(index)) {
                (9, _) if record.text(index) == b"$ACADVER" => {
                    self.is_unicode = value().starts_with(b"AC1") && value() >= UNICODE_VERSION;
                }
                (9, _) if record.text(index) == b"$DWGCODEPAGE" => {
                    let name = String::from_utf8_lossy(value()).to_ascii_lowercase();
                    self.page = encoding_named(name.trim_start_matches("ansi_").trim_start_matches("dos")).ok();
                }
                // A paragraph may be cut within a character.
                (1 | 3, text) if is_paragraph && (!text.is_ascii() || code == 1 && self.ends_within_a_line()) => {
                    self.evidence.extend(text.iter().chain((code == 1).then_some(&b'\n')));
                }
                (1 | 2 | 6 | 8 | 302 | 304 | 1000 | 1001, text) if !text.is_ascii() => {
                    self.evidence.extend(text.iter().chain(b"\n"));
                }
                _ => {}
            }
        }
    }
}
