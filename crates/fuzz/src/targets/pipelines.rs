use datumsync::{Pipeline, definition, outline};

use crate::{texts, with_file};

/// In each of the ways that a run and the server read it. None opens what the file names.
pub fn pipeline(bytes: &[u8]) -> bool {
    with_file("toml", bytes, |path, _| {
        let shows = |pipeline: Pipeline| format!("{} {}", pipeline.source.url, pipeline.target.url);
        Pipeline::load(path, &[]).map(shows).is_ok() & outline(path).is_ok() & definition(path, &[]).is_ok()
    })
}

pub fn pipeline_seeds() -> Vec<Vec<u8>> {
    texts(&[
        r#"name = "城市-${YEAR}"
[variables]
YEAR = { default = 2024, choices = [2023, 2024], description = "$${" }
FLAG = true
DAY = 2024-01-31
WORD = { default = "${env:PATH}", secret = true }
TWICE = "${YEAR}${YEAR}-${DAY}"
[source]
url = "postgresql://ann:p%40ss@[::1]:5432/city?sslmode=require"
password = "${WORD}"
capture = "log"
[[tables]]
name = "parcels"
where = "year = :YEAR AND note <> '${env:PATH}'"
columns = { twice = "2 * area" }
types = { area = "decimal(12,2)" }
max_deleted = "10%"
[[tables]]
query = "SELECT :FLAG"
target = "flags"
[target]
url = "mysql://bo:secret@registry.example.org/c${TWICE}"
"#,
        r#"name = "p"
variables = { HOOK = "https://alerts.example.org/a?key=b" }
source = { url = "https://ann:secret@data.example.org/orders?page={page}", format = "json" }
target = { url = "oracle://gis/secret@db.example.org:1521/city", mode = "upsert" }
before = [{ on = "target", sql = "prepare.sql" }, { command = ["./publish", "$${"] }]
[transform]
from = "city.prj"
to = "EPSG:4547"
tolerance = 0.05
parameters = { file = "city.json" }
[schedule]
cron = "*/15 8-17 * * 1-5"
[[alerts]]
kind = "dingtalk"
url = "${HOOK}"
"#,
        r#"name = "p"
source = { url = 'C:\data\in', exclude = ["*.bak"] }
target = { url = "out" }
schedule = { every = "90s" }
files = [{ match = "survey/*.xlsx", from = "EPSG:2435", coordinates = [{ east = "Y", north = "X" }] }]
"#,
    ])
}
