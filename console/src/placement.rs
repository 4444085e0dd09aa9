//! Finds the edits after which an instance would run twice, not at all, or without its cursors. No I/O.
//!
//! Only the manager's texts are known here. A node's own file may say otherwise, so a refusal can be overruled.

use std::path::PathBuf;

use canal_server::{Storage, StorageSettings};

use crate::error::Problem;
use crate::record::{Id, Kind, Record};
use crate::registry::Registry;
use crate::validation;

const NO_MEETING: &str = "its nodes have no place to meet, so each would run every instance and deliver every change; \
    set canal.cluster.url or canal.zkServers in the cluster's text";
const LOCAL_CURSORS: &str = "cursors would stay on one node of the cluster, so a failover would skip changes; \
    set canal.instance.global.spring.xml to classpath:spring/default-instance.xml, and remove canal.instance.storage";
const NO_SCAN: &str = "scanning is off, so nodes do not ask for their instances; \
    set canal.auto.scan to true, unless the nodes' own files do";

/// An instance's record, and the registry that it stands in.
type Placed<'a> = (&'a Registry, &'a Record);

/// Refuses an edit of `id` that newly gives an enabled instance to a cluster which is not a real one. Returns warnings.
pub(crate) fn check(
    before: &Registry,
    after: &Registry,
    id: &Id,
    is_forced: bool,
) -> Result<Vec<Problem>, Problem> {
    let mut warnings = Vec::new();
    for (instance, record) in after.instances_under(id).filter(|(_, it)| it.enabled == Some(true)) {
        let Some(fault) = cluster_fault(instance, (after, record)) else { continue };
        let earlier =
            before.find(instance).filter(|it| it.enabled == Some(true) && it.parent() == record.parent());
        if !is_forced && earlier.and_then(|it| cluster_fault(instance, (before, it))).as_ref() != Some(&fault)
        {
            return Err(fault);
        }
        warnings.push(fault);
    }
    // A server text is judged by an instance that has no settings of its own.
    let probe = Record {
        cluster: (id.kind == Kind::Cluster).then(|| id.name.clone()),
        node: (id.kind == Kind::Node).then(|| id.name.clone()),
        ..Record::default()
    };
    let record = after.find(id).filter(|_| id.kind == Kind::Instance).unwrap_or(&probe);
    warnings.extend(cluster_fault(id, (after, record)));
    warnings.dedup();
    warnings.extend(scan_fault(id, (after, record)));
    Ok(warnings)
}

fn cluster_fault(id: &Id, (registry, record): Placed) -> Option<Problem> {
    let (cluster, _) =
        registry.server_text(&record.parent()?).filter(|(owner, _)| owner.kind == Kind::Cluster)?;
    let (server, storage) = validation::settings(registry, id, record)?;
    let (is_on_every_node, is_shared) = (record.cluster.is_some(), storage.place.is_shared());
    match server.cluster {
        None if is_on_every_node || is_shared => Some(problem(&cluster, NO_MEETING)),
        Some(_) if is_on_every_node && !is_shared => Some(problem(id, LOCAL_CURSORS)),
        _ => None,
    }
}

fn scan_fault(id: &Id, (registry, record): Placed) -> Option<Problem> {
    let (owner, _) = registry.server_text(&record.parent()?)?;
    let (server, _) = validation::settings(registry, id, record)?;
    let is_listed = server.listed.iter().any(|name| id.kind != Kind::Instance || *name == id.name);
    (!server.auto_scan && !is_listed).then(|| problem(&owner, NO_SCAN))
}

fn problem(id: &Id, message: &str) -> Problem {
    Problem { origin: id.to_string(), line: None, key: None, message: message.to_owned() }
}

/// Why `instance` would not find the cursors that it had `before`, and how to take them along.
pub(crate) fn loss(instance: &Id, before: Placed, after: Placed) -> Option<String> {
    let (old, new) = (Home::of(instance, before)?, Home::of(instance, after)?);
    let is_same_machine = (&old.holder, old.address) == (&new.holder, new.address);
    let place = Place::of(&old.storage.place);
    if place == Place::of(&new.storage.place) && (is_same_machine || old.storage.place.is_shared()) {
        return None;
    }
    let (holder, by_command) = (old.holder, "disable it, carry them over with `canal state move`");
    let (place, way) = match (place, &new.storage.place) {
        (Place::Memory, _) => ("the memory", "let its consumers catch up"),
        (Place::Folder(_), Storage::Files(_)) => ("a folder", "disable it, copy its folder to the new place"),
        (Place::Folder(_), _) => ("a folder", by_command),
        (Place::Shared(_), _) => ("the shared storage", by_command),
    };
    Some(format!(
        "{instance} would leave its cursors behind in {place} of {holder}, and skip the changes that are not \
         delivered yet; {way}, and then force this change"
    ))
}

/// Where an instance runs and keeps its cursors.
struct Home<'a> {
    /// Its node or its cluster.
    holder: Id,
    address: Option<(&'a str, u16)>,
    storage: StorageSettings,
}

impl<'a> Home<'a> {
    fn of(instance: &Id, (registry, record): Placed<'a>) -> Option<Self> {
        let (holder, (_, storage)) = (record.parent()?, validation::settings(registry, instance, record)?);
        Some(Self { address: registry.find(&holder).and_then(Record::address), holder, storage })
    }
}

/// A storage without its login and its timeouts.
#[derive(PartialEq)]
enum Place {
    Memory,
    Folder(PathBuf),
    Shared(String),
}

impl Place {
    fn of(storage: &Storage) -> Self {
        match storage {
            Storage::Files(folder) => Self::Folder(folder.clone()),
            Storage::ZooKeeper(ensemble) => Self::Shared(ensemble.to_string()),
            Storage::MySql(database) => Self::Shared(database.to_string()),
            _ => Self::Memory,
        }
    }
}
