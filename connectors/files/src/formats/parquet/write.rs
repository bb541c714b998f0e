//! Writes Parquet, with the source's own types and compression if that was Parquet too.

use std::io::Write;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{ArrayRef, RecordBatch};
use arrow_schema::{DataType, Field, Schema, SchemaRef};
use datumsync_connector::{
    At, Batch, Cells, Column, ColumnType, Error, Fault, Limitation, Presence, Result, Table, Value,
};
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_writer::ArrowWriterOptions;
use parquet::basic::Compression;
use parquet::file::metadata::KeyValue;
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use parquet::schema::types::ColumnPath;

use super::geo::{self, Census};
use super::{FAMILY, Metadata, Style, nested, scalar, unwritable};
use crate::formats::{native_of, note};
use crate::geometry::geojson_name;
use crate::{Output, Writer};

/// A row group is held in memory until it is whole.
const GROUP_BYTES: usize = 48 << 20;
const GROUP_ROWS: usize = 256 << 10;

/// A dictionary that outgrows this is of values that seldom repeat, and costs more time than it saves space.
const DICTIONARY_BYTES: usize = 128 << 10;

pub struct ParquetWriter {
    writer: ArrowWriter<Box<dyn Write + Send>>,
    schema: SchemaRef,
    columns: Vec<Column>,
    geometries: Vec<Census>,
}

/// The source's type if it still fits the column, or else the usual one.
fn data_type(table: &Table, column: &Column) -> DataType {
    let is_from_parquet = table.native.as_ref().is_some_and(|native| native.family == FAMILY);
    let declared = column.declared.as_ref().filter(|_| is_from_parquet).and_then(|declared| declared.parse().ok());
    let fits = |own: &DataType| *own != DataType::Float16 && scalar::kind_of(own).as_ref() == Some(&column.kind);
    declared.filter(fits).unwrap_or_else(|| scalar::data_type_of(&column.kind))
}

pub fn limitations(table: &Table) -> Vec<Limitation> {
    let limitation = |column: &Column| {
        let name = &column.name;
        Some(note(match &column.kind {
            ColumnType::Decimal { .. } if data_type(table, column) == DataType::Utf8 => {
                format!("{name:?} is written as text, since Parquet has no decimal that holds all its values")
            }
            ColumnType::Any => format!("{name:?} is written as text, since its cells are of several types"),
            ColumnType::Geometry(geometry) => match &geometry.crs {
                Some(crs) if geo::projjson(crs).is_none() => {
                    format!("the CRS {:?} of {name:?} cannot be recorded", crs.name)
                }
                _ if geometry.m == Presence::Always
                    || (geometry.geometry_type as u8 > 0 && geojson_name(geometry.geometry_type).is_none()) =>
                {
                    format!("{name:?} keeps its curves or M values, which some readers of GeoParquet refuse")
                }
                _ => return None,
            },
            _ => return None,
        }))
    };
    table.columns.iter().filter_map(limitation).collect()
}

impl ParquetWriter {
    pub fn create(output: &Output, table: &Table) -> Result<ParquetWriter> {
        let (style, metadata): (Style, Metadata) = native_of(table, FAMILY).unwrap_or_default();
        let compression = match style.compression.as_str() {
            "UNCOMPRESSED" => Compression::UNCOMPRESSED,
            "GZIP" => Compression::GZIP(Default::default()),
            "ZSTD" => Compression::ZSTD(Default::default()),
            "LZ4" | "LZ4_RAW" => Compression::LZ4_RAW,
            _ => Compression::SNAPPY,
        };
        // Other programs' metadata lists the columns, and misleads them once those have changed.
        let has_same_columns = table.columns.iter().map(|column| &column.name).eq(&style.columns);
        let metadata = metadata.into_iter().map(|(key, value)| KeyValue { key, value });
        let mut properties = WriterProperties::builder()
            .set_compression(compression)
            .set_max_row_group_row_count(Some(GROUP_ROWS))
            .set_max_row_group_bytes(Some(GROUP_BYTES))
            .set_dictionary_page_size_limit(DICTIONARY_BYTES)
            .set_key_value_metadata(has_same_columns.then(|| metadata.collect()));

        let field = |column: &Column| Field::new(&column.name, data_type(table, column), column.nullable);
        let mut fields: Vec<Field> = table.columns.iter().map(field).collect();
        let mut geometries = Vec::new();
        for (index, geometry) in table.geometry_columns() {
            let name = &table.columns[index].name;
            let mut traits = style.geometries.get(name).cloned().unwrap_or_default();
            traits.covering = traits.covering.map(|covering| table.unused_name(&covering));
            let census = Census::new(index, name, geometry, traits);
            fields.extend(census.covering_field());
            geometries.push(census);
            let path = || ColumnPath::new(vec![name.clone()]);
            properties = properties
                .set_column_dictionary_enabled(path(), false)
                .set_column_statistics_enabled(path(), EnabledStatistics::None);
        }
        if fields.is_empty() {
            return Err(Error::data("Parquet cannot hold a table without columns").with_cure("choose another format"));
        }
        let schema = Arc::new(Schema::new(fields));
        // Readers that find an Arrow schema take the metadata from it, and `geo` is known only at the end.
        let options = ArrowWriterOptions::new().with_properties(properties.build()).with_skip_arrow_metadata(true);
        let writer =
            ArrowWriter::try_new_with_options(output.stream()?, schema.clone(), options).map_err(unwritable)?;
        Ok(ParquetWriter { writer, schema, columns: table.columns.clone(), geometries })
    }

    /// The batch in the file's types, which is of use only if no row was refused.
    fn convert(&self, batch: &Batch) -> Result<(Vec<ArrayRef>, Vec<Fault>)> {
        let (mut arrays, mut faults) = (Vec::new(), Vec::new());
        for ((array, column), field) in batch.columns.iter().zip(&self.columns).zip(self.schema.fields()) {
            let (data_type, mut refused) = (field.data_type(), Vec::new());
            let values =
                || Cells::new(array).map(|cells| (0..batch.rows).map(|row| cells.get(row)).collect::<Vec<Value>>());
            if !column.nullable && array.logical_null_count() > 0 {
                refused.extend(values()?.iter().enumerate().filter(|(_, value)| value.is_null()).map(|(row, _)| row));
            }
            arrays.push(match array.data_type() == data_type {
                true => array.clone(),
                false => nested::from_values(data_type, &column.kind, &values()?, &mut refused)
                    .at(format_args!("column {:?}", column.name))?,
            });
            let reason = || format!("column {:?}: Parquet's type {data_type} cannot hold the value", column.name);
            faults.extend(refused.into_iter().map(|row| Fault::new(row, reason())));
        }
        faults.sort_by_key(|fault| fault.row);
        faults.dedup_by_key(|fault| fault.row);
        Ok((arrays, faults))
    }
}

impl Writer for ParquetWriter {
    fn write(&mut self, batch: &Batch) -> Result<Vec<Fault>> {
        let (mut arrays, faults) = self.convert(batch)?;
        if !faults.is_empty() {
            let mut keep = vec![true; batch.rows];
            faults.iter().for_each(|fault| keep[fault.row] = false);
            arrays = self.convert(&batch.clone().filter(&keep)?)?.0;
        }
        for census in &mut self.geometries {
            let covering = census.add(arrays[census.index].as_binary())?;
            arrays.extend(covering);
        }
        let batch = RecordBatch::try_new(self.schema.clone(), arrays).map_err(Error::system)?;
        self.writer.write(&batch).map_err(unwritable)?;
        Ok(faults)
    }

    fn finish(mut self: Box<Self>) -> Result<()> {
        if let Some(geo) = geo::metadata(&self.geometries) {
            self.writer.append_key_value_metadata(KeyValue::new("geo".to_owned(), geo));
        }
        self.writer.finish().map_err(unwritable)?;
        Ok(self.writer.sync()?)
    }
}
