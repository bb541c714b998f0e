//! Fitting a model to control points.

mod adjustment;
mod blunders;
mod layout;
mod outcome;
mod plane;
mod points;
mod ranking;
mod spatial;
mod survey;

use std::fmt;

use datumsync_error::{Error, Result};

pub use blunders::Rejection;
pub use outcome::{Accuracy, Fit, Remark, Residual, Role};
pub use points::{ControlPoint, ControlPoints};
pub use ranking::Rank;

use crate::crs::Crs;
use crate::document::{Body, Observations};
use crate::model::polynomial::{DEGREES, powers};
use crate::model::{Model, ModelName};
use crate::request::{Request, Tolerance};
use adjustment::Adjustment;
use survey::Survey;

/// A model that can be fitted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Candidate {
    pub name: ModelName,
    /// Of a polynomial.
    pub degree: Option<usize>,
}

const AUTO: &str = "auto";

impl Candidate {
    /// What the document or else the request asks for. `None` is `auto`.
    fn wanted(observations: &Observations, request: &Request) -> Result<Option<Candidate>> {
        let asked = request.model.as_deref();
        let name =
            match (observations.model, asked.filter(|&name| name != AUTO).map(ModelName::parse_setting).transpose()?) {
                (Some(stated), Some(asked)) if stated != asked => {
                    return Err(Error::parameters(format!("the control points are for {stated}, not for {asked}"))
                        .with_cure("remove the `model` setting: the document names its own"));
                }
                _ if asked == Some(AUTO) => return Ok(None),
                (stated, asked) => stated.or(asked).ok_or_else(|| {
                    Error::usage("control points need a model").with_cure(
                    "name it with `--model`, or `model` under [transform]; `datumsync fit --model auto` compares them",
                )
                })?,
            };
        if observations.degree.zip(request.degree).is_some_and(|(stated, asked)| stated != asked) {
            return Err(
                Error::parameters("the document states another degree").with_cure("remove the `degree` setting")
            );
        }
        let degree = observations.degree.or(request.degree);
        match (name, degree) {
            (ModelName::Polynomial, Some(degree)) if DEGREES.contains(&degree) => {}
            (ModelName::Polynomial, _) => {
                return Err(
                    Error::usage("a polynomial needs a degree from 2 to 5").with_cure("give `degree`; start with 2")
                );
            }
            (_, Some(_)) => return Err(Error::usage(format!("{name} has no degree")).with_cure("remove `degree`")),
            (ModelName::Ntv2 | ModelName::Tin | ModelName::SameDatum, _) => {
                return Err(Error::usage(format!("{name} has no parameters to fit"))
                    .with_cure("use similarity, affine, polynomial or a seven-parameter model"));
            }
            _ => {}
        }
        Ok(Some(Candidate { name, degree }))
    }

    pub fn unknowns(self) -> usize {
        match self.name {
            ModelName::Similarity => 4,
            name if name.is_plane() => 2 * powers(self.degree.unwrap_or(1)).count(),
            _ => 7,
        }
    }

    fn equations_per_point(self) -> usize {
        if self.name.is_plane() || self.name == ModelName::Ellipsoidal7 { 2 } else { 3 }
    }
}

impl fmt::Display for Candidate {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.pad(&self.degree.map_or(self.name.to_string(), |degree| format!("{} of degree {degree}", self.name)))
    }
}

struct Solved {
    model: Model,
    adjustment: Adjustment,
}

/// Fits models to one survey. `dropped` is always a list of indices of its points.
struct Fitter<'a> {
    survey: Survey<'a>,
    guarded: bool,
}

impl Fitter<'_> {
    fn used(&self, dropped: &[usize]) -> Vec<usize> {
        let mut is_used: Vec<bool> = self.survey.points.iter().map(|point| !point.is_check).collect();
        dropped.iter().for_each(|&index| is_used[index] = false);
        let mut used: Vec<usize> = (0..is_used.len()).filter(|&index| is_used[index]).collect();
        // So that sorting a table does not move the last digit of the result.
        used.sort_by_key(|&index| &self.survey.points[index].name);
        used
    }

    /// How many components of a residual were measured. Heights of zero, put in to steady a fit, were not.
    fn components(&self, candidate: Candidate) -> usize {
        if self.survey.has_heights { candidate.equations_per_point() } else { 2 }
    }

    fn redundancy(&self, candidate: Candidate, dropped: &[usize]) -> usize {
        let points = self.survey.points.iter().filter(|point| !point.is_check).count() - dropped.len();
        // The heights of zero settle the vertical shift and the two tilts, and leave four unknowns to the positions.
        let is_steadied = self.components(candidate) < candidate.equations_per_point();
        (points * self.components(candidate)).saturating_sub(if is_steadied { 4 } else { candidate.unknowns() })
    }

    fn solve(&self, candidate: Candidate, used: &[usize]) -> Result<Solved> {
        self.survey.admits(candidate.name)?;
        let needed = candidate.unknowns().div_ceil(candidate.equations_per_point());
        if used.len() < needed {
            return Err(Error::parameters(format!(
                "too few control points: {candidate} needs at least {needed}, and has {} apart from check points",
                used.len()
            ))
            .with_cure("add points, or choose a simpler model"));
        }
        if candidate.name != ModelName::Similarity && layout::is_on_one_line(&self.places(candidate, used)[0]) {
            return Err(layout::on_one_line());
        }
        if candidate.name.is_plane() {
            plane::solve(&self.survey, candidate, used)
        } else {
            spatial::solve(&self.survey, candidate, used)
        }
    }

    fn places(&self, candidate: Candidate, used: &[usize]) -> [Vec<[f64; 2]>; 2] {
        self.survey.seen_from_above(candidate.name).map(|side| used.iter().map(|&index| side[index]).collect())
    }

    fn blunders(&self, candidate: Candidate, rule: Rejection) -> Result<Vec<usize>> {
        let used = self.used(&[]);
        let hunt = blunders::Hunt {
            rule,
            points: used.len(),
            components: self.components(candidate),
            redundancy: self.redundancy(candidate, &[]),
            rounding: self.survey.rounding(),
        };
        Ok(hunt.run(&mut self.solve(candidate, &used)?.adjustment).into_iter().map(|position| used[position]).collect())
    }

    /// Solves, and refuses a solution that no pair of real coordinate systems would give.
    fn sound_solution(&self, candidate: Candidate, dropped: &[usize]) -> Result<Solved> {
        let used = self.used(dropped);
        let solved = self.solve(candidate, &used)?;
        let [sources, targets] = self.places(candidate, &used);
        if self.guarded && layout::is_mirrored(&sources, &targets) {
            return Err(Error::parameters(
                "one side of the control points mirrors the other: east and north are swapped on it",
            )
            .with_cure("check the table's columns: a surveyor's X is north"));
        }
        match &solved.model {
            Model::Helmert(helmert) if !helmert.is_plausible() => Err(Error::parameters(
                "the fitted rotation or scale is too large for a change of datum",
            )
            .with_cure(
                "check both CRSs, above all their central meridians; for a small area or a rotated grid use similarity",
            )),
            Model::Affine(affine) if affine.is_flat() => Err(layout::on_one_line()),
            _ => Ok(solved),
        }
    }

    /// The root mean square of the horizontal errors with which each point is predicted from the others.
    fn prediction_error(&self, candidate: Candidate, dropped: &[usize]) -> Result<f64> {
        self.prediction_error_of(&self.sound_solution(candidate, dropped)?, candidate, dropped).ok_or_else(|| {
            Error::parameters(format!("too few control points to test {candidate} by leaving one out"))
                .with_cure("add points")
        })
    }

    fn prediction_error_of(&self, solved: &Solved, candidate: Candidate, dropped: &[usize]) -> Option<f64> {
        let count = self.used(dropped).len();
        let square = |point| {
            let [east, north, _] = solved.adjustment.left_out(point, candidate.equations_per_point())?.error;
            Some(east * east + north * north)
        };
        Some(((0..count).map(square).sum::<Option<f64>>()? / count as f64).sqrt())
    }
}

impl Fit {
    /// Fits the control points of `request.document`. The model `auto` ranks all that suit and fits the simplest
    /// adequate one. A fit beyond its tolerance is still returned: see [`Fit::check`].
    pub fn new(request: &Request, rule: Rejection) -> Result<Fit> {
        let Some(Body::Observations(observations)) = request.document.as_ref().map(|document| &document.0.body) else {
            return Err(Error::parameters("there are no control points to fit")
                .with_cure("give a table of them, or a document with `control_points`"));
        };
        let (from, to) = crate::plan::ends(request)?;
        let (from, to) = if request.inverse { (to, from) } else { (from, to) };
        Fit::of(observations, request, rule, from.as_ref(), to.as_ref())
    }

    /// The fit at the start of a run, where nobody looks at the residuals and so every doubt is a refusal.
    pub(crate) fn for_run(
        observations: &Observations,
        request: &Request,
        from: Option<&Crs>,
        to: Option<&Crs>,
    ) -> Result<Fit> {
        if request.model.as_deref() == Some(AUTO) {
            return Err(Error::usage("a run needs a model by name")
                .with_cure("see which one `datumsync fit --model auto` recommends, and name it"));
        }
        let mut fit = Fit::of(observations, request, Rejection::LeaveOneOut, from, to)?;
        fit.tolerance = observations.tolerance(request).unwrap_or(Tolerance::DEFAULT).metres();
        let allowed = observations.max_dropped.into_iter().chain(request.max_dropped).min().unwrap_or(0);
        let dropped: Vec<&str> = fit.with_role(Role::Dropped).map(|residual| residual.name.as_str()).collect();
        if dropped.len() > allowed {
            return Err(Error::parameters(format!(
                "the fit would drop more control points than `max_dropped` ({allowed}) allows: {}",
                dropped.join(", ")
            ))
            .with_cure("correct or remove them, or raise `max_dropped`; `datumsync fit` shows the residuals"));
        }
        fit.check()?;
        Ok(fit)
    }

    fn of(
        observations: &Observations,
        request: &Request,
        rule: Rejection,
        from: Option<&Crs>,
        to: Option<&Crs>,
    ) -> Result<Fit> {
        let wanted = Candidate::wanted(observations, request)?;
        let guarded = !request.unguarded;
        let fitter = Fitter { survey: Survey::new(&observations.points, from, to, guarded)?, guarded };
        let tolerance = observations.tolerance(request).and_then(Tolerance::metres);
        let (candidate, dropped, ranking) = match wanted {
            Some(candidate) => (candidate, fitter.blunders(candidate, rule)?, Vec::new()),
            None => {
                let choice = ranking::choose(&fitter, rule, tolerance)?;
                (choice.recommended, choice.dropped, choice.ranking)
            }
        };
        let mut fit = Fit::measure(&fitter, candidate, &dropped)?;
        (fit.rule, fit.tolerance, fit.ranking) = (rule, tolerance, ranking);
        Ok(fit)
    }
}
