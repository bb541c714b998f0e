use std::path::Path;

/// The CRS that test sources declare: Beijing 1954, central meridian 114 E.
pub(crate) const SOURCE_SRID: i32 = 2435;

/// Makes an empty store. It gets a folder of the test's own and a name that is unique within the test.
pub type Factory = fn(folder: &Path, name: &str) -> Box<dyn Database>;

/// A store as its own client sees it. Methods panic where they fail.
pub trait Database: Send + Sync {
    /// The value of `url` in a pipeline file.
    fn url(&self) -> String;

    /// Creates a table. `columns` is portable SQL (BIGINT, DOUBLE PRECISION, TEXT, constraints), in which `{id}`
    /// stands for the store's usual integer primary key. With a `geometry_type`, such as `POLYGON`, the table also
    /// gets a column `geom` in that `srid`.
    fn create(&self, table: &str, columns: &str, geometry: Option<(&str, i32)>);

    /// Runs statements as one transaction.
    fn execute(&self, sql: &str);

    /// An SQL expression for this geometry.
    fn geometry(&self, wkb: &[u8], srid: i32) -> String;

    fn drop_table(&self, table: &str);

    /// These columns of all rows, with `geom` as little-endian ISO WKB. None if there is no such table.
    fn rows(&self, table: &str, columns: &[&str]) -> Option<Vec<Row>>;

    /// Checks what the store needs beyond its rows, such as indexes and counts.
    fn assert_sound(&self);
}

pub type Row = Vec<Cell>;

#[derive(Clone, Debug, PartialEq, PartialOrd)]
pub enum Cell {
    Null,
    Int(i64),
    Real(f64),
    Text(String),
    Blob(Vec<u8>),
}

/// WKB of a point.
pub fn point(east: f64, north: f64) -> Vec<u8> {
    [&[1, 1, 0, 0, 0][..], &east.to_le_bytes(), &north.to_le_bytes()].concat()
}

/// WKB of a polygon, from its south-west corner.
pub fn square(east: f64, north: f64, side: f64) -> Vec<u8> {
    let corners = [[0.0, 0.0], [side, 0.0], [side, side], [0.0, side], [0.0, 0.0]];
    let ordinates = corners.into_iter().flat_map(|[x, y]| [east + x, north + y]).flat_map(f64::to_le_bytes);
    [1, 3, 0, 0, 0, 1, 0, 0, 0, 5, 0, 0, 0].into_iter().chain(ordinates).collect()
}

/// The head and the points of a geometry made by `point` or `square`.
pub(crate) fn points_of(wkb: &[u8]) -> (&[u8], Vec<[f64; 2]>) {
    let (head, points) = wkb.split_at(wkb.len() % 16);
    let ordinates: Vec<f64> = points.as_chunks().0.iter().map(|&bytes| f64::from_le_bytes(bytes)).collect();
    (head, ordinates.as_chunks().0.to_vec())
}
