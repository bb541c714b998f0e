//! The fast kernel: polynomials that stand in for the exact path, within a micrometre.
//!
//! Tiles lie on a fixed lattice and are fitted when a point first falls in them. A tile depends on nothing but its
//! place, so a result depends on the coordinate alone, and borders that two features share stay shared.

mod chebyshev;

mod polynomial;
mod sweep;
mod tile;

use std::sync::OnceLock;

use sweep::Sweep;
use tile::{Site, Tile};

use crate::chain::Point;
use crate::crs::Crs;
use crate::lanes;

/// The function to imitate. The kernel reproduces the first two of its three outputs.
pub(crate) type Exact<'a> = &'a dyn Fn(&mut [Point]);

/// Wide tiles of a high degree need few fits. Data in degrees gets the widest, since it may cover the world.
const WIDEST_METRES: f64 = 524_288.0;
const WIDEST_METRES_IN_DEGREES: f64 = 890_000.0;

/// Tiles this many places apart share a slot.
const SLOTS_PER_AXIS: usize = 64;

/// A lock-free hash table whose entries are only ever added.
type Slot = OnceLock<Box<Entry>>;

struct Entry {
    key: [f64; 2],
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
    pub fn new(reach: f64, source: Option<&Crs>, metres_per_output_unit: f64) -> Kernel {
        let widest = if source.is_some_and(Crs::is_geographic) { WIDEST_METRES_IN_DEGREES } else { WIDEST_METRES };
        let tile_width = (reach.min(widest) / source.map_or(1.0, Crs::metres_per_unit)).log2().round().exp2();
        Kernel { tile_width, metres_per_output_unit, slots: Box::new([const { OnceLock::new() }; _]) }
    }

    /// Transforms in place. Returns the indices of the points that it left untouched for the exact path.
    pub fn apply(&self, exact: Exact, batch: Batch) -> Vec<usize> {
        lanes::run_fastest(Sweep { kernel: self, exact, batch })
    }

    /// `key` is the tile's centre in tile widths.
    #[inline(always)]
    fn tile(&self, exact: Exact, key: [f64; 2]) -> Option<&Tile> {
        let place = |whole: f64| whole as i32 as usize % SLOTS_PER_AXIS;
        let slot = &self.slots[place(key[1]) * SLOTS_PER_AXIS + place(key[0])];
        match slot.get() {
            Some(entry) if entry.key == key => entry.tile.as_ref(),
            _ => self.find_or_fit(slot, exact, key),
        }
    }

    #[inline(never)]
    fn find_or_fit<'k>(&self, mut slot: &'k Slot, exact: Exact, key: [f64; 2]) -> Option<&'k Tile> {
        let site = self.site(exact, key);
        loop {
            // Stray points must not fill the table, so a tile off the model's domain gets no entry.
            if slot.get().is_none() && !site.centre_is_valid() {
                return None;
            }
            let entry = slot.get_or_init(|| Box::new(Entry { key, tile: Tile::fit(site), next: Slot::new() }));
            if entry.key == key {
                return entry.tile.as_ref();
            }
            slot = &entry.next;
        }
    }

    fn site<'a>(&self, exact: Exact<'a>, key: [f64; 2]) -> Site<'a> {
        let centre = key.map(|whole| whole * self.tile_width);
        Site { exact, centre, width: self.tile_width, metres_per_output_unit: self.metres_per_output_unit }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::lanes::Work;

    #[test]
    fn points_off_the_domain_leave_nothing_in_the_table() {
        let exact = |points: &mut [Point]| crate::chain::each(points, |_| Err("outside"));
        let (kernel, mut east, mut north) = (Kernel::new(16.0, None, 1.0), [1e3, 2e5, 3e300, f64::NAN], [5.0; 4]);
        assert_eq!(kernel.apply(&exact, Batch { east: &mut east, north: &mut north, height: None }), [0, 1, 2, 3]);
        assert!(kernel.slots.iter().all(|slot| slot.get().is_none()));
    }

    /// The integration tests reach only the instructions of the machine that runs them.
    #[test]
    fn portable_arithmetic_follows_the_exact_path_too() {
        let curve = |[x, y, z]: [f64; 3]| [6e6 * (x / 6e6).sin() + y * z * 1e-9, 6e6 * (y / 6e6).sinh() + x * 1e-3, z];
        let exact = |points: &mut [Point]| crate::chain::each(points, |at| Ok(curve(at)));
        let mut random = fastrand::Rng::with_seed(5);
        let points: Vec<[f64; 3]> = (0..203).map(|_| [2e6, 2e6, 3e3].map(|size| size * random.f64())).collect();
        let [mut east, mut north, height] = [0, 1, 2].map(|axis| points.iter().map(|at| at[axis]).collect::<Vec<_>>());
        let batch = Batch { east: &mut east, north: &mut north, height: Some(&height) };
        let sweep = Sweep { kernel: &Kernel::new(f64::INFINITY, None, 1.0), exact: &exact, batch };
        assert_eq!(sweep.run(lanes::Portable), [0usize; 0], "no point needs the exact path");
        for (index, expected) in points.into_iter().map(curve).enumerate() {
            assert!((east[index] - expected[0]).hypot(north[index] - expected[1]) < 1e-6);
        }
    }
}
