//! From table maps to plans: the filter, the cross-check against the catalog, and a cache of both.

mod cloud;

use std::collections::HashMap;
use std::sync::Arc;

use canal_binlog::{Layout, TableMap, TextOptions};
use canal_protocol::Position;
use canal_schema::{Column, Definition, Dialect, Kind, Presumption, Table, TableName};

use super::Rules;
use crate::log::Located;
use crate::{Error, Result, Schema, TablePlan};

/// A server numbers a table anew each time it opens it, so old numbers pile up.
const MAX_CACHED: usize = 16_384;

pub(super) enum Lookup<'a> {
    Plan(&'a Arc<TablePlan>),
    /// The rows are not wanted.
    Dropped,
    /// The rows are wanted, but the catalog cannot name their columns, for this reason.
    Undefined(TableName, TableMap, String),
}

/// How much of a table the filters let through.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Share {
    Whole,
    Less,
    /// Nothing, since it is a cluster's own.
    OfCluster,
}

struct Mapped {
    body: Box<[u8]>,
    name: TableName,
    dialect: Dialect,
    passes: bool,
    share: Share,
    /// Made when rows first come, and kept for as long as the table's definition stays.
    verdict: Option<Verdict>,
}

struct Verdict {
    /// Weak, so that old versions of the catalog are freed.
    checked_against: std::sync::Weak<Schema>,
    definition: Option<Definition>,
    presumption: Option<Presumption>,
    plan: Option<Arc<TablePlan>>,
}

#[derive(Default)]
pub(super) struct Tables {
    by_id: HashMap<u64, Mapped, foldhash::fast::RandomState>,
}

impl Tables {
    /// Call it between transactions only.
    #[inline]
    pub(super) fn trim(&mut self) {
        if self.by_id.len() > MAX_CACHED {
            self.by_id.clear();
        }
    }

    #[inline]
    pub(super) fn map(&mut self, located: &Located<'_>, rules: &Rules) -> Result<Share> {
        let body = located.event.body;
        let id = located.check(TableMap::id(body))?;
        if let Some(known) = self.by_id.get(&id).filter(|known| *known.body == *body) {
            return Ok(known.share);
        }
        let (database, table) = located.check(TableMap::names(body))?;
        let passes = rules.filter.passes(database, table).map_err(Error::definite)?;
        let (name, dialect) = (TableName::new(database, table), located.dialect(rules.fold_names));
        let share = match () {
            () if passes && !rules.filter.hides_part_of(&name) => Share::Whole,
            () if canal_model::is_cluster_table(table) => Share::OfCluster,
            () => Share::Less,
        };
        self.by_id.insert(id, Mapped { body: body.into(), name, dialect, passes, share, verdict: None });
        Ok(share)
    }

    /// The plan for rows of table `id` at the position `at`.
    #[inline]
    pub(super) fn look_up(
        &mut self,
        id: u64,
        schema: &Arc<Schema>,
        rules: &Rules,
        at: impl Fn() -> Position,
    ) -> Result<Lookup<'_>> {
        let mapped = self
            .by_id
            .get_mut(&id)
            .ok_or_else(|| Error::damaged(&at(), "rows come without their table map"))?;
        if !mapped.passes {
            return Ok(Lookup::Dropped);
        }
        if mapped
            .verdict
            .as_ref()
            .is_none_or(|verdict| verdict.checked_against.as_ptr() != Arc::as_ptr(schema))
            && let Some(reason) = mapped.judge(schema, rules, &at())?
        {
            return Ok(Lookup::Undefined(mapped.catalog_name(), mapped.parse(&at())?, reason));
        }
        Ok(mapped
            .verdict
            .as_ref()
            .and_then(|verdict| verdict.plan.as_ref())
            .map_or(Lookup::Dropped, Lookup::Plan))
    }

    /// Has the last word on table `id`, once the server has been asked. With no definition, what the table
    /// map proves is used; failing that, `reason` is an error, or a warning if the rows may be dropped.
    pub(super) fn settle(
        &mut self,
        id: u64,
        schema: &Arc<Schema>,
        rules: &Rules,
        at: &Position,
        reason: &str,
    ) -> Result<Option<Arc<TablePlan>>> {
        let Some(mapped) = self.by_id.get_mut(&id) else { return Ok(None) };
        if mapped.judge(schema, rules, at)?.is_some() {
            let mut map = mapped.parse(at)?;
            match mapped.proven_by(&mut map, schema, rules) {
                Some(table) => mapped.compile(&map, table, schema, rules, at)?,
                None => mapped.give_up(schema, rules, at, reason)?,
            }
        }
        Ok(mapped.verdict.as_ref().and_then(|verdict| verdict.plan.clone()))
    }
}

impl Mapped {
    fn catalog_name(&self) -> TableName {
        TableName::new(self.dialect.fold(&self.name.database), self.dialect.fold(&self.name.table))
    }

    fn settle(&mut self, schema: &Arc<Schema>, plan: Option<Arc<TablePlan>>) {
        let definition = schema.catalog.table(&self.catalog_name()).cloned();
        let presumption = schema.catalog.presumption(&self.catalog_name()).cloned();
        self.verdict =
            Some(Verdict { checked_against: Arc::downgrade(schema), definition, presumption, plan });
    }

    /// Brings the verdict up to date, or says why the table has no definition.
    #[cold]
    fn judge(&mut self, schema: &Arc<Schema>, rules: &Rules, at: &Position) -> Result<Option<String>> {
        let definition = schema.catalog.table(&self.catalog_name());
        let presumption = schema.catalog.presumption(&self.catalog_name());
        if let Some(verdict) = &mut self.verdict
            && (verdict.definition.as_ref(), verdict.presumption.as_ref()) == (definition, presumption)
        {
            verdict.checked_against = Arc::downgrade(schema);
            return Ok(None);
        }
        let map = self.parse(at)?;
        if rules.filter.search.as_ref().is_some_and(|search| search.only_counts)
            && let Some(layout) = Layout::for_counting(&map, self.dialect)
        {
            self.settle(
                schema,
                Some(Arc::new(TablePlan::new(self.name.clone(), Arc::default(), layout, map))),
            );
            return Ok(None);
        }
        let known = match definition {
            Some(Definition::Known(table)) => self.as_logged(table, &map, rules),
            Some(Definition::Unknown(reason)) => return Ok(Some(reason.to_string())),
            None => return Ok(Some("no definition of it has been seen".to_owned())),
        };
        let table = map.definition(self.dialect, Some(&known)).map_or(known, Arc::new);
        self.compile(&map, table, schema, rules, at).map(|()| None)
    }

    /// `table` with all that the server logs of it and no DDL tells.
    fn as_logged(&self, table: &Arc<Table>, map: &TableMap, rules: &Rules) -> Arc<Table> {
        let mut table = table.clone();
        // Elsewhere a column too many is one that was added outside the binlog.
        if rules.hidden_row_id.is_some() || self.dialect.version <= 80018 {
            map.add_index_columns(&mut table, self.dialect);
        }
        map.widen_utf8(&mut table, self.dialect);
        cloud::with_row_id(&table, map, rules.hidden_row_id, self.dialect)
    }

    /// The definition of a table that neither the catalog nor the server knows.
    fn proven_by(&self, map: &mut TableMap, schema: &Schema, rules: &Rules) -> Option<Arc<Table>> {
        let (name, catalog) = (self.catalog_name(), &schema.catalog);
        if let Some(presumption) = catalog.presumption(&name)
            && let table = self.as_logged(&presumption.table, map, rules)
            && map.check(&table).is_ok()
        {
            if presumption.needs_charsets {
                map.doubt_charsets();
            }
            return Some(table);
        }
        let mut heartbeats = cloud::heartbeat_tables(&name, catalog, self.dialect).into_iter();
        map.definition(self.dialect, None)
            .or_else(|| heartbeats.find(|it| map.check(it).is_ok()))
            .map(Arc::new)
    }

    fn parse(&self, at: &Position) -> Result<TableMap> {
        TableMap::parse(&self.body, self.dialect.mariadb).map_err(|cause| Error::damaged(at, cause))
    }

    fn compile(
        &mut self,
        map: &TableMap,
        mut table: Arc<Table>,
        schema: &Arc<Schema>,
        rules: &Rules,
        at: &Position,
    ) -> Result<()> {
        if self.dialect.mariadb {
            map.mark_old_temporals(&mut table);
        }
        let name = self.name.clone();
        let options = TextOptions {
            time_zone: rules.values.time_zone.0.clone(),
            enum_labels: rules.values.enum_labels,
            bare_json_doubles: self.dialect.version < 80004,
        };
        let wanted = |column: &Column| rules.filter.keeps_column(&name.database, &name.table, &column.name);
        match Layout::new(map, &table, &options, wanted) {
            Ok(layout) => {
                let mut plan = TablePlan::new(name, table, layout, map.clone());
                let ruled = rules.filter.rows.apply(&mut plan, &options, |table, options, wanted| {
                    Layout::new(map, table, options, wanted)
                });
                ruled.map_err(|cause| Error::definite(format_args!("at {at}, {cause}")))?;
                warn_of_lost_letters(&plan, &options);
                self.settle(schema, Some(Arc::new(plan)));
            }
            Err(mismatch) => {
                self.give_up(schema, rules, at, &format!("its rows do not match its definition: {mismatch}"))?
            }
        }
        Ok(())
    }

    fn give_up(&mut self, schema: &Arc<Schema>, rules: &Rules, at: &Position, reason: &str) -> Result<()> {
        let problem = format!("the columns of {} at {at} are not known: {reason}", self.name);
        if !rules.filter.skip_unknown_tables {
            return Err(Error::definite(format_args!("{problem}. {}", rules.unknown_table_remedy)));
        }
        tracing::warn!("{problem}. Its rows are dropped, as the settings allow");
        self.settle(schema, None);
        Ok(())
    }
}

/// Labels matter if they are delivered, or if row rules may look at them.
pub(crate) fn warn_of_lost_letters(plan: &TablePlan, options: &TextOptions) {
    let uses_labels = options.enum_labels || plan.sieve.is_some();
    for column in plan.table.columns.iter().filter(|it| uses_labels && may_have_lost_letters(it)) {
        tracing::warn!(
            "a label of `{}` in {} has a `?`, which is also what SHOW CREATE TABLE makes of an emoji. If it is one, \
             give the table's CREATE to `canal schema reset`. binlog_row_metadata=FULL mends all but copied rows",
            column.name,
            plan.name
        );
    }
}

fn may_have_lost_letters(column: &Column) -> bool {
    matches!(&column.kind, Kind::Enum { labels } | Kind::Set { labels } if labels.iter().any(|it| it.contains('?')))
        && column.charset.is_some_and(|charset| charset.max_len() == 4)
}
