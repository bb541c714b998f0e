//! Walks a feature collection once, so that all of it is known to be flat before a row is delivered.

use std::collections::{HashMap, HashSet};
use std::fs::File;
use std::io::Read;
use std::path::Path;

use datumsync_connector::{Batch, Error, Result, Sink, Table};
use datumsync_files::text::TextFile;
use datumsync_files::xml::{self, Node, Parser, damaged};
use datumsync_files::{Habits, Options, Reader};

use crate::crs::References;
use crate::layer::{Defaults, Layer};
use crate::{Flat, Stop, require, schema};

const MAX_TABLES: usize = 4000;

/// As much of a file as GDAL tells its dialect by.
const HEAD_BYTES: u64 = 4095;

/// In the namespaces of the application schemas that GDAL has rules of its own for.
const APPLICATIONS: [&str; 7] =
    ["citygml", "aixm.aero", "xml.nls.fi", "x-inspire:", "inspire.ec.europa.eu", "urn:cz:isvs", "fgd.gsi.go.jp"];

#[derive(Default)]
struct GmlReader {
    layers: Vec<Layer>,
    /// Of the layers, by their names in lower case.
    indexes: HashMap<String, usize>,
    references: References,
    note: Option<String>,
    habits: Habits,
}

/// None if the file holds more than flat features, or is no plain text.
pub fn open_flat(path: &Path, options: &Options) -> Result<Option<Box<dyn Reader>>> {
    // The encoding that the user names may be meant for other files of a folder, so the file's own comes first.
    let Ok(declared) =
        xml::open(path, &Options::with_encoding(xml::declared_encoding(path).as_deref().or(Some("UTF-8"))))
    else {
        return Ok(None);
    };
    read(path, &declared).or_else(|error| match xml::open(path, options) {
        Ok(other) if other.charset().encoding != declared.charset().encoding => {
            read(path, &other)?.ok_or(error).map(Some)
        }
        _ => Err(error),
    })
}

fn read(path: &Path, file: &TextFile) -> Result<Option<Box<dyn Reader>>> {
    let mut reader = GmlReader { note: file.note(), habits: file.habits(), ..GmlReader::default() };
    let mut parser = Parser::new(file, &[])?;
    match reader.read_collection(path, &mut parser) {
        Ok(()) => Ok(Some(Box::new(reader))),
        Err(Stop::Failed(error)) => Err(error),
        Err(Stop::Beyond) if parser.doctype.contains("SYSTEM") || parser.doctype.contains("PUBLIC") => {
            Err(Error::data("its DOCTYPE refers to another file, which is never read").with_cure("remove the DOCTYPE"))
        }
        Err(Stop::Beyond) => Ok(None),
    }
}

/// Its ASCII characters, in UTF-16 too.
fn head(path: &Path) -> Result<String> {
    let mut head = Vec::new();
    File::open(path)?.take(HEAD_BYTES).read_to_end(&mut head)?;
    Ok(head.into_iter().filter(|byte| matches!(byte, 1..128)).map(char::from).collect())
}

impl GmlReader {
    fn read_collection(&mut self, path: &Path, parser: &mut Parser) -> Flat<()> {
        let (head, schema_path) = (head(path)?, path.with_extension("xsd"));
        require(head.trim_start().chars().next().is_none_or(|first| first == '<'))?;
        let root = parser.next_child()?.ok_or_else(|| damaged("it holds no XML"))?;
        let is_standard = |(_, address): (&str, &str)| address.contains("opengis.net/gml");
        require(head.contains("opengis.net/gml") || root.attributes().any(is_standard))?;
        require(!root.attributes().any(|(_, address)| APPLICATIONS.iter().any(|own| address.contains(own))))?;
        require(
            !parser.doctype.contains("<!")
                && ["gfs", "resolved.gml"].iter().all(|own| !path.with_extension(own).exists()),
        )?;
        self.references.is_from_fme = head.contains(r#"xmlns:fme="http://www.safe.com/gml/fme""#);
        self.references.is_from_gdal = head.contains(r#"="http://ogr.maptools.org/""#);
        let has_schema = schema_path.exists();
        if has_schema {
            schema::layers(&schema_path, &mut self.references)?
                .into_iter()
                .try_for_each(|own| self.add(own).map(drop))?;
        }
        let bounded_by = self.read_members(parser, Defaults::NONE)?;
        let reference = Defaults::NONE.within(&bounded_by).srs_name.and_then(|own| self.references.resolve(own).ok());
        if parser.next_child()?.is_some() {
            return Err(damaged("another document follows its end").at(parser.place()).into());
        }
        let is_from_service = ["wfs:FeatureCollection", "gml:FeatureCollection"].iter().any(|own| head.contains(own))
            || (head.contains("<FeatureCollection") && head.contains(r#"xmlns:wfs="http://www.opengis.net/wfs""#));
        // A service's schema may declare types that were not asked for.
        require(!head.contains("DescribeFeatureType") || self.layers.iter().all(|own| own.count > 0))?;
        // GDAL makes one column of geometry properties that differ in name, and may take an envelope for a geometry.
        let names: HashSet<&str> = self.layers.iter().flat_map(Layer::geometry_names).collect();
        require(has_schema || names.len() < 2 || self.layers.iter().any(|own| own.has_geometries_side_by_side))?;
        require(
            !self.layers.is_empty()
                && self.layers.iter().all(|own| !own.has_envelopes || own.geometry_names().count() > 0),
        )?;
        let id_name = match (is_from_service || head.contains(" gml:id="), head.contains(" fid=")) {
            (true, _) => Some("gml_id"),
            (_, has_fid) => has_fid.then_some("fid"),
        };
        self.layers.iter_mut().for_each(|layer| layer.settle(id_name, reference.map(|own| own.0), &self.references));
        Ok(())
    }

    /// Returns the collection's envelope.
    fn read_members(&mut self, parser: &mut Parser, outer: Defaults) -> Flat<Node> {
        let mut bounded_by = Node::default();
        while let Some(start) = parser.next_child()? {
            let name = start.name.to_ascii_lowercase();
            if name == "boundedby" {
                bounded_by = parser.tree(start)?;
            } else if name.ends_with("member") || name.ends_with("members") {
                require(start.attribute("xlink:href").is_none())?;
                let defaults = outer.within(&bounded_by);
                while let Some(start) = parser.next_child()? {
                    // WFS 2.0 gives each type that is asked for a collection of its own.
                    if start.name == "FeatureCollection" {
                        self.read_members(parser, defaults)?;
                        continue;
                    }
                    let known = self.indexes.get(&start.name.to_lowercase()).copied();
                    let index = known.map_or_else(|| self.add(Layer::new(&start.name, false)), Ok)?;
                    require(self.layers[index].table.name == start.name)?;
                    let feature = parser.tree(start)?;
                    self.layers[index].push(&feature, defaults, &mut self.references)?;
                    parser.recycle(feature);
                }
            } else {
                require(parser.next_child()?.is_none())?;
            }
        }
        Ok(bounded_by)
    }

    fn add(&mut self, layer: Layer) -> Flat<usize> {
        let index = self.layers.len();
        require(index < MAX_TABLES && self.indexes.insert(layer.table.name.to_lowercase(), index).is_none())?;
        self.layers.push(layer);
        Ok(index)
    }

    fn layer(&mut self, name: &str) -> Result<&mut Layer> {
        let index = self.indexes.get(&name.to_lowercase());
        Ok(&mut self.layers[*index.ok_or_else(|| Error::data(format!("it has no table {name:?}")))?])
    }
}

impl Reader for GmlReader {
    fn tables(&mut self) -> Result<Vec<String>> {
        Ok(self.layers.iter().map(|layer| layer.table.name.clone()).collect())
    }

    fn describe(&mut self, name: &str) -> Result<Table> {
        Ok(self.layer(name)?.table.clone())
    }

    fn scan(&mut self, table: &Table, sink: Sink<Batch>) -> Result<()> {
        self.layer(&table.name)?.scan(table, sink)
    }

    fn notes(&mut self) -> Result<Vec<String>> {
        let own = self.layers.iter().flat_map(|own| own.notes.iter().map(|note| format!("{}.{note}", own.table.name)));
        let marked = self.layers.iter().filter(|own| own.has_attributes);
        let attributes =
            marked.map(|own| format!("the XML attributes of {}, other than ids, are not copied", own.table.name));
        Ok(self.note.iter().cloned().chain(own).chain(attributes).collect())
    }

    fn habits(&self) -> Habits {
        self.habits.clone()
    }
}
