//! `canal snapshot`.

use reqwest::Method;
use serde_json::{Value, json};

use super::Whose;
use super::target::Target;
use crate::text::harmless;

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("action").args(["tables", "pause", "resume", "cancel"]))]
pub(crate) struct SnapshotCommand {
    #[command(flatten)]
    target: Target,
    /// The tables to copy: regular expressions for schema.table, separated by commas. Without them, the
    /// progress is shown
    tables: Option<String>,
    /// Copy only the rows that meet this condition, such as "id > 100 AND state IN ('new', 'paid')"
    #[arg(long = "where", value_name = "CONDITION", requires = "tables")]
    condition: Option<String>,
    /// Stop reading, and keep the progress
    #[arg(long)]
    pause: bool,
    /// Go on after a pause or a failure
    #[arg(long)]
    resume: bool,
    /// Give up the snapshot, and those that wait behind it
    #[arg(long)]
    cancel: bool,
    #[command(flatten)]
    whose: Whose,
}

impl SnapshotCommand {
    pub(crate) async fn run(self) -> anyhow::Result<()> {
        let actions = [
            (self.tables.is_some(), "start"),
            (self.pause, "pause"),
            (self.resume, "resume"),
            (self.cancel, "cancel"),
        ];
        let mut status = match actions.into_iter().find(|(is_chosen, _)| *is_chosen) {
            None => self.target.call(Method::GET, &[], json!({})).await?,
            Some((_, action)) => {
                let more = [
                    ("action", json!(action)),
                    ("tables", json!(self.tables)),
                    ("where", json!(self.condition)),
                ];
                self.target.call(Method::PUT, &["snapshot"], self.whose.with(more)).await?
            }
        };
        keep_only(&self.whose, &mut status)?;
        self.target.print(&status, describe)
    }
}

/// Drops the snapshots of other subscriptions and sources than those that were named.
fn keep_only(whose: &Whose, status: &mut Value) -> anyhow::Result<()> {
    let is_meant = |client: &Value, sink: &Value| {
        whose.client.is_none_or(|id| *client == id) && whose.sink.as_ref().is_none_or(|name| sink == name)
    };
    let mut subscriptions = status["subscriptions"].as_array().into_iter().flatten();
    let is_named = whose.client.is_some() || whose.sink.is_some();
    if is_named
        && status["state"] == "running"
        && !subscriptions.any(|it| is_meant(&it["client_id"], &it["sink"]["name"]))
    {
        anyhow::bail!("there is no such client or sink; see `canal subscription list`");
    }
    if let Some(snapshots) = status["snapshots"].as_array_mut() {
        snapshots.retain(|it| {
            is_meant(&it["client_id"], &it["sink"])
                && whose.source.is_none_or(|number| it["source"] == number)
        });
    }
    Ok(())
}

/// What a snapshot was ordered for.
fn subject(snapshot: &Value) -> String {
    let text = |key: &str| snapshot[key].as_str().filter(|text| !text.is_empty()).map(harmless);
    let unnamed = match snapshot["only"].as_str() {
        Some("added") => "the tables that were added to the filter",
        Some("altered") => "the tables that DDL has changed",
        _ => "every table",
    };
    let tables = text("tables").map_or(unnamed.to_owned(), |it| it.to_string());
    text("where").map_or_else(|| tables.clone(), |condition| format!("{tables} where {condition}"))
}

fn describe(status: &Value) -> String {
    let one = |snapshot: &Value| {
        let part = |key: &str, before: &str, after: &str| match &snapshot[key] {
            Value::Null => String::new(),
            Value::String(text) => format!("{before}{}{after}", harmless(text)),
            number => format!("{before}{number}{after}"),
        };
        let mut parts = vec![
            part("client_id", "client ", ""),
            part("sink", " (sink ", ")"),
            part("source", ", source ", ": "),
            part("state", "", ""),
            part("rows", ", ", " rows"),
            part("tables_done", ", tables done: ", ""),
            part("tables_left", ", left: ", ""),
        ];
        parts.extend((snapshot["queued"] != 0).then(|| part("queued", ", snapshots queued: ", "")));
        parts.push(format!("\n  of {}", subject(snapshot)));
        if !snapshot["table"].is_null() {
            parts.extend([
                part("table", "\n  ", ": "),
                part("table_rows", "", " rows"),
                part("estimated_rows", " of about ", ""),
                part("rows_per_second", ", ", " a second"),
                part("seconds_left", ", about ", " s left"),
            ]);
        }
        parts.push(part("error", "\n  ", ""));
        let queue = snapshot["queue"].as_array().into_iter().flatten();
        parts.extend(queue.map(|waiting| format!("\n  waiting: {}", subject(waiting))));
        parts.concat() + "\n"
    };
    let mut text: String = status["snapshots"].as_array().into_iter().flatten().map(one).collect();
    let omitted = status["omitted"].as_array().into_iter().flatten().filter_map(Value::as_str);
    text.extend(omitted.map(|line| format!("{}\n", harmless(line))));
    match &*text {
        "" if status["state"] != "running" => "The destination is not running.\n".to_owned(),
        "" => "No snapshot is under way.\n".to_owned(),
        _ => text,
    }
}
