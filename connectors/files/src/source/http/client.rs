//! Addresses, and GET requests whose bodies go to a file.

use std::fmt;
use std::fs::File;
use std::io::{Read, Write};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use base64::Engine;
use datumsync_connector::{Error, Result};
use percent_encoding::{AsciiSet, CONTROLS, percent_decode_str, utf8_percent_encode};
use ureq::tls::{Certificate, RootCerts, TlsConfig};
use ureq::{Agent, ResponseExt};

const PATIENCE: Duration = Duration::from_secs(60);
const MAX_DURATION: Duration = Duration::from_secs(6 * 3600);
const MAX_BYTES: u64 = 64 << 30;

/// What people paste into an address, but a request may not hold.
const UNSAFE: &AsciiSet = &CONTROLS.add(b' ').add(b'"').add(b'<').add(b'>').add(b'`');

/// Its `Display` shows neither the password nor the query.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Url {
    /// The scheme, host and port.
    origin: String,
    login: Option<String>,
    /// The path and the query.
    pub target: String,
}

impl Url {
    pub fn parse(text: &str) -> Result<Url> {
        let parts =
            text.split_once("://").filter(|(scheme, _)| ["http", "https"].contains(&scheme.to_lowercase().as_str()));
        let (scheme, rest) =
            parts.ok_or_else(|| Error::usage("the address does not start with http:// or https://"))?;
        let (authority, target) = rest.split_at(rest.find(['/', '?', '#']).unwrap_or(rest.len()));
        let (login, host) = authority.rsplit_once('@').map_or((None, authority), |(login, host)| (Some(login), host));
        let port = host.rsplit_once(':').map(|(_, port)| port).filter(|port| !port.ends_with(']'));
        if host.is_empty() || port.is_some_and(|port| port.parse::<u16>().is_err()) {
            return Err(Error::usage("the address has no valid host and port")
                .with_cure("percent-encode a password that has /, ? or # in it"));
        }
        let target = target.split('#').next().unwrap_or_default();
        let target = if target.starts_with('/') { target.to_owned() } else { format!("/{target}") };
        let origin = format!("{scheme}://{host}").to_lowercase();
        let usual_port = if origin.starts_with("https") { ":443" } else { ":80" };
        let origin = origin.strip_suffix(usual_port).unwrap_or(&origin).to_owned();
        Ok(Url { origin, login: login.map(str::to_owned), target })
    }

    fn path(&self) -> &str {
        self.target.split('?').next().unwrap_or_default()
    }

    /// The last step of the path that is not a placeholder.
    pub fn file_name(&self) -> String {
        let step = self.path().rsplit('/').find(|step| !step.is_empty() && !step.contains('{'));
        percent_decode_str(step.unwrap_or("data")).decode_utf8_lossy().into_owned()
    }

    /// Resolves a link. It must stay on this server, which alone was trusted with the login.
    pub fn join(&self, link: &str) -> Result<Url> {
        let target = match link.as_bytes() {
            [b'?', ..] => format!("{}{link}", self.path()),
            [b'/', b'/', ..] => {
                return self.join(&format!("{}:{link}", self.origin.split(':').next().unwrap_or_default()));
            }
            [b'/', ..] => link.to_owned(),
            _ => match Url::parse(link) {
                // A server behind a proxy often links to itself without TLS.
                Ok(url) if [&url.origin, &url.origin.replacen("http:", "https:", 1)].contains(&&self.origin) => {
                    url.target
                }
                Ok(url) => {
                    return Err(Error::data(format!("its next page is on another server, {}", url.origin))
                        .with_cure("use that server's address for the source"));
                }
                Err(_) => format!("{}/{link}", self.path().rsplit_once('/').unwrap_or_default().0),
            },
        };
        Ok(Url { target, ..self.clone() })
    }
}

impl fmt::Display for Url {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}{}", self.origin, self.path())
    }
}

pub struct Answer {
    /// Where it came from, after any redirection.
    pub url: Url,
    pub content_type: String,
    /// From the `Link` header.
    pub next: Option<String>,
    /// From the `X-Total-Count` header.
    pub total: Option<u64>,
}

pub struct Client {
    agent: Agent,
    /// With the origin that it is for.
    authorization: Option<(String, String)>,
}

impl Client {
    pub fn new(url: &Url, password: Option<&str>) -> Client {
        let mut config = Agent::config_builder()
            .http_status_as_error(false)
            .user_agent(concat!("datumsync/", env!("CARGO_PKG_VERSION")))
            .timeout_connect(Some(PATIENCE))
            .timeout_recv_response(Some(PATIENCE))
            .timeout_recv_body(Some(MAX_DURATION));
        let roots = rustls_native_certs::load_native_certs().certs;
        let roots: Vec<_> = roots.iter().map(|root| Certificate::from_der(root).to_owned()).collect();
        #[allow(deprecated, reason = "the post-quantum provider takes minutes to build")]
        let provider = Arc::new(rustls::crypto::ring::default_provider());
        let tls = TlsConfig::builder().unversioned_rustls_crypto_provider(provider);
        config = config.tls_config(tls.root_certs(RootCerts::new_with_certs(&roots)).build());

        let decode = |text: &str| percent_decode_str(text).decode_utf8_lossy().into_owned();
        let basic = url.login.as_deref().map(|login| {
            let (user, own) = login.split_once(':').unwrap_or((login, ""));
            let pair = format!("{}:{}", decode(user), password.map_or_else(|| decode(own), str::to_owned));
            format!("Basic {}", base64::engine::general_purpose::STANDARD.encode(pair))
        });
        let authorization = basic.or_else(|| password.map(|token| format!("Bearer {token}")));
        Client { agent: config.build().into(), authorization: authorization.map(|value| (url.origin.clone(), value)) }
    }

    pub fn get(&self, url: &Url, path: &Path) -> Result<Answer> {
        let mut request = self.agent.get(format!("{}{}", url.origin, utf8_percent_encode(&url.target, UNSAFE)));
        if let Some((_, value)) = self.authorization.as_ref().filter(|(origin, _)| *origin == url.origin) {
            request = request.header("Authorization", value);
        }
        let mut response = request.call().map_err(explain)?;
        let status = response.status();
        let refusal = format!("the server answered {status}");
        match status.as_u16() {
            200 | 203 => {}
            408 | 429 | 500.. => return Err(Error::unavailable(refusal)),
            401 | 403 => {
                return Err(Error::data(refusal).with_cure("give a user in the address, or a token as `password`"));
            }
            _ => return Err(Error::data(refusal).with_cure("check the address")),
        }
        let headers = |name: &str| response.headers().get_all(name).into_iter().filter_map(|value| value.to_str().ok());
        let answer = Answer {
            url: Url::parse(&response.get_uri().to_string())?,
            content_type: headers("content-type").next().unwrap_or_default().to_lowercase(),
            next: headers("link").find_map(next_link),
            total: headers("x-total-count").find_map(|count| count.parse().ok()),
        };
        if answer.content_type.starts_with("text/html") {
            return Err(Error::data("the server sent a web page").with_cure("use the address of the data itself"));
        }
        let (mut body, mut file) = (response.body_mut().as_reader(), File::create(path)?);
        let (mut chunk, mut total) = (vec![0; 64 << 10], 0);
        while let length @ 1.. =
            body.read(&mut chunk).map_err(|error| Error::unavailable(format!("the download broke off: {error}")))?
        {
            total += length as u64;
            if total > MAX_BYTES {
                return Err(Error::data("it is larger than the limit of 64 GB").with_cure("download it by other means"));
            }
            file.write_all(&chunk[..length])?;
        }
        Ok(answer)
    }
}

/// From `<address>; rel="next", <address>; rel="last"`.
fn next_link(header: &str) -> Option<String> {
    let is_next = |parameter: &str| {
        let relations = parameter.trim().strip_prefix("rel=").unwrap_or_default();
        relations.trim_matches(['"', ',', ' ']).split(' ').any(|relation| relation.eq_ignore_ascii_case("next"))
    };
    let mut links = header.split('<').filter_map(|link| link.split_once('>'));
    links.find(|(_, parameters)| parameters.split(';').any(is_next)).map(|(address, _)| address.to_owned())
}

/// The library's own words for a bad address would quote it.
fn explain(error: ureq::Error) -> Error {
    use ureq::Error::*;
    match error {
        BadUri(_) | Http(_) => Error::usage("the address or the password holds characters that a request cannot")
            .with_cure("percent-encode them"),
        Io(error) if error.kind() == std::io::ErrorKind::InvalidData => {
            Error::data(error).with_cure("if the server's certificate is your own, name its authority in SSL_CERT_FILE")
        }
        Io(_) | Timeout(_) | HostNotFound | ConnectionFailed => {
            Error::unavailable(format!("the server cannot be reached: {error}"))
        }
        other => Error::data(other).with_cure("check the address"),
    }
}
