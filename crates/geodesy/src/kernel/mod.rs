//! The fast kernel: polynomials that stand in for the exact path, within a micrometre.
//!
//! Tiles lie on a fixed lattice and are fitted when a point first falls in them. A tile depends on nothing but its
//! place, so a result depends on the coordinate alone, and borders that two features share stay shared.

#[cfg(target_arch = "x86_64")]
mod avx;
mod chebyshev;
mod polynomial;
mod tile;

use std::sync::OnceLock;

use polynomial::{Lanes, Portable};
use tile::{HIGHEST, Site, Tile};

use crate::chain::Point;

/// The function to imitate. The kernel reproduces the first two of its three outputs.
pub(crate) type Exact<'a> = &'a dyn Fn(&mut [Point]);

/// Wide tiles of a high degree keep world-wide data down to a few thousand fits.
const WIDEST_TILE_METRES: f64 = 524_288.0;

/// Adding this rounds a number to a whole one, which then stands in the low bits of the sum.
const ROUNDER: f64 = 1.5 * (1u64 << 52) as f64;

/// Tiles this many places apart share a slot.
const SLOTS_PER_AXIS: usize = 64;

/// A lock-free hash table whose entries are only ever added.
type Slot = OnceLock<Box<Entry>>;

struct Entry {
    key: [u64; 2],
    tile: Option<Tile>,
    next: Slot,
}

pub(crate) struct Kernel {
    /// A power of two, so that finding a point's place in its tile loses no digit.
    tile_width: f64,
    metres_per_output_unit: f64,
    slots: Box<[Slot; SLOTS_PER_AXIS * SLOTS_PER_AXIS]>,
}

pub(crate) struct Batch<'a> {
    pub east: &'a mut [f64],
    pub north: &'a mut [f64],
    pub height: Option<&'a [f64]>,
}

impl Kernel {
    /// `reach` is the width in metres over which the function is known to be well behaved.
    pub fn new(reach: f64, metres_per_input_unit: f64, metres_per_output_unit: f64) -> Kernel {
        let tile_width = (reach.min(WIDEST_TILE_METRES) / metres_per_input_unit).log2().round().exp2();
        Kernel { tile_width, metres_per_output_unit, slots: Box::new([const { OnceLock::new() }; _]) }
    }

    /// Transforms in place. Returns the indices of the points that it left untouched for the exact path.
    pub fn apply(&self, exact: Exact, batch: Batch) -> Vec<usize> {
        #[cfg(target_arch = "x86_64")]
        if let Some(avx) = avx::Avx::detect() {
            return avx.sweep(self, exact, batch);
        }
        self.sweep(Portable, exact, batch)
    }

    #[inline(always)]
    fn sweep<L: Lanes>(&self, lanes: L, exact: Exact, batch: Batch) -> Vec<usize> {
        let mut left = Vec::new();
        let per_tile = 1.0 / self.tile_width;
        let points = batch.east.iter_mut().zip(batch.north).enumerate();
        match batch.height {
            None => {
                for (index, (east, north)) in points {
                    let (key, u, v) = locate(*east * per_tile, *north * per_tile);
                    match self.tile(exact, key) {
                        Some(tile) => [*east, *north] = tile.value(lanes, u, v),
                        None => leave(&mut left, index),
                    }
                }
            }
            Some(heights) => {
                for ((index, (east, north)), &height) in points.zip(heights) {
                    let (key, u, v) = locate(*east * per_tile, *north * per_tile);
                    match self.tile(exact, key) {
                        Some(tile) if height == 0.0 || height.is_nan() => [*east, *north] = tile.value(lanes, u, v),
                        Some(tile) if height.abs() <= HIGHEST => {
                            match tile.height_terms.get_or_init(|| tile.fit_height_terms(self.site(exact, key))) {
                                Some(terms) => [*east, *north] = tile.value_at_height(lanes, terms, u, v, height),
                                None => leave(&mut left, index),
                            }
                        }
                        _ => leave(&mut left, index),
                    }
                }
            }
        }
        left
    }

    #[inline(always)]
    fn tile(&self, exact: Exact, key: [u64; 2]) -> Option<&Tile> {
        let [column, row] = key.map(|bits| bits as usize % SLOTS_PER_AXIS);
        let slot = &self.slots[row * SLOTS_PER_AXIS + column];
        match slot.get() {
            Some(entry) if entry.key[0] == key[0] && entry.key[1] == key[1] => entry.tile.as_ref(),
            _ => self.find_or_fit(slot, exact, key[0], key[1]),
        }
    }

    #[cold]
    #[inline(never)]
    fn find_or_fit<'k>(&self, mut slot: &'k Slot, exact: Exact, column: u64, row: u64) -> Option<&'k Tile> {
        let key = [column, row];
        let site = self.site(exact, key);
        // Nonsense coordinates must not fill the table.
        if !site.centre.iter().all(|centre| centre.abs() <= self.tile_width.max(512.0) * 262_144.0) {
            return None;
        }
        loop {
            let entry = slot.get_or_init(|| Box::new(Entry { key, tile: Tile::fit(site), next: Slot::new() }));
            if entry.key == key {
                return entry.tile.as_ref();
            }
            slot = &entry.next;
        }
    }

    fn site<'a>(&self, exact: Exact<'a>, key: [u64; 2]) -> Site<'a> {
        let centre = key.map(|bits| (f64::from_bits(bits) - ROUNDER) * self.tile_width);
        Site { exact, centre, width: self.tile_width, metres_per_output_unit: self.metres_per_output_unit }
    }
}

/// From a position in tile widths to the tile's key and the offsets from its centre.
#[inline(always)]
fn locate(x: f64, y: f64) -> ([u64; 2], f64, f64) {
    let (column, row) = (x + ROUNDER, y + ROUNDER);
    ([column.to_bits(), row.to_bits()], x - (column - ROUNDER), y - (row - ROUNDER))
}

#[cold]
#[inline(never)]
fn leave(left: &mut Vec<usize>, index: usize) {
    left.push(index);
}
