//! Readies an existing table for a definition: new columns, wider types, an index on the key.

use datumsync_connector::{Column, ColumnType, Error, Key, Result, Table};

use super::{contents, plan};
use crate::Flavour;
use crate::format::definition::Definition;
use crate::format::layout::{Layout, StoredColumn};
use crate::format::srs;
use crate::format::types::{self, Affinity};
use crate::sqlite::ddl::{ClauseKind, ColumnSql, TableSql};
use crate::sqlite::{Db, OUR_PREFIX, ObjectKind, join, quote};

const REPLACE_CURE: &str = "replace the table: set `if_exists = \"replace\"` and pass `--recopy`";

pub fn adapt(db: &Db, flavour: Flavour, table: &Table) -> Result<()> {
    let layout = Layout::of(db, flavour, &table.name)?;
    let refuse = |cause: String| db.fault(cause).with_cure(REPLACE_CURE);
    if db.schema()?.table(&table.name).is_none_or(|object| object.kind != ObjectKind::Table) {
        return Err(refuse(format!("{} is not an ordinary table", table.name)));
    }
    let definition = Definition::of(table);
    for column in &table.columns {
        let place = format!("column {} of table {}", column.name, table.name);
        let declared = plan::declared_type(column, definition.as_ref(), flavour);
        let stored = layout.column(&column.name);
        match (&column.kind, stored, stored.and_then(|stored| stored.geometry)) {
            (ColumnType::Geometry(wanted), _, Some(geometry)) => {
                let is_same = match (&wanted.crs, &srs::read(db, flavour, geometry.srs_id)?) {
                    (Some(wanted), Some(stored)) => srs::is_same(wanted, stored),
                    (wanted, stored) => wanted.is_none() && stored.is_none(),
                };
                if !is_same {
                    return Err(refuse(format!("{place} is declared in another CRS")));
                }
            }
            (ColumnType::Geometry(geometry), None, _) if flavour == Flavour::Sqlite => {
                add_column(db, table, column, declared, None)?;
                contents::register_plain_geometry(db, &table.name, column, geometry)?;
            }
            (ColumnType::Geometry(_), _, _) => {
                let cause = format!("table {} has no geometry column named {}", table.name, column.name);
                return Err(db.fault(cause).with_cure(REPLACE_CURE));
            }
            (_, _, Some(_)) => return Err(refuse(format!("{place} holds geometry, and the source's does not"))),
            (_, None, _) => add_column(db, table, column, declared, definition.as_ref())?,
            (_, Some(stored), _) => match fit(db, &layout, column, stored, &declared)? {
                Fit::AsItIs => {}
                Fit::Widened => db.retype(&table.name, &column.name, &declared)?,
                Fit::Never => {
                    return Err(refuse(format!("{place} is {}, and cannot hold {declared}", stored.declared)));
                }
            },
        }
    }
    index_key(db, &Layout::of(db, flavour, &table.name)?, table)
}

fn add_column(
    db: &Db,
    table: &Table,
    column: &Column,
    declared: String,
    definition: Option<&Definition>,
) -> Result<()> {
    let source = definition.and_then(|definition| TableSql::parse(definition.sql.as_deref()?)).unwrap_or_default();
    let clauses = source.column(&column.name).into_iter().flat_map(|source| &source.clauses);
    // SQLite adds only constant defaults.
    let is_constant = |text: &str| !text.contains('(') && !text.to_ascii_uppercase().contains("CURRENT_");
    let default = clauses.filter(|clause| clause.kind == ClauseKind::Default && is_constant(&clause.text));
    let sql = ColumnSql { name: column.name.clone(), declared, clauses: default.cloned().collect() }.render();
    db.execute(&format!("ALTER TABLE {} ADD COLUMN {sql}", quote(&table.name)), []).map(drop)
}

enum Fit {
    AsItIs,
    Widened,
    Never,
}

fn fit(db: &Db, layout: &Layout, column: &Column, stored: &StoredColumn, declared: &str) -> Result<Fit> {
    use ColumnType::*;
    let bits = |kind: &ColumnType| [Boolean, Int16, Int32, Int64].iter().position(|each| each == kind);
    let own = types::kind_of(&stored.declared, layout.flavour);
    let widen_if = |is_narrower: bool| if is_narrower { Fit::Widened } else { Fit::AsItIs };
    let is_number = |kind: &ColumnType| bits(kind).is_some() || matches!(kind, Float32 | Float64);
    Ok(match (&column.kind, &own) {
        _ if stored.is_generated || stored.affinity == Affinity::None => Fit::AsItIs,
        (wanted, own) if bits(wanted).is_some() && bits(own).is_some() => widen_if(bits(wanted) > bits(own)),
        (Float32 | Float64, own) if bits(own).is_some() => {
            // Beyond 2^53, the integers already there would change when read as reals.
            let (table, name) = (quote(&layout.name), quote(&stored.name));
            let sql = format!("SELECT 1 FROM {table} WHERE {name} NOT BETWEEN -9007199254740992 AND 9007199254740992");
            let is_indexed = layout.row_id_name() == Some(&stored.name);
            if is_indexed || db.exists(&sql, [])? { Fit::Never } else { Fit::Widened }
        }
        (Float64, Float32) | (Timestamp { .. }, Date) => Fit::Widened,
        (Text { max_chars: wanted }, Text { max_chars: Some(own) }) => widen_if(wanted.is_none_or(|size| size > *own)),
        (wanted, _) if is_number(wanted) && stored.affinity == Affinity::Text => {
            let sql = format!("SELECT 1 FROM {} WHERE {} NOTNULL", quote(&layout.name), quote(&stored.name));
            if db.exists(&sql, [])? { Fit::Never } else { Fit::Widened }
        }
        (_, own) if is_number(own) && Affinity::of(declared) == Affinity::Text => Fit::Never,
        _ => Fit::AsItIs,
    })
}

/// The affinity that `adapt` would leave a stored column with.
pub fn affinity_after(
    db: &Db,
    layout: &Layout,
    column: &Column,
    stored: &StoredColumn,
    declared: &str,
) -> Result<Affinity> {
    let wanted = Affinity::of(declared);
    let changes = wanted != stored.affinity && matches!(fit(db, layout, column, stored, declared)?, Fit::Widened);
    Ok(if changes { wanted } else { stored.affinity })
}

/// Gives the key a unique index that compares exactly, unless it has one.
pub fn index_key(db: &Db, layout: &Layout, table: &Table) -> Result<()> {
    let key: Vec<&str> = table.key_names().collect();
    if key.is_empty() || layout.indexes.iter().any(|index| index.unique && !index.partial && index.is_exactly(&key)) {
        return Ok(());
    }
    let columns = join(key.iter().map(|name| format!("{} COLLATE BINARY", quote(name))), ", ");
    let (name, on) = (format!("{OUR_PREFIX}key_{}", table.name), quote(&table.name));
    // The index of an earlier key would refuse rows for no reason.
    db.batch(&format!("DROP INDEX IF EXISTS {}", quote(&name)))?;
    let Err(error) = db.execute(&format!("CREATE UNIQUE INDEX {} ON {on} ({columns})", quote(&name)), []) else {
        return Ok(());
    };
    if error.kind() != datumsync_connector::Kind::Data {
        return Err(error);
    }
    let mut statement = db.prepare(&format!("SELECT {columns} FROM {on} GROUP BY {columns} HAVING count(*) > 1"))?;
    let mut rows = statement.query([])?;
    Err(if rows.advance()? { repeated_key(table, &Key::new((0..key.len()).map(|at| rows.get(at)))) } else { error })
}

pub fn repeated_key(table: &Table, key: &Key) -> Error {
    Error::data(format!("more than one row of {} has the key {}", table.name, key.describe(table)))
        .with_cure("give each row its own key, or choose another `key`")
}

/// Tables and indexes share one set of names in a file.
pub fn unused_index_name(db: &Db, wanted: &str) -> Result<String> {
    let mut name = wanted.to_owned();
    for suffix in 2.. {
        if !db.has_table(&name)? && !db.exists("SELECT 1 FROM pragma_index_xinfo(?, 'main')", [&name])? {
            break;
        }
        name = format!("{wanted}_{suffix}");
    }
    Ok(name)
}
