//! Internal to canal: opens each kind of storage, and carries a destination from one to another. Every call may
//! block, and belongs on one of Tokio's blocking threads.

use canal_cluster::Tenure;
use canal_meta::{State, Store};

use crate::{Error, Result, Storage};

impl Storage {
    /// With a `tenure`, shuts out every earlier owner. Without, refuses a destination that is running.
    pub(crate) fn open(&self, name: &str, tenure: Option<Tenure>) -> Result<(Store, State)> {
        Ok(match self {
            Self::Memory => Store::open(None, name),
            Self::Files(parent) => Store::open(Some(parent.join(name)), name),
            Self::ZooKeeper(ensemble) => Store::in_zookeeper(ensemble, name, tenure),
            Self::MySql(database) => Store::in_mysql(database, name, tenure),
        }?)
    }

    /// For reading only, beside any owner.
    pub(crate) fn peek(&self, name: &str) -> Result<(Store, State)> {
        Ok(match self {
            Self::Memory => Store::open(None, name),
            Self::Files(parent) => Store::peek(parent.join(name), name),
            Self::ZooKeeper(ensemble) => Store::peek_in_zookeeper(ensemble, name),
            Self::MySql(database) => Store::peek_in_mysql(database, name),
        }?)
    }

    /// Whether every server of a cluster finds the same there.
    #[doc(hidden)]
    pub fn is_shared(&self) -> bool {
        matches!(self, Self::ZooKeeper(_) | Self::MySql(_))
    }

    /// What messages call the place of the destination `name`.
    #[doc(hidden)]
    pub fn describe(&self, name: &str) -> String {
        match self {
            Self::Memory => "memory".to_owned(),
            Self::Files(parent) => parent.join(name).display().to_string(),
            Self::ZooKeeper(_) => "ZooKeeper".to_owned(),
            Self::MySql(database) => database.to_string(),
        }
    }
}

/// What has been carried.
pub struct Carried {
    /// How many subscriptions there are.
    pub subscriptions: usize,
    /// How many versions the history has.
    pub schema_versions: usize,
}

/// Copies the cursors and the history of a stopped destination, and reads them back. `from` stays as it is. Cursors
/// that `to` has are an error, unless it `replaces` them.
pub fn carry(name: &str, from: &Storage, to: &Storage, replaces: bool) -> Result<Carried> {
    crate::check_destination(name)?;
    let open = |place: &Storage| {
        place.open(name, None).map_err(|error| match error.kind() {
            crate::ErrorKind::InUse => Error::invalid(format_args!("{name} must be stopped first: {error}")),
            _ => error,
        })
    };
    let (old_place, new_place) = (from.describe(name), to.describe(name));
    let (original, state) = open(from)?;
    if !state.has_cursor() {
        return Err(Error::invalid(format_args!(
            "{old_place} has no cursor of {name}, so there is nothing to move"
        )));
    }
    let (mut copy, present) = open(to)?;
    if present.has_cursor() && !replaces {
        return Err(Error::invalid(format_args!(
            "{new_place} has cursors of {name} already; give --replace if those are out of date"
        )));
    }
    copy.copy_history(&original)?;
    copy.save(&state)?;
    // Both are read anew, since a server may have started meanwhile.
    for (place, described) in [(to, &new_place), (from, &old_place)] {
        let (store, found) = place.peek(name)?;
        if !store.has_copy_of(&found, (&original, &state))? {
            return Err(Error::invalid(format_args!(
                "{described} does not hold what was copied; stop every server that has {name}, and move it again \
                 with --replace"
            )));
        }
    }
    Ok(Carried {
        subscriptions: state.subscriptions.len(),
        schema_versions: original.history()?.versions().len(),
    })
}
