//! `canal manager` as a process, and calls to it.

use std::path::PathBuf;
use std::process::Stdio;

use canal_harness::{Canal, canal_program, http};
use reqwest::{Method, RequestBuilder};
use serde_json::{Value, json};
use tokio::process::Command;

use crate::{HASH, PASSWORD};

pub(crate) struct Manager {
    /// The manager listens on its client port.
    pub process: Canal,
    http: reqwest::Client,
}

impl Manager {
    /// Nothing runs yet.
    pub(crate) fn new() -> Self {
        Self { process: Canal::new(), http: http() }
    }

    pub(crate) async fn running() -> Self {
        let mut manager = Self::new();
        manager.start().await;
        manager
    }

    pub(crate) fn address(&self) -> String {
        format!("127.0.0.1:{}", self.process.client_port)
    }

    pub(crate) fn database(&self) -> PathBuf {
        self.process.conf().join("manager.redb")
    }

    pub(crate) fn command(&self) -> Command {
        let mut command = Command::new(canal_program());
        command.args(["manager", "--listen", &self.address(), "--database"]).arg(self.database());
        command.env("CANAL_MANAGER_PASSWORD", PASSWORD).stdin(Stdio::null()).kill_on_drop(true);
        command
    }

    pub(crate) async fn start(&mut self) {
        self.process.start_with(self.command()).await;
    }

    /// With no login.
    pub(crate) fn request(&self, method: &str, path: &str) -> RequestBuilder {
        let method = Method::from_bytes(method.as_bytes()).unwrap();
        self.http.request(method, format!("http://{}/api/v1/{path}", self.address()))
    }

    /// The status and the answer. A null `body` is none.
    pub(crate) async fn call(&self, method: &str, path: &str, body: Value) -> (u16, Value) {
        let request = self.request(method, path).basic_auth("admin", Some(PASSWORD));
        let reply = if body.is_null() { request } else { request.json(&body) }.send().await.unwrap();
        (reply.status().as_u16(), reply.json().await.unwrap_or_default())
    }

    async fn expect(&self, status: u16, method: &str, path: &str, body: Value) -> Value {
        let (actual, answer) = self.call(method, path, body.clone()).await;
        assert_eq!(actual, status, "{method} {path} {body}: {answer}");
        answer
    }

    pub(crate) async fn get(&self, path: &str) -> Value {
        self.expect(200, "GET", path, Value::Null).await
    }

    pub(crate) async fn create(&self, path: &str, body: Value) -> Value {
        self.expect(201, "PUT", path, body).await
    }

    /// Edits the newest version.
    pub(crate) async fn edit(&self, path: &str, mut body: Value) -> Value {
        body["version"] = self.get(path).await["version"].take();
        self.expect(200, "PATCH", path, body).await
    }

    pub(crate) async fn delete(&self, path: &str) {
        let version = self.get(path).await["version"].take();
        self.expect(204, "DELETE", &format!("{path}?version={version}"), Value::Null).await;
    }

    /// Has `node` poll now, and returns its status after that.
    pub(crate) async fn refresh(&self, node: &str) -> Value {
        self.expect(200, "POST", &format!("nodes/{node}/refresh"), Value::Null).await
    }

    /// The message of a call that must fail with `status`.
    pub(crate) async fn refusal(&self, status: u16, method: &str, path: &str, body: Value) -> String {
        self.expect(status, method, path, body).await["error"].as_str().unwrap().to_owned()
    }

    /// The body of a polling call, byte for byte.
    pub(crate) async fn poll_as(&self, user: &str, hash: &str, path: &str) -> String {
        let request =
            self.request("GET", &format!("config/{path}")).header("user", user).header("passwd", hash);
        let reply = request.send().await.unwrap();
        assert_eq!(reply.status(), 200);
        reply.text().await.unwrap()
    }

    pub(crate) async fn poll(&self, path: &str) -> String {
        self.poll_as("admin", HASH, path).await
    }

    /// The content that a polling call gives.
    pub(crate) async fn content(&self, path: &str) -> String {
        let reply: Value = serde_json::from_str(&self.poll(path).await).unwrap();
        assert_eq!(reply["code"], json!(20000), "{reply}");
        reply["data"]["content"].as_str().unwrap_or_else(|| panic!("{reply}")).to_owned()
    }

    /// An instance's text as a node gets it.
    pub(crate) async fn served(&self, instance: &str) -> String {
        self.content(&format!("instance_polling/{instance}?md5=")).await
    }
}

/// What `command`, which must fail, complains of.
pub(crate) async fn complaint(command: &mut Command) -> String {
    let output = tokio::time::timeout(std::time::Duration::from_secs(60), command.output()).await;
    let output = output.expect("it has not refused to run").unwrap();
    let text = String::from_utf8(output.stderr).unwrap();
    assert_eq!(output.status.code(), Some(1), "{text}");
    text
}
