//! Runs the cases in `expectations/*.txt`.
//!
//! A blank line ends a case. Settings (`from`, `to`, `document`, `model`, `operation`, `heights`, `extent`, `guards`,
//! `within`) come first, and then any of:
//!
//! - `SOURCE -> TARGET`: holds within `within` metres, on the fast and the exact path, forward and back.
//! - `SOURCE fault WORDS`: the point is refused for a reason that holds these words.
//! - `refused WORDS`: the transformation itself is refused.

use datumsync_geodesy::{Angles, Crs, Document, Heights, PointFault, Request, Transformation};

#[test]
fn gigs() {
    run(include_str!("expectations/gigs.txt"));
}

#[test]
fn models() {
    run(include_str!("expectations/models.txt"));
}

#[test]
fn guards() {
    run(include_str!("expectations/guards.txt"));
}

#[cfg(test)]
fn run(file: &str) {
    let (mut request, mut within, mut checked, mut failures) = (Request::default(), f64::NAN, 0, Vec::new());
    for (number, line) in file.lines().enumerate() {
        match line.split_once(' ').unwrap_or((line, "")) {
            ("#", _) => {}
            ("", _) => (request, within) = (Request::default(), f64::NAN),
            ("from", text) => request.from = Some(Crs::parse(text).unwrap()),
            ("to", text) => request.to = Some(Crs::parse(text).unwrap()),
            ("document", text) => request.document = Some(Document::parse(text.as_bytes()).unwrap()),
            ("model", text) => request.model = Some(text.into()),
            ("operation", text) => request.operation = Some(text.into()),
            ("heights", "keep") => request.heights = Some(Heights::Keep),
            ("heights", "transform") => request.heights = Some(Heights::Transform),
            ("extent", text) => request.extent = Some(numbers(text).try_into().unwrap()),
            ("guards", "off") => request.unguarded = true,
            ("within", text) => within = text.parse().unwrap(),
            _ => {
                checked += 1;
                failures.extend(
                    check(&request, within, line).err().map(|why| format!("line {}: {line}: {why}", number + 1)),
                );
            }
        }
    }
    assert!(checked > 0 && failures.is_empty(), "{}", failures.join("\n"));
}

fn numbers(text: &str) -> Vec<f64> {
    text.split_whitespace()
        .map(|word| word.parse().ok().or_else(|| Angles::Degrees.read(word)).expect("a number"))
        .collect()
}

fn check(request: &Request, within: f64, line: &str) -> Result<(), String> {
    let built = Transformation::new(request).map_err(|error| error.to_string());
    if let Some(words) = line.strip_prefix("refused ") {
        return if built.as_ref().is_err_and(|error| error.contains(words)) {
            Ok(())
        } else {
            Err(format!("{built:?}"))
        };
    }
    let forward = built?;
    if let Some((source, words)) = line.split_once(" fault ") {
        let results = both_paths(&forward, &numbers(source));
        let as_expected = results.iter().all(|result| result.as_ref().is_err_and(|fault| fault.reason.contains(words)));
        return if as_expected { Ok(()) } else { Err(format!("{results:?}")) };
    }
    let (source, target) = line.split_once(" -> ").ok_or("not a known kind of line")?;
    let (from, to, inverse) = (request.to.clone(), request.from.clone(), request.document.is_some());
    let back = Transformation::new(&Request { from, to, inverse, extent: None, ..request.clone() })
        .map_err(|error| error.to_string())?;
    // PROJ's own inverses ignore the change of height, which costs them millimetres.
    let within_back = if request.operation.is_some() { within.max(0.01) } else { within * 1.01 };
    lands(&forward, &numbers(source), &numbers(target), within)?;
    lands(&back, &numbers(target), &numbers(source), within_back).map_err(|why| format!("back: {why}"))
}

fn both_paths(transformation: &Transformation, point: &[f64]) -> [Result<Vec<f64>, PointFault>; 2] {
    [Transformation::apply, Transformation::apply_exact].map(|apply| {
        let mut point = point.to_vec();
        let (east, rest) = point.split_at_mut(1);
        let (north, height) = rest.split_at_mut(1);
        apply(transformation, east, north, Some(height).filter(|height| !height.is_empty()))
            .pop()
            .map_or(Ok(point), Err)
    })
}

fn lands(transformation: &Transformation, point: &[f64], expected: &[f64], within: f64) -> Result<(), String> {
    let crs = transformation.target_crs();
    for found in both_paths(transformation, point) {
        let found = found.map_err(|fault| fault.reason)?;
        let mut gaps: Vec<f64> = found.iter().zip(expected).map(|(found, expected)| found - expected).collect();
        if crs.is_some_and(Crs::is_geographic) {
            gaps[0] = (gaps[0] - 360.0 * (gaps[0] / 360.0).round()) * expected[1].to_radians().cos();
        }
        gaps[..2].iter_mut().for_each(|gap| *gap *= crs.map_or(1.0, Crs::metres_per_unit));
        if !gaps.iter().all(|gap| gap.abs() <= within) {
            return Err(format!("found {found:?}, off by {gaps:?} m"));
        }
    }
    Ok(())
}
