//! Keeps the table, the assembly and the manual in step.

use std::collections::BTreeSet;
use std::path::Path;

use super::table::{self, ALL, IGNORED, Kind, Scope, Setting};
use super::{Document, Overrides, ServerConfig};

const MANUAL: &str = include_str!("../../../docs/configuration.md");

fn is_key(word: &str) -> bool {
    ["canal.", "kafka.", "rabbitmq.", "rocketmq.", "pulsarmq."].iter().any(|start| word.starts_with(start))
}

fn typed_rows() -> impl Iterator<Item = &'static Setting> {
    ALL.iter().copied().filter(|setting| !setting.toml.is_empty())
}

#[test]
fn no_spelling_is_used_twice() {
    let keys = ALL.iter().map(|setting| setting.key).chain(IGNORED.iter().copied());
    let variables: Vec<_> = typed_rows().map(Setting::variable).collect();
    let mut spellings: Vec<_> = keys.chain(typed_rows().map(|setting| setting.toml)).collect();
    spellings.extend(variables.iter().map(String::as_str));
    assert_eq!(spellings.iter().collect::<BTreeSet<_>>().len(), spellings.len());
}

#[test]
fn the_manual_has_each_setting_with_its_default_and_no_other() {
    let cells = MANUAL
        .lines()
        .map(|line| line.split('|').map(|cell| cell.trim().trim_matches('`')).collect::<Vec<_>>());
    let documented: BTreeSet<_> = cells
        .filter(|cells| cells.len() == 6 && is_key(cells[2]))
        .map(|cells| (cells[1], cells[2], cells[3]))
        .collect();
    let rows: BTreeSet<_> =
        typed_rows().map(|setting| (setting.toml, setting.key, setting.default)).collect();
    assert_eq!(documented.symmetric_difference(&rows).collect::<Vec<_>>(), [] as [&(&str, &str, &str); 0]);
}

#[test]
fn the_manual_has_each_key_that_only_canal_has() {
    let keys_in =
        |text: &'static str| -> BTreeSet<_> { text.split('`').filter(|word| is_key(word)).collect() };
    let section = MANUAL.split_once("## Keys that only Canal's form has").unwrap().1;
    let (translated_or_refused, ignored) = section.split_once("### Ignored").unwrap();
    let canals = ALL.iter().filter(|setting| setting.toml.is_empty()).map(|setting| setting.key);
    assert_eq!(keys_in(translated_or_refused), canals.collect());
    assert_eq!(keys_in(ignored.split_once("\n## ").unwrap().0), IGNORED.iter().copied().collect());
}

/// A value other than the default, and the settings that it needs beside it.
fn sample(setting: &'static Setting) -> (&'static str, &'static [(&'static Setting, &'static str)]) {
    const MANAGED: &[(&Setting, &str)] = &[(table::MANAGER, "manager:8089"), (table::ADMIN_PASSWORD, "a")];
    const CLUSTER: &[(&Setting, &str)] = &[(table::ZOOKEEPER, "zk:1"), (table::REGISTER_IP, "me")];
    const IN_DATABASE: &[(&Setting, &str)] = &[(table::CLUSTER_URL, "mysql://u@store/canal")];
    const STANDBY: &[(&Setting, &str)] = &[(table::STANDBY, "spare:1"), (table::FAILOVER, "true")];
    const LISTED: &[(&Setting, &str)] = &[(table::POOL_PATH, "/nodes"), (table::POOL_SERVERS, "zk:1")];
    const CIPHER: &str =
        "HfMTw/unbRFHt0M3ONpDYAJRjEjhApH4JaC9w3Yqmy+SSxJdPUSLQULiUOEBFYrEh4Z3784Ew48fNjI5MJ6S1w==";
    const KEY: &str = "MFwwDQYJKoZIhvcNAQEBBQADSwAwSAJBAJY8FhqmEZH1qUSyt8ogVnW8FQqpN8tUt1+6a3jOS40T45utUmd0638/bQcwGejKPOGMbK2Rg+GXBIEcDs7VxbcCAwEAAQ==";
    let text = match (setting, setting.kind) {
        (table::SINK_TYPE, _) => return ("discard", &[(table::CLIENT_DISABLED, "true")]),
        (table::RAW_ENTRIES, _) => return ("false", &[(table::SINK_TRANSACTIONS, "true")]),
        (table::ACCESS_KEY, _) => return ("x", &[(table::SECRET_KEY, "y")]),
        (table::SECRET_KEY, _) => return ("x", &[(table::ACCESS_KEY, "y")]),
        (table::SINK_TLS_KEY, _) => return ("/key.pem", &[(table::SINK_TLS_CERTIFICATE, "/cert.pem")]),
        (table::CLIENT_TLS_KEY, _) => return ("/key.pem", &[(table::CLIENT_TLS_CHAIN, "/cert.pem")]),
        (table::HTTP_TLS_KEY, _) => return ("/key.pem", &[(table::HTTP_TLS_CHAIN, "/cert.pem")]),
        (table::SINK_TLS_MODE, _) => "required",
        (table::TARGET_URL, _) => "postgres://x@other",
        (table::REDIS_KEY, _) => "{id}",
        (table::HASH_CHARSET, _) => "GBK",
        (table::PARTITION_RULES, _) => "x:7",
        (table::CLIENT_USER, _) => return ("x", &[(table::CLIENT_PASSWORD, "a")]),
        (table::MANAGER, _) => return ("manager:1", &[(table::ADMIN_PASSWORD, "a")]),
        (table::REGISTER | table::REGISTER_CLUSTER | table::REGISTER_NAME, _) => return ("true", MANAGED),
        (table::DESTINATION_MANAGER, _) => return ("other:1", MANAGED),
        (table::ZK_TIMEOUT | table::TAKEOVER_DELAY, _) => return ("7s", CLUSTER),
        (table::CLUSTER_URL, _) => "mysql://u@store/canal",
        (table::CLUSTER_PASSWORD | table::CLUSTER_PASSWORD_FILE, _) => return ("/x", IN_DATABASE),
        (table::LEASE, _) => return ("7s", IN_DATABASE),
        (table::BALANCE, _) => return ("false", CLUSTER),
        (table::ZOOKEEPER, _) => return ("zk:1", &CLUSTER[1..]),
        (table::ZK_USER, _) => return ("x", const { &[CLUSTER[0], CLUSTER[1], (table::ZK_PASSWORD, "a")] }),
        (table::ZK_PASSWORD | table::ZK_PASSWORD_FILE, _) => {
            return ("/x", const { &[CLUSTER[0], CLUSTER[1], (table::ZK_USER, "a")] });
        }
        (table::MODE, _) => return ("manager", &[(table::DESTINATION_MANAGER, "manager:1")]),
        (table::START_OFFSET, _) => return ("7", &[(table::START_FILE, "bin.1")]),
        (table::START_GTID, _) => return ("0-1-7", &[(table::GTID, "true")]),
        (table::DRUID, _) => return ("true", &[(table::PASSWORD, CIPHER), (table::DRUID_KEY, KEY)]),
        (table::DRUID_KEY, _) => return (KEY, &[(table::PASSWORD, CIPHER), (table::DRUID, "true")]),
        (table::TLS_KEY, _) => return ("/key.pem", &[(table::TLS_CERTIFICATE, "/cert.pem")]),
        (table::STANDBY, _) => return ("spare:1", &STANDBY[1..]),
        (table::FAILOVER, _) => return ("false", &STANDBY[..1]),
        (table::STANDBY_FILE | table::STANDBY_TIME, _) => return ("7", STANDBY),
        (table::STANDBY_OFFSET, _) => {
            return ("7", const { &[STANDBY[0], STANDBY[1], (table::STANDBY_FILE, "bin.1")] });
        }
        (table::STANDBY_GTID, _) => {
            return ("0-1-7", const { &[STANDBY[0], STANDBY[1], (table::GTID, "true")] });
        }
        (table::STANDBY_TLS_MODE, _) => return ("required", STANDBY),
        (table::STANDBY_TLS_CA | table::STANDBY_TLS_CERTIFICATE, _) => return ("/x", STANDBY),
        (table::STANDBY_TLS_KEY, _) => {
            return ("/x", const { &[STANDBY[0], STANDBY[1], (table::TLS_CERTIFICATE, "/c")] });
        }
        (table::STANDBY_TLS_VERSIONS, _) => return ("TLSv1.3", STANDBY),
        (table::POOL_PATH, _) => return ("/nodes", &LISTED[1..]),
        (table::POOL_SERVERS, _) => return ("other:1", const { &[LISTED[0], CLUSTER[0], CLUSTER[1]] }),
        (table::POOL_PREFIX | table::POOL_ALLOW_EMPTY, _) => return ("true", LISTED),
        (table::POOL_TEMPLATE, _) => return ("#{host}:1", LISTED),
        (table::POOL_TARGET, _) => return ("x", &[(table::POOL_SELECTOR, "by_name")]),
        (table::CLIENT_HASH | table::ADMIN_HASH, _) => "14e65567abdb5135d0cfd9a70b3032c179a49ee7",
        (table::WATCH | table::MASK | table::SINK_WATCH | table::SINK_MASK, _) => "d.t:a/b",
        (table::WHERE | table::SINK_WHERE, _) => "d.t:a IN (1, 2)",
        (table::BIND, _) => "10.0.0.1",
        (table::DESTINATIONS_EXPR, _) => "p{1-2}",
        (table::ADDRESS, _) => "other:1",
        (table::BINLOG_FORMATS, _) => "row",
        (table::ROW_IMAGES, _) => "full",
        (table::TLS_MODE, _) => "required",
        (table::TLS_VERSIONS, _) => "TLSv1.3",
        (table::TIME_ZONE | table::TARGET_ZONE, _) => "+05:17",
        (_, Kind::Choice(choices)) => choices[1].0,
        (_, Kind::Flag) if setting.default == "true" => "false",
        (_, Kind::Flag) => "true",
        (_, Kind::Duration(_) | Kind::Period(_)) => "7s",
        (_, Kind::Size | Kind::Slots) => "7KiB",
        (_, Kind::Number(..) | Kind::NumberOrNone(_) | Kind::Time) => "7",
        (_, Kind::Path) => "/x",
        (_, Kind::Routes) => r#"[{ from = "x", to = "y" }]"#,
        (_, Kind::Documents) => r#"[{ index = "x", id = "id", sql = "SELECT t.id, t.n FROM d.t t" }]"#,
        (_, Kind::Headers) => r#"{ Authorization = "x" }"#,
        (_, Kind::Text | Kind::Secret | Kind::List) => "x",
    };
    (text, &[])
}

/// A sink of the type that `setting` is for, if it is for one.
fn sink_around(setting: &Setting) -> Vec<(&'static Setting, &'static str)> {
    if setting.key.starts_with("canal.target.") {
        let (kind, url) = match setting.toml.trim_start_matches("sink.") {
            "nodes" | "api_key" | "api_key_file" | "time_zone" | "documents" => ("opensearch", "http://db"),
            "mode" | "key" | "expire" | "cluster" | "max_length" => ("redis", "redis://db"),
            "headers" | "secret" | "secret_file" | "max_request_bytes" => ("http", "https://db"),
            _ => ("postgres", "postgres://u@db"),
        };
        return vec![(table::SINK_TYPE, kind), (table::CLIENT_DISABLED, "true"), (table::TARGET_URL, url)];
    }
    let broker = ["kafka", "rabbitmq", "pulsar"].into_iter().find(|name| setting.toml.contains(name));
    let servers = [table::KAFKA_SERVERS, table::RABBIT_ADDRESS, table::ROCKET_SERVERS, table::PULSAR_URL];
    let sink = [(table::SINK_TYPE, broker.unwrap_or("rocketmq")), (table::CLIENT_DISABLED, "true")];
    let all = sink.into_iter().chain(servers.map(|setting| (setting, "broker:1")));
    all.filter(|_| setting.scope == Scope::Sink).collect()
}

#[test]
fn each_setting_has_an_effect_and_the_same_in_both_forms() {
    let load = |values: &[(&Setting, &str)], in_toml: bool| {
        let base = [(table::ADDRESS, "db:3306"), (table::USER, "u"), (table::BIND, "::1")];
        let rest = [(table::AUTO_SCAN, "true"), (table::WINDOW, "16MiB")];
        let mut seen = BTreeSet::new();
        let values = values.iter().chain(&base).chain(&rest).filter(|(setting, _)| seen.insert(setting.key));
        let lines = values.map(|(setting, text)| match (in_toml, setting.scope) {
            (true, Scope::Server) => format!("{} = '{text}'\n", setting.toml),
            (true, _) => format!("instance.{} = '{text}'\n", setting.toml),
            (false, _) => format!("{} = {text}\n", setting.key),
        });
        let document =
            if in_toml { Document::toml } else { Document::properties }("main", lines.collect::<String>());
        let config =
            ServerConfig::parse(Path::new("/conf"), &document, &Overrides::default(), |_| Ok("pw".into()))?;
        let instance = config.parse_instance("a", None, None)?.0;
        super::Result::<_>::Ok((config.destination("a")?, config.settings, instance))
    };
    for setting in typed_rows() {
        let (text, context) = sample(setting);
        let context = &[context, &sink_around(setting)].concat();
        let values = [&[(setting, text)], &context[..]].concat();
        let changed = load(&values, true).unwrap();
        assert_eq!(changed, load(&values, false).unwrap(), "{}", setting.key);
        assert_ne!(Ok(changed), load(context, true), "{}", setting.key);
    }
}
