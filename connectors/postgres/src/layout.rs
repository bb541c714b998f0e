//! A table's columns bound to a relation's: how its rows are read, and how they are sent as COPY data or as arrays.

use datumsync_connector::{Batch, BatchBuilder, Bound, Cells, Fault, Key, Result, Since, Sink, Table, Value};

use crate::catalog::{Attribute, Relation};
use crate::client::{Client, Parameters, Reader};
use crate::codec::{Cell, Codec, Unfit};
use crate::sql::{joined, list, quote};

pub const KEYS_PER_QUERY: usize = 8192;

/// The server takes no message over 1 GB.
const MAX_ROW_BYTES: usize = 1000 << 20;

#[derive(Clone)]
pub struct Field {
    pub name: String,
    pub codec: Codec,
    pub cast: String,
    pub equals: String,
    pub cell: Cell,
    pub is_generated: bool,
    /// Whether the server finds values equal that are spelled differently, as `1.0` and `1.00`, or `0` and `-0`.
    pub is_loose: bool,
}

impl Field {
    pub fn new(attribute: &Attribute, cell: Cell) -> Self {
        let codec = Codec::of(attribute);
        let is_loose = attribute.is_case_blind
            || matches!(codec, Codec::Float4 | Codec::Float8 | Codec::Numeric(_) | Codec::Jsonb | Codec::Other);
        let Attribute { name, cast, equals, is_generated, .. } = attribute.clone();
        Field { name, codec, cast, equals, cell, is_generated, is_loose }
    }

    /// A parameter that stands for no column.
    pub fn bare(codec: Codec, cell: Cell) -> Self {
        let (name, cast, equals) = Default::default();
        Field { name, codec, cast, equals, cell, is_generated: false, is_loose: false }
    }

    pub fn sql_name(&self) -> String {
        quote(&self.name)
    }

    fn reason(&self, unfit: Unfit) -> String {
        format!("the column {:?} holds {unfit}", self.name)
    }

    #[inline]
    fn put(&self, value: Value, out: &mut Vec<u8>) -> Result<(), Unfit> {
        out.extend_from_slice(&[0xff; 4]);
        if !value.is_null() {
            let start = out.len();
            self.codec.encode(value, out)?;
            let length = (out.len() - start) as u32;
            out[start - 4..start].copy_from_slice(&length.to_be_bytes());
        }
        Ok(())
    }
}

/// Rows in the form of binary COPY, each with its number in what it was made from.
#[derive(Default)]
pub struct Tuples {
    pub bytes: Vec<u8>,
    ends: Vec<(usize, usize)>,
}

#[derive(Clone, Copy)]
pub struct Tuple<'a> {
    pub number: usize,
    pub bytes: &'a [u8],
}

impl Tuples {
    pub fn len(&self) -> usize {
        self.ends.len()
    }

    pub fn all(&self) -> Vec<Tuple<'_>> {
        let mut start = 0;
        let tuple = |&(number, end)| Tuple { number, bytes: &self.bytes[std::mem::replace(&mut start, end)..end] };
        self.ends.iter().map(tuple).collect()
    }

    pub fn push(&mut self, number: usize, parts: &[&[u8]]) {
        parts.iter().for_each(|part| self.bytes.extend_from_slice(part));
        self.ends.push((number, self.bytes.len()));
    }

    /// Adds a row, or says why it does not fit.
    #[inline]
    pub fn encode<'a>(
        &mut self,
        number: usize,
        fields: &[Field],
        values: impl Iterator<Item = Value<'a>>,
    ) -> Option<String> {
        let start = self.bytes.len();
        self.bytes.extend_from_slice(&(fields.len() as u16).to_be_bytes());
        let mut put =
            |(field, value): (&Field, Value)| field.put(value, &mut self.bytes).err().map(|unfit| field.reason(unfit));
        let reason = fields.iter().zip(values).find_map(&mut put);
        let is_huge = self.bytes.len() - start > MAX_ROW_BYTES;
        let reason = reason.or_else(|| is_huge.then(|| "the row is larger than PostgreSQL's limit of 1 GB".to_owned()));
        match reason {
            Some(_) => self.bytes.truncate(start),
            None => self.ends.push((number, self.bytes.len())),
        }
        reason
    }
}

#[derive(Clone)]
pub struct Layout {
    pub relation: String,
    pub fields: Vec<Field>,
    /// Indexes into `fields`.
    pub key: Vec<usize>,
}

impl Layout {
    pub fn new(relation: &Relation, table: &Table) -> Result<Self> {
        let fields = table.columns.iter().map(|column| {
            relation.require(table, &column.name).map(|attribute| Field::new(attribute, Cell::of(&column.kind)))
        });
        Ok(Layout { relation: relation.sql_name(), fields: fields.collect::<Result<_>>()?, key: table.key.clone() })
    }

    pub fn keys_only(&self) -> Layout {
        let fields = self.key.iter().map(|&index| self.fields[index].clone()).collect();
        Layout { relation: self.relation.clone(), fields, key: (0..self.key.len()).collect() }
    }

    /// `cells` are those of this layout's fields.
    pub fn encode(&self, cells: &[Cells], rows: usize, faults: &mut Vec<Fault>) -> Tuples {
        let mut tuples = Tuples { bytes: Vec::with_capacity(640 << 10), ends: Vec::with_capacity(rows) };
        for row in 0..rows {
            let reason = tuples.encode(row, &self.fields, cells.iter().map(|column| column.get(row)));
            faults.extend(reason.map(|reason| Fault::new(row, reason)));
        }
        tuples
    }

    /// For a layout of keys only. A key that the columns cannot hold is left out, as no row has it.
    pub fn encode_keys(&self, keys: &[Key]) -> Tuples {
        let mut tuples = Tuples::default();
        for (number, key) in keys.iter().enumerate().filter(|(_, key)| key.values().count() == self.fields.len()) {
            tuples.encode(number, &self.fields, key.values());
        }
        tuples
    }

    /// The parameters of [`Layout::given`]: one array for each column.
    pub fn arrays(&self, tuples: &[Tuple]) -> Result<Vec<Vec<u8>>> {
        let header =
            |field: &Field| [1, 1, field.codec.wire_type().1, tuples.len() as u32, 1].map(u32::to_be_bytes).concat();
        let mut arrays: Vec<Vec<u8>> = self.fields.iter().map(header).collect();
        for tuple in tuples {
            let mut reader = Reader(&tuple.bytes[2..]);
            for array in &mut arrays {
                let before = reader.0;
                reader.cell()?;
                array.extend_from_slice(&before[..before.len() - reader.0.len()]);
            }
        }
        Ok(arrays)
    }

    /// The rows in the parameters, as a table `given` whose column `n` counts them from 1.
    pub fn given(&self) -> String {
        let array = |(field, number): (&Field, usize)| format!("${number}::pg_catalog.{}[]", field.codec.wire_type().0);
        // In a select list, `unnest` yields its rows without storing them first.
        let columns = self.fields.iter().zip(1..).map(|each| format!("unnest({}) AS c{}", array(each), each.1));
        format!(
            "(SELECT {}, generate_series(1, cardinality({})) AS n) AS given",
            list(columns),
            array((&self.fields[0], 1))
        )
    }

    /// A column of `given` in its own type. From hexadecimal, PostGIS also takes a geometry such as an unclosed ring.
    pub fn value(&self, index: usize, is_lenient: bool) -> String {
        let Field { codec, cast, .. } = &self.fields[index];
        match codec {
            Codec::Geometry(_) if is_lenient => format!("encode(given.c{}, 'hex')::{cast}", index + 1),
            _ => format!("given.c{}::{cast}", index + 1),
        }
    }

    /// That the row `t` has exactly the key of the row `given`.
    pub fn has_given_key(&self) -> String {
        let equals = |&index: &usize| {
            let (column, value) = (self.fields[index].sql_name(), self.value(index, false));
            let Field { equals, is_loose, .. } = &self.fields[index];
            match is_loose {
                true => format!("t.{column} {equals} {value} AND t.{column}::text = {value}::text COLLATE \"C\""),
                false => format!("t.{column} {equals} {value}"),
            }
        };
        joined(self.key.iter().map(equals), " AND ")
    }

    fn columns(&self) -> Vec<String> {
        self.fields.iter().map(|field| format!("t.{}", field.sql_name())).collect()
    }

    pub fn formats(&self) -> Vec<bool> {
        self.fields.iter().map(|field| field.codec.reads_binary()).collect()
    }

    /// Leaves out the rows before a watermark, where the column's type lets the server compare them.
    fn since(&self, table: &Table) -> String {
        let condition = |since: &Since| {
            let field = self.fields.iter().find(|field| field.name == since.column)?;
            let bound = match (field.codec, since.bound) {
                (Codec::Int(_) | Codec::Numeric(_), Bound::Number(number)) => number.to_string(),
                (Codec::Date | Codec::Timestamp { .. }, Bound::Time(time)) if time.as_second() > 0 => {
                    format!("'{time:.6}'")
                }
                _ => return None,
            };
            Some(format!("WHERE t.{0} >= {bound} OR t.{0} IS NULL", field.sql_name()))
        };
        table.since.as_ref().and_then(condition).unwrap_or_default()
    }

    pub fn scan(&self, client: &mut Client, table: &Table, sink: Sink<Batch>) -> Result<()> {
        self.scan_bound(client, table, &Parameters::default(), sink)
    }

    /// The parameters are those of a subquery that stands as the relation.
    pub fn scan_bound(
        &self,
        client: &mut Client,
        table: &Table,
        parameters: &Parameters,
        sink: Sink<Batch>,
    ) -> Result<()> {
        let mut decoder = Decoder::new(self, table);
        let sql = format!("SELECT {} FROM {} AS t {}", list(self.columns()), self.relation, self.since(table));
        client.stream_bound(&sql, parameters, &self.formats(), &mut |row| {
            decoder.take(row)?.map_or(Ok(()), &mut *sink)
        })?;
        decoder.builder.finish()?.map_or(Ok(()), sink)
    }

    /// Reads the rows that have these keys. Each batch comes with the index in `keys` of each of its rows.
    pub fn fetch(
        &self,
        client: &mut Client,
        table: &Table,
        keys: &[Key],
        sink: Sink<(Batch, Vec<usize>)>,
    ) -> Result<()> {
        let (mut decoder, mut numbers) = (Decoder::new(self, table), Vec::new());
        self.look_up(client, keys, true, &mut |number, row| {
            numbers.push(number);
            decoder.take(row)?.map_or(Ok(()), |batch| sink((batch, std::mem::take(&mut numbers))))
        })?;
        decoder.builder.finish()?.map_or(Ok(()), |batch| sink((batch, numbers)))
    }

    /// For a layout of keys only: each key as the server spells it. One that the columns cannot hold stays as it is.
    pub fn respell(&self, client: &mut Client, table: &Table, mut keys: Vec<Key>) -> Result<Vec<Key>> {
        let columns = list((0..self.fields.len()).map(|index| self.value(index, false)));
        let sql = format!("SELECT given.n, {columns} FROM {}", self.given());
        let formats = [&[true], &self.formats()[..]].concat();
        let (mut decoder, mut numbers, mut batches) = (Decoder::new(self, table), Vec::new(), Vec::new());
        for tuples in self.encode_keys(&keys).all().chunks(KEYS_PER_QUERY) {
            client.stream(&sql, &self.arrays(tuples)?, &formats, &mut |mut row| {
                numbers.push(tuples[ordinal(&mut row, tuples.len())?].number);
                decoder.take(row).map(|batch| batches.extend(batch))
            })?;
        }
        let mut numbers = numbers.into_iter();
        for batch in batches.into_iter().chain(decoder.builder.finish()?) {
            batch.keys(table)?.into_iter().zip(&mut numbers).for_each(|(key, number)| keys[number] = key);
        }
        Ok(keys)
    }

    /// Whether a row has each key.
    pub fn finds(&self, client: &mut Client, keys: &[Key]) -> Result<Vec<bool>> {
        let mut found = vec![false; keys.len()];
        self.look_up(client, keys, false, &mut |number, _| {
            found[number] = true;
            Ok(())
        })?;
        Ok(found)
    }

    fn look_up(
        &self,
        client: &mut Client,
        keys: &[Key],
        wants_rows: bool,
        visit: &mut dyn FnMut(usize, Reader) -> Result<()>,
    ) -> Result<()> {
        let keyed = self.keys_only();
        let (columns, formats) = if wants_rows { (self.columns(), self.formats()) } else { Default::default() };
        let columns = list(["given.n".to_owned()].into_iter().chain(columns));
        let formats = [&[true], &formats[..]].concat();
        let sql =
            format!("SELECT {columns} FROM {} JOIN {} AS t ON {}", keyed.given(), self.relation, keyed.has_given_key());
        for tuples in keyed.encode_keys(keys).all().chunks(KEYS_PER_QUERY) {
            client.stream(&sql, &keyed.arrays(tuples)?, &formats, &mut |mut row| {
                visit(tuples[ordinal(&mut row, tuples.len())?].number, row)
            })?;
        }
        Ok(())
    }
}

/// Takes `given.n` off a row, as an index below `count`.
pub fn ordinal(row: &mut Reader, count: usize) -> Result<usize> {
    let ordinal = Reader(row.cell()?.unwrap_or_default()).u32()? as usize;
    ordinal.checked_sub(1).filter(|&index| index < count).ok_or_else(crate::client::malformed)
}

struct Decoder<'a> {
    fields: &'a [Field],
    builder: BatchBuilder,
    scratch: [Vec<u8>; 2],
}

impl<'a> Decoder<'a> {
    fn new(layout: &'a Layout, table: &Table) -> Self {
        Decoder { fields: &layout.fields, builder: BatchBuilder::new(table), scratch: Default::default() }
    }

    #[inline]
    fn take(&mut self, mut row: Reader) -> Result<Option<Batch>> {
        let [decoded, restored] = &mut self.scratch;
        for (index, field) in self.fields.iter().enumerate() {
            let value = row.cell()?.map_or(Ok(Value::Null), |bytes| field.codec.decode(bytes, decoded));
            let value = value.unwrap_or_else(|unfit| {
                self.builder.fault(field.reason(unfit));
                Value::Null
            });
            self.builder.push(index, field.cell.restore(value, restored));
        }
        self.builder.end_row()
    }
}
