//! Each result in words.

use console::style;
use datumsync::{ChangeEntry, Check, Deployment, FormatInfo, Op, RejectedRow, Report, Status, Verification};
use indicatif::{HumanBytes, HumanCount};
use jiff::Timestamp;
use serde_json::{Map, Value};

use crate::grid::{grid, printable};

const REJECTS_SHOWN: usize = 5;

fn count(number: u64) -> String {
    HumanCount(number).to_string()
}

fn count_if_known(number: Option<u64>) -> String {
    number.map_or("-".to_owned(), count)
}

fn so_many(number: u64, noun: &str) -> String {
    format!("{} {noun}{}", count(number), if number == 1 { "" } else { "s" })
}

fn local_time(time: Option<Timestamp>) -> String {
    let local = |time: Timestamp| time.to_zoned_datetime(jiff::tz::TimeZone::system()).strftime("%F %T").to_string();
    time.map_or("-".to_owned(), local)
}

fn key(columns: &Map<String, Value>) -> String {
    columns.iter().map(|(name, value)| format!("{name} {value}")).collect::<Vec<_>>().join(", ")
}

fn table_name(name: &str, target: &str) -> String {
    if name == target { name.to_owned() } else { format!("{name} -> {target}") }
}

fn labelled(label: &str, lines: &[String]) -> String {
    lines.iter().map(|line| format!("{label}: {}\n", printable(line))).collect()
}

pub fn heading(number: usize, text: &str, command: Option<&str>) -> String {
    let gap = if number == 1 { "" } else { "\n" };
    let command = command.map(|command| format!("{}\n", style(format!("$ {command}")).cyan())).unwrap_or_default();
    format!("{gap}{}\n{command}", style(format!("{number}. {text}")).bold())
}

fn rejected(row: &RejectedRow) -> String {
    let key = key(&row.key);
    let parts = [&row.table, &key, &row.reason].into_iter().filter(|part| !part.is_empty());
    labelled("rejected", &[parts.cloned().collect::<Vec<_>>().join(": ")])
}

pub fn report(report: &Report) -> String {
    let mut text = labelled("transformation", &report.transformations) + &labelled("note", &report.notes);
    let rejects = report.rejects.iter().take(REJECTS_SHOWN).map(rejected).collect::<String>();
    if !report.files.is_empty() {
        let rows = (!report.tables.is_empty()).then(|| format!("; {}", so_many(report.changed_rows(), "row")));
        let ending = format!("{} in {:.2} s.", rows.unwrap_or_default(), report.seconds);
        return text + &rejects + &crate::folder::summary(&report.files, &ending);
    }
    let busy = report
        .tables
        .iter()
        .filter(|table| table.copied || table.inserted + table.updated + table.deleted + table.rejected > 0);
    let rows: Vec<_> = busy
        .map(|table| {
            let name = table_name(&table.name, &table.target);
            [name, count(table.inserted), count(table.updated), count(table.deleted), count(table.rejected)]
        })
        .collect();
    if rows.is_empty() {
        return text + "Up to date.\n";
    }
    text += &grid(["table", "inserted", "updated", "deleted", "rejected"], rows);
    text += &rejects;
    let verb = if report.tables.iter().all(|table| table.copied && table.updated + table.deleted == 0) {
        "Copied"
    } else {
        "Changed"
    };
    text += &format!("{verb} {} in {:.2} s.", so_many(report.changed_rows(), "row"), report.seconds);
    if !report.rejects.is_empty() {
        text += &format!(" The target is incomplete: {} rejected.", so_many(report.rejects.len() as u64, "row"));
    }
    text + "\n"
}

/// One line of a watch's log.
pub fn window(report: &Report) -> String {
    let tables = report.tables.iter().filter_map(|table| {
        let counts = [table.inserted, table.updated, table.deleted, table.rejected].into_iter();
        let counts = counts.zip(["inserted", "updated", "deleted", "rejected"]).filter(|(number, _)| *number > 0);
        let counts: Vec<String> = counts.map(|(number, what)| format!("{} {what}", count(number))).collect();
        (!counts.is_empty()).then(|| format!("{}: {}", printable(&table.name), counts.join(", ")))
    });
    let tables = tables.collect::<Vec<_>>().join("; ");
    let notes = labelled("note", &report.notes);
    format!("{notes}{}  {tables} ({:.0} ms)", local_time(Some(Timestamp::now())), report.seconds * 1e3)
}

pub fn check(check: &Check) -> String {
    let rows = check.tables.iter().map(|table| {
        let key = if table.key.is_empty() { "(none)".to_owned() } else { table.key.join(", ") };
        let (name, rows) = (table_name(&table.name, &table.target), count_if_known(table.rows));
        [name, rows, count(table.rejected), key, table.capture.to_string(), table.action.to_owned()]
    });
    labelled("transformation", &check.transformations)
        + &labelled("note", &check.notes)
        + &check
            .tables
            .iter()
            .filter(|table| table.is_shaped || check.tables.len() == 1)
            .map(preview)
            .collect::<String>()
        + &match check.files.as_slice() {
            [] => grid(["table", "rows", "rejected", "key", "capture", "next run"], rows) + "Every row was read. ",
            files => crate::folder::summary(files, ".") + "That is what a run would do. ",
        }
        + "Nothing was written.\n"
}

fn preview(table: &datumsync::TableCheck) -> String {
    const WIDEST: usize = 44;
    let datumsync::Preview { columns, types, rows } = &table.preview;
    let cell = |value: &serde_json::Value| {
        let text = value.as_str().map_or_else(|| value.to_string().replace("null", "NULL"), str::to_owned);
        console::truncate_str(&text, WIDEST, "…").into_owned()
    };
    let rows = [types.clone()].into_iter().chain(rows.iter().map(|row| row.iter().map(cell).collect()));
    format!("{} would start:\n{}\n", printable(&table.target), crate::grid::grid_of(columns, rows))
}

pub fn formats(formats: &[FormatInfo]) -> String {
    let mark = |can: bool| if can { "yes" } else { "no" }.to_owned();
    let rows = formats.iter().map(|format| {
        let extensions: Vec<String> = format.extensions.iter().map(|extension| format!(".{extension}")).collect();
        [format.name.to_owned(), format.title.to_owned(), extensions.join(" "), mark(format.reads), mark(format.writes)]
    });
    grid(["name", "format", "extensions", "read", "write"], rows)
        + "Any other vector format that GDAL knows can be read.\n"
}

pub fn deployment(deployment: &Deployment) -> String {
    const MOST_NAMED: usize = 20;
    if deployment.tables.is_empty() {
        return "This pipeline needs nothing in the source.\n".to_owned();
    }
    let tables = match deployment.tables.len() {
        ..=MOST_NAMED => printable(&deployment.tables.join(", ")),
        many => format!("{many} tables"),
    };
    format!("{:?} is subscribed to the changes of {tables}.\n", deployment.subscriber)
}

pub fn changes(changes: &[ChangeEntry]) -> String {
    if changes.is_empty() {
        return "No pending changes.\n".to_owned();
    }
    let rows = changes.iter().map(|change| {
        let op = match change.op {
            Op::Insert => "I",
            Op::Update => "U",
            Op::Delete => "D",
        };
        [local_time(change.time), change.table.clone(), key(&change.key), op.to_owned()]
    });
    grid(["time", "table", "key", "op"], rows)
}

pub fn status(status: &Status) -> String {
    let last_run = status.last_run.as_ref().map_or("never".to_owned(), |run| {
        let [inserted, updated, deleted] = [run.inserted, run.updated, run.deleted].map(count);
        format!("{}: {inserted} inserted, {updated} updated, {deleted} deleted", local_time(Some(run.time)))
    });
    let lag = status.lag_seconds.map_or("unknown".to_owned(), |seconds| format!("{seconds:.0} s"));
    let mut text = format!("pipeline: {} (capture by {})\n", status.name, status.capture);
    text += &format!("last run with changes: {last_run}\nlag: {lag}\n");
    let tables = status.tables.iter().map(|table| {
        let name = table_name(&table.name, &table.target);
        [name, count_if_known(table.rows), count_if_known(table.pending), count(table.rejected)]
    });
    text += &grid(["table", "rows", "pending", "rejected"], tables);
    if !status.source.subscribers.is_empty() {
        let subscribers = status.source.subscribers.iter().map(|each| {
            let (acknowledged, oldest) = (local_time(each.acknowledged_at), local_time(each.oldest_pending));
            [each.name.clone(), acknowledged, count_if_known(each.pending_changes), oldest]
        });
        text += &format!("\n{}", grid(["subscriber", "last consumed", "pending", "oldest pending"], subscribers));
        let changes = status.source.retained_changes.map(|changes| so_many(changes, "change"));
        let bytes = status.source.retained_bytes.map(|bytes| HumanBytes(bytes).to_string());
        let retained: Vec<String> = changes.into_iter().chain(bytes).collect();
        text += &format!("The source retains {}.\n", retained.join(", "));
    }
    text + &status.problem.as_ref().map(|problem| format!("\nThe next sync will stop: {problem}\n")).unwrap_or_default()
}

pub fn rejects(rows: &[RejectedRow]) -> String {
    if rows.is_empty() {
        return "No rejected rows.\n".to_owned();
    }
    let rows = rows.iter().map(|row| {
        let in_target = if row.old_version_remains == Some(true) { "old version" } else { "absent" };
        [row.table.clone(), key(&row.key), in_target.to_owned(), row.reason.clone()]
    });
    grid(["table", "key", "in target", "reason"], rows)
}

pub fn verification(verification: &Verification) -> String {
    let rows = verification.tables.iter().map(|table| {
        let [equal, missing, extra, different, pending, rejected] =
            [table.equal, table.missing, table.extra, table.different, table.pending, table.rejected].map(count);
        [table_name(&table.name, &table.target), equal, missing, extra, different, pending, rejected]
    });
    let mut text = grid(["table", "equal", "missing", "extra", "different", "pending", "rejected"], rows);
    text.extend(verification.tables.iter().map(|table| labelled(&printable(&table.name), &table.examples)));
    let differs = verification.tables.iter().any(|table| table.differs());
    if !verification.files.is_empty() {
        return text + &crate::folder::summary(&verification.files, ".");
    }
    text + match (differs, verification.repaired, verification.is_complete()) {
        (true, false, _) => "The target differs from the source. `datumsync verify --repair` mends it.\n",
        (_, _, false) => "Rejected rows remain. `datumsync rejects` lists them.\n",
        (true, true, true) => "The differences are mended.\n",
        (false, _, true) if verification.tables.iter().any(|table| table.pending > 0) => {
            "The target matches the source, apart from the pending changes.\n"
        }
        (false, _, true) => "The target matches the source.\n",
    }
}
