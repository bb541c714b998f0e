//! GML 3.2 geometry elements, from well-known binary.

use std::io::Write;

use datumsync_connector::wkb::GeometryType::*;
use datumsync_connector::wkb::{Malformed, Shape};
use datumsync_files::geometry::{CORRUPT, WkbReader, push_ordinate};

/// `attributes` go on the outermost element. It has the `gml:id` given, and those within it a suffix more.
pub fn write_gml(
    wkb: &[u8],
    id: &str,
    attributes: &str,
    is_north_first: bool,
    out: &mut Vec<u8>,
) -> Result<(), Malformed> {
    GmlWriter { wkb: WkbReader::new(wkb), out, id, attributes, is_north_first, elements: 0 }.geometry(0)
}

struct GmlWriter<'a> {
    wkb: WkbReader<'a>,
    out: &'a mut Vec<u8>,
    id: &'a str,
    attributes: &'a str,
    is_north_first: bool,
    elements: usize,
}

type Written = Result<(), Malformed>;

impl GmlWriter<'_> {
    fn push(&mut self, texts: &[&str]) {
        texts.iter().for_each(|text| self.out.extend_from_slice(text.as_bytes()));
    }

    fn element(&mut self, name: &str, content: impl FnOnce(&mut Self) -> Written) -> Written {
        self.push(&["<gml:", name, ">"]);
        content(self).map(|()| self.push(&["</gml:", name, ">"]))
    }

    /// An element that is a geometry of its own.
    fn object(&mut self, name: &str, content: impl FnOnce(&mut Self) -> Written) -> Written {
        let _ = match self.elements {
            0 => write!(self.out, "<gml:{name} gml:id=\"{}\"{}>", self.id, self.attributes),
            number => write!(self.out, "<gml:{name} gml:id=\"{}.{number}\">", self.id),
        };
        self.elements += 1;
        content(self).map(|()| self.push(&["</gml:", name, ">"]))
    }

    fn each(&mut self, item: impl Fn(&mut Self, u32) -> Written) -> Written {
        (0..self.wkb.count()?).try_for_each(|index| item(self, index))
    }

    fn geometry(&mut self, depth: usize) -> Written {
        let shape = self.wkb.head(depth)?;
        let collection = |this: &mut Self, name, member| {
            this.object(name, |this| this.each(|this, _| this.element(member, |this| this.geometry(depth + 1))))
        };
        let patches = |this: &mut Self, name, list, patch| {
            let each = |this: &mut Self, _: u32| {
                this.element(patch, |this| this.wkb.head(depth).and_then(|own| this.rings(own, depth)))
            };
            this.object(name, |this| this.element(list, |this| this.each(each)))
        };
        match shape.geometry_type {
            _ if shape.has_m => Err("GML cannot hold measures"),
            Point => self.object("Point", |this| this.positions("pos", 1, shape)),
            LineString => self.object("LineString", |this| this.line(shape)),
            CircularString => self.object("Curve", |this| this.element("segments", |this| this.segment(shape))),
            CompoundCurve => collection(self, "CompositeCurve", "curveMember"),
            Polygon | Triangle | CurvePolygon => self.object("Polygon", |this| this.rings(shape, depth)),
            MultiPoint => collection(self, "MultiPoint", "pointMember"),
            MultiLineString | MultiCurve => collection(self, "MultiCurve", "curveMember"),
            MultiPolygon | MultiSurface => collection(self, "MultiSurface", "surfaceMember"),
            GeometryCollection => collection(self, "MultiGeometry", "geometryMember"),
            PolyhedralSurface => patches(self, "PolyhedralSurface", "polygonPatches", "PolygonPatch"),
            Tin => patches(self, "TriangulatedSurface", "patches", "Triangle"),
            Geometry | Curve | Surface => Err(CORRUPT),
        }
    }

    fn segment(&mut self, shape: Shape) -> Written {
        self.element("ArcString", |this| this.line(shape))
    }

    fn rings(&mut self, shape: Shape, depth: usize) -> Written {
        self.each(|this, index| {
            this.element(if index == 0 { "exterior" } else { "interior" }, |this| match shape.geometry_type {
                CurvePolygon => {
                    this.element("Ring", |this| this.element("curveMember", |this| this.geometry(depth + 1)))
                }
                _ => this.element("LinearRing", |this| this.line(shape)),
            })
        })
    }

    fn line(&mut self, shape: Shape) -> Written {
        let count = self.wkb.count()?;
        self.positions("posList", count, shape)
    }

    fn positions(&mut self, name: &str, count: u32, shape: Shape) -> Written {
        self.push(&["<gml:", name, if shape.has_z { " srsDimension=\"3\">" } else { ">" }]);
        for index in 0..count {
            let (east, north) = (self.wkb.ordinate()?, self.wkb.ordinate()?);
            let plane = if self.is_north_first { [north, east] } else { [east, north] };
            let height = shape.has_z.then(|| self.wkb.ordinate()).transpose()?;
            for (axis, ordinate) in plane.into_iter().chain(height).enumerate() {
                if !ordinate.is_finite() {
                    return Err("GML cannot hold a coordinate that is not a finite number");
                }
                self.out.extend((index > 0 || axis > 0).then_some(b' '));
                push_ordinate(self.out, ordinate);
            }
        }
        self.push(&["</gml:", name, ">"]);
        Ok(())
    }
}
