//! Key files, which are ordinary `age` identities, and the code of a machine.
#![expect(deprecated, reason = "the `age` of Debian 12 reads no post-quantum key, and those are too long to read out")]

use std::io::Write;
use std::path::Path;

use age::secrecy::{ExposeSecret, SecretString};
use age::x25519::{Identity, Recipient};
use base64::prelude::{BASE64_STANDARD, Engine};
use datumsync_error::{At, Error, Result};
use ed25519_dalek::SigningKey;
use zeroize::Zeroizing;

use super::KeyFacts;
use crate::secret::{MAX_BYTES, Secret};

const MACHINE_ID_FILES: [&str; 2] = ["/etc/machine-id", "/var/lib/dbus/machine-id"];

pub(super) struct Key(Identity);

impl Key {
    pub fn generate() -> Key {
        Key(Identity::generate())
    }

    pub fn load(path: &Path) -> Result<Key> {
        Key::parse(Secret::read_file(path, MAX_BYTES)?.without_mark().bytes()).at(path.display())
    }

    pub fn parse(bytes: &[u8]) -> Result<Key> {
        let lines = bytes.split(|byte| b"\r\n".contains(byte)).map(<[u8]>::trim_ascii);
        let mut keys = lines.filter(|line| !line.is_empty() && !line.starts_with(b"#"));
        let only = keys.next().filter(|_| keys.next().is_none());
        only.and_then(|line| str::from_utf8(line).ok()?.parse().ok()).map(Key).ok_or_else(|| {
            Error::parameters("it does not hold exactly one secret key")
                .with_cure("name a file that `datumsync vault keygen` made")
        })
    }

    pub fn text(&self) -> SecretString {
        self.0.to_string()
    }

    pub fn file_text(&self) -> Secret {
        let comment = format!("# Keep this file secret. Give out only its public key:\n# {}\n", self.public());
        Secret::joined(&[comment.as_bytes(), self.text().expose_secret().as_bytes(), b"\n"])
    }

    pub fn public(&self) -> Recipient {
        self.0.to_public()
    }

    /// Derived, so that one file serves both uses and the `age` program still reads it.
    pub fn signing_key(&self) -> SigningKey {
        let context = "datumsync 2027-01 Ed25519 seed for signing licences";
        SigningKey::from_bytes(&Zeroizing::new(blake3::derive_key(context, self.text().expose_secret().as_bytes())))
    }

    pub fn owner(&self) -> String {
        BASE64_STANDARD.encode(self.signing_key().verifying_key())
    }

    pub fn facts(&self) -> KeyFacts {
        KeyFacts { public_key: self.public().to_string(), owner: self.owner() }
    }

    /// `None` if the file is damaged, too large or not for this key.
    pub fn decrypt(&self, file: &[u8]) -> Option<Secret> {
        let identity: &dyn age::Identity = &self.0;
        let reader = age::Decryptor::new_buffered(file).ok()?.decrypt([identity].into_iter()).ok()?;
        Secret::read(reader, file.len()).ok()
    }
}

pub(super) fn encrypt(plain: &[u8], recipients: &[Recipient]) -> Result<Vec<u8>> {
    let recipients = recipients.iter().map(|recipient| recipient as &dyn age::Recipient);
    let mut writer = age::Encryptor::with_recipients(recipients).map_err(Error::system)?.wrap_output(Vec::new())?;
    writer.write_all(plain)?;
    Ok(writer.finish()?)
}

/// Checks the text of a public key. The error does not quote it, since it may be the secret one by mistake.
pub(super) fn public_key(text: &str) -> Result<Recipient> {
    text.trim().parse().map_err(|_| {
        Error::usage("the office's public key is mistyped")
            .with_cure("give the text that starts with age1, as `datumsync vault keygen` printed it there")
    })
}

/// Names this installation of the system, without giving away its machine id.
pub fn machine_code() -> Result<String> {
    let ids = MACHINE_ID_FILES.iter().filter_map(|path| std::fs::read(path).ok());
    let id = ids.map(|id| id.trim_ascii().to_vec()).find(|id| !id.is_empty()).ok_or_else(|| {
        Error::parameters("this machine has no id in /etc/machine-id")
            .with_cure("create one with `systemd-machine-id-setup`, or use a licence that names no machine")
    })?;
    Ok(format!("{:.20}", blake3::Hash::from(blake3::derive_key("datumsync 2027-01 machine code", &id)).to_hex()))
}
