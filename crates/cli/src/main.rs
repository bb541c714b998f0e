//! The `datumsync` command: parses flags, calls the library and prints what it returns.

mod args;
mod commands;
mod fit;
mod folder;
mod grid;
mod output;
mod points;
mod progress;
mod summary;
mod vault;

use std::process::ExitCode;

use clap::Parser;

use args::Cli;
use output::Output;

/// Wipes freed memory once a secret is held.
#[global_allocator]
static ALLOCATOR: datumsync::WipingAllocator = datumsync::WipingAllocator;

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
