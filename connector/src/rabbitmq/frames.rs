//! The frames of AMQP 0-9-1 that a publisher sends.

use bytes::BufMut;

use crate::{Error, RabbitMqSettings, Record, Result};

pub(super) const PROTOCOL_HEADER: &[u8] = b"AMQP\0\0\x09\x01";
pub(super) const METHOD: u8 = 1;
const CONTENT_HEADER: u8 = 2;
const BODY: u8 = 3;
pub(super) const FRAME_END: u8 = 0xce;
pub(super) const HEARTBEAT: &[u8] = &[8, 0, 0, 0, 0, 0, 0, FRAME_END];
/// The type, the channel, the length and the end of a frame.
pub(super) const FRAME_OVERHEAD: usize = 8;
/// RabbitMQ's default, and the most that we agree to.
pub(super) const MAX_FRAME: usize = 128 << 10;

/// The only one that is opened.
const CHANNEL: u16 = 1;
const HEARTBEAT_SECONDS: u16 = 60;
const KEY_HEADER: &str = "canal.key";

/// A class, and a method of it.
pub(super) type Method = (u16, u16);

trait PutAmqp: BufMut {
    /// [`check_name`] has seen it.
    fn put_short(&mut self, text: &str) {
        self.put_u8(text.len() as u8);
        self.put_slice(text.as_bytes());
    }

    fn put_long(&mut self, bytes: &[u8]) {
        self.put_u32(bytes.len() as u32);
        self.put_slice(bytes);
    }

    /// A field of a table. `kind` is `S` for text, or `F` for a table.
    fn put_field(&mut self, name: &str, kind: u8, value: &[u8]) {
        self.put_short(name);
        self.put_u8(kind);
        self.put_long(value);
    }
}

impl PutAmqp for Vec<u8> {}

pub(super) fn check_name(what: &str, name: &str) -> Result<()> {
    if name.len() > u8::MAX.into() {
        return Err(Error::definite(format_args!(
            "the {what} {name:?} is over RabbitMQ's 255 bytes; shorten it"
        )));
    }
    Ok(())
}

/// Returns the frame's length.
fn frame(out: &mut Vec<u8>, kind: u8, channel: u16, write: impl FnOnce(&mut Vec<u8>)) -> usize {
    out.put_u8(kind);
    out.put_u16(channel);
    out.put_u32(0);
    let start = out.len();
    write(out);
    let len = out.len() - start;
    out[start - 4..start].copy_from_slice(&(len as u32).to_be_bytes());
    out.put_u8(FRAME_END);
    len + FRAME_OVERHEAD
}

fn method((class, method): Method, write: impl FnOnce(&mut Vec<u8>)) -> Vec<u8> {
    let mut out = Vec::new();
    frame(&mut out, METHOD, if class == 10 { 0 } else { CHANNEL }, |out| {
        out.put_u16(class);
        out.put_u16(method);
        write(out);
    });
    out
}

/// connection.start-ok
pub(super) fn log_in(user: &str, password: &str) -> Vec<u8> {
    let (mut properties, mut capabilities) = (Vec::new(), Vec::new());
    for capability in
        ["publisher_confirms", "basic.nack", "connection.blocked", "authentication_failure_close"]
    {
        capabilities.put_short(capability);
        capabilities.put_slice(b"t\x01");
    }
    properties.put_field("product", b'S', b"canal");
    properties.put_field("version", b'S', env!("CARGO_PKG_VERSION").as_bytes());
    properties.put_field("capabilities", b'F', &capabilities);
    method((10, 11), |out| {
        out.put_long(&properties);
        out.put_short("PLAIN");
        out.put_long(format!("\0{user}\0{password}").as_bytes());
        out.put_short("en_US");
    })
}

/// connection.tune-ok and connection.open
pub(super) fn open(max_frame: usize, virtual_host: &str) -> Vec<u8> {
    let tune = method((10, 31), |out| {
        out.put_u16(CHANNEL);
        out.put_u32(max_frame as u32);
        out.put_u16(HEARTBEAT_SECONDS);
    });
    let open = method((10, 40), |out| {
        out.put_short(virtual_host);
        out.put_u16(0);
    });
    [tune, open].concat()
}

/// The requests that ready the channel, each with the method that answers it.
pub(super) fn preparations(settings: &RabbitMqSettings) -> Vec<(Vec<u8>, Method)> {
    const DURABLE: u8 = 2;
    let mut steps = vec![(method((20, 10), |out| out.put_short("")), (20, 11))];
    if let Some(queue) = &settings.queue {
        steps.push((declaration((50, 10), &[queue], DURABLE), (50, 11)));
        if let (Some(kind), Some(key), exchange) =
            (&settings.exchange_type, &settings.binding_key, &settings.exchange)
            && !exchange.is_empty()
        {
            steps.push((declaration((40, 10), &[exchange, kind], DURABLE), (40, 11)));
            steps.push((declaration((50, 20), &[queue, exchange, key], 0), (50, 21)));
        }
    }
    // confirm.select
    steps.push((method((85, 10), |out| out.put_u8(0)), (85, 11)));
    steps
}

/// A passive exchange.declare, which fails if there is none and makes none.
pub(super) fn find_exchange(name: &str) -> Vec<u8> {
    const PASSIVE: u8 = 1;
    declaration((40, 10), &[name, ""], PASSIVE)
}

/// A ticket, some names, flags and a table of arguments.
fn declaration(id: Method, names: &[&str], flags: u8) -> Vec<u8> {
    method(id, |out| {
        out.put_u16(0);
        names.iter().for_each(|name| out.put_short(name));
        out.put_u8(flags);
        out.put_long(&[]);
    })
}

/// basic.publish and its content.
pub(super) fn publish(exchange: &str, record: &Record, max_frame: usize) -> Result<Vec<u8>> {
    const MANDATORY: u8 = 1;
    const PERSISTENT: u8 = 2;
    check_name("topic", &record.topic)?;
    let mut out = method((60, 40), |out| {
        out.put_u16(0);
        out.put_short(exchange);
        out.put_short(&record.topic);
        out.put_u8(MANDATORY);
    });
    let (body, mut headers) = (record.payload.as_deref().unwrap_or_default(), Vec::new());
    record.key.iter().for_each(|key| headers.put_field(KEY_HEADER, b'S', key));
    record.headers.iter().for_each(|(name, value)| headers.put_field(name, b'S', value));
    out.reserve(headers.len() + body.len() + body.len() / 256 + 64);
    let header_len = frame(&mut out, CONTENT_HEADER, CHANNEL, |out| {
        out.put_u32(60 << 16);
        out.put_u64(body.len() as u64);
        // Which follow: the content type, perhaps headers, the delivery mode and the priority.
        out.put_u16(if headers.is_empty() { 0x9800 } else { 0xb800 });
        out.put_short("text/plain");
        if !headers.is_empty() {
            out.put_long(&headers);
        }
        out.put_slice(&[PERSISTENT, 0]);
    });
    if header_len > max_frame {
        return Err(Error::definite(format_args!(
            "a key for {:?} does not fit RabbitMQ's frames of {max_frame} bytes; turn message keys off",
            record.topic
        )));
    }
    for part in body.chunks(max_frame - FRAME_OVERHEAD) {
        frame(&mut out, BODY, CHANNEL, |out| out.put_slice(part));
    }
    Ok(out)
}
