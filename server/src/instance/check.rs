//! Refuses settings that an instance could not run under.

use std::collections::HashMap;

use canal_connector::QueueSink;

use crate::{Error, InstanceSettings, Result, SnapshotSettings, Storage};

const MAX_READERS: usize = 32;

pub(crate) fn check_change(old: &InstanceSettings, settings: &InstanceSettings) -> Result<()> {
    if settings.storage.place != old.storage.place {
        return Err(Error::invalid(
            "a running instance cannot change its storage, since its cursors would stay behind; stop the instance, \
                 move its cursors, and start it again",
        ));
    }
    check(settings)
}

/// Says why no instance could run under `settings`, without asking any server.
pub fn check(settings: &InstanceSettings) -> Result<()> {
    check_sinks(settings)?;
    check_snapshot(&settings.snapshot)?;
    if settings.sources.is_empty()
        || settings.delivery.window_bytes == 0
        || settings.storage.history_prune_period.is_zero()
    {
        return Err(Error::invalid(
            "an instance needs a source, a window and a period for pruning that are not zero",
        ));
    }
    settings.sources.iter().try_for_each(crate::pools::check)
}

fn check_sinks(settings: &InstanceSettings) -> Result<()> {
    settings.filter.rows.check().map_err(Error::invalid)?;
    let mut names = HashMap::new();
    for sink in &settings.sinks {
        settings.filter.rows.with(&sink.rows).check().map_err(Error::invalid)?;
        if sink.broker.target().is_none() {
            QueueSink::new(sink).map_err(Error::invalid)?;
        } else if sink.timeout.is_zero()
            || settings.storage.place == Storage::Memory
                && sink.broker.target().is_some_and(|it| it.kind.is_sql())
        {
            return Err(Error::invalid(format_args!(
                "the sink {} needs a timeout that is not zero, and storage that is not in memory for the table \
                 definitions that its checkpoint names",
                sink.name
            )));
        }
        canal_targets::documents::check_sink(sink, &settings.filter_of(sink)).map_err(Error::invalid)?;
        if let Some(other) = names.insert(sink.client_id, &sink.name) {
            return Err(Error::invalid(format_args!(
                "the sinks {other} and {} would share the cursor of client id {}; give one of them another id",
                sink.name, sink.client_id
            )));
        }
    }
    Ok(())
}

fn check_snapshot(settings: &SnapshotSettings) -> Result<()> {
    let is_fit = (1..=MAX_READERS).contains(&settings.readers)
        && SnapshotSettings::CHUNK_BYTES.contains(&settings.chunk_bytes)
        && settings.rows_per_second != Some(0);
    let remedy = "a snapshot needs 1 to 32 readers, chunks of 1 KiB to 64 MiB, and a rate that is not zero";
    if is_fit { Ok(()) } else { Err(Error::invalid(remedy)) }
}
