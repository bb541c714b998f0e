//! The formats that this crate reads and writes itself.

mod csv;
pub mod dxf;
mod excel;
pub mod json;
mod parquet;

use datumsync_connector::{Limitation, Native, Table};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::Format;

pub fn formats() -> &'static [&'static dyn Format] {
    &[
        &csv::Csv::Commas,
        &csv::Csv::Tabs,
        &json::Json::Array,
        &json::Json::Lines,
        &json::Json::Features,
        &parquet::Parquet,
        &excel::Excel::Xlsx,
        &excel::Excel::Xls,
    ]
}

/// By its name or one of its extensions, in any letter case.
pub fn format_named(name: &str) -> Option<&'static dyn Format> {
    formats().iter().copied().find(|format| format.info().answers_to(name))
}

/// How a source file was laid out, and what else it held, for a target of the same family.
fn native(family: &'static str, definition: &impl Serialize, metadata: &impl Serialize) -> Option<Native> {
    let (definition, metadata) = (serde_json::to_value(definition).ok()?, serde_json::to_value(metadata).ok()?);
    Some(Native { family, definition, metadata })
}

fn native_of<D: DeserializeOwned, M: DeserializeOwned + Default>(table: &Table, family: &str) -> Option<(D, M)> {
    let native = table.native.as_ref().filter(|native| native.family == family)?;
    Some((D::deserialize(&native.definition).ok()?, M::deserialize(&native.metadata).unwrap_or_default()))
}

fn note(text: String) -> Limitation {
    Limitation { text, loses_data: false }
}

fn loss(text: String) -> Limitation {
    Limitation { text, loses_data: true }
}

/// For formats that hold geometry as text and nothing about it.
fn unrecorded_crs(table: &Table) -> Vec<Limitation> {
    let declared = table.geometry_columns().filter_map(|(index, geometry)| {
        let column = &table.columns[index];
        geometry.crs.as_ref().filter(|_| crate::geometry::WktStyle::of(column).srid.is_none()).map(|crs| (column, crs))
    });
    declared
        .map(|(column, crs)| note(format!("the file does not record that {:?} is in {}", column.name, crs.name)))
        .collect()
}
