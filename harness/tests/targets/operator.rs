//! What an operator sees of the destination `example` and its sink `copy`, and does with them.

use std::ops::{Deref, DerefMut};
use std::time::{Duration, Instant};

use canal_harness::{Canal, Session, Target, eventually};
use serde_json::Value;

pub(crate) const PATIENCE: Duration = Duration::from_secs(60);

#[derive(Default)]
pub(crate) struct Operator(Canal);

impl Operator {
    pub(crate) async fn status(&self) -> Value {
        self.api("instances/example").await
    }

    /// Waits until every sink has confirmed all that `source` has committed so far, and no snapshot is left.
    pub(crate) async fn until_caught_up(&self, source: &mut Session) {
        let ((file, offset), deadline) = (source.binlog_end().await, Instant::now() + PATIENCE);
        let is_at_end = |sink: &Value| {
            let cursor = &sink["sources"][0]["cursor"];
            cursor["file"] == file && cursor["offset"] == offset && sink["unacknowledged"] == 0
        };
        loop {
            let status = self.status().await;
            let [sinks, snapshots] =
                ["subscriptions", "snapshots"].map(|it| status[it].as_array().map_or(&[][..], |it| it));
            if !sinks.is_empty()
                && sinks.iter().all(is_at_end)
                && snapshots.iter().all(|it| it["state"] == "done")
            {
                return;
            }
            let has_failed = sinks.iter().chain(snapshots).any(|it| it["state"] == "failed");
            assert!(!has_failed && Instant::now() < deadline, "a sink does not catch up: {status:#}");
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    }

    /// Waits until the sink is in `state` with an error that has all of `words`, and gives that.
    pub(crate) async fn until_error(&self, state: &str, words: &[&str]) -> String {
        let deadline = Instant::now() + PATIENCE;
        loop {
            let status = self.status().await;
            let subscription = &status["subscriptions"][0];
            let error = subscription["error"].as_str().unwrap_or_default();
            assert!(!status.to_string().contains(Target::PASSWORD), "{status:#}");
            if subscription["state"] == state && words.iter().all(|word| error.contains(word)) {
                return error.to_owned();
            }
            assert!(Instant::now() < deadline, "the sink is not {state} with {words:?}: {status:#}");
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    }

    pub(crate) async fn until_stopped(&self, words: &[&str]) -> String {
        self.until_error("failed", words).await
    }

    /// Waits until a stopped sink is running again.
    pub(crate) async fn until_resumed(&self) {
        let has_failed = async || self.status().await["subscriptions"][0]["state"] == "failed";
        eventually("the sink to go on", async || (!has_failed().await).then_some(())).await;
    }

    /// Waits until the settings that `edit` writes hold.
    pub(crate) async fn reload_after(&self, edit: impl FnOnce()) {
        let reloads = || self.log().matches("reloaded").count();
        let before = reloads();
        edit();
        eventually("the reload", async || (reloads() > before).then_some(())).await;
    }

    /// Runs `canal WORDS`, which must succeed, and gives its output.
    pub(crate) async fn order(&self, words: &str) -> String {
        let arguments: Vec<_> = words.split(' ').collect();
        self.cli(&arguments).await.unwrap_or_else(|error| panic!("canal {words}: {error}"))
    }

    /// Starts canal so that it crashes once it has come to `step` for `count` times.
    pub(crate) fn start_to_end_at(&mut self, step: &str, count: u32) {
        let mut command = self.command(&["run"]);
        command.env("CANAL_FAILPOINT", format!("{step}:{count}"));
        self.spawn(command);
    }

    pub(crate) fn crashes(&self) -> usize {
        self.log().matches("ending at the failpoint").count()
    }

    /// The exit code of `canal verify` with `options`, and all that it has printed.
    pub(crate) async fn verify(&self, options: &[&str]) -> (i32, String) {
        let arguments = [&["verify", "example", "--sink", "copy"], options].concat();
        let output = self.command(&arguments).output().await.unwrap();
        (output.status.code().unwrap(), String::from_utf8([output.stdout, output.stderr].concat()).unwrap())
    }

    pub(crate) async fn assert_verified(&self) -> String {
        let (code, said) = self.verify(&[]).await;
        assert!(
            code == 0 && said.contains("The copy equals its source") && !said.contains("repair"),
            "{said}"
        );
        said
    }

    /// It must exit with `code`, and list just these rows, each as `table kind key`.
    pub(crate) async fn assert_lists(&self, options: &[&str], code: i32, expected: &[&str]) -> Value {
        let (found, said) = self.verify(&[options, &["--json"]].concat()).await;
        let answer: Value = serde_json::Deserializer::from_str(&said).into_iter().next().unwrap().unwrap();
        let mut listed = Vec::new();
        for table in answer["tables"].as_array().unwrap() {
            for row in table["differences"].as_array().unwrap() {
                listed.push(
                    [&table["table"], &row["kind"], &row["key"]].map(|it| it.as_str().unwrap()).join(" "),
                );
            }
        }
        let mut expected = expected.to_vec();
        listed.sort();
        expected.sort_unstable();
        assert!(found == code && listed == expected, "exit code {found}, with {listed:#?}: {said}");
        answer
    }

    /// These rows must be found, then repaired, and then be gone.
    pub(crate) async fn assert_repairs(&self, expected: &[&str]) {
        self.assert_lists(&[], 1, expected).await;
        self.assert_lists(&["--repair"], 0, expected).await;
        self.assert_verified().await;
    }
}

impl Deref for Operator {
    type Target = Canal;

    fn deref(&self) -> &Canal {
        &self.0
    }
}

impl DerefMut for Operator {
    fn deref_mut(&mut self) -> &mut Canal {
        &mut self.0
    }
}
