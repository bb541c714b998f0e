//! Finds what GDAL's readers of text formats pass over in silence.

use std::fs::File;
use std::io::BufReader;
use std::path::Path;

use datumsync_connector::{Error, Result};
use serde::Deserialize;
use serde::de::IgnoredAny;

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

/// The length of a GeoJSON collection, if the file is one in strict JSON. GDAL skips members that it does not take
/// for features, and leaves them out of its own count.
pub fn count_geojson(path: &Path) -> Option<u64> {
    #[derive(Deserialize)]
    struct Collection {
        features: Vec<IgnoredAny>,
    }
    let collection: Collection = serde_json::from_reader(BufReader::new(File::open(path).ok()?)).ok()?;
    Some(collection.features.len() as u64)
}
