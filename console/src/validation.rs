//! Checks texts with the server's own parser.
//!
//! The parser is given none of this machine's files or variables. Whatever only a node can know gets a
//! stand-in, so that all the rest is still checked.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::Path;

use canal_instance_manager::{ConfigError, Document, Overrides, ServerConfig, ServerSettings, Warning};
use canal_server::{InstanceSettings, Storage};
use md5::{Digest, Md5};

use crate::error::Problem;
use crate::properties::{self, Entry};
use crate::record::{Id, Kind, Record};
use crate::registry::Registry;
use crate::secrets;

/// The least that the main file of a managed node holds.
const LOCAL_FILE: &str = "canal.admin.manager = manager:8089\ncanal.admin.password = stand-in";
/// An instance needs these, but a node's own file or environment may have them.
const REQUIRED: [&str; 2] = ["canal.instance.master.address", "canal.instance.dbUsername"];
const TYPES_WITH_URL: [&str; 7] =
    ["mysql", "postgres", "elasticsearch", "opensearch", "clickhouse", "redis", "http"];
/// The parser follows no longer chain of placeholders.
const MAX_CHAIN: usize = 100;

type Checked = Result<Vec<Problem>, Problem>;

/// Checks the text of `id`, and the instances that run under it. Returns the warnings about `id`.
pub(crate) fn check(registry: &Registry, id: &Id) -> Checked {
    let text_of = |id: &Id| Text::new(id.clone(), registry.find(id).map_or("", |record| &record.content));
    let server_of = |id: &Id| registry.server_text(id).map(|(owner, content)| Text::new(owner, content));
    if id.kind == Kind::Instance {
        return check_instance(server_of(id).as_ref(), &text_of(id));
    }
    let text = text_of(id);
    let mut warnings = check_server(&text)?;
    // The defaults for instances are read only with an instance. What has no line is for a real one to give.
    match check_instance(Some(&text), &Text::new(Id::new(Kind::Instance, "any"), "")) {
        Err(problem) if problem.line.is_some() => return Err(problem),
        _ => {}
    }
    let server = server_of(id);
    for (instance, _) in registry.instances_under(id).filter(|(_, it)| it.enabled == Some(true)) {
        check_instance(server.as_ref(), &text_of(instance))?;
    }
    warnings.sort_by_key(|warning| warning.line);
    Ok(warnings)
}

/// The server's settings and the storage that `instance` has as `record`. If its own text is unusable, they are those
/// that any instance would have in its place.
pub(crate) fn settings(
    registry: &Registry,
    instance: &Id,
    record: &Record,
) -> Option<(ServerSettings, Storage)> {
    let server = record.parent().and_then(|parent| registry.server_text(&parent));
    let server = server.map(|(owner, content)| Text::new(owner, content));
    let parsed = [&*record.content, ""].into_iter().find_map(|content| {
        let text = Text::new(instance.clone(), content);
        Parsed::instance(server.as_ref(), &text, &Unknowns::of(server.iter().chain([&text]))).ok()
    })?;
    Some((parsed.server, parsed.instance.storage.place))
}

fn check_server(text: &Text) -> Checked {
    let unknowns = Unknowns::of([text]);
    let config =
        node(Some(&unknowns.document(text)), &Overrides::default()).map_err(|it| Problem::from(&it))?;
    Ok(unknowns.warnings(text, config.warnings()))
}

fn check_instance(server: Option<&Text>, text: &Text) -> Checked {
    let unknowns = Unknowns::of(server.into_iter().chain([text]));
    let Parsed { warnings: found, missing, .. } = Parsed::instance(server, text, &unknowns)?;
    let mut warnings = unknowns.warnings(text, &found);
    for error in &missing {
        // Beside a misspelling of it, the key was meant to be here.
        if found.iter().any(|warning| error.key().is_some_and(|key| warning.message().ends_with(key))) {
            return Err(error.into());
        }
        let message = "this is not set, so the node must have it; otherwise set it here".to_owned();
        warnings.push(Problem { message, ..error.into() });
    }
    if let Some(server) = server {
        let values: HashMap<_, _> = server.entries.iter().map(|entry| (&entry.key, &entry.value)).collect();
        for entry in text.entries.iter().filter(|entry| !entry.value.is_empty()) {
            if values.get(&entry.key).is_some_and(|value| !value.is_empty()) {
                warnings.push(
                    entry.problem(&text.id, format!("{} sets this too and wins; remove one", server.id)),
                );
            }
        }
    }
    warnings.sort_by_key(|warning| warning.line);
    Ok(warnings)
}

/// What a node would make of an instance's text.
struct Parsed {
    server: ServerSettings,
    instance: InstanceSettings,
    warnings: Vec<Warning>,
    /// About the required keys that have got a stand-in.
    missing: Vec<ConfigError>,
}

impl Parsed {
    fn instance(server: Option<&Text>, text: &Text, unknowns: &Unknowns) -> Result<Self, Problem> {
        let (above, document) = (server.map(|server| unknowns.document(server)), unknowns.document(text));
        let (mut overrides, mut missing) = (Overrides::default(), Vec::<ConfigError>::new());
        loop {
            let node = node(above.as_ref(), &overrides).map_err(|it| Problem::from(&it))?;
            let error = match node.parse_instance(&text.id.name, None, Some(&document)) {
                Ok((instance, warnings)) => {
                    return Ok(Self { server: node.settings, instance, warnings, missing });
                }
                Err(error) => error,
            };
            let is_missing =
                |key: &&str| error.line().is_none() && REQUIRED.contains(key) && !missing.contains(&error);
            let key = error.key().filter(is_missing).ok_or_else(|| Problem::from(&error))?;
            overrides = overrides.define(key, stand_in(key, 0));
            missing.push(error);
        }
    }
}

/// A node that has fetched `server_text`.
fn node(server_text: Option<&Document>, overrides: &Overrides) -> Result<ServerConfig, ConfigError> {
    let local = Document::properties("the node's own file", LOCAL_FILE);
    let config = ServerConfig::parse(Path::new("/conf"), &local, overrides, |_| Ok("stand-in".to_owned()))?;
    server_text.map_or_else(|| Ok(config.clone()), |text| config.with_remote(text))
}

struct Text<'a> {
    id: Id,
    content: &'a str,
    entries: Vec<Entry>,
}

impl<'a> Text<'a> {
    fn new(id: Id, content: &'a str) -> Self {
        let mut entries = properties::entries(content);
        entries.retain(|entry| !entry.is_comment);
        Self { id, content, entries }
    }
}

/// What cannot be checked here.
struct Unknowns<'a> {
    /// The keys whose values depend on a node.
    keys: HashSet<&'a str>,
    /// The names in all placeholders.
    used: HashSet<&'a str>,
    can_decrypt: bool,
    /// The type of each target, by what its keys begin with.
    targets: BTreeMap<&'a str, &'a str>,
    /// All keys that have a value.
    given: HashSet<&'a str>,
}

impl<'a> Unknowns<'a> {
    fn of(texts: impl IntoIterator<Item = &'a Text<'a>>) -> Self {
        let texts: Vec<_> = texts.into_iter().collect();
        let entries = || texts.iter().flat_map(|text| &text.entries).filter(|entry| !entry.value.is_empty());
        let given: HashSet<&str> =
            entries().map(|entry| &*entry.key).chain(["canal.instance.destination"]).collect();
        let mut secret = secrets::keys(entries());
        secret.extend(entries().filter(|entry| secrets::holds_login(entry)).map(|entry| &*entry.key));

        let mut keys = HashSet::new();
        for _ in 0..MAX_CHAIN {
            let is_unknown = |entry: &&Entry| {
                entry.placeholders().any(|placeholder| match placeholder.name {
                    Some(name) if !given.contains(name) => !placeholder.has_default,
                    // A message about a filter quotes it, so no password may flow into one.
                    Some(name) => keys.contains(name) || secret.contains(name),
                    None => true,
                })
            };
            let found: HashSet<&str> = entries().filter(is_unknown).map(|entry| &*entry.key).collect();
            if std::mem::replace(&mut keys, found).len() == keys.len() {
                break;
            }
        }
        let is_for_druid = |key: &&str| key.ends_with(".dbPassword") || key.ends_with(".pwdPublicKey");
        let can_decrypt =
            !keys.iter().any(is_for_druid) && !given.iter().any(|key| key.ends_with(".dbPasswordFile"));
        let used = entries().flat_map(Entry::placeholders).filter_map(|it| it.name).collect();
        let targets = entries()
            .filter(|entry| TYPES_WITH_URL.iter().any(|kind| kind.eq_ignore_ascii_case(&entry.value)))
            .filter_map(|entry| Some((entry.key.strip_suffix("serverMode")?, &*entry.value)))
            .collect();
        Self { keys, used, can_decrypt, targets, given }
    }

    /// A target needs a URL, whose scheme is its type. A shared one may serve any target.
    fn url(&self, key: &str) -> Option<String> {
        let start = key.strip_suffix("target.url")?;
        let kind = self.targets.get(start).or(self.targets.values().next())?;
        let has_key =
            ["", "File"].iter().any(|end| self.given.contains(&*format!("{start}target.apiKey{end}")));
        Some(format!("{kind}://{}stand-in", if has_key { "" } else { "stand-in@" }))
    }

    fn covers(&self, entry: &Entry) -> bool {
        self.keys.contains(&*entry.key) && entry.placeholders().next().is_some()
    }

    /// `text` with stand-ins, on the same lines.
    fn document(&self, text: &Text) -> Document {
        let is_replaced =
            |entry: &&Entry| self.covers(entry) || !self.can_decrypt && entry.key.ends_with(".enableDruid");
        let changes = text.entries.iter().filter(is_replaced).map(|entry| {
            let value = self.url(&entry.key).or_else(|| meeting_place(&text.id, entry));
            let value = value.unwrap_or_else(|| stand_in(&entry.key, entry.lines.start));
            let blank_lines = "\r\n".repeat(entry.lines.len() - 1);
            (entry, format!("{}{value}{blank_lines}", entry.head))
        });
        Document::properties(&text.id.to_string(), properties::replace(text.content, changes))
    }

    fn warnings(&self, text: &Text, found: &[Warning]) -> Vec<Problem> {
        // A key of the user's own looks unknown once the placeholder that uses it has a stand-in.
        let is_own = |entry: &&Entry| !entry.key.starts_with("canal.") && self.used.contains(&*entry.key);
        let own_lines: HashSet<_> =
            text.entries.iter().filter(is_own).map(|entry| entry.lines.start).collect();
        let found = found.iter().filter(|it| it.line().is_some_and(|line| !own_lines.contains(&line)));
        let needs_variable = |entry: &&Entry| {
            let is_variable = |name: &str| !name.starts_with("canal.");
            self.covers(entry) && entry.placeholders().any(|it| it.name.is_none_or(is_variable))
        };
        let unchecked = text.entries.iter().filter(needs_variable);
        let message = "a node fills in this placeholder, so the value is checked only there";
        found.map(Problem::from).chain(unchecked.map(|entry| entry.problem(&text.id, message))).collect()
    }
}

/// A stand-in for where a cluster meets. Two are the same place only if one text has written them alike.
fn meeting_place(text: &Id, entry: &Entry) -> Option<String> {
    let host = hex::encode(Md5::digest(format!("{text} {}", entry.value)));
    match &*entry.key {
        "canal.zkServers" => Some(host),
        "canal.cluster.url" => Some(format!("mysql://stand-in@{host}/stand-in")),
        _ => None,
    }
}

/// A value with which nothing else fails. For most keys that is the default, which a blank gives.
fn stand_in(key: &str, line: usize) -> String {
    match key.rsplit('.').next().unwrap_or_default() {
        // The members of a group must differ.
        "address" if key.contains(".master") => format!("stand-in-{line}:3306"),
        "passwd" => "0".repeat(40),
        "gtidon" | "scan" => "true".to_owned(),
        "dbUsername" | "password" | "passwordFile" | "name" | "sslCert" => "stand-in".to_owned(),
        _ => String::new(),
    }
}
