//! Polynomials in two variables with two outputs, laid out so that one point fills a vector register.
//!
//! Vectors across the terms of one point, rather than across points, make the cost and the result independent of
//! which points are neighbours in a batch.

use zeroize::Zeroize;

/// The coefficients of `uⁱ vʲ` and of `uⁱ vʲ⁺¹` for an even `j`, each for east and north.
#[derive(Clone, Copy, Default)]
#[repr(align(32))]
pub(super) struct Quad(pub [f64; 4]);

impl zeroize::DefaultIsZeroes for Quad {}

/// How many quads a polynomial of an odd total degree has.
pub(super) const fn quads(degree: usize) -> usize {
    (degree + 1) * (degree + 3) / 4
}

/// Room for `QUADS` quads, in the order in which Horner's rule uses them.
pub(super) struct Polynomial<const QUADS: usize>([Quad; QUADS]);

impl<const QUADS: usize> Polynomial<QUADS> {
    /// `coefficient(i, j)` belongs to `uⁱ vʲ`.
    pub fn new(degree: usize, coefficient: impl Fn(usize, usize) -> [f64; 2]) -> Self {
        let mut polynomial = Polynomial([Quad::default(); QUADS]);
        let terms = (0..=degree / 2).rev().flat_map(|pair| (0..=degree - 2 * pair).rev().map(move |i| (i, 2 * pair)));
        for (quad, (i, j)) in polynomial.0.iter_mut().zip(terms) {
            let (even, odd) = (coefficient(i, j), coefficient(i, j + 1));
            *quad = Quad([even[0], even[1], odd[0], odd[1]]);
        }
        polynomial
    }

    /// The even and the odd part in `v`, which [`Lanes::join`] puts together.
    #[inline(always)]
    pub fn parts<L: Lanes, const DEGREE: usize>(&self, lanes: L, u: f64, v: f64) -> L::Four {
        let (u, v2) = (lanes.splat(u), lanes.splat(v * v));
        let mut sum = self.row::<L, 1>(lanes, u);
        if DEGREE >= 3 {
            sum = lanes.mul_add(sum, v2, self.row::<L, 3>(lanes, u));
        }
        if DEGREE >= 5 {
            sum = lanes.mul_add(sum, v2, self.row::<L, 5>(lanes, u));
        }
        if DEGREE >= 7 {
            sum = lanes.mul_add(sum, v2, self.row::<L, 7>(lanes, u));
        }
        if DEGREE >= 9 {
            sum = lanes.mul_add(sum, v2, self.row::<L, 9>(lanes, u));
        }
        if DEGREE >= 11 {
            sum = lanes.mul_add(sum, v2, self.row::<L, 11>(lanes, u));
        }
        sum
    }

    /// The factor of one even power of `v`. Its degree is a constant so that the loop unrolls.
    #[inline(always)]
    fn row<L: Lanes, const DEGREE: usize>(&self, lanes: L, u: L::Four) -> L::Four {
        let start = quads(DEGREE) - DEGREE - 1;
        let mut sum = lanes.load(&self.0[start]);
        for offset in 1..DEGREE + 1 {
            sum = lanes.mul_add(sum, u, lanes.load(&self.0[start + offset]));
        }
        sum
    }
}

impl<const QUADS: usize> Drop for Polynomial<QUADS> {
    fn drop(&mut self) {
        self.0.zeroize();
    }
}

/// Arithmetic on four numbers at once. Holding a value proves that the processor has the instructions.
pub(super) trait Lanes: Copy {
    type Four: Copy;
    fn splat(self, value: f64) -> Self::Four;
    fn load(self, quad: &Quad) -> Self::Four;
    fn mul_add(self, a: Self::Four, b: Self::Four, c: Self::Four) -> Self::Four;
    /// The first two lanes plus `v` times the last two.
    fn join(self, parts: Self::Four, v: f64) -> [f64; 2];
}

/// Plain arithmetic, which the compiler maps to the vectors that every processor of the target has.
#[derive(Clone, Copy)]
pub(super) struct Portable;

impl Lanes for Portable {
    type Four = [f64; 4];

    #[inline(always)]
    fn splat(self, value: f64) -> [f64; 4] {
        [value; 4]
    }

    #[inline(always)]
    fn load(self, quad: &Quad) -> [f64; 4] {
        quad.0
    }

    #[inline(always)]
    fn mul_add(self, a: [f64; 4], b: [f64; 4], c: [f64; 4]) -> [f64; 4] {
        [a[0] * b[0] + c[0], a[1] * b[1] + c[1], a[2] * b[2] + c[2], a[3] * b[3] + c[3]]
    }

    #[inline(always)]
    fn join(self, parts: [f64; 4], v: f64) -> [f64; 2] {
        [parts[2] * v + parts[0], parts[3] * v + parts[1]]
    }
}
