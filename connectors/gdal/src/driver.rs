//! What has to be known about GDAL's drivers that they do not tell.

use std::ffi::CStr;

/// Options that keep drivers exact and read-only. The `@` lets a driver pass over those that are not its own.
pub const OPEN_OPTIONS: [&CStr; 5] = [
    // Shapefile text is decoded here, because GDAL drops the bytes that it cannot convert.
    c"@ENCODING=",
    // Otherwise a Shapefile loses every M if its first shape has none.
    c"@ADJUST_GEOM_TYPE=ALL_SHAPES",
    // Otherwise JSON strings that look like times are respelled and cut to milliseconds.
    c"@DATE_AS_STRING=YES",
    c"@WRITE_GFS=NO",
    c"@DOWNLOAD_SCHEMA=NO",
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Driver {
    Shapefile,
    GeoJson,
    FlatGeobuf,
    FileGeodatabase,
    Csv,
    Gml,
    /// GeoPackage and SpatiaLite, under an extension that the native connector does not know.
    Sqlite,
    Other,
}

impl Driver {
    pub fn named(name: &str) -> Driver {
        match name {
            "ESRI Shapefile" => Driver::Shapefile,
            "GeoJSON" | "GeoJSONSeq" => Driver::GeoJson,
            "FlatGeobuf" => Driver::FlatGeobuf,
            "OpenFileGDB" | "FileGDB" => Driver::FileGeodatabase,
            "CSV" => Driver::Csv,
            "GML" => Driver::Gml,
            "GPKG" | "SQLite" => Driver::Sqlite,
            _ => Driver::Other,
        }
    }

    /// Elsewhere a repack or an export renumbers the features.
    pub fn has_stable_ids(self) -> bool {
        self == Driver::Sqlite
    }

    /// Whether a file holds one table, which is then named after the file.
    pub fn holds_one_table(self) -> bool {
        matches!(self, Driver::GeoJson | Driver::FlatGeobuf)
    }

    /// Whether text arrives as the file's bytes, even if the driver promises UTF-8.
    pub fn passes_text_through(self) -> bool {
        matches!(self, Driver::Shapefile | Driver::GeoJson | Driver::Csv)
    }
}
