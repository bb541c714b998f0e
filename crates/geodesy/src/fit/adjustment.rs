//! Linear least squares by QR, with equations grouped by point so that a point can be judged and taken out.

use nalgebra::{DMatrix, DVector, Matrix3, Vector3};

/// Observation equations: `per_point` consecutive rows belong to one point, and all are in metres.
pub(super) struct Equations {
    unknowns: usize,
    per_point: usize,
    factors: Vec<f64>,
    known: Vec<f64>,
}

pub(super) struct Adjustment {
    pub solution: Vec<f64>,
    per_point: usize,
    /// An orthonormal basis of the model, with a column for each equation. The hat matrix is `basisᵀ · basis`.
    basis: DMatrix<f64>,
    /// R of the factorisation, for unscaled columns.
    triangle: DMatrix<f64>,
    residuals: DVector<f64>,
}

/// How one point fares against a fit made without it.
pub(super) struct LeftOut {
    pub error: [f64; 3],
    /// How much the sum of squared residuals would fall.
    pub gain: f64,
}

impl Equations {
    pub fn new(unknowns: usize, per_point: usize) -> Equations {
        Equations { unknowns, per_point, factors: Vec::new(), known: Vec::new() }
    }

    pub fn push(&mut self, factors: impl IntoIterator<Item = f64>, known: f64) {
        self.factors.extend(factors);
        self.known.push(known);
    }

    /// `None` if the equations do not determine every unknown.
    pub fn solve(self) -> Option<Adjustment> {
        let mut design = DMatrix::from_row_slice(self.known.len(), self.unknowns, &self.factors);
        let lengths: Vec<f64> = design.column_iter().map(|column| column.norm()).collect();
        if self.known.len() < self.unknowns || !lengths.iter().all(|length| length.is_normal()) {
            return None;
        }
        design.column_iter_mut().zip(&lengths).for_each(|(mut column, &length)| column /= length);
        let (q, mut triangle) = design.qr().unpack();
        let singular = triangle.singular_values();
        if singular.min() < 1e-11 * singular.max() {
            return None;
        }
        triangle.column_iter_mut().zip(&lengths).for_each(|(mut column, &length)| column *= length);
        let known = DVector::from_vec(self.known);
        let projected = q.tr_mul(&known);
        Some(Adjustment {
            solution: triangle.solve_upper_triangular(&projected)?.as_slice().to_vec(),
            per_point: self.per_point,
            residuals: &q * projected - known,
            basis: q.transpose(),
            triangle,
        })
    }
}

impl Adjustment {
    /// The first `components` of a point's residual, then zeros.
    pub fn residual(&self, point: usize, components: usize) -> Vector3<f64> {
        Vector3::from_fn(|row, _| if row < components { self.residuals[point * self.per_point + row] } else { 0.0 })
    }

    /// `None` if the fit cannot do without the point.
    pub fn left_out(&self, point: usize, components: usize) -> Option<LeftOut> {
        let column = |row: usize| self.basis.column(point * self.per_point + row);
        let hat = Matrix3::from_fn(|i, j| if i.max(j) < components { column(i).dot(&column(j)) } else { 0.0 });
        let freedom = (Matrix3::identity() - hat).try_inverse().filter(|inverse| inverse.amax() < 1e9)?;
        let residual = self.residual(point, components);
        let error = freedom * residual;
        Some(LeftOut { error: error.into(), gain: error.dot(&residual) })
    }

    /// Takes a point out of the residuals and the basis, at far less cost than a new fit. `solution` stays as it was.
    pub fn remove(&mut self, point: usize) {
        for row in point * self.per_point..(point + 1) * self.per_point {
            let (leaving, residual) = (self.basis.column(row).into_owned(), self.residuals[row]);
            let freedom = (1.0 - leaving.norm_squared()).max(1e-12);
            let shared = self.basis.tr_mul(&leaving);
            self.residuals.axpy(residual / freedom, &shared, 1.0);
            self.basis.ger(1.0 / (freedom + freedom.sqrt()), &leaving, &shared, 1.0);
            self.basis.column_mut(row).fill(0.0);
            self.residuals[row] = 0.0;
        }
    }

    /// The standard error of a value that the model predicts, in units of the standard error of one observation.
    pub fn magnification(&self, factors: Vec<f64>) -> f64 {
        self.triangle
            .tr_solve_upper_triangular(&DVector::from_vec(factors))
            .map_or(f64::INFINITY, |weights| weights.norm())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn adjust(skipped: &[usize]) -> Adjustment {
        let mut random = fastrand::Rng::with_seed(3);
        let mut equations = Equations::new(5, 3);
        for row in 0..36 {
            let (factors, known) = ([(); 5].map(|()| random.f64()), random.f64());
            if !skipped.contains(&(row / 3)) {
                equations.push(factors, known);
            }
        }
        equations.solve().unwrap()
    }

    #[test]
    fn removing_points_equals_fitting_without_them() {
        let (mut updated, fresh) = (adjust(&[]), adjust(&[10, 11]));
        updated.remove(11);
        updated.remove(10);
        for point in 0..10 {
            assert!((updated.residual(point, 3) - fresh.residual(point, 3)).norm() < 1e-12);
            assert!((updated.left_out(point, 3).unwrap().gain - fresh.left_out(point, 3).unwrap().gain).abs() < 1e-12);
        }
    }

    #[test]
    fn the_gain_is_the_fall_in_the_sum_of_squares() {
        let (all, without) = (adjust(&[]), adjust(&[4]));
        let fall = all.residuals.norm_squared() - without.residuals.norm_squared();
        assert!((all.left_out(4, 3).unwrap().gain - fall).abs() < 1e-12);
    }
}
