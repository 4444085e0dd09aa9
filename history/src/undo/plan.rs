//! What a script does with each form of rows, what it checks first, and what it cannot restore.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, bail};
use canal_binlog::Operation;
use canal_model::finding::{counted, some_of};
use canal_model::target::{Reference, references_from};
use canal_schema::{ReferenceAction, TableName};

use super::Allowed;
use super::fit::Present;
use super::script::{Checks, guard};
use super::spill::Form;
use crate::sql::{Direction, Fit, Writer, verb};

const NO_TRANSACTIONS: [&str; 10] =
    ["myisam", "aria", "memory", "heap", "csv", "archive", "blackhole", "merge", "mrg_myisam", "federated"];

pub(super) struct Plan<'a> {
    present: &'a Present<'a>,
    allowed: Allowed,
    /// For each form; `None` if its rows are left out.
    pub(super) writers: Vec<Option<Writer>>,
    /// The same for tables with no transactions. They come after the commit, since a server with GTIDs lets no
    /// transaction mix the two, and since a failure before it then leaves them as they are.
    pub(super) late_writers: Vec<Option<Writer>>,
    pub(super) rows: u64,
    /// The statements that each table gets.
    verbs: BTreeMap<TableName, BTreeSet<&'static str>>,
    /// The foreign keys that are off while one of their columns changes, by child and name.
    pub(super) unlinked: BTreeMap<(TableName, &'a str), Reference<'a>>,
    notes: BTreeSet<String>,
    /// The rows by table and reason.
    left_out: BTreeMap<(TableName, String), u64>,
    pub(super) has_foreign_names: bool,
}

/// The logged columns that `reference` refers to.
fn logged_columns(fit: &Fit, reference: &Reference<'_>) -> Vec<usize> {
    let places = reference.key.parent_columns.iter().map(|it| fit.table.place_of(it));
    places.filter_map(|place| fit.places.iter().position(|it| *it == place)).collect()
}

impl<'a> Plan<'a> {
    pub(super) fn new(forms: &[Form], present: &'a Present<'a>, allowed: Allowed) -> Self {
        let (verbs, unlinked, notes, left_out) = Default::default();
        let mut plan = Self {
            present,
            allowed,
            writers: Vec::new(),
            late_writers: Vec::new(),
            rows: 0,
            verbs,
            unlinked,
            notes,
            left_out,
            has_foreign_names: false,
        };
        for form in forms {
            let writer = plan.writer(form);
            match &writer {
                Ok(_) => plan.rows += form.count,
                Err(why) => {
                    *plan.left_out.entry((form.plan.name.clone(), why.clone())).or_default() += form.count
                }
            }
            let (mut writer, is_late) =
                writer.map_or((None, false), |(writer, is_late)| (Some(writer), is_late));
            plan.late_writers.push(writer.take_if(|_| is_late));
            plan.writers.push(writer);
        }
        plan
    }

    /// With the writer comes whether it is a late one. The error says why the rows cannot be restored.
    fn writer(&mut self, form: &Form) -> Result<(Writer, bool), String> {
        let fit = self.present.fit(form, |note| _ = self.notes.insert(note))?;
        let Fit { name, table, .. } = &fit;
        if form.plan.table.columns.iter().chain(&table.columns).any(|column| column.system_time.is_some()) {
            return Err("the table is system-versioned, so FOR SYSTEM_TIME shows its earlier rows".to_owned());
        }
        if table.columns.first().is_some_and(|column| column.name == "next_not_cached_value") {
            return Err("it is a sequence".to_owned());
        }
        let late_engine = table.engine.as_deref().filter(|engine| NO_TRANSACTIONS.contains(engine));
        if let Some(engine) = late_engine {
            if !self.allowed.no_transactions {
                return Err(format!(
                    "the engine {engine} has no transactions; --allow no-transactions changes it all the same"
                ));
            }
            self.notes.insert(format!(
                "{name} has no transactions, so it is changed last, and a failure there is not rolled back"
            ));
        }
        let direction = Direction::Undo { overwritten: self.allowed.overwrite };
        let mut writer = Writer::new(&form.plan, &form.rows, &fit, direction).map_err(|column| {
            format!("the binlog has only partial images, without `{column}`; binlog_row_image should be FULL")
        })?;
        if !writer.uncompared.is_empty() {
            self.notes.insert(format!(
                "the binlog lacks {} of the rows that were inserted into {name}, so they are deleted even if that has changed since",
                some_of(writer.uncompared.iter())
            ));
        }
        if writer.checks_foreign_keys {
            self.mind_foreign_keys(form, &fit, &mut writer);
        }
        self.verbs.entry(name.clone()).or_default().insert(verb(writer.operation));
        let children = self.present.catalog.children(name);
        let mut tables =
            children.iter().chain([name]).map(|it| (it, self.present.known(it).unwrap_or(table)));
        self.has_foreign_names |= tables.any(|(name, table)| {
            !name.to_string().is_ascii() || table.columns.iter().any(|it| !it.name.is_ascii())
        });
        Ok((writer, late_engine.is_some()))
    }

    fn mind_foreign_keys(&mut self, form: &Form, fit: &Fit, writer: &mut Writer) {
        let (catalog, name) = (self.present.catalog, &fit.name);
        match form.rows.operation {
            Operation::Insert => {
                let references = self.deleting(name);
                writer.guard = (!references.is_empty() && !self.allowed.cascades)
                    .then(|| guard(name, &fit.table, &references));
            }
            Operation::Delete if form.rows.hides_cascades() => {
                for Reference { child, .. } in self.deleting(name) {
                    self.notes.insert(format!(
                        "deletes from {name} cascade to {child}, and the binlog does not have those rows, so they are not restored"
                    ));
                }
            }
            Operation::Delete => {}
            // A key that cascades takes the children back with it.
            Operation::Update if form.rows.hides_cascades() => {
                let mut references = references_from(catalog, name);
                references.retain(|it| it.key.on_update == ReferenceAction::SetNull);
                for reference @ Reference { child, .. } in &references {
                    self.notes.insert(format!(
                        "where a key of {name} has changed, rows of {child} were set to NULL, which the binlog does not have"
                    ));
                    writer.guarded.extend(logged_columns(fit, reference));
                }
                writer.guard = (!references.is_empty() && !self.allowed.cascades)
                    .then(|| guard(name, &fit.table, &references));
            }
            // Here the children have rows of their own, which a cascade would get ahead of.
            Operation::Update => {
                let references = references_from(catalog, name).into_iter();
                for reference in references.filter(|it| it.key.on_update != ReferenceAction::Restrict) {
                    writer.linked.extend(logged_columns(fit, &reference));
                    self.unlinked.insert((reference.child.clone(), &reference.key.name), reference);
                }
            }
        }
    }

    /// The foreign keys that a DELETE from `parent` sets off.
    fn deleting(&self, parent: &TableName) -> Vec<Reference<'a>> {
        let mut references = references_from(self.present.catalog, parent);
        references.retain(|it| it.key.on_delete != ReferenceAction::Restrict);
        references
    }

    /// `triggers` are names, each with its table and the operation that fires it.
    pub(super) fn refuse_triggers(&self, triggers: &[(String, TableName, String)]) -> Result<()> {
        let fires = |(_, table, verb): &&(_, _, String)| {
            self.verbs.get(table).is_some_and(|verbs| verbs.contains(&**verb))
        };
        let firing: Vec<_> =
            triggers.iter().filter(fires).map(|(name, table, _)| format!("{name} of {table}")).collect();
        if !firing.is_empty() && !self.allowed.triggers {
            bail!(
                "undoing would fire triggers: {}. Drop them for the time, or accept what they do with --allow triggers",
                some_of(firing.iter())
            );
        }
        Ok(())
    }

    /// Only the script can be sure of these, since it runs later, and with an account that sees more.
    pub(super) fn write_checks(&self, checks: &mut Checks, out: &mut Vec<u8>) {
        for (name, verbs) in &self.verbs {
            if !self.allowed.triggers {
                checks.refuse_triggers(name, &Vec::from_iter(verbs.iter().copied()), out);
            }
            if !self.allowed.no_transactions {
                checks.refuse_no_transactions(name, out);
            }
            if !self.allowed.cascades && verbs.contains(verb(Operation::Delete)) {
                checks.refuse_cascades(name, &self.deleting(name), out);
            }
        }
    }

    pub(super) fn notes(&self) -> impl Iterator<Item = String> {
        let left_out = |((name, why), rows): (&(TableName, String), &u64)| {
            format!("the changes of {} of {name} are not undone: {why}", counted(rows, "row"))
        };
        self.left_out.iter().map(left_out).chain(self.notes.iter().cloned())
    }
}
