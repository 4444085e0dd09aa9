//! The subscriptions that sinks consume.

use std::collections::HashMap;
use std::sync::Arc;

use canal_source::StreamSettings;

use super::{Control, Instance, stop_pump};
use crate::publisher::{Publisher, Sink};
use crate::subscription::Subscription;
use crate::{Error, InstanceSettings, PayloadFormat, Result, SinkSettings};

pub(super) fn check(settings: &InstanceSettings) -> Result<()> {
    settings.filter.rows.check().map_err(Error::invalid)?;
    let mut names = HashMap::new();
    for sink in &settings.sinks {
        settings.filter.rows.with(&sink.rows).check().map_err(Error::invalid)?;
        Sink::new(sink, settings.delivery.window_bytes)?;
        if let Some(other) = names.insert(sink.client_id, &sink.name) {
            return Err(Error::invalid(format_args!(
                "the sinks {other} and {} would share the cursor of client id {}; give one of them another id",
                sink.name, sink.client_id
            )));
        }
    }
    Ok(())
}

impl InstanceSettings {
    pub(super) fn sink(&self, client_id: i16) -> Option<&SinkSettings> {
        self.sinks.iter().find(|sink| sink.client_id == client_id)
    }
}

impl Instance {
    /// Keeps clients away from a sink's cursor.
    pub(super) fn refuse_sink(&self, client_id: i16) -> Result<()> {
        self.settings().sink(client_id).map_or(Ok(()), |sink| {
            Err(Error::invalid(format_args!(
                "client id {client_id} belongs to the sink {}; use another id, or remove the sink first",
                sink.name
            )))
        })
    }

    pub(super) fn id_of_sink(&self, name: &str) -> Result<i16> {
        let id = self.settings().sinks.iter().find(|sink| sink.name == name).map(|sink| sink.client_id);
        id.ok_or_else(|| {
            Error::invalid(format_args!("there is no sink {name}; see `canal subscription list`"))
        })
    }

    /// Subscribes each sink that has no cursor yet.
    pub(super) fn enrol_sinks(&self) {
        for sink in &self.settings().sinks {
            // Only clients are refused, for their number.
            let _ = self.enrol(sink.client_id);
        }
    }

    /// Starts `sink` under its present settings, unless it runs so already.
    pub(super) async fn tune_sink(
        &self,
        control: &mut Control,
        subscription: &Arc<Subscription>,
        sink: &SinkSettings,
        mut streams: Vec<StreamSettings>,
    ) {
        let (id, settings) = (subscription.id, self.settings());
        let tables = if sink.tables.is_empty() { &settings.filter.tables } else { &sink.tables };
        let mut rows = settings.filter.rows.with(&sink.rows);
        rows.split_key_changes |= sink.format == PayloadFormat::Debezium;
        for stream in &mut streams {
            (stream.filter.tables, stream.filter.rows) = (tables.clone(), rows.clone());
        }
        let sink = match Sink::new(sink, settings.delivery.window_bytes) {
            Ok(sink) => sink,
            Err(error) => return subscription.fail(error),
        };
        if subscription.has_failed()
            || !control.publishers.get(&id).is_some_and(|it| it.runs_as(&sink, &streams))
        {
            stop_pump(control, id).await;
            control.publishers.insert(id, Publisher::start(&self.ledger, subscription, sink, streams));
        }
    }
}
