//! The providers as a library's user meets them. Tokens are tested with the program, which gives each its own process.
#![allow(clippy::unwrap_used, reason = "a panic is how a test fails")]

mod command;
mod settings;
mod vault;

use datumsync_error::{Kind, Result};
use datumsync_secrets::{Asker, Provider, Release};

const DOCUMENT: &str = r#"{"model": "translation", "parameters": {"shift_east": 386512.75, "shift_north": 2530100}}"#;

fn provider(table: &str) -> Provider {
    toml::from_str(table).unwrap()
}

fn fetch(provider: &Provider) -> Result<Release> {
    provider.fetch(&Asker { pipeline: "parcels", from: None, to: Some("EPSG:4547") })
}

/// The message, which offers a cure and holds no parameter.
#[track_caller]
fn refusal(provider: &Provider) -> String {
    let error = fetch(provider).unwrap_err();
    assert_eq!(error.kind(), Kind::Parameters, "{error}");
    assert!(error.cure().is_some() && !error.to_string().contains("386512"), "{error}");
    error.to_string()
}
