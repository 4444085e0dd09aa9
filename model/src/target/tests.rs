use std::sync::Arc;

use canal_schema::{Catalog, Dialect, Session, Statement, TableName};

use super::*;
use crate::FilterSettings;

fn routes(json: &str) -> Result<Routes, String> {
    Routes::new(serde_json::from_str(json).unwrap()).map_err(|error| error.to_string())
}

/// The steps of the last statement of `script`, in a word each.
fn steps(tables: &str, json: &str, script: &str) -> String {
    let rules = TargetRules { routes: routes(json).unwrap(), ..TargetRules::default() };
    let filter = FilterSettings {
        tables: tables.parse().unwrap(),
        target: Some(Arc::new(rules)),
        ..Default::default()
    };
    let dialect = Dialect { mariadb: false, version: 80402, fold_names: false };
    let session = Session { dialect, database: "d", sql_mode: 0, server_charset: None, took_effect: true };
    let (mut catalog, mut last) = (Catalog::default(), Vec::new());
    for sql in ["CREATE DATABASE d CHARSET utf8mb4"].into_iter().chain(script.split(';')) {
        let statement = Statement::parse(sql, &session);
        last = revisions(&catalog.resolve(&statement).changes, &|name| statement.may_refill(name), &filter)
            .unwrap();
    }
    let word = |step: &Revision| match step {
        Revision::Create(shape) => format!("create:{}", shape.placement.target.table),
        Revision::Alter { origins, .. } => {
            let origins = origins.iter().map(|it| it.map_or("-".to_owned(), |it| it.to_string()));
            format!("alter:{}", origins.collect::<String>())
        }
        Revision::Rename { from, to } => format!("{}>{}", from.target.table, to.target.table),
        Revision::Empty(_) => "empty".to_owned(),
        Revision::Drop(it) => format!("drop:{}", it.target.table),
        Revision::Reload { .. } => "reload".to_owned(),
        Revision::Doubt(name) => format!("doubt:{}", name.table),
        Revision::Recopy(name) => format!("recopy:{}", name.table),
    };
    last.iter().map(word).collect::<Vec<_>>().join(" ")
}

const TABLE: &str = "CREATE TABLE t (id INT PRIMARY KEY, a VARCHAR(9), n INT)";

#[test]
fn a_table_is_copied_again_only_if_its_values_do_not_follow_from_the_statement() {
    let cases = [
        ("ADD x INT NOT NULL DEFAULT 5", "alter:012-"),
        ("ADD x DATE DEFAULT '2020-02-29' FIRST", "alter:-012"),
        ("ADD x DATE DEFAULT '2020-2-9'", "alter:012- recopy:t"),
        ("ADD x DATE NOT NULL", "alter:012- recopy:t"),
        ("ADD x DECIMAL(5,1) DEFAULT 1.25", "alter:012- recopy:t"),
        ("ADD x DATETIME DEFAULT NOW()", "alter:012- recopy:t"),
        ("ADD x INT AS (n + 1)", "alter:012- recopy:t"),
        ("MODIFY a TEXT, MODIFY id BIGINT", "alter:012"),
        ("MODIFY a VARCHAR(5)", "alter:0-2 recopy:t"),
        ("MODIFY n INT UNSIGNED", "alter:01- recopy:t"),
        ("MODIFY n INT NOT NULL", "alter:012 recopy:t"),
        ("CHANGE a b VARCHAR(9), DROP n", "alter:01"),
        ("DROP n, ADD n INT", "alter:01-"),
        ("MODIFY id SMALLINT", "reload recopy:t"),
        ("DROP PRIMARY KEY", "reload recopy:t"),
        ("TRUNCATE PARTITION p", "empty recopy:t"),
        ("COMMENT 'x'", ""),
        ("SHUFFLE a", "doubt:t"),
    ];
    for (clause, expected) in cases {
        assert_eq!(steps("", "[]", &format!("{TABLE}; ALTER TABLE t {clause}")), expected, "{clause}");
    }
}

#[test]
fn a_swap_is_a_rename_or_else_an_alter() {
    let swap = |clause: &str| {
        format!(
            "{TABLE}; CREATE TABLE _t_gho LIKE t; ALTER TABLE _t_gho {clause}; RENAME TABLE t TO _t_del, _t_gho TO t"
        )
    };
    assert_eq!(steps("", "[]", &swap("ADD x INT")), "t>_t_del _t_gho>t");
    assert_eq!(steps(r"d\.t", "[]", &swap("ADD x INT")), "alter:012-");
    assert_eq!(steps(r"d\.t", "[]", &swap("CHANGE n x INT")), "alter:01- recopy:t");
    assert_eq!(steps(r"d\.t", "[]", &swap("ADD UNIQUE (n)")), "reload recopy:t");
    assert_eq!(steps(r"d\.t", "[]", &swap("COMMENT 'other rows'")), "reload recopy:t");
    let by_hand = format!("{TABLE}; CREATE TABLE u LIKE t; RENAME TABLE t TO old, u TO t");
    assert_eq!(steps(r"d\.t", "[]", &by_hand), "drop:t create:t recopy:t");
}

#[test]
fn routes_name_the_target_and_tell_whether_it_is_shared() {
    let all = r#"[{"from": "shop_\\d+\\.orders_\\d+", "to": "shop.orders"}, {"from": "crm\\..*", "to": " people "},
        {"from": "(\\w+)_eu\\.(.*)", "to": "eu.$1_$2"}, {"from": "a\\.b", "to": "c.d"}]"#;
    let rules = TargetRules { routes: routes(all).unwrap(), ..TargetRules::default() };
    let cases = [
        ("shop_1", "orders_22", "shop.orders", Sharing::Always),
        ("crm", "Lead", "people.Lead", Sharing::Never),
        ("Sales_EU", "Q1", "eu.Sales_Q1", Sharing::Possibly),
        ("a", "b", "c.d", Sharing::Never),
        ("x", "y", "x.y", Sharing::Never),
    ];
    for (database, table, target, sharing) in cases {
        let placement = rules.place(&TableName::new(database, table)).unwrap();
        assert_eq!((&*placement.target.to_string(), placement.sharing), (target, sharing));
    }
    assert!(routes(r#"[{"from": "a\\..*", "to": "b.$1"}]"#).unwrap_err().contains("no group"));
    assert!(routes(r#"[{"from": "a\\..*", "to": "b."}]"#).unwrap_err().contains("only a database"));
}

#[test]
fn the_servers_own_tables_need_a_route_that_names_them() {
    let all = r#"[{"from": "mysql\\.db", "to": "audit.db"}, {"from": ".*", "to": "copy"}]"#;
    let rules = TargetRules {
        routes: routes(all).unwrap(),
        state_database: "canal".into(),
        ..TargetRules::default()
    };
    let taken = [("mysql", "user"), ("mysql", "db"), ("canal", "checkpoints"), ("canal", "mine")]
        .map(|(database, table)| rules.takes(database, table).unwrap());
    assert_eq!(taken, [false, true, false, true]);
}
