//! The content of `meta.dat`, spread over the nodes in which Canal keeps the same.
//!
//! `<client id>/cursor` and `<client id>/filter` are Canal's, with our keys beside its own. `origin` is ours.

use serde_json::{Map, Value, json};

use super::nodes::Nodes;
use crate::Result;

const ORIGIN: &str = "origin";
/// It is there only until the first cursors are.
pub(super) const FIRST_SAVE: &str = "first-save";
/// Canal cannot read a cursor that does not begin with this.
const TYPE: &str = "com.alibaba.otter.canal.protocol.position.LogPosition";
const VERSION: &str = "formatVersion";
const MORE: &str = "moreCursors";
const OTHER_HISTORY: &str = "otherHistory";
const COPY_RULES: &str = "copyRules";

pub(super) async fn load(nodes: &mut Nodes) -> Result<()> {
    for child in nodes.connection.children(&nodes.root).await? {
        if child.parse::<i16>().is_ok_and(|id| id.to_string() == child) {
            nodes.load(&format!("{child}/cursor")).await?;
            nodes.load(&format!("{child}/filter")).await?;
        }
    }
    nodes.load(FIRST_SAVE).await?;
    nodes.load(ORIGIN).await
}

/// A Java client makes its id's node before it subscribes, so only one with a cursor counts.
fn clients(nodes: &Nodes) -> Vec<String> {
    nodes.names().iter().filter_map(|name| name.strip_suffix("/cursor")).map(str::to_owned).collect()
}

pub(super) fn read(nodes: &Nodes, destination: &str) -> Result<Vec<u8>> {
    let mut version = 0;
    let mut object = |name: &str| -> Result<Map<String, Value>> {
        let data = nodes.get(name).filter(|data| !data.trim_ascii().is_empty()).unwrap_or(b"{}");
        let remedy = "mend it, or delete it and choose a start with `canal position set`";
        let object: Map<_, _> =
            serde_json::from_slice(data).map_err(|error| nodes.damaged(name, error, remedy))?;
        version = version.max(object.get(VERSION).and_then(Value::as_u64).unwrap_or(0));
        Ok(object)
    };
    let mut datas = Vec::new();
    for id in clients(nodes) {
        let mut cursor = object(&format!("{id}/cursor"))?;
        let filter = String::from_utf8_lossy(nodes.get(&format!("{id}/filter")).unwrap_or_default());
        let (other_history, copy_rules) = (cursor.remove(OTHER_HISTORY), cursor.remove(COPY_RULES));
        let (more, is_set) = (
            cursor.remove(MORE).unwrap_or(json!([])),
            cursor.keys().any(|key| !["@type", VERSION].contains(&&**key)),
        );
        let identity = json!({ "clientId": id, "destination": destination, "filter": filter });
        let cursor = is_set.then_some(cursor);
        datas.push(
            json!({
            "clientIdentity": identity, "cursor": cursor, MORE: more, OTHER_HISTORY: other_history, COPY_RULES: copy_rules
        })
        );
    }
    let origin = object(ORIGIN)?.remove(ORIGIN).unwrap_or(json!([]));
    Ok(json!({ "clientDatas": datas, "destination": destination, VERSION: version, ORIGIN: origin })
        .to_string()
        .into_bytes())
}

/// What is new comes first and what is gone last, so that a failure in between loses no place.
pub(super) async fn write(nodes: &mut Nodes, meta_dat: &[u8]) -> Result<()> {
    let file: Value = serde_json::from_slice(meta_dat).expect("it was just encoded");
    let mut gone = clients(nodes);
    for data in file["clientDatas"].as_array().into_iter().flatten() {
        let (id, filter) =
            (data["clientIdentity"]["clientId"].to_string(), &data["clientIdentity"]["filter"]);
        gone.retain(|other| *other != id);
        match filter.as_str().filter(|filter| !filter.trim().is_empty()) {
            Some(filter) => nodes.put(&format!("{id}/filter"), filter.into()).await?,
            None => nodes.remove(&format!("{id}/filter")).await?,
        }
        if data["cursor"].is_null() && data[MORE].is_null() {
            continue;
        }
        let mut cursor = Map::from_iter([("@type".to_owned(), TYPE.into())]);
        cursor.extend(data["cursor"].as_object().cloned().unwrap_or_default());
        cursor.extend(
            [MORE, OTHER_HISTORY, COPY_RULES]
                .into_iter()
                .map(|key| (key, &data[key]))
                .chain([(VERSION, &file[VERSION])])
                .filter(|(_, it)| !it.is_null())
                .map(|(key, it)| (key.to_owned(), it.clone())),
        );
        nodes.put(&format!("{id}/cursor"), Value::Object(cursor).to_string().into_bytes()).await?;
    }
    match &file[ORIGIN] {
        Value::Null => nodes.remove(ORIGIN).await?,
        origin => {
            nodes
                .put(ORIGIN, json!({ VERSION: file[VERSION], ORIGIN: origin }).to_string().into_bytes())
                .await?
        }
    }
    for id in gone {
        nodes.remove(&format!("{id}/cursor")).await?;
        nodes.remove(&format!("{id}/filter")).await?;
        // It stays while a client's own `running` node is in it.
        let _ = nodes.connection.delete(&nodes.path(&id), None).await;
    }
    nodes.remove(FIRST_SAVE).await
}
