//! The instance that an adapter reads, and the sinks that it gets in the adapter's place.

use std::collections::BTreeMap;

use canal_server::{Broker, FilterSettings, InstanceSettings, SinkSettings, Storage};

use super::application::Adapter;
use crate::config::Result;
use crate::config::problem::Place;
use crate::config::sinks::CANALS_CLIENT_ID;

/// Leaves room for a number in a sink's name.
const MAX_NAME_CHARS: usize = 56;

pub(super) struct Feed<'a> {
    pub name: &'a str,
    /// Where the adapter names it.
    pub place: Place,
    settings: &'a InstanceSettings,
    /// What the adapter gets its changes through.
    pub filter: FilterSettings,
    sinks: Vec<String>,
    /// To go behind the instance's own TOML.
    pub text: String,
}

/// The sink that Canal's own keys describe.
fn publisher(settings: &InstanceSettings) -> Option<&SinkSettings> {
    settings.sinks.iter().find(|sink| sink.client_id == CANALS_CLIENT_ID)
}

fn publishes_to(sink: &SinkSettings, topic: &str) -> bool {
    sink.routing.topic == topic
        || matches!(&sink.broker, Broker::RabbitMq(it) if it.queue.as_deref() == Some(topic))
}

impl<'a> Feed<'a> {
    pub(super) fn of(adapter: &Adapter, instances: &'a BTreeMap<String, InstanceSettings>) -> Result<Self> {
        let (wanted, fault) =
            (&adapter.instance, |message: String| Err(adapter.instance_place.error(message)));
        let is_publishing = |(_, settings): &(_, &InstanceSettings)| {
            adapter.reads_queue && publisher(settings).is_some_and(|sink| publishes_to(sink, wanted))
        };
        let publishing: Vec<_> = instances.iter().filter(is_publishing).collect();
        let (name, settings) = match (&publishing[..], instances.get_key_value(wanted)) {
            ([only], _) => *only,
            ([], Some(named)) => named,
            ([], None) => {
                return fault(format!(
                    "--conf has no instance file for {wanted}; here and in the mappings, write the name of an \
                     instance that has one"
                ));
            }
            _ => {
                return fault(format!(
                    "several instances publish to {wanted}; give each a topic and an adapter of its own"
                ));
            }
        };
        let mut filter = settings.filter.clone();
        match (publisher(settings), adapter.reads_queue) {
            (Some(sink), false) => {
                return fault(format!(
                    "the adapter's client id {CANALS_CLIENT_ID} belongs to the sink {} of {name}; if that has taken \
                     the adapter's place, nothing is left to convert",
                    sink.name
                ));
            }
            (None, true) => {
                return fault(format!("{name} publishes to no queue; correct the adapter's `mode`"));
            }
            (Some(sink), true) if !sink.tables.is_empty() => filter.tables = sink.tables.clone(),
            _ => {}
        }
        if settings.storage.place == Storage::Memory {
            return fault(format!(
                "{name} keeps its cursors in memory, so there is none to go on from; store them"
            ));
        }
        if filter.skip_inserts || filter.skip_updates || filter.skip_deletes {
            return fault(format!(
                "{name} keeps inserts, updates or deletes from the adapter, while a sink applies them all; turn \
                 those filters off, or keep the adapter"
            ));
        }
        let place = adapter.instance_place.clone();
        Ok(Self { name, place, settings, filter, sinks: Vec::new(), text: String::new() })
    }

    /// Whether a named sink would inherit `tables` from the one that publishes.
    pub(super) fn hands_down_tables(&self) -> bool {
        publisher(self.settings).is_some_and(|sink| !sink.tables.is_empty())
    }

    /// `lines` are the sink's keys, and `items` the keys of each table in its list `list`.
    pub(super) fn add_sink(
        &mut self,
        adapter: &Adapter,
        lines: &str,
        list: &str,
        items: &[String],
    ) -> Result<()> {
        let name = self.free_name(adapter)?;
        self.text += &format!(
            "\n# In place of Canal's adapter, and from its cursor on.\n[sinks.{name}]\n{lines}\
             snapshot = \"never\"\nstart_at_client = {CANALS_CLIENT_ID}\n"
        );
        if self.sinks.is_empty() && !adapter.reads_queue {
            self.text += &format!(
                "# It takes the adapter's subscription over, which would otherwise hold back the binlog.\n\
                 client_id = {CANALS_CLIENT_ID}\n"
            );
        }
        self.text.extend(items.iter().map(|item| format!("\n[[sinks.{name}.{list}]]\n{item}")));
        self.sinks.push(name);
        Ok(())
    }

    fn free_name(&self, adapter: &Adapter) -> Result<String> {
        let plain = |c: char| if c.is_ascii_alphanumeric() || c == '-' { c } else { '_' };
        let stem: String =
            adapter.key.as_ref().unwrap_or(&adapter.kind).chars().map(plain).take(MAX_NAME_CHARS).collect();
        let mut names = [stem.clone()].into_iter().chain((2..).map(|number| format!("{stem}-{number}")));
        let name = names.find(|name| !self.sinks.contains(name)).unwrap_or_default();
        if self.settings.sinks.iter().any(|sink| sink.name == name) {
            let message =
                format!("{} has a sink {name} already; if that is another one, rename either", self.name);
            return Err(adapter.node.get("key").place.error(message));
        }
        Ok(name)
    }
}
