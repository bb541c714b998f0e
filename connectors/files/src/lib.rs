//! Files as sources, targets and change feeds.
//!
//! A [`Format`] reads a dataset from start to end, or writes one. [`FileSource`], [`FileTarget`] and [`FeedTarget`]
//! make any format a connector, so formats in other crates need nothing else.

mod archive;
mod format;
mod formats;
pub mod geometry;
pub mod header;
mod output;
mod pieces;
mod rows;
mod scratch;
mod source;
mod spool;
mod stamp;
mod target;
pub mod text;
pub mod xml;

pub use archive::{Archive, Entry};
pub use format::{Format, FormatInfo, Habits, Options, Reader, Writer, table_name};
pub use formats::json::exact_number;
pub use formats::{dxf, format_named, formats};
pub use output::Output;
pub use pieces::guess_from_pieces;
pub use rows::Rows;
pub use scratch::Scratch;
pub use source::http::{HttpSource, Opener, extension_in, redacted};
pub use source::{FileSource, is_pattern, reader_of};
pub use spool::Spool;
pub use stamp::Stamp;
pub use target::{Destination, FeedTarget, FileTarget, Keeping};
