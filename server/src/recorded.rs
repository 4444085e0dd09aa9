//! An instance's schema history, for a command that reads the same binlog.

use canal_meta::Cursor;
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
        Ok(Box::new(move |place: &_| history.known_at(&anchors, place)) as Recorded)
    };
    tokio::task::spawn_blocking(read).await.map_err(Error::invalid)?
}
