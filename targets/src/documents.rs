//! What an instance's settings need to know of documents. No I/O.
//!
//! A build without Elasticsearch finds no faults here, and says what it lacks when the sink starts.

use canal_connector::{DocumentFault, DocumentSettings, SinkSettings};
use canal_model::target::{DocumentTables, Routes};
use canal_model::{FilterSettings, Pattern, TableFilter};

#[cfg(feature = "elasticsearch")]
use crate::elasticsearch::documents::rules::{check_all, tables_of};

#[cfg(not(feature = "elasticsearch"))]
fn tables_of(_: &DocumentSettings) -> Result<DocumentTables, DocumentFault> {
    Ok(DocumentTables(Vec::new()))
}

#[cfg(not(feature = "elasticsearch"))]
fn check_all(_: &[DocumentSettings], _: &FilterSettings) -> Result<(), String> {
    Ok(())
}

/// Finds what is wrong with a document's settings, as far as that shows without the source's tables.
pub fn check_document(settings: &DocumentSettings) -> Result<(), DocumentFault> {
    tables_of(settings).map(drop)
}

/// The tables of each of `documents`, and a filter for just those. One with a fault has none.
pub fn followed(documents: &[DocumentSettings]) -> (Vec<DocumentTables>, TableFilter) {
    let all = Vec::from_iter(documents.iter().map(|it| tables_of(it).unwrap_or(DocumentTables(Vec::new()))));
    let names = all.iter().flat_map(|tables| &tables.0).map(|(name, _)| name);
    let patterns =
        names.map(|it| format!(r"{}\.{}", Pattern::escape(&it.database), Pattern::escape(&it.table)));
    let filter = Vec::from_iter(std::collections::BTreeSet::from_iter(patterns)).join(",");
    (all, filter.parse().unwrap_or_default())
}

/// Refuses documents that `sink` could not keep current, or that would show what its `filter` hides.
pub fn check_sink(sink: &SinkSettings, filter: &FilterSettings) -> Result<(), String> {
    let Some(target) = sink.broker.target().filter(|it| !it.elasticsearch.documents.is_empty()) else {
        return Ok(());
    };
    let checked = match () {
        () if filter.target.as_ref().is_some_and(|rules| rules.is_group) => {
            Err("a SELECT runs on one source; give each member of the group an instance of its own"
                .to_owned())
        }
        () if !sink.tables.is_empty() || target.routes != Routes::default() => {
            Err("the SELECTs choose the tables and their names; remove `tables` and `routes`".to_owned())
        }
        () => check_all(&target.elasticsearch.documents, filter),
    };
    checked.map_err(|cause| format!("the sink {} cannot keep its documents: {cause}", sink.name))
}
