//! The live view, and the reload beside it, on a server with a folder of files.

use canal_harness::{Canal, Database, Feed, Flavor, Session, eventually, http, row_ids, source_toml};
use canal_protocol::entry::Entry;
use serde_json::{Value, json};

use crate::assert_has;

const FILTER: &str = r"[filter]
tables = ['shop\.users']
exclude_columns = ['shop.users:hidden']
";

struct View {
    reply: reqwest::Response,
    unread: Vec<u8>,
    skipped: u64,
}

fn url(canal: &Canal, rest: &str) -> String {
    format!("http://127.0.0.1:{}/api/v1/instances/{rest}", canal.http_port)
}

impl View {
    /// The status if it is refused.
    async fn open(canal: &Canal, query: &str) -> Result<Self, u16> {
        let reply = http().get(url(canal, &format!("example/changes{query}"))).send().await.unwrap();
        let status = reply.status().as_u16();
        if status == 200 { Ok(Self { reply, unread: Vec::new(), skipped: 0 }) } else { Err(status) }
    }

    async fn line(&mut self) -> Value {
        loop {
            if let Some(end) = self.unread.iter().position(|byte| *byte == b'\n') {
                let line: Value = serde_json::from_slice(self.unread.drain(..=end).as_slice()).unwrap();
                self.skipped += line["count"].as_u64().unwrap_or_default();
                return line;
            }
            self.unread.extend(self.reply.chunk().await.unwrap().expect("the view has closed"));
        }
    }

    /// The next line that is not a count.
    async fn next(&mut self) -> Value {
        eventually("a change", async || Some(self.line().await).filter(|it| it["type"] != "skipped")).await
    }
}

#[tokio::test]
async fn the_live_view_shows_what_the_instance_may_send_within_its_limits() {
    let mut database = Database::start(Flavor::any(), &[]).await;
    let mut session = database.session().await;
    session.run("CREATE DATABASE shop").await;
    session.run("CREATE TABLE shop.other (id INT PRIMARY KEY)").await;
    session.run("CREATE TABLE shop.users (id INT PRIMARY KEY, phone TEXT, note TEXT, hidden TEXT) CHARSET utf8mb4").await;
    let text = |mask| format!("{}{FILTER}mask = ['shop\\.users: {mask}']", source_toml(database.port()));
    let mut canal = Canal::new();
    canal.write_main("scan.enabled = false\ndestinations = ['example']");
    canal.write("example/instance.toml", text("phone=null"));
    canal.start().await;
    let mut client = canal.connect("example", 1001).await;
    client.subscribe("").await.unwrap();

    let mut view = View::open(&canal, "").await.unwrap();
    let mut narrow = View::open(&canal, "?table=orders").await.unwrap();
    shows_filtered_and_masked_values(&mut view, &mut session).await;
    counts_what_comes_too_fast(&mut view, &mut session).await;
    let rows = |entries: &[Entry]| -> usize {
        entries.iter().filter_map(|it| it.row_change().unwrap()).map(|it| it.row_datas.len()).sum()
    };
    assert_eq!(rows(&client.take_until(|entries| rows(entries) >= 1003).await), 1003);

    // With scanning off only a reload reads the file, and no view goes on under the old masks.
    canal.write("example/instance.toml", text("note=null"));
    assert_eq!(http().post(url(&canal, "example/reload")).send().await.unwrap().status(), 204);
    session.run("INSERT INTO shop.users VALUES (1, '555', 'private', '')").await;
    for view in [&mut view, &mut narrow] {
        assert_eq!(view.next().await, json!({ "type": "end", "error": null }));
    }
    assert_eq!(row_ids(&client.take_until(|it| !row_ids(it).is_empty()).await)[0].0, 1);
    assert_eq!(http().post(url(&canal, "absent/reload")).send().await.unwrap().status(), 404);
    assert_eq!(http().post(url(&canal, "example/release")).send().await.unwrap().status(), 400);

    seats_are_few_and_given_back(&canal).await;

    let mut view = View::open(&canal, "").await.unwrap();
    session.run("UPDATE shop.users SET phone = '556' WHERE id = 1").await;
    assert_eq!(view.next().await["columns"][2]["after"], Value::Null);
    database.kill().await;
    assert_has(&view.next().await["error"], &database.port().to_string());
    assert_eq!(View::open(&canal, "").await.err(), Some(502));
}

async fn shows_filtered_and_masked_values(view: &mut View, session: &mut Session) {
    session.run("INSERT INTO shop.other VALUES (1)").await;
    session.run("INSERT INTO shop.users VALUES (1, '555', '', 'x')").await;
    session.run("UPDATE shop.users SET note = REPEAT('汉', 1000)").await;
    session.run("DELETE FROM shop.users").await;
    session.run("ALTER TABLE shop.users COMMENT 'people'").await;
    let long = "汉".repeat(341) + "…";
    let insert = view.next().await;
    assert_eq!([&insert["type"], &insert["database"], &insert["table"]], ["insert", "shop", "users"]);
    assert_eq!(insert["columns"][2], json!({ "name": "note", "key": false, "changed": false, "after": "" }));
    let update = json!([
        { "name": "id", "key": true, "changed": false, "before": "1", "after": "1" },
        { "name": "phone", "key": false, "changed": false, "before": null, "after": null },
        { "name": "note", "key": false, "changed": true, "before": "", "after": long },
    ]);
    assert_eq!(view.next().await["columns"], update);
    assert_eq!(
        view.next().await["columns"][0],
        json!({ "name": "id", "key": true, "changed": false, "before": "1" })
    );
    assert_eq!(view.next().await["sql"], "ALTER TABLE shop.users COMMENT 'people'");
}

async fn counts_what_comes_too_fast(view: &mut View, session: &mut Session) {
    let rows: Vec<_> = (1000..2000).map(|id| format!("({id})")).collect();
    session.run(&format!("INSERT INTO shop.users (id) VALUES {}", rows.join(","))).await;
    let mut shown = 0;
    eventually("each row to be shown or counted", async || {
        shown += u64::from(view.line().await["type"] == "insert");
        (shown + view.skipped == 1000).then_some(())
    })
    .await;
    assert!((1..=100).contains(&shown), "{shown}");
}

async fn seats_are_few_and_given_back(canal: &Canal) {
    let tasks = async || canal.api("server").await["tasks"].as_u64().unwrap();
    let before = tasks().await;
    let views = futures::future::join_all((0..9).map(|_| View::open(canal, ""))).await;
    assert_eq!(views.iter().filter_map(|view| view.as_ref().err()).collect::<Vec<_>>(), [&429]);
    drop(views);
    eventually("the views' tasks to end", async || (tasks().await <= before).then_some(())).await;
}
