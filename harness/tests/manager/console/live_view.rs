//! The live view, and the reload beside it, on a server with a folder of files.

use std::time::Instant;

use canal_harness::{Canal, Database, Feed, Flavor, Session, eventually, http, row_ids, source_toml};
use canal_protocol::entry::Entry;
use serde_json::{Value, json};

use crate::{PASSWORD, assert_has};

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
        Self::of(http().get(url(canal, &format!("example/changes{query}")))).await
    }

    async fn of(request: reqwest::RequestBuilder) -> Result<Self, u16> {
        let reply = request.send().await.unwrap();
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

    async fn ends(&mut self) {
        eventually("the view to end", async || self.reply.chunk().await.unwrap().is_none().then_some(()))
            .await;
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
    tokio::join!(
        shows_each_statement_about_its_table(&database),
        ends_with_a_logout(&database),
        ends_with_its_session(&database),
        ends_in_time(&database),
    );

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
    let start = Instant::now();
    session.run(&format!("INSERT INTO shop.users (id) VALUES {}", rows.join(","))).await;
    let mut shown = 0;
    eventually("each row to be shown or counted", async || {
        shown += u64::from(view.line().await["type"] == "insert");
        (shown + view.skipped == 1000).then_some(())
    })
    .await;
    let allowed = 50 * (start.elapsed().as_secs() + 2);
    assert!((1..=allowed).contains(&shown), "{shown} of {allowed}");
}

/// A server with a password, on which `variable` makes something last two seconds.
async fn guarded(database: &Database, variable: Option<&str>) -> Canal {
    let mut canal = Canal::new();
    canal.write_main(&format!("admin.password = '{PASSWORD}'"));
    canal.write("example/instance.toml", source_toml(database.port()));
    let mut command = canal.command(&["run"]);
    command.envs(variable.map(|name| (name, "2")));
    canal.start_with(command).await;
    canal
}

fn session_url(canal: &Canal) -> String {
    format!("http://127.0.0.1:{}/api/v1/session", canal.http_port)
}

/// A new session's cookie, and a view in that session.
async fn log_in_and_watch(canal: &Canal) -> (String, View) {
    // On a busy machine, a short session can end before it is used.
    eventually("a view", async || {
        let login = http().post(session_url(canal)).json(&json!({ "user": "admin", "password": PASSWORD }));
        let reply = login.send().await.unwrap();
        let cookie = reply.headers()["set-cookie"].to_str().unwrap().split(';').next().unwrap().to_owned();
        match View::of(http().get(url(canal, "example/changes")).header("cookie", &cookie)).await {
            Err(401) => None,
            view => Some((cookie, view.unwrap())),
        }
    })
    .await
}

async fn ends_with_a_logout(database: &Database) {
    let canal = guarded(database, None).await;
    let ((cookie, mut view), (_, mut other)) =
        (log_in_and_watch(&canal).await, log_in_and_watch(&canal).await);
    http().delete(session_url(&canal)).header("cookie", cookie).send().await.unwrap();
    view.ends().await;
    database.session().await.run("CREATE TABLE shop.after_logout (id INT)").await;
    while other.next().await["table"] != "after_logout" {}
}

async fn ends_with_its_session(database: &Database) {
    let canal = guarded(database, Some("CANAL_TEST_SESSION_SECONDS")).await;
    let (cookie, mut view) = log_in_and_watch(&canal).await;
    view.ends().await;
    assert_eq!(
        View::of(http().get(url(&canal, "example/changes")).header("cookie", cookie)).await.err(),
        Some(401)
    );
}

async fn ends_in_time(database: &Database) {
    let canal = guarded(database, Some("CANAL_TEST_VIEW_SECONDS")).await;
    let request = http().get(url(&canal, "example/changes?table=none")).basic_auth("admin", Some(PASSWORD));
    assert_eq!(View::of(request).await.unwrap().next().await, json!({ "type": "end", "error": null }));
}

async fn shows_each_statement_about_its_table(database: &Database) {
    let (canal, mut session) =
        (Canal::with_instance(&source_toml(database.port())).await, database.session().await);
    session.run("CREATE DATABASE d; CREATE TABLE d.t1 (id INT); CREATE TABLE d.t2 (id INT)").await;
    let mut view = View::open(&canal, "?table=t2").await.unwrap();
    for sql in [
        "RENAME TABLE d.t2 TO d.t3",
        "ALTER TABLE d.t3 RENAME TO d.t2",
        "DROP TABLE d.t1, d.t2",
        "CREATE TABLE d.t2 (id INT)",
        "DROP DATABASE d",
    ] {
        session.run(sql).await;
        let line = view.next().await;
        assert_eq!(line["table"], "t2");
        assert_has(&line["sql"], &sql[..10]);
    }
}

async fn seats_are_few_and_given_back(canal: &Canal) {
    let tasks = async || canal.api("server").await["tasks"].as_u64().unwrap();
    let before = tasks().await;
    let views = futures::future::join_all((0..9).map(|_| View::open(canal, ""))).await;
    assert_eq!(views.iter().filter_map(|view| view.as_ref().err()).collect::<Vec<_>>(), [&429]);
    drop(views);
    eventually("the views' tasks to end", async || (tasks().await <= before).then_some(())).await;
}
