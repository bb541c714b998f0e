//! Reads an entity as the items that it draws, by the DXF reference.

mod annotation;
mod faces;
mod hatch;
mod lines;

use std::collections::HashMap;

use datumsync_connector::{At, Result};
use datumsync_dxf::chunk::damaged;
use datumsync_dxf::geometry::{Plane, Vector};
use datumsync_dxf::record::Record;

use crate::figure::{Frame, Item, Path, Shape};
use crate::text::Decoder;
pub use annotation::words;

/// The layer of the entities that take that of their insert.
const NO_LAYER: &str = "0";

const BY_LAYER: i32 = 256;

/// What an entity says of itself, apart from its shape.
#[derive(Clone, Default)]
pub struct Traits {
    pub entity: String,
    pub layer: String,
    pub subclasses: String,
    pub linetype: String,
    pub handle: String,
    /// A hatch's pattern.
    pub text: String,
    pub block: String,
    pub color: Option<i32>,
    pub width: Option<f64>,
    pub thickness: Option<f64>,
}

impl Traits {
    pub fn read(&mut self, record: Record, decoder: Decoder) -> Result<()> {
        let Traits { entity, layer, subclasses, linetype, handle, text, block, color, width, thickness } = self;
        [&mut *entity, layer, subclasses, linetype, handle, text, block].into_iter().for_each(String::clear);
        (*color, *width, *thickness) = (None, None, None);
        let name = record.name();
        for (index, code) in record.groups() {
            let size = || record.field(index).map(|field| Some(field.value).filter(|size| *size != 0.0));
            let own = match (code, name) {
                (10 | 20 | 30, _) => continue,
                (0, _) => &mut *entity,
                (2, b"HATCH" | b"MPOLYGON") => &mut *text,
                (2, b"INSERT") => &mut *block,
                (5, _) => &mut *handle,
                (6, _) => &mut *linetype,
                (8, _) => &mut *layer,
                (100, _) => {
                    subclasses.extend((!subclasses.is_empty()).then_some(':'));
                    subclasses.push_str(&decoder.decode(record.text(index))?);
                    continue;
                }
                _ => {
                    match (code, name) {
                        (39, _) => *thickness = size()?,
                        (40, b"POLYLINE") | (43, b"LWPOLYLINE") => *width = size()?,
                        (62, _) => *color = color.or(Some(record.integer(index)).filter(|own| *own != BY_LAYER)),
                        _ => {}
                    }
                    continue;
                }
            };
            if own.is_empty() {
                own.push_str(&decoder.decode(record.text(index))?);
            }
        }
        Ok(())
    }

    pub fn own_layer(&self) -> Option<&str> {
        Some(&*self.layer).filter(|layer| !matches!(*layer, "" | NO_LAYER))
    }
}

/// An entity, and then each of its attributes.
pub fn parts(entity: Record<'_>) -> impl Iterator<Item = Record<'_>> {
    let is_whole = entity.name() == b"POLYLINE";
    entity.split(move |index| !is_whole && entity.code(index) == Some(0)).filter(|part| part.name() != b"SEQEND")
}

pub struct Pen<'a> {
    pub decoder: Decoder,
    /// The names of blocks, by the handles of their records.
    pub block_names: &'a HashMap<u64, String>,
    pub traits: &'a Traits,
    pub items: &'a mut Vec<Item>,
}

impl Pen<'_> {
    pub fn entity(&mut self, entity: Record) -> Result<()> {
        let (record, before) = (entity.split_at(entity.find(1001)).0, self.items.len());
        match entity.name() {
            b"POINT" => self.line(Frame::WORLD, Path::through(vec![point(record, 10)?])),
            b"LINE" | b"3DLINE" => self.line(Frame::WORLD, Path::through(vec![point(record, 10)?, point(record, 11)?])),
            b"LWPOLYLINE" => self.light_polyline(record)?,
            b"POLYLINE" => self.polyline(entity)?,
            b"CIRCLE" | b"ARC" => self.arc(record)?,
            b"ELLIPSE" => self.ellipse(record)?,
            b"SPLINE" | b"HELIX" => self.spline(record)?,
            b"MLINE" => self.multiline(record)?,
            b"SOLID" | b"TRACE" => self.corners(record, plane(record)?, [10, 11, 13, 12])?,
            b"3DFACE" => self.corners(record, Frame::WORLD, [10, 11, 12, 13])?,
            b"MESH" => self.mesh(record)?,
            b"WIPEOUT" => self.wipeout(record)?,
            b"HATCH" | b"MPOLYGON" => self.hatch(record)?,
            b"TEXT" | b"ATTRIB" | b"ATTDEF" | b"SHAPE" => self.text(record)?,
            b"MTEXT" | b"TOLERANCE" => self.paragraph(record)?,
            b"INSERT" => self.insert(record)?,
            b"ACAD_TABLE" => self.table(record)?,
            b"DIMENSION" | b"ARC_DIMENSION" | b"LARGE_RADIAL_DIMENSION" => self.dimension(record)?,
            b"LEADER" => self.leader(record)?,
            b"MULTILEADER" | b"MLEADER" => self.multileader(record)?,
            _ => self.items.push(Item::Omitted(format!("{:.40}", self.traits.entity))),
        }
        if self.items.len() == before {
            self.items.push(Item::Omitted(format!("empty {}", self.traits.entity)));
        }
        Ok(())
    }

    fn line(&mut self, frame: Frame, path: Path) {
        match path.points[..] {
            [] => {}
            [only] => self.items.push(Item::Shape(frame, Shape::Point(only))),
            _ => self.items.push(Item::Shape(frame, Shape::Line(path))),
        }
    }
}

/// The object coordinate system.
fn plane(record: Record) -> Result<Frame> {
    Ok(vector(record, 210)?.map_or(Frame::WORLD, |extrusion| Frame::of(Plane::of(extrusion))))
}

fn vector(record: Record, code: i16) -> Result<Option<Vector>> {
    Ok(record.triple_of(code)?.map(|triple| triple.values()))
}

/// Before R11, an elevation stands for the Z of all points.
fn point(record: Record, code: i16) -> Result<Vector> {
    let triple =
        record.triple_of(code)?.ok_or_else(|| damaged("a point is missing")).at(format_args!("group {code}"))?;
    Ok([triple.x.value, triple.y.value, triple.z.map_or_else(|| number(record, 38, 0.0), |z| Ok(z.value))?])
}

fn points(record: Record, code: i16) -> Result<Vec<Vector>> {
    indexes(record, code).map(|index| Ok(record.triple(index)?.values())).collect()
}

fn number(record: Record, code: i16, default: f64) -> Result<f64> {
    Ok(record.field_of(code)?.map_or(default, |field| field.value))
}

fn numbers(record: Record, code: i16) -> Result<Vec<f64>> {
    indexes(record, code).map(|index| Ok(record.field(index)?.value)).collect()
}

fn indexes(record: Record, wanted: i16) -> impl Iterator<Item = usize> {
    record.groups().filter(move |(_, code)| *code == wanted).map(|(index, _)| index)
}

/// Each run of groups that starts with this code.
fn runs(record: Record<'_>, code: i16) -> impl Iterator<Item = Record<'_>> {
    record.split_at(record.find(code)).1.split_before(code)
}
