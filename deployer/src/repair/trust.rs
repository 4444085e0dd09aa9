//! Whom a command believes over HTTPS.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Context;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::{WebPkiSupportedAlgorithms, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::{ClientConfig, DigitallySignedStruct, Error, SignatureScheme};

pub(super) enum Trust {
    System,
    /// The authorities in this file.
    Authorities(PathBuf),
    /// Only the first certificate in this file. It need not name the address, which is usually loopback.
    Exactly(PathBuf),
}

impl Trust {
    pub(super) fn client(&self) -> anyhow::Result<reqwest::ClientBuilder> {
        let builder = canal_instance_manager::http_client();
        Ok(match self {
            Self::System => builder,
            Self::Authorities(file) => {
                let roots = certificates(file)?.into_iter().map(|root| reqwest::Certificate::from_der(&root));
                builder.tls_certs_only(roots.collect::<Result<Vec<_>, _>>()?)
            }
            Self::Exactly(chain) => builder.tls_backend_preconfigured(pinned(chain)?),
        })
    }
}

/// The certificates in a PEM file, of which there is at least one.
fn certificates(path: &Path) -> anyhow::Result<Vec<CertificateDer<'static>>> {
    let text = std::fs::read(path).with_context(|| format!("cannot read {}", path.display()))?;
    let text = text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&text);
    let found = CertificateDer::pem_slice_iter(text).collect::<Result<Vec<_>, _>>().ok();
    found
        .filter(|all| !all.is_empty())
        .with_context(|| format!("{} holds no certificate in PEM", path.display()))
}

fn pinned(chain: &Path) -> anyhow::Result<ClientConfig> {
    #[allow(deprecated, reason = "the provider of the database links")]
    let provider = rustls::crypto::ring::default_provider();
    let pin = Pin {
        certificate: certificates(chain)?.swap_remove(0),
        algorithms: provider.signature_verification_algorithms,
    };
    let builder =
        ClientConfig::builder_with_provider(provider.into()).with_safe_default_protocol_versions()?;
    Ok(builder.dangerous().with_custom_certificate_verifier(Arc::new(pin)).with_no_client_auth())
}

#[derive(Debug)]
struct Pin {
    certificate: CertificateDer<'static>,
    algorithms: WebPkiSupportedAlgorithms,
}

impl ServerCertVerifier for Pin {
    fn verify_server_cert(
        &self,
        presented: &CertificateDer<'_>,
        _: &[CertificateDer<'_>],
        _: &ServerName<'_>,
        _: &[u8],
        _: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        let is_ours = *presented == self.certificate;
        let refusal = || Error::General("the server's certificate is not the configured one".to_owned());
        is_ours.then(ServerCertVerified::assertion).ok_or_else(refusal)
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls12_signature(message, certificate, signature, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls13_signature(message, certificate, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
