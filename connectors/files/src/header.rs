//! Finds the header among the first rows of a sheet or a delimited file, and names the columns.

use std::collections::{BTreeMap, HashSet};

use datumsync_connector::{Error, Result};

use crate::geometry::wkt_shape;

/// How many rows that are not empty are enough to look at.
pub const SAMPLE_ROWS: usize = 200;

/// Far more than any spreadsheet or database allows.
pub(crate) const MAX_COLUMNS: usize = 32_000;

pub(crate) fn too_many_columns() -> Error {
    Error::data(format!("it has more columns than the limit of {MAX_COLUMNS}"))
        .with_cure("check that its rows end with line ends, or split it")
}

pub(crate) fn is_blank(cell: &str) -> bool {
    cell.trim().is_empty()
}

/// The number of cells up to the last that is not blank.
pub fn width(row: &[String]) -> usize {
    row.iter().rposition(|cell| !is_blank(cell)).map_or(0, |last| last + 1)
}

fn filled(row: &[String]) -> usize {
    row.iter().filter(|cell| !is_blank(cell)).count()
}

fn is_number(cell: &str) -> bool {
    cell.contains(|letter: char| letter.is_ascii_digit()) && cell.trim().replace(',', ".").parse::<f64>().is_ok()
}

/// A number, a date or a time.
fn is_value(cell: &str) -> bool {
    let is_in_date = |letter: char| letter.is_ascii_digit() || "-/.: 年月日".contains(letter);
    is_number(cell) || (cell.trim().starts_with(|letter: char| letter.is_ascii_digit()) && cell.chars().all(is_in_date))
}

/// Whether a row is a title as wide as the table, such as `Orders,,Date:,2024-01-01`, with a row of names below it.
fn is_wide_title(rows: &[Vec<String>], index: usize) -> bool {
    const COLONS: [char; 2] = [':', '：'];
    let row = &rows[index][..width(&rows[index])];
    let is_label = |cell: &str| cell.trim_end().ends_with(COLONS);
    let signs = [
        row.iter().skip_while(|cell| is_blank(cell)).any(|cell| is_blank(cell)),
        row.iter().any(|cell| is_value(cell)),
        row.iter().any(|cell| cell.contains(COLONS)) && !row.iter().all(|cell| is_blank(cell) || is_label(cell)),
    ];
    let is_names =
        |below: &Vec<String>| filled(below) >= row.len() - margin(row) && !below.iter().any(|cell| is_value(cell));
    signs.iter().filter(|&&sign| sign).count() >= 2 && rows[index + 1..].iter().take(3).any(is_names)
}

fn margin(row: &[String]) -> usize {
    row.iter().take_while(|cell| is_blank(cell)).count()
}

/// The most frequent of some counts, or the largest of those that tie.
pub(crate) fn most_frequent(counts: impl Iterator<Item = usize>) -> usize {
    let mut frequencies = BTreeMap::new();
    counts.for_each(|count| *frequencies.entry(count).or_insert(0) += 1);
    frequencies.into_iter().max_by_key(|&(_, frequency)| frequency).map_or(0, |(count, _)| count)
}

/// The index of the header among `rows`, whose `numbers` count from 1. It is the row that the user `named`, or else it
/// is found. If the user says that there is none, a blank one with the number 0 is put first.
pub fn locate(rows: &mut Vec<Vec<String>>, numbers: &mut Vec<u64>, named: Option<u64>) -> Result<usize> {
    match named {
        Some(0) if !rows.is_empty() => {
            rows.insert(0, vec![String::new(); rows.iter().map(|row| width(row)).max().unwrap_or(0)]);
            numbers.insert(0, 0);
            Ok(0)
        }
        Some(named @ 1..) => numbers.iter().position(|&number| number == named).ok_or_else(|| {
            Error::data(format!("row {named}, which is named as the header, is empty"))
                .with_cure("correct `header_row` (--header-row); rows count from 1, empty ones included")
        }),
        _ => find(rows),
    }
}

/// The index of the header: the first row that is as wide as the table and mostly filled. Rows above it are titles.
pub(crate) fn find(rows: &[Vec<String>]) -> Result<usize> {
    let has_number = |row: &[String]| row.iter().any(|cell| is_number(cell));
    let Some(first) = rows.iter().position(|row| width(row) > 0) else {
        return Err(Error::data("it is empty").with_cure("check that it was written whole; it needs at least a header"));
    };
    // Titles can outnumber the rows of a short table, so rows of one cell have no say in its width.
    let usual = most_frequent(rows.iter().filter(|row| filled(row) > 1).map(|row| width(row)));
    let margin = rows.iter().filter_map(|row| row.iter().position(|cell| !is_blank(cell))).min().unwrap_or(0);
    let spans = |row: &Vec<String>| {
        // A data frame's index has no name.
        let lacks_only_first = margin + filled(row) + 1 == width(row) && is_blank(&row[margin]);
        width(row) >= usual.max(1) && (filled(row) * 2 > width(row) - margin || lacks_only_first)
    };
    let mut header = (0..rows.len()).find(|&index| spans(&rows[index]) && !is_wide_title(rows, index)).unwrap_or(first);
    // What was found may be data, under a header that names too few columns.
    let found = &rows[header];
    // A comma with a space after it, as in `Smith, J`, may be part of a single column's text.
    let is_prose = |row: &Vec<String>| !has_number(row) && row.iter().skip(1).all(|cell| cell.starts_with(' '));
    let is_header = |(index, row): &(usize, &Vec<String>)| match filled(row) {
        0 => false,
        _ if is_wide_title(rows, *index) => false,
        1 => {
            found.iter().all(|cell| is_blank(cell) || is_number(cell))
                || found.get(margin).is_some_and(|cell| is_value(cell))
                || (row.len() == 1 && found.len() > 1 && rows[header..].iter().all(is_prose))
        }
        names => has_number(found) || (*index == first && index + 1 == header && names + 1 >= filled(found)),
    };
    let above = rows[..header].iter().enumerate().rev().filter(|(_, row)| !has_number(row)).find(is_header);
    header = above.map_or(header, |(index, _)| index);
    let fractions = rows[header].iter().filter(|cell| is_number(cell) && cell.contains(['.', ','])).count();
    if fractions >= 2 || rows[header].iter().any(|cell| wkt_shape(cell).is_some()) {
        return Err(Error::data("its first row holds values, not the names of columns")
            .with_cure("name the header with `header_row` (--header-row), or give 0 if there is none"));
    }
    Ok(header)
}

/// Distinct names for `count` columns: the header's cells without their padding, or else `column_N`.
pub fn names(header: &[String], count: usize) -> Result<Vec<String>> {
    if count > MAX_COLUMNS {
        return Err(too_many_columns());
    }
    let mut taken = HashSet::new();
    let name = |index: usize| {
        let given = header.get(index).map(|cell| cell.trim()).filter(|cell| !cell.is_empty());
        let given = given.map_or_else(|| format!("column_{}", index + 1), str::to_owned);
        let mut name = given.clone();
        while !taken.insert(name.to_ascii_lowercase()) {
            name = format!("{name}_{}", index + 1);
        }
        name
    };
    Ok((0..count).map(name).collect())
}

/// Whether two of these headings are usual names of an east and a north coordinate, such as `X(m)` and `Y(m)`.
pub fn names_coordinates<'a>(headings: impl Iterator<Item = &'a str>) -> bool {
    const LONGEST: usize = 24;
    const AXES: [[&[&str]; 2]; 4] = [
        [&["x"], &["y"]],
        [&["e", "east", "easting", "东坐标", "横坐标"], &["n", "north", "northing", "北坐标", "纵坐标"]],
        [&["lon", "lng", "long", "longitude"], &["lat", "latitude"]],
        [&["经度", "东经"], &["纬度", "北纬"]],
    ];
    let headings: Vec<String> =
        headings.filter(|heading| heading.chars().count() <= LONGEST).map(str::to_lowercase).collect();
    let says = |heading: &str, names: &[&str]| {
        heading.split(|letter: char| !letter.is_ascii_alphabetic()).any(|word| names.contains(&word))
            || names.iter().any(|name| !name.is_ascii() && heading.contains(name))
    };
    let has = |own, other| headings.iter().any(|heading| says(heading, own) && !says(heading, other));
    AXES.iter().any(|&[east, north]| has(east, north) && has(north, east))
}

/// For a sheet that would keep its old coordinates beside sheets that are transformed.
pub fn untransformed_sheet(name: &str) -> Error {
    Error::data(format!("sheet {name:?} seems to hold coordinates, and would not be transformed")).with_cure(
        "convert it too, with the same headings as the others or its own `coordinates` under [[tables]], or remove it",
    )
}

/// Whether a column holds WKT: most of its cells do, or they are all blank and its name says so.
pub fn holds_wkt<'a>(name: &str, cells: impl Iterator<Item = &'a str>) -> bool {
    let (mut filled, mut shapes) = (0, 0);
    for cell in cells.filter(|cell| !is_blank(cell)) {
        filled += 1;
        shapes += usize::from(wkt_shape(cell).is_some());
    }
    let is_named_so = ["wkt", "geom", "geometry", "the_geom"].iter().any(|usual| usual.eq_ignore_ascii_case(name));
    shapes * 2 > filled || (is_named_so && (filled == 0 || shapes > 0))
}
