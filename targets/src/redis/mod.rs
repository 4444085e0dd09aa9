//! Rows as hashes or JSON strings in Redis, or the deletion of their keys.
//!
//! Redis has no tables, and an application's keys may look like the sink's. So an entry counts as a row only if
//! its own values give its key.

mod body;
mod keys;

use std::sync::Arc;

use canal_connector::redis::resp::{push_array, push_string};
use canal_connector::redis::{Client, Requests};
use canal_connector::{Error, KeyPiece, RedisMode};
use canal_model::finding::Finding;
use canal_model::target::{Revision, Shape};
use canal_schema::{Definition, TableName};
use foldhash::HashMap;

use self::body::{Body, BodyMaker};
use self::keys::KeyMaker;
use crate::cells::{Row, row_of};
use crate::digest::Digester;
use crate::followed::Followed;
use crate::store::{Entries, Part, Place, Step, Store, TableStore, Visit};
use crate::{Failure, Job, Result};

/// How much is sent or fetched before the next wait.
const ROUND_BYTES: usize = 1 << 20;
/// Redis serves nobody else during a transaction, so one has this many rows at most.
const MOST_KEYS: usize = 256;

pub(crate) struct Redis {
    job: Arc<Job>,
    client: Client,
    requests: Requests,
}

/// The keys of one table.
pub(crate) struct Keyspace {
    table: Arc<Followed>,
    name: String,
    keys: KeyMaker,
    bodies: BodyMaker,
    only_removes: bool,
    expires: bool,
}

impl Place for Keyspace {
    fn name(&self) -> &str {
        &self.name
    }

    fn digest(&self, digester: &Digester, body: &[u8]) -> u64 {
        self.bodies.digest(digester, body)
    }

    fn shown(&self, id: &[u8]) -> String {
        let text = str::from_utf8(id).ok().filter(|text| !text.contains(char::is_control));
        text.map_or_else(|| id.escape_ascii().to_string(), str::to_owned)
    }

    fn expires(&self) -> bool {
        self.expires
    }
}

impl Keyspace {
    /// Whether an entry is a row of this very table, among those that a route merges.
    fn owns(&self, key: &[u8], body: Body<'_>) -> bool {
        let Followed { shape, label, .. } = &*self.table;
        let has_label =
            |place: usize| body.value(&shape.table.columns[place]).is_some_and(|it| *it == *label.as_bytes());
        shape.source_place().is_none_or(has_label) && self.keys.owns(key, body)
    }
}

impl Redis {
    fn mode(&self) -> RedisMode {
        self.job.target.redis.mode
    }

    fn keys_for_each_request(&self) -> usize {
        if self.client.is_cluster() { 1 } else { MOST_KEYS }
    }

    /// Sends the requests once they have `least_bytes`.
    async fn flush(&mut self, least_bytes: usize) -> Result {
        if self.requests.size() >= least_bytes {
            self.client.write(&self.requests).await.map_err(|error| match error {
                // A right may be missing for just one key.
                Error::Definite(cause) => Failure::Refused(cause),
                other => other.into(),
            })?;
            self.requests.clear();
        }
        Ok(())
    }

    async fn remove(&mut self, keys: &[&[u8]]) -> Result {
        let mut array = Vec::new();
        self.requests.clear();
        for keys in keys.chunks(self.keys_for_each_request()) {
            encode(keys.iter().copied(), &mut array);
            self.requests.begin(keys[0]).command_with(&[b"DEL"], &array);
            self.flush(ROUND_BYTES).await?;
        }
        self.flush(0).await
    }

    async fn put(&mut self, entries: &[(&[u8], &[u8])]) -> Result {
        let (expiry, mut array) = (self.job.target.redis.expiry(), Vec::new());
        let (expiry, is_json) = (expiry.as_ref().map(String::as_bytes), self.mode() == RedisMode::Json);
        self.requests.clear();
        for entries in entries.chunks(self.keys_for_each_request()) {
            let requests = &mut self.requests;
            if is_json {
                for &(key, body) in entries {
                    let words = [b"SET", key, body, b"PX", expiry.unwrap_or_default()];
                    requests.begin(key).command(&words[..if expiry.is_some() { 5 } else { 3 }]);
                }
            } else {
                // In one transaction, so that no reader finds a hash missing or half written.
                encode(entries.iter().map(|(key, _)| *key), &mut array);
                requests.begin(entries[0].0).command(&[b"MULTI"]).command_with(&[b"DEL"], &array);
                for &(key, body) in entries {
                    requests.command_with(&[b"HSET", key], body);
                    if let Some(expiry) = expiry {
                        requests.command(&[b"PEXPIRE", key, expiry]);
                    }
                }
                requests.command(&[b"EXEC"]);
            }
            self.flush(ROUND_BYTES).await?;
        }
        self.flush(0).await
    }

    /// Shows `visit` each of `keys` that holds a row of `places`, with its body.
    async fn fetch(&mut self, places: &[Arc<Keyspace>], mut keys: &[Vec<u8>], visit: Visit<'_>) -> Result {
        let (is_json, mut count) = (self.mode() == RedisMode::Json, 4);
        while !keys.is_empty() {
            let ((now, later), mut fetched) = (keys.split_at(count.min(keys.len())), 1);
            self.requests.clear();
            for key in now {
                self.requests.begin(key).command(&[if is_json { &b"GET"[..] } else { b"HGETALL" }, key]);
            }
            let run = self.client.run(&self.requests, &["WRONGTYPE"], |number, reply| {
                let (key, bytes) =
                    (&now[number], if is_json { reply.bytes().unwrap_or_default() } else { reply.0 });
                if places.iter().any(|place| place.owns(key, Body { is_json, bytes })) {
                    visit(key, bytes);
                }
                fetched += reply.0.len();
            });
            run.await?;
            count = (now.len() * ROUND_BYTES / fetched).clamp(1, 8 * count);
            keys = later;
        }
        Ok(())
    }

    /// Removes the keys of one table. In the mode `delete` they hold no rows, and are known only by their form.
    async fn empty(&mut self, place: Keyspace) -> Result {
        let (glob, places) = (place.keys.glob(), [Arc::new(place)]);
        let Keyspace { table, keys: maker, only_removes, .. } = &*places[0];
        if *only_removes && !maker.makes_numbers() {
            self.job.warn(format!(
                "a statement has taken away the rows of {}, and their keys stay in Redis, since they cannot be told \
                 from other keys that match `{}`; delete them yourself",
                table.label,
                String::from_utf8_lossy(&glob)
            ));
            return Ok(());
        }
        let mut scan = self.client.scan(glob).await?;
        while let Some(keys) = self.client.next_keys(&mut scan).await? {
            let mut own = Entries::default();
            if *only_removes {
                keys.iter().filter(|key| maker.has_numbers(key)).for_each(|key| own.push(key, &[]));
            } else {
                self.fetch(&places, &keys, &mut |key, _| own.push(key, &[])).await?;
            }
            self.remove(&Vec::from_iter(own.ids())).await?;
        }
        Ok(())
    }

    fn keyspace(&self, table: Arc<Followed>) -> Result<Keyspace> {
        let (settings, shape) = (&self.job.target.redis, &table.shape);
        Ok(Keyspace {
            name: shape.placement.target.to_string(),
            keys: KeyMaker::new(settings, shape).map_err(Failure::Definite)?,
            bodies: BodyMaker::new(settings.mode == RedisMode::Json, &shape.table.columns),
            only_removes: settings.mode == RedisMode::Delete,
            expires: settings.expire.is_some(),
            table,
        })
    }

    /// The table whose keys `step` does away with, as it was when they were written.
    fn outdated(&self, step: &Step<'_>) -> Result<Option<Arc<Shape>>> {
        let maker = |shape: &Shape| KeyMaker::new(&self.job.target.redis, shape).ok();
        let (source, renewed) = match step.revision {
            Revision::Reload { is_by_statement: false, .. } if self.mode() == RedisMode::Delete => {
                return Ok(None);
            }
            Revision::Reload { shape, .. } => (&shape.placement.source, Some(shape.clone())),
            Revision::Empty(placement) | Revision::Drop(placement) => (&placement.source, None),
            Revision::Alter { before, after, origins, .. } => {
                let has_new_keys =
                    maker(after).zip(maker(before)).is_some_and(|(new, old)| !new.continues(&old, origins));
                return Ok(has_new_keys.then(|| before.clone()));
            }
            _ => return Ok(None),
        };
        match step.catalog.table(source) {
            Some(Definition::Known(table)) => Ok(Some(Shape::new(source, table, &self.job.filter)?.into())),
            Some(Definition::Unknown(_)) if renewed.is_none() => {
                let label = &step.label;
                self.job.warn(format!(
                    "the columns of {label} are not known, so its keys stay in Redis; delete them yourself"
                ));
                Ok(None)
            }
            _ => Ok(renewed),
        }
    }
}

fn encode<'a>(keys: impl ExactSizeIterator<Item = &'a [u8]>, array: &mut Vec<u8>) {
    array.clear();
    push_array(keys.len(), array);
    keys.for_each(|key| push_string(key, array));
}

impl Store for Redis {
    type Place = Keyspace;

    const GATHERED_BYTES: usize = 8 << 20;

    async fn open(job: &Arc<Job>) -> Result<Self> {
        let client = Client::connect(&job.target, job.timeout).await?;
        Ok(Self { job: job.clone(), client, requests: Requests::default() })
    }

    fn product(&self) -> String {
        self.client.product()
    }

    async fn write(&mut self, parts: &[Part<Keyspace>]) -> Result {
        let removed: Vec<_> = parts.iter().flat_map(|part| part.removed.ids()).collect();
        self.remove(&removed).await?;
        let put: Vec<_> = parts.iter().flat_map(|part| part.put.iter()).collect();
        self.put(&put).await
    }

    async fn scan(&mut self, places: &[Arc<Keyspace>], visit: Visit<'_>) -> Result {
        let mut scan = self.client.scan(places[0].keys.glob()).await?;
        while let Some(keys) = self.client.next_keys(&mut scan).await? {
            self.fetch(places, &keys, visit).await?;
        }
        Ok(())
    }
}

impl TableStore for Redis {
    async fn place(&mut self, table: &Arc<Followed>, _: bool) -> Result<Option<Keyspace>> {
        self.keyspace(table.clone()).map(Some)
    }

    #[inline]
    fn id(place: &Keyspace, row: Row<'_>, out: &mut Vec<u8>) -> Result {
        place.keys.write(row, out)
    }

    #[inline]
    fn body(place: &Keyspace, row: Row<'_>, out: &mut Vec<u8>) -> Result {
        place.bodies.write(row, out)
    }

    fn only_removes(place: &Keyspace) -> bool {
        place.only_removes
    }

    async fn revise(&mut self, step: &Step<'_>) -> Result {
        let table = self.outdated(step)?.map(|shape| Followed::new(&self.job, step.member, shape));
        // A table whose rows can have no keys has none.
        let Some(Ok(place)) = table.map(|table| self.keyspace(table)) else { return Ok(()) };
        if step.is_shared && place.table.shape.source_place().is_none() && !place.only_removes {
            return Err(Failure::Refused(format!(
                "it changes the keys of {}, which the route merges with others and gives no source_column; delete \
                 its keys in Redis, and then skip the statement",
                step.label
            )));
        }
        self.empty(place).await
    }

    async fn examine(&mut self, table: &Arc<Followed>) -> Result<Vec<Finding>> {
        let (settings, mut key) = (&self.job.target.redis, Vec::new());
        let row = row_of(table.shape.table.columns.iter().map(|_| Some(&b"1"[..])));
        self.keyspace(table.clone())?.keys.write(Row(&row), &mut key)?;
        let mut commands = vec![vec![&b"DEL"[..], &key]];
        match settings.mode {
            RedisMode::Hash => commands.push(vec![b"HSET", &key, b"a", b"1"]),
            RedisMode::Json => commands.push(vec![b"SET", &key, b"1"]),
            RedisMode::Delete | RedisMode::Stream => {}
        }
        if settings.mode == RedisMode::Hash && settings.expire.is_some() {
            commands.push(vec![b"PEXPIRE", &key, b"1"]);
        }
        self.client.probe(&key, &commands).await?;
        Ok(Vec::new())
    }

    fn lacks_id(job: &Job, shape: &Shape) -> Option<String> {
        KeyMaker::new(&job.target.redis, shape).err()
    }

    fn clash(job: &Job, mut targets: impl Iterator<Item = TableName>) -> Option<String> {
        let (settings, mut owners) = (&job.target.redis, HashMap::default());
        let [has_database, has_table] =
            [KeyPiece::Database, KeyPiece::Table].map(|it| settings.template().0.contains(&it));
        if has_database && has_table || settings.mode == RedisMode::Delete {
            return None;
        }
        targets.find_map(|target| {
            let names = (has_database.then(|| target.database.clone()), has_table.then(|| target.table.clone()));
            let other = owners.entry(names).or_insert(target.clone());
            (*other != target).then(|| {
                format!(
                    "{other} and {target} would have the same keys in Redis; put {{$database}} and {{$table}} in the \
                     sink's key, or leave one out of its tables"
                )
            })
        })
    }
}
