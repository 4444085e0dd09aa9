//! An instance's schema history, for a command that reads the same binlog.

use canal_meta::Cursor;
use canal_model::Whereabouts;
use canal_source::Recorded;

use crate::{Error, InstanceSettings, Result};

/// What the instance `name` has stored of earlier definitions. It may be running, and nothing is changed.
pub async fn recorded_schemas(name: &str, settings: &InstanceSettings) -> Result<Recorded> {
    let (name, storage, sources) = (name.to_owned(), settings.storage.place.clone(), settings.sources.len());
    let read = move || {
        let (store, state) = storage.peek(&name)?;
        let cursors = (0..sources).flat_map(|source| state.cursors_of(source));
        let (anchors, history) =
            (Vec::from_iter(cursors.filter_map(Cursor::anchor).cloned()), store.history()?);
        let recorded = move |place: &Whereabouts| {
            let mut place = place.clone();
            // A binlog file tells only the id of its server.
            let mut servers = anchors.iter().map(|anchor| &anchor.context.server);
            if let Some(server) = servers.find(|it| place.server_uid.is_empty() && it.id == place.server_id) {
                place.server_uid.clone_from(&server.uid);
            }
            history.known_at(&anchors, &place)
        };
        Ok(Box::new(recorded) as Recorded)
    };
    tokio::task::spawn_blocking(read).await.map_err(Error::invalid)?
}
