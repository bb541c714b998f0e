mod databases;
mod drawings;
mod files;
mod geodatabases;
mod geometry;
mod languages;
mod parameters;
mod pipelines;
mod rasters;
mod state;
mod workbooks;

use crate::Target;

const fn target(name: &'static str, run: fn(&[u8]) -> bool, seeds: fn() -> Vec<Vec<u8>>) -> Target {
    Target { name, run, seeds }
}

pub const TARGETS: &[Target] = &[
    target("wkb", geometry::wkb, geometry::wkb_seeds),
    target("wkt", geometry::wkt, geometry::wkt_seeds),
    target("geopackage-blob", datumsync_geopackage::fuzz::blob, geometry::blob_seeds),
    target("sdo", datumsync_oracle::fuzz::sdo, geometry::sdo_seeds),
    target("csv", files::csv, files::csv_seeds),
    target("json", files::json, files::json_seeds),
    target("shapefile", files::shapefile, files::shapefile_seeds),
    target("geodatabase", geodatabases::geodatabase, geodatabases::geodatabase_seeds),
    target("flatgeobuf", files::flatgeobuf, files::flatgeobuf_seeds),
    target("gml", files::gml, files::gml_seeds),
    target("kml", files::kml, files::kml_seeds),
    target("workbook", workbooks::part, workbooks::part_seeds),
    target("boundary-text", files::boundary_text, files::boundary_text_seeds),
    target("cass", files::cass, files::cass_seeds),
    target("dxf", drawings::dxf, drawings::dxf_seeds),
    target("tiff", rasters::tiff, rasters::tiff_seeds),
    target("images", rasters::images, rasters::image_seeds),
    target("sql-script", languages::script, languages::script_seeds),
    target("sqlite-schema", languages::sqlite_schema, languages::sqlite_schema_seeds),
    target("expression", languages::expression, languages::expression_seeds),
    target("cells", databases::cells, databases::cell_seeds),
    target("pgoutput", databases::pgoutput, databases::pgoutput_seeds),
    target("mysql-rows", databases::mysql_rows, databases::mysql_row_seeds),
    target("binlog", databases::binlog, databases::binlog_seeds),
    target("logminer", databases::logminer, databases::logminer_seeds),
    target("control-points", parameters::control_points, parameters::control_point_seeds),
    target("parameters", parameters::document, parameters::document_seeds),
    target("pipeline", pipelines::pipeline, pipelines::pipeline_seeds),
    target("licence", state::licence, state::licence_seeds),
    target("vault", state::vault, state::vault_seeds),
    target("ledger", state::ledger, state::ledger_seeds),
];
