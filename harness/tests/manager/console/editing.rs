//! The manager's pages in a real browser, behind a reverse proxy that puts them under a path.

use canal_harness::{Database, Flavor, ZooKeeper};
use serde_json::json;

use super::browser::{Browser, ENTER};
use super::gateway::Gateway;
use crate::manager::Manager;
use crate::node::Node;
use crate::{PASSWORD, assert_has, instance_text};

const TICK: &str = "document.querySelector('[name=force]').click()";

struct Scene {
    browser: Browser,
    manager: Manager,
    proxy: u16,
    /// The text of the instance `a`.
    text: String,
}

#[tokio::test]
async fn no_edit_is_lost_and_done_means_done() {
    let (browser, manager, zookeeper, database) = tokio::join!(
        Browser::start(),
        Manager::running(),
        ZooKeeper::start(),
        Database::start(Flavor::any(), &[])
    );
    let proxy = Gateway::start(manager.process.client_port).await.port;
    let mut first = Node::named(&manager, "first").await;
    let mut second =
        Node::running(&format!("http://127.0.0.1:{proxy}/canal/"), &Node::registration("second")).await;
    let mut scene = Scene { browser, manager, proxy, text: instance_text(database.port(), "") };
    scene
        .manager
        .create("instances/a", json!({ "node": "first", "content": scene.text, "enabled": false }))
        .await;

    scene.open("instances/a").await;
    scene.log_in().await;
    scene.meet_a_rival().await;
    scene.keep_a_draft().await;
    scene.move_and_roll_back(&second).await;
    scene.see_an_instance_run_twice().await;
    scene.make_a_cluster(&zookeeper, [&mut first, &mut second]).await;
    scene.read_refusals_in_chinese().await;
    assert_eq!(json!(scene.browser.faults().await), json!([]));
}

impl Scene {
    async fn open(&self, page: &str) {
        self.browser.open(self.proxy, &format!("canal/#/{page}")).await;
    }

    async fn log_in(&self) {
        self.browser.fill("password", &format!("{PASSWORD}{ENTER}")).await;
        self.browser.sees("instance.properties").await;
    }

    async fn typed(&self) -> String {
        self.browser.sees("instance.properties").await;
        self.browser.evaluate("document.querySelector('textarea').value").await.as_str().unwrap().to_owned()
    }

    /// Agrees in a dialog, and reads why that is not simply done.
    async fn is_told(&self, verb: &str, objection: &str) {
        self.browser.click(verb).await;
        self.browser.sees("may not be in force yet").await;
        assert_has(self.browser.dialog().await, objection);
        self.browser.confirm("Close").await;
    }

    async fn meet_a_rival(&self) {
        let (browser, with) = (&self.browser, |password| self.text.replace(Database::PASSWORD, password));
        browser.fill("content", &with("*******")).await;
        browser.sees("is not the same").await;
        browser.fill("content", &with("mine")).await;
        self.manager.edit("instances/a", json!({ "content": with("theirs") })).await;
        browser.click("Review and save").await;
        for text in [
            "Somebody has saved version 2",
            "unless it is a hidden password",
            "+ canal.instance.dbPassword=mine",
        ] {
            browser.sees(text).await;
        }
        browser.fits("manager-conflict").await;
        assert_eq!(self.manager.served("a").await, with("theirs"));
        browser.click("Go on with mine").await;
        browser.click("Review and save").await;
        browser.confirm("Save").await;
        assert_eq!(self.manager.served("a").await, with("mine"));
    }

    async fn keep_a_draft(&mut self) {
        let browser = &self.browser;
        browser.sees("Version 3").await;
        browser.fill("content", "# draft").await;
        browser.click("Node second").await;
        browser.click("Versions").await;
        self.manager.edit("instances/a", json!({ "content": self.text })).await;
        browser.sees("Version 4 Current").await;
        browser.click("中文").await;
        browser.click("配置").await;
        browser.sees("有人保存了版本 4").await;
        browser.click("English").await;

        // A restart ends the session, as its expiry does.
        self.manager.process.kill().await;
        self.manager.start().await;
        self.log_in().await;
        assert_eq!(self.typed().await, "# draft");
        assert_eq!(
            self.browser.evaluate("document.querySelector('[name=place]').value").await,
            "node/second"
        );

        self.browser.click("Log out").await;
        self.log_in().await;
        assert_has(self.typed().await, "dbPassword=********");
    }

    async fn move_and_roll_back(&self, second: &Node) {
        let browser = &self.browser;
        browser.click("Enable").await;
        browser.confirm("Enable").await;
        browser.click("Node second").await;
        browser.sees("would leave its cursors behind").await;
        assert!(!browser.text().await.contains("is valid"));
        browser.click("Review and save").await;
        browser.click("Save").await;
        assert_eq!(self.manager.get("instances/a").await["node"], "first");
        browser.evaluate(TICK).await;
        browser.confirm("Save").await;
        second.runs(&["a"]).await;

        browser.click("Versions").await;
        browser.click("Roll back").await;
        browser.sees("+ node: first").await;
        browser.fits("manager-move").await;
        browser.evaluate(TICK).await;
        browser.tab_to("Roll back").await;
        browser.press(&ENTER.to_string()).await;
        browser.has_no_dialog().await;
        second.runs(&[]).await;
        assert_eq!(self.manager.get("instances/a").await["node"], "first");
    }

    async fn see_an_instance_run_twice(&self) {
        let manager = &self.manager;
        manager.create("clusters/loose", json!({})).await;
        manager.edit("instances/a", json!({ "cluster": "loose", "force": true })).await;
        for node in ["first", "second"] {
            manager.edit(&format!("nodes/{node}"), json!({ "cluster": "loose", "force": true })).await;
            manager.refresh(node).await;
        }
        self.browser.sees("It runs on first, second at once").await;
        manager.delete("instances/a").await;
    }

    async fn make_a_cluster(&self, zookeeper: &ZooKeeper, nodes: [&mut Node; 2]) {
        let browser = &self.browser;
        self.open("clusters/.new").await;
        browser.fill("name", "east").await;
        browser.fill("meeting", &format!("{}{ENTER}", zookeeper.address())).await;
        browser.confirm("Save").await;
        self.manager.create("instances/b", json!({ "cluster": "east", "content": self.text })).await;

        // The owner is then the last in the list of nodes.
        for (name, node) in ["first", "second"].into_iter().zip(nodes).rev() {
            self.open(&format!("nodes/{name}")).await;
            browser.sees(&node.admin_port.to_string()).await;
            browser.click("east").await;
            browser.click("Review and save").await;
            self.is_told("Save", "a restart is needed").await;
            browser.sees("Needs attention").await;
            node.canal.terminate().await;
            node.start().await;
            if name == "second" {
                self.open("instances/b").await;
                browser.click("Release").await;
                browser.click("Release").await;
                browser.sees("no other node stands by").await;
                browser.confirm("Cancel").await;
            }
        }
        self.open("instances/b/log").await;
        browser.evaluate("location.reload()").await;
        browser.sees("The log on second").await;
        browser.click("Release").await;
        browser.confirm("Release").await;
        browser.sees("The log on first").await;
    }

    async fn read_refusals_in_chinese(&self) {
        let browser = &self.browser;
        let long = "a".repeat(200);
        self.manager.create(&format!("instances/{long}"), json!({ "content": "#", "enabled": false })).await;
        self.open("instances/.new").await;
        browser.click("中文").await;
        browser.sees("新建实例").await;
        for (name, refusal) in
            [("b", "instances/b 已存在；请换一个名称"), ("..", "名称不能为空"), ("c/d", "不能包含斜杠")]
        {
            browser.fill("name", &format!("{name}{ENTER}")).await;
            browser.sees(refusal).await;
        }
        for (page, text) in [
            ("instances", "已停用"),
            (&format!("instances/{long}"), "放弃修改"),
            ("clusters/.new", "ZooKeeper"),
        ] {
            self.open(page).await;
            browser.sees(text).await;
            browser.fits(&format!("manager-{text}")).await;
        }
    }
}
