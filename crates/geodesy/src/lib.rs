//! Coordinate reference systems and transformations.
