//! Filled quadrangles, meshes and wipeouts.

use datumsync_connector::Result;
use datumsync_dxf::chunk::damaged;
use datumsync_dxf::geometry::{Vector, plus, times};
use datumsync_dxf::record::Record;

use super::lines::CLOSED;
use super::{Pen, indexes, point, points, vector};
use crate::figure::{Frame, Item, Path, Shape};

impl Pen<'_> {
    pub(super) fn corners(&mut self, record: Record, frame: Frame, codes: [i16; 4]) -> Result<()> {
        let given = codes.into_iter().filter(|code| record.find(*code).is_some());
        self.face(frame, given.map(|code| point(record, code)).collect::<Result<_>>()?);
        Ok(())
    }

    /// One that has shrunk is a line or a point.
    fn face(&mut self, frame: Frame, mut corners: Vec<Vector>) {
        corners.dedup();
        if matches!(corners[..], [first, .., last] if first == last) {
            corners.pop();
        }
        if corners.len() < 3 {
            return self.line(frame, Path::through(corners));
        }
        self.items.push(Item::Shape(frame, Shape::Area(vec![Path::bulging(corners, &[], true)])));
    }

    fn face_by_indexes(&mut self, corners: &[Vector], indexes: impl Iterator<Item = usize>) -> Result<()> {
        let corners = indexes.map(|index| corners.get(index).copied()).collect::<Option<_>>();
        self.face(Frame::WORLD, corners.ok_or_else(|| damaged("a face names a vertex that the mesh lacks"))?);
        Ok(())
    }

    /// Its faces are vertices too. They count corners from 1, and negatively where an edge is hidden.
    pub(super) fn polyface<'a>(&mut self, vertices: impl Iterator<Item = Record<'a>>) -> Result<()> {
        let (faces, corners): (Vec<_>, Vec<_>) = vertices.partition(|vertex| vertex.integer_of(70) & (128 | 64) == 128);
        let corners = corners.into_iter().map(|vertex| point(vertex, 10)).collect::<Result<Vec<_>>>()?;
        if faces.is_empty() {
            self.items.extend(corners.iter().map(|corner| Item::Shape(Frame::WORLD, Shape::Point(*corner))));
        }
        faces.into_iter().try_for_each(|face| {
            let numbers = (71..=74).map(|code| face.integer_of(code).unsigned_abs() as usize);
            self.face_by_indexes(&corners, numbers.filter_map(|number| number.checked_sub(1)))
        })
    }

    pub(super) fn grid(&mut self, head: Record, corners: &[Vector]) -> Result<()> {
        const SMOOTHED: i32 = 4;
        const CLOSED_ACROSS: i32 = 32;
        let flags = head.integer_of(70);
        let codes = if flags & SMOOTHED == 0 { [71, 72] } else { [73, 74] };
        let [rows, columns] = codes.map(|code| head.integer_of(code).max(1) as usize);
        if rows.checked_mul(columns) != Some(corners.len()) {
            return Err(damaged("the mesh has another number of vertices than it says"));
        }
        for row in 0..rows - usize::from(flags & CLOSED == 0) {
            for column in 0..columns - usize::from(flags & CLOSED_ACROSS == 0) {
                let index = |(down, along)| (row + down) % rows * columns + (column + along) % columns;
                self.face_by_indexes(corners, [(0, 0), (0, 1), (1, 1), (1, 0)].into_iter().map(index))?;
            }
        }
        Ok(())
    }

    /// Before any smoothing. Each face is a count, and that many indexes.
    pub(super) fn mesh(&mut self, record: Record) -> Result<()> {
        let record = record.split_at(record.find_text(100, b"AcDbSubDMesh")).1;
        let (corners, faces) = record.split_at(record.find(93));
        let (corners, faces) = (points(corners, 10)?, faces.split_at(faces.find(94)).0);
        let mut list = indexes(faces, 90).map(|index| faces.integer(index) as usize);
        while let Some(count) = list.next() {
            self.face_by_indexes(&corners, list.by_ref().take(count))?;
        }
        Ok(())
    }

    /// Its boundary counts pixels from the middle of the top left one. Two points span a rectangle.
    pub(super) fn wipeout(&mut self, record: Record) -> Result<()> {
        let [across, up, size] = [11, 12, 13].map(|code| vector(record, code).map(Option::unwrap_or_default));
        let (origin, across, up, [_, height, _]) = (point(record, 10)?, across?, up?, size?);
        let mut boundary = points(record, 14)?;
        if let [[left, top, _], [right, bottom, _]] = boundary[..] {
            boundary = [[left, top], [right, top], [right, bottom], [left, bottom]].map(|[x, y]| [x, y, 0.0]).into();
        }
        let place = |[x, y, _]: Vector| plus(origin, plus(times(across, x + 0.5), times(up, height - y - 0.5)));
        self.face(Frame::WORLD, boundary.into_iter().map(place).collect());
        Ok(())
    }
}
