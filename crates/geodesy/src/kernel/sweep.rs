//! The kernel's inner loop: through a batch, one run of points in the same tile at a time.

use std::array::from_fn;

use super::tile::{HIGHEST, HeightTerms, Tile, for_degree};
use super::{Batch, Exact, Kernel};
use crate::lanes::{ALL_LANES, Block, LANES, Lanes, Work};

/// Its output is the indices of the points that it left untouched.
pub(super) struct Sweep<'a> {
    pub kernel: &'a Kernel,
    pub exact: Exact<'a>,
    pub batch: Batch<'a>,
}

impl Work for Sweep<'_> {
    type Output = Vec<usize>;

    #[inline(always)]
    fn run<L: Lanes>(self, lanes: L) -> Vec<usize> {
        let Sweep { kernel, exact, batch } = self;
        let (mut left, mut next, per_tile) = (Vec::new(), 0, 1.0 / kernel.tile_width);
        while next < batch.east.len() {
            let (east, north) = (&mut batch.east[next..], &mut batch.north[next..]);
            let key = [nearest_whole(east[0] * per_tile), nearest_whole(north[0] * per_tile)];
            let mut done = 0;
            if let Some(tile) = kernel.tile(exact, key) {
                let height = batch.height.map(|height| &height[next..]);
                let terms = match height {
                    Some([first, ..]) if first.abs() > 0.0 => {
                        tile.height_terms.get_or_init(|| tile.fit_height_terms(kernel.site(exact, key))).as_deref()
                    }
                    _ => None,
                };
                let run = Run { tile, terms, key, width: kernel.tile_width, per_tile };
                done = for_degree!(tile, DEGREE => run.transform::<L, DEGREE>(lanes, east, north, height));
            }
            if done == 0 {
                left.push(next);
            }
            next += done.max(1);
        }
        left
    }
}

/// Halves go up, so that a tile owns its west and south edges.
#[inline(always)]
fn nearest_whole(value: f64) -> f64 {
    let below = value.floor();
    below + if value - below >= 0.5 { 1.0 } else { 0.0 }
}

struct Run<'a> {
    tile: &'a Tile,
    /// Without them, the run ends at the first height other than zero.
    terms: Option<&'a HeightTerms>,
    key: [f64; 2],
    width: f64,
    per_tile: f64,
}

impl Run<'_> {
    /// Transforms the leading points for as long as they lie in the tile, and counts them.
    #[inline(always)]
    fn transform<L: Lanes, const DEGREE: usize>(
        &self,
        lanes: L,
        east: &mut [f64],
        north: &mut [f64],
        height: Option<&[f64]>,
    ) -> usize {
        let (per_tile, highest) = (lanes.splat(self.per_tile), if self.terms.is_some() { HIGHEST } else { 0.0 });
        // Edges are exact, which offsets are not: the one next to an edge could round onto it.
        let [across, up] =
            self.key.map(|centre| [(centre - 0.5) * self.width, ((centre + 0.5) * self.width).next_down()]);
        let mut done = 0;
        loop {
            let (x, y) = (lanes.load(block_at(east, done)), lanes.load(block_at(north, done)));
            let mut inside = lanes.within(x, across[0], across[1]) & lanes.within(y, up[0], up[1]);
            let u = lanes.mul_add(x, per_tile, lanes.splat(-self.key[0]));
            let v = lanes.mul_add(y, per_tile, lanes.splat(-self.key[1]));
            let mut moved = self.tile.value::<L, DEGREE>(lanes, u, v);
            if let Some(height) = height {
                let height = block_at(height, done);
                let height = lanes.load(from_fn(|lane| if height[lane].is_nan() { 0.0 } else { height[lane] }));
                inside &= lanes.within(height, -highest, highest);
                if let Some(terms) = self.terms {
                    moved = terms.raise(lanes, moved, u, v, height);
                }
            }
            let moved = [lanes.store(moved[0]), lanes.store(moved[1])];
            if inside != ALL_LANES {
                let count = inside.trailing_ones() as usize;
                for lane in (0..LANES - 1).filter(|&lane| lane < count) {
                    (east[done + lane], north[done + lane]) = (moved[0][lane], moved[1][lane]);
                }
                return done + count;
            }
            east[done..done + LANES].copy_from_slice(&moved[0]);
            north[done..done + LANES].copy_from_slice(&moved[1]);
            done += LANES;
        }
    }
}

/// Beyond the end comes NaN, which lies in no tile and so ends the run.
#[inline(always)]
fn block_at(values: &[f64], start: usize) -> Block {
    #[cold]
    fn padded(rest: &[f64]) -> Block {
        from_fn(|lane| rest.get(lane).copied().unwrap_or(f64::NAN))
    }
    values[start..].first_chunk().copied().unwrap_or_else(|| padded(&values[start..]))
}
