//! A server's console in a real browser: behind a reverse proxy, with long names, and over HTTPS.

use std::sync::Arc;

use canal_client::Client;
use canal_harness::{
    Authority, Canal, Database, Feed, Flavor, Session, eventually, http, row_ids, source_toml,
};
use serde_json::{Value, json};

use super::browser::{Browser, ENTER, ESCAPE, TAB};
use super::gateway::{Gateway, Mode};
use crate::{PASSWORD, assert_has};

const NAME: &str =
    "the_orders_of_all_the_shops_in_the_eastern_region_as_they_are_kept_for_the_quarterly_reports";
const SINK: &str = "the_copy_for_the_quarterly_reports_of_the_eastern_region";
const TABLES: &str =
    "CREATE USER writer; GRANT ALL ON *.* TO writer; CREATE DATABASE shop; CREATE DATABASE reports;
    CREATE TABLE shop.t (id INT PRIMARY KEY, n INT); CREATE TABLE reports.t (id INT PRIMARY KEY, n TINYINT);
    CREATE TABLE shop.files (id INT PRIMARY KEY, content BLOB)";

struct Scene {
    browser: Browser,
    session: Session,
    canal: Canal,
    client: Client,
    gateway: Arc<Gateway>,
    instance_toml: String,
}

#[tokio::test]
async fn the_servers_console_tells_what_happens() {
    let (browser, database) = tokio::join!(Browser::start(), Database::start(Flavor::any(), &[]));
    let (mut session, port) = (database.session().await, database.port());
    session.run(TABLES).await;
    let instance_toml = format!(
        "{}[snapshot]\nchunk_size = '1KiB'\nrows_per_second = 100\n\
         [sinks.{SINK}]\ntype = 'mysql'\nurl = 'mysql://writer@127.0.0.1:{port}'\nsnapshot = 'never'\n\
         tables = 'shop.t'\nroutes = [{{ from = 'shop.t', to = 'reports' }}]\n",
        source_toml(port)
    );
    let mut canal = Canal::new();
    canal.write_main(&format!(
        "admin.password = '{PASSWORD}'\nscan.enabled = false\ndestinations = ['{NAME}']"
    ));
    canal.write(format!("{NAME}/instance.toml"), &instance_toml);
    canal.start().await;
    let mut client = canal.connect(NAME, 1001).await;
    client.subscribe(r"shop\..*").await.unwrap();
    let gateway = Gateway::start(canal.http_port).await;
    let mut scene = Scene { browser, session, canal, client, gateway, instance_toml };

    scene.outlast_a_failed_first_fetch().await;
    scene.rewind_by_keyboard().await;
    scene.think_better_of_a_skip().await;
    scene.skip_no_more_than_was_shown().await;
    scene.pause_a_table_with_no_key().await;
    scene.reload_a_rejected_file().await;
    scene.watch_in_many_tabs().await;
    scene.skip_and_retry().await;
    scene.verify_and_repair().await;
    scene.read_tls_errors().await;
    scene.outlive_a_session_over_https().await;
    assert_eq!(json!(scene.browser.faults().await), json!([]));
}

impl Scene {
    async fn open(&self, tab: &str) {
        self.browser.open(self.gateway.port, &format!("canal/#/instances/{NAME}/{tab}")).await;
    }

    async fn next_row(&mut self) -> u64 {
        row_ids(&self.client.take_until(|it| !row_ids(it).is_empty()).await)[0].0
    }

    /// The client's offset.
    async fn cursor(&self) -> u64 {
        let url = format!("http://127.0.0.1:{}/api/v1/instances/{NAME}/position", self.canal.http_port);
        let trial = json!({ "client": 1001, "end": true, "dry_run": true });
        let reply = http().put(url).basic_auth("admin", Some(PASSWORD)).json(&trial).send().await.unwrap();
        reply.json::<Value>().await.unwrap()["moves"][0]["from"]["offset"].as_u64().unwrap_or_default()
    }

    async fn outlast_a_failed_first_fetch(&mut self) {
        let browser = &self.browser;
        self.gateway.set(Mode::Failing);
        browser.open(self.gateway.port, "canal/").await;
        browser.fill("password", &format!("{PASSWORD}{ENTER}")).await;
        browser.sees("A proxy in front of canal answers with the status 502").await;
        self.gateway.set(Mode::Passing);
        browser.sees("Streaming").await;
        browser.fits("overview").await;
        browser.click(NAME).await;
        browser.click("Schema").await;
        browser.sees("shop.files").await;
        assert!(!browser.text().await.contains("mysql.user"));
        browser.fits("schema").await;
        browser.fill("table", "user").await;
        browser.sees("mysql.user").await;
        browser.click("Status").await;
    }

    async fn rewind_by_keyboard(&mut self) {
        let (file, offset) = self.session.binlog_end().await;
        self.session.run("INSERT INTO shop.files VALUES (1, NULL)").await;
        let end = self.session.binlog_end().await.1;
        assert_eq!(self.next_row().await, 1);
        eventually("the acknowledgement", async || (self.cursor().await >= end).then_some(())).await;
        let browser = &self.browser;
        browser.sees("Shares its dump with Client 1001").await;
        browser.sees(&format!("Shares its dump with {SINK}")).await;

        browser.tab_to("Rewind").await;
        browser.press(&format!("{ENTER}Client{TAB}A f{TAB}{file}{TAB}{offset}{ENTER}")).await;
        browser.sees("Repeats ").await;
        // The sink's target writes to the same binlog, so the cursor may have passed `end`.
        let preview = browser.dialog().await;
        let from = preview.split_once(&format!("From\n{file}:")).unwrap().1.lines().next().unwrap();
        let from: u64 = from.parse().unwrap();
        assert!(from >= end, "{preview}");
        let module = "import(new URL('web/common/format.js', location.href))";
        let size = browser.evaluate(&format!("{module}.then(it => it.bytes({}))", from - offset)).await;
        assert_has(&preview, &format!("Repeats {} of binlog", size.as_str().unwrap()));
        assert_has(&preview, &format!("To\n{file}:{offset}\n"));
        assert!(!preview.contains("copied again"));
        browser.fits("rewind").await;

        // Once the order is on its way, nothing pretends to stop it.
        self.gateway.set(Mode::Holding);
        browser.tab_to("Move the cursor").await;
        browser.press(&format!("{ENTER}")).await;
        browser.sees("cannot be taken back").await;
        browser.press(&format!("{ESCAPE}{ESCAPE}{ESCAPE}")).await;
        assert!(!browser.dialog().await.contains("Cancel"));
        self.gateway.set(Mode::Passing);
        browser.sees("The cursor has moved").await;
        browser.press(&format!("{ENTER}")).await;
        browser.has_no_dialog().await;
        assert_eq!(browser.evaluate("document.activeElement.innerText").await, "Rewind");
        assert_eq!(self.next_row().await, 1);
    }

    async fn think_better_of_a_skip(&mut self) {
        self.session.run("INSERT INTO shop.files VALUES (2, NULL)").await;
        let browser = &self.browser;
        for label in ["Rewind", "Client 1001", "The end of the binlog", "Preview"] {
            browser.click(label).await;
        }
        browser.sees("Those changes are never delivered").await;
        // A preview holds only for the fields that it was made from.
        browser.click("All").await;
        browser.sees("Preview").await;
        assert!(!browser.dialog().await.contains("Move the cursor"));
        browser.click("Preview").await;
        browser.sees("emptied and copied again").await;
        browser.confirm("Cancel").await;
        assert_eq!(self.next_row().await, 2);
    }

    async fn skip_no_more_than_was_shown(&mut self) {
        self.session.run("INSERT INTO shop.files VALUES (10, NULL)").await;
        let browser = &self.browser;
        for label in ["Rewind", "Client 1001", "The end of the binlog", "Preview"] {
            browser.click(label).await;
        }
        browser.sees("Those changes are never delivered").await;
        self.session.run("INSERT INTO shop.files VALUES (11, NULL)").await;
        browser.click("Move the cursor").await;
        browser.sees("The cursor has moved").await;
        browser.confirm("Close").await;
        assert_eq!(self.next_row().await, 11);
    }

    async fn pause_a_table_with_no_key(&mut self) {
        // Five minutes' worth, so that the snapshot does not end before the pause.
        let rows: Vec<_> = (0..30_000).map(|id| format!("({id})")).collect();
        let table = "shop.the_lines_of_the_orders_that_were_imported_without_any_key";
        let fill = format!("CREATE TABLE {table} (id INT); INSERT INTO {table} VALUES {}", rows.join(","));
        self.session.run(&fill).await;
        self.client.take_until(|it| row_ids(it).len() >= rows.len()).await;
        let browser = &self.browser;
        browser.click("Snapshot").await;
        browser.click("Client 1001").await;
        browser.fill("tables", &format!("{table}{ENTER}")).await;
        browser.has_no_dialog().await;
        self.client.take_until(|it| !row_ids(it).is_empty()).await;
        eventually("the progress", async || {
            let text = browser.text().await;
            (text.contains(" of about ") && !text.contains("\n0 of about ")).then_some(())
        })
        .await;
        browser.fits("status").await;
        browser.click("Pause").await;
        assert_has(browser.dialog().await, &format!("{table} has no usable key, so it starts over"));
        browser.confirm("Pause").await;
        browser.sees("Paused").await;
        browser.click("Give up").await;
        browser.confirm("Give up").await;
    }

    async fn reload_a_rejected_file(&self) {
        let (browser, path) = (&self.browser, format!("{NAME}/instance.toml"));
        self.canal.write(&path, self.instance_toml.replace("= 100", "= 'many'"));
        browser.click("Reload").await;
        browser.click("Reload").await;
        browser.sees("cannot be reloaded").await;
        assert_has(browser.dialog().await, "rows_per_second");
        self.canal.write(&path, &self.instance_toml);
        browser.confirm("Reload").await;
        browser.sees("Its settings are in force").await;
    }

    async fn watch_in_many_tabs(&mut self) {
        let first = self.browser.tab().await;
        for number in 1..=6 {
            if number > 1 {
                self.browser.new_tab().await;
            }
            self.open("changes").await;
            self.browser.sees("Live\nPause").await;
        }
        let browser = &self.browser;
        self.session.run("INSERT INTO shop.files VALUES (3, x'00417f809fff')").await;
        browser.sees("0x00417f809fff").await;
        browser.fits("changes").await;
        // It still has a connection for an order.
        browser.click("Reload").await;
        browser.confirm("Reload").await;
        browser.keep_only(&first).await;
        browser.sees("This view has paused").await;
        assert!(!browser.text().await.contains("to answer"));
    }

    async fn skip_and_retry(&mut self) {
        let browser = &self.browser;
        browser.click("Targets").await;
        browser.sees("Verify").await;
        assert!(!browser.text().await.contains("Skip"));
        self.session.run("INSERT INTO shop.t VALUES (1, 1000); INSERT INTO shop.t VALUES (2, 2000)").await;
        browser.click("Skip").await;
        assert_has(browser.dialog().await, "id = 1");
        browser.confirm("Skip").await;
        browser.sees("id = 2").await;
        browser.click("中文").await;
        browser.sees("目标库拒绝了 shop.t 中 id = 2 这一行").await;
        browser.sees("排除原因后").await;
        browser.fits("refusal").await;
        self.session.run("ALTER TABLE reports.t MODIFY n INT").await;
        browser.click("重试").await;
        browser.confirm("重试").await;
        browser.click("English").await;
        eventually("the row", async || self.session.rows("SELECT id FROM reports.t").await.pop()).await;
    }

    async fn verify_and_repair(&mut self) {
        let browser = &self.browser;
        browser.click("Verify").await;
        // It outlasts a visit to another page.
        browser.click("Status").await;
        browser.click("Targets").await;
        browser.sees("The copy differs from its source").await;
        browser.sees("Missing id = 1").await;
        browser.fits("verification").await;
        browser.click("Repair").await;
        browser.confirm("Repair").await;
        browser.sees("The copy equals its source").await;
        browser.sees("Repaired: 1").await;
        let source = self.session.rows("SELECT * FROM shop.t ORDER BY id").await;
        assert_eq!(self.session.rows("SELECT * FROM reports.t ORDER BY id").await, source);
    }

    async fn read_tls_errors(&self) {
        let unknown = rustls::Error::InvalidCertificate(rustls::CertificateError::UnknownIssuer).to_string();
        let cut = "peer closed connection without sending TLS close_notify: \
            https://docs.rs/rustls/latest/rustls/manual/_03_howto/index.html#unexpected-eof";
        let module = "import(new URL('web/common/messages.js', location.href))";
        let script = format!("{module}.then(it => {}.map(it.explain))", json!([unknown, cut]));
        let plain = [
            "its certificate is not signed by an authority that is trusted here",
            "the other side has closed the connection",
        ];
        assert_eq!(self.browser.evaluate(&script).await, json!(plain));
    }

    async fn outlive_a_session_over_https(&self) {
        let (browser, mut canal) = (&self.browser, Canal::new());
        let (certificate, key) = Authority::new("test").issue("localhost");
        canal.write("chain.pem", certificate);
        canal.write("key.pem", key);
        canal.write_main(&format!(
            "admin.password = '{PASSWORD}'\nhttp.tls.certificate = 'chain.pem'\nhttp.tls.key = 'key.pem'"
        ));
        canal.start().await;
        canal.write("example/instance.toml", self.instance_toml.replacen("password =", "password_file =", 1));
        canal.logged("password file").await;
        browser.visit(&format!("https://127.0.0.1:{}/", canal.http_port)).await;
        browser.fill("password", &format!("{PASSWORD}{ENTER}")).await;
        browser.sees("No such file or directory").await;
        let text = browser.text().await;
        assert!(text.contains("No such file or directory") && !text.contains("os error"), "{text}");
        assert_has(canal.log(), "os error");
        // To the page this is the same as an expiry, and it comes when the test is ready.
        browser.evaluate("fetch('api/v1/session', { method: 'DELETE' }).then(it => it.status)").await;
        browser.sees("Log in").await;
    }
}
