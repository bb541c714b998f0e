//! Interpolation at Chebyshev nodes over a square, which comes close to the best polynomial.

use std::array::from_fn;
use std::f64::consts::PI;

use zeroize::Zeroizing;

use super::polynomial::Polynomial;

/// Values or coefficients of both outputs: the first index goes with `u`, the second with `v`.
pub(super) type Square<const N: usize> = [[[f64; 2]; N]; N];

/// What interpolation at `N` by `N` nodes needs, computed once.
pub(super) struct Basis<const N: usize> {
    nodes: [f64; N],
    /// From values at the nodes to Chebyshev coefficients.
    analysis: [[f64; N]; N],
    /// From Chebyshev coefficients to those of powers of a variable that runs from -1/2 to 1/2.
    powers: [[f64; N]; N],
}

pub(super) struct Series<'b, const N: usize> {
    basis: &'b Basis<N>,
    coefficients: Zeroizing<Square<N>>,
}

impl<const N: usize> Basis<N> {
    pub fn new() -> Self {
        let angle = |node: usize| PI * (node as f64 + 0.5) / N as f64;
        let weight = |order: usize| if order == 0 { 1.0 } else { 2.0 } / N as f64;
        let mut chebyshev = [[0.0; N]; N];
        (chebyshev[0][0], chebyshev[1][1]) = (1.0, 2.0);
        for order in 2..N {
            let (last, before) = (chebyshev[order - 1], chebyshev[order - 2]);
            chebyshev[order] = from_fn(|power| if power == 0 { 0.0 } else { 4.0 * last[power - 1] } - before[power]);
        }
        Basis {
            nodes: from_fn(|node| angle(node).cos() / 2.0),
            analysis: from_fn(|order| from_fn(|node| weight(order) * (order as f64 * angle(node)).cos())),
            powers: from_fn(|power| from_fn(|order| chebyshev[order][power])),
        }
    }

    /// The places to sample, each from -1/2 to 1/2, in the order that [`Basis::series`] expects.
    pub fn nodes(&self) -> impl Iterator<Item = [f64; 2]> + Clone {
        (0..N * N).map(|index| [self.nodes[index / N], self.nodes[index % N]])
    }

    pub fn series(&self, value: impl Fn(usize) -> [f64; 2]) -> Series<'_, N> {
        // Taking out one value keeps the rounding of large false origins out of the high orders.
        let offset = value(N * N / 2 + N / 2);
        let values = from_fn(|i| from_fn(|j| value(i * N + j)).map(|[a, b]| [a - offset[0], b - offset[1]]));
        let mut coefficients = Zeroizing::new(along_both_axes(&self.analysis, &values));
        coefficients[0][0] = from_fn(|axis| coefficients[0][0][axis] + offset[axis]);
        Series { basis: self, coefficients }
    }
}

impl<const N: usize> Series<'_, N> {
    /// The largest coefficient that cutting the series at a total degree would drop.
    pub fn largest_beyond(&self, degree: usize) -> f64 {
        let dropped = (0..N).flat_map(|i| self.coefficients[i].iter().skip((degree + 1).saturating_sub(i)));
        dropped.flatten().fold(0.0, |largest, value| value.abs().max(largest))
    }

    pub fn cut_at<const TERMS: usize>(&self, degree: usize) -> Polynomial<TERMS> {
        let kept = from_fn(|i| from_fn(|j| if i + j <= degree { self.coefficients[i][j] } else { [0.0; 2] }));
        let powers = Zeroizing::new(along_both_axes(&self.basis.powers, &kept));
        Polynomial::new(degree, |i, j| powers[i][j])
    }
}

/// `matrix · square · matrixᵀ`
fn along_both_axes<const N: usize>(matrix: &[[f64; N]; N], square: &Square<N>) -> Square<N> {
    let multiply_and_transpose = |square: &Square<N>| -> Square<N> {
        let mut product = [[[0.0; 2]; N]; N];
        for (sums, weights) in product.iter_mut().zip(matrix) {
            for (weight, row) in weights.iter().zip(square) {
                sums.as_flattened_mut()
                    .iter_mut()
                    .zip(row.as_flattened())
                    .for_each(|(sum, value)| *sum += weight * value);
            }
        }
        from_fn(|i| from_fn(|j| product[j][i]))
    };
    multiply_and_transpose(&multiply_and_transpose(square))
}
