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

/// The most frequent of some counts, or the largest of those that tie.
pub(crate) fn most_frequent(counts: impl Iterator<Item = usize>) -> usize {
    let mut frequencies = BTreeMap::new();
    counts.for_each(|count| *frequencies.entry(count).or_insert(0) += 1);
    frequencies.into_iter().max_by_key(|&(_, frequency)| frequency).map_or(0, |(count, _)| count)
}

/// The index of the header: the first row that is as wide as the table and mostly filled. Rows above it are titles.
pub fn find(rows: &[Vec<String>]) -> Result<usize> {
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
    let mut header = rows.iter().position(spans).unwrap_or(first);
    // What was found may be data, under a header that names too few columns.
    let found = &rows[header];
    let is_header = |(index, row): &(usize, &Vec<String>)| match filled(row) {
        0 => false,
        1 => found.iter().all(|cell| is_blank(cell) || is_number(cell)),
        names => has_number(found) || (*index == first && index + 1 == header && names + 1 >= filled(found)),
    };
    let above = rows[..header].iter().enumerate().rev().filter(|(_, row)| !has_number(row)).find(is_header);
    header = above.map_or(header, |(index, _)| index);
    let fractions = rows[header].iter().filter(|cell| is_number(cell) && cell.contains(['.', ','])).count();
    if fractions >= 2 || rows[header].iter().any(|cell| wkt_shape(cell).is_some()) {
        return Err(Error::data("its first row holds values, not the names of columns").with_cure("add a header row"));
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
