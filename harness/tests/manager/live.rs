//! Instances come, change and go at a manager's word while a database is being written to.

use std::cell::Cell;

use canal_client::Client;
use canal_harness::{Database, Feed, Flavor, Proxy, Steady, Tally, eventually, row_ids};
use serde_json::json;

use crate::manager::Manager;
use crate::mock::Mock;
use crate::node::Node;
use crate::{instance_text, mute_source};

/// With this, a row has one column in place of two.
const NARROW: &str = "canal.instance.filter.black.field=steady.t:twice\n";

struct Scene {
    database: Database,
    steady: Steady,
    /// The way of the instance `neighbour` to the database.
    proxy: Proxy,
}

impl Scene {
    async fn new() -> Self {
        let database = Database::start(Flavor::any(), &[]).await;
        Self { steady: Steady::start(&database).await, proxy: Proxy::start(database.port()).await, database }
    }

    fn text(&self, more: &str) -> String {
        instance_text(self.database.port(), more)
    }

    /// Runs `story`, during which `neighbour` must deliver every row over one client and one link.
    async fn beside_neighbour<T>(&self, node: &Node, story: impl Future<Output = T>) -> T {
        let mut reader = Reader::new(&self.steady, node, "neighbour").await;
        reader.reaches(2).await;
        let following = format!("following 127.0.0.1:{} ", self.proxy.port());
        let is_over = Cell::new(false);
        let reading = async {
            while !is_over.get() {
                reader.reaches(2).await;
            }
            reader.reaches(2).await;
        };
        let ((), (outcome, ())) = tokio::join!(reading, async { (story.await, is_over.set(true)) });
        assert_eq!(
            (node.canal.log().matches(&following).count(), node.times("neighbour", "reloaded")),
            (1, 0)
        );
        outcome
    }
}

/// A client that gets every row, once and in order.
struct Reader<'a> {
    steady: &'a Steady,
    client: Client,
    tally: Tally,
}

impl<'a> Reader<'a> {
    async fn new(steady: &'a Steady, node: &Node, name: &str) -> Self {
        let mut client = node.canal.connect(name, 1001).await;
        client.subscribe("").await.unwrap();
        Self { steady, client, tally: Tally::default() }
    }

    /// Goes on with `a` on a new connection. Rows whose ack was not saved may come again; none may be missing.
    async fn resume(&mut self, node: &Node) {
        self.client = Self::new(self.steady, node, "a").await.client;
        let rows = row_ids(&self.client.take_until(|entries| !row_ids(entries).is_empty()).await);
        let (first, last) = (rows[0].0, rows[rows.len() - 1].0);
        assert!(first <= self.tally.last.unwrap() + 1, "{first} follows {:?}", self.tally.last);
        assert!(rows.iter().map(|row| row.0).eq(first..=last), "{rows:?}");
        self.tally.last = Some(last);
    }

    /// Reads up to a row that is not written yet, and that has this many columns.
    async fn reaches(&mut self, columns: usize) {
        eventually(&format!("rows of {columns} columns"), async || {
            self.tally.keep_up(&mut self.client, self.steady).await;
            (self.tally.columns == columns).then_some(())
        })
        .await;
    }
}

#[tokio::test]
async fn under_our_manager_nothing_is_lost_and_a_neighbour_is_left_alone() {
    let (scene, mut manager) = tokio::join!(Scene::new(), Manager::running());
    let registration = "canal.admin.register.auto=true\ncanal.admin.register.name=n";
    let mut node = Node::running(&manager.address(), registration).await;
    let neighbour = instance_text(scene.proxy.port(), "");
    manager.create("instances/neighbour", json!({ "content": neighbour, "node": "n" })).await;
    node.runs(&["neighbour"]).await;

    let (path, detour) = ("instances/a", Proxy::start(scene.database.port()).await);
    let story = async {
        manager.create(path, json!({ "content": scene.text(""), "node": "n" })).await;
        node.runs(&["a", "neighbour"]).await;
        let mut reader = Reader::new(&scene.steady, &node, "a").await;
        reader.reaches(2).await;
        manager.edit(path, json!({ "content": scene.text(NARROW) })).await;
        reader.reaches(1).await;
        manager.edit(path, json!({ "rollback_to": 1 })).await;
        reader.reaches(2).await;

        for more in [NARROW, ""].repeat(10) {
            manager.edit(path, json!({ "content": scene.text(more) })).await;
        }
        manager.edit(path, json!({ "content": instance_text(detour.port(), NARROW) })).await;
        node.follows("a", detour.port()).await;
        reader.reaches(1).await;

        manager.edit(path, json!({ "enabled": false })).await;
        node.runs(&["neighbour"]).await;
        manager.edit(path, json!({ "enabled": true })).await;
        node.runs(&["a", "neighbour"]).await;
        reader.resume(&node).await;
        reader.reaches(1).await;

        manager.process.kill().await;
        node.complains("server", "last good configuration").await;
        reader.reaches(1).await;
        reader
    };
    let mut reader = scene.beside_neighbour(&node, story).await;

    node.canal.kill().await;
    node.start().await;
    reader.resume(&node).await;
    reader.reaches(1).await;
    manager.start().await;
    manager.delete(path).await;
    node.runs(&["neighbour"]).await;
    node.is_content("server").await;
}

#[tokio::test]
async fn under_canal_admin_a_broken_text_leaves_the_instance_running() {
    let (scene, mock) = tokio::join!(Scene::new(), Mock::start());
    mock.set("neighbour", instance_text(scene.proxy.port(), ""));
    mock.set("a", scene.text(""));
    let node = Node::running(&mock.address(), "").await;
    let story = async {
        let mut reader = Reader::new(&scene.steady, &node, "a").await;
        reader.reaches(2).await;
        mock.set("a", scene.text(NARROW) + "canal.instance.gtidon=maybe");
        node.complains("instances/a", ":5: canal.instance.gtidon").await;
        reader.reaches(2).await;
        mock.set("a", scene.text(NARROW));
        reader.reaches(1).await;
        node.is_content("instances/a").await;

        // A valid text that leads nowhere loses nothing either.
        let nowhere = mute_source().await;
        mock.set("a", instance_text(nowhere, ""));
        node.follows("a", nowhere).await;
        mock.set("a", scene.text(""));
        reader.reaches(2).await;

        mock.script().instances.remove("a");
        node.runs(&["neighbour"]).await;
        mock.set("a", scene.text(NARROW));
        node.runs(&["a", "neighbour"]).await;
        reader.resume(&node).await;
        reader.reaches(1).await;
    };
    scene.beside_neighbour(&node, story).await;
}
