//! Follows the sections and blocks of a drawing.

use datumsync_error::Result;

use crate::chunk::damaged;
use crate::record::Record;

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Place {
    #[default]
    Between,
    Header,
    Tables,
    /// The record that opens a block.
    BlockStart,
    Block,
    Model,
    Paper,
    Objects,
    Thumbnail,
    /// The solids and previews of a drawing since 2013.
    Data,
    Other,
}

#[derive(Default)]
pub struct Sections {
    place: Place,
    is_in_blocks: bool,
    /// The name of the last block that was opened.
    pub block: Vec<u8>,
}

/// Names of blocks ignore case.
pub fn block_name(record: Record) -> Vec<u8> {
    record.text_of(2).to_ascii_uppercase()
}

/// An entity outside its section would be passed over.
pub fn refuse_stray(entity: Record, place: Place) -> Result<()> {
    let is_outside = matches!(place, Place::Between | Place::Header | Place::Thumbnail);
    if is_outside && entity.name() != b"SECTION" && entity.find(10).is_some() {
        return Err(damaged("it stands outside the section of entities").at(entity.place()));
    }
    Ok(())
}

impl Sections {
    /// Must see every entity, in order.
    pub fn place_of(&mut self, entity: Record) -> Place {
        match (self.place, entity.name()) {
            (Place::Between, b"SECTION") => {
                self.is_in_blocks = entity.text_of(2) == b"BLOCKS";
                self.place = match entity.text_of(2) {
                    b"HEADER" => Place::Header,
                    b"TABLES" => Place::Tables,
                    b"ENTITIES" => Place::Model,
                    b"OBJECTS" => Place::Objects,
                    b"THUMBNAILIMAGE" => Place::Thumbnail,
                    b"ACDSDATA" => Place::Data,
                    _ => Place::Other,
                };
                if self.place == Place::Model { Place::Other } else { self.place }
            }
            (place, b"ENDSEC") => {
                self.place = Place::Between;
                if place == Place::Thumbnail { place } else { Place::Other }
            }
            (_, b"BLOCK") if self.is_in_blocks => {
                self.block = block_name(entity);
                self.place = match self.block.get(1..).filter(|_| matches!(self.block.first(), Some(b'*' | b'$'))) {
                    Some(b"MODEL_SPACE") => Place::Model,
                    Some(name) if name.starts_with(b"PAPER_SPACE") => Place::Paper,
                    _ => Place::Block,
                };
                Place::BlockStart
            }
            (_, b"ENDBLK") => {
                self.place = Place::Other;
                Place::Other
            }
            (Place::Model, name) if name == b"VIEWPORT" || entity.head().integer_of(67) == 1 => Place::Paper,
            (place, _) => place,
        }
    }
}
