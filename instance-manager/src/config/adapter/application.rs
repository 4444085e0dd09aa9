//! The adapters that `application.yml` lists, and the mapping files that belong to each.

use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use super::yaml::Node;
use crate::config::problem::{Place, Warning};
use crate::config::{Result, files};

const USUAL_GROUP: &str = "default";

/// One item of `outerAdapters`.
pub(super) struct Adapter<'a> {
    pub node: Node<'a>,
    /// Its `name` in lower case, which is also that of the folder with its mappings.
    pub kind: String,
    pub key: Option<String>,
    /// What it reads: a destination, or else a topic.
    pub instance: String,
    pub instance_place: Place,
    pub reads_queue: bool,
    group: String,
}

impl Adapter<'_> {
    pub(super) fn owns(&self, mapping: &Node) -> Result<bool> {
        let group = mapping.get("groupId").text()?;
        let is_in_group = group.as_deref().unwrap_or(USUAL_GROUP) == self.group;
        let is_named = match (&self.key, mapping.get("outerAdapterKey").text()?) {
            (Some(ours), Some(named)) => {
                ours.eq_ignore_ascii_case(&named) && (is_in_group || !self.reads_queue)
            }
            (None, None) => is_in_group,
            _ => false,
        };
        Ok(is_named && mapping.get("destination").require("the instance that it is for")? == self.instance)
    }
}

/// `dir` is the adapter's home or its `conf`.
pub(super) fn find(dir: &Path) -> Result<PathBuf> {
    let dir = std::path::absolute(dir).map_err(|error| files::unreadable(dir, &error))?;
    let names = ["application.yml", "application.yaml", "conf/application.yml", "conf/application.yaml"];
    names.iter().map(|name| dir.join(name)).find(|path| path.is_file()).ok_or_else(|| {
        Place::whole(dir.display()).error("there is no application.yml here; name the adapter's conf folder")
    })
}

pub(super) fn adapters<'a>(application: &Node<'a>, dir: &Path) -> Result<Vec<Adapter<'a>>> {
    refuse_profiles(application, dir)?;
    let (mode, list) = (application.get("canal.conf.mode"), application.get("canal.conf.canalAdapters"));
    let reads_queue = match mode.text()?.map(|mode| mode.to_lowercase()).as_deref() {
        None | Some("tcp") => false,
        Some("kafka" | "rocketmq" | "rabbitmq" | "pulsarmq") => true,
        Some(_) => return Err(mode.place.error("expected tcp, kafka, rocketMQ, rabbitMQ or pulsarMQ")),
    };
    let mut adapters = Vec::new();
    for (_, item) in list.children()? {
        let instance = item.get("instance");
        for (_, group) in item.get("groups").children()? {
            for (_, node) in group.get("outerAdapters").children()? {
                adapters.push(Adapter {
                    kind: node.get("name").require("rdb, es7, es8 or clickhouse")?.to_lowercase(),
                    key: node.get("key").text()?,
                    instance: instance.require("a destination")?,
                    instance_place: instance.place.clone(),
                    reads_queue,
                    group: group.get("groupId").text()?.unwrap_or(USUAL_GROUP.to_owned()),
                    node,
                });
            }
        }
    }
    if adapters.is_empty() {
        Err(list.place.error("no adapter is listed here; check the folder"))
    } else {
        Ok(adapters)
    }
}

/// They choose among settings at the adapter's start.
fn refuse_profiles(application: &Node, dir: &Path) -> Result<()> {
    let (profiles, active) = (application.get("spring.profiles"), application.get("spring.profiles.active"));
    let has_file = |name: &String| {
        ["yml", "yaml", "properties"].iter().any(|end| dir.join(format!("application-{name}.{end}")).exists())
    };
    let activation = application.get("spring.config.activate");
    let place = match () {
        () if profiles.children().is_err() => profiles.place,
        () if !activation.children()?.is_empty() => activation.place,
        () if active.texts()?.iter().any(has_file) => active.place,
        () => return Ok(()),
    };
    Err(place
        .error("Spring's profiles are not read; merge the one in use into this file, and remove the others"))
}

/// The mapping files in `folder`, by name.
pub(super) fn mapping_files(folder: &Path, warnings: &mut Vec<Warning>) -> Result<Vec<PathBuf>> {
    let entries = fs::read_dir(folder).and_then(|all| all.map(|entry| Ok(entry?.path())).collect());
    let mut paths: Vec<PathBuf> = match entries {
        Err(error) if error.kind() == ErrorKind::NotFound => Vec::new(),
        entries => entries.map_err(|error| files::unreadable(folder, &error))?,
    };
    paths.sort();
    let ends_in = |path: &Path, end: &str| path.extension().is_some_and(|own| own == end);
    for path in paths.iter().filter(|path| ends_in(path, "yaml")) {
        warnings
            .push(Place::whole(path.display()).warning("the adapter reads only *.yml, so this is left out"));
    }
    // macOS leaves a `._` file beside each one that it copies.
    let is_hidden =
        |path: &Path| path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."));
    paths.retain(|path| ends_in(path, "yml") && !is_hidden(path));
    Ok(paths)
}
