//! What the target cannot hold, and the rights that writing a table takes.

use datumsync_connector::{ColumnType, Limitation, Result, Table};
use serde::Deserialize;

use super::declare::known_type;
use super::{PostgresTarget, state};
use crate::OWN_SCHEMA;
use crate::catalog::{Extras, crs};
use crate::client::malformed;
use crate::session::Db;
use crate::sql::{MAX_NAME_BYTES, quote};

const MAX_COLUMNS: usize = 1600;
const SYSTEM_COLUMNS: [&str; 6] = ["tableoid", "xmin", "cmin", "xmax", "cmax", "ctid"];

fn stop(text: String) -> Limitation {
    Limitation { text, loses_data: true }
}

fn note(text: String) -> Limitation {
    Limitation { text, loses_data: false }
}

impl PostgresTarget {
    pub(super) fn list_limitations(&mut self, table: &Table) -> Result<Vec<Limitation>> {
        let (stored, (schema, name)) = (self.relation(&table.name)?, self.place(table)?);
        let db = self.session.db()?;
        let user = quote(&db.server.user);
        let mut found = Vec::new();
        let names = [&schema, &name].into_iter().chain(table.columns.iter().map(|column| &column.name));
        for name in names.filter(|name| name.is_empty() || name.len() > MAX_NAME_BYTES) {
            found.push(stop(format!("the name {name:?} is not 1 to {MAX_NAME_BYTES} bytes long; rename it")));
        }
        if table.columns.len() > MAX_COLUMNS {
            found.push(stop(format!("PostgreSQL takes at most {MAX_COLUMNS} columns")));
        }
        found.extend(of_columns(db, table)?);
        found.extend(of_geometries(db, table)?);
        match stored {
            Some(stored) if !stored.is_table() => found.push(stop(format!("{} is not a table", stored.sql_name()))),
            Some(stored) => {
                let sql = "SELECT has_schema_privilege($2, 'USAGE') AND bool_and(has_table_privilege($1::oid, what)) AS value \
                           FROM unnest(ARRAY['SELECT', 'INSERT', 'UPDATE', 'DELETE']) what";
                if db.client.value(sql, &[&stored.oid.to_string(), &stored.schema])? != Some(true) {
                    found.push(stop(format!(
                        "{user} may not write it: GRANT USAGE ON SCHEMA {} TO {user}; \
                         GRANT SELECT, INSERT, UPDATE, DELETE, TRUNCATE ON {} TO {user};",
                        quote(&stored.schema),
                        stored.sql_name()
                    )));
                }
            }
            None => {
                let grant = creation_grant(db, &schema)?;
                found.extend(grant.map(|grant| stop(format!("{user} may not create it: {grant}"))));
            }
        }
        let has_state = crate::catalog::Relation::load(db, OWN_SCHEMA, &state::table_name(db))?.is_some();
        if let Some(grant) = creation_grant(db, OWN_SCHEMA)?.filter(|_| !has_state) {
            found.push(note(format!("a sync, unlike a conversion, needs a place for its state: {grant}")));
        }
        Ok(found)
    }
}

/// What lets the user create a table in a schema, unless it can.
pub fn creation_grant(db: &mut Db, schema: &str) -> Result<Option<String>> {
    #[derive(Deserialize)]
    struct Rights {
        in_schema: Option<bool>,
        in_database: bool,
    }
    let sql = "SELECT has_database_privilege(current_database(), 'CREATE') AS in_database, (
                   SELECT has_schema_privilege(oid, 'CREATE') AND has_schema_privilege(oid, 'USAGE')
                   FROM pg_namespace WHERE nspname = $1) AS in_schema";
    let rights: Rights = db.client.records(sql, &[schema])?.pop().ok_or_else(malformed)?;
    let grant = format!("GRANT USAGE, CREATE ON SCHEMA {} TO {};", quote(schema), quote(&db.server.user));
    Ok(match rights {
        Rights { in_schema: Some(false), .. } => Some(grant),
        Rights { in_schema: None, in_database: false } => Some(format!("CREATE SCHEMA {}; {grant}", quote(schema))),
        _ => None,
    })
}

fn of_columns(db: &mut Db, table: &Table) -> Result<Vec<Limitation>> {
    let extras = Extras::of(table);
    let mut found = Vec::new();
    for column in &table.columns {
        let name = &column.name;
        if SYSTEM_COLUMNS.contains(&name.as_str()) {
            found.push(stop(format!("PostgreSQL reserves the column name {name:?}; rename it")));
        }
        let own = extras.as_ref().and_then(|extras| extras.column(name));
        let is_foreign = own.is_some_and(|own| !own.is_built_in && own.enumeration.is_none());
        match (&column.kind, &column.declared) {
            (ColumnType::Any, _) => found.push(note(format!("the column {name:?} has no one type, and becomes text"))),
            (ColumnType::Other, Some(declared)) if is_foreign && known_type(db, declared)?.is_none() => {
                found.push(note(format!("the target has no type {declared}, so the column {name:?} becomes text")));
            }
            _ => {}
        }
    }
    Ok(found)
}

fn of_geometries(db: &mut Db, table: &Table) -> Result<Vec<Limitation>> {
    let mut found = Vec::new();
    if db.server.postgis_schema.is_none() && table.geometry_columns().next().is_some() {
        let sql = "SELECT current_setting('is_superuser')::bool FROM pg_available_extensions WHERE name = 'postgis'";
        return Ok(vec![match db.client.is_true(sql)? {
            true => note("the target database gets the PostGIS extension".to_owned()),
            false => {
                stop("the target lacks PostGIS: install it, then as a superuser run CREATE EXTENSION postgis;".into())
            }
        }]);
    }
    for crs in table.geometry_columns().filter_map(|(_, column)| column.crs.as_ref()) {
        if crs::find(db, crs)?.is_none() {
            found.push(match db.client.is_true("SELECT has_table_privilege('spatial_ref_sys', 'INSERT')")? {
                true => note(format!("{:?} is added to spatial_ref_sys", crs.name)),
                false => stop(format!("spatial_ref_sys lacks {:?}: {};", crs.name, crs::registration(crs))),
            });
        }
    }
    Ok(found)
}
