//! The progress bar. It shows only on a terminal, and only once a run has taken a moment.

use std::io::{IsTerminal, Write};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};

use crate::grid::printable;

/// Shorter runs, such as the windows of a watch, would only flicker.
const SHOW_AFTER: Duration = Duration::from_millis(150);

#[derive(Default)]
pub struct Progress(Mutex<Option<(ProgressBar, Instant)>>);

impl Progress {
    fn current(&self) -> MutexGuard<'_, Option<(ProgressBar, Instant)>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn start(&self, what: &str, total: Option<u64>) {
        if !std::io::stderr().is_terminal() {
            return;
        }
        let template = match total {
            Some(_) => "{spinner} {msg} {wide_bar:.cyan/blue} {human_pos}/{human_len} rows, {eta} left",
            None => "{spinner} {msg} {rows}",
        };
        let style = ProgressStyle::with_template(template).unwrap_or_else(|_| ProgressStyle::default_spinner());
        let style = style.with_key("rows", |state: &indicatif::ProgressState, out: &mut dyn std::fmt::Write| {
            if state.pos() > 0 {
                let _ = write!(out, "{} rows", indicatif::HumanCount(state.pos()));
            }
        });
        let mut current = self.current();
        let (bar, _) = current.get_or_insert_with(|| (ProgressBar::hidden(), Instant::now()));
        bar.set_style(style);
        bar.set_message(printable(what));
        bar.set_length(total.unwrap_or(0));
        bar.reset();
    }

    pub fn advance(&self, rows: u64) {
        if let Some((bar, started)) = &*self.current() {
            if bar.is_hidden() && started.elapsed() > SHOW_AFTER {
                bar.set_draw_target(ProgressDrawTarget::stderr());
                bar.enable_steady_tick(Duration::from_millis(100));
            }
            bar.inc(rows);
        }
    }

    pub fn clear(&self) {
        if let Some((bar, _)) = self.current().take() {
            bar.finish_and_clear();
        }
    }

    /// Writes a line above the bar. There is nowhere to report that standard error failed.
    pub fn print(&self, text: &str) {
        let write = || drop(writeln!(std::io::stderr(), "{text}"));
        match &*self.current() {
            Some((bar, _)) => bar.suspend(write),
            None => write(),
        }
    }
}
