//! Tells the encoding of short texts that come apart, such as a table's cells or an archive's names.

use chardetng::{EncodingDetector, Iso2022JpDetection, Utf8Detection};
use encoding_rs::{Encoding, UTF_8};

/// Any of them may be cut inside its last character.
pub fn guess_from_pieces<'a>(texts: impl IntoIterator<Item = &'a [u8]>) -> &'static Encoding {
    let mut detector = EncodingDetector::new(Iso2022JpDetection::Deny);
    let (mut utf8, mut other, mut paired, mut single) = (0, 0, 0, 0);
    for text in texts.into_iter().filter(|text| !text.is_ascii()) {
        let is_utf8 = str::from_utf8(text)
            .map_or_else(|error| error.error_len().is_none() && !text[..error.valid_up_to()].is_ascii(), |_| true);
        *(if is_utf8 { &mut utf8 } else { &mut other }) += 1;
        for run in text.split(u8::is_ascii).map(<[u8]>::len) {
            *(if run > 1 { &mut paired } else { &mut single }) += run;
        }
        // One text that was cut inside a character would rule its own encoding out.
        let odd = text.iter().rev().take_while(|byte| !byte.is_ascii()).count();
        detector.feed(&text[..text.len() - usize::from(odd > 1 && odd % 2 == 1)], false);
        detector.feed(b"\n", false);
    }
    if utf8 >= 4 * other {
        return UTF_8;
    }
    // A few words fit many encodings. Where the bytes do not stand alone, Chinese is the likeliest.
    detector.guess((paired > 3 * single).then_some(b"cn".as_slice()), Utf8Detection::Deny)
}
