//! What only Redis has: its modes, key templates, logins and cluster.

use std::collections::BTreeMap;

use canal_harness::{Authority, Redis, RedisOptions, eventually, free_port};
use serde_json::{Value, json};

use crate::stage::Stage;
use crate::support::numbers;
use crate::writers::Writers;

type Hash = BTreeMap<String, String>;

/// All of them, in order and joined by spaces.
async fn keys(redis: &Redis) -> String {
    let mut keys: Vec<String> = redis.query(&["KEYS", "*"]).await;
    keys.sort();
    keys.join(" ")
}

/// As in `id=1 name=a`.
async fn hash(redis: &Redis, key: &str) -> String {
    let fields: Hash = redis.query(&["HGETALL", key]).await;
    Vec::from_iter(fields.iter().map(|(name, value)| format!("{name}={value}"))).join(" ")
}

/// The fields of each entry.
async fn stream(redis: &Redis, key: &str) -> Vec<Hash> {
    let entries: Vec<(String, Hash)> = redis.query(&["XRANGE", key, "-", "+"]).await;
    entries.into_iter().map(|(_, fields)| fields).collect()
}

fn message(entry: &Hash) -> Value {
    serde_json::from_str(&entry["message"]).unwrap()
}

async fn run_each(redis: &Redis, commands: &str) {
    for command in commands.split(';') {
        redis.run(&Vec::from_iter(command.split_whitespace())).await;
    }
}

#[tokio::test]
async fn a_hash_is_its_row_and_other_keys_are_left_alone() {
    let redis = Redis::start().await;
    let setup = r"CREATE TABLE t (a VARCHAR(9), b VARCHAR(9), n FLOAT, PRIMARY KEY (a, b));
        INSERT INTO t VALUES ('x:y', 'z', 1.1), ('x', 'y:z', NULL), ('x\\', ':z', 3)";
    let mut stage = Stage::running(setup, &redis.toml("copy")).await;
    assert_eq!(keys(&redis).await, r"d:t:x:y:z d:t:x\:y:z d:t:x\\::z");
    assert_eq!(hash(&redis, r"d:t:x\:y:z").await, "a=x:y b=z n=1.1");
    assert_eq!(hash(&redis, "d:t:x:y:z").await, "a=x b=y:z");

    run_each(&redis, r"HSET d:t:x\:y:z stray 1").await;
    stage.apply("UPDATE t SET n = NULL WHERE b = 'z'; UPDATE t SET a = 'X' WHERE a = 'x'; DELETE FROM t WHERE n = 3").await;
    assert_eq!(keys(&redis).await, r"d:t:X:y:z d:t:x\:y:z");
    assert_eq!(hash(&redis, r"d:t:x\:y:z").await, "a=x:y b=z");
    assert_eq!(redis.query::<i64>(&["TTL", "d:t:X:y:z"]).await, -1);

    let others = "d:t:X:y:z:cart d:t:a:count d:t:p:q";
    run_each(&redis, "HSET d:t:X:y:z:cart a X b y:z; SET d:t:a:count 7; HSET d:t:p:q owner p kind q").await;
    stage.canal.assert_verified().await;
    run_each(&redis, r"HSET d:t:g:h a g b h; HSET d:t:X:y:z n 0; DEL d:t:x\:y:z; SET d:t:x\:y:z 1").await;
    stage
        .canal
        .assert_repairs(&["d.t surplus d:t:g:h", "d.t differing d:t:X:y:z", r"d.t missing d:t:x\:y:z"])
        .await;
    stage.apply("TRUNCATE t").await;
    assert_eq!(keys(&redis).await, others);

    stage.apply("CREATE TABLE `a*` (id DECIMAL(4, 1) PRIMARY KEY); INSERT INTO `a*` VALUES (1.5)").await;
    stage
        .apply(
            "ALTER TABLE `a*` MODIFY id DECIMAL(5, 2); CREATE TABLE ab LIKE `a*`; INSERT INTO ab VALUES (2)",
        )
        .await;
    assert_eq!(keys(&redis).await, format!("d:a*:1.50 d:ab:2.00 {others}"));
    stage
        .apply(
            "DROP TABLE `a*`; ALTER TABLE ab ADD n INT DEFAULT 7, DROP PRIMARY KEY, ADD PRIMARY KEY (n, id)",
        )
        .await;
    assert_eq!(keys(&redis).await, format!("d:ab:7:2.00 {others}"));
}

#[tokio::test]
async fn json_is_kept_under_a_unique_column_until_it_expires() {
    let redis = Redis::start().await;
    let setup = r#"CREATE TABLE t (id BIGINT UNSIGNED PRIMARY KEY, mail VARCHAR(9) NOT NULL UNIQUE, price DECIMAL(9, 2),
            doc JSON, raw BLOB, at DATETIME(1));
        INSERT INTO t VALUES (~0, 'a"é', 1.5, '{"mail": [1, null]}', x'00ff', '2024-01-02 03:04:05.6'),
            (2, 'b', NULL, NULL, NULL, NULL)"#;
    let sink = redis.toml("copy") + "mode = 'JSON'\nkey = 'user:{{{Mail}}}'\nexpire = '1h'";
    let mut stage = Stage::running(setup, &sink).await;
    let row = async |key| serde_json::from_str::<Value>(&redis.query::<String>(&["GET", key]).await).unwrap();
    let mut first = row("user:{a\"é}").await;
    // MariaDB's JSON is text.
    let document = first.as_object_mut().unwrap().remove("doc").unwrap();
    assert_eq!(
        document.as_str().map_or(document.clone(), |it| it.parse().unwrap()),
        json!({"mail": [1, null]})
    );
    assert_eq!(
        first,
        json!({"id": u64::MAX, "mail": "a\"é", "price": 1.5, "raw": "AP8=", "at": "2024-01-02 03:04:05.6"})
    );
    assert!((1..=3600).contains(&redis.query::<i64>(&["TTL", "user:{b}"]).await));

    stage
        .apply("BEGIN; UPDATE t SET mail = 'c' WHERE id = 2; UPDATE t SET mail = 'b' WHERE id > 2; COMMIT")
        .await;
    assert_eq!(keys(&redis).await, "user:{b} user:{c}");
    assert_eq!(
        row("user:{c}").await,
        json!({"id": 2, "mail": "c", "price": null, "doc": null, "raw": null, "at": null})
    );
    run_each(&redis, r#"DEL user:{c}; SET user:{x} {"doc":{"mail":"x"}}; SET user:{y} plain"#).await;
    stage.canal.assert_verified().await;
    run_each(&redis, r#"SET user:{z} {"mail":"z"}; SET user:{c} {"id":3,"mail":"c"}"#).await;
    stage.canal.assert_repairs(&["d.t surplus user:{z}", "d.t differing user:{c}"]).await;
    stage.apply("DROP TABLE t").await;
    assert_eq!(keys(&redis).await, "user:{x} user:{y}");
}

#[tokio::test]
async fn a_change_deletes_the_old_key_and_the_new() {
    let redis = Redis::start().await;
    run_each(
        &redis,
        "MSET cart:1 x cart:2 x cart:3 x cart:4 x cart:-5 x cart:5:lock x cart:all x cart:a:b x",
    )
    .await;
    let setup = "CREATE TABLE line (owner INT NOT NULL, n INT); INSERT INTO line VALUES (1, 0), (4, 0);
        CREATE TABLE named (id INT PRIMARY KEY, owner VARCHAR(9))";
    let mut stage =
        Stage::running(setup, &(redis.toml("copy") + "mode = 'delete'\nkey = 'cart:{owner}'")).await;
    stage.apply("UPDATE line SET owner = 2 WHERE owner = 1; INSERT INTO named VALUES (1, 'a:b')").await;
    assert_eq!(keys(&redis).await, "cart:-5 cart:3 cart:4 cart:5:lock cart:all");

    stage.apply("TRUNCATE named").await;
    stage.canal.logged("cannot be told from other keys that match `cart:*`").await;
    assert_eq!(keys(&redis).await, "cart:-5 cart:3 cart:4 cart:5:lock cart:all");
    stage.apply("TRUNCATE line").await;
    assert_eq!(keys(&redis).await, "cart:5:lock cart:all");
    let (code, said) = stage.canal.verify(&[]).await;
    assert!(code == 2 && said.contains("only removes"), "{said}");
}

#[tokio::test]
async fn a_stream_has_the_messages_of_its_table() {
    let redis = Redis::start().await;
    let setup = "CREATE TABLE t (id INT PRIMARY KEY); INSERT INTO t VALUES (0); CREATE TABLE bare (n INT)";
    let sink = "mode = 'stream'\nmessage_keys = true\nevent_ids = true\nmax_length = 150\nexpire = '1h'";
    let mut stage = Stage::running(setup, &(redis.toml("copy") + sink)).await;
    stage.apply("UPDATE t SET id = 1000; INSERT INTO bare VALUES (1); TRUNCATE bare").await;
    let rows =
        |entries: Vec<Hash>| Vec::from_iter(entries.iter().map(message).filter(|it| it["data"].is_array()));
    let (entries, bare) = (stream(&redis, "d:t").await, stream(&redis, "d:bare").await);
    let last = entries.last().unwrap().clone();
    assert_eq!(Vec::from_iter(rows(entries).iter().map(|it| it["data"][0]["id"].clone())), ["0", "1000"]);
    assert_eq!(last["key"], r#"{"database":"d","table":"t","key":{"id":"1000"}}"#);
    assert_eq!(message(&last)["eventId"], last["canal.id"]);
    assert_eq!(message(bare.last().unwrap())["type"], "TRUNCATE");
    assert_eq!(rows(bare).len(), 1);

    stage.apply(&format!("INSERT INTO t SELECT n FROM {}", numbers(600))).await;
    assert!((150..300).contains(&stream(&redis, "d:t").await.len()));
    assert!((1..=3600).contains(&redis.query::<i64>(&["TTL", "d:t"]).await));

    run_each(&redis, "SET d:t taken").await;
    stage.source.run("DELETE FROM t WHERE id = 1").await;
    stage.canal.until_stopped(&["WRONGTYPE", "delete that key"]).await;
    run_each(&redis, "DEL d:t").await;
    stage.retry().await;
    assert_eq!(message(&stream(&redis, "d:t").await[0])["type"], "DELETE");
}

#[tokio::test]
async fn a_template_must_tell_rows_and_tables_apart() {
    let redis = Redis::start().await;
    let setup =
        "CREATE TABLE t (a INT, b INT, c INT UNIQUE, PRIMARY KEY (a, b)); INSERT INTO t VALUES (1, 2, 3)";
    let (mut stage, sink) = (Stage::new(setup).await, |key| format!("{}key = '{key}'", redis.toml("copy")));
    for (key, fault) in [
        ("k:{a}", "put {$key} or {a} and {b} in the sink's key"),
        ("k:{c}", "two rows of d.t could get the same key"),
        ("k:{id}", "d.t has no column `id`"),
        ("k:{a}{b}", "put a separator"),
        ("k:{$table}", "all rows would have the same key"),
    ] {
        stage.check(&sink(key)).await.error(fault);
    }
    stage.start(&sink("k:{b}-{a}")).await;
    stage.source.run("CREATE TABLE u LIKE t; INSERT INTO u VALUES (1, 2, 4); DROP TABLE u").await;
    stage.canal.until_stopped(&["d.t", "d.u", "would have the same keys"]).await;
    assert_eq!(hash(&redis, "k:2-1").await, "a=1 b=2 c=3");
    stage.canal.kill().await;
    stage.source.run("CREATE TABLE u LIKE t").await;
    stage.canal.check(&[]).await.error("would have the same keys");
}

#[tokio::test]
async fn a_reader_sees_whole_hashes_and_troubles_pass() {
    let settings =
        &["enable-debug-command yes", "rdbcompression no", "loading-process-events-interval-bytes 1024"];
    let redis = Redis::start_with(RedisOptions { settings, ..RedisOptions::default() }).await;
    let setup = format!(
        "CREATE TABLE t (id INT PRIMARY KEY, a INT, b INT, pad TEXT);
        INSERT INTO t SELECT n, 0, NULL, REPEAT('x', 1100) FROM {}",
        numbers(100)
    );
    let mut stage = Stage::running(&setup, &(redis.toml("copy") + "expire = '1h'")).await;
    let script = ["UPDATE t SET a = IF(# % 2, NULL, #), b = IF(# % 2, #, NULL)"];
    let writers = Writers::start(&stage.database, "d", &stage.canal, &script, 300).await;
    let (mut reader, mut versions) = (redis.connection().await, Vec::new());
    while versions.len() < 20 {
        let row: Hash = ::redis::AsyncCommands::hgetall(&mut reader, "d:t:50").await.unwrap();
        assert!(row.len() == 3 && row.contains_key("a") != row.contains_key("b"), "{row:?}");
        versions.push(row);
        versions.dedup();
    }
    writers.stop().await;
    stage.settle().await;
    assert!((1..=3600).contains(&redis.query::<i64>(&["TTL", "d:t:50"]).await));

    let follow = format!("REPLICAOF 127.0.0.1 {}", free_port());
    for (trouble, words, remedy) in [
        ("CONFIG SET maxmemory 1", "OOM", "CONFIG SET maxmemory 0"),
        (&follow, "read-only replica", "REPLICAOF NO ONE"),
    ] {
        run_each(&redis, trouble).await;
        stage.source.run("UPDATE t SET pad = CONCAT(pad, 'y') WHERE id = 1").await;
        stage.canal.until_error("reconnecting", &[words]).await;
        assert_eq!(redis.query::<usize>(&["HLEN", "d:t:1"]).await, 3);
        run_each(&redis, remedy).await;
        stage.settle().await;
    }
    let reload = run_each(&redis, "CONFIG SET key-load-delay 100000; DEBUG RELOAD");
    let meanwhile = async {
        let is_loading =
            async || redis.query::<String>(&["INFO", "persistence"]).await.contains("\nloading:1");
        eventually("Redis to load", async || is_loading().await.then_some(())).await;
        stage.source.run("DELETE FROM t WHERE id = 2").await;
        stage.canal.until_error("reconnecting", &["LOADING"]).await;
        run_each(&redis, "CONFIG SET key-load-delay 0").await;
    };
    tokio::join!(reload, meanwhile);
    stage.settle().await;
    assert!(stage.canal.log().contains("READONLY"));
    assert_eq!(redis.query::<usize>(&["HSTRLEN", "d:t:1", "pad"]).await, 1102);
    assert_eq!(redis.query::<usize>(&["DBSIZE"]).await, 99);
}

#[tokio::test]
async fn logins_rights_and_certificates_are_checked() {
    let authority = Authority::new("ours");
    let settings = &["user writer on >Pa55word ~d:* +@write +@read +@transaction +select"];
    let redis = Redis::start_with(RedisOptions { password: true, tls: Some(&authority), settings }).await;
    let mut stage = Stage::new("CREATE TABLE t (id INT PRIMARY KEY); INSERT INTO t VALUES (1)").await;
    stage.canal.write("ours.pem", authority.pem());
    stage.canal.write("other.pem", Authority::new("other").pem());
    let sink = format!(
        "[sinks.copy]\ntype = 'redis'\nurl = 'rediss://writer:Pa55word@localhost:{}/3'\ntls.ca = 'ours.pem'\n",
        redis.port()
    );
    stage.check(&sink).await.fine("is Redis 8.");
    stage.check(&sink.replace("writer:Pa55word", &format!(":{}", Redis::PASSWORD))).await.fine("is Redis 8.");
    stage.check(&format!("{sink}mode = 'stream'\nkey = 'd:log'")).await.fine("the broker answers");
    for (sink, fault) in [
        (sink.replace("Pa55word", "wrong"), "WRONGPASS"),
        (sink.replace("writer:Pa55word@", ""), "NOAUTH"),
        (sink.replace("/3", "/99"), "DB index is out of range"),
        (sink.replace("ours.pem", "other.pem"), "invalid peer certificate"),
        (sink.replace("rediss", "redis").replace("tls.ca", "#"), "whether it expects TLS"),
        (sink.replace("/3", "") + "cluster = true", "set cluster = false"),
        (format!("{sink}key = 'other:{{id}}'"), "NOPERM"),
        (format!("{sink}mode = 'stream'\nkey = 'log'"), "NOPERM"),
    ] {
        stage.check(&sink).await.error(fault);
    }
    let keyspace = async || redis.query::<String>(&["INFO", "keyspace"]).await;
    assert!(!keyspace().await.contains("keys="), "a check writes nothing");

    let (port, dead) = (redis.port().to_string(), free_port().to_string());
    stage.start(&format!("{}nodes = ['localhost:{port}']", sink.replace(&port, &dead))).await;
    assert!(keyspace().await.contains("db3:keys=1,"));
    run_each(&redis, "ACL SETUSER writer -hset").await;
    stage.source.run("INSERT INTO t VALUES (2)").await;
    stage.canal.until_stopped(&["NOPERM", "hset"]).await;
    run_each(&redis, "ACL SETUSER writer +hset").await;
    stage.retry().await;
    stage.canal.assert_verified().await;
    assert!(!stage.canal.log().contains("Pa55word"));
}

/// One slot on its way to the next node, in the steps that `redis-cli --cluster reshard` takes.
struct Move<'a> {
    slot: String,
    from: &'a Redis,
    to: &'a Redis,
}

async fn id(node: &Redis) -> String {
    node.query(&["CLUSTER", "MYID"]).await
}

/// The number of the node that has `key`.
async fn holder(nodes: &[Redis], key: &str) -> usize {
    let held = futures::future::join_all(nodes.iter().map(keys)).await;
    held.iter().position(|keys| keys.split(' ').any(|it| it == key)).unwrap()
}

impl<'a> Move<'a> {
    async fn begin(nodes: &'a [Redis], key: &str) -> Self {
        let number = holder(nodes, key).await;
        let (from, to) = (&nodes[number], &nodes[(number + 1) % nodes.len()]);
        let slot = from.query::<u16>(&["CLUSTER", "KEYSLOT", key]).await.to_string();
        to.run(&["CLUSTER", "SETSLOT", &slot, "IMPORTING", &id(from).await]).await;
        from.run(&["CLUSTER", "SETSLOT", &slot, "MIGRATING", &id(to).await]).await;
        Self { slot, from, to }
    }

    async fn carry_keys(&self) {
        for key in self.from.query::<Vec<String>>(&["CLUSTER", "GETKEYSINSLOT", &self.slot, "99"]).await {
            self.from.run(&["MIGRATE", "127.0.0.1", &self.to.port().to_string(), &key, "0", "60000"]).await;
        }
    }

    async fn end(self, nodes: &[Redis]) {
        for node in [self.to, self.from].into_iter().chain(nodes) {
            node.run(&["CLUSTER", "SETSLOT", &self.slot, "NODE", &id(self.to).await]).await;
        }
    }
}

#[tokio::test]
async fn a_cluster_keeps_each_keys_order_while_slots_move() {
    let nodes = Redis::start_cluster(RedisOptions::default()).await;
    let setup =
        format!("CREATE TABLE t (id INT PRIMARY KEY, v INT); INSERT INTO t SELECT n, 0 FROM {}", numbers(30));
    let mut stage = Stage::new(&setup).await;
    stage.check(&nodes[0].toml("copy")).await.error("set cluster = true");
    let sinks = format!(
        "{}cluster = true\n{}cluster = true\nmode = 'stream'\nkey = 'log'\nsnapshot = 'never'",
        nodes[0].toml("copy"),
        nodes[1].toml("log")
    );
    stage.check(&sinks).await.fine("as a cluster");
    stage.start(&sinks).await;
    let update = "UPDATE t SET v = v + 1 WHERE id = 7";
    stage.apply(update).await;
    let errors = async || {
        let each = nodes.iter().map(|node| node.query::<String>(&["INFO", "errorstats"]));
        futures::future::join_all(each).await.concat()
    };
    assert!(!errors().await.contains("errorstat_"), "each key goes straight to its node");

    for key in ["d:t:7", "log"] {
        let moving = Move::begin(&nodes, key).await;
        stage.apply(update).await;
        moving.carry_keys().await;
        stage.apply(update).await;
        moving.end(&nodes).await;
        stage.apply(update).await;
    }
    assert!(errors().await.contains("errorstat_ASK") && errors().await.contains("errorstat_MOVED"));
    let writers = Writers::start(&stage.database, "d", &stage.canal, &[update], 50).await;
    for key in ["d:t:7", "log"].repeat(3) {
        let moving = Move::begin(&nodes, key).await;
        moving.carry_keys().await;
        moving.end(&nodes).await;
    }
    writers.stop().await;
    stage.settle().await;
    let last: u32 = stage.source.value("SELECT v FROM t WHERE id = 7").await.parse().unwrap();
    let entries = stream(&nodes[holder(&nodes, "log").await], "log").await;
    let versions =
        entries.iter().map(|entry| message(entry)["data"][0]["v"].as_str().unwrap().parse().unwrap());
    assert_eq!(versions.collect::<Vec<u32>>(), Vec::from_iter(1..=last));
    let node = &nodes[holder(&nodes, "d:t:7").await];
    assert_eq!(hash(node, "d:t:7").await, format!("id=7 v={last}"));
    run_each(node, "HSET d:t:7 v 0").await;
    stage.canal.assert_repairs(&["d.t differing d:t:7"]).await;

    let moving = Move::begin(&nodes, "d:t:7").await;
    stage.source.run("TRUNCATE t").await;
    stage.canal.logged("the cluster is moving slots").await;
    moving.carry_keys().await;
    moving.end(&nodes).await;
    stage.settle().await;
    assert_eq!(futures::future::join_all(nodes.iter().map(keys)).await.concat(), "log");
}
