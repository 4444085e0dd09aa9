//! Settings from environment variables with ordinary names.

use canal_instance_manager::Overrides;

use crate::{Folder, assert_starts};

const SOURCE: [(&str, &str); 2] = [("CANAL_SOURCE_ADDRESS", " db:3306 "), ("CANAL_SOURCE_USER", "u")];

fn environment(variables: &[(&str, &str)]) -> Overrides {
    variables.iter().fold(Overrides::default(), |all, (name, value)| all.variable(*name, *value))
}

#[test]
fn variables_alone_give_the_same_instance_as_a_file() {
    let more = [
        ("CANAL_SOURCE_PASSWORD", " a${b} "),
        ("CANAL_FILTER_TABLES", r"shop\..*,crm\.a"),
        ("CANAL_SINK_TYPE", "Kafka"),
        ("CANAL_SINK_TOPIC", "t"),
        ("CANAL_SINK_KAFKA_SERVERS", "k:9092"),
        ("CANAL_SINK_KAFKA_PROPERTIES_LINGER_MS", "7"),
        ("CANAL_INSTANCE_LAZY", "YES"),
        ("CANAL_CLIENT_PORT", ""),
        ("CANAL_ADMIN_PORT", "tcp://10.0.0.1:8089"),
        ("CANAL_LOG", "debug"),
    ];
    let server = Folder::new(&[]).with(environment(&[&SOURCE[..], &more].concat())).server();
    let names: Vec<_> = server.destinations().unwrap().into_iter().map(|it| (it.name, it.lazy)).collect();
    assert_eq!((names, server.warnings()), (vec![("example".to_owned(), true)], &[][..]));
    assert_eq!((server.settings.client_port, server.settings.admin_port), (Some(11111), None));

    let text = r"source.password = ' a${:$}{b} '
        filter.tables = ['shop\..*', 'crm\.a']
        sink = { type = 'kafka', topic = 't', kafka = { servers = 'k:9092', properties.linger.ms = 7 } }";
    let (ours, theirs) = (server.instance("example").unwrap().0, Folder::toml("", text).instance());
    assert_eq!((ours.sources, ours.filter, ours.sinks), (theirs.sources, theirs.filter, theirs.sinks));
}

#[test]
fn a_variable_beats_a_file_only_if_asked_and_yields_to_canals_key() {
    let port = |overrides| Folder::toml("client.port = 1", "").with(overrides).server().settings.client_port;
    let unasked = || environment(&[("CANAL_CLIENT_PORT", "2")]);
    let variable = || unasked().variable("CANAL_OVERRIDE_FILES", "True");
    let warnings = |overrides| Folder::toml("", "").with(overrides).server().warnings().len();
    assert_eq!((port(unasked()), warnings(unasked())), (Some(1), 1));
    assert_eq!(warnings(unasked().variable("CANAL_OVERRIDE_FILES", "false")), 0);
    assert_eq!([port(variable()), port(variable().define("canal.port", "3"))], [Some(2), Some(3)]);
}

#[test]
fn a_slip_is_named_by_its_variable() {
    let folder = |more: (&str, &str)| Folder::new(&[]).with(environment(&[SOURCE[0], more]));
    assert_starts(
        &folder(("CANAL_CLIENT_PORT", "x")).error(),
        "environment: CANAL_CLIENT_PORT: expected a whole",
    );
    let error = folder(("CANAL_SOURCE_USR", "u")).server().instance("example").unwrap_err().to_string();
    assert_starts(&error, "environment: CANAL_SOURCE_USER: this is not set");
    let warning = folder(("CANAL_SOURCE_USR", "u")).server().warnings()[0].to_string();
    assert!(warning.ends_with("the nearest known one is CANAL_SOURCE_USER"), "{warning}");
    assert!(folder(("CANAL_FILTER_MASKS", "d.t:a")).error().contains("what it should hide would be sent"));
    assert!(Folder::new(&[]).with(environment(&SOURCE[1..])).error().contains("there is no canal.toml"));
}
