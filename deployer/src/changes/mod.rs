//! `canal history`, `canal undo`, `canal tail` and `canal replay`.

mod options;
mod screen;
mod tail;
pub(crate) mod url;

use std::path::PathBuf;

use anyhow::{anyhow, bail, ensure};
use canal_history::{Allowed, Picker, Printer, Selection, print_replay};
use canal_model::search::Bound;
use canal_source::{Replay, SourceSettings};

use self::options::{Definitions, Output, SELECTING, Selecting};
use self::screen::Screen;
pub(crate) use self::tail::Tail;

/// A binlog that is read to its present end.
#[derive(clap::Args)]
struct Binlog {
    /// mysql://user:password@host:port/database, or binlog files, oldest first. MYSQL_PWD can hold the password,
    /// and a database limits the selection to its tables
    #[arg(required = true, value_name = "SOURCE")]
    source: Vec<PathBuf>,
    /// The server that wrote the files ran with lower_case_table_names=1 or 2
    #[arg(long)]
    lower_case_table_names: bool,
    #[command(flatten)]
    selecting: Selecting,
    #[command(flatten)]
    definitions: Definitions,
}

impl Binlog {
    /// The server and its database, unless the source is files.
    fn server(&self) -> anyhow::Result<Option<(SourceSettings, Option<String>)>> {
        let Some(url) = self.source.iter().filter_map(|it| it.to_str()).find(|it| it.contains("://")) else {
            return Ok(None);
        };
        ensure!(self.source.len() == 1, "name either one URL or binlog files");
        url::parse(url, std::env::var("MYSQL_PWD").ok()).map(Some)
    }

    /// `prepare` is shown the selection first. With the replay come the files that it reads.
    async fn open<T>(
        self,
        prepare: impl FnOnce(&mut Selection) -> T,
    ) -> anyhow::Result<(Replay, Picker, Vec<PathBuf>, T)> {
        let (server, database) =
            self.server()?.map_or((None, None), |(server, database)| (Some(server), database));
        let is_undated = self.selecting.ends_at_time_of_day();
        let mut selection = self.selecting.resolve(database.as_deref())?;
        if let Some(Bound::Time(micros)) = selection.search.until.as_ref().filter(|_| is_undated) {
            // A bound is the end of its second.
            let latest = jiff::Timestamp::now().as_microsecond() + 1_000_000;
            ensure!(micros.cast_signed() <= latest, "--until would be in the future; give it with its date");
        }
        let prepared = prepare(&mut selection);
        for bound in [&selection.search.since, &selection.search.until] {
            if let (None, Some(Bound::At(position))) = (&server, bound)
                && !self.source.iter().any(|path| path.ends_with(&*position.file))
            {
                bail!("{position} is in none of these files");
            }
        }
        let until = selection.search.until.clone();
        let (hints, (filter, values, picker)) = (self.definitions.read(database).await?, selection.split());
        let (replay, files) = match server {
            Some(server) => (Replay::of_server(server, None, hints, filter, values).await?, Vec::new()),
            None => (
                Replay::of_files(&self.source, hints, filter, values, self.lower_case_table_names).await?,
                self.source,
            ),
        };
        let stem = |file: &str| file.rsplit_once('.').map(|(stem, _)| stem.to_owned());
        if let Some(Bound::At(position)) = until.filter(|_| files.is_empty()) {
            let example = replay.checkpoint().position().file;
            ensure!(
                stem(&position.file) == stem(&example),
                "{position} is not in this binlog, whose files are named as {example}"
            );
        }
        Ok((replay, picker, files, prepared))
    }
}

/// `canal history` and `canal replay`, which differ only in their default output.
#[derive(clap::Args)]
pub(crate) struct History {
    #[command(flatten)]
    binlog: Binlog,
    #[command(flatten)]
    output: Output,
}

impl History {
    pub(crate) async fn run(self, is_history: bool) -> anyhow::Result<()> {
        let screen = Screen::new();
        let (mut replay, mut picker, files, output) =
            self.binlog.open(|selection| self.output.resolve(is_history, selection)).await?;
        let mut printer = Printer::new(output, Box::new(screen.clone()));
        print_replay(&mut replay, &mut picker, &mut printer, &|done, size| screen.show(done, size)).await?;
        screen.clear();
        printer.finish().await?;
        picker.check()?;
        picker.silence(!files.is_empty()).inspect(|silence| tracing::warn!("{silence}"));
        Ok(())
    }
}

#[derive(clap::Args)]
#[command(mut_group(SELECTING, |group| group.required(true)))]
pub(crate) struct Undo {
    /// What the script may do that it otherwise refuses, separated by commas
    #[arg(long, value_name = "LIST", value_delimiter = ',', ignore_case = true)]
    allow: Vec<Risk>,
    /// If a table has been renamed or replaced since, restore its rows in the one that has its name today
    #[arg(long)]
    by_name: bool,
    #[command(flatten)]
    binlog: Binlog,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Risk {
    /// Overwrite rows that have changed again since
    Overwrite,
    /// Fire the tables' triggers
    Triggers,
    /// Let foreign keys delete or change newer rows
    Cascades,
    /// Change tables such as MyISAM's, whose changes cannot be rolled back
    NoTransactions,
}

impl Undo {
    pub(crate) async fn run(self) -> anyhow::Result<()> {
        let [overwrite, triggers, cascades, no_transactions] =
            [Risk::Overwrite, Risk::Triggers, Risk::Cascades, Risk::NoTransactions]
                .map(|it| self.allow.contains(&it));
        let (allowed, screen) = (Allowed { overwrite, triggers, cascades, no_transactions }, Screen::new());
        self.binlog.selecting.check_tables()?;
        // The script names the statements in the range, whichever operations it undoes.
        let (replay, picker, files, ()) =
            self.binlog.open(|selection| selection.filter.skip_ddl = false).await?;
        let undo = canal_history::Undo { files, allowed, goes_by_name: self.by_name };
        undo.write(replay, picker, Box::new(screen.clone()), &|done, size| screen.show(done, size)).await
    }
}

/// These commands have no cursor and no schema history, which the decoder's remedies assume.
pub(crate) fn with_own_remedy(error: anyhow::Error) -> anyhow::Error {
    canal_history::with_own_remedy(&format!("{error:#}")).map_or(error, |message| anyhow!(message))
}
