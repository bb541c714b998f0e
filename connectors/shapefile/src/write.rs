//! A table as one Shapefile.

use std::fs;
use std::path::Path;

use datumsync_connector::wkb::GeometryType;
use datumsync_connector::{Batch, Error, Fault, Limitation, Presence, Result, Table, Value};
use datumsync_files::{Options, Writer};

use crate::dbf::plan::Plan;
use crate::dbf::write::RecordWriter;
use crate::shp::write::{ShapeWriter, class_of};
use crate::style::Style;
use crate::{Packing, members, prj};

pub fn limitations(table: &Table, packing: Packing, options: &Options) -> Result<Vec<Limitation>> {
    let style = Style::of(table);
    let mut limitations = Plan::new(table, style.as_ref(), options)?.limitations;
    let mut limit = |loses_data, text| limitations.push(Limitation { text, loses_data });
    for (number, (index, column)) in table.geometry_columns().enumerate() {
        let (name, kind) = (&table.columns[index].name, column.geometry_type);
        if packing == Packing::TableOnly {
            limit(true, format!("column {name:?} is a geometry, which a dBASE table cannot hold"));
        } else if number > 0 {
            limit(true, format!("a Shapefile holds one geometry, and column {name:?} is another"));
        } else if kind != GeometryType::Geometry && class_of(kind).is_none() {
            limit(true, format!("column {name:?} holds a {}, which a Shapefile cannot", kind.name()));
        } else {
            if column.z == Presence::Sometimes && kind != GeometryType::Geometry {
                limit(false, "if some shapes have heights, those without get the height 0".to_owned());
            }
            if let Some(crs) = column.crs.as_ref().filter(|crs| prj::spell(crs, style.as_ref()).is_none()) {
                limit(false, format!("a .prj file cannot express {}, so none is written", crs.name));
            }
        }
    }
    Ok(limitations)
}

pub struct LayerWriter {
    records: RecordWriter,
    shapes: Option<ShapeWriter>,
    geometry: Option<usize>,
}

impl LayerWriter {
    pub fn create(path: &Path, table: &Table, packing: Packing, options: &Options) -> Result<LayerWriter> {
        let style = Style::of(table);
        let plan = Plan::new(table, style.as_ref(), options)?;
        if let Some(loss) = plan.limitations.iter().find(|limitation| limitation.loses_data) {
            return Err(Error::data(&loss.text).with_cure("leave it out with `drop`, or choose another format"));
        }
        fs::write(members::name(path, "cpg"), &plan.code_page)?;
        if packing == Packing::TableOnly {
            return Ok(LayerWriter {
                records: RecordWriter::create(path, plan, style.as_ref())?,
                shapes: None,
                geometry: None,
            });
        }
        let (geometry, column) = table.geometry_columns().next().unzip();
        if let Some(text) = column.and_then(|column| prj::spell(column.crs.as_ref()?, style.as_ref())) {
            fs::write(members::name(path, "prj"), text)?;
        }
        let records = RecordWriter::create(&members::name(path, "dbf"), plan, style.as_ref())?;
        Ok(LayerWriter { records, shapes: Some(ShapeWriter::create(path, column, style)?), geometry })
    }
}

impl Writer for LayerWriter {
    fn write(&mut self, batch: &Batch) -> Result<Vec<Fault>> {
        let cells = batch.cells()?;
        let geometry = |row: usize| match cells[self.geometry?].get(row) {
            Value::Blob(wkb) => Some(wkb),
            _ => None,
        };
        self.shapes.iter_mut().for_each(|shapes| shapes.settle((0..batch.rows).filter_map(geometry)));
        let mut faults = Vec::new();
        for row in 0..batch.rows {
            let shape = self.shapes.as_mut().map_or(Ok(()), |shapes| shapes.stage(geometry(row)));
            match shape.and_then(|()| self.records.stage(&cells, row)) {
                Ok(()) => self.shapes.iter_mut().for_each(ShapeWriter::push_staged),
                Err(reason) => faults.push(Fault::new(row, reason)),
            }
        }
        self.shapes.iter_mut().try_for_each(ShapeWriter::send)?;
        self.records.send().map(|()| faults)
    }

    fn finish(self: Box<Self>) -> Result<()> {
        self.shapes.map_or(Ok(()), ShapeWriter::finish)?;
        self.records.finish()
    }
}
