//! `auto`: every model that suits the points, judged by how well it predicts a point that it has not seen.

use datumsync_error::{Error, Result};

use super::{Candidate, Fitter, Rejection};
use crate::model::ModelName;

/// One model's standing.
#[derive(Clone, Debug)]
pub struct Rank {
    pub candidate: Candidate,
    /// The root mean square of the horizontal leave-one-out errors in metres, or why there is none.
    pub error: Result<f64, String>,
    pub is_recommended: bool,
}

/// From the simplest to the most flexible. The other seven-parameter forms would only repeat bursa-wolf.
fn candidates() -> impl Iterator<Item = Candidate> {
    use ModelName::*;
    let plain = [Similarity, Affine, BursaWolf, Ellipsoidal7].map(|name| Candidate { name, degree: None });
    plain
        .into_iter()
        .chain(crate::model::polynomial::DEGREES.map(|degree| Candidate { name: Polynomial, degree: Some(degree) }))
}

pub(super) struct Choice {
    pub recommended: Candidate,
    pub dropped: Vec<usize>,
    /// Best first.
    pub ranking: Vec<Rank>,
}

pub(super) fn choose(fitter: &Fitter, rule: Rejection, tolerance: Option<f64>) -> Result<Choice> {
    let (suited, unsuited): (Vec<_>, Vec<_>) =
        candidates().partition(|candidate| fitter.survey.admits(candidate.name).is_ok());
    if let ([], [simplest, ..]) = (suited.as_slice(), unsuited.as_slice()) {
        fitter.survey.admits(simplest.name)?;
    }
    let trial = |&candidate: &Candidate| {
        let dropped = fitter.blunders(candidate, rule)?;
        Ok((fitter.prediction_error(candidate, &dropped)?, dropped))
    };
    let trials: Vec<Result<(f64, Vec<usize>)>> = suited.iter().map(trial).collect();
    // All are ranked on the same points. The best model names the blunders, since a poor one takes distortion for them.
    let Some((_, dropped)) = trials.iter().flatten().min_by(|a, b| a.0.total_cmp(&b.0)).cloned() else {
        return Err(trials
            .into_iter()
            .find_map(Result::err)
            .unwrap_or_else(|| Error::parameters("no model suits the points")));
    };
    let rank = |(&candidate, trial): (&Candidate, Result<(f64, Vec<usize>)>)| {
        let error = match trial {
            Ok((error, own)) if own == dropped => Ok(error),
            _ => fitter.prediction_error(candidate, &dropped).map_err(|error| error.message()),
        };
        Rank { candidate, error, is_recommended: false }
    };
    let mut ranking: Vec<Rank> = suited.iter().zip(trials).map(rank).collect();

    let error = |rank: &Rank| *rank.error.as_ref().unwrap_or(&f64::INFINITY);
    // A lead within the scatter of the estimate itself, or within rounding, does not pay for more parameters.
    let as_good = |rank: &Rank| {
        let redundancy = fitter.redundancy(rank.candidate, &dropped).max(1) as f64;
        error(rank) * (1.0 + (1.5 / redundancy.sqrt()).max(0.1)) + 1e-4
    };
    let best = ranking.iter().map(as_good).fold(f64::INFINITY, f64::min);
    let adequate = tolerance.filter(|&limit| ranking.iter().any(|rank| error(rank) <= limit)).unwrap_or(best);
    let simplest = ranking.iter().position(|rank| error(rank) <= adequate).unwrap_or_default();
    ranking[simplest].is_recommended = true;
    let recommended = ranking[simplest].candidate;
    ranking.sort_by(|a, b| error(a).total_cmp(&error(b)));
    Ok(Choice { recommended, dropped, ranking })
}
