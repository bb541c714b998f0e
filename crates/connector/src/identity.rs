//! Tells whether two paths name one file.

use std::path::{Path, PathBuf};

/// The same for every spelling of a path, whether or not its file exists yet.
pub fn real_path(path: &Path) -> PathBuf {
    let absolute = std::path::absolute(path).unwrap_or_else(|_| path.to_owned());
    let in_real_folder = || Some(absolute.parent()?.canonicalize().ok()?.join(absolute.file_name()?));
    absolute.canonicalize().ok().or_else(in_real_folder).unwrap_or(absolute)
}

/// A file's answer to [`Store::identity`](crate::Store::identity). Hard links share it too.
pub fn file_identity(path: &Path) -> String {
    #[cfg(unix)]
    {
        use std::os::unix::fs::MetadataExt;
        if let Some(linked) = path.metadata().ok().filter(|file| file.is_file() && file.nlink() > 1) {
            return format!("inode {} of device {}", linked.ino(), linked.dev());
        }
    }
    real_path(path).display().to_string()
}
