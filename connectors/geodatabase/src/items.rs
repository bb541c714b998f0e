//! What a File Geodatabase's own tables say it holds. GDAL passes over whatever it has no use for, or cannot find.

use std::path::Path;

use datumsync_connector::{ColumnType, Error, Result, Table};

use crate::xml::{element, field_types, is_in_utc};
use crate::{GeodatabaseReader, Origin, domains, read, table};

const TABLES: usize = 1;
const ITEMS: usize = 4;

/// Kinds of item that are not copied, by the element that defines them.
const LEFT_OUT: [(&str, &str); 6] = [
    ("DETopology", "topology"),
    ("DEGeometricNetwork", "network"),
    ("DENetworkDataset", "network"),
    ("DERasterDataset", "raster"),
    ("DEMosaicDataset", "mosaic"),
    ("DETerrain", "terrain"),
];

pub(crate) struct Item {
    pub name: String,
    path: String,
    pub definition: String,
    has_metadata: bool,
}

impl Item {
    fn is_any_of(&self, roots: &[&str]) -> bool {
        roots.iter().any(|root| self.definition.contains(root))
    }

    fn is_domain(&self) -> bool {
        self.is_any_of(&["GPCodedValueDomain", "GPRangeDomain"])
    }

    fn is_layer(&self) -> bool {
        self.is_any_of(&["DEFeatureClassInfo", "DETableInfo"])
    }
}

#[derive(Default)]
pub struct Items {
    /// The number of each table's file, and its name.
    pub(crate) tables: Vec<(usize, String)>,
    items: Vec<Item>,
}

pub fn aliases_note(table: &str) -> String {
    format!("the field aliases and domains of {table} are copied only to a File Geodatabase or a GeoPackage")
}

impl Items {
    /// Fails if a table's file is missing. An archive, or a geodatabase older than ArcGIS 10, has none.
    pub fn read(folder: &Path) -> Result<Items> {
        if !GeodatabaseReader::recognises(folder) {
            return Ok(Items::default());
        }
        let tables = read::texts(folder, TABLES, ["Name"])?;
        let tables: Vec<_> = tables.into_iter().map(|(number, [name])| (number, name)).collect();
        if !tables.iter().any(|(number, name)| *number == ITEMS && name == "GDB_Items") {
            return Ok(Items::default());
        }
        let items = read::texts(folder, ITEMS, ["Name", "Path", "Definition", "Documentation"])?;
        let item = |(_, [name, path, definition, document]): (_, [String; 4])| Item {
            name,
            path,
            definition,
            has_metadata: !document.is_empty(),
        };
        let items: Vec<Item> = items.into_iter().map(item).collect();
        let is_lost = |(number, name): &&(usize, String)| {
            items.iter().any(|item| item.name == *name) && !table::path(folder, *number).exists()
        };
        match tables.iter().find(is_lost) {
            Some((number, name)) => {
                let file = table::path(Path::new(""), *number);
                Err(Error::data(format!("the file {} of its table {name:?} is missing or compressed", file.display()))
                    .with_cure("copy the whole folder again, or uncompress the geodatabase in ArcGIS"))
            }
            None => Ok(Items { tables, items }),
        }
    }

    pub(crate) fn layers(&self) -> impl Iterator<Item = &Item> {
        self.items.iter().filter(|item| item.is_layer())
    }

    pub(crate) fn has_rasters(&self) -> bool {
        self.items.iter().any(|item| item.is_any_of(&["DERasterDataset", "DEMosaicDataset", "DERasterCatalog"]))
    }

    /// The definition of a layer's feature dataset, if it is in one.
    pub(crate) fn dataset_of(&self, layer: &Item) -> &str {
        let folder = layer.path.rsplit_once('\\').map(|(folder, _)| folder);
        self.find(|item| Some(&*item.path) == folder && item.is_any_of(&["DEFeatureDataset"]))
    }

    /// A domain or a feature dataset may have the name of a table.
    pub(crate) fn definition(&self, table: &str) -> &str {
        match self.find(|item| item.name == table && item.is_layer()) {
            // A relationship may have a table.
            "" => self.find(|item| item.name == table && !item.is_domain()),
            own => own,
        }
    }

    pub(crate) fn domain(&self, name: &str) -> &str {
        self.find(|item| item.name == name && item.is_domain())
    }

    fn find(&self, is_wanted: impl Fn(&Item) -> bool) -> &str {
        self.items.iter().find(|item| is_wanted(item)).map_or("", |item| &item.definition)
    }

    /// Fails for a table that GDAL is known to misread.
    pub fn check_for_gdal(&self, table: &str, folder: &Path) -> Result<()> {
        let number = self.tables.iter().find(|(_, name)| name == table);
        number.map_or(Ok(()), |(number, _)| read::check_for_gdal(table::path(folder, *number)))
    }

    /// Adds what only the definitions tell to a table of the geodatabase at `path`.
    pub fn complete(&self, table: &mut Table, path: &Path) {
        let xml = self.definition(&table.name);
        declare_zones(table, xml);
        table.native = Origin::native(path, table, xml, domains::geopackage_schema(self, &table.name));
        // An export renumbers object ids, but a sync that gave new ones would break relationships.
        if table.columns.first().is_some_and(|id| id.is_row_id && self.is_referred_to(&table.name, &id.name)) {
            table.key = vec![0];
        }
    }

    /// Whether other rows refer to a table's by this column.
    fn is_referred_to(&self, table: &str, column: &str) -> bool {
        let wanted = [format!("<name>{table}</name>"), format!("<objectkeyname>{column}</objectkeyname>")];
        let relationships = self.items.iter().filter(|item| item.definition.contains("<OriginClassNames"));
        relationships
            .map(|item| item.definition.to_lowercase())
            .any(|definition| wanted.iter().all(|text| definition.contains(&text.to_lowercase())))
    }

    pub fn notes(&self) -> Vec<String> {
        let mut notes = Vec::new();
        for Item { name, definition, has_metadata, .. } in self.items.iter().filter(|item| !item.name.is_empty()) {
            if let Some(field) = element(definition, "SubtypeFieldName") {
                notes.push(format!("the subtypes of {name} are copied only to another File Geodatabase; elsewhere {field} keeps their codes alone"));
            }
            if definition.contains("<AttributeRule ") {
                notes.push(format!("the attribute rules of {name} are not copied"));
            }
            let root = definition
                .split('<')
                .find(|tag| tag.starts_with(char::is_alphabetic))
                .and_then(|tag| tag.split([' ', '>']).next());
            let kind = LEFT_OUT.iter().find(|(own, _)| root.is_some_and(|root| root.ends_with(own)));
            notes.extend(kind.map(|(_, kind)| format!("the {kind} {name} is not copied")));
            notes.extend(has_metadata.then(|| format!("the metadata of {name} is not copied")));
        }
        notes
    }
}

/// Takes the zone from the timestamps of a layer whose definition gives them none.
fn declare_zones(table: &mut Table, xml: &str) {
    let is_in_utc = is_in_utc(xml);
    for (name, _) in field_types(xml).filter(|(_, kind)| kind == "esriFieldTypeDate" && !is_in_utc) {
        if let Some(ColumnType::Timestamp { zoned }) = table.column_index(&name).map(|at| &mut table.columns[at].kind) {
            *zoned = false;
        }
    }
}
