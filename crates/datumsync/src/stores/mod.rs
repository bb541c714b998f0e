//! From an address to its connector. This is the only place that knows them all.

mod files;
mod formats;
mod mysql;
mod oracle;
mod postgres;
mod sqlite;

use datumsync_connector::{Error, Result, Source, SqlClient, Target};
use datumsync_engine::{CaptureMethod, Mode};
use datumsync_sql::Connection;

pub use formats::formats;
pub(crate) use formats::{names_a_dataset, recognise, target_geometries, written_format};

use self::formats::Kind;
use crate::job::Purpose;
use crate::{Address, Dbms, Password, Pipeline};

fn connection(url: &str, password: &Option<Password>, schema: &Option<String>) -> Connection {
    Connection { url: url.to_owned(), schema: schema.clone(), password: reveal(password) }
}

fn reveal(password: &Option<Password>) -> Option<String> {
    password.as_ref().map(|password| password.0.clone())
}

/// The address without its password.
pub(crate) fn redact(dbms: Dbms, url: &str) -> String {
    match dbms {
        Dbms::Postgres => postgres::redact(url),
        Dbms::Mysql => mysql::redact(url),
        Dbms::Oracle => oracle::redact(url),
    }
}

pub(crate) fn open_source(pipeline: &Pipeline) -> Result<Box<dyn Source>> {
    open_source_for(pipeline, Purpose::Sync)
}

pub(crate) fn open_source_for(pipeline: &Pipeline, purpose: Purpose) -> Result<Box<dyn Source>> {
    let settings = &pipeline.source;
    let Address::Database(dbms, url) = &settings.url else {
        return refuse_queries_of_files(pipeline).and_then(|()| files::open_source(pipeline, purpose));
    };
    let login = connection(url, &settings.password, &settings.schema);
    match dbms {
        Dbms::Postgres => postgres::open_source(login, pipeline),
        Dbms::Mysql => mysql::open_source(login, pipeline),
        Dbms::Oracle => oracle::open_source(login, pipeline),
    }
}

fn refuse_queries_of_files(pipeline: &Pipeline) -> Result<()> {
    let Some(rule) = pipeline.tables.iter().find(|rule| rule.query.is_some()) else { return Ok(()) };
    let source = &pipeline.source;
    if let (Address::Path(path), Some(Kind::Sqlite(_))) = (&source.url, Kind::of(&source.url, source.format.as_deref()))
        && !(path.is_file() && datumsync_geopackage::needs_gdal(path)?)
    {
        return Ok(());
    }
    Err(Error::usage("it has a `query`, but the source runs no SQL")
        .with_cure("use `where` and `columns`, which work on any source")
        .at(format_args!("table {:?}", rule.name)))
}

/// The source as `deploy` and `undeploy` need it. In Oracle, the user that syncs may not exist yet.
pub(crate) fn open_for_deploy(pipeline: &Pipeline) -> Result<Box<dyn Source>> {
    oracle_login(pipeline).map_or_else(|| open_source(pipeline), |login| oracle::open_for_deploy(login, pipeline))
}

/// What `deploy` would run, if the pipeline says enough to write it without a connection.
pub(crate) fn offline_deploy_script(pipeline: &Pipeline) -> Result<Option<String>> {
    oracle_login(pipeline).map_or(Ok(None), |login| oracle::offline_deploy_script(login, pipeline))
}

fn oracle_login(pipeline: &Pipeline) -> Option<Connection> {
    let settings = &pipeline.source;
    let Address::Database(Dbms::Oracle, url) = &settings.url else { return None };
    Some(connection(url, &settings.password, &settings.schema))
}

/// Whether the source is read by its log. Otherwise whatever it records, it records by trigger.
fn reads_log(pipeline: &Pipeline) -> Result<bool> {
    let methods: Vec<_> = pipeline.tables.iter().filter_map(|table| table.capture).collect();
    let uses = |method| pipeline.source.capture == method || methods.contains(&method);
    if uses(CaptureMethod::Trigger) && uses(CaptureMethod::Log) {
        return Err(Error::usage("it mixes capture by trigger and by log").with_cure("choose one").at("the pipeline"));
    }
    Ok(uses(CaptureMethod::Log))
}

pub(crate) fn open_target(pipeline: &Pipeline, purpose: Purpose) -> Result<Box<dyn Target>> {
    let settings = &pipeline.target;
    match &settings.url {
        Address::Path(path) => files::open_target(path, pipeline, purpose),
        Address::Http(_) => {
            Err(Error::usage("a web address can only be read").with_cure("name a file or a database as the target"))
        }
        Address::Database(..) if settings.mode == Mode::Feed => Err(files::feed_needs_a_folder()),
        Address::Database(dbms, url) => {
            let login = connection(url, &settings.password, &settings.schema);
            match dbms {
                Dbms::Postgres => postgres::open_target(login),
                Dbms::Mysql => mysql::open_target(login),
                Dbms::Oracle => oracle::open_target(login),
            }
        }
    }
}

/// A connection for the user's own SQL.
pub(crate) fn open_client(
    address: &Address,
    password: &Option<Password>,
    schema: &Option<String>,
) -> Result<Box<dyn SqlClient>> {
    match address {
        Address::Path(path) => sqlite::open_client(path),
        Address::Http(_) => Err(Error::usage("a web address runs no SQL").with_cure("name a database")),
        Address::Database(dbms, url) => {
            let login = connection(url, password, schema);
            match dbms {
                Dbms::Postgres => postgres::open_client(login),
                Dbms::Mysql => mysql::open_client(login),
                Dbms::Oracle => oracle::open_client(login),
            }
        }
    }
}
