//! Works off a queue of main rows in batches, and builds each while the last one is written.

use canal_source::Lookup;
use foldhash::HashSet;
use serde_json::json;

use super::builder::{Builder, Built, KEY_FIELD, MAX_BATCH_BYTES};
use super::plan::Former;
use super::queue::{Batches, Queue};
use crate::elasticsearch::Elasticsearch;
use crate::elasticsearch::index::split_id;
use crate::store::{Entries, Output, Part, Place};
use crate::{Failure, Result};

const MAX_KEYS: usize = 4000;

/// The batches of a queue, each with its documents.
pub(super) struct Building<'a> {
    builder: &'a Builder,
    batches: Batches,
    /// Those of a batch that was too large.
    halves: Vec<Entries>,
    /// How many keys the next batch has.
    size: usize,
}

impl<'a> Building<'a> {
    pub(super) fn new(builder: &'a Builder, queue: Queue) -> Result<Self> {
        Ok(Self { builder, batches: queue.finish()?, halves: Vec::new(), size: MAX_KEYS })
    }

    pub(super) async fn next(&mut self, lookup: &mut Lookup) -> Result<Option<(Entries, Built)>> {
        loop {
            let batch =
                if self.halves.is_empty() { self.batches.next(self.size)? } else { self.halves.pop() };
            let Some(keys) = batch else { return Ok(None) };
            if let Some(built) = self.builder.build(lookup, &keys).await? {
                let bytes_for_each = built.documents.bytes() / keys.len() + 1;
                self.size = (MAX_BATCH_BYTES / 4 / bytes_for_each).clamp(1, MAX_KEYS);
                return Ok(Some((keys, built)));
            }
            let mut halves = [Entries::default(), Entries::default()];
            for (number, (key, former)) in keys.iter().enumerate() {
                halves[usize::from(number < keys.len() / 2)].push(key, former);
            }
            self.halves.extend(halves);
        }
    }
}

impl Builder {
    /// Names the document in a refusal of its row.
    pub(super) fn refusal(&self, (id, cause): &(Vec<u8>, Failure)) -> Failure {
        let which = if id.is_empty() { String::new() } else { format!(" with {}", self.index.shown(id)) };
        Failure::Refused(format!("the document of {}{which} cannot be made: {cause}", self.index.name))
    }

    /// The entries' ids of the documents whose main rows have these keys.
    async fn search(&self, store: &Elasticsearch, keys: &Entries) -> Result<Entries> {
        let texts =
            keys.iter().filter(|(_, text)| !text.is_empty()).map(|(_, text)| String::from_utf8_lossy(text));
        let (texts, mut found) = (Vec::from_iter(texts), Entries::default());
        if texts.is_empty() {
            return Ok(found);
        }
        let mut scroll =
            store.client.scroll(&self.index.name, json!({"terms": {KEY_FIELD: texts}}), false).await?;
        while let Some(page) = scroll.next_page().await? {
            page.ids().for_each(|id| found.push(&[], if self.index.is_routed { id } else { split_id(id).0 }));
        }
        Ok(found)
    }

    /// Writes the documents of a batch, and removes those that its rows no longer have.
    async fn deliver(&self, output: &mut Output<Elasticsearch>, batch: Option<(Entries, Built)>) -> Result {
        let Some((mut formers, Built { documents, refused })) = batch else { return Ok(()) };
        if self.plan.former == Former::Searched {
            formers = self.search(&output.store, &formers).await?;
        }
        let mut part = Part::new(&self.index);
        if formers.iter().any(|(_, id)| !id.is_empty()) {
            let mut settled =
                HashSet::from_iter(documents.ids().chain(refused.iter().map(|(id, _)| &id[..])));
            formers
                .iter()
                .filter(|(_, id)| !id.is_empty() && settled.insert(id))
                .for_each(|(_, id)| part.removed.push(id, &[]));
        }
        part.put = documents;
        output.write(&[part]).await?;
        refused.first().map_or(Ok(()), |first| Err(self.refusal(first)))
    }

    /// After a refusal it still writes the other documents, so that a skip passes over no more than was refused.
    pub(super) async fn rebuild(
        &self,
        output: &mut Output<Elasticsearch>,
        lookup: &mut Lookup,
        queue: Queue,
    ) -> Result {
        let (mut building, mut refusal) = (Building::new(self, queue)?, Ok(()));
        let mut batch = building.next(lookup).await?;
        while batch.is_some() {
            let (delivered, next) = tokio::join!(self.deliver(output, batch), building.next(lookup));
            match delivered {
                Err(Failure::Refused(_)) => refusal = refusal.and(delivered),
                other => other?,
            }
            batch = next?;
        }
        refusal
    }
}
