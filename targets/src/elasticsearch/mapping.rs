//! The mapping of an index: what it says of each field, and what the sink adds to it.

use canal_schema::Kind;
use reqwest::{Method, StatusCode};
use serde_json::{Map, Value, json};

use super::client::Client;
use crate::field::{is_binary, is_date};
use crate::{Failure, Result};

/// What the `_meta` of an index says under `kept_by` if the sink has made it.
const KEEPER: &str = "canal";

pub(super) struct Mapping {
    mappings: Value,
    /// The sink has made the index.
    pub(super) is_ours: bool,
    pub(super) has_aliases: bool,
}

/// The field for a column. Types between which an ALTER copies no rows again have the same.
pub(super) fn field_for(kind: &Kind, is_unsigned: bool, has_unsigned_long: bool) -> Value {
    use Kind::*;
    let is_huge = matches!((kind, is_unsigned), (BigInt, true) | (Bit { bits: 64 }, _));
    let name = match kind {
        _ if is_huge && has_unsigned_long => "unsigned_long",
        _ if is_huge => "keyword",
        TinyInt | SmallInt | MediumInt | Int | BigInt | Bit { .. } | Year => "long",
        Decimal { .. } | Double => "double",
        Float | Vector { .. } => "float",
        Char { .. } | VarChar { .. } | Text { .. } => {
            return json!({"type": "text", "fields": {"keyword": {"type": "keyword", "ignore_above": 256}}});
        }
        Json => return unindexed_object(),
        _ if is_date(kind) => "date",
        _ if is_binary(kind) => "binary",
        _ => "keyword",
    };
    json!({"type": name})
}

/// It takes any JSON, whereas the members of an indexed object must have one type in all documents.
pub(super) fn unindexed_object() -> Value {
    json!({"type": "object", "enabled": false})
}

impl Mapping {
    /// Null for a field that is not mapped. A dot in `name` leads into an object.
    pub(super) fn field(&self, name: &str) -> &Value {
        name.split('.').fold(&self.mappings, |object, name| &object["properties"][name])
    }
}

impl Client {
    /// `None` if no index or alias has that name.
    pub(super) async fn mapping(&self, name: &str) -> Result<Option<Mapping>> {
        let answer = self.call(Method::GET, &[name], "", Value::Null).await?;
        if answer.status == StatusCode::NOT_FOUND && answer.error()["type"] == "index_not_found_exception" {
            return Ok(None);
        }
        // An alias is answered under the names of its indexes.
        let indexes: Map<String, Value> = answer.parsed()?;
        if indexes.len() > 1 {
            return Err(Failure::Refused(format!(
                "the alias {name} has {} indexes, and a document that changes would stay as it was in all but one; \
                 name an index, or an alias of one",
                indexes.len()
            )));
        }
        Ok(indexes.values().next().map(|index| Mapping {
            mappings: index["mappings"].clone(),
            is_ours: index["mappings"]["_meta"]["kept_by"] == KEEPER,
            has_aliases: index["aliases"].as_object().is_some_and(|it| !it.is_empty()),
        }))
    }

    /// Makes the index if it is missing. If the sink has made it, it gets those `fields` that it lacks; they come
    /// second, so that an index template has the first word.
    pub(super) async fn provide(&self, name: &str, fields: Vec<(&str, Value)>) -> Result<Mapping> {
        let mut mapping = self.mapping(name).await?;
        if mapping.is_none() {
            let body = json!({"mappings": {"_meta": {"kept_by": KEEPER}}});
            let answer = self.call(Method::PUT, &[name], "", body).await?;
            if answer.error()["type"] != "resource_already_exists_exception" {
                answer.parsed::<Value>()?;
                tracing::info!("created the index {name}");
            }
            mapping = self.mapping(name).await?;
        }
        let mapping = mapping.ok_or_else(|| gone(name))?;
        if mapping.is_ours { self.add_fields(name, mapping, fields).await } else { Ok(mapping) }
    }

    /// Adds those that `mapping` lacks.
    pub(super) async fn add_fields(
        &self,
        name: &str,
        mapping: Mapping,
        fields: Vec<(&str, Value)>,
    ) -> Result<Mapping> {
        let mut lacking = Map::new();
        for (field, definition) in fields {
            lacking.extend(mapping.field(field).is_null().then(|| (field.to_owned(), definition)));
        }
        if lacking.is_empty() {
            return Ok(mapping);
        }
        self.call(Method::PUT, &[name, "_mapping"], "", json!({"properties": lacking}))
            .await?
            .parsed::<Value>()?;
        self.mapping(name).await?.ok_or_else(|| gone(name))
    }

    pub(super) async fn delete_index(&self, name: &str) -> Result {
        self.call(Method::DELETE, &[name], "", Value::Null).await?.parsed::<Value>()?;
        tracing::info!("deleted the index {name}");
        Ok(())
    }
}

fn gone(name: &str) -> Failure {
    Failure::Transient(format!("the index {name} is gone as soon as it is made"))
}
