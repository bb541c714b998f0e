//! Finds columns that repeat their row's source coordinates. Beside the transformed ones, a few such rows would give
//! secret parameters away.
//!
//! Any number may fall within a row's bounds by chance, so a column is judged by how its values behave in a batch.

use datumsync_connector::wkb::{self, Bounds};
use datumsync_connector::{Batch, Cells, Error, Result, Value};

use crate::plan::TablePlan;

/// One axis in so many rows is no chance. Both axes at once need only one row.
const ENOUGH_ROWS: usize = 3;

/// A shorter number places nothing to the metre.
const LEAST_DIGITS: usize = 4;

/// WKB and its dialects end in a point, which has up to four ordinates.
const LAST_ORDINATES: usize = 4;

/// The length of the shortest WKB in hex.
const HEX_POINT: usize = 42;

/// Bounds wider than this share of their distance from the origin take in areas and ids too often.
const NARROW: f64 = 0.02;

#[derive(Clone, Copy, Default)]
struct Evidence {
    rows_with_numbers: usize,
    rows_with_a_match: usize,
    has_matched_both_axes: bool,
    /// Some row holds a whole point, with its decimals.
    is_certain: bool,
}

pub(super) fn refuse_repeated_coordinates(plan: &TablePlan, batch: &Batch) -> Result<()> {
    let cells = batch.cells()?;
    let table = &plan.selection.rows;
    let suspects: Vec<usize> =
        (0..cells.len()).filter(|&index| !plan.is_transformed(index) && !table.columns[index].is_row_id).collect();
    let pairs = plan.coordinates.iter().map(|pair| Ok((pair, pair.cells(batch)?))).collect::<Result<Vec<_>>>()?;
    let mut evidence = vec![Evidence::default(); suspects.len()];
    let (mut places, mut numbers, mut matches) = (Vec::new(), Vec::new(), Vec::new());
    for row in 0..batch.rows {
        places.clear();
        places.extend(plan.geometries.iter().filter_map(|(index, _)| bounds_of(cells[*index].get(row))));
        let points = pairs.iter().filter_map(|(pair, cells): &(_, [Cells; 2])| pair.read(cells, row).ok()?);
        places.extend(points.map(|[east, north]| [east.value, north.value, east.value, north.value]));
        if places.is_empty() {
            continue;
        }
        matches.clear();
        for (evidence, &column) in evidence.iter_mut().zip(&suspects) {
            numbers.clear();
            collect_numbers(cells[column].get(row), &mut numbers);
            evidence.rows_with_numbers += usize::from(numbers.iter().any(|&number| number != 0.0));
            let each = numbers.iter().flat_map(|&number| places.iter().map(move |&place| Match::of(number, place)));
            matches.push(each.fold(Match::default(), Match::or));
        }
        let all = matches.iter().copied().fold(Match::default(), Match::or);
        let has_both_axes = all.axes == [true; 2];
        for (evidence, found) in evidence.iter_mut().zip(&matches).filter(|(_, found)| found.axes != [false; 2]) {
            evidence.rows_with_a_match += usize::from(found.is_close || has_both_axes);
            evidence.has_matched_both_axes |= has_both_axes && found.is_close;
            evidence.is_certain |= all.precise_axes == [true; 2] && found.precise_axes != [false; 2];
        }
    }
    let is_guilty = |evidence: &Evidence| {
        let is_usual = 2 * evidence.rows_with_a_match > evidence.rows_with_numbers;
        evidence.is_certain || is_usual && (evidence.rows_with_a_match >= ENOUGH_ROWS || evidence.has_matched_both_axes)
    };
    let guilty = suspects.iter().zip(&evidence).filter(|(_, evidence)| is_guilty(evidence));
    let names: Vec<String> = guilty.map(|(&index, _)| format!("{:?}", table.columns[index].name)).collect();
    if names.is_empty() {
        return Ok(());
    }
    Err(Error::data(format!(
        "source coordinates stand in column {}, and would give the secret parameters away",
        names.join(" and ")
    ))
    .with_cure("leave it out with `drop` (--drop), or transform it with `coordinates` (--east, --north)"))
}

#[derive(Clone, Copy, Default)]
struct Match {
    /// East, north.
    axes: [bool; 2],
    /// Those matched closely by a number with decimals.
    precise_axes: [bool; 2],
    /// Whether one axis alone is telling.
    is_close: bool,
}

impl Match {
    fn of(number: f64, bounds: Bounds) -> Match {
        let margin = if bounds.iter().all(|side| side.abs() <= 360.0) { 1e-5 } else { 0.5 };
        let on_axis = |axis: usize| {
            let (low, high) = (bounds[axis], bounds[axis + 2]);
            // An easting is often written with or without its zone's number in front.
            let zones =
                if axis == 0 && number.abs().max(low) > 1e7 { ((low - number) / 1e6).round() * 1e6 } else { 0.0 };
            let is_within = (low - margin..=high + margin).contains(&(number + zones));
            let is_narrow = high - low + 2.0 * margin <= NARROW * low.abs().max(high.abs());
            let axes = [0, 1].map(|each| each == axis && is_within && (is_narrow || number.fract() != 0.0));
            let precise_axes = axes.map(|is_matched| is_matched && is_narrow && number.fract() != 0.0);
            Match { axes, precise_axes, is_close: is_within && is_narrow }
        };
        on_axis(0).or(on_axis(1))
    }

    fn or(self, other: Match) -> Match {
        let either = |a: [bool; 2], b: [bool; 2]| [a[0] || b[0], a[1] || b[1]];
        Match {
            axes: either(self.axes, other.axes),
            precise_axes: either(self.precise_axes, other.precise_axes),
            is_close: self.is_close || other.is_close,
        }
    }
}

fn bounds_of(value: Value) -> Option<Bounds> {
    match value {
        Value::Blob(bytes) => wkb::measure(bytes).ok()?.1,
        _ => None,
    }
}

/// The cell's number, those in its text (WKT, JSON, a remark), or the last point of a geometry kept as bytes or hex.
fn collect_numbers(value: Value, numbers: &mut Vec<f64>) {
    match value {
        Value::Null => {}
        Value::Int(number) => numbers.push(number as f64),
        Value::Real(number) => numbers.push(number),
        Value::Blob(bytes) => numbers.extend(
            bytes.rchunks_exact(8).take(LAST_ORDINATES).flat_map(|last| last.try_into().map(f64::from_le_bytes)),
        ),
        Value::Text(hex) if hex.len() >= HEX_POINT && hex.iter().all(u8::is_ascii_hexdigit) => {
            let last = hex.rchunks_exact(16).take(LAST_ORDINATES).filter_map(|digits| str::from_utf8(digits).ok());
            numbers.extend(
                last.flat_map(|digits| u64::from_str_radix(digits, 16)).map(|bits| f64::from_bits(bits.swap_bytes())),
            );
        }
        Value::Text(text) => {
            let words =
                text.split(|byte| !matches!(byte, b'0'..=b'9' | b'.')).filter(|word| word.len() >= LEAST_DIGITS);
            let found = words.filter_map(|word| str::from_utf8(word).ok()?.trim_matches('.').parse::<f64>().ok());
            // A dash may be a sign or a separator.
            let signs: &[f64] = if text.contains(&b'-') { &[1.0, -1.0] } else { &[1.0] };
            numbers.extend(found.flat_map(|number| signs.iter().map(move |sign| sign * number)));
        }
    }
}
