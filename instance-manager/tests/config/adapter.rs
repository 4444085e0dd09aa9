use std::os::unix::fs::PermissionsExt;

use canal_instance_manager::Conversion;
use canal_server::{SinkSettings, SslMode, TargetSettings};

use crate::*;

const APPLICATION: &str = "application.yml";
const USER: &str = "rdb/user.yml";
const ORDER: &str = "es7/order.yml";
const FILES: [&str; 5] = [APPLICATION, USER, "rdb/user_archive.yml", ORDER, "clickhouse/shop.yml"];
const SINKS: &str = include_str!("../data/converted/sinks.toml");
const JDBC_URL: &str = "jdbc:mysql://copy:3307/reports?useSSL=false";

/// A file, a text in it, and what replaces that.
type Edit<'a> = (&'a str, &'a str, &'a str);

fn read(folder: &Folder, name: &str) -> String {
    fs::read_to_string(folder.dir().join(name)).unwrap()
}

/// Puts the sample adapter into `folder`, under `adapter`.
fn with_adapter(folder: Folder, edits: &[Edit]) -> Folder {
    for name in FILES {
        let sample = repository().join("instance-manager/tests/data/adapter").join(name);
        let mut text = fs::read_to_string(sample).unwrap();
        for (_, old, new) in edits.iter().filter(|(file, ..)| *file == name) {
            assert!(text.contains(old), "{name} lacks {old}");
            text = text.replace(old, new);
        }
        folder.write(&format!("adapter/{name}"), text);
    }
    folder
}

fn edited(edits: &[Edit]) -> Folder {
    with_adapter(Folder::toml("", ""), edits)
}

/// The warnings, or else the faults.
fn convert(folder: &Folder) -> Result<Vec<String>, Vec<String>> {
    let mut conversion = Conversion::plan(folder.dir(), &folder.overrides).unwrap();
    let added = conversion.add_adapter(&folder.dir().join("adapter"), &folder.overrides);
    added.map_err(|faults| Vec::from_iter(faults.iter().map(|it| folder.shorten(&it.to_string()))))?;
    conversion.apply().unwrap();
    Ok(folder.shortened(conversion.warnings()))
}

fn sinks(folder: &Folder) -> Vec<SinkSettings> {
    convert(folder).unwrap();
    folder.instance().sinks
}

fn sink(folder: &Folder, name: &str) -> SinkSettings {
    sinks(folder).into_iter().find(|sink| sink.name == name).unwrap()
}

fn target(folder: &Folder) -> TargetSettings {
    sink(folder, "mysql1").broker.target().unwrap().clone()
}

#[test]
fn the_sinks_are_added_to_the_instance_once() {
    let (folder, file) = (edited(&[]), "a/instance.toml");
    fs::set_permissions(folder.dir().join(file), PermissionsExt::from_mode(0o640)).unwrap();
    let warnings = convert(&folder).unwrap();
    assert_eq!(read(&folder, file), TOML_SOURCE.to_owned() + SINKS);
    assert_eq!(read(&folder, "a/instance.toml.bak"), TOML_SOURCE);
    assert_eq!(fs::metadata(folder.dir().join(file)).unwrap().permissions().mode() & 0o777, 0o640);
    assert_eq!((warnings.len(), folder.warnings().len()), (2, 0), "{warnings:?}");
    assert!(convert(&folder).unwrap_err()[0].contains("belongs to the sink mysql1 of a"));

    let canals = with_adapter(Folder::properties("canal.destinations = a", ""), &[]);
    assert_eq!(sinks(&canals), folder.instance().sinks);
}

#[test]
fn yaml_as_people_save_it_gives_the_same() {
    let expected = sinks(&edited(&[]));
    let variables = Overrides::default().variable("DB_HOST", "copy").variable("SECRET", "hush");
    let spellings: [&[Edit]; 7] = [
        &[
            (APPLICATION, "canalAdapters", "canal-adapters"),
            (USER, "targetTable", "target_table"),
            (ORDER, "_index", "index"),
        ],
        &[
            (APPLICATION, "name: rdb", "name: ' RDB '"),
            (APPLICATION, "rest", "REST"),
            (USER, "name:", "name: ~ # 同名"),
        ],
        &[
            (APPLICATION, "jdbc.password: hush", "jdbc: { password: \"hush\" }"),
            (USER, "targetPk:\n    uid", "targetPk.uid"),
        ],
        &[(USER, "table: user", "table: '`user`'\n  targetDb: reports"), (ORDER, "skips:\n    -", "skips:")],
        &[
            (APPLICATION, "server:", "---\nx: &x { key: other, name: rdb }\nserver:"),
            (APPLICATION, "- name: rdb", "- <<: *x"),
        ],
        &[(APPLICATION, "copy:3307", "${db.host}:${DB_PORT:3307}"), (APPLICATION, "hush", "${SECRET}")],
        &[
            (APPLICATION, "  port: 8081", "  names: { of-table: user }"),
            (USER, "table: user", "table: ${server.names.ofTable}"),
        ],
    ];
    for edits in spellings {
        let folder = edited(edits).with(variables.clone());
        for name in FILES.map(|name| format!("adapter/{name}")) {
            folder.write(&name, format!("\u{feff}{}", read(&folder, &name).replace('\n', "\r\n")));
        }
        assert_eq!(sinks(&folder), expected, "{edits:?}");
        let is_variable = edits.iter().any(|(.., new)| *new == "${SECRET}");
        assert_eq!(read(&folder, "a/instance.toml").contains("hush"), !is_variable);
    }
}

#[test]
fn a_jdbc_url_gives_the_type_the_schema_and_tls() {
    for (url, kind, port, mode, to) in [
        ("jdbc:mariadb://h/r", "mysql", 3306, SslMode::Preferred, "r"),
        ("jdbc:mysql://h/r?sslMode=VERIFY_IDENTITY", "mysql", 3306, SslMode::VerifyIdentity, "r"),
        ("jdbc:mysql://h/r?useSSL=true&requireSSL=true", "mysql", 3306, SslMode::Required, "r"),
        ("jdbc:postgresql://h/r", "postgres", 5432, SslMode::Preferred, "public"),
        ("jdbc:postgresql://h:1/r?ssl=true&currentSchema=s,t", "postgres", 1, SslMode::VerifyIdentity, "s"),
        ("jdbc:ch:https://h/r", "clickhouse", 8443, SslMode::VerifyIdentity, "r"),
    ] {
        let folder = edited(&[(APPLICATION, JDBC_URL, url)]);
        let it = target(&folder);
        assert_eq!((it.kind.name(), it.address.port, it.tls.mode), (kind, port, mode), "{url}");
        assert_eq!(it.database.as_deref(), (kind == "postgres").then_some("r"));
        assert!(read(&folder, "a/instance.toml").contains(&format!("to = \"{to}.people\"")), "{url}");
    }
}

#[test]
fn no_sink_gets_a_table_that_the_adapter_did_not() {
    let folder = with_adapter(Folder::toml("", r"filter.tables = ['shop\.a.*', '.*\.b']"), &[]);
    let warnings = convert(&folder).unwrap();
    assert_starts(
        &warnings[0],
        "adapter/rdb/user.yml:8: dbMapping.table: the instance's filter keeps shop.user",
    );
    let [mirror, documents] = &folder.instance().sinks[..] else { panic!("{warnings:?}") };
    let passes = |name| mirror.tables.matches(name).unwrap();
    assert_eq!(["shop.ab", "shop.b", "shop.c", "crm.b"].map(passes), [true, true, false, false]);
    assert_eq!(documents.client_id, 1001);
}

#[test]
fn behind_a_queue_the_sinks_begin_at_the_publisher() {
    let renamed = FILES.map(|name| (name, ": a\n", ": changes\n"));
    let grouped = [FILES[2], FILES[4]].map(|name| (name, "dbMapping", "groupId: g1\ndbMapping"));
    let edits = [&renamed[..], &[(APPLICATION, "mode: tcp", "mode: Kafka")], &grouped].concat();
    let kafka = "[sink]\ntype = 'kafka'\nkafka.servers = 'k'\ntopic = 'changes'\ntables = 'shop.*'";
    let found = sink(&with_adapter(Folder::toml("", kafka), &edits), "mysql1");
    assert!(found.start_at_client == Some(1001) && found.client_id != 1001);
}

#[test]
fn what_cannot_be_carried_over_is_named_by_its_line() {
    let nested = "[".repeat(40) + &"]".repeat(40);
    let repeated: String =
        (1..9).map(|n| format!("a{n}: &a{n} [{}]\n", format!("*a{}, ", n - 1).repeat(9))).collect();
    let repeated = format!("a0: &a0 x\n{repeated}concurrent");
    for (edit, line, words) in [
        ((APPLICATION, "name: es7", "name: es6"), 22, "Elasticsearch 7 or later"),
        ((APPLICATION, "name: es7", "name: hbase"), 22, "no sink does what hbase does"),
        ((APPLICATION, "mode: rest", "mode: transport"), 25, "properties.mode: the transport"),
        ((APPLICATION, "https://es2", "http://es2"), 23, "the same scheme"),
        ((APPLICATION, "elastic:hush", "hush"), 26, "expected user:password"),
        ((APPLICATION, JDBC_URL, "jdbc:oracle:thin:w/hush@db"), 19, "no sink writes there"),
        ((APPLICATION, "copy:3307", "one,two"), 19, "expected one host"),
        ((APPLICATION, "copy:3307", "${HOST}"), 19, "${HOST} is not set"),
        (
            (APPLICATION, "key: ch", "key: ${canal.conf.canalAdapters.0.groups.0.outerAdapters.2.key}"),
            28,
            "in a circle",
        ),
        ((APPLICATION, "server:", "spring.profiles: dev\nserver:"), 1, "profiles are not read"),
        ((USER, "  table: user\n", ""), 6, "dbMapping.table: this is not set"),
        ((USER, "  table: user", "\ttable: user"), 8, "not valid YAML"),
        ((USER, "  table: user", "  table: user\n  table: other"), 8, "line 9 sets this again"),
        ((USER, "people", "a.b.c"), 9, "needs a `to`"),
        ((USER, "name:", "name: id"), 14, "`id` goes to `uid` too"),
        ((USER, "targetColumns", "targetColumn"), 6, "no column is mapped"),
        ((USER, "true", &nested), 5, "nested 32 deep"),
        ((USER, "concurrent", &repeated), 10, "values at most"),
        ((ORDER, "t.extra,", "now() extra,"), 11, "esMapping.sql: "),
        ((APPLICATION, "key: ch", "key: other"), 27, "no file in clickhouse/ has"),
        ((ORDER, "_id: _id", "pk: id"), 6, "patches none"),
        ((ORDER, "defaultDS", "other"), 1, "srcDataSources has no other"),
        ((ORDER, "array:;", "list"), 16, "expected object, or array"),
        ((ORDER, "_id: _id", "_id: _id\n  syncByTimestamp: yes"), 7, "follows no change"),
    ] {
        let faults = convert(&edited(&[edit])).unwrap_err();
        assert_starts(&faults[0], &format!("adapter/{}:{line}: ", edit.0));
        assert!(faults[0].contains(words) && !faults[0].contains("hush") && faults.len() == 1, "{faults:?}");
    }
    for (instance, words) in [
        ("storage.kind = 'memory'", "in memory"),
        ("filter.mask = 'shop.user:name'", "cannot keep its documents"),
        ("filter.skip_deletes = true", "deletes"),
    ] {
        let faults = convert(&with_adapter(Folder::toml("", instance), &[])).unwrap_err();
        assert!(
            faults[0].starts_with("adapter/application.yml:12: ") && faults[0].contains(words),
            "{faults:?}"
        );
    }
    let second = "      - name: es7\n        hosts: https://es1:9200\n        properties: { mode: rest }\n      - name: clickhouse";
    let faults = convert(&edited(&[(APPLICATION, "      - name: clickhouse", second)])).unwrap_err();
    assert!(faults[0].contains("another adapter fills customer too"), "{faults:?}");
    let patching = edited(&[(ORDER, "_id: _id", "_id: _id\n  upsert: true"), (USER, "people", "")]);
    patching.write("adapter/es7/twin.yml", read(&patching, "adapter/es7/order.yml"));
    assert_eq!(convert(&patching).unwrap_err().len(), 3);
}

#[test]
fn a_failure_to_write_puts_back_what_was_there() {
    let folder =
        with_adapter(Folder::new(&[("canal.properties", ""), ("a/instance.toml", TOML_SOURCE)]), &[]);
    folder.write("a/instance.toml.bak", "older");
    let mut conversion = Conversion::plan(folder.dir(), &folder.overrides).unwrap();
    conversion.add_adapter(&folder.dir().join("adapter"), &folder.overrides).unwrap();
    assert!(conversion.apply().unwrap_err().message().contains("instance.toml.bak is in the way"));
    let texts =
        ["canal.properties", "a/instance.toml", "a/instance.toml.bak"].map(|name| read(&folder, name));
    assert_eq!(texts, ["", TOML_SOURCE, "older"]);
    assert!(!folder.dir().join("canal.toml").exists());
}

#[test]
fn any_text_gives_sinks_that_load_or_else_a_fault() {
    let pieces = [
        ":", ": ", "\n", "  ", "- ", "[", "]", "{", "}", "&a ", "*a", "<<: ", "'", "\"", "${", ".", "\\",
        "密", "---\n",
    ];
    let (mut random, folder) = (fastrand::Rng::with_seed(15), edited(&[]));
    let (mut conversion, mut outcomes) = (Conversion::plan(folder.dir(), &folder.overrides).unwrap(), [0; 2]);
    for _ in 0..100 {
        let name = format!("adapter/{}", random.choice(FILES).unwrap());
        let sound = read(&folder, &name);
        let mut text = sound.clone();
        for _ in 0..random.usize(1..4) {
            text.insert_str(
                text.floor_char_boundary(random.usize(..text.len())),
                random.choice(pieces).unwrap(),
            );
        }
        folder.write(&name, &text);
        let faults = conversion.add_adapter(&folder.dir().join("adapter"), &folder.overrides).err();
        assert!(faults.iter().flatten().all(|fault| fault.origin().ends_with(".yml")), "{faults:?}\n{text}");
        outcomes[usize::from(faults.is_some())] += 1;
        folder.write(&name, sound);
    }
    assert!(outcomes.iter().all(|count| *count > 10), "{outcomes:?}");
}
