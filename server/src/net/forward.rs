//! Passes a client on to the owner of its destination.
//!
//! The client logs in here, and this server then logs in to the owner with the same password, so the logins and limits
//! of both hold. Batch ids belong to one owner, so the connection ends when the owner changes.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use canal_cluster::{RunningMonitor, Standing};
use canal_common::Backoff;
use canal_protocol::packet::{Ack, ClientAuth, Handshake, Packet, PacketType};
use canal_protocol::{frame, login};
use prost::Message;
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;

use super::framed::{Framed, invalid};
use super::quick_ack::QuickAck;
use super::tls::Socket;
use crate::slot::Slot;
use crate::{Secret, Server};

/// The magic number of a login that a server has passed on. It is not passed on again, so there is no circle.
pub(super) const FORWARDED: i32 = 0x6677_6421;
const MAX_LOGIN_FRAME: usize = 64 << 10;

/// A client that has logged in, and may be passed on.
pub(super) struct Visitor {
    pub(super) auth: ClientAuth,
    pub(super) seed: [u8; 8],
    pub(super) password_hash: Secret,
    pub(super) is_encrypted: bool,
}

/// A connection to an owner, on which a visitor is logged in.
pub(super) struct Forwarding {
    pub(super) link: Framed,
    monitor: RunningMonitor,
    owner: String,
}

fn has_left(standing: &Standing, owner: &str) -> bool {
    standing.is_active || standing.owner.as_deref() != Some(owner)
}

impl Forwarding {
    /// `None` leaves the request to this server. An owner that does not answer may be about to lose the destination,
    /// so it is given as long as an election.
    pub(super) async fn to_owner(
        server: &Server,
        destination: &str,
        visitor: &Visitor,
    ) -> Result<Option<Self>, String> {
        let (Some(cluster), Ok(slot)) = (server.cluster(), server.slot(destination)) else { return Ok(None) };
        let Slot::Contested(candidacy) = &*slot else { return Ok(None) };
        let mut backoff = Backoff::between(Duration::from_millis(50), Duration::from_millis(500));
        let (monitor, mut failure) = (&candidacy.monitor, None);
        let attempts = async {
            loop {
                candidacy.decided().await;
                let Standing { owner: Some(owner), certificate, is_active: false, .. } = monitor.standing()
                else {
                    return Ok(None);
                };
                let unserved =
                    |cause: &dyn std::fmt::Display| format!("{destination} runs at {owner}, but {cause}");
                failure.get_or_insert_with(|| unserved(&"that does not answer"));
                let attempt = async {
                    if owner == cluster.address {
                        return Err(io::Error::other("this server has the same address; set register_ip"));
                    }
                    visitor.log_in(&owner, certificate).await
                };
                let outcome = tokio::select! {
                    outcome = attempt => outcome,
                    () = monitor.until(|standing| has_left(standing, &owner)) => continue,
                };
                match outcome {
                    Ok(Ok(link)) => return Ok(Some(Self { link, monitor: monitor.clone(), owner })),
                    Ok(Err(refusal)) => {
                        return Err(unserved(&format_args!("that refuses the login: {refusal}")));
                    }
                    Err(error) => {
                        failure = Some(unserved(&format_args!("it cannot be reached from here: {error}")))
                    }
                }
                let _ = tokio::time::timeout(backoff.next_pause(), monitor.until(|it| has_left(it, &owner)))
                    .await;
            }
        };
        let outcome = tokio::time::timeout(cluster.patience, attempts).await;
        outcome.unwrap_or_else(|_| failure.map_or(Ok(None), Err))
    }

    /// Returns when either side closes, or the owner changes.
    pub(super) async fn serve(self, client: Framed) -> io::Result<()> {
        tokio::select! {
            outcome = client.splice(self.link) => outcome,
            () = self.monitor.until(|standing| has_left(standing, &self.owner)) => Ok(()),
        }
    }
}

impl Visitor {
    /// The inner error is the owner's refusal.
    async fn log_in(&self, owner: &str, certificate: Option<String>) -> io::Result<Result<Framed, String>> {
        let socket = TcpStream::connect(owner).await?;
        canal_common::tune_socket(&socket)?;
        let socket = match certificate {
            Some(digest) => {
                let connector = TlsConnector::from(Arc::new(canal_tls::pinned(digest).map_err(invalid)?));
                let name = socket.peer_addr()?.ip().into();
                Socket::Right(Box::new(connector.connect(name, QuickAck(socket)).await?.into()))
            }
            None if self.is_encrypted => {
                return Err(invalid("its client port has no TLS; give it a certificate"));
            }
            None => Socket::Left(QuickAck(socket)),
        };
        let mut link = Framed::new(socket, MAX_LOGIN_FRAME);
        let Handshake { seeds, .. } = receive(&mut link).await?;
        let token = login::rescramble(&self.auth.password, &self.seed, self.password_hash.expose(), &seeds);
        let auth = ClientAuth { password: token.unwrap_or_default().into(), ..self.auth.clone() };
        let packet =
            Packet { magic_number: Some(FORWARDED), ..Packet::new(PacketType::Clientauthentication, &auth) };
        link.send(&frame::encode(&packet), &[]).await?;
        let ack: Ack = receive(&mut link).await?;
        Ok(if ack.error_code() > 0 { Err(ack.error_message) } else { Ok(link) })
    }
}

async fn receive<M: Message + Default>(link: &mut Framed) -> io::Result<M> {
    let frame = link.receive().await?.ok_or_else(|| io::Error::other("it has closed the connection"))?;
    Packet::decode(frame).and_then(|packet| packet.decode_body()).map_err(invalid)
}
