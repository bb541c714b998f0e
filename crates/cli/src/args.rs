//! The command line.

use std::path::PathBuf;

use clap::{Args, Parser, Subcommand};
use datumsync::{
    Address, Angles, Axes, CaptureMethod, Config, Coordinates, Error, FileRule, Heights, Mode, OnError, Pipeline,
    Provider, Result, TableRule, Tolerance, TransformSettings,
};
use serde::de::{DeserializeOwned, IntoDeserializer};

use crate::variables::{assignment, complete};

const EXIT_CODES: &str = "\
Exit codes:
  0  Done.
  1  Failed. The target is as the last committed window left it.
  2  The command line or the pipeline file is wrong.
  3  The parameters were refused or are unusable. Nothing was written.
  4  Done, but rejected rows remain, files were not converted, or `verify` found differences.";

/// Keeps a coordinate-transformed copy of data in step with its source.
#[derive(Parser)]
#[command(name = "datumsync", version, after_help = EXIT_CODES)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
    /// Print the result as one JSON value
    #[arg(long, global = true)]
    pub json: bool,
    /// Print progress as JSON lines, for the server that started this run
    #[arg(long, global = true, hide = true)]
    pub events: bool,
}

#[derive(Subcommand)]
pub enum Command {
    /// Build a small town on a local grid, sync it, edit it, sync again and verify
    Demo {
        #[arg(default_value = "datumsync-demo")]
        dir: PathBuf,
        /// Keep editing the town, and open the web console on it
        #[arg(long)]
        serve: bool,
        /// Where that console listens [default: 127.0.0.1:8080]
        #[arg(long, value_name = "ADDRESS:PORT", requires = "serve")]
        listen: Option<String>,
    },
    /// Make one full copy, transformed, and keep no state
    Convert {
        /// Replace tables that the target already has
        #[arg(long)]
        overwrite: bool,
        /// In a folder, leave alone the files that the target already has
        #[arg(long, conflicts_with = "overwrite")]
        skip_existing: bool,
        /// Read and transform everything, and write nothing
        #[arg(long)]
        dry_run: bool,
        /// Skip faulty rows, and list them in this file as JSON Lines
        #[arg(long, value_name = "FILE")]
        rejects: Option<PathBuf>,
        // Last, or the flags above would be listed under its last heading.
        #[command(flatten)]
        job: JobFlags,
    },
    /// Fit a model to control points, and show its accuracy
    Fit(crate::fit::FitFlags),
    /// Transform points given as arguments or on standard input
    Transform(crate::points::PointFlags),
    /// Look at the source and print a pipeline file
    Init(InitFlags),
    /// Go through a sync and write nothing
    Check(PipelineFile),
    /// Install capture in the source and subscribe
    Deploy {
        #[command(flatten)]
        pipeline: PipelineFile,
        /// Print the SQL instead of running it
        #[arg(long)]
        print: bool,
    },
    /// Bring the target into step: first a full copy, afterwards only the changes
    Sync {
        #[command(flatten)]
        pipeline: PipelineFile,
        /// Keep going until interrupted
        #[arg(long)]
        watch: bool,
        /// Copy afresh
        #[arg(long)]
        recopy: bool,
        /// Copy only this table afresh (repeatable)
        #[arg(long, value_name = "NAME", requires = "recopy")]
        table: Vec<String>,
        /// Let this one run empty a table or lose most of it
        #[arg(long)]
        allow_mass_change: bool,
    },
    /// List the pending changes without consuming them
    Changes(PipelineFile),
    /// Show the last run, the lag, pending and rejected rows, and the source's subscribers
    Status(PipelineFile),
    /// List the rejected rows
    Rejects(PipelineFile),
    /// Compare every target row with the transformed source
    Verify {
        #[command(flatten)]
        pipeline: PipelineFile,
        /// Mend what differs
        #[arg(long)]
        repair: bool,
        /// Let the repair empty a table or delete most of it
        #[arg(long, requires = "repair")]
        allow_mass_change: bool,
    },
    /// Unsubscribe; the last one out removes everything that `deploy` made. The target stays
    Undeploy {
        #[command(flatten)]
        pipeline: PipelineFile,
        /// Print the SQL instead of running it
        #[arg(long)]
        print: bool,
        /// Drop this abandoned subscriber of the same source instead
        #[arg(long, value_name = "NAME")]
        subscriber: Option<String>,
    },
    /// Run a script of SQL statements
    Sql(crate::sql::SqlFlags),
    /// Run every pipeline in a folder on its schedule, with a web console and an API
    Serve(crate::serve::ServeFlags),
    /// Manage the server's accounts and tokens
    #[command(subcommand)]
    User(crate::serve::UserCommand),
    /// Print a sample of the target for the console's map
    #[command(hide = true)]
    Map(crate::serve::MapFlags),
    /// Print the JSON Schema of pipeline files, for an editor's completion
    Schema,
    /// List the formats that this build reads and writes
    Formats,
    /// Print the script that completes commands in a shell
    Completions { shell: clap_complete::Shell },
    /// Write the man pages into a folder
    #[command(hide = true)]
    Manual { dir: PathBuf },
    /// Seal secret parameters, issue licences, load a token
    #[command(subcommand)]
    Vault(crate::vault::VaultCommand),
}

#[derive(Args)]
pub struct PipelineFile {
    /// The pipeline file
    pipeline: PathBuf,
    /// Give one of its variables another value (repeatable)
    #[arg(long, value_name = "NAME=VALUE", value_parser = assignment)]
    set: Vec<(String, String)>,
}

impl PipelineFile {
    pub fn load(&self) -> Result<Pipeline> {
        Pipeline::load_asking(&self.pipeline, &mut |declared| complete(declared, &self.set))
    }
}

#[derive(Args)]
pub struct InitFlags {
    /// How changes are found: diff, trigger, log, watermark or full [default: diff, or watermark with --watermark]
    #[arg(long, value_name = "METHOD", value_parser = choice::<CaptureMethod>)]
    capture: Option<CaptureMethod>,
    /// A column that identifies a row (repeatable) [default: the primary key]
    #[arg(long, value_name = "COLUMN")]
    key: Vec<String>,
    /// A column that grows with each change: an id or a time
    #[arg(long, value_name = "COLUMN", required_if_eq("capture", "watermark"))]
    watermark: Option<String>,
    /// What the target is: mirror (the default), upsert (never deletes) or feed (files of changes)
    #[arg(long, value_parser = choice::<Mode>)]
    mode: Option<Mode>,
    #[command(flatten)]
    job: JobFlags,
}

impl InitFlags {
    pub fn pipeline(&self) -> Result<Pipeline> {
        let mut pipeline = self.job.pipeline()?;
        let implied = if self.watermark.is_some() { CaptureMethod::Watermark } else { CaptureMethod::Diff };
        pipeline.source.capture = self.capture.unwrap_or(implied);
        pipeline.target.mode = self.mode.unwrap_or_default();
        for rule in pipeline.tables.iter_mut().chain([&mut pipeline.default_rule]) {
            rule.key = Some(self.key.clone()).filter(|key| !key.is_empty());
            rule.watermark.clone_from(&self.watermark);
        }
        Ok(pipeline)
    }
}

/// A pipeline's settings, for the commands that take no file.
#[derive(Args)]
pub struct JobFlags {
    /// What to read
    source: String,
    /// What to write
    target: String,
    /// Take only this table (repeatable)
    #[arg(long, value_name = "NAME")]
    table: Vec<String>,
    /// In a folder, copy the files that match and have nothing to transform (repeatable)
    #[arg(long, value_name = "GLOB")]
    copy: Vec<String>,
    /// Leave out the tables, or a folder's files, whose names match (repeatable)
    #[arg(long, value_name = "GLOB")]
    exclude: Vec<String>,
    /// Take only the rows for which this SQL condition holds
    #[arg(long = "where", value_name = "EXPR")]
    filter: Option<String>,
    /// Leave out this column (repeatable)
    #[arg(long, value_name = "COLUMN")]
    drop: Vec<String>,
    /// A column of eastings or longitudes, transformed in place (repeatable, each with a --north)
    #[arg(long, value_name = "COLUMN")]
    east: Vec<String>,
    /// A column of northings or latitudes. In a surveyor's table this is X
    #[arg(long, value_name = "COLUMN")]
    north: Vec<String>,
    /// Also make a point of the first --east and --north, in a new column `geom`
    #[arg(long, requires = "east")]
    point: bool,
    /// Count a row as faulty if this column is NULL or blank (repeatable)
    #[arg(long, value_name = "COLUMN")]
    required: Vec<String>,
    /// What to do with a faulty row: fail (the default), skip or warn
    #[arg(long, value_name = "ACTION", value_parser = choice::<OnError>)]
    pub on_error: Option<OnError>,
    /// The encoding of the source's text, where its format does not say
    #[arg(long, value_name = "NAME")]
    encoding: Option<String>,
    /// The line or row that holds the headings, from 1 [default: found by looking]
    #[arg(long, value_name = "NUMBER")]
    header_row: Option<u64>,
    /// The source database's schema
    #[arg(long, value_name = "NAME")]
    schema: Option<String>,
    /// The target database's schema
    #[arg(long, value_name = "NAME")]
    target_schema: Option<String>,
    /// The source's format, where its name does not say
    #[arg(long, value_name = "FORMAT")]
    format: Option<String>,
    /// The encoding of the target's text [default: the source's, or UTF-8]
    #[arg(long, value_name = "NAME")]
    target_encoding: Option<String>,
    /// The target's format, where its name does not say
    #[arg(long, value_name = "FORMAT")]
    target_format: Option<String>,
    #[command(flatten)]
    transform: TransformFlags,
    #[command(flatten)]
    raster: crate::raster::RasterFlags,
}

impl JobFlags {
    pub fn pipeline(&self) -> Result<Pipeline> {
        // Parsed here, since clap would echo a faulty address with its password.
        let address = |text: &String| Address::try_from(text.clone()).map_err(Error::usage);
        let mut pipeline = Pipeline::between(address(&self.source)?, address(&self.target)?);
        if self.east.len() != self.north.len() {
            return Err(Error::usage("--east and --north come in pairs").with_cure("give one of each for every point"));
        }
        let pairs = self.east.iter().cloned().zip(self.north.iter().cloned()).enumerate();
        let pair = |(index, (east, north))| Coordinates { east, north, point: self.point && index == 0 };
        let rule = TableRule {
            coordinates: pairs.map(pair).collect(),
            required: self.required.clone(),
            filter: self.filter.clone(),
            drop: self.drop.clone(),
            ..TableRule::default()
        };
        pipeline.tables = self.table.iter().map(|name| TableRule { name: name.clone(), ..rule.clone() }).collect();
        pipeline.default_rule = rule;
        let Config { variables, transform, files, raster } = self.transform.config()?;
        (pipeline.variables, pipeline.files) = (variables, files);
        pipeline.raster = self.raster.settings(raster)?;
        pipeline.source.header_row = self.header_row;
        let copied = |glob: &String| FileRule { glob: glob.clone(), copy: Some(true), ..FileRule::default() };
        pipeline.files.extend(self.copy.iter().map(copied));
        pipeline.source.encoding.clone_from(&self.encoding);
        pipeline.source.exclude.clone_from(&self.exclude);
        pipeline.source.schema.clone_from(&self.schema);
        pipeline.target.schema.clone_from(&self.target_schema);
        pipeline.source.format.clone_from(&self.format);
        pipeline.target.encoding.clone_from(&self.target_encoding);
        pipeline.target.format.clone_from(&self.target_format);
        pipeline.target.on_error = self.on_error.unwrap_or_default();
        pipeline.transform =
            Some(self.transform.over(transform)?).filter(|given| *given != TransformSettings::default());
        Ok(pipeline)
    }
}

#[derive(Args)]
#[command(next_help_heading = "Transformation")]
pub struct TransformFlags {
    /// The source's CRS: an EPSG code, a PROJ string, WKT or a .prj file [default: what the source declares]
    #[arg(long, value_name = "CRS")]
    from: Option<String>,
    /// The target's CRS
    #[arg(long, value_name = "CRS")]
    to: Option<String>,
    /// A parameter document or a table of control points that is not secret
    #[arg(long, value_name = "FILE")]
    parameters: Option<PathBuf>,
    /// A program that prints secret parameters. No shell runs it; double quotes group its arguments
    #[arg(long, value_name = "'PROGRAM ARG...'", conflicts_with = "parameters")]
    parameters_command: Option<String>,
    /// The model for control points: similarity, affine, polynomial, bursa-wolf, molodensky-badekas, ellipsoidal-7,
    /// ellipsoidal-7-3d or, in `fit`, auto. Without parameters: same-datum
    #[arg(long)]
    model: Option<String>,
    /// The degree of a polynomial, 2 to 5
    #[arg(long)]
    degree: Option<usize>,
    /// What control points headed X and Y hold: ne (X is north, as in surveying) or en
    #[arg(long, value_parser = choice::<Axes>)]
    axes: Option<Axes>,
    /// How angles in points are written: degrees or dd.mmss
    #[arg(long, value_parser = choice::<Angles>)]
    angles: Option<Angles>,
    /// The limit for a fit's Mp and each check point's error, or none [default: 0.05; in `fit`, none]
    #[arg(long, value_name = "METRES")]
    tolerance: Option<Tolerance>,
    /// How many control points a run may drop as blunders [default: 0]
    #[arg(long, value_name = "COUNT")]
    max_dropped: Option<usize>,
    /// What happens to Z: keep (the default, unless the vertical datums differ) or transform
    #[arg(long, value_parser = choice::<Heights>)]
    heights: Option<Heights>,
    /// Admit coordinates that lie far outside the area of their CRS
    #[arg(long)]
    no_guards: bool,
    /// The parameters map the target's CRS to the source's
    #[arg(long)]
    inverse: bool,
    /// Use this one of PROJ's operations: a code, a name or a pipeline
    #[arg(long)]
    operation: Option<String>,
    /// A folder of grid files
    #[arg(long, value_name = "DIR")]
    grids: Option<PathBuf>,
    /// Trust --from over what the source declares
    #[arg(long)]
    override_crs: bool,
    /// Read [transform], [raster] and [[files]] from this pipeline file; flags override it
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// Give one of that file's variables another value (repeatable)
    #[arg(long, value_name = "NAME=VALUE", value_parser = assignment, requires = "config")]
    set: Vec<(String, String)>,
}

impl TransformFlags {
    pub fn settings(&self) -> Result<TransformSettings> {
        self.over(self.config()?.transform)
    }

    fn config(&self) -> Result<Config> {
        let Some(path) = &self.config else { return Ok(Config::default()) };
        Config::load_asking(path, &mut |declared| complete(declared, &self.set))
    }

    fn over(&self, file: TransformSettings) -> Result<TransformSettings> {
        let command = self.parameters_command.as_deref().map(Provider::command_line).transpose()?;
        Ok(TransformSettings {
            from: self.from.clone().or(file.from),
            to: self.to.clone().or(file.to),
            parameters: self.parameters.clone().map(Provider::file).or(command).or(file.parameters),
            model: self.model.clone().or(file.model),
            inverse: self.inverse || file.inverse,
            operation: self.operation.clone().or(file.operation),
            grids: self.grids.clone().or(file.grids),
            override_crs: self.override_crs || file.override_crs,
            heights: self.heights.or(file.heights),
            guards: if self.no_guards { Some(false) } else { file.guards },
            degree: self.degree.or(file.degree),
            axes: self.axes.or(file.axes),
            angles: self.angles.or(file.angles),
            tolerance: self.tolerance.or(file.tolerance),
            max_dropped: self.max_dropped.or(file.max_dropped),
        })
    }
}

/// Reads a flag's value as the pipeline file would.
pub fn choice<T: DeserializeOwned>(text: &str) -> Result<T, serde::de::value::Error> {
    T::deserialize(text.into_deserializer())
}
