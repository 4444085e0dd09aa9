//! How long a consumer is without a server, when a cluster's owner dies or hands over.

use std::time::{Duration, Instant};

use anyhow::{Result, anyhow};
use canal_client::ClusterClient;
use canal_harness::{
    Canal, Database, Feed, Flavor, Roamer, Steady, ZooKeeper, cluster_url, eventually, row_ids, source_toml,
};

use crate::report::{Figure, Quantity};
use crate::statistics::median;

const ROUNDS: usize = 3;

#[derive(Clone, Copy, PartialEq)]
enum Ending {
    Kill,
    Freeze,
    Terminate,
}

/// From the signal until the consumer has a row that was committed after the old owner had ended.
pub(crate) async fn run() -> Result<Vec<Figure>> {
    let (database, zookeeper) = tokio::join!(Database::start(Flavor::any(), &[]), ZooKeeper::start());
    database.admit_cluster().await;
    let (steady, mut figures) = (Steady::start(&database).await, Vec::new());

    let mut servers = pair(&database, &format!("zookeeper.servers = '{}'", zookeeper.address())).await;
    let mut client = ClusterClient::builder(zookeeper.ensemble(), "example").connect().await?;
    client.subscribe("").await?;
    for (ending, name, target) in
        [(Ending::Kill, "Takeover after kill -9", 15.0), (Ending::Terminate, "Handover after SIGTERM", 1.0)]
    {
        let mut times = Vec::new();
        for _ in 0..ROUNDS {
            times.push(replace_owner(&mut servers, ending, &mut client, &steady).await?);
        }
        figures.push(Figure::new(name, Quantity::seconds(median(times))).under(target));
    }
    drop((client, servers));

    let mut servers = pair(&database, &format!("cluster.url = '{}'", cluster_url(database.port()))).await;
    for (ending, name, target) in [
        (Ending::Kill, "In MySQL: takeover after kill -9", 5.0),
        (Ending::Freeze, "In MySQL: takeover after a freeze", 5.0),
        (Ending::Terminate, "In MySQL: handover after SIGTERM", 1.0),
    ] {
        let mut times = Vec::new();
        for _ in 0..ROUNDS {
            // It knows only the standby, and so has no timeout of its own to wait for.
            let mut client = Roamer::connect(vec![servers[1].client_port], "example").await;
            client.patience = Duration::from_mins(1);
            times.push(replace_owner(&mut servers, ending, &mut client, &steady).await?);
        }
        figures.push(Figure::new(name, Quantity::seconds(median(times))).under(target));
    }
    steady.finish().await;
    Ok(figures)
}

/// The owner, and its standby.
async fn pair(database: &Database, main: &str) -> [Canal; 2] {
    let mut servers = [Canal::new(), Canal::new()];
    for canal in &mut servers {
        canal.write_main(main);
        canal.write("example/instance.toml", source_toml(database.port()));
        canal.start().await;
        crate::onlooker::watch(canal);
    }
    servers
}

/// Afterwards the two have changed places.
async fn replace_owner(
    servers: &mut [Canal; 2],
    ending: Ending,
    client: &mut impl Feed,
    steady: &Steady,
) -> Result<Duration> {
    let [owner, _] = servers;
    read_past(client, steady.written()).await?;
    let signalled = Instant::now();
    match ending {
        Ending::Kill => owner.kill().await,
        Ending::Freeze => owner.signal("STOP").await,
        Ending::Terminate => {
            anyhow::ensure!(owner.terminate().await.success(), "canal has not stopped cleanly")
        }
    }
    read_past(client, steady.written() + 1).await?;
    let time = signalled.elapsed();
    if ending == Ending::Freeze {
        owner.kill().await;
    }
    owner.start().await;
    eventually("a standby", async || owner.api("instances/example").await["owner"].as_str().map(drop)).await;
    servers.swap(0, 1);
    Ok(time)
}

async fn read_past(client: &mut impl Feed, id: u64) -> Result<()> {
    loop {
        let entries = client.take(Duration::from_secs(10)).await.map_err(|error| anyhow!(error))?;
        if row_ids(&entries).last().is_some_and(|(last, _)| *last > id) {
            return Ok(());
        }
    }
}
