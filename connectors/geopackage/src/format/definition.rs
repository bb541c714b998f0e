//! What travels with a table to a target of the same family, beyond its columns and rows.

use datumsync_connector::{Error, Native, Result, Table};
use serde::{Deserialize, Serialize};
use serde_json::Value as Json;

use super::catalog::{OF_TABLE, contents_of, text};
use super::layout::Layout;
use crate::Flavour;
use crate::sqlite::{Db, OUR_PREFIX, ObjectKind, Record, has_prefix};

const FAMILY: &str = "sqlite";

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Definition {
    /// The table's name in the source.
    pub name: String,
    pub in_geopackage: bool,
    /// Its entry's name in `gpkg_contents`, if it has an entry.
    pub identifier: Option<String>,
    pub is_registered: bool,
    /// GDAL lists unregistered tables only in a file that registers no attribute table.
    pub is_hidden: bool,
    /// None for a view.
    pub sql: Option<String>,
    pub indexes: Vec<String>,
    pub primary_key: Vec<String>,
    pub row_id: Option<String>,
    pub data_columns: Vec<Record>,
    pub domains: Vec<Record>,
    /// The relations of which it is the mapping table.
    pub relations: Vec<Record>,
    pub styles: Vec<Record>,
}

/// Rows of `gpkg_metadata_reference` about the table or the whole file, and the documents they refer to.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Metadata {
    pub references: Vec<Record>,
    pub documents: Vec<Record>,
}

pub fn has_attribute_tables(db: &Db) -> Result<bool> {
    db.exists("SELECT 1 FROM gpkg_contents WHERE data_type = 'attributes'", [])
}

pub fn read(db: &Db, layout: &Layout) -> Result<Native> {
    let schema = db.schema()?;
    let name = layout.name.as_str();
    let sql_of = |kind| {
        let own = schema.objects_of(name).filter(move |each| each.kind == kind && !has_prefix(&each.name, OUR_PREFIX));
        own.map(|each| each.sql.clone())
    };
    let mut definition = Definition {
        name: name.to_owned(),
        sql: sql_of(ObjectKind::Table).next(),
        indexes: sql_of(ObjectKind::Index).collect(),
        primary_key: layout.primary_key.iter().map(|&index| layout.columns[index].name.clone()).collect(),
        row_id: layout.row_id_name().map(str::to_owned),
        ..Definition::default()
    };
    let mut metadata = Metadata::default();
    if layout.flavour == Flavour::GeoPackage {
        let contents = contents_of(db, name)?;
        definition.in_geopackage = true;
        definition.is_registered = contents.is_some();
        definition.is_hidden = contents.is_none() && has_attribute_tables(db)?;
        definition.identifier = contents.map(|row| text(&row, "identifier").to_owned()).filter(|id| !id.is_empty());
        definition.data_columns = db.records("gpkg_data_columns", OF_TABLE, [name])?;
        if schema.table("gpkg_data_columns").is_some() {
            // A domain that no column uses goes with every table.
            let used = "constraint_name IN (SELECT constraint_name FROM gpkg_data_columns WHERE";
            let condition = format!("{used} {OF_TABLE}) OR NOT {used} constraint_name IS NOT NULL)");
            definition.domains = db.records("gpkg_data_column_constraints", &condition, [name])?;
        }
        definition.relations = db.records("gpkgext_relations", &format!("mapping_{OF_TABLE}"), [name])?;
        if db.has_column("layer_styles", "f_table_name")? {
            definition.styles = db.records("layer_styles", &format!("f_{OF_TABLE}"), [name])?;
        }
        let about_it = format!("table_name IS NULL OR {OF_TABLE}");
        metadata.references = db.records("gpkg_metadata_reference", &about_it, [name])?;
        if !metadata.references.is_empty() {
            let ids = |field| format!("id IN (SELECT {field} FROM gpkg_metadata_reference WHERE {about_it})");
            let condition = format!("{} OR {}", ids("md_file_id"), ids("md_parent_id"));
            metadata.documents = db.records("gpkg_metadata", &condition, [name, name])?;
        }
    }
    Ok(Native {
        family: FAMILY,
        definition: serde_json::to_value(definition).map_err(Error::system)?,
        metadata: serde_json::to_value(metadata).map_err(Error::system)?,
    })
}

fn part<'a, T: Deserialize<'a>>(table: &'a Table, pick: fn(&Native) -> &Json) -> Option<T> {
    T::deserialize(pick(table.native.as_ref().filter(|native| native.family == FAMILY)?)).ok()
}

impl Definition {
    pub fn flavour(&self) -> Flavour {
        if self.in_geopackage { Flavour::GeoPackage } else { Flavour::Sqlite }
    }

    pub fn of(table: &Table) -> Option<Definition> {
        part(table, |native| &native.definition)
    }
}

impl Metadata {
    pub fn of(table: &Table) -> Metadata {
        part(table, |native| &native.metadata).unwrap_or_default()
    }
}
