//! A dataset, open for one pass.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::ffi::{CStr, CString};
use std::path::{Path, PathBuf};

use datumsync_connector::{At, Batch, Error, Result, Sink, Table};

use crate::driver::{Driver, OPEN_OPTIONS};
use crate::ffi::{Dataset, FieldDefinition, FieldType, Gdal, Layer, Scope, c_string};
use crate::layout::Layout;
use crate::shapefile::Shapefile;
use crate::text::Decoder;
use crate::write::geodatabase::Origin;
use crate::{scan, skipped};

/// From this width on, GDAL reads a Shapefile's whole numbers as floating point unless told to look at them first.
const INEXACT_WIDTH: u32 = 19;

pub struct Snapshot {
    gdal: &'static Gdal,
    path: PathBuf,
    dataset: Dataset,
    driver: Driver,
    /// The encoding that the user named.
    encoding: Option<(CString, Decoder)>,
    pub files: Vec<String>,
    /// For each layer.
    pub names: Vec<String>,
    layouts: HashMap<usize, Layout>,
}

impl Snapshot {
    pub fn open(path: &Path, encoding: Option<&str>) -> Result<Snapshot> {
        let gdal = Gdal::load()?;
        let encoding = encoding.map(|name| {
            let _quiet = Scope::enter(gdal);
            Ok::<_, Error>((c_string(name)?, Decoder::named(gdal, name).ok_or_else(|| Decoder::unknown(name))?))
        });
        let encoding = encoding.transpose()?;
        let scope = enter(gdal, encoding.as_ref());
        let name = address(path)?;
        let mut dataset = open_dataset(gdal, &scope, &name, &OPEN_OPTIONS)?;
        let driver = Driver::named(&dataset.driver_name());
        if driver == Driver::Shapefile && fields(&dataset).any(is_wide_integer) {
            dataset = open_dataset(gdal, &scope, &name, &[&OPEN_OPTIONS[..], &[c"ADJUST_TYPE=YES"]].concat())?;
        }
        let files = dataset.files();
        // Listing a Shapefile's files reads its CRS, which the user can override.
        scope.forgive();
        let mut snapshot = Snapshot {
            gdal,
            path: path.to_owned(),
            dataset,
            driver,
            encoding,
            files,
            names: Vec::new(),
            layouts: HashMap::new(),
        };
        snapshot.names = snapshot.table_names(path)?;
        scope.check()?;
        Ok(snapshot)
    }

    fn table_names(&self, path: &Path) -> Result<Vec<String>> {
        if let Some(stem) = path.file_stem().filter(|_| self.driver.holds_one_table() && path.is_file()) {
            return Ok(vec![stem.to_string_lossy().into_owned()]);
        }
        let mut names: Vec<String> = Vec::new();
        for index in 0..self.dataset.layer_count() {
            let bytes = layer(&self.dataset, index)?.name();
            let name =
                Decoder::UTF_8.decode(bytes).or_else(|error| self.encoding.as_ref().ok_or(error)?.1.decode(bytes));
            let name = name.at("the name of a layer")?.into_owned();
            names.push(if names.contains(&name) { format!("{name}_{}", index + 1) } else { name });
        }
        Ok(names)
    }

    fn index(&self, table: &str) -> Option<usize> {
        let names = || self.names.iter();
        names().position(|name| name == table).or_else(|| names().position(|name| name.eq_ignore_ascii_case(table)))
    }

    fn prepare(&mut self, scope: &Scope, index: usize) -> Result<()> {
        let Entry::Vacant(entry) = self.layouts.entry(index) else { return Ok(()) };
        let layer = layer(&self.dataset, index)?;
        let is_shapefile = self.driver == Driver::Shapefile;
        let shapefile = is_shapefile.then(|| Shapefile::of(self.gdal, layer, &self.files)).transpose()?;
        shapefile.iter().try_for_each(|shapefile| shapefile.check(layer))?;
        let is_raw = self.driver.passes_text_through() || (self.driver != Driver::Dxf && !layer.can(c"StringsAsUTF8"));
        let text = match (&self.encoding, &shapefile) {
            (Some((_, decoder)), _) if is_raw => decoder.clone(),
            (None, Some(shapefile)) => shapefile.decoder(layer)?,
            _ => Decoder::UTF_8,
        };
        let layout =
            entry.insert(Layout::read(scope, layer, &self.names[index], self.driver, shapefile.as_ref(), text)?);
        if self.driver == Driver::FileGeodatabase {
            layout.table.native = Origin::native(&self.path, &self.names[index]);
        }
        Ok(())
    }

    pub fn describe(&mut self, table: &str) -> Result<Option<Table>> {
        let Some(index) = self.index(table) else { return Ok(None) };
        self.prepare(&enter(self.gdal, self.encoding.as_ref()), index)?;
        Ok(Some(self.layouts[&index].table.clone()))
    }

    /// `place` says where an error lies, unless it is the sink's.
    pub fn scan(&mut self, table: &Table, sink: Sink<Batch>, place: impl Fn(Error) -> Error) -> Result<()> {
        let scope = enter(self.gdal, self.encoding.as_ref());
        let index = self.index(&table.name).ok_or_else(|| place(Error::data("there is no such table")))?;
        self.prepare(&scope, index).map_err(&place)?;
        let (layer, layout) = (layer(&self.dataset, index).map_err(&place)?, &self.layouts[&index]);
        let read = scan::scan(&scope, layer, layout, table, sink, &place)?;
        self.check_whole(layer, read).map_err(place)
    }

    /// Fails if the driver passed over anything without a complaint.
    fn check_whole(&self, layer: Layer, read: u64) -> Result<()> {
        let recorded = match self.driver {
            Driver::Csv if self.path.is_file() => return skipped::check_csv(&self.path, layer.fields().len()),
            Driver::GeoJson => return skipped::check_geojson(&self.path),
            Driver::FlatGeobuf | Driver::FileGeodatabase => layer.recorded_count(),
            _ => None,
        };
        match recorded {
            Some(recorded) if read < recorded => {
                Err(Error::data(format!("only {read} of its {recorded} features can be read"))
                    .with_cure("mend the file, or export it again"))
            }
            _ => Ok(()),
        }
    }

    pub fn left_behind(&self) -> Result<Vec<String>> {
        let _quiet = enter(self.gdal, self.encoding.as_ref());
        let mut notes = Vec::new();
        for (index, name) in self.names.iter().enumerate() {
            if layer(&self.dataset, index)?.fields().iter().any(|field| field.has_alias_or_domain) {
                notes.push(format!(
                    "the field aliases and domains of {name} are copied only from one File Geodatabase to another"
                ));
            }
        }
        Ok(notes)
    }
}

fn enter(gdal: &'static Gdal, encoding: Option<&(CString, Decoder)>) -> Scope {
    let mut scope = Scope::enter(gdal);
    // A user's setting would write to the source.
    scope.set(c"SHAPE_RESTORE_SHX", c"NO");
    if let Some((name, _)) = encoding {
        scope.set(c"DXF_ENCODING", name);
    }
    scope
}

/// The name under which GDAL finds the dataset, looking into archives.
pub fn address(path: &Path) -> Result<CString> {
    let extension = path.extension().unwrap_or_default().to_ascii_lowercase();
    // An absolute path cannot be taken for a connection string.
    let path = std::path::absolute(path)?.into_os_string().into_encoded_bytes();
    match extension.to_str() {
        Some("zip") => c_string([b"/vsizip/", &path[..]].concat()),
        Some("shz") => c_string([b"/vsizip/{", &path[..], b"}"].concat()),
        _ => c_string(path),
    }
}

pub fn open_dataset(gdal: &'static Gdal, scope: &Scope, name: &CStr, options: &[&CStr]) -> Result<Dataset> {
    let dataset = Dataset::open(gdal, name, options);
    // Layers are opened on first use, and one that fails is left out or empty, with only a complaint.
    dataset.iter().flat_map(fields).for_each(drop);
    scope.check().map_err(|error| error.with_cure("check that it is whole, and in a format that `ogrinfo` reads"))?;
    dataset.ok_or_else(|| Error::data("GDAL cannot open it"))
}

pub fn layer(dataset: &Dataset, index: usize) -> Result<Layer<'_>> {
    dataset.layer(index).ok_or_else(|| Error::data("GDAL cannot open one of its layers"))
}

fn fields(dataset: &Dataset) -> impl Iterator<Item = FieldDefinition<'_>> {
    (0..dataset.layer_count()).filter_map(|index| dataset.layer(index)).flat_map(Layer::fields)
}

fn is_wide_integer(field: FieldDefinition) -> bool {
    field.kind() == FieldType::Float64 && field.precision == 0 && field.width >= INEXACT_WIDTH
}
