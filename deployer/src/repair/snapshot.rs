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
        let Some((_, action)) = actions.into_iter().find(|(is_chosen, _)| *is_chosen) else {
            return self.target.ask(Method::GET, &[], json!({}), describe).await;
        };
        let arguments = self.whose.with([
            ("action", json!(action)),
            ("tables", json!(self.tables)),
            ("where", json!(self.condition)),
        ]);
        self.target.ask(Method::PUT, &["snapshot"], arguments, describe).await
    }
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
            part("source", ", source ", ": "),
            part("state", "", ""),
            part("rows", ", ", " rows"),
            part("tables_done", ", tables done: ", ""),
            part("tables_left", ", left: ", ""),
        ];
        parts.extend((snapshot["queued"] != 0).then(|| part("queued", ", snapshots queued: ", "")));
        if !snapshot["table"].is_null() {
            parts.extend([
                part("table", "\n  ", ": "),
                part("table_rows", "", " rows"),
                part("estimated_rows", " of about ", ""),
                part("rows_per_second", ", ", " a second"),
                part("seconds_left", ", about ", " s left"),
            ]);
        }
        parts.concat() + &part("error", "\n  ", "") + "\n"
    };
    let text: String = status["snapshots"].as_array().into_iter().flatten().map(one).collect();
    match &*text {
        "" if status["state"] != "running" => "The destination is not running.\n".to_owned(),
        "" => "No snapshot is under way.\n".to_owned(),
        _ => text,
    }
}
