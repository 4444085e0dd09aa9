//! The README and the guides work as they are written, and leave what the database says that they should.

mod reader;

use canal_harness::{
    Database, Feed, Flavor, OpenSearch, Oracle, Page, Redis, Session, Target, TargetKind, eventually, row_ids,
};

use self::reader::{Reader, without_comment};
use crate::elasticsearch::assert_holds;
use crate::pool::{self, Lease};

/// The pages show its output.
const FLAVOR: Flavor = Flavor::MySql84;
const SETUP: &[&str] = &["The tables", "The configuration"];

fn guide(name: &str) -> Page {
    Page::read(format!("docs/guides/{name}.md"))
}

/// A server that runs on the page's `my.cnf`, which is taken from it, and that has no account for canal yet.
async fn unprepared(page: &mut Page) -> Database {
    let file = page.blocks.extract_if(.., |block| block.language == "ini").next().unwrap().text;
    let options = Vec::from_iter(file.lines().skip(1).map(|line| format!("--{}", line.replace(" = ", "="))));
    let database = Database::start(FLAVOR, &Vec::from_iter(options.iter().map(String::as_str))).await;
    database.session().await.run("DROP USER canal").await;
    database
}

async fn source_and_postgres() -> (Lease<Database>, Lease<Target>) {
    tokio::join!(Box::pin(pool::source(FLAVOR)), Box::pin(pool::target(TargetKind::Postgres)))
}

async fn column(session: &mut Session, sql: &str) -> Vec<String> {
    session.rows(sql).await.into_iter().flatten().flatten().collect()
}

#[tokio::test]
async fn the_readme() {
    let mut page = Page::read("README.md");
    let (source, target) = tokio::join!(unprepared(&mut page), Box::pin(pool::target(TargetKind::Postgres)));
    let mut root = source.session().await;
    root.run("CREATE DATABASE shop; CREATE TABLE shop.orders (id INT PRIMARY KEY, state TEXT)").await;
    root.run("INSERT INTO shop.orders VALUES (7, 'new')").await;
    let mut reader = Reader::new(page, &[&source], &[(5432, target.port())]).await;
    reader.follow(&["Run", "canal"]).await;
    Oracle::new(&source, &target).await.until_equal("shop").await;
    reader.finish(&["Install"]);
}

#[tokio::test]
async fn a_first_run() {
    let mut page = guide("first-run");
    let source = unprepared(&mut page).await;
    let mut reader = Reader::new(page, &[&source], &[]).await;
    reader.follow(&["Prepare the database", "See a change", "Start the server"]).await;

    // The page promises that the first consumer misses nothing.
    source.session().await.run("INSERT INTO shop.orders (id) VALUES (8)").await;
    let mut client = reader.canal.connect("shop", 1001).await;
    client.subscribe("").await.unwrap();
    let entries = client.take_until(|entries| !row_ids(entries).is_empty()).await;
    assert_eq!(row_ids(&entries), [(8, 3)]);
    reader.finish(&[]);
}

#[test]
fn the_chinese_pages_have_the_same_code() {
    let code = |path: &str| {
        let blocks = Page::read(path).blocks;
        Vec::from_iter(blocks.iter().flat_map(|it| it.text.lines()).map(|it| without_comment(it).to_owned()))
    };
    assert_eq!(code("README.zh.md"), code("README.md"));
    assert_eq!(code("docs/zh/first-run.md"), code("docs/guides/first-run.md"));
    assert_eq!(code("docs/zh/migration.md"), code("docs/migration.md"));
}

#[tokio::test]
async fn invalidating_a_cache() {
    let (source, redis) = tokio::join!(Box::pin(pool::source(FLAVOR)), Redis::start());
    let mut reader = Reader::new(guide("cache"), &[&source], &[(6379, redis.port())]).await;
    reader.follow(SETUP).await;
    reader.follow(&["Try it"]).await;

    let mut root = source.session().await;
    root.run("UPDATE shop.products SET price = price + 1 WHERE id = 1").await;
    reader.settle().await;
    assert_eq!(redis.query::<Vec<String>>(&["KEYS", "*"]).await, ["product:3"]);
    let price = root.value("SELECT price FROM shop.products WHERE id = 3").await;
    assert_eq!(redis.query::<String>(&["GET", "product:3"]).await, price);
    reader.finish(&[]);
}

#[tokio::test]
async fn keeping_a_search_index() {
    let (source, search) = tokio::join!(Box::pin(pool::source(FLAVOR)), OpenSearch::shared());
    search.delete("products").await;
    let mut reader = Reader::new(guide("search"), &[&source], &[(9200, search.port())]).await;
    let select =
        "SELECT p.id, p.name, b.name FROM shop.products p, shop.brands b WHERE b.id = brand_id AND for_sale";
    for headings in [SETUP, &["Try it"]] {
        reader.follow(headings).await;
        assert_holds(search, "products", &mut source.session().await, &[select], headings[0]).await;
    }
    reader.finish(&[]);
}

#[tokio::test]
async fn keeping_a_reporting_copy() {
    let (source, target) = source_and_postgres().await;
    let mut reader = Reader::new(guide("reporting"), &[&source], &[(5432, target.port())]).await;
    let mut oracle = Oracle::new(&source, &target).await;
    for headings in [SETUP, &["Try it"], &["Prove it"]] {
        reader.follow(headings).await;
        oracle.compare_database("shop").await.unwrap();
    }
    reader.finish(&[]);
}

#[tokio::test]
async fn merging_shards() {
    let ((first, target), second) = tokio::join!(source_and_postgres(), Box::pin(pool::source(FLAVOR)));
    let mut reader = Reader::new(guide("shards"), &[&first, &second], &[(5432, target.port())]).await;
    reader.follow(SETUP).await;
    reader.follow(&["Try it"]).await;

    let listing = "SELECT CONCAT(table_schema, '.', table_name) FROM information_schema.tables \
        WHERE table_schema LIKE 'shop%' ORDER BY 1";
    let mut rows = Vec::new();
    for (number, mut source) in [(1, first.session().await), (2, second.session().await)] {
        for table in column(&mut source, listing).await {
            rows.extend(source.rows(&format!("SELECT '{number}:{table}', id, total FROM {table}")).await);
        }
    }
    assert_eq!(
        target.session().await.rows("SELECT shard, id, total FROM shop.orders ORDER BY 1").await,
        rows
    );
    reader.finish(&[]);
}

#[tokio::test]
async fn consuming() {
    let source = Box::pin(pool::source(FLAVOR)).await;
    let mut reader = Reader::new(guide("consume"), &[&source], &[]).await;
    reader.follow(SETUP).await;
    reader.follow(&["Python", "A webhook", "The flat message"]).await;

    let mut root = source.session().await;
    root.run("UPDATE shop.orders SET state = '已发货', total = NULL").await;
    let state = root.value("SELECT state FROM shop.orders").await;
    for row in [format!("'state': '{state}', 'total': None"), format!(r#""state": "{state}", "total": null"#)]
    {
        eventually(&row, async || reader.printed().contains(&row).then_some(())).await;
    }
    let has_confirmed = async || {
        reader.status().await["subscriptions"].as_array().unwrap().iter().all(|it| it["unacknowledged"] == 0)
    };
    eventually("both programs to confirm", async || has_confirmed().await.then_some(())).await;
    reader.finish(&["Java"]);
}

#[tokio::test]
async fn adding_a_table() {
    let (source, target) = source_and_postgres().await;
    let mut reader = Reader::new(guide("add-table"), &[&source], &[(5432, target.port())]).await;
    let mut oracle = Oracle::new(&source, &target).await;
    reader.follow(SETUP).await;
    oracle.compare("shop.orders", "shop.orders").await.unwrap();
    assert!(oracle.compare_database("shop").await.is_err());
    for heading in ["Add the customers", "For a client, a queue or a webhook"] {
        reader.follow(&[heading]).await;
        oracle.compare_database("shop").await.unwrap();
    }
    reader.finish(&[]);
}

#[tokio::test]
async fn recovering_from_a_purged_binlog() {
    let (source, target) =
        tokio::join!(Database::start(FLAVOR, &[]), Box::pin(pool::target(TargetKind::Postgres)));
    let mut reader = Reader::new(guide("purged-binlog"), &[&source], &[(5432, target.port())]).await;
    let (mut oracle, mut root) = (Oracle::new(&source, &target).await, source.session().await);
    reader.follow(SETUP).await;
    reader.stop_server().await;
    reader.follow(&["What is missed"]).await;
    root.rotate_binlog().await;
    let (file, _) = root.binlog_end().await;
    // The server keeps a file until it has noticed that the dump in it has ended.
    eventually("the old file to go", async || {
        root.run(&format!("PURGE BINARY LOGS TO '{file}'")).await;
        (root.value("SHOW BINARY LOGS").await == file).then_some(())
    })
    .await;

    reader.follow(&["What you see"]).await;
    assert!(oracle.compare_database("shop").await.is_err());
    reader.follow(&["Recover"]).await;
    oracle.compare_database("shop").await.unwrap();
    root.run("INSERT INTO shop.orders (id) VALUES (9)").await;
    oracle.until_equal("shop").await;
    reader.finish(&[]);
}

#[tokio::test]
async fn undoing_an_accident() {
    // The binlog of a pooled server would show other tests' deletes.
    let source = Database::start(FLAVOR, &[]).await;
    let (mut reader, mut root) = (Reader::new(guide("undo"), &[&source], &[]).await, source.session().await);
    let orders = "SELECT * FROM shop.orders ORDER BY id";
    reader.follow(&["The tables"]).await;
    let deleted = root.rows(orders).await;
    reader.follow(&["The accident"]).await;
    let newer = root.rows(orders).await;
    reader.follow(&["Find it", "Reverse it"]).await;
    assert_eq!(root.rows(orders).await, [deleted, newer].concat());
    reader.finish(&[]);
}
