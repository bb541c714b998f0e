//! The XML scanner and all that rewrites a part with it, for `crates/fuzz`.

use crate::edits::{Content, Edits};
use crate::package::{clear_unused, demand_calculation};
use crate::sheet::{Patch, SharedTexts};

/// Takes the text for a sheet, for the shared texts and for the workbook's own part. Returns whether it was accepted.
pub fn part(xml: &str) -> bool {
    let rewrites = |is_secret| {
        let cells = || [(1, Content::Number(0.5)), (2, Content::Text("<甲>".to_owned())), (27, Content::Blank)].into();
        let (edits, mut texts) = (Edits::from([(1, cells()), (3, cells())]), SharedTexts::default());
        let patched = Patch { edits, texts: &mut texts, clears_results: is_secret }.apply(xml, drop);
        patched.is_ok() & clear_unused(xml, &texts, is_secret).is_ok()
    };
    rewrites(false) & rewrites(true) & demand_calculation(xml).is_ok()
}
