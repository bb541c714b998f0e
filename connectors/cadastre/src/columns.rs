//! These formats have fixed fields, which a table's columns fill by name.

use datumsync_connector::{Batch, Cells, Column, ColumnType, Fault, Limitation, Native, Result, Table, Value};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::lines::LineWriter;

pub fn text_column(name: &str) -> Column {
    Column::new(name, ColumnType::Text { max_chars: None })
}

pub fn native(family: &'static str, style: &impl Serialize, metadata: serde_json::Value) -> Option<Native> {
    Some(Native { family, definition: serde_json::to_value(style).ok()?, metadata })
}

pub fn style_of<S: DeserializeOwned>(table: &Table, family: &str) -> Option<S> {
    S::deserialize(&table.native.as_ref().filter(|native| native.family == family)?.definition).ok()
}

/// The column that has one of a field's names.
pub fn find(table: &Table, names: &[&str]) -> Option<usize> {
    names.iter().find_map(|name| table.column_index(name))
}

/// A geometry is needed, and a column that fills no field would be lost.
pub fn limitations(table: &Table, used: &[Option<usize>], fields: &str) -> Vec<Limitation> {
    let geometry = table.geometry_columns().next().map(|(index, _)| index);
    let unused =
        table.columns.iter().enumerate().filter(|(index, _)| ![used, &[geometry]].concat().contains(&Some(*index)));
    let unused = unused.map(|(_, column)| Limitation {
        text: format!("there is no field for column {:?}; the fields are {fields}", column.name),
        loses_data: !column.is_row_id,
    });
    let shapeless = || Limitation { text: "it has no geometry to write".to_owned(), loses_data: true };
    unused.chain(geometry.is_none().then(shapeless)).collect()
}

/// One row of a batch.
#[derive(Clone, Copy)]
pub struct Row<'a>(&'a [Cells<'a>], usize);

impl<'a> Row<'a> {
    pub fn geometry(self, column: Option<usize>) -> Option<&'a [u8]> {
        if let Value::Blob(wkb) = self.0[column?].get(self.1) { Some(wkb) } else { None }
    }

    /// A cell that may hold commas.
    pub fn list(self, column: Option<usize>) -> Result<Option<String>, String> {
        let value = column.map(|column| self.0[column].get(self.1)).filter(|value| !value.is_null());
        match value.map(|value| value.to_string()) {
            Some(text) if text.contains(['\r', '\n']) => Err("a field holds a line break".to_owned()),
            text => Ok(text),
        }
    }

    pub fn field(self, column: Option<usize>) -> Result<Option<String>, String> {
        match self.list(column)? {
            Some(text) if text.contains(',') => Err("a field holds a comma, which the format cannot quote".to_owned()),
            text => Ok(text),
        }
    }
}

/// `spell` appends a row's lines, or says why the format cannot hold it.
pub fn write_rows(
    batch: &Batch,
    lines: &mut LineWriter,
    mut spell: impl FnMut(Row, &mut String) -> Result<(), String>,
) -> Result<Vec<Fault>> {
    let (cells, mut text, mut faults) = (batch.cells()?, String::new(), Vec::new());
    for row in 0..batch.rows {
        text.clear();
        let outcome = match spell(Row(&cells, row), &mut text) {
            Ok(()) => lines.write(&text)?,
            refused => refused,
        };
        faults.extend(outcome.err().map(|reason| Fault::new(row, reason)));
    }
    Ok(faults)
}
