//! The files that make a Shapefile.

use std::path::{Path, PathBuf};

use crate::Packing;

pub const READ: [&str; 5] = ["shp", "shx", "dbf", "prj", "cpg"];

/// Indexes and metadata. They describe the old coordinates, so they go when the dataset is replaced.
pub const DERIVED: [&str; 12] =
    ["sbn", "sbx", "qix", "fbn", "fbx", "ain", "aih", "ixs", "mxs", "qpj", "qmd", "shp.xml"];

fn spellings(path: &Path, extension: &str) -> [PathBuf; 3] {
    let capitalised = extension[..1].to_ascii_uppercase() + &extension[1..];
    [extension, &extension.to_ascii_uppercase(), &capitalised].map(|spelling| path.with_extension(spelling))
}

pub fn all(path: &Path, packing: Packing) -> Vec<PathBuf> {
    let extensions = match packing {
        Packing::Loose => [&READ[1..], &DERIVED[..]].concat(),
        Packing::TableOnly => vec!["cpg"],
        Packing::Zipped => Vec::new(),
    };
    extensions.iter().flat_map(|extension| spellings(path, extension)).chain([path.to_owned()]).collect()
}

/// The member with this extension, in whichever letter case it has. The dataset's own comes first.
pub fn find(path: &Path, extension: &str) -> Option<PathBuf> {
    [name(path, extension)].into_iter().chain(spellings(path, extension)).find(|member| member.is_file())
}

/// A new member's path, in the letter case of the dataset's own extension.
pub fn name(path: &Path, extension: &str) -> PathBuf {
    let is_upper = path.extension().is_some_and(|own| own.as_encoded_bytes().iter().all(u8::is_ascii_uppercase));
    path.with_extension(if is_upper { extension.to_ascii_uppercase() } else { extension.to_owned() })
}
