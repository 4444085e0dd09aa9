//! The newest version of everything, and the rules that hold between them. No I/O.

use std::collections::BTreeMap;
use std::sync::Arc;

use canal_server::check_destination;

use crate::error::{Error, Result};
use crate::record::{Id, Kind, Record};

const MAX_OF_A_KIND: usize = 10_000;
const MAX_HOST_BYTES: usize = 255;

#[derive(Clone, Default)]
pub(crate) struct Registry(BTreeMap<Id, Arc<Record>>);

impl Registry {
    pub(crate) fn find(&self, id: &Id) -> Option<&Record> {
        self.0.get(id).map(Arc::as_ref)
    }

    pub(crate) fn get(&self, id: &Id) -> Result<&Record> {
        self.find(id).ok_or_else(|| Error::NotFound(format!("there is no {id}")))
    }

    pub(crate) fn insert(&mut self, id: Id, record: Record) {
        self.0.insert(id, Arc::new(record));
    }

    pub(crate) fn remove(&mut self, id: &Id) {
        self.0.remove(id);
    }

    /// In the order of their names.
    pub(crate) fn all(&self, kind: Kind) -> impl Iterator<Item = (&Id, &Record)> {
        let from_first = self.0.range(Id::new(kind, "")..);
        from_first.take_while(move |(id, _)| id.kind == kind).map(|(id, record)| (id, &**record))
    }

    pub(crate) fn node_at(&self, ip: &str, admin_port: u16) -> Option<&Id> {
        self.all(Kind::Node).find(|(_, node)| node.address() == Some((ip, admin_port))).map(|(id, _)| id)
    }

    /// `id`, then what it belongs to, and so on.
    pub(crate) fn lineage(&self, id: &Id) -> impl Iterator<Item = Id> {
        std::iter::successors(Some(id.clone()), |id| self.find(id)?.parent())
    }

    /// The server text that `id` runs under: its cluster's, or else its node's.
    pub(crate) fn server_text(&self, id: &Id) -> Option<(Id, &str)> {
        let owner = self.lineage(id).last().filter(|owner| owner.kind != Kind::Instance)?;
        let content = &self.find(&owner)?.content;
        Some((owner, content))
    }

    pub(crate) fn enabled_instances(&self) -> impl Iterator<Item = (&Id, &Record)> {
        self.all(Kind::Instance).filter(|(_, instance)| instance.enabled == Some(true))
    }

    /// The instances that run under `id`, or that are it.
    pub(crate) fn instances_under(&self, id: &Id) -> impl Iterator<Item = (&Id, &Record)> {
        self.all(Kind::Instance).filter(move |(instance, _)| self.lineage(instance).any(|it| it == *id))
    }

    /// The nodes of a cluster, or a node itself.
    pub(crate) fn nodes_of(&self, holder: &Id) -> impl Iterator<Item = (&Id, &Record)> + use<'_> {
        let holder = holder.clone();
        self.all(Kind::Node)
            .filter(move |(id, node)| **id == holder || node.parent().as_ref() == Some(&holder))
    }

    pub(crate) fn check_removal(&self, id: &Id) -> Result<()> {
        match self.0.iter().find(|(_, record)| record.parent().as_ref() == Some(id)) {
            Some((child, _)) => {
                Err(Error::Conflict(format!("{child} belongs to {id}; move or delete it first")))
            }
            None => Ok(()),
        }
    }

    /// Checks all but the content of `record`, which is about to become `id`.
    pub(crate) fn check(&self, id: &Id, record: &Record) -> Result<()> {
        let invalid = |message: &str| Err(Error::Invalid(format!("{id}: {message}")));
        // Nodes trim the names in a list.
        if check_destination(&id.name).is_err() || id.name.trim() != id.name {
            let rule = "a name has 1 to 200 bytes, with no slash, comma, leading dot or space around it";
            return Err(Error::Invalid(rule.to_owned()));
        }
        if self.find(id).is_none() && self.all(id.kind).count() >= MAX_OF_A_KIND {
            return invalid(&format!("there are {MAX_OF_A_KIND} already; delete some"));
        }
        let fields = [
            ("node", record.node.is_some(), id.kind == Kind::Instance),
            ("cluster", record.cluster.is_some(), id.kind != Kind::Cluster),
            ("enabled", record.enabled.is_some(), id.kind == Kind::Instance),
            ("ip", record.ip.is_some(), id.kind == Kind::Node),
            ("admin_port", record.admin_port.is_some(), id.kind == Kind::Node),
        ];
        if let Some((field, ..)) = fields.iter().find(|(_, is_set, is_allowed)| *is_set && !is_allowed) {
            return invalid(&format!("{} have no `{field}`; remove it", id.kind.plural()));
        }
        if record.cluster.is_some() && record.node.is_some() {
            return invalid("an instance has a `cluster` or a `node`; remove one");
        }
        if let Some(parent) = record.parent().filter(|parent| self.find(parent).is_none()) {
            return invalid(&format!("there is no {parent}; create it first"));
        }
        if record.content.trim().is_empty() {
            return invalid("nodes read an empty text as none; write at least a comment");
        }
        if id.kind == Kind::Node {
            let Some((ip, port)) = record.address() else {
                return invalid("a node needs the `ip` that it registers under, and its `admin_port`");
            };
            if !is_host(ip) {
                return invalid(
                    "the address is no IP address or host name; write the one that the node registers under",
                );
            }
            if let Some(other) = self.node_at(ip, port).filter(|other| *other != id) {
                return Err(Error::Conflict(format!(
                    "{other} has this ip and admin port; change one of them"
                )));
            }
        }
        Ok(())
    }
}

fn is_host(text: &str) -> bool {
    (1..=MAX_HOST_BYTES).contains(&text.len())
        && text.chars().all(|c| c.is_ascii_alphanumeric() || ".:-_%[]".contains(c))
}
