use canal_instance_manager::Conversion;
use canal_server::{
    Address, DateStandIn, DdlPolicy, NulStandIn, Route, Routes, SslMode, TargetKind, TargetSettings,
};

use crate::*;

/// With the sink `copy`, whose URL is in line 5.
fn folder(url: &str, more: &str) -> Folder {
    let kind = if url.starts_with('m') { "mysql" } else { "postgres" };
    Folder::toml("", &format!("[sinks.copy]\ntype = '{kind}'\nurl = '{url}'\n{more}"))
}

fn target(folder: &Folder) -> TargetSettings {
    folder.instance().sinks[0].broker.target().unwrap().clone()
}

fn routes() -> Routes {
    let shards = Route {
        from: r"shop_\d+\.orders_\d+".into(),
        to: "shop.orders".into(),
        columns: [("old".into(), "it's \"new\"".into())].into(),
        only_columns: Vec::new(),
        exclude_columns: vec!["x".into()],
        source_column: Some("shard".into()),
    };
    let rest = Route { from: r"crm\.(.*)".into(), to: "reports.crm_$1".into(), ..Route::default() };
    Routes::new(vec![shards, rest]).unwrap()
}

const INLINE_ROUTES: &str = r#"[{ from = 'shop_\d+\.orders_\d+', to = "shop.orders", source_column = "shard", columns = { old = "it's \"new\"" }, exclude_columns = ["x"] }, { from = 'crm\.(.*)', to = "reports.crm_$1" }]"#;

#[test]
fn a_url_is_all_that_a_target_needs() {
    let least = folder("postgres://writer@db", "");
    let mut expected = TargetSettings::new(TargetKind::Postgres, Address::new("db", 5432), "writer");
    expected.tls.mode = SslMode::Preferred;
    assert_eq!((target(&least), least.warnings()), (expected, vec![]));
    assert_eq!(least.instance().sinks[0].initial_snapshot, Some(true));

    let more = "snapshot = 'Never'\nddl = ' No-Drops'\nstate_database = 'etl'\ninvalid_dates = '-infinity'\n\
                nul_characters = 'replace'\nhash_rules = ['(']";
    let most = folder(" PostgreSQL://a%40b:p%23w%2F密@[::1]:6432/re%20ports ", more);
    assert_eq!(most.instance().sinks[0].initial_snapshot, Some(false));
    let it = target(&most);
    assert_eq!([&*it.user, it.password.expose(), &it.state_database], ["a@b", "p#w/密", "etl"]);
    assert_eq!((&it.address, it.database.as_deref()), (&Address::new("::1", 6432), Some("re ports")));
    assert_eq!(
        (it.ddl, it.invalid_dates, it.nul_characters),
        (DdlPolicy::NoDrops, DateStandIn::MinusInfinity, NulStandIn::Replace)
    );
    assert!(!format!("{it:?}").contains("p#w"));

    let maria = folder("mariadb://writer@db/reports", "");
    assert_eq!(target(&maria).address.port, 3306);
    assert!(maria.warnings()[0].ends_with("to move them, set sinks.copy.routes"));
}

#[test]
fn tls_comes_from_the_url_or_from_keys() {
    for (options, keys, mode) in [
        ("?sslmode=disable", "", SslMode::Disabled),
        ("?sslmode=require", "", SslMode::Required),
        ("?ssl-mode=VERIFY_IDENTITY", "", SslMode::VerifyIdentity),
        ("", "tls.mode = 'disabled'", SslMode::Disabled),
        ("", "tls.ca = 'ca.pem'", SslMode::VerifyIdentity),
        ("?sslmode=verify-ca", "tls.ca = 'ca.pem'", SslMode::VerifyCa),
        ("?sslmode=require&sslrootcert=ca.pem", "", SslMode::VerifyCa),
        ("?ssl-ca=ca.pem", "", SslMode::VerifyCa),
        ("?sslrootcert=ca.pem&sslmode=verify-full", "", SslMode::VerifyIdentity),
    ] {
        let folder = folder(&format!("postgres://w@db/d{options}"), keys);
        let (tls, has_ca) = (target(&folder).tls, format!("{options}{keys}").contains("ca.pem"));
        assert_eq!(
            (tls.mode, tls.ca),
            (mode, has_ca.then(|| folder.dir().join("ca.pem"))),
            "{options}{keys}"
        );
    }
}

#[test]
fn the_stronger_place_gives_the_password() {
    let from_file = folder("mysql://w@db", "password_file = 'secret'");
    from_file.write("secret", "filed\r\n");
    let inherited = |url| folder(url, "[sink]\npassword = 'shared'");
    let define = Overrides::default().define("canal.sink.copy.target.password", "defined");
    let folders = [from_file, inherited("mysql://w@db"), inherited("mysql://w:own@db")];
    let folders = folders.into_iter().chain([folder("mysql://w:own@db", "").with(define)]);
    let passwords: Vec<_> = folders.map(|it| target(&it).password.expose().to_owned()).collect();
    assert_eq!(passwords, ["filed", "shared", "own", "defined"]);
}

#[test]
fn routes_mean_the_same_in_every_spelling() {
    let tables = r#"
        [[sinks.copy.routes]]
        from = 'shop_\d+\.orders_\d+'
        to = " shop.orders "
        source_column = "shard"
        exclude_columns = ["x"]
        [sinks.copy.routes.columns]
        old = "${NEW}"
        [[sinks.copy.routes]]
        from = "${FROM}"
        to = "reports.crm_$1""#;
    let variables = Overrides::default()
        .variable("NEW", "it's \"new\"")
        .variable("FROM", r"crm\.(.*)")
        .variable("ALL", INLINE_ROUTES);
    for text in [&format!("routes = {INLINE_ROUTES}"), tables, "routes = '${ALL}'"] {
        let folder = folder("mysql://w@db/reports", text).with(variables.clone());
        assert_eq!((target(&folder).routes, folder.warnings()), (routes(), vec![]), "{text}");
    }

    let lines = format!(
        "canal.sink.copy.serverMode = MySQL\ncanal.sink.copy.target.url = mysql://w:p@db\n\
         canal.sink.copy.target.routes = {}",
        INLINE_ROUTES.replace('\\', r"\\")
    );
    let folder = Folder::properties("canal.destinations = a", &lines);
    let before = target(&folder);
    Conversion::plan(folder.dir(), &folder.overrides).unwrap().apply().unwrap();
    assert_eq!((&before.routes, &before), (&routes(), &target(&folder)));
    assert!(fs::read_to_string(folder.dir().join("a/instance.toml")).unwrap().contains("routes = [{"));
}

#[test]
fn mistakes_are_named_without_the_password() {
    const URL: &str = "postgres://w:hush@db";
    for (url, more, start) in [
        ("", "", "5: sinks.copy.url: this is not set"),
        ("postgres://db", "", "5: sinks.copy.url: expected postgres://user"),
        ("postgres://w:hush#1@db", "", "5: sinks.copy.url: expected"),
        ("postgres://w:12/hush@db", "", "5: sinks.copy.url: expected"),
        ("postgres://w:hush%ff@db", "", "5: sinks.copy.url: expected"),
        ("postgres://w:hush@db:99999", "", "5: sinks.copy.url: expected"),
        ("postgres://w@db?password=hush", "", "5: sinks.copy.url: the URL's options are"),
        ("postgres://w@db?sslmode=hush", "", "5: sinks.copy.url: ssl-mode: expected"),
        ("MYSQL://w:hush@db", "", "5: sinks.copy.url: this is for mysql, but the type is postgres"),
        (URL, "password = 'hush'", "6: sinks.copy.password: the URL sets this too"),
        ("postgres://w@db?sslmode=require", "tls.mode = 'disabled'", "6: sinks.copy.tls.mode: the URL sets"),
        (URL, "ddl = 'none'", "6: sinks.copy.ddl: expected all or no-drops or stop"),
        (URL, "routes = ['a.b']", "6: sinks.copy.routes: expected a list of routes"),
        (URL, "routes = 'a.b'", "6: sinks.copy.routes: expected a list of routes"),
        (URL, "[sinks.copy.routes]\nfrom = 'a'", "6: sinks.copy.routes: expected a list of routes"),
        (URL, "routes = [\n{ from = 'a' },\n{ to = 'b' }]", "8: sinks.copy.routes: missing field `from`"),
        (
            URL,
            "[[sinks.copy.routes]]\nfrom = 'a'\nexclude = []",
            "8: sinks.copy.routes: unknown field `exclude`",
        ),
        (URL, "routes = [{ from = 'a', to = 'b.c.d' }]", "6: sinks.copy.routes: the route from `a` needs"),
        (URL, "routes = [{ from = '(' }]", "6: sinks.copy.routes: `(` is not a regular expression"),
        (URL, "[[sinks.copy.route]]\nfrom = 'a'", "6: sinks.copy.route: unknown key"),
    ] {
        let error = folder(url, more).error();
        assert_starts(&error, &format!("a/instance.toml:{start}"));
        assert!(!error.contains("hush"), "{error}");
    }
}
