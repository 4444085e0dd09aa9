//! Some servers leave a table's last, internal columns out of their table maps.

use std::sync::Arc;

use canal_binlog::{Layout, Rows, TableMap, TextOptions};
use canal_format::{EntryEncoder, write_flat};
use canal_model::{Body, Change, Origin, TablePlan};
use canal_protocol::entry::Entry;
use canal_protocol::packet::Messages;
use canal_schema::{Column, Dialect, Kind, Table, TableName};
use prost::Message;

#[test]
fn rows_are_encoded_without_them() {
    let dialect = Dialect { mariadb: true, version: 100_600, fold_names: false };
    let id = Column::new("id", Kind::Int, false, None, dialect);
    let hash = Column { internal: true, ..Column::new("DB_ROW_HASH_1", Kind::BigInt, true, None, dialect) };
    let table = Arc::new(Table { columns: vec![id, hash], ..Table::default() });
    // Table 1 is `d.t`, and has one INT that may be NULL.
    let map = TableMap::parse(b"\x01\0\0\0\0\0\0\0\x01d\0\x01t\0\x01\x03\0\x01", true).unwrap();
    let options =
        TextOptions { time_zone: jiff::tz::TimeZone::UTC, enum_labels: false, bare_json_doubles: false };
    let layout = Layout::new(&map, &table, &options, |_| true).unwrap();
    let rows = Rows::of_images(&layout, [&[0, 7, 0, 0, 0][..]].into_iter());
    let plan = Arc::new(TablePlan::new(TableName::new("d", "t"), table, layout, map));
    let origin =
        Origin { file: "bin.1".into(), offset: 4, length: 9, server_id: 1, timestamp: 1, snapshot: None };
    let change = Change { origin, gtids: None, body: Body::Rows(plan, rows) };

    let mut flat = Vec::new();
    write_flat(&change, 1, 2, &mut flat).unwrap();
    assert!(flat.starts_with(br#"{"data":[{"id":"7"}],"#), "{}", String::from_utf8_lossy(&flat));

    let mut encoder = EntryEncoder::default();
    encoder.encode(&change).unwrap();
    let entry = Entry::decode(&*Messages::decode(&*encoder.finish()).unwrap().messages[0]).unwrap();
    let columns = &entry.row_change().unwrap().unwrap().row_datas[0].after_columns;
    assert_eq!(Vec::from_iter(columns.iter().map(|it| (&*it.name, &*it.value))), [("id", "7")]);
}
