//! Turns the configuration of Canal's client-adapter into sinks.

mod application;
mod connection;
mod documents;
mod feed;
mod leaves;
mod tables;
mod yaml;

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use canal_server::{InstanceSettings, TargetKind};

use self::application::Adapter;
use self::connection::Connection;
use self::documents::DocumentMapping;
use self::feed::Feed;
use self::tables::TableMapping;
use self::yaml::{Context, File, Node};
use super::Result;
use super::input::Overrides;
use super::literal::line;
use super::problem::{ConfigError, Place, Warning};

const KINDS: [&str; 4] = ["rdb", "clickhouse", "es7", "es8"];
const MAPPING_KEYS: [&str; 8] = [
    "dataSourceKey",
    "destination",
    "groupId",
    "outerAdapterKey",
    "concurrent",
    "esVersion",
    "dbMapping",
    "esMapping",
];

/// What comes of an adapter's folder. With any fault, the sinks are incomplete.
#[derive(Default)]
pub(super) struct Translation {
    /// The TOML to add to each instance, and where the adapter names that.
    pub sinks: BTreeMap<String, (String, Place)>,
    pub faults: Vec<ConfigError>,
    pub warnings: Vec<Warning>,
    /// The adapter that fills each index or table of a store, by the store's address and that name.
    writers: BTreeMap<String, Place>,
}

impl Translation {
    pub(super) fn of(
        dir: &Path,
        overrides: &Overrides,
        instances: &BTreeMap<String, InstanceSettings>,
    ) -> Self {
        let mut translation = Self::default();
        let outcome = translation.folder(dir, overrides, instances);
        translation.note(outcome);
        translation
    }

    /// Goes on after a fault, so that one run names them all.
    fn note<T>(&mut self, outcome: Result<T>) -> Option<T> {
        outcome.map_err(|fault| self.faults.extend((!self.faults.contains(&fault)).then_some(fault))).ok()
    }

    fn folder(
        &mut self,
        dir: &Path,
        overrides: &Overrides,
        instances: &BTreeMap<String, InstanceSettings>,
    ) -> Result<()> {
        let path = application::find(dir)?;
        let (file, dir) = (File::read(&path)?, path.parent().unwrap_or(dir));
        let context = Context { application: &file, overrides, dir };
        let root = file.root(context);
        let mut adapters = application::adapters(&root, dir)?;
        adapters.retain(|adapter| self.has_a_sink(adapter));

        let (mut files, earlier_faults) = (Vec::new(), self.faults.len());
        for kind in adapters.iter().map(|adapter| &adapter.kind).collect::<BTreeSet<_>>() {
            for path in application::mapping_files(&dir.join(kind), &mut self.warnings)? {
                files.extend(self.note(File::read(&path)).map(|file| (kind, file)));
            }
        }
        let mut mappings = vec![Vec::new(); adapters.len()];
        for (kind, file) in &files {
            let outcome = self.hand_out(&file.root(context), kind, &adapters, &mut mappings);
            self.note(outcome);
        }

        let has_unread_files = self.faults.len() > earlier_faults;
        let (sources, mut feeds) = (root.get("canal.conf.srcDataSources"), BTreeMap::new());
        for (adapter, mappings) in adapters.iter().zip(&mappings) {
            if mappings.is_empty() && has_unread_files {
                continue;
            }
            if mappings.is_empty() {
                self.faults.push(adapter.node.place.error(format!(
                    "no file in {}/ has this adapter's instance, key and group; correct its mappings, or remove it",
                    adapter.kind
                )));
            } else if let Some(feed) = self.note(Feed::of(adapter, instances)) {
                let feed = feeds.entry(feed.name).or_insert(feed);
                let outcome = match adapter.kind.starts_with("es") {
                    true => self.documents(adapter, mappings, &sources, feed),
                    false => self.copies(adapter, mappings, feed),
                };
                self.note(outcome);
            }
        }
        let feeds = feeds.into_values().filter(|feed| !feed.text.is_empty());
        self.sinks = feeds.map(|feed| (feed.name.to_owned(), (feed.text, feed.place))).collect();
        if adapters.iter().any(|adapter| adapter.reads_queue) {
            self.warnings.push(root.get("canal.conf.mode").place.warning(
                "the sinks begin where publishing has stopped; stop the server, and let the adapter empty the queue, \
                 before they start",
            ));
        }
        if self.sinks.is_empty() && self.faults.is_empty() {
            return Err(root.place.error("no adapter here has a mapping that becomes a sink"));
        }
        Ok(())
    }

    fn has_a_sink(&mut self, adapter: &Adapter) -> bool {
        let (kind, place) = (&*adapter.kind, adapter.node.get("name").place);
        match kind {
            _ if KINDS.contains(&kind) => return true,
            "logger" => {
                self.warnings.push(place.warning("the logger is left out; `canal tail` prints changes"))
            }
            "es6" => self
                .faults
                .push(place.error("a sink needs Elasticsearch 7 or later; upgrade, or keep the adapter")),
            _ => self.faults.push(place.error(format!(
                "no sink does what {kind} does; keep the adapter for it, on an instance of its own"
            ))),
        }
        false
    }

    /// Adds `file` to the mappings of each adapter that it belongs to.
    fn hand_out<'a>(
        &mut self,
        file: &Node<'a>,
        kind: &str,
        adapters: &[Adapter],
        mappings: &mut [Vec<Node<'a>>],
    ) -> Result<()> {
        self.warnings.extend(file.unknown_keys(&MAPPING_KEYS)?);
        let mut is_used = false;
        for (adapter, mappings) in adapters.iter().zip(mappings) {
            if adapter.kind == kind && adapter.owns(file)? {
                mappings.push(file.clone());
                is_used = true;
            }
        }
        if !is_used {
            self.warnings.push(file.get("destination").place.warning(
                "no adapter has this file's destination, outerAdapterKey and groupId, so it is left out",
            ));
        }
        Ok(())
    }

    /// A sink takes all that is in a store's index or table for its own, and may remove what its source lacks.
    fn claim(&mut self, adapter: &Adapter, connection: &Connection, name: &str) {
        let (place, key) = (&adapter.node.place, format!("{} {name}", connection.url.address));
        if !connection.url.kind.is_sql() && self.writers.entry(key).or_insert_with(|| place.clone()) != place
        {
            self.faults.push(place.error(format!(
                "another adapter fills {name} too, and their sinks would remove each other's rows; give each its own, \
                 under one alias or view, or keep the adapter"
            )));
        }
    }

    fn copies(&mut self, adapter: &Adapter, files: &[Node], feed: &mut Feed) -> Result<()> {
        let connection = Connection::of_jdbc(&adapter.node.get("properties"))?;
        let mut sinks = Vec::<Vec<TableMapping>>::new();
        for file in files {
            let database = connection.database.as_deref();
            let copy = TableMapping::read(&file.get("dbMapping"), database, &feed.filter, &mut self.warnings);
            let Some(Some(copy)) = self.note(copy) else { continue };
            self.claim(adapter, &connection, copy.target());
            match sinks.iter_mut().find(|others| !others.iter().any(|other| other.shares_a_table(&copy))) {
                Some(others) => others.push(copy),
                None => sinks.push(vec![copy]),
            }
        }
        if connection.url.kind == TargetKind::ClickHouse {
            self.warnings.push(adapter.node.place.warning(
                "a sink needs a version column in ClickHouse's tables; run the statements that `canal check` prints",
            ));
        }
        sinks.iter().try_for_each(|copies| {
            let tables: Vec<_> = copies.iter().flat_map(|copy| copy.patterns.clone()).collect();
            let routes: Vec<_> = copies.iter().filter_map(TableMapping::lines).collect();
            feed.add_sink(adapter, &(connection.lines() + &line("tables", tables)), "routes", &routes)
        })
    }

    fn documents(
        &mut self,
        adapter: &Adapter,
        files: &[Node],
        sources: &Node,
        feed: &mut Feed,
    ) -> Result<()> {
        let mut all = Vec::new();
        for file in files {
            let documents = DocumentMapping::read(file, sources, &mut self.warnings);
            all.extend(self.note(documents));
        }
        for documents in &all {
            let warning = self.note(documents.check_upsert(&all)).flatten();
            self.warnings.extend(warning);
        }
        let connection = Connection::of_elasticsearch(&adapter.node, adapter.kind == "es7")?;
        all.iter().for_each(|documents| self.claim(adapter, &connection, documents.index()));
        let items: Vec<_> = all.iter().map(DocumentMapping::lines).collect();
        let tables = if feed.hands_down_tables() { "tables = []\n" } else { "" };
        feed.add_sink(adapter, &(connection.lines() + tables), "documents", &items)
    }
}
