//! What it means for a target when its sink runs under other rules than its rows were written under.

use canal_meta::CopyRules;
use canal_model::{FilterSettings, TableFilter};
use canal_targets::Job;

pub(super) fn rules_of(job: &Job) -> CopyRules {
    let tables = [&job.filter.tables, &job.filter.exclude_tables].map(TableFilter::to_string);
    CopyRules { tables, digest: job.rules_digest() }
}

/// A filter of the tables that were once followed, if the sink copies those that it has gained since.
pub(super) fn former_filter(job: &Job, [tables, excluded]: &[String; 2]) -> Option<FilterSettings> {
    let (settings, mut filter) = (&job.streams[0].snapshot, FilterSettings::default());
    filter.tables = tables.parse().unwrap_or_default();
    filter.exclude_tables = excluded.parse().unwrap_or_default();
    (settings.initial || settings.added_tables).then_some(filter)
}

pub(super) fn warn_of_change(job: &Job) {
    job.warn(
        "the sink's routes, masks, conditions, columns, sources or form of rows have changed, and the rows that the target has \
         already stay as they were; `canal snapshot` copies them anew"
            .to_owned(),
    );
}
