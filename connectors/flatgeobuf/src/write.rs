//! A table as a file with a spatial index.

use std::io::{BufWriter, Write};
use std::path::Path;

use datumsync_connector::wkb::{self, Bounds, GeometryType, Shape};
use datumsync_connector::{
    At, Batch, Cells, Column, ColumnType, Error, Fault, GeometryColumn, Limitation, Result, Table, Value,
};
use datumsync_files::geometry::{layer_shape, unlike_layer};
use datumsync_files::{Output, Writer};
use flatbuffers::FlatBufferBuilder;
use serde::{Deserialize, Serialize};

use crate::geometry::Lists;
use crate::header::{self, Field, Header, NODE_SIZE};
use crate::index::{self, Leaf, NOWHERE};
use crate::pile::Pile;
use crate::{GEOMETRY, MARK, MAX_FEATURE_BYTES, PROPERTIES, crs};

pub const FAMILY: &str = "flatgeobuf";

const NO_GEOMETRY: &str = "it has no geometry, which a FlatGeobuf file needs";
const TOO_LARGE: &str = "it is larger than the limit of 256 MB";

/// What one FlatGeobuf file passes on to another.
#[derive(Default, Serialize, Deserialize)]
pub struct Style {
    pub title: String,
    pub fields: Vec<Field>,
}

pub fn limitations(table: &Table) -> Vec<Limitation> {
    let first = table.geometry_columns().next().map(|(index, _)| index);
    let limit = |(index, column): (usize, &Column)| match column.kind {
        ColumnType::Geometry(_) if first != Some(index) => {
            Some((true, format!("the format has no place for column {:?}", column.name)))
        }
        ColumnType::Decimal { .. } | ColumnType::Time | ColumnType::Any
            if table.native.as_ref().is_none_or(|own| own.family != FAMILY) =>
        {
            Some((false, format!("column {:?} is stored as text", column.name)))
        }
        _ => None,
    };
    let all =
        table.columns.iter().enumerate().filter_map(limit).chain(first.is_none().then(|| (true, NO_GEOMETRY.into())));
    all.map(|(loses_data, text)| Limitation { text, loses_data }).collect()
}

pub struct FeatureWriter {
    output: Output,
    header: Header,
    /// The geometry's column, and that of each field.
    geometry: usize,
    columns: Vec<usize>,
    /// Until the first geometries have come, which decide what it leaves open.
    undecided: Option<GeometryColumn>,
    builder: FlatBufferBuilder<'static>,
    lists: Lists,
    properties: Vec<u8>,
    leaves: Vec<Leaf>,
    pile: Pile,
}

impl FeatureWriter {
    pub fn create(output: &Output, table: &Table) -> Result<FeatureWriter> {
        let (geometry, column) = table
            .geometry_columns()
            .next()
            .ok_or_else(|| Error::data(NO_GEOMETRY).with_cure("choose another format"))?;
        let native = table.native.as_ref().filter(|native| native.family == FAMILY);
        let style = native.and_then(|native| Style::deserialize(&native.definition).ok()).unwrap_or_default();
        let attributes =
            table.columns.iter().enumerate().filter(|(_, own)| !matches!(own.kind, ColumnType::Geometry(_)));
        let field = |column: &Column| {
            let original = style.fields.iter().find(|own| own.name == column.name && own.column_type() == column.kind);
            let new = Field::of(column);
            let Some(own) = original else { return new };
            // The engine withholds metadata, which may hold source coordinates, when parameters are secret.
            let metadata =
                if native.is_some_and(|native| native.metadata.is_null()) { &new.metadata } else { &own.metadata };
            Field { nullable: column.nullable, metadata: metadata.clone(), ..own.clone() }
        };
        let (columns, fields): (Vec<_>, _) = attributes.map(|(index, column)| (index, field(column))).unzip();
        if columns.len() > u16::MAX.into() {
            return Err(Error::data("it has more than 65,535 columns").with_cure("leave some out with `drop`"));
        }
        let header = Header {
            name: table.name.clone(),
            extent: None,
            shape: layer_shape(column, &[]),
            has_times: false,
            fields,
            count: 0,
            node_size: 0,
            crs: column.crs.as_ref().map(crs::spell),
            title: style.title,
            description: table.description.clone().unwrap_or_default(),
            metadata: native.and_then(|native| native.metadata.as_str()).unwrap_or_default().to_owned(),
        };
        let folder = output.path().ok().and_then(Path::parent).map_or_else(std::env::temp_dir, Path::to_owned);
        let (output, undecided, pile) = (output.clone(), Some(column.clone()), Pile::new(folder));
        let (builder, lists, properties, leaves) = Default::default();
        Ok(FeatureWriter { output, header, geometry, columns, undecided, builder, lists, properties, leaves, pile })
    }

    /// Leaves the row's feature in the builder.
    fn encode(&mut self, cells: &[Cells], row: usize) -> Result<Bounds, String> {
        self.builder.reset();
        self.properties.clear();
        for (number, (field, &column)) in self.header.fields.iter().zip(&self.columns).enumerate() {
            let value = cells[column].get(row);
            if !value.is_null() {
                self.properties.extend((number as u16).to_le_bytes());
                field
                    .kind
                    .write(value, &mut self.properties)
                    .map_err(|why| format!("column {:?} {why}", field.name))?;
            }
        }
        let (geometry, bounds) = match cells[self.geometry].get(row) {
            Value::Blob(wkb) if wkb.len() > MAX_FEATURE_BYTES => return Err(TOO_LARGE.to_owned()),
            _ if self.properties.len() > MAX_FEATURE_BYTES => return Err(TOO_LARGE.to_owned()),
            Value::Blob(wkb) => {
                let ((shape, bounds), layer) = (wkb::measure(wkb)?, self.header.shape);
                let is_of_kind = [shape.geometry_type, GeometryType::Geometry].contains(&layer.geometry_type);
                let shape =
                    if bounds.is_some() { shape } else { Shape { geometry_type: shape.geometry_type, ..layer } };
                unlike_layer(layer, shape, is_of_kind).map_or(Ok(()), Err)?;
                (Some(self.lists.write(wkb, layer, &mut self.builder)?), bounds)
            }
            Value::Null => (None, None),
            _ => return Err("the geometry is corrupt".to_owned()),
        };
        let (properties, start) = (self.builder.create_vector(&self.properties), self.builder.start_table());
        geometry.into_iter().for_each(|geometry| self.builder.push_slot_always(GEOMETRY, geometry));
        self.builder.push_slot_always(PROPERTIES, properties);
        let feature = self.builder.end_table(start);
        self.builder.finish_size_prefixed(feature, None);
        if self.builder.finished_data().len() > MAX_FEATURE_BYTES {
            return Err(TOO_LARGE.to_owned());
        }
        Ok(bounds.unwrap_or(NOWHERE))
    }
}

impl Writer for FeatureWriter {
    fn write(&mut self, batch: &Batch) -> Result<Vec<Fault>> {
        let (cells, mut faults) = (batch.cells()?, Vec::new());
        if let Some(column) = &self.undecided {
            let shape = |row| match cells[self.geometry].get(row) {
                Value::Blob(wkb) => wkb::measure(wkb).ok().and_then(|(shape, bounds)| bounds.map(|_| shape)),
                _ => None,
            };
            let first: Vec<Shape> = (0..batch.rows).filter_map(shape).collect();
            self.header.shape = layer_shape(column, &first);
            self.undecided = None;
        }
        for row in 0..batch.rows {
            match self.encode(&cells, row) {
                Ok(bounds) => {
                    let place = self.pile.push(self.builder.finished_data()).at("a temporary file")?;
                    self.leaves.push(Leaf { bounds, place, rank: 0 });
                }
                Err(reason) => faults.push(Fault::new(row, reason)),
            }
        }
        Ok(faults)
    }

    fn finish(self: Box<Self>) -> Result<()> {
        let FeatureWriter { output, mut header, mut leaves, pile, .. } = *self;
        let extent = index::around(leaves.iter().map(|leaf| leaf.bounds));
        header.count = leaves.len() as u64;
        if extent != NOWHERE {
            (header.extent, header.node_size) = (Some(extent), NODE_SIZE);
            index::sort(&mut leaves, extent);
        }
        let bytes = header.to_bytes();
        if bytes.len() > header::MAX_BYTES {
            return Err(Error::data(header::TOO_LARGE).with_cure("choose another format"));
        }
        let mut out = BufWriter::with_capacity(256 << 10, output.stream()?);
        out.write_all(&MARK)?;
        out.write_all(&bytes)?;
        if header.node_size > 0 {
            index::write(&leaves, &mut out)?;
        }
        pile.drain(leaves.iter().map(|leaf| leaf.place), &mut out)?;
        Ok(out.flush()?)
    }
}
