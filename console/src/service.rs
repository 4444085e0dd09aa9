//! What operators and nodes can do to the records.

use std::path::Path;

use canal_server::check_destination;

use crate::error::{Error, Problem, Result};
use crate::record::{Edit, Id, Kind, Record};
use crate::registry::Registry;
use crate::store::{OpenError, Store};
use crate::{secrets, validation};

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

    pub(crate) fn create(&mut self, id: &Id, edit: Edit) -> Result<Saved> {
        if self.registry.find(id).is_some() {
            return Err(Error::Conflict(format!("{id} exists already; change it with PATCH")));
        }
        if edit.version.is_some() {
            return Err(Error::Invalid("a new record has no `version`; remove it".to_owned()));
        }
        self.save(id, Record::new(id.kind, edit.admin_port), edit)
    }

    pub(crate) fn edit(&mut self, id: &Id, edit: Edit) -> Result<Saved> {
        let record = self.based_on(id, edit.version)?.clone();
        self.save(id, record, edit)
    }

    pub(crate) fn delete(&mut self, id: &Id, version: Option<u64>) -> Result<()> {
        self.based_on(id, version)?;
        self.registry.check_removal(id)?;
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

    fn based_on(&self, id: &Id, version: Option<u64>) -> Result<&Record> {
        let record = self.registry.get(id)?;
        match version {
            None => Err(Error::Invalid("give the `version` that this change is based on".to_owned())),
            Some(version) if version == record.version => Ok(record),
            Some(version) => Err(Error::Conflict(format!(
                "this is based on version {version} of {id}, which is now at {}; fetch it, and repeat the change",
                record.version
            ))),
        }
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
        let is_dry_run = edit.is_dry_run;
        record.apply(edit);
        self.registry.check(id, &record)?;

        let (before, mut after) = (self.registry.find(id), self.registry.clone());
        after.insert(id.clone(), record.clone());
        let warnings = match validation::check(&after, id) {
            // An instance that has become unusable, say by an upgrade, can still be switched off.
            Err(problem)
                if record.enabled == Some(false) && before.is_some_and(|it| it.content == record.content) =>
            {
                vec![problem]
            }
            checked => checked?,
        };
        if before != Some(&record) && !is_dry_run {
            record.saved_at = format!("{:.0}", jiff::Timestamp::now());
            self.store.append(id, &mut record).map_err(Error::internal)?;
            self.registry.insert(id.clone(), record.clone());
            tracing::info!("saved version {} of {id}", record.version);
        }
        Ok((record, warnings))
    }
}
