//! `meta.dat`: Canal's cursor file, with our keys beside its own. Canal ignores keys it does not know.

use std::collections::BTreeMap;
use std::sync::Arc;

use canal_model::{
    Address, Checkpoint, Context, Fingerprint, ForeignCursor, Prepared, Schema, ServerIdentity,
    SnapshotProgress, StatementsSeen, VersionId,
};
use canal_protocol::Position;
use serde::{Deserialize, Deserializer, Serialize};

use crate::cursor::in_canals_terms;
use crate::{Cursor, State, Subscription};

const VERSION: u32 = 1;

/// All that can be read of a later format.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Stamp {
    #[serde(default)]
    format_version: u32,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct File {
    #[serde(default)]
    client_datas: Vec<ClientData>,
    destination: String,
    /// 0 when Canal wrote the file.
    #[serde(default)]
    format_version: u32,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    origin: Vec<Option<LogPosition>>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct ClientData {
    client_identity: ClientIdentity,
    #[serde(skip_serializing_if = "Option::is_none")]
    cursor: Option<LogPosition>,
    /// A group's sources after the first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    more_cursors: Vec<Option<LogPosition>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    other_history: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    copy_rules: Option<crate::CopyRules>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct ClientIdentity {
    #[serde(deserialize_with = "lenient")]
    client_id: i16,
    destination: String,
    filter: Option<String>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct LogPosition {
    #[serde(skip_serializing_if = "Option::is_none")]
    identity: Option<Identity>,
    #[serde(rename = "postion")]
    entry: EntryPosition,
    #[serde(skip_serializing_if = "Option::is_none")]
    checkpoint: Option<Record>,
    #[serde(default, rename = "owesSnapshot", skip_serializing_if = "std::ops::Not::not")]
    owes_snapshot: bool,
    /// In place of `owes_snapshot`, for one that is under way.
    #[serde(skip_serializing_if = "Option::is_none")]
    snapshot: Option<Arc<SnapshotProgress>>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Identity {
    #[serde(default, deserialize_with = "lenient")]
    slave_id: i64,
    source_address: SourceAddress,
}

#[derive(Serialize, Deserialize)]
struct SourceAddress {
    address: String,
    #[serde(deserialize_with = "lenient")]
    port: u16,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct EntryPosition {
    gtid: Option<String>,
    included: bool,
    journal_name: Option<String>,
    #[serde(deserialize_with = "lenient")]
    position: i64,
    #[serde(deserialize_with = "lenient")]
    server_id: i64,
    #[serde(deserialize_with = "lenient")]
    timestamp: i64,
}

/// A whole checkpoint. It stands only while Canal's keys beside it still say the same.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Record {
    server: ServerIdentity,
    next: Position,
    file_created: u32,
    last_event_length: u32,
    timestamp: u32,
    origin_server_id: u32,
    #[serde(default, skip_serializing_if = "is_zero")]
    xid: u32,
    #[serde(default, skip_serializing_if = "is_zero")]
    replicated_time: u32,
    #[serde(skip_serializing_if = "Option::is_none")]
    gtids: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    last_transaction: Option<Fingerprint>,
    #[serde(skip_serializing_if = "Option::is_none")]
    statements: Option<StatementsSeen>,
    schema: VersionId,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    prepared: BTreeMap<String, Prepared>,
    #[serde(skip_serializing_if = "Option::is_none")]
    snapshot: Option<Arc<SnapshotProgress>>,
}

fn is_zero(number: &u32) -> bool {
    *number == 0
}

/// A number as operators type it: bare, in quotes, or left empty.
fn lenient<'de, D: Deserializer<'de>, T: std::str::FromStr + Default>(
    deserializer: D,
) -> Result<T, D::Error> {
    let text = match serde_json::Value::deserialize(deserializer)? {
        serde_json::Value::Null => String::new(),
        serde_json::Value::String(text) => text.trim().to_owned(),
        other => other.to_string(),
    };
    if text.is_empty() {
        return Ok(T::default());
    }
    text.parse()
        .map_err(|_| serde::de::Error::custom(format_args!("`{text}` is not a whole number in range")))
}

pub(crate) fn encode(destination: &str, state: &State) -> Vec<u8> {
    let client = |(id, subscription): (&i16, &Subscription)| {
        let mut cursors = subscription.cursors.iter().map(encode_cursor);
        let filter = Some(subscription.filter.clone());
        ClientData {
            client_identity: ClientIdentity { client_id: *id, destination: destination.to_owned(), filter },
            cursor: cursors.next().flatten(),
            more_cursors: cursors.collect(),
            other_history: subscription.other_history.clone(),
            copy_rules: subscription.copy_rules.clone(),
        }
    };
    let file = File {
        client_datas: state.subscriptions.iter().map(client).collect(),
        destination: destination.to_owned(),
        format_version: VERSION,
        origin: state.origin.iter().map(encode_cursor).collect(),
    };
    serde_json::to_vec(&file).expect("cursors are plain data")
}

pub(crate) fn encode_cursor(cursor: &Cursor) -> Option<LogPosition> {
    let foreign = cursor.foreign()?;
    let source_address =
        foreign.address.map(|address| SourceAddress { address: address.host, port: address.port });
    let record = |checkpoint: &Checkpoint| Record {
        server: checkpoint.context.server.clone(),
        next: checkpoint.position(),
        file_created: checkpoint.context.file_created,
        last_event_length: checkpoint.last_event_len,
        timestamp: checkpoint.timestamp,
        origin_server_id: checkpoint.origin_server_id,
        xid: checkpoint.xid,
        replicated_time: checkpoint.replicated_time,
        gtids: checkpoint.gtids.as_ref().map(|stamp| stamp.executed().to_owned()),
        last_transaction: checkpoint.fingerprint(),
        statements: checkpoint.context.statements,
        schema: checkpoint.context.schema.id.clone(),
        prepared: checkpoint.context.prepared.clone().into_iter().collect(),
        snapshot: checkpoint.snapshot.clone(),
    };
    let snapshot = if let Cursor::Foreign { snapshot, .. } = cursor { snapshot.clone() } else { None };
    let owes_snapshot = snapshot == Some(SnapshotProgress::initial());
    Some(LogPosition {
        identity: source_address.map(|source_address| Identity { slave_id: -1, source_address }),
        entry: EntryPosition {
            gtid: Some(foreign.gtids),
            included: false,
            journal_name: Some(foreign.position.as_ref().map_or("", |position| &position.file).to_owned()),
            position: foreign.position.map_or(0, |position| position.offset.cast_signed()),
            server_id: foreign.server_id.unwrap_or(0).into(),
            timestamp: foreign.timestamp.cast_signed(),
        },
        checkpoint: cursor.anchor().map(record),
        owes_snapshot,
        snapshot: snapshot.filter(|_| !owes_snapshot),
    })
}

/// The destination that a file was written for.
pub(crate) fn destination_of(bytes: &[u8]) -> Option<String> {
    let text = str::from_utf8(bytes).ok()?.trim_start_matches('\u{feff}');
    serde_json::from_str::<File>(text).ok().map(|file| file.destination)
}

pub(crate) fn check_version(text: &str, latest: u32) -> Result<(), String> {
    let Stamp { format_version } = serde_json::from_str(text).map_err(|error| error.to_string())?;
    if format_version > latest {
        return Err(format!("a later release wrote it, in format {format_version}"));
    }
    Ok(())
}

pub(crate) fn decode(
    destination: &str,
    text: &str,
    mut schema: impl FnMut(&VersionId) -> Option<Arc<Schema>>,
) -> Result<State, String> {
    let text = text.trim_start_matches('\u{feff}');
    check_version(text, VERSION)?;
    let file: File = serde_json::from_str(text).map_err(|error| error.to_string())?;
    let mut cursor = |stored: Option<LogPosition>| {
        stored.map_or(Cursor::Unset, |stored| decode_cursor(stored, &mut schema))
    };
    let mut state = State { origin: file.origin.into_iter().map(&mut cursor).collect(), ..State::default() };
    for client in file.client_datas {
        let ClientIdentity { client_id, destination: owner, filter } = client.client_identity;
        if owner != destination {
            tracing::warn!("meta.dat has a cursor of the destination `{owner}`, which is ignored");
            continue;
        }
        let cursors = [client.cursor].into_iter().chain(client.more_cursors).map(&mut cursor).collect();
        let (filter, other_history, copy_rules) =
            (filter.unwrap_or_default(), client.other_history, client.copy_rules);
        state.subscriptions.insert(client_id, Subscription { filter, cursors, other_history, copy_rules });
    }
    Ok(state)
}

pub(crate) fn decode_cursor(
    stored: LogPosition,
    schema: &mut impl FnMut(&VersionId) -> Option<Arc<Schema>>,
) -> Cursor {
    let LogPosition { identity, entry, checkpoint, owes_snapshot, snapshot } = stored;
    let file = entry.journal_name.as_deref().map(str::trim).filter(|name| !name.is_empty());
    let cursor = ForeignCursor {
        address: identity
            .map(|identity| Address::new(identity.source_address.address, identity.source_address.port)),
        position: file.map(|file| Position::new(file, entry.position.max(0).cast_unsigned())),
        timestamp: entry.timestamp.max(0).cast_unsigned(),
        server_id: entry.server_id.try_into().ok(),
        gtids: entry.gtid.unwrap_or_default(),
    };
    let of_record = checkpoint.as_ref().and_then(|record| record.snapshot.clone());
    let before = checkpoint.and_then(|record| record.into_checkpoint(schema));
    match before {
        // Earlier releases named the last event whatever it was.
        Some(exact)
            if [true, false].into_iter().any(|names_last| in_canals_terms(&exact, names_last) == cursor) =>
        {
            Cursor::Exact(exact)
        }
        before => {
            let snapshot = snapshot.or(owes_snapshot.then(SnapshotProgress::initial));
            Cursor::Foreign { cursor, snapshot: snapshot.or(of_record.filter(|_| before.is_none())), before }
        }
    }
}

impl Record {
    fn into_checkpoint(
        self,
        schema: &mut impl FnMut(&VersionId) -> Option<Arc<Schema>>,
    ) -> Option<Checkpoint> {
        if u64::from(self.last_event_length) > self.next.offset {
            return None;
        }
        let Some(schema) = schema(&self.schema) else {
            tracing::warn!(
                "the schema history lacks version {}, so definitions are read from the server again",
                self.schema
            );
            return None;
        };
        let context = Context {
            prepared: self.prepared.into_iter().collect(),
            statements: self.statements,
            ..Context::new(self.server, self.next.file, self.file_created, schema)
        };
        let mut checkpoint = Checkpoint {
            last_event_len: self.last_event_length,
            timestamp: self.timestamp,
            origin_server_id: self.origin_server_id,
            xid: self.xid,
            replicated_time: self.replicated_time,
            snapshot: self.snapshot,
            ..Checkpoint::new(context, self.next.offset)
        };
        if let Some(gtids) = self.gtids {
            checkpoint.set_gtids(gtids, self.last_transaction);
        }
        Some(checkpoint)
    }
}
