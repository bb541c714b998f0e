//! Finds which of a shape's rings are holes, and in what.

/// A ring's points, each two little-endian doubles.
#[derive(Clone, Copy)]
pub struct Ring<'a>(pub &'a [u8]);

impl Ring<'_> {
    fn points(self) -> impl Iterator<Item = [f64; 2]> + Clone {
        self.0.as_chunks::<8>().0.as_chunks::<2>().0.iter().map(|point| point.map(f64::from_le_bytes))
    }

    fn edges(self) -> impl Iterator<Item = ([f64; 2], [f64; 2])> {
        self.points().zip(self.points().cycle().skip(1))
    }

    /// Twice the area: positive if the ring runs anticlockwise.
    pub(crate) fn turn(self) -> f64 {
        // Relative to the start, since grid coordinates are too large to multiply.
        let [east, north] = self.points().next().unwrap_or_default();
        let mut last = [0.0; 2];
        let sweep = |[x, y]: [f64; 2]| {
            let [last_x, last_y] = std::mem::replace(&mut last, [x - east, y - north]);
            last_x * (y - north) - (x - east) * last_y
        };
        self.points().map(sweep).sum()
    }

    pub fn bounds(self) -> Extent {
        self.points().fold(Extent::EMPTY, |all, [x, y]| all.with(Extent([x, y, x, y])))
    }

    /// None on the ring itself.
    fn surrounds(self, [x, y]: [f64; 2]) -> Option<bool> {
        let mut is_inside = false;
        for ([ax, ay], [bx, by]) in self.edges() {
            let side = (bx - ax) * (y - ay) - (by - ay) * (x - ax);
            if side == 0.0 && (ax - x) * (bx - x) <= 0.0 && (ay - y) * (by - y) <= 0.0 {
                return None;
            }
            is_inside ^= (ay > y) != (by > y) && (side > 0.0) == (by > ay);
        }
        Some(is_inside)
    }

    /// Whether another ring, which may touch this one but does not cross it, lies inside.
    pub fn contains(self, other: Ring) -> bool {
        const TRIES: usize = 16;
        self.has_inside(other, TRIES).unwrap_or(true)
    }

    /// None if so many of the other's points, and of the middles of its edges, all lie on this ring.
    fn has_inside(self, other: Ring, tries: usize) -> Option<bool> {
        let middles = other.edges().map(|([ax, ay], [bx, by])| [ax.midpoint(bx), ay.midpoint(by)]);
        other.points().take(tries).chain(middles.take(tries)).find_map(|point| self.surrounds(point))
    }
}

/// West, south, east, north.
#[derive(Clone, Copy)]
pub struct Extent(pub [f64; 4]);

impl Extent {
    pub const EMPTY: Extent = Extent([f64::INFINITY, f64::INFINITY, f64::NEG_INFINITY, f64::NEG_INFINITY]);

    #[inline]
    pub fn with(self, other: Extent) -> Extent {
        let (own, other) = (self.0, other.0);
        Extent(std::array::from_fn(|side| {
            let is_beyond = if side < 2 { other[side] < own[side] } else { other[side] > own[side] };
            if is_beyond { other[side] } else { own[side] }
        }))
    }

    pub fn covers(self, other: Extent) -> bool {
        self.with(other).0 == self.0
    }

    pub(crate) fn or_zeros(self) -> [f64; 4] {
        if self.0[0] <= self.0[2] { self.0 } else { [0.0; 4] }
    }
}

/// Rings by strips from west to east, so that one is not compared with every other.
struct Strips<'a> {
    bounds: &'a [Extent],
    all: Extent,
    rings: Vec<Vec<usize>>,
}

impl<'a> Strips<'a> {
    /// For so many of the rings with these bounds.
    fn new(bounds: &'a [Extent], count: usize) -> Self {
        let all = bounds.iter().fold(Extent::EMPTY, |all, own| all.with(*own));
        Strips { bounds, all, rings: vec![Vec::new(); count.isqrt().max(1)] }
    }

    fn at(&self, x: f64) -> usize {
        let ([west, _, east, _], count) = (self.all.0, self.rings.len());
        (((x - west) / (east - west) * count as f64) as usize).min(count - 1)
    }

    fn add(&mut self, ring: usize) {
        let [west, _, east, _] = self.bounds[ring].0;
        (self.at(west)..=self.at(east)).for_each(|strip| self.rings[strip].push(ring));
    }

    /// Those whose bounds cover this ring's, in the order in which they were added.
    fn around(&self, ring: usize) -> impl DoubleEndedIterator<Item = usize> {
        let own = self.bounds[ring];
        self.rings[self.at(own.0[0])].iter().copied().filter(move |&other| self.bounds[other].covers(own))
    }
}

/// For each ring, the outer ring that it is a hole in, or itself.
///
/// Outer rings run the way of the largest, which is clockwise unless the file is at fault.
pub(crate) fn owners(rings: &[Ring]) -> Vec<usize> {
    let turns: Vec<f64> = rings.iter().map(|ring| ring.turn()).collect();
    let largest = turns.iter().copied().max_by(|a, b| a.abs().total_cmp(&b.abs())).unwrap_or(0.0);
    let (holes, mut outers): (Vec<usize>, Vec<usize>) = (0..rings.len()).partition(|&ring| turns[ring] * largest < 0.0);
    let mut owners: Vec<usize> = (0..rings.len()).collect();
    if holes.is_empty() {
        return owners;
    }
    outers.sort_by(|&a, &b| turns[a].abs().total_cmp(&turns[b].abs()));
    let bounds: Vec<Extent> = rings.iter().map(|ring| ring.bounds()).collect();
    let mut strips = Strips::new(&bounds, outers.len());
    outers.into_iter().for_each(|outer| strips.add(outer));
    for hole in holes {
        let mut around = strips.around(hole).peekable();
        while let Some(outer) = around.next() {
            // By the format's rule it is a hole in something, so the last candidate needs no test.
            if around.peek().is_none() || rings[outer].contains(rings[hole]) {
                owners[hole] = outer;
                break;
            }
        }
    }
    owners
}

/// Likewise, whatever their directions: a ring is a hole if the smallest around it is not one.
pub fn owners_by_nesting(rings: &[Ring]) -> Vec<usize> {
    const TRIANGLE_BYTES: usize = 4 * 16;
    let mut owners: Vec<usize> = (0..rings.len()).collect();
    if rings.iter().any(|ring| ring.0.len() < TRIANGLE_BYTES) {
        return owners;
    }
    let mut by_size: Vec<(f64, usize)> = rings.iter().map(|ring| ring.turn().abs()).zip(0..).collect();
    by_size.sort_by(|a, b| b.0.total_cmp(&a.0));
    let bounds: Vec<Extent> = rings.iter().map(|ring| ring.bounds()).collect();
    let mut strips = Strips::new(&bounds, rings.len());
    for (_, ring) in by_size {
        let around = strips.around(ring).rfind(|&other| rings[other].has_inside(rings[ring], usize::MAX) == Some(true));
        owners[ring] = around.filter(|&other| owners[other] == other).unwrap_or(ring);
        strips.add(ring);
    }
    owners
}
