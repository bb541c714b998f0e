//! Finds a file's encoding, and decodes it piece by piece. No byte is ever replaced or dropped.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};

use chardetng::{EncodingDetector, Iso2022JpDetection, Utf8Detection};
use datumsync_connector::{Error, Result};
use encoding_rs::{Decoder, DecoderResult, Encoding, GB18030, GBK, UTF_8, UTF_16BE, UTF_16LE, WINDOWS_1252};

use super::{Charset, encoding_named};

const CHUNK: usize = 128 << 10;

/// The longest line, record or feature.
const MAX_RECORD: usize = 256 << 20;

/// How much of the text that is not ASCII decides the encoding.
const EVIDENCE: usize = 64 << 10;

const ENCODING_CURE: &str = "name the file's encoding with `encoding` (--encoding); Chinese files are mostly GBK";

#[derive(Clone, Debug)]
pub struct TextFile {
    path: PathBuf,
    encoding: &'static Encoding,
    bom: usize,
    is_guess: bool,
}

impl TextFile {
    /// A byte-order mark decides the encoding, then `encoding`, then the bytes themselves.
    pub fn open(path: &Path, encoding: Option<&str>) -> Result<TextFile> {
        let named = encoding.map(|name| encoding_named(&Charset::named(name)?.encoding)).transpose()?;
        let mut head = Vec::new();
        File::open(path)?.take(8).read_to_end(&mut head)?;
        let file = |encoding, bom, is_guess| Ok(TextFile { path: path.to_owned(), encoding, bom, is_guess });
        match (Encoding::for_bom(&head), named, head.as_slice()) {
            (_, _, [b'P', b'K', 3, 4, ..] | [0xd0, 0xcf, 0x11, 0xe0, ..] | [0x1f, 0x8b, ..]) => {
                Err(Error::data("it is a workbook or an archive, not text").with_cure("give it its true extension"))
            }
            (Some((encoding, bom)), ..) => file(encoding, bom, false),
            (_, Some(encoding), _) => file(encoding, 0, false),
            (_, _, [1..=127, 0, ..]) => file(UTF_16LE, 0, false),
            (_, _, [0, 1..=127, ..]) => file(UTF_16BE, 0, false),
            _ => detect(path).and_then(|encoding| file(encoding, 0, encoding != UTF_8)),
        }
    }

    pub fn charset(&self) -> Charset {
        Charset { encoding: self.encoding.name().to_owned(), has_bom: self.bom > 0 }
    }

    /// Says so if the encoding was guessed.
    pub fn note(&self) -> Option<String> {
        let name = if self.encoding == GB18030 { "GBK" } else { self.encoding.name() };
        self.is_guess
            .then(|| format!("it is not UTF-8, and is read as {name}; set `encoding` (--encoding) if that is wrong"))
    }

    pub fn ends_with_line_end(&self) -> Result<bool> {
        let (mut file, mut tail) = (File::open(&self.path)?, Vec::new());
        file.seek(SeekFrom::Start(file.metadata()?.len().saturating_sub(2)))?;
        file.take(2).read_to_end(&mut tail)?;
        let last = if self.encoding == UTF_16LE { tail.first() } else { tail.last() };
        Ok(matches!(last, Some(b'\n' | b'\r')))
    }

    pub fn reader(&self) -> Result<TextReader> {
        let mut file = File::open(&self.path)?;
        file.seek(SeekFrom::Start(self.bom as u64))?;
        let decoder = self.encoding.new_decoder_without_bom_handling();
        Ok(TextReader {
            file,
            decoder,
            raw: Vec::new(),
            text: String::new(),
            start: 0,
            line: 1,
            earlier: 0,
            ending: None,
        })
    }
}

fn detect(path: &Path) -> Result<&'static Encoding> {
    let (mut file, mut chunk, mut evidence) = (File::open(path)?, Vec::with_capacity(CHUNK), Vec::new());
    while evidence.len() < EVIDENCE && (&mut file).take(CHUNK as u64).read_to_end(&mut chunk)? > 0 {
        if !chunk.is_ascii() {
            let lines = chunk.split_inclusive(|&byte| byte == b'\n');
            lines.filter(|line| !line.is_ascii()).for_each(|line| evidence.extend_from_slice(line));
        }
        chunk.clear();
    }
    // UTF-8 with a few bad bytes is damaged UTF-8, which reading reports, and not another encoding.
    let (mut valid, mut invalid) = (0, 0);
    for piece in evidence.utf8_chunks() {
        valid += piece.valid().bytes().filter(|byte| !byte.is_ascii()).count();
        invalid += piece.invalid().len();
    }
    if str::from_utf8(&evidence).is_ok_and(is_gbk_by_accident) {
        return Err(Error::data("its bytes are valid both as UTF-8 and as GBK, and make no sense as UTF-8")
            .with_cure(ENCODING_CURE));
    }
    if valid >= 4 * invalid {
        return Ok(UTF_8);
    }
    guess_older(&evidence, valid + invalid)
}

/// Some everyday Chinese characters in GBK are also two-byte UTF-8, where they make words of mixed alphabets.
fn is_gbk_by_accident(text: &str) -> bool {
    // Where Latin letters, phonetic signs, Greek, Cyrillic, Armenian, Hebrew, Arabic and Syriac start.
    const ALPHABETS: [char; 8] =
        ['\u{c0}', '\u{250}', '\u{370}', '\u{400}', '\u{530}', '\u{590}', '\u{600}', '\u{700}'];
    let is_in_gb2312 = |letter: char| matches!(letter.encode_utf8(&mut [0; 4]).as_bytes(), [_] | [_, 0xa1..=0xbf]);
    let is_nonsense = |word: &str| {
        let letters = word.chars().filter(|letter| !matches!(letter, ..'\u{c0}' | '×' | '÷' | '\u{2b0}'..'\u{370}'));
        let mut alphabets = letters.map(|letter| ALPHABETS.partition_point(|&start| start <= letter));
        let starts_with_hebrew_accent = word.starts_with(|letter: char| matches!(letter, '\u{590}'..'\u{5d0}'));
        starts_with_hebrew_accent || alphabets.next().is_some_and(|first| alphabets.any(|other| other != first))
    };
    text.chars().all(is_in_gb2312) && text.split(|letter: char| letter.is_ascii()).any(is_nonsense)
}

/// `high` is the number of bytes that are not ASCII.
fn guess_older(evidence: &[u8], high: usize) -> Result<&'static Encoding> {
    // Accented letters stand alone or within a word. Chinese comes in pairs of bytes, and apart from words.
    let runs: Vec<&[u8]> = evidence.chunk_by(|a, b| a.is_ascii() == b.is_ascii()).collect();
    let is_apart = |at: usize| {
        let before = at.checked_sub(1).and_then(|before| runs[before].last());
        runs[at].len() > 2 || (runs[at].len() == 2 && !before.is_some_and(u8::is_ascii_alphabetic))
    };
    let apart: Vec<&[u8]> =
        (0..runs.len()).filter(|&at| !runs[at].is_ascii() && is_apart(at)).map(|at| runs[at]).collect();
    let leads: Vec<u8> = apart.iter().flat_map(|run| run.iter().step_by(2)).copied().collect();
    let is_double_byte = leads.len() * 4 > high;
    // GB 2312 puts punctuation and the everyday characters first.
    let looks_chinese =
        is_double_byte && leads.iter().filter(|lead| (0xa1..=0xd7).contains(*lead)).count() * 2 >= leads.len();
    let mut detector = EncodingDetector::new(Iso2022JpDetection::Deny);
    detector.feed(evidence, false);
    let guess = detector.guess(looks_chinese.then_some(b"cn"), Utf8Detection::Deny);
    // A few words fit many encodings, so only the two likeliest are taken without asking.
    let read_as = |encoding: &'static Encoding| encoding.decode_without_bom_handling(evidence).0;
    // Big5 read as GBK is full of kana and private characters.
    let is_stray = |letter: &char| matches!(letter, '\u{3041}'..='\u{30fa}' | '\u{e000}'..='\u{f8ff}');
    match is_double_byte {
        _ if guess == GBK && read_as(GBK).chars().filter(is_stray).count() * 10 < high => Ok(GB18030),
        false if read_as(guess) == read_as(WINDOWS_1252) => Ok(WINDOWS_1252),
        _ => {
            Err(Error::data("it is not UTF-8, and its bytes do not tell which encoding it is").with_cure(ENCODING_CURE))
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Ending {
    Whole,
    BadBytes,
}

/// A window on the text: parse [`TextReader::rest`], and [`TextReader::fill`] it when it ends too soon.
pub struct TextReader {
    file: File,
    decoder: Decoder,
    raw: Vec<u8>,
    text: String,
    start: usize,
    line: u64,
    /// The bytes of the current line that came before `text`.
    earlier: usize,
    ending: Option<Ending>,
}

impl TextReader {
    #[inline]
    pub fn rest(&self) -> &str {
        &self.text[self.start..]
    }

    /// Whether `rest` is all that is left of the file.
    #[inline]
    pub fn is_last(&self) -> bool {
        self.ending == Some(Ending::Whole)
    }

    /// The line that `rest` starts in.
    #[inline]
    pub fn line(&self) -> u64 {
        self.line
    }

    /// How many bytes of that line come before `rest`.
    pub fn column(&self) -> usize {
        let line_end = memchr::memrchr(b'\n', &self.text.as_bytes()[..self.start]);
        line_end.map_or(self.earlier + self.start, |line_end| self.start - line_end - 1)
    }

    pub fn advance(&mut self, bytes: usize) {
        self.advance_lines(bytes, count_lines(&self.rest().as_bytes()[..bytes]));
    }

    /// For a parser that has counted the line ends itself.
    #[inline]
    pub fn advance_lines(&mut self, bytes: usize, lines: u64) {
        self.start += bytes;
        self.line += lines;
    }

    /// Lengthens `rest`, or finds the end. It at least doubles, so that parsing it again costs linear time in all.
    pub fn fill(&mut self) -> Result<()> {
        match self.ending {
            Some(Ending::Whole) => return Ok(()),
            Some(Ending::BadBytes) => return Err(self.bad_bytes()),
            None => {}
        }
        self.earlier = self.column();
        self.text.drain(..std::mem::take(&mut self.start));
        if self.text.len() >= MAX_RECORD {
            return Err(Error::data("the record is longer than the limit of 256 MB")
                .with_cure("look for a quote or a bracket that is never closed")
                .at(format_args!("line {}", self.line)));
        }
        let wanted = self.text.len().max(CHUNK);
        self.raw.clear();
        self.raw.reserve(wanted);
        let is_last = (&mut self.file).take(wanted as u64).read_to_end(&mut self.raw)? < wanted;
        self.text.reserve(self.decoder.max_utf8_buffer_length_without_replacement(self.raw.len()).unwrap_or(0));
        self.ending = match self.decoder.decode_to_string_without_replacement(&self.raw, &mut self.text, is_last).0 {
            DecoderResult::InputEmpty => is_last.then_some(Ending::Whole),
            _ => Some(Ending::BadBytes),
        };
        Ok(())
    }

    #[cold]
    fn bad_bytes(&self) -> Error {
        Error::data(format!("the text is not valid {}", self.decoder.encoding().name()))
            .with_cure(ENCODING_CURE)
            .at(self.place(self.rest().len()))
    }

    /// The line of an offset in `rest`, for a message.
    pub fn place(&self, offset: usize) -> String {
        format!("line {}", self.line + count_lines(&self.rest().as_bytes()[..offset]))
    }
}

fn count_lines(bytes: &[u8]) -> u64 {
    memchr::memchr_iter(b'\n', bytes).count() as u64
}
