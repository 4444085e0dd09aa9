//! A binlog that is read to an end: that of some files, or the present one of a server.

use std::path::PathBuf;
use std::sync::Arc;

use canal_model::search::Search;
use canal_protocol::Position;
use canal_schema::{Catalog, Dialect};

use crate::decode::{Decoder, Rules};
use crate::log::{FileSet, Log, Role, Spot};
use crate::reader::Reader;
use crate::start::{Hints, Past, Stretch, Today};
use crate::{
    Batch, Checkpoint, Error, FilterSettings, Result, ServerIdentity, SourceSettings, Start, ValueSettings,
};

const REMEDY_FOR_FILES: &str =
    "Give its CREATE TABLE with --schema, begin with the file that creates it, or filter it out";
const REMEDY_FOR_A_SERVER: &str = "Give the CREATE TABLE that it had then with --schema, name the configuration of an \
    instance that has followed it with --conf, or leave it out with --exclude-tables";

pub struct Replay {
    reader: Reader,
    dialect: Dialect,
    /// The last that was yielded.
    checkpoint: Checkpoint,
    /// That of a server's binlog, when the replay began.
    end: Option<Position>,
    size: u64,
    /// For the first batch.
    doubts: Vec<String>,
}

impl Replay {
    /// Opens `paths` for reading in that order. `script` defines the tables as they were at the start.
    pub async fn open(
        paths: &[PathBuf],
        script: &str,
        filter: FilterSettings,
        values: ValueSettings,
        fold_names: bool,
    ) -> Result<Self> {
        Self::of_files(
            paths,
            Hints { script: script.to_owned(), ..Hints::default() },
            filter,
            values,
            fold_names,
        )
        .await
    }

    /// As [`Replay::open`], with more than a script.
    pub async fn of_files(
        paths: &[PathBuf],
        hints: Hints,
        filter: FilterSettings,
        values: ValueSettings,
        fold_names: bool,
    ) -> Result<Self> {
        let files = FileSet::new(paths)?;
        let start = files.starts().into_iter().next().ok_or_else(|| Error::definite("name a binlog file"))?;
        let log = Log::Files(Arc::new(files));
        let mut probe = log.scan(&start).await?;
        let first = probe.find(|located| {
            let is_first = matches!(located.role()?, Role::NewFile);
            Ok(is_first.then(|| (located.dialect(fold_names), located.event.header.server_id)))
        });
        let (dialect, server_id) = first.await?.ok_or_else(|| Error::damaged(&start, "the file is empty"))?;
        let catalog = hints.run_script(Catalog::default(), dialect);
        let from = Spot::at(start).with_catalog(ServerIdentity::default(), catalog).checkpoint;
        let rules =
            Rules { filter, values, fold_names, hidden_row_id: None, unknown_table_remedy: REMEDY_FOR_FILES };
        let past = Past {
            log: log.clone(),
            dialect,
            server_id,
            recorded: hints.recorded,
            given: Catalog::default(),
            today: None,
        };
        let size = paths.iter().filter_map(|path| path.metadata().ok()).map(|file| file.len()).sum();
        let mut replay = Self::new(log, from, rules, dialect, Some(past)).await?;
        replay.reader.decoder.is_offline = true;
        Ok(Self { size, ..replay })
    }

    /// Reads a server's binlog up to the present: from `start`, or else from where the filter's search begins.
    pub async fn of_server(
        source: SourceSettings,
        start: Option<&Start>,
        hints: Hints,
        mut filter: FilterSettings,
        values: ValueSettings,
    ) -> Result<Self> {
        let search = filter.search.as_deref().cloned().unwrap_or_default();
        let Stretch { settings, facts, start: from, end, bytes, past, doubts } =
            Stretch::find(&Arc::new(source), start, &search, hints).await?;
        let except = if let Some(Start::After(gtids)) = start { Some(gtids.clone()) } else { None };
        filter.search = Some(Arc::new(Search { end: Some(end.clone()), except, ..search }));
        let (fold_names, hidden_row_id) = (facts.dialect.fold_names, facts.hidden_row_id);
        let rules =
            Rules { filter, values, fold_names, hidden_row_id, unknown_table_remedy: REMEDY_FOR_A_SERVER };
        let replay = Self::new(Log::Server(settings), from, rules, facts.dialect, past).await?;
        Ok(Self { end: Some(end), size: bytes, doubts, ..replay })
    }

    async fn new(
        log: Log,
        from: Checkpoint,
        rules: Rules,
        dialect: Dialect,
        past: Option<Past>,
    ) -> Result<Self> {
        let events = log.scan(&from.position()).await?;
        let mut reader = Reader::new(log, events, Decoder::new(Arc::new(rules), from.clone(), None)?);
        reader.past = past.map(Arc::new);
        Ok(Self { reader, dialect, checkpoint: from, end: None, size: 0, doubts: Vec::new() })
    }

    /// The next batch; `None` at the end.
    pub async fn next(&mut self) -> Result<Option<Batch>> {
        let Some(mut batch) = self.reader.next().await? else {
            return match (&self.end, self.reader.decoder.open_group()) {
                (Some(end), _) if self.reader.events.position() < end => {
                    Err(Error::transient(format_args!("the server stopped sending its binlog before {end}")))
                }
                (None, Some(start)) => {
                    Err(Error::damaged(&start, "the file ends in the middle of a transaction"))
                }
                _ if self.doubts.is_empty() => Ok(None),
                _ => Ok(Some(Batch { doubts: std::mem::take(&mut self.doubts), ..Batch::default() })),
            };
        };
        batch.doubts.append(&mut self.doubts);
        if let Some(mark) = batch.marks.last() {
            self.checkpoint = mark.checkpoint.clone();
        }
        Ok(Some(batch))
    }

    /// How many bytes have been read, and how many there are.
    pub fn progress(&self) -> (u64, u64) {
        (self.reader.events.file_progress().max(self.reader.received), self.size)
    }

    pub fn dialect(&self) -> Dialect {
        self.dialect
    }

    /// The place after the last whole transaction that was yielded.
    pub fn checkpoint(&self) -> &Checkpoint {
        &self.checkpoint
    }

    /// `None` for files, and if the rows are only counted.
    pub fn today(&self) -> Option<&Today> {
        self.reader.past.as_ref()?.today.as_ref()
    }
}
