//! Finds the edits after which an instance would run twice, not at all, or without its cursors. No I/O.
//!
//! Only the manager's texts are known here. A node's own file may say otherwise, so a refusal can be overruled.
//! What is harmless in some ordinary setup gets only a warning.

use std::collections::BTreeSet;
use std::net::IpAddr;
use std::path::PathBuf;

use canal_server::Storage;

use crate::error::Problem;
use crate::record::{Id, Kind, Record};
use crate::registry::Registry;
use crate::validation;

const NO_MEETING: &str = "its nodes have no place to meet, so each would run every instance and deliver every change; \
    set canal.cluster.url or canal.zkServers in the cluster's text";
const LOCAL_CURSORS: &str = "cursors would stay on one node of the cluster, so a failover would skip changes; \
    set canal.instance.global.spring.xml to classpath:spring/default-instance.xml, and remove canal.instance.storage";
const LOOPBACK: &str = "its nodes meet at a loopback address, which is another place on each machine; \
    unless that leads all of them to the same ZooKeeper or database, write an address that does";
const NO_SCAN: &str = "scanning is off, so nodes do not ask for their instances; \
    set canal.auto.scan to true, unless the nodes' own files do";
const NEW_ADDRESS: &str = "if another server is at the new address, it lacks the cursors in this node's files, and \
    would skip changes; copy the instances' folders there first";
const USED_NAME: &str = "an instance of this name was deleted, and its cursors are still where it ran; \
    in any other place this one begins anew, and skips what that had not delivered";

/// An instance's record, and the registry that it stands in.
type Placed<'a> = (&'a Registry, &'a Record);

/// Refuses an edit of `id` after which several nodes newly share an instance without being a real cluster.
pub(crate) fn check(before: &Registry, after: &Registry, id: &Id) -> Result<(), Problem> {
    let harm = |registry: &Registry, instance: &Id| {
        let record = registry.find(instance).filter(|it| it.enabled == Some(true))?;
        // A single node neither delivers twice nor fails over.
        registry.nodes_of(&record.parent()?).nth(1)?;
        cluster_fault(instance, (registry, record))
    };
    let joined = after.find(id).filter(|_| id.kind == Kind::Node).and_then(Record::parent);
    let joined = joined.filter(|it| before.nodes_of(it).count() == 1);
    for (instance, _) in after.instances_under(joined.as_ref().unwrap_or(id)) {
        if let Some(fault) = harm(after, instance).filter(|it| harm(before, instance).as_ref() != Some(it)) {
            return Err(fault);
        }
    }
    Ok(())
}

/// The warnings about `id`, which is about to become `record`.
pub(crate) fn warnings(before: &Registry, (after, record): Placed, id: &Id) -> Vec<Problem> {
    // A server text is judged by an instance that has no settings of its own.
    let name = Some(id.name.clone());
    let instance = match (id.kind, &record.cluster) {
        (Kind::Instance, _) => record.clone(),
        (Kind::Cluster, _) => Record { cluster: name, ..Record::default() },
        (Kind::Node, None) => Record { node: name, ..Record::default() },
        (Kind::Node, cluster) => Record { cluster: cluster.clone(), ..Record::default() },
    };
    let faults = [cluster_fault, loopback_fault, scan_fault].map(|fault| fault(id, (after, &instance)));
    let has_moved = before.find(id).is_some_and(|it| it.address() != record.address());
    faults.into_iter().flatten().chain(has_moved.then(|| problem(id, NEW_ADDRESS))).collect()
}

/// The warning about a new instance that has the name of a deleted one.
pub(crate) fn used_name(instance: &Id) -> Problem {
    problem(instance, USED_NAME)
}

fn cluster_fault(id: &Id, (registry, record): Placed) -> Option<Problem> {
    let cluster = record.parent().filter(|it| it.kind == Kind::Cluster)?;
    let (server, storage) = validation::settings(registry, id, record)?;
    match server.cluster {
        None => Some(problem(&cluster, NO_MEETING)),
        Some(_) => (!storage.is_shared()).then(|| problem(id, LOCAL_CURSORS)),
    }
}

/// Each machine may run a member of one ensemble, or a proxy to one database.
fn loopback_fault(id: &Id, (registry, record): Placed) -> Option<Problem> {
    let cluster =
        record.parent().filter(|it| it.kind == Kind::Cluster && machines(registry, it).len() != 1)?;
    let (server, _) = validation::settings(registry, id, record)?;
    Place::of(&server.cluster?.storage()).is_loopback().then(|| problem(&cluster, LOOPBACK))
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
    if new.finds_cursors_of(&old) {
        return None;
    }
    let (holder, by_command) = (old.holder, "disable it, carry them over with `canal state move`");
    let (place, way) = match (old.place, new.place) {
        (Place::Memory, _) => ("the memory", "let its consumers catch up"),
        (Place::Folder(_), Place::Folder(_)) => ("a folder", "disable it, copy its folder to the new place"),
        (Place::Folder(_), _) => ("a folder", by_command),
        (Place::Shared { .. }, _) => ("the shared storage", by_command),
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
    /// Whose server text it runs under. `None` if the holder has been deleted.
    text_owner: Option<Id>,
    nodes: Vec<&'a Id>,
    machines: BTreeSet<&'a str>,
    place: Place,
}

impl<'a> Home<'a> {
    fn of(instance: &Id, (registry, record): Placed<'a>) -> Option<Self> {
        let (holder, (_, storage)) = (record.parent()?, validation::settings(registry, instance, record)?);
        Some(Self {
            text_owner: registry.server_text(&holder).map(|(owner, _)| owner),
            nodes: registry.nodes_of(&holder).map(|(id, _)| id).collect(),
            machines: machines(registry, &holder),
            place: Place::of(&storage),
            holder,
        })
    }

    fn finds_cursors_of(&self, old: &Self) -> bool {
        let has_stayed = old.text_owner.is_some() && self.holder == old.holder
            || self.nodes.len() == 1 && self.nodes == old.nodes;
        match (&self.place, &old.place) {
            (Place::Shared { servers, path }, Place::Shared { servers: old_servers, path: old_path }) => {
                let is_in_reach = !old.place.is_loopback()
                    || self.text_owner == old.text_owner
                    || self.machines.is_subset(&old.machines);
                // An ensemble stays the same while servers join and leave it.
                path == old_path && !servers.is_disjoint(old_servers) && (has_stayed || is_in_reach)
            }
            (place, old_place) => place == old_place && has_stayed,
        }
    }
}

/// A storage without its login and its timeouts.
#[derive(PartialEq)]
enum Place {
    Memory,
    Folder(PathBuf),
    /// Each server is a `host:port`. The path is ZooKeeper's chroot, or the database's name.
    Shared {
        servers: BTreeSet<String>,
        path: String,
    },
}

impl Place {
    fn of(storage: &Storage) -> Self {
        let address = match storage {
            Storage::Files(folder) => return Self::Folder(folder.clone()),
            Storage::ZooKeeper(ensemble) => ensemble.to_string(),
            Storage::MySql(database) => format!("{}/{}", database.address, database.name),
            _ => return Self::Memory,
        };
        let (servers, path) = address.split_once('/').unwrap_or((&address, ""));
        Self::Shared {
            servers: servers.split([',', ';']).map(str::to_owned).collect(),
            path: path.to_owned(),
        }
    }

    fn is_loopback(&self) -> bool {
        let Self::Shared { servers, .. } = self else { return false };
        servers.iter().filter_map(|it| it.rsplit_once(':')).all(|(host, _)| is_loopback(host))
    }
}

/// The hosts of a node, or of a cluster's nodes.
fn machines<'a>(registry: &'a Registry, holder: &Id) -> BTreeSet<&'a str> {
    let hosts = registry.nodes_of(holder).filter_map(|(_, node)| node.ip.as_deref());
    hosts.map(|host| if is_loopback(host) { "localhost" } else { host }).collect()
}

fn is_loopback(host: &str) -> bool {
    host.eq_ignore_ascii_case("localhost")
        || host.trim_matches(['[', ']']).parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
}
