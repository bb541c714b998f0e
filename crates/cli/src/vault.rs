//! The `vault` commands.

use std::io::IsTerminal;
use std::path::{Path, PathBuf};

use clap::{Args, Subcommand};
use datumsync::Result;
use datumsync::vault::{self, Grant, Inspection, KeyFacts, Pin, Terms, Token, VaultFacts};

use jiff::Timestamp;
use serde_json::json;

use crate::grid::printable;
use crate::output::Output;

#[derive(Subcommand)]
pub enum VaultCommand {
    /// Make a key for an owner or an office, and print its public key
    Keygen {
        /// The new key file
        key: PathBuf,
    },
    /// Print this machine's code, for a licence that is tied to it
    Machine,
    /// Seal a parameter document or a table of control points
    Seal {
        /// The new vault
        vault: PathBuf,
        #[command(flatten)]
        input: Input,
        /// The owner's key file
        #[arg(long, value_name = "FILE")]
        identity: PathBuf,
        /// Replace the vault if it exists; its licences then open nothing
        #[arg(long)]
        replace: bool,
    },
    /// Issue a licence that lets one office use a vault
    #[command(alias = "licence")]
    License {
        /// The vault
        vault: PathBuf,
        /// The new licence
        license: PathBuf,
        /// The owner's key file
        #[arg(long, value_name = "FILE")]
        identity: PathBuf,
        #[command(flatten)]
        grant: GrantFlags,
        /// Replace the licence if it exists
        #[arg(long)]
        replace: bool,
    },
    /// Describe a key, a vault or a licence, without showing any secret
    Inspect {
        /// The key, vault or licence
        file: PathBuf,
        /// The owner's key file, which shows a vault's date and fingerprint
        #[arg(long, value_name = "FILE")]
        identity: Option<PathBuf>,
    },
    /// Put a parameter document or a table of control points on a PKCS #11 token
    LoadToken {
        #[command(flatten)]
        input: Input,
        #[command(flatten)]
        token: TokenFlags,
        /// Replace what the token holds under this label
        #[arg(long)]
        replace: bool,
    },
}

#[derive(Args)]
pub struct Input {
    /// The document or table [default: standard input]
    #[arg(value_name = "PARAMETERS")]
    parameters: Option<PathBuf>,
}

impl Input {
    fn path(&self, output: &Output) -> Option<&Path> {
        let path = self.parameters.as_deref().filter(|path| *path != Path::new("-"));
        if path.is_none() && std::io::stdin().is_terminal() {
            output.log("Type or paste the parameters, then press Ctrl-D.");
        }
        path
    }
}

#[derive(Args)]
pub struct GrantFlags {
    /// The office's public key, which starts with age1
    #[arg(long, value_name = "KEY")]
    office: String,
    /// The last day in UTC (2027-12-31), a moment (2027-12-31T18:00+08:00) or a span (90d)
    #[arg(long, value_name = "WHEN")]
    expires: String,
    /// Only on this machine, as `vault machine` prints it there
    #[arg(long, value_name = "CODE")]
    machine: Option<String>,
    /// Only to this CRS
    #[arg(long, value_name = "CRS")]
    to: Option<String>,
    /// Only inside this rectangle of source coordinates
    #[arg(long, value_name = "WEST,SOUTH,EAST,NORTH", value_parser = rectangle, allow_hyphen_values = true)]
    area: Option<[f64; 4]>,
}

#[derive(Args)]
pub struct TokenFlags {
    /// Take the token from this pipeline file
    #[arg(long, value_name = "FILE", conflicts_with_all = ["module", "token", "label", "pin_env"])]
    config: Option<PathBuf>,
    /// The vendor's PKCS #11 library
    #[arg(long, value_name = "FILE", required_unless_present = "config")]
    module: Option<PathBuf>,
    /// The token's label
    #[arg(long, value_name = "NAME", required_unless_present = "config")]
    token: Option<String>,
    /// The label to store the parameters under
    #[arg(long, value_name = "NAME", required_unless_present = "config")]
    label: Option<String>,
    /// The environment variable that holds the PIN [default: PIN, or else ask]
    #[arg(long, value_name = "NAME")]
    pin_env: Option<String>,
}

impl TokenFlags {
    fn token(self) -> Result<Token> {
        if let Some(config) = &self.config {
            return vault::token_of(config);
        }
        let terminal = console::Term::stderr();
        let pin = match self.pin_env.or(std::env::var_os("PIN").map(|_| "PIN".to_owned())) {
            Some(name) => Some(Pin::in_variable(&name)),
            None if terminal.is_term() => {
                terminal.write_str("PIN: ")?;
                Some(Pin::new(terminal.read_secure_line()?))
            }
            None => None,
        };
        let (token, label) = (self.token.unwrap_or_default(), self.label.unwrap_or_default());
        Ok(Token { module: self.module.unwrap_or_default(), token, label, pin })
    }
}

pub fn run(command: VaultCommand, output: &Output) -> Result<()> {
    match command {
        VaultCommand::Keygen { key } => output.result(&vault::keygen(&key)?, describe_key),
        VaultCommand::Machine => {
            let code = vault::machine_code()?;
            output.result(&json!({ "machine": code }), |_| format!("{code}\n"))
        }
        VaultCommand::Seal { vault, input, identity, replace } => {
            output.result(&vault::seal(input.path(output), &identity, &vault, replace)?, describe_vault)
        }
        VaultCommand::License { vault, license, identity, grant, replace } => {
            let GrantFlags { office, expires, machine, to, area } = grant;
            let expires = vault::parse_expiry(&expires).map_err(|error| error.at("--expires"))?;
            let grant = Grant { office, expires, machine, to_crs: to, area };
            let terms = vault::license(&vault, &identity, &grant, &license, replace)?;
            if expires <= Timestamp::now() {
                output.log("warning: this licence has already expired");
            }
            output.result(&terms, describe_terms)
        }
        VaultCommand::Inspect { file, identity } => {
            output.result(&vault::inspect(&file, identity.as_deref())?, |inspection| match inspection {
                Inspection::Key(facts) => describe_key(facts),
                Inspection::Vault(facts) => describe_vault(facts),
                Inspection::License { terms, problem } => {
                    let verdict =
                        problem.as_deref().unwrap_or("the signature matches, and the terms allow this machine now");
                    describe_terms(terms) + &line("status", Some(verdict))
                }
            })
        }
        VaultCommand::LoadToken { input, token, replace } => {
            let token = token.token()?;
            let fingerprint = vault::load_token(input.path(output), &token, replace)?;
            let loaded = json!({ "token": token.token, "label": token.label, "fingerprint": fingerprint });
            output.result(&loaded, |_| {
                line("token", Some(&token.token))
                    + &line("label", Some(&token.label))
                    + &line("fingerprint", Some(&fingerprint))
            })
        }
    }
}

fn line(name: &str, value: Option<impl ToString>) -> String {
    value.map(|value| format!("{name}: {}\n", printable(&value.to_string()))).unwrap_or_default()
}

fn describe_key(facts: &KeyFacts) -> String {
    line("public key", Some(&facts.public_key)) + &line("signs licences as", Some(&facts.owner))
}

fn describe_vault(facts: &VaultFacts) -> String {
    let inside = facts.inside.as_ref();
    line("vault", Some(&facts.vault))
        + &line("owner", inside.map(|inside| &inside.owner))
        + &line("sealed", inside.map(|inside| inside.sealed))
        + &line("fingerprint", inside.map(|inside| &inside.fingerprint))
}

fn describe_terms(terms: &Terms) -> String {
    line("vault", Some(&terms.vault))
        + &line("owner", Some(&terms.owner))
        + &line("office", Some(&terms.office))
        + &line("issued", Some(terms.issued))
        + &line("expires", Some(terms.expires))
        + &line("machine", terms.machine.as_ref())
        + &line("target CRS", terms.to_crs.as_ref())
        + &line("area", terms.area.map(|area| area.map(|edge| edge.to_string()).join(", ")))
}

fn rectangle(text: &str) -> Result<[f64; 4], &'static str> {
    let edges: Option<Vec<f64>> = text.split(',').map(|edge| edge.trim().parse().ok()).collect();
    edges.and_then(|edges| edges.try_into().ok()).ok_or("expected four numbers with commas between them")
}
