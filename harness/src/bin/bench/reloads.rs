//! Edits of instance files, each followed until a consumer sees its effect.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use canal_client::Client;
use canal_harness::{Canal, Database, Session, source_toml};

use crate::consumer;
use crate::process::Process;
use crate::report::{Figure, Quantity};
use crate::statistics::{median, percentile};
use crate::workload::start_database;

const INSTANCES: usize = 10;
const RELOADS: usize = 1_000;
/// Reloads that bring the allocator and the thread pools to their working size.
const WARM_UP: usize = 1_000;
/// A status within half a second of the last one measures no lag anew.
const LAG_IS_STALE: Duration = Duration::from_secs(1);
const PATIENCE: Duration = Duration::from_secs(60);

pub(crate) async fn run() -> Result<Vec<Figure>> {
    let mut site = Site::start().await?;
    site.reload(WARM_UP).await?;
    let before = site.holdings().await?;
    let times = site.reload(RELOADS).await?;
    let after = site.holdings().await?;

    let growth = |what: &str, quantity| Figure::new(format!("1,000 reloads: growth in {what}"), quantity);
    let (usual, slowest) = (median(times.iter().copied()), percentile(100, times));
    Ok(vec![
        Figure::new("From a file edit to its effect, median", Quantity::seconds(usual)).under(0.5),
        Figure::new("From a file edit to its effect, slowest", Quantity::seconds(slowest)).under(0.5),
        growth("tasks", Quantity::count(after.tasks - before.tasks)).at_most(0.0),
        growth("sockets and open files", Quantity::count(after.descriptors - before.descriptors))
            .at_most(0.0),
        growth("memory", Quantity::mebibytes(after.memory_mib - before.memory_mib)).at_most(1.0),
    ])
}

struct Holdings {
    tasks: f64,
    descriptors: f64,
    memory_mib: f64,
}

struct Site {
    canal: Canal,
    clients: Vec<Client>,
    session: Session,
    database: Database,
    /// The setting that is edited. It makes each stream connect anew, and shows in every row.
    enum_labels: bool,
}

impl Site {
    async fn start() -> Result<Self> {
        let database = start_database().await;
        let mut session = database.session().await;
        session.run("CREATE DATABASE d; CREATE TABLE d.probe (value ENUM('label'))").await;
        let mut site =
            Self { canal: Canal::new(), clients: Vec::new(), session, database, enum_labels: false };
        site.write_files();
        site.canal.start().await;
        crate::onlooker::watch(&site.canal);
        for index in 0..INSTANCES {
            site.clients.push(consumer::subscribe(&site.canal, &format!("edited{index}")).await?);
        }
        Ok(site)
    }

    fn write_files(&self) {
        let text =
            format!("values.enum_labels = {}\n{}", self.enum_labels, source_toml(self.database.port()));
        (0..INSTANCES).for_each(|index| self.canal.write(format!("edited{index}/instance.toml"), &text));
    }

    /// Edits all the files at once, again and again. Returns how long each edit took to apply everywhere.
    async fn reload(&mut self, count: usize) -> Result<Vec<Duration>> {
        let mut times = Vec::new();
        for _ in 0..count / INSTANCES {
            let edited = Instant::now();
            self.enum_labels = !self.enum_labels;
            self.write_files();
            while !self.is_applied().await? {
                ensure!(edited.elapsed() < PATIENCE, "an edit has had no effect for {PATIENCE:?}");
                tokio::time::sleep(Duration::from_millis(10)).await;
            }
            times.push(edited.elapsed());
        }
        Ok(times)
    }

    /// Writes a row, which every consumer must get exactly once.
    async fn is_applied(&mut self) -> Result<bool> {
        self.session.run("INSERT INTO d.probe VALUES ('label')").await;
        let mut is_applied = true;
        for client in &mut self.clients {
            let rows = consumer::decode(&consumer::next_batch(client).await?)?;
            ensure!(rows.len() == 1, "{} rows came in place of one", rows.len());
            is_applied &= (rows[0].after_columns[0].value == "label") == self.enum_labels;
        }
        Ok(is_applied)
    }

    /// The least of several looks, since a save or an HTTP request holds a task and a file for a moment.
    async fn holdings(&mut self) -> Result<Holdings> {
        let process = Process(self.canal.pid());
        let mut least = Holdings { tasks: f64::MAX, descriptors: f64::MAX, memory_mib: f64::MAX };
        // A reload closes the connection with which an instance measures its lag, and the next status opens it.
        tokio::time::sleep(LAG_IS_STALE).await;
        self.canal.api("instances").await;
        for _ in 0..10 {
            // A reloaded stream keeps a dump of its own until an event lets it join the others.
            ensure!(self.is_applied().await?, "the last edit has lost its effect");
            tokio::time::sleep(Duration::from_millis(200)).await;
            least.descriptors = least.descriptors.min(process.descriptors()? as f64);
            least.memory_mib = least.memory_mib.min(process.anonymous_mib()?);
            let tasks = self.canal.api("server").await["tasks"].as_f64();
            least.tasks = least.tasks.min(tasks.context("the API gives no count of tasks")?);
        }
        Ok(least)
    }
}
