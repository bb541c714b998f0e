//! The target: one transaction holds a window's rows and state.

mod apply;
mod cascades;
mod declare;
mod evolve;
mod indexes;
mod limits;
mod load;
mod replace;
mod sets;
mod state;
mod views;

use std::collections::HashMap;

use datumsync_connector::{
    Access, Batch, Error, Fault, Key, Limitation, Result, Sink, State, Store, Table, TableWriter, Target, WriteMode,
};

use crate::LOCK_CLASS;
use crate::catalog::{Extras, Relation, crs};
use crate::client::failure::LOCK_NOT_AVAILABLE;
use crate::codec::Codec;
use crate::layout::Layout;
use crate::session::{Connection, Db, Session};
use crate::sql::{literal, qualified};

pub struct PostgresTarget {
    session: Session,
    transaction: Option<Transaction>,
}

#[derive(Default)]
struct Transaction {
    /// By the name they were asked for. Forgotten at each change of a definition.
    relations: HashMap<String, Option<Relation>>,
    state: state::Pending,
    applied: Vec<cascades::Applied>,
    before_commit: Vec<String>,
    /// Whether it may have added PostGIS or a CRS.
    has_installed: bool,
}

impl PostgresTarget {
    /// Connects at the first `begin`, and again whenever the connection was lost.
    pub fn open(connection: &Connection) -> Result<Self> {
        Ok(PostgresTarget { session: Session::new(connection)?, transaction: None })
    }

    fn parts(&mut self) -> Result<(&mut Db, &mut Transaction)> {
        let transaction = self.transaction.as_mut().ok_or_else(|| Error::system("the target has no transaction"))?;
        Ok((self.session.db()?, transaction))
    }

    fn relation(&mut self, name: &str) -> Result<Option<Relation>> {
        let (db, transaction) = self.parts()?;
        if !transaction.relations.contains_key(name) {
            let found = Relation::find(db, name, !db.has_own_schema)?;
            transaction.relations.insert(name.to_owned(), found);
        }
        Ok(transaction.relations[name].clone())
    }

    fn existing(&mut self, name: &str) -> Result<Relation> {
        self.relation(name)?.ok_or_else(|| Error::data(format!("the target has no table {name:?}")))
    }

    /// Runs statements that change a definition.
    fn alter(&mut self, statements: &[String]) -> Result<()> {
        let (db, transaction) = self.parts()?;
        if !statements.is_empty() {
            transaction.relations.clear();
            db.client.run(&statements.join(";\n"))?;
        }
        Ok(())
    }

    /// The schema and name of a table that does not exist yet. What precedes a dot is a schema only if there is
    /// reason to think so, since a file's name may have dots too.
    fn place(&mut self, table: &Table) -> Result<(String, String)> {
        let db = self.session.db()?;
        if let Some((schema, name)) = table.name.split_once('.') {
            let is_sources = Extras::of(table).is_some_and(|extras| extras.schema == schema);
            if schema == db.server.schema || !db.has_own_schema && (is_sources || has_schema(db, schema)?) {
                return Ok((schema.to_owned(), name.to_owned()));
            }
        }
        Ok((db.server.schema.clone(), table.name.clone()))
    }

    /// A geometry column that takes any SRID is given that of the table's CRS.
    fn layout(&mut self, table: &Table, registers: bool) -> Result<Layout> {
        let mut layout = Layout::new(&self.existing(&table.name)?, table)?;
        let db = self.session.db()?;
        for (index, column) in table.geometry_columns() {
            if let (Codec::Geometry(spatial), Some(crs)) = (&mut layout.fields[index].codec, &column.crs)
                && spatial.srid == 0
            {
                spatial.srid = if registers { crs::register(db, Some(crs))? } else { crs::find(db, crs)?.unwrap_or(0) };
            }
        }
        Ok(layout)
    }

    fn lock(&mut self) -> Result<()> {
        let db = self.session.db()?;
        let schema = literal(&db.server.schema);
        let sql = format!(
            "SELECT set_config('synchronous_commit', 'local', true) WHERE current_setting('synchronous_commit') = 'off';
             SET CONSTRAINTS ALL DEFERRED;
             SELECT pg_advisory_xact_lock({LOCK_CLASS}, hashtext('target ' || {schema}))"
        );
        db.client.run(&sql).map_err(|failure| match failure.is(LOCK_NOT_AVAILABLE) {
            true => Error::unavailable(format!("another run is still writing to the schema {schema}")),
            false => failure.into(),
        })
    }
}

fn has_schema(db: &mut Db, schema: &str) -> Result<bool> {
    let sql = "SELECT true AS value FROM pg_namespace WHERE nspname = $1";
    Ok(db.client.value(sql, &[schema])?.unwrap_or(false))
}

impl Store for PostgresTarget {
    fn identity(&mut self, table: &str) -> Result<String> {
        let relation = self.relation(table)?;
        let db = self.session.db()?;
        Ok(relation.map_or_else(|| qualified(&db.server.schema, table), |relation| relation.identity(db)))
    }

    fn describe(&mut self, table: &str) -> Result<Option<Table>> {
        self.relation(table)?.map(|relation| relation.describe(self.session.db()?)).transpose()
    }

    fn scan(&mut self, table: &Table, sink: Sink<Batch>) -> Result<()> {
        self.layout(table, false)?.scan(&mut self.session.db()?.client, table, sink)
    }
}

impl Target for PostgresTarget {
    fn begin(&mut self, access: Access) -> Result<()> {
        self.rollback()?;
        self.session.start(match access {
            Access::Read => "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY",
            Access::Write => "BEGIN",
        })?;
        self.transaction = Some(Transaction::default());
        if access == Access::Write {
            self.lock()?;
        }
        self.open_state()
    }

    fn commit(&mut self) -> Result<()> {
        self.refuse_cascades()?;
        self.flush_state()?;
        let (db, transaction) = self.parts()?;
        // In a failed transaction, COMMIT alone would roll back and report no error.
        transaction.before_commit.extend(["SELECT".to_owned(), "COMMIT".to_owned()]);
        db.client.run(&transaction.before_commit.join(";\n"))?;
        self.transaction = None;
        Ok(())
    }

    fn rollback(&mut self) -> Result<()> {
        match self.transaction.take() {
            // What the connection knows may have been undone as well.
            Some(transaction) if transaction.has_installed => self.session.close(),
            Some(_) => self.session.roll_back(),
            None => {}
        }
        Ok(())
    }

    fn state(&mut self) -> &mut dyn State {
        self
    }

    fn limitations(&mut self, table: &Table) -> Result<Vec<Limitation>> {
        self.list_limitations(table)
    }

    fn is_empty(&mut self, table: &str) -> Result<bool> {
        let sql = format!("SELECT NOT EXISTS (SELECT FROM {})", self.existing(table)?.sql_name());
        Ok(self.session.db()?.client.is_true(&sql)?)
    }

    fn fetch(&mut self, table: &Table, keys: &[Key], sink: Sink<Batch>) -> Result<()> {
        self.layout(table, false)?.fetch(&mut self.session.db()?.client, table, keys, &mut |(batch, _)| sink(batch))
    }

    fn as_stored(&mut self, _table: &Table, _batch: &Batch) -> Result<Option<Batch>> {
        Ok(None)
    }

    fn stored_keys(&mut self, table: &Table, keys: Vec<Key>) -> Result<Vec<Key>> {
        let table = table.keys_only();
        self.layout(&table, false)?.respell(&mut self.session.db()?.client, &table, keys)
    }

    fn unfit_rows(&mut self, table: &Table, mode: WriteMode, batch: &Batch) -> Result<Vec<Fault>> {
        let mut faults = Vec::new();
        self.planned_layout(table, mode)?.encode(&batch.cells()?, batch.rows, &mut faults);
        Ok(faults)
    }

    fn adapt(&mut self, table: &Table) -> Result<()> {
        self.refuse_other_crs(table)?;
        self.evolve(table)?;
        self.index_key(table)
    }

    fn write<'a>(&'a mut self, table: &'a Table, mode: WriteMode) -> Result<Box<dyn TableWriter + 'a>> {
        Ok(match mode {
            WriteMode::Replace => {
                let indexes = self.replace(table)?;
                self.add_labels(table)?;
                Box::new(load::Loader::new(self, table, indexes)?)
            }
            WriteMode::Apply => {
                self.evolve(table)?;
                self.add_labels(table)?;
                Box::new(apply::Applier::new(self, table)?)
            }
        })
    }
}
