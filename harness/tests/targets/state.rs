//! The state that earlier releases have left at a target.

use canal_harness::{Canal, Flavor, TargetKind};

use crate::support::Scene;

on_both!(format_1_is_read_whole_and_a_later_one_is_refused);

/// The recorded fingerprint is that of tables in MySQL 8.4.
async fn format_1_is_read_whole_and_a_later_one_is_refused(kind: TargetKind) {
    let (kind, drop, tables) = match kind {
        TargetKind::Postgres => (kind, "CASCADE", include_str!("../../data/targets/state-1-postgres.sql")),
        _ => (TargetKind::MySql(Flavor::MySql84), "", include_str!("../../data/targets/state-1-mysql.sql")),
    };
    let mut scene = Scene::between(Flavor::MySql84, kind).await;
    scene.source.run("CREATE TABLE keyless (n INT); INSERT INTO keyless VALUES (1)").await;
    scene.start("").await;
    assert!(scene.canal.terminate().await.success());
    let held = scene.copy.value("SELECT cursors FROM canal.checkpoints").await;
    let cursors =
        serde_json::from_str::<serde_json::Value>(&held).expect("it is JSON")["cursors"].to_string();
    let rows = include_str!("../../data/targets/state-1-rows.sql").replace("$CURSORS", &cursors);
    scene.copy.run(&format!("DROP SCHEMA canal {drop}; {tables}{rows}")).await;

    // A new snapshot would remove the 7, and only the recorded order lets the sink pass the -2.
    let marked =
        "INSERT INTO d.keyless VALUES (7); ALTER TABLE d.keyless ADD CONSTRAINT positive CHECK (n > 0)";
    scene.copy.run(marked).await;
    scene.source.run("INSERT INTO keyless VALUES (-2), (2)").await;
    // With no local storage, all that the sink knows is what the target has.
    *scene.canal = Canal::new();
    scene.start("").await;
    assert_eq!(scene.shown("SELECT n FROM d.keyless ORDER BY n").await, "1 2 7");
    assert_eq!(scene.shown("SELECT epoch FROM canal.checkpoints").await, "3");
    assert_eq!(
        scene.shown("SELECT label, copies FROM canal.tables ORDER BY 1").await,
        "d.keyless,1 fence.marks,1"
    );
    assert_eq!(scene.shown("SELECT state FROM canal.refusals").await, "skipped skipped");
    assert!(!scene.canal.log().contains("have changed"));

    assert!(scene.canal.terminate().await.success());
    scene.copy.run("UPDATE canal.checkpoints SET format = 2").await;
    scene.canal.start().await;
    scene.until_stopped(&["a later release"]).await;
}
