//! Where a source or a target is.

use std::fmt;
use std::path::{Path, PathBuf};

use serde::Deserialize;

/// Its `Display` never shows a password.
#[derive(Clone, Deserialize)]
#[serde(try_from = "String")]
pub enum Address {
    Path(PathBuf),
    Postgres(String),
    Http(String),
}

impl TryFrom<String> for Address {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        match text.split_once("://") {
            Some(("postgresql" | "postgres", _)) => Ok(Address::Postgres(text)),
            Some(("http" | "https", _)) => Ok(Address::Http(text)),
            Some((scheme, _)) => {
                Err(format!("{scheme}:// is not supported; give a path, or a postgresql:// or https:// address"))
            }
            // As a path, it would be shown in messages.
            None if text.starts_with("PG:") || text.starts_with("postgresql:") || text.contains("password=") => {
                Err("write a database's address as postgresql://USER@HOST/DATABASE".to_owned())
            }
            None if text.is_empty() => Err("the address is empty".to_owned()),
            None => Ok(Address::Path(text.into())),
        }
    }
}

impl fmt::Display for Address {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Address::Path(path) => path.display().fmt(out),
            Address::Postgres(url) => datumsync_postgres::redact(url).fmt(out),
            Address::Http(url) => datumsync_files::redacted(url).fmt(out),
        }
    }
}

impl Address {
    pub fn is_standard_output(&self) -> bool {
        matches!(self, Address::Path(path) if path == Path::new("-"))
    }

    pub(crate) fn rebase(&mut self, folder: &Path) {
        match self {
            _ if self.is_standard_output() => {}
            Address::Path(path) => *path = folder.join(&path),
            Address::Postgres(_) | Address::Http(_) => {}
        }
    }

    /// A short name for what is there.
    pub(crate) fn stem(&self) -> String {
        match self {
            Address::Path(path) => path.file_stem().unwrap_or_default().to_string_lossy().into_owned(),
            Address::Postgres(_) | Address::Http(_) => {
                let shown = self.to_string();
                let database = shown.split('?').next().and_then(|url| url.splitn(4, '/').nth(3));
                database.filter(|name| !name.is_empty()).unwrap_or("postgresql").to_owned()
            }
        }
    }
}
