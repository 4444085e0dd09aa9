//! A link that breaks within a large transaction repeats and loses none of the rows that rules have made.

use canal_harness::{Feed, Flavor, Proxy, embed, instance_settings};

use crate::support::{Stage, events, keeping, rebuild};

#[tokio::test]
async fn recast_rows_are_resumed_exactly() {
    let mut stage = Stage::start(Flavor::any()).await;
    let mut filter = keeping(r"d\.t:n < 2");
    filter.rows.split_key_changes = true;
    let proxy = Proxy::start(stage.database.port()).await;
    let mut settings = instance_settings(proxy.port());
    settings.filter = filter.clone();
    let (_server, mut consumer) = embed(settings).await;
    proxy.freeze();

    let rows: Vec<_> = (1..=2400).map(|id| format!("({id}, {}, REPEAT('x', 900))", id % 3)).collect();
    let log = stage
        .play(&format!(
            "CREATE TABLE t (id INT PRIMARY KEY, n INT, pad TEXT); BEGIN; INSERT INTO t VALUES {};
             UPDATE t SET n = (n + 1) % 3, id = IF(id % 2, id, id + 10000); COMMIT",
            rows.join(",")
        ))
        .await;
    let expected = events(&log.entries(filter).await);

    // The transaction has 6.5 MB, and each connection gets further into it than the last.
    let cutting = async {
        for bytes in [2_000_000, 3_500_000, 5_500_000] {
            proxy.cut_after(bytes);
            proxy.thaw();
            proxy.until_cut().await;
        }
    };
    let (mut got, mut seen) = (Vec::new(), 0);
    let reading = consumer.take_until(|entries| {
        got.extend(events(&entries[std::mem::replace(&mut seen, entries.len())..]));
        got.len() >= expected.len()
    });
    tokio::join!(reading, cutting);
    assert!(got == expected, "{} rows in place of {}", got.len(), expected.len());
    let rebuilt: Vec<_> = rebuild(&got).into_values().collect();
    assert!(rebuilt == stage.session.rows("SELECT * FROM t WHERE n < 2 ORDER BY id").await);
}
