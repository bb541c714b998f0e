//! Block definitions, and what inserting one takes.

use std::cell::Cell;
use std::collections::HashMap;

use datumsync_dxf::geometry::{Vector, minus, plus, times};

use crate::figure::{Bend, Frame, Insert, Item, Path, Shape};

const MAX_DEPTH: u32 = 32;
const TOO_DEEP: &str = "its blocks hold themselves, or are nested deeper than the limit of 32";

/// Of one entity.
const MAX_POINTS: u64 = 10_000_000;

/// What a row of text counts as.
const LABEL_POINTS: u64 = 16;

#[derive(Clone, Copy, Default)]
struct Weight {
    points: u64,
    depth: u32,
}

pub struct Block {
    base: Vector,
    pub items: Vec<Item>,
    weight: Cell<Option<Weight>>,
    /// The least depth at which it is known to be too deep. Each insert would otherwise weigh an endless block anew.
    too_deep_from: Cell<u32>,
}

impl Block {
    pub fn new(base: Vector) -> Block {
        Block { base, items: Vec::new(), weight: Cell::new(None), too_deep_from: Cell::new(MAX_DEPTH + 1) }
    }
}

#[derive(Default)]
pub struct Blocks {
    /// By their names in upper case.
    pub by_name: HashMap<String, Block>,
}

/// Where an item is drawn.
#[derive(Clone, Copy)]
pub struct Site<'a, 'b> {
    pub frame: &'b Frame,
    /// That of the innermost insert which has one of its own.
    pub layer: Option<&'a str>,
}

impl Blocks {
    /// About how many points these items come to. It is known before any block is drawn.
    pub fn points(&self, items: &[Item]) -> Result<u64, &'static str> {
        match self.weigh(items, 0)?.points {
            points @ ..=MAX_POINTS => Ok(points),
            _ => Err("its blocks come to more points than the limit of 10 million"),
        }
    }

    fn weigh(&self, items: &[Item], depth: u32) -> Result<Weight, &'static str> {
        let of_path = |path: &Path| {
            let of_bend = |(_, bend): &(_, Bend)| if let Bend::Spline(spline) = bend { spline.size() } else { 1 };
            (path.points.len() + path.bends.iter().map(of_bend).sum::<usize>()) as u64
        };
        let mut sum = Weight::default();
        for item in items {
            let points = match item {
                Item::Shape(_, Shape::Line(path)) => of_path(path),
                Item::Shape(_, Shape::Area(rings)) => rings.iter().map(of_path).sum(),
                Item::Label(label) => LABEL_POINTS + label.text.len() as u64 / 16,
                Item::Insert(insert) => {
                    let own = self.weigh_block(&insert.block, depth + 1)?;
                    sum.depth = sum.depth.max(own.depth + 1);
                    insert.array.iter().fold(own.points.max(1), |all, (count, _)| all.saturating_mul((*count).into()))
                }
                _ => 1,
            };
            sum.points = sum.points.saturating_add(points);
        }
        if depth + sum.depth > MAX_DEPTH { Err(TOO_DEEP) } else { Ok(sum) }
    }

    fn weigh_block(&self, name: &str, depth: u32) -> Result<Weight, &'static str> {
        let Some(block) = self.by_name.get(name) else { return Ok(Weight::default()) };
        match block.weight.get() {
            Some(weight) => Ok(weight),
            None if depth >= block.too_deep_from.get() => Err(TOO_DEEP),
            None => self
                .weigh(&block.items, depth)
                .inspect(|weight| block.weight.set(Some(*weight)))
                .inspect_err(|_| block.too_deep_from.set(depth)),
        }
    }

    /// For when a block was defined after others were weighed.
    pub fn forget_weights(&mut self) {
        self.by_name.values().for_each(|block| block.weight.set(None));
    }

    /// Visits every item at every depth. Only an insert whose block is missing is visited itself. The items must
    /// have been weighed.
    pub fn draw<'a>(&'a self, items: &'a [Item], site: Site<'a, '_>, visit: &mut impl FnMut(&'a Item, Site<'a, '_>)) {
        for item in items {
            let Item::Insert(Insert { block, frame, array: [(columns, across), (rows, up)], layer }) = item else {
                visit(item, site);
                continue;
            };
            let Some(block) = self.by_name.get(block) else {
                visit(item, site);
                continue;
            };
            let first = minus(frame.origin, frame.vector(block.base));
            for (row, column) in (0..*rows).flat_map(|row| (0..*columns).map(move |column| (row, column))) {
                let origin = plus(first, plus(times(*across, column.into()), times(*up, row.into())));
                let frame = &site.frame.around(&Frame { origin, ..*frame });
                self.draw(&block.items, Site { frame, layer: layer.as_deref().or(site.layer) }, visit);
            }
        }
    }
}
