//! Readies a table for a full copy. An existing one is emptied and altered, so it keeps its grants and views.

use datumsync_connector::{ColumnType, Error, Result, Table};
use serde::Deserialize;

use super::declare::Declaration;
use super::{PostgresTarget, has_schema, indexes, views};
use crate::catalog::{Extras, Relation};
use crate::codec::Codec;
use crate::session::Db;
use crate::sql::{list, literal, qualified, quote};

/// An object that is dropped for a while.
#[derive(Deserialize)]
pub struct SetAside {
    pub removal: String,
    pub restoration: String,
}

/// The foreign keys that refer to a table.
pub fn references(db: &mut Db, relation: &Relation) -> Result<Vec<SetAside>> {
    let sql = "SELECT format('ALTER TABLE %s DROP CONSTRAINT %I', conrelid::regclass, conname) AS removal,
                   format('ALTER TABLE %s ADD CONSTRAINT %I %s', conrelid::regclass, conname, pg_get_constraintdef(oid))
                   AS restoration
               FROM pg_constraint WHERE contype = 'f' AND confrelid = $1::oid AND conparentid = 0";
    Ok(db.client.records(sql, &[&relation.oid.to_string()])?)
}

impl PostgresTarget {
    /// Returns the statements that bring back the indexes it dropped.
    pub(super) fn replace(&mut self, table: &Table) -> Result<Vec<String>> {
        let stored = self.relation(&table.name)?;
        let (schema, name) = match &stored {
            Some(stored) => (stored.schema.clone(), stored.name.clone()),
            None => self.place(table)?,
        };
        if !has_schema(self.session.db()?, &schema)? {
            self.alter(&[format!("CREATE SCHEMA {}", quote(&schema))])?;
        }
        let extras = Extras::of(table);
        let declarations = table.columns.iter().map(|column| self.declare(&schema, table, extras.as_ref(), column));
        let declarations = declarations.collect::<Result<Vec<_>>>()?;
        self.remember_columns(table)?;
        if let Some(stored) = stored {
            self.empty(&stored)?;
            self.reshape(&stored, table, &declarations)?;
            let stored = self.existing(&table.name)?;
            let indexes = indexes::rebuildable(self.session.db()?, &stored)?;
            self.alter(&indexes.iter().map(|index| index.removal.clone()).collect::<Vec<_>>())?;
            return Ok(indexes.into_iter().map(|index| index.restoration).collect());
        }
        let name = qualified(&schema, &name);
        let definition =
            |(index, declaration): (usize, &Declaration)| declaration.definition(is_required(table, index));
        let mut statements =
            vec![format!("CREATE TABLE {name} ({})", list(declarations.iter().enumerate().map(definition)))];
        statements.extend(table.description.iter().map(|text| format!("COMMENT ON TABLE {name} IS {}", literal(text))));
        for column in &table.columns {
            let comment = extras.as_ref().and_then(|extras| extras.column(&column.name)?.comment.as_deref());
            let place = quote(&column.name);
            statements.extend(comment.map(|text| format!("COMMENT ON COLUMN {name}.{place} IS {}", literal(text))));
        }
        self.alter(&statements).map(|()| Vec::new())
    }

    /// Foreign keys are checked again at the commit, when every table has its rows. None of them cascades.
    fn empty(&mut self, stored: &Relation) -> Result<()> {
        if stored.kind == 'r' && stored.members.len() > 1 {
            return Err(Error::data(format!(
                "other tables inherit from {}, and would be emptied too",
                stored.sql_name()
            ))
            .with_cure("set `if_exists` to \"adopt\", or choose another target"));
        }
        let (db, transaction) = self.parts()?;
        let references = references(db, stored)?;
        transaction.before_commit.extend(references.iter().map(|reference| reference.restoration.clone()));
        let mut statements = vec!["SET CONSTRAINTS ALL IMMEDIATE".to_owned()];
        statements.extend(references.into_iter().map(|reference| reference.removal));
        statements.push(format!("TRUNCATE {}", stored.sql_name()));
        self.alter(&statements)
    }

    fn reshape(&mut self, stored: &Relation, table: &Table, declarations: &[Declaration]) -> Result<()> {
        let (mut drops, mut changes, mut disturbed) = (Vec::new(), Vec::new(), Vec::new());
        if let Some(key) = stored.primary_key().filter(|key| !key.columns.iter().eq(table.key_names())) {
            drops.push(format!("DROP CONSTRAINT {}", quote(&key.name)));
        }
        // A column cannot move, and dropping it would take its indexes, checks and grants. So new ones go last.
        let mut is_kept = vec![false; table.columns.len()];
        for attribute in &stored.attributes {
            let column = quote(&attribute.name);
            let is_spatial = matches!(Codec::of(attribute), Codec::Geometry(_));
            let place = table.columns.iter().position(|wanted| {
                let wants_spatial = matches!(wanted.kind, ColumnType::Geometry(_));
                wanted.name == attribute.name && is_spatial == wants_spatial && !attribute.is_generated
            });
            let Some(kept) = place else {
                drops.push(format!("DROP COLUMN {column}"));
                disturbed.push(attribute.number);
                continue;
            };
            let wanted = &declarations[kept];
            if attribute.checked_srid != wanted.checked_srid {
                let sql = "SELECT format('DROP CONSTRAINT %I', conname) AS value FROM pg_constraint WHERE conrelid = $1::oid \
                           AND conkey = ARRAY[$2::int2] AND pg_get_constraintdef(oid) LIKE '%st\\_srid(%'";
                let place = [stored.oid.to_string(), attribute.number.to_string()];
                drops.extend(self.session.db()?.client.values::<String>(sql, &[&place[0], &place[1]])?);
                changes.extend(wanted.check().map(|check| format!("ADD {check}")));
            }
            if !attribute.declared.eq_ignore_ascii_case(&wanted.sql_type) {
                drops.push(format!("ALTER {column} DROP DEFAULT"));
                changes.push(format!("ALTER {column} TYPE {} USING NULL", wanted.sql_type));
                disturbed.push(attribute.number);
            }
            if attribute.not_null != is_required(table, kept) {
                changes.push(format!("ALTER {column} {} NOT NULL", if attribute.not_null { "DROP" } else { "SET" }));
            }
            is_kept[kept] = true;
        }
        let added = declarations.iter().enumerate().filter(|&(index, _)| !is_kept[index]);
        changes.extend(added.map(|(index, wanted)| format!("ADD {}", wanted.definition(is_required(table, index)))));
        self.alter_under_views(stored, &disturbed, &[drops, changes])
    }

    /// Runs each group of actions as one `ALTER TABLE`. Views that use the `disturbed` columns are made anew.
    pub(super) fn alter_under_views(
        &mut self,
        stored: &Relation,
        disturbed: &[i16],
        groups: &[Vec<String>],
    ) -> Result<()> {
        let views = views::using(self.session.db()?, stored, disturbed)?;
        let groups = groups.iter().filter(|actions| !actions.is_empty());
        let mut statements: Vec<String> = views.iter().rev().map(|view| view.aside.removal.clone()).collect();
        statements.extend(groups.map(|actions| format!("ALTER TABLE {} {}", stored.sql_name(), list(actions))));
        self.alter(&statements)?;
        views.into_iter().try_for_each(|view| {
            self.alter(&[view.aside.restoration]).map_err(|error| {
                let error = error.at(format_args!("the view {} does not fit the table's new columns", view.name));
                error.with_cure("change or drop the view, then run the command again")
            })
        })
    }
}

fn is_required(table: &Table, index: usize) -> bool {
    !table.columns[index].nullable || table.key.contains(&index)
}
