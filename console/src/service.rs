//! What operators and nodes can do to the records.

use std::path::Path;

use canal_server::check_destination;

use crate::error::{Error, Problem, Result};
use crate::record::{Edit, Id, Kind, Record};
use crate::registry::Registry;
use crate::store::{FormerNode, OpenError, Store};
use crate::{placement, secrets, validation};

pub(crate) struct Service {
    store: Store,
    registry: Registry,
}

/// A record as it is stored now, and the warnings about it.
pub(crate) type Saved = (Record, Vec<Problem>);

impl Service {
    pub(crate) fn open(path: &Path) -> Result<Self, OpenError> {
        Store::open(path).map(|(store, registry)| Self { store, registry })
    }

    pub(crate) fn registry(&self) -> &Registry {
        &self.registry
    }

    /// What `view` makes of each version of `id`, oldest first.
    pub(crate) fn history<T>(&self, id: &Id, view: impl Fn(Record) -> T) -> Result<Vec<T>> {
        self.registry.get(id)?;
        self.store.versions(id, 0..=u64::MAX, view).map_err(Error::internal)
    }

    pub(crate) fn version(&self, id: &Id, version: u64) -> Result<Record> {
        let mut found =
            self.store.versions(id, version..=version, |record| record).map_err(Error::internal)?;
        found.pop().ok_or_else(|| Error::NotFound(format!("there is no version {version} of {id}")))
    }

    pub(crate) fn former_node(
        &self,
        is_wanted: impl Fn(&FormerNode) -> bool,
    ) -> Result<Option<(String, u16)>> {
        self.store.former_node(is_wanted).map_err(Error::internal)
    }

    pub(crate) fn create(&mut self, id: &Id, edit: Edit) -> Result<Saved> {
        if self.registry.find(id).is_some() {
            return Err(Error::Conflict(format!(
                "{id} exists already; choose another name, or edit that one"
            )));
        }
        if edit.version.is_some() {
            return Err(Error::Invalid("a new record has no `version`; remove it".to_owned()));
        }
        let is_name_used = id.kind == Kind::Instance && self.store.has_had(id).map_err(Error::internal)?;
        let (record, mut warnings) = self.save(id, Record::new(id.kind, edit.admin_port), edit)?;
        warnings.extend(is_name_used.then(|| placement::used_name(id)));
        Ok((record, warnings))
    }

    pub(crate) fn edit(&mut self, id: &Id, edit: Edit) -> Result<Saved> {
        let newest = self.registry.get(id)?.clone();
        let base = edit.version.filter(|_| edit.merge).and_then(|version| self.version(id, version).ok());
        if base.is_none_or(|base| edit.clashes(&base, &newest)) {
            self.check_base(id, edit.version)?;
        }
        self.save(id, newest, edit)
    }

    pub(crate) fn delete(&mut self, id: &Id, version: Option<u64>) -> Result<()> {
        self.check_base(id, version)?;
        self.registry.check_removal(id)?;
        self.note_departure(id, None)?;
        self.store.delete(id).map_err(Error::internal)?;
        self.registry.remove(id);
        tracing::info!("deleted {id}");
        Ok(())
    }

    /// Adds the node that polls from `ip` and `admin_port`. An empty `name` or `cluster` is none.
    pub(crate) fn register(&mut self, ip: &str, admin_port: u16, name: &str, cluster: &str) -> Result<Id> {
        let name = Some(name.trim()).filter(|name| check_destination(name).is_ok()).unwrap_or(ip);
        let mut id = Id::new(Kind::Node, name);
        // Two nodes on one host offer the same name.
        if self.registry.find(&id).is_some() {
            id.name = format!("{name}@{ip}:{admin_port}");
        }
        let cluster = Some((!cluster.is_empty()).then(|| cluster.to_owned()));
        let edit = Edit { ip: Some(ip.to_owned()), admin_port: Some(admin_port), cluster, ..Edit::default() };
        self.create(&id, edit).map(|_| id)
    }

    fn check_base(&self, id: &Id, version: Option<u64>) -> Result<()> {
        let newest = self.registry.get(id)?.version;
        match version {
            None => Err(Error::Invalid("give the `version` that this change is based on".to_owned())),
            Some(version) if version == newest => Ok(()),
            Some(_) => Err(Error::Stale { id: id.to_string(), version: newest }),
        }
    }

    /// Remembers the address that a node is about to leave, so that the server there can be told to stop.
    fn note_departure(&self, id: &Id, next: Option<(&str, u16)>) -> Result<()> {
        let left = self.registry.find(id).and_then(Record::address).filter(|it| Some(*it) != next);
        let Some((ip, admin_port)) = left else { return Ok(()) };
        self.store.add_former_node(&FormerNode { name: &id.name, ip, admin_port }).map_err(Error::internal)
    }

    /// Refuses to go on to `after` if that parts an instance under `id` from its cursors.
    fn check_cursors(&self, after: &Registry, id: &Id) -> Result<()> {
        let mut losses = Vec::new();
        for (instance, record) in after.instances_under(id).filter(|(_, it)| it.parent().is_some()) {
            let loss = match self.registry.find(instance) {
                Some(former) if former.parent().is_some() => {
                    placement::loss(instance, (&self.registry, former), (after, record))
                }
                Some(_) => self
                    .last_placed(instance)?
                    .and_then(|(then, former)| placement::loss(instance, (&then, &former), (after, record))),
                None => None,
            };
            let Some(loss) = loss else { continue };
            let may_have_run = |it: Record| it.enabled == Some(true) && it.parent().is_some();
            if self.history(instance, may_have_run)?.contains(&true) {
                losses.push((instance.name.as_str(), loss));
            }
        }
        // One `force` overrules them all, so all are named.
        let others: Vec<_> = losses.iter().skip(1).map(|(name, _)| *name).collect();
        match losses.into_iter().next() {
            None => Ok(()),
            Some((_, loss)) if others.is_empty() => Err(Error::NeedsForce(loss)),
            Some((_, loss)) => {
                Err(Error::NeedsForce(format!("{loss}; the same goes for {}", others.join(", "))))
            }
        }
    }

    /// For an instance that has no node or cluster: its last version that had, and those as they were when it left.
    fn last_placed(&self, instance: &Id) -> Result<Option<(Registry, Record)>> {
        let versions = self.history(instance, |it| it)?;
        let Some([placed, left]) = versions.windows(2).rfind(|pair| pair[0].parent().is_some()) else {
            return Ok(None);
        };
        let (mut then, mut next) = (Registry::default(), placed.parent());
        while let Some(id) = next {
            let Some(holder) = self.as_of(&id, &left.saved_at)? else { break };
            next = holder.parent();
            then.insert(id, holder);
        }
        Ok(Some((then, placed.clone())))
    }

    /// What `id` was at `time`. A node that was deleted since, and has come back at its address, is the same.
    fn as_of(&self, id: &Id, time: &str) -> Result<Option<Record>> {
        let versions = self.store.versions(id, 0..=u64::MAX, |it| it).map_err(Error::internal)?;
        let former = self.former_node(|it| it.name == id.name)?;
        let is_back =
            |it: &&Record| former.as_ref().is_some_and(|(ip, port)| it.address() == Some((ip, *port)));
        Ok(versions.iter().rfind(|it| *it.saved_at <= *time).or(versions.first().filter(is_back)).cloned())
    }

    fn save(&mut self, id: &Id, mut record: Record, mut edit: Edit) -> Result<Saved> {
        match (edit.content.take(), edit.rollback_to) {
            (Some(_), Some(_)) => {
                return Err(Error::Invalid("give `content` or `rollback_to`, not both".to_owned()));
            }
            (Some(content), None) => record.content = secrets::unmask(id, &content, &record.content)?,
            (None, Some(version)) => record.content = self.version(id, version)?.content,
            (None, None) => {}
        }
        let Edit { is_dry_run, force, .. } = edit;
        record.apply(edit);
        self.registry.check(id, &record)?;

        let (before, mut after) = (self.registry.find(id), self.registry.clone());
        after.insert(id.clone(), record.clone());
        let mut warnings = match validation::check(&after, id) {
            // An instance that has become unusable, say by an upgrade, can still be switched off.
            Err(problem)
                if record.enabled == Some(false) && before.is_some_and(|it| it.content == record.content) =>
            {
                vec![problem]
            }
            checked => checked?,
        };
        warnings.extend(placement::warnings(&self.registry, (&after, &record), id));
        if !force {
            placement::check(&self.registry, &after, id)?;
            self.check_cursors(&after, id)?;
        }
        if before != Some(&record) && !is_dry_run {
            self.note_departure(id, record.address())?;
            record.saved_at = format!("{:.0}", jiff::Timestamp::now());
            self.store.append(id, &mut record).map_err(Error::internal)?;
            self.registry.insert(id.clone(), record.clone());
            tracing::info!("saved version {} of {id}", record.version);
        }
        Ok((record, warnings))
    }
}
