//! Decides the SQL definition of a table that is about to be created.

use std::path::Path;

use datumsync_connector::{Column, ColumnType, Result, Table};

use crate::Flavour;
use crate::format::definition::{Definition, has_attribute_tables};
use crate::format::types;
use crate::sqlite::ddl::{self, Clause, ClauseKind, ColumnSql, IndexSql, TableSql};
use crate::sqlite::{Db, has_name, join, quote, same_name};

pub struct Plan {
    pub sql: TableSql,
    pub indexes: Vec<IndexSql>,
    /// Whether it gets an entry in `gpkg_contents`.
    pub is_registered: bool,
    pub definition: Option<Definition>,
    /// A sentence for each constraint or index of the source that cannot be recreated.
    pub left_out: Vec<String>,
}

impl Plan {
    pub fn new(db: &Db, flavour: Flavour, table: &Table) -> Result<Plan> {
        let definition = Definition::of(table);
        let is_registered = flavour == Flavour::GeoPackage && !stays_unregistered(db, table, definition.as_ref())?;
        let mut plan = Plan { sql: TableSql::default(), indexes: vec![], is_registered, definition, left_out: vec![] };
        let row_id = plan.row_id(table);
        for column in &table.columns {
            let is_source_row_id = plan.source_row_id().is_some_and(|name| same_name(name, &column.name));
            let declared = match row_id == Some(&column.name) || is_source_row_id {
                true => "INTEGER".to_owned(),
                false => declared_type(column, plan.definition.as_ref(), flavour),
            };
            plan.sql.columns.push(ColumnSql { name: column.name.clone(), declared, clauses: vec![] });
        }
        let keeps_primary_key = match row_id {
            Some(name) => plan.source_row_id().is_some_and(|own| same_name(own, name)),
            None => !is_registered,
        };
        let source = plan.definition.as_ref().and_then(|definition| TableSql::parse(definition.sql.as_deref()?));
        if let Some(source) = &source {
            plan.inherit(table, source, keeps_primary_key)?;
            plan.inherit_options(source, flavour);
        }
        for (column, sql) in table.columns.iter().zip(&mut plan.sql.columns) {
            let inherits = source.as_ref().is_some_and(|source| source.column(&column.name).is_some());
            if !column.nullable && !inherits {
                sql.clauses.push(Clause::new(ClauseKind::NotNull, "NOT NULL"));
            }
        }
        if !plan.sql.has(ClauseKind::PrimaryKey) {
            plan.add_primary_key(table, row_id);
        }
        Ok(plan)
    }

    fn source_row_id(&self) -> Option<&str> {
        self.definition.as_ref()?.row_id.as_deref()
    }

    /// The column that becomes the INTEGER PRIMARY KEY.
    fn row_id<'t>(&self, table: &'t Table) -> Option<&'t String> {
        let column = match table.key[..] {
            [] => table.columns.iter().find(|column| column.is_row_id)?,
            [only] => &table.columns[only],
            _ => return None,
        };
        let is_integer = matches!(column.kind, ColumnType::Int16 | ColumnType::Int32 | ColumnType::Int64);
        // Any other column of SQLite's may hold text, whatever its type.
        let is_safe = match &self.definition {
            Some(_) => self.source_row_id().is_some_and(|name| same_name(name, &column.name)),
            None => !column.nullable,
        };
        (is_integer && (column.is_row_id || is_safe)).then_some(&column.name)
    }

    fn add_primary_key(&mut self, table: &Table, row_id: Option<&String>) {
        let text = if self.is_registered { "PRIMARY KEY AUTOINCREMENT" } else { "PRIMARY KEY" };
        let primary_key = Clause::new(ClauseKind::PrimaryKey, text);
        if let Some(column) = self.sql.columns.iter_mut().find(|column| Some(&column.name) == row_id) {
            column.clauses.insert(0, primary_key);
        } else if self.is_registered || self.sql.columns.is_empty() {
            let wanted = self.source_row_id().filter(|name| table.column_index(name).is_none()).unwrap_or("fid");
            let clauses = vec![primary_key, Clause::new(ClauseKind::NotNull, "NOT NULL")];
            let column = ColumnSql { name: table.unused_name(wanted), declared: "INTEGER".to_owned(), clauses };
            self.sql.columns.insert(0, column);
        } else if self.definition.is_none() && !table.key.is_empty() {
            let text = format!("PRIMARY KEY ({})", join(table.key_names().map(quote), ", "));
            self.sql.constraints.push(Clause::new(ClauseKind::PrimaryKey, text));
        }
    }

    /// Takes over each clause and index of the source that still makes sense.
    fn inherit(&mut self, table: &Table, source: &TableSql, keeps_primary_key: bool) -> Result<()> {
        let Some(definition) = &self.definition else { return Ok(()) };
        let names = || source.columns.iter().map(|column| column.name.as_str());
        let kept = |name: &str| table.columns.iter().find(|column| same_name(&column.name, name));
        let dropped: Vec<&str> = names().filter(|name| kept(name).is_none()).collect();
        // A value computed from these would differ from the one that the row brings.
        let is_changed = |column: &Column| column.declared.is_none() || matches!(column.kind, ColumnType::Geometry(_));
        let changed: Vec<&str> = names().filter(|name| kept(name).is_none_or(is_changed)).collect();
        let mut probe = Probe { db: None, columns: self.sql.columns.clone() };
        let left_out = &mut self.left_out;
        let mut adopt = |clause: &Clause, owner: Option<&str>| -> Result<Option<Clause>> {
            let clause = match clause.kind {
                ClauseKind::PrimaryKey if !keeps_primary_key => clause.as_unique(),
                kind => Clause::new(kind, ddl::unqualified(&clause.text, &definition.name)),
            };
            let is_stale = clause.kind == ClauseKind::Generated
                && (ddl::mentions(&clause.text, &changed) || owner.is_some_and(|owner| has_name(&changed, owner)));
            if !is_stale && !ddl::mentions(&clause.text, &dropped) && probe.accepts_clause(&clause, owner)? {
                return Ok(Some(clause));
            }
            // The clause itself may quote coordinates.
            let what = if clause.kind == ClauseKind::Generated { "the formula" } else { "a constraint" };
            let owner = owner.map_or("the table".to_owned(), |name| format!("column {name}"));
            let is_row_id = definition.row_id.as_ref().is_some_and(|name| ddl::mentions(&clause.text, &[name]));
            left_out.extend((!is_row_id).then(|| format!("{what} of {owner} {CANNOT_BE_RECREATED}")));
            Ok(None)
        };
        for column in &mut self.sql.columns {
            for clause in source.column(&column.name).iter().flat_map(|source| &source.clauses) {
                column.clauses.extend(adopt(clause, Some(&column.name))?);
            }
        }
        for clause in &source.constraints {
            self.sql.constraints.extend(adopt(clause, None)?);
        }
        for mut index in definition.indexes.iter().filter_map(|sql| IndexSql::parse(sql)) {
            index.body = ddl::unqualified(&index.body, &definition.name);
            if !ddl::mentions(&index.body, &dropped) && probe.accepts_index(&index)? {
                self.indexes.push(index);
            } else {
                self.left_out.push(format!("index {} {CANNOT_BE_RECREATED}", index.name));
            }
        }
        Ok(())
    }

    fn inherit_options(&mut self, source: &TableSql, flavour: Flavour) {
        self.sql.without_rowid = source.without_rowid && self.sql.has(ClauseKind::PrimaryKey);
        // STRICT suits only the source's own types. Without it, ANY would convert text to numbers.
        let is_same_flavour = self.definition.as_ref().is_some_and(|definition| definition.flavour() == flavour);
        let is_own = |column: &ColumnSql| {
            source.column(&column.name).is_some_and(|own| same_name(&own.declared, &column.declared))
        };
        self.sql.strict = source.strict && is_same_flavour && self.sql.columns.iter().all(is_own);
        if source.strict && !self.sql.strict {
            let untyped = self.sql.columns.iter_mut().filter(|column| same_name(&column.declared, "ANY"));
            untyped.for_each(|column| column.declared.clear());
        }
    }
}

const CANNOT_BE_RECREATED: &str =
    "is left out: it needs a column, function or collation that is changed or absent here";

/// A table that the source GeoPackage does not register stays so, unless that would hide it from GDAL.
fn stays_unregistered(db: &Db, table: &Table, definition: Option<&Definition>) -> Result<bool> {
    let Some(definition) = definition.filter(|source| source.in_geopackage && !source.is_registered) else {
        return Ok(false);
    };
    let is_shown_alike = definition.is_hidden || !db.has_table("gpkg_contents")? || !has_attribute_tables(db)?;
    Ok(table.geometry_columns().next().is_none() && is_shown_alike)
}

/// The source's own spelling where it means the same in the target, and otherwise the flavour's.
pub fn declared_type(column: &Column, definition: Option<&Definition>, flavour: Flavour) -> String {
    let by_kind = types::declare(&column.kind, flavour);
    let Some((declared, definition)) = column.declared.as_deref().zip(definition) else { return by_kind };
    let source_flavour = definition.flavour();
    if types::kind_of(declared, source_flavour) != column.kind {
        by_kind
    } else if source_flavour == flavour {
        let is_plain = |text: &str| text.chars().all(|c| c.is_ascii_alphanumeric() || " _,".contains(c));
        let (name, size) = declared.strip_suffix(')').and_then(|rest| rest.split_once('(')).unwrap_or((declared, ""));
        if is_plain(name) && is_plain(size) { declared.to_owned() } else { quote(declared) }
    } else if types::is_decimal(declared) {
        if flavour == Flavour::GeoPackage { "REAL" } else { "NUMERIC" }.to_owned()
    } else {
        by_kind
    }
}

/// Tries SQL on a scratch database that, like other programs, has only SQLite's own functions and collations.
struct Probe {
    db: Option<Db>,
    columns: Vec<ColumnSql>,
}

impl Probe {
    fn accepts_clause(&mut self, clause: &Clause, owner: Option<&str>) -> Result<bool> {
        if !clause.text.contains('(') && clause.kind != ClauseKind::Other {
            return Ok(true);
        }
        let mut sql = TableSql { columns: self.columns.clone(), ..TableSql::default() };
        match sql.columns.iter_mut().find(|column| Some(column.name.as_str()) == owner) {
            Some(column) => column.clauses.push(clause.clone()),
            None => sql.constraints.push(clause.clone()),
        }
        self.accepts(&[sql.render("probe")])
    }

    fn accepts_index(&mut self, index: &IndexSql) -> Result<bool> {
        let sql = TableSql { columns: self.columns.clone(), ..TableSql::default() };
        self.accepts(&[sql.render("probe"), index.render("probe_index", "probe")])
    }

    fn accepts(&mut self, statements: &[String]) -> Result<bool> {
        let db = match &mut self.db {
            Some(db) => db,
            none => none.insert(Db::in_memory(Path::new("memory"))?),
        };
        db.batch("BEGIN")?;
        let accepted = statements.iter().all(|statement| db.execute(statement, []).is_ok());
        db.batch("ROLLBACK").map(|()| accepted)
    }
}
