//! A headless Chromium, driven over the WebDriver protocol.

use std::os::unix::fs::MetadataExt;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use base64::prelude::{BASE64_STANDARD, Engine};
use canal_harness::{eventually, free_port, http};
use reqwest::Method;
use serde_json::{Value, json};
use tempfile::TempDir;

/// Ends the driver and its browser when its input closes, so also if the test is killed.
const SUPERVISOR: &str = r#"chromedriver --port="$0" </dev/null & read -r _; kill -KILL 0"#;
const FLAGS: [&str; 10] = [
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    "--window-size=1280,900",
];
/// The key under which WebDriver gives an element's id.
const ELEMENT: &str = "element-6066-11e4-a52e-4f735466cecf";
/// While a dialog is open, nothing else can be used.
const USABLE: &str = "(//dialog[@open] | //body[not(.//dialog[@open])])";
/// Where the page's text or controls lie outside the window, or are hidden behind a scroll bar.
const OVERFLOW: &str = "[document.documentElement, ...document.querySelectorAll('.scroll, .card, dialog')]
    .filter(it => it.scrollWidth > it.clientWidth).map(it => it.innerText)";
pub(super) const TAB: char = '\u{e004}';
pub(super) const ENTER: char = '\u{e007}';
pub(super) const ESCAPE: char = '\u{e00c}';

pub(super) struct Browser {
    http: reqwest::Client,
    url: String,
    supervisor: Child,
    home: TempDir,
}

impl Browser {
    pub(super) async fn start() -> Self {
        let version = Command::new("chromedriver").arg("--version").output();
        version.expect("chromedriver is not on the PATH; run scripts/test");
        let (port, home) = (free_port(), tempfile::tempdir().unwrap());
        let mut command = Command::new("sh");
        command.args(["-c", SUPERVISOR, &port.to_string()]).env("TMPDIR", home.path()).process_group(0);
        let supervisor = command.stdin(Stdio::piped()).stdout(Stdio::null()).spawn().unwrap();
        let mut browser = Self { http: http(), url: format!("http://127.0.0.1:{port}"), supervisor, home };
        let status = format!("{}/status", browser.url);
        eventually("chromedriver", async || browser.http.get(&status).send().await.ok()).await;

        // Chromium refuses to sandbox itself as root.
        let is_root = browser.home.path().metadata().unwrap().uid() == 0;
        let flags: Vec<_> = FLAGS.into_iter().chain(is_root.then_some("--no-sandbox")).collect();
        let wishes = json!({
            "goog:chromeOptions": { "args": flags, "prefs": { "intl.accept_languages": "en" } },
            "acceptInsecureCerts": true,
            "goog:loggingPrefs": { "browser": "SEVERE" },
        });
        let session = browser.post("session", json!({ "capabilities": { "alwaysMatch": wishes } })).await;
        browser.url += &format!("/session/{}", session.unwrap()["sessionId"].as_str().unwrap());
        browser
    }

    async fn post(&self, command: &str, body: Value) -> Result<Value, String> {
        self.send(self.request(Method::POST, command).json(&body)).await
    }

    fn request(&self, method: Method, command: &str) -> reqwest::RequestBuilder {
        self.http.request(method, format!("{}/{command}", self.url))
    }

    async fn get(&self, command: &str) -> Value {
        self.send(self.request(Method::GET, command)).await.unwrap()
    }

    async fn send(&self, request: reqwest::RequestBuilder) -> Result<Value, String> {
        let reply = request.send().await.unwrap();
        let is_success = reply.status().is_success();
        let value = reply.json::<Value>().await.unwrap()["value"].take();
        if is_success { Ok(value) } else { Err(value["message"].to_string()) }
    }

    pub(super) async fn open(&self, port: u16, path: &str) {
        self.visit(&format!("http://127.0.0.1:{port}/{path}")).await;
    }

    pub(super) async fn visit(&self, url: &str) {
        self.post("url", json!({ "url": url })).await.unwrap();
    }

    pub(super) async fn tab(&self) -> Value {
        self.get("window").await
    }

    pub(super) async fn new_tab(&self) {
        let opened = self.post("window/new", json!({ "type": "tab" })).await.unwrap();
        self.post("window", json!({ "handle": opened["handle"] })).await.unwrap();
    }

    /// Closes every other tab.
    pub(super) async fn keep_only(&self, tab: &Value) {
        for other in self.get("window/handles").await.as_array().unwrap().iter().filter(|it| *it != tab) {
            self.post("window", json!({ "handle": other })).await.unwrap();
            self.send(self.request(Method::DELETE, "window")).await.unwrap();
        }
        self.post("window", json!({ "handle": tab })).await.unwrap();
    }

    /// Asserts that nothing must be scrolled sideways, from a phone to a desktop. If `CANAL_TEST_SCREENSHOTS` names a
    /// folder, a picture at each width is left there.
    pub(super) async fn fits(&self, name: &str) {
        let emulate = async |command: &str, params: Value| {
            let command = json!({ "cmd": format!("Emulation.{command}"), "params": params });
            self.post("goog/cdp/execute", command).await.unwrap();
        };
        for width in [360, 1000, 1280] {
            let screen = json!({ "width": width, "height": 1100, "deviceScaleFactor": 1, "mobile": false });
            emulate("setDeviceMetricsOverride", screen).await;
            if let Ok(folder) = std::env::var("CANAL_TEST_SCREENSHOTS") {
                let picture = BASE64_STANDARD.decode(self.get("screenshot").await.as_str().unwrap()).unwrap();
                std::fs::write(format!("{folder}/{name}-{width}.png"), picture).unwrap();
            }
            assert_eq!(self.evaluate(OVERFLOW).await, json!([]), "{name} at {width} px");
        }
        emulate("clearDeviceMetricsOverride", json!({})).await;
    }

    /// Types into whatever has the focus.
    pub(super) async fn press(&self, keys: &str) {
        let stroke = |key: char| ["keyDown", "keyUp"].map(|kind| json!({ "type": kind, "value": key }));
        let strokes: Vec<_> = keys.chars().flat_map(stroke).collect();
        let keyboard = json!({ "type": "key", "id": "keyboard", "actions": strokes });
        self.post("actions", json!({ "actions": [keyboard] })).await.unwrap();
    }

    pub(super) async fn tab_to(&self, label: &str) {
        self.until(label, async || {
            self.press(&TAB.to_string()).await;
            let focused = self.evaluate("document.activeElement.innerText").await;
            if focused == label { Ok(()) } else { Err(focused.to_string()) }
        })
        .await;
    }

    /// The text of the dialog, which must be open.
    pub(super) async fn dialog(&self) -> String {
        self.evaluate("document.querySelector('dialog[open]').innerText").await.as_str().unwrap().to_owned()
    }

    pub(super) async fn resize(&self, width: u32) {
        self.post("window/rect", json!({ "width": width, "height": 900 })).await.unwrap();
    }

    pub(super) async fn evaluate(&self, expression: &str) -> Value {
        self.post("execute/sync", json!({ "script": format!("return {expression}"), "args": [] }))
            .await
            .unwrap()
    }

    pub(super) async fn text(&self) -> String {
        self.evaluate("document.body?.innerText ?? ''").await.as_str().unwrap().to_owned()
    }

    /// Tries until `attempt` succeeds. A failure tells what the page shows.
    async fn until(&self, what: &str, attempt: impl AsyncFn() -> Result<(), String>) {
        let deadline = Instant::now() + Duration::from_secs(45);
        eventually(what, async || {
            let Err(error) = attempt().await else { return Some(()) };
            assert!(
                Instant::now() < deadline,
                "{what}: {error}\n{}\n{:?}",
                self.text().await,
                self.faults().await
            );
            None
        })
        .await;
    }

    pub(super) async fn sees(&self, text: &str) {
        self.until(text, async || self.text().await.contains(text).then_some(()).ok_or_else(String::new))
            .await;
    }

    /// Gives `commands` to the first usable element at `xpath`, once there is one.
    async fn operate(&self, xpath: &str, commands: &[(&str, Value)]) {
        self.until(xpath, async || {
            let found = self
                .post("element", json!({ "using": "xpath", "value": format!("{USABLE}{xpath}") }))
                .await?;
            for (command, body) in commands {
                self.post(&format!("element/{}/{command}", found[ELEMENT].as_str().unwrap()), body.clone())
                    .await?;
            }
            Ok(())
        })
        .await;
    }

    pub(super) async fn click(&self, label: &str) {
        let is_control = "self::button or self::a or self::option";
        let xpath = format!("//*[{is_control}][normalize-space() = '{label}' or @title = '{label}']");
        self.operate(&xpath, &[("click", json!({}))]).await;
    }

    /// Clicks `label` in a dialog, and waits until that has closed.
    pub(super) async fn confirm(&self, label: &str) {
        self.operate(&format!("[self::dialog]//button[. = '{label}']"), &[("click", json!({}))]).await;
        self.has_no_dialog().await;
    }

    pub(super) async fn has_no_dialog(&self) {
        self.operate("[self::body]", &[]).await;
    }

    /// Replaces the text of the field `name`, key by key.
    pub(super) async fn fill(&self, name: &str, keys: &str) {
        let commands = [("clear", json!({})), ("value", json!({ "text": keys }))];
        self.operate(&format!("//*[@name = '{name}']"), &commands).await;
    }

    /// Exceptions and breaches of the page's policy since the last call. A refused request is not one.
    pub(super) async fn faults(&self) -> Vec<Value> {
        let log = self.post("se/log", json!({ "type": "browser" })).await.unwrap();
        log.as_array().unwrap().iter().filter(|entry| entry["source"] != "network").cloned().collect()
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        // This closes its input first.
        let _ = self.supervisor.wait();
    }
}
