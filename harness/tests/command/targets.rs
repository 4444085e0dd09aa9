//! `canal init --to`, `canal check` and `canal sink`, with a database as the sink.

use std::fs;

use canal_harness::{
    Canal, Database, Flavor, Oracle, Redis, RedisOptions, Target, TargetKind, Webhook, eventually, free_port,
    source_toml,
};

use crate::status_until;

async fn servers(kind: TargetKind, tables: &str) -> (Database, Target) {
    let (source, target) = tokio::join!(Database::start(Flavor::any(), &[]), Target::start(kind));
    source.session().await.run(&format!("CREATE DATABASE shop; USE shop; {tables}")).await;
    (source, target)
}

/// `path` ends the target's URL, and `copy` is where shop.t must arrive.
async fn two_commands_give_a_live_copy(kind: TargetKind, path: &str, variable: &str, copy: &str) {
    let tables = "CREATE TABLE t (id INT PRIMARY KEY, n INT); INSERT INTO t VALUES (1, 1), (2, 2)";
    let (source, target) = servers(kind, tables).await;
    let mut canal = Canal::new();
    let from = format!("mysql://{}:{}@127.0.0.1:{}/shop", Database::USER, Database::PASSWORD, source.port());
    let to = target.url(target.port()).replace(&format!(":{}", Target::PASSWORD), "") + path;
    let init = canal.command(&["init", &from, "--to", &to]).env(variable, Target::PASSWORD).output().await;
    let printed = String::from_utf8(init.unwrap().stdout).unwrap();
    assert!(printed.contains("canal verify shop --sink copy --conf "), "{printed}");
    let report = canal.check(&[]).await;
    report.problems([]);
    assert_eq!(report.fine("1 table will be created"), ["shop: sink copy"]);

    canal.start().await;
    let mut oracle = Oracle::new(&source, &target).await;
    for statement in ["DO 0", "UPDATE shop.t SET n = 7 WHERE id = 1"] {
        source.session().await.run(statement).await;
        eventually("the copy", async || oracle.compare("shop.t", copy).await.ok()).await;
    }
    status_until(&canal, "shop", |it| it["subscriptions"][0]["state"] == "streaming").await;
    let status = canal.cli(&["status"]).await.unwrap();
    assert!(status.lines().any(|line| line.split_whitespace().take(2).eq(["shop", "copy"])), "{status}");
    let (_, metrics) = canal.page("/metrics").await;
    assert!(metrics.lines().any(|it| it.contains("_published_total{") && it.contains(r#"sink="copy""#)));
    let seen = [printed, status, metrics, canal.api("instances").await.to_string(), canal.log()].concat();
    assert!(!seen.contains(Target::PASSWORD), "{seen}");
}

#[tokio::test]
async fn init_makes_a_copy_in_postgres() {
    two_commands_give_a_live_copy(TargetKind::Postgres, "", "PGPASSWORD", "shop.t").await;
}

#[tokio::test]
async fn init_makes_a_copy_in_a_database_of_mysql() {
    two_commands_give_a_live_copy(TargetKind::mysql(), "/reports", "CANAL_TARGET_PASSWORD", "reports.t")
        .await;
}

#[tokio::test]
async fn init_feeds_a_cache_and_a_webhook() {
    let source = Database::start(Flavor::any(), &[]).await;
    let options = RedisOptions { password: true, ..RedisOptions::default() };
    let (redis, webhook, mut session) =
        tokio::join!(Redis::start_with(options), Webhook::start(), source.session());
    session.run("CREATE DATABASE shop; CREATE TABLE shop.t (id INT PRIMARY KEY, n INT)").await;
    session.run("INSERT INTO shop.t VALUES (1, 7)").await;
    let from = format!("mysql://{}:{}@127.0.0.1:{}/shop", Database::USER, Database::PASSWORD, source.port());
    let (mut canal, hook) = (Canal::new(), format!("http://127.0.0.1:{}/in?token=hunter2", webhook.port()));
    let mut seen = canal.cli(&["init", &from, "--to", &redis.url(redis.port())]).await.unwrap();
    seen += &canal.cli(&["init", &from, "--name", "posts", "--to", &hook]).await.unwrap();
    seen += &canal.cli(&["check"]).await.unwrap();

    canal.start().await;
    let cached = eventually("the key", async || redis.query::<Option<u8>>(&["HGET", "shop:t:1", "n"]).await);
    assert_eq!(cached.await, 7);
    session.run("INSERT INTO shop.t VALUES (2, 8)").await;
    let posted =
        eventually("the request", async || webhook.take().iter().flat_map(|it| it.messages()).next());
    assert_eq!(posted.await["data"][0]["id"], "2");
    seen += &[canal.cli(&["status"]).await.unwrap(), canal.api("instances").await.to_string(), canal.log()]
        .concat();
    assert!(!seen.contains("hunter2") && !seen.contains(Redis::PASSWORD), "{seen}");
}

#[tokio::test]
async fn init_refuses_a_copy_that_cannot_work() {
    let (canal, from) = (Canal::new(), "mysql://canal@127.0.0.1/shop");
    for (to, cause) in [
        ("mysql://w:hunter2@127.0.0.1", "the source's own server"),
        ("mysql://w:hunter2@127.0.0.1:3306/shop", "the source's own server"),
        ("mysql://w:hunter2@127.0.0.1/a.b", "a dot in its name"),
        ("postgres://w:hunter#2@127.0.0.1/reports", "percent-encoded"),
        ("postgres://w@127.0.0.1/reports?password=hunter2", "the URL's options are"),
        ("redis://:hunter2@127.0.0.1/cache", "databases have numbers"),
        ("https://127.0.0.1/hunter#2", "percent-encoded"),
        ("mongodb://w:hunter2@127.0.0.1", "begin the URL with"),
    ] {
        let error = canal.cli(&["init", from, "--to", to]).await.unwrap_err();
        assert!(error.contains(cause) && !error.contains("hunter"), "{error}");
    }
    assert_eq!(fs::read_dir(canal.conf()).unwrap().count(), 1);
}

#[tokio::test]
async fn the_check_names_the_key_of_each_fault() {
    let (source, target) =
        servers(TargetKind::Postgres, "CREATE TABLE t (id INT PRIMARY KEY, n BIGINT)").await;
    let canal = Canal::new();
    // The URL is in line 7.
    let check = async |sink: String| {
        canal.write(
            "example/instance.toml",
            source_toml(source.port()) + &sink + "\n[filter]\ntables = 'shop.t'",
        );
        canal.check(&[]).await
    };
    let (sink, at_url) = (target.toml("copy"), "instance.toml:7: sinks.copy.url");
    check(target.toml_via("copy", free_port())).await.problems([("error", "cannot use the target", at_url)]);
    check(sink.replace("/reports", "/absent")).await.problems([("error", "absent", at_url)]);
    check(sink.replace(Target::PASSWORD, "wrong")).await.problems([("error", "password", at_url)]);
    let keyed = sink.replace(&format!(":{}", Target::PASSWORD), "") + "password = 'wrong'";
    check(keyed).await.problems([("error", "password", "8: sinks.copy.password")]);
    let report = check(sink.clone() + r"routes = [{ from = 'shop\.u', to = 'x' }]").await;
    let [unused] = report.problems([("warning", r"the route from shop\.u", "8: sinks.copy.routes")]);
    assert!(!unused.fix.contains("backslash"), "{unused:?}");

    let mut session = target.session().await;
    session.run("CREATE SCHEMA shop; CREATE TABLE shop.t (id INT PRIMARY KEY, n SMALLINT)").await;
    session.run("RESET ROLE; REVOKE DELETE ON shop.t FROM writer").await;
    let narrow = ("warning", "shop.t.n (bigint", at_url);
    let report = check(sink.clone()).await;
    let [rights, _] = report.problems([("error", "lacks privileges", at_url), narrow]);
    session.run(&rights.steps.concat()).await;
    check(sink).await.problems([narrow]);
}

#[tokio::test]
async fn a_stopped_sink_is_retried_or_skips_one_change() {
    let (source, target) = servers(TargetKind::mysql(), "CREATE TABLE t (id INT PRIMARY KEY, n INT)").await;
    let (mut writer, mut copy) = (source.session().await, target.session().await);
    copy.run("CREATE SCHEMA shop; CREATE TABLE shop.t (id INT PRIMARY KEY, n TINYINT)").await;
    let canal = Canal::with_instance(&(source_toml(source.port()) + &target.toml("copy"))).await;
    let order = async |action, sink| canal.cli(&["sink", action, "example", "--sink", sink]).await;
    let stops_at = async |key: &str| {
        let has_stopped = |it: &String| it.contains("failed") && it.contains(key);
        eventually("the stop", async || canal.cli(&["status"]).await.ok().filter(has_stopped)).await;
    };
    status_until(&canal, "example", |it| it["subscriptions"][0]["state"] == "streaming").await;
    assert!(order("skip", "copy").await.is_err());
    assert!(order("retry", "other").await.unwrap_err().contains("other"));

    writer.run("INSERT INTO shop.t VALUES (1, 1000); INSERT INTO shop.t VALUES (2, 2000)").await;
    stops_at("id = 1").await;
    let skipped = order("skip", "copy").await.unwrap();
    assert!(skipped.starts_with("This change is skipped") && skipped.contains("id = 1"), "{skipped}");
    stops_at("id = 2").await;
    copy.run("ALTER TABLE shop.t MODIFY n INT").await;
    order("retry", "copy").await.unwrap();
    let rows = eventually("the row", async || {
        Some(copy.rows("SELECT n FROM shop.t").await).filter(|it| !it.is_empty())
    });
    assert_eq!(rows.await, [[Some("2000".to_owned())]]);
}

#[tokio::test]
async fn the_grants_that_the_check_prints_suffice_for_a_copy_on_the_same_server() {
    let source = Database::start(Flavor::any(), &[]).await;
    let mut root = source.session().await;
    root.run(
        "CREATE USER writer IDENTIFIED BY 'secret'; CREATE DATABASE shop;
         CREATE TABLE shop.t (id INT PRIMARY KEY, n INT, KEY (n)); INSERT INTO shop.t VALUES (1, 7)",
    )
    .await;
    let (mut canal, address) = (Canal::new(), format!("127.0.0.1:{}", source.port()));
    let from = format!("mysql://{}:{}@{address}/shop", Database::USER, Database::PASSWORD);
    canal.cli(&["init", &from, "--to", &format!("mysql://writer:secret@{address}/reports")]).await.unwrap();
    let report = canal.check(&[]).await;
    let [rights] = report.problems([("error", "lacks privileges", "sinks.copy.url")]);
    root.run(&rights.steps.concat()).await;
    canal.check(&[]).await.problems([]);

    canal.start().await;
    root.run("ALTER TABLE shop.t DROP KEY n, ADD m INT DEFAULT 3; RENAME TABLE shop.t TO shop.u").await;
    let copied = async || root.try_raw_rows("SELECT 1 FROM reports.u WHERE n * m = 21").await.ok()?.pop();
    eventually("the copy", copied).await;
}
