//! Writes through GDAL what is more than [`plain`] in a File Geodatabase.

mod fit;
mod geodatabase;
mod plain;
mod rows;
mod subtypes;

use std::ffi::CString;
use std::path::{Path, PathBuf};

use datumsync_connector::wkb::Shape;
use datumsync_connector::{At, Batch, ColumnType, Crs, Error, Fault, Result, Table};
use datumsync_files::Writer;
use datumsync_geodatabase::{Grid, Origin, xml};

use crate::cell::column_type;
use crate::ffi::{Dataset, Gdal, NewDataset, Scope, c_string, checked_address, checking_writes};
use crate::geodatabase::Unpacked;
use crate::snapshot::{address, layer, open_dataset};
pub use fit::limitations;
pub use plain::GeodatabaseWriter;
use rows::{Plan, geometries};

struct GdalWriter {
    gdal: &'static Gdal,
    path: PathBuf,
    dataset: NewDataset,
    table: Table,
    /// Absent until the first rows, which may decide the layer's geometry type.
    started: Option<Plan>,
    /// The File Geodatabase that is being copied, and its layers that keep their names.
    original: Option<Original>,
    copied: Vec<String>,
    /// The names of the new layers that are to get subtypes, and the XML of those.
    subtypes: Vec<(String, String)>,
}

struct Original {
    path: PathBuf,
    dataset: Dataset,
    _unpacked: Option<Unpacked>,
}

fn failed(scope: &Scope, what: impl std::fmt::Display) -> Error {
    let cause = scope.complaint().map(|complaint| format!(": {complaint}")).unwrap_or_default();
    Error::data(format!("GDAL cannot {what}{cause}")).with_cure("leave that out, or choose another format")
}

fn spell(crs: &Crs) -> Option<String> {
    let code =
        crs.authority.as_ref().filter(|(authority, _)| authority == "EPSG").map(|(_, code)| format!("EPSG:{code}"));
    // GDAL would take any other text for a file or an address to read.
    code.or_else(|| {
        crs.wkt2.clone().or(crs.wkt1.clone()).filter(|wkt| {
            wkt.split_once('[')
                .is_some_and(|(keyword, _)| keyword.bytes().all(|byte| byte.is_ascii_uppercase() || byte == b'_'))
        })
    })
}

impl GdalWriter {
    /// Goes on with a geodatabase that is whole as far as it goes. It has a layer for the table if that is `started`.
    fn resume(path: &Path, table: Table, started: Option<Plan>) -> Result<GdalWriter> {
        let gdal = Gdal::load()?;
        let scope = Scope::enter(gdal);
        let dataset = checking_writes(|| NewDataset::open(gdal, &checked_address(gdal, path)?))?;
        let mut dataset = dataset.ok_or_else(|| failed(&scope, "open it again"))?;
        if started.is_some() && !dataset.resume_layer(table.name.as_bytes()) {
            return Err(failed(&scope, format_args!("open the layer {:?} again", table.name)));
        }
        let (original, copied, subtypes) = Default::default();
        Ok(GdalWriter { gdal, path: path.to_owned(), dataset, table, started, original, copied, subtypes })
    }

    /// Opens the File Geodatabase that the table came from, and copies its domains.
    fn open_original(&mut self, scope: &Scope) -> Result<Option<Origin>> {
        let origin = Origin::of(&self.table);
        let Some(Origin { path, .. }) = origin.as_ref() else { return Ok(None) };
        if self.original.as_ref().is_none_or(|open| open.path != *path) {
            let unpacked = Unpacked::of(path).at(path.display())?;
            let folder = unpacked.as_ref().map_or(path, |unpacked| &unpacked.folder);
            let dataset = open_dataset(self.gdal, scope, &address(folder)?, &[]).at(path.display())?;
            if let Some(name) = self.dataset.copy_domains(&dataset) {
                return Err(failed(scope, format_args!("copy the domain {name:?}")));
            }
            self.original = Some(Original { path: path.clone(), dataset, _unpacked: unpacked });
        }
        Ok(origin)
    }

    fn start(&mut self, scope: &Scope, first: &[Option<&[u8]>]) -> Result<Plan> {
        let origin = self.open_original(scope)?;
        let (table, dataset) = (&self.table, &mut self.dataset);
        let model =
            origin.as_ref().zip(self.original.as_ref()).and_then(|(origin, Original { dataset: original, .. })| {
                let mut layers = (0..original.layer_count()).filter_map(|index| layer(original, index).ok());
                Some((original, layers.find(|layer| layer.name() == origin.layer.as_bytes())?))
            });
        let (geometry, mut plan) = (table.geometry_columns().next(), Plan::new(table, first));
        let crs = geometry.and_then(|(_, column)| column.crs.as_ref());
        let mut options = Vec::new();
        options.extend(plan.id.map(|index| format!("FID={}", table.columns[index].name)));
        options.extend(geometry.map(|(index, _)| format!("GEOMETRY_NAME={}", table.columns[index].name)));
        let xml = model.and_then(|(original, layer)| dataset.definition_of(original, layer));
        // GDAL would declare UTC, also for times that have no zone.
        options.push(format!("TIME_IN_UTC={}", xml.as_deref().is_some_and(xml::is_in_utc)));
        let keeps_subtypes = origin.as_ref().is_some_and(|origin| origin.lost_subtype_field(table).is_none());
        let subtypes = xml.as_deref().filter(|_| keeps_subtypes).and_then(xml::subtypes);
        if let Some(xml) = xml {
            options.extend(geodatabase::layer_options(&xml, crs.is_some_and(Crs::is_in_degrees)));
            self.copied.extend(origin.map(|origin| origin.layer).filter(|name| *name == table.name));
        }
        if plan.may_be_degrees {
            options.retain(|option| !option.starts_with("XY"));
            options.extend(geodatabase::grid_options(Grid::EITHER));
        }
        let options: Vec<CString> = options.into_iter().map(c_string).collect::<Result<_>>()?;
        let code =
            |shape: Shape| shape.geometry_type as u32 + 1000 * u32::from(shape.has_z) + 2000 * u32::from(shape.has_m);
        // GDAL has its own codes for the oldest types with heights.
        let code =
            plan.shape.map(code).map(|code| if (1000..=1007).contains(&code) { (code - 1000) | 1 << 31 } else { code });
        let crs = crs.and_then(spell).map(c_string).transpose()?;
        if !dataset.start_layer(&c_string(&*table.name)?, crs.as_deref(), code, &options) {
            return Err(failed(scope, format_args!("create the layer {:?}", table.name)));
        }
        self.subtypes.extend(subtypes.map(|xml| (dataset.layer_name(), xml)));
        let models = model.map(|(_, layer)| layer.fields()).unwrap_or_default();
        for slot in &mut plan.slots {
            let column = &table.columns[slot.column];
            let is_same = |own: &&_| match (column_type(own), &column.kind) {
                (Ok(ColumnType::Timestamp { .. }), ColumnType::Timestamp { .. }) => true,
                (own, kind) => own.is_ok_and(|own| own == *kind),
            };
            let field = match models.iter().filter(|own| own.name == column.name.as_bytes()).find(is_same) {
                Some(own) => dataset.copy_field(own),
                None => dataset.add_field(&c_string(&*column.name)?, slot.kind, slot.width),
            };
            slot.field = field.ok_or_else(|| failed(scope, format_args!("create the field {:?}", column.name)))?;
        }
        scope.forgive();
        Ok(plan)
    }

    /// A table without rows has not been started.
    fn end_table(&mut self, scope: &Scope) -> Result<()> {
        self.started.take().map_or_else(|| self.start(scope, &[]), Ok).map(drop)
    }
}

impl Writer for GdalWriter {
    fn write(&mut self, batch: &Batch) -> Result<Vec<Fault>> {
        checking_writes(|| self.store(batch))
    }

    fn next_table(&mut self, table: &Table) -> Result<()> {
        checking_writes(|| self.end_table(&Scope::enter(self.gdal)))?;
        self.table = table.clone();
        Ok(())
    }

    fn finish(self: Box<Self>) -> Result<()> {
        checking_writes(|| self.close())
    }
}

impl GdalWriter {
    fn store(&mut self, batch: &Batch) -> Result<Vec<Fault>> {
        let (scope, cells) = (Scope::enter(self.gdal), batch.cells()?);
        let geometries = geometries(&self.table, &cells, batch.rows);
        let plan = self.started.take().map_or_else(|| self.start(&scope, &geometries), Ok)?;
        let plan = self.started.insert(plan);
        let mut feature = self.dataset.feature().ok_or_else(|| failed(&scope, "start a row"))?;
        let mut faults = Vec::new();
        for (row, geometry) in geometries.into_iter().enumerate() {
            let filled = plan.admit_geometry(geometry).and_then(|()| {
                plan.admit_fields(&self.table, &cells, row, |slot, value| {
                    feature.set(slot.field, value).then_some(()).ok_or("is not a date")
                })
            });
            match filled {
                Ok(id) if feature.store(id.map(i64::from), geometry) => {}
                // It may be the disk, and the file may be damaged, so it is not a matter of one row.
                Ok(_) => return Err(failed(&scope, "write a row")),
                Err(reason) => faults.push(Fault::new(row, reason)),
            }
        }
        scope.complaint().map_or(Ok(faults), |complaint| Err(unwritten(&complaint)))
    }

    fn close(mut self) -> Result<()> {
        let scope = Scope::enter(self.gdal);
        self.end_table(&scope)?;
        let GdalWriter { gdal, mut dataset, path, original, copied, subtypes, .. } = self;
        let is_copied = |name: &str| copied.iter().any(|own| own.eq_ignore_ascii_case(name));
        if let Some(original) = original {
            // GDAL relates only tables that it has finished.
            dataset = dataset.reopen(&checked_address(gdal, &path)?).ok_or_else(|| failed(&scope, "open it again"))?;
            if let Some(name) = dataset.copy_relationships(&original.dataset, is_copied) {
                let error = failed(&scope, format_args!("copy the relationship {name:?}"));
                return Err(error.with_cure("leave one of its tables out with `exclude`"));
            }
        }
        // Much is written only on closing.
        drop(dataset);
        scope.complaint().map_or(Ok(()), |complaint| Err(unwritten(&complaint)))?;
        subtypes::add(gdal, &path, &subtypes)
    }
}

fn unwritten(complaint: &str) -> Error {
    Error::system(format!("GDAL cannot write it: {complaint}")).with_cure("check the disk, or choose another format")
}
