//! Writes plain tables without GDAL, which takes longer to load than they take to write. At the first table or row
//! that is not plain, GDAL opens the geodatabase as it stands and writes all the rest.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use datumsync_connector::wkb::{self, GeometryType};
use datumsync_connector::{Batch, Crs, Error, Fault, Result, Table, Value};
use datumsync_files::Writer;
use datumsync_geodatabase as own;
use datumsync_geodatabase::{
    ANY_WIDTH, Geodatabase, GeometryField, GeometryKind, Grid, Layer, Origin, Reference, TableFile,
};

use super::rows::{Plan, geometries};
use super::{GdalWriter, fit, spell};
use crate::ffi::FieldType;

/// Of a name, and of a CRS's definition.
const MAX_NAME_CHARS: usize = 64;
const MAX_WKT_BYTES: usize = 2048;

pub struct GeodatabaseWriter {
    path: PathBuf,
    /// Until GDAL takes over.
    plain: Option<Plain>,
    gdal: Option<GdalWriter>,
}

struct Plain {
    geodatabase: Geodatabase,
    table: Table,
    /// Absent until the first rows.
    started: Option<(Plan, TableFile)>,
}

impl GeodatabaseWriter {
    pub fn create(path: &Path, table: &Table) -> Result<Box<dyn Writer>> {
        if !path.extension().is_some_and(|own| own.eq_ignore_ascii_case("gdb")) {
            return Err(Error::usage("a File Geodatabase's name ends in .gdb").with_cure("give it its usual extension"));
        }
        let plain = Plain { geodatabase: Geodatabase::create(path)?, table: table.clone(), started: None };
        Ok(Box::new(GeodatabaseWriter { path: path.to_owned(), plain: Some(plain), gdal: None }))
    }

    /// Starts the table if these are its first geometries, and calls on GDAL if it or they are not plain.
    fn prepare(&mut self, geometries: &[Option<&[u8]>]) -> Result<()> {
        let Some(mut plain) = self.plain.take() else { return Ok(()) };
        if !geometries.iter().flatten().any(|wkb| has_curves(wkb)) && plain.start(geometries)? {
            self.plain = Some(plain);
            return Ok(());
        }
        let plan = plain.started.map(|(plan, file)| file.finish().map(|()| plan)).transpose()?;
        plain.geodatabase.finish()?;
        self.gdal = Some(GdalWriter::resume(&self.path, plain.table, plan)?);
        Ok(())
    }

    fn gdal(&mut self) -> Result<&mut GdalWriter> {
        self.gdal.as_mut().ok_or_else(|| Error::system("the geodatabase is written after a failure"))
    }

    /// None once GDAL has taken over.
    fn end_table(&mut self) -> Result<Option<&mut Plain>> {
        self.prepare(&[])?;
        let Some(plain) = &mut self.plain else { return Ok(None) };
        plain.started.take().map_or(Ok(()), |(_, file)| file.finish())?;
        Ok(Some(plain))
    }
}

impl Writer for GeodatabaseWriter {
    fn write(&mut self, batch: &Batch) -> Result<Vec<Fault>> {
        let cells = batch.cells()?;
        let geometries =
            self.plain.as_ref().map(|plain| geometries(&plain.table, &cells, batch.rows)).unwrap_or_default();
        self.prepare(&geometries)?;
        let Some(Plain { table, started: Some((plan, file)), .. }) = &mut self.plain else {
            return self.gdal()?.write(batch);
        };
        let mut faults = Vec::new();
        for (row, geometry) in geometries.into_iter().enumerate() {
            let mut fill = || {
                file.start_row();
                plan.admit_geometry(geometry)?;
                if plan.shape.is_some() {
                    file.set(geometry.map_or(Value::Null, Value::Blob))?;
                }
                plan.admit_fields(table, &cells, row, |_, value| file.set(value))
            };
            match fill() {
                Ok(id) => file.store(id)?,
                Err(reason) => faults.push(Fault::new(row, reason)),
            }
        }
        Ok(faults)
    }

    fn next_table(&mut self, table: &Table) -> Result<()> {
        match self.end_table()? {
            Some(plain) => plain.table = table.clone(),
            None => self.gdal()?.next_table(table)?,
        }
        Ok(())
    }

    fn finish(mut self: Box<Self>) -> Result<()> {
        self.end_table()?;
        self.plain.map_or(Ok(()), |plain| plain.geodatabase.finish())?;
        self.gdal.map_or(Ok(()), |gdal| Box::new(gdal).finish())
    }
}

fn has_curves(wkb: &[u8]) -> bool {
    let curved = GeometryType::CircularString as u8..=GeometryType::MultiSurface as u8;
    wkb::walk(wkb, |_| ()).is_ok_and(|shape| curved.contains(&(shape.geometry_type as u8)))
}

impl Plain {
    /// Returns whether the table is plain.
    fn start(&mut self, first: &[Option<&[u8]>]) -> Result<bool> {
        if self.started.is_none() && Origin::of(&self.table).is_none() && !self.geodatabase.has_layer(&self.table.name)
        {
            let plan = Plan::new(&self.table, first);
            if let Some(layer) = layer(&self.table, &plan).filter(has_plain_names) {
                self.started = Some((plan, self.geodatabase.add_layer(layer)?));
            }
        }
        Ok(self.started.is_some())
    }
}

/// Whether GDAL would leave them all as they are.
fn has_plain_names(layer: &Layer) -> bool {
    let is_plain = |name: &str| fit::is_plain_name(name) && (1..=MAX_NAME_CHARS).contains(&name.chars().count());
    let mut taken = HashSet::from([layer.id.to_lowercase()]);
    let mut names = layer.fields.iter().map(|field| &field.name).chain(layer.geometry.iter().map(|own| &own.name));
    is_plain(&layer.name)
        && !["gdb_", "sde_", "delta_"].iter().any(|start| layer.name.to_lowercase().starts_with(start))
        && (is_plain(&layer.id) || layer.id.eq_ignore_ascii_case("objectid"))
        // GDAL computes those two.
        && names.all(|name| is_plain(name) && taken.insert(name.to_lowercase()) && !["Shape_Area", "Shape_Length"].contains(&&**name))
}

fn layer(table: &Table, plan: &Plan) -> Option<Layer> {
    let mut geometry = None;
    if let Some((shape, (index, column))) = plan.shape.zip(table.geometry_columns().next()) {
        let kind = match shape.geometry_type {
            _ if shape.has_m => return None,
            GeometryType::Point => GeometryKind::Point,
            GeometryType::MultiPoint => GeometryKind::Multipoint,
            GeometryType::MultiLineString => GeometryKind::Polyline,
            _ => GeometryKind::Polygon,
        };
        let reference = match &column.crs {
            Some(crs) => reference(crs)?,
            None => Reference {
                wkt: None,
                epsg: None,
                grid: if plan.may_be_degrees { Grid::EITHER } else { Grid::LENGTHS },
            },
        };
        geometry = Some(GeometryField { name: table.columns[index].name.clone(), kind, has_z: shape.has_z, reference });
    }
    let fields = plan.slots.iter().map(|slot| {
        let kind = match slot.kind {
            FieldType::Int16 => own::FieldType::Int16,
            FieldType::Int32 => own::FieldType::Int32,
            FieldType::Float32 => own::FieldType::Float32,
            FieldType::Float64 => own::FieldType::Float64,
            FieldType::Binary => own::FieldType::Binary,
            FieldType::DateTime => own::FieldType::Time,
            _ => own::FieldType::Text(if slot.width == 0 { ANY_WIDTH } else { slot.width }),
        };
        own::Field { name: table.columns[slot.column].name.clone(), kind, is_nullable: true }
    });
    let id = plan.id.map_or("OBJECTID", |index| &table.columns[index].name).to_owned();
    Some(Layer { name: table.name.clone(), id, geometry, fields: fields.collect() })
}

/// None for any but a horizontal CRS that Esri's dialect can express.
fn reference(crs: &Crs) -> Option<Reference> {
    let parsed = datumsync_geodesy::Crs::parse(&spell(crs)?).ok()?;
    let is_plain = |wkt: &String| {
        (wkt.starts_with("PROJCS") || wkt.starts_with("GEOGCS"))
            && !wkt.contains("VERTCS")
            && wkt.len() <= MAX_WKT_BYTES
    };
    let epsg = crs.authority.as_ref().filter(|(authority, _)| authority == "EPSG").map(|(_, code)| *code);
    let grid = if parsed.is_geographic() { Grid::DEGREES } else { Grid::LENGTHS };
    Some(Reference { wkt: Some(parsed.wkt_esri().filter(is_plain)?), epsg, grid })
}
