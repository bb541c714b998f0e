//! What a drawing's text says, without its codes.

/// Words and units of areas and lengths.
const MEASURES: [&str; 11] = ["area", "length", "perimeter", "s=", "m²", "㎡", "面积", "平方", "周长", "长度", "亩"];

/// The last six of them.
const MEASURES_IN_GBK: [&[u8]; 6] =
    [b"\xA9\x4F", b"\xC3\xE6\xBB\xFD", b"\xC6\xBD\xB7\xBD", b"\xD6\xDC\xB3\xA4", b"\xB3\xA4\xB6\xC8", b"\xC4\xB6"];

pub fn speaks_of_a_measure(text: &[u8]) -> bool {
    let has = |word: &[u8]| text.windows(word.len()).any(|part| part.eq_ignore_ascii_case(word));
    MEASURES.iter().any(|word| has(word.as_bytes()))
        || (str::from_utf8(text).is_err() && MEASURES_IN_GBK.into_iter().any(has))
}

/// With UTF-8 for each `\U+XXXX`.
pub fn unescaped(mut text: &[u8]) -> Vec<u8> {
    let unit = |text: &[u8]| u16::from_str_radix(str::from_utf8(text.strip_prefix(br"\U+")?.get(..4)?).ok()?, 16).ok();
    let escape = |text: &[u8]| char::decode_utf16([unit(text)?].into_iter().chain(unit(&text[7..]))).next()?.ok();
    let mut out = Vec::with_capacity(text.len());
    while let [byte, rest @ ..] = text {
        if let Some(letter) = escape(text) {
            out.extend_from_slice(letter.encode_utf8(&mut [0; 4]).as_bytes());
            text = &text[7 * letter.len_utf16()..];
        } else {
            out.push(*byte);
            text = rest;
        }
    }
    out
}

/// Without MTEXT's formatting, which may stand within a number.
pub fn as_shown(text: &[u8]) -> Vec<u8> {
    let text = unescaped(text);
    let (mut bytes, mut out) = (text.into_iter(), Vec::new());
    while let Some(byte) = bytes.next() {
        match byte {
            b'{' | b'}' => {}
            b'\\' => match bytes.next() {
                Some(code) if b"ACcFfHQTWp".contains(&code) => _ = bytes.find(|&byte| byte == b';'),
                Some(b'P' | b'N' | b'X') => out.push(b'\n'),
                Some(b'~') => out.push(b' '),
                // A fraction, or one line stacked on another.
                Some(b'S') => {
                    let stack: Vec<u8> = bytes.by_ref().take_while(|&byte| byte != b';').collect();
                    let lines = stack.split(|byte| b"/#^".contains(byte)).map(<[u8]>::trim_ascii);
                    out.extend(lines.filter(|line| !line.is_empty()).collect::<Vec<_>>().join(&b'/'));
                }
                Some(b'K' | b'k' | b'L' | b'l' | b'O' | b'o') | None => {}
                Some(sign @ (b'\\' | b'{' | b'}')) => out.push(sign),
                Some(other) => out.extend([b'\\', other]),
            },
            _ => out.push(byte),
        }
    }
    out
}
