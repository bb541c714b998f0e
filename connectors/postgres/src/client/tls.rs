//! TLS, verified as far as `sslmode` asks.

use std::path::Path;
use std::sync::Arc;

use datumsync_connector::{Error, Result};
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{WebPkiSupportedAlgorithms, ring, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{ClientConfig, ClientConnection, DigitallySignedStruct, RootCertStore, SignatureScheme};
use sha2::{Digest, Sha256, Sha384, Sha512};

use super::address::{Address, SslMode};

pub fn start(address: &Address) -> Result<ClientConnection> {
    #[allow(deprecated, reason = "the post-quantum provider takes minutes to build")]
    let provider = Arc::new(ring::default_provider());
    let trusted = match address.root_certificates.as_deref() {
        _ if address.ssl_mode < SslMode::VerifyCa => Vec::new(),
        Some(path) if path != Path::new("system") => certificates(path)?,
        // Anyone can get some certificate from a public authority, so only the name proves anything.
        _ if address.ssl_mode == SslMode::VerifyCa => {
            return Err(Error::usage("sslmode=verify-ca needs a certificate to trust")
                .with_cure("name its file in sslrootcert, or use verify-full"));
        }
        _ => rustls_native_certs::load_native_certs().certs,
    };
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(trusted.iter().cloned());
    let algorithms = provider.signature_verification_algorithms;
    let checks_handshake = address.ssl_mode >= SslMode::VerifyCa || address.binds_channel;
    let verifier = Verifier { mode: address.ssl_mode, checks_handshake, trusted, roots, algorithms };
    let builder = ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions();
    let builder = builder.map_err(Error::system)?.dangerous().with_custom_certificate_verifier(Arc::new(verifier));
    let config = match &address.client_certificate {
        Some((certificate, key_file)) => {
            let key = PrivateKeyDer::from_pem_file(key_file).map_err(|error| unreadable(key_file, error))?;
            let config = builder.with_client_auth_cert(certificates(certificate)?, key);
            config.map_err(|error| unreadable(certificate, error))?
        }
        None => builder.with_no_client_auth(),
    };
    let name = ServerName::try_from(address.host.clone()).map_err(|_| Error::usage("the host's name is not valid"))?;
    ClientConnection::new(Arc::new(config), name).map_err(Error::system)
}

fn certificates(path: &Path) -> Result<Vec<CertificateDer<'static>>> {
    CertificateDer::pem_file_iter(path).and_then(Iterator::collect).map_err(|error| unreadable(path, error))
}

fn unreadable(path: &Path, error: impl ToString) -> Error {
    Error::usage(error.to_string()).at(path.display()).with_cure("name a readable PEM file without a passphrase")
}

/// The `tls-server-end-point` of RFC 5929: the certificate's hash, by the function that signs it.
pub fn channel_binding(certificate: &[u8]) -> Vec<u8> {
    const RSA: &[u8] = b"\x06\x09\x2a\x86\x48\x86\xf7\x0d\x01\x01";
    const ECDSA: &[u8] = b"\x06\x08\x2a\x86\x48\xce\x3d\x04\x03";
    let is_signed_with = |rsa: u8, ecdsa: u8| {
        let identifiers = [[RSA, &[rsa]].concat(), [ECDSA, &[ecdsa]].concat()];
        identifiers.iter().any(|identifier| certificate.windows(identifier.len()).any(|bytes| bytes == identifier))
    };
    match () {
        () if is_signed_with(13, 4) => Sha512::digest(certificate).to_vec(),
        () if is_signed_with(12, 3) => Sha384::digest(certificate).to_vec(),
        () => Sha256::digest(certificate).to_vec(),
    }
}

#[derive(Debug)]
struct Verifier {
    mode: SslMode,
    /// A signature by an unverified key proves nothing, and checking it would refuse old certificates.
    checks_handshake: bool,
    trusted: Vec<CertificateDer<'static>>,
    roots: RootCertStore,
    algorithms: WebPkiSupportedAlgorithms,
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        _ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        if self.mode >= SslMode::VerifyCa {
            let parsed = ParsedCertificate::try_from(certificate)?;
            // A self-signed certificate is commonly handed out as its own root.
            if !self.trusted.contains(certificate) {
                let algorithms = self.algorithms.all;
                verify_server_cert_signed_by_trust_anchor(&parsed, &self.roots, intermediates, now, algorithms)?;
            }
            if self.mode == SslMode::VerifyFull {
                verify_server_name(&parsed, name)?;
            }
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        match self.checks_handshake {
            true => verify_tls12_signature(message, certificate, signed, &self.algorithms),
            false => Ok(HandshakeSignatureValid::assertion()),
        }
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        match self.checks_handshake {
            true => verify_tls13_signature(message, certificate, signed, &self.algorithms),
            false => Ok(HandshakeSignatureValid::assertion()),
        }
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
