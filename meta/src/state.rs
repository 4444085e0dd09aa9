use std::collections::BTreeMap;

use crate::Cursor;

/// All that is kept about one destination.
#[derive(Clone, Debug, Default)]
pub struct State {
    /// Where the next subscription begins while there is none, for each source.
    pub origin: Vec<Cursor>,
    pub subscriptions: BTreeMap<i16, Subscription>,
}

#[derive(Clone, Debug, Default)]
pub struct Subscription {
    /// The table filter that the client subscribed with, or nothing.
    pub filter: String,
    /// One for each source.
    pub cursors: Vec<Cursor>,
    /// The error that said that its consumer may hold changes which the source does not. The cursors alone may
    /// not show that again, since they lie before what was delivered last.
    pub other_history: Option<String>,
    /// For a sink whose target cannot keep them itself.
    pub copy_rules: Option<CopyRules>,
}

/// What a target's rows were written under.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct CopyRules {
    /// The filters of the included and the excluded tables.
    pub tables: [String; 2],
    /// A digest of all other rules.
    pub digest: String,
}

impl State {
    /// Takes from `unsaved`, which its last owner had, the subscriptions and filters that a storage may have lost
    /// with its last writes. The cursors that it has stay, since an earlier one only repeats changes.
    pub fn complete_from(&mut self, unsaved: Self) {
        let place = |it: &Subscription| it.cursors.first().and_then(Cursor::anchor).map(|at| at.position());
        for (id, theirs) in unsaved.subscriptions {
            let ours = self.subscriptions.entry(id).or_insert_with(|| theirs.clone());
            // One that is further on was written by a later owner.
            if place(ours) <= place(&theirs) {
                ours.filter = theirs.filter;
            }
        }
        if !self.subscriptions.is_empty() {
            self.origin.clear();
        }
    }

    /// Everyone's cursors in one source.
    pub fn cursors_of(&self, source: usize) -> impl Iterator<Item = &Cursor> {
        let subscribed = self.subscriptions.values().map(|subscription| &subscription.cursors);
        subscribed.chain([&self.origin]).filter_map(move |cursors| cursors.get(source))
    }

    /// Whether any place in any binlog is known.
    pub fn has_cursor(&self) -> bool {
        self.cursors().any(|cursor| !matches!(cursor, Cursor::Unset))
    }

    pub fn cursors(&self) -> impl Iterator<Item = &Cursor> {
        self.origin.iter().chain(self.subscriptions.values().flat_map(|subscription| &subscription.cursors))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_a_storage_has_lost_comes_from_the_last_owner() {
        let state = |filters: &[(i16, &str)]| {
            let subscription =
                |filter: &str| Subscription { filter: filter.to_owned(), ..Subscription::default() };
            State {
                subscriptions: filters.iter().map(|(id, it)| (*id, subscription(it))).collect(),
                ..State::default()
            }
        };
        let mut stored = state(&[(1, "a"), (3, "c")]);
        stored.complete_from(state(&[(1, "a,b"), (2, "b")]));
        let filters: Vec<_> = stored.subscriptions.iter().map(|(id, it)| (*id, &*it.filter)).collect();
        assert_eq!(filters, [(1, "a,b"), (2, "b"), (3, "c")]);
    }
}
