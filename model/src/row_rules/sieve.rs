//! Decides what becomes of each row of one table.

use canal_binlog::Operation::{self, Delete, Insert, Update};
use canal_binlog::{Cell, Layout, Mismatch, Row, Rows, State, TextOptions};
use canal_protocol::Position;
use canal_schema::{Column, Table};
use jiff::tz::TimeZone;

use super::{RowRules, absent, place_of};
use crate::condition::Predicate;
use crate::{Error, FilterError, TablePlan};

#[derive(Debug)]
pub struct Sieve {
    /// Decodes just the columns that decide, unmasked.
    layout: Layout,
    condition: Option<Predicate>,
    /// The columns of the condition.
    tested: Vec<usize>,
    watched: Option<Vec<usize>>,
    key: Vec<usize>,
    splits_key_changes: bool,
    /// The columns whose mask needs their whole value.
    derived: Vec<usize>,
}

impl Sieve {
    /// `None` if every row passes as it is. `stored` is the table without its masks.
    pub(super) fn new(
        rules: &RowRules,
        plan: &TablePlan,
        stored: &Table,
        mut derived: Vec<usize>,
        options: &TextOptions,
        compile: impl Fn(&Table, &TextOptions, &dyn Fn(&Column) -> bool) -> Result<Layout, Mismatch>,
    ) -> Result<Option<Self>, FilterError> {
        let mut tested = Vec::new();
        let condition = condition(rules, plan, stored, &options.time_zone, &mut tested)?;
        let watched = watched(rules, plan, stored)?;
        let key = if rules.split_key_changes || watched.is_some() {
            plan.key().columns().to_vec()
        } else {
            Vec::new()
        };
        // Only a JSON value can be logged in part.
        derived.retain(|&column| stored.columns[column].kind == canal_schema::Kind::Json);
        if condition.is_none() && watched.is_none() && key.is_empty() && derived.is_empty() {
            return Ok(None);
        }
        let decides = |column: &Column| {
            tested
                .iter()
                .chain(watched.iter().flatten())
                .chain(&key)
                .any(|&it| stored.columns[it].name == column.name)
        };
        // In UTC, no two instants have the same text.
        let options = TextOptions { time_zone: TimeZone::UTC, enum_labels: true, ..options.clone() };
        let layout = compile(stored, &options, &decides).map_err(|cause| FilterError(cause.to_string()))?;
        Ok(Some(Self {
            layout,
            condition,
            tested,
            watched,
            key,
            splits_key_changes: rules.split_key_changes,
            derived,
        }))
    }

    /// What is sent in place of `rows`, in order.
    pub fn sift(&self, plan: &TablePlan, rows: Rows, at: impl Fn() -> Position) -> crate::Result<Vec<Rows>> {
        let parts = self.sift_in(plan, &rows, &mut Row::default(), at)?;
        Ok(parts.unwrap_or_else(|| vec![rows]))
    }

    /// As [`Sieve::sift`], with `row` as room to work in. `None` if the rows are sent as they are.
    pub fn sift_in<'a>(
        &self,
        plan: &TablePlan,
        rows: &'a Rows,
        row: &mut Row<'a>,
        at: impl Fn() -> Position,
    ) -> crate::Result<Option<Vec<Rows>>> {
        let lacks = |column: usize, need: &str| {
            Error::definite(format_args!(
                "the rows of {} at {} were logged without the whole of `{}`, which {need}. Set binlog_row_image to \
                 FULL, then reload the table and move past these rows with `canal position set`; or drop the rule",
                plan.name,
                at(),
                plan.table.columns[column].name
            ))
        };
        if !rows.fits(&self.layout) {
            return Err(Error::damaged(&at(), "a rows event and its table map differ in their column count"));
        }
        let is_logged =
            |column| if rows.operation == Insert { rows.has_after(column) } else { rows.has_before(column) };
        if let Some(&column) = self.tested.iter().find(|&&column| !is_logged(column)) {
            return Err(lacks(column, "a condition tests"));
        }
        let is_partial = |column| rows.has_after(column) && !rows.tells_new_value(&self.layout, column);
        if let Some(&column) = self.derived.iter().find(|&&column| is_partial(column)) {
            return Err(lacks(column, "its mask needs"));
        }
        let judges_updates = self.watched.is_some() || !self.key.is_empty();
        if self.condition.is_none() && !(rows.operation == Update && judges_updates) {
            return Ok(None);
        }
        let is_unsure =
            |column| rows.operation == Update && rows.has_after(column) && !rows.has_before(column);
        if let Some(&column) = self.key.iter().find(|&&column| self.splits_key_changes && is_unsure(column)) {
            return Err(lacks(column, "tells whether the key has changed"));
        }

        let parts = rows.sift_in(&self.layout, row, |row| self.judge(rows.operation, row));
        let parts = parts.map_err(|cause| Error::damaged(&at(), cause))?;
        if rows.operation == Update
            && parts.iter().flatten().any(|part| part.operation == Insert)
            && let Some(column) =
                plan.layout.wanted().find(|&column| !rows.tells_new_value(&plan.layout, column))
        {
            return Err(lacks(column, "an update needs to be sent as an insert"));
        }
        Ok(parts)
    }

    fn judge(&self, operation: Operation, row: &Row<'_>) -> &'static [Operation] {
        let was_in = operation != Insert && self.holds(row, |column| row.old(column));
        let is_in = operation != Delete && self.holds(row, |column| row.latest(column));
        let changes =
            |columns: &[usize]| row.after.iter().any(|it| it.updated && columns.contains(&it.column));
        match (was_in, is_in) {
            (false, false) => &[],
            (false, true) => &[Insert],
            (true, false) => &[Delete],
            // A consumer that missed a new key could not find the row again.
            _ if changes(&self.key) => {
                if self.splits_key_changes {
                    &[Delete, Insert]
                } else {
                    &[Update]
                }
            }
            _ if self.watched.as_deref().is_none_or(changes) => &[Update],
            _ => &[],
        }
    }

    fn holds<'r>(&self, row: &Row<'_>, cell: impl Fn(usize) -> Option<&'r Cell<'r>>) -> bool {
        let image = |column| cell(column).filter(|it| it.state != State::Null).map(|it| row.text(it));
        self.condition.as_ref().is_none_or(|condition| condition.truth(&image) == Some(true))
    }
}

/// All the conditions that name the table. Their columns are added to `tested`.
fn condition(
    rules: &RowRules,
    plan: &TablePlan,
    stored: &Table,
    zone: &TimeZone,
    tested: &mut Vec<usize>,
) -> Result<Option<Predicate>, FilterError> {
    let mut parts = Vec::new();
    for condition in rules.conditions.0.of(&plan.name)? {
        parts.push(condition.compile(&plan.name, stored, zone, tested)?);
    }
    Ok(if parts.len() > 1 { Some(Predicate::All(parts)) } else { parts.pop() })
}

/// `None` if no rule names the table, or it lacks all the columns that they name.
fn watched(rules: &RowRules, plan: &TablePlan, stored: &Table) -> Result<Option<Vec<usize>>, FilterError> {
    const REMEDY: &str = "correct the list, or put `?` behind the name if the table may lack it";
    let mut watched = Vec::new();
    for named in rules.watches.0.of(&plan.name)?.into_iter().flatten() {
        match place_of(stored, &named.name) {
            None if !named.is_optional => {
                return Err(absent(&plan.name, &named.name, "a watch list", REMEDY));
            }
            place => watched.extend(place),
        }
    }
    Ok((!watched.is_empty()).then_some(watched))
}
