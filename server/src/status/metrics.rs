//! Statuses as metrics: Canal's, which are for a whole destination, and ours for each subscription.

use std::fmt::Display;

use super::exposition::{Exposition, Family, Labels};
use super::requests::LATENCY_BOUNDS;
use super::snapshot::{SnapshotState, SnapshotStatus};
use super::{InstanceState, InstanceStatus, SourceStatus, SubscriptionState, SubscriptionStatus};
use crate::BatchMode;

const fn gauge(name: &'static str, help: &'static str) -> Family {
    Family(name, "gauge", help)
}

const fn counter(name: &'static str, help: &'static str) -> Family {
    Family(name, "counter", help)
}

type Reading = fn(&SubscriptionStatus) -> u64;

/// Summed over a destination's subscriptions.
const TOTALS: [(Family, Reading); 7] = [
    (counter("_transactions", "Transactions that were read."), |it| it.traffic.transactions),
    (counter("_put_rows", "Rows that were read."), |it| it.traffic.put.rows),
    (counter("_get_rows", "Rows that were sent."), |it| it.traffic.got.rows),
    (counter("_ack_rows", "Rows that were acknowledged."), |it| it.traffic.acked.rows),
    (counter("_store_produce_mem", "Bytes that entered the window."), |it| it.traffic.put.bytes),
    (counter("_store_consume_mem", "Bytes that left the window."), |it| {
        it.traffic.put.bytes - it.unacknowledged_bytes
    }),
    (counter("_sink_blocking_time", "Milliseconds of waiting for room in the window."), |it| {
        it.traffic.blocked.total().as_millis() as u64
    }),
];

/// In seconds, of which the greatest among a destination's subscriptions is shown in milliseconds.
const DELAYS: [(Family, Reading); 4] = [
    (gauge("_traffic_delay", "The age of the oldest unread change, in milliseconds."), unread_seconds),
    (gauge("_put_delay", "The same as the traffic delay."), unread_seconds),
    (gauge("_get_delay", "The age of the oldest unsent change, in milliseconds."), |it| {
        it.unsent_seconds.max(unread_seconds(it))
    }),
    (gauge("_ack_delay", "The age of the oldest unacknowledged change, in milliseconds."), |it| {
        it.lag_seconds.unwrap_or(0)
    }),
];

fn unread_seconds(subscription: &SubscriptionStatus) -> u64 {
    subscription.sources.iter().filter_map(|source| source.lag.unread_seconds).max().unwrap_or(0)
}

pub(crate) fn metrics(instances: &[InstanceStatus]) -> String {
    let mut out = Exposition::default();
    for instance in instances {
        let mut samples = Samples { out: &mut out, labels: vec![("destination", &instance.name)] };
        samples.instance(instance);
        samples.store(instance);
        samples.requests(instance);
        for subscription in &instance.subscriptions {
            samples.under("client", &subscription.client_id).subscription(subscription);
        }
        for report in &instance.snapshots {
            let mut of_client = samples.under("client", &report.client_id);
            of_client.under("source", &report.source).snapshot(report);
        }
    }
    out.finish()
}

/// Writes samples that share some labels.
struct Samples<'a> {
    out: &'a mut Exposition,
    labels: Vec<(&'a str, &'a dyn Display)>,
}

impl Samples<'_> {
    fn under<'b>(&'b mut self, key: &'b str, value: &'b dyn Display) -> Samples<'b> {
        Samples { labels: [&self.labels[..], &[(key, value)]].concat(), out: self.out }
    }

    fn add(&mut self, family: Family, more: &Labels<'_>, value: impl Display) {
        self.out.add(family, "", &[&self.labels[..], more].concat(), value);
    }

    /// What is not known is left out, so that it cannot be taken for zero.
    fn add_known(&mut self, family: Family, value: Option<u64>) {
        value.into_iter().for_each(|value| self.add(family, &[], value));
    }

    /// One sample for each state, so that a change of state ends no series.
    fn add_state<S: serde::Serialize + PartialEq>(&mut self, family: Family, all: &[S], present: &S) {
        for state in all {
            let name = serde_json::to_value(state).unwrap_or_default();
            self.add(family, &[("state", &name.as_str().unwrap_or_default())], u8::from(state == present));
        }
    }

    fn instance(&mut self, it: &InstanceStatus) {
        use InstanceState::*;
        self.add(gauge("", "1 for each destination."), &[("mode", &"spring")], 1);
        self.add_state(
            gauge("_state", "1 for the present state."),
            &[Lazy, Running, Standby, Stopped],
            &it.state,
        );
        self.add(gauge("_ready", "0 if the destination needs attention."), &[], u8::from(it.ready));
        self.add(gauge("_errors", "Errors of configuration, storage or start."), &[], it.errors.len());
        self.add(gauge("_subscriptions", "Subscribed clients and sinks."), &[], it.subscriptions.len());
        let is_parallel = *crate::resources::ENCODERS > 1;
        self.add(gauge("_parser_mode", "Whether several cores encode."), &[("parallel", &is_parallel)], 1);
        for index in 0..it.sources.len() {
            let parser = index + usize::from(it.sources.len() > 1);
            let sources = || it.subscriptions.iter().filter_map(|it| it.sources.get(index));
            let sum = |reading: fn(&SourceStatus) -> u64| sources().map(reading).sum::<u64>();
            let mut samples = self.under("parser", &parser);
            let received = counter("_received_binlog_bytes", "Bytes of events that were read.");
            samples.add(received, &[], sum(|it| it.received));
            let paused = counter("_publish_blocking_time", "Milliseconds for which reading was held up.");
            samples.add(paused, &[], sum(|it| it.paused.as_millis() as u64));
        }
        let sources = it.subscriptions.iter().flat_map(|it| &it.sources).chain(&it.start);
        self.add_known(
            gauge("_binlog_expiry_seconds", "The least time until a change that is owed may be purged."),
            sources.clone().filter_map(|it| it.lag.expires_in).min(),
        );
        let at_risk =
            gauge("_binlog_at_risk", "1 if a change that is owed has used up half of its retention.");
        self.add_known(at_risk, sources.filter_map(|it| it.lag.is_at_risk).max().map(u64::from));
    }

    fn store(&mut self, it: &InstanceStatus) {
        let readings = |reading: Reading| it.subscriptions.iter().map(reading);
        for (family, reading) in TOTALS {
            self.add(family, &[], readings(reading).sum::<u64>());
        }
        for (family, reading) in DELAYS {
            self.add(family, &[], readings(reading).max().unwrap_or(0) * 1000);
        }
        let last = readings(|it| it.traffic.put.messages).sum::<u64>().cast_signed() - 1;
        let held = readings(|it| it.unacknowledged).sum::<u64>().cast_signed();
        self.add(counter("_store_produce_seq", "The last entry that entered the window."), &[], last);
        self.add(counter("_store_consume_seq", "The last entry that left the window."), &[], last - held);
        if let Some(delivery) = &it.delivery {
            let (mode, unit) = match delivery.batch_mode {
                BatchMode::Bytes(unit) => ("MEMSIZE", unit.max(1)),
                BatchMode::Entries => ("ITEMSIZE", 1024),
            };
            let size = delivery.window_bytes / unit;
            self.add(gauge("_store", "The window's settings."), &[("batchMode", &mode), ("size", &size)], 1);
        }
    }

    fn requests(&mut self, InstanceStatus { requests: it, .. }: &InstanceStatus) {
        for (name, count) in &it.by_type {
            self.add(
                counter("_client_packets", "Requests, but for empty gets."),
                &[("packetType", name)],
                count,
            );
        }
        self.add(counter("_client_empty_batches", "Gets that found nothing."), &[], it.empty_gets);
        self.add(counter("_client_bytes", "Bytes of replies."), &[], it.reply_bytes);
        for (code, count) in &it.errors_by_code {
            self.add(counter("_client_request_error", "Refused requests."), &[("errorCode", code)], count);
        }
        let latency = Family("_client_request_latency", "histogram", "Milliseconds from request to reply.");
        let bounds = LATENCY_BOUNDS.map(|bound| format!("{bound:?}")).into_iter().chain(["+Inf".to_owned()]);
        for (bound, count) in bounds.zip(it.within.into_iter().chain([it.count])) {
            self.out.add(latency, "_bucket", &[&self.labels[..], &[("le", &bound)]].concat(), count);
        }
        self.out.add(latency, "_count", &self.labels, it.count);
        self.out.add(latency, "_sum", &self.labels, it.millis);
    }

    fn subscription(&mut self, it: &SubscriptionStatus) {
        use SubscriptionState::*;
        let states = [Stopped, Starting, Snapshotting, Streaming, WaitingForConsumer, Reconnecting, Failed];
        self.add_state(gauge("_subscription_state", "1 for the present state."), &states, &it.state);
        self.add_known(gauge("_lag_seconds", "The age of the oldest unacknowledged change."), it.lag_seconds);
        self.add_known(gauge("_lag_bytes", "The binlog past the cursor."), it.lag_bytes);
        self.add(counter("_delivered_rows_total", "Rows that were acknowledged."), &[], it.rows);
        self.add(counter("_errors_total", "Errors, whether retried or not."), &[], it.error_count);
        let reader = counter("_reader_cpu_seconds_total", "CPU time of the one task that reads the binlog.");
        self.add(reader, &[], it.reader_cpu.as_secs_f64());
        if let Some(sink) = &it.sink {
            let labels: &Labels<'_> = &[("sink", &sink.name), ("broker", &sink.broker)];
            self.add(
                counter("_published_total", "Messages that the broker confirmed."),
                labels,
                sink.published,
            );
            self.add(counter("_dead_letters_total", "Rows too large to send."), labels, sink.dead_letters);
            self.add(gauge("_unconfirmed", "Messages that await the broker."), labels, it.unacknowledged);
        }
    }

    fn snapshot(&mut self, it: &SnapshotStatus) {
        use SnapshotState::*;
        let states = [Copying, Paused, Failed, Done];
        self.add_state(gauge("_snapshot_state", "1 for the present state."), &states, &it.state);
        for (family, value) in [
            (gauge("_snapshot_rows", "Rows that the snapshot has copied."), Some(it.rows)),
            (gauge("_snapshot_tables_done", "Tables that it has copied."), Some(it.tables_done)),
            (gauge("_snapshot_tables_left", "Tables that it has yet to finish."), it.tables_left),
            (gauge("_snapshot_table_rows", "Copied rows of the present table."), Some(it.table_rows)),
            (gauge("_snapshot_table_estimated_rows", "The size of the present table."), it.estimated_rows),
            (gauge("_snapshot_table_seconds_left", "An estimate for the present table."), it.seconds_left),
        ] {
            self.add_known(family, value);
        }
    }
}
