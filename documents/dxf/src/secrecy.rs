//! Finds source coordinates that would stay in a drawing. Beside the moved ones, they give secret parameters away.

use datumsync_error::{Error, Result};
use datumsync_geodesy::{Reading, each_reading};

use crate::edits::Edits;
use crate::geometry::{Bounds, Vector, length};
use crate::record::{Field, Record};
use crate::survey::Block;
use crate::syntax::is_real;
use crate::text::{as_shown, speaks_of_a_measure};

/// In metres. Smaller numbers are sizes, scales and places on paper.
const TELLING: f64 = 1000.0;

/// In metres: how far a label stands from the point that it names.
const LABEL_REACH: f64 = 100.0;

pub const LABEL: &str = "its text states source coordinates, which would give the secret parameters away";
pub const AT_ORIGIN: &str = "a point lies at (0, 0), whose image would give the secret shift away";
pub const STRAY: &str =
    "it lies at source coordinates outside model space, which would give the secret parameters away";

#[derive(Clone, Copy)]
struct Number {
    value: f64,
    decimals: usize,
    /// Of its group or text.
    index: usize,
    span: [usize; 2],
    names_an_axis: bool,
}

pub struct Guard {
    /// Model space with a margin, in source coordinates.
    pub surroundings: Bounds,
    pub metre: f64,
}

impl Guard {
    /// Of a model space with these bounds.
    pub fn around(bounds: Bounds, metre: f64) -> Guard {
        Guard { surroundings: bounds.widened((bounds.radius() / 5.0).max(100.0 * metre)), metre }
    }

    fn is_a_place(&self, x: f64, y: f64) -> bool {
        let is_telling =
            x.abs().max(y.abs()) >= TELLING * self.metre && x.abs().min(y.abs()) >= TELLING / 10.0 * self.metre;
        is_telling && lies_along(self.surroundings, 0, x) && lies_along(self.surroundings, 1, y)
    }

    /// A surveyor writes north first.
    fn is_a_pair(&self, [one, other]: [f64; 2]) -> bool {
        self.is_a_place(one, other) || self.is_a_place(other, one)
    }

    fn is_an_ordinate(&self, number: &Number, bounds: Bounds) -> bool {
        number.value.abs() >= TELLING * self.metre && (0..2).any(|axis| lies_along(bounds, axis, number.value))
    }

    /// A block keeps its definition, so it must not be drawn at its place in the world.
    pub fn check_block(&self, record: Record, block: &Block) -> Result<()> {
        let centre = block.bounds.centre();
        if length(centre) > 2.0 * block.bounds.radius() && self.is_a_place(centre[0], centre[1]) {
            let cause = "the block is drawn in source coordinates, which would give the secret parameters away";
            let name = format!("{}, named {:?}", record.place(), String::from_utf8_lossy(record.text_of(2)));
            return Err(Error::data(cause).with_cure("explode it and purge the drawing in a CAD program").at(name));
        }
        Ok(())
    }

    pub fn is_label(&self, entity: Record, own: Option<Vector>) -> bool {
        let texts = entity.groups().filter(|(_, code)| matches!(code, 1 | 3 | 302 | 304));
        self.states_a_place(&texts.map(|(index, _)| entity.text(index)).collect::<Vec<_>>(), own)
    }

    /// Whether what an entity at `own` says is a point of the drawing, or one ordinate of a point.
    pub fn states_a_place(&self, texts: &[&[u8]], own: Option<Vector>) -> bool {
        let (mut written, mut shown) = (Vec::new(), Vec::new());
        for (index, text) in texts.iter().enumerate() {
            numbers_in(text, index, &mut written);
            if text.contains(&b'\\') {
                numbers_in(&as_shown(text), index, &mut shown);
            }
        }
        let nearby = own.map_or(Bounds::default(), |own| Bounds::around(own, LABEL_REACH * self.metre));
        let is_ordinate = |number: &Number| {
            // Areas and lengths are seldom given to three decimals.
            let bounds = if number.names_an_axis || number.decimals > 2 { self.surroundings } else { nearby };
            let is_a_measure = || speaks_of_a_measure(&as_shown(texts[number.index]));
            self.is_an_ordinate(number, bounds) && (number.names_an_axis || (number.decimals > 0 && !is_a_measure()))
        };
        let is_point = |pair: [&Number; 2]| {
            let may_be_millimetres = pair.iter().all(|number| number.decimals == 0);
            self.is_a_pair(pair.map(|it| it.value))
                || (may_be_millimetres && self.is_a_pair(pair.map(|it| it.value / 1e3)))
        };
        [written, shown].iter().any(|numbers| numbers.iter().any(is_ordinate) || neighbours(numbers).any(is_point))
    }

    pub fn is_stray(&self, entity: Record) -> bool {
        matches!(entity.triple_of(10), Ok(Some(point)) if self.is_a_place(point.x.value, point.y.value))
    }

    /// Zeroes the source coordinates in what is not drawn, but for the groups that are `moved`. Returns how many.
    pub fn blank(&self, record: Record, own: Option<Vector>, moved: impl Fn(i16) -> bool, edits: &mut Edits) -> u64 {
        let mut numbers = Vec::new();
        for (index, code) in record.groups().filter(|(_, code)| !moved(*code)) {
            if matches!(code, 1 | 300..=309 | 999 | 1000) {
                numbers_in(record.text(index), index, &mut numbers);
            } else if let Some(Ok(Field { value, .. })) = is_real(code).then(|| record.field(index)) {
                let decimals = usize::from(value.fract() != 0.0);
                numbers.push(Number { value, decimals, index, span: [0, 1], names_an_axis: false });
            }
        }
        let guilty = self.guilty(&numbers, own);
        for &index in &guilty {
            match record.code(index).filter(|&code| is_real(code)).map(|_| record.field(index)) {
                Some(Ok(field)) => edits.set(field, 0.0),
                _ => edits.zero_digits(index),
            }
        }
        guilty.len() as u64
    }

    /// The indexes of those values that hold source coordinates, where they are not drawn.
    pub fn repeating(&self, values: &[&[u8]], own: Option<Vector>) -> Vec<usize> {
        let mut numbers = Vec::new();
        values.iter().enumerate().for_each(|(index, value)| numbers_in(value, index, &mut numbers));
        self.guilty(&numbers, own)
    }

    fn guilty(&self, numbers: &[Number], own: Option<Vector>) -> Vec<usize> {
        let spot = own.map_or(Bounds::default(), |own| Bounds::around(own, self.metre));
        let alone = numbers.iter().filter(|number| number.decimals > 0 && self.is_an_ordinate(number, spot));
        let paired = neighbours(numbers).filter(|pair| self.is_a_pair(pair.map(|it| it.value))).flatten();
        let mut guilty: Vec<usize> = alone.chain(paired).map(|number| number.index).collect();
        guilty.sort_unstable();
        guilty.dedup();
        guilty
    }
}

/// An easting is often written with or without its zone's number in front.
fn lies_along(Bounds(bounds): Bounds, axis: usize, mut value: f64) -> bool {
    let (low, high) = (bounds[axis], bounds[axis + 2]);
    if axis == 0 && value.max(low) > 1e7 && value.min(low) > 1e5 {
        value += ((low - value) / 1e6).round() * 1e6;
    }
    (low..=high).contains(&value)
}

fn numbers_in(text: &[u8], index: usize, numbers: &mut Vec<Number>) {
    each_reading(text, |Reading { value, decimals, span, names_an_axis }| {
        // Short numbers between two ordinates, such as a font's size, do not part them.
        if span[1] - span[0] >= 3 && value.abs() >= 10.0 {
            numbers.push(Number { value, decimals, index, span, names_an_axis });
        }
    });
}

/// Each number with each reading of the one that follows it.
fn neighbours(numbers: &[Number]) -> impl Iterator<Item = [&Number; 2]> {
    let overlaps = |one: &Number, later: &Number| later.index == one.index && later.span[0] < one.span[1];
    numbers.iter().enumerate().flat_map(move |(at, one)| {
        let later = numbers[at + 1..].iter().skip_while(move |later| overlaps(one, later));
        let next = later.clone().next();
        later.take_while(move |later| next.is_some_and(|next| overlaps(next, later))).map(move |other| [one, other])
    })
}

/// A clipped block's boundary is kept as it lay in the world, with a matrix that takes it into the block. This applies
/// the matrix, which leaves the clipping as it is and no source coordinate.
pub fn restate_clipping(filter: Record, edits: &mut Edits) -> Result<()> {
    let reals = filter.groups().filter(|(_, code)| *code == 40).map(|(index, _)| filter.field(index));
    let reals = reals.collect::<Result<Vec<_>>>()?;
    let Some(matrix) = reals.last_chunk::<24>().map(|both| &both[..12]) else { return Ok(()) };
    let row = |row: usize, [x, y, _]: Vector| {
        matrix[4 * row].value * x + matrix[4 * row + 1].value * y + matrix[4 * row + 3].value
    };
    for (index, _) in filter.groups().filter(|(_, code)| *code == 10) {
        let vertex = filter.triple(index)?;
        edits.set_xy(&vertex, [0, 1].map(|axis| row(axis, vertex.values())));
    }
    for (index, field) in matrix.iter().enumerate() {
        edits.set(*field, if index % 5 == 0 { 1.0 } else { 0.0 });
    }
    Ok(())
}
