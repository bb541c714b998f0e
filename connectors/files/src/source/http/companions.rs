//! The other files of a dataset on the web, which must all be of one edition.

use std::path::Path;

use datumsync_connector::{At, Error, Result};

use super::client::{Client, Edition};
use super::url::Url;

/// The files that are fetched with one of this extension, if the server has them.
const COMPANIONS: [(&str, &[&str]); 4] =
    [("shp", &["shx", "dbf", "prj", "cpg"]), ("gml", &["xsd"]), ("tab", &["dat", "map", "id"]), ("mif", &["mid"])];

/// Saves them beside `path`, which came from `url` with this `tag`.
pub fn fetch(client: &Client, url: &Url, path: &Path, tag: Option<String>) -> Result<()> {
    let name = url.file_name().to_ascii_lowercase();
    let mut parts = vec![(url.clone(), Some(Edition { path: path.to_owned(), tag }))];
    for extension in COMPANIONS.iter().filter(|(own, _)| name.ends_with(&format!(".{own}"))).flat_map(|(_, all)| *all) {
        let (url, path) = (url.with_extension(extension), path.with_extension(extension));
        let answer = client.get(&url, &path).at(&url)?.ok();
        parts.push((url, answer.map(|answer| Edition { path, tag: answer.tag })));
    }
    if parts.iter().skip(1).all(|(_, edition)| edition.is_none()) {
        return Ok(());
    }
    // Old shapes beside new attributes would read without an error.
    for (url, edition) in &parts {
        if !client.still_has(url, edition.as_ref(), &path.with_extension("again"))? {
            return Err(Error::unavailable("it changed while its files were downloaded")
                .with_cure("run the command again once they are all published"));
        }
    }
    Ok(())
}
