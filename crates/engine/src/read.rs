//! The reader's side of a window: what to take from each table of the source's snapshot.

use std::thread;

use datumsync_connector::{At, Batch, Change, Error, Key, Op, Places, Result, Sink, Source, Table};

use crate::cast::{cast, keep};
use crate::cut::CutSigns;
use crate::diff::{Differ, KEY_CURE, Ledger, Scanned};
use crate::flow::{Outlet, Piece, ended_early, flow};
use crate::guard::Census;
use crate::plan::TablePlan;
use crate::records::hashes_section;
use crate::rejects::Reasons;
use crate::select::Selection;
use crate::watermark::Tracker;
use crate::{Control, Event, Run};

/// For the row hashes of all tables together: about four million rows. The rest go to a temporary file.
pub(crate) const LEDGER_MEMORY: usize = 128 << 20;

/// Ends the source's snapshot, at the latest when dropped.
pub(crate) struct Snapshot<'a> {
    pub source: &'a mut dyn Source,
    is_open: bool,
}

impl<'a> Snapshot<'a> {
    pub fn begin(source: &'a mut dyn Source) -> Result<Self> {
        source.begin()?;
        Ok(Snapshot { source, is_open: true })
    }

    /// Takes a new snapshot, as is needed after a scan that was cut short.
    pub fn renew(&mut self) -> Result<()> {
        self.end()?;
        self.source.begin().map(|()| self.is_open = true)
    }

    pub fn end(&mut self) -> Result<()> {
        if std::mem::take(&mut self.is_open) { self.source.end() } else { Ok(()) }
    }
}

impl Drop for Snapshot<'_> {
    fn drop(&mut self) {
        // Only a run that failed, or that wrote nothing, gets here with the snapshot open.
        let _ = self.end();
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Wanted {
    All,
    /// Rows whose hashes differ from the stored ones, and the keys that are gone.
    Changed,
    /// The same from the watermark on, so without the keys that are gone.
    Recent,
    /// The rows whose hashes are as stored, and the keys of the others as `Piece::Pending`.
    Unchanged,
    /// What the source recorded in the open window.
    Recorded,
}

pub(crate) struct Reading {
    wanted: Wanted,
    differ: Option<Differ>,
    retry: Vec<Key>,
    deletes: bool,
    watermark: Option<Tracker>,
    census: Census,
    cut_signs: CutSigns,
    rows_read: u64,
}

impl Run<'_> {
    /// With `ledger_memory`, rows are compared with the stored hashes; without, the table starts afresh.
    pub(crate) fn reading(
        &mut self,
        selection: &Selection,
        wanted: Wanted,
        ledger_memory: Option<&mut usize>,
        retry: &Reasons,
    ) -> Result<Reading> {
        let (mut ledger, mut last_row_id) = (Ledger::default(), 0);
        if let (Some(memory), Some(record)) = (ledger_memory, self.records.own(self.job, selection))
            && selection.keeps_hashes()
        {
            ledger = Ledger::load(self.target.state(), &hashes_section(selection), memory).at(selection.place())?;
            last_row_id = record.last_row_id;
        }
        // A differ also finds repeated keys.
        let differ = (selection.keeps_hashes() || selection.key_is_declared).then(|| {
            let retry = retry
                .iter()
                .map(|(key, reject)| (key.clone(), if reject.is_new { Op::Insert } else { Op::Update }))
                .collect();
            Differ::new(&selection.source, self.job.hash_key.clone(), ledger, last_row_id, retry)
        });
        let progress = self.records.own(self.job, selection).and_then(|record| record.watermark.as_ref());
        let progress = progress.filter(|_| wanted == Wanted::Recent);
        Ok(Reading {
            wanted,
            differ,
            retry: retry.keys().cloned().collect(),
            deletes: selection.is_deleted_from(self.job.mode),
            census: Census::default(),
            cut_signs: CutSigns::default(),
            watermark: selection.watermark.map(|index| Tracker::new(&selection.source, index, progress)),
            rows_read: 0,
        })
    }
}

/// Reads the tables in order and ends the snapshot, while `write` takes their transformed rows.
pub(crate) fn read_tables<T>(
    snapshot: &mut Snapshot,
    control: &Control,
    readings: Vec<(&TablePlan, Reading)>,
    write: impl FnOnce(&Outlet) -> Result<T>,
) -> Result<T> {
    flow(
        snapshot.source.waiting_editors(),
        |inlet| {
            for (plan, reading) in readings {
                reading.read(snapshot.source, &plan.selection, control, &mut |piece| inlet.send(plan, piece))?;
            }
            control.notify(Event::Finishing);
            snapshot.end()
        },
        write,
    )
}

impl Reading {
    pub fn read(
        self,
        source: &mut dyn Source,
        selection: &Selection,
        control: &Control,
        sink: Sink<Piece<Batch>>,
    ) -> Result<()> {
        self.send_pieces(source, selection, control, sink).map_err(|error| selection.secrets.mask_error(error))
    }

    fn send_pieces(
        mut self,
        source: &mut dyn Source,
        selection: &Selection,
        control: &Control,
        sink: Sink<Piece<Batch>>,
    ) -> Result<()> {
        let table = &selection.source;
        let estimated_rows = table.estimated_rows.filter(|_| self.wanted != Wanted::Recorded);
        control.notify(Event::Table { name: &table.name, estimated_rows });
        let mut census = None;
        if self.wanted == Wanted::Recorded {
            let retry = std::mem::take(&mut self.retry);
            source.capture()?.read_changes(table, &retry, &mut |change| match change {
                Change::Delete(keys) => self.delete(keys, selection, sink),
                Change::Upsert(batch) => self.pass(batch, selection, control, sink),
            })?;
        } else {
            // A rejected row may lie anywhere below the mark.
            let narrowing = self.watermark.as_ref().filter(|_| self.retry.is_empty());
            let since = narrowing.map(|tracker| tracker.progress.since(&selection.rule)).transpose();
            let narrowed = Table { since: since.at(selection.place())?.flatten(), ..table.clone() };
            let compares = self.differ.is_some();
            let take = &mut |batch| self.pass(batch, selection, control, sink);
            if compares { scan_ahead(source, &narrowed, take) } else { source.scan(&narrowed, take) }?;
            census = Some(self.census).filter(|_| self.wanted != Wanted::Recent);
        }
        if let Some(differ) = &mut self.differ {
            let saw_all = !matches!(self.wanted, Wanted::Recent | Wanted::Recorded);
            differ.finish(self.deletes && saw_all, &mut |keys| match self.wanted {
                Wanted::All | Wanted::Changed => sink(Piece::Deleted(keys)),
                Wanted::Unchanged => sink(Piece::Pending(keys)),
                Wanted::Recent | Wanted::Recorded => Ok(()),
            })?;
        }
        let differ = self.differ.filter(|_| selection.keeps_hashes());
        sink(Piece::End(Box::new(Scanned { census, differ, watermark: self.watermark, cut_signs: self.cut_signs })))
    }

    /// The hashes say which of these rows the target has. Without hashes, it is told of them all.
    fn delete(&mut self, mut keys: Vec<Key>, selection: &Selection, sink: Sink<Piece<Batch>>) -> Result<()> {
        if !self.deletes {
            return Ok(());
        }
        if let Some(differ) = self.differ.as_mut().filter(|_| selection.keeps_hashes()) {
            let mut known = differ.forget(&keys)?.into_iter();
            keys.retain(|_| known.next() == Some(true));
        }
        if keys.is_empty() { Ok(()) } else { sink(Piece::Deleted(keys)) }
    }

    fn pass(
        &mut self,
        mut batch: Batch,
        selection: &Selection,
        control: &Control,
        sink: Sink<Piece<Batch>>,
    ) -> Result<()> {
        control.go_on()?;
        control.notify(Event::Rows(batch.rows as u64));
        if selection.is_keyless() && batch.places.is_none() {
            let numbers = (self.rows_read + 1..).take(batch.rows).collect();
            batch.places = Some(Places { file: None, unit: "row", numbers });
        }
        self.rows_read += batch.rows as u64;
        if !selection.casts.is_empty() {
            cast(&selection.typed_source(), &selection.casts, &mut batch)?;
        }
        if !selection.kept.is_empty() {
            keep(&selection.typed_source(), &selection.kept, &mut batch)?;
        }
        if let Some(tracker) = &mut self.watermark {
            tracker.observe(&batch)?;
        }
        if let Some(filter) = &selection.filter {
            let stays = filter.judge(&mut batch)?;
            // A scan of everything finds the rows that left by their absence.
            if matches!(self.wanted, Wanted::Recent | Wanted::Recorded) && !selection.is_keyless() {
                let keys = batch.keys(&selection.source)?.into_iter().zip(&stays);
                self.delete(keys.filter(|(_, stays)| !**stays).map(|(key, _)| key).collect(), selection, sink)?;
            }
            batch = batch.filter(&stays)?;
            if batch.rows == 0 {
                return Ok(());
            }
        }
        self.census.count(&selection.source, &batch);
        refuse_null_keys(&selection.source, &batch)?;
        let Some(differ) = &mut self.differ else { return sink(Piece::Rows(batch)) };
        let ops = differ.compare(&mut batch)?;
        self.cut_signs.observe(&selection.source, &batch, &ops);
        let batch = match self.wanted {
            // A recopy sends every row again, but a feed has to know which of its rejects were never sent.
            Wanted::All if selection.is_feed && selection.keeps_hashes() => {
                Batch { ops: Some(ops.into_iter().map(|op| op.unwrap_or(Op::Update)).collect()), ..batch }
            }
            Wanted::All => batch,
            Wanted::Recorded if !selection.keeps_hashes() => batch,
            // A log may name a commit at a window's edge on both sides of it, and a feed must not repeat it.
            Wanted::Changed | Wanted::Recent | Wanted::Recorded => {
                let changed = batch.filter(&ops.iter().map(Option::is_some).collect::<Vec<_>>())?;
                Batch { ops: Some(ops.into_iter().flatten().collect()), ..changed }
            }
            Wanted::Unchanged => {
                let changed = batch.clone().filter(&ops.iter().map(Option::is_some).collect::<Vec<_>>())?;
                sink(Piece::Pending(changed.keys(&selection.rows)?))?;
                batch.filter(&ops.iter().map(Option::is_none).collect::<Vec<_>>())?
            }
        };
        if batch.rows == 0 { Ok(()) } else { sink(Piece::Rows(batch)) }
    }
}

/// Scans on a thread of its own, so that hashing one batch overlaps reading the next.
fn scan_ahead(source: &mut dyn Source, table: &Table, sink: Sink<Batch>) -> Result<()> {
    let (sender, batches) = crossbeam_channel::bounded(4);
    thread::scope(|scope| {
        let scan = thread::Builder::new().name("scan".to_owned()).spawn_scoped(scope, move || {
            source.scan(table, &mut |batch| sender.send(batch).map_err(|_| ended_early()))
        })?;
        batches.into_iter().try_for_each(sink)?;
        scan.join().map_err(|_| ended_early())?
    })
}

fn refuse_null_keys(table: &Table, batch: &Batch) -> Result<()> {
    match table.key.iter().find(|&&index| batch.columns[index].logical_null_count() > 0) {
        Some(&index) => {
            let cause = format!("the key column {:?} is NULL in some row", table.columns[index].name);
            Err(Error::data(cause).with_cure(KEY_CURE))
        }
        None => Ok(()),
    }
}
