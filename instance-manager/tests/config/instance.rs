use std::time::Duration;

use canal_protocol::Position;
use canal_server::{BatchMode, Start, Storage, TlsVersion};

use crate::*;

/// `lines`, separated by `;`, each under `canal.instance.`.
fn keys(lines: &str) -> Folder {
    Folder::properties(
        "",
        &lines.split(';').map(|line| format!("canal.instance.{line}\n")).collect::<String>(),
    )
}

#[test]
fn the_start_follows_canals_order() {
    let millis = 1_738_281_600_000;
    let cases = [
        (
            "master.journal.name=b.1;master.position=90;master.timestamp=5",
            Start::At(Position::new("b.1", 90)),
        ),
        (
            "master.journal.name=b.1;master.position=0;master.timestamp=1738281600000",
            Start::TimeInFile(millis, "b.1".into()),
        ),
        ("master.journal.name=b.1;master.timestamp=-1", Start::At(Position::new("b.1", 4))),
        ("master.timestamp=1738281600000", Start::Time(millis)),
        ("gtidon=true;master.gtid=0-1-5;master.journal.name=b.1", Start::After("0-1-5".parse().unwrap())),
        ("gtidon=true", Start::End),
    ];
    for (lines, expected) in cases {
        assert_eq!(keys(lines).instance().sources[0].node.start, expected, "{lines}");
    }
    let dated = Folder::toml("", "source.start.time = 2025-01-31T08:00:00+08:00");
    assert_eq!(dated.instance().sources[0].node.start, Start::Time(millis));
}

#[test]
fn a_start_that_cannot_apply_is_never_passed_over_in_silence() {
    let at_line_3 = |key| format!("a/instance.properties:3: canal.instance.master.{key}: ");
    assert_starts(&keys("master.gtid=0-1-5").error(), &at_line_3("gtid"));
    assert_starts(&keys("master.position=90").error(), &at_line_3("position"));
    assert_starts(&keys("master.position=2;master.journal.name=b.1").error(), &at_line_3("position"));
    assert_starts(&keys("master.gtid=0-1-5;master.journal.name=b.1").warnings()[0], &at_line_3("gtid"));
    assert_starts(&keys("master.timestamp=1738281600").warnings()[0], &at_line_3("timestamp"));
    assert!(Folder::toml("", "source.start.time = 2025-01-31T08:00:00").error().contains("with its offset"));
}

#[test]
fn the_window_is_slots_times_the_unit() {
    let delivery = |folder: Folder| folder.instance().delivery;
    let small = delivery(keys("memory.buffer.size=64;memory.buffer.memunit=512"));
    assert_eq!((small.window_bytes, small.batch_mode), (32 << 10, BatchMode::Bytes(512)));
    assert_eq!(delivery(keys("memory.buffer.memunit=2048")).window_bytes, 32 << 20);
    assert_eq!(delivery(keys("memory.batch.mode=itemsize")).batch_mode, BatchMode::Entries);
    assert_eq!(delivery(Folder::toml("", "delivery.batch_unit = '1 mib'")).window_bytes, 16 << 20);
}

#[test]
fn bare_numbers_have_canals_units() {
    let main = "canal.file.flush.period = 250\ncanal.instance.tsdb.snapshot.expire = 48\ncanal.instance.network.soTimeout = 9";
    let settings = Folder::properties(main, "").instance();
    assert_eq!(settings.storage.flush_period, Duration::from_millis(250));
    assert_eq!(settings.storage.history_retention, Duration::from_hours(48));
    assert_eq!(settings.sources[0].timeout, Duration::from_secs(9));
    assert_eq!(
        keys("tsdb.enable=false;tsdb.url=jdbc:mysql://h/db").instance().storage.history_retention,
        Duration::ZERO
    );
}

#[test]
fn relative_paths_start_where_each_form_expects() {
    let cases = [
        ("../conf", "etc"),
        ("./../conf/d/", "etc/d"),
        ("../data", "data"),
        ("d", "bin/d"),
        ("../config", "config"),
    ];
    for (written, expected) in cases {
        let folder = Folder::properties(&format!("canal.file.data.dir = {written}"), "");
        assert_eq!(
            folder.instance().storage.place,
            Storage::Files(folder.root.path().join(expected)),
            "{written}"
        );
    }
    let folder = Folder::new(&[
        ("canal.toml", "scan.dir = 'all'\ninstance.source.tls.ca = '../ca.pem'"),
        ("all/a/instance.properties", &format!("{SOURCE}canal.file.data.dir = ${{canal.conf.dir}}/d")),
    ]);
    assert_eq!(folder.instance().storage.place, Storage::Files(folder.dir().join("all/d")));
    assert_eq!(folder.instance().sources[0].node.tls.ca, Some(folder.root.path().join("ca.pem")));
}

#[test]
fn a_group_shares_all_but_address_and_start() {
    let properties = keys(
        "master10.address=c:3;master2.address=b:2;master2.journal.name=b.1;master2.dbUsername=v;master3.address=;\
         master.journal.name=unused;master.sslMode=required",
    );
    let toml = Folder::toml(
        "",
        "source.tls.mode = 'required'\n[[sources]]\naddress = 'b:2'\nstart.file = 'b.1'\nuser = 'v'\n[[sources]]\naddress = 'c:3'",
    );
    let sources = properties.instance().sources;
    assert_eq!(sources, toml.instance().sources);
    let seen: Vec<_> =
        sources.iter().map(|it| (it.node.address.port, &*it.user, it.node.start == Start::End)).collect();
    assert_eq!(seen, [(2, "v", false), (3, "u", true)]);
    assert_starts(&toml.warnings()[0], "a/instance.toml:1: source.address: this has no effect in a group");

    assert_starts(
        &keys("master2.position=4").error(),
        "a/instance.properties: canal.instance.master2.address: this is not set",
    );
    assert!(
        keys("master1.address=a:1;master2.address=a:1")
            .error()
            .contains(":4: canal.instance.master2.address: another")
    );
}

#[test]
fn spring_files_are_known_by_name() {
    let global = |name| format!("canal.instance.global.spring.xml = classpath:spring/{name}-instance.xml\n");
    assert_eq!(Folder::properties(&global("memory"), "").instance().storage.place, Storage::Memory);
    let own =
        Folder::properties(&(global("default") + "canal.instance.a.spring.xml = memory-instance.xml"), "");
    assert_eq!(own.instance().storage.place, Storage::Memory);
    let group = Folder::properties(&global("group"), "canal.instance.master1.address = a:1");
    assert_eq!(group.instance().storage.place, Storage::Files(group.dir()));
    assert!(Folder::properties(&global("group"), "").error().contains("master1.address: this is not set"));
}

#[test]
fn what_is_not_supported_is_refused_by_name() {
    let lines = [
        "canal.conf = other.properties",
        "canal.instance.a.spring.xml = classpath:spring/mine.xml",
        "canal.instance.multi.stream.on = true",
        "canal.instance.rds.instanceId = rm-1",
        "canal.instance.tsdb.url = jdbc:mysql://db/history",
        "canal.instance.tsdb.spring.xml = classpath:spring/tsdb/mysql-tsdb.xml",
        "canal.instance.master.trustCertificateKeyStoreUrl = file:t.jks\ncanal.instance.master.sslMode = VERIFY_CA",
        "canal.instance.master.tlsVersions = TLSv1.1\ncanal.instance.master.sslMode = REQUIRED",
    ];
    for line in lines {
        let error = Folder::properties(line, "").error();
        assert_starts(&error, &format!("canal.properties:1: {}: ", line.split(' ').next().unwrap()));
        assert!(error.contains("not supported; "), "{error}");
    }
}

#[test]
fn a_key_store_in_pem_is_used() {
    let folder = keys(
        "master.sslMode=verify_ca;master.tlsVersions=TLSv1.1, tlsv1.2;master.trustCertificateKeyStoreType=pem;\
         master.trustCertificateKeyStoreUrl=file:///my%20ca;master.clientCertificateKeyStoreUrl=file:../conf/me.pem",
    );
    let tls = folder.instance().sources.remove(0).node.tls;
    assert_eq!((tls.ca, tls.certificate), (Some("/my ca".into()), Some(folder.dir().join("me.pem"))));
    assert_eq!(tls.versions, [TlsVersion::V1_2]);
}

#[test]
fn a_druid_password_is_decrypted() {
    let key = "MFwwDQYJKoZIhvcNAQEBBQADSwAwSAJBAJY8FhqmEZH1qUSyt8ogVnW8FQqpN8tUt1+6a3jOS40T45utUmd0638/bQcwGejKPOGMbK2Rg+GXBIEcDs7VxbcCAwEAAQ==";
    let cipher = "HfMTw/unbRFHt0M3ONpDYAJRjEjhApH4JaC9w3Yqmy+SSxJdPUSLQULiUOEBFYrEh4Z3784Ew48fNjI5MJ6S1w==";
    let folder =
        |key: &str, cipher: &str| keys(&format!("dbPassword={cipher};pwdPublicKey={key};enableDruid=true"));
    assert_eq!(folder(key, cipher).instance().sources[0].password.expose(), "secret");
    assert!(folder(key, &cipher.replace("HfMT", "HfMU")).error().contains(":3: canal.instance.dbPassword: "));
    for length in (4..key.len()).step_by(4) {
        assert!(folder(&key[..length], cipher).error().contains(":4: canal.instance.pwdPublicKey: "));
    }
}

#[test]
fn a_filters_warnings_point_at_its_line() {
    let warnings =
        keys(r"filter.regex=a\\.b, c\\.d;filter.field=a.b:x,y;filter.black.regex=a.b，c.d").warnings();
    assert_starts(&warnings[0], "a/instance.properties:3: canal.instance.filter.regex: the space");
    assert_starts(&warnings[1], "a/instance.properties:5: canal.instance.filter.black.regex: a full-width");
    assert_starts(&warnings[2], "a/instance.properties:4: canal.instance.filter.field: `y` is ignored");
}
