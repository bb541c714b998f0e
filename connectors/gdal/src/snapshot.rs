//! A dataset, open for one pass.

mod kept;

use std::collections::HashMap;
use std::ffi::{CStr, CString};
use std::path::{Path, PathBuf};

use datumsync_connector::{At, Batch, ColumnType, Error, GeometryColumn, Result, Sink, Table};
use datumsync_files::{Reader, Scratch};
use datumsync_geodatabase::{Items, aliases_note};

use crate::driver::{Driver, OPEN_OPTIONS};
use crate::ffi::{Dataset, FieldDefinition, FieldType, Gdal, Layer, Scope, c_string};
use crate::layout::{self, Layout};
use crate::shapefile::Shapefile;
use crate::text::Decoder;
use crate::{geometry, gml_text, scan, skipped};
use kept::Kept;

/// From this width on, GDAL reads a Shapefile's whole numbers as floating point unless told to look at them first.
const INEXACT_WIDTH: u32 = 19;

pub struct Snapshot {
    gdal: &'static Gdal,
    path: PathBuf,
    dataset: Dataset,
    driver: Driver,
    /// The encoding that the user named.
    encoding: Option<Decoder>,
    files: Vec<String>,
    /// For each layer.
    names: Vec<String>,
    layouts: HashMap<usize, (Layout, Option<Kept>)>,
    catalog: Items,
    /// Holds the copy that `dataset` reads, if it reads one.
    _copy: Option<Scratch>,
}

impl Snapshot {
    pub fn open(path: &Path, encoding: Option<&str>) -> Result<Snapshot> {
        let gdal = Gdal::load()?;
        let encoding = encoding.map(|name| {
            let _quiet = Scope::enter(gdal);
            Decoder::named(gdal, name).ok_or_else(|| Decoder::unknown(name))
        });
        let encoding = encoding.transpose()?;
        let scope = enter(gdal);
        let name = address(path)?;
        let mut dataset = open_dataset(gdal, &scope, &name, &OPEN_OPTIONS)?;
        if dataset.driver_name() == "DXF" {
            return Err(Error::usage("it is a DXF drawing in an archive, or under another extension")
                .with_cure("unpack it, or name its format with `format` (--format dxf)"));
        }
        let driver = Driver::named(&dataset.driver_name());
        if driver == Driver::Shapefile && fields(&dataset).any(is_wide_integer) {
            dataset = open_dataset(gdal, &scope, &name, &[&OPEN_OPTIONS[..], &[c"ADJUST_TYPE=YES"]].concat())?;
        }
        let files = dataset.files();
        // Listing a Shapefile's files reads its CRS, which the user can override.
        scope.forgive();
        let is_gml = driver == Driver::Gml && path.is_file();
        let copy = if is_gml { gml_text::guarded_copy(path, fields(&dataset))? } else { None };
        if let Some(folder) = &copy {
            let name = address(&folder.path().join(path.file_name().unwrap_or_default()))?;
            dataset = open_dataset(gdal, &scope, &name, &OPEN_OPTIONS)?;
        }
        let is_geodatabase = driver == Driver::FileGeodatabase;
        let catalog = if is_geodatabase { Items::read(path)? } else { Items::default() };
        let mut snapshot = Snapshot {
            gdal,
            path: path.to_owned(),
            dataset,
            driver,
            encoding,
            files,
            names: Vec::new(),
            layouts: HashMap::new(),
            catalog,
            _copy: copy,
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
            let name = Decoder::UTF_8.decode(bytes).or_else(|error| self.encoding.as_ref().ok_or(error)?.decode(bytes));
            let name = name.at("the name of a layer")?.into_owned();
            names.push(if names.contains(&name) { format!("{name}_{}", index + 1) } else { name });
        }
        Ok(names)
    }

    /// The index of a table's layer, which has its layout from then on.
    fn prepare(&mut self, scope: &Scope, table: &str) -> Result<usize> {
        let index =
            self.names.iter().position(|name| name == table).ok_or_else(|| Error::data("there is no such table"))?;
        if !self.layouts.contains_key(&index) {
            let mut layout = self.layout(scope, index)?;
            let kept = layout.needs_survey.then(|| self.survey(scope, index, &mut layout)).transpose()?;
            self.layouts.insert(index, (layout, kept));
        }
        Ok(index)
    }

    fn layout(&self, scope: &Scope, index: usize) -> Result<Layout> {
        let layer = layer(&self.dataset, index)?;
        let is_shapefile = self.driver == Driver::Shapefile;
        let shapefile = is_shapefile.then(|| Shapefile::of(self.gdal, layer, &self.files)).transpose()?;
        shapefile.iter().try_for_each(|shapefile| shapefile.check(layer))?;
        let is_raw = self.driver.passes_text_through() || !layer.can(c"StringsAsUTF8");
        let text = match (&self.encoding, &shapefile) {
            (Some(decoder), _) if is_raw => decoder.clone(),
            (None, Some(shapefile)) => shapefile.decoder(layer)?,
            _ => Decoder::UTF_8,
        };
        let mut layout = Layout::read(scope, layer, &self.names[index], self.driver, shapefile.as_ref(), text)?;
        if self.driver == Driver::FileGeodatabase {
            self.catalog.check_for_gdal(&layout.table.name, &self.path)?;
            self.catalog.complete(&mut layout.table, &self.path);
        }
        Ok(layout)
    }

    /// Reads a layer once, and declares its geometry columns by what they hold.
    fn survey(&self, scope: &Scope, index: usize, layout: &mut Layout) -> Result<Kept> {
        let (layer, mut kept) = (layer(&self.dataset, index)?, Kept::default());
        let keep = &mut |batch: Batch| kept.push(&layout.table, &batch);
        scan::scan(scope, layer, layout, &layout.table, keep, |error| error)?;
        self.check_whole(layer, kept.count)?;
        for (place, (column, origin)) in layout.table.columns.iter_mut().zip(&layout.origins).enumerate() {
            if let (ColumnType::Geometry(own), layout::Origin::Geometry { field, .. }) = (&mut column.kind, origin)
                && let Some(declared) = geometry::declared(layer, *field)
            {
                *own = GeometryColumn { crs: own.crs.take(), ..geometry::holding(kept.shapes(place), declared) };
            }
        }
        Ok(kept)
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
}

impl Reader for Snapshot {
    fn tables(&mut self) -> Result<Vec<String>> {
        Ok(self.names.clone())
    }

    fn describe(&mut self, name: &str) -> Result<Table> {
        let index = self.prepare(&enter(self.gdal), name).at(name)?;
        Ok(self.layouts[&index].0.table.clone())
    }

    fn scan(&mut self, table: &Table, sink: Sink<Batch>) -> Result<()> {
        let scope = enter(self.gdal);
        let index = self.prepare(&scope, &table.name).at(&table.name)?;
        if let Some((layout, Some(kept))) = self.layouts.get_mut(&index) {
            return kept.scan(&layout.table, table, sink);
        }
        let layer = layer(&self.dataset, index).at(&table.name)?;
        let read = scan::scan(&scope, layer, &self.layouts[&index].0, table, sink, |error| error.at(&table.name))?;
        self.check_whole(layer, read).at(&table.name)
    }

    fn notes(&mut self) -> Result<Vec<String>> {
        let _quiet = enter(self.gdal);
        let mut notes = self.catalog.notes();
        for (index, name) in self.names.iter().enumerate() {
            if layer(&self.dataset, index)?.fields().iter().any(|field| field.has_alias_or_domain) {
                notes.push(match self.driver {
                    Driver::FileGeodatabase => aliases_note(name),
                    _ => format!("the field aliases and domains of {name} are not copied"),
                });
            }
        }
        Ok(notes)
    }

    fn linked_files(&self) -> Vec<PathBuf> {
        self.files.iter().map(PathBuf::from).filter(|file| is_lasting(file)).collect()
    }
}

/// A folder holds lock files, which come and go with its readers.
pub fn is_lasting(file: &Path) -> bool {
    file.is_file() && file.extension().is_none_or(|own| own != "lock")
}

fn enter(gdal: &'static Gdal) -> Scope {
    let mut scope = Scope::enter(gdal);
    // A user's setting would write to the source.
    scope.set(c"SHAPE_RESTORE_SHX", c"NO");
    // GML without a schema would have types guessed, and `007` read as 7.
    scope.set(c"GML_FIELDTYPES", c"ALWAYS_STRING");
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
