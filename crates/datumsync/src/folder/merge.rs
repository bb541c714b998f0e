//! The files' results as one.

use std::collections::HashMap;
use std::time::Instant;

use datumsync_engine::{Check, FileReport, FileResult, RejectedRow, Report, TableReport, Verification};

use super::session::Done;

pub fn mark_rejected(file: &mut FileReport, rows: u64) {
    if rows > 0 {
        let reason = if rows == 1 { "1 row is rejected".to_owned() } else { format!("{rows} rows are rejected") };
        (file.result, file.reason) = (FileResult::Incomplete, Some(reason));
    }
}

pub fn place_rejects(path: &str, rows: Vec<RejectedRow>) -> Vec<RejectedRow> {
    rows.into_iter().map(|row| RejectedRow { table: format!("{path}: {}", row.table), ..row }).collect()
}

pub fn is_same_table(one: &TableReport, other: &TableReport) -> bool {
    one.target == other.target
}

/// Tables of different files may share a name, so a target is named by its file.
fn place_table<T>(done: &Done<T>, table: &mut String) {
    *table = format!("{}: {table}", done.output.as_deref().unwrap_or(done.file.path.as_ref()).display());
}

/// A line that several files share is given once, and any other with its file's name.
#[derive(Default)]
struct Remarks {
    lines: Vec<(String, Option<String>)>,
    places: HashMap<String, usize>,
}

impl Remarks {
    fn add(&mut self, path: &str, lines: Vec<String>) {
        for line in lines {
            let place = *self.places.entry(line.clone()).or_insert(self.lines.len());
            match self.lines.get_mut(place) {
                Some((_, file)) => *file = None,
                None => self.lines.push((line, Some(path.to_owned()))),
            }
        }
    }

    fn plain(self) -> Vec<String> {
        self.lines.into_iter().map(|(line, _)| line).collect()
    }

    fn placed(self) -> Vec<String> {
        let place = |(line, file): (String, Option<String>)| match file {
            Some(file) if !line.contains(&file) => format!("{file}: {line}"),
            _ => line,
        };
        self.lines.into_iter().map(place).collect()
    }
}

pub fn reports(all: Vec<Done<Report>>, started: Instant) -> Report {
    let (mut whole, mut transformations, mut notes) = (Report::default(), Remarks::default(), Remarks::default());
    for mut done in all {
        if let Some(mut report) = done.value.take() {
            mark_rejected(&mut done.file, report.rejects.len() as u64);
            report.tables.iter_mut().for_each(|table| place_table(&done, &mut table.target));
            whole.tables.extend(report.tables);
            whole.rejects.extend(place_rejects(&done.file.path, report.rejects));
            transformations.add(&done.file.path, report.transformations);
            notes.add(&done.file.path, report.notes);
        }
        whole.files.push(done.file);
    }
    Report {
        transformations: transformations.plain(),
        notes: notes.placed(),
        seconds: started.elapsed().as_secs_f64(),
        ..whole
    }
}

pub fn checks(all: Vec<Done<Check>>) -> Check {
    let (mut whole, mut transformations, mut notes) = (Check::default(), Remarks::default(), Remarks::default());
    for mut done in all {
        if let Some(mut check) = done.value.take() {
            mark_rejected(&mut done.file, check.tables.iter().map(|table| table.rejected).sum());
            check.tables.iter_mut().for_each(|table| place_table(&done, &mut table.target));
            whole.tables.extend(check.tables);
            transformations.add(&done.file.path, check.transformations);
            notes.add(&done.file.path, check.notes);
        }
        whole.files.push(done.file);
    }
    Check { transformations: transformations.plain(), notes: notes.placed(), ..whole }
}

pub fn verifications(all: Vec<Done<Verification>>, repaired: bool, started: Instant) -> Verification {
    let mut whole = Verification { repaired, ..Verification::default() };
    for mut done in all {
        for mut table in done.value.take().into_iter().flat_map(|verification| verification.tables) {
            place_table(&done, &mut table.target);
            whole.tables.push(table);
        }
        if done.file.result == FileResult::Copied && !repaired {
            let reason = Some("its copy is missing or differs".to_owned());
            done.file = FileReport { result: FileResult::Failed, reason, ..done.file };
        }
        whole.files.extend(Some(done.file).filter(|file| !file.is_done()));
    }
    Verification { seconds: started.elapsed().as_secs_f64(), ..whole }
}
