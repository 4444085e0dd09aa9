//! Throwaway Redis servers.

use std::fs::{self, File};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};

use redis::aio::MultiplexedConnection;
use redis::{AsyncConnectionConfig, FromRedisValue, RedisResult};

use crate::janitor::Janitor;
use crate::{Authority, eventually, free_port, test_home};

#[derive(Clone, Copy, Default)]
pub struct RedisOptions<'a> {
    /// The default user needs [`Redis::PASSWORD`].
    pub password: bool,
    /// The port takes only TLS, with a certificate for `localhost` from this authority.
    pub tls: Option<&'a Authority>,
    /// More lines of `redis.conf`, such as `maxmemory 1mb`. They override ours.
    pub settings: &'a [&'a str],
}

/// A server on a free loopback port, killed and removed on drop. What it has confirmed survives [`Redis::kill`].
pub struct Redis {
    port: u16,
    folder: PathBuf,
    has_password: bool,
    has_tls: bool,
    server: Option<Child>,
    janitor: Janitor,
}

impl Redis {
    pub const PASSWORD: &str = "redis-Secret3";

    pub async fn start() -> Self {
        Self::start_with(RedisOptions::default()).await
    }

    pub async fn start_with(options: RedisOptions<'_>) -> Self {
        let ((janitor, folder), port) = (Janitor::with_folder("canal-redis-", "KILL"), free_port());
        let write = |name: &str, text: &str| fs::write(folder.join(name), text).expect("cannot write");
        let mut text = format!(
            "bind 127.0.0.1\nport {port}\nunixsocket socket\nsave \"\"\nappendonly yes\nappendfsync no\n"
        );
        if options.password {
            text += &format!("requirepass {}\n", Self::PASSWORD);
        }
        if let Some(authority) = options.tls {
            let (certificate, key) = authority.issue("localhost");
            write("server.crt", &certificate);
            write("server.key", &key);
            write("ca.crt", &authority.pem());
            text += &format!(
                "port 0\ntls-port {port}\ntls-cert-file server.crt\ntls-key-file server.key\ntls-ca-cert-file ca.crt\n\
                 tls-auth-clients no\ntls-cluster yes\ncluster-announce-hostname localhost\n\
                 cluster-preferred-endpoint-type hostname\n"
            );
        }
        write("redis.conf", &(text + &options.settings.join("\n")));
        let (has_password, has_tls) = (options.password, options.tls.is_some());
        let mut redis = Self { port, folder, has_password, has_tls, server: None, janitor };
        redis.resume().await;
        redis
    }

    /// A Redis Cluster whose three masters have a third of the slots each, in their order.
    pub async fn start_cluster(options: RedisOptions<'_>) -> [Self; 3] {
        let buses = [(); 3].map(|()| free_port().to_string());
        let mut nodes = Vec::<Self>::new();
        for (bus, [first, last]) in buses.iter().zip([["0", "5460"], ["5461", "10922"], ["10923", "16383"]]) {
            let (bus, epoch) = (format!("cluster-port {bus}"), (nodes.len() + 1).to_string());
            let settings = &[&["cluster-enabled yes", &bus], options.settings].concat();
            let node = Self::start_with(RedisOptions { settings, ..options }).await;
            node.run(&["CLUSTER", "SET-CONFIG-EPOCH", &epoch]).await;
            node.run(&["CLUSTER", "ADDSLOTSRANGE", first, last]).await;
            for (other, bus) in nodes.iter().zip(&buses) {
                node.run(&["CLUSTER", "MEET", "127.0.0.1", &other.port.to_string(), bus]).await;
            }
            nodes.push(node);
        }
        for node in &nodes {
            let info = async || node.query::<String>(&["CLUSTER", "INFO"]).await;
            eventually("the cluster to form", async || {
                info().await.contains("cluster_state:ok").then_some(())
            })
            .await;
        }
        nodes.try_into().ok().expect("there are three")
    }

    /// The path of one of its programs, such as `redis-cli`.
    pub fn program(name: &str) -> PathBuf {
        test_home().join("redis-8.8.0/bin").join(name)
    }

    pub fn port(&self) -> u16 {
        self.port
    }

    /// Its URL, with any password, as reached on `port`: its own, or a proxy's.
    pub fn url(&self, port: u16) -> String {
        let (scheme, host) = if self.has_tls { ("rediss", "localhost") } else { ("redis", "127.0.0.1") };
        let login = if self.has_password { format!(":{}@", Self::PASSWORD) } else { String::new() };
        format!("{scheme}://{login}{host}:{port}")
    }

    /// The section `[sinks.NAME]` of an `instance.toml`, to which more keys can be appended.
    pub fn toml(&self, name: &str) -> String {
        self.toml_via(name, self.port)
    }

    pub fn toml_via(&self, name: &str, port: u16) -> String {
        format!("[sinks.{name}]\ntype = 'redis'\nurl = '{}'\n", self.url(port))
    }

    /// A new connection as the default user. It uses the Unix socket, so it needs no TLS.
    pub async fn connection(&self) -> MultiplexedConnection {
        self.connect()
            .await
            .unwrap_or_else(|error| panic!("cannot connect to Redis: {error}\n{}", self.log()))
    }

    async fn connect(&self) -> RedisResult<MultiplexedConnection> {
        let login = if self.has_password { format!("?pass={}", Self::PASSWORD) } else { String::new() };
        let client = redis::Client::open(format!("unix://{}{login}", self.folder.join("socket").display()))?;
        let patient = AsyncConnectionConfig::new().set_connection_timeout(None).set_response_timeout(None);
        client.get_multiplexed_async_connection_with_config(&patient).await
    }

    /// The answer to a command such as `["HGETALL", "user:1"]`, which must succeed.
    pub async fn query<T: FromRedisValue>(&self, words: &[&str]) -> T {
        let answer = redis::Cmd::new().arg(words).query_async(&mut self.connection().await).await;
        answer.unwrap_or_else(|error| panic!("at Redis, {words:?}: {error}"))
    }

    pub async fn run(&self, words: &[&str]) {
        self.query(words).await
    }

    /// What the server has logged.
    pub fn log(&self) -> String {
        String::from_utf8_lossy(&fs::read(self.folder.join("log")).unwrap_or_default()).into_owned()
    }

    /// Ends the server as a crash would.
    pub fn kill(&mut self) {
        if let Some(mut server) = self.server.take() {
            let _ = server.kill();
            self.janitor.watch(None);
            let _ = server.wait();
        }
    }

    /// Starts a killed server again, on the same port and data.
    pub async fn resume(&mut self) {
        assert!(self.server.is_none(), "the server is already running");
        let log = || File::options().create(true).append(true).open(self.folder.join("log")).expect("no log");
        let mut command = Command::new(Self::program("redis-server"));
        command.arg("redis.conf").current_dir(&self.folder).stdin(Stdio::null()).stdout(log()).stderr(log());
        let mut server = command.spawn().expect("Redis is missing; scripts/test installs it");
        self.janitor.watch(Some(&server));
        let exit = eventually("Redis to start", async || match server.try_wait().expect("cannot wait") {
            Some(status) => Some(Some(status)),
            None => redis::cmd("PING").exec_async(&mut self.connect().await.ok()?).await.ok().map(|()| None),
        });
        let exit = exit.await;
        assert!(exit.is_none(), "Redis did not start ({exit:?}):\n{}", self.log());
        self.server = Some(server);
    }
}

impl Drop for Redis {
    fn drop(&mut self) {
        self.kill();
    }
}
