//! The part of a server's binlog that a search has to read: from its first wanted transaction to the present.

use std::sync::Arc;

use canal_binlog::Kind;
use canal_model::search::{Bound, Search, Transactions};
use canal_protocol::Position;
use canal_schema::Catalog;

use super::past::{Hints, Past, Today};
use super::{Survey, Target};
use crate::link::{Connection, ServerFacts};
use crate::log::Spot;
use crate::{Checkpoint, Error, ErrorKind, Result, SourceSettings, Start};

pub(crate) struct Stretch {
    /// Pinned to the server whose positions these are.
    pub(crate) settings: Arc<SourceSettings>,
    pub(crate) facts: ServerFacts,
    /// Its catalog has no tables, since `past` defines each when its rows come.
    pub(crate) start: Checkpoint,
    pub(crate) end: Position,
    pub(crate) bytes: u64,
    /// `None` if the rows are only counted.
    pub(crate) past: Option<Past>,
    pub(crate) doubts: Vec<String>,
}

impl Stretch {
    /// It begins at `start`, or else where `search` needs it to.
    pub(crate) async fn find(
        settings: &Arc<SourceSettings>,
        start: Option<&Start>,
        search: &Search,
        hints: Hints,
    ) -> Result<Self> {
        let mut survey = Survey::open(settings).await?;
        let spot = match start {
            Some(Start::Time(millis)) => survey.locate(Target::PastTime(*millis)).await?,
            Some(start) => survey.locate(Target::Start(start)).await?,
            None => Some(survey.start_of(search).await?),
        };
        let spot = match spot {
            Some(spot) => spot,
            None => Spot::at(survey.connection.binlog_end().await?),
        };
        let (settings, facts) = (survey.settings.clone(), survey.connection.facts.clone());
        let (end, databases, past) = if search.only_counts {
            (survey.connection.binlog_end().await?, Catalog::default(), None)
        } else {
            let (end, catalog) = survey.catalog_at_end().await?;
            let (start, ddl) =
                (spot.position.clone(), survey.log.ddl(&spot.position, &end.position, facts.dialect).await?);
            let today =
                Today { catalog, ddl, start, settings: settings.clone(), at_start: Default::default() };
            let (dialect, databases) = (facts.dialect, today.databases(&[]));
            let given = hints.run_script(databases.clone(), dialect);
            let (server_id, recorded) = (facts.identity.id, hints.recorded);
            (
                end.position,
                databases,
                Some(Past {
                    log: survey.log.clone(),
                    dialect,
                    server_id,
                    recorded,
                    given,
                    today: Some(today),
                }),
            )
        };
        let bytes = survey.connection.bytes_between(&spot.position, &end).await?;
        let start = spot.with_catalog(survey.server(), databases).checkpoint;
        survey.connection.close().await;
        Ok(Self { settings, facts, start, end, bytes, past, doubts: survey.doubts })
    }
}

impl Survey {
    async fn start_of(&mut self, search: &Search) -> Result<Spot> {
        let files = self.connection.binlog_files().await?;
        let oldest = files.first().ok_or_else(|| Error::transient("the server lists no binlog file"))?;
        let position = match (&search.since, &search.only) {
            (Some(Bound::At(position)), _) => position.clone(),
            (Some(Bound::Time(micros)), _) => match self.at_past_time(micros / 1000).await {
                Err(error) if error.kind == ErrorKind::Purged => {
                    self.doubts.push(format!(
                        "the binlog before {oldest} has been purged, so its changes are missing"
                    ));
                    oldest.clone()
                }
                spot => return spot,
            },
            (None, Some(only)) => {
                let by_gtid = self.file_of_first(only, &files).await?;
                by_gtid.into_iter().chain(only.positions.first()).min().unwrap_or(oldest).clone()
            }
            (None, None) => oldest.clone(),
        };
        match self.at_offset(&position).await? {
            // That is the commit of a transaction, which the decoder must see to tell where it begins.
            (spot, Some(_)) if spot.position > position => {
                self.walk(&position, |walk, located| match located.offset < position.offset {
                    true => walk.step(located).map(|()| false),
                    false => Ok(true),
                })
                .await
            }
            (spot, _) => Ok(spot),
        }
    }

    /// The last of `files` before which none of the wanted GTIDs was logged, or else the first.
    async fn file_of_first<'f>(
        &self,
        wanted: &Transactions,
        files: &'f [Position],
    ) -> Result<Option<&'f Position>> {
        if !wanted.has_gtids() {
            return Ok(None);
        }
        for file in files.iter().rev() {
            let mut events = self.log.scan(file).await?;
            let is_later = events.find(|located| match located.kind {
                Kind::ExecutedBefore => {
                    Ok(Some(wanted.meets(&located.check(canal_binlog::executed_before(&located.event))?)))
                }
                Kind::GroupStart | Kind::Query => Ok(Some(true)),
                _ => Ok(None),
            });
            if is_later.await? == Some(false) {
                return Ok(Some(file));
            }
        }
        Ok(files.first())
    }
}

impl Connection {
    async fn bytes_between(&mut self, start: &Position, end: &Position) -> Result<u64> {
        let size = |row: &Vec<String>| {
            let is_passed = (start..end).contains(&&Position::new(&**row.first()?, u64::MAX));
            row.get(1)?.parse::<u64>().ok().filter(|_| is_passed)
        };
        let passed: u64 = self.query("SHOW BINARY LOGS").await?.iter().filter_map(size).sum();
        Ok((passed + end.offset).saturating_sub(start.offset))
    }
}
