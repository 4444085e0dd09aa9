//! ClickHouse's own engine, behind a small stand-in for its HTTP interface.

use std::fs::{self, File};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};

use tokio::sync::OnceCell;

use crate::canal::http_builder;
use crate::janitor::Janitor;
use crate::{Target, eventually, free_port, test_home};

const FRONT_END: &str = include_str!("../data/clickhouse/server.py");

/// A server on a free loopback port, with the accounts [`Target::USER`] and `default`, which has no password. It ends
/// on drop, or with this process.
pub struct ClickHouse {
    port: u16,
    folder: PathBuf,
    client: reqwest::Client,
    server: Option<Child>,
    janitor: Janitor,
}

impl ClickHouse {
    /// The one for all tests of this program, each of which uses databases of its own.
    pub async fn shared() -> &'static Self {
        static SHARED: OnceCell<ClickHouse> = OnceCell::const_new();
        SHARED.get_or_init(Self::start).await
    }

    pub async fn start() -> Self {
        let (janitor, folder) = Janitor::with_folder("canal-clickhouse-", "KILL");
        // A connection would end with the runtime of the test that made it.
        let client = http_builder().pool_max_idle_per_host(0).build().expect("cannot make an HTTP client");
        let mut clickhouse = Self { port: free_port(), folder, client, server: None, janitor };
        clickhouse.resume().await;
        clickhouse
    }

    /// Starts a killed server again, on the same port and data.
    pub async fn resume(&mut self) {
        assert!(self.server.is_none(), "the server is already running");
        let (python, log) = (test_home().join("clickhouse/bin/python"), self.folder.join("log"));
        assert!(python.is_file(), "{} is missing; scripts/test installs it", python.display());
        let output = || File::options().create(true).append(true).open(&log).expect("no log");
        let mut command = Command::new(python);
        command.args(["-c", FRONT_END, "data", &self.port.to_string(), Target::USER, Target::PASSWORD]);
        command.env("TZ", "UTC").current_dir(&self.folder);
        command.stdin(Stdio::null()).stdout(output()).stderr(output());
        let mut server = command.spawn().expect("cannot run Python");
        self.janitor.watch(Some(&server));
        let exit =
            eventually("ClickHouse to start", async || match server.try_wait().expect("cannot wait") {
                Some(status) => Some(Some(status)),
                None => self.client.get(self.url()).send().await.ok().map(|_| None),
            });
        let (exit, log) = (exit.await, fs::read_to_string(&log).unwrap_or_default());
        assert!(exit.is_none(), "ClickHouse did not start ({exit:?}):\n{log}");
        self.server = Some(server);
    }

    /// Ends the server as a crash would.
    pub fn kill(&mut self) {
        if let Some(mut server) = self.server.take() {
            let _ = server.kill();
            self.janitor.watch(None);
            let _ = server.wait();
        }
    }

    pub fn port(&self) -> u16 {
        self.port
    }

    /// Without a login.
    pub fn url(&self) -> String {
        format!("http://127.0.0.1:{}", self.port)
    }

    /// The section `[sinks.NAME]` of an `instance.toml`, to which more keys can be appended.
    pub fn toml(&self, name: &str) -> String {
        self.toml_via(name, self.port)
    }

    pub fn toml_via(&self, name: &str, port: u16) -> String {
        let (user, password) = (Target::USER, Target::PASSWORD);
        format!("[sinks.{name}]\ntype = 'clickhouse'\nurl = 'http://{user}:{password}@127.0.0.1:{port}'\n")
    }

    /// The output of one statement, or ClickHouse's error. The data of an INSERT follows `FORMAT NAME` and a line feed.
    pub async fn try_post(&self, request: Vec<u8>) -> Result<Vec<u8>, String> {
        let reply = self.client.post(self.url()).body(request).send().await.expect("cannot reach ClickHouse");
        let (status, body) = (reply.status(), reply.bytes().await.expect("the answer is cut off"));
        if status.is_success() { Ok(body.into()) } else { Err(String::from_utf8_lossy(&body).into_owned()) }
    }

    /// As [`Self::try_post`], as text without the last line feed. It is TabSeparated unless `sql` names a format.
    pub async fn try_query(&self, sql: &str) -> Result<String, String> {
        let output = self.try_post(sql.into()).await?;
        Ok(String::from_utf8_lossy(output.strip_suffix(b"\n").unwrap_or(&output)).into_owned())
    }

    pub async fn query(&self, sql: &str) -> String {
        self.try_query(sql).await.unwrap_or_else(|error| panic!("on ClickHouse, `{sql:.4000}`: {error}"))
    }
}

impl Drop for ClickHouse {
    fn drop(&mut self) {
        self.kill();
    }
}
