//! Tells a true first start from one whose cursors have gone missing.
//!
//! Only a first start may begin at the binlog's end. So when the storage has no cursor, every other place that
//! could have one is looked at, and what is found is carried over. A mere sign of an earlier run is enough to
//! refuse. Every call may block.

use std::path::PathBuf;

use canal_meta::{State, Store};

use crate::{Result, Storage, StorageSettings};

/// Left in a destination's folders while its cursors are in another place, which may come back empty or be
/// changed by mistake. It names the destination, since folders get copied, and then that place.
const NOTE: &str = "cursors-are-elsewhere";

/// What is known of an earlier run whose cursors are not in the storage.
pub(crate) enum EarlierRun {
    None,
    /// Its cursors, its history if that is at hand, and where they were.
    Found(State, Option<Box<Store>>, String),
    /// Why it must not begin at the end.
    Lost(String),
}

/// For a `store` that has no cursor. `unsaved` is what this process last had and could not save.
pub(crate) fn find(
    name: &str,
    settings: &StorageSettings,
    store: &Store,
    unsaved: Option<State>,
) -> Result<EarlierRun> {
    if let Some(state) = unsaved {
        return Ok(EarlierRun::Found(state, None, "this process's memory".to_owned()));
    }
    let is_in_memory = settings.place == Storage::Memory;
    let mut signs = Vec::from_iter(history_of_own(store, &settings.place)?);
    signs.extend(
        store
            .is_known_to_have_run()
            .then(|| format!("what this server has seen in {}", settings.place.describe(name))),
    );
    for place in &settings.other_places {
        let (other, state) = place.peek(name)?;
        // Canal's memory mode leaves old files lying, which it does not heed.
        let is_ours = || state.cursors_of(0).any(|cursor| cursor.anchor().is_some());
        if state.has_cursor() && (!is_in_memory || is_ours()) {
            return Ok(EarlierRun::Found(state, Some(Box::new(other)), place.describe(name)));
        }
        signs.extend(history_of_own(&other, place)?);
    }
    for path in notes(name, std::iter::once(&settings.place).chain(&settings.other_places)) {
        let text = std::fs::read_to_string(&path).unwrap_or_default();
        let mut lines = text.lines();
        if let (true, Some(place)) = (lines.next() == Some(name), lines.next()) {
            signs.push(format!("{}, which names {place},", path.display()));
        }
    }
    Ok(signs.first().filter(|_| !is_in_memory).map_or(EarlierRun::None, |sign| {
        EarlierRun::Lost(format!(
            "{name} has no saved cursor, but {sign} shows that it has run before, so beginning at the end would \
             skip changes. Restore its cursors or its former storage settings, or choose a start with `canal \
             position set`, where --end gives up what came between"
        ))
    }))
}

/// Where `store` has a history, unless that came with a copy of the folder of a destination which is still there.
fn history_of_own(store: &Store, place: &Storage) -> Result<Option<String>> {
    if let (Some(original), Storage::Files(parent)) = (store.former_destination()?, place)
        && crate::check_destination(&original).is_ok()
        && parent.join(original).is_dir()
    {
        return Ok(None);
    }
    Ok(store.history_path().map(|path| path.display().to_string()))
}

/// Records on this machine that `name` has cursors. A server need not have a disk to write to.
pub(crate) fn leave_note(name: &str, settings: &StorageSettings) {
    if settings.place == Storage::Memory {
        return;
    }
    let text = format!("{name}\n{}\n", settings.place.describe(name));
    for path in notes(name, settings.other_places.iter()) {
        let write =
            || std::fs::create_dir_all(path.with_file_name("")).and_then(|()| std::fs::write(&path, &text));
        if std::fs::read_to_string(&path).ok().as_ref() != Some(&text)
            && let Err(error) = write()
        {
            tracing::info!(
                "{} cannot be written, so it cannot tell of lost cursors: {error}",
                path.display()
            );
        }
    }
}

fn notes<'a>(name: &str, places: impl Iterator<Item = &'a Storage>) -> Vec<PathBuf> {
    let note = |place: &Storage| match place {
        Storage::Files(parent) => Some(parent.join(name).join(NOTE)),
        _ => None,
    };
    places.filter_map(note).collect()
}
