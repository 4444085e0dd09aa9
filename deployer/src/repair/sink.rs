//! `canal sink`.

use reqwest::Method;
use serde_json::{Value, json};

use super::report::text;
use super::target::Target;
use crate::text::harmless;

#[derive(clap::Subcommand)]
pub(crate) enum SinkCommand {
    /// Go on from the change that a sink has stopped at, once the cause is mended
    #[command(after_help = examples!("canal sink retry shop --sink report"))]
    Retry(Which),
    /// Pass over the one change that a target has refused. MySQL and PostgreSQL record that in the table `refusals`
    #[command(after_help = examples!("canal sink skip shop --sink report"))]
    Skip(Which),
}

#[derive(clap::Args)]
pub(crate) struct Which {
    #[command(flatten)]
    target: Target,
    /// The sink's name
    #[arg(long, value_name = "NAME", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    sink: String,
}

impl SinkCommand {
    pub(crate) async fn run(self) -> anyhow::Result<()> {
        let (action, Which { target, sink }) = match self {
            Self::Retry(which) => ("retry", which),
            Self::Skip(which) => ("skip", which),
        };
        target.ask(Method::PUT, &["sinks", &sink], json!({ "action": action }), describe).await
    }
}

fn describe(answer: &Value) -> String {
    let skipped = match &answer["skipped"] {
        Value::Null => String::new(),
        refusal => format!("This change is skipped: {}\n", harmless(&text(refusal))),
    };
    skipped + "The sink goes on. `canal status` shows how it fares.\n"
}
