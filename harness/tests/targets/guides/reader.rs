//! Does what a page of the manual says, with the test's ports and passwords in place of the page's.
//!
//! | Block | What the reader does |
//! |---|---|
//! | `sql` | Runs it at the first source, or at the one that a comment `-- On ADDRESS` names |
//! | `toml`, `python` | Saves it under the name in its first line |
//! | `sh`, `console` | Runs each command, and compares what it prints with what the page shows |
//! | `text`, `json` | Waits until a command that was started with `&` has printed it |

use std::collections::{BTreeMap, HashMap};
use std::fs::{self, File};
use std::os::unix::fs::symlink;
use std::path::PathBuf;
use std::process::Stdio;
use std::time::{Duration, Instant};

use canal_harness::{
    Block, Database, Page, Redis, Session, Target, canal_program, eventually, free_port, python,
};
use fancy_regex::{Captures, Regex};
use serde_json::Value;
use tokio::process::{Child, Command};

use crate::operator::{Operator, PATIENCE};

/// The pages' ports. One that a test has no server for is an error, so that nothing else on this machine is reached.
const PORTS: &str = r"\b(3306|3307|5432|6379|8080|9200|11111|11112)\b";
const POSITION: &str = r"mysql-bin\.\d+:\d+";

pub(super) struct Reader {
    pub(super) canal: Operator,
    /// The blocks that are still to do.
    blocks: Vec<Block>,
    sources: Vec<(u16, Session)>,
    ports: HashMap<u16, u16>,
    /// The real positions of those that the page has shown, which a reader copies into the next command.
    positions: BTreeMap<String, String>,
    /// The `export` commands so far.
    exports: String,
    jobs: Vec<Child>,
    is_serving: bool,
}

impl Reader {
    /// `sources` stand for the ports from 3306 up, and `others` has each other port of the page with the real one.
    pub(super) async fn new(page: Page, sources: &[&Database], others: &[(u16, u16)]) -> Self {
        let canal = Operator::default();
        fs::remove_dir_all(canal.conf()).unwrap();
        let mut ports = HashMap::from([(8080, free_port()), (11111, canal.client_port)]);
        ports.extend(others.iter().copied());
        let mut sessions = Vec::new();
        for (port, source) in (3306..).zip(sources) {
            ports.insert(port, source.port());
            sessions.push((source.port(), source.session().await));
        }
        let reader = Self {
            canal,
            blocks: page.blocks,
            sources: sessions,
            ports,
            positions: BTreeMap::new(),
            exports: String::new(),
            jobs: Vec::new(),
            is_serving: false,
        };
        fs::create_dir(reader.path("bin")).unwrap();
        for program in [canal_program(), sources[0].flavor().program("mysql"), Redis::program("redis-cli")] {
            symlink(&program, reader.path("bin").join(program.file_name().unwrap())).unwrap();
        }
        reader
    }

    /// Does the blocks under each of these headings.
    pub(super) async fn follow(&mut self, headings: &[&str]) {
        for heading in headings {
            let blocks = Vec::from_iter(self.blocks.extract_if(.., |block| block.heading == *heading));
            assert!(!blocks.is_empty(), "there is nothing to do under `{heading}`");
            for block in blocks {
                self.act_on(&block).await;
            }
        }
        self.settle().await;
    }

    /// Only the blocks under the headings `untested` may be left.
    pub(super) fn finish(self, untested: &[&str]) {
        let left = Vec::from_iter(self.blocks.iter().filter(|it| !untested.contains(&&*it.heading)));
        assert!(left.is_empty(), "no test does these: {left:#?}");
    }

    pub(super) async fn stop_server(&mut self) {
        assert!(self.canal.terminate().await.success());
        self.is_serving = false;
    }

    pub(super) async fn status(&self) -> Value {
        self.canal.api("instances/shop").await
    }

    /// What the commands in the background have printed.
    pub(super) fn printed(&self) -> String {
        fs::read_to_string(self.path("jobs.out")).unwrap_or_default()
    }

    /// Waits until each sink has stopped, or has confirmed all that the sources have committed and all snapshots.
    pub(super) async fn settle(&mut self) {
        if !self.is_serving {
            return;
        }
        let mut ends = Vec::new();
        for (_, source) in &mut self.sources {
            ends.push(source.binlog_end().await);
        }
        let is_at_end = |sink: &Value| {
            let mut cursors = items(&sink["sources"]).map(|source| &source["cursor"]).zip(&ends);
            sink["unacknowledged"] == 0
                && cursors
                    .all(|(cursor, (file, offset))| cursor["file"] == *file && cursor["offset"] == *offset)
        };
        let instance = fs::read_to_string(self.path("conf/shop/instance.toml")).unwrap();
        let configured = Regex::new(r"\n\[sinks\.\w+\]").unwrap().find_iter(instance.as_str()).count();
        let deadline = Instant::now() + PATIENCE;
        loop {
            let status = self.status().await;
            let sinks = || items(&status["subscriptions"]).filter(|it| !it["sink"].is_null());
            if sinks().count() == configured
                && sinks().all(|sink| sink["state"] == "failed" || is_at_end(sink))
                && items(&status["snapshots"]).all(|it| it["state"] == "done")
            {
                return;
            }
            assert!(Instant::now() < deadline, "a sink does not catch up: {status:#}");
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
    }

    async fn act_on(&mut self, block: &Block) {
        self.settle().await;
        match &*block.language {
            "sql" => {
                let sql = self.localise(&block.text);
                let is_named = |(port, _): &(u16, _)| sql.starts_with(&format!("-- On 127.0.0.1:{port}\n"));
                let chosen = self.sources.iter().position(is_named).unwrap_or(0);
                self.sources[chosen].1.run(sql.trim_end().trim_end_matches(';')).await;
            }
            "toml" | "python" => {
                let text = self.localise(&block.text);
                let name = text.lines().next().and_then(|it| it.strip_prefix("# ")).expect("the file's name");
                let save = || fs::write(self.path(name), &text).unwrap();
                if self.is_serving && block.language == "toml" {
                    self.canal.reload_after(save).await
                } else {
                    save()
                }
            }
            "sh" => {
                for line in block.text.lines() {
                    self.run(line, "").await;
                }
            }
            "console" => {
                for step in format!("\n{}", block.text).split("\n$ ").skip(1) {
                    let (line, shown) = step.split_once('\n').unwrap_or((step, ""));
                    self.run(line, shown).await;
                }
            }
            "text" | "json" => {
                let shown = format!("…{}…", block.text);
                self.until_it_prints(&shown, async |reader| reader.printed()).await;
            }
            other => panic!("what does a reader do with a block of `{other}`?"),
        }
    }

    /// A command must print what is `shown`, and with nothing shown it must succeed.
    async fn run(&mut self, line: &str, shown: &str) {
        self.settle().await;
        let line = self.localise(without_comment(line));
        if line.starts_with("export ") {
            self.exports += &format!("{line}\n");
        } else if let Some(job) = line.strip_suffix(" &") {
            self.start(job).await;
        } else if shown.trim().is_empty() {
            let output = self.shell(&line).output().await.unwrap();
            assert!(output.status.success(), "`{line}`: {output:?}");
        } else {
            // It is run again if need be, since an index is refreshed only now and then.
            self.until_it_prints(shown, async |reader| {
                let output = reader.shell(&line).output().await.unwrap();
                eprint!("{}", String::from_utf8_lossy(&output.stderr));
                String::from_utf8(output.stdout).unwrap()
            })
            .await;
        }
    }

    async fn start(&mut self, job: &str) {
        let mut command = self.shell(&format!("exec {job}"));
        if job == "canal run" {
            self.canal.start_with(command).await;
            self.is_serving = true;
            return;
        }
        let output = File::options().create(true).append(true).open(self.path("jobs.out")).unwrap();
        self.jobs.push(command.stderr(output.try_clone().unwrap()).stdout(output).spawn().unwrap());
        if job.starts_with("canal tail") {
            eventually("tail to begin", async || self.printed().contains("Following").then_some(())).await;
        }
    }

    async fn until_it_prints(&mut self, shown: &str, output: impl AsyncFn(&Self) -> String) {
        let (pattern, deadline) = (pattern(shown), Instant::now() + PATIENCE);
        loop {
            let printed = output(self).await;
            if let Some(found) = pattern.captures(printed.as_str()).unwrap() {
                let position = Regex::new(POSITION).unwrap();
                let theirs = position.find_iter(shown).map(|it| it.unwrap().as_str().to_owned());
                self.positions
                    .extend(theirs.zip(found.iter().skip(1).flatten().map(|it| it.as_str().to_owned())));
                return;
            }
            assert!(Instant::now() < deadline, "the page shows:\n{shown}\nbut this is printed:\n{printed}");
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
    }

    fn shell(&self, line: &str) -> Command {
        let folders = [self.path("bin"), python().parent().unwrap().to_owned()];
        let inherited = std::env::var_os("PATH").unwrap();
        let path =
            std::env::join_paths(folders.into_iter().chain(std::env::split_paths(&inherited))).unwrap();
        let mut command = Command::new("bash");
        command.args(["-o", "pipefail", "-c", &format!("{}{line}", self.exports)]).current_dir(self.path(""));
        command.env_clear().env("PATH", path).env("HOME", self.path("")).env("TZ", "UTC");
        command.env("CANAL_OVERRIDE_FILES", "true");
        command.env("CANAL_CLIENT_PORT", self.canal.client_port.to_string());
        command.env("CANAL_HTTP_PORT", self.canal.http_port.to_string());
        command.stdin(Stdio::null()).kill_on_drop(true);
        command
    }

    fn localise(&self, text: &str) -> String {
        let real_port = |found: &Captures<str>| self.ports[&found[0].parse().unwrap()].to_string();
        let real_position = |found: &Captures<str>| self.positions[&found[0]].clone();
        let text = Regex::new(PORTS).unwrap().replace_all(text, real_port);
        Regex::new(POSITION)
            .unwrap()
            .replace_all(&text, real_position)
            .replace("MYSQL_PWD=secret", &format!("MYSQL_PWD={}", Database::PASSWORD))
            .replace("BY 'secret'", &format!("BY '{}'", Database::PASSWORD))
            .replace("PGPASSWORD=other", &format!("PGPASSWORD={}", Target::PASSWORD))
            .replace(":other@", &format!(":{}@", Target::PASSWORD))
            .replace("-u root -p", "-u root --password=")
    }

    /// In the reader's working folder.
    fn path(&self, name: &str) -> PathBuf {
        self.canal.conf().parent().unwrap().join(name)
    }
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

pub(super) fn without_comment(line: &str) -> &str {
    line.split("  # ").next().unwrap().trim_end()
}

/// Matches output that differs from `shown` only in its spacing, in what `…` stands for, and in whole numbers of
/// several digits, such as those of times. Each binlog position is a group.
fn pattern(shown: &str) -> Regex {
    let tokens = Regex::new(&format!(r"({POSITION})|\d+\.\d+|(\d\d+)|(\s+)|(…)|.")).unwrap();
    let body =
        tokens.replace_all(shown, |token: &Captures<str>| match (1..5).find(|at| token.get(*at).is_some()) {
            Some(1) => format!("({POSITION})"),
            Some(2) => r"\d+".to_owned(),
            Some(3) => r"\s*".to_owned(),
            Some(_) => ".*".to_owned(),
            None => fancy_regex::escape(&token[0]).into_owned(),
        });
    Regex::new(&format!(r"(?s)^\s*{body}\s*$")).unwrap()
}

#[test]
fn only_what_varies_between_runs_may_differ() {
    let shown = pattern("14:05 mysql-bin.000001:4\n  id=7  total=12.50\n…");
    assert!(shown.is_match("09:59 mysql-bin.000003:157 id=7 total=12.50\nand more").unwrap());
    for other in ["id=8 total=12.50", "id=7 total=12.51", "DELETE id=7 total=12.50"] {
        assert!(!shown.is_match(&*format!("14:05 mysql-bin.000001:4 {other}")).unwrap(), "{other}");
    }
}
