//! Calls the library for each command.

use std::path::Path;

use datumsync::{Control, DemoStep, IfExists, OnError, Pipeline, Recopy, Report, Result, SyncOptions};
use serde_json::json;

use crate::args::Command;
use crate::output::Output;
use crate::summary;

/// The values are exit codes.
#[derive(Clone, Copy)]
pub enum Outcome {
    Done = 0,
    WouldFail = 1,
    Incomplete = 4,
}

impl Outcome {
    fn of(is_complete: bool) -> Self {
        if is_complete { Outcome::Done } else { Outcome::Incomplete }
    }
}

pub fn run(command: Command, control: &Control, output: &Output) -> Result<Outcome> {
    match command {
        Command::Demo { dir, serve: true, listen } => crate::serve::demo(&dir, listen, control, output)?,
        Command::Demo { dir, .. } => return demo(&dir, control, output),
        Command::Convert { job, overwrite, skip_existing, dry_run, rejects } => {
            let mut pipeline = job.pipeline()?;
            pipeline.skip_existing = skip_existing;
            if overwrite {
                pipeline.target.if_exists = IfExists::Replace;
            }
            if rejects.is_some() && job.on_error.is_none() {
                pipeline.target.on_error = OnError::Skip;
            }
            if !dry_run {
                return convert(&pipeline, rejects.as_deref(), control, output);
            }
            return check(&datumsync::check_conversion(&pipeline, control)?, output);
        }
        Command::Fit(flags) => crate::fit::run(flags, output)?,
        Command::Transform(flags) => crate::points::run(flags, output)?,
        Command::Init(flags) => output.document("pipeline", &datumsync::init(&flags.pipeline()?, control)?)?,
        Command::Sql(flags) => crate::sql::run(flags, control, output)?,
        Command::Serve(flags) => crate::serve::run(flags, control, output)?,
        Command::User(command) => crate::serve::user(command, output)?,
        Command::Map(flags) => crate::serve::map(flags, output)?,
        Command::Schema => output.result(&datumsync::schema(), |schema| format!("{schema:#}\n"))?,
        Command::Completions { shell } => output.document("script", &crate::manual::completions(shell))?,
        Command::Manual { dir } => crate::manual::write_pages(&dir)?,
        Command::Formats => output.result(datumsync::formats().as_slice(), summary::formats)?,
        Command::Vault(command) => crate::vault::run(command, output)?,
        Command::Check(pipeline) => return check(&datumsync::check(&pipeline.load()?, control)?, output),
        Command::Deploy { pipeline, print: true } => {
            output.document("script", &datumsync::deploy_script(&pipeline.load()?)?)?
        }
        Command::Deploy { pipeline, .. } => {
            output.result(&datumsync::deploy(&pipeline.load()?)?, summary::deployment)?
        }
        Command::Sync { pipeline, watch, recopy, table, allow_mass_change } => {
            let recopy = match recopy {
                false => Recopy::None,
                true if table.is_empty() => Recopy::All,
                true => Recopy::Tables(table),
            };
            let options = SyncOptions { recopy, allow_mass_change, ..SyncOptions::default() };
            return sync(&pipeline.load()?, &options, watch, control, output);
        }
        Command::Changes(pipeline) => changes(&pipeline.load()?, control, output)?,
        Command::Status(pipeline) => output.result(&datumsync::status(&pipeline.load()?, control)?, summary::status)?,
        Command::Rejects(pipeline) => {
            output.result(datumsync::rejects(&pipeline.load()?, control)?.as_slice(), summary::rejects)?;
        }
        Command::Verify { pipeline, repair, allow_mass_change } => {
            let verification = match repair {
                true => datumsync::repair(&pipeline.load()?, allow_mass_change, control)?,
                false => datumsync::verify(&pipeline.load()?, control)?,
            };
            output.result(&verification, summary::verification)?;
            return Ok(Outcome::of(verification.is_complete()));
        }
        Command::Undeploy { pipeline, print: true, subscriber } => {
            output.document("script", &datumsync::undeploy_script(&pipeline.load()?, subscriber.as_deref())?)?;
        }
        Command::Undeploy { pipeline, subscriber, .. } => {
            let removed = datumsync::undeploy(&pipeline.load()?, subscriber.as_deref())?;
            let text = if removed { "Unsubscribed. The target stays as it is.\n" } else { "Nothing was deployed.\n" };
            output.result(&json!({ "removed": removed }), |_| text.to_owned())?;
        }
    }
    Ok(Outcome::Done)
}

fn demo(folder: &Path, control: &Control, output: &Output) -> Result<Outcome> {
    let mut number = 0;
    let verification = datumsync::demo(folder, control, &mut |step| {
        output.narrate(&match step {
            DemoStep::Heading { text, command } => {
                number += 1;
                summary::heading(number, text, command.as_deref())
            }
            DemoStep::Done(text) => text + "\n",
            DemoStep::Synced(report) => summary::report(report),
            DemoStep::Pending(changes) => summary::changes(changes),
            DemoStep::Verified(verification) => summary::verification(verification),
        });
    })?;
    output.result(&verification, |_| String::new())?;
    Ok(Outcome::of(verification.is_complete()))
}

fn check(check: &datumsync::Check, output: &Output) -> Result<Outcome> {
    output.result(check, summary::check)?;
    if let Some(problem) = &check.problem {
        output.log(&format!("error: {problem}"));
    }
    // In a folder, a run goes on past the file at fault.
    let would_stop = check.problem.is_some() && check.files.is_empty();
    Ok(if would_stop { Outcome::WouldFail } else { Outcome::of(check.is_complete()) })
}

fn convert(pipeline: &Pipeline, rejects_file: Option<&Path>, control: &Control, output: &Output) -> Result<Outcome> {
    let report = match rejects_file {
        Some(path) => datumsync::convert_listing_rejects(pipeline, path, control)?,
        None => datumsync::convert(pipeline, control)?,
    };
    if pipeline.target.url.is_standard_output() {
        output.log(summary::report(&report).trim_end());
    } else {
        output.result(&report, summary::report)?;
    }
    Ok(Outcome::of(report.is_complete()))
}

fn sync(
    pipeline: &Pipeline,
    options: &SyncOptions,
    watch: bool,
    control: &Control,
    output: &Output,
) -> Result<Outcome> {
    let report = if watch {
        let (mut rejected, mut told) = (None, Default::default());
        datumsync::watch(pipeline, options, control, &mut |report: &Report| {
            output.window(report);
            let news = crate::folder::news(&report.files, &mut told);
            news.iter().filter(|_| rejected.is_some()).for_each(|line| output.log(line));
            match rejected.replace(report.rejects.len()) {
                None => output.log(&(summary::report(report) + "Watching for changes. Ctrl-C stops.")),
                Some(before) if before == report.rejects.len() && report.changed_rows() == 0 => output.log(""),
                Some(_) => output.log(&summary::window(report)),
            }
        })?
    } else {
        datumsync::sync(pipeline, options, control)?
    };
    output.result(&report, summary::report)?;
    Ok(Outcome::of(report.is_complete()))
}

fn changes(pipeline: &Pipeline, control: &Control, output: &Output) -> Result<()> {
    let (changes, whole_tables) = datumsync::changes(pipeline, control)?;
    for table in whole_tables {
        output.log(&format!("note: the next sync goes through all of table {table:?}, so its changes are not listed"));
    }
    output.result(changes.as_slice(), summary::changes)
}
