//! Changes of definition, and merged shards.

use canal_harness::random_ddl::Author;
use canal_harness::{Flavor, eventually};
use canal_schema::{Catalog, Dialect};
use fastrand::Rng;

use super::TABLE;
use super::scene::Scene;
use crate::random::{add_rows, read_catalog, seeds};

#[tokio::test]
async fn columns_follow() {
    let mut scene = Scene::new("ch_columns", TABLE).await;
    scene.start("").await;
    scene.copy("ALTER TABLE @.t ADD INDEX mine id TYPE minmax").await;
    let columns = r"
        ALTER TABLE t ADD c INT NOT NULL DEFAULT 7, ADD `d``中, \x` VARCHAR(9) DEFAULT 'it''s\\' FIRST, ADD e DATE; INSERT INTO t (id, e) VALUES (3, '9999-12-31')
        ALTER TABLE t ADD f INT NOT NULL, ADD g ENUM('x', 'y') NOT NULL, ADD i FLOAT DEFAULT 0.1, ADD m TIME(1) DEFAULT '01:02:03.5', ADD n DECIMAL(40,2) DEFAULT -1.5, ADD o DATETIME(2) DEFAULT '1000-01-02 03:04:05.06'
        ALTER TABLE t MODIFY f BIGINT NULL, MODIFY i DOUBLE, MODIFY a DECIMAL(9,2), MODIFY m TIME(3), MODIFY n DECIMAL(50,4), MODIFY o DATETIME(6); UPDATE t SET a = 0.25 WHERE id = 1
        ALTER TABLE t ADD j TIMESTAMP(3) NOT NULL DEFAULT CURRENT_TIMESTAMP(3), DROP `d``中, \x`, CHANGE b Name TEXT
        ALTER TABLE t CHANGE c f INT, CHANGE f c BIGINT, CHANGE Name name TEXT
        ALTER TABLE t DROP f, ADD f INT DEFAULT 3; UPDATE t SET f = 4; ALTER TABLE t DROP f, ADD f INT DEFAULT 3
        SET sql_mode = ''; ALTER TABLE t MODIFY name VARCHAR(2), MODIFY a TINYINT NOT NULL";
    scene.apply(columns).await;
    assert_eq!(
        scene.copy("SELECT name FROM system.data_skipping_indices WHERE database = '@'").await,
        "mine"
    );
    let keys = "
        DELETE FROM t WHERE id = 2; ALTER TABLE t CHANGE id k BIGINT, ADD p INT DEFAULT 9, ADD q INT; INSERT INTO t (k) VALUES (1 << 40)
        ALTER TABLE t DROP PRIMARY KEY, ADD PRIMARY KEY (f, k); INSERT INTO t (k, f) VALUES (1, 4); UPDATE t SET k = 5 WHERE f = 4";
    scene.apply(keys).await;
    scene.source.run("ALTER TABLE t ADD _version INT DEFAULT 1, ADD _row_exists INT DEFAULT 0").await;
    scene.settle().await;
    assert_eq!(scene.copy("SELECT DISTINCT _version_, _row_exists_ FROM @.t FINAL").await, "1,0");
    scene.canal.assert_verified().await;
}

#[tokio::test]
async fn tables_follow() {
    let mut scene = Scene::new("ch_tables", TABLE).await;
    scene.start("").await;
    let script = "
        CREATE TABLE v (PRIMARY KEY (id)) SELECT id, b FROM t; RENAME TABLE t TO w; INSERT INTO w VALUES (3, 3, 'three')
        RENAME TABLE w TO s, v TO w, s TO v; RENAME TABLE w TO s, v TO w, s TO v; DELETE FROM v WHERE id = 1
        CREATE DATABASE ch_tables_2; RENAME TABLE w TO ch_tables_2.t; UPDATE ch_tables_2.t SET a = 2; ALTER TABLE ch_tables_2.t RENAME TO t, ADD c INT DEFAULT 1
        TRUNCATE v; INSERT INTO v VALUES (9, 'nine')
        CREATE TABLE _t_gho LIKE t; ALTER TABLE _t_gho DROP a; INSERT INTO _t_gho SELECT id, b, c FROM t; RENAME TABLE t TO _t_del, _t_gho TO t; DROP TABLE _t_del; UPDATE t SET c = 8
        DROP TABLE v; CREATE TABLE v (other CHAR(1) PRIMARY KEY); INSERT INTO v VALUES ('x'); UPDATE v SET other = 'X'";
    scene.apply(script).await;
    assert!(!scene.canal.log().contains("was missing"), "{}", scene.canal.log());
}

/// It crashes behind each statement that it sends.
#[tokio::test]
async fn no_statement_is_applied_twice() {
    let setup = "CREATE TABLE t (id INT PRIMARY KEY, a INT, b INT); CREATE TABLE u LIKE t;
        INSERT INTO t VALUES (1, 2, 3); INSERT INTO u VALUES (4, 5, 6)";
    let mut scene = Scene::new("ch_crashes", setup).await;
    scene.start("").await;
    assert!(scene.canal.terminate().await.success());
    let script = "RENAME TABLE t TO s, u TO t, s TO u;
        ALTER TABLE t CHANGE a b INT, CHANGE b a BIGINT, ADD c INT DEFAULT 7;
        ALTER TABLE u CHANGE id a INT, CHANGE a id INT, RENAME TO v;
        INSERT INTO t (id) VALUES (9)";
    scene.source.run(script).await;
    for crashes in 0.. {
        assert!(crashes < 20, "the sink makes no progress");
        scene.canal.start_to_end_at("after_target_ddl", 1);
        let has_crashed =
            eventually("a crash, or else the copy", async || match scene.canal.crashes() > crashes {
                true => Some(true),
                false => scene.compare("ch_crashes").await.ok().map(|()| false),
            });
        if !has_crashed.await {
            return assert!(crashes > 10, "it has crashed only {crashes} times");
        }
        scene.canal.kill().await;
    }
}

#[tokio::test]
async fn no_drops_keeps_what_the_source_drops() {
    let setup = format!(
        "{TABLE}; ALTER TABLE t MODIFY b VARCHAR(5) NOT NULL; CREATE TABLE u (id INT PRIMARY KEY) SELECT id FROM t"
    );
    let mut scene = Scene::new("ch_spared", &setup).await;
    scene.start("ddl = 'no-drops'").await;
    let changes = "ALTER TABLE t DROP b, DROP a, ADD a INT DEFAULT 7; INSERT INTO t VALUES (3, 3);
        DROP TABLE u; CREATE TABLE u (id INT PRIMARY KEY)";
    scene.source.run(changes).await;
    scene.settle().await;
    let rows = scene.copy("SELECT id, a, b, COLUMNS('^a_dropped_') FROM @.t FINAL ORDER BY id").await;
    assert_eq!(rows, r"1,7,one,1 2,7,two,\N 3,3,\N,\N");
    assert_eq!(scene.copy("SELECT id FROM merge('@', '^u_dropped_') ORDER BY id").await, "1 2");
    assert_eq!(scene.copy("SELECT id FROM @.u").await, "");
}

#[tokio::test]
async fn shards_are_merged() {
    let setup = "CREATE TABLE a1 (id INT PRIMARY KEY, n INT NOT NULL); CREATE TABLE a2 (id BIGINT PRIMARY KEY, m INT NOT NULL);
        INSERT INTO a1 VALUES (1, 10), (2, 20); INSERT INTO a2 VALUES (1, 30);
        CREATE TABLE b1 (id INT PRIMARY KEY, n INT); CREATE TABLE b2 (id INT PRIMARY KEY, m TEXT);
        INSERT INTO b1 VALUES (1, 1), (2, 2); INSERT INTO b2 VALUES (3, 'x')";
    let routes = r"routes = [
        { from = 'ch_shards\.a\d', to = 'ch_shards.a', source_column = 'shard', columns = { 'm?' = 'more' } },
        { from = 'ch_shards\.b\d', to = 'ch_shards.b' }]";
    let mut scene = Scene::new("ch_shards", setup).await;
    scene.start(routes).await;
    let changes = "ALTER TABLE a1 ADD c INT DEFAULT 7; ALTER TABLE a2 ADD c INT DEFAULT 8; INSERT INTO a2 VALUES (1 << 40, 0, 0);
        BEGIN; INSERT INTO b2 VALUES (4, 'y'); DELETE FROM b1 WHERE id = 2; INSERT INTO b2 VALUES (2, 'moved'); COMMIT";
    scene.source.run(changes).await;
    scene.settle().await;
    let merged = "SELECT right(shard, 2), id, n, more, c FROM @.a FINAL ORDER BY ALL";
    assert_eq!(scene.copy(merged).await, r"a1,1,10,\N,7 a1,2,20,\N,7 a2,1,\N,30,8 a2,1099511627776,\N,0,0");
    assert_eq!(
        scene.copy("SELECT id, n, m FROM @.b FINAL ORDER BY id").await,
        r"1,1,\N 2,\N,moved 3,\N,x 4,\N,y"
    );

    scene.copy("ALTER TABLE @.a UPDATE n = 0 WHERE id = 2; ALTER TABLE @.b UPDATE m = '' WHERE id = 3").await;
    scene
        .canal
        .assert_repairs(&[
            "ch_shards.a differing shard = ch_shards.a1, id = 2",
            "ch_shards.b differing id = 3",
        ])
        .await;
    scene.source.run("TRUNCATE a1; INSERT INTO a1 VALUES (5, 5, 5); DROP TABLE a2").await;
    scene.settle().await;
    assert_eq!(scene.copy(merged).await, r"a1,5,5,\N,5");
}

#[tokio::test]
async fn random_statements_are_followed() {
    const STATEMENTS: usize = 15;
    let mut scene = Scene::new("ch_random", "SET sql_mode = ''").await;
    scene.start("invalid_dates = 'null'").await;
    for seed in seeds(Flavor::MySql84, 1) {
        let dialect = Dialect { mariadb: false, version: 80_402, fold_names: false };
        let (mut author, mut rng) = (Author::new(seed, dialect), Rng::with_seed(seed));
        let (mut session, preamble) = (scene.database.session().await, author.preamble().join(";\n"));
        eprintln!("seed {seed}:\n{preamble};");
        session.run(&format!("{preamble}; SET sql_require_primary_key = ON")).await;
        let (mut catalog, mut ran) = (Catalog::default(), 0);
        for _ in 0..2_000 {
            let sql = author.statement(&catalog);
            if session.try_run(&sql).await.is_err() {
                continue;
            }
            eprintln!("{sql};");
            catalog = read_catalog(&mut scene.source, dialect).await;
            add_rows(&mut scene.source, &catalog, &mut rng).await;
            ran += 1;
            if ran % 3 == 0 {
                scene.settle().await;
                for database in ["r1", "r2"] {
                    scene
                        .compare(database)
                        .await
                        .unwrap_or_else(|difference| panic!("seed {seed}: {difference}"));
                }
            }
            if ran == STATEMENTS {
                break;
            }
        }
        assert_eq!(ran, STATEMENTS, "seed {seed} yields almost no valid DDL");
        scene.canal.assert_verified().await;
        session.run("SET foreign_key_checks = 0; DROP DATABASE r1; DROP DATABASE r2").await;
    }
}
