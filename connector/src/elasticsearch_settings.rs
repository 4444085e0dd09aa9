//! What only Elasticsearch and OpenSearch need to know.

use std::collections::BTreeMap;

use canal_model::{Secret, Zone};
use serde::Deserialize;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct ElasticsearchSettings {
    /// In place of a user and a password: the encoded key, or `id:key`.
    pub api_key: Secret,
    /// The zone that a DATETIME is taken to be in. By default, the one that the instance writes a TIMESTAMP in.
    pub time_zone: Option<Zone>,
    /// With none, each table is an index.
    pub documents: Vec<DocumentSettings>,
}

/// Documents that are the rows of a SELECT. Each name of a field is that of a select item.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct DocumentSettings {
    /// Or an alias.
    pub index: String,
    pub id: String,
    pub sql: String,
    /// That of the tables which `sql` does not qualify.
    pub database: Option<String>,
    /// Fields that are left out of the body.
    #[serde(default)]
    pub exclude: Vec<String>,
    /// Fields that are split, each with a regular expression for its separator.
    #[serde(default)]
    pub arrays: BTreeMap<String, String>,
    /// Fields whose text is JSON.
    #[serde(default)]
    pub objects: Vec<String>,
    pub join: Option<JoinSettings>,
    /// The field that chooses the shard.
    pub routing: Option<String>,
}

/// A document's place in a relation of parents and children.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct JoinSettings {
    /// The index's field of the type `join`.
    pub field: String,
    pub name: String,
    /// For a child: the field with its parent's id, which also routes it unless `routing` is set.
    pub parent: Option<String>,
}

/// Why documents cannot be kept under their settings.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DocumentFault {
    /// The setting at fault, such as `sql` or `id`.
    pub key: &'static str,
    /// With the remedy.
    pub message: String,
}
