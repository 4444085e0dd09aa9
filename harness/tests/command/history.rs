//! `canal history` and `canal undo` as an operator meets them, and the options that `tail` and `replay` share.
//! What differs among servers is in `values/undo.rs`.

use std::process::Stdio;

use canal_harness::{Canal, Database, Flavor, Session, canal_program, eventually, run_canal, source_toml};
use serde_json::{Value, json};

const ORDERS: &str = "CREATE TABLE orders (id INT PRIMARY KEY, state ENUM('new', 'paid'), note VARCHAR(200))";
const THOUSANDS: &str =
    "INSERT INTO orders WITH RECURSIVE s (n) AS (SELECT 0 UNION ALL SELECT n + 1 FROM s WHERE n < 99)
    SELECT a.n * 100 + b.n, 'new', REPEAT('x', 150) FROM s a, s b";

struct Scene {
    database: Database,
    session: Session,
    url: String,
}

impl Scene {
    /// Begins a binlog file, and gives its name and its path.
    async fn next_file(&mut self) -> (String, String) {
        self.session.rotate_binlog().await;
        let (name, _) = self.session.binlog_end().await;
        let path = self.database.data_dir().join(&name).display().to_string();
        (name, path)
    }

    async fn checksum(&mut self) -> Vec<Vec<Option<String>>> {
        self.session.rows("CHECKSUM TABLE orders").await
    }
}

async fn printed(arguments: &[&str]) -> String {
    run_canal(arguments).await.unwrap_or_else(|error| panic!("{arguments:?}: {error}")).0
}

async fn assert_refuses(arguments: &[&str], cause: &str) {
    let error = run_canal(arguments).await.expect_err(cause);
    assert!(
        error.contains(cause) && !error.contains("canal position") && !error.contains("canal schema"),
        "{error}"
    );
}

/// Without their times.
fn rows(text: &str) -> Vec<&str> {
    text.lines()
        .filter(|line| !line.starts_with('#'))
        .map(|line| &line["2025-01-31 08:00:00 ".len()..])
        .collect()
}

async fn an_accident_is_found_and_undone(scene: &mut Scene) {
    let (_, first) = scene.next_file().await;
    scene
        .session
        .run(&format!("CREATE DATABASE shop; USE shop; {ORDERS}; CREATE TABLE log (n INT); {THOUSANDS}"))
        .await;
    let (_, second) = scene.next_file().await;
    scene
        .session
        .run("BEGIN; UPDATE orders SET state = 'paid' WHERE id = 7; INSERT INTO log VALUES (1), (2); COMMIT")
        .await;
    let before = scene.checksum().await;
    scene.session.run("DELETE FROM orders; INSERT INTO log VALUES (3)").await;
    let url = &*scene.url.clone();

    let listing = printed(&["history", url, "--since", "10m"]).await;
    let lines: Vec<Vec<_>> = listing.lines().map(|line| line.split_whitespace().collect()).collect();
    let [.., mixed, accident, last] = &lines[..] else { panic!("{listing}") };
    let thread = scene.session.value("SELECT CONNECTION_ID()").await;
    assert_eq!(accident[2..], ["10000", "####", &thread, accident[5], "DELETE", "shop.orders", "10000"]);
    assert_eq!(mixed[5..], ["UPDATE", "shop.orders", "1,", "INSERT", "shop.log", "2"]);
    assert!(listing.contains(ORDERS), "{listing}");
    let (gtid, time) = (accident[5], format!("{} {}", accident[0], accident[1]));
    assert_eq!(last[4], scene.session.value("SELECT REGEXP_REPLACE(@@gtid_executed, ':1-', ':')").await);
    // A listing needs no definitions.
    assert_eq!(printed(&["history", &second]).await.lines().count(), 4);
    let by_time =
        printed(&["history", url, "--since", &time, "--until", &time, "--operations", "DELETE"]).await;
    assert!(by_time.lines().count() == 2 && by_time.contains(gtid), "{by_time}");
    let summary = printed(&["history", url, "--format", "summary"]).await;
    let busiest: Vec<_> = summary.lines().nth(4).unwrap().split_whitespace().collect();
    assert!(
        summary.starts_with("20004 rows in 7 transactions") && busiest[..3] == ["10000", "1", "10000"],
        "{summary}"
    );

    let story = [
        "INSERT shop.orders  id=7  state=1  note=",
        "UPDATE shop.orders  id=7  state=1 → 2",
        "DELETE shop.orders  id=7",
    ];
    for command in [
        &["history", url][..],
        &["replay", &first, &second],
        &["tail", url, "--since", "1h", "--until", "0s"],
    ] {
        let text = printed(
            &[command, &["--where", "ID = 7", "--operations", "insert,update,delete", "--format", "text"]]
                .concat(),
        )
        .await;
        assert!(
            rows(&text).len() == 3
                && rows(&text).iter().zip(story).all(|(row, start)| row.starts_with(start)),
            "{text}"
        );
    }
    let json =
        printed(&["history", url, "--transactions", gtid, "--where", "state = 'paid'", "--format", "json"])
            .await;
    let json: Value = json.parse().unwrap();
    assert_eq!(
        [&json["transaction"], &json["data"][0]["id"], &json["thread"]],
        [&json!(gtid), &json!("7"), &thread.parse::<Value>().unwrap()]
    );

    let position = json["position"].as_str().unwrap();
    let script = printed(&["undo", url, "--transactions", gtid]).await;
    assert!(script == printed(&["undo", &first, &second, "--transactions", position]).await);
    // As when a pipe breaks.
    let cut = &script[..script.find("SET autocommit = IF").unwrap()];
    scene.database.client(&[], cut).await.unwrap();
    assert_eq!(scene.session.value("SELECT COUNT(*) FROM orders").await, "0");
    assert!(scene.database.client(&[], &script).await.unwrap().contains("10000 rows"));
    assert_eq!(scene.checksum().await, before);

    let mut history = tokio::process::Command::new(canal_program());
    let mut history = history
        .args(["history", url, "--format", "text"])
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    drop(history.stdout.take());
    let output = history.wait_with_output().await.unwrap();
    assert!(output.status.success() && output.stderr.is_empty(), "{output:?}");

    let refusals: [(&[&str], &str); 11] = [
        (&["undo", url], "required"),
        (&["undo", url, "--where", " "], "--where is empty"),
        (&["undo", url, "--tables", ""], "--tables is empty"),
        (&["undo", url, "--until", "mysql-binlog.000001:4"], "is not in this binlog"),
        (&["undo", url, "--tables", "orders"], "must match the whole of schema.table"),
        (&["undo", url, "--where", "idd = 7"], "no table with selected rows has all the columns"),
        (&["undo", url, "--transactions", &format!("{gtid}:999")], "lacks 1 of the transactions"),
        (&["undo", &second, &first, "--since", "1h"], "oldest first"),
        (&["history", url, "--since", "mysql-bin.000099"], "--since and --until choose"),
        (&["history", &first, "--until", position], "is in none of these files"),
        (&["history", url, "--since", "soon"], "10m"),
    ];
    for (arguments, cause) in refusals {
        assert_refuses(arguments, cause).await;
    }
    let copied = printed(&[
        "tail",
        url,
        "--snapshot",
        "--end-after-snapshot",
        "--tables",
        r"shop\.log",
        "--format",
        "sql",
    ])
    .await;
    assert!(copied.contains("INSERT INTO `shop`.`log` (`n`) VALUES\n(1),\n(2),\n(3);"), "{copied}");
}

async fn nothing_is_passed_over_in_silence(scene: &mut Scene) {
    let (name, path) = scene.next_file().await;
    let (_, start) = scene.session.binlog_end().await;
    scene.session.run("UPDATE log SET n = n + 10").await;
    let events = scene.session.rows(&format!("SHOW BINLOG EVENTS IN '{name}' FROM {start}")).await;
    let offsets = Vec::from_iter(events.iter().map(|event| event[1].clone().unwrap()));
    let ((_, end), url) = (scene.session.binlog_end().await, &*scene.url.clone());
    let places = format!("begins at {name}:{start}, and what follows it at {name}:{end}");
    // The BEGIN, and the commit.
    for inside in [&offsets[1], offsets.last().unwrap()].map(|offset| format!("{name}:{offset}")) {
        for source in [url, &path] {
            assert_refuses(&["history", source, "--since", &inside], &places).await;
            assert_refuses(&["history", source, "--transactions", &inside], &places).await;
        }
        assert_refuses(&["undo", url, "--since", &inside], &places).await;
        let (listing, warning) = run_canal(&["history", &path, "--until", &inside]).await.unwrap();
        assert!(listing.contains("UPDATE shop.log 3"), "{listing}");
        assert!(warning.contains(&format!("To leave it out, give {name}:{start}")), "{warning}");
    }
    let [since, until] = [start, end].map(|offset| format!("{name}:{offset}"));
    let (listing, warning) =
        run_canal(&["history", url, "--since", &since, "--until", &until]).await.unwrap();
    assert!(listing.contains("UPDATE shop.log 3") && warning.is_empty(), "{listing}{warning}");

    let writes =
        ["INSERT INTO log VALUES (5)", "UPDATE log SET n = 6 WHERE n = 5", "DELETE FROM log WHERE n = 6"];
    let script = writes.join("; ");
    scene.session.run(&format!("SET binlog_format = STATEMENT; {script}; SET binlog_format = ROW")).await;
    let selections: [(&[&str], &[&str]); 4] = [
        (&["--operations", "insert"], &writes[..1]),
        (&["--operations", "update,delete"], &writes[1..]),
        (&["--operations", "delete", "--tables", r"shop\.log", "--where", "n = 1"], &writes[2..]),
        (&["--tables", r"shop\.orders"], &[]),
    ];
    for (options, expected) in selections {
        let (listing, warning) =
            run_canal(&[&["history", url, "--since", &until], options].concat()).await.unwrap();
        let shown = Vec::from_iter(writes.into_iter().filter(|sql| listing.contains(sql)));
        assert!(
            shown == expected && warning.contains("logged as SQL text"),
            "{options:?}: {listing}{warning}"
        );
    }
}

async fn what_cannot_be_restored_is_named(scene: &mut Scene) {
    let tables = "CREATE TABLE plain (n INT) ENGINE = MyISAM; CREATE TABLE gone (n INT);
        CREATE TABLE docs (id INT PRIMARY KEY, b BLOB, doc JSON); INSERT INTO docs VALUES (1, 'a', JSON_ARRAY(b));
        CREATE TABLE child (id INT, FOREIGN KEY (id) REFERENCES orders (id) ON DELETE CASCADE);
        CREATE TRIGGER noted BEFORE DELETE ON log FOR EACH ROW SET @n = 1";
    scene.session.run(tables).await;
    let (since, path) = scene.next_file().await;
    let changes = "SET binlog_row_image = MINIMAL; UPDATE orders SET note = '' WHERE id = 1; INSERT INTO orders (id) VALUES (-1);
        SET binlog_row_image = FULL; INSERT INTO plain VALUES (1); INSERT INTO gone VALUES (1); DROP TABLE gone;
        DELETE FROM docs; TRUNCATE log; INSERT INTO log VALUES (4)";
    scene.session.run(changes).await;
    let undo = ["undo", &scene.url, "--since", &since, "--exclude-tables", r"shop\.log"];
    let (script, warnings) = run_canal(&undo).await.unwrap();
    for named in [
        "without `note`",
        "myisam has no transactions",
        "has been dropped since",
        "DROP TABLE `gone`",
        "JSON document",
    ] {
        assert!(warnings.contains(named) && script.contains(named), "{named}: {warnings}");
    }
    let root = format!("mysql://root@127.0.0.1:{}", scene.database.port());
    assert_refuses(&["undo", &root, "--since", &since], "noted of shop.log").await;

    // Files tell nothing of a table's engine or children, so the script looks them up.
    let schema = scene.database.data_dir().join("schema.sql").display().to_string();
    std::fs::write(
        &schema,
        format!("CREATE DATABASE shop CHARSET utf8mb4; USE shop; {ORDERS}; CREATE TABLE plain (n INT)"),
    )
    .unwrap();
    for (table, cause) in [(r"shop\.plain", "--allow no-transactions"), (r"shop\.orders", "cascade to child")]
    {
        let script = printed(&["undo", &path, "--schema", &schema, "--tables", table]).await;
        let error = scene.database.client(&["--force"], &script).await.unwrap_err();
        assert!(error.contains(cause), "{error}");
    }
    assert_eq!(scene.session.value("SELECT COUNT(*) FROM plain").await, "1");
    let script = printed(&[&undo[..], &["--allow", "no-transactions"]].concat()).await;
    scene.database.client(&[], &script).await.unwrap();
    assert_eq!(
        scene.session.value("SELECT COUNT(*) + (SELECT COUNT(*) FROM plain) FROM orders").await,
        "10000"
    );
}

async fn a_definition_that_ddl_hides_comes_from_elsewhere(scene: &mut Scene) {
    const TABLE: &str = "CREATE TABLE t (id INT PRIMARY KEY, a INT, b INT)";
    scene.session.run(TABLE).await;
    let (since, path) = scene.next_file().await;
    let mut canal = Canal::with_instance(&source_toml(scene.database.port())).await;
    scene
        .session
        .run("INSERT INTO t VALUES (1, 2, 3); ALTER TABLE t DROP a, DROP b; RENAME TABLE t TO u")
        .await;
    canal.terminate().await;
    let (url, conf) = (scene.url.clone(), canal.conf().display().to_string());
    let schema = scene.database.data_dir().join("schema.sql").display().to_string();
    std::fs::write(&schema, format!("\u{feff}-- 商店\r\n{TABLE};\r\n")).unwrap();
    let history =
        ["history", &format!("{url}/shop"), "--since", &since, "--operations", "insert", "--format", "text"];
    let expected = ["INSERT shop.t  id=1  a=2  b=3"];

    // An earlier file has the CREATE TABLE.
    assert_eq!(rows(&printed(&history).await), expected);
    eventually("the purge", async || {
        scene.session.run(&format!("PURGE BINARY LOGS TO '{since}'")).await;
        (scene.session.value("SHOW BINARY LOGS").await == since).then_some(())
    })
    .await;
    assert_refuses(&history, "--schema").await;
    for hint in [["--schema", &schema], ["--conf", &conf]] {
        assert_eq!(rows(&printed(&[&history[..], &hint].concat()).await), expected, "{hint:?}");
    }
    let (script, warnings) = run_canal(&["undo", &url, "--since", &since, "--conf", &conf]).await.unwrap();
    assert!(
        warnings.contains("restored in shop.u") && script.contains("DELETE FROM `shop`.`u` WHERE `id`=1;"),
        "{script}"
    );
    assert_refuses(&["replay", &path], "--schema").await;
    assert_eq!(
        rows(&printed(&[&["replay", &path, "--conf", &conf], &history[2..]].concat()).await),
        expected
    );
    assert!(run_canal(&["history", &url, "--since", "1h"]).await.unwrap().1.contains("has been purged"));

    let (since, _) = scene.next_file().await;
    let writes = "INSERT INTO u VALUES (2); ALTER TABLE u ADD c INT FIRST; INSERT INTO u VALUES (3, 4)";
    scene.session.run(writes).await;
    let (file, offset) = scene.session.binlog_end().await;
    let until = format!("{file}:{}", offset + 1);
    let tail =
        ["tail", &url, "--file", &since, "--until", &until, "--operations", "insert", "--format", "text"];
    let (text, ()) = tokio::join!(
        printed(&tail),
        scene.session.run("INSERT INTO u VALUES (5, 6); INSERT INTO u VALUES (7, 8)")
    );
    assert_eq!(rows(&text), ["INSERT shop.u  id=2", "INSERT shop.u  c=3  id=4", "INSERT shop.u  c=5  id=6"]);
}

#[tokio::test]
async fn history_finds_changes_and_undo_reverses_them() {
    let flavor = Flavor::among(&[Flavor::MySql84])[0];
    let database = Database::start(flavor, &["--gtid-mode=ON", "--enforce-gtid-consistency"]).await;
    let scene = &mut Scene { session: database.session().await, url: database.url(), database };
    an_accident_is_found_and_undone(scene).await;
    nothing_is_passed_over_in_silence(scene).await;
    what_cannot_be_restored_is_named(scene).await;
    a_definition_that_ddl_hides_comes_from_elsewhere(scene).await;
}
