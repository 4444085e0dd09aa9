//! Whom a command believes over HTTPS.

use std::path::{Path, PathBuf};

use anyhow::Context;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;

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
            Self::Exactly(chain) => {
                let digest = canal_tls::digest(&certificates(chain)?[0]);
                builder.tls_backend_preconfigured(canal_tls::pinned(digest)?)
            }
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
