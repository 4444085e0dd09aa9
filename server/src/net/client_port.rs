//! Canal's client protocol.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use canal_protocol::packet::{
    Ack, ClientAck, ClientAuth, ClientRollback, Get, Handshake, Messages, Packet, PacketType, Sub, Unsub,
};
use canal_protocol::{Message, frame};
use canal_web::FAILED_LOGIN_DELAY;
use futures::FutureExt;
use futures::future::BoxFuture;
use prost::Message as _;

use super::forward::{FORWARDED, Forwarding, Visitor};
use super::framed::{Framed, invalid, seed};
use super::listener::{Listener, accept, report};
use super::tls::{self, Certificate};
use crate::slot::Slot;
use crate::status::Outcome;
use crate::subscription::Reader;
use crate::{Batch, ClientPortSettings, Consumer, Server, Wait, lock};

impl Server {
    /// Serves Canal clients until the future is dropped, which closes their connections.
    pub async fn serve_clients(&self, listener: impl Into<Listener>, settings: ClientPortSettings) {
        serve(self.clone(), listener.into(), Arc::new(settings)).await;
    }
}

/// The future is boxed so that it is compiled here, with this crate's optimisation, and not in the caller's.
fn serve(server: Server, listener: Listener, settings: Arc<ClientPortSettings>) -> BoxFuture<'static, ()> {
    let Listener { socket, certificate } = listener;
    show_certificate(&server, certificate.as_ref());
    accept(socket, settings.max_connections, move |socket, peer| {
        let (server, settings, certificate) = (server.clone(), settings.clone(), certificate.clone());
        let conversation = async move {
            let socket = tls::secure(socket, certificate.clone(), settings.login_timeout).await;
            // It may have been renewed just now.
            show_certificate(&server, certificate.as_ref());
            let link = Framed::new(socket?, settings.max_frame_bytes);
            Connection {
                server,
                link,
                peer,
                reader: Reader::next(),
                destination: None,
                visitor: None,
                home: None,
            }
            .serve(&settings, certificate.is_some())
            .await
        };
        conversation.map(move |outcome| report(peer, "client", outcome))
    })
    .boxed()
}

fn show_certificate(server: &Server, certificate: Option<&Certificate>) {
    if let Some((cluster, certificate)) = server.cluster().zip(certificate) {
        cluster.coordinator.show_certificate(&certificate.digest());
    }
}

struct Connection {
    server: Server,
    link: Framed,
    peer: SocketAddr,
    reader: Arc<Reader>,
    /// That of the request which is being answered.
    destination: Option<String>,
    /// Present while the connection may yet be passed on to another server.
    visitor: Option<Box<Visitor>>,
    /// Where servers pass clients on, the first destination that was served here.
    home: Option<String>,
}

/// What all requests begin with.
#[derive(prost::Message)]
struct Addressed {
    #[prost(string, tag = "1")]
    destination: String,
}

enum Reply {
    Nothing,
    Done,
    Entries(Option<Batch>),
    /// The peer left during a get.
    Gone,
}

impl Connection {
    async fn serve(mut self, settings: &ClientPortSettings, is_encrypted: bool) -> io::Result<()> {
        let login = tokio::time::timeout(settings.login_timeout, self.log_in(settings, is_encrypted));
        if let Some(forwarding) = login.await?? {
            return Box::pin(forwarding.serve(self.link)).await;
        }
        while let Some(frame) = self.link.receive().await? {
            let (packet, asked_at) = (Packet::decode(frame).map_err(invalid)?, Instant::now());
            let answer = match self.route_request(&packet).await {
                Ok(None) => self.answer(&packet).await,
                Ok(Some(mut forwarding)) => {
                    forwarding.link.send(&frame::encode(&packet), &[]).await?;
                    return Box::pin(forwarding.serve(self.link)).await;
                }
                Err(cause) => {
                    tracing::warn!("{} is not served: {cause}", self.peer);
                    Err(self.failure(cause))
                }
            };
            let must_reconnect = answer.is_err() && self.has_lost_home();
            let (outcome, head, entries) = match answer {
                Ok(Reply::Nothing) => (Outcome::Served, Vec::new(), Vec::new()),
                Ok(Reply::Done) => (Outcome::Served, encode(PacketType::Ack, &Ack::default()), Vec::new()),
                Ok(Reply::Entries(Some(batch))) => (Outcome::Served, head_of(&batch), batch.parts),
                Ok(Reply::Entries(None)) => {
                    let empty = Messages { batch_id: Message::EMPTY_ID, messages: Vec::new() };
                    (Outcome::EmptyGet, encode(PacketType::Messages, &empty), Vec::new())
                }
                Ok(Reply::Gone) => break,
                Err(refusal) => {
                    (Outcome::Refused(refusal.error_code()), encode(PacketType::Ack, &refusal), Vec::new())
                }
            };
            let name = self.destination.take();
            let instance = name.as_ref().and_then(|name| self.server.instance(name).ok());
            if let Some(name) = name.filter(|_| instance.is_some() || !entries.is_empty()) {
                self.settle_at(name);
            }
            // Only a destination that exists is counted, so no client can make the metrics grow.
            if let Some(instance) = instance {
                let bytes = head.len() + entries.iter().map(|part| part.len()).sum::<usize>();
                lock(&instance.requests).count(type_name(&packet), outcome, bytes, asked_at.elapsed());
            }
            if !head.is_empty() {
                self.link.send(&head, &entries).await?;
            }
            if must_reconnect {
                break;
            }
        }
        Ok(())
    }

    fn forwards(&self) -> bool {
        self.server.cluster().is_some_and(|cluster| cluster.forwards)
    }

    /// Keeps the connection here from now on, since it may have been given batches.
    fn settle_at(&mut self, destination: String) {
        if self.home.is_none() && self.forwards() {
            self.visitor = None;
            self.home = Some(destination);
        }
    }

    fn has_lost_home(&self) -> bool {
        self.home.as_ref().is_some_and(|home| self.server.instance(home).is_err())
    }

    async fn route_request(&self, packet: &Packet) -> Result<Option<Forwarding>, String> {
        // Every request has its destination in the same field.
        match self.visitor.as_ref().and_then(|_| packet.decode_body::<Addressed>().ok()) {
            Some(request) => {
                self.route(&request.destination, packet.r#type() == PacketType::Subscription).await
            }
            None => Ok(None),
        }
    }

    async fn route(&self, destination: &str, subscribes: bool) -> Result<Option<Forwarding>, String> {
        let Some(visitor) = &self.visitor else { return Ok(None) };
        let slot = self.server.slot(destination);
        let Ok(Slot::Contested(candidacy)) = slot.as_deref() else { return Ok(None) };
        // A lazy standby must be ready to take over from the owner that it passes a client on to.
        if subscribes || candidacy.monitor.standing().owner.is_some() {
            candidacy.monitor.wake();
        }
        Box::pin(Forwarding::to_owner(&self.server, destination, visitor)).await
    }

    async fn send(&mut self, r#type: PacketType, message: &impl prost::Message) -> io::Result<()> {
        self.link.send(&encode(r#type, message), &[]).await
    }

    async fn log_in(
        &mut self,
        settings: &ClientPortSettings,
        is_encrypted: bool,
    ) -> io::Result<Option<Forwarding>> {
        let seed = seed()?;
        self.send(PacketType::Handshake, &Handshake { seeds: seed.to_vec().into(), ..Handshake::default() })
            .await?;
        let (auth, is_forwarded) = loop {
            let frame = self.link.receive().await?.ok_or(io::ErrorKind::UnexpectedEof)?;
            let packet = Packet::decode(frame).map_err(invalid)?;
            let auth: ClientAuth = packet.decode_body().map_err(invalid)?;
            if settings.login.admits(&auth.username, &auth.password, &seed) {
                break (auth, packet.magic_number == Some(FORWARDED));
            }
            tracing::warn!("{} has failed to log in", self.peer);
            tokio::time::sleep(FAILED_LOGIN_DELAY).await;
            self.send(PacketType::Ack, &Ack::error(400, format!("auth failed for user:{}", auth.username)))
                .await?;
        };
        if self.forwards() && !is_forwarded {
            let password_hash = settings.login.password_hash.clone();
            self.visitor = Some(Box::new(Visitor { auth: auth.clone(), seed, password_hash, is_encrypted }));
        }
        let subscribes = !auth.destination.is_empty() && !auth.client_id.is_empty();
        let forwarding =
            if subscribes { self.route(&auth.destination, true).await.map_err(invalid)? } else { None };
        if subscribes && forwarding.is_none() {
            let consumer = self
                .consumer(auth.destination.clone(), &auth.client_id)
                .map_err(|refusal| invalid(refusal.error_message))?;
            consumer.subscribe(&auth.filter).await.map_err(invalid)?;
            self.settle_at(auth.destination);
        }
        self.link.set_idle_limits(auth.net_read_timeout, auth.net_write_timeout);
        self.send(PacketType::Ack, &Ack::default()).await.map(|()| forwarding)
    }

    async fn answer(&mut self, packet: &Packet) -> Result<Reply, Ack> {
        let outcome = match PacketType::try_from(packet.r#type) {
            Ok(PacketType::Subscription) => {
                let sub: Sub = self.body(packet)?;
                self.consumer(sub.destination, &sub.client_id)?
                    .subscribe(&sub.filter)
                    .await
                    .map(|()| Reply::Done)
            }
            Ok(PacketType::Unsubscription) => {
                let unsub: Unsub = self.body(packet)?;
                self.consumer(unsub.destination, &unsub.client_id)?.unsubscribe().await.map(|()| Reply::Done)
            }
            Ok(PacketType::Get) => {
                let get: Get = self.body(packet)?;
                let (size, wait) = (get.fetch_size.max(0).cast_unsigned(), wait_of(&get));
                let consumer = self.consumer(get.destination, &get.client_id)?;
                tokio::select! {
                    biased;
                    batch = consumer.get(size, wait) => batch.map(Reply::Entries),
                    () = self.link.closed() => Ok(Reply::Gone),
                }
            }
            Ok(PacketType::Clientack) => {
                let ack: ClientAck = self.body(packet)?;
                let consumer = self.consumer(ack.destination, &ack.client_id)?;
                match ack.batch_id {
                    0 => {
                        return Err(Ack::error(
                            402,
                            format!("batchId should assign value. Ack: client_id: {:?}", ack.client_id),
                        ));
                    }
                    Message::EMPTY_ID => Ok(Reply::Nothing),
                    batch_id => consumer.ack(batch_id).map(|()| Reply::Nothing),
                }
            }
            Ok(PacketType::Clientrollback) => {
                let rollback: ClientRollback = self.body(packet)?;
                let oldest = Some(rollback.batch_id).filter(|id| *id != 0);
                self.consumer(rollback.destination, &rollback.client_id)?
                    .rollback_from(oldest)
                    .map(|()| Reply::Nothing)
            }
            _ => {
                let name = type_name(packet);
                return Err(Ack::error(400, format!("packet type: {name} is NOT supported!")));
            }
        };
        outcome.map_err(|error| self.failure(error))
    }

    fn body<M: prost::Message + Default>(&self, packet: &Packet) -> Result<M, Ack> {
        packet.decode_body().map_err(|error| self.failure(error))
    }

    fn consumer(&mut self, destination: String, client_id: &str) -> Result<Consumer, Ack> {
        self.destination = Some(destination.clone());
        if destination.is_empty() || client_id.is_empty() {
            let message = format!(
                "destination or clientId is null. destination: {destination:?} client_id: {client_id:?}"
            );
            return Err(Ack::error(401, message));
        }
        let wrong = |_| {
            self.failure(format_args!("the client id {client_id:?} is not a number from -32768 to 32767"))
        };
        Ok(Consumer::new(
            self.server.clone(),
            destination,
            client_id.parse().map_err(wrong)?,
            self.reader.clone(),
        ))
    }

    fn failure(&self, cause: impl std::fmt::Display) -> Ack {
        Ack::error(400, format!("something goes wrong with channel: {}, exception: {cause}", self.peer))
    }
}

fn encode(r#type: PacketType, message: &impl prost::Message) -> Vec<u8> {
    frame::encode(&Packet::new(r#type, message))
}

fn type_name(packet: &Packet) -> &'static str {
    PacketType::try_from(packet.r#type).map_or("UNRECOGNIZED", |known| known.as_str_name())
}

fn wait_of(get: &Get) -> Wait {
    let amount = match get.timeout.unwrap_or(-1) {
        -1 => return Wait::No,
        ..=0 => return Wait::Forever,
        amount => amount.cast_unsigned(),
    };
    Wait::For(match get.unit.unwrap_or(2) {
        0 => Duration::from_nanos(amount),
        1 => Duration::from_micros(amount),
        3 => Duration::from_secs(amount),
        4 => Duration::from_secs(amount.saturating_mul(60)),
        5 => Duration::from_secs(amount.saturating_mul(3600)),
        6 => Duration::from_secs(amount.saturating_mul(86_400)),
        _ => Duration::from_millis(amount),
    })
}

/// All of a batch's frame that comes before its entries, which are sent from the window as they lie.
fn head_of(batch: &Batch) -> Vec<u8> {
    const BODY_KEY: u8 = 5 << 3 | 2;
    let entries_len: usize = batch.parts.iter().map(|part| part.len()).sum();
    let id = Messages { batch_id: batch.id, messages: Vec::new() }.encode_to_vec();
    let mut head = encode(PacketType::Messages, &());
    head.push(BODY_KEY);
    prost::encoding::encode_varint((id.len() + entries_len) as u64, &mut head);
    head.extend(id);
    let len = (head.len() - frame::HEADER_LEN + entries_len) as u32;
    head[..frame::HEADER_LEN].copy_from_slice(&len.to_be_bytes());
    head
}
