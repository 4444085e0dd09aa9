//! The programs of others that the tests run: brokers, and the clients that read them back.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::process::Stdio;

use canal_harness::{eventually, test_home};
use futures::FutureExt;
use tempfile::TempDir;
use tokio::io::{AsyncBufReadExt, BufReader, Lines};
use tokio::net::TcpStream;
use tokio::process::{Child, ChildStdout, Command};

use crate::support::Message;

/// Ends its own process group once its input closes, which happens however the test's process ends.
const WRAPPER: &str = r#""$@" & read -r _; kill -9 0"#;

/// A file of the test home, which `installer` provides.
pub(crate) fn installed(path: &str, installer: &str) -> PathBuf {
    let path = test_home().join(path);
    assert!(path.exists(), "{} is missing; `{installer}` installs it", path.display());
    path
}

/// A program and its children. They end on drop, and a failing test shows the end of their output.
pub(crate) struct Daemon {
    wrapper: Child,
    log: PathBuf,
}

impl Daemon {
    /// Runs `program` with `folder` as its home, and with what `configure` adds.
    pub(crate) fn start(
        program: &Path,
        folder: &Path,
        configure: impl FnOnce(&mut Command) -> &mut Command,
    ) -> Self {
        let log = folder.join(program.file_name().unwrap()).with_extension("out");
        let (file, mut command) = (File::create(&log).unwrap(), Command::new("sh"));
        command.args(["-c", WRAPPER, "daemon"]).arg(program).current_dir(folder).env("HOME", folder);
        command.process_group(0).stdin(Stdio::piped()).stdout(file.try_clone().unwrap()).stderr(file);
        Self { wrapper: configure(&mut command).spawn().unwrap(), log }
    }

    pub(crate) fn log(&self) -> String {
        String::from_utf8_lossy(&std::fs::read(&self.log).unwrap_or_default()).into_owned()
    }

    pub(crate) async fn logged(&self, text: &str) {
        eventually(text, async || self.log().contains(text).then_some(())).await;
    }

    /// Ends it as a crash would, and waits until `port` is closed.
    pub(crate) async fn kill(&mut self, port: u16) {
        self.wrapper.wait().await.unwrap();
        eventually("the port to close", async || TcpStream::connect(("127.0.0.1", port)).await.err()).await;
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let log = self.log();
            let last: Vec<_> = log.lines().rev().take(8).collect();
            last.iter().rev().for_each(|line| eprintln!("{}: {line:.400}", self.log.display()));
        }
    }
}

pub(crate) async fn listening(port: u16) {
    eventually("the broker to listen", async || TcpStream::connect(("127.0.0.1", port)).await.ok()).await;
}

/// Follows a topic from its start.
pub(crate) struct Reader {
    topic: String,
    lines: Lines<BufReader<ChildStdout>>,
    _client: Daemon,
    _home: TempDir,
}

impl Reader {
    pub(crate) fn start(broker: &str, address: &str, topic: &str) -> Self {
        let environment = if broker == "rocketmq" { "rocketmq-client" } else { "queues" };
        let (python, home) =
            (installed(&format!("{environment}/bin/python"), "scripts/test"), TempDir::new().unwrap());
        let script = concat!(env!("CARGO_MANIFEST_DIR"), "/data/queues/read_topic.py");
        let mut client = Daemon::start(&python, home.path(), |it| {
            it.args([script, broker, address, topic]).stdout(Stdio::piped())
        });
        let lines = BufReader::new(client.wrapper.stdout.take().unwrap()).lines();
        Self { topic: topic.to_owned(), lines, _client: client, _home: home }
    }

    /// What has come since the last call.
    pub(crate) fn read(&mut self) -> Vec<Message> {
        let lines = std::iter::from_fn(|| self.lines.next_line().now_or_never()?.unwrap());
        let message = |line: String| {
            let (partition, key, headers, payload): (_, _, _, String) = serde_json::from_str(&line).unwrap();
            Message {
                topic: self.topic.clone(),
                partition,
                key,
                headers,
                payload: hex::decode(payload).unwrap(),
            }
        };
        lines.map(message).collect()
    }

    pub(crate) async fn take(&mut self, count: usize) -> Vec<Message> {
        let mut taken = Vec::new();
        eventually(&format!("{count} messages in {}", self.topic), async || {
            taken.extend(self.read());
            (taken.len() >= count).then_some(())
        })
        .await;
        taken
    }
}
