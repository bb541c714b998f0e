//! One layer as a table, and its rows as batches.

use datumsync_connector::{Batch, Column, ColumnType, Error, GeometryColumn, Presence, Result, Sink, Table, Value};
use datumsync_files::Rows;
use datumsync_shapefile::shapes::{Class, ShapeType};

use super::bytes::{Parsed, Trouble, usual};
use super::cell::{self, Clock};
use super::crs::{Known, Stated};
use super::fields::{Field, Geometry, Kind};
use super::file::{StoredTable, in_row, settled};
use super::shape::{self, Decoder};
use crate::xml::{each_element, element, is_in_utc, is_true};

pub struct StoredLayer {
    pub name: String,
    pub stored: StoredTable,
    /// Empty for a table that is no item, such as that of a relationship.
    pub definition: String,
    /// That of its feature dataset.
    pub dataset_definition: String,
}

impl StoredLayer {
    fn fields(&self) -> &[Field] {
        &self.stored.fields.list
    }

    /// The name of each field whose definition has this element, and the element's text.
    fn field_elements(&self, name: &str) -> Vec<(String, String)> {
        let pair = |field| element(field, "Name").zip(element(field, name));
        each_element(&self.definition, "GPFieldInfoEx").filter_map(pair).collect()
    }

    pub fn has_aliases_or_domains(&self) -> bool {
        let with_domains = self.field_elements("DomainName");
        let has_domain = |field: &Field| with_domains.iter().any(|(name, _)| name.eq_ignore_ascii_case(&field.name));
        self.fields().iter().any(|field| cell::column(field).is_some() && (field.has_alias || has_domain(field)))
    }

    /// Its columns are the object id, the geometry and the other fields. None if it is left to GDAL.
    pub fn describe(&self, known: &mut Known) -> Result<Option<Table>> {
        let Some((mut table, declared)) = settled(self.declare(known))? else { return Ok(None) };
        let Some((declared, mut decoder)) = declared.zip(self.decoder()) else { return Ok(Some(table)) };
        // A layer with measures may hold shapes without.
        let (mut rows, mut count, mut with_z, mut with_m) = (self.stored.rows()?, 0_u64, 0, 0);
        while let Some((id, row)) = rows.next()? {
            match self.stored.fields.shape(row).and_then(|shape| shape.map_or(Ok(None), |own| decoder.survey(own))) {
                Ok(None) => {}
                Ok(Some(own)) => {
                    (count, with_z, with_m) = (count + 1, with_z + u64::from(own.has_z), with_m + u64::from(own.has_m));
                }
                Err(Trouble::Unusual) => return Ok(None),
                Err(trouble) => return Err(in_row(trouble.into(), id)),
            }
        }
        let presence = |with, is_declared: bool| match with {
            0 if count > 0 || !is_declared => Presence::Never,
            _ if with == count => Presence::Always,
            _ => Presence::Sometimes,
        };
        for column in &mut table.columns {
            if let ColumnType::Geometry(own) = &mut column.kind {
                (own.z, own.m) = (presence(with_z, declared.has_z), presence(with_m, declared.has_m));
            }
        }
        Ok(Some(table))
    }

    fn decoder(&self) -> Option<Decoder> {
        let geometry = self.stored.fields.geometry.as_ref()?;
        Some(Decoder::new(geometry.class?, geometry.axes))
    }

    /// The table as far as definitions tell, and the type of its shapes.
    fn declare(&self, known: &mut Known) -> Parsed<(Table, Option<ShapeType>)> {
        let mut table = Table { name: self.name.clone(), estimated_rows: Some(self.stored.count), ..Table::default() };
        let of_kind = |kind| self.fields().iter().filter(move |field| field.kind == kind);
        // GDAL reads a binary field of this name as text.
        usual(of_kind(Kind::ObjectId).count() < 2 && of_kind(Kind::Binary).all(|field| field.name != "Xml"))?;
        usual(of_kind(Kind::ObjectId).all(|field| !field.is_nullable))?;
        table.columns.extend(of_kind(Kind::ObjectId).map(|field| Column::row_id(&field.name)));
        let mut declared = None;
        match (&self.stored.fields.geometry, element(&self.definition, "ShapeFieldName")) {
            (None, None) => {}
            (Some(geometry), Some(name)) if of_kind(Kind::Geometry).all(|own| own.name.eq_ignore_ascii_case(&name)) => {
                let geometry_type = shape::form(*declared.insert(self.shape_type(geometry)?)).geometry_type();
                let crs = self.stated_crs(geometry)?.map(|stated| known.get(stated)).transpose()?;
                let column = GeometryColumn { geometry_type, z: Presence::Never, m: Presence::Never, crs };
                table.columns.push(Column::new(name, ColumnType::Geometry(column)));
                table.extent = Some(geometry.extent).filter(|[west, ..]| self.stored.count > 0 && !west.is_nan());
            }
            _ => return Err(Trouble::Unusual),
        }
        table.columns.extend(self.fields().iter().filter_map(cell::column));
        let mut names = std::collections::HashSet::from([String::new()]);
        usual(table.columns.iter().all(|column| names.insert(column.name.to_ascii_lowercase())))?;
        Ok((table, declared))
    }

    fn shape_type(&self, geometry: &Geometry) -> Parsed<ShapeType> {
        let class = match element(&self.definition, "ShapeType").as_deref() {
            Some("esriGeometryPoint") => Class::Point,
            Some("esriGeometryMultipoint") => Class::MultiPoint,
            Some("esriGeometryPolyline" | "esriGeometryLine") => Class::Line,
            Some("esriGeometryPolygon") => Class::Polygon,
            _ => return Err(Trouble::Unusual),
        };
        usual(geometry.class == Some(class))?;
        Ok(ShapeType { class, has_z: is_true(&self.definition, "HasZ"), has_m: is_true(&self.definition, "HasM") })
    }

    /// It is stated in three places. Where they disagree, releases of GDAL do too.
    fn stated_crs(&self, geometry: &Geometry) -> Parsed<Option<Stated>> {
        let (own, shared) = (Stated::of(&self.definition)?, Stated::of(&self.dataset_definition)?);
        usual((shared.is_none() || shared == own) && (own.is_some() || !geometry.has_crs))?;
        Ok(own)
    }

    /// `own` is the table as it was described. The sink's errors pass untouched.
    pub fn scan(&self, own: &Table, wanted: &Table, sink: Sink<Batch>) -> Result<()> {
        let here = |error: Error| error.at(&self.name);
        // The engine names a row by its key, or numbers it itself.
        let sink = &mut |batch| sink(Batch { places: None, ..batch });
        let mut out = Rows::new(own, wanted, "row", sink).map_err(here)?;
        let (is_in_utc, precisions) = (is_in_utc(&self.definition), self.field_elements("HighPrecision"));
        let plan = |field: &Field| {
            let is_precise = |(name, flag): &(String, String)| name.eq_ignore_ascii_case(&field.name) && flag == "true";
            let clock = Clock { is_in_utc, has_milliseconds: precisions.iter().any(is_precise) };
            own.column_index(&field.name).filter(|&column| out.wants(column)).map(|column| (column, field.kind, clock))
        };
        let plans: Vec<_> = self.fields().iter().map(plan).collect();
        let (mut rows, mut decoder, mut text) = (self.stored.rows().map_err(here)?, self.decoder(), Vec::new());
        while let Some((id, row)) = rows.next().map_err(here)? {
            let mut read = || {
                for (plan, bytes) in plans.iter().zip(self.stored.fields.cells(row)?) {
                    let (bytes, Some((column, kind, clock))) = (bytes?, *plan) else { continue };
                    let value = match (kind, bytes, &mut decoder) {
                        (_, None, _) => Value::Null,
                        (Kind::ObjectId, ..) => Value::Int(id as i64),
                        (Kind::Geometry, Some(bytes), Some(decoder)) => {
                            decoder.wkb(bytes)?.map_or(Value::Null, Value::Blob)
                        }
                        (_, Some(bytes), _) => cell::value(kind, clock, bytes, &mut text).unwrap_or_else(|fault| {
                            out.fault(format!("{} {fault}", own.columns[column].name));
                            Value::Null
                        }),
                    };
                    out.push(column, value);
                }
                Ok(())
            };
            read().map_err(|trouble: Trouble| here(in_row(trouble.into(), id)))?;
            out.end_row(id)?;
        }
        out.finish()
    }
}
