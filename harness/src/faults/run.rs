//! Causing each fault, and judging what the consumer holds after it.

use std::time::{Duration, Instant};

use fastrand::Rng;
use futures::future::OptionFuture;
use serde_json::Value;
use tokio::sync::{Mutex, MutexGuard};
use tokio::time::sleep;

use super::cluster::Cluster;
use super::consumer::{Consumer, Rows};
use super::plan::{Fault, Plan};
use super::servers::Servers;
use super::workload::{TABLES, Workload};
use crate::wait::PATIENCE;
use crate::{Canal, eventually};

/// The pause between two statements, which keeps a long run light.
const PACE: Duration = Duration::from_millis(5);
const POLL: Duration = Duration::from_millis(50);
/// Words of the errors which say that the source has lost what was delivered.
const STOPS_AFTER_A_RESTORE: [&str; 4] =
    ["another history", "which consumers have been given", "has no binlog file", "cannot send its binlog"];

/// Panics unless the consumer comes to hold the database's rows after every fault of the plan.
pub async fn run(plan: Plan, consumer: impl Consumer) {
    eprintln!("{plan:?}");
    let mut random = Rng::with_seed(plan.seed);
    let servers = Servers::start(&plan).await;
    let mut workload = Workload::create(servers.primary(), &plan, random.fork()).await;
    servers.replicate(workload.mark().await).await;
    let (workload, consumer, canal) = (Mutex::new(workload), Mutex::new(consumer), Canal::new());
    let client_port = canal.client_port;
    let cluster = OptionFuture::from(plan.has_cluster().then(|| Cluster::start(&canal, plan.flavor))).await;
    let mut run = Run {
        plan: &plan,
        random,
        began: Instant::now(),
        servers,
        canal,
        cluster,
        workload: &workload,
        consumer: &consumer,
        allowed_stops: Vec::new(),
    };
    run.configure().await;
    run.canal.start().await;
    if let Some(cluster) = &mut run.cluster {
        cluster.peer.start().await;
    }
    let write = async {
        loop {
            workload.lock().await.step().await;
            sleep(PACE).await;
        }
    };
    let consume = async {
        loop {
            consumer.lock().await.consume(client_port).await;
            sleep(POLL).await;
        }
    };
    tokio::select! {
        () = Box::pin(run.cause_all()) => {}
        () = Box::pin(write) => {}
        () = Box::pin(consume) => {}
    }
}

struct Run<'r, C> {
    plan: &'r Plan,
    random: Rng,
    began: Instant,
    servers: Servers,
    /// The consumer connects to this one, whichever is the owner.
    canal: Canal,
    cluster: Option<Cluster>,
    /// Holding it pauses the writers.
    workload: &'r Mutex<Workload>,
    consumer: &'r Mutex<C>,
    /// Words of the errors at which the faults since the last comparison may rightly stop the stream.
    allowed_stops: Vec<&'static str>,
}

impl<'r, C: Consumer> Run<'r, C> {
    async fn cause_all(&mut self) {
        eventually("the subscription", async || self.status().await["subscriptions"].get(0).map(drop)).await;
        for &fault in &self.plan.faults {
            self.let_time_pass().await;
            if self.random.u8(..4) == 0 {
                self.workload.lock().await.commit_a_large_transaction().await;
            }
            self.note(format_args!("{fault:?}"));
            self.cause(fault).await;
            // Otherwise the next fault meets the recovery from this one.
            if self.random.u8(..3) == 0 {
                self.let_time_pass().await;
                drop(self.compare().await);
            }
        }
        self.let_time_pass().await;
        drop(self.compare().await);
    }

    async fn cause(&mut self, fault: Fault) {
        match fault {
            Fault::KillCanal => {
                self.canal.kill().await;
                self.let_time_pass().await;
                self.canal.start().await;
            }
            Fault::RestartCanal => {
                self.stop_canal().await;
                self.let_time_pass().await;
                self.canal.start().await;
            }
            Fault::Reload => self.configure().await,
            Fault::KillDatabase => {
                let mut workload = self.workload.lock().await;
                self.servers.crash_primary().await;
                workload.connect(self.servers.primary()).await;
            }
            Fault::RestartDatabase => {
                let mut workload = self.workload.lock().await;
                self.servers.replicate(workload.mark().await).await;
                self.servers.restart_followed().await;
                if self.servers.follows_primary() {
                    workload.connect(self.servers.primary()).await;
                }
            }
            Fault::CutSource => {
                self.servers.link().cut_after(self.random.usize(1..2_000_000));
                self.workload.lock().await.commit_a_large_transaction().await;
            }
            Fault::HalfOpenSource => self.servers.link().abandon(),
            Fault::Failover => self.fail_over().await,
            Fault::Restore => self.restore().await,
            Fault::KillConsumer => self.consumer.lock().await.crash().await,
            Fault::CutConsumer => self.consumer.lock().await.link().cut_after(self.random.usize(1..2000)),
            Fault::HalfOpenConsumer => self.consumer.lock().await.link().abandon(),
            Fault::Snapshot => {
                let _paused = self.compare().await;
                self.copy_anew().await;
            }
            Fault::OfCluster(fault) => {
                self.cluster.as_mut().expect("the plan has a cluster").cause(fault, &mut self.canal).await;
            }
        }
    }

    async fn fail_over(&mut self) {
        self.servers.shut_link();
        if self.random.bool() {
            self.servers.link().cut()
        } else {
            self.servers.link().abandon()
        }
        self.let_time_pass().await;
        if self.random.bool() && self.servers.follows_primary() {
            let mut workload = self.workload.lock().await;
            self.servers.replicate(workload.mark().await).await;
            self.servers.promote_replica().await;
            workload.connect(self.servers.primary()).await;
        }
        self.servers.follow_the_other();
        if !self.plan.gtid && !self.plan.full_metadata {
            // The clock cannot always tell whether some DDL was read already.
            self.allowed_stops.push("canal schema reset");
        }
    }

    /// The source loses transactions that were delivered, and logs others before canal is back.
    async fn restore(&mut self) {
        let backup = {
            let mut workload = self.workload.lock().await;
            workload.finish_all().await;
            self.servers.replicate(workload.mark().await).await;
            self.servers.back_up().await
        };
        self.let_time_pass().await;
        let mut workload = self.compare().await;
        let stops_canal = self.random.bool();
        if stops_canal {
            self.stop_canal().await;
        }
        self.servers.shut_link();
        self.servers.restore(&backup).await;
        workload.connect(self.servers.primary()).await;
        for _ in 0..self.random.u16(..300) {
            workload.step().await;
        }
        self.servers.replicate(workload.mark().await).await;
        drop(workload);
        self.servers.open_link();
        if stops_canal {
            self.canal.start().await;
        }
        self.allowed_stops.extend(STOPS_AFTER_A_RESTORE);
        // This cannot wait for the next fault: a failover without GTIDs would hide what has happened.
        drop(self.compare().await);
    }

    /// Pauses the writers until the consumer has the database's rows, and for as long as the result is kept.
    async fn compare(&mut self) -> MutexGuard<'r, Workload> {
        let mut workload = self.workload.lock().await;
        self.servers.replicate(workload.mark().await).await;
        let wanted = workload.rows().await;
        let mut deadline = Instant::now() + PATIENCE;
        loop {
            let status = self.status().await;
            let (subscription, held) = (&status["subscriptions"][0], self.consumer.lock().await.rows().await);
            let is_copying = status["snapshots"].get(0).is_some_and(|it| it["state"] != "done");
            if !is_copying && subscription["unacknowledged"] == 0 && held == wanted {
                self.note(format_args!("all {} rows are right", wanted.len()));
                self.allowed_stops.clear();
                return workload;
            }
            let error = subscription["error"].as_str().unwrap_or_default();
            if self.allowed_stops.iter().any(|words| error.contains(words)) {
                self.note(format_args!("an operator begins anew after: {error}"));
                self.command(&["position", "set", "example", "--end"]).await;
                self.copy_anew().await;
                self.allowed_stops.clear();
                deadline = Instant::now() + PATIENCE;
            } else if subscription["state"] == "failed" || Instant::now() > deadline {
                panic!("seed {}: {}\nThe status is {status:#}", self.plan.seed, differences(&held, &wanted));
            }
            sleep(2 * POLL).await;
        }
    }

    async fn stop_canal(&mut self) {
        let status = self.canal.terminate().await;
        assert!(status.success(), "canal has stopped with {status}");
    }

    /// Writes `instance.toml`, with other settings each time.
    async fn configure(&mut self) {
        let (source, gtid, consumer) =
            (self.servers.toml(), self.plan.gtid, self.consumer.lock().await.toml());
        let (tables, unused) = (TABLES.join("|"), self.random.u32(..));
        let mask = if self.random.bool() { r"'d\.items:pad'" } else { "" };
        let window = ["64KiB", "1MiB", "16MiB"][self.random.usize(..3)];
        let readers = self.random.u8(1..3);
        let toml = format!(
            "{source}gtid = {gtid}\ntimeout = '3s'\nfallback_interval = '3s'\n\
             checks = {{ interval = '500ms', tolerated_failures = 1, recovery_interval = '500ms' }}\n\
             [filter]\ntables = ['d\\.({tables}|unused{unused})']\nmask = [{mask}]\n\
             [delivery]\nwindow = '{window}'\n\
             [snapshot]\nmode = 'initial'\nchunk_size = '4KiB'\nrows_per_second = 400\nreaders = {readers}\n\
             {consumer}"
        );
        self.cluster.iter().for_each(|cluster| cluster.peer.write("example/instance.toml", &toml));
        self.canal.write("example/instance.toml", toml);
    }

    async fn copy_anew(&self) {
        self.consumer.lock().await.empty().await;
        self.command(&["snapshot", "example", r"d\..*"]).await;
    }

    /// The database may be on its way back, so this tries again as an operator would.
    async fn command(&self, arguments: &[&str]) {
        eventually(&arguments.join(" "), async || {
            self.owner()
                .await
                .cli(arguments)
                .await
                .inspect_err(|error| self.note(format_args!("{error}")))
                .ok()
        })
        .await;
    }

    async fn status(&self) -> Value {
        self.owner().await.api("instances/example").await
    }

    async fn owner(&self) -> &Canal {
        match &self.cluster {
            Some(cluster) => cluster.owner(&self.canal).await,
            None => &self.canal,
        }
    }

    async fn let_time_pass(&mut self) {
        sleep(Duration::from_millis(self.random.u64(..1000))).await;
    }

    fn note(&self, what: std::fmt::Arguments<'_>) {
        eprintln!("{:6.1} s: {what}", self.began.elapsed().as_secs_f32());
    }
}

fn differences(held: &Rows, wanted: &Rows) -> String {
    let keys = wanted.keys().chain(held.keys().filter(|key| !wanted.contains_key(key)));
    let lines: Vec<_> = keys
        .filter(|key| held.get(key) != wanted.get(key))
        .map(|key| {
            format!("{key:?}: the database has {:?}, the consumer {:?}", wanted.get(key), held.get(key))
        })
        .collect();
    format!("{} of {} rows differ\n{}", lines.len(), wanted.len(), lines[..lines.len().min(20)].join("\n"))
}
