//! `canal position`, `canal schema` and `canal subscription`, on a stopped server and on a running one.

use canal_client::Client;
use canal_harness::{Canal, Database, Feed, Flavor, Session, http, source_toml};
use canal_protocol::Position;
use canal_protocol::entry::Entry;
use serde_json::{Value, json};

use crate::support::{
    PATIENCE, Served, assert_has, durable, end_of, executed_gtids, expect, gtid_database, ids, insert, names,
    through,
};

struct Operator {
    canal: Canal,
    stops_first: bool,
    is_running: bool,
}

impl Operator {
    async fn new(database: &Database, stops_first: bool) -> Self {
        let mut canal = Canal::new();
        canal.write_main("admin.user = 'boss'\nadmin.password = 'let me in'");
        canal.write("example/instance.toml", source_toml(database.port()) + "gtid = true");
        canal.start().await;
        Self { canal, stops_first, is_running: true }
    }

    async fn try_run(&mut self, command: &str, more: &[&str]) -> Result<Value, String> {
        if self.stops_first && std::mem::take(&mut self.is_running) {
            assert!(self.canal.terminate().await.success());
        }
        let words: Vec<_> =
            command.split(' ').chain(["example", "--json"]).chain(more.iter().copied()).collect();
        Ok(serde_json::from_str(&self.canal.cli(&words).await?).unwrap())
    }

    async fn run(&mut self, command: &str, more: &[&str]) -> Value {
        self.try_run(command, more).await.unwrap()
    }

    async fn move_to(&mut self, position: &Position) {
        self.run("position set", &["--file", &position.file, "--offset", &position.offset.to_string()]).await;
    }

    async fn columns(&mut self, table: &str, at: &Position) -> String {
        let offset = at.offset.to_string();
        let report = self.run("schema show", &[table, "--file", &at.file, "--offset", &offset]).await;
        let columns = report["tables"][0]["columns"].as_array().unwrap();
        columns.iter().map(|column| column["name"].as_str().unwrap()).collect::<Vec<_>>().join(",")
    }

    async fn client(&mut self, client_id: i16) -> Client {
        if !std::mem::replace(&mut self.is_running, true) {
            self.canal.start().await;
        }
        let mut client = self.canal.connect("example", client_id).await;
        client.subscribe("").await.unwrap();
        client
    }

    /// Reads up to the row `last`. The server has seen the acknowledgement when this returns.
    async fn read(&mut self, last: i64) -> Vec<Entry> {
        let mut client = self.client(1001).await;
        let entries = through(&mut client, last).await;
        client.subscribe("").await.unwrap();
        entries
    }
}

async fn repair(stops_first: bool) {
    let (database, mut session) = gtid_database(Flavor::any(), &[]).await;
    let mut operator = Operator::new(&database, stops_first).await;
    positions(&mut operator, &database, &mut session).await;
    history(&mut operator, &mut session).await;
    definitions(&mut operator, &mut session).await;
    subscriptions(&mut operator).await;
    assert!(!operator.canal.log().contains("let me in"));
}

#[tokio::test]
async fn a_stopped_server_is_repaired_by_command() {
    repair(true).await;
}

#[tokio::test]
async fn a_running_server_is_repaired_by_command() {
    repair(false).await;
}

async fn positions(operator: &mut Operator, database: &Database, session: &mut Session) {
    insert(session, 1..=1).await;
    let after_one = end_of(session).await;
    insert(session, 2..=2).await;
    let after_two = executed_gtids(database).await;
    let time = session.value("SELECT UNIX_TIMESTAMP() + 100").await;
    session.run(&format!("SET timestamp = {time}")).await;
    insert(session, 3..=3).await;

    // The start that waits for a first subscriber can be moved too.
    operator.move_to(&after_one).await;
    assert_eq!(ids(&operator.read(3).await), [2, 3]);
    let cursor = operator.run("position show", &[]).await["subscriptions"][0]["sources"][0]["cursor"].take();
    assert_eq!(cursor["offset"], end_of(session).await.offset);
    assert_eq!(cursor["gtid"], executed_gtids(database).await);

    for place in [["--gtid", &after_two], ["--time", &format!("{time}000")]] {
        operator.run("position set", &place).await;
        assert_eq!(ids(&operator.read(3).await), [3]);
    }
    insert(session, 4..=4).await;
    for (place, why) in [
        (&["--file", &after_one.file, "--offset", "5"][..], "no event begins at"),
        (&["--file", "../mysql-bin.000001"], "has no binlog file"),
        (&["--end", "--client", "9"], "the subscribed clients are 1001"),
        (&["--end", "--source", "2"], "from 1 to 1"),
    ] {
        assert_has(&operator.try_run("position set", place).await.unwrap_err(), &[why]);
    }
    assert_eq!(ids(&operator.read(4).await), [4]);
    insert(session, 5..=5).await;
    operator.run("position set", &["--end"]).await;
    insert(session, 6..=6).await;
    assert_eq!(ids(&operator.read(6).await), [6]);
}

/// The history knows each version's place, also of DDL that a repair has passed over.
async fn history(operator: &mut Operator, session: &mut Session) {
    let mut places = Vec::new();
    for (id, from, to) in [(11, "pad", "a"), (12, "a", "b"), (13, "b", "c")] {
        session.run(&format!("ALTER TABLE d.t CHANGE {from} {to} MEDIUMTEXT; FLUSH BINARY LOGS")).await;
        places.push(end_of(session).await);
        insert(session, id..=id).await;
    }
    operator.move_to(&places[2]).await;
    assert_eq!(names(&operator.read(13).await), ["id,c"]);
    for (place, columns) in places.iter().zip(["id,a", "id,b", "id,c"]) {
        assert_eq!(operator.columns("d.t", place).await, columns);
    }
    operator.move_to(&places[0]).await;
    assert_eq!(names(&operator.read(13).await), ["id,a", "id,b", "id,c"]);
}

async fn definitions(operator: &mut Operator, session: &mut Session) {
    let unlogged = |sql: &str| format!("SET sql_log_bin = 0; {sql}; SET sql_log_bin = 1");
    session.run(&unlogged("ALTER TABLE d.t ADD n INT FIRST")).await;
    insert(session, 21..=21).await;
    let (_, error) = operator.client(1001).await.take_until_error().await;
    assert_has(&error, &["d.t", "do not match", "canal schema reset"]);
    operator.run("schema reset", &["d.t"]).await;
    assert_eq!(names(&operator.read(21).await), ["n,id,c"]);

    session.run(&unlogged("ALTER TABLE d.t DROP c")).await;
    insert(session, 22..=22).await;
    session.run("ALTER TABLE d.t CHANGE n m INT").await;
    insert(session, 23..=23).await;
    operator.client(1001).await.take_until_error().await;
    for (arguments, why) in [
        (&["d.t", "--create", "CREATE TABLE other (id INT)"][..], "no CREATE TABLE for d.t"),
        (&["d.missing"], "the server has no table d.missing"),
        (&["t"], "database.table"),
        // Today's definition would give the first of these rows the wrong name.
        (&["d.t"], "--create"),
    ] {
        assert_has(&operator.try_run("schema reset", arguments).await.unwrap_err(), &[why]);
    }
    operator.run("schema reset", &["d.t", "--create", "CREATE TABLE t (n INT, id INT PRIMARY KEY)"]).await;
    assert_eq!(names(&operator.read(23).await), ["n,id", "m,id"]);
}

async fn subscriptions(operator: &mut Operator) {
    let clients = |status: Value| -> Vec<_> {
        status["subscriptions"]
            .as_array()
            .unwrap()
            .iter()
            .map(|it| it["client_id"].as_i64().unwrap())
            .collect()
    };
    operator.client(-5).await;
    assert_eq!(clients(operator.run("subscription list", &[]).await), [-5, 1001]);
    assert_has(&operator.try_run("position set", &["--end"]).await.unwrap_err(), &["name one of them"]);
    operator.run("position set", &["--end", "--all"]).await;
    operator.run("subscription drop", &["-5"]).await;
    assert_has(&operator.try_run("subscription drop", &["-5"]).await.unwrap_err(), &["no subscription"]);
    operator.client(1001).await;

    let url =
        format!("http://127.0.0.1:{}/api/v1/instances/example/subscriptions/1001", operator.canal.http_port);
    for request in [http().delete(&url), http().delete(&url).basic_auth("boss", Some("wrong"))] {
        assert_eq!(request.send().await.unwrap().status(), 401);
    }
    assert_eq!(clients(operator.run("subscription list", &[]).await), [1001]);
}

#[tokio::test]
async fn a_repair_voids_outstanding_batches_and_heeds_ddl_that_a_gtid_set_skips() {
    let (database, mut session) = gtid_database(Flavor::any(), &[]).await;
    let folder = tempfile::tempdir().unwrap();
    let mut settings = durable(database.port(), folder.path());
    settings.sources[0].gtid = true;
    let served = Served::start(settings).await;
    let mut client = served.client(1001, "").await;
    let start = end_of(&mut session).await;
    insert(&mut session, 1..=1).await;
    let voided = client.get(9, Some(PATIENCE)).await.unwrap().unwrap();
    served.set_position(json!({ "file": start.file, "offset": start.offset })).await;
    client.ack(voided.id()).await.unwrap();
    expect(&mut client, 1..=1).await;

    let (uuid, is_mariadb) = ("3e11fa47-71ca-11e1-9e33-c80aa9429562", database.flavor() == Flavor::MariaDb);
    let (apart, gtid, back) = match is_mariadb {
        true => ("gtid_domain_id = 7".to_owned(), "7-1-1".to_owned(), "gtid_domain_id = 0"),
        false => (format!("gtid_next = '{uuid}:1'"), format!("{uuid}:1"), "gtid_next = AUTOMATIC"),
    };
    session.run("CREATE TABLE d.u (id INT, a INT); INSERT INTO d.u VALUES (2, 0)").await;
    expect(&mut client, 2..=2).await;
    let with_table = executed_gtids(&database).await;
    insert(&mut session, 3..=3).await;
    session.run(&format!("SET {apart}; ALTER TABLE d.u CHANGE a b INT; SET {back}")).await;
    session.run("INSERT INTO d.u VALUES (4, 0)").await;
    through(&mut client, 4).await;
    served.set_position(json!({ "gtid": format!("{with_table},{gtid}") })).await;
    assert_eq!(names(&through(&mut client, 4).await), ["id,pad", "id,b"]);
}
