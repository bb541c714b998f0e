//! Polylines and curves.

use std::f64::consts::TAU;

use datumsync_connector::Result;
use datumsync_dxf::chunk::damaged;
use datumsync_dxf::geometry::{Vector, cross, norm, plus, times, unit};
use datumsync_dxf::record::Record;

use super::{Pen, number, numbers, plane, point, points, runs, vector};
use crate::figure::{Frame, Item, Path};
use crate::spline::Spline;

pub const CLOSED: i32 = 1;
const SPATIAL: i32 = 8;
const GRID: i32 = 16;
const FACES: i32 = 64;

/// Marks a vertex that only steers a smoothed polyline.
const CONTROL_POINT: i32 = 16;

const TAPERED: &str = "polylines whose vertices have widths of their own, which are not copied";

impl Pen<'_> {
    pub(super) fn light_polyline(&mut self, record: Record) -> Result<()> {
        let path = vertices(record, number(record, 38, 0.0)?, record.integer_of(70) & CLOSED != 0)?;
        self.note_widths(record, &path)?;
        self.line(plane(record)?, path);
        Ok(())
    }

    pub(super) fn polyline(&mut self, entity: Record) -> Result<()> {
        let (head, rest) = entity.split_at(Some(entity.head().end));
        let flags = head.integer_of(70);
        let is_drawn = |part: &Record| part.name() == b"VERTEX" && part.integer_of(70) & CONTROL_POINT == 0;
        let vertices = rest.split_before(0).filter(is_drawn);
        if flags & FACES != 0 {
            return self.polyface(vertices);
        } else if flags & GRID != 0 {
            return self.grid(head, &vertices.map(|vertex| point(vertex, 10)).collect::<Result<Vec<_>>>()?);
        }
        let is_flat = flags & SPATIAL == 0;
        // Some programs give the elevation only with the vertices.
        let elevation = Some(number(head, 38, number(head, 30, 0.0)?)?).filter(|own| is_flat && *own != 0.0);
        let (mut corners, mut bulges) = (Vec::new(), Vec::new());
        for vertex in vertices {
            let ([x, y, z], bulge) = (point(vertex, 10)?, number(vertex, 42, 0.0)?);
            bulges.extend((is_flat && bulge != 0.0).then_some((corners.len(), bulge)));
            corners.push([x, y, elevation.unwrap_or(z)]);
        }
        let path = Path::bulging(corners, &bulges, flags & CLOSED != 0);
        self.note_widths(rest, &path)?;
        self.line(if is_flat { plane(head)? } else { Frame::WORLD }, path);
        Ok(())
    }

    fn note_widths(&mut self, vertices: Record, path: &Path) -> Result<()> {
        for (index, _) in vertices.groups().filter(|(_, code)| matches!(code, 40 | 41)) {
            if ![0.0, self.traits.width.unwrap_or(0.0)].contains(&vertices.field(index)?.value) {
                self.items.extend((!path.points.is_empty()).then_some(Item::Remark(TAPERED)));
                break;
            }
        }
        Ok(())
    }

    pub(super) fn arc(&mut self, record: Record) -> Result<()> {
        let angles = match record.name() {
            b"ARC" => [number(record, 50, 0.0)?, number(record, 51, 360.0)?].map(f64::to_radians),
            _ => [0.0, TAU],
        };
        let axes = circle(number(record, 40, 0.0)?);
        self.line(plane(record)?, Path::arc(point(record, 10)?, axes, angles[0], sweep(angles)));
        Ok(())
    }

    pub(super) fn ellipse(&mut self, record: Record) -> Result<()> {
        let major = vector(record, 11)?.unwrap_or_default();
        let across = Some(cross(plane(record)?.axes[2], major)).filter(|across| *across != [0.0; 3]);
        let minor = times(across.map(unit).unwrap_or_default(), norm(major) * number(record, 40, 1.0)?);
        let angles = [number(record, 41, 0.0)?, number(record, 42, TAU)?];
        let sweep = if angles[0] == angles[1] { TAU } else { sweep(angles) };
        self.line(Frame::WORLD, Path::arc(point(record, 10)?, [major, minor], angles[0], sweep));
        Ok(())
    }

    pub(super) fn spline(&mut self, record: Record) -> Result<()> {
        let record = record.split_at(record.find_text(100, b"AcDbHelix")).0;
        let is_closed = record.integer_of(70) & CLOSED != 0;
        let mut path = spline(record, record.integer_of(71), 41, is_closed, |point| point)?;
        if is_closed {
            path.close();
        }
        self.line(Frame::WORLD, path);
        Ok(())
    }

    /// Each vertex gives, for each of the parallel lines, its distance along the mitre and then its breaks.
    pub(super) fn multiline(&mut self, record: Record) -> Result<()> {
        const CLOSED: i32 = 2;
        let (mut lines, mut has_breaks) = (Vec::<Vec<Vector>>::new(), false);
        for vertex in runs(record, 11) {
            let (place, mitre) = (point(vertex, 11)?, vector(vertex, 13)?.unwrap_or_default());
            for (index, line) in runs(vertex, 74).enumerate() {
                lines.resize_with(lines.len().max(index + 1), Vec::new);
                lines[index].push(plus(place, times(mitre, number(line, 41, 0.0)?)));
                has_breaks |= line.integer(line.start) > 2;
            }
        }
        self.items.extend(has_breaks.then_some(Item::Remark("multilines that are read without their breaks")));
        let is_closed = record.integer_of(71) & CLOSED != 0;
        lines.into_iter().for_each(|line| self.line(Frame::WORLD, Path::bulging(line, &[], is_closed)));
        Ok(())
    }
}

/// Points in a plane, each of which a bulge may follow.
pub fn vertices(record: Record, elevation: f64, is_closed: bool) -> Result<Path> {
    let (mut corners, mut bulges) = (Vec::with_capacity((record.end - record.start) / 2 + 1), Vec::new());
    for (index, code) in record.groups() {
        if code == 10 {
            let corner = record.triple(index)?;
            corners.push([corner.x.value, corner.y.value, elevation]);
        } else if code == 42 && !corners.is_empty() {
            let bulge = record.field(index)?.value;
            bulges.extend((bulge != 0.0).then_some((corners.len() - 1, bulge)));
        }
    }
    Ok(Path::bulging(corners, &bulges, is_closed))
}

pub fn circle(radius: f64) -> [Vector; 2] {
    [[radius.abs(), 0.0, 0.0], [0.0, radius.abs(), 0.0]]
}

/// Anticlockwise from one angle to another. A turn that is full but for rounding is full.
pub fn sweep([start, end]: [f64; 2]) -> f64 {
    let sweep = (end - start).rem_euclid(TAU);
    if (end - start).abs() > 1.0 && sweep.min(TAU - sweep) < 1e-6 { TAU } else { sweep }
}

/// By its control points, or else through its fit points. `weight` is the code of its weights.
pub fn spline(
    record: Record,
    degree: i32,
    weight: i16,
    is_closed: bool,
    place: impl Fn(Vector) -> Vector,
) -> Result<Path> {
    let placed = |code| points(record, code).map(|all| all.into_iter().map(&place).collect::<Vec<_>>());
    let (controls, mut fitted) = (placed(10)?, placed(11)?);
    if !controls.is_empty() {
        let spline = Spline::new(degree as usize, numbers(record, 40)?, &controls, &numbers(record, weight)?);
        return spline.map(Path::spline).ok_or_else(|| damaged("the spline's degree, knots and points do not agree"));
    }
    if is_closed {
        fitted.extend(fitted.first().copied());
    }
    Ok(smooth(fitted, [vector(record, 12)?, vector(record, 13)?]))
}

pub fn smooth(points: Vec<Vector>, tangents: [Option<Vector>; 2]) -> Path {
    Spline::through(points.clone(), tangents).map_or_else(|| Path::through(points), Path::spline)
}
