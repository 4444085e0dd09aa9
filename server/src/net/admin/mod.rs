//! Internal to canal, and no part of this crate's promise: the port behind canal-admin's buttons and log view.

mod client;
mod logs;
mod packets;

use std::io;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use canal_web::{Login, Throttle};
use prost::Message;
use tokio::net::TcpListener;

pub use self::client::Client;
use self::packets::{
    Ack, ClientAuth, Handshake, InstanceAdmin, LogAdmin, Packet, PacketType, ServerAdmin, frame, type_name,
};
use super::framed::{Framed, invalid, seed};
use super::listener::{accept, report};
use super::tls::Socket;
use crate::{Server, check_destination};

const MAX_CONNECTIONS: usize = 128;
const MAX_FRAME_BYTES: usize = 64 << 10;
const LOGIN_TIMEOUT: Duration = Duration::from_secs(10);

/// What an operator asks of a server or of an instance.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Order {
    /// Start it.
    Start,
    /// Stop it.
    Stop,
    /// Stop it, and start it again.
    Restart,
}

/// What the admin port acts on.
pub trait Administration: Send + Sync + 'static {
    /// Whether the server runs.
    fn is_running(&self) -> bool;
    /// What runs the instances.
    fn server(&self) -> &Server;
    /// Whether it was done; `false` also if the server was so already.
    fn order_server(&self, order: Order) -> impl Future<Output = bool> + Send;
    /// Whether `destination` is known, and nothing failed.
    fn order_instance(&self, destination: &str, order: Order) -> impl Future<Output = bool> + Send;

    /// Asks for the configuration now, and returns once all of it has been tried. By default there is none to ask for.
    fn refresh(&self) -> impl Future<Output = ()> + Send {
        async {}
    }

    /// Hands an instance to another server of the cluster, or stops it where there is no cluster.
    fn release(&self, destination: &str) -> impl Future<Output = bool> + Send;
}

/// Serves the port until the future is dropped. If `login` has no password, only this machine is let in.
pub async fn serve(listener: TcpListener, login: Login, log_dir: PathBuf, target: Arc<impl Administration>) {
    let port = Arc::new(Port { login, throttle: Throttle::default(), log_dir, target });
    accept(listener, MAX_CONNECTIONS, |socket, peer| {
        let port = port.clone();
        async move {
            let link = Framed::new(Socket::Left(socket), MAX_FRAME_BYTES);
            report(peer, "admin", port.converse(link, peer).await);
        }
    })
    .await;
}

struct Port<T> {
    login: Login,
    throttle: Throttle,
    log_dir: PathBuf,
    target: Arc<T>,
}

impl<T: Administration> Port<T> {
    async fn converse(&self, mut link: Framed, peer: SocketAddr) -> io::Result<()> {
        tokio::time::timeout(LOGIN_TIMEOUT, self.log_in(&mut link, peer)).await??;
        while let Some(request) = link.receive().await? {
            let answer = self.answer(Packet::decode(request).map_err(invalid)?, peer).await;
            let ack = answer.map_or_else(|refusal| refusal, |result| Ack::new(0, result));
            link.send(&frame(PacketType::Ack, &ack), &[]).await?;
        }
        Ok(())
    }

    async fn log_in(&self, link: &mut Framed, peer: SocketAddr) -> io::Result<()> {
        let seed = seed()?;
        link.send(&frame(PacketType::Handshake, &Handshake { seeds: seed.to_vec() }), &[]).await?;
        let request = link.receive().await?.ok_or(io::ErrorKind::UnexpectedEof)?;
        let packet = Packet::decode(request).map_err(invalid)?;
        if packet.r#type() != PacketType::Login {
            return Err(invalid("its first request is not a login"));
        }
        let auth = ClientAuth::decode(packet.body).map_err(invalid)?;
        let refusal = refusal(&self.login, &auth, &seed, peer);
        self.throttle.attempt(|| refusal.is_none()).await.map_err(|crowded| invalid(crowded.1))?;
        if let Some(cause) = refusal {
            let ack = Ack::new(300, format!("auth failed for user:{}", auth.username));
            link.send(&frame(PacketType::Ack, &ack), &[]).await?;
            return Err(invalid(cause));
        }
        link.set_idle_limits(auth.net_read_timeout, auth.net_write_timeout);
        link.send(&frame(PacketType::Ack, &Ack::new(0, "")), &[]).await
    }

    async fn answer(&self, packet: Packet, peer: SocketAddr) -> Result<String, Ack> {
        let unreadable = |error| Ack::new(400, format!("the request cannot be read: {error}"));
        match packet.r#type() {
            PacketType::Server => {
                self.server(ServerAdmin::decode(packet.body).map_err(unreadable)?, peer).await
            }
            PacketType::Instance => {
                self.instance(InstanceAdmin::decode(packet.body).map_err(unreadable)?, peer).await
            }
            PacketType::Log => self.log(LogAdmin::decode(packet.body).map_err(unreadable)?).await,
            _ => Err(Ack::new(300, format!("packet type: {} is NOT supported!", type_name(packet.r#type)))),
        }
    }

    async fn server(&self, ServerAdmin { action }: ServerAdmin, peer: SocketAddr) -> Result<String, Ack> {
        let order = match action.as_str() {
            "check" => return Ok(digit(self.target.is_running())),
            "list" => return Ok(self.target.server().running().join(",")),
            // Java Canal lacks these three.
            "errors" => return Ok(serde_json::json!(self.target.server().problems(None)).to_string()),
            "refresh" => {
                self.target.refresh().await;
                return Ok(digit(true));
            }
            "status" => {
                self.target.server().measure_all().await;
                return Ok(serde_json::json!(self.target.server().statuses()).to_string());
            }
            "start" => Order::Start,
            "stop" => Order::Stop,
            "restart" => Order::Restart,
            _ => return Err(Ack::new(301, format!("ServerAdmin action: {action} is unknown"))),
        };
        tracing::info!("{peer} orders the server to {action}");
        Ok(digit(self.target.order_server(order).await))
    }

    async fn instance(&self, request: InstanceAdmin, peer: SocketAddr) -> Result<String, Ack> {
        let InstanceAdmin { destination, action } = request;
        let order = match action.as_str() {
            "check" => return Ok(digit(self.target.server().running().contains(&destination))),
            "start" => Order::Start,
            "stop" => Order::Stop,
            "release" => return Ok(digit(self.target.release(&destination).await)),
            "restart" => Order::Restart,
            _ => return Err(Ack::new(301, format!("InstanceAdmin action: {action} is unknown"))),
        };
        if check_destination(&destination).is_err() {
            return Ok(digit(false));
        }
        tracing::info!("{peer} orders {destination} to {action}");
        Ok(digit(self.target.order_instance(&destination, order).await))
    }

    async fn log(&self, request: LogAdmin) -> Result<String, Ack> {
        let (folder, file) = match request.r#type.as_str() {
            "server" => ("canal".to_owned(), "canal.log".to_owned()),
            "instance" if request.file.is_empty() => {
                (request.destination.clone(), format!("{}.log", request.destination))
            }
            "instance" => (request.destination, request.file),
            other => return Err(Ack::new(301, format!("LogAdmin type: {other} is unknown"))),
        };
        let (root, lines) = (self.log_dir.clone(), usize::try_from(request.count).unwrap_or(0));
        let read = tokio::task::spawn_blocking(move || match request.action.as_str() {
            "list" => logs::list(&root, &folder),
            _ => logs::tail(&root, &folder, &file, lines),
        });
        let text = read.await.map_err(io::Error::other).flatten();
        text.map_err(|error| Ack::new(400, format!("the log cannot be read: {error}")))
    }
}

/// Why `peer` is not let in, for the server's log.
fn refusal(login: &Login, auth: &ClientAuth, seed: &[u8], peer: SocketAddr) -> Option<&'static str> {
    if login.password_hash.expose().is_empty() && !peer.ip().to_canonical().is_loopback() {
        return Some("with no admin password only localhost is served; set one");
    }
    (!login.admits(&auth.username, &auth.password, seed)).then_some("it has failed to log in")
}

/// canal-admin reads a yes or no as a number.
fn digit(yes: bool) -> String {
    u8::from(yes).to_string()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn with_no_password_only_this_machine_is_let_in() {
        let is_let_in = |peer: &str| {
            refusal(&Login::default(), &ClientAuth::default(), &[], peer.parse().unwrap()).is_none()
        };
        assert_eq!(["127.0.0.1:1", "[::1]:1", "[::ffff:127.0.0.1]:1"].map(is_let_in), [true; 3]);
        assert_eq!(["192.0.2.1:1", "[2001:db8::1]:1", "[::ffff:192.0.2.1]:1"].map(is_let_in), [false; 3]);
    }
}
