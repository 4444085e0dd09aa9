//! The `canal` command: arguments and wiring only.

/// The end of a command's help. A test has each line parsed.
macro_rules! examples {
    ($only:literal $(,)?) => { concat!("Example:\n  ", $only) };
    ($($line:literal),+ $(,)?) => { concat!("Examples:", $("\n  ", $line),+) };
}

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

/// Keeps other systems in step with MySQL or MariaDB, by following its binlog.
///
/// It delivers every change to Alibaba Canal's clients, to message queues and to webhooks, and keeps live
/// copies in databases, search indexes and caches. It can prove that a copy is exact, show what has
/// happened to a row, and write the SQL that undoes an accident.
#[derive(Parser)]
#[command(name = "canal", version, verbatim_doc_comment, after_help = concat!(
    examples!(
        "canal tail mysql://canal@db/shop    # see changes, with no configuration",
        "canal init mysql://canal@db/shop    # write a configuration into ./conf",
        "canal run                           # start the server on it",
    ),
    "\n\nA destination is one subfolder of the configuration: a database, its tables, and where their changes go.",
    "\nCANAL_LOG sets the log level: error, warn, info or debug. CANAL_LOG_FORMAT sets its form: text or json."
))]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Write a configuration that follows a database, and may feed a database, an index, a cache or a webhook from it
    #[command(after_help = examples!(
        "MYSQL_PWD=secret canal init mysql://canal@db/shop",
        "canal init mysql://canal@db/shop --to postgres://writer@warehouse/reports",
    ))]
    Init(init::Init),
    /// Check a configuration, and try every server that it names. Nothing is changed
    #[command(after_help = examples!("canal check --conf /etc/canal"))]
    Check(check::Check),
    /// Run the server
    #[command(after_help = examples!(
        "canal run --conf /etc/canal",
        "canal run --conf /opt/canal/conf -Dcanal.port=11200",
    ))]
    Run(conf::Conf),
    /// Show what each stream of a running server is doing, and how far it is behind
    #[command(after_help = examples!(
        "canal status",
        "canal status shop --server cdc1:11112 --json",
    ))]
    Status(repair::StatusCommand),
    /// Run a manager, which holds the configuration of many servers
    #[command(after_help = examples!("CANAL_MANAGER_PASSWORD=secret canal manager --listen 127.0.0.1:8089"))]
    Manager(manager::Arguments),
    /// List what has happened in a database or in binlog files: transactions, rows, SQL or a summary
    #[command(after_help = examples!(
        "canal history mysql://canal@db/shop --since 10m",
        r"canal history mysql://canal@db/shop --tables 'shop\.orders' --where 'id = 7' --format text",
    ))]
    History(changes::History),
    /// Print the SQL that reverses some changes. Nothing is written to any database
    #[command(after_help = examples!(
        "canal undo mysql://canal@db/shop --transactions mysql-bin.000042:1790 > undo.sql",
        "canal undo mysql://canal@db/shop --since 14:05 --until 14:06 --operations delete > undo.sql",
    ))]
    Undo(changes::Undo),
    /// Print a database's changes as they happen, with no configuration
    #[command(after_help = examples!(
        "MYSQL_PWD=secret canal tail mysql://canal@db/shop",
        "canal tail mysql://canal@db/shop --since 5m --where 'id = 7' --format json",
    ))]
    Tail(changes::Tail),
    /// Print the changes in binlog files, with no database
    #[command(after_help = examples!("canal replay mysql-bin.000041 mysql-bin.000042 --schema dump.sql"))]
    Replay(changes::History),
    /// Show or move a destination's cursors
    #[command(after_help = examples!(
        "canal position show shop",
        "canal position set shop --sink report --end",
    ))]
    #[command(subcommand)]
    Position(repair::PositionCommand),
    /// Show or mend a destination's table definitions
    #[command(after_help = examples!("canal schema show shop shop.orders"))]
    #[command(subcommand)]
    Schema(repair::SchemaCommand),
    /// Copy the rows that tables already hold into a subscription, or show how far that has got
    #[command(after_help = examples!(
        r"canal snapshot shop 'shop\.orders' --sink report",
        "canal snapshot shop    # shows the progress",
    ))]
    Snapshot(repair::SnapshotCommand),
    /// Prove that a sink's copy equals its source, or list and repair the rows that differ
    Verify(repair::VerifyCommand),
    /// Let a sink that has stopped go on
    #[command(after_help = examples!("canal sink retry shop --sink report"))]
    #[command(subcommand)]
    Sink(repair::SinkCommand),
    /// List or drop a destination's subscriptions
    #[command(after_help = examples!("canal subscription list shop"))]
    #[command(subcommand)]
    Subscription(repair::SubscriptionCommand),
    /// Carry a destination's cursors and schema history to another storage
    #[command(after_help = examples!("canal state move shop --from files --to mysql"))]
    #[command(subcommand)]
    State(state::StateCommand),
    /// Work on configuration files
    #[command(after_help = examples!("canal config convert --conf /opt/canal/conf"))]
    #[command(subcommand)]
    Config(convert::ConfigCommand),
    /// Print a script that completes these commands in a shell
    #[command(after_help = examples!("canal completions bash > canal.bash"))]
    Completions(completions::Completions),
}

fn main() -> ExitCode {
    keep_freed_memory();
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

/// Keeps glibc from giving each freed batch back to the kernel, and faulting the next one in page by page. As
/// mallopt(3) says, freeing a large block raises `M_MMAP_THRESHOLD` to its size, and `M_TRIM_THRESHOLD`, the free
/// memory that a thread's heap may keep, to twice that. Nothing is written to the block, so it costs no memory.
fn keep_freed_memory() {
    const LARGEST_BATCH: usize = 12 << 20;
    drop(std::hint::black_box(Vec::<u8>::with_capacity(LARGEST_BATCH)));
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
