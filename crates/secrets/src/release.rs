//! What a provider hands over.

use std::fmt;

use datumsync_error::Error;
use zeroize::Zeroizing;

use crate::audit::Entry;
use crate::secret::Secret;

/// What a licence allows, for the caller to enforce.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Limits {
    /// The only CRS that a run may transform to.
    pub to_crs: Option<String>,
    /// West, south, east, north, in the coordinates that the parameters map from.
    pub area: Option<[f64; 4]>,
}

pub struct Release {
    pub(crate) content: Secret,
    pub(crate) limits: Limits,
    /// `None` for a public file.
    pub(crate) custody: Option<Custody>,
}

pub(crate) struct Custody {
    /// Boxed, so that moving a release leaves no copy.
    pub hash_key: Box<Zeroizing<[u8; 32]>>,
    pub entry: Entry,
}

impl Release {
    /// A JSON document or a table of control points, with no byte-order mark.
    pub fn bytes(&self) -> &[u8] {
        self.content.bytes()
    }

    /// Keys fingerprints and row hashes. It is as secret as the parameters, and `None` for a public file.
    pub fn hash_key(&self) -> Option<[u8; 32]> {
        self.custody.as_ref().map(|custody| **custody.hash_key)
    }

    pub fn limits(&self) -> &Limits {
        &self.limits
    }

    /// Audits that the caller refuses these parameters, as unusable or outside the limits, and returns `error`.
    #[must_use]
    pub fn refuse(&self, error: Error) -> Error {
        match &self.custody {
            Some(custody) => custody.entry.refused(error),
            None => error,
        }
    }
}

impl fmt::Debug for Release {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str("Release(..)")
    }
}
