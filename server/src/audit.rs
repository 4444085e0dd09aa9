//! Whether an instance's rules fit its tables, as both `canal check` and the status ask.

use canal_model::finding::Finding;
use canal_model::{Audit, FilterSettings};
use canal_schema::Catalog;

use crate::InstanceSettings;

/// `consumers` are the filters in use, and `catalogs` have the tables of all sources.
pub(crate) fn rules(
    settings: &InstanceSettings,
    consumers: &[FilterSettings],
    catalogs: &[Catalog],
) -> Vec<Finding> {
    let mut audit = Audit::new(catalogs, consumers, None, &settings.inherited_rules);
    audit.filter(&settings.filter);
    settings.filter.rows.audit(&mut audit);
    let mut findings = audit.into_findings();
    for sink in settings.sinks.iter().filter(|sink| sink.rows.names_tables()) {
        let consumers = [settings.filter_of(sink)];
        let mut audit = Audit::new(catalogs, &consumers, Some(&sink.name), &settings.inherited_rules);
        sink.rows.audit(&mut audit);
        findings.extend(audit.into_findings());
    }
    findings
}
