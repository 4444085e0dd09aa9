use canal_instance_manager::Conversion;
use canal_instance_manager::starter::{self, Target};
use canal_server::{
    Address, Broker, HttpSettings, RedisMode, SinkSettings, SourceSettings, SslMode, TargetKind,
    TargetSettings,
};

use crate::*;

/// With the sink `s`, whose URL is in line 5.
fn folder(kind: &str, url: &str, more: &str) -> Folder {
    Folder::toml("", &format!("[sinks.s]\ntype = '{kind}'\nurl = '{url}'\n{more}"))
}

fn sink(folder: &Folder) -> SinkSettings {
    assert_eq!(folder.warnings(), [""; 0]);
    folder.instance().sinks.remove(0)
}

fn target(folder: &Folder) -> TargetSettings {
    sink(folder).broker.target().unwrap().clone()
}

#[test]
fn a_url_tells_where_a_store_is_and_whether_to_encrypt() {
    for (kind, url, port, is_secure) in [
        ("elasticsearch", "http://h", 80, false),
        ("OpenSearch", " HTTPS://h/ ", 443, true),
        ("elasticsearch", "opensearch+https://h", 9200, true),
        ("clickhouse", "http://h:8123", 8123, false),
        ("clickhouse", "clickhouse+https://h", 8443, true),
        ("redis", "redis://h/", 6379, false),
        ("redis", "rediss://h", 6379, true),
    ] {
        let folder = folder(kind, url, "");
        let (found, snapshot) = (target(&folder), sink(&folder).initial_snapshot);
        let mut expected = TargetSettings::new(found.kind, Address::new("h", port), "");
        expected.tls.mode = if is_secure { SslMode::VerifyIdentity } else { SslMode::Disabled };
        assert_eq!((found, snapshot), (expected, Some(true)), "{url}");
    }
    let it = target(&folder("opensearch", "https://me:p%40@h:9200/a/b/", "nodes = ['i', 'j:1']"));
    assert_eq!(
        (it.kind, &*it.user, it.password.expose(), &*it.path),
        (TargetKind::Elasticsearch, "me", "p@", "/a/b")
    );
    assert_eq!(it.other_nodes, [Address::new("i", 9200), Address::new("j", 1)]);
}

#[test]
fn redis_takes_rows_or_messages() {
    let cache = folder("redis", "redis://:pw@h/3", "mode = ' Delete'\nkey = 'user:{id}'");
    let it = target(&cache);
    assert_eq!(
        (it.redis.mode, it.database.as_deref(), it.password.expose()),
        (RedisMode::Delete, Some("3"), "pw")
    );
    assert_eq!(sink(&cache).initial_snapshot, Some(false));
    let stream = sink(&folder("redis", "redis://h", "mode = 'stream'\nmax_length = 9"));
    assert!(matches!(stream.broker, Broker::RedisStream(it) if it.redis.max_length == Some(9)));
}

#[test]
fn headers_and_documents_mean_the_same_in_every_spelling() {
    let variables = Overrides::default().variable("TOKEN", "a\"b");
    let mut expected = HttpSettings::new("https://h/in?token=hush");
    expected.headers = vec![("Authorization".into(), "Bearer a\"b".into())];
    let inline = "{ Authorization = 'Bearer ${TOKEN}' }";
    for text in [&format!("headers = {inline}"), "[sinks.s.headers]\nAuthorization = ' Bearer ${TOKEN} '"] {
        let hook = sink(&folder("http", "https://h/in?token=hush", text).with(variables.clone()));
        assert_eq!(
            (&hook.broker, hook.initial_snapshot),
            (&Broker::Http(expected.clone().into()), Some(false))
        );
        assert!(!format!("{hook:?}").contains("hush") && !format!("{hook:?}").contains("Bearer"));
    }

    let tables = "[[sinks.s.documents]]\nindex = ' sales'\nid = 'id'\nsql = '''\nSELECT t.id, t.tags FROM d.t t\n'''\n\
                  arrays = { tags = ' ' }";
    let documents = target(&folder("elasticsearch", "http://h", tables)).elasticsearch.documents;
    let lines = format!(
        "canal.sink.a.serverMode = elasticsearch\ncanal.sink.a.target.url = http://h\n\
         canal.sink.a.target.documents = [{{ index = 'sales', id = 'id', sql = 'SELECT t.id, t.tags FROM d.t t', \
         arrays = {{ tags = ' ' }} }}]\n\
         canal.sink.b.serverMode = HTTP\ncanal.sink.b.target.url = https://h/in?token=hush\n\
         canal.sink.b.target.headers = {inline}"
    );
    let folder = Folder::properties("canal.destinations = a", &lines).with(variables);
    let before = folder.instance().sinks;
    assert_eq!(before[0].broker.target().unwrap().elasticsearch.documents, documents);
    assert_eq!((&*documents[0].arrays["tags"], &before[1].broker), (" ", &Broker::Http(expected.into())));
    Conversion::plan(folder.dir(), &folder.overrides).unwrap().apply().unwrap();
    assert_eq!(folder.instance().sinks, before);
}

#[test]
fn init_writes_what_its_url_says() {
    let source = SourceSettings::new(Address::new("db", 3306), "u", "");
    for (to, kind, url, more) in [
        ("elasticsearch://h", "elasticsearch", "http://h:9200", ""),
        ("opensearch+https://me:pw@h:443/a/b", "elasticsearch", "https://me:pw@h/a/b", ""),
        (
            "clickhouse+https://me@h/r",
            "clickhouse",
            "https://me@h:8443",
            "routes = [{ from = '.*', to = 'r' }]",
        ),
        ("rediss://:pw@h/2", "redis", "rediss://:pw@h/2", ""),
        ("HTTPS://h/in?a=${b}", "http", "https://h/in?a=${:$}{b}", ""),
    ] {
        let written = Folder::new(&[]);
        starter::write(&written.dir(), "a", &source, None, Some(&Target::parse(to).unwrap())).unwrap();
        assert_eq!(sink(&written).broker, sink(&folder(kind, url, more)).broker, "{to}");
    }
}

#[test]
fn mistakes_are_named_without_a_secret() {
    const ES: &str = "elasticsearch";
    for (kind, url, more, start) in [
        (ES, "h:9200", "", "5: sinks.s.url: expected https://"),
        (ES, "redis://h", "", "5: sinks.s.url: this is for redis"),
        (ES, "http://me@h", "api_key = 'hush'", "6: sinks.s.api_key: the URL has a user too"),
        (ES, "http://h", "password = 'hush'", "5: sinks.s.url: a password needs its user"),
        (ES, "https://h", "tls.mode = 'disabled'", "6: sinks.s.tls.mode: the server's address asks"),
        (ES, "http://h", "tls.mode = 'preferred'", "6: sinks.s.tls.mode: this server offers no"),
        (ES, "http://h", "time_zone = 'Mars'", "6: sinks.s.time_zone: "),
        (
            ES,
            "http://h",
            "[[sinks.s.documents]]\nindex = 'a'\nskips = []",
            "8: sinks.s.documents: unknown field",
        ),
        (ES, "http://h", "[[sinks.s.document]]\nindex = 'a'", "6: sinks.s.document: unknown key"),
        (
            ES,
            "http://h",
            "documents = [{ index = '', id = 'id', sql = 'SELECT id FROM d.t' }]",
            "6: sinks.s.documents: the `index` of",
        ),
        (
            "clickhouse",
            "http://h",
            "invalid_dates = '-infinity'",
            "6: sinks.s.invalid_dates: only PostgreSQL",
        ),
        ("redis", "http://:hush@h", "", "5: sinks.s.url: expected redis://"),
        ("redis", "redis://h/1", "cluster = true", "6: sinks.s.cluster: a cluster has only"),
        ("redis", "redis://h", "key = 'user'", "6: sinks.s.key: all rows would"),
        ("http", "h/hush", "", "5: sinks.s.url: expected an http://"),
        ("http", "http://h", "format = 'protobuf'", "6: sinks.s.format: a webhook gets JSON"),
        ("http", "http://h", "secret = 'whsec_hush!'", "6: sinks.s.secret: expected whsec_"),
        ("http", "http://h", "headers = ['A: hush']", "6: sinks.s.headers: expected a table"),
        ("http", "http://h", "headers = { 'A: hush' = '' }", "6: sinks.s.headers: a header's name"),
        ("http", "http://h", "headers = { A = \"hush\\nB: c\" }", "6: sinks.s.headers: the value of A"),
        (
            "http",
            "http://h",
            "headers = { content-length = '1' }",
            "6: sinks.s.headers: content-length follows",
        ),
    ] {
        let error = folder(kind, url, more).error();
        assert_starts(&error, &format!("a/instance.toml:{start}"));
        assert!(!error.contains("hush"), "{error}");
    }
}
