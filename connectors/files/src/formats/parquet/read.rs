//! Reads the wanted columns of a Parquet file.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{ArrayRef, StringArray};
use arrow_schema::{DataType, Field};
use datumsync_connector::{At, Batch, Column, ColumnType, Error, Places, Result, Sink, Table};
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReaderBuilder};
use parquet::basic::LogicalType;
use serde_json::{Value as Json, json};

use super::{FAMILY, Metadata, Style, geo, nested, scalar, unreadable};
use crate::rows::column_indexes;
use crate::{Reader, table_name};

const BATCH_BYTES: i64 = 512 << 10;
const MAX_BATCH_ROWS: i64 = 4096;

/// Keys that describe the file's columns, and are written afresh.
const OWN_KEYS: [&str; 2] = ["geo", "ARROW:schema"];

pub struct ParquetReader {
    path: PathBuf,
    metadata: ArrowReaderMetadata,
    table: Table,
    /// For each column of the table, its field in the file.
    fields: Vec<usize>,
}

impl ParquetReader {
    pub fn open(path: &Path) -> Result<ParquetReader> {
        // Without the writer's Arrow hints, each Parquet type arrives as one Arrow type.
        let options = ArrowReaderOptions::new().with_skip_arrow_metadata(true);
        let metadata = ArrowReaderMetadata::load(&File::open(path)?, options).map_err(unreadable)?;
        let file = metadata.metadata().file_metadata();
        let pairs = file.key_value_metadata().into_iter().flatten();
        let mut pairs: Metadata = pairs.map(|pair| (pair.key.clone(), pair.value.clone())).collect();
        let geo = lookup(&pairs, "geo")
            .map_or(Ok(Json::Null), serde_json::from_str)
            .map_err(unreadable)
            .at("its geo metadata")?;

        let rows = u64::try_from(file.num_rows()).ok();
        let mut table = Table { name: table_name(path), estimated_rows: rows, ..Table::default() };
        let (mut style, mut fields) = (Style::default(), Vec::new());
        let types = metadata.parquet_schema().root_schema().get_fields();
        for (index, (field, own)) in metadata.schema().fields().iter().zip(types).enumerate() {
            let logical = own.get_basic_info().logical_type_ref();
            let entry = geo["columns"].get(field.name()).cloned().or_else(|| native_geometry(logical?, &pairs));
            let column = describe(field, logical, entry, &mut style);
            table.columns.push(column.at(format_args!("column {:?}", field.name()))?);
            fields.push(index);
        }
        let undeclared = metadata.schema().fields().iter().find(|field| geo::is_covering(field));
        if let Some(traits) = style.geometries.values_mut().next().filter(|traits| traits.covering.is_none()) {
            traits.covering = undeclared.map(|field| field.name().clone());
        }
        for covering in style.geometries.values().filter_map(|traits| traits.covering.as_ref()) {
            if let Some(index) = table.columns.iter().position(|column| column.name == *covering) {
                table.columns.remove(index);
                fields.remove(index);
            }
        }
        let first = table.geometry_columns().next().map(|(index, _)| &table.columns[index].name);
        table.extent = first.and_then(|name| serde_json::from_value(geo["columns"][name]["bbox"].clone()).ok());

        let chunk = metadata.metadata().row_groups().first().and_then(|group| group.columns().first());
        style.compression = chunk.map(|chunk| format!("{:?}", chunk.compression_codec())).unwrap_or_default();
        style.columns = table.columns.iter().map(|column| column.name.clone()).collect();
        pairs.retain(|(key, _)| !OWN_KEYS.contains(&key.as_str()));
        table.native = crate::formats::native(FAMILY, &style, &pairs);
        Ok(ParquetReader { path: path.to_owned(), metadata, table, fields })
    }
}

fn lookup<'a>(pairs: &'a Metadata, key: &str) -> Option<&'a str> {
    pairs.iter().find(|(own, _)| own == key)?.1.as_deref()
}

/// Parquet's own geometry types, in the terms of GeoParquet's metadata.
fn native_geometry(logical: &LogicalType, pairs: &Metadata) -> Option<Json> {
    let (mut entry, crs) = match logical {
        LogicalType::Geometry(geometry) => (json!({}), &geometry.crs),
        LogicalType::Geography(geography) => (json!({"edges": "spherical"}), &geography.crs),
        _ => return None,
    };
    if let Some(crs) = crs.as_deref().filter(|crs| !crs.is_empty()) {
        let crs = crs.strip_prefix("projjson:").and_then(|key| lookup(pairs, key)).unwrap_or(crs);
        entry["crs"] = serde_json::from_str(crs).unwrap_or_else(|_| crs.into());
    }
    Some(entry)
}

fn describe(field: &Field, logical: Option<&LogicalType>, geometry: Option<Json>, style: &mut Style) -> Result<Column> {
    let kind = match (geometry, logical) {
        (Some(entry), _) => {
            let (column, traits) = geo::read_column(&entry)?;
            style.geometries.insert(field.name().clone(), traits);
            Some(ColumnType::Geometry(column)).filter(|_| *field.data_type() == DataType::Binary)
        }
        (_, Some(LogicalType::Uuid)) => Some(ColumnType::Uuid),
        (_, Some(LogicalType::Json)) => Some(ColumnType::Json),
        _ => scalar::kind_of(field.data_type()),
    };
    let unknown =
        || Error::data(format!("its type {} cannot be read", field.data_type())).with_cure("save it as another");
    let declared = Some(field.data_type().to_string());
    Ok(Column { nullable: field.is_nullable(), declared, ..Column::new(field.name(), kind.ok_or_else(unknown)?) })
}

fn to_cells(kind: &ColumnType, array: ArrayRef) -> Result<ArrayRef> {
    let Some(uuids) = array.as_fixed_size_binary_opt().filter(|_| *kind == ColumnType::Uuid) else {
        return nested::to_cells(array);
    };
    let spell = |bytes: &[u8]| {
        let groups = [0..4, 4..6, 6..8, 8..10, 10..16];
        groups.map(|group| hex::encode(bytes.get(group).unwrap_or_default())).join("-")
    };
    Ok(Arc::new(uuids.iter().map(|uuid| uuid.map(spell)).collect::<StringArray>()))
}

impl Reader for ParquetReader {
    fn tables(&mut self) -> Result<Vec<String>> {
        Ok(vec![self.table.name.clone()])
    }

    fn describe(&mut self, _name: &str) -> Result<Table> {
        Ok(self.table.clone())
    }

    fn scan(&mut self, table: &Table, sink: Sink<Batch>) -> Result<()> {
        let columns = column_indexes(&self.table, table)?;
        let mut fields: Vec<usize> = columns.iter().map(|&column| self.fields[column]).collect();
        fields.sort_unstable();
        let groups = self.metadata.metadata().row_groups().iter();
        let row_bytes = groups.map(|group| group.total_byte_size() / group.num_rows().max(1)).max().unwrap_or(0);
        let batches =
            ParquetRecordBatchReaderBuilder::new_with_metadata(File::open(&self.path)?, self.metadata.clone())
                .with_projection(ProjectionMask::roots(self.metadata.parquet_schema(), fields.iter().copied()))
                .with_batch_size((BATCH_BYTES / row_bytes.max(1)).clamp(1, MAX_BATCH_ROWS) as usize)
                .build();
        let mut read = 0;
        for batch in batches.map_err(unreadable)? {
            let (_, arrays, rows) = batch.map_err(unreadable).at(format_args!("after row {read}"))?.into_parts();
            let convert = |&column: &usize| {
                let Column { name, kind, .. } = &self.table.columns[column];
                let array = &arrays[fields.partition_point(|&field| field < self.fields[column])];
                to_cells(kind, array.clone()).at(format_args!("column {name:?}"))
            };
            let columns = columns.iter().map(convert).collect::<Result<_>>()?;
            // The engine moves coordinates in place only if it holds the last reference to them.
            drop(arrays);
            let places = Places { file: None, unit: "row", numbers: (read + 1..=read + rows as u64).collect() };
            read += rows as u64;
            sink(Batch { columns, rows, places: Some(places), ..Batch::default() })?;
        }
        if Some(read) == self.table.estimated_rows { Ok(()) } else { Err(unreadable("it has fewer rows than it says")) }
    }

    fn notes(&mut self) -> Result<Vec<String>> {
        Ok(Vec::new())
    }
}
