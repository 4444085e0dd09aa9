//! Masks: what they give, that nothing gets past them, and that DDL cannot shake them off.

use canal_format::{DebeziumEncoder, Decimals, EntryEncoder};
use canal_harness::{Canal, Database, Feed, Flavor, Session, source_toml};
use canal_server::ColumnFilter;
use futures::future::join_all;
use prost::Message;

use crate::support::{SECRET, Stage, events, masking};

/// HMAC-SHA-256 by its definition, computed by the server.
async fn hash(session: &mut Session, text: &str) -> String {
    let padded =
        |pad: u8| hex::encode(SECRET.bytes().chain([0; 64]).take(64).map(|it| it ^ pad).collect::<Vec<_>>());
    let inner = format!("UNHEX(SHA2(CONCAT(x'{}', x'{}'), 256))", padded(0x36), hex::encode(text));
    session.value(&format!("SELECT SHA2(CONCAT(x'{}', {inner}), 256)", padded(0x5c))).await
}

#[tokio::test]
async fn no_masked_value_reaches_a_client_or_any_format() {
    const RULES: &str = r"d\.t:ID=hash/name/phone=last4/born=null";
    join_all(Flavor::all().into_iter().map(async |flavor| {
        let mut stage = Stage::start(flavor).await;
        let rules = format!("[filter]\nmask = ['{RULES}']\nmask_secret = '{SECRET}'\nwhere = 'd\\.t:id > 5'");
        let canal = Canal::with_instance(&format!("{}{rules}", source_toml(stage.database.port()))).await;
        let mut client = canal.connect("example", 1001).await;
        client.subscribe("").await.unwrap();
        let queries = if flavor == Flavor::MariaDb { "annotate_row_events" } else { "rows_query_log_events" };
        let log = stage
            .play(&format!(
                "SET binlog_{queries} = ON; CREATE TABLE other (n INT);
                 CREATE TABLE t (id BIGINT PRIMARY KEY, name TEXT, phone VARCHAR(20), born DATE, n INT);
                 INSERT INTO t VALUES (7770777, 'private', 'private中文12', '1987-06-05', 0), (8, NULL, '1234', NULL, 0),
                     (3, 'private', NULL, NULL, 0);
                 UPDATE t SET name = 'private too', n = 1 WHERE name = 'private';
                 INSERT INTO other SELECT 1 FROM t WHERE name = 'private too' LIMIT 1;
                 SET binlog_format = STATEMENT; UPDATE t SET n = 1 WHERE name = 'private too'; SET binlog_format = ROW;
                 DELETE FROM t WHERE id = 7770777; INSERT INTO other VALUES (2)"
            ))
            .await;
        let (first, second) = (hash(&mut stage.session, "7770777").await, hash(&mut stage.session, "8").await);
        let row = format!("{first} **** ****中文12 NULL");
        let expected = [
            format!("INSERT {row} 0"),
            format!("INSERT {second} NULL **** NULL 0"),
            format!("UPDATE {row} 0 -> {row} 1"),
            "INSERT 1".to_owned(),
            format!("DELETE {row} 1"),
            "INSERT 2".to_owned(),
        ];
        let entries = client.take_until(|entries| events(entries).len() >= expected.len()).await;
        assert_eq!(events(&entries).iter().map(ToString::to_string).collect::<Vec<_>>(), expected, "{flavor}");
        let mut changes = entries.iter().filter_map(|entry| entry.row_change().unwrap());
        let id = &changes.find_map(|change| change.row_datas.first().cloned()).unwrap().after_columns[0];
        assert_eq!((&*id.mysql_type, id.sql_type, id.is_key), ("varchar(64)", 12, true));

        let mut sent: Vec<u8> = entries.iter().flat_map(Message::encode_to_vec).collect();
        for change in &log.changes(masking(RULES)).await.unwrap() {
            canal_format::write_flat(change, 0, 0, &mut sent).unwrap();
            let mut entry = EntryEncoder::default();
            entry.encode(change).unwrap();
            sent.extend(entry.finish());
            let mut debezium = DebeziumEncoder::new("", Decimals::Precise);
            for row in 0..debezium.load(change, 0, |_| {}).unwrap() {
                sent.extend(debezium.key(row));
                debezium.write_value(row, &mut sent);
            }
        }
        let sent = format!("{}{}{}", String::from_utf8_lossy(&sent), canal.log(), canal.api("instances/example").await);
        assert!(sent.contains("withheld, since columns are masked") && sent.contains(&format!(r#"{{"id":"{first}"}}"#)));
        for hidden in ["private", "7770777", "1987-", SECRET, Database::PASSWORD] {
            assert!(!sent.contains(hidden), "{flavor}: {hidden}");
        }
        // Without masks the server does send what they had to hold back.
        let open: Vec<u8> = log.entries(masking("")).await.iter().flat_map(Message::encode_to_vec).collect();
        assert!(String::from_utf8_lossy(&open).contains("INSERT INTO other SELECT 1 FROM t WHERE name = 'private"));
    }))
    .await;
}

#[tokio::test]
async fn a_mask_that_loses_its_column_stops_the_stream() {
    let mut stage = Stage::start(Flavor::any()).await;
    let mut play = async |sql: &str| {
        let start = "CREATE TABLE t (id INT PRIMARY KEY, mail TEXT); INSERT INTO t VALUES (1, 'a')";
        stage.play(&format!("{start}; {sql}")).await
    };
    let usual = || masking(r"d\.t:mail");

    let log = play("ALTER TABLE t DROP mail; INSERT INTO t VALUES (2)").await;
    log.assert_refused(usual(), "d.t has no column `mail`, which a mask names").await;
    assert_eq!(log.lines(masking(r"d\.t:mail?")).await, ["INSERT 1 ****", "INSERT 2"]);
    log.assert_refused(masking(r"d\.t:id=last2"), "would give different rows one key; use `hash`").await;
    let mut keyless = masking(r"d\.t:id=hash");
    keyless.rows.secret = "short".into();
    log.assert_refused(keyless, "needs a secret of 16 bytes or more").await;

    // The name is still there, on another column.
    let log =
        play("ALTER TABLE t CHANGE mail old TEXT, ADD MAIL TEXT; INSERT INTO t VALUES (2, 'b', 'c')").await;
    log.assert_refused(usual(), "`mail` of d.t becomes `old` of d.t, which no mask names").await;
    assert_eq!(log.lines(masking(r"d\.t:mail?/old?")).await, ["INSERT 1 ****", "INSERT 2 **** ****"]);
    let mut filter = usual();
    filter.exclude_columns = ColumnFilter::new("d.t:old");
    assert_eq!(log.lines(filter).await, ["INSERT 1 ****", "INSERT 2 ****"]);

    for rename in ["RENAME TABLE t TO between_, between_ TO u", "ALTER TABLE t RENAME u"] {
        let log = play(&format!("{rename}; INSERT INTO u VALUES (2, 'b')")).await;
        log.assert_refused(usual(), "`mail` of d.t becomes `mail` of d.u").await;
        assert_eq!(log.lines(masking(r"d\.(t|u):mail")).await, ["INSERT 1 ****", "INSERT 2 ****"]);
        let mut filter = usual();
        filter.tables = r"d\.t".parse().unwrap();
        assert_eq!(log.lines(filter).await, ["INSERT 1 ****"]);
    }
}
