//! A server in manager mode, on a `canal_local.properties`.

use canal_harness::{Canal, eventually, free_port, http};
use serde_json::Value;
use tokio::process::Command;

use crate::manager::Manager;
use crate::{HASH, PASSWORD};

pub(crate) struct Node {
    pub canal: Canal,
    pub admin_port: u16,
    http: reqwest::Client,
}

impl Node {
    /// Nothing runs yet. `more` ends its file.
    pub(crate) fn new(manager: &str, more: &str) -> Self {
        let (canal, admin_port) = (Canal::new(), free_port());
        let Canal { client_port, http_port, .. } = canal;
        let text = format!(
            "canal.ip = 127.0.0.1\ncanal.register.ip = 127.0.0.1\n\
             canal.port = {client_port}\ncanal.metrics.pull.port = {http_port}\n\
             canal.admin.manager = {manager}\ncanal.admin.port = {admin_port}\n\
             canal.admin.user = admin\ncanal.admin.passwd = {HASH}\n\
             canal.auto.scan.interval = 50ms\n{more}"
        );
        canal.write("canal_local.properties", text);
        Self { canal, admin_port, http: http() }
    }

    pub(crate) async fn running(manager: &str, more: &str) -> Self {
        let mut node = Self::new(manager, more);
        node.start().await;
        node
    }

    /// One that has registered as `name`, and polls again only when it is told to.
    pub(crate) async fn named(manager: &Manager, name: &str) -> Self {
        Self::running(&manager.address(), &Self::registration(name)).await
    }

    pub(crate) fn registration(name: &str) -> String {
        format!(
            "canal.admin.register.auto=true\ncanal.admin.register.name={name}\ncanal.auto.scan.interval=1h"
        )
    }

    pub(crate) fn command(&self) -> Command {
        self.canal.command(&["run", "--local"])
    }

    pub(crate) async fn start(&mut self) {
        self.canal.start_with(self.command()).await;
    }

    /// Waits until the answer to `GET /api/v1/PATH` passes `check`.
    async fn until(&self, what: &str, path: &str, check: impl Fn(&Value) -> bool) {
        let url = format!("http://127.0.0.1:{}/api/v1/{path}", self.canal.http_port);
        eventually(what, async || {
            let reply = self.http.get(&url).basic_auth("admin", Some(PASSWORD)).send().await.ok()?;
            reply.json().await.ok().filter(&check)
        })
        .await;
    }

    /// Waits until it has just these instances, and all of them run.
    pub(crate) async fn runs(&self, names: &[&str]) {
        self.until(&format!("{names:?} to run"), "instances", |all| {
            let all = all.as_array().unwrap();
            all.iter().map(|it| &it["name"]).eq(names) && all.iter().all(|it| it["state"] == "running")
        })
        .await;
    }

    /// Waits until its first instance shows as stopped with the server.
    pub(crate) async fn is_halted(&self) {
        self.until("a halt", "instances", |all| all[0]["errors"].to_string().contains("stopped by order"))
            .await;
    }

    pub(crate) async fn follows(&self, name: &str, port: u16) {
        let (path, address) = (format!("instances/{name}"), format!("127.0.0.1:{port}"));
        self.until(&format!("{name} to follow {port}"), &path, |it| it["sources"][0] == address).await;
    }

    /// Waits until the errors at `path` hold `fragment`.
    pub(crate) async fn complains(&self, path: &str, fragment: &str) {
        self.until(&format!("`{fragment}` in {path}"), path, |it| {
            it["errors"].to_string().contains(fragment)
        })
        .await;
    }

    pub(crate) async fn is_content(&self, path: &str) {
        self.until(&format!("no error in {path}"), path, |it| it["errors"] == serde_json::json!([])).await;
    }

    /// How often the instance `name` has been `started`, `reloaded` or `stopped`.
    pub(crate) fn times(&self, name: &str, event: &str) -> usize {
        self.canal.log().matches(&format!("\"{name}\"}}: {event}")).count()
    }
}
