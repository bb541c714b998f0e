//! Finds what GDAL's readers of text formats pass over in silence.

use std::fs::File;
use std::io::BufReader;
use std::path::Path;

use datumsync_connector::{Error, Result};
use serde::Deserialize;

/// Fails if a CSV file has a value to the right of its `columns`, which GDAL takes from the first line.
pub fn check_csv(path: &Path, columns: usize) -> Result<()> {
    for delimiter in *b",;\t| " {
        let mut reader = csv::ReaderBuilder::new().delimiter(delimiter).flexible(true).from_reader(File::open(path)?);
        if reader.byte_headers().map_err(Error::data)?.len() != columns {
            continue;
        }
        let mut record = csv::ByteRecord::new();
        while reader.read_byte_record(&mut record).map_err(Error::data)? {
            if record.iter().skip(columns).any(|cell| !cell.trim_ascii().is_empty()) {
                let line = record.position().map_or(0, csv::Position::line);
                return Err(Error::data(format!("line {line} has more values than the first line has names"))
                    .with_cure("make the column names the first line, and quote values that hold the separator"));
            }
        }
        break;
    }
    Ok(())
}

#[derive(Deserialize)]
struct Collection {
    features: Vec<Member>,
}

#[derive(Deserialize)]
struct Member {
    r#type: Option<MemberType>,
}

#[derive(Deserialize, PartialEq)]
enum MemberType {
    Feature,
    #[serde(other)]
    Other,
}

/// Fails if a GeoJSON collection has a member that is not marked as a feature: GDAL makes no columns for its
/// properties. Other kinds of GeoJSON file pass.
pub fn check_geojson(path: &Path) -> Result<()> {
    let collection = File::open(path).ok().and_then(|file| serde_json::from_reader(BufReader::new(file)).ok());
    let Some(Collection { features }) = collection else { return Ok(()) };
    match features.iter().position(|member| member.r#type != Some(MemberType::Feature)) {
        Some(index) => Err(Error::data(format!("row {} is not marked as a feature", index + 1))
            .with_cure("give it `\"type\": \"Feature\"`")),
        None => Ok(()),
    }
}
