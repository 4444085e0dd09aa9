//! Changes and then their undo leave each table as it was, on every server and through its own client.
#![cfg(test)]

use canal_harness::random_columns::{columns, json_edit};
use canal_harness::{Database, Flavor, Session, run_canal};
use fastrand::Rng;

use crate::random::{seeds, value};

/// Settings under which a careless script would store other values, or take them for SQL.
const ODD_CLIENT: [&str; 2] = [
    "--default-character-set=gbk",
    "--init-command=SET sql_mode = 'ANSI,TRADITIONAL,PAD_CHAR_TO_FULL_LENGTH', time_zone = '+05:45', sql_safe_updates = 1",
];

struct Scene {
    database: Database,
    session: Session,
    /// Where the changes begin.
    since: String,
    /// Those of MySQL 5.7 differ for equal JSON, and those of MariaDB for some equal UUIDs.
    has_checksums: bool,
}

impl Scene {
    /// Makes the database `u` anew. The binlog does not get `sql`, as if that part had been purged.
    async fn set_up(&mut self, sql: &str) {
        self.session.run("DROP DATABASE IF EXISTS u; CREATE DATABASE u; USE u").await;
        self.session.run(&format!("SET sql_log_bin = 0; {sql}; SET sql_log_bin = 1")).await;
        self.since = self.end().await;
    }

    async fn end(&mut self) -> String {
        let (file, offset) = self.session.binlog_end().await;
        format!("{file}:{offset}")
    }

    async fn rows(&mut self, tables: &[&str]) -> Vec<String> {
        let mut all = Vec::new();
        for table in tables {
            // A checksum also sees what SELECT rounds.
            let checksum = self.has_checksums.then(|| format!("CHECKSUM TABLE {table}"));
            for sql in [format!("SELECT * FROM {table}")].into_iter().chain(checksum) {
                let cell = |cell: &Option<Vec<u8>>| {
                    cell.as_ref().map_or("NULL".into(), |it| it.escape_ascii().to_string())
                };
                let rows = self.session.raw_rows(&sql).await;
                all.extend(rows.iter().map(|row| row.iter().map(cell).collect::<Vec<_>>().join("|")));
            }
        }
        all.sort();
        all
    }

    async fn canal(&self, arguments: &[&str]) -> Result<(String, String), String> {
        run_canal(&[arguments, &[&self.database.url(), "--since", &self.since]].concat()).await
    }

    /// Runs what the command prints. Gives canal's warnings, or the client's errors.
    async fn run(&self, arguments: &[&str], client: &[&str]) -> Result<String, String> {
        let flavor = self.database.flavor();
        let (script, warnings) =
            self.canal(arguments).await.unwrap_or_else(|error| panic!("{flavor}: {error}"));
        let line = |errors: &str| {
            script.lines().nth(errors.split("at line ").nth(1)?.split(':').next()?.parse::<usize>().ok()? - 2)
        };
        let outcome = self.database.client(client, &script).await;
        outcome
            .map(|_| warnings)
            .map_err(|errors| format!("{flavor}: {errors}after {:.4000}", line(&errors).unwrap_or_default()))
    }

    async fn assert_rows(&mut self, tables: &[&str], expected: &[String], case: &str) {
        assert_eq!(self.rows(tables).await, expected, "{}: {case}", self.database.flavor());
    }
}

/// The seed's low bits choose whether the table has a key, and between partial JSON updates and MariaDB's odd types.
async fn random_table(scene: &mut Scene, charsets: &[&str], seed: u64) {
    let (flavor, rng) = (scene.database.flavor(), &mut Rng::with_seed(seed));
    let (key, is_old) = (if seed & 1 == 0 { "PRIMARY KEY" } else { "" }, seed & 2 != 0);
    let has_diffs = !flavor.is_mariadb() && flavor != Flavor::MySql57;
    if flavor.is_mariadb() {
        scene.session.run(&format!("SET GLOBAL mysql56_temporal_format = {}", !is_old)).await;
    } else if has_diffs {
        scene
            .session
            .run(&format!("SET binlog_row_value_options = '{}'", if is_old { "" } else { "PARTIAL_JSON" }))
            .await;
    }
    scene.has_checksums = has_diffs || flavor.is_mariadb() && !is_old;
    let types = columns(rng, flavor, charsets, is_old);
    let declared: String =
        types.iter().enumerate().map(|(at, it)| format!(", c{at} {} NULL", it.0)).collect();
    let insert = |rng: &mut Rng, ids: std::ops::Range<u32>| {
        let row =
            |id| format!("({id}, {})", types.iter().map(|it| value(rng, it)).collect::<Vec<_>>().join(", "));
        format!("INSERT IGNORE INTO t VALUES {}", ids.map(row).collect::<Vec<_>>().join(", "))
    };
    scene.set_up(&format!("CREATE TABLE t (id INT {key}{declared}); {}", insert(rng, 0..16))).await;
    let before = scene.rows(&["t"]).await;

    scene.session.run(&insert(rng, 16..24)).await;
    for _ in 0..4 {
        let change = |_| {
            let at = rng.usize(..types.len());
            let is_edit = has_diffs && types[at].0 == "JSON";
            format!(
                "c{at} = {}",
                if is_edit { json_edit(rng, &format!("c{at}")) } else { value(rng, &types[at]) }
            )
        };
        let changes = (0..16).map(change).collect::<Vec<_>>().join(", ");
        scene.session.run(&format!("UPDATE IGNORE t SET {changes} WHERE id % 4 = {}", rng.u8(..4))).await;
    }
    scene.session.run("UPDATE t SET id = id + 100 WHERE id % 5 = 0; DELETE FROM t WHERE id % 3 > 0").await;
    let (after, until) = (scene.rows(&["t"]).await, scene.end().await);

    scene.run(&["undo"], &ODD_CLIENT).await.unwrap_or_else(|error| panic!("seed {seed} on {error}"));
    scene.assert_rows(&["t"], &before, &format!("undo of seed {seed}")).await;
    let redo = ["history", "--format", "sql", "--until", &until];
    scene.run(&redo, &ODD_CLIENT).await.unwrap_or_else(|error| panic!("redo of seed {seed} on {error}"));
    scene.assert_rows(&["t"], &after, &format!("redo of seed {seed}")).await;
}

async fn odd_tables(scene: &mut Scene) {
    const TABLES: [&str; 3] = ["`a``;\\中`", "twins", "made"];
    let document = match scene.database.flavor().is_mariadb() {
        true => "'[]'",
        false => {
            "JSON_ARRAY(1.50, CAST(5 AS UNSIGNED), 5000000000, DATE '2025-01-31', TIME '08:00', x'00ff', TRUE, 1e0, _binary'a')"
        }
    };
    scene
        .set_up(&format!(
            r"CREATE TABLE `a``;\中` (`?'中` VARCHAR(40) CHARSET utf8mb4 PRIMARY KEY, `--
            ;` TEXT CHARSET utf8mb4); INSERT INTO `a``;\中` VALUES ('中\\', '''; DROP TABLE twins; -- '), ('', '中''\r\n\0');
            CREATE TABLE twins (a VARCHAR(9), b INT); INSERT INTO twins VALUES ('x', 1), ('X', 1), ('x ', 1), ('x', 1), (NULL, NULL);
            CREATE TABLE made (id INT AUTO_INCREMENT PRIMARY KEY, n INT, v INT AS (n + 1) VIRTUAL, s INT AS (n + 2) STORED, doc JSON,
                at TIMESTAMP NULL ON UPDATE CURRENT_TIMESTAMP);
            INSERT INTO made (n, doc, at) VALUES (1, {document}, '2020-01-01'), (2, NULL, '2020-01-01'); UPDATE made SET id = 0 WHERE n = 1"
        ))
        .await;
    let types =
        (0..9).map(|at| format!("JSON_TYPE(JSON_EXTRACT(doc, '$[{at}]'))")).collect::<Vec<_>>().join(", ");
    let types = format!("SELECT {types} FROM made ORDER BY id");
    let before = (scene.rows(&TABLES).await, scene.session.rows(&types).await);
    let changes = r"UPDATE `a``;\中` SET `?'中` = 'k' WHERE `?'中` = ''; DELETE FROM `a``;\中`;
        INSERT INTO twins VALUES ('X', 1), ('x', 1); UPDATE twins SET b = 2; UPDATE twins SET a = 'x' LIMIT 2;
        UPDATE made SET n = 5, at = at WHERE n = 2; DELETE FROM made WHERE id = 0";
    scene.session.run(changes).await;
    scene.run(&["undo"], &ODD_CLIENT).await.unwrap();
    assert_eq!(
        (scene.rows(&TABLES).await, scene.session.rows(&types).await),
        before,
        "{}",
        scene.database.flavor()
    );
}

async fn rows_that_changed_again(scene: &mut Scene) {
    let tables = "CREATE TABLE t (id INT PRIMARY KEY, name VARCHAR(9), n INT); CREATE TABLE log (id INT);
        INSERT INTO t VALUES (1, 'a', 0), (2, 'b', 0), (3, 'c', 0), (4, 'd', 0)";
    scene.set_up(tables).await;
    let before = scene.rows(&["t"]).await;
    scene
        .session
        .run("DELETE FROM t WHERE id = 4; UPDATE t SET n = 1; INSERT INTO t VALUES (5, 'e', 0)")
        .await;
    let spoilers = [
        (
            "UPDATE t SET name = 'B' WHERE id = 2",
            "has changed since",
            "UPDATE t SET name = 'b', n = 7 WHERE id = 2",
        ),
        ("UPDATE t SET n = 1 WHERE id = 2; INSERT INTO t VALUES (4, 'z', 9)", "Duplicate entry", "DO 0"),
    ];
    scene.session.run("SET sql_log_bin = 0").await;
    for (spoil, complaint, then) in spoilers {
        scene.session.run(spoil).await;
        let spoilt = scene.rows(&["t"]).await;
        for client in [&[][..], &["--force"]] {
            let error = scene.run(&["undo"], client).await.unwrap_err();
            assert!(error.contains(complaint), "{error}");
            scene.assert_rows(&["t"], &spoilt, spoil).await;
        }
        scene.session.run(then).await;
    }
    // This account cannot see the trigger, so it is the script that refuses.
    scene
        .session
        .run("CREATE TRIGGER noted AFTER DELETE ON t FOR EACH ROW INSERT INTO log VALUES (OLD.id)")
        .await;
    let error = match scene.canal(&["undo", "--allow", "overwrite"]).await {
        Ok((script, _)) => scene.database.client(&["--force"], &script).await.unwrap_err(),
        Err(refusal) => refusal,
    };
    assert!(error.contains("noted") && error.contains("--allow triggers"), "{error}");
    assert_eq!(scene.session.value("SELECT COUNT(*) FROM log").await, "0");
    scene.session.run("UPDATE t SET n = 7 WHERE id = 2; SET sql_log_bin = 1").await;
    scene.run(&["undo", "--allow", "overwrite,triggers"], &[]).await.unwrap();
    scene.assert_rows(&["t"], &before, "overwritten").await;
}

async fn foreign_keys(scene: &mut Scene) {
    const TABLES: [&str; 3] = ["parent", "child", "strict"];
    scene
        .set_up(
            "CREATE TABLE parent (id INT PRIMARY KEY, up INT, FOREIGN KEY (up) REFERENCES parent (id) ON DELETE CASCADE);
            CREATE TABLE child (id INT PRIMARY KEY, p INT, FOREIGN KEY (p) REFERENCES parent (id) ON DELETE CASCADE ON UPDATE CASCADE);
            CREATE TABLE strict (id INT PRIMARY KEY, p INT, FOREIGN KEY (p) REFERENCES parent (id));
            INSERT INTO parent VALUES (1, NULL), (2, NULL), (3, NULL); INSERT INTO child VALUES (1, 1), (3, 3); INSERT INTO strict VALUES (2, 2)",
        )
        .await;
    let before = scene.rows(&TABLES).await;
    let changes =
        "UPDATE parent SET id = 11 WHERE id = 1; DELETE FROM strict; DELETE FROM parent WHERE id = 2;
        INSERT INTO parent VALUES (4, 4), (5, 4); INSERT INTO child VALUES (4, 4);
        SET foreign_key_checks = 0; DELETE FROM parent WHERE id = 3; SET foreign_key_checks = 1";
    scene.session.run(changes).await;
    scene.session.run("SET sql_log_bin = 0; INSERT INTO child VALUES (5, 5); SET sql_log_bin = 1").await;
    let newer = scene.rows(&TABLES).await;
    let error = scene.run(&["undo"], &["--force"]).await.unwrap_err();
    assert!(error.contains("would cascade to newer"), "{error}");
    scene.assert_rows(&TABLES, &newer, "a newer child").await;
    scene.session.run("SET sql_log_bin = 0; DELETE FROM child WHERE id = 5; SET sql_log_bin = 1").await;
    scene.run(&["undo"], &[]).await.unwrap();
    scene.assert_rows(&TABLES, &before, "foreign keys").await;

    scene.since = scene.end().await;
    scene.session.run("DELETE FROM parent WHERE id = 1").await;
    let warnings = scene.run(&["undo"], &[]).await.unwrap();
    let is_logged = scene.database.flavor() == Flavor::MySql9;
    assert_eq!(warnings.contains("cascade to u.child"), !is_logged, "{warnings}");
    assert_eq!(scene.rows(&TABLES).await == before, is_logged);
}

/// Each undo would spoil a value without an error of the server's.
async fn quiet_damage_is_refused(scene: &mut Scene) {
    let tables = "CREATE TABLE t (id INT PRIMARY KEY, e ENUM('a'), name VARCHAR(9)); INSERT INTO t VALUES (1, 0, 'too long');
        CREATE TABLE child (t INT, FOREIGN KEY (t) REFERENCES t (id) ON UPDATE SET NULL)";
    for (change, later, complaint) in [
        ("DELETE FROM t", "SET sql_log_bin = 1; ALTER TABLE t MODIFY name VARCHAR(2)", "no longer fits"),
        ("UPDATE t SET id = 2", "INSERT INTO child VALUES (2)", "--allow cascades"),
        (
            "SET binlog_row_image = MINIMAL; INSERT INTO t (id) VALUES (2); SET binlog_row_image = FULL",
            "UPDATE t SET name = 'newer' WHERE id = 2",
            "has changed since",
        ),
    ] {
        scene.set_up(tables).await;
        scene.session.run(&format!("{change}; SET sql_log_bin = 0; {later}; SET sql_log_bin = 1")).await;
        let rows = scene.rows(&["t", "child"]).await;
        let error = scene.run(&["undo"], &["--force"]).await.unwrap_err();
        assert!(error.contains(complaint), "{error}");
        scene.assert_rows(&["t", "child"], &rows, change).await;
    }
}

/// The same DDL on a table that keeps its rows shows what the undo should lead to.
async fn altered_tables(scene: &mut Scene) {
    let flavor = scene.database.flavor();
    let rename = if flavor == Flavor::MySql57 {
        "CHANGE name title VARCHAR(9)"
    } else {
        "RENAME COLUMN name TO title"
    };
    let alterations = [
        format!("ALTER TABLE # ADD x INT NOT NULL FIRST, ADD y CHAR(3) DEFAULT 'new' AFTER id, {rename}"),
        "ALTER TABLE # MODIFY n BIGINT, MODIFY name VARCHAR(300)".to_owned(),
        "ALTER TABLE # DROP day".to_owned(),
        "ALTER TABLE # MODIFY state ENUM('z', 'b', 'a'); ALTER TABLE # CONVERT TO CHARSET gbk".to_owned(),
        "CREATE TABLE #_new LIKE #; ALTER TABLE #_new ADD x INT; \
         INSERT INTO #_new SELECT *, NULL FROM #; RENAME TABLE # TO #_old, #_new TO #; DROP TABLE #_old"
            .to_owned(),
    ];
    for alteration in alterations {
        let table =
            "CREATE TABLE t (id INT PRIMARY KEY, name VARCHAR(9), day DATE, n INT, state ENUM('a', 'b'));
            INSERT INTO t VALUES (1, 'one', '2025-01-31', 5, 'a'), (2, 'two', NULL, 6, 'b');
            CREATE TABLE kept LIKE t; INSERT INTO kept SELECT * FROM t";
        // Only its CREATE TABLE tells the former labels of an ENUM.
        let [purged, logged] = if alteration.contains("ENUM") { ["DO 0", table] } else { [table, "DO 0"] };
        scene.set_up(purged).await;
        scene.session.run(logged).await;
        scene.since = scene.end().await;
        scene.session.run("DELETE FROM t WHERE id = 1; UPDATE t SET name = 'b', n = 7, state = 'a'; INSERT INTO t (id) VALUES (3)").await;
        let until = scene.end().await;
        scene
            .session
            .run(&format!("{}; {}", alteration.replace('#', "t"), alteration.replace('#', "kept")))
            .await;
        let warnings = scene.run(&["undo", "--until", &until], &[]).await.unwrap();
        assert_eq!(
            warnings.contains("`day` of u.t has been dropped"),
            alteration.contains("DROP day"),
            "{warnings}"
        );
        let [restored, kept] = ["t", "kept"].map(|table| format!("SELECT * FROM {table} ORDER BY id"));
        assert_eq!(
            scene.session.rows(&restored).await,
            scene.session.rows(&kept).await,
            "{flavor}: {alteration}"
        );
    }
}

/// Only MySQL 8 and later log whether a column is UNSIGNED.
async fn a_former_type_is_not_guessed(scene: &mut Scene) {
    scene.set_up("CREATE TABLE t (n TINYINT UNSIGNED); INSERT INTO t VALUES (200)").await;
    scene.session.run("DELETE FROM t; ALTER TABLE t MODIFY n INT").await;
    match scene.canal(&["history", "--format", "text"]).await {
        Ok((text, _)) => assert!(text.contains("DELETE u.t  n=200\n"), "{text}"),
        Err(error) => {
            let flavor = scene.database.flavor();
            assert!(flavor.is_mariadb() || flavor == Flavor::MySql57, "{flavor}: {error}");
            assert!(error.contains("UNSIGNED") && error.contains("--schema"), "{error}");
        }
    }
}

/// Each server tells these in its own way.
async fn the_listing_names_the_transaction(scene: &mut Scene) {
    let flavor = scene.database.flavor();
    scene.set_up("CREATE TABLE t (id INT PRIMARY KEY); INSERT INTO t VALUES (1), (2)").await;
    let logs_text =
        if flavor.is_mariadb() { "binlog_annotate_row_events" } else { "binlog_rows_query_log_events" };
    let writes =
        "XA START 'x'; DELETE FROM t; XA END 'x'; XA PREPARE 'x'; XA COMMIT 'x'; INSERT INTO t VALUES (3)";
    scene.session.run(&format!("SET {logs_text} = ON; {writes}")).await;
    let listing = scene.canal(&["history"]).await.unwrap().0;
    let lines: Vec<Vec<_>> = listing.lines().map(|line| line.split_whitespace().collect()).collect();
    let thread = if flavor == Flavor::MariaDb {
        "-".to_owned()
    } else {
        scene.session.value("SELECT CONNECTION_ID()").await
    };
    assert_eq!(
        (lines.len(), &lines[1][2..4], &lines[1][5..]),
        (5, &["2", &thread][..], &["DELETE", "u.t", "2"][..]),
        "{listing}"
    );
    assert_eq!(lines[2], ["DELETE", "FROM", "t"]);
    scene.run(&["undo", "--transactions", lines[1][4]], &[]).await.unwrap();
    assert_eq!(scene.session.value("SELECT GROUP_CONCAT(id ORDER BY id) FROM t").await, "1,2,3");
}

#[tokio::test]
async fn undo_restores_every_table() {
    for flavor in Flavor::all_versions() {
        let database = Database::start(flavor, &[]).await;
        let mut session = database.session().await;
        session.run("SET sql_mode = 'ALLOW_INVALID_DATES', innodb_strict_mode = OFF").await;
        let listed = session
            .rows("SELECT CHARACTER_SET_NAME FROM information_schema.CHARACTER_SETS ORDER BY 1")
            .await
            .concat();
        let charsets: Vec<_> = listed.iter().flatten().map(String::as_str).chain(["utf8mb4"; 10]).collect();
        let scene = &mut Scene { database, session, since: String::new(), has_checksums: false };
        for seed in seeds(5) {
            random_table(scene, &charsets, seed).await;
        }
        odd_tables(scene).await;
        rows_that_changed_again(scene).await;
        foreign_keys(scene).await;
        quiet_damage_is_refused(scene).await;
        altered_tables(scene).await;
        a_former_type_is_not_guessed(scene).await;
        the_listing_names_the_transaction(scene).await;
    }
}
