//! The vault file. Decrypted, it is one line of JSON and then the parameters as they were given.

use std::path::Path;

use age::secrecy::ExposeSecret;
use datumsync_error::{Error, Result};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use zeroize::Zeroizing;

use super::keys::{Key, encrypt};
use super::{Inside, VaultFacts};
use crate::secret::{MAX_BYTES, Secret};

const VERSION: u32 = 1;

/// Leaves room for the headers, and for text that grew when it became UTF-8.
pub(super) const MAX_FILE_BYTES: usize = 2 * MAX_BYTES;

#[derive(Serialize, Deserialize)]
struct Header<'a> {
    datumsync_vault: u32,
    owner: &'a str,
    sealed: Timestamp,
    /// Lets the owner issue licences with nothing but the vault and their own key.
    key: &'a str,
}

#[derive(Deserialize)]
struct Version {
    datumsync_vault: u32,
}

pub(super) struct Vault(pub Vec<u8>);

pub(super) struct Opened {
    pub owner: String,
    pub sealed: Timestamp,
    pub key: Key,
    pub content: Secret,
}

impl Vault {
    pub fn is_one(bytes: &[u8]) -> bool {
        bytes.starts_with(b"age-encryption.org/")
    }

    pub fn seal(content: &Secret, owner: &Key) -> Result<Vault> {
        let key = Key::generate();
        let key_text = key.text();
        let header =
            Header { datumsync_vault: VERSION, owner: &owner.owner(), sealed: now(), key: key_text.expose_secret() };
        let header = Zeroizing::new(serde_json::to_vec(&header).map_err(Error::system)?);
        let plain = Secret::joined(&[&header, b"\n", content.bytes()]);
        encrypt(plain.bytes(), &[key.public(), owner.public()]).map(Vault)
    }

    pub fn load(path: &Path) -> Result<Vault> {
        let file = Secret::read_file(path, MAX_FILE_BYTES)?;
        if !Vault::is_one(file.bytes()) {
            return Err(not_a_vault().at(path.display()));
        }
        Ok(Vault(file.bytes().to_vec()))
    }

    pub fn bytes(&self) -> &[u8] {
        &self.0
    }

    pub fn id(&self) -> String {
        Sha256::digest(&self.0).iter().map(|byte| format!("{byte:02x}")).collect()
    }

    pub fn open(&self, key: &Key) -> Result<Opened> {
        let plain = key.decrypt(&self.0).ok_or_else(|| {
            Error::parameters("the vault does not open with this key, or it is damaged")
                .with_cure("use the key that sealed it, and an intact copy")
        })?;
        let line_end = plain.bytes().iter().position(|byte| *byte == b'\n').ok_or_else(not_a_vault)?;
        let (header, content) = plain.bytes().split_at(line_end + 1);
        let Version { datumsync_vault: version } = serde_json::from_slice(header).map_err(|_| not_a_vault())?;
        crate::check_format(version, VERSION, "the vault")?;
        let header: Header = serde_json::from_slice(header).map_err(|_| not_a_vault())?;
        Ok(Opened {
            owner: header.owner.to_owned(),
            sealed: header.sealed,
            key: Key::parse(header.key.as_bytes())?,
            content: Secret::joined(&[content]),
        })
    }

    pub fn open_as_owner(&self, owner: &Key) -> Result<Opened> {
        Some(self.open(owner)?)
            .filter(|opened| opened.owner == owner.owner())
            .ok_or_else(|| Error::parameters("the vault has another owner").with_cure("use the key that sealed it"))
    }

    pub fn facts(&self, owner: Option<&Key>) -> Result<VaultFacts> {
        let inside = owner.map(|owner| self.open_as_owner(owner)).transpose()?.map(|opened| Inside {
            fingerprint: opened.content.fingerprint(),
            owner: opened.owner,
            sealed: opened.sealed,
        });
        Ok(VaultFacts { vault: self.id(), inside })
    }
}

/// In whole seconds.
pub(super) fn now() -> Timestamp {
    Timestamp::from_second(Timestamp::now().as_second()).unwrap_or_default()
}

fn not_a_vault() -> Error {
    Error::parameters("it is not a vault").with_cure("name a file that `datumsync vault seal` made")
}
