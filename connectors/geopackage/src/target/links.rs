//! What ties tables together: foreign keys, related tables and layer styles. They name tables, whose names in the
//! target are all known only when a transaction ends.

use datumsync_connector::{Result, Table};

use super::annotations::{insert_keeping_id, install, set};
use super::contents;
use super::plan::Plan;
use crate::Flavour;
use crate::format::catalog::{self, OF_TABLE, declare_extension, text};
use crate::format::definition::Definition;
use crate::sqlite::ddl::{Clause, ClauseKind};
use crate::sqlite::{Db, Record, has_name, join, quote, same_name};

const RELATIONS: (&str, &str) = (
    "gpkgext_relations",
    "id INTEGER PRIMARY KEY AUTOINCREMENT, base_table_name TEXT NOT NULL, \
     base_primary_column TEXT NOT NULL DEFAULT 'id', related_table_name TEXT NOT NULL, \
     related_primary_column TEXT NOT NULL DEFAULT 'id', relation_name TEXT NOT NULL, \
     mapping_table_name TEXT NOT NULL UNIQUE",
);

/// Where QGIS looks for styles.
const STYLES: &str = "layer_styles";
const CREATE_STYLES: &str = "CREATE TABLE layer_styles (id INTEGER PRIMARY KEY AUTOINCREMENT NOT NULL, \
    f_table_catalog TEXT(256), f_table_schema TEXT(256), f_table_name TEXT(256), f_geometry_column TEXT(256), \
    styleName TEXT(30), styleQML TEXT, styleSLD TEXT, useAsDefault BOOLEAN, description TEXT, owner TEXT(30), \
    ui TEXT(30), update_time DATETIME DEFAULT (strftime('%Y-%m-%dT%H:%M:%fZ','now')))";

/// A table that was replaced in this transaction.
pub struct Copied {
    name: String,
    source: Definition,
    /// Those that came from the source, and so not a row id that was added.
    columns: Vec<String>,
    geometry: Option<String>,
    has_foreign_keys: bool,
}

impl Copied {
    pub fn new(table: &Table, plan: Plan) -> Copied {
        Copied {
            name: table.name.clone(),
            has_foreign_keys: plan.sql.has(ClauseKind::ForeignKey),
            source: plan.definition.unwrap_or_default(),
            columns: table.columns.iter().map(|column| column.name.clone()).collect(),
            geometry: table.geometry_columns().next().map(|(index, _)| table.columns[index].name.clone()),
        }
    }
}

struct Links<'a> {
    db: &'a Db,
    copied: &'a [Copied],
}

pub fn restore(db: &Db, flavour: Flavour, copied: &[Copied]) -> Result<()> {
    let links = Links { db, copied };
    let styles_are_copied = copied.iter().any(|table| same_name(&table.name, STYLES));
    for table in copied {
        if table.has_foreign_keys {
            links.aim_foreign_keys(table)?;
        }
        if flavour == Flavour::GeoPackage {
            table.source.relations.iter().try_for_each(|relation| links.relate(table, relation.clone()))?;
            if !styles_are_copied {
                links.add_styles(table)?;
            }
        }
    }
    Ok(())
}

impl Links<'_> {
    /// The table that a source table became, preferring the one that asks.
    fn copy_of<'a>(&'a self, source: &str, asking: &'a Copied) -> Option<&'a Copied> {
        [asking].into_iter().chain(self.copied).find(|table| same_name(&table.source.name, source))
    }

    /// The target's name for a source table, if these columns of it are there with the source's values.
    fn resolve(&self, source: &str, columns: &[String], asking: &Copied) -> Result<Option<String>> {
        if let Some(copy) = self.copy_of(source, asking) {
            return Ok(columns.iter().all(|name| has_name(&copy.columns, name)).then(|| copy.name.clone()));
        }
        let has = |so_far: bool, name: &String| -> Result<bool> { Ok(so_far && self.db.has_column(source, name)?) };
        Ok(columns.iter().try_fold(self.db.has_table(source)?, has)?.then(|| source.to_owned()))
    }

    fn aim_foreign_keys(&self, table: &Copied) -> Result<()> {
        self.db.redefine(&table.name, |sql| {
            for clauses in sql.clause_lists() {
                for clause in std::mem::take(clauses) {
                    clauses.extend(self.aim(table, clause)?);
                }
            }
            Ok(())
        })
    }

    /// A foreign key with no parent in the target would fail every check, so it is dropped.
    fn aim(&self, table: &Copied, mut clause: Clause) -> Result<Option<Clause>> {
        let Some((parent, mut columns, span)) = clause.parent() else { return Ok(Some(clause)) };
        let mut is_rewritten = false;
        if let Some(copy) = self.copy_of(&parent, table).filter(|_| columns.is_empty()) {
            columns.clone_from(&copy.source.primary_key);
            let sql = "SELECT name FROM pragma_table_info(?, 'main') WHERE pk ORDER BY pk";
            is_rewritten = self.db.column::<String>(sql, [&copy.name])? != columns;
        }
        let Some(name) = self.resolve(&parent, &columns, table)? else { return Ok(None) };
        if is_rewritten || !same_name(&name, &parent) {
            let list = join(columns.iter().map(|column| quote(column)), ", ");
            let list = if list.is_empty() { list } else { format!(" ({list})") };
            clause.text.replace_range(span, &(quote(&name) + &list));
        }
        Ok(Some(clause))
    }

    fn relate(&self, mapping: &Copied, mut relation: Record) -> Result<()> {
        for side in ["base", "related"] {
            let (table, column) = (format!("{side}_table_name"), text(&relation, &format!("{side}_primary_column")));
            let Some(name) = self.resolve(text(&relation, &table), &[column.to_owned()], mapping)? else {
                return Ok(());
            };
            set(&mut relation, &table, name);
        }
        set(&mut relation, "mapping_table_name", mapping.name.as_str());
        install(self.db, "gpkg_related_tables", &[RELATIONS])?;
        self.db.execute(&format!("DELETE FROM gpkgext_relations WHERE mapping_{OF_TABLE}"), [&mapping.name])?;
        insert_keeping_id(self.db, RELATIONS.0, relation)?;
        declare_extension(self.db, &mapping.name, None, "gpkg_related_tables")
    }

    /// Styles that the target's users have saved for the table are left alone.
    fn add_styles(&self, table: &Copied) -> Result<()> {
        let db = self.db;
        if table.source.styles.is_empty() {
            return Ok(());
        }
        if !db.has_table(STYLES)? {
            db.batch(CREATE_STYLES)?;
            contents::forget(db, Flavour::GeoPackage, STYLES)?;
            contents::register_in_geopackage(db, &Table { name: STYLES.to_owned(), ..Table::default() }, None)?;
            db.add_triggers(contents::start_counting(db, STYLES)?)?;
        }
        if !db.has_column(STYLES, "f_table_name")?
            || !db.records(STYLES, &format!("f_{OF_TABLE}"), [&table.name])?.is_empty()
        {
            return Ok(());
        }
        for mut style in table.source.styles.iter().cloned() {
            set(&mut style, "f_table_name", table.name.as_str());
            if let Some(geometry) = &table.geometry {
                set(&mut style, "f_geometry_column", geometry.as_str());
            }
            insert_keeping_id(db, STYLES, style)?;
        }
        let rows = db.value("SELECT count(*) FROM layer_styles", [])?.map(i64::cast_unsigned);
        catalog::contents_of(db, STYLES)?.map_or(Ok(()), |_| contents::touch(db, STYLES, None, rows))
    }
}
