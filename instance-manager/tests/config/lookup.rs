use canal_instance_manager::{Document, Overrides};

use crate::*;

const DATABASE: &str = "canal.instance.defaultDatabaseName";

fn database(folder: &Folder) -> Option<String> {
    folder.instance().sources.remove(0).database
}

#[test]
fn among_files_the_nearest_wins() {
    let (main, own) = (format!("{DATABASE} = main"), format!("{DATABASE} = own"));
    let environment = |value| Overrides::default().variable(DATABASE, value);
    assert_eq!(database(&Folder::properties(&main, "")).unwrap(), "main");
    assert_eq!(database(&Folder::properties(&main, DATABASE)), None);
    for folder in [
        Folder::properties(&main, &own),
        Folder::toml("instance.source.database = 'main'", "source.database = 'own'"),
    ] {
        let folder = folder.with(environment(" "));
        assert_eq!(database(&folder).unwrap(), "own");
        let folder = folder.with(environment("env"));
        assert_eq!(database(&folder).unwrap(), "env");
        assert_eq!(database(&folder.with(environment("env").define(DATABASE, "define"))).unwrap(), "define");
    }
}

#[test]
fn a_blank_override_gives_a_server_key_its_default() {
    let folder = Folder::toml("client.port = 1", "").with(Overrides::default().variable("canal.port", ""));
    assert_eq!(folder.server().settings.client_port, Some(11111));
}

#[test]
fn under_a_manager_the_servers_keys_win() {
    let order = ["override", "local main", "remote server", "remote instance", "local instance"];
    for (strongest, expected) in order.into_iter().enumerate() {
        let value = |index: usize| if index < strongest { "" } else { order[index] };
        let text =
            |index| Document::properties(order[index], format!("{SOURCE}{DATABASE} = {}", value(index)));
        let overrides = Overrides::default().variable(DATABASE, value(0));
        let local =
            ServerConfig::parse(Path::new("/conf"), &text(1), &overrides, |_| unreachable!()).unwrap();
        let config = local.with_remote(&text(2)).unwrap();
        let (settings, _) = config.parse_instance("a", Some(&text(4)), Some(&text(3))).unwrap();
        assert_eq!(settings.sources[0].database.as_deref(), Some(expected));
    }
}

#[test]
fn local_server_keys_beat_remote_ones_even_when_blank() {
    let local = Folder::properties("canal.port = 1\ncanal.register.ip =", "").server();
    let remote =
        Document::properties("manager", "canal.port = 2\ncanal.register.ip = x\ncanal.admin.port = 3");
    let settings = local.with_remote(&remote).unwrap().settings;
    assert_eq!((settings.client_port, settings.register_ip, settings.admin_port), (Some(1), None, Some(3)));
    let error = local.with_remote(&Document::properties("manager", "\ncanal.admin.port = x")).unwrap_err();
    assert_eq!((error.origin(), error.line(), error.key()), ("manager", Some(2), Some("canal.admin.port")));
}

#[test]
fn placeholders_are_filled_in() {
    let cases = [
        ("${canal.instance.destination}_db", "a_db"),
        ("${UNSET:x:y}", "x:y"),
        ("${UNSET:${my.name}}", "u-mine"),
        ("${${POINTER}}", "u-mine"),
        ("${UNSET:t_{1}}.", "t_{1}."),
        ("${RAW}", "p${q}"),
        ("$x${open", "$x${open"),
    ];
    let overrides = Overrides::default().variable("POINTER", "my.name").variable("RAW", "p${q}");
    for (written, expected) in cases {
        let main = "my.name = ${canal.instance.dbUsername}-mine";
        let folder = Folder::properties(main, &format!("{DATABASE} = {written}")).with(overrides.clone());
        assert_eq!(database(&folder).unwrap(), expected);
    }
    let typed =
        Folder::toml("client.port = '${PORT:7}'", "").with(Overrides::default().variable("PORT", "8"));
    assert_eq!(typed.server().settings.client_port, Some(8));
}

#[test]
fn a_placeholder_that_cannot_be_filled_is_named() {
    assert_starts(
        &Folder::toml("", "source.database = '${DB}'").warnings()[0],
        "a/instance.toml:3: source.database: ${DB} is not set",
    );
    let circle = Folder::properties("", &format!("{DATABASE} = ${{x}}\nx = ${{y}}${{y}}\ny = ${{x}}"));
    assert!(
        circle
            .error()
            .contains(":3: canal.instance.defaultDatabaseName: the placeholders refer to each other")
    );
}

#[test]
fn the_strongest_way_to_give_a_password_wins() {
    let password = |folder: Folder| {
        folder.write("pw", " from file \n");
        folder.instance().sources[0].password.expose().to_owned()
    };
    assert_eq!(
        password(Folder::toml("instance.source.password = 'x'", "source.password_file = 'pw'")),
        " from file "
    );
    assert_eq!(
        password(Folder::toml("instance.source.password_file = 'none'", "source.password = ' x '")),
        " x "
    );
    assert_starts(
        &Folder::toml("", "source.password_file = 'none'").error(),
        "a/instance.toml:3: source.password_file: cannot read",
    );
}
