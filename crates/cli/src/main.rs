//! The `datumsync` command: parses flags, calls the library and prints what it returns.

mod args;
mod commands;
mod grid;
mod output;
mod progress;
mod summary;

use std::process::ExitCode;

use clap::Parser;

use args::Cli;
use output::Output;

fn main() -> ExitCode {
    let cli = Cli::parse();
    let output = Output::new(cli.json);
    let control = output.control();
    let interrupted = control.clone();
    // Without the handler a signal kills the process, which loses nothing either.
    let _ = ctrlc::set_handler(move || {
        if interrupted.is_stopped() {
            std::process::exit(1);
        }
        interrupted.stop();
    });
    ExitCode::from(match commands::run(cli.command, &control, &output) {
        Ok(outcome) => outcome as u8,
        Err(error) => {
            output.error(&error);
            error.kind().exit_code()
        }
    })
}
