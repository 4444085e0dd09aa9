//! What is left to copy. Its JSON form is stored in checkpoints, so it may only grow.

use std::collections::BTreeSet;
use std::sync::Arc;

use canal_schema::{Catalog, TableName};
use serde::{Deserialize, Serialize};

use crate::target::Ancestors;
use crate::{Condition, Error, FilterSettings, Result, TableFilter};

/// A checkpoint holds each request whole.
const MAX_TEXT_LEN: usize = 16 << 10;
pub(crate) const SYSTEM_DATABASES: [&str; 4] = ["information_schema", "mysql", "performance_schema", "sys"];

/// Which rows to copy. The default is all that pass the filter.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct SnapshotRequest {
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub tables: String,
    #[serde(default, rename = "where", skip_serializing_if = "String::is_empty")]
    pub condition: String,
    /// An earlier filter, whose tables are left out: those that it included, and those that it excluded.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    except: Option<[String; 2]>,
}

impl SnapshotRequest {
    /// `tables` is a table filter, and `condition` may be empty.
    pub fn new(tables: &str, condition: &str) -> Result<Self> {
        if tables.len().max(condition.len()) > MAX_TEXT_LEN {
            return Err(Error::definite(
                "a snapshot's tables and its condition may each take 16 KiB; split it",
            ));
        }
        tables.parse::<TableFilter>().map_err(Error::definite)?;
        Condition::parse(condition)?;
        Ok(Self { tables: tables.to_owned(), condition: condition.trim().to_owned(), except: None })
    }

    /// The tables that `new` adds to `old`, if the two differ. Only the server can tell whether there are any.
    pub fn of_added(old: &FilterSettings, new: &FilterSettings) -> Result<Option<Self>> {
        let [old, new] = [old, new].map(|it| [&it.tables, &it.exclude_tables].map(TableFilter::to_string));
        if old != new && old.iter().any(|text| text.len() > MAX_TEXT_LEN) {
            return Err(Error::definite("the former filter is over 16 KiB; copy them with `canal snapshot`"));
        }
        Ok((old != new).then(|| Self { except: Some(old), ..Self::default() }))
    }
}

/// The tables of a request.
pub struct Selection<'a> {
    tables: TableFilter,
    filter: &'a FilterSettings,
    except: Option<FilterSettings>,
}

impl<'a> Selection<'a> {
    pub fn new(request: &SnapshotRequest, filter: &'a FilterSettings) -> Result<Self> {
        let parse = |text: &str| text.parse::<TableFilter>().map_err(Error::definite);
        let earlier = |[tables, excluded]: &[String; 2]| -> Result<_> {
            Ok(FilterSettings {
                tables: parse(tables)?,
                exclude_tables: parse(excluded)?,
                ..Default::default()
            })
        };
        Ok(Self {
            tables: parse(&request.tables)?,
            filter,
            except: request.except.as_ref().map(earlier).transpose()?,
        })
    }

    pub fn has(&self, name: &TableName) -> Result<bool> {
        let is_named = match self.tables.is_empty() {
            true => !SYSTEM_DATABASES.contains(&&*name.database),
            false => self.tables.matches(&name.to_string().to_lowercase()).map_err(Error::definite)?,
        };
        let passes =
            |filter: &FilterSettings| filter.passes(&name.database, &name.table).map_err(Error::definite);
        let is_copied = self.filter.target.as_ref().is_none_or(|rules| rules.copies(name));
        Ok(is_named
            && is_copied
            && passes(self.filter)?
            && !self.except.as_ref().map_or(Ok(false), passes)?)
    }
}

/// The snapshots that a subscription has yet to finish, of which the first is under way.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct SnapshotProgress {
    pub jobs: Vec<Job>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub paused: bool,
}

impl SnapshotProgress {
    /// A copy of every table, not yet begun.
    pub fn initial() -> Arc<Self> {
        Arc::new(Self { jobs: vec![Job { is_initial: true, ..Job::default() }], paused: false })
    }

    /// Has the table copied again, after the snapshots that are queued. With `empties`, the target's rows go first.
    pub fn recopy(&mut self, name: &TableName, empties: bool) {
        let is_open = |job: &&mut Job| job.is_recopy && job.empties == empties;
        match self.jobs.iter_mut().rev().take_while(|job| job.is_recopy).find(is_open) {
            Some(job) => job.revisit(name),
            None => self.jobs.push(Job {
                is_recopy: true,
                empties,
                renamed: [name.clone()].into(),
                ..Job::default()
            }),
        }
    }

    /// The tables that are being copied again, or wait for that.
    pub fn recopied(&self) -> impl Iterator<Item = &TableName> {
        let jobs = self.jobs.iter().filter(|job| job.is_recopy);
        jobs.flat_map(|job| job.current.iter().map(|current| &current.table).chain(&job.renamed))
    }

    /// Whether a new stream would have to begin the present table anew, since it has no key.
    pub fn would_start_over(&self) -> bool {
        let current = self.jobs.first().and_then(|job| job.current.as_ref());
        !self.paused && current.is_some_and(|current| current.key.is_empty() && current.rows > 0)
    }
}

/// Tables are taken in the order of their names, so its size does not depend on their number.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Job {
    pub request: SnapshotRequest,
    /// The last name that has had its turn.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub passed: Option<TableName>,
    /// Names that come out of turn, such as those that were given to another table after theirs.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub renamed: BTreeSet<TableName>,
    /// The consumer begins with it.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_initial: bool,
    /// It copies only those, for a target that cannot work out their new values from a statement.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_recopy: bool,
    /// The target may also have rows of them that the source has not.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub empties: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub current: Option<Current>,
    pub tables_done: u64,
    pub rows: u64,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Current {
    pub table: TableName,
    /// The names and types of the columns that `after` is a value of. Empty until the start is told.
    pub key: Vec<String>,
    /// The last key that was delivered.
    pub after: Option<Key>,
    pub rows: u64,
}

/// The value of each column of a key as SELECT sends it, in hexadecimal.
pub type Key = Vec<String>;

impl Current {
    pub fn new(table: TableName) -> Self {
        Self { table, key: Vec::new(), after: None, rows: 0 }
    }
}

impl Job {
    /// Whether the consumer has had no rows of its tables before.
    pub fn is_first_copy(&self) -> bool {
        self.is_initial || self.request.except.is_some()
    }

    fn is_ahead(&self, name: &TableName) -> bool {
        !self.is_recopy && self.passed.as_ref().is_none_or(|passed| name > passed)
    }

    /// Whether the table is yet to be begun.
    pub fn awaits(&self, name: &TableName, selection: &Selection<'_>) -> bool {
        (self.is_ahead(name) || self.renamed.contains(name)) && selection.has(name).unwrap_or(false)
    }

    /// A target applies cascades by the rows that it has. One that passes through a table in the middle would
    /// stop short of `name`, were that copied first.
    fn must_wait(&self, name: &TableName, catalog: &Catalog, selection: &Selection<'_>) -> bool {
        let is_missing = |it: &TableName| {
            it != name && self.awaits(it, selection) && !Ancestors::of(catalog, it).is_empty()
        };
        selection.filter.feeds_sql_target() && Ancestors::of(catalog, name).names().any(is_missing)
    }

    /// Moves on to a table that exists and is wanted, unless the current one is. False if none is left.
    pub fn choose(&mut self, catalog: &Catalog, selection: &Selection<'_>) -> Result<bool> {
        loop {
            if let Some(Current { table, .. }) = &self.current
                && catalog.table(table).is_some()
                && selection.has(table)?
            {
                return Ok(true);
            }
            let next = self.next(catalog, selection)?;
            self.current = next.map(Current::new);
            if self.current.is_none() {
                return Ok(false);
            }
        }
    }

    fn next(&mut self, catalog: &Catalog, selection: &Selection<'_>) -> Result<Option<TableName>> {
        if let Some(name) = self.renamed.iter().find(|it| !self.must_wait(it, catalog, selection)).cloned() {
            return Ok(self.renamed.take(&name));
        }
        for (name, _) in catalog.tables() {
            if self.is_ahead(name) && selection.has(name)? {
                self.passed = Some(name.clone());
                if !self.must_wait(name, catalog, selection) {
                    return Ok(Some(name.clone()));
                }
                self.renamed.insert(name.clone());
            }
        }
        // Those that are left wait for each other.
        Ok(self.renamed.pop_first())
    }

    /// A change of the filter that added no table is no news.
    pub fn is_worth_telling(&self) -> bool {
        self.request.except.is_none() || self.tables_done > 0
    }

    /// How many tables are not finished.
    pub fn tables_left(&self, catalog: &Catalog, selection: &Selection<'_>) -> u64 {
        let left = catalog.tables().filter(|(name, _)| self.awaits(name, selection));
        left.count() as u64 + u64::from(self.current.is_some())
    }

    /// Rows have come under `name` without passing through the binlog.
    pub fn revisit(&mut self, name: &TableName) {
        let is_ahead = self.is_ahead(name);
        match &mut self.current {
            Some(current) if current.table == *name => *current = Current::new(name.clone()),
            _ if is_ahead => {}
            _ => drop(self.renamed.insert(name.clone())),
        }
    }
}
