//! What source and target share: how tables, types, geometries and CRSs are laid out in the file.

pub mod blob;
pub mod catalog;
pub mod definition;
pub mod functions;
pub mod layout;
pub mod read;
pub mod srs;
pub mod types;
