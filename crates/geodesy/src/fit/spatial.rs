//! Least squares for the seven-parameter models. Equations run east, north and up at each point.

use std::array::from_fn;

use datumsync_error::{Error, Result};

use super::adjustment::Equations;
use super::layout::{self, centroid};
use super::survey::{OnEarth, Survey};
use super::{Candidate, Solved};
use crate::crs::wrapped;
use crate::model::ellipsoidal::Form;
use crate::model::helmert::{Helmert, cross, dot};
use crate::model::{Model, ModelName};

pub(super) fn solve(survey: &Survey, candidate: Candidate, used: &[usize]) -> Result<Solved> {
    let earth = survey.on_earth(candidate.name)?;
    match candidate.name {
        ModelName::Ellipsoidal7 => ellipsoidal(earth, used, false),
        ModelName::Ellipsoidal7In3d => ellipsoidal(earth, used, true),
        name => helmert(earth, used, name == ModelName::MolodenskyBadekas),
    }
}

/// The unit vectors east, north and up at a longitude and latitude.
pub(super) fn local_axes([longitude, latitude, _]: [f64; 3]) -> [[f64; 3]; 3] {
    let ((sin_l, cos_l), (sin_b, cos_b)) = (longitude.sin_cos(), latitude.sin_cos());
    [[-sin_l, cos_l, 0.0], [-sin_b * cos_l, -sin_b * sin_l, cos_b], [cos_b * cos_l, cos_b * sin_l, sin_b]]
}

/// About the centroid, where the model is exactly linear in the shifts, the scale, and the rotations times the scale.
fn helmert(earth: &OnEarth, used: &[usize], keeps_pivot: bool) -> Result<Solved> {
    let sources: Vec<[f64; 3]> =
        used.iter().map(|&index| earth.source.ellipsoid.geocentric(earth.from[index])).collect();
    let pivot = centroid(&sources);
    let mut equations = Equations::new(7, 3);
    for (source, &index) in sources.iter().zip(used) {
        let target = earth.target.ellipsoid.geocentric(earth.to[index]);
        let arm = from_fn(|axis| source[axis] - pivot[axis]);
        for direction in local_axes(earth.to[index]) {
            let factors = direction.into_iter().chain(cross(direction, arm)).chain([dot(direction, arm)]);
            equations.push(factors, dot(direction, from_fn(|axis| target[axis] - source[axis])));
        }
    }
    let adjustment = equations.solve().ok_or_else(layout::on_one_line)?;
    let mut helmert = parameters(&adjustment.solution);
    helmert.rotation = helmert.rotation.map(|scaled| scaled / (1.0 + helmert.scale));
    helmert.pivot = pivot;
    if !keeps_pivot {
        (helmert.shift, helmert.pivot) = (helmert.forward([0.0; 3]), [0.0; 3]);
    }
    Ok(Solved { model: Model::Helmert(helmert), adjustment })
}

fn ellipsoidal(earth: &OnEarth, used: &[usize], is_3d: bool) -> Result<Solved> {
    let form = Form { from: earth.source.ellipsoid, to: earth.target.ellipsoid, is_3d };
    let per_point = if is_3d { 3 } else { 2 };
    let mut equations = Equations::new(7, per_point);
    for (from, to) in used.iter().map(|&index| (earth.from[index], earth.to[index])) {
        let (normal, meridian) = form.to.radii(to[1]);
        let metres = [normal * to[1].cos(), meridian, 1.0];
        let change = [wrapped(to[0] - from[0]), to[1] - from[1], to[2] - from[2]];
        for (axis, [factors @ .., constant]) in form.factors(from).into_iter().enumerate().take(per_point) {
            equations.push(factors.map(|factor| factor * metres[axis]), (change[axis] - constant) * metres[axis]);
        }
    }
    let adjustment = equations.solve().ok_or_else(|| {
        Error::parameters("the control points lie too close together to tell the seven parameters apart")
            .with_cure("use bursa-wolf or similarity: this model is for a province or more")
    })?;
    Ok(Solved { model: Model::Helmert(parameters(&adjustment.solution)), adjustment })
}

fn parameters(solution: &[f64]) -> Helmert {
    let (shift, rotation) = (from_fn(|axis| solution[axis]), from_fn(|axis| solution[3 + axis]));
    Helmert { shift, rotation, scale: solution[6], pivot: [0.0; 3] }
}
