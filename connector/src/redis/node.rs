//! The connection to one Redis server.

use std::time::Duration;

use canal_model::Address;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio_util::either::Either;

use super::requests::Requests;
use super::resp::{Framer, MAX_VALUE_BYTES, Reply};
use crate::transport::socket::{Socket, dial};
use crate::transport::{malformed, quote};
use crate::{Error, RedisMode, Result, TargetSettings};

const MAX_ANSWER_BYTES: usize = 2 * MAX_VALUE_BYTES;
/// What a buffer keeps after a large exchange.
const KEPT_BYTES: usize = 4 << 20;
const READ_BYTES: usize = 64 << 10;

pub(super) struct Node {
    pub(super) address: Address,
    /// Such as `Redis 8.0.1`, once it has been reached.
    pub(super) product: String,
    /// The replies of the last exchange.
    pub(super) input: Vec<u8>,
    /// It is taken out for each exchange, so one that is cut short leaves no replies to the next.
    socket: Option<Socket>,
}

impl Node {
    pub(super) fn new(address: Address) -> Self {
        Self { address, product: "Redis".to_owned(), input: Vec::new(), socket: None }
    }

    /// Connects if need be, and sends `output`. Returns once `input` has a reply for each of its `commands`.
    pub(super) async fn exchange(&mut self, login: &Login, output: &[u8], commands: usize) -> Result<()> {
        let mut socket = match self.socket.take() {
            Some(socket) => socket,
            None => self.log_in(login).await?,
        };
        self.transfer(&mut socket, login, output, commands).await?;
        self.socket = Some(socket);
        Ok(())
    }

    async fn log_in(&mut self, login: &Login) -> Result<Socket> {
        let TargetSettings { tls, user, password, database, redis, .. } = &login.settings;
        let mut socket = dial("Redis", &self.address, tls).await?;
        let tcp = match &socket {
            Either::Left(plain) => plain,
            Either::Right(secured) => secured.get_ref().0,
        };
        // What a dropped connection has left unsent must not arrive after the writes of the next one.
        tcp.set_zero_linger().map_err(Error::transient)?;

        let (mut requests, password) = (Requests::default(), password.expose().as_bytes());
        requests.begin(b"");
        match (user.as_bytes(), password) {
            ([], []) => &mut requests,
            ([], _) => requests.command(&[b"AUTH", password]),
            (user, _) => requests.command(&[b"AUTH", user, password]),
        };
        if let Some(number) = database.as_ref().filter(|number| *number != "0") {
            requests.command(&[b"SELECT", number.as_bytes()]);
        }
        // Were MULTI refused later, the commands behind it would run one by one.
        if matches!(redis.mode, RedisMode::Hash | RedisMode::Stream) {
            requests.command(&[b"MULTI"]).command(&[b"EXEC"]);
        }
        let (request, output) = requests.command(&[b"HELLO", b"2"]).get(0);
        self.transfer(&mut socket, login, output, request.commands).await?;

        let mut hello = &self.input[..];
        let first = Reply::take(&mut hello, request.commands - 1).unwrap_or_default();
        // Servers before 6.0, and some proxies, know no HELLO.
        if let Some(words) = first.error().or(Reply(hello).error().filter(|it| it.starts_with("NOAUTH"))) {
            let is_login = ["NOAUTH", "WRONGPASS", "password"].iter().any(|it| words.contains(it));
            let remedy = if is_login { "; check the user and the password" } else { "" };
            return Err(self.error(login, &format!("refuses the login: {words}{remedy}")));
        }
        let fact = |name: &str| {
            let found = Reply(hello).pairs().find(|(it, _)| *it == name.as_bytes());
            found.map(|(_, value)| quote(&String::from_utf8_lossy(value), "")).unwrap_or_default()
        };
        let unfit = match (&*fact("mode"), &*fact("role"), redis.is_cluster) {
            ("sentinel", ..) => "is a Sentinel; name the primary in url, and its replicas in nodes",
            ("cluster", _, false) => "is a node of a cluster; set cluster = true",
            ("standalone", _, true) => "is not a node of a cluster; set cluster = false",
            (_, "replica", false) => "is a read-only replica; name its primary in url or nodes",
            _ => {
                let name = if fact("server") == "valkey" { "Valkey" } else { "Redis" };
                self.product = format!("{name} {}", fact("version")).trim_end().to_owned();
                return Ok(socket);
            }
        };
        Err(self.error(login, unfit))
    }

    /// It reads while it writes, since a proxy may take no more until its replies are read.
    async fn transfer(
        &mut self,
        socket: &mut Socket,
        login: &Login,
        mut output: &[u8],
        commands: usize,
    ) -> Result<()> {
        let ((mut reader, mut writer), mut framer) = (tokio::io::split(socket), Framer::new(commands));
        let mut is_flushed = false;
        self.input.clear();
        self.input.shrink_to(KEPT_BYTES);
        let cause = loop {
            match framer.advance(&self.input) {
                Ok(true) if framer.end == self.input.len() => return Ok(()),
                Ok(false) if self.input.len() <= MAX_ANSWER_BYTES => self.input.reserve(READ_BYTES),
                Ok(false) => break "sends an answer of more than 1 GiB".to_owned(),
                _ => break format!("cannot be used: {}", malformed()),
            }
            let write = async {
                if output.is_empty() {
                    writer.flush().await.map(|()| true)
                } else {
                    writer.write_buf(&mut output).await.map(|_| false)
                }
            };
            let step = tokio::select! {
                biased;
                read = reader.read_buf(&mut self.input) => read.map(|count| count > 0),
                written = write, if !is_flushed => written.map(|is_done| {
                    is_flushed = is_done;
                    true
                }),
                () = tokio::time::sleep(login.timeout) => break format!("has not answered for {:?}", login.timeout),
            };
            match step {
                Ok(true) => {}
                Ok(false) => break "has closed the connection".to_owned(),
                Err(error) => break format!("has broken the connection ({error})"),
            }
        };
        let words = framer.error(&self.input).map(|it| format!(", after it said: {}", it.text()));
        let hint = if self.product == "Redis" && self.input.is_empty() {
            "; check the port, and whether it expects TLS"
        } else {
            ""
        };
        Err(self.error(login, &format!("{cause}{}{hint}", words.unwrap_or_default())))
    }

    fn error(&self, login: &Login, cause: &str) -> Error {
        Error::Transient(format!("Redis at {} {}", self.address, login.quote(cause)))
    }
}

/// What is the same for all nodes.
pub(super) struct Login {
    pub(super) settings: TargetSettings,
    /// How long a node may be silent while a reply is due.
    pub(super) timeout: Duration,
}

impl Login {
    fn quote(&self, words: &str) -> String {
        quote(words, self.settings.password.expose())
    }

    /// Most errors pass: a server that is out of memory, read-only, loading or busy, or a cluster that is down.
    pub(super) fn refusal(&self, words: &str) -> Error {
        let message = format!("Redis refuses a command: {}", self.quote(words));
        let remedy = match words.split(' ').next() {
            Some("NOPERM") => "grant that to the user",
            Some("WRONGTYPE") => "delete that key, or choose another",
            Some("MOVED" | "ASK" | "CROSSSLOT") => "set cluster = true",
            Some("ERR") => "mend that at the server",
            _ => return Error::Transient(message),
        };
        Error::Definite(format!("{message}; {remedy}"))
    }
}
