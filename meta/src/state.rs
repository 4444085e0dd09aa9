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
