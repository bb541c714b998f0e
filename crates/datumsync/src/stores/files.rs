//! Opens files, folders and web addresses.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use datumsync_connector::{At, Error, Result, Source, Target};
use datumsync_drawing::{Drawing, Fate};
use datumsync_engine::{CaptureMethod, Mode};
use datumsync_files::{
    Destination, FeedTarget, FileSource, FileTarget, Format, HttpSource, Keeping, Opener, Options, Reader, Scratch,
    is_pattern, reader_of,
};
use datumsync_gdal::GdalSource;
use datumsync_geopackage::{SqliteSource, SqliteTarget, needs_gdal};
use datumsync_shapefile::Reading;
use datumsync_workbook::{KeptWorkbook, Sheets};

use super::formats::{Kind, as_shapefile, names_a_dataset, table_formats, target_kind, unknown_format};
use super::reveal;
use crate::folder::{Gathered, is_folder};
use crate::job::Purpose;
use crate::transform::parse_crs;
use crate::{Address, Dbms, Pipeline};

/// A Shapefile or a drawing is read as suits what is done with it.
fn fit_reader(format: &'static dyn Format, pipeline: &Pipeline, purpose: Purpose) -> &'static dyn Format {
    let target = if let Address::Path(path) = &pipeline.target.url { target_kind(pipeline, path).ok() } else { None };
    if format.info().answers_to("dxf") {
        let fate = match &pipeline.transform {
            None => Fate::Copied,
            Some(transform) if transform.parameters.iter().any(|provider| provider.is_secret()) => {
                Fate::TransformedInSecret
            }
            Some(_) => Fate::Transformed,
        };
        return Drawing::of(fate, keeps_arcs(pipeline, target));
    }
    let is_same_format = matches!(target, Some(Kind::File(target)) if as_shapefile(target, Reading::Once).is_some());
    let is_pattern = matches!(&pipeline.source.url, Address::Path(path) if is_pattern(path));
    let reading = match purpose {
        _ if is_same_format => Reading::Verbatim,
        Purpose::Convert if !is_pattern => Reading::Once,
        _ => Reading::Repeatedly,
    };
    as_shapefile(format, reading).map_or(format, |own| own)
}

/// Whether a circular arc can stay one on its way to the target. In degrees, a circle is an ellipse.
fn keeps_arcs(pipeline: &Pipeline, file: Option<Kind>) -> bool {
    const CURVED: [&str; 9] = ["fgb", "gdb", "gml", "dxf", "csv", "tsv", "json", "jsonl", "xlsx"];
    let holds_curves = match (&pipeline.target.url, file) {
        (Address::Database(dbms, _), _) => *dbms != Dbms::Mysql,
        (_, Some(Kind::File(format))) => CURVED.iter().any(|name| format.info().answers_to(name)),
        _ => true,
    };
    let to = pipeline.transform.as_ref().and_then(|transform| transform.to.as_deref());
    holds_curves && !to.is_some_and(|to| parse_crs(to).is_ok_and(|crs| crs.is_geographic()))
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
        && !pipeline.has_row_steps()
        && is_workbook(Kind::of(&source.url, source.format.as_deref()))
        && is_workbook(target_kind(pipeline, to).ok())
        && matches!(Destination::of(to, &KeptWorkbook), Destination::File(_))
        && File::open(from).and_then(|mut file| file.read_exact(&mut start)).is_ok_and(|()| start == *b"PK")
}

pub(super) fn open_source(pipeline: &Pipeline, purpose: Purpose) -> Result<Box<dyn Source>> {
    let settings = &pipeline.source;
    let kind = Kind::of(&settings.url, settings.format.as_deref());
    if let (Some(name), None) = (&settings.format, kind) {
        return Err(unknown_format(name).at("the source"));
    }
    if !matches!((&settings.url, kind), (Address::Path(_), Some(Kind::Sqlite(_)))) {
        Scratch::sweep();
    }
    let format = match kind {
        Some(Kind::File(format)) if format.info().reads => Some(fit_reader(format, pipeline, purpose)),
        _ => None,
    };
    let keeps_wkt_text = pipeline.transform.is_none() && !pipeline.has_row_steps() && writes_plain_text(pipeline);
    let options = Options {
        keeps_wkt_text,
        header_row: settings.header_row,
        ..Options::with_encoding(settings.encoding.as_deref())
    };
    let path = match &settings.url {
        Address::Database(..) => return Err(Error::system("a database is not a file")),
        _ if settings.capture == CaptureMethod::Log => {
            return Err(Error::usage("a file has no log to capture").with_cure("set `capture` to trigger or diff"));
        }
        Address::Http(url) => {
            let (password, opener) =
                (reveal(&settings.password), Box::new(Downloads { pipeline: pipeline.clone(), purpose }));
            return Ok(Box::new(HttpSource::open(
                url,
                password.as_deref(),
                settings.format.as_deref(),
                options,
                opener,
            )?));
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
            Box::new(Sheets::new(Box::new(FileSource::open(path, format, options)?), path, names, settings.header_row))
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
        (Some(Kind::Sqlite(_)), _) if !needs_gdal(path)? => super::sqlite::open_source(path, pipeline)?,
        _ => Box::new(GdalSource::open(path, settings.encoding.as_deref())?),
    })
}

struct Downloads {
    pipeline: Pipeline,
    purpose: Purpose,
}

impl Opener for Downloads {
    fn extension_of(&self, name: &str) -> Option<&'static str> {
        table_formats().into_iter().find(|info| info.answers_to(name)).map(|info| info.extensions[0])
    }

    fn open(&self, path: &Path, options: &Options) -> Result<Box<dyn Reader>> {
        let encoding = options.encoding.as_deref();
        match Kind::of(&Address::Path(path.to_owned()), None) {
            Some(Kind::File(format)) if !is_for_gdal(format, path, encoding) => {
                fit_reader(format, &self.pipeline, self.purpose).open(path, options)
            }
            Some(Kind::Sqlite(_)) if !needs_gdal(path)? => reader_of(Box::new(SqliteSource::open(path)?)),
            _ => GdalSource::FORMAT.open(path, options),
        }
    }
}

/// Whether the target's format has no geometry of its own.
fn writes_plain_text(pipeline: &Pipeline) -> bool {
    let is_plain =
        |format: &dyn Format| ["csv", "tsv", "json", "jsonl", "xlsx"].iter().any(|name| format.info().answers_to(name));
    let Address::Path(path) = &pipeline.target.url else { return false };
    matches!(target_kind(pipeline, path), Ok(Kind::File(format)) if is_plain(format))
}

pub(super) fn open_target(path: &Path, pipeline: &Pipeline, purpose: Purpose) -> Result<Box<dyn Target>> {
    let settings = &pipeline.target;
    let place = format!("the target {}", path.display());
    let options = Options::with_encoding(settings.encoding.as_deref());
    let kind = target_kind(pipeline, path).at(&place)?;
    if matches!(kind, Kind::File(_)) {
        Scratch::sweep();
    }
    match (kind, settings.mode) {
        (Kind::File(format), Mode::Feed) => {
            let tells_ops = !matches!(pipeline.source.capture, CaptureMethod::Watermark | CaptureMethod::Full);
            Ok(Box::new(FeedTarget::open(path, format, options, tells_ops)?))
        }
        (Kind::Sqlite(_), Mode::Feed) => Err(feed_needs_a_folder().at(place)),
        (Kind::File(format), mode) => {
            let keeping = match (purpose, mode) {
                (Purpose::Sync, Mode::Upsert) => Keeping::History,
                (Purpose::Sync, _) => Keeping::Copy,
                _ => Keeping::Nothing,
            };
            let format = if keeps_workbook(pipeline, purpose) { &KeptWorkbook } else { format };
            FileTarget::open(Destination::of(path, format), format, options, keeping)
        }
        (Kind::Sqlite(flavour), mode) => {
            refuse_missing_folder(path).at(place)?;
            let keeps_history = purpose == Purpose::Sync && mode == Mode::Upsert;
            Ok(Box::new(SqliteTarget::open(path, flavour)?.keeping_history(keeps_history)))
        }
    }
}

pub(super) fn feed_needs_a_folder() -> Error {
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
