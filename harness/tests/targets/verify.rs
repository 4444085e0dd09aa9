//! `canal verify` against real targets.

use canal_harness::{Database, Flavor, Oracle, TargetKind, eventually, http};

use crate::pool::{self, Lease};
use crate::support::{Scene, mariadb, numbers};
use crate::writers::Writers;

on_both!(
    the_least_difference_is_named_and_repaired,
    every_type_is_equal_to_its_copy,
    rows_with_no_key_are_counted,
    a_large_table_is_compared_in_ranges,
    merged_shards_are_told_apart,
    the_members_of_a_group_are_told_apart,
    conditions_masks_and_routes_are_honoured,
    writes_raise_no_alarm,
    a_repair_under_writes_overtakes_no_change,
    changes_that_the_binlog_hides_raise_no_alarm,
    ddl_raises_no_alarm,
    what_cannot_be_told_is_said_so,
    a_repair_spares_what_is_the_users,
    a_repair_spares_the_rows_of_another_sink,
);

async fn the_least_difference_is_named_and_repaired(kind: TargetKind) {
    let setup = format!(
        "CREATE TABLE t (id INT PRIMARY KEY, price DECIMAL(20, 8), f FLOAT, name VARCHAR(9), code INT UNIQUE);
        INSERT INTO t SELECT n, n + 0.12345678, 1, 'a', n FROM {}",
        numbers(500)
    );
    let mut scene = Scene::copying(kind, &setup, "").await;
    assert!(scene.assert_verified().await.contains("d.t: equal, 500 rows\n"));

    let damage = "UPDATE d.t SET price = 7.12345679 WHERE id = 7; UPDATE d.t SET f = 1.0000001 WHERE id = 8;
        UPDATE d.t SET name = 'A' WHERE id = 9; UPDATE d.t SET name = 'a ' WHERE id = 10;
        UPDATE d.t SET name = NULL WHERE id = 11; UPDATE d.t SET id = -5 WHERE id = 12;
        UPDATE d.t SET code = 0 WHERE id = 13; UPDATE d.t SET code = 13 WHERE id = 14; UPDATE d.t SET code = 14 WHERE id = 13";
    scene.copy.run(damage).await;
    let (code, said) = scene.verify(&[]).await;
    let report = "d.t: different, 500 rows, 1 missing, 1 surplus, 7 differing
  surplus    id = -5
  missing    id = 12
  differing  id = 7 (in price)
  differing  id = 8 (in f)
  differing  id = 9 (in name)
  differing  id = 10 (in name)
  differing  id = 11 (in name)
  differing  id = 13 (in code)
  differing  id = 14 (in code)
fence.marks: equal, 1 row
The copy differs from its source in 1 of 2 tables.
";
    assert_eq!((code, &*said), (1, report));
    assert!(scene.oracle.compare_database("d").await.is_err(), "only a repair writes");

    let (code, said) = scene.verify(&["--repair"]).await;
    assert!(
        code == 0 && said.contains("7 differing, 9 repaired") && said.contains("repair of 9 rows"),
        "{said}"
    );
    scene.assert_equal().await;
    scene.assert_verified().await;
}

async fn every_type_is_equal_to_its_copy(kind: TargetKind) {
    let columns = r#"a BIGINT UNSIGNED, b DECIMAL(9, 3) ZEROFILL, c FLOAT, e DOUBLE, f BIT(64), g YEAR, h DATE, i TIME(3),
        j DATETIME(6), k TIMESTAMP(2) NULL, l CHAR(5) CHARSET latin1, m TEXT CHARSET gbk, n BINARY(3), o BLOB,
        p ENUM('x', 'é'), q SET('x', 'y'), r JSON, s GEOMETRY"#;
    let rows = r#"(18446744073709551615, 1.5, 0.1, 1e-300, ~0, 2155, '2024-02-29', '-838:00:00.5', '1000-01-01 00:00:00.1',
        '2024-01-01', 'é', '汉\t\\', 'a', x'00ff', 'é', 'x,y', '{"b": [1.50, "\\u00e9"], "a": null}', POINT(1, 2)),
        (0, 0, -0e0, 0, 0, 0, '0000-00-00', 0, '0000-00-00', 0, '', 'a\0', '', '', '', '', 'null', NULL),
        (1, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL)"#;
    let setup = format!(
        "SET sql_mode = ''; CREATE TABLE keyed ({columns}, PRIMARY KEY (a)); CREATE TABLE bare ({columns});
        INSERT INTO keyed VALUES {rows}; INSERT INTO bare VALUES {rows}"
    );
    let stand_ins = if kind == TargetKind::Postgres { Oracle::STAND_INS } else { "" };
    let mut scene = Scene::copying(kind, &setup, stand_ins).await;
    scene.assert_verified().await;

    // The rows that the stream has written, and those of a repair, are no different.
    scene
        .apply(&format!("DELETE FROM keyed; INSERT INTO keyed VALUES {rows}; INSERT INTO bare VALUES {rows}"))
        .await;
    scene.assert_verified().await;
    scene.copy.run("DELETE FROM d.keyed; UPDATE d.bare SET a = 5").await;
    let (code, said) = scene.verify(&["--repair"]).await;
    assert!(code == 0 && said.contains("after the repair of 15 rows"), "{said}");
    scene.assert_equal().await;
}

async fn rows_with_no_key_are_counted(kind: TargetKind) {
    let setup = "CREATE TABLE t (n INT, name VARCHAR(5));
        INSERT INTO t VALUES (1, 'a'), (1, 'a'), (1, 'a'), (2, NULL), (2, NULL), (3, 'c'), (4, 'd')";
    let mut scene = Scene::copying(kind, setup, "").await;
    // Pairs of equal rows cancel out under XOR, and values that change places keep the sum of their column.
    let damage = "INSERT INTO d.t VALUES (1, 'a'), (1, 'a'), (1, 'A'); DELETE FROM d.t WHERE n = 2;
        UPDATE d.t SET n = 7 - n WHERE n > 2";
    scene.copy.run(damage).await;
    assert!(scene.verify(&[]).await.1.contains("surplus    n = 1, name = a (2 times)\n"));
    let rows = [
        "d.t surplus n = 1, name = a",
        "d.t surplus n = 1, name = A",
        "d.t missing n = 2, name = NULL",
        "d.t missing n = 3, name = c",
        "d.t missing n = 4, name = d",
        "d.t surplus n = 4, name = c",
        "d.t surplus n = 3, name = d",
    ];
    scene.assert_repairs(&rows).await;
    scene.assert_equal().await;
}

async fn a_large_table_is_compared_in_ranges(kind: TargetKind) {
    let setup = format!(
        "CREATE TABLE t (id BIGINT PRIMARY KEY, v INT); INSERT INTO t SELECT n * n - 100, n FROM {};
        CREATE TABLE texts (name VARCHAR(9), v INT, PRIMARY KEY (name, v)); INSERT INTO texts SELECT v % 7, v FROM t",
        numbers(30_000)
    );
    let mut scene = Scene::copying(kind, &setup, "").await;
    assert!(scene.assert_verified().await.contains("d.t: equal, 30000 rows"));
    let damage = "INSERT INTO d.t VALUES (-900, 0), (65437, 0), (65438, 0), (9000000000, 0);
        UPDATE d.t SET v = 0 WHERE v IN (256, 257, 30000); DELETE FROM d.texts WHERE v = 50";
    scene.copy.run(damage).await;
    let rows = [
        "d.t surplus id = -900",
        "d.t differing id = 65436",
        "d.t surplus id = 65437",
        "d.t surplus id = 65438",
        "d.t differing id = 65949",
        "d.t differing id = 899999900",
        "d.t surplus id = 9000000000",
        "d.texts missing name = 1, v = 50",
    ];
    scene.assert_repairs(&rows).await;

    // More rows than are listed, and than one round holds.
    scene.copy.run("UPDATE d.texts SET name = 'x'").await;
    let (code, said) = scene.verify(&["--repair"]).await;
    let counts = "30000 missing, 30000 surplus, 60000 repaired";
    assert!(code == 0 && said.contains(counts) && said.contains("\n  and 59000 more\n"), "{said:.500}");
    scene.assert_equal().await;
}

async fn merged_shards_are_told_apart(kind: TargetKind) {
    let setup = "CREATE TABLE a_1 (id INT PRIMARY KEY, n INT); CREATE TABLE a_2 (id INT PRIMARY KEY, more INT, n INT);
        INSERT INTO a_1 VALUES (1, 1), (2, 2); INSERT INTO a_2 VALUES (1, 5, 1), (2, 5, 2);
        CREATE TABLE b_1 (id INT PRIMARY KEY, n INT); CREATE TABLE b_2 (n BIGINT, id INT PRIMARY KEY);
        INSERT INTO b_1 VALUES (1, 10), (3, 30); INSERT INTO b_2 VALUES (20, 2), (40, 4)";
    let routes = r"routes = [{ from = 'd\.a_\d', to = 'r.a', source_column = 'shard' }, { from = 'd\.b_\d', to = 'r.b' }]";
    let mut scene = Scene::copying(kind, setup, routes).await;
    assert!(scene.assert_verified().await.contains("r.a: equal, 4 rows\nr.b: equal, 4 rows"));
    let damage = "UPDATE r.a SET more = 6 WHERE shard = 'd.a_2' AND id = 1;
        UPDATE r.a SET shard = 'd.a_9' WHERE shard = 'd.a_1' AND id = 2;
        UPDATE r.b SET n = 0 WHERE id = 2; UPDATE r.b SET id = 5 WHERE id = 4";
    scene.copy.run(damage).await;
    let rows = [
        "r.a differing shard = d.a_2, id = 1",
        "r.a missing shard = d.a_1, id = 2",
        "r.a surplus shard = d.a_9, id = 2",
        "r.b differing id = 2",
        "r.b missing id = 4",
        "r.b surplus id = 5",
    ];
    scene.assert_repairs(&rows).await;
    let merged =
        "SELECT id, n, 'd.a_1' shard, NULL more FROM a_1 UNION ALL SELECT id, n, 'd.a_2', more FROM a_2";
    scene.assert_holds("r.a", merged).await;
    scene.assert_holds("r.b", "SELECT id, n FROM b_1 UNION ALL SELECT id, n FROM b_2").await;

    scene.source.run("ALTER TABLE b_1 ADD lone INT").await;
    let (code, said) = scene.verify(&[]).await;
    assert!(
        code == 2 && said.contains("r.b: could not tell") && said.contains("not compared: lone"),
        "{said}"
    );
}

async fn the_members_of_a_group_are_told_apart(kind: TargetKind) {
    let first = Database::start(Flavor::any_mysql(), &["--gtid-mode=ON", "--enforce-gtid-consistency=ON"]);
    let (first, other) = tokio::join!(first, Database::start(mariadb(), &["--server-id=2"]));
    let mut scene = Scene::on(Lease::own(first), pool::target(kind).await).await;
    let setup = "CREATE TABLE t (id INT PRIMARY KEY, n INT); INSERT INTO t VALUES (1, 1), (2, 2)";
    scene.source.run(setup).await;
    other.session().await.run(&format!("CREATE DATABASE d; USE d; {setup}")).await;
    let member = |port: u16| format!("[[sources]]\naddress = '127.0.0.1:{port}'\n");
    let toml = [
        format!("[source]\nuser = '{}'\npassword = '{}'\ngtid = true\n", Database::USER, Database::PASSWORD),
        member(scene.database.port()),
        member(other.port()),
        scene.target.toml("copy"),
        r"routes = [{ from = 'd\.t', source_column = 'origin' }]".to_owned(),
    ];
    scene.canal.write("example/instance.toml", toml.concat());
    scene.canal.start().await;
    scene.settle().await;
    assert!(scene.assert_verified().await.contains("d.t: equal, 4 rows"));
    let writers = Writers::start(
        &scene.database,
        "d",
        &scene.canal,
        &["UPDATE t SET n = # WHERE id = 1; DO SLEEP(0.002)"],
        30,
    )
    .await;
    scene.copy.run("UPDATE d.t SET n = 0 WHERE origin = '2:d.t' AND id = 1").await;
    scene.assert_repairs(&["d.t differing origin = 2:d.t, id = 1"]).await;
    writers.stop().await;
}

async fn conditions_masks_and_routes_are_honoured(kind: TargetKind) {
    let setup = "CREATE TABLE t (id INT PRIMARY KEY, mail VARCHAR(30), phone VARCHAR(9), secret TEXT, n INT);
        INSERT INTO t VALUES (1, 'a@b.example', '123', 'x', 1), (2, 'c@d.example', '456', 'y', 0), (3, NULL, '789', 'z', 1);
        CREATE TABLE other SELECT 1 n";
    let settings = r"tables = ['d\.t', 'fence\..*']
        where = ['d\.t: n > 0']
        mask = ['d\.t: mail/phone=null']
        routes = [{ from = 'd\.t', to = 'r.u', columns = { id = 'number' }, exclude_columns = ['secret'] }]";
    let mut scene = Scene::copying(kind, setup, settings).await;
    // The sink stores no checkpoint for these.
    scene
        .source
        .run("UPDATE other SET n = 2; UPDATE t SET phone = '0' WHERE id = 2; FLUSH BINARY LOGS")
        .await;
    assert!(scene.assert_verified().await.contains("r.u: equal, 2 rows"));
    let before = scene.shown("SELECT * FROM r.u ORDER BY 1").await;
    scene
        .copy
        .run(
            "UPDATE r.u SET mail = 'a@b' WHERE number = 1; UPDATE r.u SET number = 2, n = 0 WHERE number = 3",
        )
        .await;
    scene
        .assert_repairs(&["r.u differing number = 1", "r.u surplus number = 2", "r.u missing number = 3"])
        .await;
    assert_eq!(scene.shown("SELECT * FROM r.u ORDER BY 1").await, before);
    assert!(!before.contains("example") && !before.contains("123"), "{before}");
}

fn busy_tables() -> String {
    format!(
        "CREATE TABLE t (id INT PRIMARY KEY, n INT); INSERT INTO t SELECT n, 0 FROM {};
        CREATE TABLE bare (n INT); INSERT INTO bare VALUES (0), (-1);
        CREATE TABLE plain (id INT PRIMARY KEY, n INT) ENGINE = MyISAM; INSERT INTO plain SELECT * FROM t WHERE id <= 50;
        CREATE TABLE parent (id INT PRIMARY KEY); INSERT INTO parent VALUES (-1);
        CREATE TABLE child (id INT PRIMARY KEY, parent INT, n INT,
            FOREIGN KEY (parent) REFERENCES parent (id) ON DELETE CASCADE);
        INSERT INTO child VALUES (-1, -1, 0), (-2, -1, 0)",
        numbers(2_000)
    )
}

/// A hot row, rows that come, move and go, a hot row with no key, XA, a table with no transactions, and cascades.
const WRITES: [&str; 4] = [
    "UPDATE t SET n = n + 1 WHERE id = 1; UPDATE bare SET n = n + 1 WHERE n >= 0; DO SLEEP(0.002)",
    "INSERT INTO t VALUES (100000 + #, 0); UPDATE t SET id = -id WHERE id = 99999 + #; DELETE FROM t WHERE id = -99990 - #;
        UPDATE plain SET n = # WHERE id = 1 + # % 50; DO SLEEP(0.002)",
    "XA START 'x'; UPDATE t SET n = # WHERE id = 500 + # % 1000; XA END 'x'; XA PREPARE 'x'; DO SLEEP(0.005); XA COMMIT 'x'",
    "INSERT INTO parent VALUES (#); INSERT INTO child VALUES (#, #, 0); DELETE FROM parent WHERE id = # - 3 AND id >= 0;
        DO SLEEP(0.002)",
];

async fn writes_raise_no_alarm(kind: TargetKind) {
    for flavor in Flavor::all() {
        let mut scene = Scene::between(flavor, kind).await;
        scene.source.run(&busy_tables()).await;
        scene.start("").await;
        let writers = Writers::start(&scene.database, "d", &scene.canal, &WRITES, 30).await;
        for _ in 0..8 {
            scene.assert_verified().await;
            scene.source.run("FLUSH BINARY LOGS").await;
        }
        writers.stop().await;
        scene.assert_equal().await;
    }
}

async fn a_repair_under_writes_overtakes_no_change(kind: TargetKind) {
    let mut scene = Scene::copying(kind, &busy_tables(), "").await;
    let writers = Writers::start(&scene.database, "d", &scene.canal, &WRITES, 30).await;
    let damage = "UPDATE d.t SET n = 5 WHERE id = 2; DELETE FROM d.bare WHERE n = -1;
        UPDATE d.child SET n = 5 WHERE id = -1; UPDATE d.child SET id = -3 WHERE id = -2";
    scene.copy.run(damage).await;
    let rows = [
        "d.t differing id = 2",
        "d.bare missing n = -1",
        "d.child differing id = -1",
        "d.child missing id = -2",
        "d.child surplus id = -3",
    ];
    scene.assert_repairs(&rows).await;

    // Each of these rows changes once in a while, so a stale repair of one would last.
    for _ in 0..3 {
        scene.copy.run("UPDATE d.t SET n = -7 WHERE id BETWEEN 500 AND 1500").await;
        let (code, said) = scene.verify(&["--repair"]).await;
        assert!(code == 0 && said.contains("repaired"), "{said:.500}");
        scene.assert_verified().await;
    }
    writers.stop().await;
    scene.assert_equal().await;
}

/// A row that goes to and fro unseen can look the same in any number of rounds.
async fn changes_that_the_binlog_hides_raise_no_alarm(kind: TargetKind) {
    let setup = "CREATE TABLE parent (id INT PRIMARY KEY); INSERT INTO parent VALUES (1);
        CREATE TABLE child (id INT PRIMARY KEY, parent INT, FOREIGN KEY (parent) REFERENCES parent (id) ON UPDATE CASCADE);
        INSERT INTO child VALUES (1, 1); CREATE TABLE t (id INT PRIMARY KEY, n INT); INSERT INTO t VALUES (1, 0), (2, 0)";
    let mut scene = Scene::copying(kind, setup, "").await;
    let writers = Writers::start(
        &scene.database,
        "d",
        &scene.canal,
        &["UPDATE parent SET id = -id; DO SLEEP(0.002)"],
        30,
    )
    .await;
    for _ in 0..6 {
        let (code, said) = scene.verify(&[]).await;
        assert!(code == 0 || code == 2 && said.contains("never rest"), "{said}");
    }
    writers.stop().await;

    let minimal = "SET binlog_row_image = MINIMAL; UPDATE t SET n = n + 1 WHERE id = 1; DO SLEEP(0.002)";
    let writers = Writers::start(&scene.database, "d", &scene.canal, &[minimal], 30).await;
    scene.copy.run("UPDATE d.t SET n = 5 WHERE id = 2").await;
    scene.assert_lists(&[], 1, &["d.t differing id = 2"]).await;
    writers.stop().await;
    scene.assert_repairs(&["d.t differing id = 2"]).await;
}

async fn ddl_raises_no_alarm(kind: TargetKind) {
    let setup = "CREATE TABLE t (id INT PRIMARY KEY); CREATE TABLE s_a LIKE t; INSERT INTO s_a VALUES (1)";
    let routes = r"routes = [{ from = 'd\.s_.*', to = 'r.s', source_column = 'shard' }]";
    let mut scene = Scene::copying(kind, setup, routes).await;
    let scripts = [
        "INSERT INTO t VALUES (#); ALTER TABLE t ADD c INT DEFAULT #; DO SLEEP(0.1); ALTER TABLE t DROP c; TRUNCATE t;
            DO SLEEP(0.2)",
        "CREATE TABLE s_# LIKE s_a; INSERT INTO s_# VALUES (1); DO SLEEP(0.1); DROP TABLE s_#; DO SLEEP(0.2)",
    ];
    let writers = Writers::start(&scene.database, "d", &scene.canal, &scripts, 0).await;
    for _ in 0..8 {
        let (code, said) = scene.verify(&["--repair"]).await;
        assert!(code != 1 && !said.contains("repair"), "{said}");
    }
    writers.stop().await;
    scene.settle().await;
    scene.assert_verified().await;
}

async fn what_cannot_be_told_is_said_so(kind: TargetKind) {
    let mut scene = Scene::new(kind).await;
    let assert_unknown = async |scene: &Scene, words: &str| {
        let (code, said) = scene.verify(&[]).await;
        assert!(code == 2 && said.contains(words) && said.contains("could not be told"), "{code}: {said}");
    };
    scene
        .source
        .run(&format!("CREATE TABLE t (id INT PRIMARY KEY, n INT) SELECT n id, n FROM {}", numbers(600)))
        .await;
    scene.configure("[snapshot]\nrows_per_second = 10\n");
    assert_unknown(&scene, "only the running server").await;
    scene.canal.start().await;
    assert_unknown(&scene, "the snapshot of d.t is not finished").await;
    scene.reload("").await;
    scene.settle().await;

    let unknown_sink = scene.canal.command(&["verify", "example", "--sink", "none"]).output().await.unwrap();
    assert_eq!(unknown_sink.status.code(), Some(2));
    assert!(String::from_utf8_lossy(&unknown_sink.stderr).contains("there is no sink none"));
    let url =
        format!("http://127.0.0.1:{}/api/v1/instances/example/sinks/copy/verify", scene.canal.http_port);
    let lines = http().post(&url).send().await.unwrap().text().await.unwrap();
    assert!(lines.ends_with("\n{\"type\":\"end\",\"verdict\":\"equal\",\"error\":null}\n"), "{lines}");
    assert_eq!(http().post(url + "?repair=perhaps").send().await.unwrap().status(), 400);

    scene.copy.run("ALTER TABLE d.t DROP n").await;
    assert_unknown(&scene, "has no column for `n`").await;
    scene.copy.run("DROP TABLE d.t").await;
    let (code, said) = scene.verify(&[]).await;
    assert!(code == 1 && said.contains("the target has no such table"), "{said}");
    scene.order(r"snapshot example d\.t --sink copy").await;
    scene.settle().await;
    scene.assert_verified().await;

    scene.copy.run("ALTER TABLE d.t ADD UNIQUE (n)").await;
    scene.source.run("UPDATE t SET n = 0").await;
    scene.until_stopped(&[]).await;
    assert_unknown(&scene, "the sink has stopped").await;
}

async fn a_repair_spares_what_is_the_users(kind: TargetKind) {
    let mut scene = Scene::new(kind).await;
    let own =
        "CREATE SCHEMA d; CREATE TABLE d.t (id INT PRIMARY KEY, n INT, remark VARCHAR(9) UNIQUE, UNIQUE (n));
        INSERT INTO d.t VALUES (9, 9, 'mine')";
    scene.copy.run(own).await;
    scene.source.run("CREATE TABLE t (id INT PRIMARY KEY, n INT); INSERT INTO t VALUES (1, 1), (2, 2)").await;
    scene.start("").await;
    let damage = "UPDATE d.t SET n = 0, remark = 'kept' WHERE id = 1; DELETE FROM d.t WHERE id = 2;
        UPDATE d.t SET n = 2 WHERE id = 9";
    scene.copy.run(damage).await;
    let rows = ["d.t differing id = 1", "d.t missing id = 2", "d.t surplus id = 9"];
    let notes = scene.assert_lists(&["--repair"], 1, &rows).await["tables"][0]["notes"].to_string();
    assert!(
        notes.contains("had rows before") && notes.contains("refuses the repair of the row with id = 2"),
        "{notes}"
    );
    assert_eq!(scene.shown("SELECT * FROM d.t ORDER BY id").await, "1,1,kept 9,2,mine");
}

async fn a_repair_spares_the_rows_of_another_sink(kind: TargetKind) {
    let mut scene = Scene::new(kind).await;
    let setup = "CREATE TABLE a (id INT PRIMARY KEY, n INT); CREATE TABLE b LIKE a;
        INSERT INTO a VALUES (1, 1); INSERT INTO b VALUES (2, 2)";
    scene.source.run(setup).await;
    let (routes, other) = (r"routes = [{ from = 'd\..*', to = 'r.t' }]", scene.target.toml("other"));
    scene
        .start(&format!("tables = ['d\\.a', 'fence\\..*']\n{routes}\n{other}tables = ['d\\.b']\n{routes}"))
        .await;
    let has_both = async || (scene.shown("SELECT id FROM r.t ORDER BY id").await == "1 2").then_some(());
    eventually("the rows of both sinks", has_both).await;
    scene.copy.run("UPDATE r.t SET n = 0").await;
    let answer = scene.assert_lists(&["--repair"], 2, &["r.t differing id = 1"]).await;
    assert!(answer["tables"][1]["notes"].to_string().contains("other sinks"), "{answer:#}");
    assert_eq!(scene.shown("SELECT * FROM r.t ORDER BY id").await, "1,1 2,0");
}
