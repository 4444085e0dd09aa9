//! What a verification tells.

use serde::Serialize;

/// The most rows that a table's report names.
const MAX_LISTED: usize = 1_000;

#[derive(Debug, Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Line {
    Progress(Progress),
    Table(TableReport),
    /// `error` says why the other tables were not compared.
    End {
        verdict: Verdict,
        error: Option<String>,
    },
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct Progress {
    pub(super) activity: &'static str,
    pub(super) table: String,
    pub(super) tables_done: usize,
    pub(super) tables: usize,
    /// Of the source, in all tables.
    pub(super) rows: u64,
}

/// Of several tables, the greatest counts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    #[default]
    Equal,
    Unknown,
    Different,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Kind {
    Surplus,
    Missing,
    Differing,
}

#[derive(Debug, Serialize)]
pub(super) struct Difference {
    pub(super) kind: Kind,
    pub(super) key: String,
    /// More than one only among rows of the same key.
    pub(super) rows: u64,
    /// Those that differ.
    pub(super) columns: Vec<String>,
}

/// About one table of the target.
#[derive(Debug, Default, Serialize)]
pub struct TableReport {
    pub(super) table: String,
    pub(super) verdict: Verdict,
    /// Of the source.
    pub(super) rows: u64,
    missing: u64,
    surplus: u64,
    differing: u64,
    /// How many of those three are gone.
    pub(super) repaired: u64,
    differences: Vec<Difference>,
    notes: Vec<String>,
    /// How many rows are known to differ still.
    #[serde(skip)]
    pub(super) left: u64,
}

impl TableReport {
    pub(super) fn new(table: String) -> Self {
        Self { table, ..Self::default() }
    }

    /// Forgets an attempt that has failed, but for what it has repaired.
    pub(super) fn start_over(&mut self) {
        if self.repaired == 0 {
            *self = Self::new(std::mem::take(&mut self.table));
        }
        self.verdict = Verdict::Equal;
        self.rows = 0;
        self.left = 0;
        self.notes.clear();
    }

    pub(super) fn is_list_full(&self) -> bool {
        self.differences.len() >= MAX_LISTED
    }

    pub(super) fn add(&mut self, difference: Difference) {
        *match difference.kind {
            Kind::Missing => &mut self.missing,
            Kind::Surplus => &mut self.surplus,
            Kind::Differing => &mut self.differing,
        } += difference.rows;
        self.left += difference.rows;
        if !self.is_list_full() {
            self.differences.push(difference);
        }
    }

    /// Says why the verdict is at least `verdict`.
    pub(super) fn note(&mut self, verdict: Verdict, note: impl Into<String>) {
        const MAX_NOTES: usize = 20;
        let note = note.into();
        self.verdict = self.verdict.max(verdict);
        if self.notes.len() < MAX_NOTES && !self.notes.contains(&note) {
            self.notes.push(note);
        }
    }

    pub(super) fn note_absence(&mut self) {
        self.note(Verdict::Different, "the target has no such table; `canal snapshot` creates and fills it");
    }

    pub(super) fn note_shared(&mut self) {
        let note = "it has rows that the source lacks, which may be those of the other sinks that write to it; give \
            the routes a source_column";
        self.note(Verdict::Unknown, note);
    }

    pub(super) fn note_excess(&mut self) {
        self.note(
            Verdict::Unknown,
            "more rows differ than were listed; for so many, `canal snapshot` is the faster repair",
        );
    }

    pub(super) fn finish(mut self) -> Self {
        if self.left > 0 {
            self.verdict = Verdict::Different;
        }
        self
    }
}
