//! The `canal` command: arguments and wiring only.

mod changes;
mod check;
mod completions;
mod conf;
mod convert;
mod init;
mod log_files;
mod log_json;
mod log_queue;
mod logging;
mod manager;
mod place;
mod repair;
mod run;
mod signals;
mod state;
mod text;

use std::process::ExitCode;
use std::time::Duration;

use clap::error::ErrorKind::InvalidValue;
use clap::{CommandFactory, Parser, Subcommand};

use crate::log_files::LogFiles;
use crate::logging::LogFormat;

/// Follows a MySQL or MariaDB binlog, and delivers every change to Canal clients, message queues, databases,
/// search indexes, caches and webhooks.
#[derive(Parser)]
#[command(
    name = "canal",
    version,
    after_help = "CANAL_LOG sets the log level: error, warn, info or debug. CANAL_LOG_FORMAT sets its form: text or json."
)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Write a configuration that follows a database, and may feed a database, an index, a cache or a webhook from it
    Init(init::Init),
    /// Check a configuration, and try every server that it names. Nothing is changed
    Check(check::Check),
    /// Run the server
    Run(conf::Conf),
    /// Show what each stream of a running server is doing, and how far it is behind
    Status(repair::StatusCommand),
    /// Run a manager, which holds the configuration of many servers
    Manager(manager::Arguments),
    /// List what has happened in a database or in binlog files: transactions, rows, SQL or a summary
    History(changes::History),
    /// Print the SQL that reverses some changes. Nothing is written to any database
    Undo(changes::Undo),
    /// Print a database's changes as they happen, with no configuration
    Tail(changes::Tail),
    /// Print the changes in binlog files, with no database
    Replay(changes::History),
    /// Show or move a destination's cursors
    #[command(subcommand)]
    Position(repair::PositionCommand),
    /// Show or mend a destination's table definitions
    #[command(subcommand)]
    Schema(repair::SchemaCommand),
    /// Copy the rows that tables already hold into a subscription, or show how far that has got
    Snapshot(repair::SnapshotCommand),
    /// Prove that a sink's copy equals its source, or list and repair the rows that differ
    Verify(repair::VerifyCommand),
    /// Let a sink that has stopped go on
    #[command(subcommand)]
    Sink(repair::SinkCommand),
    /// List or drop a destination's subscriptions
    #[command(subcommand)]
    Subscription(repair::SubscriptionCommand),
    /// Carry a destination's cursors and schema history to another storage
    #[command(subcommand)]
    State(state::StateCommand),
    /// Work on configuration files
    #[command(subcommand)]
    Config(convert::ConfigCommand),
    /// Print a script that completes these commands in a shell
    Completions(completions::Completions),
}

fn main() -> ExitCode {
    let command = Cli::parse().command;
    let log_format =
        LogFormat::from_env().unwrap_or_else(|error| Cli::command().error(InvalidValue, error).exit());
    let log = log_format.start(match command {
        Command::Run(_) | Command::Manager(_) => "info",
        // Its report says the same.
        Command::Check(_) => "error",
        _ => "warn",
    });
    let outcome = tokio::runtime::Runtime::new().map_err(Into::into).and_then(|runtime| {
        let outcome = runtime.block_on(execute(command, &log.files));
        // A thread that hangs on a disk must not keep the process alive.
        runtime.shutdown_timeout(Duration::from_secs(1));
        outcome
    });
    let code = outcome.as_ref().map_or(ExitCode::SUCCESS, |code| *code);
    let failure = outcome.err().filter(|error| !is_broken_pipe(error));
    log.end(failure.as_ref());
    if failure.is_some() { ExitCode::FAILURE } else { code }
}

async fn execute(command: Command, log_files: &LogFiles) -> anyhow::Result<ExitCode> {
    let outcome = match command {
        Command::Init(init) => init.run(),
        Command::Check(check) => check.run().await,
        Command::Run(conf) => run::run(&conf, log_files).await,
        Command::Manager(arguments) => manager::run(arguments).await,
        Command::Status(command) => command.run().await,
        Command::History(history) => history.run(true).await.map_err(changes::with_own_remedy),
        Command::Undo(undo) => undo.run().await.map_err(changes::with_own_remedy),
        Command::Tail(tail) => tail.run().await.map_err(changes::with_own_remedy),
        Command::Replay(replay) => replay.run(false).await.map_err(changes::with_own_remedy),
        Command::Position(command) => command.run().await,
        Command::Schema(command) => command.run().await,
        Command::Snapshot(command) => command.run().await,
        Command::Verify(command) => return Ok(command.run().await),
        Command::Sink(command) => command.run().await,
        Command::Subscription(command) => command.run().await,
        Command::State(command) => command.run().await,
        Command::Config(command) => command.run(),
        Command::Completions(completions) => completions.run(Cli::command()),
    };
    outcome.map(|()| ExitCode::SUCCESS)
}

/// As after `canal tail | head`.
fn is_broken_pipe(error: &anyhow::Error) -> bool {
    error.downcast_ref::<std::io::Error>().is_some_and(|error| error.kind() == std::io::ErrorKind::BrokenPipe)
}

#[test]
fn the_arguments_are_consistent() {
    Cli::command().debug_assert();
    assert!(Cli::try_parse_from(["canal", "position", "set", "example"]).is_err());
    assert!(Cli::try_parse_from(["canal", "position", "set", "example", "--end"]).is_ok());
}
