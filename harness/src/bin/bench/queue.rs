//! Flat JSON to a sink that discards it, beside the limit, and to Kafka's mock cluster, beside a bare producer.

use std::time::Duration;

use anyhow::{Result, bail};
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::mocking::MockCluster;
use rdkafka::producer::{BaseRecord, DefaultProducerContext, Producer, ThreadedProducer};
use rdkafka::{ClientConfig, Message, Offset, TopicPartitionList};

use crate::Options;
use crate::backlogs::Backlogs;
use crate::baseline::in_turns;
use crate::process::{Cost, Process};
use crate::report::{Figure, Quantity, print_table, thousands};
use crate::sink::{DISCARD, publish};
use crate::statistics::median_ratio;
use crate::throughput::{read_and_discard, target_share};

const TOPIC: &str = "example";
/// The most CPU that canal may take for Kafka, over that of the discarding sink and the bare producer together.
const CPU_OVER_PARTS: f64 = 1.1;
/// The mock cluster runs in this process, on the thread of this name.
const BROKER_THREAD: &str = "rdk:mock";
const PEAK_TARGET_MIB: f64 = 128.0;

pub(crate) async fn run(options: &Options, backlogs: &mut Backlogs) -> Result<Vec<Figure>> {
    let (mut table, mut figures) = (Vec::new(), Vec::new());
    for (workload, backlog) in backlogs.streamed(options).await {
        let (cluster, to_kafka) = mock_kafka()?;
        let address = cluster.bootstrap_servers();
        // Not timed: it warms the caches, and leaves the messages for the bare producer.
        let (_, count) = publish(backlog, &to_kafka).await?;
        let messages = last_messages(&address, count)?;

        let [mut limit, mut discard, mut bare, mut kafka]: [Vec<Cost>; 4] = Default::default();
        for _ in 0..options.rounds() {
            limit.push(read_and_discard(backlog).await?);
            discard.push(publish(backlog, DISCARD).await?.0);
            bare.push(produce(&address, &messages, count).await?);
            kafka.push(publish(backlog, &to_kafka).await?.0);
        }

        let peak =
            Quantity::mebibytes(discard.iter().chain(&kafka).map(|run| run.peak_mib).fold(0.0, f64::max));
        let share = Quantity::share(median_ratio(limit.iter().zip(&discard).map(|(a, b)| (a.time, b.time))));
        let parts = discard.iter().zip(&bare).map(|(discard, bare)| discard.cpu + bare.cpu);
        let cpu = Quantity::ratio(median_ratio(kafka.iter().map(|it| it.cpu).zip(parts)));
        let [limit, discard, bare, kafka] = [limit, discard, bare, kafka].map(|runs| Cost::median(&runs));
        for (name, cost) in [
            ("the limit", limit),
            ("canal, discarding", discard),
            ("bare rdkafka", bare),
            ("canal to Kafka", kafka),
        ] {
            let [rate, by_cpu] = [cost.rate(backlog.rows), cost.rate_by_cpu(backlog.rows)].map(thousands);
            table.push([workload.to_string(), name.to_owned(), rate, by_cpu]);
        }
        figures.extend([
            Figure::new(format!("{workload}: discarding, share of the limit"), share)
                .at_least(target_share(workload)),
            Figure::new(format!("{workload}: to Kafka, CPU over that of discarding and bare rdkafka"), cpu)
                .at_most(CPU_OVER_PARTS),
            Figure::new(format!("{workload}: peak memory of a sink"), peak).under(PEAK_TARGET_MIB),
        ]);
    }
    print_table(["Workload", "Writer", "Rows/s", "Rows per CPU second"], table);
    Ok(figures)
}

/// Only canal runs, since the baseline takes the place of the limit and of the bare producer.
pub(crate) async fn compare(options: &Options, backlogs: &mut Backlogs) -> Result<Vec<Figure>> {
    let mut figures = Vec::new();
    for (workload, backlog) in backlogs.streamed(options).await {
        let (_cluster, to_kafka) = mock_kafka()?;
        // Not timed: it warms the caches.
        publish(backlog, DISCARD).await?;
        for (name, sink) in [("discarding", DISCARD), ("to Kafka", &to_kafka)] {
            let measure = async || {
                let (cost, _) = publish(backlog, sink).await?;
                Ok(cost.figures(&format!("{workload}, {name}"), backlog.rows))
            };
            figures.extend(in_turns(options, measure).await?);
        }
    }
    Ok(figures)
}

/// A cluster, and the `[sink]` that publishes to it.
pub(crate) fn mock_kafka() -> Result<(MockCluster<'static, DefaultProducerContext>, String)> {
    let cluster = canal_harness::mock_kafka();
    cluster.create_topic(TOPIC, 1, 1)?;
    let sink = format!("[sink]\ntype = 'kafka'\nkafka.servers = ['{}']", cluster.bootstrap_servers());
    Ok((cluster, sink))
}

/// The mock cluster keeps only the last 5 MB of the `count` that it was sent. A workload's messages are alike.
fn last_messages(address: &str, count: u64) -> Result<Vec<Vec<u8>>> {
    let consumer: BaseConsumer =
        ClientConfig::new().set("bootstrap.servers", address).set("group.id", "bench").create()?;
    let mut partitions = TopicPartitionList::new();
    partitions.add_partition_offset(TOPIC, 0, Offset::Beginning)?;
    consumer.assign(&partitions)?;
    let mut messages = Vec::new();
    while let Some(message) = consumer.poll(Duration::from_secs(10)).transpose()? {
        messages.push(message.payload().unwrap_or_default().to_vec());
        if message.offset().cast_unsigned() + 1 == count {
            return Ok(messages);
        }
    }
    bail!("the topic does not end at message {count}")
}

/// Sends `count` of `messages`, in turn, as safely as canal does. As with canal, the broker's CPU does not count.
async fn produce(address: &str, messages: &[Vec<u8>], count: u64) -> Result<Cost> {
    let producer: ThreadedProducer<DefaultProducerContext> = ClientConfig::new()
        .set("bootstrap.servers", address)
        .set("enable.idempotence", "true")
        .set("linger.ms", "1")
        .set("queue.buffering.max.kbytes", "65536")
        .create()?;
    let send = |message: &Vec<u8>| loop {
        match producer.send(BaseRecord::<(), _>::to(TOPIC).partition(0).payload(message)) {
            Err((KafkaError::MessageProduction(RDKafkaErrorCode::QueueFull), _)) => {
                std::thread::sleep(Duration::from_millis(1))
            }
            sent => return sent.map_err(|(error, _)| error),
        }
    };
    let drain = || {
        while producer.in_flight_count() > 0 {
            std::thread::sleep(Duration::from_millis(1));
        }
    };
    // Connecting is not timed.
    send(&messages[0])?;
    drain();
    let sending = async {
        messages.iter().cycle().take(count as usize).try_for_each(send)?;
        drain();
        Ok(())
    };
    let process = Process(std::process::id());
    let broker_before = process.cpu_of_thread(BROKER_THREAD)?;
    let cost = process.during(sending).await?;
    let broker = process.cpu_of_thread(BROKER_THREAD)? - broker_before;
    Ok(Cost { cpu: cost.cpu.saturating_sub(broker), ..cost })
}
