//! A target where DDL commits by itself, which therefore takes two connections.
//!
//! The writer holds the run's lock and the one transaction of changed rows and state. The builder reads, alters
//! tables, and fills a new table beside each one that is replaced. The swap of the two is recorded in the writer's
//! transaction and made after it; if the run ends in between, the next one finishes it.

mod apply;
mod state;
mod swap;

use std::collections::HashSet;
use std::sync::Arc;

use datumsync_connector::{
    Access, Batch, Column, Error, Fault, ItemSink, Key, Limitation, Result, Sink, State, Store, Table, TableWriter,
    Target, Value, WriteMode,
};

use crate::{KEYS_PER_CALL, Link, Session};
pub use apply::{MAX_ROUNDS, bisect, retry_by_turns};
pub use state::STATE;
use state::StateTable;
pub use swap::Swap;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Write {
    Insert,
    /// Of the one row that has exactly this key, which exists.
    Update,
}

/// A row that the target did not take.
#[derive(Clone, Debug)]
pub struct Refused {
    /// Among the rows that were given.
    pub row: usize,
    /// It quotes no cell.
    pub reason: String,
    /// Whether another row is in the way, or missing, which later changes may put right.
    pub is_clash: bool,
}

/// A session on a target. Tables are given by the names that the engine uses, or by [`Swap::staged`].
pub trait TargetSession: Session + 'static {
    /// Waits up to a minute for other runs that write here. The lock outlasts commits, but not the session.
    fn lock(&mut self) -> Result<()>;

    /// Comes after the rollback, so it also removes the cause of an [`Error::cleared_by_rollback`].
    fn unlock(&mut self) -> Result<()>;

    /// Starts a transaction that only reads, from one snapshot.
    fn begin_reading(&mut self) -> Result<()>;

    /// Drops what the session remembers of tables' definitions, which the other session may have changed.
    fn forget_definitions(&mut self);

    /// As in `Store`.
    fn identity(&mut self, table: &str) -> Result<String>;

    fn describe(&mut self, table: &str) -> Result<Option<Table>>;

    fn scan(&mut self, table: &Table, sink: Sink<Batch>) -> Result<()>;

    /// As in `Target`.
    fn limitations(&mut self, table: &Table) -> Result<Vec<Limitation>>;

    fn is_empty(&mut self, table: &str) -> Result<bool>;

    fn adapt(&mut self, table: &Table) -> Result<()>;

    fn as_stored(&mut self, _table: &Table, _batch: &Batch) -> Result<Option<Batch>> {
        Ok(None)
    }

    fn unfit_rows(&mut self, table: &Table, mode: WriteMode, batch: &Batch) -> Result<Vec<Fault>>;

    /// Each key as it would be read back from the existing table, or None if no row there can have it.
    fn respell(&mut self, table: &Table, keys: &[Key]) -> Result<Vec<Option<Key>>>;

    /// Writes the rows that it can, and returns the others. Each row has a value for each column of `table`.
    fn write_rows(&mut self, table: &Table, write: Write, rows: &[&[Value]]) -> Result<Vec<Refused>>;

    /// Deletes the rows that have exactly these keys, which are respelled, and returns how many there were. A key
    /// with a NULL stands for the rows that have one.
    fn delete_rows(&mut self, table: &Table, keys: &[Key]) -> Result<u64>;

    /// The writable columns of the existing table that `table` lacks, so that a row can be deleted and put back
    /// whole. None if that would do harm, as when a foreign key refers to the table.
    fn other_columns(&mut self, table: &Table) -> Result<Option<Vec<Column>>>;

    /// Creates the table [`Swap::staged`] for this definition, and returns what fills and indexes it. It may commit.
    fn load<'a>(&'a mut self, table: &'a Table, swap: &'a mut Swap) -> Result<Box<dyn TableWriter + 'a>>;

    /// Commits the open transaction, as DDL does. Then renames each [`Swap::table`] that exists to
    /// [`Swap::retired`], and each [`Swap::staged`], which exists, to `table`: all at once, where that is possible.
    fn swap_in(&mut self, swaps: &[Swap]) -> Result<()>;

    /// Completes a table that is in place, before the retired one is dropped. It may be called again after a crash.
    /// An error leaves the swap to the next run, so what no run can mend is for the following `commit` to report.
    fn settle(&mut self, swap: &Swap) -> Result<()>;
}

pub struct SqlTarget<S: TargetSession> {
    writer: Link<S>,
    builder: Link<S>,
    run: Option<Run>,
}

struct Run {
    access: Access,
    state: StateTable,
    /// When writing, those of this run. When reading, those that an earlier run has committed and not made.
    swaps: Vec<Swap>,
    has_builder: bool,
    /// Whether the transaction may have committed, so that the staged tables must stay.
    is_decided: bool,
}

impl<S: TargetSession> SqlTarget<S> {
    /// Connects at the first `begin`, and again whenever a connection was lost.
    pub fn new(connect: impl Fn() -> Result<S> + Send + Sync + 'static) -> Self {
        let connect = Arc::new(connect);
        let link = |connect: Arc<dyn Fn() -> Result<S> + Send + Sync>| Link::new(move || connect());
        SqlTarget { writer: link(connect.clone()), builder: link(connect), run: None }
    }

    /// The session for all but the writes of the transaction, whose locks would keep DDL waiting.
    fn aside(&mut self) -> Result<(&mut S, &mut Run)> {
        let run = self.run.as_mut().ok_or_else(no_transaction)?;
        let session = match run.access {
            Access::Read => self.writer.get()?,
            Access::Write if run.has_builder => self.builder.get()?,
            Access::Write => {
                let builder = self.builder.fresh()?;
                builder.forget_definitions();
                run.has_builder = true;
                builder
            }
        };
        Ok((session, run))
    }

    /// The session that reads a table, and the name that its rows are under.
    fn locate(&mut self, table: &str) -> Result<(&mut S, String)> {
        let (session, run) = self.aside()?;
        let swap = run.swaps.iter().find(|swap| run.access == Access::Read && swap.table == table);
        Ok((session, swap.map_or(table, |swap| &swap.staged).to_owned()))
    }

    fn state_table(&mut self) -> Result<(&mut S, &mut StateTable)> {
        Ok((self.writer.get()?, &mut self.run.as_mut().ok_or_else(no_transaction)?.state))
    }

    fn flush_state(&mut self) -> Result<()> {
        if self.state_table()?.1.needs_creating() {
            let (builder, run) = self.aside()?;
            run.state.create(builder)?;
        }
        self.state_table().and_then(|(writer, state)| state.flush(writer))
    }

    fn queue(&mut self, section: &str, item: &[u8], value: Option<&[u8]>) -> Result<()> {
        if self.state_table()?.1.queue(section, item, value)? { self.flush_state() } else { Ok(()) }
    }

    fn start(&mut self, access: Access) -> Result<Run> {
        let writer = self.writer.fresh()?;
        writer.forget_definitions();
        match access {
            Access::Read => writer.begin_reading()?,
            Access::Write => writer.lock()?,
        }
        let tables = writer.own_tables()?;
        let mut state = StateTable::open(writer, &tables);
        let mut swaps = swap::recorded(writer, &state)?;
        match access {
            Access::Read => swaps.retain(|swap| tables.contains(&swap.staged)),
            Access::Write => swap::recover(writer, &mut state, std::mem::take(&mut swaps), &tables)?,
        }
        Ok(Run { access, state, swaps, has_builder: false, is_decided: false })
    }

    fn clear_up(&mut self, run: &mut Run) -> Result<()> {
        let writer = self.writer.get()?;
        if !run.is_decided {
            for swap in &run.swaps {
                writer.execute(&writer.syntax().drop_table(&swap.staged), &[])?;
            }
        }
        // A swap may have been completed, and still have ended in an error.
        if run.state.is_new && (!run.is_decided || !run.swaps.is_empty()) {
            run.state.drop_if_unused(writer)?;
        }
        writer.unlock()
    }
}

fn no_transaction() -> Error {
    Error::system("the target has no transaction")
}

impl<S: TargetSession> Drop for SqlTarget<S> {
    fn drop(&mut self) {
        let _ = self.rollback();
    }
}

impl<S: TargetSession> Store for SqlTarget<S> {
    fn identity(&mut self, table: &str) -> Result<String> {
        self.aside()?.0.identity(table)
    }

    fn describe(&mut self, table: &str) -> Result<Option<Table>> {
        let (session, name) = self.locate(table)?;
        let found = session.describe(&name)?;
        Ok(found.map(|found| if name == table { found } else { Table { name: table.to_owned(), ..found } }))
    }

    fn scan(&mut self, table: &Table, sink: Sink<Batch>) -> Result<()> {
        let (session, name) = self.locate(&table.name)?;
        session.scan(&Table { name, ..table.clone() }, sink)
    }
}

impl<S: TargetSession> Target for SqlTarget<S> {
    fn begin(&mut self, access: Access) -> Result<()> {
        self.rollback()?;
        self.run = Some(self.start(access).inspect_err(|_| self.writer.close())?);
        Ok(())
    }

    fn commit(&mut self) -> Result<()> {
        let run = self.run.as_mut().ok_or_else(no_transaction)?;
        swap::record(&mut run.state, &run.swaps)?;
        if run.has_builder {
            self.builder.get()?.commit()?;
        }
        self.flush_state()?;
        let (writer, run) = (self.writer.get()?, self.run.as_mut().ok_or_else(no_transaction)?);
        run.is_decided = true;
        if run.swaps.is_empty() {
            writer.commit()?;
        } else {
            writer.swap_in(&run.swaps)?;
            swap::finish(writer, &mut run.state, &run.swaps)?;
        }
        self.rollback()
    }

    fn rollback(&mut self) -> Result<()> {
        let Some(mut run) = self.run.take() else { return Ok(()) };
        self.writer.roll_back();
        if run.has_builder {
            self.builder.roll_back();
        }
        // Closing frees the lock too, and the next run clears up.
        if run.access == Access::Write && self.clear_up(&mut run).is_err() {
            self.writer.close();
        }
        Ok(())
    }

    fn state(&mut self) -> &mut dyn State {
        self
    }

    fn limitations(&mut self, table: &Table) -> Result<Vec<Limitation>> {
        self.aside()?.0.limitations(table)
    }

    fn is_empty(&mut self, table: &str) -> Result<bool> {
        self.locate(table).and_then(|(session, name)| session.is_empty(&name))
    }

    fn fetch(&mut self, table: &Table, keys: &[Key], sink: Sink<Batch>) -> Result<()> {
        let (session, name) = self.locate(&table.name)?;
        let table = Table { name, ..table.clone() };
        for keys in keys.chunks(KEYS_PER_CALL) {
            let keys: Vec<Key> = session.respell(&table, keys)?.into_iter().flatten().collect();
            let wanted: HashSet<&Key> = keys.iter().collect();
            if !keys.is_empty() {
                session.fetch(&table, &keys, &mut |batch| {
                    let is_wanted: Vec<bool> = batch.keys(&table)?.iter().map(|key| wanted.contains(key)).collect();
                    sink(batch.filter(&is_wanted)?)
                })?;
            }
        }
        Ok(())
    }

    fn as_stored(&mut self, table: &Table, batch: &Batch) -> Result<Option<Batch>> {
        self.aside()?.0.as_stored(table, batch)
    }

    fn stored_keys(&mut self, table: &Table, keys: Vec<Key>) -> Result<Vec<Key>> {
        let (session, name) = self.locate(&table.name)?;
        let stored = session.respell(&Table { name, ..table.keys_only() }, &keys)?;
        Ok(stored.into_iter().zip(keys).map(|(stored, key)| stored.unwrap_or(key)).collect())
    }

    fn unfit_rows(&mut self, table: &Table, mode: WriteMode, batch: &Batch) -> Result<Vec<Fault>> {
        let (session, name) = self.locate(&table.name)?;
        session.unfit_rows(&Table { name, ..table.clone() }, mode, batch)
    }

    fn adapt(&mut self, table: &Table) -> Result<()> {
        self.aside()?.0.adapt(table)?;
        self.writer.get().map(S::forget_definitions)
    }

    fn write<'a>(&'a mut self, table: &'a Table, mode: WriteMode) -> Result<Box<dyn TableWriter + 'a>> {
        match mode {
            WriteMode::Apply => {
                // A type can widen, or gain a label, with no change to what the engine knows of it.
                self.adapt(table)?;
                Ok(Box::new(apply::Applier::new(self.writer.get()?, table)?))
            }
            WriteMode::Replace => {
                let (builder, run) = self.aside()?;
                builder.load(table, run.swaps.push_mut(Swap::new(&table.name)))
            }
        }
    }
}

impl<S: TargetSession> State for SqlTarget<S> {
    fn load(&mut self, section: &str, visit: ItemSink) -> Result<()> {
        self.flush_state()?;
        self.state_table().and_then(|(writer, state)| state.load(writer, section, visit))
    }

    fn save(&mut self, section: &str, item: &[u8], value: &[u8]) -> Result<()> {
        self.queue(section, item, Some(value))
    }

    fn remove(&mut self, section: &str, item: &[u8]) -> Result<()> {
        self.queue(section, item, None)
    }

    fn clear(&mut self, section: &str) -> Result<()> {
        self.state_table().and_then(|(writer, state)| state.clear(writer, section))
    }
}
