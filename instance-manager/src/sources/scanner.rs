//! Turns repeated readings into definitions that can be trusted. All of it blocks.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use canal_common::{FileWatcher, Interest};
use tokio::sync::Notify;

use super::cache::Cache;
use super::manager::{Answers, Questions};
use super::reading::{Definition, Main, Reading, Remote};
use super::restart;
use crate::config::files;
use crate::{ConfigError, Mode, Overrides};

/// A change counts once it has read the same for this long. That passes over the moments in which an
/// editor has moved the old file away, or has written only a part of the new one.
const SETTLE: Duration = Duration::from_millis(80);

pub(super) struct Scanner {
    pub(super) dir: PathBuf,
    pub(super) stem: &'static str,
    pub(super) overrides: Overrides,
    /// The last one that was valid.
    pub(super) main: Main,
    /// The manager of the server's text, and the folder of the cache, as they were at the start.
    pub(super) home: (Option<String>, PathBuf),
    pub(super) cache: Cache,
    pub(super) saved: Cache,
    pub(super) definitions: BTreeMap<String, Definition>,
    pub(super) questions: BTreeMap<String, Questions>,
    pub(super) problems: Vec<String>,
    pub(super) watch: Option<FileWatcher>,
    pub(super) changed: Arc<Notify>,
}

impl Scanner {
    pub(super) fn scan(&mut self, answers: &BTreeMap<String, Arc<Answers>>) -> Result<(), ConfigError> {
        self.problems.clear();
        self.cover();
        self.read_main(answers);
        let settings = &self.main.config.settings;
        if settings.manager.is_some() && !settings.auto_scan && settings.listed.is_empty() {
            let problem =
                "scanning is off, so the manager is not asked for instances; set canal.auto.scan to true";
            self.problems.push(problem.to_owned());
        }
        for (address, answers) in answers {
            if let Some(list) = &answers.list {
                self.cache
                    .managers
                    .entry(address.clone())
                    .or_default()
                    .relist(list, &self.main.config.settings.listed);
            }
            let failure = answers.failure.as_ref();
            self.problems.extend(
                failure
                    .map(|it| format!("the manager at {address}: {it}; its last good configuration holds")),
            );
        }
        self.read_instances(answers)?;
        self.keep();
        Ok(())
    }

    /// Comes before reading, so that no change falls between the two.
    fn cover(&mut self) {
        let settings = &self.main.config.settings;
        if !settings.auto_scan {
            self.watch = None;
            return;
        }
        let subfolders =
            std::fs::read_dir(&settings.conf_dir).into_iter().flatten().flatten().map(|entry| entry.path());
        let folders =
            subfolders.filter(|path| path.is_dir()).chain([self.dir.clone(), settings.conf_dir.clone()]);
        if let Err(error) =
            self.watch.get_or_insert_with(|| FileWatcher::new(self.changed.clone(), interest)).cover(folders)
        {
            self.problems.push(format!(
                "edits apply only at each scan interval, since files cannot be watched: {error}"
            ));
        }
    }

    fn is_being_written(&self, folder: &Path) -> bool {
        self.watch.as_ref().is_some_and(|watch| watch.is_being_written(folder))
    }

    fn read_main(&mut self, answers: &BTreeMap<String, Arc<Answers>>) {
        // A file that is taken away for a moment must not leave the environment alone in charge.
        let read = || match self.main.local.is_environment() {
            true => Ok(self.main.local.clone()),
            false => files::require(&self.dir, self.stem).and_then(|path| files::read(&path)),
        };
        let local = read();
        if local.as_ref() != Ok(&self.main.local) {
            std::thread::sleep(SETTLE);
            if self.is_being_written(&self.dir) {
                return;
            }
            if read() != local {
                return self.changed.notify_one();
            }
        }
        let remote = self.newest_server_text(answers).cloned();
        match local.and_then(|local| Main::parse(&self.dir, local, remote, &self.overrides)) {
            // Instances would go by the new manager or ensemble, while the server is still with the old.
            Ok(Main { config, .. })
                if (&config.settings.manager, &config.settings.cluster)
                    != (&self.main.config.settings.manager, &self.main.config.settings.cluster) =>
            {
                self.problems.extend(restart::notice(&self.main.config.settings, &config.settings));
            }
            Ok(main) => {
                let (old, new) = (&self.main.config, &main.config);
                new.warnings()
                    .iter()
                    .filter(|it| !old.warnings().contains(it))
                    .for_each(|it| tracing::warn!("{it}"));
                if (old.settings.auto_scan, &old.settings.conf_dir)
                    != (new.settings.auto_scan, &new.settings.conf_dir)
                {
                    self.changed.notify_one();
                }
                self.main = main;
            }
            Err(error) => self.problems.push(format!("{error} (the server runs on as it was)")),
        }
    }

    fn newest_server_text<'a>(&'a self, answers: &'a BTreeMap<String, Arc<Answers>>) -> Option<&'a String> {
        let fresh = self.home.0.as_ref().and_then(|address| answers.get(address)?.server.as_ref());
        fresh.or(self.main.remote.as_ref())
    }

    /// While the manager's server text is not in force, its new instances wait. That text may put this server into
    /// a cluster, and without it the server would run them beside their owner.
    fn read(&self, answers: &BTreeMap<String, Arc<Answers>>) -> Result<Reading, ConfigError> {
        let mut reading = Reading::take(&self.main.config, &Remote { answers, cache: &self.cache })?;
        if self.newest_server_text(answers) == self.main.remote.as_ref() {
            return Ok(reading);
        }
        for (name, definition) in &mut reading.definitions {
            if let Definition::Valid(_, Some((address, _))) = &*definition
                && !self.cache.managers.get(address).is_some_and(|kept| kept.instances.contains_key(name))
            {
                let cause =
                    "it waits until the server's new text is in force; mend that, or restart the server";
                *definition = Definition::Broken(cause.to_owned());
            }
        }
        Ok(reading)
    }

    fn read_instances(&mut self, answers: &BTreeMap<String, Arc<Answers>>) -> Result<(), ConfigError> {
        let mut first = self.read(answers)?;
        self.problems.append(&mut first.problems);
        self.questions = first.questions;
        let names = first.definitions.keys().chain(self.definitions.keys());
        let is_news = |name: &&String| match first.definitions.get(*name) {
            Some(Definition::Pending) => false,
            // A manager that has given no list has not said that its instances are gone.
            None if first.lacks_list
                && self.main.config.destination(name).is_ok_and(|it| it.mode != Mode::Files) =>
            {
                false
            }
            definition => definition != self.definitions.get(*name),
        };
        let changed: BTreeSet<_> = names.filter(is_news).cloned().collect();
        if changed.is_empty() {
            return Ok(());
        }
        std::thread::sleep(SETTLE);
        let mut second = self.read(answers)?.definitions;
        for name in changed {
            let definition = second.remove(&name);
            if self.is_being_written(&self.main.config.settings.conf_dir.join(&name)) {
                // Closing the file is an event.
            } else if definition.as_ref() != first.definitions.get(&name) {
                self.changed.notify_one();
            } else if let Some(definition) = definition {
                self.definitions.insert(name, definition);
            } else {
                self.definitions.remove(&name);
            }
        }
        Ok(())
    }

    /// Puts the managers' texts that have proved valid on disk.
    fn keep(&mut self) {
        let managers = &mut self.cache.managers;
        let is_in_use = |address: &String| {
            self.definitions
                .values()
                .any(|it| matches!(it, Definition::Valid(_, Some((from, _))) if from == address))
        };
        managers.retain(|address, _| self.questions.contains_key(address) || is_in_use(address));
        for kept in managers.values_mut() {
            kept.instances.retain(|name, _| {
                self.definitions.contains_key(name)
                    || kept.list.contains(name)
                    || self.main.config.settings.listed.contains(name)
            });
        }
        if let Some(address) = &self.home.0 {
            managers.entry(address.clone()).or_default().server.clone_from(&self.main.remote);
        }
        for (name, definition) in &self.definitions {
            if let Definition::Valid(_, Some((address, text))) = definition {
                managers.entry(address.clone()).or_default().instances.insert(name.clone(), text.clone());
            }
        }
        if self.cache != self.saved {
            match self.cache.save(&self.home.1) {
                Ok(()) => self.saved = self.cache.clone(),
                Err(error) => self.problems.push(error),
            }
        }
    }
}

/// A path that is gone may have been a destination's folder, unless it is one of the files that are saved
/// into those folders every second.
fn interest(path: &Path) -> Interest {
    let extension = path.extension().unwrap_or_default().to_ascii_lowercase();
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let is_stored_state = name.contains("meta.dat") || name.contains("schema.history");
    if extension == "toml" || extension == "properties" {
        Interest::Content
    } else if path.is_dir() || !path.exists() && !is_stored_state {
        Interest::Presence
    } else {
        Interest::None
    }
}
