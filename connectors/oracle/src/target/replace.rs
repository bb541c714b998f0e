//! Fills a new table beside the old one, and renames it into its place.

use datumsync_connector::{Batch, Error, Fault, Key, Result, Table, TableWriter, Value, Written};
use datumsync_sql::list;
use datumsync_sql::target::{Swap, Write};
use serde::{Deserialize, Serialize};

use super::declare::declaration;
use super::write::Encoder;
use crate::catalog::{Layer, Relation};
use crate::driver::code;
use crate::layout::Layout;
use crate::name::{Name, Qualified, literal};
use crate::session::{COMMIT, Session};
use crate::storage::{MAX_VARCHAR, Storage};
use crate::syntax::{block, immediate, tolerating};

/// What a later run needs to finish the swap.
#[derive(Serialize, Deserialize)]
struct Detail {
    name: Name,
    layers: Vec<(Name, Layer)>,
}

impl Detail {
    fn of(swap: &Swap) -> Result<Detail> {
        Detail::deserialize(&swap.detail)
            .map_err(|_| Error::data("the record of a replaced table is damaged").with_cure("upgrade datumsync"))
    }
}

pub struct Loader<'a> {
    session: &'a mut Session,
    swap: &'a mut Swap,
    destination: Qualified,
    layout: Layout,
    encoder: Encoder,
    inserted: u64,
}

impl<'a> Loader<'a> {
    pub fn new(session: &'a mut Session, table: &Table, swap: &'a mut Swap) -> Result<Self> {
        let (destination, staged) = (session.destination(&table.name)?, session.home.object(&swap.staged));
        session.refuse_losing_dependants(&destination.name)?;
        let attributes = session.attributes_for(table)?;
        let geometries = attributes.iter().filter(|own| own.storage == Storage::Sdo);
        session.refuse_unindexable(&destination.name, geometries.map(|own| &own.name))?;
        let columns = list(attributes.iter().map(declaration));
        session.run(&format!("CREATE TABLE {staged} ({columns}){}", session.home.table_clauses()))?;
        let relation = Relation { from: staged.to_string(), attributes, ..Relation::default() };
        let layout = Layout::new(relation.into(), table)?;
        Ok(Loader { session, swap, destination, encoder: Encoder::new(&layout), layout, inserted: 0 })
    }

    fn copy_grants(&mut self) -> Result<()> {
        let sql = "SELECT privilege, NULL, grantee, grantable FROM user_tab_privs_made WHERE table_name = :1 UNION ALL \
                   SELECT privilege, column_name, grantee, grantable FROM user_col_privs_made WHERE table_name = :2";
        for grant in self.session.records(sql, &[self.destination.name.as_str(); 2])? {
            let column = match grant.text(1) {
                "" => String::new(),
                name if self.layout.attributes().any(|own| own.name.as_str() == name) => {
                    format!(" ({})", Name::exact(name)?)
                }
                _ => continue,
            };
            let grantee =
                if grant.text(2) == "PUBLIC" { "PUBLIC".to_owned() } else { Name::exact(grant.text(2))?.to_string() };
            let option = if grant.text(3) == "YES" { " WITH GRANT OPTION" } else { "" };
            self.session.run(&format!(
                "GRANT {}{column} ON {} TO {grantee}{option}",
                grant.text(0),
                self.layout.relation.from
            ))?;
        }
        Ok(())
    }
}

impl TableWriter for Loader<'_> {
    fn upsert(&mut self, batch: &Batch) -> Result<Vec<Fault>> {
        let cells = batch.cells()?;
        let values: Vec<Value> = (0..batch.rows).flat_map(|row| cells.iter().map(move |own| own.get(row))).collect();
        let rows: Vec<&[Value]> = values.chunks(cells.len().max(1)).collect();
        let refused = self.session.write_encoded(&self.layout, &mut self.encoder, Write::Insert, &rows)?;
        self.inserted += (rows.len() - refused.len()) as u64;
        Ok(refused.into_iter().map(|refused| Fault::new(refused.row, refused.reason)).collect())
    }

    fn delete(&mut self, _: &[Key]) -> Result<()> {
        Err(Error::system("a table that is being replaced has no rows to delete"))
    }

    fn finish(mut self: Box<Self>) -> Result<Written> {
        let (staged, table) = (&self.layout.relation.from, &self.layout.table);
        if !table.key.is_empty() {
            let sql =
                format!("ALTER TABLE {staged} ADD PRIMARY KEY ({})", list(self.layout.key().map(|own| &own.name)));
            self.session.run(&sql).map_err(|failure| match failure.code {
                code::KEY_REPEATED => {
                    Error::data("two rows have the same key").with_cure("name unique columns in `key`")
                }
                _ => failure.error,
            })?;
        }
        if let Some(comment) = table.description.as_ref().filter(|comment| comment.len() <= MAX_VARCHAR as usize) {
            self.session.run(&format!("COMMENT ON TABLE {staged} IS {}", literal(comment)))?;
        }
        self.copy_grants()?;
        let extents = self.layout.attributes().zip(&self.encoder.extents);
        let layers = extents.filter_map(|(own, extent)| Some((own.name.clone(), extent.as_ref()?.layer(&own.layer))));
        self.swap.detail = serde_json::json!(Detail { name: self.destination.name.clone(), layers: layers.collect() });
        Ok(Written { inserted: self.inserted, ..Written::default() })
    }
}

impl Session {
    /// These would follow the old table when it is renamed, and go with it.
    fn refuse_losing_dependants(&mut self, table: &Name) -> Result<()> {
        let sql = "SELECT 'the trigger ' || trigger_name FROM all_triggers WHERE table_owner = USER \
                   AND table_name = :1 \
                   AND trigger_name NOT LIKE 'DATUMSYNC!_%' ESCAPE '!' UNION ALL \
                   SELECT 'the policy ' || policy_name FROM user_policies WHERE object_name = :2";
        let mut found = self.texts(sql, &[table.as_str(); 2])?;
        found.extend(self.is_referred_to(table)?.then(|| "a foreign key that refers to it".to_owned()));
        if found.is_empty() {
            return Ok(());
        }
        Err(Error::data(format!("replacing the target's table would lose {}", found.join(" and ")))
            .with_cure("set `if_exists = \"adopt\"` to keep the table, or drop those first"))
    }

    /// One call, which the server sees through even if this process is killed.
    pub(super) fn rename_all(&mut self, swaps: &[Swap]) -> Result<()> {
        self.check_lock()?;
        let (mut statements, mut renames) = (vec![format!("{COMMIT};")], Vec::new());
        for swap in swaps {
            let table = Qualified::new(&self.user, Detail::of(swap)?.name);
            // Oracle Spatial knows an index's table by name.
            let sql = "SELECT index_name FROM user_indexes WHERE table_name = :1 AND ityp_name LIKE \
                       'SPATIAL!_INDEX%' ESCAPE '!'";
            for index in self.texts(sql, &[table.name.as_str()])? {
                statements.push(tolerating(&format!("DROP INDEX {} FORCE", Name::exact(&index)?), &[code::NO_INDEX]));
            }
            let [retired, staged] = [&swap.retired, &swap.staged].map(|name| self.home.object(name));
            renames.push(tolerating(&format!("ALTER TABLE {table} RENAME TO {}", retired.name), &[code::NO_TABLE]));
            renames.push(immediate(&format!("ALTER TABLE {staged} RENAME TO {}", table.name)));
        }
        statements.extend(renames);
        Ok(self.run(&block(&statements))?)
    }

    pub(super) fn index_swapped(&mut self, swap: &Swap) -> Result<()> {
        let Detail { name, layers } = Detail::of(swap)?;
        // Someone may have dropped the table since a run broke off here.
        if self.record("SELECT 1 FROM user_tables WHERE table_name = :1", &[name.as_str()])?.is_none() {
            return Ok(());
        }
        layers.iter().try_for_each(|(column, layer)| {
            self.register(&name, column, layer)?;
            // Failing here would leave the swap to every later run, which would fail likewise.
            let given_up = self.index_geometry(&name, column, layer, &swap.staged)?;
            self.unindexed.extend(given_up);
            Ok(())
        })
    }
}
