//! Assembles an instance's sinks: the one of `[sink]` or `canal.serverMode`, and those that have names.

mod brokers;
pub(super) mod convert;
pub(super) mod kafka;

use std::collections::BTreeSet;

use canal_connector::routing::Router;
use canal_server::{Broker, Decimals, PayloadFormat, Routing, SinkSettings, TableFilter};

use super::Result;
use super::input::Form;
use super::instance::with_warnings;
use super::keys::Key;
use super::legacy::StandIn;
use super::table::{self, Setting};
use super::value::Value;
use super::view::View;

/// Canal's publisher subscribes under this id, so its cursor carries over.
const CANALS_CLIENT_ID: i16 = 1001;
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
        let view = View { sink, ..view.clone() };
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

/// Whether `view` has any sink, and so any use for their settings.
fn exist(view: &View) -> Result<bool> {
    let kind = view.value(table::SINK_TYPE)?;
    Ok(!names(view).is_empty() || kind.read::<String>().ok().is_none_or(|kind| kind != "none"))
}

fn settings(view: &View) -> Result<Option<SinkSettings>> {
    let kind = view.value(table::SINK_TYPE)?;
    if view.sink.is_some() && !kind.is_set() {
        return Err(kind.place.error("this is not set; set it to kafka, rabbitmq, rocketmq or pulsar"));
    }
    let broker = match &*kind.read::<String>()? {
        "none" => return Ok(None),
        "kafka" => Broker::Kafka(kafka::settings(view)?),
        "rabbitmq" => Broker::RabbitMq(brokers::rabbitmq(view)?),
        "rocketmq" => Broker::RocketMq(brokers::rocketmq(view)?),
        "pulsar" => Broker::Pulsar(brokers::pulsar(view)?),
        _ => Broker::Discard,
    };
    let mut sink = SinkSettings::new(view.sink.unwrap_or(UNNAMED), broker, "");
    let usual_id = if view.sink.is_some() { sink.client_id } else { CANALS_CLIENT_ID };
    sink.client_id = view.get::<Option<u16>>(table::SINK_ID)?.map_or(usual_id, u16::cast_signed);
    sink.tables = with_warnings(view, table::SINK_TABLES, TableFilter::warnings)?;
    sink.rows = super::row_rules::of_sink(view)?;
    sink.routing = routing(view)?;
    sink.routing.partitions_from_broker =
        matches!(sink.broker, Broker::RocketMq(_)) && view.get(table::ROCKET_QUEUE_COUNT)?;
    sink.format = match &*view.get::<String>(table::SINK_FORMAT)? {
        "protobuf" => PayloadFormat::Protobuf,
        "debezium" => PayloadFormat::Debezium,
        _ => PayloadFormat::FlatJson,
    };
    sink.decimals = match &*view.get::<String>(table::DECIMALS)? {
        "string" => Decimals::String,
        "double" => Decimals::Double,
        _ => Decimals::Precise,
    };
    sink.tombstones = view.get(table::TOMBSTONES)?;
    sink.raw_entries = view.get(table::RAW_ENTRIES)?;
    sink.transaction_entries = view.get(table::SINK_TRANSACTIONS)?;
    sink.message_keys = view.get(table::MESSAGE_KEYS)?;
    sink.event_ids = view.get(table::EVENT_IDS)?;
    sink.max_message_bytes = view.get(table::MAX_MESSAGE)?;
    sink.dead_letter_topic = view.get(table::DEAD_LETTER_TOPIC)?;
    sink.timeout = view.get(table::SINK_TIMEOUT)?;
    Ok(Some(sink))
}

fn routing(view: &View) -> Result<Routing> {
    let topic: Option<String> = view.get(table::TOPIC)?;
    let mut routing = Routing::new(topic.as_deref().or(view.destination).unwrap_or_default());
    routing.partition = view.get(table::PARTITION)?;
    routing.partitions = view.get(table::PARTITIONS)?;
    routing.hash_database = view.get(table::HASH_DATABASE)?;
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
        if value.text.contains(r"\\.") {
            view.warn(&value.place, "a rule matches only names that hold a backslash; escape the dot once");
        }
    }
    Ok(routing)
}

/// What Canal's own keys say in place of `value`.
pub(super) fn stand_in<'a>(view: &View<'a>, value: &Value<'a>) -> Result<StandIn<'a>> {
    // An old key overrides the new one, but not one that a named sink has to itself.
    let old = |setting: &'static Setting| {
        let old = view.value(setting)?;
        Ok((old.is_set() && (view.is_own(&old) || !view.is_own(value))).then_some(old))
    };
    let as_written = |old: Option<Value<'a>>| old.map(|old| (old.text.clone(), old));
    Ok(match value.setting {
        table::KAFKA_SERVERS | table::ROCKET_SERVERS | table::RABBIT_ADDRESS => {
            as_written(old(table::OLD_SERVERS)?)
        }
        table::ROCKET_GROUP => as_written(old(table::OLD_GROUP)?),
        table::ROCKET_NAMESPACE => as_written(old(table::OLD_NAMESPACE)?),
        table::SINK_FORMAT => match old(table::FLAT_MESSAGE)? {
            Some(flat) if !value.is_set() || view.is_own(&flat) && !view.is_own(value) => {
                Some((if flat.read()? { "flat" } else { "protobuf" }.to_owned(), flat))
            }
            _ => None,
        },
        table::SINK_TRANSACTIONS if !value.is_set() => {
            // Canal's publisher takes a missing filter.transaction.entry for true.
            let (raw, skip) = (view.value(table::RAW_ENTRIES)?, view.value(table::SKIP_TRANSACTIONS)?);
            let drops = raw.form == Form::Properties && !raw.read()? && (!skip.is_set() || skip.read()?);
            drops.then(|| ("false".to_owned(), raw))
        }
        table::CLIENT_DISABLED => {
            let mode = view.value(table::SINK_TYPE)?;
            let is_broker = mode.read::<String>()? != "none";
            (is_broker && mode.form == Form::Properties).then(|| ("true".to_owned(), mode))
        }
        _ => None,
    })
}
