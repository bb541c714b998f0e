//! Goes through a drawing, keeping its blocks and making rows of its entities.

use std::collections::{BTreeMap, HashMap};
use std::fs::File;
use std::path::Path;

use datumsync_connector::{Error, Result};
use datumsync_dxf::chunk::Reader;
use datumsync_dxf::geometry::{Vector, is_origin, norm};
use datumsync_dxf::record::Record;
use datumsync_dxf::sections::{Place, Sections, refuse_stray};
use datumsync_files::Options;

use crate::blocks::{Block, Blocks, Site};
use crate::cells::Cells;
use crate::entity::{Pen, Traits, parts};
use crate::figure::{Frame, Item, Label, Shape};
use crate::outline::Outline;
use crate::table::{Entities, Row};
use crate::text::Decoder;
use crate::{Drawing, Fate, secrecy};

/// A drawing may come to so many points, and so many more for each of its bytes.
const ALLOWANCE: [u64; 2] = [20_000_000, 100];

/// Of the entities that are left out, in a note.
const MAX_KINDS: usize = 30;

const INVISIBLE: i32 = 1;
const CONSTANT: i32 = 2;
const EXTERNAL: i32 = 4;

const ON_PAPER: &str = "entities in paper space, which have no place in the world and are left out";
const HIDDEN: &str = "hidden entities in blocks, which are left out";
const UNDEFINED: &str = "inserts and dimensions whose blocks are missing or in other files, and so are not drawn";
const CLIPPED: &str = "clipped blocks, which are read whole";
const UNTOLD: &str = "texts whose angles are left out, since they would tell the secret rotation";
const UNREAD: &str = "points and binary chunks in extended data, which are not copied";

pub fn read(path: &Path, options: &Options, drawing: &Drawing) -> Result<Entities> {
    let (decoder, note) = Decoder::of(path, options.encoding.as_deref())?;
    let allowance = ALLOWANCE[0].saturating_add(ALLOWANCE[1].saturating_mul(path.metadata()?.len()));
    let (mut library, mut has_z) = (Library::new(decoder), false);
    // It starts again at the first height, which mostly comes early, and if a block follows the entities.
    loop {
        let outline = Outline::new(drawing.keeps_arcs, has_z);
        let entities = Entities::new(drawing.fate == Fate::TransformedInSecret);
        let mut tabulator = Tabulator { entities, outline, allowance, ..Tabulator::default() };
        let (mut reader, mut sections) = (Reader::new(File::open(path)?), Sections::default());
        let (mut has_drawn, mut has_late_blocks) = (false, false);
        while (has_z || has_late_blocks || !tabulator.outline.has_met_heights)
            && let Some(chunk) = reader.next_chunk()?
        {
            tabulator.entities.unit = chunk.unit();
            for entity in chunk.entities() {
                match sections.place_of(entity) {
                    Place::Paper if entity.name() == b"VIEWPORT" => {}
                    Place::Paper if drawing.fate != Fate::Copied => tabulator.tally.remark(ON_PAPER, 1),
                    Place::Model | Place::Paper if has_late_blocks => {}
                    place @ (Place::Model | Place::Paper) => {
                        has_drawn = true;
                        tabulator.entity(entity, place == Place::Paper, &library)?;
                    }
                    Place::Objects if entity.name() == b"SPATIAL_FILTER" => tabulator.tally.remark(CLIPPED, 1),
                    place @ (Place::Tables | Place::BlockStart | Place::Block) if !library.is_whole => {
                        has_late_blocks |= has_drawn && place == Place::Block;
                        library.learn(entity, place).map_err(|error| error.at(entity.place()))?;
                    }
                    place => refuse_stray(entity, place)?,
                }
            }
        }
        if has_late_blocks {
            library.is_whole = true;
            library.blocks.forget_weights();
        } else if tabulator.outline.has_met_heights && !has_z {
            has_z = true;
            library = if library.is_whole { library } else { Library::new(decoder) };
        } else {
            let Tabulator { mut entities, mut tally, cells, .. } = tabulator;
            tally.remark(UNREAD, cells.left_out);
            tally.remark(UNTOLD, entities.withheld_angles);
            entities.notes = note.into_iter().chain(tally.notes()).collect();
            return entities.settle(path, options, &cells).map(|()| entities);
        }
    }
}

/// What entities refer to.
struct Library {
    decoder: Decoder,
    blocks: Blocks,
    block_names: HashMap<u64, String>,
    /// The block that is being defined.
    open: String,
    is_whole: bool,
}

impl Library {
    fn new(decoder: Decoder) -> Library {
        Library {
            decoder,
            blocks: Blocks::default(),
            block_names: HashMap::new(),
            open: String::new(),
            is_whole: false,
        }
    }

    fn learn(&mut self, record: Record, place: Place) -> Result<()> {
        let name = || self.decoder.decode(record.text_of(2)).map(|name| name.to_uppercase());
        if place == Place::Block {
            parts(record).for_each(|part| self.add_to_block(part));
        } else if place == Place::BlockStart {
            self.open = name()?;
            if record.integer_of(70) & EXTERNAL == 0 && !self.open.is_empty() {
                let base = record.triple_of(10)?.map(|base| base.values()).unwrap_or_default();
                self.blocks.by_name.insert(self.open.clone(), Block::new(base));
            }
        } else if let (b"BLOCK_RECORD", Some(handle)) = (record.name(), record.handle_of(5)) {
            self.block_names.insert(handle, name()?);
        }
        Ok(())
    }

    /// A fault counts only where the block is inserted.
    fn add_to_block(&mut self, part: Record) {
        let (mut items, mut traits) = (Vec::new(), Traits::default());
        match part.name() {
            // Each insert has an attribute in its stead.
            b"ATTDEF" if part.integer_of(70) & CONSTANT == 0 => {}
            // They are what a dimension measures from, and may be the grid's origin.
            b"POINT" if self.open.starts_with("*D") && part.text_of(8).eq_ignore_ascii_case(b"DEFPOINTS") => {}
            _ if part.head().integer_of(60) == INVISIBLE || is_hidden_attribute(part) => {
                items.push(Item::Remark(HIDDEN))
            }
            _ => {
                if let Err(error) = self.draw(part, &mut traits, &mut items) {
                    items = vec![Item::Fault(reason(&error.at(part.place())))];
                }
            }
        }
        for item in &mut items {
            if let Item::Label(label) = item {
                label.traits = Some(Box::new(traits.clone()));
            }
        }
        self.blocks.by_name.get_mut(&self.open).into_iter().for_each(|block| block.items.append(&mut items));
    }

    fn draw(&self, part: Record, traits: &mut Traits, items: &mut Vec<Item>) -> Result<()> {
        traits.read(part.head(), self.decoder)?;
        Pen { decoder: self.decoder, block_names: &self.block_names, traits, items }.entity(part)
    }
}

fn is_hidden_attribute(part: Record) -> bool {
    matches!(part.name(), b"ATTRIB" | b"ATTDEF") && part.integer_of(70) & INVISIBLE != 0
}

fn reason(error: &Error) -> String {
    error.cure().map_or_else(|| error.message(), |cure| format!("{}; {cure}", error.message()))
}

#[derive(Default)]
struct Tabulator {
    entities: Entities,
    outline: Outline,
    /// How many more points may be drawn.
    allowance: u64,
    cells: Cells,
    tally: Tally,
    traits: Traits,
    items: Vec<Item>,
}

impl Tabulator {
    fn entity(&mut self, entity: Record, is_on_paper: bool, library: &Library) -> Result<()> {
        let mut block = String::new();
        for part in parts(entity) {
            let is_attribute = part.start > entity.start && part.name() == b"ATTRIB";
            // Its value is in its insert's row.
            if is_attribute && entity.name() == b"INSERT" && (is_hidden_attribute(part) || part.text_of(1).is_empty()) {
                continue;
            }
            self.items.clear();
            self.cells.clear();
            let head = part.head();
            let attributes = entity.split_at((part.name() == b"INSERT").then_some(part.end)).1;
            let outcome = library.draw(part, &mut self.traits, &mut self.items);
            if let Err(error) = outcome.and_then(|()| self.cells.read(head, attributes, library.decoder)) {
                self.items = vec![Item::Fault(reason(&error))];
            }
            if is_attribute {
                self.traits.block.clone_from(&block);
            } else {
                block.clone_from(&self.traits.block);
            }
            let points = self.rows(part, is_on_paper, &library.blocks)?;
            self.allowance = self.allowance.checked_sub(points).ok_or_else(|| overgrown().at(part.place()))?;
        }
        Ok(())
    }

    /// One for all its shapes, and one for each text. Returns about how many points they took.
    fn rows(&mut self, part: Record, is_on_paper: bool, blocks: &Blocks) -> Result<u64> {
        let Tabulator { entities, outline, cells, tally, traits, items, .. } = self;
        let (layer, text) = (&*traits.layer, &*traits.text);
        let row = Row { number: part.number(), is_on_paper, outer: traits, own: traits, layer, text, lettering: None };
        let (mut labels, mut fault, mut points) = (Vec::new(), None, 0);
        outline.clear();
        match blocks.points(items) {
            Err(reason) => fault = Some(reason.to_owned()),
            Ok(weight) if weight > self.allowance => return Ok(weight),
            Ok(weight) => {
                points = weight;
                blocks.draw(items, Site { frame: &Frame::WORLD, layer: None }, &mut |item, site| match item {
                    Item::Shape(frame, shape) => outline.add(shape, &site.frame.around(frame)),
                    Item::Label(label) => labels.push(placed(label, site, row)),
                    Item::Insert(_) => tally.remark(UNDEFINED, 1),
                    Item::Omitted(kind) => tally.omit(kind),
                    Item::Remark(remark) => tally.remark(remark, 1),
                    Item::Fault(reason) => _ = fault.get_or_insert_with(|| reason.clone()),
                });
            }
        }
        if entities.is_secret && fault.is_none() {
            fault = secrecy::fault_of(part, outline.geometry().ok()).map(str::to_owned);
        }
        if let Some(fault) = fault {
            return entities.push(row, Err(&fault), cells).map(|()| points);
        }
        // An insert that draws no shape still has a place, unless that is a mere placeholder.
        match &items[..] {
            [Item::Insert(insert)] if outline.is_empty() && traits.entity == "INSERT" => {
                if !is_origin(insert.frame.origin) {
                    outline.add(&Shape::Point(insert.frame.origin), &Frame::WORLD);
                } else if labels.is_empty() {
                    tally.omit("empty INSERT");
                }
            }
            _ => {}
        }
        if !outline.is_empty() {
            points = points.max(outline.points as u64);
            entities.push(row, outline.geometry(), cells)?;
        }
        points += (labels.len() * cells.encoded().len() / 16) as u64;
        for (place, row) in labels.into_iter().take_while(|_| points <= self.allowance) {
            outline.clear();
            outline.add(&Shape::Point(place), &Frame::WORLD);
            entities.push(row, outline.geometry(), cells)?;
        }
        Ok(points)
    }
}

/// A text's place in the world, and its row.
fn placed<'a>(label: &'a Label, site: Site<'a, '_>, row: Row<'a>) -> (Vector, Row<'a>) {
    let (own, [x, y, _]) = (label.traits.as_deref().unwrap_or(row.own), site.frame.vector(label.along));
    let lettering = [norm(site.frame.vector(label.up)), y.atan2(x).to_degrees()];
    // Turning there and back leaves noise in the last digits.
    let [height, angle] = lettering.map(|number| (number * 1e9).round() / 1e9);
    let layer = own.own_layer().or(site.layer).unwrap_or(row.layer);
    let lettering = Some([height, angle.rem_euclid(360.0) + 0.0]);
    (site.frame.point(label.place), Row { own, layer, text: &label.text, lettering, ..row })
}

fn overgrown() -> Error {
    Error::data("its blocks and curves come to more than the limit of 20 million points, and 100 for each of its bytes")
        .with_cure("erase the largest arrays of blocks, or split the drawing")
}

/// Counts what is not copied.
#[derive(Default)]
struct Tally {
    omitted: BTreeMap<String, u64>,
    remarks: BTreeMap<&'static str, u64>,
}

impl Tally {
    fn omit(&mut self, kind: &str) {
        let is_listed = self.omitted.len() < MAX_KINDS || self.omitted.contains_key(kind);
        *self.omitted.entry(if is_listed { kind } else { "others" }.to_owned()).or_default() += 1;
    }

    fn remark(&mut self, remark: &'static str, count: u64) {
        if count > 0 {
            *self.remarks.entry(remark).or_default() += count;
        }
    }

    fn notes(&self) -> impl Iterator<Item = String> {
        let kinds: Vec<String> = self.omitted.iter().map(|(kind, count)| format!("{count} {kind}")).collect();
        let omitted = format!("entities that a table cannot hold are left out: {}", kinds.join(", "));
        let remarks = self.remarks.iter().map(|(remark, count)| format!("{remark}: {count}"));
        (!kinds.is_empty()).then_some(omitted).into_iter().chain(remarks)
    }
}
