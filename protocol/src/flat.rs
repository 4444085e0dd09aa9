use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

/// A row of a [`FlatMessage`]: column names to values, in table order. `None` is NULL.
pub type FlatRow = IndexMap<String, Option<String>>;

/// One entry in Canal's flat JSON form. Keys that an older Canal leaves out read as empty.
///
/// ```
/// # use canal_protocol::FlatMessage;
/// let json = r#"{"data":[{"id":"8","name":null}],"database":"shop","table":"orders","type":"INSERT"}"#;
/// let message: FlatMessage = serde_json::from_str(json)?;
/// assert_eq!(message.data.unwrap()[0]["id"].as_deref(), Some("8"));
/// # Ok::<(), serde_json::Error>(())
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct FlatMessage {
    /// The rows after the change, or before a delete. `None` for a statement.
    pub data: Option<Vec<FlatRow>>,
    /// The database, or empty.
    #[serde(default)]
    pub database: String,
    /// When the change was made, in milliseconds since 1970.
    #[serde(default)]
    pub es: i64,
    /// When following by GTID: all transactions so far, this one included.
    #[serde(default)]
    pub gtid: String,
    /// The batch's id, which many messages share.
    #[serde(default)]
    pub id: i64,
    /// Whether this is a DDL statement.
    #[serde(default)]
    pub is_ddl: bool,
    /// Each column's type, such as `int unsigned`.
    pub mysql_type: Option<IndexMap<String, String>>,
    /// For an update: the former values of changed columns, one row for each in `data`.
    pub old: Option<Vec<FlatRow>>,
    /// The primary key's columns, in table order.
    pub pk_names: Option<Vec<String>>,
    /// `true` for rows that a snapshot has read, and `begin` or `end` for the marks around a table's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub snapshot: Option<String>,
    /// The statement. Empty for rows.
    #[serde(default)]
    pub sql: String,
    /// Each column's constant of `java.sql.Types`.
    pub sql_type: Option<IndexMap<String, i32>>,
    /// The table, or empty.
    #[serde(default)]
    pub table: String,
    /// When the message was built, in milliseconds since 1970.
    #[serde(default)]
    pub ts: i64,
    /// The name of an [`EventType`](crate::entry::EventType), such as `INSERT` or `ALTER`.
    pub r#type: String,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn java_canals_messages_come_back_byte_for_byte() {
        for json in [
            r#"{"data":[{"id":"1","v":"one","n":null,"body":"b\u001f\n😀"}],"database":"txn","es":1798217723000,"gtid":"","id":1,"isDdl":false,"mysqlType":{"id":"INT","v":"VARCHAR(20)","n":"INT","body":"TEXT"},"old":[{"n":"1"}],"pkNames":["id"],"sql":"","sqlType":{"id":4,"v":12,"n":4,"body":2005},"table":"a","ts":1798217730575,"type":"UPDATE"}"#,
            r#"{"data":null,"database":"types","es":1798217708000,"gtid":"","id":1,"isDdl":true,"mysqlType":null,"old":null,"pkNames":null,"sql":"CREATE DATABASE types","sqlType":null,"table":"","ts":1798217730237,"type":"QUERY"}"#,
        ] {
            let message: FlatMessage = serde_json::from_str(json).unwrap();
            assert_eq!(serde_json::to_string(&message).unwrap(), json);
        }
    }

    #[test]
    fn other_json_is_refused() {
        assert!(serde_json::from_str::<FlatMessage>(r#"{"op":"c"}"#).is_err());
    }
}
