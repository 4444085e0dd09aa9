//! What a large catalog costs at a start and at each DDL.

use std::time::{Duration, Instant};

use anyhow::Result;
use canal_harness::{Canal, Database, Session, source_toml};

use crate::consumer::{self, CLIENT_ID};
use crate::process::Process;
use crate::report::{Figure, Quantity};
use crate::statistics::median;
use crate::workload::start_database;

const COLUMNS: &str = "id BIGINT AUTO_INCREMENT PRIMARY KEY, shop INT, status ENUM('new', 'paid'), \
    price DECIMAL(12,2), title VARCHAR(200), note TEXT, created_at DATETIME(3), name0 INT, KEY (shop)";
const ROUNDS: usize = 7;
const DDL_PER_ROUND: u32 = 500;

pub(crate) async fn run() -> Result<Vec<Figure>> {
    let (mut small, mut large) = (Site::with_tables(10).await, Site::with_tables(10_000).await);
    small.start().await?;
    let first_start = large.start().await?;
    let first_peak = Process(large.canal.pid()).peak_mib()?;
    large.canal.terminate().await;
    let restart = large.start().await?;

    let mut costs = Vec::new();
    for _ in 0..ROUNDS {
        costs.push((small.cpu_per_ddl().await?, large.cpu_per_ddl().await?));
    }
    let (few, many) = (median(costs.iter().map(|cost| cost.0)), median(costs.iter().map(|cost| cost.1)));
    Ok(vec![
        Figure::new("10,000 tables: first start", Quantity::seconds(first_start)).under(10.0),
        Figure::new("10,000 tables: restart", Quantity::seconds(restart)).under(10.0),
        Figure::new("10,000 tables: peak memory", Quantity::mebibytes(first_peak)),
        Figure::new("CPU for one DDL among 10 tables", Quantity::microseconds(few)),
        Figure::new("CPU for one DDL among 10,000 tables", Quantity::microseconds(many)),
        Figure::new("The second over the first", Quantity::ratio(many.div_duration_f64(few))).at_most(1.5),
    ])
}

/// A database and its canal. Between calls nobody is subscribed, so that the binlog piles up unread.
struct Site {
    canal: Canal,
    session: Session,
    _database: Database,
    renames: usize,
}

impl Site {
    async fn with_tables(count: usize) -> Self {
        let database = start_database().await;
        let mut session = database.session().await;
        session.run("CREATE DATABASE many").await;
        for index in 0..count {
            session.run(&format!("CREATE TABLE many.t{index} ({COLUMNS})")).await;
        }
        let canal = Canal::new();
        canal.write("example/instance.toml", source_toml(database.port()));
        Self { canal, session, _database: database, renames: 0 }
    }

    /// The time from running the program until a consumer has a row.
    async fn start(&mut self) -> Result<Duration> {
        let started = Instant::now();
        self.canal.start().await;
        crate::onlooker::watch(&self.canal);
        let mut client = consumer::subscribe(&self.canal, "example").await?;
        self.session.run("INSERT INTO many.t0 () VALUES ()").await;
        consumer::drain(&mut client, 1, consumer::decoded_rows).await?;
        let time = started.elapsed();
        client.unsubscribe().await?;
        Ok(time)
    }

    /// A row follows each DDL, so the new definition is put to use. Unsubscribing saves the history.
    async fn cpu_per_ddl(&mut self) -> Result<Duration> {
        for _ in 0..DDL_PER_ROUND {
            // Each of ten tables in turn.
            let (table, old) = (self.renames % 10, self.renames / 10);
            let rename = format!("ALTER TABLE many.t{table} CHANGE name{old} name{} INT", old + 1);
            self.session.run(&format!("{rename}; INSERT INTO many.t{table} () VALUES ()")).await;
            self.renames += 1;
        }
        let mut client = self.canal.connect("example", CLIENT_ID).await;
        let read = async {
            client.subscribe("").await?;
            consumer::drain(&mut client, DDL_PER_ROUND.into(), consumer::decoded_rows).await?;
            Ok(client.unsubscribe().await?)
        };
        Ok(Process(self.canal.pid()).during(read).await?.cpu / DDL_PER_ROUND)
    }
}
