//! A parcel for each row.

use std::fmt::Write;

use datumsync_connector::wkb::{self, GeometryType};
use datumsync_connector::{Batch, Fault, Limitation, Result, Table};
use datumsync_files::{Options, Output, Writer};

use super::{FAMILY, FIELDS, KIND, MAX_FIELDS, POINT_NAMES, RING_NUMBERS, Style, field_name, header, names};
use crate::columns::{self, Row};
use crate::lines::LineWriter;

/// The column for each field of a parcel's line.
fn field_columns(table: &Table) -> Vec<Option<usize>> {
    let extra = (FIELDS.len()..MAX_FIELDS).map_while(|index| table.column_index(&field_name(index)).map(Some));
    FIELDS.iter().map(|names| columns::find(table, names)).chain(extra).collect()
}

pub fn limitations(table: &Table) -> Vec<Limitation> {
    let used = [field_columns(table), [POINT_NAMES, RING_NUMBERS].map(|name| table.column_index(name)).into()].concat();
    columns::limitations(table, &used, &FIELDS.map(|[own, other]| format!("{own} (or {other})")).join(", "))
}

pub struct BoundaryWriter {
    lines: LineWriter,
    speller: Speller,
}

struct Speller {
    geometry: Option<usize>,
    fields: Vec<Option<usize>>,
    point_names: Option<usize>,
    ring_numbers: Option<usize>,
    decimals: usize,
    /// Whether NULL stands for a field that the source's line did not have.
    is_native: bool,
}

/// A ring, a line or a parcel's points.
struct Part {
    number: String,
    names: Vec<String>,
    points: Vec<[f64; 2]>,
}

impl BoundaryWriter {
    pub fn create(output: &Output, table: &Table, options: &Options) -> Result<BoundaryWriter> {
        let style: Option<Style> = columns::style_of(table, FAMILY);
        let is_native = style.is_some();
        let Style { layout, mut header } = style.unwrap_or_else(|| Style { header: header::new(), ..Style::default() });
        let (geometry, column) = table.geometry_columns().next().unzip();
        let crs = column.and_then(|column| column.crs.as_ref());
        // Only a table whose coordinates have not moved still has its extent.
        match table.native.as_ref().filter(|_| is_native && table.extent.is_some()) {
            Some(native) => header::set(&mut header, header::PARAMETERS, native.metadata.as_str().unwrap_or_default()),
            None => header::declare(&mut header, crs),
        }
        let [point_names, ring_numbers] = [POINT_NAMES, RING_NUMBERS].map(|name| table.column_index(name));
        let decimals = layout.decimals_for(crs);
        let mut lines = LineWriter::create(output, layout, options)?;
        lines.write_head(&header.join("\n"))?;
        let speller =
            Speller { geometry, fields: field_columns(table), point_names, ring_numbers, decimals, is_native };
        Ok(BoundaryWriter { lines, speller })
    }
}

/// The points of each part.
type Outline = Vec<Vec<[f64; 2]>>;

/// Also returns the format's word for the geometry's kind.
fn outline(geometry: &[u8]) -> Result<(Outline, &'static str), String> {
    use GeometryType::*;
    let mut parts: Outline = Vec::new();
    let shape = wkb::walk(geometry, |run| parts.push(run.positions(geometry).collect()))?;
    parts.retain(|part| !part.is_empty());
    match shape.geometry_type {
        _ if shape.has_z || shape.has_m => Err("boundary-point text has no heights or measures".to_owned()),
        Point | MultiPoint => Ok((vec![parts.concat()], "点")),
        LineString | MultiLineString => Ok((parts, "线")),
        Polygon | MultiPolygon => Ok((parts, "面")),
        other => Err(format!("boundary-point text cannot hold a {}", other.name())),
    }
}

impl Speller {
    /// Names and numbers that no longer fit the geometry are given afresh.
    fn label(&self, row: Row, outline: Outline) -> Result<Vec<Part>, String> {
        let (all_names, numbers) = (row.list(self.point_names)?.unwrap_or_default(), row.field(self.ring_numbers)?);
        let fitting = |text: &str| {
            let items: Vec<String> = text.split(';').map(str::to_owned).collect();
            Some(items).filter(|items| !text.is_empty() && items.len() == outline.len())
        };
        let (all_names, numbers) = (fitting(&all_names), numbers.as_deref().and_then(fitting));
        let (mut parts, mut last) = (Vec::new(), 0);
        for (index, points) in outline.into_iter().enumerate() {
            let is_closed = points.len() > 1 && points.first() == points.last();
            let distinct = points.len() - usize::from(is_closed);
            let given = all_names.as_ref().map(|all| names::expand(&all[index], points.len() + 1));
            // A ring that the source left open has no name for its closing point, and stays open.
            let names = given.filter(|names| [distinct, points.len()].contains(&names.len())).unwrap_or_else(|| {
                (0..points.len()).map(|point| format!("J{}", last + 1 + point % distinct)).collect()
            });
            last += distinct;
            let number = numbers.as_ref().map_or_else(|| (index + 1).to_string(), |all| all[index].clone());
            parts.push(Part { number, names, points });
        }
        // A hole follows its outer ring in the geometry, wherever it stood in the file.
        parts.sort_by_key(|part| part.number.trim().parse::<u64>().ok());
        Ok(parts)
    }

    fn spell(&self, row: Row, out: &mut String) -> Result<(), String> {
        let (outline, kind) = row.geometry(self.geometry).map(outline).transpose()?.unwrap_or((Vec::new(), "面"));
        let parts = self.label(row, outline)?;
        let mut fields = self.fields.iter().map(|&column| row.field(column)).collect::<Result<Vec<_>, _>>()?;
        if self.is_native {
            fields.truncate(fields.iter().rposition(Option::is_some).map_or(0, |last| last + 1));
        } else {
            fields[0].get_or_insert_with(|| parts.iter().map(|part| part.names.len()).sum::<usize>().to_string());
            fields[KIND] = Some(kind.to_owned());
        }
        out.extend(fields.iter().flat_map(|field| [field.as_deref().unwrap_or_default(), ","]));
        out.push('@');
        let decimals = self.decimals;
        for Part { number, names, points } in &parts {
            for (name, [east, north]) in names.iter().zip(points) {
                let _ = write!(out, "\n{name},{number},{north:.decimals$},{east:.decimals$}");
            }
        }
        Ok(())
    }
}

impl Writer for BoundaryWriter {
    fn write(&mut self, batch: &Batch) -> Result<Vec<Fault>> {
        columns::write_rows(batch, &mut self.lines, |row, out| self.speller.spell(row, out))
    }

    fn finish(self: Box<Self>) -> Result<()> {
        self.lines.finish()
    }
}
