//! The keys of ZooKeeper and of a cluster's database.

use std::time::Duration;

use canal_instance_manager::Conversion;
use canal_server::{SslMode, Storage};

use crate::{Folder, assert_starts};

const XML: &str = "canal.instance.global.spring.xml = classpath:spring";

#[test]
fn the_election_and_the_cursors_are_chosen_apart() {
    let in_zookeeper = |servers: &str| Storage::ZooKeeper(servers.parse().unwrap());
    let main =
        "canal.zkServers = a:1, b:2;c:3/x\ncanal.register.ip = 10.0.0.5\ncanal.zookeeper.flush.period = 70\n";
    let both = Folder::properties(&format!("{main}{XML}/default-instance.xml"), "");
    assert_eq!(both.server().settings.cluster.unwrap().address, "10.0.0.5:11111");
    let storage = both.instance().storage;
    assert_eq!(
        (storage.place, storage.flush_period),
        (in_zookeeper("a:1,b:2;c:3/x"), Duration::from_millis(70))
    );
    assert_eq!(
        Folder::toml("zookeeper.servers = ['a:1', 'b:2']", "").instance().storage.place,
        in_zookeeper("a:1,b:2")
    );

    let cursors_only = Folder::properties(&format!("{XML}/default-instance.xml"), "");
    assert_eq!(cursors_only.server().settings.cluster, None);
    assert_eq!(cursors_only.instance().storage.place, in_zookeeper("127.0.0.1:2181"));

    let trap = Folder::properties(&format!("{main}{XML}/file-instance.xml"), "");
    assert_starts(
        &trap.warnings()[0],
        "canal.properties:4: canal.instance.global.spring.xml: in a cluster this leaves the cursors",
    );
    assert_eq!(trap.instance().storage.flush_period, Duration::from_secs(1));

    for folder in [both, cursors_only, trap] {
        let before = folder.instance();
        Conversion::plan(folder.dir(), &folder.overrides).unwrap().apply().unwrap();
        assert_eq!(folder.instance(), before);
    }
}

#[test]
fn a_url_is_enough_for_the_election_and_the_cursors() {
    let main =
        "canal.cluster.url = MySQL://u:p%40ss@db/ha?ssl-ca=../conf/ca.pem \ncanal.register.ip = fd00::5\n";
    let folder = Folder::properties(&format!("{main}{XML}/file-instance.xml"), "");
    let cluster = folder.server().settings.cluster.unwrap();
    assert_eq!((&*cluster.address, cluster.takeover_delay), ("[fd00::5]:11111", Duration::ZERO));
    assert!(!format!("{cluster:?}").contains("p@ss"));
    let database = cluster.database.unwrap();
    assert_eq!(
        [&*database.address.to_string(), database.password.expose(), &database.name],
        ["db:3306", "p@ss", "ha"]
    );
    assert_eq!(
        (database.tls.mode, &database.tls.ca),
        (SslMode::VerifyCa, &Some(folder.dir().join("ca.pem")))
    );
    assert_eq!((folder.instance().storage.place, folder.warnings()), (Storage::MySql(database), Vec::new()));

    let folder =
        Folder::properties("canal.cluster.url = mysql://u@db/ha\ncanal.cluster.takeoverDelay = 5", "");
    let before = (folder.server().settings.cluster, folder.instance());
    Conversion::plan(folder.dir(), &folder.overrides).unwrap().apply().unwrap();
    assert_eq!((folder.server().settings.cluster, folder.instance()), before);
}

#[test]
fn what_a_cluster_cannot_use_is_named() {
    let error = |main: &str| Folder::toml(main, "").error();
    for url in ["mysql://u:hush@db", "postgres://u:hush@db/ha", "db:3306", "mysql://u:hu/sh@db/ha"] {
        let error = error(&format!("cluster.url = '{url}'"));
        assert_starts(&error, "canal.toml:1: cluster.url: expected");
        assert!(!error.contains("hu"), "{error}");
    }
    let url = "cluster.url = 'mysql://u:p@db/ha'";
    assert_starts(
        &error(&format!("{url}\ncluster.password = 'q'")),
        "canal.toml:2: cluster.password: the URL sets",
    );
    assert_starts(&error(&format!("{url}\ncluster.lease = '1ms'")), "canal.toml:2: cluster.lease: expected");
    assert_starts(&error("instance.storage.kind = 'mysql'"), "a/instance.toml: cluster.url: this is not set");
    assert_starts(
        &error("zookeeper.servers = 'zk:port'"),
        "canal.toml:1: zookeeper.servers: expected each server",
    );
    assert_starts(
        &error("zookeeper.servers = 'zk'\nregister_ip = '::1'"),
        "canal.toml:2: register_ip: Canal's clients need",
    );
    assert_starts(
        &error("zookeeper.servers = 'zk'\nzookeeper.user = 'u'"),
        "canal.toml:2: zookeeper.user: a user needs",
    );
}
