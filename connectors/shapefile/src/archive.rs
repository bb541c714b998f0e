//! Shapefiles in a zip archive. Each is unpacked into a temporary folder under a name of our own.

use std::collections::{BTreeMap, HashSet};
use std::fs::{self, File};
use std::io::{self, BufReader, BufWriter, Write};
use std::path::{Path, PathBuf};

use datumsync_connector::{At, Batch, Error, Fault, Result, Sink, Table};
use datumsync_files::{Archive, Entry, Habits, Options, Reader, Scratch, Writer};
use tempfile::TempDir;
use zip::ZipWriter;
use zip::write::SimpleFileOptions;

use crate::read::LayerReader;
use crate::style::Style;
use crate::write::LayerWriter;
use crate::{Packing, Reading, Shapefile, members};

pub fn holds_no_shapefile(path: &Path) -> bool {
    Archive::open(path).is_ok_and(|(_, entries)| entries.iter().all(|entry| entry.split(&["shp"]).is_none()))
}

struct Layer {
    name: String,
    /// Its path in the archive, without an extension.
    stem: String,
    members: BTreeMap<&'static str, Entry>,
    reader: Option<LayerReader>,
}

pub struct ArchiveReader {
    archive: Archive,
    layers: Vec<Layer>,
    others: Vec<String>,
    format: Shapefile,
    options: Options,
    folder: Scratch,
}

impl ArchiveReader {
    pub fn open(path: &Path, reading: Reading, options: &Options) -> Result<ArchiveReader> {
        let (archive, entries) = Archive::open(path)?;
        let mut layers = BTreeMap::new();
        let mut names = HashSet::new();
        for (stem, _) in entries.iter().filter_map(|entry| entry.split(&["shp"])) {
            let candidates = [stem.rsplit('/').next().unwrap_or(stem).to_owned(), stem.replace('/', "_")];
            let name = candidates.into_iter().find(|name| names.insert(name.to_lowercase()));
            let name = name.ok_or_else(|| Archive::unreadable(format!("it has two Shapefiles called {stem:?}")))?;
            layers.insert(
                stem.to_lowercase(),
                Layer { name, stem: stem.to_owned(), members: BTreeMap::new(), reader: None },
            );
        }
        let mut others = Vec::new();
        let extensions = [&members::READ[..], &members::DERIVED].concat();
        for entry in entries {
            let member =
                entry.split(&extensions).and_then(|(stem, own)| Some((layers.get_mut(&stem.to_lowercase())?, own)));
            match member {
                Some((layer, extension)) if members::READ.contains(&extension) => {
                    layer.members.insert(extension, entry);
                }
                Some(_) => {}
                None => others.push(entry.name),
            }
        }
        archive.check_size(layers.values().flat_map(|layer| layer.members.values()))?;
        let (layers, format) = (layers.into_values().collect(), Shapefile { packing: Packing::Loose, reading });
        let folder = Scratch::new()?;
        Ok(ArchiveReader { archive, layers, others, format, options: options.clone(), folder })
    }

    fn layer(&mut self, name: &str) -> Result<&mut LayerReader> {
        let found = self.layers.iter_mut().enumerate().find(|(_, layer)| layer.name == name);
        let (number, layer) = found.ok_or_else(|| Error::data(format!("it has no Shapefile {name:?}")))?;
        let reader = match layer.reader.take() {
            Some(reader) => reader,
            None => {
                let path = self.folder.path().join(format!("{number}.shp"));
                for (extension, entry) in &layer.members {
                    self.archive.unpack(entry, &path.with_extension(extension))?;
                }
                let mut reader = LayerReader::open(&path, self.format, &self.options).at(&layer.stem)?;
                let folder = layer.stem.strip_suffix(name).unwrap_or_default().to_owned();
                reader.table.native = Style::of(&reader.table).and_then(|style| Style { folder, ..style }.to_native());
                reader.table.name = name.to_owned();
                reader
            }
        };
        Ok(layer.reader.insert(reader))
    }
}

impl Reader for ArchiveReader {
    fn tables(&mut self) -> Result<Vec<String>> {
        Ok(self.layers.iter().map(|layer| layer.name.clone()).collect())
    }

    fn describe(&mut self, name: &str) -> Result<Table> {
        Ok(self.layer(name)?.table.clone())
    }

    fn scan(&mut self, table: &Table, sink: Sink<Batch>) -> Result<()> {
        self.layer(&table.name)?.scan(table, sink)
    }

    fn notes(&mut self) -> Result<Vec<String>> {
        let mut notes: Vec<String> =
            self.others.iter().map(|name| format!("{name} is no part of a Shapefile, and is not copied")).collect();
        for Layer { stem, reader, .. } in &mut self.layers {
            let own = reader.as_mut().map(Reader::notes).transpose()?.unwrap_or_default();
            notes.extend(own.iter().map(|note| format!("{stem}: {note}")));
        }
        Ok(notes)
    }

    /// Those on which its Shapefiles agree.
    fn habits(&self) -> Habits {
        let all = self.layers.iter().filter_map(|layer| Some(layer.reader.as_ref()?.habits()));
        let mut known = all.filter(|habits| habits.encoding.is_some());
        known.next().filter(|first| known.all(|other| other == *first)).unwrap_or_default()
    }
}

pub struct ArchiveWriter {
    archive: ZipWriter<BufWriter<File>>,
    /// The Shapefile being written, and its path in the archive without an extension.
    layer: Option<(Box<LayerWriter>, String)>,
    options: Options,
    folder: TempDir,
}

impl ArchiveWriter {
    pub fn create(path: &Path, table: &Table, options: &Options) -> Result<ArchiveWriter> {
        let archive = ZipWriter::new(BufWriter::with_capacity(256 << 10, File::create(path)?));
        let folder = tempfile::tempdir_in(path.parent().unwrap_or(Path::new(".")))?;
        let mut writer = ArchiveWriter { archive, layer: None, options: options.clone(), folder };
        writer.next_table(table).map(|()| writer)
    }

    fn loose(&self, extension: &str) -> PathBuf {
        self.folder.path().join("layer").with_extension(extension)
    }

    fn pack(&mut self) -> Result<()> {
        let Some((writer, stem)) = self.layer.take() else { return Ok(()) };
        writer.finish()?;
        for extension in members::READ {
            let path = self.loose(extension);
            if !path.exists() {
                continue;
            }
            // Coordinates hardly pack, however hard it is tried.
            let options = SimpleFileOptions::default().compression_level(Some(if extension == "shp" { 1 } else { 2 }));
            self.archive.start_file(format!("{stem}.{extension}"), options).map_err(io::Error::from)?;
            io::copy(&mut BufReader::with_capacity(256 << 10, File::open(&path)?), &mut self.archive)?;
            fs::remove_file(path)?;
        }
        Ok(())
    }
}

impl Writer for ArchiveWriter {
    fn write(&mut self, batch: &Batch) -> Result<Vec<Fault>> {
        self.layer.as_mut().map_or(Ok(Vec::new()), |(writer, _)| writer.write(batch))
    }

    fn next_table(&mut self, table: &Table) -> Result<()> {
        self.pack()?;
        // No name may lead out of the folder that the archive is unpacked in.
        let folder = Style::of(table).unwrap_or_default().folder.replace(':', "_");
        let name = table.name.replace(['/', '\\', ':'], "_");
        let steps: Vec<&str> =
            folder.split('/').filter(|step| !matches!(*step, "" | "." | "..")).chain([&*name]).collect();
        let writer = LayerWriter::create(&self.loose("shp"), table, Packing::Loose, &self.options)?;
        self.layer = Some((Box::new(writer), steps.join("/")));
        Ok(())
    }

    fn finish(mut self: Box<Self>) -> Result<()> {
        self.pack()?;
        self.archive.finish().map_err(io::Error::from)?.flush()?;
        Ok(self.folder.close()?)
    }
}
