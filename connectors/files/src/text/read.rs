//! Opens a text file, and decodes it piece by piece. No byte is ever replaced or dropped.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::time::Duration;

use datumsync_connector::{Error, Result};
use encoding_rs::{Decoder, DecoderResult, Encoding, UTF_8, UTF_16BE, UTF_16LE};

use super::detect::{ENCODING_CURE, detect, usual_name};
use super::{Charset, encoding_named};
use crate::{Habits, Options, Stamp};

const CHUNK: usize = 128 << 10;

/// The longest line, record or feature.
const MAX_RECORD: usize = 256 << 20;

/// How long a file whose last line is open is given to grow.
const SETTLING: Duration = Duration::from_secs(1);

#[derive(Clone, Debug)]
pub struct TextFile {
    path: PathBuf,
    encoding: &'static Encoding,
    bom: usize,
    is_new_guess: bool,
    habits: Habits,
}

impl TextFile {
    /// A byte-order mark decides the encoding, then the options, then the bytes themselves.
    pub fn open(path: &Path, options: &Options) -> Result<TextFile> {
        let named =
            options.encoding.as_deref().map(|name| encoding_named(&Charset::named(name)?.encoding)).transpose()?;
        let (mut head, mut found) = (Vec::new(), None);
        File::open(path)?.take(8).read_to_end(&mut head)?;
        let (encoding, bom) = match (Encoding::for_bom(&head), named, head.as_slice()) {
            (_, _, [b'P', b'K', 3, 4, ..] | [0xd0, 0xcf, 0x11, 0xe0, ..] | [0x1f, 0x8b, ..]) => {
                return Err(
                    Error::data("it is a workbook or an archive, not text").with_cure("give it its true extension")
                );
            }
            (Some(marked), ..) => marked,
            (_, Some(encoding), _) => (encoding, 0),
            (_, _, [1..=127, 0, ..]) => (UTF_16LE, 0),
            (_, _, [0, 1..=127, ..]) => (UTF_16BE, 0),
            _ => {
                found = detect(path, &options.habits)?;
                (found.unwrap_or(UTF_8), 0)
            }
        };
        let is_new_guess = found.is_some_and(|found| found != UTF_8) && options.habits.encoding.is_none();
        let habits = Habits { encoding: found.map(|found| found.name().to_owned()), ..Habits::default() };
        Ok(TextFile { path: path.to_owned(), encoding, bom, is_new_guess, habits })
    }

    /// For a format in which only a line end shows that the last value is whole.
    pub fn open_lines(path: &Path, options: &Options) -> Result<TextFile> {
        let mut file = TextFile::open(path, options)?;
        let is_ended = file.ends_with_line_end()?;
        if !is_ended {
            std::thread::sleep(SETTLING.saturating_sub(Stamp::take([path.to_owned()]).age()));
        }
        if !is_ended && options.habits.ends_last_line == Some(true) {
            return Err(Error::unavailable("it seems cut short: its last line has no line end, and always had one")
                .with_cure(
                    "fetch it again; if it is whole, end its last line, or accept such files with one `sync --recopy`",
                ));
        }
        file.habits.ends_last_line = options.habits.ends_last_line.or(Some(is_ended));
        file.habits.length = Some(path.metadata()?.len()).filter(|_| file.habits.ends_last_line == Some(false));
        Ok(file)
    }

    pub fn charset(&self) -> Charset {
        Charset { encoding: self.encoding.name().to_owned(), has_bom: self.bom > 0 }
    }

    pub fn habits(&self) -> Habits {
        self.habits.clone()
    }

    /// Says so if the encoding was guessed.
    pub fn note(&self) -> Option<String> {
        let name = usual_name(self.encoding);
        self.is_new_guess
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
