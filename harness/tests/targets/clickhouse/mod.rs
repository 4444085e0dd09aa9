//! What only copies in ClickHouse have: versions, tables that a user has made, and the ways of its HTTP interface.

mod ddl;
mod relay;
mod scene;

use std::time::{Duration, Instant};

use canal_harness::{Authority, Target, Webhook, WebhookAnswer};

use self::relay::{Relay, Twist, late};
use self::scene::Scene;

const TABLE: &str = "CREATE TABLE t (id INT PRIMARY KEY, a TINYINT, b VARCHAR(5));
    INSERT INTO t VALUES (1, 1, 'one'), (2, NULL, 'two')";

#[tokio::test]
async fn versions_rise_above_all_that_the_table_has() {
    let mut scene = Scene::new("ch_versions", TABLE).await;
    scene.start("").await;
    scene.copy("ALTER TABLE @.t MODIFY SETTING non_replicated_deduplication_window = 100").await;
    scene
        .apply("INSERT INTO t VALUES (3, 3, '')\nDELETE FROM t WHERE id = 3\nINSERT INTO t VALUES (3, 3, '')")
        .await;

    // As if a former owner's clock had been centuries ahead.
    scene.canal.kill().await;
    scene.copy("INSERT INTO @.t VALUES (1, 1, 'one', 20000000000000000, 0)").await;
    scene.canal.start().await;
    scene.apply("UPDATE t SET a = 5 WHERE id = 1").await;

    let ahead = 30_000_000_000_000_000u64;
    scene
        .copy(&format!(
            "INSERT INTO @.t VALUES (1, 0, '', {ahead}, 0), (2, 0, '', {ahead}, 1), (7, 0, '', {ahead}, 0)"
        ))
        .await;
    let wrong =
        ["differing id = 1", "missing id = 2", "surplus id = 7"].map(|it| format!("ch_versions.t {it}"));
    scene.canal.assert_repairs(&wrong.each_ref().map(String::as_str)).await;
    scene.apply("UPDATE t SET a = 6; INSERT INTO t VALUES (7, 7, '')").await;
}

#[tokio::test]
async fn a_trickle_makes_few_parts_and_too_many_are_waited_out() {
    let mut scene = Scene::new("ch_parts", TABLE).await;
    scene.start("").await;
    scene.copy("SYSTEM STOP MERGES @.t").await;
    let start = Instant::now();
    for id in 10..60 {
        scene.source.run(&format!("INSERT INTO t (id) VALUES ({id})")).await;
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
    scene.settle().await;
    let inserts: u128 = scene.copy("SELECT uniqExact(_part) FROM @.t WHERE id >= 10").await.parse().unwrap();
    assert!(inserts <= 1 + start.elapsed().as_millis() / 200, "{inserts} inserts in {:?}", start.elapsed());

    scene.copy("ALTER TABLE @.t MODIFY SETTING parts_to_throw_insert = 1").await;
    scene.source.run("DELETE FROM t WHERE id > 20").await;
    scene.canal.until_error("reconnecting", &["TOO_MANY_PARTS"]).await;
    scene.copy("ALTER TABLE @.t RESET SETTING parts_to_throw_insert; SYSTEM START MERGES @.t").await;
    scene.apply("DO 0").await;
}

#[tokio::test]
async fn a_table_of_the_adapter_is_refused_with_the_statements_that_make_it_fit() {
    let mut scene = Scene::new("ch_adapter", TABLE).await;
    scene.copy("CREATE TABLE @.t (ID Int64, a Nullable(Int16), own String DEFAULT 'mine', day Date) ENGINE = MergeTree ORDER BY day").await;
    scene.copy("INSERT INTO @.t (ID, a) VALUES (1, 0), (8, 8)").await;
    scene.configure(&scene.sink(""));
    let said = scene.check().await;
    assert!(
        said.contains("has the engine MergeTree") && said.contains(r#"CREATE TABLE "ch_adapter"."t_new""#),
        "{said}"
    );
    scene.canal.start().await;
    scene.obey(&["ch_adapter.t", "has the engine MergeTree"], "retry").await;
    scene.settle().await;
    let rows = "SELECT ID, a, b, own FROM @.t FINAL ORDER BY ID";
    assert_eq!(scene.copy(rows).await, r"1,1,one,mine 2,\N,two,mine 8,8,\N,mine");

    scene.source.run("ALTER TABLE t ADD c INT DEFAULT 7").await;
    scene.obey(&["has no column c"], "retry").await;
    scene.source.run("ALTER TABLE t RENAME COLUMN c TO d").await;
    scene.obey(&["renames no column"], "retry").await;
    scene.source.run("RENAME TABLE t TO u; DELETE FROM u WHERE id = 2").await;
    scene.obey(&["leaves tables alone"], "skip").await;
    scene.settle().await;
    assert_eq!(scene.copy("SELECT ID, d FROM @.u FINAL ORDER BY ID").await, "1,7 8,7");
    scene.source.run("DROP TABLE u").await;
    scene.settle().await;
    assert_eq!(scene.copy("SELECT count() FROM @.u").await, "0");
}

#[tokio::test]
async fn check_names_what_is_wrong_with_a_users_table() {
    let cases = [
        ("ReplacingMergeTree(v) ORDER BY id", "Int32", "and not a ReplacingMergeTree with"),
        ("ReplacingMergeTree(v, gone) ORDER BY (day, id)", "Int32", "is ordered by (day, id)"),
        ("ReplacingMergeTree(v, gone) ORDER BY intDiv(id, 2)", "Int32", "is ordered by (intDiv(id, 2))"),
        ("ReplacingMergeTree(v, gone) ORDER BY id TTL day + INTERVAL 1 DAY", "Int32", "REMOVE TTL"),
        ("ReplacingMergeTree(v, gone) ORDER BY id", "Date", r#"MODIFY COLUMN "n" Int32"#),
        ("ReplacingMergeTree(v, gone) ORDER BY id", "Int32 MATERIALIZED 1", "REMOVE MATERIALIZED"),
        ("ReplacingMergeTree(v, gone) ORDER BY (intHash32(id), id)", "Int8", "n (Int32 into Int8)"),
        ("ReplacingMergeTree(v, gone) PARTITION BY day ORDER BY id", "Int64", "is partitioned"),
    ];
    let mut scene = Scene::new("ch_check", "DO 0").await;
    for (number, (engine, column, _)) in cases.iter().enumerate() {
        scene.source.run(&format!("CREATE TABLE t{number} (id INT PRIMARY KEY, n INT NOT NULL)")).await;
        let columns = format!("id Int32, n {column}, day Date, v UInt64, gone UInt8");
        scene.copy(&format!("CREATE TABLE @.t{number} ({columns}) ENGINE = {engine}")).await;
    }
    scene.configure(&scene.sink(""));
    let said = scene.check().await;
    for (number, (.., words)) in cases.iter().enumerate() {
        let about = Vec::from_iter(
            said.lines().filter(|line| line.contains(&format!("target's ch_check.t{number}"))),
        );
        assert!(matches!(about[..], [line] if line.contains(words)), "no `{words}` in {said}");
    }
}

#[tokio::test]
async fn no_value_is_changed_in_a_users_table() {
    let setup = "CREATE TABLE t (id BIGINT UNSIGNED PRIMARY KEY, n INT, price DECIMAL(9,3), at DATETIME(3), state TEXT, u CHAR(36));
        INSERT INTO t VALUES (1, 1, 0.1, '2024-01-02 03:04:05', 'it''s', '123e4567-e89b-12d3-a456-426614174000')";
    let mut scene = Scene::new("ch_values", setup).await;
    let table = "CREATE TABLE @.t (id Int64, n Bool, price Decimal(5, 2), at DateTime('Asia/Shanghai'), \
        state Enum8('it''s' = 5), u UUID, `the version` Int64, gone UInt8) \
        ENGINE = ReplacingMergeTree(`the version`, gone) PARTITION BY toYYYYMM(at) ORDER BY id";
    scene.copy(table).await;
    scene.start("").await;
    let rows = "SELECT id, n, price, at, state, u FROM @.t FINAL";
    let row = r"1,true,0.1,2024-01-02 03:04:05,it\'s,123e4567-e89b-12d3-a456-426614174000";
    assert_eq!(scene.copy(rows).await, row);
    scene.canal.assert_verified().await;
    for (change, undoing, words) in [
        ("n = NULL", "n = 1", "the column n, of the type Bool, cannot hold NULL; make the column Nullable"),
        ("price = 0.125", "price = 0.1", "the column price, of the type Decimal(5, 2), cannot hold 0.125"),
        (
            "at = '1969-01-01'",
            "at = '2024-01-02 03:04:05'",
            "cannot hold 1969-01-01 00:00:00.000; set invalid_dates",
        ),
    ] {
        scene.source.run(&format!("UPDATE t SET {change}")).await;
        scene.canal.until_stopped(&["ch_values.t with id = 1", words]).await;
        assert_eq!(scene.copy(rows).await, row);
        scene.canal.order("sink skip example --sink copy").await;
        scene.source.run(&format!("UPDATE t SET {undoing}")).await;
    }
    scene.source.run("DELETE FROM t").await;
    scene.settle().await;
    assert_eq!(scene.copy(rows).await, "");
    scene.source.run("INSERT INTO t (id) VALUES (18446744073709551615)").await;
    scene.canal.until_stopped(&["the column id, of the type Int64, cannot hold 18446744073709551615"]).await;
}

#[tokio::test]
async fn dates_that_the_server_lacks_need_a_stand_in() {
    let setup =
        "SET sql_mode = ''; CREATE TABLE t (id INT PRIMARY KEY, day DATE NOT NULL, at DATETIME(6) NOT NULL);
        INSERT INTO t VALUES (1, '1900-01-01', '2299-12-31 23:59:59.999999')";
    let mut scene = Scene::new("ch_dates", setup).await;
    let relay = Relay::start(scene.clickhouse).await;
    relay.twist(
        "version()",
        Twist::Instead(r#"["24.8.1.1", "UTC", "1900-01-01 2299-12-31 23:59:59"]"#.into()),
    );
    scene.port = relay.port;
    scene.start("").await;
    scene.source.run("INSERT INTO t VALUES (2, '9999-12-31', '0000-00-00')").await;
    scene.canal.until_stopped(&["id = 2", "the column day", "9999-12-31", "invalid_dates"]).await;
    scene.canal.reload_after(|| scene.configure(&scene.sink("invalid_dates = 'null'"))).await;
    scene.canal.until_resumed().await;
    scene.settle().await;
    let rows = scene.copy("SELECT id, day, at FROM @.t FINAL ORDER BY id").await;
    assert_eq!(rows, r"1,1900-01-01,2299-12-31 23:59:59.999999 2,\N,\N");
    scene.canal.assert_verified().await;
}

#[tokio::test]
async fn an_error_counts_whenever_it_comes() {
    let mut scene = Scene::new("ch_errors", TABLE).await;
    let relay = Relay::start(scene.clickhouse).await;
    scene.port = relay.port;
    scene.start("").await;
    let memory = "Code: 241. DB::Exception: Memory limit (total) exceeded. (MEMORY_LIMIT_EXCEEDED)";
    for (twist, words) in [(Twist::Instead(late(memory)), memory), (Twist::Lost, "502 Bad Gateway")] {
        relay.twist("INSERT", twist);
        scene.source.run("UPDATE t SET id = id + 10").await;
        scene.canal.until_error("reconnecting", &[words]).await;
        relay.straighten();
        scene.apply("DO 0").await;
    }
    relay.twist("FORMAT RowBinary", Twist::Behind(late("Code: 40. DB::Exception: Checksum doesn't match")));
    let (code, said) = scene.canal.verify(&[]).await;
    assert!(code == 2 && said.contains("Checksum doesn't match"), "{said}");
    relay.twist("CHECK GRANT", Twist::Instead("[0]".into()));
    let said = scene.check().await;
    assert!(said.contains(r#"DROP TABLE ON "ch_errors".* TO "writer""#), "{said}");

    // The sink is not told of either.
    scene.copy("ALTER TABLE @.t MODIFY COLUMN a Nullable(Int64)").await;
    scene.apply("UPDATE t SET a = -1").await;
    scene.copy("DROP TABLE @.t").await;
    scene.apply("UPDATE t SET a = 2").await;
    scene.canal.logged("ch_errors.t was missing").await;

    scene.copy("ALTER TABLE @.t ADD CONSTRAINT small CHECK ifNull(a, 0) < 9").await;
    scene.source.run("UPDATE t SET a = id - 13").await;
    scene.canal.until_stopped(&["id = 22", "VIOLATED_CONSTRAINT"]).await;
}

/// A view makes each insert take longer than `timeout`.
#[tokio::test]
async fn a_slow_insert_gets_its_time() {
    let mut scene = Scene::new("ch_slow", TABLE).await;
    scene.start("timeout = '1s'").await;
    scene
        .copy("CREATE DATABASE ch_slow_views; CREATE MATERIALIZED VIEW ch_slow_views.slow ENGINE = Memory AS SELECT id, sleep(1.5) s FROM @.t")
        .await;
    scene.apply("DELETE FROM t WHERE id = 1").await;
    assert_eq!(scene.copy("SELECT id FROM ch_slow_views.slow").await, "1");
}

#[tokio::test]
async fn a_refused_login_is_tried_again_and_tls_is_verified() {
    let mut scene = Scene::new("ch_logins", TABLE).await;
    let configure = |scene: &Scene, url: String, more: &str| {
        let sink = format!("[sinks.copy]\ntype = 'clickhouse'\nurl = '{url}'\n{more}");
        scene.configure(&sink);
    };
    scene.canal.write("password", "not-the-Secret3");
    configure(
        &scene,
        format!("http://{}@127.0.0.1:{}", Target::USER, scene.port),
        "password_file = 'password'",
    );
    scene.canal.start().await;
    let error = scene.canal.until_error("reconnecting", &[Target::USER, "AUTHENTICATION_FAILED"]).await;
    assert!(!(error + &scene.canal.log()).contains("Secret"));
    scene.canal.write("password", format!("{}\r\n", Target::PASSWORD));
    scene.apply("DO 0").await;
    scene.canal.kill().await;

    let authority = Authority::new("ca");
    let server = Webhook::secured(authority.issue("localhost")).await;
    server.answer([WebhookAnswer::Status(200, String::new(), r#"["23.8.1.1", "UTC", ""]"#.into())]);
    scene.canal.write("ca.pem", authority.pem());
    for (tls, words) in [("", "UnknownIssuer"), ("tls.ca = 'ca.pem'", "ClickHouse 23.8.1.1; canal needs 24")]
    {
        configure(&scene, format!("https://localhost:{}", server.port()), tls);
        let said = scene.check().await;
        assert!(said.contains(words), "{said}");
    }
    let [request] = &server.take()[..] else { panic!("one request has come through") };
    assert_eq!(request.headers["authorization"], "Basic ZGVmYXVsdDo=");
    assert!(request.line.contains("async_insert=0&wait_for_async_insert=1"), "{}", request.line);
}
