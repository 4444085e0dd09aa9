//! What each rule makes of an update, and the rules that do not fit their table.

use canal_harness::Flavor;
use canal_server::ColumnFilter;

use crate::support::{Stage, keeping, splitting, watching};

#[tokio::test]
async fn updates_are_dropped_or_recast_in_order() {
    let mut stage = Stage::start(Flavor::any()).await;
    let log = stage
        .play(
            "CREATE TABLE t (id INT PRIMARY KEY, a INT, b CHAR(1)); INSERT INTO t VALUES (1, 0, 'x'), (2, 1, 'x');
             UPDATE t SET b = 'y'; UPDATE t SET a = 1 - a; UPDATE t SET a = NULL WHERE id = 2;
             UPDATE t SET id = IF(id = 1, 3, id), b = 'z'; DELETE FROM t WHERE id = 3",
        )
        .await;
    let inserts = ["INSERT 1 0 x", "INSERT 2 1 x"];
    let of_b = ["UPDATE 1 0 x -> 1 0 y", "UPDATE 2 1 x -> 2 1 y"];
    let of_a = ["UPDATE 1 0 y -> 1 1 y", "UPDATE 2 1 y -> 2 0 y", "UPDATE 2 0 y -> 2 NULL y"];
    let (moved, last_b, delete) = ("UPDATE 1 1 y -> 3 1 z", "UPDATE 2 NULL y -> 2 NULL z", "DELETE 3 1 z");
    let all = [&inserts[..], &of_b, &of_a, &[moved, last_b, delete]].concat();

    let watched = [&inserts[..], &of_a, &[moved, delete]].concat();
    assert_eq!(log.lines(watching(r"d\.T:A/later?")).await, watched);
    for rules in [r"d\.t:a,d\..*:b", r"d\.other:a", r"d\.t:later?"] {
        assert_eq!(log.lines(watching(rules)).await, all, "{rules}");
    }
    let split = [&inserts[..], &of_b, &of_a, &["DELETE 1 1 y", "INSERT 3 1 z", last_b, delete]].concat();
    assert_eq!(log.lines(splitting()).await, split);

    let mut filter = keeping(r"d\.t:a = 1");
    assert_eq!(
        log.lines(filter.clone()).await,
        [inserts[1], of_b[1], "INSERT 1 1 y", "DELETE 2 1 y", moved, delete]
    );
    // The rules see columns that are filtered out, and no watch list holds back a row that comes or goes.
    (filter.rows.watches, filter.columns) = (r"d\.t:id".parse().unwrap(), ColumnFilter::new("d.t:id"));
    assert_eq!(
        log.lines(filter.clone()).await,
        ["INSERT 2", "INSERT 1", "DELETE 2", "UPDATE 1 -> 3", "DELETE 3"]
    );
    filter.skip_deletes = true;
    assert_eq!(log.lines(filter).await, ["INSERT 2", "INSERT 1", "UPDATE 1 -> 3"]);
    assert_eq!(log.lines(keeping(r"d\.t:a = 1, .*\..*:b = 'z'")).await, ["INSERT 3 1 z", delete]);

    let refusals = [
        (keeping(r"d\.t:c = 1"), "d.t has no column `c`, which a condition names"),
        (keeping(r"d\.t:a = '1'"), "in its condition, test it with a number without quotes"),
        (
            keeping(r"d\.t:b IN ('x', 1)"),
            "`b` of d.t is of type char(1); in its condition, test it with text",
        ),
        (watching(r"d\.t:a/c"), "d.t has no column `c`, which a watch list names"),
    ];
    for (filter, text) in refusals {
        log.assert_refused(filter, text).await;
    }

    let log = stage
        .play(
            "CREATE TABLE u (n INT NOT NULL UNIQUE); CREATE TABLE v (n INT UNIQUE); CREATE TABLE w (d DATE, j JSON);
             XA START 'x'; INSERT INTO u VALUES (1); UPDATE u SET n = 2; XA END 'x'; XA PREPARE 'x'; XA COMMIT 'x';
             INSERT INTO v VALUES (1); UPDATE v SET n = 2; INSERT INTO w VALUES (NULL, NULL)",
        )
        .await;
    let expected = ["INSERT 1", "DELETE 1", "INSERT 2", "INSERT 1", "UPDATE 1 -> 2", "INSERT NULL NULL"];
    assert_eq!(log.lines(splitting()).await, expected);
    log.assert_refused(keeping(r"d\.w:d > '2024-02-30'"), "test it with a date such as").await;
    log.assert_refused(keeping(r"d\.w:j = '1'"), "test it with only IS NULL").await;
}
