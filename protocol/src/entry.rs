//! The changes that a consumer receives. The protocol fixes these types, so they are built with plain
//! struct literals.

use prost::{DecodeError, Message};

include!(concat!(env!("OUT_DIR"), "/canal.entry.rs"));

impl Entry {
    /// Decodes the rows or the statement. `None` for any other type of entry.
    pub fn row_change(&self) -> Result<Option<RowChange>, DecodeError> {
        self.value_if(EntryType::Rowdata)
    }

    /// Decodes the start of a transaction. `None` for any other type of entry.
    pub fn transaction_begin(&self) -> Result<Option<TransactionBegin>, DecodeError> {
        self.value_if(EntryType::Transactionbegin)
    }

    /// Decodes the commit of a transaction. `None` for any other type of entry.
    pub fn transaction_end(&self) -> Result<Option<TransactionEnd>, DecodeError> {
        self.value_if(EntryType::Transactionend)
    }

    fn value_if<M: Message + Default>(&self, entry_type: EntryType) -> Result<Option<M>, DecodeError> {
        (self.entry_type() == entry_type).then(|| M::decode(&*self.store_value)).transpose()
    }
}

impl Header {
    /// The value of the prop named `key`, such as `rowsCount`.
    pub fn prop(&self, key: &str) -> Option<&str> {
        self.props.iter().find(|pair| pair.key == key).map(|pair| pair.value.as_str())
    }
}

impl Column {
    /// The value, or `None` for NULL.
    pub fn text(&self) -> Option<&str> {
        (!self.is_null()).then_some(&self.value)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    // The literals are entries that Java Canal 1.1.9 sent, some without their header.

    fn entry(hex: &str) -> Entry {
        Entry::decode(&*hex::decode(hex).unwrap()).unwrap()
    }

    #[test]
    fn reads_an_update() {
        let entry = entry(
            "0a45080112106d7973716c2d62696e2e303030303034188f1120012a055554462d3830f8d883f1aa343802420374786e\
             4a016250365802620e0a09726f7773436f756e7412013110021a6d08a5021002500062640a16080010041a0269642001\
             280030004201315203494e540a18080110041a04615f69642000280030004201315203494e541216080010041a026964\
             2001280030004201315203494e541218080110041a04615f69642000280130004201335203494e54",
        );
        let header = Header {
            version: Some(1),
            logfile_name: "mysql-bin.000004".into(),
            logfile_offset: 2191,
            server_id: 1,
            serveren_code: "UTF-8".into(),
            execute_time: 1_798_217_723_000,
            source_type: Some(Type::Mysql.into()),
            schema_name: "txn".into(),
            table_name: "b".into(),
            event_length: 54,
            event_type: Some(EventType::Update.into()),
            props: vec![Pair { key: "rowsCount".into(), value: "1".into() }],
            gtid: String::new(),
        };
        assert_eq!((header.prop("rowsCount"), header.prop("curtGtid")), (Some("1"), None));
        assert_eq!(entry.header, Some(header));

        let change = entry.row_change().unwrap().unwrap();
        assert_eq!(
            (change.table_id, change.event_type(), change.is_ddl),
            (293, EventType::Update, Some(false))
        );
        let RowData { before_columns: before, after_columns: after, .. } = &change.row_datas[0];
        assert_eq!((before[0].is_key, before[1].text()), (true, Some("1")));
        let changed = Column {
            index: 1,
            sql_type: 4,
            name: "a_id".into(),
            updated: true,
            is_null: Some(false),
            value: "3".into(),
            mysql_type: "INT".into(),
            ..Column::default()
        };
        assert_eq!(after[1], changed);
    }

    #[test]
    fn each_type_of_entry_gives_only_its_own_value() {
        let (begin, end) = (entry("10011a02200f"), entry("10031a051203353238"));
        assert_eq!(begin.transaction_begin().unwrap().unwrap().thread_id, 15);
        assert_eq!(end.transaction_end().unwrap().unwrap().transaction_id, "528");
        assert_eq!((begin.row_change(), begin.transaction_end()), (Ok(None), Ok(None)));

        let ddl = entry("10021a1e100750015a134352454154452044415441424153452074786e720374786e");
        let ddl = ddl.row_change().unwrap().unwrap();
        assert_eq!((ddl.is_ddl(), &*ddl.sql, &*ddl.ddl_schema_name), (true, "CREATE DATABASE txn", "txn"));
    }
}
