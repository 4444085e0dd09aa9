use super::*;

fn route(change: impl FnOnce(&mut Routing), database: &str, table: &str) -> Route {
    let mut routing = Routing::new("all.else");
    change(&mut routing);
    Router::new(routing).unwrap().route(database, table).unwrap()
}

#[test]
fn topics_are_as_in_canal() {
    for (rules, table, expected) in [
        ("", "Orders", "all.else"),
        (r".*\..*", "Orders", "shop_orders"),
        ("shop.orders", "Orders", "shop_orders"),
        (".*", "Orders", "shop"),
        ("shop", "Orders", "shop"),
        (r"cdc.all:shop\..*", "Orders", "cdc_all"),
        (r"shop,.*\..*", "Orders", "shop_orders"),
        (r"x; A : shop.orders ;b:shop.orders", "Orders", "A"),
        ("x, shop", "Orders", "all_else"),
        ("shop.ord.*", "Orders", "all_else"),
        ("sho", "Orders", "all_else"),
        (".*", "", "all_else"),
    ] {
        assert_eq!(&*route(|it| it.topic_rules = rules.into(), "Shop", table).topic, expected, "{rules}");
    }
}

#[test]
fn hashes_are_javas() {
    assert_eq!([java_hash(b"shop"), java_hash(b"orders")], [3_529_462, -1_008_770_331]);
    assert_eq!(partition_of(java_hash(b"polygenelubricants"), 7), 2, "the hash is -2^31");
    let seed = |rules: &str, hash_database| {
        let change = |it: &mut Routing| (it.hash_rules, it.hash_database) = (rules.into(), hash_database);
        route(change, "shop", "orders").hash.unwrap().seed
    };
    assert_eq!(partition_of(seed(r"shop\..*", true), 7), 2);
    for (value, hash, partitions) in [("1", 49, [1, 0]), ("42", 1662, [2, 3]), ("中😀", 21_005_392, [0, 2])]
    {
        assert_eq!(java_hash(value.as_bytes()), hash);
        assert_eq!(
            [true, false].map(|with| partition_of(seed("shop.orders:id", with) ^ hash, 7)),
            partitions
        );
    }
}

#[test]
fn the_first_hash_rule_wins_and_the_rest_goes_to_partition_zero() {
    let rules = |it: &mut Routing| (it.hash_rules, it.partition) = (r"a.b:x^y,(?:a)\..*:$PK$".into(), 3);
    let columns = |table| route(rules, "a", table).hash.unwrap().columns;
    assert_eq!([columns("B"), columns("c")], [Columns::Named(vec!["x".into(), "y".into()]), Columns::Key]);
    let unmatched = route(rules, "z", "b");
    assert_eq!((unmatched.hash, unmatched.partition), (None, 0));
    assert_eq!(route(|it| it.partition = 3, "z", "b").partition, 3);
}

#[test]
fn a_count_is_that_of_the_final_topic() {
    let rules = |it: &mut Routing| {
        (it.topic_rules, it.partition_rules) = (r".*\..*".into(), "a.b:9,a_.*:4".into());
        (it.hash_rules, it.partitions, it.partitions_from_broker) = (".*".into(), Some(2), true);
    };
    let count = |database| Some(route(rules, database, "b")).map(|it| (it.partitions, it.asks_broker));
    assert_eq!([count("a"), count("z")], [Some((Some(4), false)), Some((Some(2), true))]);
}

#[test]
fn a_bad_rule_is_named() {
    let refusal = |change: fn(&mut Routing)| {
        let mut routing = Routing::new("t");
        change(&mut routing);
        Router::new(routing).unwrap_err().to_string()
    };
    assert!(refusal(|it| it.topic_rules = "a,(b,c)".into()).starts_with("`(b` is not a regular"));
    assert!(refusal(|it| it.topic_rules = ":a".into()).starts_with("`:a` names no topic"));
    assert!(refusal(|it| it.hash_rules = "a)|(b:id".into()).starts_with("`a)|(b` is not a regular"));
    assert!(refusal(|it| it.partition_rules = "a:0".into()).starts_with("`a:0` lacks a count"));
}
