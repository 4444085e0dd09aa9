//! `canal state move`.

use canal_harness::{Feed, Roamer, cluster_url, row_ids};

use crate::meeting::Meeting;
use crate::scene::Scene;

#[tokio::test]
async fn cursors_and_history_go_from_files_through_zookeeper_and_mysql_and_back() {
    let scene = Scene::in_zookeeper().await;
    scene.database.admit_cluster().await;
    let mut session = scene.database.session().await;
    session.run("CREATE DATABASE d; CREATE TABLE d.t (id INT)").await;
    let (servers, url) = (scene.meeting.zookeeper.address(), cluster_url(scene.database.port()));
    let (zookeeper, mysql) = (format!("-Dcanal.zkServers={servers}"), format!("-Dcanal.cluster.url={url}"));
    let mut canal = scene.configure(scene.meeting.port(), "", &["example"]);
    canal.write_main("");
    let carry =
        |from, to| ["state", "move", "example", "--from", from, "--to", to, &zookeeper, &mysql].to_vec();
    let error = canal.cli(&carry("files", "mysql")).await.unwrap_err();
    assert!(error.contains("nothing to move"), "{error}");
    let error = canal.cli(&carry("files", "mysql")[..7]).await.unwrap_err();
    assert!(error.contains("the configuration has no cluster.url"), "{error}");
    canal.start().await;

    let steps = [
        ("files", "zookeeper", format!("zookeeper.servers = '{servers}'")),
        ("zookeeper", "mysql", format!("cluster.url = '{url}'")),
        ("mysql", "files", String::new()),
    ];
    for (id, (from, to, main)) in (1..).zip(steps) {
        Roamer::connect(vec![canal.client_port], "example").await;
        let error = canal.cli(&carry(from, to)).await.unwrap_err();
        assert!(error.contains("example must be stopped first"), "{error}");
        assert!(canal.terminate().await.success());
        // Only the history knows the columns of this row.
        session.run(&format!("INSERT INTO d.t (id) VALUES ({id}); ALTER TABLE d.t ADD c{id} INT")).await;

        let mut arguments = carry(from, to);
        if to == "files" {
            assert!(canal.cli(&arguments).await.unwrap_err().contains("give --replace"));
            arguments.push("--replace");
        }
        let report = canal.cli(&arguments).await.unwrap();
        assert!(report.contains("the cursors of 1 subscription"), "{report}");
        canal.write_main(&main);
        canal.start().await;
        let mut client = Roamer::connect(vec![canal.client_port], "example").await;
        let entries = client.take_until(|entries| !row_ids(entries).is_empty()).await;
        assert_eq!(row_ids(&entries), [(id, id as usize)]);
        while !client.take(std::time::Duration::from_millis(1)).await.unwrap().is_empty() {}
    }
    assert!(!canal.log().contains("taken over"));
}
