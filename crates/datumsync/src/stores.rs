//! From an address to its connector. This is the only place that knows them all.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use datumsync_cadastre::{BoundaryText, Cass};
use datumsync_connector::{At, Error, Result, Source, Target};
use datumsync_engine::{CaptureMethod, Mode};
use datumsync_files::{
    Destination, FeedTarget, FileSource, FileTarget, Format, FormatInfo, HttpSource, Options, extension_in, is_pattern,
};
use datumsync_gdal::GdalSource;
use datumsync_geopackage::{Flavour, SqliteSource, SqliteTarget, needs_gdal};

use datumsync_postgres::{Connection, Deploy, PostgresSource, PostgresTarget, Recording};

use datumsync_shapefile::{Packing, Reading, Shapefile};
use datumsync_workbook::{KeptWorkbook, Sheets};

use crate::folder::{Gathered, is_folder};
use crate::job::Purpose;
use crate::{Address, Password, Pipeline, SourceSettings};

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

fn as_shapefile(format: &dyn Format, reading: Reading) -> Option<&'static Shapefile> {
    SHAPEFILES.as_flattened().iter().find(|own| own.reading == reading && own.info().name == format.info().name)
}

fn file_formats() -> impl Iterator<Item = &'static dyn Format> {
    let shapefiles = SHAPEFILES[0].iter().map(|format| format as &dyn Format);
    let others = [datumsync_files::formats(), &[&BoundaryText, &Cass], datumsync_gdal::formats()];
    shapefiles.chain(others.into_iter().flatten().copied())
}

/// The formats that this build knows by name. GDAL reads any other vector format that it knows.
pub fn formats() -> Vec<FormatInfo> {
    SQLITE_FORMATS.iter().map(|(_, info)| *info).chain(file_formats().map(Format::info)).collect()
}

#[derive(Clone, Copy)]
enum Kind {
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

    fn of(address: &Address, format: Option<&str>) -> Option<Kind> {
        match (format, address) {
            (Some(name), _) => Kind::named(name),
            (None, Address::Path(path)) => Kind::named(&path.extension()?.to_string_lossy()),
            (None, Address::Http(url)) => Kind::named(&extension_in(url)?),
            (None, Address::Postgres(_)) => None,
        }
    }
}

/// Whether a path ends as a dataset's does.
pub(crate) fn names_a_dataset(path: &Path) -> bool {
    path.extension().is_some_and(|extension| Kind::named(&extension.to_string_lossy()).is_some())
}

pub(crate) fn written_format(name: &str) -> Result<FormatInfo> {
    formats().into_iter().find(|info| info.writes && info.answers_to(name)).ok_or_else(|| unknown_format(name))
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

/// A Shapefile is read as suits what is done with it.
fn fit_reader(format: &'static dyn Format, pipeline: &Pipeline, purpose: Purpose) -> &'static dyn Format {
    let target = if let Address::Path(path) = &pipeline.target.url { target_kind(pipeline, path).ok() } else { None };
    let is_same_format = matches!(target, Some(Kind::File(target)) if as_shapefile(target, Reading::Once).is_some());
    let is_pattern = matches!(&pipeline.source.url, Address::Path(path) if is_pattern(path));
    let reading = match purpose {
        _ if is_same_format => Reading::Verbatim,
        Purpose::Convert if !is_pattern => Reading::Once,
        _ => Reading::Repeatedly,
    };
    as_shapefile(format, reading).map_or(format, |own| own)
}

/// Whether GDAL reads this file, though its format has a name here.
fn is_for_gdal(format: &dyn Format, path: &Path, encoding: Option<&str>) -> bool {
    match as_shapefile(format, Reading::Once) {
        _ if is_pattern(path) => false,
        Some(own) => datumsync_shapefile::needs_gdal(path, own.packing, encoding),
        None => datumsync_gdal::formats().iter().any(|own| own.info().name == format.info().name),
    }
}

/// Whether the target is to be the source's own workbook, with the cells that change rewritten.
fn keeps_workbook(pipeline: &Pipeline, purpose: Purpose) -> bool {
    let Pipeline { source, target, tables, transform, .. } = pipeline;
    let (Address::Path(from), Address::Path(to)) = (&source.url, &target.url) else { return false };
    let is_workbook = |kind| matches!(kind, Some(Kind::File(format)) if format.info().name == KeptWorkbook.info().name);
    let picks_sheets =
        !source.exclude.is_empty() || tables.iter().any(|rule| rule.target.is_some() || transform.is_none());
    // An .xls file is often named .xlsx.
    let mut start = [0; 2];
    purpose == Purpose::Convert
        && !picks_sheets
        && is_workbook(Kind::of(&source.url, source.format.as_deref()))
        && is_workbook(target_kind(pipeline, to).ok())
        && matches!(Destination::of(to, &KeptWorkbook), Destination::File(_))
        && File::open(from).and_then(|mut file| file.read_exact(&mut start)).is_ok_and(|()| start == *b"PK")
}

pub(crate) fn open_source(pipeline: &Pipeline) -> Result<Box<dyn Source>> {
    open_source_for(pipeline, Purpose::Sync)
}

pub(crate) fn open_source_for(pipeline: &Pipeline, purpose: Purpose) -> Result<Box<dyn Source>> {
    let settings = &pipeline.source;
    let kind = Kind::of(&settings.url, settings.format.as_deref());
    if let (Some(name), None) = (&settings.format, kind) {
        return Err(unknown_format(name).at("the source"));
    }
    let format = match kind {
        Some(Kind::File(format)) if format.info().reads => Some(fit_reader(format, pipeline, purpose)),
        _ => None,
    };
    let keeps_wkt_text = pipeline.transform.is_none() && writes_plain_text(pipeline);
    let options = Options { encoding: settings.encoding.clone(), keeps_wkt_text };
    let path = match &settings.url {
        Address::Postgres(url) => return open_postgres_source(url, pipeline),
        _ if settings.capture == CaptureMethod::Log => {
            return Err(Error::usage("a file has no log to capture").with_cure("set `capture` to trigger or diff"));
        }
        Address::Http(url) => {
            return Ok(Box::new(HttpSource::open(url, reveal(&settings.password).as_deref(), format, options)?));
        }
        Address::Path(path) if is_folder(path) => return Ok(Box::new(Gathered::open(pipeline, path, purpose)?)),
        Address::Path(path) => path,
    };
    if !(format.is_some() && is_pattern(path)) {
        path.metadata().at(format_args!("the source {}", path.display()))?;
    }
    Ok(match (kind, format) {
        (_, Some(format)) if keeps_workbook(pipeline, purpose) => {
            let pairs = pipeline.default_rule.coordinates.iter();
            let names = pairs.flat_map(|pair| [pair.east.clone(), pair.north.clone()]).collect();
            let options = Options { keeps_wkt_text: false, ..options };
            Box::new(Sheets::new(Box::new(FileSource::open(path, format, options)?), path, names))
        }
        (_, Some(format)) if !is_for_gdal(format, path, settings.encoding.as_deref()) => {
            let rules = pipeline.tables.iter().chain([&pipeline.default_rule]);
            let names = rules.flat_map(|rule| &rule.coordinates).flat_map(|pair| [&pair.east, &pair.north]).cloned();
            let source = FileSource::open(path, format, options)?.with_coordinates(names.collect());
            if let Address::Path(target) = &pipeline.target.url {
                let in_folder = target.join("table").with_extension(path.extension().unwrap_or_default());
                source.refuse_target(if names_a_dataset(target) { target } else { &in_folder })?;
            }
            Box::new(source)
        }
        (Some(Kind::Sqlite(_)), _) if !needs_gdal(path)? => Box::new(SqliteSource::open(path)?),
        _ => Box::new(GdalSource::open(path, settings.encoding.as_deref())?),
    })
}

fn open_postgres_source(url: &str, pipeline: &Pipeline) -> Result<Box<dyn Source>> {
    let SourceSettings { schema, password, deploy, capture, .. } = &pipeline.source;
    let methods: Vec<_> = pipeline.tables.iter().filter_map(|table| table.capture).chain([*capture]).collect();
    let recording = match [CaptureMethod::Trigger, CaptureMethod::Log].map(|method| methods.contains(&method)) {
        [true, true] => {
            return Err(Error::usage("it mixes capture by trigger and by log")
                .with_cure("choose one")
                .at("the pipeline"));
        }
        [_, true] => Recording::Log,
        [_, false] => Recording::Trigger,
    };
    let deploy = Deploy {
        admin_url: deploy.admin_url.clone(),
        admin_password: reveal(&deploy.admin_password),
        publisher: deploy.publisher.clone(),
        publisher_password: reveal(&deploy.publisher_password),
    };
    let connection = Connection { url: url.to_owned(), schema: schema.clone(), password: reveal(password) };
    Ok(Box::new(PostgresSource::open(&connection, recording, &deploy)?))
}

fn reveal(password: &Option<Password>) -> Option<String> {
    password.as_ref().map(|password| password.0.clone())
}

/// Whether the target's format has no geometry of its own.
fn writes_plain_text(pipeline: &Pipeline) -> bool {
    let is_plain =
        |format: &dyn Format| ["csv", "tsv", "json", "jsonl", "xlsx"].iter().any(|name| format.info().answers_to(name));
    let Address::Path(path) = &pipeline.target.url else { return false };
    matches!(target_kind(pipeline, path), Ok(Kind::File(format)) if is_plain(format))
}

/// A folder or standard output has no extension to go by. It takes a feed as JSON Lines, and a file as what it is.
fn target_kind(pipeline: &Pipeline, path: &Path) -> Result<Kind> {
    let (source, target) = (&pipeline.source, &pipeline.target);

    let named = target.format.clone().or_else(|| Some(path.extension()?.to_string_lossy().into_owned()));
    let kind = match Kind::of(&target.url, target.format.as_deref()) {
        None if target.format.is_none() && target.mode == Mode::Feed => Kind::named("jsonl"),
        None if named.is_none() => {
            Kind::of(&source.url, source.format.as_deref()).filter(|kind| matches!(kind, Kind::File(_)))
        }
        kind => kind,
    };
    kind.ok_or_else(|| match named {
        Some(name) => unknown_format(&name),
        None => Error::usage("its name does not say its format")
            .with_cure("add an extension, or set `format` (--target-format)"),
    })
}

fn unknown_format(name: &str) -> Error {
    let known: Vec<&str> = formats().iter().filter(|info| info.writes).map(|info| info.extensions[0]).collect();
    Error::usage(format!("there is no format {name:?}")).with_cure(datumsync_connector::suggest(name, &known))
}

pub(crate) fn open_target(pipeline: &Pipeline, purpose: Purpose) -> Result<Box<dyn Target>> {
    let settings = &pipeline.target;
    let path = match &settings.url {
        Address::Path(path) => path,
        Address::Http(_) => {
            return Err(
                Error::usage("a web address can only be read").with_cure("name a file or a database as the target")
            );
        }
        Address::Postgres(_) if settings.mode == Mode::Feed => return Err(feed_needs_a_folder()),
        Address::Postgres(url) => {
            let (schema, password) = (settings.schema.clone(), reveal(&settings.password));
            return Ok(Box::new(PostgresTarget::open(&Connection { url: url.clone(), schema, password })?));
        }
    };
    let place = format!("the target {}", path.display());
    let options = Options { encoding: settings.encoding.clone(), ..Options::default() };
    match (target_kind(pipeline, path).at(&place)?, settings.mode) {
        (Kind::File(format), Mode::Feed) => {
            let tells_ops = !matches!(pipeline.source.capture, CaptureMethod::Watermark | CaptureMethod::Full);
            Ok(Box::new(FeedTarget::open(path, format, options, tells_ops)?))
        }
        (Kind::Sqlite(_), Mode::Feed) => Err(feed_needs_a_folder().at(place)),
        (Kind::File(format), _) => {
            let format = if keeps_workbook(pipeline, purpose) { &KeptWorkbook } else { format };
            FileTarget::open(Destination::of(path, format), format, options, purpose == Purpose::Sync)
        }
        (Kind::Sqlite(flavour), _) => {
            refuse_missing_folder(path).at(place)?;
            Ok(Box::new(SqliteTarget::open(path, flavour)?))
        }
    }
}

fn feed_needs_a_folder() -> Error {
    Error::usage("a feed is a folder of files").with_cure("name a folder, with `format` csv, json, jsonl or parquet")
}

fn refuse_missing_folder(path: &Path) -> Result<()> {
    if path == Path::new("-") {
        return Err(Error::usage("a database cannot be written to standard output").with_cure("name a file"));
    }
    if path.parent().is_some_and(|folder| !folder.as_os_str().is_empty() && !folder.is_dir()) {
        return Err(Error::system("its folder does not exist").with_cure("create the folder"));
    }
    Ok(())
}
