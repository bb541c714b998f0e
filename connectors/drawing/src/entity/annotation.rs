//! Texts, inserts, dimensions and leaders.

use datumsync_connector::Result;
use datumsync_dxf::geometry::{Plane, Vector, cross, plus, times, turned, unit};
use datumsync_dxf::layout::is_justified;
use datumsync_dxf::record::Record;
use datumsync_dxf::text::as_shown;

use super::lines::smooth;
use super::{Pen, indexes, number, plane, point, points, vector};
use crate::figure::{Frame, Insert, Item, Label, Path};
use crate::text::{Decoder, with_signs};

const ONCE: [(u32, Vector); 2] = [(1, [0.0; 3]); 2];
const EAST: Vector = [1.0, 0.0, 0.0];

/// What a TEXT or an attribute says. An attribute of several lines has them in a paragraph at its end.
pub fn words(record: Record, decoder: Decoder) -> Result<String> {
    let (line, embedded) = record.split_at(record.find(101));
    match embedded.find(1) {
        Some(_) => paragraph(embedded, decoder, &[1, 3]),
        None => Ok(with_signs(&decoder.decode(line.find(1).map_or(&[], |index| line.raw(index)))?)),
    }
}

/// Its pieces may be cut within a character.
fn paragraph(record: Record, decoder: Decoder, codes: &[i16]) -> Result<String> {
    let pieces = record.groups().filter(|(_, code)| codes.contains(code)).map(|(index, _)| record.raw(index));
    let bytes = pieces.collect::<Vec<_>>().concat();
    Ok(with_signs(&String::from_utf8_lossy(&as_shown(decoder.decode(&bytes)?.as_bytes()))))
}

impl Pen<'_> {
    fn label(&mut self, text: String, place: Vector, along: Vector, normal: Vector, height: f64) {
        let up = Some(cross(normal, along)).filter(|up| *up != [0.0; 3]).map_or([0.0; 3], |up| times(unit(up), height));
        self.items.push(Item::Label(Label { text, place, along, up, traits: None }));
    }

    pub(super) fn text(&mut self, record: Record) -> Result<()> {
        const ALIGNED: i32 = 3;
        const FITTED: i32 = 5;
        let line = record.split_at(record.find(101)).0;
        let text = match record.name() {
            b"SHAPE" => self.decoder.decode(line.text_of(2))?.into_owned(),
            b"ATTDEF" if line.text_of(1).is_empty() => self.decoder.decode(line.text_of(2))?.into_owned(),
            _ => words(record, self.decoder)?,
        };
        let is_anchored = is_justified(line) && !matches!(line.integer_of(72), ALIGNED | FITTED);
        let (frame, place) = (plane(line)?, point(line, if is_anchored { 11 } else { 10 })?);
        let along = frame.vector(turned(EAST, number(line, 50, 0.0)?.to_radians()));
        self.label(text, frame.point(place), along, frame.axes[2], number(line, 40, 0.0)?);
        Ok(())
    }

    pub(super) fn paragraph(&mut self, record: Record) -> Result<()> {
        // The settings of its columns use the same codes.
        let record = record.split_at(record.find(101).or(record.find(75))).0;
        let (frame, codes) = (plane(record)?, if record.name() == b"MTEXT" { &[1, 3][..] } else { &[1] });
        let along = vector(record, 11)?.unwrap_or(frame.vector(turned(EAST, number(record, 50, 0.0)?.to_radians())));
        let text = paragraph(record, self.decoder, codes)?;
        self.label(text, point(record, 10)?, along, frame.axes[2], number(record, 40, 0.0)?);
        Ok(())
    }

    fn place_block(&mut self, block: String, frame: Frame, array: [(u32, Vector); 2]) {
        self.items.push(Item::Insert(Insert {
            block,
            frame,
            array,
            layer: self.traits.own_layer().map(str::to_owned),
        }));
    }

    fn block_of(&self, record: Record) -> Result<String> {
        Ok(self.decoder.decode(record.text_of(2))?.to_uppercase())
    }

    pub(super) fn insert(&mut self, record: Record) -> Result<()> {
        let (frame, rotation) = (plane(record)?, number(record, 50, 0.0)?.to_radians());
        let scales = [number(record, 41, 1.0)?, number(record, 42, 1.0)?, number(record, 43, 1.0)?];
        let series = |count, step: Vector| {
            let count = if step == [0.0; 3] { 1 } else { record.integer_of(count).max(1) as u32 };
            (count, frame.vector(turned(step, rotation)))
        };
        let array =
            [series(70, [number(record, 44, 0.0)?, 0.0, 0.0]), series(71, [0.0, number(record, 45, 0.0)?, 0.0])];
        let place = if record.find(10).is_some() { point(record, 10)? } else { [0.0; 3] };
        self.place_block(self.block_of(record)?, frame.around(&Frame::placing(place, scales, rotation)), array);
        Ok(())
    }

    /// Its cells have groups with the same codes.
    pub(super) fn table(&mut self, record: Record) -> Result<()> {
        let [x, y, _] = vector(record, 11)?.unwrap_or(EAST);
        self.place_block(self.block_of(record)?, Frame::placing(point(record, 10)?, [1.0; 3], y.atan2(x)), ONCE);
        Ok(())
    }

    /// Its block is drawn where it stands, unless it is a copy.
    pub(super) fn dimension(&mut self, record: Record) -> Result<()> {
        let shift = plane(record)?.vector(vector(record, 12)?.unwrap_or_default());
        self.place_block(self.block_of(record)?, Frame::at(shift), ONCE);
        Ok(())
    }

    pub(super) fn leader(&mut self, record: Record) -> Result<()> {
        self.leader_line(points(record, 10)?, record.integer_of(72) == 1, None);
        Ok(())
    }

    fn leader_line(&mut self, points: Vec<Vector>, is_smooth: bool, landing: Option<Vector>) {
        self.line(Frame::WORLD, if is_smooth { smooth(points, [None, landing]) } else { Path::through(points) });
    }

    /// The same codes mean other things in each of its nested parts.
    pub(super) fn multileader(&mut self, record: Record) -> Result<()> {
        const SMOOTH: i32 = 2;
        let context = record.split_at(record.find_text(300, b"CONTEXT_DATA{")).1;
        let (context, common) = context.split_at(context.find_text(301, b"}"));
        let (content, leaders) = context.split_at(context.find_text(302, b"LEADER{"));
        let has_doglegs = common.find(291).is_none_or(|index| common.integer(index) != 0);
        for leader in leaders.split_before(302) {
            let mut parts = leader.split_before(304);
            let head = parts.next().unwrap_or(leader);
            let (knee, direction) = (vector(head, 10)?, vector(head, 11)?.filter(|_| has_doglegs));
            for line in parts {
                let mut corners = points(line.split_at(line.find(305)).0, 10)?;
                corners.extend(knee);
                self.leader_line(corners, common.integer_of(170) == SMOOTH, direction);
            }
            let dogleg = times(direction.unwrap_or_default(), number(head, 40, 0.0)?);
            if let Some(knee) = knee.filter(|_| dogleg != [0.0; 3]) {
                self.line(Frame::WORLD, Path::through(vec![knee, plus(knee, dogleg)]));
            }
        }
        let (height, up) = (number(content, 41, 0.0)?, [0.0, 0.0, 1.0]);
        if let Some(place) = vector(content, 12)?.filter(|_| content.find(304).is_some()) {
            let (along, normal) = (vector(content, 13)?.unwrap_or(EAST), vector(content, 11)?.unwrap_or(up));
            self.label(paragraph(content, self.decoder, &[304])?, place, along, normal, height);
        } else if let Some(place) = vector(content, 15)? {
            let block = content.handle_of(341).and_then(|handle| self.block_names.get(&handle)).cloned();
            let own = Frame::placing([0.0; 3], vector(content, 16)?.unwrap_or([1.0; 3]), number(content, 46, 0.0)?);
            let frame =
                Frame { origin: place, ..Frame::of(Plane::of(vector(content, 14)?.unwrap_or(up))).around(&own) };
            self.place_block(block.unwrap_or_default(), frame, ONCE);
            for index in indexes(common, 302).filter(|index| !common.text(*index).is_empty()) {
                self.label(with_signs(&self.decoder.decode(common.raw(index))?), place, frame.axes[0], up, height);
            }
        }
        Ok(())
    }
}
