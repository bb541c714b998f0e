//! A file as a target. It is open only during a transaction.

mod adapt;
mod annotations;
mod apply;
mod archive;
mod contents;
mod deferred;
mod encode;
mod flusher;
mod limitations;
mod links;
mod load;
mod nudge;
mod plan;
mod rtree;
mod staging;
mod state;

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use datumsync_connector::{
    Access, Batch, BatchBuilder, Error, Fault, Key, Limitation, Result, Sink, State, Store, Table, TableWriter, Target,
    WriteMode, file_identity,
};

use crate::Flavour;
use crate::format::layout::Layout;
use crate::format::read::{KeySet, Reader};
use crate::format::{catalog, functions};
use crate::sqlite::{Db, PATIENCE, Trigger, quote, same_name, sidecar};
use archive::Archive;
use flusher::Flusher;
use links::Copied;
use staging::Staging;

/// Changes stay in memory up to this size. Readers are locked out only once they spill, or commit.
const CACHE_KIB: i64 = 96 << 10;

pub struct SqliteTarget {
    path: PathBuf,
    new_flavour: Flavour,
    archive: Option<Archive>,
    transaction: Option<Transaction>,
}

struct Transaction {
    /// Closed before its staging file is removed.
    db: Db,
    staging: Option<Staging>,
    flavour: Flavour,
    access: Access,
    /// The spelling of each table name met so far, by its lower case.
    spellings: HashMap<String, String>,
    copied: Vec<Copied>,
    /// The standard triggers of the tables just replaced, which are added together.
    triggers: Vec<Trigger>,
    _journal_flusher: Option<Flusher>,
}

impl SqliteTarget {
    /// Creates nothing yet. `flavour` is for a new file; an existing one keeps its own.
    pub fn open(path: &Path, flavour: Flavour) -> Result<SqliteTarget> {
        if path.is_dir() || path.file_name().is_none() {
            return Err(Error::usage("this is a folder").at(path.display()).with_cure("name a file"));
        }
        Ok(SqliteTarget { path: path.to_owned(), new_flavour: flavour, archive: None, transaction: None })
    }

    /// A file that keeps rows which its source no longer has is not started afresh once it is deleted.
    #[must_use]
    pub fn keeping_history(self, keeps_history: bool) -> SqliteTarget {
        SqliteTarget { archive: keeps_history.then(|| Archive::of(&self.path)), ..self }
    }

    fn transaction(&mut self) -> Result<&mut Transaction> {
        self.transaction.as_mut().ok_or_else(|| Error::system("the target is used outside a transaction"))
    }

    fn writing(&mut self) -> Result<&mut Transaction> {
        let transaction = self.transaction()?;
        match transaction.access {
            Access::Write if transaction.db.in_transaction() => Ok(transaction),
            Access::Write => Err(transaction.db.fault("the transaction was rolled back")),
            Access::Read => Err(Error::system("the target is written while open for reading")),
        }
    }

    fn open_for_writing(&self) -> Result<(Db, Option<Staging>)> {
        let staging = Staging::unless_present(&self.path)?;
        let db = Db::write(staging.as_ref().map_or(&self.path, Staging::path), &self.path, PATIENCE)?;
        if staging.is_some() {
            // A new file has no old pages to journal, and is flushed once, whole.
            db.batch("PRAGMA journal_mode = MEMORY; PRAGMA synchronous = OFF")?;
        }
        // BEGIN fixes where each statement's own journal goes: in a file, it costs a system call for every page.
        // Sorting may still spill.
        db.batch(&format!("PRAGMA cache_size = -{CACHE_KIB}; PRAGMA temp_store = MEMORY; BEGIN IMMEDIATE"))?;
        db.batch("PRAGMA temp_store = FILE")?;
        Ok((db, staging))
    }
}

impl Store for SqliteTarget {
    fn identity(&mut self, _table: &str) -> Result<String> {
        Ok(file_identity(&self.path))
    }

    fn describe(&mut self, table: &str) -> Result<Option<Table>> {
        let Transaction { db, flavour, .. } = self.transaction()?;
        Ok(catalog::describe(db, *flavour, table)?.map(|(table, _)| table))
    }

    fn scan(&mut self, table: &Table, sink: Sink<Batch>) -> Result<()> {
        let Transaction { db, flavour, .. } = self.transaction()?;
        Reader::new(db, &Layout::of(db, *flavour, &table.name)?, table)?.scan(sink)
    }
}

impl Target for SqliteTarget {
    fn begin(&mut self, access: Access) -> Result<()> {
        self.transaction = None;
        self.archive.iter().try_for_each(|archive| archive.refuse_loss(&self.path))?;
        let (db, staging) = match access {
            Access::Write => self.open_for_writing()?,
            Access::Read if self.path.exists() => (Db::read(&self.path)?, None),
            Access::Read => (Db::in_memory(&self.path)?, None),
        };
        functions::register(&db)?;
        let is_blank = !db.exists("SELECT 1 FROM sqlite_master", [])?;
        let flavour = if is_blank { self.new_flavour } else { catalog::flavour_of(&db)? };
        if is_blank && access == Access::Write && flavour == Flavour::GeoPackage {
            contents::create_geopackage(&db)?;
        }
        let is_journalled = access == Access::Write && staging.is_none();
        let flusher = is_journalled.then(|| Flusher::of_journal(sidecar(&self.path, "-journal"))).transpose()?;
        let (spellings, copied, triggers) = Default::default();
        self.transaction =
            Some(Transaction { db, staging, flavour, access, spellings, copied, triggers, _journal_flusher: flusher });
        Ok(())
    }

    fn commit(&mut self) -> Result<()> {
        let Some(transaction) = self.transaction.take().filter(|each| each.access == Access::Write) else {
            return Ok(());
        };
        let Transaction { db, staging, flavour, copied, triggers, .. } = transaction;
        if !db.in_transaction() {
            return Err(db.fault("the transaction was rolled back"));
        }
        db.add_triggers(triggers)?;
        links::restore(&db, flavour, &copied)?;
        db.batch("COMMIT")?;
        drop(db);
        staging.map_or(Ok(()), Staging::publish)?;
        self.archive.iter().try_for_each(Archive::set_mark)
    }

    fn rollback(&mut self) -> Result<()> {
        // Closing the connection rolls back.
        self.transaction = None;
        Ok(())
    }

    fn state(&mut self) -> &mut dyn State {
        self
    }

    fn limitations(&mut self, table: &Table) -> Result<Vec<Limitation>> {
        limitations::of(self.transaction()?, table)
    }

    fn is_empty(&mut self, table: &str) -> Result<bool> {
        Ok(!self.transaction()?.db.exists(&format!("SELECT 1 FROM main.{} LIMIT 1", quote(table)), [])?)
    }

    fn fetch(&mut self, table: &Table, keys: &[Key], sink: Sink<Batch>) -> Result<()> {
        let Transaction { db, flavour, .. } = self.transaction()?;
        let mut set = KeySet::default();
        keys.iter().for_each(|key| set.push(key.as_bytes(), ()));
        set.settle(|(), ()| ());
        let layout = Layout::of(db, *flavour, &table.name)?;
        let reader = Reader::new(db, &layout, table)?;
        let mut builder = BatchBuilder::new(table);
        reader.find(&set, |()| true, |_, row| reader.push(row, &mut builder)?.map_or(Ok(()), &mut *sink))?;
        builder.finish()?.map_or(Ok(()), sink)
    }

    fn as_stored(&mut self, _table: &Table, _batch: &Batch) -> Result<Option<Batch>> {
        Ok(None)
    }

    fn stored_keys(&mut self, _table: &Table, keys: Vec<Key>) -> Result<Vec<Key>> {
        Ok(keys)
    }

    fn unfit_rows(&mut self, table: &Table, mode: WriteMode, batch: &Batch) -> Result<Vec<Fault>> {
        let encoder = encode::Encoder::planned(self.transaction()?, table, mode)?;
        Ok(encoder.encode(batch, &mut Vec::new())?.1)
    }

    fn adapt(&mut self, table: &Table) -> Result<()> {
        let transaction = self.writing()?;
        limitations::refuse_losses(transaction, table)?;
        adapt::adapt(&transaction.db, transaction.flavour, table)
    }

    fn write<'a>(&'a mut self, table: &'a Table, mode: WriteMode) -> Result<Box<dyn TableWriter + 'a>> {
        let transaction = self.writing()?;
        limitations::refuse_losses(transaction, table)?;
        Ok(match mode {
            WriteMode::Replace => Box::new(load::Loader::new(transaction, table)?),
            WriteMode::Apply => {
                if transaction.triggers.iter().any(|trigger| same_name(&trigger.table, &table.name)) {
                    transaction.db.add_triggers(std::mem::take(&mut transaction.triggers))?;
                }
                Box::new(apply::Applier::new(&transaction.db, transaction.flavour, table)?)
            }
        })
    }
}
