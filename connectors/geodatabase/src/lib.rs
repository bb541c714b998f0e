//! Reads a File Geodatabase's ordinary tables, and writes plain ones: points, straight lines and polygons.
//!
//! Esri has not published the format, and GDAL's files are the ones known to suit ArcGIS. So these are laid out as
//! GDAL lays them out, and tests hold them to that. The `gdal` connector reads and writes all else.

mod catalog;
mod definition;
mod domains;
mod field;
mod grid;
mod index;
mod items;
mod origin;
mod read;
mod shape;
mod table;
pub mod xml;

use std::fs;
use std::path::{Path, PathBuf};

use datumsync_connector::Result;

pub use field::{ANY_WIDTH, Field, FieldType, GeometryField, GeometryKind};
pub use grid::{Grid, Reference};
pub use items::{Items, aliases_note};
pub use origin::Origin;
pub use read::GeodatabaseReader;
pub use table::TableFile;

/// Names are letters, digits and `_`, and differ in more than letter case.
#[derive(Clone)]
pub struct Layer {
    pub name: String,
    /// The name of the object id.
    pub id: String,
    pub geometry: Option<GeometryField>,
    pub fields: Vec<Field>,
}

impl Layer {
    fn all_fields(&self) -> Vec<Field> {
        let geometry = self.geometry.clone().map(|own| Field {
            name: own.name.clone(),
            kind: FieldType::Geometry(own),
            is_nullable: true,
        });
        let id = Field { name: self.id.clone(), kind: FieldType::ObjectId, is_nullable: false };
        geometry.into_iter().chain([id]).chain(self.fields.iter().cloned()).collect()
    }
}

pub struct Geodatabase {
    folder: PathBuf,
    layers: Vec<Layer>,
}

impl Geodatabase {
    pub fn create(folder: &Path) -> Result<Geodatabase> {
        fs::create_dir(folder)?;
        Ok(Geodatabase { folder: folder.to_owned(), layers: Vec::new() })
    }

    pub fn has_layer(&self, name: &str) -> bool {
        self.layers.iter().any(|layer| layer.name.to_uppercase() == name.to_uppercase())
    }

    /// A row of the file is its geometry, if the layer has one, and then its fields. It must be finished.
    pub fn add_layer(&mut self, layer: Layer) -> Result<TableFile> {
        let path = table::path(&self.folder, catalog::FIRST_LAYER + self.layers.len());
        index::list(&path, &layer)?;
        let file = TableFile::create(path, layer.all_fields())?;
        self.layers.push(layer);
        Ok(file)
    }

    pub fn finish(self) -> Result<()> {
        catalog::write(&self.folder, &self.layers)
    }
}

/// Seven bits to a byte, the lowest first.
#[inline]
fn push_unsigned(mut number: u64, out: &mut Vec<u8>) {
    while number >= 0x80 {
        out.push(number as u8 | 0x80);
        number >>= 7;
    }
    out.push(number as u8);
}

fn utf16(text: &str) -> Vec<u8> {
    text.encode_utf16().flat_map(u16::to_le_bytes).collect()
}
