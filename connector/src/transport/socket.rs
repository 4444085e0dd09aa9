//! Opens a link to a broker.

use std::sync::Arc;
use std::time::Duration;

use canal_model::Address;
use canal_tls::{SslMode, TlsSettings};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;
use tokio_rustls::client::TlsStream;
use tokio_rustls::rustls::ClientConfig;
use tokio_util::either::Either;

use crate::{Error, Result};

/// For the name's lookup, TCP and TLS together.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(20);

pub(crate) type Socket = Either<TcpStream, TlsStream<TcpStream>>;

/// `broker` is its kind, for errors.
pub(crate) async fn dial(broker: &str, address: &Address, tls: &TlsSettings) -> Result<Socket> {
    let connect = async {
        let socket = TcpStream::connect((&*address.host, address.port)).await?;
        canal_common::tune_socket(&socket)?;
        if tls.mode == SslMode::Disabled {
            return Ok(Either::Left(socket));
        }
        let connector = TlsConnector::from(Arc::new(tls_config(tls).await?));
        let socket = connector.connect(address.host.clone().try_into()?, socket).await?;
        Ok::<_, Box<dyn std::error::Error + Send + Sync>>(Either::Right(socket))
    };
    let late = |_| Err(format!("no connection was made in {CONNECT_TIMEOUT:?}").into());
    let outcome = tokio::time::timeout(CONNECT_TIMEOUT, connect).await.unwrap_or_else(late);
    outcome.map_err(|cause| Error::transient(format_args!("cannot reach {broker} at {address}: {cause}")))
}

pub(crate) async fn tls_config(tls: &TlsSettings) -> Result<ClientConfig> {
    canal_tls::client_config(tls).await.map_err(Error::transient)
}
