//! The `fit` command.

use std::path::PathBuf;

use clap::Args;
use console::style;
use datumsync::{Accuracy, Convention, Fit, FitOptions, Fitted, Language, Rejection, ReportOptions, Result, Role};

use crate::args::{TransformFlags, choice};
use crate::grid::grid;
use crate::output::Output;

/// The most residuals to print in full.
const MOST_ROWS: usize = 60;

#[derive(Args)]
pub struct FitFlags {
    /// A table of control points: CSV, Excel or a JSON document [default: the parameters of --config]
    points: Option<PathBuf>,
    /// The signs of the rotations: coordinate-frame (the default) or position-vector
    #[arg(long, value_parser = convention)]
    convention: Option<Convention>,
    /// Drop no point as a blunder
    #[arg(long)]
    keep_all: bool,
    /// Drop points whose residual exceeds 3 Mp, instead of testing each against a fit without it
    #[arg(long, conflicts_with = "keep_all")]
    three_sigma: bool,
    /// Write a printable report
    #[arg(long, value_name = "FILE.html")]
    report: Option<PathBuf>,
    /// The report's language: en or zh
    #[arg(long, alias = "lang", value_parser = choice::<Language>, default_value = "en", requires = "report")]
    language: Language,
    /// Put the parameters in the report
    #[arg(long, requires = "report")]
    with_parameters: bool,
    /// Put the points' coordinates in the report
    #[arg(long, requires = "report")]
    with_coordinates: bool,
    #[command(flatten)]
    transform: TransformFlags,
}

fn convention(text: &str) -> Result<Convention, &'static str> {
    Convention::parse(text).ok_or("expected coordinate-frame or position-vector")
}

pub fn run(flags: FitFlags, output: &Output) -> Result<()> {
    let FitFlags { points, convention, language, with_parameters, with_coordinates, .. } = flags;
    let rejection = match (flags.keep_all, flags.three_sigma) {
        (true, _) => Rejection::KeepAll,
        (_, true) => Rejection::ThreeSigma,
        _ => Rejection::LeaveOneOut,
    };
    let report = flags.report.map(|path| ReportOptions { path, language, with_parameters, with_coordinates });
    let fitted = datumsync::fit(&flags.transform.settings()?, &FitOptions { points, rejection, convention, report })?;
    // A refused fit shows its residuals, but leaves no document for a script to carry on with.
    fitted.fit.check().inspect_err(|_| output.narrate(&findings(&fitted.fit)))?;
    output.result(&fitted.document, |_| findings(&fitted.fit) + &parameters(&fitted))
}

fn metres(value: f64) -> String {
    format!("{:.4}", (value * 1e4).round() / 1e4 + 0.0)
}

fn findings(fit: &Fit) -> String {
    let mut parts = vec![ranking(fit), format!("{}\n", style(fit.summary()).bold()), residuals(fit), accuracy(fit)];
    parts.push(fit.remarks.iter().map(|remark| format!("note: {remark}\n")).collect());
    parts.retain(|part| !part.is_empty());
    parts.join("\n")
}

fn ranking(fit: &Fit) -> String {
    if fit.ranking.is_empty() {
        return String::new();
    }
    let rows = fit.ranking.iter().map(|rank| {
        let remark =
            if rank.is_recommended { "recommended".to_owned() } else { rank.error.clone().err().unwrap_or_default() };
        [rank.candidate.to_string(), rank.error.clone().map_or("-".to_owned(), metres), remark]
    });
    grid(["model", "leave-one-out error (m)", ""], rows)
}

fn residuals(fit: &Fit) -> String {
    let mut shown: Vec<_> = fit.residuals.iter().collect();
    if shown.len() > MOST_ROWS {
        shown.sort_by(|a, b| b.length().total_cmp(&a.length()));
        shown.truncate(MOST_ROWS);
    }
    let rows = shown.iter().map(|residual| {
        let role = if residual.role == Role::Used { "" } else { residual.role.name() };
        let [x, y, length] = [residual.x, residual.y, residual.length()].map(metres);
        [residual.name.clone(), x, y, residual.z.map(metres).unwrap_or_default(), length, role.to_owned()]
    });
    let [x, y, z] = if fit.is_geocentric { ["x", "y", "z"] } else { ["north", "east", "height"] };
    let z = if shown.iter().any(|residual| residual.z.is_some()) { z } else { "" };
    let which = if shown.len() < fit.residuals.len() {
        format!("The {MOST_ROWS} largest residuals")
    } else {
        "Residuals".into()
    };
    format!("{which} in metres, converted minus known:\n{}", grid(["point", x, y, z, "length", ""], rows))
}

fn accuracy(fit: &Fit) -> String {
    let line = |(label, accuracy): (&str, Option<Accuracy>)| {
        let Accuracy { points, mx, my, mz, mp, largest } = accuracy?;
        let mz = mz.map(|mz| format!("  Mz {mz:.4}")).unwrap_or_default();
        Some(format!("{points} {label}: Mx {mx:.4}  My {my:.4}{mz}  Mp {mp:.4}  largest {largest:.4}\n"))
    };
    let mut text: String =
        [("used", fit.accuracy), ("to check", fit.check_accuracy)].into_iter().filter_map(line).collect();
    if let Some(sigma0) = fit.sigma0 {
        let unseen = fit.leave_one_out.map(|error| format!("  leave-one-out error {error:.4}")).unwrap_or_default();
        text += &format!("sigma0 {sigma0:.4}  redundancy {}{unseen}\n", fit.redundancy);
    }
    let dropped = fit.with_role(Role::Dropped).count();
    if dropped > 0 {
        text += &format!("{dropped} dropped; a model that does not suit the points can look like a blunder too\n");
    }
    text
}

fn parameters(fitted: &Fitted) -> String {
    let Some(parameters) = fitted.document["parameters"].as_object() else { return String::new() };
    let convention = fitted.document["convention"].as_str().map(|name| format!("  convention       {name}\n"));
    let values =
        parameters.iter().filter(|(name, _)| *name != "hull").map(|(name, value)| format!("  {name:16} {value}\n"));
    format!(
        "\nParameters (--json prints them as a document for --parameters):\n{}",
        convention.into_iter().chain(values).collect::<String>()
    )
}
