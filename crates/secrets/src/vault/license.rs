//! The licence file: TOML whose last line is a signature over the lines before it.

use std::path::Path;

use age::secrecy::ExposeSecret;
use base64::prelude::{BASE64_STANDARD, Engine};
use datumsync_error::{At, Error, Result};
use ed25519_dalek::{Signature, Signer, VerifyingKey};
use jiff::civil::Date;
use jiff::tz::TimeZone;
use jiff::{SignedDuration, Span, Timestamp};
use serde::{Deserialize, Serialize};

use super::keys::{Key, encrypt, machine_code, public_key};
use super::sealed::now;
use crate::secret::{MAX_BYTES, Secret};

const VERSION: u32 = 1;
const FIRST_KEY: &str = "datumsync_license = ";
const LAST_KEY: &str = "signature = ";

/// An office's clock may be wrong by a time zone.
const CLOCK_SLACK: SignedDuration = SignedDuration::from_hours(24);

/// What the owner decides.
#[derive(Clone, Debug)]
pub struct Grant {
    /// The office's public key.
    pub office: String,
    pub expires: Timestamp,
    pub machine: Option<String>,
    pub to_crs: Option<String>,
    pub area: Option<[f64; 4]>,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Terms {
    /// The SHA-256 of the vault's file.
    pub vault: String,
    /// The Ed25519 key that signs.
    pub owner: String,
    pub office: String,
    pub issued: Timestamp,
    pub expires: Timestamp,
    pub machine: Option<String>,
    pub to_crs: Option<String>,
    pub area: Option<[f64; 4]>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct License {
    datumsync_license: u32,
    /// The vault's key, as an `age` file for the office.
    key: String,
    pub terms: Terms,
}

impl License {
    pub fn is_one(bytes: &[u8]) -> bool {
        bytes.trim_ascii_start().starts_with(FIRST_KEY.as_bytes())
    }

    pub fn issue(vault: String, vault_key: &Key, owner: &Key, grant: &Grant) -> Result<License> {
        let Grant { office, expires, machine, to_crs, area } = grant.clone();
        let office = public_key(&office)?;
        let machine = machine.map(|code| code.trim().to_lowercase());
        if machine.as_ref().is_some_and(|code| code.len() != 20 || !code.bytes().all(|byte| byte.is_ascii_hexdigit())) {
            return Err(Error::usage("the machine's code is mistyped")
                .with_cure("give the 20 characters that `datumsync vault machine` prints there"));
        }
        if area.is_some_and(|[west, south, east, north]| {
            !(west < east && south < north && (east - west + north - south).is_finite())
        }) {
            return Err(Error::usage("the area is empty").with_cure("give west, south, east, north, in that order"));
        }
        let key = encrypt(vault_key.text().expose_secret().as_bytes(), std::slice::from_ref(&office))?;
        let (owner, office) = (owner.owner(), office.to_string());
        let terms = Terms { vault, owner, office, issued: now(), expires, machine, to_crs, area };
        Ok(License { datumsync_license: VERSION, key: BASE64_STANDARD.encode(key), terms })
    }

    pub fn signed_text(&self, owner: &Key) -> Result<String> {
        Ok(signed(&toml::to_string(self).map_err(Error::system)?, owner))
    }

    /// Checks the signature against the owner that the licence names. Only the vault can confirm that owner.
    pub fn load(path: &Path) -> Result<License> {
        let file = Secret::read_file(path, MAX_BYTES)?.without_mark();
        License::parse(&normalized(&String::from_utf8_lossy(file.bytes()))).at(path.display())
    }

    pub fn parse(text: &str) -> Result<License> {
        let version = text.strip_prefix(FIRST_KEY).and_then(|rest| rest.lines().next()?.parse().ok());
        let foreign =
            || Error::parameters("it is not a licence").with_cure("name a file that `datumsync vault license` made");
        crate::check_format(version.ok_or_else(foreign)?, VERSION, "the licence")?;
        let verified = || {
            let (body, last_line) = text.rsplit_once('\n')?;
            let signature = last_line.strip_prefix(LAST_KEY)?.strip_prefix('"')?.strip_suffix('"')?;
            let signature = Signature::from_slice(&BASE64_STANDARD.decode(signature).ok()?).ok()?;
            let license: License = toml::from_str(body).ok()?;
            let owner = VerifyingKey::try_from(&BASE64_STANDARD.decode(&license.terms.owner).ok()?[..]).ok()?;
            owner.verify_strict(body.as_bytes(), &signature).ok().map(|()| license)
        };
        verified().ok_or_else(|| {
            Error::parameters("the licence has been altered or damaged: its signature does not match")
                .with_cure("use the file as the owner issued it")
        })
    }

    pub fn vault_key(&self, office: &Key) -> Result<Key> {
        let key = BASE64_STANDARD.decode(&self.key).ok().and_then(|file| office.decrypt(&file)).ok_or_else(|| {
            Error::parameters(format!("the licence was issued to another key, {}", self.terms.office))
                .with_cure(format!("set `identity` to that key's file, or ask for a licence for {}", office.public()))
        })?;
        Key::parse(key.bytes())
    }
}

impl Terms {
    pub(super) fn check(&self, now: Timestamp) -> Result<()> {
        let refuse = |cause: String, cure: &str| Err(Error::parameters(cause).with_cure(cure));
        if now >= self.expires {
            return refuse(format!("the licence expired at {}", self.expires), "ask the owner for a new one");
        }
        if self.issued.duration_since(now) > CLOCK_SLACK {
            let cause = format!("this machine's clock is before {}, when the licence was issued", self.issued);
            return refuse(cause, "set the clock");
        }
        if let Some(licensed) = &self.machine {
            let here = machine_code()?;
            if *licensed != here {
                let cure = format!("run it there, or ask the owner for a licence for this machine, {here}");
                return refuse(format!("the licence is for the machine {licensed}"), &cure);
            }
        }
        Ok(())
    }
}

pub(super) fn signed(body: &str, owner: &Key) -> String {
    let body = normalized(body);
    let signature = BASE64_STANDARD.encode(owner.signing_key().sign(body.as_bytes()).to_bytes());
    format!("{body}\n{LAST_KEY}\"{signature}\"\n")
}

/// Mail and editors change line ends, blank lines and the space around lines. None of that is signed.
pub(super) fn normalized(text: &str) -> String {
    text.split(['\r', '\n']).map(str::trim).filter(|line| !line.is_empty()).collect::<Vec<_>>().join("\n")
}

/// A last day in UTC (`2027-12-31`), a moment (`2027-12-31T18:00+08:00`) or a span from now (`90d`).
pub fn parse_expiry(text: &str) -> Result<Timestamp> {
    let end_of_day = || {
        // A time with no offset would parse as its date.
        let day = Date::strptime("%Y-%m-%d", text).ok()?;
        day.tomorrow().ok()?.to_zoned_datetime(TimeZone::UTC).ok()
    };
    let from_now = || now().to_zoned_datetime(TimeZone::UTC).checked_add(text.parse::<Span>().ok()?).ok();
    text.parse().ok().or_else(|| end_of_day().or_else(from_now).map(|time| time.timestamp())).ok_or_else(|| {
        Error::usage(format!("{text:?} is not an expiry"))
            .with_cure("give a last day (2027-12-31), a moment (2027-12-31T18:00+08:00) or a span (90d)")
    })
}
