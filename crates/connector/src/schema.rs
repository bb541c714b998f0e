use serde::{Deserialize, Serialize};

use crate::wkb::GeometryType;

/// A table's definition. A batch of the table has these columns, in this order.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Table {
    pub name: String,
    pub columns: Vec<Column>,
    /// Indexes into `columns`. Empty if nothing identifies a row from one run to the next.
    pub key: Vec<usize>,
    /// The key is a row id that the engine added to a keyless table. A file that is written whole leaves it out.
    pub has_surrogate_key: bool,
    pub description: Option<String>,
    /// For progress bars only, and only where it costs nothing to know.
    pub estimated_rows: Option<u64>,
    /// Where the source's coordinates lie (west, south, east, north), if it says. It may be stale.
    pub extent: Option<[f64; 4]>,
    pub native: Option<Native>,
    /// Set by the engine for a scan. A source that can skip rows cheaply may leave the earlier ones out.
    pub since: Option<Since>,
    /// The number of its rows, if that may be the most that a server sends and not all that it has.
    pub possible_cap: Option<u64>,
    /// For a sync that has read an earlier version of the source.
    pub open_rows: Vec<OpenRow>,
    /// Whether the columns' types follow their values, and so may be others in the next version of the source.
    pub has_guessed_types: bool,
    /// Where types follow the values, the columns that have none, and are text for want of a type.
    pub blank_columns: Vec<String>,
    /// Likewise those that have a number with a fraction, whatever else they hold.
    pub fractional_columns: Vec<String>,
}

/// The last row of a file, where no line end shows that its last cell is whole.
#[derive(Clone, Debug, PartialEq)]
pub struct OpenRow {
    pub line: u64,
    /// Each column's name and text, in the file's order.
    pub cells: Vec<(String, String)>,
    /// Whether the file is shorter than at the last sync.
    pub has_shrunk: bool,
    /// Whether lengths suggest a cut, whatever else has changed: the row is as long as the last sync's last row up to
    /// its last cell and shorter in that, or is another and ends a shorter file.
    pub falls_short: bool,
}

/// The rows whose watermark is at least `bound`, or NULL, or not comparable with it.
#[derive(Clone, Debug, PartialEq)]
pub struct Since {
    pub column: String,
    pub bound: Bound,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Bound {
    Number(i64),
    /// A value without a zone counts as UTC.
    Time(jiff::Timestamp),
}

impl Table {
    /// The index of a column: by its exact name, or else by one that differs only in letter case.
    pub fn column_index(&self, name: &str) -> Option<usize> {
        let names = || self.columns.iter().map(|column| &column.name);
        names().position(|own| own == name).or_else(|| names().position(|own| own.eq_ignore_ascii_case(name)))
    }

    pub fn key_names(&self) -> impl Iterator<Item = &str> {
        self.key.iter().map(|&index| self.columns[index].name.as_str())
    }

    pub fn geometry_columns(&self) -> impl Iterator<Item = (usize, &GeometryColumn)> {
        self.columns.iter().enumerate().filter_map(|(index, column)| match &column.kind {
            ColumnType::Geometry(geometry) => Some((index, geometry)),
            _ => None,
        })
    }

    /// The same table with only its key columns.
    pub fn keys_only(&self) -> Table {
        let columns = self.key.iter().map(|&index| self.columns[index].clone()).collect();
        Table { name: self.name.clone(), columns, key: (0..self.key.len()).collect(), ..Table::default() }
    }

    /// `wanted`, or the first of `wanted_1`, `wanted_2`... that no column has.
    pub fn unused_name(&self, wanted: &str) -> String {
        let mut name = wanted.to_owned();
        let mut suffix = 0;
        while self.column_index(&name).is_some() {
            suffix += 1;
            name = format!("{wanted}_{suffix}");
        }
        name
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Column {
    pub name: String,
    pub kind: ColumnType,
    pub nullable: bool,
    /// The type as the source declares it, for a target of the [`Native::family`] of its table.
    pub declared: Option<String>,
    /// A number that the format gives each row, such as a fid. It is copied only when it is the key.
    pub is_row_id: bool,
}

impl Column {
    pub fn new(name: impl Into<String>, kind: ColumnType) -> Self {
        Column { name: name.into(), kind, nullable: true, declared: None, is_row_id: false }
    }

    pub fn row_id(name: impl Into<String>) -> Self {
        Column { nullable: false, is_row_id: true, ..Column::new(name, ColumnType::Int64) }
    }
}

/// What a column means. Targets store it with their state, so variants are only ever added.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ColumnType {
    Boolean,
    Int16,
    Int32,
    Int64,
    Float32,
    Float64,
    /// As text. Without a precision, it is unbounded.
    Decimal {
        precision: Option<u32>,
        scale: Option<i32>,
    },
    Text {
        max_chars: Option<u32>,
    },
    Binary,
    /// As ISO 8601 text, or in whatever spelling a lax store holds. So are `Time` and `Timestamp`.
    Date,
    Time,
    Timestamp {
        zoned: bool,
    },
    Uuid,
    Json,
    Geometry(GeometryColumn),
    /// Each cell has its own type.
    Any,
    /// A type of the source's own, as its text form.
    Other,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct GeometryColumn {
    pub geometry_type: GeometryType,
    pub z: Presence,
    pub m: Presence,
    /// Not stored with the type: the fingerprint covers it, and it may be secret.
    #[serde(skip)]
    pub crs: Option<Crs>,
}

/// Whether a column's geometries have a Z, or an M.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Presence {
    Never,
    Always,
    Sometimes,
}

/// A coordinate reference system as a store declares it. Coordinates are east, north whatever it says of its axes.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Crs {
    pub name: String,
    /// Such as `("EPSG", 4547)`.
    pub authority: Option<(String, i32)>,
    pub wkt1: Option<String>,
    pub wkt2: Option<String>,
    pub projjson: Option<String>,
}

impl Crs {
    /// As far as its WKT tells.
    pub fn is_in_degrees(&self) -> bool {
        self.wkt1.as_ref().or(self.wkt2.as_ref()).is_some_and(|wkt| wkt.contains("GEOGC") && !wkt.contains("PROJC"))
    }
}

/// What only a target of the source's own family can recreate. The engine does not look inside.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Native {
    /// Such as `sqlite`.
    pub family: &'static str,
    /// Constraints, defaults, indexes, aliases, relations.
    pub definition: serde_json::Value,
    /// Free-form documents, which may hold source coordinates. Null when parameters are secret.
    pub metadata: serde_json::Value,
}
