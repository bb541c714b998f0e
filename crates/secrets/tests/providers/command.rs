use std::fs;
use std::path::Path;
use std::time::Duration;

use datumsync_error::Error;
use datumsync_secrets::Provider;
use serde_json::{Value, json};

use crate::{DOCUMENT, fetch, refusal};

fn script(folder: &Path, text: &str, timeout: f64) -> Provider {
    fs::write(folder.join("document"), DOCUMENT).unwrap();
    let table = json!({ "command": ["sh", "-c", text], "timeout": timeout, "audit": "audit.log" });
    let mut provider: Provider = serde_json::from_value(table).unwrap();
    provider.rebase(folder);
    provider
}

#[test]
fn the_program_is_told_who_asks_and_runs_beside_the_pipeline_file() {
    let folder = tempfile::tempdir().unwrap();
    let release = fetch(&script(folder.path(), "cat > request; cat document", 100.0)).unwrap();
    assert_eq!(release.bytes(), DOCUMENT.as_bytes());
    let request = fs::read_to_string(folder.path().join("request")).unwrap();
    assert_eq!(request, "{\"pipeline\":\"parcels\",\"from\":null,\"to\":\"EPSG:4547\"}\n");
}

#[test]
fn each_refusal_shows_standard_error_and_never_the_output() {
    let folder = tempfile::tempdir().unwrap();
    for (text, timeout, words) in [
        ("cat document; echo no dongle >&2; exit 7", 100.0, "(exit status: 7)\n  | no dongle"),
        ("cat document; cat document >&2; exit 1", 100.0, "withheld"),
        ("cat document; kill -9 $$", 100.0, "signal"),
        ("echo; printf 'a\\033[2Jb' >&2", 100.0, "printed nothing\n  | a [2Jb"),
        ("yes 386512.75", 100.0, "more than the limit of 4 MB"),
        ("cat document; exec sleep 600", 0.2, "no answer within 0.2 s"),
        ("cat document; exec sleep 600 >&-", 0.2, "no answer"),
        ("exec yes complaint >&2", 0.2, "no answer"),
    ] {
        let message = refusal(&script(folder.path(), text, timeout));
        assert!(message.contains(words) && message.len() < 8000, "{text}: {message}");
    }
    assert!(refusal(&Provider::command_line("./no-such-reader").unwrap()).contains("cannot be started"));
}

#[test]
fn a_program_that_is_cut_off_is_gone() {
    let folder = tempfile::tempdir().unwrap();
    refusal(&script(folder.path(), "echo $$ > pid; trap '' PIPE TERM; yes; exec sleep 600", 100.0));
    let status = format!("/proc/{}/status", fs::read_to_string(folder.path().join("pid")).unwrap().trim());
    let is_gone = || fs::read_to_string(&status).map_or(true, |status| status.contains("zombie"));
    let mut tries = (0..6000).inspect(|_| std::thread::sleep(Duration::from_millis(20)));
    assert!(tries.any(|_| is_gone()));
}

#[test]
fn releases_and_refusals_are_audited() {
    let folder = tempfile::tempdir().unwrap();
    let release = fetch(&script(folder.path(), "cat document", 100.0)).unwrap();
    let _ = release.refuse(Error::parameters("the fit is poor"));
    refusal(&script(folder.path(), "echo its own words >&2; false", 100.0));
    let log = fs::read_to_string(folder.path().join("audit.log")).unwrap();
    let lines: Vec<Value> = log.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let column = |name: &str| lines.iter().map(|line| line[name].as_str().unwrap_or("-")).collect::<Vec<_>>();
    assert_eq!(column("event"), ["released", "refused", "refused"]);
    assert_eq!(column("provider"), ["command"; 3]);
    // Targets store hashes under the same key, so its derivation must never change.
    assert_eq!(column("fingerprint"), ["2c40f4fcfb7310ea", "2c40f4fcfb7310ea", "-"]);
    let user = std::process::Command::new("id").arg("-un").output().unwrap().stdout;
    assert_eq!(column("user")[0].as_bytes(), user.trim_ascii());
    assert!(column("time")[0].parse::<jiff::Timestamp>().is_ok() && !log.contains("own words"));
}

#[test]
fn nothing_is_asked_for_if_it_cannot_be_audited() {
    let folder = tempfile::tempdir().unwrap();
    fs::create_dir(folder.path().join("audit.log")).unwrap();
    assert!(refusal(&script(folder.path(), "touch asked; cat document", 100.0)).contains("audit log"));
    assert!(!folder.path().join("asked").exists());
}

#[test]
fn the_key_follows_the_content_and_not_its_layout() {
    let folder = tempfile::tempdir().unwrap();
    let key = |bytes: &[u8]| {
        fs::write(folder.path().join("given"), bytes).unwrap();
        fetch(&script(folder.path(), "cat given", 100.0)).unwrap().hash_key().unwrap()
    };
    let relaid = "\u{feff}{\"parameters\":{\"shift_north\":2.5301e6,\r\n\"shift_east\":386512.750},\"dropped\":[],
        \"model\":\"translation\"}";
    let utf16: Vec<u8> = relaid.encode_utf16().flat_map(u16::to_le_bytes).collect();
    assert_eq!([key(relaid.as_bytes()), key(&utf16)], [key(DOCUMENT.as_bytes()); 2]);
    assert_ne!(key(DOCUMENT.replace(".75", ".7500001").as_bytes()), key(DOCUMENT.as_bytes()));
    assert_eq!(key(b"name,east\nA,1\n"), key(b"name,east\r\nA,1"));
    assert_ne!(key(b"name,east\nA,1\n"), key(b"name,east\nA,2\n"));
    assert_eq!(fetch(&Provider::file(folder.path().join("document"))).unwrap().hash_key(), None);
}
