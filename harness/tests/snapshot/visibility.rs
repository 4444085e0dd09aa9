//! A transaction that is in the binlog, but that SELECT cannot see yet.

use canal_harness::{Database, Flavor, Session, embed, eventually};
use canal_protocol::Position;
use canal_server::Start;

use crate::support::{Mirror, copying, create};

/// Makes commits wait for a replica that does not exist. Returns the statement that lets them go.
async fn hold_commits(flavor: Flavor, session: &mut Session) -> String {
    let role = if matches!(flavor, Flavor::MySql57 | Flavor::MariaDb) { "master" } else { "source" };
    let prefix = format!("GLOBAL rpl_semi_sync_{role}");
    if session.rows(&format!("SHOW VARIABLES LIKE 'rpl_semi_sync_{role}_enabled'")).await.is_empty() {
        session.run(&format!("INSTALL PLUGIN rpl_semi_sync_{role} SONAME 'semisync_{role}.so'")).await;
    }
    session
        .run(&format!(
            "SET {prefix}_wait_point = AFTER_SYNC, {prefix}_timeout = 3600000, {prefix}_enabled = ON"
        ))
        .await;
    format!("SET {prefix}_enabled = OFF")
}

pub(crate) async fn of_a_held_commit_is_waited_for(database: &Database) {
    let (mut session, mut writer) = (database.session().await, database.session().await);
    session.run("DROP DATABASE IF EXISTS d").await;
    create(&mut session, "t", 10).await;
    let release = hold_commits(database.flavor(), &mut session).await;
    let before = session.binlog_end().await;
    let writing =
        writer.run("BEGIN; UPDATE d.t SET v = 1 WHERE id < 9; DELETE FROM d.t WHERE id = 10; COMMIT");
    let copying = async {
        eventually("the commit to be logged", async || (session.binlog_end().await != before).then_some(()))
            .await;
        // One stream delivers the transaction, and the other begins after it.
        let mut instances = Vec::new();
        for start in [Start::At(Position::new(&*before.0, before.1)), Start::End] {
            let mut settings = copying(database.port(), r"d\.t");
            settings.sources[0].node.start = start;
            instances.push(embed(settings).await);
        }
        // Far more questions than a copy takes show that the readers keep asking.
        let (mut first, mut looks) = (None, 0);
        eventually("the readers to wait", async || {
            let shown = session.rows("SHOW GLOBAL STATUS LIKE 'Questions'").await;
            let questions: u64 = shown[0][1].as_ref()?.parse().ok()?;
            looks += 1;
            (questions > *first.get_or_insert(questions) + looks + 100).then_some(())
        })
        .await;
        assert_eq!(session.value("SELECT SUM(v) FROM d.t").await, "0", "the commit is held");
        session.run(&release).await;
        instances
    };
    let ((), instances) = tokio::join!(writing, copying);
    for (server, mut consumer) in instances {
        Mirror::default().assert_equals("t", &mut consumer, &mut session).await;
        server.shutdown().await.expect("the instance stops");
    }
}
