//! `canal tail`.

use std::sync::Arc;

use canal_history::{Printer, follow, print_replay};
use canal_model::{FilterSettings, Schema, SnapshotProgress};
use canal_schema::Catalog;
use canal_source::preflight::{self, Level};
use canal_source::{
    Bookmark, Dumps, MergedStream, Pool, Replay, SnapshotSettings, Start, StreamSettings, Target,
};

use super::options::{Definitions, Output, Selecting};
use super::screen::Screen;
use super::url;
use crate::place::Place;

/// A snapshot must see every change of the rows that it copies.
const NOT_WITH_SNAPSHOT: [&str; 4] = ["since", "until", "transactions", "operations"];

#[derive(clap::Args)]
#[command(mut_arg("since", |since| since.conflicts_with("where")))]
pub(crate) struct Tail {
    /// mysql://user:password@host:port/database?ssl-mode=required. All but the user and the host may be left
    /// out; MYSQL_PWD can hold the password, and a database limits the output to its tables
    url: String,
    /// Also print the rows that the tables already hold, as inserts
    #[arg(long, conflicts_with_all = NOT_WITH_SNAPSHOT)]
    snapshot: bool,
    /// End when those rows have been printed
    #[arg(long, requires = "snapshot")]
    end_after_snapshot: bool,
    #[command(flatten, next_help_heading = "Where to begin, by default at the present end")]
    place: Place,
    #[command(flatten)]
    selecting: Selecting,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    definitions: Definitions,
}

impl Tail {
    pub(crate) async fn run(self) -> anyhow::Result<()> {
        let (mut source, database) = url::parse(&self.url, std::env::var("MYSQL_PWD").ok())?;
        let mut selection = self.selecting.resolve(database.as_deref())?;
        let (output, screen) = (self.output.resolve(false, &mut selection), Screen::new());
        selection.search.only_counts = false;
        let start = Some(self.place.start()?).filter(|start| *start != Start::End);
        let looks_back =
            start.is_some() || selection.search.since.is_some() || selection.search.only.is_some();
        let until = selection.search.until.clone();
        let (filter, values, mut picker) = selection.split();
        source.gtid = matches!(start, Some(Start::After(_)));
        let (pool, mut past) = (Pool::new(source.clone()), None);
        let mut from = if looks_back {
            let hints = self.definitions.read(database).await?;
            let replay =
                Replay::of_server(source, start.as_ref(), hints, filter.clone(), values.clone()).await?;
            past.insert(replay).checkpoint().clone()
        } else {
            pool.place(Some(Target::Start(&Start::End)), None, |_| Vec::new()).await?.checkpoint
        };
        let termination = crate::signals::termination()?;
        screen.clear();
        eprintln!("Following {pool} from {}. Ctrl-C stops.", from.position());
        let today = past.as_ref().and_then(Replay::today).map(|today| today.catalog.clone());
        warn_of_idle_filter(&filter, today.as_ref().unwrap_or(&from.context.schema.catalog))?;

        let mut printer = Printer::new(output, Box::new(screen));
        let printing = async {
            if let Some((mut replay, catalog)) = past.zip(today) {
                let outcome = print_replay(&mut replay, &mut picker, &mut printer, &|_, _| {}).await;
                from = replay.checkpoint().clone();
                match outcome {
                    Ok(()) => {
                        let id = from.context.schema.id.clone();
                        from.context_mut().schema = Arc::new(Schema { id, catalog });
                    }
                    // The stream connects again, as often as it takes.
                    Err(error) if is_transient(&error) && !picker.is_in_transaction() => {}
                    Err(error) => return Err(error),
                }
            }
            from.snapshot = self.snapshot.then(SnapshotProgress::initial);
            let (snapshot, dumps) = (SnapshotSettings::default(), Dumps::default());
            let settings = StreamSettings { source: pool, filter, values, snapshot, dumps };
            let stream = MergedStream::new(settings, from, Bookmark::default(), |_| {});
            follow(stream, &mut picker, &mut printer, until, self.end_after_snapshot).await
        };
        tokio::select!(outcome = printing => outcome?, () = termination => {});
        printer.finish().await
    }
}

fn is_transient(error: &anyhow::Error) -> bool {
    error.downcast_ref().is_some_and(canal_model::Error::is_transient)
}

/// Silence would look like a database at rest. It is no error, since a table may be yet to come.
fn warn_of_idle_filter(filter: &FilterSettings, catalog: &Catalog) -> anyhow::Result<()> {
    let (tables, mut findings) = (Vec::from_iter(catalog.tables().map(|(name, _)| name.clone())), Vec::new());
    preflight::matches(filter, None, &tables, false, &mut findings)?;
    for finding in findings.iter().filter(|finding| finding.level != Level::Fine) {
        tracing::warn!("{}", finding.sentence());
    }
    Ok(())
}
