//! An operator's day in a real browser, with a manager, a node and a database.

use canal_client::Client;
use canal_harness::{Database, Feed, Flavor, eventually, row_ids};
use serde_json::json;

use super::REGISTRATION;
use super::browser::{Browser, ENTER, ESCAPE};
use crate::manager::Manager;
use crate::node::Node;
use crate::{PASSWORD, assert_has, instance_text};

const MARKUP: &str = "<script>window.ran = 1</script><img src=x onerror=window.ran=1>";
/// Needs escaping both in a path and in markup.
const NAME: &str = "<b>a&b #1?";

struct Scene {
    browser: Browser,
    database: Database,
    manager: Manager,
    node: Node,
}

#[tokio::test]
async fn an_operator_creates_watches_breaks_and_mends_an_instance() {
    let (browser, database, manager) =
        tokio::join!(Browser::start(), Database::start(Flavor::any(), &[]), Manager::running());
    let node = Node::running(&manager.address(), REGISTRATION).await;
    let scene = Scene { browser, database, manager, node };
    scene.log_in().await;
    scene.create().await;
    let mut client = scene.node.canal.connect(NAME, 1001).await;
    client.subscribe("").await.unwrap();
    scene.watch_rows(&mut client).await;
    scene.repeat_rows(&mut client).await;
    scene.break_and_roll_back().await;
    scene.stop_and_start_the_node().await;
    scene.create_and_delete_a_cluster().await;
    scene.change_the_looks().await;
    scene.log_out().await;
    assert_eq!(json!(scene.browser.faults().await), json!([]));
}

impl Scene {
    async fn open_manager(&self) {
        self.browser.open(self.manager.process.client_port, "").await;
    }

    async fn open_node(&self) {
        self.browser.open(self.node.canal.http_port, "").await;
    }

    async fn log_in(&self) {
        let browser = &self.browser;
        self.open_node().await;
        browser.fill("password", &format!("{PASSWORD}{ENTER}")).await;
        browser.sees("There is no instance yet").await;
        self.open_manager().await;
        browser.fill("password", &format!("wrong{ENTER}")).await;
        browser.sees("The user or the password is wrong").await;
        browser.fill("password", PASSWORD).await;
        browser.click("Log in").await;
        browser.sees("New instance").await;
        assert_eq!(browser.evaluate("document.cookie").await, "");
    }

    async fn create(&self) {
        let browser = &self.browser;
        browser.click("New instance").await;
        browser.fill("name", NAME).await;
        browser.fill("content", &instance_text(self.database.port(), "")).await;
        browser.sees("The configuration is valid").await;
        assert_eq!(self.manager.get("instances").await, json!([]));
        browser.click("Review and save").await;
        browser.confirm("Save").await;
        browser.sees("No subscriber").await;
        let text = async || browser.evaluate("document.querySelector('textarea')?.value").await;
        let text = eventually("the editor", async || Some(text().await).filter(|it| it.is_string())).await;
        assert_has(text, "dbPassword=********");
    }

    async fn watch_rows(&self, client: &mut Client) {
        let (browser, mut session) = (&self.browser, self.database.session().await);
        // The login at the manager, on another port, has left this one alone.
        self.open_node().await;
        browser.click(NAME).await;
        browser.sees("Client 1001").await;
        browser.click("Live changes").await;
        browser.sees("Live\nPause").await;
        session.run("CREATE DATABASE shop").await;
        session.run("CREATE TABLE shop.`<i>t` (id INT PRIMARY KEY, `<u>note` TEXT)").await;
        session.run(&format!("INSERT INTO shop.`<i>t` VALUES (1, '{MARKUP}')")).await;
        session.run("UPDATE shop.`<i>t` SET `<u>note` = '订单'").await;
        for text in ["shop.<i>t", "<u>note", &format!("{MARKUP} → 订单")] {
            browser.sees(text).await;
        }
        let traces = "[window.ran, document.querySelector('main :is(script, img, b, u)')]";
        assert_eq!(browser.evaluate(traces).await, json!([null, null]));
        // Watching has taken nothing from the consumer.
        assert_eq!(row_ids(&client.take_until(|entries| row_ids(entries).len() >= 2).await).len(), 2);

        browser.click("Schema").await;
        browser.click("The end of the binlog").await;
        browser.fill("table", &format!("<I>T{ENTER}")).await;
        browser.sees("<u>note").await;
        browser.click("Status").await;
        browser.sees("Streaming").await;
    }

    async fn repeat_rows(&self, client: &mut Client) {
        let (browser, mut session) = (&self.browser, self.database.session().await);
        let mut next_row = async || row_ids(&client.take_until(|it| !row_ids(it).is_empty()).await)[0].0;
        browser.click("Snapshot").await;
        browser.fill("tables", &format!("shop.*{ENTER}")).await;
        browser.has_no_dialog().await;
        assert_eq!(next_row().await, 1);
        browser.sees("Snapshots").await;

        let (file, offset) = session.binlog_end().await;
        session.run("INSERT INTO shop.`<i>t` VALUES (2, NULL)").await;
        assert_eq!(next_row().await, 2);
        browser.click("Rewind").await;
        browser.click("A file and offset").await;
        browser.fill("file", &format!("mysql-bin.000099{ENTER}")).await;
        browser.sees("mysql-bin.000099").await;
        browser.fill("file", &file).await;
        browser.fill("offset", &offset.to_string()).await;
        browser.click("Preview").await;
        browser.click("Move the cursor").await;
        browser.confirm("Close").await;
        assert_eq!(next_row().await, 2);

        browser.click("Snapshot").await;
        browser.fill("tables", &format!("shop.*{ESCAPE}")).await;
        browser.has_no_dialog().await;
        browser.click("Reload").await;
        browser.confirm("Reload").await;
        session.run("INSERT INTO shop.`<i>t` VALUES (3, NULL)").await;
        assert_eq!(next_row().await, 3);
    }

    async fn break_and_roll_back(&self) {
        let (browser, port) = (&self.browser, self.database.port());
        self.open_manager().await;
        browser.click(NAME).await;
        browser.fill("content", &instance_text(port, "canal.instance.gtidon=maybe")).await;
        browser.sees("Line 4").await;
        assert_has(browser.text().await, "canal.instance.gtidon: ");

        // Only the database can find fault with this one.
        browser.fill("content", &instance_text(port, "").replace(Database::PASSWORD, "wrong")).await;
        // Neither another page nor a version that only switches it costs the edit.
        browser.click("Versions").await;
        browser.click("Configuration").await;
        browser.sees("unsaved changes").await;
        for (order, state) in [("Disable", "Disabled"), ("Enable", "Streaming")] {
            browser.click(order).await;
            browser.confirm(order).await;
            browser.sees(state).await;
        }
        browser.click("Review and save").await;
        browser.sees("- canal.instance.dbPassword=********\n").await;
        browser.sees("+ canal.instance.dbPassword=wrong\n").await;
        browser.confirm("Save").await;
        browser.sees("Access denied").await;
        browser.click("Log").await;
        browser.sees("}: reloaded").await;

        browser.click("Versions").await;
        browser.click("Roll back").await;

        browser.confirm("Roll back").await;
        browser.sees("Version 5").await;
        browser.sees("Streaming").await;
        assert!(!browser.evaluate("document.body.innerHTML").await.to_string().contains(Database::PASSWORD));
    }

    async fn stop_and_start_the_node(&self) {
        let browser = &self.browser;
        browser.click("Nodes").await;
        browser.click("first").await;
        browser.click("Stop").await;
        browser.confirm("Stop").await;
        self.node.is_halted().await;
        browser.click("Start").await;
        browser.confirm("Start").await;
        self.node.runs(&[NAME]).await;
    }

    async fn create_and_delete_a_cluster(&self) {
        let browser = &self.browser;
        browser.click("Clusters").await;
        browser.click("New cluster").await;
        browser.fill("name", "east").await;
        browser.fill("meeting", &format!("zk:2181{ENTER}")).await;
        browser.sees("+ canal.auto.scan = true").await;
        browser.confirm("Save").await;
        browser.click("Members").await;
        browser.sees("There is nothing here").await;
        browser.click("Delete").await;
        browser.confirm("Delete").await;
        assert_eq!(self.manager.get("clusters").await, json!([]));
    }

    async fn change_the_looks(&self) {
        let browser = &self.browser;
        self.open_node().await;
        let background = "getComputedStyle(document.body).backgroundColor";
        let before = browser.evaluate(background).await;
        browser.click("Light or dark").await;
        assert_ne!(browser.evaluate(background).await, before);
        browser.click("中文").await;
        browser.sees("同步中").await;
        browser.resize(400).await;
        assert_eq!(browser.evaluate("document.documentElement.scrollWidth <= innerWidth").await, true);
    }

    async fn log_out(&self) {
        self.browser.click("退出").await;
        self.browser.sees("密码").await;
        self.open_node().await;
        self.browser.sees("密码").await;
        self.open_manager().await;
        self.browser.sees("New instance").await;
    }
}
