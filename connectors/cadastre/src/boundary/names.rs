//! A parcel's point names as one short text: `J1..J240,J1`. It then fits a Shapefile's field.

use std::fmt::Write;

fn split(name: &str) -> Option<(&str, u32)> {
    let prefix = name.trim_end_matches(|letter: char| letter.is_ascii_digit());
    let digits = &name[prefix.len()..];
    Some((prefix, digits.parse().ok().filter(|_| !digits.starts_with('0') && !prefix.contains(".."))?))
}

/// The first and last numbers of `J1..J9`.
fn range(item: &str) -> Option<(&str, u32, u32)> {
    let (first, last) = item.split_once("..")?;
    let ((prefix, first), (again, last)) = split(first).zip(split(last))?;
    (prefix == again && first < last).then_some((prefix, first, last))
}

pub fn join(names: &[String]) -> String {
    let follows = |a: &String, b: &String| {
        split(a).zip(split(b)).is_some_and(|(a, b)| a.0 == b.0 && a.1.checked_add(1) == Some(b.1))
    };
    let mut text = String::new();
    for (index, run) in names.chunk_by(follows).enumerate() {
        text.extend([if index > 0 { "," } else { "" }, &run[0]]);
        if let [_, .., last] = run {
            let _ = write!(text, "..{last}");
        }
    }
    text
}

/// At most `limit` names.
pub fn expand(text: &str, limit: usize) -> Vec<String> {
    let names = text.split(',').flat_map(|item| {
        let run = range(item)
            .into_iter()
            .flat_map(|(prefix, first, last)| (first..=last).map(move |n| format!("{prefix}{n}")));
        run.chain(range(item).is_none().then(|| item.to_owned()))
    });
    names.take(limit).collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn names_come_back_as_they_were() {
        let names = ["J1", "J2", "J3", "J1", "J09", "J10", "J11", "", "7", "8", "界9", "界10"].map(str::to_owned);
        assert_eq!(super::join(&names), "J1..J3,J1,J09,J10..J11,,7..8,界9..界10");
        assert_eq!(super::expand(&super::join(&names), 99), names);
    }
}
