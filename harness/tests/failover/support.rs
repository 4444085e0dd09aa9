//! Replicas, links that can be shut, and a canal with one subscribed client.

use std::ops::RangeInclusive;

use canal_client::Client;
use canal_harness::{Canal, Database, Feed, Flavor, Proxy, eventually, free_port};
use canal_protocol::entry::{Entry, EntryType};
use serde_json::Value;

/// One MySQL and MariaDB, for what differs only between the two families.
pub(crate) fn families() -> Vec<Flavor> {
    Flavor::all().into_iter().filter(|flavor| [Flavor::any(), Flavor::MariaDb].contains(flavor)).collect()
}

/// The server that starts fastest, for what does not differ at all.
pub(crate) fn quickest() -> Flavor {
    *families().last().unwrap()
}

/// A primary with the empty table `d.t`.
pub(crate) async fn primary(flavor: Flavor) -> Database {
    let primary = Database::start_node(flavor, 1, &[]).await;
    run(&primary, "CREATE DATABASE d; CREATE TABLE d.t (id INT PRIMARY KEY, pad TEXT)").await;
    primary
}

/// As [`primary`], with a replica for each id and its options.
pub(crate) async fn with_replicas<const N: usize>(
    flavor: Flavor,
    replicas: [(u32, &[&str]); N],
) -> (Database, [Database; N]) {
    eprintln!("starting {flavor}");
    let replicas = replicas.map(|(id, options)| Database::start_node(flavor, id, options));
    let (primary, replicas) = tokio::join!(primary(flavor), futures::future::join_all(replicas));
    for replica in &replicas {
        replica.follow(&primary).await;
        replica.catch_up_with(&primary).await;
    }
    (primary, replicas.try_into().ok().unwrap())
}

pub(crate) async fn run(database: &Database, sql: &str) {
    database.session().await.run(sql).await;
}

/// Commits one transaction for each id.
pub(crate) async fn insert(database: &Database, ids: RangeInclusive<u32>) {
    let statements: Vec<_> = ids.map(|id| format!("INSERT INTO d.t (id) VALUES ({id})")).collect();
    run(database, &statements.join(";")).await;
}

/// Commits one transaction that is far larger than all buffers between the database and a small window.
pub(crate) async fn insert_large(database: &Database, first: u32) -> RangeInclusive<u32> {
    let ids = first..=first + 7999;
    let rows: Vec<_> = ids.clone().map(|id| format!("({id}, REPEAT('x', 3000))")).collect();
    run(database, &format!("INSERT INTO d.t (id, pad) VALUES {}", rows.join(","))).await;
    ids
}

/// The way to a server, which can be shut while the server lives on.
pub(crate) struct Door(pub(crate) Proxy);

impl Door {
    pub(crate) async fn to(database: &Database) -> Self {
        Self(Proxy::start(database.port()).await)
    }

    pub(crate) fn port(&self) -> u16 {
        self.0.port()
    }

    pub(crate) fn shut(&self) {
        self.0.set_upstream(free_port());
        self.0.cut();
        self.0.thaw();
    }

    pub(crate) fn open_to(&self, database: &Database) {
        self.0.set_upstream(database.port());
        self.0.cut();
    }
}

/// An `instance.toml` with `lines` under `[source]`, which gives up on a node within a second.
pub(crate) fn instance(lines: &str) -> String {
    let (user, password) = (Database::USER, Database::PASSWORD);
    format!(
        "[source]\nuser = '{user}'\npassword = '{password}'\nchecks.interval = '250ms'\nchecks.tolerated_failures = 1\n\
         checks.recovery_interval = '250ms'\n{lines}\n"
    )
}

/// The lines for a master and a standby that are followed by GTID.
pub(crate) fn pair(master: u16, standby: u16) -> String {
    format!("gtid = true\naddress = '127.0.0.1:{master}'\nstandby.address = '127.0.0.1:{standby}'\n")
}

pub(crate) struct Rig {
    pub(crate) canal: Canal,
    pub(crate) client: Client,
}

impl Rig {
    pub(crate) async fn start(lines: &str) -> Self {
        Self::with_files(&[("example/instance.toml", &instance(lines))]).await
    }

    pub(crate) async fn with_files(files: &[(&str, &str)]) -> Self {
        let mut canal = Canal::new();
        files.iter().for_each(|(path, text)| canal.write(path, text));
        canal.start().await;
        Self { client: subscribe(&canal, 1).await, canal }
    }

    pub(crate) async fn restart(&mut self) {
        // An acknowledgement has no answer, so a later request shows that it has arrived.
        self.client.get(1, None).await.unwrap();
        assert!(self.canal.terminate().await.success());
        self.canal.start().await;
        self.client = subscribe(&self.canal, 1).await;
    }

    pub(crate) async fn status(&self) -> Value {
        self.canal.api("instances/example").await
    }

    /// Waits until the status passes `check`, and returns it.
    pub(crate) async fn until(&self, what: &str, check: impl Fn(&Value) -> bool) -> Value {
        eventually(what, async || Some(self.status().await).filter(&check)).await
    }

    /// Waits until the nodes are as in `a:available*,b:blacklisted`, with a star for each stream.
    pub(crate) async fn has_nodes(&self, wanted: &str) -> Value {
        self.until(wanted, |status| nodes(status) == wanted).await
    }

    /// Waits until the subscription is held up by something that `text` is part of.
    pub(crate) async fn waits_because(&self, text: &str) {
        let status = self.until(text, |it| it["subscriptions"][0]["error"].to_string().contains(text)).await;
        assert_eq!(status["subscriptions"][0]["state"], "reconnecting");
    }

    /// The entries up to the end of the transaction that has the row `last`.
    pub(crate) async fn through(&mut self, last: u32) -> Vec<Entry> {
        let (mut seen, mut has_row, mut has_end) = (0, false, false);
        let is_enough = |entries: &[Entry]| {
            for entry in &entries[std::mem::replace(&mut seen, entries.len())..] {
                has_row |= ids(entry).contains(&last);
                has_end |= has_row && entry.entry_type() == EntryType::Transactionend;
            }
            has_end
        };
        self.client.take_until(is_enough).await
    }

    /// Asserts that exactly these rows come next, each in a transaction of its own, from the binlog of `server`.
    pub(crate) async fn expect(&mut self, wanted: RangeInclusive<u32>, server: &str) {
        let entries = self.through(*wanted.end()).await;
        assert_eq!(outline(&entries), wanted.map(|id| format!("( {id} )")).collect::<Vec<_>>().join(" "));
        assert_eq!(servers(&entries), [server]);
    }
}

pub(crate) async fn subscribe(canal: &Canal, client_id: i16) -> Client {
    let mut client = canal.connect("example", client_id).await;
    client.subscribe("").await.unwrap();
    client
}

pub(crate) fn nodes(status: &Value) -> String {
    let node = |node: &Value| {
        let stars = "*".repeat(node["streams"].as_u64().unwrap() as usize);
        format!("{}:{}{stars}", node["name"].as_str().unwrap(), node["state"].as_str().unwrap())
    };
    status["nodes"].as_array().unwrap().iter().map(node).collect::<Vec<_>>().join(",")
}

pub(crate) fn ids(entry: &Entry) -> Vec<u32> {
    let rows = entry.row_change().unwrap().into_iter().flat_map(|change| change.row_datas);
    rows.map(|row| row.after_columns.iter().find(|it| it.name == "id").unwrap().value.parse().unwrap())
        .collect()
}

/// The column names of the last row, as in `id,pad`.
pub(crate) fn last_columns(entries: &[Entry]) -> String {
    let rows = entries.iter().filter_map(|entry| entry.row_change().unwrap()).flat_map(|it| it.row_datas);
    rows.last().unwrap().after_columns.iter().map(|it| &*it.name).collect::<Vec<_>>().join(",")
}

/// Entries in brief, such as `( 1 2 ) ALTER`.
pub(crate) fn outline(entries: &[Entry]) -> String {
    let words = |entry: &Entry| match (entry.entry_type(), entry.row_change().unwrap()) {
        (EntryType::Transactionbegin, _) => vec!["(".to_owned()],
        (EntryType::Transactionend, _) => vec![")".to_owned()],
        (_, Some(change)) if change.is_ddl() => vec![change.event_type().as_str_name().to_owned()],
        _ => ids(entry).iter().map(u32::to_string).collect(),
    };
    entries.iter().flat_map(words).collect::<Vec<_>>().join(" ")
}

/// The outline of one transaction.
pub(crate) fn transaction(ids: RangeInclusive<u32>) -> String {
    format!("( {} )", ids.map(|id| id.to_string()).collect::<Vec<_>>().join(" "))
}

/// Whose binlogs the entries are from, in turn, by the stem of the files' names.
pub(crate) fn servers(entries: &[Entry]) -> Vec<&str> {
    let files = entries.iter().map(|entry| &entry.header.as_ref().unwrap().logfile_name);
    let mut stems: Vec<_> = files.map(|file| file.split('.').next().unwrap()).collect();
    stems.dedup();
    stems
}
