use std::fs;
use std::time::Duration;

use canal_instance_manager::{Mode, Overrides, ServerConfig, ServerSettings};
use canal_server::{ClientPortSettings, InstanceSettings, SourceSettings, Storage};

use crate::*;

const HASH_OF_SECRET: &str = "14e65567abdb5135d0cfd9a70b3032c179a49ee7";

fn names(folder: &Folder) -> Vec<String> {
    folder.server().destinations().unwrap().into_iter().map(|destination| destination.name).collect()
}

#[test]
fn canals_shipped_folder_runs_as_it_is() {
    let folder = Folder::shipped();
    let config = folder.server();
    let server = &config.settings;
    assert!(server.bind.is_unspecified());
    assert_eq!(
        (server.client_port, server.http_port, server.admin_port),
        (Some(11111), Some(11112), Some(11110))
    );
    assert_eq!((server.auto_scan, server.scan_interval), (true, Duration::from_secs(5)));
    assert_eq!((&server.conf_dir, &server.log_dir), (&folder.dir(), &folder.root.path().join("logs")));
    assert_eq!(
        config.warnings().iter().map(|it| it.key().unwrap()).collect::<Vec<_>>(),
        ["canal.ip", "canal.admin.port"]
    );
    assert_eq!(names(&folder), ["example"]);

    let mut source = SourceSettings::new("127.0.0.1:3306".parse().unwrap(), "canal", "canal");
    source.binlog_formats = ["ROW", "STATEMENT", "MIXED"].map(String::from).into();
    source.row_images = ["FULL", "MINIMAL", "NOBLOB"].map(String::from).into();
    let checks = &mut source.pool.checks;
    (checks.enabled, checks.sql) = (Some(false), Some("select 1".to_owned()));
    checks.interval = Duration::from_secs(3);
    let mut expected = InstanceSettings::new(source, Storage::Files(folder.dir()));
    expected.filter.tables = r".*\..*".parse().unwrap();
    expected.filter.exclude_tables = r"mysql\.slave_.*".parse().unwrap();
    assert_eq!(config.instance("example").unwrap(), (expected, vec![]));
}

#[test]
fn the_defaults_are_those_of_the_typed_settings() {
    for folder in [Folder::toml("", ""), Folder::properties("", "")] {
        let source = SourceSettings::new("db:3306".parse().unwrap(), "u", "");
        assert_eq!(folder.instance(), InstanceSettings::new(source, Storage::Files(folder.dir())));
        assert_eq!(folder.server().settings.client, ClientPortSettings::default());
    }
    let toml = Folder::toml("", "").server();
    assert!(toml.settings.bind.is_loopback() && toml.warnings().is_empty());
}

#[test]
fn the_example_folder_loads_also_with_its_comments_switched_on() {
    let overrides =
        Overrides::default().variable("CANAL_PASSWORD", "a").variable("CANAL_ADMIN_PASSWORD", "b");
    let folder = Folder::new(&[]).with(overrides);
    for uncomment in [false, true] {
        for name in ["canal.toml", "example/instance.toml"] {
            let text = fs::read_to_string(repository().join("conf").join(name)).unwrap();
            let lines = text.lines().map(|line| match line.split(' ').nth(2) {
                Some("=") if uncomment => line.trim_start_matches("# ").replace("\"disabled\"", "'required'"),
                _ => line.to_owned(),
            });
            folder.write(name, lines.collect::<Vec<_>>().join("\n"));
        }
        let config = folder.server();
        let (settings, warnings) = config.instance("example").unwrap();
        assert_eq!((config.warnings(), &warnings[..]), (&[][..], &[][..]));
        assert_eq!(settings.sources[0].node.address.to_string(), "127.0.0.1:3306");
        assert_eq!(settings.sources[0].node.tls.ca.is_some(), uncomment);
        assert_eq!(names(&folder), ["example"]);
    }
}

#[test]
fn the_packaged_server_is_closed_by_default_and_writes_only_where_its_unit_may() {
    let folder = Folder::toml(&fs::read_to_string(repository().join("packaging/canal.toml")).unwrap(), "");
    let ServerSettings { bind, log_dir, cache_dir, .. } = folder.server().settings;
    assert!(bind.is_loopback() && folder.warnings().is_empty());
    assert_eq!([log_dir, cache_dir], ["/var/log/canal", "/var/lib/canal"].map(PathBuf::from));
    assert_eq!(folder.instance().storage.place, Storage::Files("/var/lib/canal".into()));

    let variables =
        [("CANAL_BIND", "0.0.0.0"), ("CANAL_CLIENT_PASSWORD", "secret"), ("CANAL_ADMIN_PASSWORD", "secret")];
    let overrides = variables.iter().fold(Overrides::default(), |all, (name, it)| all.variable(*name, *it));
    let ServerSettings { bind, client, admin_login, .. } = folder.with(overrides).server().settings;
    assert!(bind.is_unspecified());
    assert_eq!([client.login, admin_login].map(|it| it.password_hash), [HASH_OF_SECRET; 2].map(Into::into));
}

#[test]
fn a_login_is_a_password_a_file_or_a_hash() {
    let upper_hash = format!("client.password_hash = '*{}'", HASH_OF_SECRET.to_uppercase());
    for line in ["client.password = 'secret'", "client.password_file = 'pw'", &upper_hash] {
        let folder = Folder::toml(line, "");
        folder.write("pw", "\u{feff}secret\r\n");
        assert_eq!(folder.server().settings.client.login.password_hash.expose(), HASH_OF_SECRET, "{line}");
    }
    let overridden = Folder::toml("admin.password = 'other'", "")
        .with(Overrides::default().variable("canal.admin.passwd", HASH_OF_SECRET));
    assert_eq!(overridden.server().settings.admin_login.password_hash.expose(), HASH_OF_SECRET);

    let error = |main| Folder::toml(main, "").error();
    assert_starts(&error("client.user = 'u'"), "canal.toml:1: client.user: a user needs a password");
    assert_starts(
        &error("client.password = '${UNSET}'"),
        "canal.toml:1: client.password: the placeholder is not set",
    );
    assert_starts(&error("manager.address = 'm:1'"), "canal.toml:1: manager.address: a manager needs");
    assert_starts(
        &error(&format!("client.password = 'a'\n{upper_hash}")),
        "canal.toml:2: client.password_hash: client.password is set too",
    );
}

#[test]
fn ports_can_be_closed_but_not_shared() {
    let closed = Folder::properties("canal.withoutNetty = TRUE\ncanal.metrics.pull.port = -1", "").server();
    assert_eq!(
        (closed.settings.client_port, closed.settings.http_port, closed.settings.admin_port),
        (None, None, None)
    );
    assert_starts(
        &Folder::toml("http.port = 11111", "").error(),
        "canal.toml:1: http.port: client.port is the same",
    );
}

#[test]
fn ranges_replace_the_list() {
    let folder =
        |expr| Folder::properties(&format!("canal.destinations = x\ncanal.destinations.expr = {expr}"), "");
    assert_eq!(names(&folder("p{9-11}, q{01-1}")), ["p9", "p10", "p11", "q1"]);
    assert_eq!(names(&folder("p{1-2}_db")), ["p1", "p2"]);
    for wrong in ["p", "p{3-1}", "p{1}", "p{1-4000000000}", "../p{1-2}"] {
        assert_starts(&folder(wrong).error(), "canal.properties:2: canal.destinations.expr: ");
    }
}

#[test]
fn a_scan_adds_the_folders_that_hold_an_instance_file() {
    let folder = Folder::properties("canal.destinations = z, a, z", "");
    for name in ["b/Instance.Properties", "Spring/instance.properties", "..data/instance.toml", "c/meta.dat"]
    {
        folder.write(name, SOURCE);
    }
    assert_eq!(names(&folder), ["z", "a"]);
    let folder = folder.with(Overrides::default().define("canal.auto.scan", "true"));
    assert_eq!(names(&folder), ["z", "a", "b"]);
    assert!(folder.server().instance("b").is_ok());
    assert_starts(folder.server().instance("z").unwrap_err().message(), "there is no instance.toml or");
}

#[test]
fn without_a_scan_the_main_file_is_enough() {
    let folder = Folder::new(&[("canal.properties", &format!("{SOURCE}canal.destinations = a"))]);
    assert_eq!(folder.instance().sources[0].user, "u");
    assert!(folder.server().instance("unlisted").is_err());
}

#[test]
fn both_forms_in_one_folder_are_refused() {
    let folder = Folder::toml("", "");
    folder.write("a/instance.properties", SOURCE);
    assert_eq!(names(&folder), ["a"]);
    assert_eq!(folder.error(), "a: both instance.properties and instance.toml are here; remove one");
    folder.write("canal.properties", "");
    assert!(folder.error().contains("both canal.properties and canal.toml"));
}

#[test]
fn a_name_cannot_leave_the_folder() {
    let folder = Folder::toml("", "");
    folder.write("../outside/instance.toml", TOML_SOURCE);
    let absolute = folder.root.path().join("outside").display().to_string();
    for name in ["../outside", &absolute, "a/../a", "..", ""] {
        assert!(folder.server().instance(name).is_err(), "{name}");
    }
    assert_starts(&Folder::toml("destinations = ['../x']", "").error(), "canal.toml:1: destinations: ");
}

#[test]
fn each_destination_has_its_mode() {
    let toml = "manager.address = 'm:8089/'\nadmin.password = 'a'\ninstance.lazy = true\n\
                [destination.a]\nmode = 'files'\nlazy = false\n[destination.'b.c']\nmanager = 'https://n'";
    let properties = "canal.admin.manager = m:8089\ncanal.admin.password = a\ncanal.instance.global.lazy = true\n\
                      canal.instance.global.mode = spring\ncanal.instance.a.mode = SPRING\ncanal.instance.a.lazy = false\n\
                      canal.instance.b.c.manager.address = https://n";
    for folder in [Folder::toml(toml, ""), Folder::properties(properties, "")] {
        let config = folder.server();
        let found =
            ["a", "b.c", "d"].map(|name| config.destination(name).map(|it| (it.mode, it.lazy)).unwrap());
        let manager = |address: &str| (Mode::Manager(address.to_owned()), true);
        assert_eq!(found, [(Mode::Files, false), manager("https://n"), manager("http://m:8089")]);
        assert_starts(config.instance("d").unwrap_err().message(), "d is defined by the manager");
    }
    assert_starts(
        &Folder::toml("instance.mode = 'manager'", "").error(),
        "canal.toml:1: instance.mode: no manager",
    );
}

#[test]
fn the_local_file_is_read_on_request() {
    let folder = Folder::shipped();
    folder.write("canal_local.properties", "canal.register.ip = 10.0.0.7");
    let config = ServerConfig::load_local(folder.dir(), &Overrides::default()).unwrap();
    assert_eq!(
        (config.settings.register_ip.as_deref(), config.settings.admin_port),
        (Some("10.0.0.7"), None)
    );
}
