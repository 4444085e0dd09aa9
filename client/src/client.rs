use std::fmt;
use std::time::Duration;

use canal_protocol::packet::{ClientAck, ClientRollback, Get, Packet, PacketType, Sub, Unsub};

use crate::connection::Connection;
use crate::reply::{self, Reply};
use crate::{Batch, Builder, Error};

/// The most that a Java peer can put in a frame.
const MAX_FRAME: usize = i32::MAX as usize;
const NO_WAIT: i64 = -1;
const MILLISECONDS: i32 = 2;

/// One consumer's connection to one destination.
///
/// # Cancel safety
///
/// Any call may be dropped, as in `tokio::select!`. Its request then either was never made, or is finished
/// by the next call. The batch of a dropped [`get`](Self::get) is returned by the next one.
pub struct Client {
    connection: Connection,
    destination: String,
    client_id: String,
    /// Whether an ack or rollback was sent since the last reply, so that its refusal may still come.
    unconfirmed: bool,
    /// Whether that is only the rollback made on connecting, which fails if the instance starts lazily.
    fresh: bool,
    pending: Option<Pending>,
    /// A batch that arrived for a call that could not return it.
    held: Option<Batch>,
}

/// A request whose reply has not been read.
struct Pending {
    reply_type: PacketType,
    wait: Duration,
    /// A refusal that may belong to an earlier ack. The probe has been queued.
    doubtful: Option<Reply>,
    /// The latest reply after that one.
    latest: Option<Reply>,
}

impl Client {
    /// Starts describing a connection to `destination` at `address`, such as `127.0.0.1:11111`.
    pub fn builder(address: impl Into<String>, destination: impl Into<String>) -> Builder {
        Builder::new(address.into(), destination.into())
    }

    pub(crate) async fn start(
        connection: Connection,
        destination: String,
        client_id: i16,
    ) -> Result<Self, Error> {
        let client_id = client_id.to_string();
        let mut client = Self {
            connection,
            destination,
            client_id,
            unconfirmed: false,
            fresh: false,
            pending: None,
            held: None,
        };
        client.rollback().await?;
        client.fresh = true;
        Ok(client)
    }

    /// Registers this consumer. `filter` is comma-separated regular expressions for `database.table`, such
    /// as `shop\..*`; an empty one leaves the choice to the server.
    pub async fn subscribe(&mut self, filter: &str) -> Result<(), Error> {
        self.settle().await?;
        let (destination, client_id) = self.consumer();
        let request = Sub { destination, client_id, filter: filter.into() };
        self.ask(&Packet::new(PacketType::Subscription, &request), PacketType::Ack, Duration::ZERO).await
    }

    /// Removes this consumer from the server. Dropping the client does not.
    pub async fn unsubscribe(&mut self) -> Result<(), Error> {
        self.settle().await?;
        self.held = None;
        let (destination, client_id) = self.consumer();
        let request = Unsub { destination, client_id, filter: String::new() };
        self.ask(&Packet::new(PacketType::Unsubscription, &request), PacketType::Ack, Duration::ZERO).await
    }

    /// Gets the next batch, or `None` if there is nothing new within `timeout`. With no timeout, the server
    /// answers at once. `size` is in KiB with the server's default settings, or in entries in ITEMSIZE mode.
    pub async fn get(&mut self, size: u32, timeout: Option<Duration>) -> Result<Option<Batch>, Error> {
        let resumed = self.pending.as_ref().is_some_and(|pending| pending.reply_type == PacketType::Messages);
        self.settle().await?;
        if !resumed && self.held.is_none() {
            let wait = timeout.unwrap_or_default();
            // Rounded up, since 0 on the wire means for ever.
            let millis = i32::try_from(wait.as_nanos().div_ceil(1_000_000)).unwrap_or(i32::MAX);
            let (destination, client_id) = self.consumer();
            let request = Get {
                destination,
                client_id,
                fetch_size: i32::try_from(size.max(1)).unwrap_or(i32::MAX),
                timeout: Some(if millis == 0 { NO_WAIT } else { millis.into() }),
                unit: Some(MILLISECONDS),
                auto_ack: Some(false),
            };
            self.ask(&Packet::new(PacketType::Get, &request), PacketType::Messages, wait).await?;
        }
        Ok(self.held.take())
    }

    /// Confirms a batch, which must be the oldest outstanding one. This does not wait for the server: a
    /// failure comes as [`Error::AckFailed`] from the next call that does.
    pub async fn ack(&mut self, batch_id: i64) -> Result<(), Error> {
        self.settle().await?;
        let (destination, client_id) = self.consumer();
        self.tell(&Packet::new(PacketType::Clientack, &ClientAck { destination, client_id, batch_id })).await
    }

    /// Gives back every outstanding batch, so that reading restarts after the last acknowledged one. Like
    /// [`ack`](Self::ack), this does not wait for the server.
    pub async fn rollback(&mut self) -> Result<(), Error> {
        self.settle().await?;
        self.held = None;
        let (destination, client_id) = self.consumer();
        self.tell(&Packet::new(
            PacketType::Clientrollback,
            &ClientRollback { destination, client_id, batch_id: 0 },
        ))
        .await
    }

    pub(crate) fn local_address(&self) -> Option<std::net::SocketAddr> {
        self.connection.local_address()
    }

    fn consumer(&self) -> (String, String) {
        (self.destination.clone(), self.client_id.clone())
    }

    async fn tell(&mut self, request: &Packet) -> Result<(), Error> {
        self.connection.queue(request);
        (self.unconfirmed, self.fresh) = (true, false);
        self.connection.flush().await.inspect_err(|_| self.connection.close())
    }

    async fn ask(&mut self, request: &Packet, reply_type: PacketType, wait: Duration) -> Result<(), Error> {
        self.connection.queue(request);
        self.pending = Some(Pending { reply_type, wait, doubtful: None, latest: None });
        self.settle().await
    }

    /// Finishes the pending request, if there is one.
    async fn settle(&mut self) -> Result<(), Error> {
        if !self.connection.is_open() {
            return Err(Error::Closed);
        }
        self.read_reply().await.inspect_err(|error| {
            if error.is_fatal() {
                self.connection.close();
            }
        })
    }

    async fn read_reply(&mut self) -> Result<(), Error> {
        let Some(pending) = &mut self.pending else { return Ok(()) };
        let (earlier, reply) = loop {
            let reply = Reply::of(self.connection.receive(MAX_FRAME, pending.wait).await?)?;
            match pending.doubtful.take() {
                None if self.unconfirmed && matches!(reply, Reply::Refusal { .. }) => {
                    self.connection.queue(&reply::probe());
                    pending.doubtful = Some(reply);
                }
                None => break (None, reply),
                Some(doubtful) if reply.answers_probe() => match pending.latest.take() {
                    Some(latest) => break (Some(doubtful), latest),
                    None => break (None, doubtful),
                },
                doubtful => (pending.doubtful, pending.latest) = (doubtful, Some(reply)),
            }
        };
        let reply_type = pending.reply_type;
        (self.pending, self.unconfirmed) = (None, false);

        let body = reply.into_body(reply_type)?;
        if reply_type == PacketType::Messages {
            self.held = Batch::parse(body)?;
        }
        match earlier {
            Some(Reply::Refusal { code, message }) if !self.fresh => Err(Error::AckFailed { code, message }),
            _ => Ok(()),
        }
    }
}

impl fmt::Debug for Client {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Client")
            .field("destination", &self.destination)
            .field("client_id", &self.client_id)
            .finish_non_exhaustive()
    }
}
