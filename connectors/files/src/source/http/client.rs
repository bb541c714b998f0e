//! GET requests whose bodies go to a file.

use std::fs::{self, File};
use std::io::{Read, Write};
use std::path::{Path, PathBuf};
use std::sync::{Arc, mpsc};
use std::time::Duration;

use base64::Engine;
use datumsync_connector::{Error, Result};
use percent_encoding::{AsciiSet, CONTROLS, percent_decode_str, utf8_percent_encode};
use ureq::http::Response;
use ureq::tls::{Certificate, RootCerts, TlsConfig};
use ureq::{Agent, Body};

use super::url::Url;
use crate::stamp::hash_of;

const PATIENCE: Duration = Duration::from_secs(60);
const MAX_DURATION: Duration = Duration::from_secs(6 * 3600);
const MAX_BYTES: u64 = 64 << 30;
const MAX_REDIRECTS: usize = 10;

/// How often one request is made again because the server asks us to wait.
const MAX_RETRIES: u32 = 5;

/// What people paste into an address, but a request may not hold.
const UNSAFE: &AsciiSet = &CONTROLS.add(b' ').add(b'"').add(b'<').add(b'>').add(b'`');

pub struct Answer {
    /// Where it came from, after any redirection.
    pub url: Url,
    pub content_type: String,
    /// From the `Content-Disposition` header.
    pub file_name: Option<String>,
    /// From the `Link` header.
    pub next: Option<String>,
    /// From a header such as `X-Total-Count`.
    pub total: Option<u64>,
    /// From a header such as `X-Total-Pages`.
    pub page_count: Option<u64>,
    /// From the `ETag` header.
    pub tag: Option<String>,
}

/// A file as it was downloaded.
pub struct Edition {
    pub path: PathBuf,
    pub tag: Option<String>,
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
            .max_redirects(0)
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

    /// Follows redirections, and waits where the server limits the rate of requests. The login goes only to the
    /// server that it is for.
    fn ask(&self, mut url: Url, unless_tagged: Option<&str>) -> Result<(Url, Response<Body>)> {
        let (mut redirects, mut retries) = (0, 0);
        loop {
            let mut request = self.agent.get(format!("{}{}", url.origin, utf8_percent_encode(&url.target, UNSAFE)));
            let is_trusted = |origin: &String| [origin, &origin.replacen("http:", "https:", 1)].contains(&&url.origin);
            if let Some((_, value)) = self.authorization.as_ref().filter(|(origin, _)| is_trusted(origin)) {
                request = request.header("Authorization", value);
            }
            if let Some(tag) = unless_tagged {
                request = request.header("If-None-Match", tag);
            }
            let response = request.call().map_err(explain)?;
            let header = |name: &str| str::from_utf8(response.headers().get(name)?.as_bytes()).ok();
            let asked = header("retry-after").and_then(|seconds| seconds.parse().ok()).map(Duration::from_secs);
            let pause = asked.or((response.status() == 429).then(|| Duration::from_secs(1 << retries)));
            match (response.status().as_u16(), header("location"), pause) {
                (301..=303 | 307 | 308, Some(link), _) if redirects < MAX_REDIRECTS => {
                    url = url.resolve(link)?;
                    redirects += 1;
                }
                (429 | 503, _, Some(pause)) if retries < MAX_RETRIES && pause <= PATIENCE => {
                    std::thread::sleep(pause);
                    retries += 1;
                }
                _ => return Ok((url, response)),
            }
        }
    }

    /// Saves the body at `path`. Inside the answer is an error if the server says that there is nothing at `url`.
    pub fn get(&self, url: &Url, path: &Path) -> Result<Result<Answer>> {
        let (url, response) = self.ask(url.clone(), None)?;
        Client::receive(url, response, path)
    }

    /// Whether `url` gives what it gave before, which may be nothing. Where no tag tells, it comes again, to `spare`.
    pub fn still_has(&self, url: &Url, before: Option<&Edition>, spare: &Path) -> Result<bool> {
        let tag = before.and_then(|edition| edition.tag.as_deref());
        let (url, response) = self.ask(url.clone(), tag)?;
        if tag.is_some() && response.status() == 304 {
            return Ok(true);
        }
        if Client::receive(url, response, spare)?.is_err() {
            return Ok(before.is_none());
        }
        let is_same = before.map(|edition| hash_of(&edition.path)).transpose()? == Some(hash_of(spare)?);
        fs::remove_file(spare)?;
        Ok(is_same)
    }

    fn receive(url: Url, response: Response<Body>, path: &Path) -> Result<Result<Answer>> {
        let status = response.status();
        let refusal = format!("the server answered {status}");
        match status.as_u16() {
            200 | 203 => {}
            204 | 404 => return Ok(Err(Error::data(refusal).with_cure("check the address"))),
            408 | 429 | 500.. => return Err(Error::unavailable(refusal)),
            401 | 403 => {
                return Err(Error::data(refusal).with_cure("give a user in the address, or a token as `password`"));
            }
            _ => return Err(Error::data(refusal).with_cure("check the address")),
        }
        let headers = |name: &str| {
            response.headers().get_all(name).into_iter().map(|value| String::from_utf8_lossy(value.as_bytes()))
        };
        let number =
            |names: &[&str]| names.iter().find_map(|name| response.headers().get(*name)?.to_str().ok()?.parse().ok());
        let answer = Answer {
            url,
            content_type: headers("content-type").next().unwrap_or_default().to_lowercase(),
            file_name: headers("content-disposition")
                .find_map(|header| Some(parameter(&header, "filename")?.to_owned())),
            next: headers("link").find_map(|header| next_link(&header)),
            total: number(&["x-total-count", "x-total", "x-wp-total", "x-pagination-total-count"]),
            page_count: number(&["x-total-pages", "x-wp-totalpages", "x-pagination-page-count"]),
            tag: response.headers().get("etag").and_then(|tag| Some(tag.to_str().ok()?.to_owned())),
        };
        if answer.content_type.starts_with("text/html") {
            return Err(Error::data("the server sent a web page").with_cure("use the address of the data itself"));
        }
        save(response.into_body(), path).map(|()| Ok(answer))
    }
}

/// A thread reads, because the library cannot give up on a body that merely falls silent.
fn save(body: Body, path: &Path) -> Result<()> {
    let (send, chunks) = mpsc::sync_channel(4);
    std::thread::Builder::new().name("download".to_owned()).spawn(move || {
        let mut body = body.into_reader();
        loop {
            let mut chunk = vec![0; 64 << 10];
            let read = body.read(&mut chunk);
            let is_last = !matches!(read, Ok(1..));
            if send.send(read.map(|length| (chunk, length))).is_err() || is_last {
                return;
            }
        }
    })?;
    let broke_off = |cause: &dyn std::fmt::Display| Error::unavailable(format!("the download broke off: {cause}"));
    let (mut file, mut total) = (File::create(path)?, 0);
    loop {
        let next = chunks.recv_timeout(PATIENCE).map_err(|_| broke_off(&"nothing came for 60 s"))?;
        let (chunk, length @ 1..) = next.map_err(|error| broke_off(&error))? else { return Ok(()) };
        total += length as u64;
        if total > MAX_BYTES {
            return Err(Error::data("it is larger than the limit of 64 GB").with_cure("download it by other means"));
        }
        file.write_all(&chunk[..length])?;
    }
}

/// From a header such as `text/csv; charset="gbk"`.
pub fn parameter<'a>(header: &'a str, name: &str) -> Option<&'a str> {
    let mut pairs = header.split(';').filter_map(|pair| pair.split_once('='));
    let (_, value) = pairs.find(|(own, _)| own.trim().trim_end_matches('*').eq_ignore_ascii_case(name))?;
    Some(value.trim_matches([' ', '"']))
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
