use std::time::Duration;

use canal_instance_manager::Conversion;
use canal_protocol::Position;
use canal_server::{ListHome, Selector, SslMode, Start};

use crate::*;

/// `lines`, separated by `;`, each under `canal.instance.`.
fn instance_keys(lines: &str) -> String {
    lines.split(';').map(|line| format!("canal.instance.{line}\n")).collect()
}

fn only(name: &str, text: &str) -> Folder {
    Folder::new(&[("canal.toml", ""), (&format!("a/instance.{name}"), text)])
}

#[test]
fn canals_standby_works_and_converts() {
    let lines = "gtidon=true;standby.address=db2:1;standby.journal.name=bin.2;standby.position=9;master.sslMode=REQUIRED;\
                 standby.trustCertificateKeyStoreUrl=file:/ca.pem;detecting.enable=true;detecting.sql=select 2;\
                 detecting.interval.time=7;detecting.retry.threshold=1;detecting.heartbeatHaEnable=true";
    let folder = Folder::properties("canal.destinations = a", &instance_keys(lines));
    assert_eq!(folder.warnings(), [""; 0]);
    let pool = folder.instance().sources.remove(0).pool;
    let (standby, checks) = (pool.standby.clone().unwrap(), &pool.checks);
    assert_eq!((standby.address.port, standby.start), (1, Start::At(Position::new("bin.2", 9))));
    assert_eq!((standby.tls.mode, standby.tls.ca), (SslMode::Required, Some("/ca.pem".into())));
    assert_eq!((checks.enabled, checks.sql.as_deref()), (Some(true), Some("select 2")));
    assert_eq!((checks.interval, checks.tolerated_failures), (Duration::from_secs(7), 1));

    Conversion::plan(folder.dir(), &folder.overrides).unwrap().apply().unwrap();
    assert!(folder.dir().join("a/instance.toml").exists());
    assert_eq!(folder.instance().sources[0].pool, pool);
}

#[test]
fn canals_form_must_ask_for_its_standby_and_ours_need_not() {
    let canals = Folder::properties("canal.destinations = a", &instance_keys("standby.address=db2:1"));
    assert!(canals.warnings()[0].contains("never used, since canal.instance.detecting.heartbeatHaEnable"));
    Conversion::plan(canals.dir(), &canals.overrides).unwrap().apply().unwrap();
    assert_eq!(canals.instance().sources[0].pool.standby, None);

    let ours = Folder::toml("", "source.standby.address = 'db2:1'");
    assert!(ours.instance().sources[0].pool.standby.is_some());
    assert!(ours.warnings()[0].contains("source.gtid: without GTIDs"), "{:?}", ours.warnings());
}

#[test]
fn each_member_of_a_group_has_its_own_standby_or_list() {
    let lines = "dbUsername=u;detecting.heartbeatHaEnable=true;master1.address=a:1;standby1.address=b:2;\
                 master2.address=c:3;master3.pool.file=/nodes;master3.pool.selector=stickyRandom";
    let folder = only("properties", &instance_keys(lines));
    let sources = folder.instance().sources;
    let ports = sources.iter().map(|it| it.addresses().iter().map(|it| it.port).collect::<Vec<_>>());
    assert_eq!(ports.collect::<Vec<_>>(), [&[1, 2][..], &[3], &[]]);
    assert_eq!(sources[2].pool.list.as_ref().unwrap().home, ListHome::File("/nodes".into()));
    assert_eq!(sources[2].pool.selector, Selector::Sticky);
    Conversion::plan(folder.dir(), &folder.overrides).unwrap().apply().unwrap();
    assert!(folder.dir().join("a/instance.toml").exists());
    assert_eq!(folder.instance().sources, sources);

    let twice = only("properties", &instance_keys(&format!("{lines};standby2.address=b:2")));
    assert!(twice.error().contains("another member has this address"));
}

#[test]
fn only_the_clusters_own_zookeeper_gets_its_login() {
    let main = "register_ip = 'me'\n[zookeeper]\nservers = 'zk'\nuser = 'u'\npassword = 'p'";
    for (more, servers, has_login) in [("", "zk", true), ("zookeeper_servers = 'other'", "other", false)] {
        let text = format!("[source.pool]\nzookeeper_path = '/nodes/'\n{more}");
        let folder = Folder::new(&[("canal.toml", main), ("a/instance.toml", &text)]);
        let list = folder.instance().sources.remove(0).pool.list.unwrap();
        let ListHome::ZooKeeper(home) = list.home else { panic!("{list:?}") };
        assert_eq!((&*home.servers, &*home.path, home.login.is_some()), (servers, "/nodes", has_login));
    }
}

#[test]
fn what_cannot_work_is_refused_with_its_key() {
    let listed = "pool.zookeeper_path = '/n'\npool.zookeeper_servers = 'zk'";
    let paired = "address = 'a:1'\nuser = 'u'\nstandby.address";
    let cases = [
        (format!("{paired} = 'a:1'"), "standby.address: this is the master's own address"),
        (format!("{paired} = 'b:1'\npool.selector = 'by_name'"), "pool.target: expected master or standby"),
        (format!("{listed}\npool.file = 'f'"), "is set too; keep one"),
        (
            format!("{listed}\nstart.file = 'bin.1'"),
            "start.file: a binlog file means something on one server only",
        ),
        (format!("{listed}\npool.url_template = '${{host}}:1'"), "url_template: the template has no #{host}"),
        ("pool.zookeeper_path = '/n'".to_owned(), "pool.zookeeper_servers: this is not set"),
        ("pool.zookeeper_path = 'n'".to_owned(), "zookeeper_path: expected a path"),
    ];
    for (lines, wanted) in cases {
        let error = only("toml", &format!("[source]\n{lines}")).error();
        assert!(error.contains(wanted), "{error}");
    }
}
