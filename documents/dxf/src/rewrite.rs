//! Decides what becomes of each record, by the place that it has in the drawing.

use std::collections::HashSet;

use datumsync_error::{Error, Result};

use crate::chunk::Chunk;
use crate::edits::Edits;
use crate::mark::{Marker, Marks, is_grid_ordinate};
use crate::mover::Mover;
use crate::record::Record;
use crate::secrecy::{self, Guard};
use crate::sections::{Place, Sections};
use crate::survey::{Block, Survey};
use crate::text::unescaped;
use crate::views::Follower;
use crate::{Outcome, Settings};

const EXTERNAL_REFERENCE: i32 = 4;

pub struct Rewriter<'a> {
    settings: &'a Settings<'a>,
    survey: &'a Survey,
    guard: Guard,
    sections: Sections,
    moves_block: bool,
    marks: Marks,
    mover: Mover<'a>,
    edits: Edits,
    /// The handles of the entities that are left out.
    left_out: HashSet<u64>,
    outcome: Outcome,
}

impl<'a> Rewriter<'a> {
    pub fn new(settings: &'a Settings, survey: &'a Survey) -> Rewriter<'a> {
        let guard = Guard::around(survey.bounds, settings.metre());
        Rewriter {
            settings,
            survey,
            sections: Sections::default(),
            moves_block: false,
            marks: Marks::default(),
            mover: Mover::new(settings, guard.surroundings),
            guard,
            edits: Edits::default(),
            left_out: HashSet::new(),
            outcome: Outcome::default(),
        }
    }

    pub fn finish(self) -> Outcome {
        Outcome { shape_error: self.mover.shape_error * self.settings.metres_per_target_unit, ..self.outcome }
    }

    /// Returns how many entities of model space it held.
    pub fn chunk(&mut self, chunk: &Chunk, out: &mut Vec<u8>) -> Result<u64> {
        let before = self.outcome.entities;
        for record in chunk.entities() {
            let place = self.sections.place_of(record);
            // The solids of the entities that are left out follow, and may be in the same chunk.
            if place == Place::Data {
                self.settle(chunk)?;
            }
            self.record(record, place)?;
        }
        self.settle(chunk)?;
        self.edits.write(chunk, out);
        Ok(self.outcome.entities - before)
    }

    fn settle(&mut self, chunk: &Chunk) -> Result<()> {
        for (groups, reason) in self.mover.place(&self.marks, &mut self.edits)? {
            self.reject(Record::new(chunk, groups), reason)?;
        }
        self.marks.stale.iter().for_each(|groups| self.edits.remove(groups.clone()));
        self.marks.clear();
        Ok(())
    }

    fn reject(&mut self, entity: Record, reason: &'static str) -> Result<()> {
        if !self.settings.skips_faults {
            return Err(Error::data(reason)
                .with_cure("mend, explode or erase it in a CAD program, or leave it out with --on-error skip")
                .at(entity.place()));
        }
        self.edits.remove(entity.start..entity.end);
        self.left_out.extend(entity.handle_of(5));
        self.outcome.rejects.push(format!("{}: {reason}", entity.place()));
        Ok(())
    }

    fn marker(&mut self) -> Marker<'_> {
        Marker::new(&mut self.marks, self.survey, self.settings.metre(), self.settings.is_secret)
    }

    fn follower(&mut self) -> Follower<'_, 'a> {
        let is_secret = self.settings.is_secret;
        Follower { mover: &mut self.mover, edits: &mut self.edits, survey: self.survey, is_secret }
    }

    fn record(&mut self, record: Record, place: Place) -> Result<()> {
        if matches!(place, Place::Model | Place::Block | Place::Paper) && record.name() != b"VIEWPORT" {
            return self.entity(record, place);
        }
        // First, since the later edit of a group holds: what is moved below need not be blank.
        let blanked =
            if self.settings.is_secret { self.guard.blank(record, None, |_| false, &mut self.edits) } else { 0 };
        let mut is_understood = true;
        match (place, record.name()) {
            (Place::Header, _) => self.header(record)?,
            (Place::Tables, b"VPORT" | b"VIEW") => {
                self.follower().saved_view(record)?;
                self.marker().user_origin(record, record.find(110), &[record.find(111), record.find(112)])?;
            }
            (Place::Tables, b"UCS") => {
                self.marker().user_origin(record, record.find(10), &[record.find(11), record.find(12)])?;
            }
            (_, b"VIEWPORT") => self.follower().viewport(record)?,
            (Place::BlockStart, _) => self.start_block(record)?,
            (Place::Objects, _) => is_understood = self.object(record)?,
            (Place::Thumbnail, _) if self.settings.is_secret => self.edits.remove(record.start..record.end),
            (Place::Data, b"ACDSRECORD") => {
                let is_preview = self.settings.is_secret && record.find_text(2, b"Thumbnail_Data").is_some();
                if is_preview || record.handle_of(320).is_some_and(|owner| self.left_out.contains(&owner)) {
                    self.edits.remove(record.start..record.end);
                }
            }
            _ => is_understood = false,
        }
        self.outcome.blanked += if is_understood { 0 } else { blanked };
        Ok(())
    }

    fn entity(&mut self, entity: Record, place: Place) -> Result<()> {
        let moves = place == Place::Model || (place == Place::Block && self.moves_block);
        let first = self.marks.figures.len();
        if moves
            && entity.name() == b"POINT"
            && place == Place::Block
            && entity.text_of(8).eq_ignore_ascii_case(b"DEFPOINTS")
        {
            self.marker().definition_point(entity)?;
        } else if moves {
            self.marker().entity(entity)?;
        }
        self.outcome.entities += u64::from(place == Place::Model);
        let (guard, own) = (&self.guard, self.marks.figures.get(first).and_then(|figure| figure.anchor));
        if !self.settings.is_secret {
            // A dimension counts for the text in its block.
            let is_of_dimension = place == Place::Block && moves;
            let is_stale = (place == Place::Model && is_grid_ordinate(entity))
                || (!is_of_dimension && guard.is_label(entity, own));
            self.outcome.stale_labels += u64::from(is_stale);
            return Ok(());
        }
        let is_plain = |code| !(code == 999 || code >= 1000);
        let is_moved = |code| moves && matches!(code, 1011..=1013 | 1021..=1023 | 1031..=1033 | 1041 | 1042);
        self.outcome.blanked += guard.blank(entity, own, |code| is_plain(code) || is_moved(code), &mut self.edits);
        let is_stray = place == Place::Paper && guard.is_stray(entity);
        let fault = guard.is_label(entity, own).then_some(secrecy::LABEL).or(is_stray.then_some(secrecy::STRAY));
        match (fault, self.marks.figures.get_mut(first)) {
            (Some(_), Some(figure)) => figure.fault = figure.fault.or(fault),
            (Some(reason), None) => self.reject(entity, reason)?,
            (None, _) => {}
        }
        Ok(())
    }

    fn start_block(&mut self, record: Record) -> Result<()> {
        let block = self.survey.blocks.get(&self.sections.block);
        let is_in_place = self.settings.is_secret && block.is_some_and(Block::is_drawn_in_place);
        self.moves_block = is_in_place || self.survey.moves_block(&self.sections.block);
        if record.integer_of(70) & EXTERNAL_REFERENCE != 0 {
            self.outcome.links.push(unescaped(record.text_of(1)));
        }
        match block {
            Some(block) if self.settings.is_secret && !self.moves_block => self.guard.check_block(record, block),
            _ => Ok(()),
        }
    }

    fn header(&mut self, header: Record) -> Result<()> {
        let point = |name: &str| {
            header.find_text(9, name.as_bytes()).map(|at| at + 1).filter(|&at| header.code(at) == Some(10))
        };
        let triple = |name| {
            let variable = |at| header.split_at(Some(at)).1.split_before(9).next().unwrap_or(header).triple(at);
            point(name).map(variable).transpose()
        };
        self.follower().rectangle(triple("$EXTMIN")?.zip(triple("$EXTMAX")?), true)?;
        self.follower().rectangle(triple("$LIMMIN")?.zip(triple("$LIMMAX")?), false)?;
        self.marker().user_origin(header, point("$UCSORG"), &[point("$UCSXDIR"), point("$UCSYDIR")])?;
        ["$INSBASE", "$VIEWCTR"].into_iter().try_for_each(|name| self.marker().user_origin(header, point(name), &[]))
    }

    /// Returns whether the object's places are known, and moved.
    fn object(&mut self, object: Record) -> Result<bool> {
        match object.name() {
            b"LAYOUT" => {
                let (plot, layout) = object.split_at(object.find_text(100, b"AcDbLayout"));
                if layout.text_of(1).eq_ignore_ascii_case(b"Model") {
                    self.model_layout(plot, layout)?;
                }
            }
            // It ties the old grid to the Earth.
            b"GEODATA" => {
                self.edits.remove(object.start..object.end);
                self.outcome.had_geographic_location = true;
            }
            b"IMAGEDEF" => {
                self.outcome.links.push(unescaped(object.text_of(1)));
                return Ok(false);
            }
            b"DICTIONARY" => {
                let entry = object.find_text(3, b"ACAD_GEOGRAPHICDATA").filter(|name| name + 1 < object.end);
                entry.into_iter().for_each(|name| self.edits.remove(name..name + 2));
            }
            b"SPATIAL_FILTER" if self.settings.is_secret => secrecy::restate_clipping(object, &mut self.edits)?,
            b"ACAD_PROXY_OBJECT" if self.settings.is_secret => {
                self.reject(object, "it is a proxy, which may hide source coordinates")?;
            }
            _ => {
                let before = self.marks.figures.len();
                if self.survey.is_attached(object) {
                    self.marker().attached_object(object)?;
                }
                return Ok(self.marks.figures.len() > before);
            }
        }
        Ok(true)
    }

    fn model_layout(&mut self, plot: Record, layout: Record) -> Result<()> {
        let corner = |x, y| plot.find(x).zip(plot.find(y)).map(|(x, y)| plot.pair(x, y)).transpose();
        self.follower().rectangle(corner(48, 49)?.zip(corner(140, 141)?), false)?;
        self.follower().rectangle(layout.triple_of(10)?.zip(layout.triple_of(11)?), false)?;
        self.follower().rectangle(layout.triple_of(14)?.zip(layout.triple_of(15)?), true)?;
        self.marker().user_origin(layout, layout.find(12), &[])?;
        self.marker().user_origin(layout, layout.find(13), &[layout.find(16), layout.find(17)])
    }
}
