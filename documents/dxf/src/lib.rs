//! Moves a DXF drawing to another grid, and changes nothing else.
//!
//! The drawing is read twice, a `chunk` at a time. The `survey` learns where it lies and what its blocks are for. Then
//! `rewrite` has each entity's numbers `mark`ed, the `mover` works out their new values, and `edits` splices them
//! between the original bytes. Text is never decoded, so any code page passes.
//!
//! The public modules also serve `datumsync-drawing`, which reads a drawing as a table.

pub mod chunk;
mod edits;
#[doc(hidden)]
pub mod fuzz;
pub mod geometry;
pub mod layout;
mod mark;
mod mover;
pub mod record;
mod rewrite;
pub mod secrecy;
pub mod sections;
mod survey;
mod syntax;
pub mod text;
mod views;

use std::io::{self, Read, Seek, Write};

use datumsync_error::{Error, Result};
use datumsync_geodesy::PointFault;

use chunk::Reader;
pub use mark::is_grid_ordinate;
use rewrite::Rewriter;
use survey::Survey;

/// Changes eastings and northings in place, given their heights, and returns the faults in order.
pub type Transform<'a> = &'a dyn Fn(&mut [f64], &mut [f64], &[f64]) -> Result<Vec<PointFault>>;

pub struct Settings<'a> {
    pub transform: Transform<'a>,
    pub metres_per_source_unit: f64,
    pub metres_per_target_unit: f64,
    /// Whether the output must not give the transformation's parameters away.
    pub is_secret: bool,
    /// Whether an entity that cannot be moved is left out. Otherwise it is an error.
    pub skips_faults: bool,
    /// Hears of each further number of entities, and may end the work with an error.
    pub progress: &'a dyn Fn(u64) -> Result<()>,
}

impl Settings<'_> {
    /// In the drawing's units.
    fn metre(&self) -> f64 {
        self.metres_per_source_unit.recip()
    }
}

#[derive(Debug, Default)]
pub struct Outcome {
    /// In model space.
    pub entities: u64,
    /// In metres: how far a circle, a text or a block lies at worst from its true image, since it keeps its shape.
    pub shape_error: f64,
    /// The place of each entity that is left out, and why.
    pub rejects: Vec<String>,
    /// How many values of extended data, objects and comments held source coordinates, and are now zero.
    pub blanked: u64,
    /// How many texts and ordinate dimensions state source coordinates, where that is no secret.
    pub stale_labels: u64,
    /// The paths of the drawings and images that it shows, in UTF-8 or in its code page.
    pub links: Vec<Vec<u8>>,
    /// Whether it had a GEODATA object, which is left out.
    pub had_geographic_location: bool,
}

pub fn rewrite(mut input: impl Read + Seek, mut output: impl Write, settings: &Settings) -> Result<Outcome> {
    let survey = Survey::take(&mut input, settings.metre(), |_| (settings.progress)(0).map(|()| true))?;
    input.rewind()?;
    let (mut reader, mut rewriter, mut bytes) = (Reader::new(input), Rewriter::new(settings, &survey), Vec::new());
    while let Some(chunk) = reader.next_chunk()? {
        bytes.clear();
        let entities = rewriter.chunk(chunk, &mut bytes)?;
        output.write_all(&bytes)?;
        (settings.progress)(entities)?;
    }
    // What follows the end may be the remains of an earlier version.
    if !settings.is_secret {
        io::copy(&mut reader.rest(), &mut output)?;
    }
    Ok(rewriter.finish())
}

/// Fails unless the drawing is whole.
pub fn check(input: impl Read) -> Result<()> {
    Survey::take(input, 1.0, |_| Ok(true)).map(drop)
}

/// A point at which something is drawn, from the first entities of model space.
pub fn locate(input: impl Read) -> Result<Option<[f64; 2]>> {
    let survey = Survey::take(input, 1.0, |survey| Ok(survey.sample.is_none()))?;
    Ok(survey.sample.map(|[east, north, _]| [east, north]))
}

pub fn dwg_refusal() -> Error {
    Error::data("it is a DWG drawing, which no open library rewrites without loss").with_cure(
        "save it as DXF in your CAD program (SAVEAS or DXFOUT, with 16 decimals), or turn a whole folder into DXF with \
         the free ODA File Converter",
    )
}
