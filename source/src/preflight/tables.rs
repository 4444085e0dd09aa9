//! Which tables the filters match, and whether those can be read and are logged.

use std::collections::BTreeSet;

use canal_schema::TableName;

use super::{Concern, Demands, Finding, Level, Visit, counted};
use crate::link::quote_name;
use crate::{Error, FilterSettings, Result, TableFilter};

/// Privileges are tested before existence, so a name that nothing has tells what is granted around it.
const NOTHING: &str = "canal check: no such name";
const DENIED: [u16; 3] = [1044, 1142, 1143];
const SHOWN: usize = 5;

/// What a privilege is granted on. `None` is `*`.
#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord)]
struct Scope {
    database: Option<String>,
    table: Option<String>,
}

impl Scope {
    /// The least that holds every table that `expression` can match.
    fn of(expression: &str) -> Self {
        let literal = |name: &str| {
            let is_literal =
                !name.is_empty() && name.chars().all(|c| c.is_alphanumeric() || "_-".contains(c));
            is_literal.then(|| name.to_owned())
        };
        // An unescaped dot is taken as meant, unless it is repeated.
        let parts = expression.split_once('.').filter(|(_, table)| !table.starts_with(['*', '+', '?', '{']));
        let (database, table) = parts.filter(|_| !expression.contains('|')).unwrap_or_default();
        let database = literal(database.strip_suffix('\\').unwrap_or(database));
        Self { table: literal(table).filter(|_| database.is_some()), database }
    }

    /// A filter matches in any letter case, but a privilege may not.
    fn spelled_as_in(mut self, tables: &[TableName]) -> Self {
        let is =
            |ours: &Option<String>, name: &str| ours.as_ref().is_some_and(|it| it.eq_ignore_ascii_case(name));
        for name in tables {
            if is(&self.database, &name.database) {
                self.database = Some(name.database.clone());
                if is(&self.table, &name.table) {
                    self.table = Some(name.table.clone());
                    break;
                }
            }
        }
        self
    }

    fn written(&self, any: &str) -> String {
        [&self.database, &self.table].map(|name| name.as_deref().map_or(any.to_owned(), quote_name)).join(".")
    }
}

fn some_of(names: impl ExactSizeIterator<Item = impl ToString>) -> String {
    let more = names.len().saturating_sub(SHOWN);
    let shown = names.take(SHOWN).map(|name| name.to_string()).collect::<Vec<_>>().join(", ");
    if more == 0 { shown } else { format!("{shown} and {more} more") }
}

fn matching<'a>(filter: &TableFilter, tables: &[&'a TableName]) -> Result<Vec<&'a TableName>> {
    let mut matched = Vec::new();
    for &name in tables {
        let subject = format!("{}.{}", name.database, name.table).to_lowercase();
        matched.extend(filter.matches(&subject).map_err(Error::definite)?.then_some(name));
    }
    Ok(matched)
}

impl Visit<'_> {
    pub(super) async fn tables(&mut self, demands: &Demands<'_>) -> Result<()> {
        // A table that is being altered is passed over, not waited for.
        self.connection.query("SET NAMES utf8mb4, lock_wait_timeout = 1").await?;
        let visible = self.connection.tables().await?;
        let mut scopes = BTreeSet::new();
        for (_, FilterSettings { tables, .. }) in demands.filters {
            scopes.extend(tables.items().map(|item| Scope::of(item).spelled_as_in(&visible)));
            scopes.extend(tables.is_empty().then(Scope::default));
        }
        // A table on which the account has no privilege is not even listed, so whole scopes are tried first.
        let closed = self.denied(Vec::from_iter(scopes)).await?;
        let mut wanted = BTreeSet::new();
        // Where nothing can be seen, no filter is to blame.
        for (sink, filter) in demands.filters.iter().filter(|_| closed.is_empty() || !visible.is_empty()) {
            wanted.extend(self.filter(sink.as_ref(), filter, &visible, demands.is_member)?);
        }
        self.select(&wanted, closed).await?;
        self.logged(&wanted).await
    }

    fn filter<'t>(
        &mut self,
        sink: Option<&String>,
        filter: &FilterSettings,
        visible: &'t [TableName],
        is_member: bool,
    ) -> Result<Vec<&'t TableName>> {
        let (text, concern) = (filter.tables.to_string().to_lowercase(), Concern::Tables(sink.cloned()));
        // The server's own tables would hide that a filter matches nothing of the user's.
        let counts = |name: &&TableName| {
            !["mysql", "sys"].contains(&&*name.database) || text.contains(&*name.database)
        };
        let all: Vec<_> = visible.iter().filter(counts).collect();
        let included = if filter.tables.is_empty() { all.clone() } else { matching(&filter.tables, &all)? };
        let excluded = BTreeSet::from_iter(matching(&filter.exclude_tables, &included)?);
        let matched: Vec<_> = included.iter().copied().filter(|name| !excluded.contains(name)).collect();

        let mut idle = Vec::new();
        for item in filter.tables.items().filter(|_| !is_member || included.is_empty()) {
            if matching(&item.parse().map_err(Error::definite)?, &included)?.is_empty() {
                idle.push(format!("`{item}`"));
            }
        }
        if !idle.is_empty() {
            let seen = if all.is_empty() { "none".to_owned() } else { some_of(all.iter()) };
            let message = format!("no table matches {}; the account sees {seen}", some_of(idle.iter()));
            let remedy = "unless the table is yet to be made, correct the expression, which must match the whole of \
                          schema.table";
            self.findings.push(Finding::warning(concern, message).remedy(remedy));
        }
        let whose = sink.map_or("the filter".to_owned(), |name| format!("the filter of the sink {name}"));
        if !matched.is_empty() {
            let (count, names) = (counted(matched.len(), "table"), some_of(matched.iter()));
            self.findings.push(Finding::fine(format_args!("{whose} matches {count}: {names}")));
        } else if !included.is_empty() {
            let message =
                format!("every table that {whose} matches is excluded: {}", some_of(included.iter()));
            self.findings.push(Finding::warning(Concern::ExcludeTables, message).remedy("exclude fewer"));
        } else if idle.is_empty() {
            self.findings.push(Finding::fine(format_args!("{whose} takes all tables, and none is seen yet")));
        }
        Ok(matched)
    }

    async fn denied(&mut self, scopes: Vec<Scope>) -> Result<Vec<Scope>> {
        let probe = |scope: &Scope| format!("SELECT * FROM {} LIMIT 0", scope.written(&quote_name(NOTHING)));
        let answers = self.connection.query_each(&scopes.iter().map(probe).collect::<Vec<_>>()).await?;
        let is_denied = |answer: Result<_>| answer.is_err_and(|error| error.is_refusal(&DENIED));
        Ok(scopes
            .into_iter()
            .zip(answers)
            .filter_map(|(scope, answer)| is_denied(answer).then_some(scope))
            .collect())
    }

    async fn select(&mut self, wanted: &BTreeSet<&TableName>, mut closed: Vec<Scope>) -> Result<()> {
        if closed.is_empty() {
            self.findings.push(Finding::fine("the account may read all that is matched"));
            return Ok(());
        }
        if closed.contains(&Scope::default()) {
            closed = vec![Scope::default()];
        }
        let own = |name: &&TableName| Scope {
            database: Some(name.database.clone()),
            table: Some(name.table.clone()),
        };
        let unreadable = self.denied(wanted.iter().map(own).collect()).await?;
        let names = |scopes: &[Scope]| some_of(scopes.iter().map(|scope| scope.written("*")));
        let is_sure = wanted.is_empty() || closed.iter().any(|scope| scope.table.is_some());
        let (level, message) = if !unreadable.is_empty() {
            (
                Level::Error,
                format!(
                    "the account lacks SELECT on {}, so it cannot read their columns",
                    names(&unreadable)
                ),
            )
        } else if is_sure {
            (
                Level::Error,
                format!("the account lacks SELECT on {}, so it cannot see the tables", names(&closed)),
            )
        } else {
            let message = format!(
                "the account lacks SELECT on {}; a table that it cannot see stops the stream",
                names(&closed)
            );
            (Level::Warning, message)
        };
        let grants =
            closed.iter().map(|scope| format!("GRANT SELECT ON {} TO {}", scope.written("*"), self.account));
        let finding =
            Finding::new(level, Concern::User, message).remedy("narrow the filter, or grant it:").sql(grants);
        self.findings.push(finding);
        Ok(())
    }

    /// The server's own filter, of which a stream sees only the silence.
    async fn logged(&mut self, wanted: &BTreeSet<&TableName>) -> Result<()> {
        let Ok([_, _, only, never]) = self.connection.query_row(self.variables.binlog_status()).await else {
            return Ok(());
        };
        let dialect = self.connection.facts.dialect;
        let lists = |list: &str, database: &str| list.split(',').any(|name| *dialect.fold(name) == *database);
        let is_left_out =
            |database: &&str| if only.is_empty() { lists(&never, database) } else { !lists(&only, database) };
        let left_out: BTreeSet<_> = wanted.iter().map(|name| &*name.database).filter(is_left_out).collect();
        if !left_out.is_empty() {
            let option = if only.is_empty() { "binlog_ignore_db" } else { "binlog_do_db" };
            let message =
                format!("{option} keeps the changes of {} out of the binlog", some_of(left_out.iter()));
            let remedy =
                format!("narrow the filter, or remove each `{option}` from my.cnf and restart the server");
            self.findings.push(Finding::warning(Concern::Address, message).remedy(remedy));
        }
        Ok(())
    }
}

#[test]
fn a_scope_holds_all_that_its_expression_matches() {
    for (expression, scope) in [
        (r"shop\.orders", "`shop`.`orders`"),
        ("shop.orders", "`shop`.`orders`"),
        (r"商店\.t_\d+", "`商店`.*"),
        (r"shop\..*", "`shop`.*"),
        ("shop.*", "*.*"),
        (r"shop\\..*", "*.*"),
        (r"shop_\d\.t", "*.*"),
        (r"a\.t|b\.t", "*.*"),
        ("shop", "*.*"),
    ] {
        assert_eq!(Scope::of(expression).written("*"), scope, "{expression}");
    }
}
