//! Which format a file has.

use std::path::{Path, PathBuf};

use datumsync_cadastre::{BoundaryText, Cass};
use datumsync_connector::{Error, Result};
use datumsync_drawing::{Drawing, Fate};
use datumsync_engine::{Geometries, Mode};
use datumsync_files::{Format, FormatInfo, extension_in};
use datumsync_flatgeobuf::FlatGeobuf;
use datumsync_geopackage::Flavour;
use datumsync_gml::Gml;
use datumsync_kml::Kml;
use datumsync_shapefile::{Packing, Reading, Shapefile};

use crate::documents::Document;
use crate::{Address, Pipeline};

const fn database(name: &'static str, title: &'static str, extensions: &'static [&'static str]) -> FormatInfo {
    FormatInfo { name, title, extensions, reads: true, writes: true, holds_many_tables: true }
}

const SQLITE_FORMATS: [(Flavour, FormatInfo); 2] = [
    (Flavour::GeoPackage, database("geopackage", "GeoPackage", &["gpkg"])),
    (Flavour::Sqlite, database("sqlite", "SQLite", &["sqlite", "sqlite3", "db", "db3"])),
];

const fn shapefiles(reading: Reading) -> [Shapefile; 3] {
    [
        Shapefile { packing: Packing::Loose, reading },
        Shapefile { packing: Packing::Zipped, reading },
        Shapefile { packing: Packing::TableOnly, reading },
    ]
}

static SHAPEFILES: [[Shapefile; 3]; 3] =
    [shapefiles(Reading::Repeatedly), shapefiles(Reading::Once), shapefiles(Reading::Verbatim)];

pub(super) fn as_shapefile(format: &dyn Format, reading: Reading) -> Option<&'static Shapefile> {
    SHAPEFILES.as_flattened().iter().find(|own| own.reading == reading && own.info().name == format.info().name)
}

const DRAWING: &Drawing = Drawing::of(Fate::Transformed, true);

fn file_formats() -> impl Iterator<Item = &'static dyn Format> {
    let shapefiles = SHAPEFILES[0].iter().map(|format| format as &dyn Format);
    let others = [
        datumsync_files::formats(),
        &[&FlatGeobuf, &Gml, DRAWING, &Kml, &BoundaryText, &Cass],
        datumsync_gdal::formats(),
    ];
    shapefiles.chain(others.into_iter().flatten().copied())
}

/// The formats that this build knows by name. GDAL reads any other vector format that it knows.
pub fn formats() -> Vec<FormatInfo> {
    let tables = table_formats();
    let documents = Document::all().map(|document| document.format);
    tables.iter().copied().chain(documents.filter(|new| tables.iter().all(|known| known.name != new.name))).collect()
}

pub(super) fn table_formats() -> Vec<FormatInfo> {
    SQLITE_FORMATS.iter().map(|(_, info)| *info).chain(file_formats().map(Format::info)).collect()
}

#[derive(Clone, Copy)]
pub(super) enum Kind {
    Sqlite(Flavour),
    File(&'static dyn Format),
}

impl Kind {
    /// By a format's name or one of its extensions.
    fn named(name: &str) -> Option<Kind> {
        let sqlite =
            SQLITE_FORMATS.iter().find(|(_, info)| info.answers_to(name)).map(|(flavour, _)| Kind::Sqlite(*flavour));
        sqlite.or_else(|| file_formats().find(|format| format.info().answers_to(name)).map(Kind::File))
    }

    pub(super) fn of(address: &Address, format: Option<&str>) -> Option<Kind> {
        match (format, address) {
            (Some(name), _) => Kind::named(name),
            (None, Address::Path(path)) => Kind::named(&path.extension()?.to_string_lossy()),
            (None, Address::Http(url)) => Kind::named(&extension_in(url)?),
            (None, Address::Database(..)) => None,
        }
    }
}

/// Whether a path ends as a dataset's does.
pub(crate) fn names_a_dataset(path: &Path) -> bool {
    path.extension().is_some_and(|extension| Kind::named(&extension.to_string_lossy()).is_some())
}

pub(crate) fn written_format(name: &str) -> Result<FormatInfo> {
    table_formats().into_iter().find(|info| info.writes && info.answers_to(name)).ok_or_else(|| unknown_format(name))
}

/// The format and the files of what is found in a folder, where an extension such as .txt proves nothing.
pub(crate) fn recognise(
    path: &Path,
    format: Option<&str>,
    encoding: Option<&str>,
) -> Option<(FormatInfo, Vec<PathBuf>)> {
    let extension = path.extension().unwrap_or_default().to_string_lossy().to_lowercase();
    let is_as_named = match &*extension {
        _ if format.is_some() => true,
        "txt" => BoundaryText::recognises(path, encoding),
        "dat" => Cass::recognises(path, encoding),
        "zip" => !datumsync_shapefile::needs_gdal(path, Packing::Zipped, encoding),
        _ => true,
    };
    match Kind::named(format.unwrap_or(&extension)).filter(|_| is_as_named)? {
        Kind::Sqlite(flavour) => {
            let own = path.extension().unwrap_or_default().to_string_lossy();
            let logs = ["wal", "shm", "journal"].map(|log| path.with_extension(format!("{own}-{log}")));
            Some((SQLITE_FORMATS.iter().find(|(own, _)| *own == flavour)?.1, logs.into()))
        }
        Kind::File(format) => Some((format.info(), format.parts(path))),
    }
}

/// A folder or standard output has no extension to go by. It takes a feed as JSON Lines, and a file as what it is.
pub(super) fn target_kind(pipeline: &Pipeline, path: &Path) -> Result<Kind> {
    let (source, target) = (&pipeline.source, &pipeline.target);

    let named = target.format.clone().or_else(|| Some(path.extension()?.to_string_lossy().into_owned()));
    let kind = match Kind::of(&target.url, target.format.as_deref()) {
        None if target.format.is_none() && target.mode == Mode::Feed => Kind::named("jsonl"),
        None if named.is_none() => match Kind::of(&source.url, source.format.as_deref()) {
            Some(Kind::File(format)) if format.info().answers_to("xls") => {
                Kind::named(if path == Path::new("-") { "csv" } else { "xlsx" })
            }
            kind => kind.filter(|kind| matches!(kind, Kind::File(_))),
        },
        kind => kind,
    };
    kind.ok_or_else(|| match named {
        Some(name) => unknown_format(&name),
        None => Error::usage("its name does not say its format")
            .with_cure("add an extension, or set `format` (--target-format)"),
    })
}

pub(crate) fn target_geometries(pipeline: &Pipeline) -> Geometries {
    let Address::Path(path) = &pipeline.target.url else { return Geometries::Optional };
    let is_one_of = |format: &dyn Format, names: &[&str]| names.iter().any(|name| format.info().answers_to(name));
    match target_kind(pipeline, path) {
        Ok(Kind::File(format)) if is_one_of(format, &["csv", "tsv", "json", "jsonl", "xlsx", "dbf"]) => {
            Geometries::Foreign
        }
        Ok(Kind::File(format)) if is_one_of(format, &["shp", "zip", "geojson", "fgb", "dat", "dxf"]) => {
            Geometries::Essential
        }
        _ => Geometries::Optional,
    }
}

pub(super) fn unknown_format(name: &str) -> Error {
    let known: Vec<&str> = table_formats().iter().filter(|info| info.writes).map(|info| info.extensions[0]).collect();
    Error::usage(format!("there is no format {name:?}")).with_cure(datumsync_connector::suggest(name, &known))
}
