//! Polynomials in two variables with two outputs.

use zeroize::Zeroizing;

use crate::lanes::Lanes;

/// How many terms a polynomial of a total degree has.
pub(super) const fn terms(degree: usize) -> usize {
    (degree + 1) * (degree + 2) / 2
}

/// Room for `TERMS` pairs of coefficients, in the order in which Horner's rule uses them.
pub(super) struct Polynomial<const TERMS: usize>(Zeroizing<[[f64; 2]; TERMS]>);

impl<const TERMS: usize> Polynomial<TERMS> {
    /// `coefficient(i, j)` belongs to `uⁱ vʲ`.
    pub fn new(degree: usize, coefficient: impl Fn(usize, usize) -> [f64; 2]) -> Self {
        let mut pairs = Zeroizing::new([[0.0; 2]; TERMS]);
        let powers = (0..=degree).rev().flat_map(|j| (0..=degree - j).rev().map(move |i| (i, j)));
        pairs.iter_mut().zip(powers).for_each(|(pair, (i, j))| *pair = coefficient(i, j));
        Polynomial(pairs)
    }

    /// `DEGREE` is the degree that it was made with.
    #[inline(always)]
    pub fn value<L: Lanes, const DEGREE: usize>(&self, lanes: L, u: L::Register, v: L::Register) -> [L::Register; 2] {
        let mut sum = self.row::<L, 0>(lanes, u);
        // Written out, because the compiler does not unroll a triangle of loops, and that costs half the speed.
        macro_rules! add_rows {
            ($($row:literal)*) => {$(
                if DEGREE >= $row {
                    let row = self.row::<L, $row>(lanes, u);
                    sum = [lanes.mul_add(sum[0], v, row[0]), lanes.mul_add(sum[1], v, row[1])];
                }
            )*};
        }
        add_rows!(1 2 3 4 5 6 7 8 9 10 11);
        sum
    }

    /// The factor of one power of `v`, which is of `DEGREE` in `u`.
    #[inline(always)]
    fn row<L: Lanes, const DEGREE: usize>(&self, lanes: L, u: L::Register) -> [L::Register; 2] {
        let start = terms(DEGREE) - DEGREE - 1;
        let mut sum = [lanes.splat(self.0[start][0]), lanes.splat(self.0[start][1])];
        for offset in 1..DEGREE + 1 {
            let [east, north] = self.0[start + offset];
            sum = [lanes.mul_add(sum[0], u, lanes.splat(east)), lanes.mul_add(sum[1], u, lanes.splat(north))];
        }
        sum
    }
}
