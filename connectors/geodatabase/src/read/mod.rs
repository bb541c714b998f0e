//! Reads ordinary tables, and gives what GDAL gives for them. What is not ordinary shows before any row is delivered.

mod bytes;
mod cell;
mod crs;
mod fields;
mod file;
mod layer;
mod shape;

use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::{Path, PathBuf};

use datumsync_connector::{At, Batch, Error, Result, Sink, Table};
use datumsync_shapefile::shapes::Class;

use crate::items::{Items, aliases_note};
use crate::table;
use bytes::Trouble;
use file::{StoredTable, in_row};
use layer::StoredLayer;

pub struct GeodatabaseReader {
    folder: PathBuf,
    items: Items,
    layers: Vec<StoredLayer>,
    /// By the index of the layer.
    described: HashMap<usize, Option<Table>>,
    known: crs::Known,
}

impl GeodatabaseReader {
    /// Whether this is a geodatabase's folder, of any version.
    pub fn recognises(folder: &Path) -> bool {
        table::path(folder, 1).is_file()
    }

    /// None if only GDAL can list its tables: it is older than ArcGIS 10, or holds rasters, compressed tables, or
    /// types or versions unknown here.
    pub fn open(folder: &Path) -> Result<Option<GeodatabaseReader>> {
        let items = Items::read(folder)?;
        let mut numbers: BTreeMap<&str, usize> = items.tables.iter().map(|(id, name)| (&**name, *id)).collect();
        let (mut listed, mut layers, mut names) = (Vec::new(), Vec::new(), HashSet::new());
        for item in items.layers() {
            let dataset = items.dataset_of(item);
            listed.extend(numbers.remove(&*item.name).map(|number| (&*item.name, number, &*item.definition, dataset)));
        }
        // Those that are no item come last.
        let is_the_users = |name: &str| !name.to_ascii_lowercase().starts_with("gdb_");
        let others = numbers.into_iter().filter(|(name, id)| is_the_users(name) && table::path(folder, *id).exists());
        listed.extend(others.map(|(name, number)| (name, number, "", "")));
        if listed.is_empty() || items.has_rasters() {
            return Ok(None);
        }
        for (name, number, definition, dataset) in listed {
            let path = table::path(folder, number);
            let is_compressed = ["gdbtable.cdf", "gdbtable.sdc"].iter().any(|own| path.with_extension(own).exists());
            if is_compressed || name.is_empty() || !names.insert(name.to_ascii_lowercase()) {
                return Ok(None);
            }
            let Some(stored) = StoredTable::open(path).at(name)? else { return Ok(None) };
            let [name, definition, dataset_definition] = [name, definition, dataset].map(str::to_owned);
            layers.push(StoredLayer { name, stored, definition, dataset_definition });
        }
        let (described, known) = Default::default();
        Ok(Some(GeodatabaseReader { folder: folder.to_owned(), items, layers, described, known }))
    }

    pub fn tables(&self) -> Vec<String> {
        self.layers.iter().map(|layer| layer.name.clone()).collect()
    }

    fn prepare(&mut self, name: &str) -> Result<Option<(&StoredLayer, &Table)>> {
        let index = self.layers.iter().position(|layer| layer.name == name);
        let index = index.ok_or_else(|| Error::data("there is no such table")).at(name)?;
        if !self.described.contains_key(&index) {
            let mut table = self.layers[index].describe(&mut self.known).at(name)?;
            table.iter_mut().for_each(|table| self.items.complete(table, &self.folder));
            self.described.insert(index, table);
        }
        Ok(self.described[&index].as_ref().map(|table| (&self.layers[index], table)))
    }

    /// None for a table that is left to GDAL, such as one with curves.
    pub fn describe(&mut self, name: &str) -> Result<Option<Table>> {
        Ok(self.prepare(name)?.map(|(_, table)| table.clone()))
    }

    /// Returns false, and delivers nothing, for a table that is left to GDAL.
    pub fn scan(&mut self, wanted: &Table, sink: Sink<Batch>) -> Result<bool> {
        self.prepare(&wanted.name)?.map_or(Ok(false), |(layer, own)| layer.scan(own, wanted, sink).map(|()| true))
    }

    pub fn notes(&self) -> Vec<String> {
        let layers = self.layers.iter().filter(|layer| layer.has_aliases_or_domains());
        self.items.notes().into_iter().chain(layers.map(|layer| aliases_note(&layer.name))).collect()
    }
}

/// Fails for a table whose geometries GDAL would take for NULL without a word.
pub(crate) fn check_for_gdal(path: PathBuf) -> Result<()> {
    let is_of_multipoints =
        |table: &StoredTable| table.fields.geometry.as_ref().is_some_and(|own| own.class == Some(Class::MultiPoint));
    let Some(table) = StoredTable::open(path).ok().flatten().filter(is_of_multipoints) else { return Ok(()) };
    let mut rows = table.rows()?;
    while let Some((id, row)) = rows.next()? {
        if table.fields.shape(row).ok().flatten().is_some_and(shape::is_lost_by_gdal) {
            let error = Error::data("GDAL, which this table needs, cannot read the multipoints of ArcGIS Pro");
            return Err(in_row(error.with_cure("export the table to a GeoPackage in ArcGIS"), id));
        }
    }
    Ok(())
}

/// Each row's id and some of its texts, from one of the geodatabase's own tables.
pub(crate) fn texts<const N: usize>(
    folder: &Path,
    number: usize,
    names: [&str; N],
) -> Result<Vec<(usize, [String; N])>> {
    let read = || {
        let table = StoredTable::open(table::path(folder, number))?.ok_or(Trouble::Unusual)?;
        let (mut rows, mut all) = (table.rows()?, Vec::new());
        while let Some((id, row)) = rows.next()? {
            let cells = table.fields.cells(row).and_then(Iterator::collect::<bytes::Parsed<Vec<_>>>);
            let cells = cells.map_err(|trouble| in_row(trouble.into(), id))?;
            let text = |name| match table.fields.list.iter().zip(&cells).find(|(field, _)| field.name == name) {
                Some((field, Some(bytes))) => cell::lossy_text(field.kind, bytes),
                _ => String::new(),
            };
            all.push((id as usize, names.map(text)));
        }
        Ok::<_, Error>(all)
    };
    read().at(format_args!("its catalog {}", table::path(Path::new(""), number).display()))
}
