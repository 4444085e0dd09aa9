//! An `es7` or `es8` mapping, as the settings of documents.

use std::collections::BTreeMap;

use canal_server::{DocumentSettings, JoinSettings, check_document};
use percent_encoding::percent_decode_str;

use super::connection::Jdbc;
use super::yaml::Node;
use crate::config::Result;
use crate::config::literal::line;
use crate::config::problem::{Place, Warning};

const KEYS: [&str; 13] = [
    "_index",
    "_type",
    "_id",
    "pk",
    "sql",
    "upsert",
    "objFields",
    "relations",
    "skips",
    "etlCondition",
    "commitBatch",
    "syncByTimestamp",
    "syncInterval",
];

pub(super) struct DocumentMapping {
    settings: DocumentSettings,
    /// Set if the adapter leaves a document's other fields alone.
    upsert: Option<Place>,
}

impl DocumentMapping {
    pub(super) fn index(&self) -> &str {
        &self.settings.index
    }

    /// `sources` is the application's `srcDataSources`.
    pub(super) fn read(file: &Node, sources: &Node, warnings: &mut Vec<Warning>) -> Result<Self> {
        let mapping = file.get("esMapping");
        warnings.extend(mapping.unknown_keys(&KEYS)?);
        let (id, pk, by_time) = (mapping.get("_id"), mapping.get("pk"), mapping.get("syncByTimestamp"));
        if id.text()?.is_none() && pk.text()?.is_some() {
            return Err(pk.place.error(
                "a sink writes whole documents by their id, and patches none that it must search for; join this \
                 table into the SELECT that makes them, and remove this file",
            ));
        }
        if by_time.flag()? {
            return Err(by_time
                .place
                .error("with this the adapter follows no change; remove the key, or the file"));
        }
        let mut settings = DocumentSettings {
            index: mapping.get("_index").require("the index's name")?,
            id: id.require("the select item that is the document's id")?,
            sql: mapping.get("sql").require("a SELECT")?,
            database: database(&file.get("dataSourceKey"), sources)?,
            exclude: mapping.get("skips").texts()?,
            join: join(&mapping.get("relations"))?,
            ..DocumentSettings::default()
        };
        if !settings.exclude.contains(&settings.id) {
            settings.exclude.insert(0, settings.id.clone());
        }
        for (field, kind) in mapping.get("objFields").children()? {
            let text = kind.text()?.unwrap_or_default();
            match text.split_once(':').map(|(word, separator)| (word.trim(), separator.trim())) {
                Some(("array", separator)) if !separator.is_empty() => {
                    settings.arrays.insert(field.to_owned(), separator.to_owned());
                }
                None if text == "object" => settings.objects.push(field.to_owned()),
                _ => {
                    return Err(kind
                        .place
                        .error("expected object, or array and a separator, as in `array:;`"));
                }
            }
        }
        check_document(&settings)
            .map_err(|fault| mapping.get(adapters_key(fault.key)).place.error(fault.message))?;
        let upsert = mapping.get("upsert");
        Ok(Self { settings, upsert: upsert.flag()?.then_some(upsert.place) })
    }

    /// `all` are the mappings of its adapter. A sink replaces a document as a whole.
    pub(super) fn check_upsert(&self, all: &[Self]) -> Result<Option<Warning>> {
        let Some(upsert) = &self.upsert else { return Ok(None) };
        let relation = |it: &Self| it.settings.join.as_ref().map(|join| join.name.clone());
        let is_alike =
            |it: &&Self| it.settings.index == self.settings.index && relation(it) == relation(self);
        if all.iter().filter(is_alike).count() > 1 {
            return Err(upsert.error(
                "several mappings patch this index, and a sink replaces whole documents; join them in one SELECT, \
                 or remove this key if their ids never meet",
            ));
        }
        Ok(Some(
            upsert
                .warning("a sink replaces whole documents, so fields that others write to them will be lost"),
        ))
    }

    pub(super) fn lines(&self) -> String {
        let DocumentSettings { index, id, sql, database, exclude, arrays, objects, join, .. } =
            self.settings.clone();
        let join = join.into_iter().flat_map(|JoinSettings { field, name, parent }| {
            [("field", field), ("name", name)].into_iter().chain(parent.map(|parent| ("parent", parent)))
        });
        [
            line("index", index),
            line("id", id),
            line("database", database.unwrap_or_default()),
            line("sql", sql),
            line("exclude", exclude),
            line("arrays", arrays),
            line("objects", objects),
            line("join", join.collect::<BTreeMap<_, _>>()),
        ]
        .concat()
    }
}

fn adapters_key(ours: &str) -> &'static str {
    match ours {
        "index" => "_index",
        "id" => "_id",
        "exclude" => "skips",
        "arrays" | "objects" => "objFields",
        "join" | "routing" => "relations",
        _ => "sql",
    }
}

/// That of the data source which `key` names.
fn database(key: &Node, sources: &Node) -> Result<Option<String>> {
    let name = key.require("one of srcDataSources")?;
    let Some((_, source)) =
        sources.children()?.into_iter().find(|(known, _)| known.eq_ignore_ascii_case(&name))
    else {
        return Err(key.place.error(format!("srcDataSources has no {name}; name one that it has")));
    };
    let url = Jdbc::read(&source.get("url"))?.url;
    let database = percent_decode_str(url.path().trim_matches('/')).decode_utf8_lossy();
    Ok(Some(database.into_owned()).filter(|name| !name.is_empty()))
}

fn join(relations: &Node) -> Result<Option<JoinSettings>> {
    match &relations.children()?[..] {
        [] => Ok(None),
        [(field, relation)] => Ok(Some(JoinSettings {
            field: (*field).to_owned(),
            name: relation.get("name").require("the name of this side of the relation")?,
            parent: relation.get("parent").text()?,
        })),
        [_, (_, second), ..] => {
            Err(second.place.error("an index has only one join field; remove the others"))
        }
    }
}
