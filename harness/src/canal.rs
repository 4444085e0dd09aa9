//! The `canal` binary, run as an operator would, in a folder of its own.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{ExitStatus, Stdio};
use std::sync::Mutex;

use canal_client::Client;
use serde_json::Value;
use tempfile::TempDir;
use tokio::net::TcpStream;
use tokio::process::{Child, Command};

use crate::{Database, eventually, free_port};

static OTHER_PROGRAM: Mutex<Option<PathBuf>> = Mutex::new(None);

/// Makes this whole process run another build of canal from now on, or with `None` our own again.
pub fn set_canal_program(program: Option<PathBuf>) {
    *OTHER_PROGRAM.lock().expect("nothing panics under it") = program;
}

/// The binary that was built beside the running test or benchmark, unless another is set.
pub fn canal_program() -> PathBuf {
    if let Some(other) = &*OTHER_PROGRAM.lock().expect("nothing panics under it") {
        return other.clone();
    }
    let me = std::env::current_exe().expect("cannot find this program");
    let found = me.ancestors().skip(1).take(2).map(|folder| folder.join("canal")).find(|path| path.is_file());
    found.expect("the canal binary is not built; run scripts/test")
}

/// Runs a command that needs no configuration, in UTC: what it printed and what it warned of, or its error.
pub async fn run_canal(arguments: &[&str]) -> Result<(String, String), String> {
    let mut command = Command::new(canal_program());
    let output =
        command.args(arguments).env("TZ", "UTC").kill_on_drop(true).output().await.expect("cannot run canal");
    let [printed, notes] =
        [output.stdout, output.stderr].map(|it| String::from_utf8(it).expect("canal prints UTF-8"));
    if output.status.success() { Ok((printed, notes)) } else { Err(notes) }
}

/// An HTTP client for loopback servers.
pub fn http() -> reqwest::Client {
    http_builder().build().expect("cannot make an HTTP client")
}

pub(crate) fn http_builder() -> reqwest::ClientBuilder {
    #[allow(deprecated, reason = "the provider that canal itself uses")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    // Reading the system's certificates would take longer than most requests.
    reqwest::Client::builder().no_proxy().tls_certs_only([])
}

/// The `[source]` section of an `instance.toml` that follows the server on `port`.
pub fn source_toml(port: u16) -> String {
    let (user, password) = (Database::USER, Database::PASSWORD);
    format!("[source]\naddress = '127.0.0.1:{port}'\nuser = '{user}'\npassword = '{password}'\n")
}

/// A configuration folder and the server that runs on it, which is killed on drop.
pub struct Canal {
    home: TempDir,
    pub client_port: u16,
    pub http_port: u16,
    process: Option<Child>,
}

impl Default for Canal {
    fn default() -> Self {
        Self::new()
    }
}

impl Canal {
    /// A folder whose `canal.toml` names free ports. Nothing runs yet.
    pub fn new() -> Self {
        let home = tempfile::Builder::new().prefix("canal-home-").tempdir().expect("cannot make a folder");
        let canal = Self { home, client_port: free_port(), http_port: free_port(), process: None };
        canal.write_main("");
        canal
    }

    /// A running server with the one destination `example`.
    pub async fn with_instance(instance_toml: &str) -> Self {
        let mut canal = Self::new();
        canal.write("example/instance.toml", instance_toml);
        canal.start().await;
        canal
    }

    pub fn conf(&self) -> PathBuf {
        self.home.path().join("conf")
    }

    /// Writes `canal.toml`: the ports as dotted keys, and then `more`.
    pub fn write_main(&self, more: &str) {
        let Self { client_port, http_port, .. } = self;
        self.write("canal.toml", format!("client.port = {client_port}\nhttp.port = {http_port}\n{more}"));
    }

    /// Writes a file under the configuration folder.
    pub fn write(&self, path: impl AsRef<Path>, content: impl AsRef<[u8]>) {
        let path = self.conf().join(path);
        let parent = path.parent().expect("it is inside the folder");
        fs::create_dir_all(parent).and_then(|()| fs::write(&path, content)).expect("cannot write");
    }

    /// `canal ARGUMENTS --conf DIR`, in UTC.
    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new(canal_program());
        command.args(arguments).arg("--conf").arg(self.conf());
        command.env("TZ", "UTC").stdin(Stdio::null()).kill_on_drop(true);
        command
    }

    /// Runs a command to its end: what it printed, or what it complained of.
    pub async fn cli(&self, arguments: &[&str]) -> Result<String, String> {
        let output = self.command(arguments).output().await.expect("cannot run canal");
        let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
        if output.status.success() { Ok(text(&output.stdout)) } else { Err(text(&output.stderr)) }
    }

    /// Starts `canal run`, and waits for its client port. Whatever is committed from then on is delivered.
    pub async fn start(&mut self) {
        self.start_with(self.command(&["run"])).await;
    }

    /// Starts `command` as the server, and does not wait for it.
    pub fn spawn(&mut self, mut command: Command) -> &mut Child {
        assert!(self.process.is_none(), "canal is already running");
        let log = File::options().create(true).append(true).open(self.log_path()).expect("no log");
        self.process.insert(command.stderr(log).spawn().expect("cannot run canal"))
    }

    pub async fn start_with(&mut self, command: Command) {
        let address = ("127.0.0.1", self.client_port);
        let process = self.spawn(command);
        let exit = eventually("canal to listen", async || match process.try_wait().expect("cannot wait") {
            Some(status) => Some(Some(status)),
            None => TcpStream::connect(address).await.ok().map(|_| None),
        });
        if let Some(status) = exit.await {
            panic!("canal did not start ({status})");
        }
    }

    pub fn pid(&self) -> u32 {
        self.process.as_ref().and_then(Child::id).expect("canal is running")
    }

    /// Sends the signal of this name, such as `STOP`.
    pub async fn signal(&self, name: &str) {
        let signal = Command::new("sh").args(["-c", "kill -$0 $1", name, &self.pid().to_string()]).status();
        assert!(signal.await.is_ok_and(|status| status.success()), "cannot signal canal");
    }

    /// Sends SIGTERM, and waits for the end.
    pub async fn terminate(&mut self) -> ExitStatus {
        self.signal("TERM").await;
        let mut process = self.process.take().expect("canal is running");
        eventually("canal to stop", async || process.try_wait().expect("cannot wait")).await
    }

    /// Ends the server as a crash would.
    pub async fn kill(&mut self) {
        self.process.take().expect("canal is running").kill().await.expect("cannot kill canal");
    }

    fn log_path(&self) -> PathBuf {
        self.home.path().join("stderr")
    }

    /// What all runs have logged.
    pub fn log(&self) -> String {
        String::from_utf8_lossy(&fs::read(self.log_path()).unwrap_or_default()).into_owned()
    }

    /// Waits until the log holds `text`.
    pub async fn logged(&self, text: &str) {
        eventually(&format!("`{text}` in the log"), async || self.log().contains(text).then_some(())).await;
    }

    /// A client that has connected, and not yet subscribed.
    pub async fn connect(&self, destination: &str, client_id: i16) -> Client {
        let builder = Client::builder(format!("127.0.0.1:{}", self.client_port), destination);
        builder.client_id(client_id).connect().await.expect("cannot connect to canal")
    }

    /// The status code and the text of `GET PATH` on the HTTP port.
    pub async fn page(&self, path: &str) -> (u16, String) {
        let reply = http().get(format!("http://127.0.0.1:{}{path}", self.http_port)).send().await;
        let reply = reply.expect("cannot reach canal");
        (reply.status().as_u16(), reply.text().await.expect("the answer is cut off"))
    }

    /// Has this server hand `example` to a standby.
    pub async fn release(&self) {
        assert_eq!(self.try_release().await, 204);
    }

    /// The status code, which is 409 if no standby is ready.
    pub(crate) async fn try_release(&self) -> u16 {
        let url = format!("http://127.0.0.1:{}/api/v1/instances/example/release", self.http_port);
        http().post(url).json(&()).send().await.expect("cannot reach canal").status().as_u16()
    }

    /// The answer to `GET /api/v1/PATH`, from a server with no admin password.
    pub async fn api(&self, path: &str) -> Value {
        let reply = http().get(format!("http://127.0.0.1:{}/api/v1/{path}", self.http_port)).send().await;
        reply.expect("cannot reach canal").json().await.expect("the answer is not JSON")
    }
}

impl Drop for Canal {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("canal's log:\n{}", self.log());
        }
    }
}
