//! Overlaps reading, transforming and writing: one reader, a pool of transformers, and the caller as the writer.

mod spool;

use std::collections::VecDeque;
use std::thread;
use std::time::Duration;

use crossbeam_channel::{Receiver, Select, Sender, bounded};
use datumsync_connector::{Batch, Error, Key, Probe, Result};

pub(crate) use spool::Spool;

use crate::diff::Scanned;
use crate::plan::TablePlan;
use crate::shape::Shaper;

/// Batches in flight. They are about half a megabyte each, or one row if that is larger.
const DEPTH: usize = 24;

/// Bounds what is in flight when single rows are huge: such a batch takes a place for each of these.
const PLACE_BYTES: usize = 4 << 20;

/// How often a reader that is held back looks for waiting editors. GDAL gives up on a lock after five seconds.
const PROBE_EVERY: Duration = Duration::from_millis(20);

/// What a table's reader sends and its writer receives.
pub(crate) enum Piece<Rows> {
    Rows(Rows),
    Deleted(Vec<Key>),
    /// Rows that a Python step left out, and that the target may have.
    Removed(Vec<Key>),
    /// Rows that were left out because they changed since the last sync.
    Pending(Vec<Key>),
    End(Box<Scanned>),
}

impl<Rows> Piece<Rows> {
    pub fn map_rows<Other>(self, map: impl FnOnce(Rows) -> Result<Other>) -> Result<Piece<Other>> {
        Ok(match self {
            Piece::Rows(rows) => Piece::Rows(map(rows)?),
            Piece::Deleted(keys) => Piece::Deleted(keys),
            Piece::Removed(keys) => Piece::Removed(keys),
            Piece::Pending(keys) => Piece::Pending(keys),
            Piece::End(scanned) => Piece::End(scanned),
        })
    }
}

/// What a transformer makes of one batch.
type Shaped = Result<Vec<Piece<Batch>>>;

type Promise = Receiver<Shaped>;

/// The reader's end. `None` on the channel only holds a place.
pub(crate) struct Inlet<'a> {
    work: Sender<(&'a TablePlan, Batch, Sender<Shaped>)>,
    ordered: Sender<Result<Option<Piece<Promise>>>>,
    waiting_editors: Option<Probe>,
    spool: Spool,
    held: VecDeque<(&'a TablePlan, Piece<()>)>,
}

impl<'a> Inlet<'a> {
    pub fn send(&mut self, plan: &'a TablePlan, piece: Piece<Batch>) -> Result<()> {
        if self.held.is_empty() && self.wait_for_room() {
            return self.forward(plan, piece);
        }
        self.held.push_back((plan, piece.map_rows(|batch| self.spool.push(batch))?));
        while !self.ordered.is_full() && self.forward_held()? {}
        Ok(())
    }

    /// Returns false if there is no room and an editor is waiting for the read to end.
    fn wait_for_room(&self) -> bool {
        let Some(is_editor_waiting) = &self.waiting_editors else { return true };
        let mut room = Select::new();
        room.send(&self.ordered);
        let mut patience = Duration::ZERO;
        while room.ready_timeout(patience).is_err() {
            if is_editor_waiting() {
                return false;
            }
            patience = PROBE_EVERY;
        }
        true
    }

    /// Returns whether there was anything to forward.
    fn forward_held(&mut self) -> Result<bool> {
        let Some((plan, piece)) = self.held.pop_front() else { return Ok(false) };
        let piece = piece.map_rows(|()| self.spool.pop(&plan.selection.rows)?.ok_or_else(ended_early))?;
        self.forward(plan, piece).map(|()| true)
    }

    fn forward(&self, plan: &'a TablePlan, piece: Piece<Batch>) -> Result<()> {
        let mut extra_places = 0;
        let piece = piece.map_rows(|batch| {
            extra_places = (batch.bytes() / PLACE_BYTES).min(DEPTH / 2);
            let (deliver, promise) = bounded(1);
            self.work.send((plan, batch, deliver)).map_err(|_| ended_early())?;
            Ok(promise)
        })?;
        let mut places = [Some(piece)].into_iter().chain((0..extra_places).map(|_| None));
        places.try_for_each(|place| self.ordered.send(Ok(place)).map_err(|_| ended_early()))
    }
}

/// The writer's end. Tables come in the order they were read, each closed by `Piece::End`.
pub(crate) struct Outlet(Receiver<Result<Option<Piece<Promise>>>>);

impl Outlet {
    /// Hands over one table's pieces, and returns what its reader learned.
    pub fn drain(&self, mut take: impl FnMut(Piece<Batch>) -> Result<()>) -> Result<Scanned> {
        loop {
            match self.0.recv().map_err(|_| ended_early())?? {
                Some(Piece::End(scanned)) => return Ok(*scanned),
                Some(Piece::Rows(promise)) => {
                    promise.recv().map_err(|_| ended_early())??.into_iter().try_for_each(&mut take)?
                }
                Some(keys) => take(keys.map_rows(|_| Err(ended_early()))?)?,
                None => {}
            }
        }
    }
}

/// Fails if either side does. The reader's failure counts even after the writer has all it wanted, since a source
/// may learn only at the end that it changed while it was read.
pub(crate) fn flow<'a, T>(
    waiting_editors: Option<Probe>,
    read: impl FnOnce(&mut Inlet<'a>) -> Result<()> + Send,
    write: impl FnOnce(&Outlet) -> Result<T>,
) -> Result<T> {
    let (work, queue) = bounded::<(&TablePlan, Batch, Sender<Shaped>)>(DEPTH);
    let (ordered, outlet) = bounded(DEPTH);
    let mut inlet = Inlet { work, ordered, waiting_editors, spool: Spool::default(), held: VecDeque::new() };
    thread::scope(|scope| {
        for _ in 0..thread::available_parallelism().map_or(1, usize::from).min(DEPTH / 2) {
            let queue = queue.clone();
            thread::Builder::new().name("transform".to_owned()).spawn_scoped(scope, move || {
                let mut shaper = Shaper::default();
                for (plan, batch, deliver) in queue {
                    // The writer may have failed and gone.
                    let _ = deliver.send(shaper.shape(plan, batch));
                }
            })?;
        }
        drop(queue);
        thread::Builder::new().name("read".to_owned()).spawn_scoped(scope, move || {
            let result = read(&mut inlet).and_then(|()| {
                while inlet.forward_held()? {}
                Ok(())
            });
            if let Err(error) = result {
                let _ = inlet.ordered.send(Err(error));
            }
        })?;
        let outlet = Outlet(outlet);
        let value = write(&outlet)?;
        outlet.0.iter().try_for_each(|left| left.map(drop))?;
        Ok(value)
    })
}

pub(crate) fn ended_early() -> Error {
    Error::system("another part of the run ended early")
}
