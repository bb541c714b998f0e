//! Tells a text's encoding from its bytes, and from what earlier syncs found.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use chardetng::{EncodingDetector, Iso2022JpDetection, Utf8Detection};
use datumsync_connector::{Error, Result};
use encoding_rs::{Encoding, GB18030, GBK, UTF_8, WINDOWS_1252};

use crate::Habits;

/// How much of the text that is not ASCII decides the encoding.
const EVIDENCE: usize = 64 << 10;

const CHUNK: u64 = 128 << 10;

pub const ENCODING_CURE: &str = "name the file's encoding with `encoding` (--encoding); Chinese files are mostly GBK";

/// None for a file that has never held anything but ASCII.
pub fn detect(path: &Path, habits: &Habits) -> Result<Option<&'static Encoding>> {
    let evidence = evidence(path)?;
    settle_encoding(guess_encoding(&evidence), &evidence, habits)
}

/// The first of the lines that are not ASCII.
pub fn evidence(path: &Path) -> Result<Vec<u8>> {
    let (mut file, mut chunk, mut evidence) = (File::open(path)?, Vec::new(), Vec::new());
    while evidence.len() < EVIDENCE && (&mut file).take(CHUNK).read_to_end(&mut chunk)? > 0 {
        if !chunk.is_ascii() {
            let lines = chunk.split_inclusive(|&byte| byte == b'\n');
            lines.filter(|line| !line.is_ascii()).for_each(|line| evidence.extend_from_slice(line));
        }
        chunk.clear();
    }
    Ok(evidence)
}

/// Whether text is UTF-8 whatever its file declares. Letters of two bytes prove nothing: 学校 in GBK is also `ѧУ`.
pub fn is_surely_utf_8(evidence: &[u8]) -> bool {
    let is_valid = str::from_utf8(evidence).err().is_none_or(|error| error.error_len().is_none());
    is_valid && evidence.iter().any(|&byte| byte >= 0xe0)
}

/// From the lines that are not ASCII.
pub fn guess_encoding(evidence: &[u8]) -> Result<&'static Encoding> {
    // UTF-8 with a few bad bytes is damaged UTF-8, which reading reports, and not another encoding.
    let (mut valid, mut invalid) = (0, 0);
    for piece in evidence.utf8_chunks() {
        valid += piece.valid().bytes().filter(|byte| !byte.is_ascii()).count();
        invalid += piece.invalid().len();
    }
    if valid >= 4 * invalid { Ok(UTF_8) } else { guess_older(evidence, valid + invalid) }
}

/// Holds a `guess`, made from the text that is not ASCII, to the encoding that earlier syncs found. That one decides
/// where the bytes cannot, and a file that now looks otherwise is refused.
pub fn settle_encoding(
    guess: Result<&'static Encoding>,
    evidence: &[u8],
    habits: &Habits,
) -> Result<Option<&'static Encoding>> {
    let earlier = habits.encoding.as_ref().and_then(|name| Encoding::for_label(name.as_bytes()));
    let refuse = |cause: String| Err(Error::data(cause).with_cure(ENCODING_CURE));
    let is_doubtful = str::from_utf8(evidence).is_ok_and(may_be_gbk);
    match (earlier, guess) {
        _ if evidence.is_empty() => Ok(earlier),
        (None, _) if is_doubtful => refuse("its few bytes beyond ASCII are valid both as UTF-8 and as GBK".to_owned()),
        (None, guess) => guess.map(Some),
        (Some(known), _) if is_doubtful && usual_name(known) == "GBK" => Ok(earlier),
        (Some(known), Ok(guess)) if guess != known => {
            let (known, guess) = (usual_name(known), usual_name(guess));
            Err(Error::data(format!("it was {known} at the last sync, and now looks like {guess}")).with_cure(format!(
                "if it is now saved as {guess}, run `sync --recopy` once, or set `encoding` to \"{guess}\""
            )))
        }
        (Some(_), _) => Ok(earlier),
    }
}

/// GBK is read as its superset.
pub fn usual_name(encoding: &'static Encoding) -> &'static str {
    if encoding == GB18030 { "GBK" } else { encoding.name() }
}

/// Some everyday Chinese characters in GBK are also two-byte UTF-8. There they make words of mixed alphabets, or
/// letters that belong to no word: 女 is `Ů`, and 3楼 is `3¥`.
fn may_be_gbk(text: &str) -> bool {
    // Where Latin letters, phonetic signs, Greek, Cyrillic, Armenian, Hebrew, Arabic and Syriac start.
    const ALPHABETS: [char; 8] =
        ['\u{c0}', '\u{250}', '\u{370}', '\u{400}', '\u{530}', '\u{590}', '\u{600}', '\u{700}'];
    const LATIN: usize = 1;
    let is_in_gb2312 = |letter: char| matches!(letter.encode_utf8(&mut [0; 4]).as_bytes(), [_] | [_, 0xa1..=0xbf]);
    if !text.chars().all(is_in_gb2312) {
        return false;
    }
    let (mut has_stray, mut has_word) = (false, false);
    for word in text.split(|letter: char| letter.is_ascii() && !letter.is_ascii_alphanumeric()) {
        let is_letter = |letter: &char| !matches!(letter, ..'\u{c0}' | '×' | '÷' | '\u{2b0}'..'\u{370}');
        let alphabet = |letter: char| ALPHABETS.partition_point(|&start| start <= letter);
        for run in word.split(|letter: char| letter.is_ascii()).filter(|run| !run.is_empty()) {
            let alphabets: Vec<usize> = run.chars().filter(is_letter).map(alphabet).collect();
            let starts_with_hebrew_accent = run.starts_with(|letter: char| matches!(letter, '\u{590}'..'\u{5d0}'));
            if starts_with_hebrew_accent || alphabets.iter().any(|own| *own != alphabets[0]) {
                return true;
            }
            let is_in_word = word.contains(|letter: char| letter.is_ascii_lowercase())
                || word.matches(|letter: char| letter.is_ascii_uppercase()).count() > 1;
            match alphabets.first() {
                // Signs such as ° and ² are far likelier than the rare characters that share their bytes.
                None => {
                    has_stray |= run.starts_with(|sign| sign >= '\u{2b0}')
                        || (run == "¥" && word.len() > 2 && word.ends_with(run))
                }
                Some(&own) if is_in_word || (own != LATIN && run.chars().count() > 1) => has_word = true,
                Some(_) => has_stray = true,
            }
        }
    }
    has_stray && !has_word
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
