//! Coordinates as spreadsheets in different countries write them.

use datumsync_geodesy::Angles;

use super::cells::narrow;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum DecimalMark {
    Point,
    Comma,
}

impl DecimalMark {
    /// The text with a decimal point and no grouping. `None` if it holds the other mark anywhere but between thousands.
    pub fn plain(self, text: &str) -> Option<String> {
        // `="1.5"` and `'1.5` are how a spreadsheet is told to keep digits as they are.
        let text = text.strip_prefix("=\"").and_then(|text| text.strip_suffix('"')).unwrap_or(text);
        let text: String =
            text.trim_start_matches('\'').trim_matches('"').replace('−', "-").chars().map(narrow).collect();
        let (decimal, other) = if self == DecimalMark::Point { ('.', ',') } else { (',', '.') };
        let (whole, fraction) = text.split_at(text.find(decimal).unwrap_or(text.len()));
        let separator = whole.chars().find(|letter| [other, ' ', '\u{a0}', '\u{202f}', '\'', '’'].contains(letter));
        let groups: Vec<&str> = whole.split(separator.unwrap_or(other)).collect();
        let digits = |group: &str, lengths: &[usize]| {
            lengths.contains(&group.len()) && group.bytes().all(|byte| byte.is_ascii_digit())
        };
        let is_grouped = digits(groups[0].trim_start_matches(['-', '+']), &[1, 2, 3])
            && groups[1..].iter().all(|group| digits(group, &[3]));
        let plain = if is_grouped { groups.concat() + fraction } else { text.clone() };
        (!plain.contains(other)).then(|| plain.replace(decimal, "."))
    }

    pub fn read(self, text: &str, angles: Angles) -> Option<f64> {
        angles.read(&self.plain(text)?)
    }
}

/// Whether a point's name reads as a coordinate, such as `31872.461`, `x=31872,4` or `114°30'25"`. A plain point
/// number does not.
pub(super) fn looks_like_coordinate(name: &str) -> bool {
    let number: String = name.trim_matches(|letter: char| !letter.is_numeric()).chars().map(narrow).collect();
    let digits = number.chars().filter(char::is_ascii_digit).count();
    let is_number = |mark: DecimalMark| mark.read(&number, Angles::Degrees).is_some();
    digits >= 5 && digits < number.chars().count() && (is_number(DecimalMark::Point) || is_number(DecimalMark::Comma))
}

/// Whether decimal degrees would hardly look like this by chance: six or more finely given angles, and every angle's
/// would-be minutes and seconds below 60.
pub(super) fn look_packed(texts: &[String]) -> bool {
    let is_fine = |text: &&String| {
        text.parse::<f64>().is_ok()
            && text.split_once('.').is_some_and(|(_, decimals)| decimals.trim_end_matches('0').len() >= 4)
    };
    texts.iter().all(|text| Angles::Packed.read(text).is_some()) && texts.iter().filter(is_fine).count() >= 6
}
