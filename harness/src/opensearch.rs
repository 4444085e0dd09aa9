//! A throwaway OpenSearch server.

use std::fs::{self, File};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use serde_json::{Value, json};
use tokio::sync::OnceCell;

use crate::canal::http_builder;
use crate::janitor::{Janitor, hand_over};
use crate::{eventually, free_port, test_home};

/// The others, such as those for scripts, would take most of the time of a start.
const MODULES: [&str; 4] = ["mapper-extras", "parent-join", "reindex", "transport-netty4"];
/// A short run is cheapest with the simplest collector and compiler.
const FRUGAL: &[&str] = &["-Xmx768m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1"];
const SETTINGS: &str = "discovery.type: single-node\nnetwork.host: 127.0.0.1\ncluster.default_number_of_replicas: 0\n\
    cluster.routing.allocation.disk.threshold_enabled: false\nindices.breaker.total.use_real_memory: false\n";
const LOGGING: &str = "appender.out.type = Console\nappender.out.name = out\nrootLogger.level = warn\nrootLogger.appenderRef.out.ref = out\n";

/// A server on a free loopback port, with no login. It ends on drop, or with this process.
pub struct OpenSearch {
    port: u16,
    client: reqwest::Client,
    /// `None` for one that somebody else has started.
    server: Option<(Child, Janitor)>,
}

impl OpenSearch {
    /// The one for all tests of this program, each of which uses indexes of its own. `CANAL_TEST_OPENSEARCH` can
    /// name the port of one that is running already.
    pub async fn shared() -> &'static Self {
        static SHARED: OnceCell<OpenSearch> = OnceCell::const_new();
        let start = async || match std::env::var("CANAL_TEST_OPENSEARCH") {
            Ok(port) => Self::at(port.trim().parse().expect("CANAL_TEST_OPENSEARCH is not a port")),
            Err(_) => Self::start_with(FRUGAL).await,
        };
        SHARED.get_or_init(start).await
    }

    /// With the heap, collector and compilers that it has by default.
    pub async fn start_at_full_speed() -> Self {
        Self::start_with(&["-Xms1g", "-Xmx1g", "-XX:+UseG1GC"]).await
    }

    fn at(port: u16) -> Self {
        // A connection would end with the runtime of the test that made it.
        let client = http_builder().pool_max_idle_per_host(0).build().expect("cannot make an HTTP client");
        Self { port, client, server: None }
    }

    async fn start_with(java_options: &[&str]) -> Self {
        let (mut janitor, home) = Janitor::with_folder("canal-opensearch-", "KILL");
        let (mut search, user) = (Self::at(free_port()), hand_over(&home));
        let java = furnish(&home, search.port);
        let log = || File::options().create(true).append(true).open(home.join("log")).expect("no log");
        let mut command = Command::new(java);
        command.env_clear().current_dir(&home).stdin(Stdio::null()).stdout(log()).stderr(log());
        command.args(java_options).args(["-XX:-UsePerfData", "-Dlog4j2.disable.jmx=true"]);
        for (name, path) in [
            ("java.io.tmpdir", home.clone()),
            ("opensearch.path.home", home.clone()),
            ("opensearch.path.conf", home.join("config")),
        ] {
            command.arg(format!("-D{name}={}", path.display()));
        }
        command.args(["-Dopensearch.distribution.type=tar", "-cp", "lib/*:agent/*"]);
        if let Some(user) = user {
            command.uid(user).gid(user);
        }
        let mut server = command.arg("org.opensearch.bootstrap.OpenSearch").spawn().expect("cannot run Java");
        janitor.watch(Some(&server));

        let health = format!("{}/_cluster/health?wait_for_status=green", search.url());
        let exit =
            eventually("OpenSearch to start", async || match server.try_wait().expect("cannot wait") {
                Some(status) => Some(Some(status)),
                None => search.client.get(&health).send().await.ok()?.status().is_success().then_some(None),
            });
        let exit = exit.await;
        let log = fs::read_to_string(home.join("log")).unwrap_or_default();
        assert!(exit.is_none(), "OpenSearch did not start ({exit:?}):\n{log}");
        search.server = Some((server, janitor));
        search
    }

    pub fn port(&self) -> u16 {
        self.port
    }

    pub fn url(&self) -> String {
        format!("http://127.0.0.1:{}", self.port)
    }

    /// The section `[sinks.NAME]` of an `instance.toml`, to which more keys can be appended.
    pub fn toml(&self, name: &str) -> String {
        self.toml_via(name, self.port)
    }

    pub fn toml_via(&self, name: &str, port: u16) -> String {
        format!("[sinks.{name}]\ntype = 'elasticsearch'\nurl = 'http://127.0.0.1:{port}'\n")
    }

    /// The status and the answer of a request such as `PUT /sales`. A `body` of null sends none.
    pub async fn try_call(&self, request: &str, body: Value) -> (u16, Value) {
        let reply = self.send(request, body).await;
        (reply.status().as_u16(), reply.json().await.unwrap_or_default())
    }

    async fn send(&self, request: &str, body: Value) -> reqwest::Response {
        let (method, path) = request.split_once(' ').expect("a method and a path");
        let mut builder = self.client.request(method.parse().expect("a method"), self.url() + path);
        if !body.is_null() {
            builder = builder.json(&body);
        }
        builder.send().await.expect("cannot reach OpenSearch")
    }

    /// As [`Self::try_call`], for a request that must succeed.
    pub async fn call(&self, request: &str, body: Value) -> Value {
        let (status, answer) = self.try_call(request, body).await;
        assert!(status < 300, "OpenSearch answers {request} with {status}: {answer}");
        answer
    }

    /// The first 10,000 documents of `index` as they are now, each with `_id`, `_source` and any `_routing`.
    /// `None` if there is no such index.
    pub async fn hits(&self, index: &str) -> Option<Vec<Value>> {
        let mut answer: Value = serde_json::from_str(&self.all_of(index).await).ok()?;
        answer.pointer_mut("/hits/hits")?.as_array_mut().map(std::mem::take)
    }

    /// The text of the answer that [`Self::hits`] are from.
    pub async fn all_of(&self, index: &str) -> String {
        self.send(&format!("POST /{index}/_refresh"), Value::Null).await;
        let reply = self.send(&format!("POST /{index}/_search"), json!({"size": 10_000})).await;
        reply.text().await.expect("the answer is cut off")
    }

    /// Deletes the indexes that `pattern`, such as `shop.*`, matches. An earlier run may have left them.
    pub async fn delete(&self, pattern: &str) {
        self.call(&format!("DELETE /{pattern}?ignore_unavailable=true"), Value::Null).await;
    }
}

impl Drop for OpenSearch {
    fn drop(&mut self) {
        if let Some((mut server, mut janitor)) = self.server.take() {
            let _ = server.kill();
            janitor.watch(None);
            let _ = server.wait();
        }
    }
}

/// Fills `home`, and gives the path of Java. That goes there too, since the server's user may not be able to read
/// the folder in which it is installed.
fn furnish(home: &Path, port: u16) -> PathBuf {
    let installed = test_home().join("opensearch-3.5.0");
    assert!(installed.is_dir(), "{} is missing; scripts/test installs it", installed.display());
    for folder in ["bin", "config", "modules", "plugins"] {
        fs::create_dir(home.join(folder)).expect("cannot make a folder");
    }
    hand_over(&home.join("config"));
    let settings = format!("{SETTINGS}http.port: {port}\ntransport.port: {}\n", free_port());
    fs::write(home.join("config/opensearch.yml"), settings)
        .and_then(|()| fs::write(home.join("config/log4j2.properties"), LOGGING))
        .expect("cannot write");
    let modules = MODULES.map(|name| format!("modules/{name}"));
    for part in modules.iter().map(String::as_str).chain(["agent", "lib"]) {
        mirror(&installed.join("libexec/opensearch").join(part), &home.join(part));
    }
    mirror(&installed.join("lib"), &home.join("java"));
    home.join("java/jvm/bin/java")
}

/// Copies a folder, as hard links where it can.
fn mirror(from: &Path, to: &Path) {
    fs::create_dir(to).expect("cannot make a folder");
    for entry in from.read_dir().expect("cannot list a folder").flatten() {
        let (from, to) = (entry.path(), to.join(entry.file_name()));
        if entry.file_type().is_ok_and(|it| it.is_dir()) {
            mirror(&from, &to);
        } else if from.is_file() && fs::hard_link(&from, &to).is_err() {
            fs::copy(&from, &to).expect("cannot copy");
        }
    }
}
