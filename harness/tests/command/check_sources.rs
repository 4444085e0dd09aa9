//! What `canal check` finds in a database, and that what it prints mends it.

use canal_harness::{
    Canal, Database, Feed, Finding, Flavor, Session, canal_program, eventually, source_toml,
};
use futures::future::join_all;
use tokio::io::AsyncWriteExt;
use tokio::net::{TcpListener, TcpStream};

use crate::check_others::SHOP;

const FILE: &str = "example/instance.toml";

struct Scene {
    database: Database,
    root: Session,
    canal: Canal,
}

impl Scene {
    async fn new(flavor: Flavor, options: &[&str]) -> Self {
        let database = Database::start(flavor, options).await;
        let mut root = database.session().await;
        root.run(SHOP).await;
        Self { database, root, canal: Canal::new() }
    }

    /// `more` goes on from line 5, in `[source]`.
    fn configure(&self, more: &str) {
        self.canal.write(FILE, source_toml(self.database.port()) + more);
    }

    fn configure_as(&self, user: &str, more: &str) {
        let source = source_toml(self.database.port()).replace("'canal'", &format!("'''{user}'''"));
        self.canal.write(FILE, source + more);
    }

    /// Checks for just `expected`, and does what is printed about it.
    async fn mend<const N: usize>(&mut self, expected: [(&str, &str, &str); N]) {
        let report = self.canal.check(&[]).await;
        for Finding { steps, .. } in report.problems(expected) {
            assert!(!steps.is_empty());
            for step in steps {
                self.run(step).await;
            }
        }
        self.canal.check(&[]).await.problems([]);
    }

    async fn run(&mut self, step: &str) {
        let Some(arguments) = step.strip_prefix("canal ") else {
            let password = format!("'{}'", Database::PASSWORD);
            return self.root.run(&step.replace("<the password, in quotes>", &password)).await;
        };
        let mut shell = tokio::process::Command::new("sh");
        let output = shell.args(["-c", &format!("\"$0\" {arguments}")]).arg(canal_program()).output();
        let output = output.await.unwrap();
        assert!(output.status.success(), "{step}: {output:?}");
    }

    /// Returns the one file that is left.
    async fn purge(&mut self) -> String {
        self.root.run("INSERT INTO shop.orders VALUES (NULL); FLUSH BINARY LOGS").await;
        let (file, _) = self.root.binlog_end().await;
        eventually("older binlogs to go", async || {
            let _ = self.root.try_run(&format!("PURGE BINARY LOGS TO '{file}'")).await;
            (self.root.value("SHOW BINARY LOGS").await == file).then_some(())
        })
        .await;
        file
    }
}

#[tokio::test]
async fn the_printed_statements_mend_each_kind_of_server() {
    join_all(Flavor::all().into_iter().map(async |flavor| {
        let mut scene = Scene::new(flavor, &[]).await;
        all_faults_are_reported_at_once(&mut scene).await;
        logins(&mut scene).await;
        roles_and_wildcards_count(&mut scene).await;
        a_purged_cursor_is_found_beside_its_server(&mut scene).await;
    }))
    .await;
}

async fn all_faults_are_reported_at_once(scene: &mut Scene) {
    let (flavor, password) = (scene.database.flavor(), Database::PASSWORD);
    let retention = match flavor {
        Flavor::MySql57 => "expire_logs_days = 1",
        Flavor::MySql80 => "binlog_expire_logs_seconds = 0; SET GLOBAL expire_logs_days = 1",
        _ => "binlog_expire_logs_seconds = 86400",
    };
    let spoil = format!(
        "CREATE USER `o'b``r@n`@'%' IDENTIFIED BY '{password}'; SET GLOBAL binlog_format = 'MIXED';
         SET GLOBAL binlog_row_image = 'MINIMAL'; SET GLOBAL {retention}"
    );
    scene.root.run(&spoil).await;
    let [format, image, gtids, retention, replication, select] = [
        ("error", "binlog_format is MIXED", ":2: source.address"),
        ("warning", "binlog_row_image is MINIMAL", ":2: source.address"),
        ("error", "gtid_mode is OFF", ":5: source.gtid"),
        ("warning", "binlogs are kept for 1 day", ":2: source.address"),
        ("error", "lacks REPLICATION SLAVE and REPLICATION CLIENT", ":3: source.user"),
        ("error", "lacks SELECT on *.*", ":3: source.user"),
    ];
    scene.configure_as("o'b`r@n", "gtid = true\n[filter]\ntables = ['shop\\..*', '.*\\.people']");
    if flavor == Flavor::MariaDb {
        scene.mend([format, image, retention, replication, select]).await;
    } else {
        scene.mend([format, image, gtids, retention, replication, select]).await;
    }

    // It lasts where the server can make it last, and is said how to elsewhere.
    scene.root.run("SET GLOBAL binlog_row_image = 'NOBLOB'").await;
    scene.configure("binlog_formats = ['mixed']\nrow_images = ['full']");
    let report = scene.canal.check(&[]).await;
    let [format, image] = report.problems([
        ("error", "accepts only MIXED", ":5: source.binlog_formats"),
        ("error", "accepts only FULL", ":6: source.row_images"),
    ]);
    assert_eq!(format.fix, "add ROW to this list");
    let is_old = matches!(flavor, Flavor::MySql57 | Flavor::MariaDb);
    assert_eq!((image.fix.contains("my.cnf"), image.steps[0].starts_with("SET PERSIST")), (is_old, !is_old));
    scene.root.run(&image.steps[0]).await;
}

async fn logins(scene: &mut Scene) {
    scene.configure_as("new", "");
    scene.mend([("error", "Access denied", ":4: source.password")]).await;
    scene.root.run("ALTER USER new ACCOUNT LOCK").await;
    scene.mend([("error", "locked", ":3: source.user")]).await;
    scene.root.run("ALTER USER new PASSWORD EXPIRE").await;
    scene.mend([("error", "the password has expired", ":4: source.password")]).await;
    scene.root.run("REVOKE REPLICATION SLAVE ON *.* FROM new").await;
    scene.mend([("error", "lacks REPLICATION SLAVE, so", ":3: source.user")]).await;
    scene.root.run("ALTER USER new WITH MAX_CONNECTIONS_PER_HOUR 1").await;
    // This uses up the hour.
    scene.canal.check(&[]).await;
    let report = scene.canal.check(&[]).await;
    let [limited] = report.problems([("error", "max_connections_per_hour", ":3: source.user")]);
    assert!(limited.fix.contains("Each consumer needs a connection"), "{limited:?}");
}

async fn roles_and_wildcards_count(scene: &mut Scene) {
    let replication = "GRANT REPLICATION SLAVE, REPLICATION CLIENT ON *.* TO";
    let role = format!(
        "CREATE ROLE follower; {replication} follower; GRANT follower TO modest; SET DEFAULT ROLE follower"
    );
    let grant = match scene.database.flavor() {
        Flavor::MySql57 => format!("{replication} modest"),
        Flavor::MariaDb => role + " FOR modest",
        _ => role + " TO modest",
    };
    let password = Database::PASSWORD;
    let account =
        format!("CREATE USER modest IDENTIFIED BY '{password}'; GRANT SELECT ON `sh%`.* TO modest; {grant}");
    scene.root.run(&account).await;
    scene.configure_as("modest", "[filter]\ntables = ['shop\\..*', 'SHOP\\.Orders']");
    let report = scene.canal.check(&[]).await;
    report.problems([]);
    report.fine("matches 1 table: shop.orders");

    scene.configure_as("modest", "");
    scene.canal.check(&[]).await.problems([("warning", "lacks SELECT on *.*", "source.user")]);
    scene.root.run("GRANT INSERT ON crm.people TO modest").await;
    scene.configure_as("modest", "[filter]\ntables = ['shop\\..*', 'crm\\..*']");
    scene.mend([("error", "lacks SELECT on `crm`.`people`", "source.user")]).await;
}

async fn a_purged_cursor_is_found_beside_its_server(scene: &mut Scene) {
    scene.configure("gtid = true\nreplica_id = 77");
    scene.canal.start().await;
    let mut client = scene.canal.connect("example", 1001).await;
    client.subscribe("").await.unwrap();
    scene.root.run("INSERT INTO shop.orders VALUES (NULL)").await;
    client.get(10, Some(std::time::Duration::from_secs(60))).await.unwrap().unwrap();
    // Nothing is acknowledged, so the server's files rest.
    scene.canal.check(&[]).await.fine("the cursor of client 1001 goes on at mysql-bin.");
    scene.purge().await;
    let report = scene.canal.check(&[]).await;
    let [lost] = report.problems([("error", "client 1001 cannot go on here: the binlog for", "storage.dir")]);
    assert!(lost.message.contains("has been purged"), "{lost:?}");

    // Its dump has gone on all the while.
    scene.root.run("INSERT INTO shop.orders VALUES (999)").await;
    client.rollback().await.unwrap();
    client.take_until(|entries| canal_harness::row_ids(entries).iter().any(|(id, _)| *id == 999)).await;
    let log = scene.canal.log();
    assert!(log.matches("following ").count() == 1 && !log.contains("trying again"), "{log}");
    assert!(scene.canal.terminate().await.success());

    scene.purge().await;
    scene.configure("skip_purged = true");
    scene.canal.check(&[]).await.problems([("warning", "has been purged", "storage.dir")]);
    scene.configure("");
    scene.mend([("error", "has been purged", "storage.dir")]).await;
}

#[tokio::test]
async fn filters_starts_and_other_settings_are_named_as_their_file_spells_them() {
    let mut scene = Scene::new(Flavor::any(), &["--binlog-ignore-db=crm"]).await;
    filters(&mut scene).await;
    starts(&mut scene).await;
    links(&mut scene).await;
    a_cursor_of_canals_and_a_binlog_that_was_reset(&mut scene).await;
}

async fn filters(scene: &mut Scene) {
    scene.configure("database = 'absent'\n[filter]\ntables = ['shop\\.order', 'crm\\..*']");
    let report = scene.canal.check(&[]).await;
    let [_, idle, _] = report.problems([
        ("error", "there is no database `absent`", ":5: source.database"),
        ("warning", r"no table matches `shop\.order`; the account sees", ":7: filter.tables"),
        ("warning", "binlog_ignore_db keeps the changes of crm out", "source.address"),
    ]);
    assert!(idle.fix.ends_with(r"single quotes and one backslash: 'shop\..*'"), "{idle:?}");

    let sink = "[sinks.audit]\ntype = 'discard'\ntables = ['none\\..*']";
    scene.configure(&format!("[filter]\nexclude_tables = ['.*']\n{sink}"));
    scene.canal.check(&[]).await.problems([
        ("warning", "every table that the filter matches is excluded", ":6: filter.exclude_tables"),
        ("warning", "no table matches", ":9: sinks.audit.tables"),
    ]);
    scene.configure("tls = { mode = 'verify_ca', ca = 'absent.pem' }");
    scene.canal.check(&[]).await.problems([("error", "", ":5: source.tls.mode")]);

    let (canal, port, password) = (Canal::new(), scene.database.port(), Database::PASSWORD);
    let properties = |filter: &str| {
        let text = format!(
            "canal.instance.master.address=127.0.0.1:{port}\ncanal.instance.dbUsername=canal\n\
             canal.instance.dbPassword={password}\ncanal.instance.filter.regex={filter}"
        );
        canal.write("a/instance.properties", text);
    };
    properties(r"shop\\\\..*");
    let (report, key) = (canal.check(&[]).await, "a/instance.properties:4: canal.instance.filter.regex");
    let [_, idle] =
        report.problems([("warning", "escape the dot once", key), ("warning", "no table matches", key)]);
    properties(idle.fix.rsplit(' ').next().unwrap());
    canal.check(&[]).await.fine("matches 1 table: shop.orders");
}

#[tokio::test]
async fn a_server_that_logs_one_database_and_a_format_that_is_meant_get_warnings() {
    let mut scene = Scene::new(Flavor::any(), &["--binlog-do-db=shop"]).await;
    scene.root.run("SET GLOBAL binlog_format = 'MIXED'").await;
    scene.configure("binlog_formats = ['mixed']");
    scene.canal.check(&[]).await.problems([
        ("warning", "binlog_format is MIXED", "source.address"),
        ("warning", "binlog_do_db keeps the changes of crm out", "source.address"),
    ]);
}

const ONLY_SHOP: &str = "\n[filter]\ntables = ['shop\\..*']";

async fn starts(scene: &mut Scene) {
    let file = scene.purge().await;
    for (start, part, key) in [
        ("file = 'mysql-bin.000001'".to_owned(), "has been purged", "file"),
        ("file = 'other.000002'".to_owned(), "has no binlog file other.000002", "file"),
        (format!("file = '{file}', offset = 5"), "no event begins at", "offset"),
        ("time = 2001-01-01T00:00:00Z".to_owned(), "has been purged", "time"),
    ] {
        scene.configure(&format!("start = {{ {start} }}{ONLY_SHOP}"));
        let report = scene.canal.check(&[]).await;
        let [finding] = report.problems([("error", part, &format!(":5: source.start.{key}"))]);
        assert!(finding.fix.contains(&format!("runs from {file}:4")), "{finding:?}");
    }
    scene.configure(&format!("start.file = '{file}'{ONLY_SHOP}"));
    scene.canal.check(&[]).await.fine(&format!("a first run begins at {file}"));
}

async fn links(scene: &mut Scene) {
    scene.configure(ONLY_SHOP);
    // MariaDB has no certificate here, and so cannot demand TLS.
    if scene.database.flavor() != Flavor::MariaDb {
        scene.root.run("SET GLOBAL require_secure_transport = ON").await;
        scene.canal.check(&[]).await.problems([(
            "error",
            "set the TLS mode",
            "instance.toml: source.tls.mode",
        )]);
        scene.root.run("SET GLOBAL require_secure_transport = OFF").await;
    }

    // The first connection asks the questions, the second tries a dump, and the third searches.
    for (working, expected) in [(1, ("error", "was cut short")), (2, ("warning", "was given up after 6s"))] {
        let (listener, port) = (TcpListener::bind("127.0.0.1:0").await.unwrap(), scene.database.port());
        scene.canal.write(FILE, source_toml(listener.local_addr().unwrap().port()) + ONLY_SHOP);
        let relay = async move {
            for _ in 0..working {
                let (mut near, _) = listener.accept().await.unwrap();
                let mut far = TcpStream::connect(("127.0.0.1", port)).await.unwrap();
                tokio::spawn(async move { tokio::io::copy_bidirectional(&mut near, &mut far).await });
            }
            // The next is hung up on, or gets a packet that is never silent and never ends.
            let (mut near, _) = listener.accept().await.unwrap();
            while working == 2 && near.write_all(&[1]).await.is_ok() {
                tokio::time::sleep(std::time::Duration::from_millis(50)).await;
            }
        };
        let (report, ()) = tokio::join!(scene.canal.check(&["--timeout", "3"]), relay);
        report.problems([(expected.0, expected.1, "source.address")]);
    }
}

async fn a_cursor_of_canals_and_a_binlog_that_was_reset(scene: &mut Scene) {
    scene.configure(ONLY_SHOP);
    let position = r#"{"journalName":"mysql-bin.000001","position":4}"#;
    let client = format!(
        r#"{{"clientIdentity":{{"clientId":7,"destination":"example"}},"cursor":{{"postion":{position}}}}}"#
    );
    scene.canal.write("example/meta.dat", format!(r#"{{"clientDatas":[{client}],"destination":"example"}}"#));
    scene.mend([("error", "the cursor of client 7 cannot go on", "storage.dir")]).await;

    // A file is told from its namesake by the second in which it was begun.
    let now = scene.root.value("SELECT UNIX_TIMESTAMP()").await;
    eventually("a new second", async || {
        (scene.root.value("SELECT UNIX_TIMESTAMP()").await != now).then_some(())
    })
    .await;
    let is_new = matches!(scene.database.flavor(), Flavor::MySql84 | Flavor::MySql9);
    scene.root.run(if is_new { "RESET BINARY LOGS AND GTIDS" } else { "RESET MASTER" }).await;
    scene.root.run("FLUSH BINARY LOGS; INSERT INTO shop.orders VALUES (NULL)").await;
    scene.mend([("error", "the binlog was reset", "storage.dir")]).await;
}

#[tokio::test]
async fn a_server_with_no_binlog_is_checked_in_all_else() {
    let mut scene = Scene::new(Flavor::any(), &["--skip-log-bin", "--skip-name-resolve"]).await;
    let [log_bin, grants] = [
        ("error", "log_bin is OFF", "source.address"),
        ("error", "lacks REPLICATION SLAVE and", "source.user"),
    ];
    scene.configure("");
    scene.canal.check(&[]).await.problems([log_bin]);
    // MariaDB raises it to 1.
    scene.root.run("SET GLOBAL server_id = 0").await;
    let (report, id) = (scene.canal.check(&[]).await, scene.root.value("SELECT @@global.server_id").await);
    assert_eq!(report.problems([log_bin])[0].fix.contains("server_id = 1"), id == "0");
    scene.root.run("REVOKE REPLICATION SLAVE, REPLICATION CLIENT ON *.* FROM canal").await;
    let report = scene.canal.check(&[]).await;
    report.problems([log_bin, grants]);
    report.fine("matches 2 tables");

    scene.root.run("DROP USER canal; DROP USER IF EXISTS root@'127.0.0.1'; FLUSH PRIVILEGES").await;
    let report = scene.canal.check(&[]).await;
    let [stranger] = report.problems([("error", "is not allowed to connect", "source.user")]);
    for step in &stranger.steps {
        scene.run(step).await;
    }
    scene.canal.check(&[]).await.problems([log_bin]);
}
