//! `canal verify`.

use std::io::Write;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use anyhow::{Context, bail};
use indicatif::{ProgressBar, ProgressStyle};
use reqwest::Method;
use serde_json::{Value, json};

use super::endpoint::{Access, Call, Endpoint};
use crate::text::harmless;

/// The server sends a line each second.
const LONGEST_SILENCE: Duration = Duration::from_secs(60);
/// How often the progress gets a line where there is no terminal.
const LOGGED_EVERY: Duration = Duration::from_secs(10);

#[derive(clap::Args)]
#[command(after_help = concat!(
    examples!("canal verify shop --sink report", "canal verify shop --sink report --repair"),
    "\n\nThe exit code is 0 if the two are equal, 1 if they differ, and 2 if that could not be told."
))]
pub(crate) struct VerifyCommand {
    /// The destination's name
    destination: String,
    /// The sink whose copy is compared
    #[arg(long, value_name = "NAME")]
    sink: String,
    /// Give the rows that differ the source's values, add the missing ones and delete the surplus ones
    #[arg(long)]
    repair: bool,
    #[command(flatten)]
    access: Access,
}

impl VerifyCommand {
    pub(crate) async fn run(self) -> ExitCode {
        let (bar, mut tables) =
            (ProgressBar::new_spinner().with_style(ProgressStyle::default_spinner()), Vec::new());
        let end = self.follow(&bar, &mut tables).await;
        bar.finish_and_clear();
        let end = end.unwrap_or_else(|error| {
            let is_different = tables.iter().any(|table| table["verdict"] == "different");
            json!({ "verdict": if is_different { "different" } else { "unknown" }, "error": format!("{error:#}") })
        });
        if let Some(error) = end["error"].as_str() {
            let _ = writeln!(std::io::stderr(), "error: {}", harmless(error));
        }
        let answer = json!({ "verdict": end["verdict"], "error": end["error"], "tables": tables });
        // The exit code tells the verdict even if nobody reads on.
        let _ = self.access.print(&answer, summary);
        ExitCode::from(match end["verdict"].as_str() {
            Some("equal") => 0,
            Some("different") => 1,
            _ => 2,
        })
    }

    async fn ask(&self) -> anyhow::Result<reqwest::Response> {
        canal_server::check_destination(&self.destination)?;
        let endpoint = match self.access.given() {
            Some(endpoint) => endpoint,
            None => Endpoint::of(self.access.conf.open().await?.settings())
                .context("only the running server can verify a copy, but its HTTP port is closed; open it")?,
        };
        let path = vec!["instances", &self.destination, "sinks", self.sink.trim(), "verify"];
        let call = Call { method: Method::POST, path, arguments: json!({ "repair": self.repair }) };
        let response = endpoint.send(&call).await.map_err(|error| match error.is::<reqwest::Error>() {
            true => error.context("only the running server can verify a copy, but it cannot be asked"),
            false => error,
        })?;
        if !response.status().is_success() {
            endpoint.answer(response).await?;
            bail!("{} is not canal's HTTP port", endpoint.address);
        }
        Ok(response)
    }

    /// Shows the progress, gathers the reports on the tables, and returns the last line.
    async fn follow(&self, bar: &ProgressBar, tables: &mut Vec<Value>) -> anyhow::Result<Value> {
        let (mut response, mut pending, mut logged_at) = (self.ask().await?, Vec::new(), Instant::now());
        loop {
            let Some(end) = pending.iter().position(|byte| *byte == b'\n') else {
                let more = tokio::time::timeout(LONGEST_SILENCE, response.chunk()).await;
                let more = more.context("the server has fallen silent")?.ok().flatten();
                pending.extend(more.context("the server has gone before the end; see its log")?);
                continue;
            };
            let mut line: Value = serde_json::from_slice(pending.drain(..=end).as_slice())
                .context("the answer is not that of canal's HTTP port")?;
            match line.as_object_mut().and_then(|it| it.remove("type")).as_ref().and_then(Value::as_str) {
                Some("progress") if !bar.is_hidden() => bar.set_message(progress(&line)),
                Some("progress") if logged_at.elapsed() >= LOGGED_EVERY => {
                    let _ = writeln!(std::io::stderr(), "{}", progress(&line));
                    logged_at = Instant::now();
                }
                Some("table") => {
                    if !self.access.json {
                        let _ = bar.suspend(|| self.access.print(&line, table));
                    }
                    tables.push(line);
                }
                Some("end") => return Ok(line),
                _ => {}
            }
        }
    }
}

fn text(value: &Value) -> String {
    harmless(value.as_str().unwrap_or_default())
}

fn items(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}

fn counted(count: u64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

fn number(value: &Value) -> u64 {
    value.as_u64().unwrap_or(0)
}

fn progress(line: &Value) -> String {
    let (activity, rows) = (text(&line["activity"]), counted(number(&line["rows"]), "row"));
    match &*text(&line["table"]) {
        "" => activity,
        table => format!(
            "{table}: {activity}; {} of {} tables done, {rows} read",
            line["tables_done"], line["tables"]
        ),
    }
}

fn table(report: &Value) -> String {
    let count = |key: &str| number(&report[key]);
    let verdict =
        if report["verdict"] == "unknown" { "could not tell".to_owned() } else { text(&report["verdict"]) };
    let mut lines = format!("{}: {verdict}, {}", text(&report["table"]), counted(count("rows"), "row"));
    for key in ["missing", "surplus", "differing", "repaired"].into_iter().filter(|key| count(key) > 0) {
        lines += &format!(", {} {key}", count(key));
    }
    let mut unlisted = count("missing") + count("surplus") + count("differing");
    for difference in items(&report["differences"]) {
        let (rows, columns) =
            (number(&difference["rows"]), Vec::from_iter(items(&difference["columns"]).map(text)));
        lines += &format!("\n  {:<9}  {}", text(&difference["kind"]), text(&difference["key"]));
        lines.extend((rows > 1).then(|| format!(" ({rows} times)")));
        lines.extend((!columns.is_empty()).then(|| format!(" (in {})", columns.join(", "))));
        unlisted = unlisted.saturating_sub(rows);
    }
    lines.extend((unlisted > 0).then(|| format!("\n  and {unlisted} more")));
    lines.extend(items(&report["notes"]).map(|note| format!("\n  {}", text(note))));
    lines + "\n"
}

fn summary(answer: &Value) -> String {
    let tables = || items(&answer["tables"]);
    let total = |key: &str| tables().map(|table| number(&table[key])).sum();
    let all = counted(tables().count() as u64, "table");
    let among = |verdict: &str| tables().filter(|table| table["verdict"] == verdict).count();
    let repaired = match total("repaired") {
        0 => String::new(),
        rows => format!(", after the repair of {}", counted(rows, "row")),
    };
    match answer["verdict"].as_str() {
        Some("equal") => {
            format!("The copy equals its source{repaired}: {all}, {}.\n", counted(total("rows"), "row"))
        }
        Some("different") => {
            format!("The copy differs from its source in {} of {all}{repaired}.\n", among("different"))
        }
        _ => "Whether the copy equals its source could not be told.\n".to_owned(),
    }
}
