//! The server's side of TLS.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio::io::AsyncReadExt;
use tokio_rustls::{TlsAcceptor, TlsStream};
use tokio_util::either::Either;

use super::quick_ack::QuickAck;
use crate::{Error, Result, lock};

const MAX_FILE_BYTES: u64 = 1 << 20;

/// A connection, plain or encrypted.
pub(super) type Socket = Either<QuickAck, Box<TlsStream<QuickAck>>>;

/// What a port proves its name with.
///
/// The files are read for each new connection, so a renewal needs no restart. While they cannot be used, as
/// when only one of them is renewed, the last good pair stands.
#[derive(Clone)]
pub struct Certificate(Arc<Files>);

struct Files {
    chain: PathBuf,
    key: PathBuf,
    last: Mutex<Loaded>,
    /// Held from a read to its effect, so that a slow read cannot undo a later one.
    reading: tokio::sync::Mutex<()>,
}

#[derive(Clone)]
struct Loaded {
    texts: (Vec<u8>, Vec<u8>),
    acceptor: TlsAcceptor,
    digest: String,
    /// What has been logged about the files since.
    complaint: Option<Error>,
}

impl Certificate {
    /// Reads a `chain`, which begins with the server's own certificate, and its unencrypted `key`. Both are
    /// PEM, and they may be one file.
    pub async fn load(chain: impl Into<PathBuf>, key: impl Into<PathBuf>) -> Result<Self> {
        let (chain, key) = (chain.into(), key.into());
        let last = Loaded::read(&chain, &key, None).await?.into();
        Ok(Self(Arc::new(Files { chain, key, last, reading: Default::default() })))
    }

    /// That of the certificate which was read last.
    pub(super) fn digest(&self) -> String {
        lock(&self.0.last).digest.clone()
    }

    async fn acceptor(&self) -> TlsAcceptor {
        let Files { chain, key, last, reading } = &*self.0;
        let _turn = reading.lock().await;
        let known = lock(last).clone();
        let read = Loaded::read(chain, key, Some(known)).await;
        let mut last = lock(last);
        match read {
            Ok(loaded) => *last = loaded,
            Err(error) if last.complaint.as_ref() == Some(&error) => {}
            Err(error) => {
                tracing::warn!("{error}. Until then the earlier certificate is used");
                last.complaint = Some(error);
            }
        }
        last.acceptor.clone()
    }
}

impl std::fmt::Debug for Certificate {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Certificate").field("chain", &self.0.chain).finish_non_exhaustive()
    }
}

impl Loaded {
    async fn read(chain: &Path, key: &Path, known: Option<Self>) -> Result<Self> {
        let texts = (read(chain).await?, read(key).await?);
        let (acceptor, digest) = match known.filter(|known| known.texts == texts) {
            Some(known) => (known.acceptor, known.digest),
            None => acceptor((chain, &texts.0), (key, &texts.1))?,
        };
        Ok(Self { texts, acceptor, digest, complaint: None })
    }
}

async fn read(path: &Path) -> Result<Vec<u8>> {
    let mut text = Vec::new();
    let reading =
        async { tokio::fs::File::open(path).await?.take(MAX_FILE_BYTES).read_to_end(&mut text).await };
    reading
        .await
        .map_err(|error| unusable(path, &format!("cannot be read: {error}; check its path and rights")))?;
    Ok(text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&text).to_vec())
}

/// Also gives the digest of the chain's first certificate. The parser's own errors are left out, since they can quote a key.
fn acceptor(
    (chain_path, chain): (&Path, &[u8]),
    (key_path, key): (&Path, &[u8]),
) -> Result<(TlsAcceptor, String)> {
    let no_chain = || {
        unusable(chain_path, "holds no usable certificate; give an X.509 v3 one in PEM (BEGIN CERTIFICATE)")
    };
    let no_key = || {
        unusable(
            key_path,
            "holds no usable private key; give an unencrypted RSA, ECDSA or Ed25519 key in PEM",
        )
    };
    let chain = CertificateDer::pem_slice_iter(chain).collect::<Result<Vec<_>, _>>().ok();
    let chain = chain.filter(|chain| !chain.is_empty()).ok_or_else(no_chain)?;
    let digest = canal_tls::digest(&chain[0]);
    let key = PrivateKeyDer::from_pem_slice(key).map_err(|_| no_key())?;
    #[allow(deprecated, reason = "the provider of the database links")]
    let builder =
        rustls::ServerConfig::builder_with_provider(rustls::crypto::ring::default_provider().into());
    let builder =
        builder.with_safe_default_protocol_versions().map_err(Error::invalid)?.with_no_client_auth();
    let config = builder.with_single_cert(chain, key).map_err(|error| match error {
        rustls::Error::InconsistentKeys(_) => {
            let chain = chain_path.display();
            unusable(
                key_path,
                &format!("does not hold the key of the first certificate in {chain}; give a pair"),
            )
        }
        rustls::Error::InvalidCertificate(_) => no_chain(),
        _ => no_key(),
    })?;
    Ok((Arc::new(config).into(), digest))
}

fn unusable(path: &Path, cause: &str) -> Error {
    Error::invalid(format_args!("{} {cause}", path.display()))
}

/// Makes the handshake within `limit`, if the port has a `certificate`.
pub(super) async fn secure(
    socket: QuickAck,
    certificate: Option<Certificate>,
    limit: Duration,
) -> io::Result<Socket> {
    let Some(certificate) = certificate else { return Ok(Either::Left(socket)) };
    // Boxed, so that the task of a plain connection has no room to keep for it.
    let handshake =
        Box::pin(
            async move { certificate.acceptor().await.accept(socket).await.map(|it| Box::new(it.into())) },
        );
    match tokio::time::timeout(limit, handshake).await {
        Ok(Ok(socket)) => Ok(Either::Right(socket)),
        Ok(Err(error)) => Err(io::Error::new(error.kind(), format!("the TLS handshake has failed: {error}"))),
        Err(_) => {
            let message = format!("no TLS handshake in {limit:?}; this port takes only TLS");
            Err(io::Error::new(io::ErrorKind::InvalidData, message))
        }
    }
}
