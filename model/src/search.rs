//! Which transactions somebody looks for, and what a stream tells of those that it finds.

use std::fmt;
use std::str::FromStr;

use canal_protocol::{Gtid, GtidSet, Position};
use canal_schema::Statement;

/// The transactions of a stream. The rows of the others are not decoded, so their tables need not be known.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Search {
    /// The first that is wanted.
    pub since: Option<Bound>,
    /// The first that is no longer wanted.
    pub until: Option<Bound>,
    pub only: Option<Transactions>,
    pub except: Option<GtidSet>,
    /// Where reading stops: the end that the binlog had when the search began.
    pub end: Option<Position>,
    /// The rows are only counted, which needs no names or types of columns.
    pub only_counts: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Bound {
    /// In microseconds since the epoch.
    Time(u64),
    At(Position),
}

impl Bound {
    #[inline]
    fn is_reached(&self, opening: &Opening) -> bool {
        match self {
            Self::Time(time) => opening.time >= *time,
            Self::At(position) => opening.position >= *position,
        }
    }
}

impl Search {
    #[inline]
    pub fn wants(&self, opening: &Opening) -> bool {
        let is_among = |set: &GtidSet| opening.gtid.as_ref().is_some_and(|gtid| has(set, gtid));
        self.since.as_ref().is_none_or(|since| since.is_reached(opening))
            && !self.until.as_ref().is_some_and(|until| until.is_reached(opening))
            && self.only.as_ref().is_none_or(|only| only.has(opening))
            && !self.except.as_ref().is_some_and(is_among)
    }

    /// Whether no later transaction can be wanted. Only commit times are in the order of the log.
    #[inline]
    pub fn ends_before(&self, opening: &Opening, is_commit_time: bool) -> bool {
        let is_ordered = |until: &&Bound| is_commit_time || matches!(until, Bound::At(_));
        self.until.as_ref().filter(is_ordered).is_some_and(|until| until.is_reached(opening))
    }
}

fn has(set: &GtidSet, gtid: &Gtid) -> bool {
    let mut one = GtidSet::default();
    one.insert(gtid);
    set.covers(&one)
}

/// Transactions by GTID or position, parsed from `uuid:5-7,0-1-12,mysql-bin.000042:1234`.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Transactions {
    /// Sorted.
    pub positions: Vec<Position>,
    mysql: GtidSet,
    /// A set of MariaDB's stands for all transactions up to its GTIDs, so each of these has just one.
    mariadb: Vec<GtidSet>,
}

impl Transactions {
    fn has(&self, opening: &Opening) -> bool {
        self.positions.binary_search(&opening.position).is_ok()
            || match &opening.gtid {
                Some(gtid @ Gtid::MariaDb { .. }) => {
                    let mut one = GtidSet::default();
                    one.insert(gtid);
                    self.mariadb.contains(&one)
                }
                Some(gtid) => has(&self.mysql, gtid),
                None => false,
            }
    }

    pub fn count(&self) -> u64 {
        let runs = self.mysql.intervals().map(|(.., numbers)| numbers.end() - numbers.start() + 1);
        runs.fold((self.positions.len() + self.mariadb.len()) as u64, u64::saturating_add)
    }

    pub fn has_gtids(&self) -> bool {
        !(self.mysql.is_empty() && self.mariadb.is_empty())
    }

    /// Whether any of the GTIDs is among the `executed`.
    pub fn meets(&self, executed: &GtidSet) -> bool {
        self.mariadb.iter().any(|one| executed.covers(one))
            || self.mysql.intervals().any(|(uuid, tag, ours)| {
                let mut same = executed.intervals().filter(|it| (it.0, it.1) == (uuid, tag));
                same.any(|(.., theirs)| ours.start() <= theirs.end() && theirs.start() <= ours.end())
            })
    }
}

impl FromStr for Transactions {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let mut all = Self::default();
        for item in text.split(',').map(str::trim).filter(|item| !item.is_empty()) {
            match (item.parse::<GtidSet>(), parse_position(item).filter(|_| item.contains(':'))) {
                (Ok(set), _) if item.contains(':') => {
                    set.intervals().for_each(|(uuid, tag, run)| all.mysql.insert_interval(*uuid, tag, run));
                }
                (Ok(one), _) => all.mariadb.extend((!all.mariadb.contains(&one)).then_some(one)),
                (_, Some(position)) => all.positions.push(position),
                _ => {
                    return Err(format!(
                        "`{item}` is neither a GTID, such as uuid:5-7 or 0-1-5, nor a position, such as \
                         mysql-bin.000042:1234"
                    ));
                }
            }
        }
        all.positions.sort();
        all.positions.dedup();
        if all.count() == 0 { Err("name a GTID or a position".to_owned()) } else { Ok(all) }
    }
}

/// Reads `mysql-bin.000042:1234`, or a file's name for its start.
pub fn parse_position(text: &str) -> Option<Position> {
    let (file, offset) = text.rsplit_once(':').unwrap_or((text, "4"));
    // A position names a file without its folder.
    let file = file.rsplit('/').next()?;
    let is_file = file.contains('.') && !file.contains(':');
    Some(Position::new(file, offset.parse().ok().filter(|_| is_file)?))
}

/// The start of a transaction, or of a lone statement.
#[derive(Clone, Debug)]
pub struct Opening {
    /// How many of the batch's changes come before it.
    pub after: usize,
    pub position: Position,
    pub gtid: Option<Gtid>,
    /// In microseconds: when it committed, or where that is not logged, when the statement that committed it began.
    pub time: u64,
    /// 0 if it is not logged.
    pub thread_id: u32,
    /// That of its statements.
    pub sql_mode: u64,
}

/// What [`Transactions`] knows it by.
impl fmt::Display for Opening {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.gtid {
            Some(gtid) => gtid.fmt(f),
            None => self.position.fmt(f),
        }
    }
}

/// What a search adds to a batch.
#[derive(Debug, Default)]
pub struct Found {
    /// One for each transaction that has changes in the batch, though it may have begun in an earlier one.
    pub openings: Vec<Opening>,
    /// How many wanted transactions have ended, with or without changes that pass the filters.
    pub count: u64,
    /// No later transaction is wanted.
    pub is_over: bool,
    /// Those of all transactions, wanted or not.
    pub ddl: Ddl,
}

/// The statements that define tables, in the order of the log.
#[derive(Debug, Default)]
pub struct Ddl {
    positions: Vec<Position>,
    statements: Vec<Statement>,
}

impl Ddl {
    /// A stretch of the log may have no more, since they are kept in memory.
    const MAX: usize = 200_000;

    pub fn push(&mut self, position: Position, statement: Statement) {
        if statement.defines() && self.positions.len() <= Self::MAX {
            self.positions.push(position);
            self.statements.push(statement);
        }
    }

    pub fn append(&mut self, more: Self) -> crate::Result<()> {
        self.positions.extend(more.positions);
        self.statements.extend(more.statements);
        self.check()
    }

    /// Fails if any was left out.
    pub fn check(&self) -> crate::Result<()> {
        match self.positions.len() > Self::MAX {
            true => Err(crate::Error::definite(format_args!(
                "more than {} statements of DDL follow the start; begin later, or read fewer binlog files",
                Self::MAX
            ))),
            false => Ok(()),
        }
    }

    /// How many begin before `position`.
    pub fn count_before(&self, position: &Position) -> usize {
        self.positions.partition_point(|it| it < position)
    }

    pub fn statements(&self) -> &[Statement] {
        &self.statements
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const UUID: &str = "3e11fa47-71ca-11e1-9e33-c80aa9429562";

    #[test]
    fn transactions_are_named_by_gtids_and_positions() {
        let named: Transactions =
            format!(" {UUID}:5-7:9, 0-1-5,0-1-8 ,bin.000002:120,0-1-5,").parse().unwrap();
        assert_eq!(named.count(), 7);
        let meets = |executed: &str| named.meets(&executed.parse().unwrap());
        assert!(meets("0-2-5") && meets(&format!("{UUID}:1-5")));
        assert!(!meets("0-1-4") && !meets(&format!("{UUID}:1-4:8")));
        for text in ["", "bin.000002", "bin.000002:x", "5", "0-1", UUID] {
            assert!(text.parse::<Transactions>().is_err(), "{text}");
        }
    }
}
