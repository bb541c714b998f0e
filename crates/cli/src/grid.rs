//! Text in columns.

use console::{Alignment, measure_text_width, pad_str, style};

/// Lays out rows under their headings. Columns that hold only numbers are aligned to the right.
pub fn grid<const N: usize>(headings: [&str; N], rows: impl IntoIterator<Item = [String; N]>) -> String {
    let rows: Vec<[String; N]> = rows.into_iter().map(|row| row.map(|cell| printable(&cell))).collect();
    let columns: [(usize, Alignment); N] = std::array::from_fn(|column| {
        let cells = || rows.iter().map(|row| row[column].as_str());
        let width = cells().chain([headings[column]]).map(measure_text_width).max().unwrap_or(0);
        let is_numeric = cells().flat_map(str::chars).all(|each| each.is_ascii_digit() || ",.-".contains(each));
        (width, if is_numeric { Alignment::Right } else { Alignment::Left })
    });
    let line = |cells: [&str; N]| {
        let padded = cells.iter().zip(columns).map(|(cell, (width, side))| pad_str(cell, width, side, None));
        padded.collect::<Vec<_>>().join("  ").trim_end().to_owned()
    };
    let mut text = format!("{}\n", style(line(headings)).dim());
    text.extend(rows.iter().map(|row| line(row.each_ref().map(String::as_str)) + "\n"));
    text
}

/// Users' text with its control characters spelled out, so that it cannot drive the terminal.
pub fn printable(text: &str) -> String {
    text.chars()
        .map(|each| if each.is_control() { each.escape_default().to_string() } else { each.to_string() })
        .collect()
}
