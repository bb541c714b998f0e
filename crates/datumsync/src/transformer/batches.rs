//! Rows in Arrow's record batches.

use std::collections::HashSet;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{ArrayRef, RecordBatch, StringArray, new_null_array};
use arrow_schema::{DataType, Field, Schema, SchemaRef};
use datumsync_connector::wkb::{self, Bounds};
use datumsync_connector::{At, Batch, Cells, Column, ColumnType, Error, Result, Table, Value, suggest};
use datumsync_engine::{Control, Coordinates, LooseRows};
use serde::Deserialize;

use super::choice::{extent_of, union};
use super::{Transformer, cells, geometry, parallel};

/// The most rows that one thread takes at a time.
const PIECE: usize = 8 << 10;

/// Which columns hold coordinates.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Columns {
    pub geometries: Vec<GeometryField>,
    /// They are in the CRS of the first geometry, if there is one.
    pub coordinates: Vec<Coordinates>,
    /// The name of a column to add, which says why a row is faulty. That row's geometries and coordinates become null.
    /// Without it, a faulty row fails the call.
    pub rejects: Option<String>,
    /// The index that errors give the first row, if the batches are a later part of a table.
    #[serde(default)]
    pub first_row: usize,
}

/// A column of WKB, plain or extended, or of GeoArrow's nested points.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct GeometryField {
    pub name: String,
    /// What the data declares: a code, WKT or PROJJSON.
    pub crs: Option<String>,
}

pub struct MovedBatches {
    /// WKB is ISO's, in `Binary`, and coordinates are `Float64` or, if they were text, `Utf8`. Metadata is as it was.
    pub schema: SchemaRef,
    /// The same rows in the same order, in batches that may be smaller. They share the other columns' memory.
    pub batches: Vec<RecordBatch>,
    /// The columns that are new: the geometries, then each east and north, then `rejects`.
    pub changed: Vec<usize>,
    /// For each geometry, what to pass to [`Transformer::describe`]: the CRS that it or its SRIDs declare.
    pub declared: Vec<Option<String>>,
}

impl Transformer {
    /// Transforms the geometries and coordinate columns of batches that all have this `schema`, on all cores.
    pub fn transform_batches(
        &self,
        schema: &Schema,
        batches: &[RecordBatch],
        columns: &Columns,
        control: &Control,
    ) -> Result<MovedBatches> {
        if batches.iter().any(|batch| batch.schema().fields() != schema.fields()) {
            return Err(Error::usage("a batch differs from the schema").with_cure("cast the batches to one schema"));
        }
        let (layout, pieces) = (Layout::new(schema, columns)?, split(batches, columns.first_row));
        let declared = layout.geometries.iter().zip(&columns.geometries).map(|(&index, field)| {
            let search = |(_, piece): &(usize, RecordBatch)| Ok(geometry::srids(piece.column(index)));
            let srids = parallel::map(pieces.iter(), self.options.threads, control, search)?;
            self.declared_crs(field, srids.into_iter().flatten().collect())
        });
        let declared = declared.collect::<Result<Vec<_>>>()?;
        let reprojection = |declared: Option<&Option<String>>, moved: &[usize]| {
            let measure = |(_, piece): &(usize, RecordBatch)| layout.extent(piece, moved);
            let extents = || parallel::map(pieces.iter(), self.options.threads, control, measure);
            let declared = declared.and_then(Option::as_deref);
            self.reprojection(declared, || Ok(extents()?.into_iter().flatten().reduce(union)))
        };
        let geometries = layout.geometries.iter().zip(&declared);
        let geometries = geometries.map(|(&index, crs)| Ok((index, reprojection(Some(crs), &[index])?)));
        let geometries = geometries.collect::<Result<_>>()?;
        let pairs = layout.pairs.iter().map(|pair| Ok((*pair, reprojection(declared.first(), pair)?)));
        let rows = LooseRows::new(layout.table.clone(), geometries, pairs.collect::<Result<_>>()?)?;

        let work = |(start, piece): &(usize, RecordBatch)| {
            let batch = layout.read(piece, self.is_secret())?;
            if self.is_secret() {
                let cure = "drop the column, or name it in `coordinates`";
                rows.refuse_repeated_coordinates(&batch).map_err(|error| error.with_cure(cure))?;
            }
            layout.write(piece, *start, rows.transform(batch)?)
        };
        let batches = parallel::map(pieces.iter(), self.options.threads, control, work)?;
        let added = layout.table.columns.len()..layout.schema.fields().len();
        Ok(MovedBatches { changed: layout.moved().chain(added).collect(), schema: layout.schema, batches, declared })
    }
}

/// Pieces of even size, each after the number of its first row.
fn split(batches: &[RecordBatch], mut before: usize) -> Vec<(usize, RecordBatch)> {
    let mut pieces = Vec::new();
    for (batch, rows) in batches.iter().map(|batch| (batch, batch.num_rows())).filter(|(_, rows)| *rows > 0) {
        let size = rows.div_ceil(rows.div_ceil(PIECE));
        pieces
            .extend((0..rows).step_by(size).map(|start| (before + start, batch.slice(start, size.min(rows - start)))));
        before += rows;
    }
    pieces
}

struct Layout {
    /// As the engine sees the rows.
    table: Table,
    /// Of the result.
    schema: SchemaRef,
    geometries: Vec<usize>,
    pairs: Vec<[usize; 2]>,
    lists_rejects: bool,
}

impl Layout {
    fn new(schema: &Schema, columns: &Columns) -> Result<Layout> {
        if columns.geometries.is_empty() && columns.coordinates.is_empty() {
            return Err(Error::usage(
                "the table has no geometry or coordinate columns, so nothing would be transformed",
            )
            .with_cure("name them in `geometry` or `coordinates`"));
        }
        let mut fields: Vec<Field> = schema.fields().iter().map(|field| (**field).clone()).collect();
        let described = fields.iter().map(|field| Column::new(field.name(), ColumnType::Any));
        let mut table = Table { columns: described.collect(), ..Table::default() };
        let mut taken = HashSet::new();
        let mut take = |name: &String, retype: fn(&DataType) -> Result<(ColumnType, DataType)>| {
            let index = find(schema, name)?;
            let place = format!("column {name:?}");
            if !taken.insert(index) {
                return Err(Error::usage("it is named twice").with_cure("name each column once").at(place));
            }
            let (kind, data_type) = retype(fields[index].data_type()).at(place)?;
            table.columns[index].kind = kind;
            fields[index] = fields[index].clone().with_data_type(data_type).with_nullable(true);
            Ok(index)
        };
        let as_geometry = |own: &DataType| Ok((ColumnType::Binary, geometry::moved_type(own)?));
        let geometries = columns.geometries.iter().map(|field| take(&field.name, as_geometry));
        let geometries = geometries.collect::<Result<_>>()?;
        if columns.coordinates.iter().any(|pair| pair.point) {
            return Err(Error::usage("a table in memory gets no new column").with_cure("leave `point` out"));
        }
        let pairs = columns.coordinates.iter();
        let pairs = pairs.map(|pair| Ok([take(&pair.east, as_ordinates)?, take(&pair.north, as_ordinates)?]));
        let pairs = pairs.collect::<Result<_>>()?;
        if let Some(name) = &columns.rejects {
            if schema.index_of(name).is_ok() {
                return Err(Error::usage(format!("there is a column {name:?} already"))
                    .with_cure("give `rejects` another name"));
            }
            fields.push(Field::new(name, DataType::Utf8, true));
        }
        let schema = Arc::new(Schema::new_with_metadata(fields, schema.metadata().clone()));
        Ok(Layout { table, schema, geometries, pairs, lists_rejects: columns.rejects.is_some() })
    }

    fn moved(&self) -> impl Iterator<Item = usize> {
        self.geometries.iter().chain(self.pairs.as_flattened()).copied()
    }

    fn read_moved(&self, piece: &RecordBatch, index: usize) -> Result<ArrayRef> {
        match &self.table.columns[index].kind {
            ColumnType::Binary => geometry::to_wkb(piece.column(index)),
            kind => cells::plain(piece.column(index), kind),
        }
    }

    /// The columns that stay are read only if they are to be searched.
    fn read(&self, piece: &RecordBatch, is_searched: bool) -> Result<Batch> {
        let read = |(index, column): (usize, &Column)| match column.kind {
            ColumnType::Any if is_searched => cells::searchable(piece.column(index)),
            ColumnType::Any => Ok(new_null_array(&DataType::Null, piece.num_rows())),
            _ => self.read_moved(piece, index),
        };
        let columns = self.table.columns.iter().enumerate().map(read).collect::<Result<_>>()?;
        Ok(Batch { columns, rows: piece.num_rows(), ..Batch::default() })
    }

    fn write(&self, piece: &RecordBatch, start: usize, moved: Batch) -> Result<RecordBatch> {
        if let Some(fault) = moved.faults.iter().min_by_key(|fault| fault.row).filter(|_| !self.lists_rejects) {
            return Err(Error::data(&fault.reason)
                .with_cure("mend the row, or name a column in `rejects` to mark such rows and go on")
                .at(format_args!("the row at index {}", start + fault.row)));
        }
        let mut reasons = vec![None; moved.rows];
        moved.faults.iter().rev().for_each(|fault| reasons[fault.row] = Some(fault.reason.as_str()));
        let mut columns = piece.columns().to_vec();
        for index in self.moved() {
            let (mut column, kind) = (moved.columns[index].clone(), &self.table.columns[index].kind);
            if !moved.faults.is_empty() {
                column = cells::blanked(&column, kind, |row| reasons[row].is_some())?;
            }
            columns[index] =
                if *kind == ColumnType::Binary { geometry::from_wkb(&columns[index], column) } else { column };
        }
        if self.lists_rejects {
            columns.push(Arc::new(StringArray::from(reasons)));
        }
        RecordBatch::try_new(self.schema.clone(), columns).map_err(Error::system)
    }

    /// Of one geometry column, or of a pair.
    fn extent(&self, piece: &RecordBatch, moved: &[usize]) -> Result<Option<Bounds>> {
        let columns = moved.iter().map(|&index| self.read_moved(piece, index)).collect::<Result<Vec<_>>>()?;
        if let [geometries] = &columns[..] {
            let each = geometries.as_binary::<i32>().iter().filter_map(|bytes| wkb::measure(bytes?).ok()?.1);
            return Ok(each.reduce(union));
        }
        let number = |value| match value {
            Value::Real(number) => number,
            Value::Text(text) => String::from_utf8_lossy(text).trim().replace(',', ".").parse().unwrap_or(f64::NAN),
            _ => f64::NAN,
        };
        let (east, north) = (Cells::new(&columns[0])?, Cells::new(&columns[1])?);
        Ok(extent_of((0..piece.num_rows()).map(|row| (number(east.get(row)), number(north.get(row))))))
    }
}

fn as_ordinates(own: &DataType) -> Result<(ColumnType, DataType)> {
    match cells::kind_of(own) {
        Some(kind @ ColumnType::Float64) => Ok((kind, DataType::Float64)),
        Some(kind @ ColumnType::Text { .. }) => Ok((kind, DataType::Utf8)),
        _ => Err(Error::usage("it holds neither numbers nor text").with_cure("name other columns in `coordinates`")),
    }
}

fn find(schema: &Schema, name: &str) -> Result<usize> {
    let names: Vec<&String> = schema.fields().iter().map(|field| field.name()).collect();
    match (0..names.len()).filter(|&index| names[index] == name).collect::<Vec<_>>()[..] {
        [index] => Ok(index),
        [] => Err(Error::usage(format!("there is no column {name:?}")).with_cure(suggest(name, &names))),
        _ => Err(Error::usage(format!("several columns are named {name:?}")).with_cure("rename all but one")),
    }
}
