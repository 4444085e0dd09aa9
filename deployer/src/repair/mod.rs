//! The commands that go through the HTTP API, such as `status`, `position` and `snapshot`.

mod endpoint;
mod report;
mod sink;
mod snapshot;
mod status;
mod target;
mod trust;
mod verify;

use std::path::PathBuf;

use reqwest::Method;
use serde_json::{Value, json};

pub(crate) use self::sink::SinkCommand;
pub(crate) use self::snapshot::SnapshotCommand;
pub(crate) use self::status::StatusCommand;
use self::target::Target;
pub(crate) use self::verify::VerifyCommand;
use crate::place::Place;

#[derive(clap::Args)]
pub(crate) struct Whose {
    /// The client id, if several are subscribed
    #[arg(long, value_name = "ID", allow_negative_numbers = true)]
    client: Option<i16>,
    /// The name of a sink, in place of its client id
    #[arg(long, value_name = "NAME", conflicts_with = "client")]
    sink: Option<String>,
    /// Every subscription
    #[arg(long, conflicts_with_all = ["client", "sink"])]
    all: bool,
    /// The member of a group, from 1
    #[arg(long, value_name = "NUMBER")]
    source: Option<usize>,
}

impl Whose {
    /// These and `more`, as the HTTP API takes them.
    fn with(&self, more: impl IntoIterator<Item = (&'static str, Value)>) -> Value {
        let own = [
            ("client", json!(self.client)),
            ("sink", json!(self.sink)),
            ("all", json!(self.all)),
            ("source", json!(self.source)),
        ];
        own.into_iter().chain(more).filter(|(_, value)| !value.is_null()).collect()
    }
}

#[derive(clap::Subcommand)]
pub(crate) enum PositionCommand {
    /// Show where each subscription would resume
    #[command(after_help = examples!("canal position show shop"))]
    Show(Target),
    /// Move a cursor. Moving it back repeats changes, and moving it on skips them
    #[command(group = clap::ArgGroup::new("where").required(true))]
    #[command(after_help = examples!(
        "canal position set shop --time '2025-01-31 08:00' --dry-run",
        "canal position set shop --client 1001 --file mysql-bin.000042",
    ))]
    Set {
        #[command(flatten)]
        target: Target,
        #[command(flatten)]
        whose: Whose,
        /// Only say how much would be skipped or repeated
        #[arg(long)]
        dry_run: bool,
        #[command(flatten, next_help_heading = "Where to")]
        place: Place,
    },
}

impl PositionCommand {
    pub(crate) async fn run(self) -> anyhow::Result<()> {
        match self {
            Self::Show(target) => target.ask(Method::GET, &[], json!({}), report::positions).await,
            Self::Set { target, whose, dry_run, place } => {
                // Left out unless it is set, so that an older server understands the request.
                let arguments =
                    place.arguments().into_iter().chain(dry_run.then(|| ("dry_run", json!(true))));
                target.ask(Method::PUT, &["position"], whose.with(arguments), report::moves).await
            }
        }
    }
}

#[derive(clap::Subcommand)]
pub(crate) enum SchemaCommand {
    /// Show the tables' columns at a place, by default at the oldest cursor
    #[command(after_help = examples!("canal schema show shop shop.orders --time '2025-01-31 08:00'"))]
    Show {
        #[command(flatten)]
        target: Target,
        /// Only this one, as database.table
        table: Option<String>,
        #[command(flatten)]
        whose: Whose,
        #[command(flatten, next_help_heading = "Where")]
        place: Place,
    },
    /// Give one table a new definition at the cursor, by default the one that the database has now
    #[command(after_help = examples!("canal schema reset shop shop.orders --create-file orders.sql"))]
    Reset {
        #[command(flatten)]
        target: Target,
        /// As database.table
        table: String,
        /// Its CREATE TABLE statement, as it was at the cursor
        #[arg(long, value_name = "SQL")]
        create: Option<String>,
        /// A file that holds that statement
        #[arg(long, value_name = "FILE", conflicts_with = "create")]
        create_file: Option<PathBuf>,
        #[command(flatten)]
        whose: Whose,
    },
}

impl SchemaCommand {
    pub(crate) async fn run(self) -> anyhow::Result<()> {
        match self {
            Self::Show { target, table, whose, place } => {
                let arguments = whose.with(place.arguments().into_iter().chain([("table", json!(table))]));
                target.ask(Method::GET, &["schema"], arguments, report::schema).await
            }
            Self::Reset { target, table, create, create_file, whose } => {
                let create = create_file.as_deref().map(crate::text::read_sql).transpose()?.or(create);
                let arguments = whose.with([("table", json!(table)), ("create", json!(create))]);
                target.ask(Method::PUT, &["schema"], arguments, report::schema).await
            }
        }
    }
}

#[derive(clap::Subcommand)]
pub(crate) enum SubscriptionCommand {
    /// Show each client id, with its filter and its state
    #[command(after_help = examples!("canal subscription list shop"))]
    List(Target),
    /// Forget a client id and its cursor
    #[command(after_help = examples!("canal subscription drop shop 1002"))]
    Drop {
        #[command(flatten)]
        target: Target,
        /// The client id
        #[arg(allow_negative_numbers = true)]
        client: i16,
    },
}

impl SubscriptionCommand {
    pub(crate) async fn run(self) -> anyhow::Result<()> {
        match self {
            Self::List(target) => target.ask(Method::GET, &[], json!({}), report::subscriptions).await,
            Self::Drop { target, client } => {
                target
                    .ask(
                        Method::DELETE,
                        &["subscriptions", &client.to_string()],
                        json!({}),
                        report::subscriptions,
                    )
                    .await
            }
        }
    }
}
