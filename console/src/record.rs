//! One version of a cluster, a node or an instance, and an edit of it.

use std::fmt;

use serde::{Deserialize, Deserializer, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Kind {
    Cluster,
    Node,
    Instance,
}

impl Kind {
    pub(crate) const ALL: [Self; 3] = [Self::Cluster, Self::Node, Self::Instance];

    /// Its name in routes and in the database.
    pub(crate) fn plural(self) -> &'static str {
        match self {
            Self::Cluster => "clusters",
            Self::Node => "nodes",
            Self::Instance => "instances",
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Id {
    pub kind: Kind,
    pub name: String,
}

impl Id {
    pub(crate) fn new(kind: Kind, name: impl Into<String>) -> Self {
        Self { kind, name: name.into() }
    }
}

impl fmt::Display for Id {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.kind.plural(), self.name)
    }
}

/// As the database holds it, passwords and all. Each kind leaves the fields of the others empty.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Record {
    pub version: u64,
    pub saved_at: String,
    /// In `.properties` form.
    pub content: String,
    /// Of a node or an instance.
    pub cluster: Option<String>,
    /// Of an instance.
    pub node: Option<String>,
    pub enabled: Option<bool>,
    /// Of a node, which is known by these two when it polls.
    pub ip: Option<String>,
    pub admin_port: Option<u16>,
}

/// What is left out stays as it is.
#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Edit {
    /// The version that the edit is based on.
    pub version: Option<u64>,
    pub content: Option<String>,
    /// The version whose content comes back.
    pub rollback_to: Option<u64>,
    #[serde(default, deserialize_with = "present")]
    pub cluster: Option<Option<String>>,
    #[serde(default, deserialize_with = "present")]
    pub node: Option<Option<String>>,
    pub enabled: Option<bool>,
    pub ip: Option<String>,
    pub admin_port: Option<u16>,
    /// Later versions are no conflict, unless they differ in a field that the edit gives.
    #[serde(default)]
    pub merge: bool,
    /// Save what `placement` would refuse.
    #[serde(default)]
    pub force: bool,
    /// It is checked, and not saved.
    #[serde(skip)]
    pub is_dry_run: bool,
}

/// Tells `null` from a missing field.
fn present<'de, D: Deserializer<'de>>(field: D) -> Result<Option<Option<String>>, D::Error> {
    Option::deserialize(field).map(Some)
}

impl Edit {
    /// Whether it gives a field in which the two differ. Passwords count, which those who edit cannot see.
    pub(crate) fn clashes(&self, base: &Record, newest: &Record) -> bool {
        (self.content.is_some() || self.rollback_to.is_some()) && base.content != newest.content
            || (self.cluster.is_some() || self.node.is_some()) && base.parent() != newest.parent()
            || (self.ip.is_some() || self.admin_port.is_some()) && base.address() != newest.address()
            || self.enabled.is_some() && base.enabled != newest.enabled
    }
}

impl Record {
    /// What an edit that creates one starts from.
    pub(crate) fn new(kind: Kind, admin_port: Option<u16>) -> Self {
        if kind == Kind::Instance {
            return Self { enabled: Some(true), ..Self::default() };
        }
        let ports = admin_port.filter(|port| (1..=u16::MAX - 2).contains(port));
        let ports =
            ports.map(|port| format!("canal.port = {}\ncanal.metrics.pull.port = {}\n", port + 1, port + 2));
        Self { content: ports.unwrap_or_default() + FIRST_SERVER_TEXT, ..Self::default() }
    }

    /// Takes all of `edit` but the content.
    pub(crate) fn apply(&mut self, edit: Edit) {
        // An instance that is given one place leaves the other.
        let cleared_by = |other: &Option<Option<String>>| matches!(other, Some(Some(_))).then_some(None);
        let (no_cluster, no_node) = (cleared_by(&edit.node), cleared_by(&edit.cluster));
        self.cluster = edit.cluster.or(no_cluster).unwrap_or(self.cluster.take());
        self.node = edit.node.or(no_node).unwrap_or(self.node.take());
        self.enabled = edit.enabled.or(self.enabled);
        self.ip = edit.ip.or(self.ip.take());
        self.admin_port = edit.admin_port.or(self.admin_port);
    }

    /// Of a node: its ip and its admin port.
    pub(crate) fn address(&self) -> Option<(&str, u16)> {
        self.ip.as_deref().zip(self.admin_port)
    }

    /// The cluster or node that it belongs to.
    pub(crate) fn parent(&self) -> Option<Id> {
        let cluster = self.cluster.as_ref().map(|name| Id::new(Kind::Cluster, name));
        cluster.or_else(|| self.node.as_ref().map(|name| Id::new(Kind::Node, name)))
    }
}

/// Java Canal has no defaults for these.
const FIRST_SERVER_TEXT: &str = "\
canal.serverMode = tcp
canal.auto.scan = true
canal.instance.global.manager.address = ${canal.admin.manager}
canal.instance.global.spring.xml = classpath:spring/file-instance.xml
";
