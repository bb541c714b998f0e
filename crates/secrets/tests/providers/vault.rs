use std::fs;
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use base64::prelude::{BASE64_STANDARD, Engine};
use datumsync_secrets::vault::{self, Grant, parse_expiry};
use datumsync_secrets::{Limits, Provider, Secret};
use ed25519_dalek::{Signer, SigningKey};

use crate::{DOCUMENT, fetch, provider, refusal};

/// An owner who has sealed the document and licensed it to an office.
struct Parties {
    folder: tempfile::TempDir,
    grant: Grant,
    provider: Provider,
}

impl Parties {
    fn new() -> Parties {
        let folder = tempfile::tempdir().unwrap();
        let mut provider = provider("vault = 'city.vault'\nlicense = 'office.license'\nidentity = 'office.key'");
        provider.rebase(folder.path());
        vault::keygen(&folder.path().join("owner.key")).unwrap();
        let office = vault::keygen(&folder.path().join("office.key")).unwrap().public_key;
        let grant = Grant { office, expires: parse_expiry("30d").unwrap(), machine: None, to_crs: None, area: None };
        let parties = Parties { folder, grant, provider };
        parties.write("document", DOCUMENT);
        parties.seal();
        parties.license(&parties.grant);
        parties
    }

    fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    fn text(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::write(self.path(name), content).unwrap();
    }

    fn seal(&self) {
        let content = Secret::load(Some(&self.path("document"))).unwrap();
        vault::seal(&content, &self.path("owner.key"), &self.path("city.vault"), true).unwrap();
    }

    fn try_license(&self, key: &str, grant: &Grant, name: &str) -> datumsync_error::Result<vault::Terms> {
        vault::license(&self.path("city.vault"), &self.path(key), grant, &self.path(name), true)
    }

    fn license(&self, grant: &Grant) {
        self.try_license("owner.key", grant, "office.license").unwrap();
    }

    /// Runs a script with Debian's `age` program. `None` if it fails.
    fn shell(&self, script: &str, input: &[u8]) -> Option<String> {
        let mut shell = Command::new("sh");
        shell.args(["-ec", script]).current_dir(self.folder.path()).stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut child = shell.spawn().unwrap();
        child.stdin.take().unwrap().write_all(input).unwrap();
        let output = child.wait_with_output().unwrap();
        assert_ne!(output.status.code(), Some(127), "install age");
        output.status.success().then(|| String::from_utf8(output.stdout).unwrap())
    }

    #[track_caller]
    fn is_refused(&self, words: &str) {
        let message = refusal(&self.provider);
        assert!(message.contains(words), "{message}");
    }
}

#[test]
fn a_licence_opens_the_vault_and_brings_its_limits() {
    let parties = Parties::new();
    let (to_crs, area) = (Some("LOCAL_CS[\"a\",\n\n  UNIT[\"m\",1]]".to_owned()), Some([-1.5, 0.0, 1e21, 7.0]));
    parties.license(&Grant { to_crs, area, ..parties.grant.clone() });
    let release = fetch(&parties.provider).unwrap();
    assert_eq!(release.bytes(), DOCUMENT.as_bytes());
    assert_eq!(release.limits(), &Limits { to_crs: Some("LOCAL_CS[\"a\",\nUNIT[\"m\",1]]".into()), area });
}

#[test]
fn the_age_program_reads_keys_vaults_and_licences() {
    let parties = Parties::new();
    assert_eq!(parties.shell("age-keygen -y office.key", b"").unwrap().trim(), parties.grant.office);
    let as_owner = parties.shell("age -d -i owner.key city.vault", b"").unwrap();
    assert_eq!(as_owner.split_once('\n').unwrap().1, DOCUMENT);
    assert_eq!(parties.shell("age -d -i office.key city.vault", b""), None);

    let license: toml::Table = parties.text("office.license").parse().unwrap();
    let wrapped = BASE64_STANDARD.decode(license["key"].as_str().unwrap()).unwrap();
    let as_office = parties.shell("age -d -i office.key > vault.key; age -d -i vault.key city.vault", &wrapped);
    assert_eq!(as_office.unwrap(), as_owner);
    assert!(
        parties.shell("sha256sum city.vault", b"").unwrap().starts_with(license["terms"]["vault"].as_str().unwrap())
    );
}

#[test]
fn keys_and_vaults_of_the_age_program_are_read() {
    let parties = Parties::new();
    let script = "rm office.key; age-keygen -o office.key; age-keygen -y office.key
        age -d -i owner.key city.vault > plain; age -d -i owner.key city.vault | head -1 | grep -o 'AGE-SECRET[^\"]*' > k
        age -e -i k -i owner.key -o city.vault plain";
    let office = parties.shell(script, b"").unwrap();
    parties.license(&Grant { office, ..parties.grant.clone() });
    assert_eq!(fetch(&parties.provider).unwrap().bytes(), DOCUMENT.as_bytes());
}

#[test]
fn resealing_keeps_the_hash_key_and_voids_old_licences() {
    let parties = Parties::new();
    let before = fetch(&parties.provider).unwrap().hash_key();
    parties.seal();
    parties.is_refused("another vault");
    parties.license(&parties.grant);
    assert_eq!(fetch(&parties.provider).unwrap().hash_key(), before);
}

#[test]
fn terms_that_do_not_hold_refuse() {
    let parties = Parties::new();
    parties.license(&Grant { expires: parse_expiry("2020-01-31").unwrap(), ..parties.grant.clone() });
    parties.is_refused("expired at 2020-02-01T00:00:00Z");
    parties.license(&Grant { machine: Some("0".repeat(20)), ..parties.grant.clone() });
    parties.is_refused("machine");
    let office = vault::keygen(&parties.path("other.key")).unwrap().public_key;
    parties.license(&Grant { office, ..parties.grant.clone() });
    parties.is_refused("another key");
}

#[test]
fn a_licence_for_this_machine_works_wherever_the_machine_has_an_id() {
    let parties = Parties::new();
    match vault::machine_code() {
        Ok(code) => {
            parties.license(&Grant { machine: Some(code.to_uppercase()), ..parties.grant.clone() });
            fetch(&parties.provider).unwrap();
        }
        Err(error) => assert!(error.message().contains("no id"), "{error}"),
    }
}

#[test]
fn no_changed_or_missing_byte_is_accepted() {
    let parties = Parties::new();
    let mut random = fastrand::Rng::with_seed(4);
    for name in ["office.license", "city.vault"] {
        let whole = fs::read(parties.path(name)).unwrap();
        for _ in 0..150 {
            let (mut damaged, place) = (whole.clone(), random.usize(..whole.len() - 1));
            match random.bool() {
                true => damaged.truncate(place),
                false => damaged[place] = if whole[place] == b'7' { b'8' } else { b'7' },
            }
            parties.write(name, damaged);
            refusal(&parties.provider);
        }
        parties.write(name, whole);
    }
    fetch(&parties.provider).unwrap();
}

#[test]
fn only_the_owner_issues_licences() {
    let parties = Parties::new();
    assert!(parties.try_license("office.key", &parties.grant, "own.license").is_err());

    let other = SigningKey::from_bytes(&[7; 32]);
    let text = parties.text("office.license");
    let body = text.lines().filter(|line| !line.starts_with("signature")).map(|line| match line.starts_with("owner") {
        true => format!("owner = \"{}\"", BASE64_STANDARD.encode(other.verifying_key())),
        false => line.to_owned(),
    });
    let body = body.collect::<Vec<_>>().join("\n");
    let signature = BASE64_STANDARD.encode(other.sign(body.as_bytes()).to_bytes());
    parties.write("office.license", format!("{body}\nsignature = \"{signature}\""));
    parties.is_refused("not signed by the vault's owner");
}

#[test]
fn licences_and_keys_survive_mail_and_notepad() {
    let parties = Parties::new();
    for name in ["office.license", "office.key"] {
        let resaved = format!("\u{feff}\r\n{}", parties.text(name).replace('\n', " \r\n"));
        parties.write(name, resaved.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>());
    }
    fetch(&parties.provider).unwrap();
}

#[test]
fn newer_formats_are_refused_clearly() {
    let parties = Parties::new();
    parties.write("office.license", parties.text("office.license").replace("license = 1", "license = 2"));
    parties.is_refused("upgrade datumsync");
    parties.shell("age -e -i owner.key -o city.vault", b"{\"datumsync_vault\": 2}\n").unwrap();
    let error = parties.try_license("owner.key", &parties.grant, "new.license").unwrap_err();
    assert_eq!(error.cure(), Some("upgrade datumsync"));
}

#[test]
fn a_key_is_private_and_never_replaced() {
    let parties = Parties::new();
    let key = parties.text("owner.key");
    assert_eq!(fs::metadata(parties.path("owner.key")).unwrap().permissions().mode() & 0o777, 0o600);
    assert!(vault::keygen(&parties.path("owner.key")).is_err());
    assert!(parties.try_license("owner.key", &parties.grant, "owner.key").is_err());
    assert_eq!(parties.text("owner.key"), key);
}

#[test]
fn an_expiry_is_a_day_a_moment_or_a_span() {
    assert_eq!(parse_expiry("2027-12-31").unwrap().to_string(), "2028-01-01T00:00:00Z");
    assert_eq!(parse_expiry("2027-12-31T18:00+08:00").unwrap().to_string(), "2027-12-31T10:00:00Z");
    assert!(parse_expiry("1y").unwrap() > parse_expiry("300d").unwrap());
    for wrong in ["2027-12-31T18:00", "2027-02-30", "31/12/2027", "90", ""] {
        assert!(parse_expiry(wrong).is_err(), "{wrong}");
    }
}
