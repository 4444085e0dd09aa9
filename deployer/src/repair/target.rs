//! Reaches a destination through the HTTP API: that of the running server, or else one of our own.

use std::io::Write;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::time::Duration;

use anyhow::{Context, anyhow, bail};
use canal_instance_manager::{ConfigSource, ServerSettings};
use canal_protocol::login::hash_password;
use canal_server::{ErrorKind, Login, Server, Storage};
use reqwest::{Method, StatusCode};
use serde_json::Value;
use tokio::net::TcpListener;

use crate::conf::Conf;

const PASSWORD_VARIABLE: &str = "CANAL_ADMIN_PASSWORD";

#[derive(clap::Args)]
pub(crate) struct Target {
    /// The destination's name
    destination: String,
    #[command(flatten)]
    conf: Conf,
    /// Ask the server at this HTTP address, and read no configuration. The admin password is taken from
    /// CANAL_ADMIN_PASSWORD
    #[arg(long, value_name = "HOST:PORT")]
    server: Option<String>,
    /// The admin user of that server
    #[arg(long, requires = "server", default_value = "admin")]
    user: String,
    /// Print the answer as JSON
    #[arg(long)]
    json: bool,
}

struct Endpoint {
    address: String,
    user: String,
    password: Option<String>,
}

struct Call<'a> {
    method: Method,
    /// Below `/api/v1/instances`.
    path: Vec<&'a str>,
    arguments: Value,
}

impl Target {
    /// Makes one call, and prints the answer as `describe` puts it.
    pub(super) async fn ask(
        &self,
        method: Method,
        path: &[&str],
        arguments: Value,
        describe: fn(&Value) -> String,
    ) -> anyhow::Result<()> {
        canal_server::check_destination(&self.destination)?;
        let call = Call { method, path: [&[&*self.destination], path].concat(), arguments };
        let answer = match self.server.clone() {
            Some(address) => {
                Endpoint { address, user: self.user.clone(), password: std::env::var(PASSWORD_VARIABLE).ok() }
                    .make(&call)
                    .await
            }
            None => self.by_configuration(&call).await,
        }?;
        let text = if self.json { format!("{answer:#}\n") } else { describe(&answer) };
        Ok(std::io::stdout().write_all(text.as_bytes())?)
    }

    async fn by_configuration(&self, call: &Call<'_>) -> anyhow::Result<Value> {
        let mut source = self.conf.open().await?;
        let names = source.destinations().await.map_err(|error| anyhow!(error))?;
        if !names.contains(&self.destination) {
            bail!(
                "{} has no destination {}; it has: {}",
                self.conf.conf.display(),
                self.destination,
                names.join(", ")
            );
        }
        let (server, settings) = (Server::new(), source.settings().clone());
        // Whoever holds the data folder does the work.
        let obstacle = match source.definition(&self.destination).await {
            Ok(config) if config.settings.storage.place == Storage::Memory => {
                format!("the cursors of {} are kept only in memory", self.destination)
            }
            Ok(config) => match server.open(&self.destination, config.settings).await {
                Ok(()) => return in_this_process(&server, call).await,
                Err(error) if error.kind() == ErrorKind::InUse => error.to_string(),
                Err(error) => return Err(error.into()),
            },
            Err(error) => error.to_string(),
        };
        let needs_server =
            || format!("{obstacle}\nSo only the running server can do this, but it cannot be asked");
        let endpoint = Endpoint::of(&settings)
            .context("its HTTP port is closed; stop it first")
            .with_context(needs_server)?;
        let answer = endpoint.make(call).await;
        answer
            .map_err(|error| if error.is::<reqwest::Error>() { error.context(needs_server()) } else { error })
    }
}

async fn in_this_process(server: &Server, call: &Call<'_>) -> anyhow::Result<Value> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
    let password = format!("{:x}{:x}", getrandom::u64()?, getrandom::u64()?);
    let mut login = Login::default();
    login.password_hash = hash_password(&password).into();
    let endpoint = Endpoint {
        address: listener.local_addr()?.to_string(),
        user: String::new(),
        password: Some(password),
    };
    let answer = tokio::select! {
        answer = endpoint.make(call) => answer,
        () = server.serve_http(listener, login) => Err(anyhow!("the listener has closed")),
    };
    server.shutdown().await?;
    answer
}

impl Endpoint {
    fn of(settings: &ServerSettings) -> Option<Self> {
        let ip = match settings.bind {
            IpAddr::V4(ip) if ip.is_unspecified() => Ipv4Addr::LOCALHOST.into(),
            IpAddr::V6(ip) if ip.is_unspecified() => Ipv6Addr::LOCALHOST.into(),
            ip => ip,
        };
        let configured = settings.admin_password.as_ref().map(|password| password.expose().to_owned());
        Some(Self {
            address: SocketAddr::new(ip, settings.http_port?).to_string(),
            user: settings.admin_login.user.clone(),
            password: configured.or_else(|| std::env::var(PASSWORD_VARIABLE).ok()),
        })
    }

    async fn make(&self, call: &Call<'_>) -> anyhow::Result<Value> {
        let scheme = if self.address.contains("://") { "" } else { "http://" };
        let mut url =
            url::Url::parse(&format!("{scheme}{}", self.address)).context("--server: expected host:port")?;
        url.path_segments_mut()
            .ok()
            .context("--server: expected host:port")?
            .pop_if_empty()
            .extend(["api", "v1", "instances"])
            .extend(&call.path);
        let http = canal_instance_manager::http_client().connect_timeout(Duration::from_secs(5)).build()?;
        let mut request = http.request(call.method.clone(), url);
        request = if call.method == Method::PUT {
            request.json(&call.arguments)
        } else {
            request.query(&call.arguments)
        };
        if let Some(password) = &self.password {
            request = request.basic_auth(&self.user, Some(password));
        }
        let response = request.send().await?;
        let status = response.status();
        let answer: Value = response
            .json()
            .await
            .ok()
            .with_context(|| format!("{} is not canal's HTTP port", self.address))?;
        match answer["error"].as_str() {
            Some(error) if status == StatusCode::UNAUTHORIZED => {
                bail!("{error}; put the password in {PASSWORD_VARIABLE}")
            }
            Some(error) => bail!("{error}"),
            None => Ok(answer),
        }
    }
}
