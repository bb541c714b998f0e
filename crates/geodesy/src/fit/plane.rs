//! Least squares for the plane models, on coordinates taken from their centroids.

use datumsync_error::{Error, Result};

use super::adjustment::{Adjustment, Equations};
use super::layout::{self, centroid};
use super::survey::Survey;
use super::{Candidate, Solved};
use crate::area::Area;
use crate::hull::Hull;
use crate::model::affine::Affine;
use crate::model::polynomial::{Polynomial, powers};
use crate::model::{Model, ModelName};

/// A polynomial is refused if, somewhere among its points, it magnifies their errors more than this.
const LARGEST_MAGNIFICATION: f64 = 100.0;

pub(super) fn solve(survey: &Survey, candidate: Candidate, used: &[usize]) -> Result<Solved> {
    let sources: Vec<[f64; 2]> = used.iter().map(|&index| survey.points[index].from).map(|[e, n, _]| [e, n]).collect();
    let targets: Vec<[f64; 2]> = used.iter().map(|&index| survey.points[index].to).map(|[e, n, _]| [e, n]).collect();
    let (origin, middle) = (centroid(&sources), centroid(&targets));
    let unit = sources.iter().flat_map(|at| [at[0] - origin[0], at[1] - origin[1]]).fold(0.0, |a, b| b.abs().max(a));
    let degree = candidate.degree.unwrap_or(1);
    let factors = |at: [f64; 2], axis: usize| -> Vec<f64> {
        let (u, v) = ((at[0] - origin[0]) / unit, (at[1] - origin[1]) / unit);
        if candidate.name == ModelName::Similarity {
            return if axis == 0 { vec![1.0, 0.0, u, v] } else { vec![0.0, 1.0, v, -u] };
        }
        let terms = powers(degree).map(|(i, j)| u.powi(i as i32) * v.powi(j as i32));
        terms.flat_map(|term| if axis == 0 { [term, 0.0] } else { [0.0, term] }).collect()
    };

    let metres = survey.metres_per_target_unit();
    let mut equations = Equations::new(candidate.unknowns(), 2);
    for (&source, target) in sources.iter().zip(&targets) {
        (0..2).for_each(|axis| equations.push(factors(source, axis), (target[axis] - middle[axis]) * metres));
    }
    let adjustment = equations.solve().ok_or_else(|| on_one_curve(degree))?;

    let pair = |values: &[f64]| [values[0] / metres, values[1] / metres];
    let mut terms: Vec<[f64; 2]> = adjustment.solution.chunks(2).map(pair).collect();
    terms[0] = [terms[0][0] + middle[0], terms[0][1] + middle[1]];
    if candidate.name == ModelName::Similarity {
        let [cos, sin] = terms[1];
        terms = vec![terms[0], [cos, -sin], [sin, cos]];
    }
    let model = if degree == 1 {
        let row = |axis: usize| {
            let (per_east, per_north) = (terms[1][axis] / unit, terms[2][axis] / unit);
            [terms[0][axis] - (per_east * origin[0] + per_north * origin[1]), per_east, per_north]
        };
        Model::Affine(Affine([row(0), row(1)].into()))
    } else {
        let hull = Hull::around(sources.iter().copied()).ok_or_else(layout::on_one_line)?;
        check_between_points(&adjustment, &hull, |at| factors(at, 0), degree)?;
        Model::Polynomial(Polynomial {
            degree,
            origin: origin.into(),
            unit,
            coefficients: terms.into(),
            hull: Some(hull),
        })
    };
    Ok(Solved { model, adjustment })
}

/// Points near one curve of the polynomial's degree pin it down on that curve and nowhere else.
fn check_between_points(
    adjustment: &Adjustment,
    hull: &Hull,
    factors: impl Fn([f64; 2]) -> Vec<f64>,
    degree: usize,
) -> Result<()> {
    let places = Area::around(hull.corners().iter().copied()).into_iter().flat_map(|area| area.samples(16));
    let mut inside = places.filter(|&place| hull.holds(place));
    match inside.any(|place| adjustment.magnification(factors(place)) > LARGEST_MAGNIFICATION) {
        true => Err(on_one_curve(degree)),
        false => Ok(()),
    }
}

fn on_one_curve(degree: usize) -> Error {
    if degree == 1 {
        return layout::on_one_line();
    }
    Error::parameters(format!(
        "the control points lie on or near one curve of degree {degree}, such as a ring or a few roads, \
         and leave the polynomial free between them"
    ))
    .with_cure("add points in the gaps, or choose a lower degree")
}
