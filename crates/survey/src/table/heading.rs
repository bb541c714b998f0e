//! What one column heading says, in English or Chinese.

#[derive(Clone, Copy, PartialEq, Debug)]
pub(super) enum Word {
    From,
    To,
    East,
    North,
    Height,
    X,
    Y,
    Z,
    Name,
    /// A running number, which names a point only if nothing else does.
    Number,
    Check,
    /// A column of free words, some of which mark check points.
    Purpose,
    /// Marks a column of errors or differences, which is no coordinate.
    Error,
    Filler,
}

use Word::*;

use super::cells::narrow;

const VOCABULARY: [(Word, &str); 14] = [
    (From, "from source src old orig original 源 原 原始 旧 转换前"),
    (To, "to target tgt dst dest destination new 目标 新 转换后"),
    (East, "east easting eastings e longitude long lon lng l 东 东坐标 横 横坐标 经度"),
    (North, "north northing northings n latitude lat b 北 北坐标 纵 纵坐标 纬度"),
    (Height, "height h elevation elev altitude alt 高 高程 大地高 正常高"),
    (X, "x"),
    (Y, "y"),
    (Z, "z"),
    (Name, "name point pt station id code 点名 点号 名称 编号 点"),
    (Number, "no nr num number 序号"),
    (Check, "check checkpoint 检核 检查 检验 检核点 检查点"),
    (Purpose, "type role use usage 类型 用途 类别"),
    (Error, "residual res error err sigma sd std rms diff delta 残差 误差 较差 差值 精度"),
    (
        Filler,
        "m metres meters deg degrees is coord coordinate local wgs cgcs bj 坐标 系 向 米 度 大地 平面 是否 北京 西安",
    ),
];

/// The words of a heading that mean something to us.
pub(super) fn words(heading: &str) -> Vec<Word> {
    let letters: Vec<char> = heading.chars().map(narrow).flat_map(char::to_lowercase).collect();
    let script = |letter: &char| (letter.is_alphabetic(), letter.is_ascii() || *letter < '\u{2e80}');
    let runs = letters.chunk_by(|a, b| script(a) == script(b)).filter(|run| run[0].is_alphabetic());
    runs.flat_map(|run| split_run(&run.iter().collect::<String>())).filter(|&word| word != Filler).collect()
}

fn vocabulary() -> impl Iterator<Item = (Word, &'static str)> {
    VOCABULARY.into_iter().flat_map(|(word, spellings)| spellings.split(' ').map(move |spelling| (word, spelling)))
}

/// Splits letters with no gap between them, such as `fromeast` or 原坐标系北坐标.
fn split_run(run: &str) -> Vec<Word> {
    let (mut words, mut rest) = (Vec::new(), run);
    while let Some((word, spelling)) =
        vocabulary().filter(|(_, spelling)| rest.starts_with(spelling)).max_by_key(|(_, spelling)| spelling.len())
    {
        words.push(word);
        rest = &rest[spelling.len()..];
    }
    // `size` and `tone` are no compounds: in Latin letters only a side may be glued to an axis.
    let sides = words.iter().filter(|word| matches!(word, From | To)).count();
    let axes = words.iter().filter(|word| matches!(word, East | North | Height | X | Y | Z)).count();
    if rest.is_empty() && (axes == 0 || words.len() == 1 + sides || !run.is_ascii()) {
        return words;
    }
    // One Chinese character may be part of a place name, as in 广东; two or more are a word.
    let is_inside = |spelling: &str| !spelling.is_ascii() && spelling.chars().count() > 1 && run.contains(spelling);
    vocabulary().filter(|(_, spelling)| is_inside(spelling)).map(|(word, _)| word).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn headings_are_read_by_their_words() {
        for (heading, expected) in [
            ("From East (m)", &[From, East][..]),
            ("srcX", &[From, X]),
            ("北京54Ｘ", &[X]),
            ("河北地方Y", &[Y]),
            ("原坐标系X(北)", &[From, X, North]),
            ("广州城建北坐标", &[North]),
            ("东莞", &[]),
            ("dx", &[]),
            ("tone", &[]),
            ("remarks", &[]),
        ] {
            assert_eq!(words(heading), expected, "{heading}");
        }
    }
}
