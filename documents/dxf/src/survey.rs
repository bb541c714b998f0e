//! A first reading, for what a drawing needs early and says late: where it lies, and what its blocks are for.

use std::collections::{HashMap, HashSet};
use std::io::Read;

use datumsync_error::Result;

use crate::chunk::Reader;
use crate::geometry::{Bounds, Vector, is_origin};
use crate::mark::{Marker, Marks};
use crate::record::Record;
use crate::sections::{Place, Sections, block_name, refuse_stray};

#[derive(Default)]
pub struct Block {
    pub base: Vector,
    pub bounds: Bounds,
    pub has_heights: bool,
    /// Whether the dimension that it draws is in model space, if it draws one.
    draws_model_dimension: Option<bool>,
    /// Whether each of its inserts, if it has any, puts it in model space just as it is drawn.
    is_always_in_place: Option<bool>,
}

impl Block {
    /// R12 keeps its hatches in such blocks.
    pub fn is_drawn_in_place(&self) -> bool {
        self.is_always_in_place == Some(true) && self.base == [0.0; 3]
    }
}

fn leaves_in_place(insert: Record) -> bool {
    let has_default = |(index, code)| match code {
        10 | 20 | 30 | 44 | 45 | 50 | 210 | 220 => insert.field(index).is_ok_and(|field| field.value == 0.0),
        41..=43 | 230 => insert.field(index).is_ok_and(|field| field.value == 1.0),
        _ => true,
    };
    insert.head().groups().all(has_default)
}

#[derive(Default)]
pub struct Survey {
    /// Of model space.
    pub bounds: Bounds,
    /// A point of the last entity in model space.
    pub sample: Option<Vector>,
    pub blocks: HashMap<Vec<u8>, Block>,
    /// The handles of the dictionaries and objects that hang on entities in model space.
    attached: HashSet<u64>,
}

impl Survey {
    /// `go_on` is asked after each chunk.
    pub fn take(input: impl Read, metre: f64, mut go_on: impl FnMut(&Survey) -> Result<bool>) -> Result<Survey> {
        let (mut survey, mut sections, mut marks) = (Survey::default(), Sections::default(), Marks::default());
        let mut reader = Reader::new(input);
        while let Some(chunk) = reader.next_chunk()? {
            for entity in chunk.entities() {
                let place = sections.place_of(entity);
                marks.clear();
                if matches!(place, Place::Model | Place::Block) {
                    let marked = Marker::new(&mut marks, &survey, metre, false).entity(entity);
                    // A block is not rewritten, so it need not be understood.
                    marked.or_else(|error| if place == Place::Block { Ok(()) } else { Err(error) })?;
                }
                survey.note(entity, place, &sections.block, &marks)?;
            }
            if !go_on(&survey)? {
                break;
            }
        }
        Ok(survey)
    }

    fn note(&mut self, entity: Record, place: Place, block: &[u8], marks: &Marks) -> Result<()> {
        let places = || marks.places().filter(|(point, _)| point.iter().all(|each| each.is_finite()));
        match place {
            Place::BlockStart => {
                let base = entity.triple_of(10)?.map(|base| base.values()).unwrap_or_default();
                self.blocks.insert(block.to_owned(), Block { base, ..Block::default() });
            }
            Place::Block => {
                let Some(block) = self.blocks.get_mut(block) else { return Ok(()) };
                for (point, reach) in places() {
                    block.bounds.include(Bounds::around(point, reach));
                    block.has_heights |= point[2] != block.base[2];
                }
            }
            Place::Model => {
                for (point, reach) in places().filter(|(point, _)| !is_origin(*point)) {
                    self.bounds.include(Bounds::around(point, reach));
                    self.sample = Some(point);
                }
                self.attach(entity);
            }
            Place::Objects if entity.name() == b"DICTIONARY" && self.is_attached(entity) => self.attach(entity),
            _ => refuse_stray(entity, place)?,
        }
        if entity.name().ends_with(b"DIMENSION")
            && let Some(block) = self.blocks.get_mut(&block_name(entity))
        {
            *block.draws_model_dimension.get_or_insert_default() |= place == Place::Model;
        } else if entity.name() == b"INSERT"
            && let Some(block) = self.blocks.get_mut(&block_name(entity))
        {
            *block.is_always_in_place.get_or_insert(true) &= place == Place::Model && leaves_in_place(entity);
        }
        Ok(())
    }

    fn attach(&mut self, owner: Record) {
        let owned = owner.groups().filter(|(_, code)| matches!(code, 350 | 360));
        self.attached.extend(owned.filter_map(|(index, _)| owner.handle(index)));
    }

    pub fn is_attached(&self, object: Record) -> bool {
        object.handle_of(5).is_some_and(|handle| self.attached.contains(&handle))
    }

    /// Whether a block is drawn in the world's coordinates. An erased dimension leaves such a block behind.
    pub fn moves_block(&self, name: &[u8]) -> bool {
        self.blocks.get(name).is_some_and(|block| {
            block.draws_model_dimension.unwrap_or(name.starts_with(b"*D") && self.bounds.overlaps(block.bounds))
        })
    }
}
