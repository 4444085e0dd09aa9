//! `canal status`.

use anyhow::Context;
use reqwest::Method;
use serde_json::{Value, json};

use super::endpoint::{Access, Call, Endpoint};
use super::report::{heading, items, place, text};
use crate::text::{harmless, table};

#[derive(clap::Args)]
pub(crate) struct StatusCommand {
    /// Only this destination
    destination: Option<String>,
    #[command(flatten)]
    access: Access,
}

impl StatusCommand {
    pub(crate) async fn run(self) -> anyhow::Result<()> {
        let endpoint = match self.access.given() {
            Some(endpoint) => endpoint,
            None => Endpoint::of(self.access.conf.open().await?.settings())
                .context("the server has no HTTP port; give it one with http.port")?,
        };
        let get = async |path| endpoint.make(&Call { method: Method::GET, path, arguments: json!({}) }).await;
        let mut answer = get(vec!["server"]).await.map_err(|error| match error.is::<reqwest::Error>() {
            true => error.context(format!("no server answers at {}; is it running?", endpoint.address)),
            false => error,
        })?;
        answer["instances"] = match &self.destination {
            Some(name) => json!([get(vec!["instances", name]).await?]),
            None => get(vec!["instances"]).await?,
        };
        self.access.print(&answer, describe)
    }
}

fn describe(server: &Value) -> String {
    let mut rows = heading("DESTINATION CONSUMER STATE LAG BEHIND ROWS/S SOURCE CURSOR");
    let mut notes: String = items(&server["errors"]).map(|it| note("the server", "error", it)).collect();
    for instance in items(&server["instances"]) {
        let name = text(&instance["name"]);
        notes += &notes_of(&name, instance);
        for it in items(&instance["subscriptions"]) {
            let consumer = it["sink"]["name"].as_str().map_or_else(|| text(&it["client_id"]), str::to_owned);
            notes += &notes_of(&format!("{name}, {consumer}"), it);
            let joined =
                |cell: fn(&Value) -> String| items(&it["sources"]).map(cell).collect::<Vec<_>>().join(",");
            rows.push(vec![
                name.clone(),
                consumer,
                text(&it["state"]).replace('_', " "),
                it["lag_seconds"].as_u64().map_or("?".to_owned(), span),
                it["lag_bytes"]
                    .as_u64()
                    .map_or("?".to_owned(), |bytes| indicatif::HumanBytes(bytes).to_string()),
                format!("{:.0}", it["rows_per_second"].as_f64().unwrap_or_default()),
                joined(|source| text(&source["node"])),
                joined(|source| place(&source["cursor"])),
            ]);
        }
        if items(&instance["subscriptions"]).next().is_none() {
            let state = match (&*text(&instance["state"]), instance["owner"].as_str()) {
                ("standby", Some(owner)) => format!("standby for {owner}"),
                ("running", _) if instance["ready"] == true => "waiting for consumer".to_owned(),
                ("running", _) => instance["start_state"].as_str().unwrap_or("not ready").to_owned(),
                (state, _) => state.to_owned(),
            };
            rows.push(vec![name, "-".to_owned(), state]);
        }
    }
    table(&rows) + &notes
}

fn note(subject: &str, kind: &str, message: &Value) -> String {
    format!("\n{}\n", harmless(&format!("{subject}: {kind}: {}", text(message))))
}

/// Of an instance or a subscription.
fn notes_of(subject: &str, it: &Value) -> String {
    let errors = items(&it["errors"]).chain(Some(&it["error"]).filter(|error| !error.is_null()));
    let mut notes: String = errors.map(|error| note(subject, "error", error)).collect();
    notes.extend(items(&it["warnings"]).map(|warning| note(subject, "warning", warning)));
    if let Some(millis) = it["last_error"]["time"].as_i64().filter(|_| it["error"].is_null()) {
        let age = (jiff::Timestamp::now().as_millisecond() - millis).max(0).cast_unsigned() / 1000;
        notes += &note(subject, &format!("last error, {} ago", span(age)), &it["last_error"]["message"]);
    }
    notes
}

fn span(seconds: u64) -> String {
    match seconds {
        ..120 => format!("{seconds} s"),
        120..7200 => format!("{} min", seconds / 60),
        _ => format!("{} h", seconds / 3600),
    }
}
