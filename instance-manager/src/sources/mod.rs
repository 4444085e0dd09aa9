//! The source that `canal run` uses: a configuration folder, and the managers that it names.
//!
//! Each `manager` is polled by a task of its own. A `reading` combines their answers with the files,
//! and the `scanner` accepts what two readings agree on. A watcher on the folders says when to look.

mod cache;
mod manager;
mod polling;
pub mod preflight;
mod reading;
mod restart;
mod scanner;

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use canal_common::{Waits, on_disk};
use futures::future::join_all;
use tokio::sync::{Mutex, Notify};

pub use polling::http_client;

use self::cache::Cache;
use self::manager::{Manager, Questions};
use self::polling::Caller;
use self::reading::{Definition, Main};
use self::scanner::Scanner;
use crate::config::files;
use crate::{BoxError, ConfigSource, InstanceConfig, Overrides, ServerSettings};

/// Lets the events of one save come together.
const DEBOUNCE: Duration = Duration::from_millis(10);

/// The destinations of a configuration folder, each from its files or from its manager.
pub struct FolderSource {
    started: ServerSettings,
    scanner: Arc<Mutex<Scanner>>,
    caller: Option<Caller>,
    /// One for each address, however many destinations it serves.
    managers: BTreeMap<String, Manager>,
    changed: Arc<Notify>,
    /// `None` while scanning is off.
    interval: Option<Duration>,
    problems: Vec<String>,
    /// The destinations whose definition has been asked for.
    fetched: BTreeSet<String>,
    is_first: bool,
}

impl FolderSource {
    /// Reads `canal.toml` or `canal.properties` in `dir`, and asks the manager that it names, if any.
    pub async fn open(dir: impl AsRef<Path>, overrides: &Overrides) -> Result<Self, BoxError> {
        Self::open_named(dir.as_ref(), files::MAIN, overrides).await
    }

    /// As [`FolderSource::open`], from `canal_local.toml` or `canal_local.properties`.
    pub async fn open_local(dir: impl AsRef<Path>, overrides: &Overrides) -> Result<Self, BoxError> {
        Self::open_named(dir.as_ref(), files::LOCAL, overrides).await
    }

    async fn open_named(dir: &Path, stem: &'static str, overrides: &Overrides) -> Result<Self, BoxError> {
        let dir = std::path::absolute(dir)?;
        let (folder, own_overrides) = (dir.clone(), overrides.clone());
        let read = move || {
            let main =
                Main::parse(&folder, files::read_main(&folder, stem, &own_overrides)?, None, &own_overrides)?;
            let cache =
                Cache::load(&main.config.settings.cache_dir).inspect_err(|error| tracing::warn!("{error}"));
            Ok::<_, BoxError>((main, cache.unwrap_or_default()))
        };
        let (mut main, cache) = on_disk(read).await.map_err(unreadable)??;
        if main.local.is_environment() {
            tracing::info!("{} has no main file, so all settings come from the environment", dir.display());
        }
        let (local, changed) = (main.config.settings.clone(), Arc::new(Notify::new()));
        let (mut caller, mut managers) = (None, BTreeMap::new());
        if let Some(settings) = &local.manager {
            let (address, caller) = (&settings.address, caller.insert(Caller::new(&main.config)?));
            let questions = Questions {
                server: Some(settings.clone()),
                interval: local.scan_interval,
                ..Questions::default()
            };
            let manager = Manager::poll(caller.clone(), address.clone(), questions, changed.clone());
            manager.answered().await;
            let answers = managers.entry(address.clone()).or_insert(manager).answers();
            let parse = |text: &String| Main::parse(&dir, main.local.clone(), Some(text.clone()), overrides);
            let kept = cache.managers.get(address).and_then(|kept| kept.server.as_ref());
            main = match (answers.server.as_ref().map(parse), kept.map(parse)) {
                (Some(Ok(main)), _) | (_, Some(Ok(main))) => main,
                (Some(Err(error)), _) | (_, Some(Err(error))) => return Err(error.into()),
                (None, None) => {
                    let failure = answers.failure.as_deref().unwrap_or_default();
                    return Err(format!(
                        "the manager at {address}: {failure}. No earlier configuration is kept here"
                    )
                    .into());
                }
            };
        }
        main.config.warnings().iter().for_each(|warning| tracing::warn!("{warning}"));
        let started = main.config.settings.clone();
        let scanner = Scanner {
            dir,
            stem,
            overrides: overrides.clone(),
            main,
            home: (local.manager.map(|manager| manager.address), local.cache_dir),
            saved: cache.clone(),
            cache,
            definitions: BTreeMap::new(),
            questions: BTreeMap::new(),
            problems: Vec::new(),
            watch: None,
            changed: changed.clone(),
        };
        let scanner = Arc::new(Mutex::new(scanner));
        Ok(Self {
            started,
            scanner,
            caller,
            managers,
            changed,
            interval: None,
            problems: Vec::new(),
            fetched: BTreeSet::new(),
            is_first: true,
        })
    }

    /// The server's settings as they were when it was opened. A later change that needs a restart is
    /// among the [problems](ConfigSource::problems).
    pub fn settings(&self) -> &ServerSettings {
        &self.started
    }

    async fn scan(&mut self) -> Result<(), BoxError> {
        let answers =
            self.managers.iter().map(|(address, manager)| (address.clone(), manager.answers())).collect();
        let scanner = tokio::time::timeout(Waits::OVERDUE, self.scanner.clone().lock_owned()).await;
        let mut scanner = scanner.map_err(|_| unreadable("the disk still does not answer"))?;
        let (scanned, scanner) =
            on_disk(move || (scanner.scan(&answers), scanner)).await.map_err(unreadable)?;
        let settings = &scanner.main.config.settings;
        self.interval = settings.auto_scan.then_some(settings.scan_interval);
        self.problems =
            scanner.problems.iter().cloned().chain(restart::notice(&self.started, settings)).collect();
        scanned?;

        self.managers.retain(|address, _| scanner.questions.contains_key(address));
        for (address, questions) in scanner.questions.clone() {
            if let Some(manager) = self.managers.get(&address) {
                manager.ask(questions);
                continue;
            }
            let caller = self.caller.take().map_or_else(|| Caller::new(&scanner.main.config), Ok)?;
            let manager = Manager::poll(
                self.caller.insert(caller).clone(),
                address.clone(),
                questions,
                self.changed.clone(),
            );
            self.managers.insert(address, manager);
        }
        Ok(())
    }
}

fn unreadable(cause: impl std::fmt::Display) -> String {
    format!("the configuration cannot be read: {cause}")
}

impl ConfigSource for FolderSource {
    async fn destinations(&mut self) -> Result<Vec<String>, BoxError> {
        self.scan().await?;
        if std::mem::take(&mut self.is_first) && !self.managers.is_empty() {
            join_all(self.managers.values().map(Manager::answered)).await;
            self.scan().await?;
        }
        let definitions = &self.scanner.lock().await.definitions;
        self.fetched.retain(|name| definitions.contains_key(name));
        Ok(definitions.keys().cloned().collect())
    }

    async fn definition(&mut self, destination: &str) -> Result<InstanceConfig, BoxError> {
        let is_new = self.fetched.insert(destination.to_owned());
        match self.scanner.lock().await.definitions.get(destination) {
            Some(Definition::Valid(config, _)) => Ok(InstanceConfig::clone(config)),
            // An instance that is not running yet starts from the last good text, and then learns of the fault.
            Some(Definition::Spoiled(_, last)) if is_new => {
                self.changed.notify_one();
                Ok(InstanceConfig::clone(last))
            }
            Some(Definition::Broken(error) | Definition::Spoiled(error, _)) => Err(error.as_str().into()),
            Some(Definition::Pending) | None => Err(format!("there is no destination {destination}").into()),
        }
    }

    async fn changed(&mut self) {
        let _ = tokio::time::timeout(self.interval.unwrap_or(Duration::MAX), self.changed.notified()).await;
        tokio::time::sleep(DEBOUNCE).await;
    }

    async fn catch_up(&mut self) {
        if self.managers.is_empty() {
            return;
        }
        join_all(self.managers.values().map(Manager::poll_now)).await;
        // A new server text may raise new questions. The next scan tells of a failure.
        let _ = self.scan().await;
        join_all(self.managers.values().map(Manager::answered)).await;
    }

    fn problems(&self) -> Vec<String> {
        self.problems.clone()
    }
}
