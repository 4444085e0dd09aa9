//! One look at the files and at the managers' answers.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::Arc;

use super::cache::{Cache, Kept};
use super::manager::{Answers, Questions};
use crate::config::files;
use crate::{ConfigError, Document, InstanceConfig, Mode, Overrides, ServerConfig};

/// The main file, with the manager's server text beneath it.
#[derive(Clone)]
pub(super) struct Main {
    pub(super) local: Document,
    pub(super) remote: Option<String>,
    pub(super) config: ServerConfig,
}

impl Main {
    pub(super) fn parse(
        dir: &Path,
        local: Document,
        remote: Option<String>,
        overrides: &Overrides,
    ) -> Result<Self, ConfigError> {
        let mut config = ServerConfig::parse(dir, &local, overrides, files::read_text)?;
        if let (Some(manager), Some(text)) = (&config.settings.manager, &remote) {
            config = config.with_remote(&Document::properties(
                &format!("canal.properties at {}", manager.address),
                text,
            ))?;
        }
        Ok(Self { local, remote, config })
    }
}

pub(super) enum Definition {
    /// With the manager's text that it was made from.
    Valid(Box<InstanceConfig>, Option<(String, String)>),
    Broken(String),
    /// The manager's text is broken, and this is the last one that was not.
    Spoiled(String, Box<InstanceConfig>),
    /// Its manager has not been asked yet.
    Pending,
}

impl PartialEq for Definition {
    fn eq(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Valid(one, text), Self::Valid(other, other_text)) => (one, text) == (other, other_text),
            (Self::Broken(one), Self::Broken(other)) | (Self::Spoiled(one, _), Self::Spoiled(other, _)) => {
                one == other
            }
            _ => false,
        }
    }
}

#[derive(Default)]
pub(super) struct Reading {
    pub(super) definitions: BTreeMap<String, Definition>,
    /// What to ask each manager for.
    pub(super) questions: BTreeMap<String, Questions>,
    /// The manager that lists the destinations has not done so yet.
    pub(super) lacks_list: bool,
    pub(super) problems: Vec<String>,
}

/// What the managers say now, and what they said when it last was good.
pub(super) struct Remote<'a> {
    pub(super) answers: &'a BTreeMap<String, Arc<Answers>>,
    pub(super) cache: &'a Cache,
}

impl Reading {
    pub(super) fn take(config: &ServerConfig, remote: &Remote<'_>) -> Result<Self, ConfigError> {
        let (settings, mut reading) = (&config.settings, Self::default());
        if let Some(manager) = &settings.manager {
            reading.ask(config, &manager.address).server = Some(manager.clone());
        }
        let mut names: BTreeSet<_> = settings.listed.iter().cloned().collect();
        let mut found = BTreeSet::new();
        if settings.auto_scan {
            found = files::scan(&settings.conf_dir)?;
            // Under a manager, a folder such as the shipped `example` only holds defaults.
            let is_local =
                |name: &&String| config.destination(name).map_or(true, |it| it.mode == Mode::Files);
            names.extend(found.iter().filter(is_local).cloned());
            if let Mode::Manager(address) = config.default_mode()? {
                reading.ask(config, &address).list = true;
                reading.lacks_list =
                    remote.answers.get(&address).is_none_or(|answers| answers.list.is_none());
                let kept = remote.cache.managers.get(&address).cloned().unwrap_or_default();
                names.retain(|name| {
                    !kept.withdrawn.contains(name)
                        || config.destination(name).is_ok_and(|it| it.mode == Mode::Files)
                });
                names.extend(kept.list);
            }
        }
        for name in names {
            let definition = match config.destination(&name) {
                Ok(it) if it.mode == Mode::Files && settings.auto_scan && !found.contains(&name) => {
                    let folder = settings.conf_dir.join(&name);
                    let problem = format!(
                        "{name} does not run, since {} has no instance.toml or instance.properties",
                        folder.display()
                    );
                    reading.problems.push(problem);
                    continue;
                }
                Ok(destination) => reading.define(config, &destination, remote),
                Err(error) => Err(error),
            };
            reading
                .definitions
                .insert(name, definition.unwrap_or_else(|error| Definition::Broken(error.to_string())));
        }
        Ok(reading)
    }

    fn ask(&mut self, config: &ServerConfig, address: &str) -> &mut Questions {
        let first = || Questions { interval: config.settings.scan_interval, ..Questions::default() };
        self.questions.entry(address.to_owned()).or_insert_with(first)
    }

    fn define(
        &mut self,
        config: &ServerConfig,
        destination: &crate::Destination,
        remote: &Remote<'_>,
    ) -> Result<Definition, ConfigError> {
        let name = &destination.name;
        let instance = |(settings, warnings): (_, Vec<crate::Warning>)| {
            let warnings = warnings.iter().map(ToString::to_string).collect();
            Box::new(InstanceConfig { settings, lazy: destination.lazy, warnings })
        };
        let Mode::Manager(address) = &destination.mode else {
            return Ok(Definition::Valid(instance(config.instance(name)?), None));
        };
        let kept = remote.cache.managers.get(address);
        let questions = self.ask(config, address);
        if !(questions.list && kept.is_some_and(|kept| kept.list.contains(name))) {
            questions.instances.insert(name.clone());
        }
        let Some(answers) = remote.answers.get(address) else { return Ok(Definition::Pending) };
        let text = match (answers.instances.get(name), &answers.failure) {
            (Some(Some(text)), _) => text,
            (Some(None), _) => {
                return Ok(Definition::Broken(format!(
                    "the manager at {address} has no instance {name}; create it there"
                )));
            }
            (None, None) => return Ok(Definition::Pending),
            (None, Some(failure)) => match kept.and_then(|kept| kept.instances.get(name)) {
                Some(text) => text,
                None => {
                    return Ok(Definition::Broken(format!(
                        "the manager at {address} has not sent {name}: {failure}"
                    )));
                }
            },
        };
        let local = files::find(&config.settings.conf_dir.join(name), files::INSTANCE)?;
        let local = local.as_deref().map(files::read).transpose()?;
        let parse = |text: &String| {
            let document = Document::properties(&format!("{name}/instance.properties at {address}"), text);
            config.parse_instance(name, local.as_ref(), Some(&document)).map(instance)
        };
        match (parse(text), kept.and_then(|kept| kept.instances.get(name))) {
            (Ok(config), _) => Ok(Definition::Valid(config, Some((address.clone(), text.clone())))),
            (Err(error), Some(kept)) if let Ok(last) = parse(kept) => {
                Ok(Definition::Spoiled(error.to_string(), last))
            }
            (Err(error), _) => Err(error),
        }
    }
}

impl Kept {
    /// Takes a manager's new list. A destination of the main file stops when it is taken off that.
    pub(super) fn relist(&mut self, list: &[String], listed: &[String]) {
        self.withdrawn.extend(std::mem::replace(&mut self.list, list.to_vec()));
        self.withdrawn.retain(|name| listed.contains(name) && !list.contains(name));
    }
}
