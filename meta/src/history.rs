//! Schema history: versions of the catalog, each a list of edits to its parent.
//!
//! As text it is a heading line, then one version to a line as JSON behind its CRC-32.

use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use canal_model::{Checkpoint, Context, KnownSchema, Schema, SchemaVersion, VersionId, Whereabouts};
use canal_protocol::Position;
use canal_schema::{Catalog, Edit, TableName};

pub(crate) const HEADING: &str = "canal schema history, format 1\n";

/// Each costs a whole catalog, and further ones seldom add anything.
const MAX_KNOWN: usize = 4;

/// A place up to which a version's lineage was followed.
struct Anchor<'a> {
    version: &'a VersionId,
    place: Whereabouts,
}

impl<'a> Anchor<'a> {
    fn of_cursor(cursor: &'a Checkpoint) -> Self {
        let Context { server, file_created, schema, .. } = &*cursor.context;
        let place = Whereabouts {
            server_id: server.id,
            server_uid: server.uid.clone(),
            position: cursor.position(),
            file_created: *file_created,
        };
        Self { version: &schema.id, place }
    }

    fn of_departure(version: &'a SchemaVersion) -> Option<Self> {
        let departure = version.departure.as_ref()?;
        let place = Whereabouts {
            server_id: version.server_id,
            server_uid: departure.server_uid.clone(),
            position: version.since.clone(),
            file_created: departure.file_created,
        };
        Some(Self { version: version.parent.as_ref().unwrap_or(&version.id), place })
    }

    fn may_be_in_log_of(&self, wanted: &Whereabouts) -> bool {
        let place = &self.place;
        // After a reset of the binlog, later files have earlier names.
        let is_reborn =
            wanted.position.file <= place.position.file && wanted.file_created > place.file_created;
        let is_namesake = !["", &wanted.server_uid].contains(&&*place.server_uid);
        place.server_id == wanted.server_id && !is_reborn && !is_namesake
    }
}

/// Versions in the order that they were stored, so parents come before their children.
#[derive(Clone, Debug, Default)]
pub struct History {
    versions: Vec<SchemaVersion>,
    index: HashMap<VersionId, usize>,
}

impl History {
    pub(crate) fn add(&mut self, version: SchemaVersion) {
        if !self.index.contains_key(&version.id) {
            self.index.insert(version.id.clone(), self.versions.len());
            self.versions.push(version);
        }
    }

    pub(crate) fn has(&self, id: &VersionId) -> bool {
        self.index.contains_key(id)
    }

    pub fn versions(&self) -> &[SchemaVersion] {
        &self.versions
    }

    /// The history, and the length of its whole lines. What follows them is a write that was cut short.
    pub(crate) fn decode(bytes: &[u8]) -> Result<(Self, usize), String> {
        let (mut history, mut len) = (Self::default(), 0);
        for (number, line) in (1..).zip(bytes.split_inclusive(|byte| *byte == b'\n')) {
            if !line.ends_with(b"\n") && (number > 1 || HEADING.as_bytes().starts_with(line)) {
                break;
            }
            let text = String::from_utf8_lossy(line.trim_ascii_end());
            if number > 1 {
                let (_, json) = text
                    .split_once(' ')
                    .filter(|(sum, json)| {
                        u32::from_str_radix(sum, 16) == Ok(crc32fast::hash(json.as_bytes()))
                    })
                    .ok_or_else(|| format!("line {number} fails its checksum"))?;
                history.add(serde_json::from_str(json).map_err(|error| format!("line {number}: {error}"))?);
            } else if text != HEADING.trim_end() {
                return Err(
                    "it does not begin as format 1 does; a later release may have written it".to_owned()
                );
            }
            len += line.len();
        }
        Ok((history, len))
    }

    pub(crate) fn encode(versions: &[SchemaVersion]) -> String {
        let line = |version| {
            let json = serde_json::to_string(version).expect("edits are plain data");
            format!("{:08x} {json}\n", crc32fast::hash(json.as_bytes()))
        };
        versions.iter().map(line).collect()
    }

    /// The version `id` and its ancestors, newest first.
    pub(crate) fn lineage(&self, id: &VersionId) -> impl Iterator<Item = &SchemaVersion> {
        let parent = |child: &usize| {
            self.index.get(self.versions[*child].parent.as_ref()?).copied().filter(|parent| parent < child)
        };
        std::iter::successors(self.index.get(id).copied(), parent).map(|index| &self.versions[index])
    }

    /// The tables that statements have defined or dropped on the way to `end`, from `start` on.
    pub fn tables_edited(&self, start: &Checkpoint, end: &Checkpoint) -> Vec<&TableName> {
        let is_later = |version: &&SchemaVersion| match version.server_id == start.context.server.id {
            true => version.since > start.position(),
            false => version.timestamp >= start.timestamp,
        };
        let versions =
            self.lineage(&end.context.schema.id).take_while(is_later).filter(|it| it.parent.is_some());
        let edits = versions.flat_map(|version| &version.edits);
        edits.filter_map(|edit| if let Edit::Table { name, .. } = edit { Some(name) } else { None }).collect()
    }

    pub fn schema(&self, id: &VersionId) -> Option<Arc<Schema>> {
        let lineage: Vec<_> = self.lineage(id).collect();
        lineage.last().filter(|root| root.parent.is_none())?;
        let mut catalog = Catalog::default();
        lineage.iter().rev().flat_map(|version| &version.edits).for_each(|edit| catalog.edit(edit));
        Some(Arc::new(Schema { id: id.clone(), catalog }))
    }

    /// Catalogs that help to define the tables at `wanted`, the best first: those that hold there, then the
    /// nearest before it, then those after it. They come from `cursors`, and from where repairs have left.
    pub fn known_at(&self, cursors: &[Checkpoint], wanted: &Whereabouts) -> Vec<KnownSchema> {
        let anchors = cursors
            .iter()
            .map(Anchor::of_cursor)
            .chain(self.versions.iter().rev().filter_map(Anchor::of_departure));
        let anchors = anchors.filter(|anchor| anchor.may_be_in_log_of(wanted));
        let mut found: Vec<_> =
            anchors.filter_map(|anchor| Some((self.nearest(&anchor, &wanted.position)?, anchor))).collect();
        found.sort_by_key(|((_, at), _)| {
            (*at > wanted.position, Reverse(at.clone().min(wanted.position.clone())))
        });
        let mut seen = HashSet::new();
        found.retain(|((id, _), _)| seen.insert(*id));
        let build = |((id, at), anchor): ((&VersionId, Position), Anchor<'_>)| {
            let read_in = Some((anchor.place.position.file, anchor.place.file_created));
            Some(KnownSchema { schema: self.schema(id)?, at, read_in })
        };
        found.into_iter().filter_map(build).take(MAX_KNOWN).collect()
    }

    /// The version of `anchor`'s lineage that holds nearest to `wanted`, and where.
    fn nearest(&self, anchor: &Anchor<'_>, wanted: &Position) -> Option<(&VersionId, Position)> {
        let Whereabouts { server_id, position, .. } = &anchor.place;
        let lineage: Vec<_> =
            self.lineage(anchor.version).take_while(|it| it.server_id == *server_id).collect();
        if position < wanted {
            // After a switch of servers by GTID, a catalog is ahead of its position until a transaction comes.
            return lineage.first().filter(|it| it.since <= *position).map(|it| (&it.id, position.clone()));
        }
        let passed = lineage.iter().find(|it| it.since <= *wanted).map(|it| (&it.id, wanted.clone()));
        passed.or_else(|| lineage.last().map(|first| (&first.id, first.since.clone())))
    }

    /// Without the versions that had been superseded, for every anchor, by the time `cutoff`. A departure
    /// after that time counts as an anchor.
    pub(crate) fn pruned<'a>(&'a self, anchors: impl Iterator<Item = &'a VersionId>, cutoff: u32) -> Self {
        let base =
            |id| self.lineage(id).find(|version| version.timestamp <= cutoff || version.parent.is_none());
        let is_recent =
            |version: &&SchemaVersion| version.departure.as_ref().is_some_and(|it| it.time > cutoff);
        let departures = self.versions.iter().filter(is_recent).map(|version| &version.id);
        let bases: HashSet<_> =
            anchors.chain(departures).filter_map(base).map(|version| &version.id).collect();
        let mut kept = Self::default();
        for version in &self.versions {
            if version.parent.as_ref().is_some_and(|parent| kept.index.contains_key(parent)) {
                kept.add(version.clone());
            } else if let Some(schema) = bases.get(&version.id).and_then(|id| self.schema(id)) {
                kept.add(SchemaVersion { parent: None, edits: schema.catalog.to_edits(), ..version.clone() });
            }
        }
        kept
    }
}
