//! What only Elasticsearch and OpenSearch have: mappings, aliases, and documents from a SELECT.

mod documents;
mod mock;
mod random;
mod tables;

use std::collections::BTreeMap;

use canal_harness::{OpenSearch, Session};
use serde_json::Value;

/// The shared server, with no index whose name begins with `prefix`.
async fn server(prefix: &str) -> &'static OpenSearch {
    let search = OpenSearch::shared().await;
    search.delete(&format!("{prefix}*")).await;
    search
}

/// The bodies by their ids, each with `/` and its routing if it has one.
async fn documents(search: &OpenSearch, index: &str) -> Value {
    let entry = |mut hit: Value| {
        let id =
            Vec::from_iter([&hit["_id"], &hit["_routing"]].into_iter().filter_map(Value::as_str)).join("/");
        (id, hit["_source"].take())
    };
    Value::Object(search.hits(index).await.unwrap_or_default().into_iter().map(entry).collect())
}

/// A section of the sink `copy` whose id is the item `id`. `more` are other keys.
fn document(index: &str, sql: &str, more: &str) -> String {
    format!(
        "[[sinks.copy.documents]]\nindex = '{index}'\nid = 'id'\ndatabase = 'd'\nsql = '''\n{sql} '''\n{more}\n"
    )
}

/// The index must have a document for each row of `selects`, whose first item is the id, and no others.
pub(crate) async fn assert_holds(
    search: &OpenSearch,
    index: &str,
    source: &mut Session,
    selects: &[&str],
    after: &str,
) {
    let (mut expected, mut found) = (BTreeMap::new(), BTreeMap::new());
    for select in selects {
        expected.extend(source.rows(select).await.into_iter().map(|row| (row[0].clone().unwrap(), row)));
    }
    for hit in search.hits(index).await.unwrap() {
        let members = hit["_source"].as_object().unwrap().iter().filter(|(name, _)| *name != "canal_key");
        let text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
        let row = Vec::from_iter(members.map(|(_, value)| (!value.is_null()).then(|| text(value))));
        let twin = found.insert(hit["_id"].as_str().unwrap().to_owned(), row);
        assert!(twin.is_none(), "{index} has {hit} twice, after {after}");
    }
    assert_eq!(found, expected, "{index}, after {after}");
}
