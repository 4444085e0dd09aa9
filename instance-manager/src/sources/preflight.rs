//! Internal to canal: one reading of a configuration that changes nothing, and a trial of all that it names.
//!
//! Unlike a running server, it keeps no cache of a manager's texts, and does not register with one.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use canal_server::preflight::{self, Concern, Finding, Subject};
use canal_server::{Certificate, ClusterSettings, InstanceSettings};
use futures::{StreamExt, stream};

use super::cache::Cache;
use super::manager::{self, Answers};
use super::polling::{Caller, Reply};
use super::reading::{Main, Reading, Remote};
use crate::config::{Spelling, files};
use crate::{ConfigError, Document, ManagerSettings, Mode, Overrides, ServerConfig, ServerSettings, Warning};

/// Instances often share a database, whose connections are limited.
const AT_ONCE: usize = 16;

/// The findings about one file or one server.
pub struct Section {
    /// The instance that it belongs to.
    pub destination: Option<String>,
    /// The member of that instance's group, from 1.
    pub member: Option<usize>,
    /// What was looked at.
    pub title: String,
    /// Each with its setting, as `file:line: key`. That is empty if the message names the place.
    pub findings: Vec<(String, Finding)>,
}

impl Section {
    fn new(destination: Option<&str>, title: impl Display) -> Self {
        Self {
            destination: destination.map(str::to_owned),
            member: None,
            title: title.to_string(),
            findings: Vec::new(),
        }
    }

    fn warn(&mut self, warnings: &[Warning]) {
        let finding = |it: &Warning| (it.place(), Finding::warning(Concern::Address, it.message()));
        self.findings.extend(warnings.iter().map(finding));
    }

    fn refuse(&mut self, error: &ConfigError) {
        self.findings.push((error.place(), Finding::error(Concern::Address, error.message())));
    }

    fn add(&mut self, finding: Finding) {
        self.findings.push((String::new(), finding));
    }
}

/// Checks the folder `dir`, and shows `report` each section as soon as it and those before it are done.
/// `timeout` is how long any server may stay silent.
pub async fn run(
    dir: &Path,
    is_local: bool,
    overrides: &Overrides,
    timeout: Duration,
    mut report: impl FnMut(Section),
) {
    let mut section = Section::new(None, "server");
    let dir = std::path::absolute(dir).unwrap_or_else(|_| dir.to_owned());
    let stem = if is_local { files::LOCAL } else { files::MAIN };
    let Some(config) = read_main(&dir, stem, overrides, &mut section).await else {
        report(section);
        return files::scan(&dir).into_iter().flatten().filter_map(|name| lint(&dir, &name)).for_each(report);
    };
    let spelling = config.spelling();
    section.add(Finding::fine(format_args!("{} is valid", spelling.home())));
    section.warn(config.warnings());
    let ServerSettings { client_port, client_tls, http_port, http_tls, .. } = &config.settings;
    let certificates = [client_port.and(client_tls.as_ref()), http_port.and(http_tls.as_ref())];
    for (files, place) in certificates.into_iter().zip(spelling.certificates()) {
        if let Some(files) = files
            && let Err(error) = Certificate::load(&files.certificate, &files.key).await
        {
            section.findings.push((place, Finding::error(Concern::Address, error)));
        }
    }
    let (names, answers) = destinations(&config, &mut section).await.unwrap_or_else(|error| {
        section.refuse(&error);
        Default::default()
    });

    let instances = names.iter().map(|name| instance(&config, name, &answers, timeout));
    let mut instances = stream::iter(instances).buffered(AT_ONCE);
    let cluster = async {
        if let Some(storage) = config.settings.cluster.as_ref().map(ClusterSettings::storage)
            && let Some(finding) = preflight::shared(&storage, timeout).await
        {
            section.findings.push((spelling.shared(&storage, &finding.concern), finding));
        }
        report(section);
    };
    let ((), mut next) = tokio::join!(cluster, instances.next());
    while let Some(sections) = next {
        sections.into_iter().for_each(&mut report);
        next = instances.next().await;
    }
}

async fn read_main(
    dir: &Path,
    stem: &str,
    overrides: &Overrides,
    section: &mut Section,
) -> Option<ServerConfig> {
    let document = files::read_main(dir, stem, overrides);
    let document = document.inspect_err(|error| section.refuse(error)).ok()?;
    let parse = |remote, section: &mut Section| {
        let main = Main::parse(dir, document.clone(), remote, overrides).inspect_err(|error| {
            section.warn(&document.lint(true).unwrap_or_default());
            section.refuse(error);
        });
        main.ok().map(|main| main.config)
    };
    let local = parse(None, section)?;
    let Some(manager) = &local.settings.manager else { return Some(local) };
    match server_text(&local, manager).await {
        Ok(text) => {
            section.add(Finding::fine(format_args!("the manager at {} knows this node", manager.address)));
            parse(Some(text), section)
        }
        Err(finding) => {
            section.warn(local.warnings());
            section.findings.push((local.spelling().manager(), finding));
            None
        }
    }
}

fn unusable(address: &str, cause: impl Display) -> Finding {
    Finding::error(Concern::Address, format_args!("the manager at {address}: {cause}"))
        .remedy("see that it runs at this address, knows this node, and has the same admin login")
}

async fn server_text(config: &ServerConfig, manager: &ManagerSettings) -> Result<String, Finding> {
    let failed = |cause| unusable(&manager.address, cause);
    let caller = Caller::new(config).map_err(failed)?;
    let unknown = format!("the manager at {} does not know the node {}", manager.address, caller.node());
    match caller
        .server(&ManagerSettings { register: false, ..manager.clone() }, None)
        .await
        .map_err(failed)?
    {
        Reply::Text(text) => Ok(text),
        Reply::Refused(cause) => Err(failed(cause)),
        _ if manager.register => {
            Err(Finding::warning(Concern::Address, unknown + ", so its instances are not checked")
                .remedy("check again after the first start, which registers it"))
        }
        _ => Err(Finding::error(Concern::Address, unknown).remedy("add it there, or turn on registration")),
    }
}

/// An instance's file by itself, for when the main file gives it nothing to stand on.
fn lint(dir: &Path, name: &str) -> Option<Section> {
    let mut section = Section::new(Some(name), "configuration");
    match instance_file(&dir.join(name)).and_then(|document| document.map(|it| it.lint(false)).transpose()) {
        Ok(warnings) => section.warn(&warnings?),
        Err(error) => section.refuse(&error),
    }
    (!section.findings.is_empty()).then_some(section)
}

fn instance_file(folder: &Path) -> Result<Option<Document>, ConfigError> {
    files::find(folder, files::INSTANCE)?.as_deref().map(files::read).transpose()
}

type AllAnswers = BTreeMap<String, Arc<Answers>>;

/// The destinations that would run, and what their managers say.
async fn destinations(
    config: &ServerConfig,
    section: &mut Section,
) -> Result<(Vec<String>, AllAnswers), ConfigError> {
    let (mut all, mut cache) = (AllAnswers::new(), Cache::default());
    let mut reading = Reading::take(config, &Remote { answers: &all, cache: &cache })?;
    for (address, mut questions) in std::mem::take(&mut reading.questions) {
        questions.server = None;
        let mut answers = Answers::default();
        let asked = async { manager::ask(&Caller::new(config)?, &address, &questions, &mut answers).await };
        if let Err(cause) = asked.await {
            section.findings.push((config.spelling().manager(), unusable(&address, cause)));
        }
        let kept = cache.managers.entry(address.clone()).or_default();
        kept.relist(answers.list.as_deref().unwrap_or_default(), &config.settings.listed);
        all.insert(address, Arc::new(answers));
    }
    if !all.is_empty() {
        reading = Reading::take(config, &Remote { answers: &all, cache: &cache })?;
    }
    if reading.definitions.is_empty() && reading.problems.is_empty() && !reading.lacks_list {
        let remedy =
            if all.is_empty() { "make one with `canal init`" } else { "give this node one in the manager" };
        section.add(Finding::warning(Concern::Address, "there is no destination").remedy(remedy));
    }
    for problem in reading.problems {
        section.add(
            Finding::error(Concern::Address, problem)
                .remedy("create the file, or take the name off the list"),
        );
    }
    Ok((reading.definitions.into_keys().collect(), all))
}

async fn instance(
    config: &ServerConfig,
    name: &str,
    answers: &AllAnswers,
    timeout: Duration,
) -> Vec<Section> {
    let mut files = Section::new(Some(name), "configuration");
    let defined = define(config, name, answers, &mut files).inspect_err(|error| files.refuse(error));
    let Ok(Some((spelling, settings))) = defined else { return vec![files] };
    let mut sections = vec![files];
    for (subject, findings) in preflight::instance(name, &settings, timeout).await {
        let mut section = section_of(name, &settings, &subject);
        for mut finding in findings {
            // What a target says of tables is not about a filter's spelling.
            if let Concern::Tables(sink) = &finding.concern
                && !matches!(subject, Subject::Sink(_))
            {
                finding.remedy += &format!(". {}", spelling.escaping(sink.as_deref()));
            }
            section.findings.push((spelling.locate(&settings, &subject, &finding.concern), finding));
        }
        sections.push(section);
    }
    sections
}

fn define<'a>(
    config: &'a ServerConfig,
    name: &'a str,
    answers: &AllAnswers,
    section: &mut Section,
) -> Result<Option<(Spelling<'a>, InstanceSettings)>, ConfigError> {
    let mut remote = None;
    if let Mode::Manager(address) = config.destination(name)?.mode {
        let Some(Some(text)) = answers.get(&address).and_then(|answers| answers.instances.get(name)) else {
            let message = format!("the manager at {address} has not sent an instance {name}");
            section.add(
                Finding::error(Concern::Address, message)
                    .remedy("create it there, or take the name off the list"),
            );
            return Ok(None);
        };
        remote = Some(Document::properties(&format!("{name}/instance.properties at {address}"), text));
    }
    let local = instance_file(&config.settings.conf_dir.join(name))?;
    let spelling = config.instance_spelling(name, local.as_ref(), remote.as_ref())?;
    let (settings, warnings) = spelling.assemble();
    if settings.is_ok() {
        section.add(Finding::fine(format_args!("{} is valid", spelling.home())));
    }
    section.warn(&warnings);
    Ok(Some((spelling, settings?)))
}

fn section_of(name: &str, settings: &InstanceSettings, subject: &Subject) -> Section {
    let member = match subject {
        Subject::Pool(source) | Subject::Node { source, .. } if settings.sources.len() > 1 => {
            Some(source + 1)
        }
        _ => None,
    };
    let source = member.map_or("source".to_owned(), |member| format!("source {member}"));
    let title = match subject {
        Subject::Instance => "settings".to_owned(),
        Subject::Storage => "cursors".to_owned(),
        Subject::Rules => "rules".to_owned(),
        Subject::Pool(_) => format!("{source}, its nodes"),
        Subject::Node { source: index, address, .. } if settings.sources[*index].addresses().len() == 1 => {
            format!("{source} at {address}")
        }
        Subject::Node { name, address, .. } => format!("{source}, node {name} at {address}"),
        Subject::Sink(name) => format!("sink {name}"),
    };
    Section { member, ..Section::new(Some(name), title) }
}
