//! `canal manager`: holds the configuration that nodes poll.

use std::net::SocketAddr;
use std::path::PathBuf;

use anyhow::{Context, ensure};
use canal_console::Manager;
use canal_server::{Certificate, Listener};
use tokio::net::TcpListener;

const PASSWORD_VARIABLE: &str = "CANAL_MANAGER_PASSWORD";

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// The database, which is created if it is missing
    #[arg(long, value_name = "FILE", default_value = "data/manager.redb")]
    database: PathBuf,
    /// Where nodes and operators connect
    #[arg(long, value_name = "IP:PORT", default_value = "127.0.0.1:8089")]
    listen: SocketAddr,
    /// The name that they log in with
    #[arg(long, value_name = "NAME", default_value = "admin")]
    user: String,
    /// A file that holds their password [default: the variable CANAL_MANAGER_PASSWORD]
    #[arg(long, value_name = "FILE")]
    password_file: Option<PathBuf>,
    /// A certificate chain in PEM, with which the port takes only HTTPS
    #[arg(long, value_name = "FILE")]
    tls_certificate: Option<PathBuf>,
    /// Its unencrypted key, in PEM [default: read from the same file]
    #[arg(long, value_name = "FILE", requires = "tls_certificate")]
    tls_key: Option<PathBuf>,
}

pub(crate) async fn run(arguments: Arguments) -> anyhow::Result<()> {
    let Arguments { database, listen, user, password_file, tls_certificate, tls_key } = arguments;
    ensure!(!user.is_empty() && !user.contains(':'), "--user needs a name without a colon");
    let password = password(password_file)?;
    let certificate = match &tls_certificate {
        Some(chain) => Some(Certificate::load(chain, tls_key.as_ref().unwrap_or(chain)).await?),
        None => None,
    };
    let termination = crate::signals::termination()?;
    let manager = Manager::open(&database)?;
    let listener = TcpListener::bind(listen).await;
    let listener = listener.with_context(|| format!("cannot listen on {listen}; choose another --listen"))?;
    if !listen.ip().is_loopback() && certificate.is_none() {
        tracing::warn!(
            "passwords cross the network in the clear; give a --tls-certificate, or put a TLS proxy in front of {listen}"
        );
    }
    tracing::info!("the manager listens on {}", listener.local_addr()?);
    tokio::select! {
        () = manager.serve(Listener::new(listener, certificate), &user, &password) => {}
        () = termination => {}
    }
    Ok(())
}

fn password(file: Option<PathBuf>) -> anyhow::Result<String> {
    let password = match file {
        Some(file) => {
            let text = std::fs::read_to_string(&file);
            let text = text.with_context(|| format!("cannot read the password file {}", file.display()))?;
            text.trim_start_matches('\u{feff}').trim_end_matches(['\r', '\n']).to_owned()
        }
        None => std::env::var(PASSWORD_VARIABLE).unwrap_or_default(),
    };
    ensure!(
        !password.is_empty() && !password.contains('\n'),
        "the manager needs a password of one line; put it in {PASSWORD_VARIABLE} or in a --password-file"
    );
    Ok(password)
}
