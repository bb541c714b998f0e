//! Walks a file's documents and folders once, and keeps their placemarks.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::path::Path;

use datumsync_connector::{At, Batch, Error, Result, Sink, Table};
use datumsync_files::xml::{self, Node, Parser, damaged};
use datumsync_files::{Habits, Options, Reader, table_name};

use crate::folder::{Folder, Schemas, schema_fields};
use crate::{archive, geometry};

const MAX_TABLES: usize = 20_000;

/// Elements that no table holds, and what notes call them.
const LEFT_OUT: [(&str, &str); 13] = [
    ("Style", "styles"),
    ("StyleMap", "styles"),
    ("NetworkLink", "links to other files"),
    ("GroundOverlay", "overlays"),
    ("PhotoOverlay", "overlays"),
    ("ScreenOverlay", "overlays"),
    ("NetworkLinkControl", "updates to other files"),
    ("Tour", "tours"),
    ("LookAt", "viewpoints"),
    ("Camera", "viewpoints"),
    ("Region", "regions of visibility"),
    ("Model", "3D models, apart from their places,"),
    ("Track", "times and readings along tracks"),
];

/// What notes call the element, if no table holds it.
pub fn left_out(node: &Node) -> Option<&'static str> {
    LEFT_OUT.iter().find(|(name, _)| *name == node.name && !node.is_value()).map(|(_, what)| *what)
}

#[derive(Default)]
pub struct KmlReader {
    names: Vec<String>,
    /// By their names in lower case.
    folders: HashMap<String, Folder>,
    schemas: Schemas,
    /// The elements that schemas derive from `Placemark`, as they do before KML 2.2.
    derived: HashSet<String>,
    placemarks: u64,
    left_out: BTreeSet<&'static str>,
    notes: Vec<String>,
    habits: Habits,
}

impl KmlReader {
    pub fn open(path: &Path, options: &Options) -> Result<KmlReader> {
        let (mut reader, own_name) = (KmlReader::default(), table_name(path));
        if archive::is_archive(path)? {
            archive::each_document(path, |file, name| {
                let name = table_name(name.as_ref());
                reader.read_document(file, if name == "doc" { &own_name } else { &name }, options)
            })?;
        } else {
            reader.read_document(path, &own_name, options)?;
        }
        if reader.names.is_empty() && reader.left_out.contains("links to other files") {
            return Err(
                Error::data("it has no placemarks, only links to other files").with_cure("name those as the source")
            );
        }
        reader.folders.values_mut().try_for_each(|folder| folder.settle(&reader.schemas))?;
        Ok(reader)
    }

    /// `name` is that of a table whose folder has none.
    fn read_document(&mut self, path: &Path, name: &str, options: &Options) -> Result<()> {
        let file = xml::open(path, options)?;
        self.notes.extend(file.note());
        self.habits = file.habits();
        let mut parser = Parser::new(&file, &["description", "value"])?;
        let root = parser.next_child()?.ok_or_else(|| damaged("it is empty"))?;
        if !["kml", "Document", "Folder"].contains(&root.name.as_str()) {
            return Err(Error::data("it is not KML").with_cure("name its format with `format` (--format)"));
        }
        let outcome = self.read_folder(&mut parser, name).and_then(|()| parser.next_child());
        match outcome.at(format_args!("after placemark {}", self.placemarks))? {
            Some(_) => Err(damaged("another document follows its end")),
            None => Ok(()),
        }
    }

    /// A folder that holds only other folders, or links, is no table.
    fn read_folder(&mut self, parser: &mut Parser, unnamed: &str) -> Result<()> {
        let (mut folder, mut leads_on) = (Folder::new()?, false);
        while let Some(start) = parser.next_child()? {
            leads_on |= ["Document", "Folder", "NetworkLink"].contains(&start.name.as_str());
            if start.name == "Document" || start.name == "Folder" {
                self.read_folder(parser, folder.name.as_deref().unwrap_or(unnamed))?;
                continue;
            }
            let node = parser.tree(start)?;
            self.note_left_out(&node);
            match node.name.as_str() {
                "name" => folder.name = Some(node.text.trim().to_owned()).filter(|name| !name.is_empty()),
                "Schema" => {
                    let id = node.attribute("id").or(node.attribute("name")).unwrap_or_default();
                    self.schemas.insert(id.to_owned(), schema_fields(&node));
                    if let (Some(name), Some("Placemark")) = (node.attribute("name"), node.attribute("parent")) {
                        self.schemas.insert(name.to_owned(), schema_fields(&node));
                        self.derived.insert(name.to_owned());
                    }
                }
                "description" | "Snippet" | "snippet" | "TimeStamp" | "TimeSpan" | "ExtendedData" | "Metadata" => {
                    let is_filled = node.is_value() || !node.children.is_empty();
                    self.left_out.extend(is_filled.then_some("folders' own descriptions, times and data"));
                }
                _ => self.keep_placemarks(node, &mut folder)?,
            }
        }
        if folder.count > 0 || !leads_on { self.add(folder, unnamed) } else { Ok(()) }
    }

    /// Whatever has a geometry counts as a placemark, under any name and in any wrapping.
    fn keep_placemarks(&mut self, node: Node, folder: &mut Folder) -> Result<()> {
        let is_declared = node.name == "Placemark" || self.derived.contains(&node.name);
        if !is_declared && geometry::is_geometry(&node) {
            self.keep_placemarks(Node::around("Placemark", node), folder)
        } else if !is_declared && left_out(&node).is_some() {
            Ok(())
        } else if is_declared || node.children.iter().any(geometry::is_geometry) {
            folder.push(&node, self.placemarks + 1)?;
            self.placemarks += 1;
            Ok(())
        } else {
            node.children.into_iter().try_for_each(|child| self.keep_placemarks(child, folder))
        }
    }

    fn note_left_out(&mut self, node: &Node) {
        match left_out(node) {
            Some(what) => self.left_out.extend([what]),
            None if node.name == "ExtendedData" => {}
            None => node.children.iter().for_each(|child| self.note_left_out(child)),
        }
    }

    fn add(&mut self, folder: Folder, unnamed: &str) -> Result<()> {
        if self.names.len() == MAX_TABLES {
            return Err(Error::data("it has more folders than the limit of 20,000").with_cure("split it"));
        }
        let mut name = folder.name.as_deref().unwrap_or(unnamed).to_owned();
        while self.folders.contains_key(&name.to_lowercase()) {
            name = format!("{name}_{}", self.names.len() + 1);
        }
        self.folders.insert(name.to_lowercase(), folder);
        self.names.push(name);
        Ok(())
    }

    fn folder(&mut self, name: &str) -> Result<&mut Folder> {
        self.folders.get_mut(&name.to_lowercase()).ok_or_else(|| Error::data(format!("it has no folder {name:?}")))
    }
}

impl Reader for KmlReader {
    fn tables(&mut self) -> Result<Vec<String>> {
        Ok(self.names.clone())
    }

    fn describe(&mut self, name: &str) -> Result<Table> {
        self.folder(name)?.table(name)
    }

    fn scan(&mut self, table: &Table, sink: Sink<Batch>) -> Result<()> {
        self.folder(&table.name)?.scan(table, sink)
    }

    fn notes(&mut self) -> Result<Vec<String>> {
        let left_out = self.left_out.iter().map(|what| format!("its {what} are not copied"));
        Ok(self.notes.iter().cloned().chain(left_out).collect())
    }

    fn habits(&self) -> Habits {
        self.habits.clone()
    }
}
