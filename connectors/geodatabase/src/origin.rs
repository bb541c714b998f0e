//! Where a table came from, so that a copy to another geodatabase can have its definition.

use std::path::{Path, PathBuf};

use datumsync_connector::{ColumnType, Native, Table};
use serde::{Deserialize, Serialize};

use crate::xml::{self, GLOBAL_ID, field_types};

const FAMILY: &str = "filegdb";

#[derive(Serialize, Deserialize)]
pub struct Origin {
    pub path: PathBuf,
    pub layer: String,
    /// The field of its global ids.
    pub global_id: Option<String>,
    /// The columns that its subtypes speak of.
    pub subtype_fields: Vec<(String, ColumnType)>,
    /// For a GeoPackage, which reads this member of any family's definition.
    pub geopackage_schema: serde_json::Value,
}

impl Origin {
    /// `xml` is the table's definition.
    pub(crate) fn native(
        path: &Path,
        table: &Table,
        xml: &str,
        geopackage_schema: serde_json::Value,
    ) -> Option<Native> {
        let global_id = field_types(xml).find(|(_, kind)| kind == GLOBAL_ID).map(|(name, _)| name);
        let typed = |name: String| Some((name.clone(), table.columns[table.column_index(&name)?].kind.clone()));
        let subtype_fields = xml::subtype_fields(xml).into_iter().filter_map(typed).collect();
        Origin { path: PathBuf::new(), layer: table.name.clone(), global_id, subtype_fields, geopackage_schema }
            .native_at(path)
    }

    /// `path` is the geodatabase's folder, or an archive of it.
    pub fn native_at(self, path: &Path) -> Option<Native> {
        let origin = Origin { path: std::path::absolute(path).ok()?, ..self };
        Some(Native { family: FAMILY, definition: serde_json::to_value(origin).ok()?, ..Native::default() })
    }

    pub fn of(table: &Table) -> Option<Origin> {
        Origin::deserialize(&table.native.as_ref().filter(|native| native.family == FAMILY)?.definition).ok()
    }

    /// A column that the subtypes need, and that a copy of this table does not have as it was.
    pub fn lost_subtype_field(&self, table: &Table) -> Option<&str> {
        let is_kept =
            |name, kind: &ColumnType| table.column_index(name).is_some_and(|at| table.columns[at].kind == *kind);
        self.subtype_fields.iter().find(|(name, kind)| !is_kept(name, kind)).map(|(name, _)| name.as_str())
    }
}
