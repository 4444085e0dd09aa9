//! Assembles an instance's sinks: the one of `[sink]` or `canal.serverMode`, and those that have names.

mod brokers;
pub(super) mod convert;
pub(super) mod kafka;
mod stores;
mod target;
mod webhook;

use std::collections::BTreeSet;

use canal_connector::routing::Router;
use canal_server::{Broker, PayloadFormat, RedisMode, Routing, SinkSettings, TableFilter, TargetKind};

use super::Result;
use super::keys::Key;
use super::table;
use super::view::View;

/// Canal's publisher and its adapter subscribe under this id, so their cursor carries over.
pub(super) const CANALS_CLIENT_ID: i16 = 1001;
const UNNAMED: &str = "default";
/// Each reads the binlog for itself.
const MAX_SINKS: usize = 64;

pub(super) fn assemble(view: &View) -> Result<Vec<SinkSettings>> {
    let names = names(view);
    if names.len() > MAX_SINKS {
        return Err(view
            .home
            .place
            .error(format!("an instance may have {MAX_SINKS} sinks at most; remove some")));
    }
    let mut sinks = Vec::<SinkSettings>::new();
    for sink in [None].into_iter().chain(names.into_iter().map(Some)) {
        let view = view.of_sink(sink);
        let Some(sink) = settings(&view)? else { continue };
        if let Some(other) = sinks.iter().find(|other| other.client_id == sink.client_id) {
            let message =
                format!("the sink {} has client id {} too; set another", other.name, sink.client_id);
            return Err(view.value(table::SINK_ID)?.place.error(message));
        }
        sinks.push(sink);
    }
    Ok(sinks)
}

pub(super) fn names<'a>(view: &View<'a>) -> BTreeSet<&'a str> {
    let keys = view.layers.iter().flat_map(|(layer, _)| layer.entries.keys());
    keys.filter_map(|key| if let Key::OfSink(name) = Key::of(key) { Some(name) } else { None }).collect()
}

/// The settings of the sink that was assembled under `name`.
pub(super) fn view_of<'a>(view: &View<'a>, name: &'a str) -> View<'a> {
    view.of_sink(Some(name).filter(|name| names(view).contains(name)))
}

/// Whether `view` has any sink, and so any use for their settings.
fn exist(view: &View) -> Result<bool> {
    let kind = view.value(table::SINK_TYPE)?;
    Ok(!names(view).is_empty() || kind.read::<String>().ok().is_none_or(|kind| kind != "none"))
}

fn settings(view: &View) -> Result<Option<SinkSettings>> {
    let kind = view.value(table::SINK_TYPE)?;
    if view.sink.is_some() && !kind.is_set() {
        return Err(kind.place.error(
            "this is not set; set it to kafka, rabbitmq, rocketmq, pulsar, mysql, postgres, elasticsearch, \
             clickhouse, redis or http",
        ));
    }
    let target = |kind| target::settings(view, kind).map(Broker::of_target);
    let broker = match &*kind.read::<String>()? {
        "none" => return Ok(None),
        "kafka" => Broker::Kafka(kafka::settings(view)?),
        "rabbitmq" => Broker::RabbitMq(brokers::rabbitmq(view)?),
        "rocketmq" => Broker::RocketMq(brokers::rocketmq(view)?),
        "pulsar" => Broker::Pulsar(brokers::pulsar(view)?),
        "mysql" => target(TargetKind::MySql)?,
        "postgres" => target(TargetKind::Postgres)?,
        "elasticsearch" | "opensearch" => target(TargetKind::Elasticsearch)?,
        "clickhouse" => target(TargetKind::ClickHouse)?,
        "redis" => target(TargetKind::Redis)?,
        "http" => Broker::Http(webhook::settings(view)?),
        _ => Broker::Discard,
    };
    let mut sink = SinkSettings::new(view.sink.unwrap_or(UNNAMED), broker, "");
    let usual_id = if view.sink.is_some() { sink.client_id } else { CANALS_CLIENT_ID };
    sink.client_id = view.get::<Option<u16>>(table::SINK_ID)?.map_or(usual_id, u16::cast_signed);
    sink.start_at_client = view.get::<Option<u16>>(table::SINK_START)?.map(u16::cast_signed);
    sink.tables = view.filter(table::SINK_TABLES, TableFilter::warnings)?;
    sink.rows = super::row_rules::of_sink(view)?;
    let snapshot = view.get::<Option<String>>(table::SINK_SNAPSHOT)?;
    sink.initial_snapshot = snapshot.map(|mode| mode == "initial").or(usual_snapshot(&sink.broker));
    sink.timeout = view.get(table::SINK_TIMEOUT)?;
    if sink.broker.target().is_none() {
        shape_messages(view, &mut sink)?;
    }
    Ok(Some(sink))
}

/// `None` follows the instance's setting.
fn usual_snapshot(broker: &Broker) -> Option<bool> {
    match broker {
        Broker::Target(target) | Broker::RedisStream(target) => Some(target.redis.mode != RedisMode::Delete),
        Broker::Http(_) => Some(false),
        _ => None,
    }
}

fn shape_messages(view: &View, sink: &mut SinkSettings) -> Result<()> {
    sink.routing = match sink.broker {
        Broker::Http(_) | Broker::RedisStream(_) => Routing::new(view.destination.unwrap_or_default()),
        _ => routing(view)?,
    };
    sink.routing.partitions_from_broker =
        matches!(sink.broker, Broker::RocketMq(_)) && view.get(table::ROCKET_QUEUE_COUNT)?;
    sink.format = view.get(table::SINK_FORMAT)?;
    let is_http = matches!(sink.broker, Broker::Http(_));
    if is_http && sink.format == PayloadFormat::Protobuf {
        return Err(view
            .value(table::SINK_FORMAT)?
            .place
            .error("a webhook gets JSON; write flat or debezium"));
    }
    sink.decimals = view.get(table::DECIMALS)?;
    sink.tombstones = view.get(table::TOMBSTONES)?;
    sink.raw_entries = view.get(table::RAW_ENTRIES)?;
    sink.transaction_entries = view.get(table::SINK_TRANSACTIONS)?;
    sink.message_keys = view.get(table::MESSAGE_KEYS)?;
    sink.event_ids = view.get(table::EVENT_IDS)? || is_http;
    sink.max_message_bytes = view.get(table::MAX_MESSAGE)?;
    sink.dead_letter_topic = view.get(table::DEAD_LETTER_TOPIC)?;
    Ok(())
}

fn routing(view: &View) -> Result<Routing> {
    let topic: Option<String> = view.get(table::TOPIC)?;
    let mut routing = Routing::new(topic.as_deref().or(view.destination).unwrap_or_default());
    routing.partition = view.get(table::PARTITION)?;
    routing.partitions = view.get(table::PARTITIONS)?;
    routing.hash_database = view.get(table::HASH_DATABASE)?;
    routing.hash_delivered_text = view.get::<String>(table::HASH_TEXT)? == "delivered";
    routing.hash_charset = view.get(table::HASH_CHARSET)?;
    // Java knows more charsets than we do.
    if let Err(error) = Router::new(routing.clone()) {
        view.warn(&view.value(table::HASH_CHARSET)?.place, format!("{error}. Each column's own is used"));
        routing.hash_charset = None;
    }
    type Field = fn(&mut Routing) -> &mut String;
    let fields: [(_, Field); 3] = [
        (table::TOPIC_RULES, |it| &mut it.topic_rules),
        (table::HASH_RULES, |it| &mut it.hash_rules),
        (table::PARTITION_RULES, |it| &mut it.partition_rules),
    ];
    for (setting, field) in fields {
        let value = view.value(setting)?;
        field(&mut routing).clone_from(&value.text);
        Router::new(routing.clone()).map_err(|error| value.place.error(error))?;
        // Only `topic:pattern` is trimmed, as in Canal. To mend the others would move a consumer's data.
        let is_trimmed = |rule: &str| setting == table::TOPIC_RULES && rule.contains(':');
        if value.text.split([',', ';']).any(|rule| rule.trim() != rule && !is_trimmed(rule)) {
            view.warn(
                &value.place,
                "a space beside `,` or `;` is part of the rule, which may never match; remove it",
            );
        }
        if canal_model::escape_inner_separators(&value.text) != value.text {
            view.warn(
                &value.place,
                "a `,` or `;` ends a rule even inside brackets; put a backslash before it",
            );
        }
        if value.text.contains(r"\\.") {
            view.warn(&value.place, "a rule matches only names that hold a backslash; escape the dot once");
        }
    }
    Ok(routing)
}
