use std::path::Path;

use datumsync_secrets::Provider;

use crate::provider;

const TOKEN: &str = r#"pkcs11 = { module = "libtoken.so", token = "survey", label = "city", pin = "918273" }"#;

#[test]
fn settings_survive_being_written_out() {
    for table in [
        r#"file = "public.json""#,
        "command = ['reader', '--city', '4401']\ntimeout = '2m'\naudit = 'audit.log'",
        "vault = 'city.vault'\nlicense = 'office.license'\nidentity = 'office.key'",
        &TOKEN.replace("918273", "${env:PIN}"),
    ] {
        let mut read = provider(table);
        read.rebase(Path::new("jobs"));
        assert_eq!(provider(&toml::to_string(&read).unwrap()), read);
        assert_eq!(read.is_secret(), !table.starts_with("file"));
    }
}

#[test]
fn a_pin_is_never_shown() {
    let token = provider(TOKEN);
    let unquoted = toml::from_str::<Provider>(&TOKEN.replace("\"918273\"", "918273")).unwrap_err();
    let as_one_string = toml::from_str::<Provider>("command = 'reader --pin 918273'").unwrap_err();
    let command = provider("command = ['reader', '--pin', '918273']");
    let (written, debugged) = (toml::to_string(&token).unwrap(), format!("{token:?} {command:?}"));
    for shown in [&written, &debugged, unquoted.message(), as_one_string.message()] {
        assert!(!shown.contains("918273"), "{shown}");
    }
}

#[test]
fn wrong_settings_are_named() {
    for (table, words) in [
        ("", "exactly one of"),
        ("file = 'a'\ncommand = ['b']", "exactly one of"),
        ("comand = ['b']", "unknown field `comand`"),
        ("command = []", "list of strings"),
        ("vault = 'a'\nidentity = 'b'", "missing field `license`"),
        ("file = 'a'\ntimeout = 3", "`timeout` goes only with"),
        ("command = ['b']\ntimeout = -1", "number of seconds"),
        ("command = ['b']\ntimeout = 1e300", "number of seconds"),
        ("pkcs11 = { module = 'a', token = 'b' }", "missing field `label`"),
    ] {
        let error = toml::from_str::<Provider>(table).unwrap_err();
        assert!(error.message().contains(words), "{table}: {error}");
    }
}

#[test]
fn a_command_line_is_split_with_no_shell() {
    let line = r#"  "C:\Program Files\reader.exe" --city="44 01" "" $HOME 'a "#;
    let expected = r#"command = ['C:\Program Files\reader.exe', '--city=44 01', '', '$HOME', "'a"]"#;
    assert_eq!(Provider::command_line(line).unwrap(), provider(expected));
    assert!(Provider::command_line("reader \"open").is_err() && Provider::command_line(" ").is_err());
}
