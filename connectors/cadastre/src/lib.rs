//! The text files of Chinese land surveys: boundary-point exchange text (界址点坐标) and CASS points.
//!
//! A copy to the same format keeps the encoding, the line ends, the decimals and every field but the coordinates.

mod boundary;
mod cass;
mod columns;
mod lines;

pub use boundary::BoundaryText;
pub use cass::Cass;
