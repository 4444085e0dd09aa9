//! Copies under writes, DDL and kills. A small window keeps each in step with its consumer.

use canal_harness::{Canal, Database, Feed, Flavor, Session, embed, source_toml};
use fastrand::Rng;
use tokio::sync::Semaphore;

use crate::support::{Mirror, copied, copying, create, tables_with, until_end_of};

pub(crate) const ROWS: u32 = 3000;
const WRITERS: u64 = 3;

/// Changes only the ids of its own remainder, so that their versions rise.
pub(crate) async fn write(mut session: Session, number: u64, seed: u64, turns: &Semaphore) {
    let (mut rng, mut v) = (Rng::with_seed(seed * WRITERS + number), 0);
    while let Ok(turn) = turns.acquire().await {
        turn.forget();
        v += 1;
        let [id, other] = [(); 2].map(|()| rng.u64(..2 * u64::from(ROWS) / WRITERS) * WRITERS + number);
        let some = (0..20).map(|step| (id + step * 33 * WRITERS).to_string()).collect::<Vec<_>>().join(", ");
        let sql = match rng.u8(..6) {
            0 => format!("INSERT IGNORE INTO d.t (id, bucket, v) VALUES ({id}, {}, {v})", rng.u8(..13)),
            1 => format!("DELETE FROM d.t WHERE id IN ({id}, {other})"),
            2 => format!("UPDATE IGNORE d.t SET id = {other}, v = {v} WHERE id = {id}"),
            3 => format!("UPDATE d.t SET bucket = {}, v = {v} WHERE id IN ({some})", rng.u8(..13)),
            _ => format!("UPDATE d.t SET v = {v} WHERE id IN ({some})"),
        };
        if let Err(error) = session.try_run(&sql).await {
            assert!(format!("{error:#}").contains("Deadlock"), "{error:#}");
        }
    }
}

pub(crate) async fn copy_until(rows: usize, mirror: &mut Mirror, feed: &mut impl Feed, turns: &Semaphore) {
    while mirror.copied < rows && !mirror.is_complete {
        let before = mirror.copied;
        mirror.apply("t", &feed.take_until(|entries| !entries.is_empty()).await);
        turns.add_permits((mirror.copied - before).div_ceil(12));
    }
}

pub(crate) async fn leaves_the_table_rebuilt(database: &Database, gtid: bool, seed: u64) {
    let mut session = database.session().await;
    session.run("DROP DATABASE IF EXISTS d").await;
    create(&mut session, "t", ROWS).await;
    let (source, readers) = (source_toml(database.port()), 1 + 2 * (seed % 2));
    let mut canal = Canal::with_instance(&format!(
        "{source}gtid = {gtid}\n[filter]\ntables = 'd.t'\n[snapshot]\nmode = 'initial'\nchunk_size = '1KiB'\nreaders = {readers}\n\
         [delivery]\nwindow = '16KiB'\n[storage]\nflush_period = '1ms'\n"
    ))
    .await;
    let (turns, mut mirror) = (Semaphore::new(0), Mirror::default());
    let writers = futures::future::join_all((0..WRITERS).map(async |number| {
        write(database.session().await, number, seed, &turns).await;
    }));
    let consuming = async {
        let mut client = canal.connect("example", 1001).await;
        client.subscribe("").await.expect("it subscribes");
        let steps = [
            "ALTER TABLE d.t ADD note VARCHAR(9) FIRST",
            "kill",
            "ALTER TABLE d.t DROP PRIMARY KEY, ADD PRIMARY KEY (bucket, id), ADD UNIQUE (id)",
            "ALTER TABLE d.t DROP note",
            "kill",
        ];
        for step in steps {
            copy_until(mirror.copied + 350, &mut mirror, &mut client, &turns).await;
            assert!(!mirror.is_complete, "the copy ended before `{step}`");
            if step != "kill" {
                // An online ALTER fails if a writer meets a duplicate key meanwhile.
                session.run(&format!("{step}, LOCK = SHARED")).await;
                continue;
            }
            canal.kill().await;
            canal.start().await;
            client = canal.connect("example", 1001).await;
            client.subscribe("").await.expect("it subscribes");
            mirror.expect_repeats();
        }
        copy_until(usize::MAX, &mut mirror, &mut client, &turns).await;
        turns.close();
        client
    };
    let (_, mut client) = tokio::join!(writers, consuming);
    mirror.assert_equals("t", &mut client, &mut session).await;
    assert!(mirror.begins >= 2, "a new key starts the table over");
}

#[tokio::test]
async fn truncate_rename_drop_and_a_table_with_no_key_are_followed() {
    let database = Database::start(Flavor::any(), &[]).await;
    let mut session = database.session().await;
    for (name, rows) in [("b", ROWS), ("c", ROWS), ("e", ROWS), ("z", 10)] {
        create(&mut session, name, rows).await;
    }
    session.run("ALTER TABLE d.e DROP PRIMARY KEY").await;
    let mut settings = copying(database.port(), r"d\..*");
    settings.delivery.window_bytes = 8 << 10;
    let (_server, mut consumer) = embed(settings).await;
    let mut entries = Vec::new();
    let steps = [
        ("b", "TRUNCATE d.b; INSERT INTO d.b VALUES (0, 0, 1), (5000, 0, 1); RENAME TABLE d.z TO d.a"),
        ("c", "DROP TABLE d.c"),
        ("e", "UPDATE d.e SET v = 1 WHERE id % 1000 = 0; DELETE FROM d.e WHERE id > 5900"),
    ];
    for (table, sql) in steps {
        entries.extend(consumer.take_until(|entries| !copied(table, entries).is_empty()).await);
        session.run(sql).await;
    }
    entries.extend(until_end_of("e", &mut consumer).await);
    assert_eq!(tables_with("end", &entries), ["b", "a", "e"]);
    for table in ["e", "a", "b"] {
        let mut mirror = Mirror::default();
        mirror.apply(table, &entries);
        mirror.assert_equals(table, &mut consumer, &mut session).await;
    }
}

#[tokio::test]
async fn a_table_with_no_key_that_never_rests_loses_no_change() {
    let database = Database::start(Flavor::any(), &[]).await;
    let mut session = database.session().await;
    create(&mut session, "t", ROWS).await;
    session.run("ALTER TABLE d.t DROP PRIMARY KEY, ADD INDEX (id)").await;
    // The server writes by itself, so that there is no pause between two commits.
    let step =
        "SET n = n + 1; INSERT INTO d.t VALUES (-1 - n, 0, 0); DELETE FROM d.t WHERE id = 99 - n AND id < 0";
    let goes_on = "IS_USED_LOCK('writing') IS NOT NULL";
    session.run(&format!("CREATE PROCEDURE d.p(n INT) WHILE {goes_on} DO {step}; END WHILE")).await;
    session.run("DO GET_LOCK('writing', 0)").await;
    let (mut writer, mut mirror) = (database.session().await, Mirror::default());
    let consuming = async {
        let (server, mut consumer) = embed(copying(database.port(), r"d\.t")).await;
        copy_until(usize::MAX, &mut mirror, &mut consumer, &Semaphore::new(0)).await;
        session.run("DO RELEASE_LOCK('writing')").await;
        (server, consumer)
    };
    let ((), (_server, mut consumer)) = tokio::join!(writer.run("CALL d.p(0)"), consuming);
    mirror.assert_equals("t", &mut consumer, &mut session).await;
    assert_eq!(mirror.begins, 1);
}
