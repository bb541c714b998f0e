//! Syncs window after window, until stopped.

use std::time::{Duration, Instant};

use datumsync_connector::{Kind, Result};
use datumsync_engine::{CaptureMethod, Control, Engine, Event, Report, SyncOptions};

use crate::Pipeline;
use crate::commands::acknowledge;

/// How soon a stop is noticed.
const TICK: Duration = Duration::from_millis(100);

/// An acknowledgement writes to the source, where it competes with the editors.
const ACKNOWLEDGE_EVERY: Duration = Duration::from_secs(1);

/// A quiet source still gets a window, which notices a damaged target.
const LOOK_EVERY: Duration = Duration::from_secs(60);

const LONGEST_BACK_OFF: Duration = Duration::from_secs(30);

/// Calls `on_window` after each window, and returns their sum once `control` is stopped. A locked file or a lost
/// connection is waited out; any other error ends the watch. `options` hold for the first window only.
pub fn watch(
    pipeline: &Pipeline,
    options: &SyncOptions,
    control: &Control,
    on_window: &mut dyn FnMut(&Report),
) -> Result<Report> {
    let mut watcher = Watcher { engine: pipeline.engine(control)?, control, acknowledged: Instant::now() };
    let looks_unasked = pipeline.source.capture != CaptureMethod::Full;
    let mut options = options.clone();
    let mut total = Report::default();
    let mut back_off = TICK;
    while !control.is_stopped() {
        let outcome = watcher.engine.sync(&options).and_then(|mut report| {
            on_window(&report);
            report.include(&total);
            total = report;
            options = SyncOptions::default();
            back_off = TICK;
            watcher.wait_for_change(looks_unasked)
        });
        match outcome {
            Ok(()) => {}
            Err(error) if error.kind() == Kind::Interrupted => break,
            Err(error) if error.kind().is_passing() => {
                let seconds = back_off.as_secs_f64();
                control.notify(Event::Warning(&format!("{}; trying again in {seconds:.1} s", error.message())));
                watcher.pause(back_off);
                back_off = LONGEST_BACK_OFF.min(2 * back_off);
            }
            Err(error) => return Err(error),
        }
    }
    acknowledge(&mut watcher.engine, control);
    Ok(total)
}

struct Watcher<'a> {
    engine: Engine,
    control: &'a Control,
    acknowledged: Instant,
}

impl Watcher<'_> {
    fn wait_for_change(&mut self, looks_unasked: bool) -> Result<()> {
        let started = Instant::now();
        loop {
            if self.acknowledged.elapsed() >= ACKNOWLEDGE_EVERY {
                acknowledge(&mut self.engine, self.control);
                self.acknowledged = Instant::now();
            }
            let is_due = looks_unasked && started.elapsed() >= LOOK_EVERY;
            if is_due || self.control.is_stopped() || self.engine.wait(TICK)? {
                return Ok(());
            }
        }
    }

    fn pause(&self, time: Duration) {
        let end = Instant::now() + time;
        while Instant::now() < end && !self.control.is_stopped() {
            std::thread::sleep(TICK);
        }
    }
}
