//! Documents equal their SELECT, whatever happens to any of its tables.

use fastrand::Rng;
use serde_json::json;

use super::{assert_holds, document, server};
use crate::stage::Stage;

const TABLES: &str = "CREATE TABLE city (id INT PRIMARY KEY, name VARCHAR(20));
    CREATE TABLE buyer (id INT PRIMARY KEY, name VARCHAR(20) CHARSET latin1, city INT, KEY (city));
    CREATE TABLE sale (id INT PRIMARY KEY, buyer INT, code VARCHAR(20) UNIQUE, state INT, note INT, KEY (buyer));
    CREATE TABLE line (id INT PRIMARY KEY, sale INT, title VARCHAR(20), KEY (sale))";

/// Each index, with more keys and its SELECTs.
const INDEXES: [(&str, &str, &[&str]); 6] = [
    (
        "random_joined",
        "",
        &["SELECT s.id, b.name, c.name AS city, l.titles FROM d.sale s LEFT JOIN buyer b ON b.id = s.buyer
            LEFT JOIN `city` c ON c.id = b.city LEFT JOIN
            (SELECT sale, GROUP_CONCAT(title ORDER BY id SEPARATOR ';') AS titles FROM line GROUP BY sale) l ON l.sale = s.id"],
    ),
    (
        "random_inner",
        "routing = 'buyer'",
        &["SELECT CONCAT('s-', code) AS id, buyer, name FROM sale JOIN buyer ON buyer.id = buyer
            WHERE state > 0 AND code IS NOT NULL AND city IS NOT NULL"],
    ),
    (
        "random_lines",
        "routing = 'city'",
        &["SELECT CONCAT(s.id, '_', IFNULL(l.id, 'none')) id, l.title, b.city FROM sale s
            LEFT JOIN line l ON l.sale = s.id LEFT JOIN buyer b ON b.id = s.buyer"],
    ),
    (
        "random_grouped",
        "",
        &["SELECT b.id, COUNT(s.id) sales, (SELECT name FROM city WHERE id = b.city) city, n.neighbours,
            (SELECT COUNT(*) FROM line WHERE title = b.name) namesakes FROM buyer b LEFT JOIN sale s ON s.buyer = b.id
            LEFT JOIN (SELECT city, COUNT(*) neighbours FROM buyer GROUP BY city) n ON n.city = b.city
            GROUP BY b.id, n.neighbours HAVING sales < 4"],
    ),
    (
        "random_latest",
        "",
        &["SELECT s.id, l.title, (SELECT COUNT(*) FROM city) cities FROM sale s
            JOIN (SELECT sale, MAX(id) latest FROM line GROUP BY sale) m ON m.sale = s.id JOIN line l ON l.id = m.latest"],
    ),
    ("random_shared", "", &["SELECT CONCAT('b', id) id, name FROM buyer", "SELECT CONCAT('c', id) id, name FROM city"]),
];

fn change(rng: &mut Rng) -> String {
    let mut number = |most| if rng.u8(..8) == 0 { "NULL".to_owned() } else { rng.u8(..most).to_string() };
    let (small, other, state) = (number(6), number(12), number(3));
    let name = rng.choice(["'a'", "'A'", "'é'", r"'it''s \\'", "'\"); --'", "NULL"]).unwrap();
    let (few, id, new) = (rng.u8(..6), rng.u8(..12), rng.u8(..12));
    match rng.u8(..19) {
        0 => format!("REPLACE city VALUES ({few}, {name})"),
        1 => format!("DELETE FROM city WHERE id = {few}"),
        2 | 3 => format!("REPLACE buyer (id, name, city) VALUES ({few}, {name}, {small})"),
        4 => format!("UPDATE IGNORE buyer SET id = {few} WHERE id = {small}"),
        5 => format!("UPDATE buyer SET city = {small} WHERE id >= {few}"),
        6 => format!("DELETE FROM buyer WHERE id = {few}"),
        7..=9 => format!(
            "REPLACE sale (id, buyer, code, state) VALUES ({id}, {small}, CONCAT('c', {other}), {state})"
        ),
        10 => format!("UPDATE IGNORE sale SET id = {new}, code = UPPER(code) WHERE id = {id}"),
        11 => format!("UPDATE sale SET buyer = {small}, state = {state} WHERE id IN ({id}, {new})"),
        12 => format!("UPDATE sale SET note = {id}"),
        13 => format!("DELETE FROM sale WHERE id = {id}"),
        14 | 15 => format!("REPLACE line (id, sale, title) VALUES ({id}, {other}, {name})"),
        16 => {
            format!("UPDATE line SET sale = {other}, title = IF(id = {id}, '😀', title) WHERE sale = {new}")
        }
        17 => format!("DELETE FROM line WHERE sale = {id}"),
        _ => format!("BEGIN; {}; {}; COMMIT", change(rng), change(rng)),
    }
}

const STATEMENTS: [&str; 10] = [
    "TRUNCATE line",
    "ALTER TABLE sale ADD extra CHAR(36) DEFAULT 'x' FIRST",
    "ALTER TABLE city DROP name; ALTER TABLE city ADD name VARCHAR(30) DEFAULT 'new'",
    "TRUNCATE buyer",
    "CREATE TABLE other LIKE line; INSERT INTO other SELECT id, id, 'swapped' FROM sale;
        RENAME TABLE line TO old, other TO line; DROP TABLE old",
    "ALTER TABLE sale CHANGE state note INT, CHANGE note state INT",
    "DROP TABLE city; CREATE TABLE city (id INT PRIMARY KEY, name TEXT)",
    "ALTER TABLE sale DROP code; ALTER TABLE sale ADD code VARCHAR(20) UNIQUE",
    "CREATE TABLE other LIKE sale; INSERT INTO other SELECT * FROM sale WHERE id % 2;
        RENAME TABLE sale TO old, other TO sale; DROP TABLE old",
    "TRUNCATE sale",
];

#[tokio::test]
async fn documents_follow_random_changes_statements_and_crashes() {
    let seed = std::env::var("CANAL_TEST_DOCUMENT_SEED").map_or(1, |it| it.parse().unwrap());
    let (mut rng, search) = (Rng::with_seed(seed), server("random_").await);
    let mut changes = |count| Vec::from_iter((0..count).map(|_| change(&mut rng))).join("; ");
    let mut stage = Stage::new(&format!("{TABLES}; {}", changes(60))).await;
    let mut sink = search.toml("copy");
    for (index, more, selects) in INDEXES {
        sink.extend(selects.iter().map(|sql| document(index, sql, more)));
        if !more.is_empty() {
            search.call(&format!("PUT /{index}"), json!({"settings": {"number_of_shards": 2}})).await;
        }
    }
    stage.start(&sink).await;
    for round in 0..=2 * STATEMENTS.len() {
        let sql = match round % 2 {
            0 => changes(if round % 4 == 0 { 30 } else { 6 }),
            _ => format!("{}; {}; {}", changes(10), STATEMENTS[round / 2], changes(10)),
        };
        stage.source.run(&sql).await;
        if round % 5 == 3 {
            stage.canal.kill().await;
            stage.source.run(&changes(10)).await;
            stage.canal.start().await;
        }
        stage.settle().await;
        for (index, _, selects) in INDEXES {
            assert_holds(
                search,
                index,
                &mut stage.source,
                selects,
                &format!("round {round} of seed {seed}: {sql}"),
            )
            .await;
        }
    }
    stage.apply(&changes(40)).await;
    stage.canal.assert_verified().await;
}
