//! What a file cannot hold as it is.

use std::collections::HashMap;

use datumsync_connector::{ColumnType, Limitation, Result, Table};

use super::Transaction;
use super::plan::{self, Plan};
use crate::Flavour;
use crate::format::catalog;
use crate::format::definition::Definition;

/// SQLite's default limit, less one for a row id.
const MAX_COLUMNS: usize = 1999;

pub fn of(transaction: &mut Transaction, table: &Table) -> Result<Vec<Limitation>> {
    let losses = losses(transaction, table)?;
    let notes = if losses.is_empty() { notes(transaction, table)? } else { Vec::new() };
    let marked = |texts: Vec<String>, loses_data| texts.into_iter().map(move |text| Limitation { text, loses_data });
    Ok(marked(losses, true).chain(marked(notes, false)).collect())
}

pub fn refuse_losses(transaction: &mut Transaction, table: &Table) -> Result<()> {
    losses(transaction, table)?.first().map_or(Ok(()), |loss| Err(transaction.db.fault(loss)))
}

fn losses(Transaction { db, flavour, spellings, .. }: &mut Transaction, table: &Table) -> Result<Vec<String>> {
    let name = &table.name;
    let mut losses = Vec::new();
    let mut lose_if = |condition: bool, text: &dyn Fn() -> String| losses.extend(condition.then(text));
    let is_unusable = |name: &str| name.contains('\0');
    lose_if(catalog::is_reserved(name, *flavour) || name.is_empty() || is_unusable(name), &|| {
        format!("the table name {name:?} is reserved or not allowed; give the table another with `target`")
    });
    let first = spellings.entry(name.to_ascii_lowercase()).or_insert_with(|| name.clone());
    lose_if(first != name, &|| {
        format!("tables {first} and {name} differ only in letter case; rename one with `target`")
    });
    lose_if(table.columns.len() > MAX_COLUMNS, &|| format!("SQLite holds at most {MAX_COLUMNS} columns; `drop` some"));
    let mut seen = HashMap::new();
    for column in table.columns.iter().map(|column| &column.name) {
        let twin = seen.insert(column.to_ascii_lowercase(), column);
        lose_if(twin.is_some(), &|| {
            format!("columns {} and {column} have the same name to SQLite; `rename` one", twin.unwrap_or(column))
        });
        lose_if(is_unusable(column), &|| format!("the column name {column:?} is not allowed; `rename` it"));
    }
    let geometries: Vec<&str> = table.geometry_columns().map(|(index, _)| table.columns[index].name.as_str()).collect();
    lose_if(*flavour == Flavour::GeoPackage && geometries.len() > 1, &|| {
        format!("a GeoPackage table holds one geometry column, not {}; `drop` all but one", geometries.join(" and "))
    });
    lose_if(table.geometry_columns().any(|(index, _)| table.key.contains(&index)), &|| {
        "a geometry column cannot be part of the key; choose another `key`".to_owned()
    });
    lose_if(!geometries.is_empty() && catalog::has_foreign_geometry(db)?, &|| {
        "geometry cannot be added to a SpatiaLite or FDO database; write to a GeoPackage".to_owned()
    });
    Ok(losses)
}

fn notes(transaction: &Transaction, table: &Table) -> Result<Vec<String>> {
    let definition = Definition::of(table);
    let mut notes = Vec::new();
    for column in &table.columns {
        let declared = plan::declared_type(column, definition.as_ref(), transaction.flavour);
        let what = match column.kind {
            ColumnType::Decimal { .. } => "is stored as text, which keeps every digit",
            ColumnType::Time | ColumnType::Uuid | ColumnType::Other if declared == "TEXT" => "is stored as text",
            ColumnType::Any if declared == "BLOB" => "has no one type, and is declared BLOB, which keeps each value",
            _ => continue,
        };
        notes.push(format!("column {} {what}", column.name));
    }
    notes.extend(Plan::new(&transaction.db, transaction.flavour, table)?.left_out);
    Ok(notes)
}
