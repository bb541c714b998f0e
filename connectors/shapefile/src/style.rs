//! How a source was written, so that its copy can be written alike. Each field's own is its `declared` type.

use datumsync_connector::{Native, Table};
use serde::{Deserialize, Serialize};

const FAMILY: &str = "shapefile";

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Style {
    pub encoding: String,
    /// As the `.cpg` file spells it.
    pub code_page: Option<String>,
    pub language: u8,
    pub date: [u8; 3],
    pub lacks_end_mark: bool,
    pub shape_type: u32,
    /// The bits of "no data", if shapes with heights have room for measures but hold none.
    pub blank_measure: Option<u64>,
    /// Whether the first polygons all run as the format demands.
    pub runs_clockwise: bool,
    /// Within an archive, with its closing slash.
    pub folder: String,
    /// The text of the `.prj` file. It may be secret, so it travels as metadata.
    #[serde(skip)]
    pub prj: Option<String>,
}

impl Style {
    pub fn of(table: &Table) -> Option<Style> {
        let native = table.native.as_ref().filter(|native| native.family == FAMILY)?;
        let prj = native.metadata.as_str().map(str::to_owned);
        Some(Style { prj, ..Style::deserialize(&native.definition).ok()? })
    }

    pub fn to_native(&self) -> Option<Native> {
        Some(Native { family: FAMILY, definition: serde_json::to_value(self).ok()?, metadata: self.prj.clone().into() })
    }
}
