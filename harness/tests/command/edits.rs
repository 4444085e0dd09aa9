//! Instance files that change under steady writes. The scan interval is an hour, so only watching can pass.

use std::fs::{self, File};
use std::io::Write;
use std::os::unix::fs::symlink;

use canal_client::Client;
use canal_harness::{Canal, Database, Flavor, Steady, Tally, source_toml};

use crate::{complains, gone, running, status_until, times};

const NARROW: &str = "[filter]\ncolumns = ['steady.t:id']\n";

struct Scene {
    canal: Canal,
    steady: Steady,
    source: String,
    neighbour: (Client, Tally),
    _database: Database,
}

impl Scene {
    async fn new() -> Self {
        let database = Database::start(Flavor::any(), &[]).await;
        let (mut canal, source) = (Canal::new(), source_toml(database.port()));
        canal.write_main("scan.interval = '1h'\ninstance.storage.dir = '../data'");
        canal.write("neighbour/instance.toml", &source);
        canal.start().await;
        let steady = Steady::start(&database).await;
        let neighbour = (subscribed(&canal, "neighbour").await, Tally::from_the_first());
        Self { canal, steady, source, neighbour, _database: database }
    }

    async fn add(&self, name: &str) -> (Client, Tally) {
        self.canal.write(format!("{name}/instance.toml"), &self.source);
        self.follow(name).await
    }

    async fn follow(&self, name: &str) -> (Client, Tally) {
        running(&self.canal, name).await;
        let mut reader = (subscribed(&self.canal, name).await, Tally::default());
        self.read_until_columns(&mut reader, 2).await;
        reader
    }

    async fn read_until_columns(&self, (client, tally): &mut (Client, Tally), columns: usize) {
        canal_harness::eventually("the edit to show in the rows", async || {
            tally.keep_up(client, &self.steady).await;
            (tally.columns == columns).then_some(())
        })
        .await;
    }

    /// Returns once every edit so far has been looked at, since a later one has been.
    async fn settle(&self, marker: &str) {
        self.canal.write(format!("{marker}/instance.toml"), "[source]\n");
        complains(&self.canal, marker, "address").await;
    }

    async fn finish(mut self) {
        let last = self.steady.finish().await;
        self.neighbour.1.read_to(&mut self.neighbour.0, last).await;
        assert_eq!(
            (times(&self.canal, "neighbour", "started"), times(&self.canal, "neighbour", "reloaded")),
            (1, 0)
        );
    }
}

async fn subscribed(canal: &Canal, destination: &str) -> Client {
    let mut client = canal.connect(destination, 1001).await;
    client.subscribe("").await.unwrap();
    client
}

#[tokio::test]
async fn an_instance_is_added_edited_broken_repaired_and_removed_with_nothing_lost() {
    let scene = Scene::new().await;
    let (canal, source) = (&scene.canal, &scene.source);
    let mut reader = scene.add("orders").await;

    canal.write("orders/instance.toml", format!("{source}{NARROW}"));
    scene.read_until_columns(&mut reader, 1).await;

    canal.write("orders/instance.toml", format!("{source}gtid = 'perhaps'\n"));
    complains(canal, "orders", "orders/instance.toml:5: source.gtid").await;
    canal.logged("orders/instance.toml:5").await;
    scene.read_until_columns(&mut reader, 1).await;

    canal.write("orders/instance.toml", source);
    running(canal, "orders").await;
    scene.read_until_columns(&mut reader, 2).await;
    assert_eq!((times(canal, "orders", "started"), times(canal, "orders", "reloaded")), (1, 2));

    // The answer to this shows that the last acknowledgement has arrived.
    reader.0.subscribe("").await.unwrap();
    fs::remove_dir_all(canal.conf().join("orders")).unwrap();
    gone(canal, "orders").await;
    let error = reader.0.get(1, None).await.unwrap_err().to_string();
    assert!(error.contains("should start first"), "{error}");

    canal.write("orders/instance.toml", source);
    running(canal, "orders").await;
    reader.0 = subscribed(canal, "orders").await;
    let (before, last) = (reader.1.last.unwrap(), scene.steady.written());
    // A batch that ended within a transaction leaves that one to come again.
    let first =
        canal_harness::row_ids(&canal_harness::Feed::take_until(&mut reader.0, |it| it.len() > 3).await);
    assert!((before..=before + 1).contains(&first[0].0), "{before} {first:?}");
    reader.1.last = first.last().map(|row| row.0);
    reader.1.read_to(&mut reader.0, last).await;
    scene.finish().await;
}

#[tokio::test]
async fn every_way_of_saving_a_file_is_one_reload() {
    let scene = Scene::new().await;
    let (canal, source) = (&scene.canal, &scene.source);
    let (folder, narrow) = (canal.conf().join("orders"), format!("{source}{NARROW}"));
    let file = folder.join("instance.toml");
    let mut reader = scene.add("orders").await;

    canal.write("orders/.instance.toml.swp", &narrow);
    fs::rename(folder.join(".instance.toml.swp"), &file).unwrap();
    scene.read_until_columns(&mut reader, 1).await;

    // Touched, and with only a comment and other line endings.
    File::options().append(true).open(&file).unwrap().set_modified(std::time::SystemTime::now()).unwrap();
    scene.settle("after-touch").await;
    canal.write("orders/instance.toml", format!("\u{feff}# 订单\n{narrow}").replace('\n', "  \r\n"));
    scene.settle("after-comment").await;

    // The first half is valid in itself, and would let the second column through.
    let mut half = File::create(&file).unwrap();
    half.write_all(source.as_bytes()).unwrap();
    scene.settle("after-half").await;
    half.write_all(NARROW.as_bytes()).unwrap();
    drop(half);
    scene.settle("after-whole").await;
    scene.read_until_columns(&mut reader, 1).await;
    assert_eq!((times(canal, "orders", "started"), times(canal, "orders", "reloaded")), (1, 1));
    scene.finish().await;
}

#[tokio::test]
async fn kubernetes_swaps_a_link() {
    let scene = Scene::new().await;
    let conf = scene.canal.conf();
    let publish = |folder: &str, version: &str, file: &str, text: &str| {
        let folder = conf.join(folder);
        scene.canal.write(folder.join(version).join(file), text);
        let old = fs::read_link(folder.join("..data"));
        symlink(version, folder.join("..data_tmp")).unwrap();
        fs::rename(folder.join("..data_tmp"), folder.join("..data")).unwrap();
        if let Ok(old) = old {
            fs::remove_dir_all(folder.join(old)).unwrap();
        }
    };
    // A volume for one instance, and a volume for the whole folder.
    for (name, folder, file, link) in
        [("one", "one", "instance.toml", "instance.toml"), ("all", ".", "all/instance.toml", "all")]
    {
        publish(folder, "..v1", file, &scene.source);
        symlink(format!("..data/{link}"), conf.join(folder).join(link)).unwrap();
        let mut reader = scene.follow(name).await;
        publish(folder, "..v2", file, &format!("{}{NARROW}", scene.source));
        scene.read_until_columns(&mut reader, 1).await;
        publish(folder, "..v3", file, &scene.source);
        scene.read_until_columns(&mut reader, 2).await;
        assert_eq!(times(&scene.canal, name, "started"), 1);
    }
    scene.finish().await;
}

#[tokio::test]
async fn rapid_and_concurrent_edits_end_in_the_last() {
    let scene = Scene::new().await;
    let mut readers = Vec::new();
    for name in ["a", "b", "c"] {
        readers.push(scene.add(name).await);
    }
    let editors = ["a", "b", "c"].into_iter().zip(1..).map(async |(name, seed)| {
        let (mut random, path) = (fastrand::Rng::with_seed(seed), format!("{name}/instance.toml"));
        for round in 0..25 {
            let broken = if random.u8(..4) == 0 { "[" } else { "" };
            scene.canal.write(&path, format!("{}timeout = '{}s'\n{broken}", scene.source, 30 + round));
            tokio::time::sleep(std::time::Duration::from_millis(random.u64(..150))).await;
        }
        scene.canal.write(&path, format!("{}{NARROW}", scene.source));
    });
    futures::future::join_all(editors).await;
    for (name, reader) in ["a", "b", "c"].into_iter().zip(&mut readers) {
        scene.read_until_columns(reader, 1).await;
        running(&scene.canal, name).await;
    }
    scene.finish().await;
}

#[tokio::test]
async fn the_main_file_applies_live_or_says_that_it_needs_a_restart() {
    let mut scene = Scene::new().await;
    let main = "scan.interval = '1h'\ninstance.storage.dir = '../data'\n";
    let server_says = async |canal: &Canal, text: &str| {
        canal_harness::eventually(text, async || {
            canal.api("server").await["errors"].to_string().contains(text).then_some(())
        })
        .await;
    };
    scene.canal.write_main(&format!("{main}client.max_connections = 5"));
    server_says(&scene.canal, "a restart is needed for the change to the clients' login or limits").await;
    scene.canal.write_main(&format!("{main}client.max_connections = 'many'"));
    server_says(&scene.canal, "canal.toml:5: client.max_connections").await;

    scene.canal.write_main(&format!("{main}destination.sleepy.lazy = true"));
    server_says(&scene.canal, "[]").await;
    scene.canal.write("sleepy/instance.toml", &scene.source);
    status_until(&scene.canal, "sleepy", |status| status["state"] == "lazy").await;
    let mut reader = (subscribed(&scene.canal, "sleepy").await, Tally::default());
    scene.read_until_columns(&mut reader, 2).await;

    scene.canal.write_main(&format!("{main}instance.filter.columns = ['steady.t:id']"));
    scene.read_until_columns(&mut reader, 1).await;
    let (client, tally) = &mut scene.neighbour;
    tally.keep_up(client, &scene.steady).await;
}

#[tokio::test]
async fn a_folder_that_cannot_be_used_fails_alone_and_is_tried_again() {
    let scene = Scene::new().await;
    let canal = &scene.canal;
    // Rights do not stop root, but a link to itself does.
    symlink("loop", canal.conf().join("loop")).unwrap();
    complains(canal, "loop", "cannot be read").await;

    let obstacle = canal.conf().join("../data/late");
    fs::write(&obstacle, "").unwrap();
    canal.write("late/instance.toml", &scene.source);
    complains(canal, "late", "cannot start").await;
    fs::remove_file(obstacle).unwrap();
    scene.follow("late").await;

    let away = canal.conf().with_extension("away");
    fs::rename(canal.conf(), &away).unwrap();
    canal.logged("the instances run on as they are").await;
    fs::rename(away, canal.conf()).unwrap();
    scene.finish().await;
}
