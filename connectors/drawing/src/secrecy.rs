//! Finds the rows that would give secret parameters away, by the rules for a drawing that stays one.
//!
//! The engine judges a column by most of its values, and so misses a few coordinates among a drawing's other texts.

use datumsync_connector::{Value, wkb};
use datumsync_dxf::geometry::{Bounds, is_origin};
use datumsync_dxf::is_grid_ordinate;
use datumsync_dxf::record::Record;
use datumsync_dxf::secrecy::{AT_ORIGIN, Guard, LABEL};

/// In metres. A block at (0, 0) that draws nothing so near it is drawn in the world's coordinates.
const SYMBOL_REACH: f64 = 100.0;

/// What a column's values are searched as.
#[derive(Clone, Copy, PartialEq)]
pub enum Search {
    Nothing,
    Label,
    Data,
}

pub fn bounds_of(geometry: &[u8]) -> Option<Bounds> {
    wkb::measure(geometry).ok()?.1.map(Bounds)
}

/// Why an entity that draws this geometry is at fault, whatever its cells hold.
pub fn fault_of(entity: Record, geometry: Option<&[u8]>) -> Option<&'static str> {
    let is_centred = match entity.name() {
        b"CIRCLE" | b"ARC" | b"ELLIPSE" => true,
        b"INSERT" => geometry.and_then(bounds_of).is_some_and(|own| own.widened(SYMBOL_REACH).holds([0.0; 3])),
        _ => return is_grid_ordinate(entity).then_some(LABEL),
    };
    (is_centred && matches!(entity.triple_of(10), Ok(Some(point)) if is_origin(point.values()))).then_some(AT_ORIGIN)
}

/// The columns in which a row states source coordinates. Its geometry comes first.
pub fn guilty_columns(guard: &Guard, row: &[Value], searches: &[Search]) -> Vec<usize> {
    let mut own = None;
    if let Some(Value::Blob(geometry)) = row.first() {
        _ = wkb::walk(geometry, |run| own = own.or_else(|| run.positions(geometry).next().map(|[x, y]| [x, y, 0.0])));
    }
    let texts: Vec<&[u8]> = row
        .iter()
        .zip(searches)
        .map(|pair| if let (Value::Text(text), Search::Label | Search::Data) = pair { *text } else { &[] })
        .collect();
    let repeating = guard.repeating(&texts, own);
    let is_label = |column: usize| searches[column] == Search::Label && guard.states_a_place(&[texts[column]], own);
    (0..texts.len()).filter(|column| repeating.contains(column) || is_label(*column)).collect()
}
