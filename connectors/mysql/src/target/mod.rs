//! The target: MySQL's share of [`SqlTarget`].

mod adapt;
mod declare;
mod load;
mod spatial_index;
mod write;

use datumsync_connector::{
    Batch, Column, ColumnType, Error, Fault, Key, Limitation, Result, Sink, Table, TableWriter, Target, Value,
    WriteMode,
};
use datumsync_sql::list;
use datumsync_sql::target::{Refused, SqlTarget, Swap, TargetSession, Write};

use crate::catalog::{Attribute, Relation};
use crate::client::Address;
use crate::codec::Codec;
use crate::db::{Connection, Db};
use crate::sql::{literal, quote};

const WORK: &str = "writing to";

/// Connects at the first `begin`, and again whenever a connection was lost.
pub fn open_target(connection: &Connection) -> Result<impl Target + use<>> {
    let address = Address::of(connection)?;
    Ok(SqlTarget::new(move || Db::connect(&address, None)))
}

impl Db {
    /// What is tied to a table itself rather than to its name, and would act on a delete or go with a rename.
    fn attachment(&mut self, relation: &Relation) -> Result<Option<String>> {
        let (database, name) = (literal(&relation.database), literal(&relation.name));
        let sql = format!(
            "SELECT 'trigger', trigger_name FROM information_schema.triggers \
             WHERE event_object_schema = {database} AND event_object_table = {name}"
        );
        let trigger = self.client.first(&sql)?;
        // MariaDB opens every table that it is asked about, so other databases are left out.
        let sql = format!(
            "SELECT 'foreign key', constraint_name FROM information_schema.referential_constraints \
             WHERE {} unique_constraint_schema = {database} AND referenced_table_name = {name}",
            if self.server.is_mariadb { format!("constraint_schema = {database} AND") } else { String::new() }
        );
        Ok(self.client.first(&sql)?.or(trigger).map(|[kind, name]| format!("the {kind} {name:?}")))
    }
}

impl TargetSession for Db {
    fn lock(&mut self) -> Result<()> {
        self.take_lock(WORK)
    }

    fn unlock(&mut self) -> Result<()> {
        self.client.run("ROLLBACK")?;
        // DDL would have committed the transaction that turned out to need it.
        if let Some(sql) = self.owed_alteration.take() {
            self.client.run(&sql)?;
        }
        self.release_lock(WORK)
    }

    fn begin_reading(&mut self) -> Result<()> {
        self.start_snapshot()
    }

    fn forget_definitions(&mut self) {
        self.relations.clear();
    }

    fn identity(&mut self, table: &str) -> Result<String> {
        Ok(self.server.identity_of(&self.server.database, table))
    }

    fn describe(&mut self, table: &str) -> Result<Option<Table>> {
        self.describe_table(table)
    }

    fn scan(&mut self, table: &Table, sink: Sink<Batch>) -> Result<()> {
        self.layout(table)?.scan(&mut self.client, sink)
    }

    fn limitations(&mut self, table: &Table) -> Result<Vec<Limitation>> {
        declare::limitations(self, table)
    }

    fn is_empty(&mut self, table: &str) -> Result<bool> {
        Ok(self.client.first::<1>(&format!("SELECT 1 FROM {} LIMIT 1", quote(table)))?.is_none())
    }

    fn adapt(&mut self, table: &Table) -> Result<()> {
        adapt::adapt(self, table)
    }

    fn unfit_rows(&mut self, table: &Table, mode: WriteMode, batch: &Batch) -> Result<Vec<Fault>> {
        write::unfit_rows(&adapt::planned(self, table, mode)?, batch)
    }

    fn respell(&mut self, table: &Table, keys: &[Key]) -> Result<Vec<Option<Key>>> {
        let layout = self.layout(table)?;
        let respell = |key: &Key| {
            let mut bytes = Vec::new();
            layout.read_key(&layout.fit_key(key)?.values().collect::<Vec<_>>(), &mut bytes);
            Some(Key::from_bytes(&bytes))
        };
        Ok(keys.iter().map(respell).collect())
    }

    fn write_rows(&mut self, table: &Table, write: Write, rows: &[&[Value]]) -> Result<Vec<Refused>> {
        let layout = self.layout(table)?;
        let cell = |row: usize, column: usize| rows[row][column];
        if let Some(sql) = spatial_index::removal(&layout, self.server.is_mariadb, rows.len(), cell) {
            let error =
                Error::cleared_by_rollback("a row has no geometry, so the table has to do without its spatial index")
                    .with_cure(format!("run the command again, or else: {sql};"));
            self.owed_alteration = Some(sql);
            return Err(error);
        }
        match write {
            Write::Insert => write::insert(&mut self.client, &layout, rows.len(), cell),
            Write::Update => write::update(&mut self.client, &layout, rows),
        }
    }

    fn delete_rows(&mut self, table: &Table, keys: &[Key]) -> Result<u64> {
        let layout = self.layout(table)?;
        write::delete(&mut self.client, &layout, keys)
    }

    fn other_columns(&mut self, table: &Table) -> Result<Option<Vec<Column>>> {
        let relation = self.relation(&table.name)?;
        let written: Vec<_> = table.columns.iter().filter_map(|column| relation.position(&column.name)).collect();
        let others = relation
            .attributes
            .iter()
            .enumerate()
            .filter(|(position, own)| !written.contains(position) && !own.is_generated);
        let column = |(_, own): (usize, &Attribute)| match own.codec {
            Codec::Geometry { .. } => Column::new(&own.name, ColumnType::Binary),
            _ => Column::new(&own.name, own.codec.kind()),
        };
        Ok(self.attachment(&relation)?.is_none().then(|| others.map(column).collect()))
    }

    fn load<'a>(&'a mut self, table: &'a Table, swap: &'a mut Swap) -> Result<Box<dyn TableWriter + 'a>> {
        Ok(Box::new(load::Loader::new(self, table, &swap.staged)?))
    }

    /// One statement commits and renames, so the server goes through with both even if the run ends meanwhile.
    fn swap_in(&mut self, swaps: &[Swap]) -> Result<()> {
        let mut renames = Vec::new();
        for Swap { table, staged, retired, .. } in swaps {
            if self.find(table)?.is_some() {
                renames.push(format!("{} TO {retired}", quote(table)));
            }
            renames.push(format!("{staged} TO {}", quote(table)));
        }
        Ok(self.client.run(&format!("RENAME TABLE {}", list(renames))).map(drop)?)
    }

    /// Grants and views go by name, and the indexes were built before the swap.
    fn settle(&mut self, _swap: &Swap) -> Result<()> {
        Ok(())
    }
}
