//! A store follows values, changes and statements, under routes and rules, and obeys an operator.

use canal_harness::{Flavor, StoreKind};

use super::scene::Scene;
use crate::random::RandomTable;

on_every_store!(
    every_type_keeps_its_values,
    changes_and_statements_are_followed,
    routes_rename_and_merge,
    rules_hold_and_orders_are_obeyed,
);

/// Half of the rows come by the snapshot. MariaDB and MySQL 9 have types of their own.
async fn every_type_keeps_its_values(kind: StoreKind) {
    for flavor in Flavor::among(&[Flavor::MySql84, Flavor::MySql9, Flavor::MariaDb]) {
        let mut scene = Scene::between(flavor, kind, "all_types", "DO 0").await;
        let mut tables = Vec::new();
        for seed in crate::random::seeds(flavor, 1) {
            let mut table = RandomTable::create(&mut scene.source, flavor, seed, "PRIMARY KEY").await;
            scene.source.run(&table.insert(0..12)).await;
            tables.push(table);
        }
        scene.start(kind.stand_ins()).await;
        scene.assert_equal().await;
        for table in &mut tables {
            scene.apply(&table.insert(12..24)).await;
            scene.apply(&table.changes()).await;
        }
        scene.canal.assert_verified().await;
    }
}

async fn changes_and_statements_are_followed(kind: StoreKind) {
    let setup = "CREATE TABLE t (id INT PRIMARY KEY, n INT, name VARCHAR(9)); INSERT INTO t VALUES (1, 1, 'a'), (2, 2, NULL);
        CREATE TABLE pairs (a VARCHAR(9), b VARCHAR(9), n INT, PRIMARY KEY (a, b)) COLLATE utf8mb4_bin;
        INSERT INTO pairs VALUES ('x:y', 'z', 1), ('x', 'y:z', 2), ('x_y', 'z', 3), ('x', 'y_z', 4), ('', '', 5), ('X', 'y:z', 6)";
    let script = r#"
        INSERT INTO t VALUES (3, 3, '汉'), (4, 4, ''); UPDATE t SET name = NULL WHERE id = 1; DELETE FROM t WHERE id = 2
        UPDATE t SET id = id + 1 ORDER BY id DESC; UPDATE pairs SET a = '*/ "\\%' WHERE n = 1; DELETE FROM pairs WHERE n = 4
        BEGIN; UPDATE t SET id = 0 WHERE id = 4; UPDATE t SET id = 4 WHERE id = 5; UPDATE t SET id = 5 WHERE id = 0; COMMIT
        BEGIN; INSERT INTO t VALUES (9, 9, 'b'); DELETE FROM t WHERE id IN (2, 9); INSERT INTO t VALUES (2, 0, 'c'); COMMIT
        ALTER TABLE t ADD empty_at_first INT; ALTER TABLE t ADD c INT DEFAULT 7 FIRST; INSERT INTO t VALUES (8, 6, 6, 'd', 1)
        ALTER TABLE t DROP empty_at_first, CHANGE name title VARCHAR(20); UPDATE t SET title = 'much longer now' WHERE id = 2
        ALTER TABLE t MODIFY n BIGINT; UPDATE t SET n = 1 << 40 WHERE id = 4
        ALTER TABLE t DROP PRIMARY KEY, ADD PRIMARY KEY (c, id); DELETE FROM t WHERE id = 5
        RENAME TABLE t TO u; INSERT INTO u (id) VALUES (7)
        TRUNCATE u; INSERT INTO u (id) VALUES (1)
        DROP TABLE pairs, u; CREATE TABLE u (id VARCHAR(9) PRIMARY KEY, n DATE); INSERT INTO u VALUES ('a', '2024-02-29')"#;
    let mut scene = Scene::new(kind, "all_changes", setup).await;
    scene.start("").await;
    scene.assert_equal().await;
    // The first rewrites no row, and the second every key.
    scene
        .apply("CREATE TABLE prices (id DECIMAL(4,1) PRIMARY KEY, n INT); INSERT INTO prices VALUES (1.5, 1)")
        .await;
    scene.apply("ALTER TABLE pairs ADD empty_at_first INT; ALTER TABLE prices MODIFY id DECIMAL(5,2)").await;
    scene.canal.assert_verified().await;
    for sql in script.trim().lines() {
        scene.apply(sql.trim()).await;
    }
    scene.source.run("DROP DATABASE all_changes; CREATE DATABASE all_changes; USE all_changes").await;
    scene.assert_equal().await;
    fewer_statements_are_followed(&mut scene).await;
}

/// Under `no-drops`, and then under `stop`.
async fn fewer_statements_are_followed(scene: &mut Scene) {
    let create =
        |name| format!("CREATE TABLE {name} (id INT PRIMARY KEY, n INT); INSERT INTO {name} VALUES (1, 2)");
    let first_row = "SELECT 1 id, 2 n";
    scene.reload("ddl = 'no-drops'").await;
    scene.source.run(&[create("spared"), create("t")].join("; ")).await;
    scene
        .source
        .run("DROP TABLE spared; TRUNCATE t; INSERT INTO t VALUES (3, 4); ALTER TABLE t ADD m INT DEFAULT 5")
        .await;
    scene.assert_holds("all_changes.spared", first_row).await;
    scene.assert_holds_now("all_changes.t", "SELECT * FROM t").await;
    // Only ClickHouse fills the new column by itself.
    if scene.store.kind() != StoreKind::ClickHouse {
        let said = scene.canal.order("snapshot example").await;
        assert!(said.contains("of the tables that DDL has changed"), "{said}");
    }

    scene.reload("ddl = 'stop'").await;
    scene.source.run("TRUNCATE t").await;
    let statements = [
        ("altered", "ALTER TABLE altered DROP n"),
        ("moved", "RENAME TABLE moved TO u"),
        ("gone", "DROP TABLE gone"),
    ];
    for (id, (name, sql)) in statements.into_iter().enumerate() {
        scene.source.run(&format!("{}; {sql}; INSERT INTO t (id) VALUES ({id})", create(name))).await;
        let table = format!("all_changes.{name}");
        scene.canal.until_stopped(&[&table, "ddl = \"stop\""]).await;
        scene.assert_holds_now(&table, first_row).await;
        scene.assert_holds_now("all_changes.t", &format!("SELECT * FROM t WHERE id < {id}")).await;
        scene.canal.order("sink skip example --sink copy").await;
        scene.canal.until_resumed().await;
    }
    scene.assert_holds("all_changes.t", "SELECT * FROM t").await;
    scene.assert_holds_now("all_changes.gone", first_row).await;
}

async fn routes_rename_and_merge(kind: StoreKind) {
    let setup = "CREATE TABLE t (id INT PRIMARY KEY, old INT, secret TEXT); INSERT INTO t VALUES (1, 2, 'x'), (2, 3, 'y');
        CREATE TABLE a_1 (id INT PRIMARY KEY, n INT); CREATE TABLE a_10 LIKE a_1; CREATE TABLE b_1 LIKE a_1; CREATE TABLE b_2 LIKE a_1;
        INSERT INTO a_1 VALUES (1, 1), (2, 2); INSERT INTO a_10 VALUES (1, 3), (2, 4);
        INSERT INTO b_1 VALUES (1, 1), (3, 3); INSERT INTO b_2 VALUES (2, 2)";
    let routes = r"routes = [
        { from = 'all_routes\.t', to = 'all_routes.renamed', columns = { id = 'number', old = 'new' }, exclude_columns = ['secret'] },
        { from = 'all_routes\.a_\d+', to = 'all_routes.a', source_column = 'shard' },
        { from = 'all_routes\.b_\d+', to = 'all_routes.b' }]";
    let mut scene = Scene::new(kind, "all_routes", setup).await;
    scene.start(routes).await;
    let changes = "UPDATE t SET id = 3, secret = 'z' WHERE id = 1;
        BEGIN; DELETE FROM b_1 WHERE id = 3; INSERT INTO b_2 VALUES (3, 4); DELETE FROM b_2 WHERE id = 2;
        INSERT INTO b_1 VALUES (2, 5); INSERT INTO b_1 VALUES (7, 1); DELETE FROM b_1 WHERE id = 7; INSERT INTO b_2 VALUES (7, 2);
        DELETE FROM b_2 WHERE id = 7; INSERT INTO b_2 VALUES (8, 1); DELETE FROM b_2 WHERE id = 8; INSERT INTO b_1 VALUES (8, 2); COMMIT";
    scene.source.run(changes).await;
    scene.assert_holds("all_routes.renamed", "SELECT id AS number, old AS new FROM t").await;
    scene.assert_holds("all_routes.b", "SELECT * FROM b_1 UNION ALL SELECT * FROM b_2").await;

    // Each step has the shards that are left, with what each should give for the column c.
    let steps: [(&str, &[(u8, &str)]); 5] = [
        ("DELETE FROM a_1 WHERE id = 1; UPDATE a_10 SET id = 5 WHERE id = 2", &[(1, ""), (10, "")]),
        (
            "ALTER TABLE a_1 ADD c INT DEFAULT 7; INSERT INTO a_10 VALUES (6, 6)",
            &[(1, ", c"), (10, ", NULL")],
        ),
        ("TRUNCATE a_1; INSERT INTO a_1 VALUES (1, 8, 9)", &[(1, ", c"), (10, ", NULL")]),
        ("RENAME TABLE a_1 TO a_2", &[(2, ", c"), (10, ", NULL")]),
        ("DROP TABLE a_10", &[(2, ", c")]),
    ];
    for (sql, shards) in steps {
        scene.source.run(sql).await;
        let select = |(n, c): &(u8, &str)| format!("SELECT id, n, 'all_routes.a_{n}' shard{c} FROM a_{n}");
        let selects: Vec<_> = shards.iter().map(select).collect();
        scene.assert_holds("all_routes.a", &selects.join(" UNION ALL ")).await;
    }
    assert_eq!(scene.store.tables("all_routes").await, ["a", "b", "renamed"]);
    scene.canal.assert_verified().await;

    // The rows of a shard that this sink does not follow may be another sink's.
    scene.source.run("CREATE TABLE a_3 LIKE a_2; INSERT INTO a_3 VALUES (1, 1, 1)").await;
    scene.settle().await;
    scene.reload(&format!("tables = ['all_routes\\.(t|a_2|b_.)']\n{routes}")).await;
    assert_eq!(scene.canal.verify(&["--repair"]).await.0, 0);
    let shards = [2, 3].map(|n| format!("SELECT id, n, 'all_routes.a_{n}' shard, c FROM a_{n}"));
    scene.assert_holds("all_routes.a", &shards.join(" UNION ALL ")).await;

    // Nothing tells this shard's rows from the other's.
    scene.source.run("DROP TABLE b_1, t; CREATE TABLE b_1 LIKE b_2").await;
    scene.canal.until_stopped(&["all_routes.b_1", "source_column"]).await;
    scene.canal.order("sink skip example --sink copy").await;
    scene.source.run("INSERT INTO b_1 VALUES (1, 1), (2, 5), (8, 2), (9, 9)").await;
    scene.assert_holds("all_routes.b", "SELECT * FROM b_1 UNION ALL SELECT * FROM b_2").await;
    assert_eq!(scene.store.tables("all_routes").await, ["a", "b"]);
}

async fn rules_hold_and_orders_are_obeyed(kind: StoreKind) {
    let setup = "CREATE TABLE people (id INT PRIMARY KEY, paid INT, name VARCHAR(2), card BIGINT, photo BLOB NOT NULL);
        INSERT INTO people VALUES (1, 1, 'a', 111122223333, 'x'), (2, 0, 'b', 444455556666, 'y'), (3, 1, 'c', NULL, 'z');
        CREATE TABLE t (id INT PRIMARY KEY, n INT); INSERT INTO t VALUES (1, 1), (2, 2);
        CREATE TABLE u (id INT PRIMARY KEY, n INT, m INT); INSERT INTO u VALUES (9, 8, 7)";
    let settings = |tables: &str, least: u8| {
        format!(
            "tables = ['all_orders\\.({tables})']\nwhere = ['all_orders\\.people: paid >= {least}']\n\
             mask = ['all_orders\\.people: name/card=last4/photo=null']"
        )
    };
    let people = |least: u8| {
        format!(
            "SELECT id, paid, '****' name, CONCAT('****', RIGHT(card, 4)) card, NULL photo FROM people WHERE paid >= {least}"
        )
    };
    let mut scene = Scene::new(kind, "all_orders", setup).await;
    scene.start(&settings("people", 1)).await;
    scene.assert_holds("all_orders.people", &people(1)).await;
    let changes = "UPDATE people SET paid = 1 - paid WHERE id < 3; UPDATE people SET paid = 2, card = 777788889999 WHERE id = 3";
    scene.source.run(changes).await;
    scene.assert_holds("all_orders.people", &people(1)).await;
    assert_eq!(scene.store.tables("all_orders").await, ["people"]);

    // A table that a reload adds is copied by itself, and a snapshot removes what a new condition leaves out.
    scene.reload(&settings("people|t", 2)).await;
    scene.assert_holds("all_orders.t", "SELECT * FROM t").await;
    assert!(scene.canal.status().await.to_string().contains("stay as they were"));
    // So is one that is added while canal is stopped.
    scene.canal.terminate().await;
    scene.start(&settings("people|t|u|swap", 2)).await;
    scene.assert_holds("all_orders.u", "SELECT * FROM u").await;
    scene.store.set("all_orders.t", &[(1, None), (2, Some(9)), (3, Some(3))]).await;
    scene.canal.order(r"snapshot example all_orders\..*").await;
    scene.assert_holds("all_orders.t", "SELECT * FROM t").await;
    scene.assert_holds("all_orders.people", &people(2)).await;
    scene.canal.assert_verified().await;

    // What a rewind repeats mends a loss, and spoils nothing.
    let (file, offset) = scene.source.binlog_end().await;
    let rewind = format!("position set example --file {file} --offset {offset}");
    scene.source.run("INSERT INTO t VALUES (4, 4), (5, 5); UPDATE t SET id = 6 WHERE id = 4").await;
    scene.settle().await;
    scene.store.set("all_orders.t", &[(5, None)]).await;
    scene.canal.order(&rewind).await;
    scene.assert_holds("all_orders.t", "SELECT * FROM t").await;

    // Each of these would do harm if it were simply followed again.
    let statements = "ALTER TABLE t ADD m INT DEFAULT 7; ALTER TABLE t CHANGE n m INT, CHANGE m n INT;
        RENAME TABLE t TO swap, u TO t, swap TO u; INSERT INTO t (id) VALUES (7)";
    scene.source.run(statements).await;
    scene.settle().await;
    scene.canal.order(&rewind).await;
    scene.assert_holds("all_orders.t", "SELECT * FROM t").await;
    scene.assert_holds("all_orders.u", "SELECT * FROM u").await;
}
