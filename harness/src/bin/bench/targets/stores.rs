//! canal and its own requests, sent ready-made, take turns at filling a store.

use std::time::{Duration, Instant};

use anyhow::{Context, Result};

use super::destination::memory_figure;
use super::speed::print_rates;
use super::store::Store;
use crate::Options;
use crate::backlogs::Backlogs;
use crate::baseline::in_turns;
use crate::process::Cost;
use crate::report::{Figure, Quantity};
use crate::sink::{DISCARD, publish};
use crate::statistics::{median, median_ratio};
use crate::workload::{Backlog, Workload};

/// For about so long after a new kind of request, the JVM's compiler takes up to a core by itself.
const JVM_WARM_UP: Duration = Duration::from_secs(15);
/// In thousands. All are of one shop.
const SALES: u64 = 100;
const SALES_TABLES: &str = "SET sql_log_bin = 0; USE bench;
    CREATE TABLE shop (id INT PRIMARY KEY, stars INT) SELECT 1 id, 1 stars;
    CREATE TABLE buyer (id INT PRIMARY KEY, name VARCHAR(40)) SELECT n id, CONCAT('buyer-', n) name FROM seq;
    CREATE TABLE sale (id INT PRIMARY KEY, shop INT, buyer INT, total DECIMAL(12, 2), sold_at DATETIME, KEY (shop), KEY (buyer))
        SELECT a.n * 1000 + b.n id, 1 shop, b.n buyer, b.n * 1.25 total, '2025-01-01' + INTERVAL b.n HOUR sold_at
        FROM seq a, seq b WHERE a.n < #;
    CREATE TABLE line (sale INT, n INT, title VARCHAR(40), PRIMARY KEY (sale, n))
        SELECT id sale, n, MD5(id + n) title FROM sale, seq WHERE n < 2;
    ANALYZE TABLE sale, line; SET sql_log_bin = 1";
const DOCUMENTS: &str = "[[sinks.copy.documents]]\nindex = 'bench.sales'\nid = 'id'\ndatabase = 'bench'\n\
    sql = '''SELECT s.id, s.total, s.sold_at, p.stars, b.name, l.titles FROM sale s
    LEFT JOIN shop p ON p.id = s.shop LEFT JOIN buyer b ON b.id = s.buyer
    LEFT JOIN (SELECT sale, GROUP_CONCAT(title) AS titles FROM line GROUP BY sale) l ON l.sale = s.id'''";

/// What one sink is to write.
struct Task<'a> {
    name: String,
    store: &'a Store,
    backlog: &'a mut Backlog,
    /// More keys of the sink.
    settings: String,
    /// As for [`Store::expect`].
    expected: [&'a str; 3],
}

/// The times of one round.
struct Round {
    canal: Duration,
    ready_made: Duration,
    /// Zero unless the task is compared with that too.
    discarding: Duration,
}

pub(crate) async fn with_tables(
    options: &Options,
    backlogs: &mut Backlogs,
    store: Store,
) -> Result<Vec<Figure>> {
    let (mut table, mut figures) = (Vec::new(), Vec::new());
    for workload in [Workload::Bulk, Workload::Oltp] {
        let (column, commits) = match (workload, &store) {
            (Workload::Oltp, _) => ("version", workload.commits()),
            (_, Store::Search(_)) => ("k", 200),
            (_, Store::Redis(_)) => ("k", 500),
            _ => ("k", 1_000),
        };
        let backlog = backlogs.lend((workload, options.sized(commits))).await;
        let source = format!("bench.{}", workload.table());
        let mut task = Task {
            name: format!("{workload}: into {}", store.name()),
            store: &store,
            backlog,
            settings: "snapshot = 'never'".to_owned(),
            expected: [workload.table(), column, &source],
        };
        if options.baseline.is_some() {
            figures.extend(task.compare(options).await?);
            continue;
        }
        // These rounds take under a second, so one disturbance weighs more.
        let is_short = workload == Workload::Oltp || matches!(store, Store::Webhook(_));
        let count = if is_short { options.rounds() } else { options.slow_rounds() };
        let (rounds, peak) = task.race(count, true).await?;
        table.extend([
            task.line("canal, discarding", median(rounds.iter().map(|it| it.discarding))),
            task.line("ready-made", median(rounds.iter().map(|it| it.ready_made))),
            task.line("canal", median(rounds.iter().map(|it| it.canal))),
        ]);
        let share = share_of_the_slower(&rounds);
        let name = format!("{}, share of the slower of the two", task.name);
        figures.extend([Figure::new(name, share).at_least(0.7), peak]);
    }
    print_rates(table);
    Ok(figures)
}

pub(crate) async fn with_documents(options: &Options) -> Result<Vec<Figure>> {
    let (store, mut backlog) = tokio::join!(Store::search(), Backlog::new());
    backlog.rows = options.sized(SALES) * 1_000;
    backlog.session.run(&SALES_TABLES.replace('#', &options.sized(SALES).to_string())).await;
    let mut task = Task {
        name: "Joined documents".to_owned(),
        store: &store,
        backlog: &mut backlog,
        settings: DOCUMENTS.to_owned(),
        expected: ["sales", "stars", "bench.sale JOIN bench.shop"],
    };
    if options.baseline.is_some() {
        return task.compare(options).await;
    }
    let (rounds, peak) = task.race(options.slow_rounds(), false).await?;
    let share = share_of_the_slower(&rounds);
    let canal = median(rounds.iter().map(|it| it.canal));
    let ready_made = median(rounds.iter().map(|it| it.ready_made));

    let (cost, requests) = task.change_the_shop().await?;
    let times = [("ready-made", ready_made), ("canal", canal), ("canal, for one changed row", cost.time)];
    print_rates(times.map(|(it, time)| task.line(it, time)).into());
    let name = |figure| format!("One row that {} documents depend on: {figure}", task.backlog.rows);
    let batch = Quantity::count(task.backlog.rows as f64 / requests as f64);
    Ok(vec![
        Figure::new(format!("{}, share of ready-made", task.name), share).at_least(0.5),
        peak,
        Figure::new(name("documents in a request"), batch).at_least(100.0),
        memory_figure(name("peak memory"), cost.peak_mib),
    ])
}

fn share_of_the_slower(rounds: &[Round]) -> Quantity {
    Quantity::ratio(median_ratio(rounds.iter().map(|it| (it.ready_made.max(it.discarding), it.canal))))
}

impl Task<'_> {
    fn section(&self, port: u16) -> String {
        self.store.toml(port) + &self.settings
    }

    fn line(&self, writer: &str, time: Duration) -> [String; 4] {
        let (rows, rate) = (self.backlog.rows, self.backlog.rows as f64 / time.as_secs_f64());
        [self.name.clone(), writer.to_owned(), rows.to_string(), format!("{rate:.0}")]
    }

    async fn check_and_empty(&mut self) -> Result<()> {
        self.store.expect(self.backlog, self.expected).await?;
        self.store.empty().await;
        Ok(())
    }

    async fn write_with_canal(&mut self, port: u16) -> Result<Cost> {
        let section = self.section(port);
        let (cost, _) = publish(self.backlog, &section).await?;
        self.check_and_empty().await?;
        Ok(cost)
    }

    /// Also gives canal's peak memory.
    async fn race(&mut self, count: u32, also_discards: bool) -> Result<(Vec<Round>, Figure)> {
        let (store, mut rounds, mut peaks) = (self.store, Vec::new(), Vec::new());
        // This also warms the store up.
        let recording = store.record(async |port| self.write_with_canal(port).await.map(drop)).await?;
        let recorded = Instant::now();
        while matches!(store, Store::Search(_)) && recorded.elapsed() < JVM_WARM_UP {
            recording.replay(store.port()).await?;
            self.check_and_empty().await?;
        }
        for _ in 0..count {
            let ready_made = recording.replay(store.port()).await?;
            self.check_and_empty().await.context("after the ready-made requests")?;
            let cost = self.write_with_canal(store.port()).await?;
            let discarding =
                if also_discards { publish(self.backlog, DISCARD).await?.0.time } else { Duration::ZERO };
            rounds.push(Round { canal: cost.time, ready_made, discarding });
            peaks.push(cost.peak_mib);
        }
        Ok((rounds, memory_figure(format!("{}, peak memory", self.name), median(peaks))))
    }

    /// Only canal runs, since the baseline takes the place of the others.
    async fn compare(&mut self, options: &Options) -> Result<Vec<Figure>> {
        in_turns(options, async || {
            Ok(self.write_with_canal(self.store.port()).await?.figures(&self.name, self.backlog.rows))
        })
        .await
    }

    /// What one change of the row that all documents depend on costs a new canal, and the requests that it makes.
    async fn change_the_shop(&mut self) -> Result<(Cost, usize)> {
        let (store, mut cost) = (self.store, None);
        self.settings.insert_str(0, "snapshot = 'never'\n");
        self.backlog.session.run("UPDATE bench.shop SET stars = 5").await;
        let work = async |port| self.write_with_canal(port).await.map(|it| cost = Some(it));
        let requests = store.record(work).await?.requests();
        cost.zip(requests).context("nothing was recorded")
    }
}
