//! Goes through a SELECT, notes what it reads, and refuses what no change in the binlog would tell of. No I/O.

mod expressions;

use std::collections::BTreeSet;

use canal_schema::{Catalog, Definition, Kind, TableName};
use sqlparser::ast::{
    BinaryOperator, Expr, Function, FunctionArg, FunctionArgExpr, FunctionArguments, GroupByExpr, Ident,
    JoinConstraint, JoinOperator, ObjectName, Query, Select, SelectItem, SetExpr, TableFactor, Value,
};

/// It stands on either side of a place where SQL is added later.
pub(super) const MARK: char = '\0';
type Result<T = ()> = std::result::Result<T, String>;

/// One naming of a table.
pub(super) struct Mention {
    pub(super) name: TableName,
    pub(super) alias: String,
    /// The number of the SELECT that names it. That of the outermost is 0.
    pub(super) scope: usize,
    /// Those that are read, in lower case.
    pub(super) columns: BTreeSet<String>,
}

#[derive(Clone, PartialEq)]
pub(super) struct Column {
    /// The place of its [`Mention`].
    pub(super) table: usize,
    /// In lower case.
    pub(super) name: String,
}

/// A row of the table of `own` counts only if that equals `other`.
pub(super) struct Equality {
    pub(super) own: Column,
    pub(super) other: Column,
    /// `own` is seen through a joined subquery.
    pub(super) narrows: bool,
}

#[derive(Clone)]
pub(super) struct Item {
    pub(super) name: String,
    pub(super) sql: String,
    /// All that it is computed from. `None` stands for anything but a column of a table.
    pub(super) inputs: Vec<Option<Column>>,
    /// The column that it merely is.
    pub(super) plain: Option<Column>,
}

/// The column of a table whose values a name has.
#[derive(Clone)]
struct Origin {
    column: Column,
    /// Rows with another value in the column have no effect on those with this one, as in a GROUP BY.
    separates: bool,
}

/// A member of a FROM.
struct Relation {
    alias: String,
    /// `None` for a subquery.
    table: Option<usize>,
    /// A subquery's items.
    exposed: Vec<(String, Option<Origin>)>,
}

#[derive(Default)]
struct Scope {
    relations: Vec<Relation>,
    has_aggregate: bool,
    has_window: bool,
}

/// What a name may mean: the depth of a scope, the place of a relation in that, and what is behind it.
type Meaning = (usize, usize, Option<Origin>);

#[derive(Default)]
pub(super) struct Walk<'a> {
    database: Option<&'a str>,
    catalog: Option<&'a Catalog>,
    pub(super) tables: Vec<Mention>,
    pub(super) equalities: Vec<Equality>,
    scopes: Vec<Scope>,
    scopes_seen: usize,
    /// What the present item is computed from.
    inputs: Vec<Option<Column>>,
    /// The names in it, as they are written.
    names: Vec<String>,
    depth: usize,
    /// How deep the visitor is in a subquery that has been walked already.
    skipped: usize,
}

fn is_among(list: &str, name: &str) -> bool {
    list.split(' ').any(|it| it.eq_ignore_ascii_case(name))
}

fn text(name: &Ident) -> String {
    name.quote_style.map_or_else(
        || name.value.clone(),
        |quote| name.value.replace(&format!("{quote}{quote}"), &quote.to_string()),
    )
}

fn parts(name: &ObjectName) -> Vec<Ident> {
    name.0.iter().filter_map(|part| part.as_ident().cloned()).collect()
}

/// The name that `expr` merely is, with any qualifiers before it.
fn name_in(expr: &Expr) -> Option<&[Ident]> {
    match expr {
        Expr::Identifier(name) => Some(std::slice::from_ref(name)),
        Expr::CompoundIdentifier(parts) => Some(parts),
        Expr::Nested(inner) => name_in(inner),
        _ => None,
    }
}

fn mark(label: impl std::fmt::Display) -> Expr {
    Expr::Identifier(Ident::new(format!("{MARK}{label}{MARK}")))
}

fn cannot<T>(what: impl std::fmt::Display, remedy: &str) -> Result<T> {
    Err(format!("the documents of a SELECT with {what} cannot be kept current; {remedy}"))
}

fn body_of(query: &mut Query) -> Result<&mut Select> {
    match &mut *query.body {
        SetExpr::Select(select)
            if query.with.is_none() && query.locks.is_empty() && select.into.is_none() =>
        {
            Ok(select)
        }
        _ => {
            cannot("UNION, WITH, INTO or a lock", "write a plain SELECT, or several documents for one index")
        }
    }
}

impl<'a> Walk<'a> {
    pub(super) fn new(database: Option<&'a str>, catalog: Option<&'a Catalog>) -> Self {
        Self { database, catalog, ..Self::default() }
    }

    /// Gives its items, and what it groups by. It qualifies all tables, and adds the marks.
    pub(super) fn outermost(&mut self, query: &mut Query) -> Result<(Vec<Item>, Vec<Item>)> {
        if query.limit_clause.is_some() || query.fetch.is_some() {
            return cannot("LIMIT", "choose the rows with WHERE");
        }
        query.order_by = None;
        if !matches!(body_of(query)?.from.first().map(|it| &it.relation), Some(TableFactor::Table { .. })) {
            return Err("FROM must begin with the main table, and not with a subquery".to_owned());
        }
        let (items, groups) = self.enter(query, true)?;
        let scope = self.scopes.pop().unwrap_or_default();
        if scope.has_window || scope.has_aggregate && groups.is_empty() {
            return cannot(
                "a window function, or an aggregate of all rows,",
                "group by the id, or join a subquery",
            );
        }
        body_of(query)?.projection.push(SelectItem::UnnamedExpr(mark("")));
        Ok((items, groups))
    }

    /// Walks a SELECT, and leaves its scope open. With `has_names`, others refer to its items and narrow its rows.
    fn enter(&mut self, query: &mut Query, has_names: bool) -> Result<(Vec<Item>, Vec<Item>)> {
        let (number, select) = (self.scopes_seen, body_of(query)?);
        self.scopes_seen += 1;
        self.scopes.push(Scope::default());
        for tables in &mut select.from {
            self.add(&mut tables.relation, number)?;
            for join in &mut tables.joins {
                self.add(&mut join.relation, number)?;
                self.join(&mut join.join_operator)?;
            }
        }
        if let Some(condition) = &mut select.selection {
            self.condition(condition, false)?;
        }
        let mut items = Vec::new();
        for item in &mut select.projection {
            match item {
                SelectItem::UnnamedExpr(expr) => items.push(self.item(expr, None)?),
                SelectItem::ExprWithAlias { expr, alias } => items.push(self.item(expr, Some(text(alias)))?),
                _ if has_names => return cannot("`*`", "list the columns"),
                _ => self.read_all(),
            }
        }
        let groups = self.groups(&mut select.group_by, &items)?;
        self.visit(&mut select.having)?;
        self.visit(&mut select.named_window)?;
        if has_names {
            let (op, right) = (BinaryOperator::And, Box::new(mark(number)));
            select.selection = Some(match select.selection.take() {
                Some(own) => Expr::BinaryOp { left: Box::new(Expr::Nested(own.into())), op, right },
                None => *right,
            });
        }
        self.visit(&mut query.order_by)?;
        Ok((items, groups))
    }

    fn groups(&mut self, group_by: &mut GroupByExpr, items: &[Item]) -> Result<Vec<Item>> {
        let exprs = match group_by {
            GroupByExpr::Expressions(exprs, modifiers) if modifiers.is_empty() => exprs,
            _ => return cannot("ROLLUP", "leave that out"),
        };
        let mut groups = Vec::new();
        for expr in exprs {
            let own = self.item(expr, None)?;
            let named = match &*expr {
                Expr::Value(it) if matches!(it.value, Value::Number(..)) => {
                    own.sql.parse::<usize>().ok().and_then(|number| items.get(number.checked_sub(1)?))
                }
                Expr::Identifier(name) if own.plain.is_none() => {
                    items.iter().find(|item| item.name.to_lowercase() == text(name).to_lowercase())
                }
                _ => None,
            };
            groups.push(named.cloned().unwrap_or(own));
        }
        Ok(groups)
    }

    fn add(&mut self, factor: &mut TableFactor, scope: usize) -> Result {
        let relation = match factor {
            TableFactor::Table { name, alias, args: None, version: None, .. } => {
                let (database, table) = match (&parts(name)[..], self.database) {
                    ([database, table], _) => (text(database), text(table)),
                    ([table], Some(database)) => (database.to_owned(), text(table)),
                    _ => {
                        return Err(format!(
                            "the table {name} needs its database; qualify it, or set `database`"
                        ));
                    }
                };
                *name = [&database, &table]
                    .map(|it| Ident::new(canal_model::sql::quote_name(it)))
                    .to_vec()
                    .into();
                let alias = alias.as_ref().map_or_else(|| table.clone(), |it| text(&it.name));
                let (name, columns) = (TableName::new(database, table), BTreeSet::new());
                self.tables.push(Mention { name, alias: alias.clone(), scope, columns });
                Relation { alias, table: Some(self.tables.len() - 1), exposed: Vec::new() }
            }
            TableFactor::Derived { subquery, alias: Some(alias), lateral, .. }
                if alias.columns.is_empty() =>
            {
                // Only a LATERAL one sees the tables before it.
                let hidden = if *lateral { Vec::new() } else { std::mem::take(&mut self.scope().relations) };
                let exposed = self.expose(subquery)?;
                self.scope().relations.extend(hidden);
                Relation { alias: text(&alias.name), table: None, exposed }
            }
            _ => {
                return cannot(
                    "brackets around joins, or a function in FROM,",
                    "join tables and named subqueries one by one",
                );
            }
        };
        self.scope().relations.push(relation);
        Ok(())
    }

    /// Walks a joined subquery.
    fn expose(&mut self, query: &mut Query) -> Result<Vec<(String, Option<Origin>)>> {
        let (items, groups) = self.enter(query, true)?;
        let is_cut = query.limit_clause.is_some() || query.fetch.is_some() || self.scope().has_window;
        let is_grouped = self.scope().has_aggregate || !groups.is_empty();
        let mut exposed = Vec::new();
        for (item, written) in items.into_iter().zip(&body_of(query)?.projection) {
            let (SelectItem::UnnamedExpr(expr) | SelectItem::ExprWithAlias { expr, .. }) = written else {
                continue;
            };
            let origin = self.only_meaning(extreme_of(expr).unwrap_or(expr)).and_then(|(.., origin)| origin);
            let is_key =
                item.plain.is_some() && (!is_grouped || groups.iter().any(|it| it.plain == item.plain));
            let origin = origin.map(|it| Origin { separates: it.separates && is_key && !is_cut, ..it });
            exposed.push((item.name.to_lowercase(), origin));
        }
        self.scopes.pop();
        Ok(exposed)
    }

    fn join(&mut self, operator: &mut JoinOperator) -> Result {
        use JoinOperator::*;
        let (constraint, is_left) = match operator {
            Join(it) | Inner(it) | CrossJoin(it) | StraightJoin(it) => (it, false),
            Left(it) | LeftOuter(it) => (it, true),
            _ => return cannot("a RIGHT or FULL join", "begin with the main table, and use LEFT JOIN"),
        };
        match constraint {
            JoinConstraint::On(condition) => self.condition(condition, is_left)?,
            JoinConstraint::Using(names) => {
                for name in names {
                    if let [earlier, joined] = &self.read(&parts(name))?[..] {
                        self.equate([earlier, joined], is_left);
                    }
                }
            }
            JoinConstraint::None => {}
            _ => return cannot("a NATURAL join", "name the columns with ON"),
        }
        Ok(())
    }

    /// With `is_left`, it chooses only among the rows of the last relation.
    fn condition(&mut self, condition: &mut Expr, is_left: bool) -> Result {
        self.visit(condition)?;
        let mut open = vec![&*condition];
        while let Some(expr) = open.pop() {
            match expr {
                Expr::Nested(inner) => open.push(inner),
                Expr::BinaryOp { left, op: BinaryOperator::And, right } => open.extend([&**right, &**left]),
                Expr::BinaryOp { left, op: BinaryOperator::Eq, right } => {
                    if let (Some(left), Some(right)) = (self.only_meaning(left), self.only_meaning(right)) {
                        self.equate([&left, &right], is_left);
                    }
                }
                _ => {}
            }
        }
        Ok(())
    }

    fn equate(&mut self, [a, b]: [&Meaning; 2], is_left: bool) {
        let (depth, last) = (self.scopes.len() - 1, self.scope().relations.len() - 1);
        for ((scope, relation, own), (.., other)) in [(a, b), (b, a)] {
            let (Some(own), Some(other)) = (own, other) else { return };
            // No literal compares as these do.
            let is_opaque = |it: &Origin| {
                matches!(self.kind(&it.column), Some(Kind::Json | Kind::Geometry | Kind::Vector { .. }))
            };
            if *scope == depth
                && (!is_left || *relation == last)
                && own.separates
                && !is_opaque(own)
                && !is_opaque(other)
            {
                let narrows = self.scopes[depth].relations[*relation].table.is_none();
                self.equalities.push(Equality {
                    own: own.column.clone(),
                    other: other.column.clone(),
                    narrows,
                });
            }
        }
    }

    fn item(&mut self, expr: &mut Expr, alias: Option<String>) -> Result<Item> {
        let outer = (std::mem::take(&mut self.inputs), std::mem::take(&mut self.names));
        self.visit(expr)?;
        let inputs = std::mem::replace(&mut self.inputs, outer.0);
        let mut names = std::mem::replace(&mut self.names, outer.1);
        names.dedup();
        let name = alias.or_else(|| names.pop().filter(|_| names.is_empty())).unwrap_or_default();
        let plain = self.only_meaning(expr).and_then(|(.., origin)| Some(origin?.column));
        Ok(Item { name, sql: expr.to_string(), inputs, plain })
    }

    fn scope(&mut self) -> &mut Scope {
        self.scopes.last_mut().expect("a SELECT has been entered")
    }

    fn definition(&self, table: usize) -> Option<&'a canal_schema::Table> {
        if let Definition::Known(it) = self.catalog?.table(&self.tables[table].name)? {
            Some(it)
        } else {
            None
        }
    }

    fn kind(&self, column: &Column) -> Option<&'a Kind> {
        Some(&self.definition(column.table)?.column(&column.name)?.kind)
    }

    /// Empty for a word that is no column, such as the DAY of TIMESTAMPDIFF.
    fn meanings(&self, parts: &[Ident]) -> Vec<Meaning> {
        let mut words = parts.iter().rev().map(|part| text(part).to_lowercase());
        let (name, qualifier, mut found) = (words.next().unwrap_or_default(), words.next(), Vec::new());
        for (depth, scope) in self.scopes.iter().enumerate().rev() {
            for (place, relation) in scope.relations.iter().enumerate() {
                let origin = match relation.table {
                    _ if qualifier.as_ref().is_some_and(|it| *it != relation.alias.to_lowercase()) => None,
                    Some(table) if self.definition(table).is_some_and(|it| it.column(&name).is_none()) => {
                        None
                    }
                    Some(table) => {
                        Some(Some(Origin { column: Column { table, name: name.clone() }, separates: true }))
                    }
                    None => {
                        relation.exposed.iter().find(|(it, _)| *it == name).map(|(_, origin)| origin.clone())
                    }
                };
                found.extend(origin.map(|origin| (depth, place, origin)));
            }
            if !found.is_empty() && (qualifier.is_some() || self.catalog.is_some()) {
                break;
            }
        }
        found
    }

    fn only_meaning(&self, expr: &Expr) -> Option<Meaning> {
        <[_; 1]>::try_from(self.meanings(name_in(expr)?)).ok().map(|[only]| only)
    }

    /// Notes that the column of this name is read.
    fn read(&mut self, parts: &[Ident]) -> Result<Vec<Meaning>> {
        let (meanings, name) = (self.meanings(parts), parts.last().map(text).unwrap_or_default());
        if let ([.., qualifier, _], []) = (parts, &meanings[..]) {
            return Err(format!(
                "{qualifier}.{name} is no column of a table that is named before it; correct it"
            ));
        }
        for (depth, place, _) in &meanings {
            let table = self.scopes[*depth].relations[*place].table;
            let column = table.map(|table| Column { table, name: name.to_lowercase() });
            if let Some(column) = &column {
                self.tables[column.table].columns.insert(column.name.clone());
            }
            self.inputs.push(column);
        }
        self.names.push(name);
        Ok(meanings)
    }

    /// For the `*` of a subquery in an expression.
    fn read_all(&mut self) {
        for table in Vec::from_iter(self.scope().relations.iter().filter_map(|it| it.table)) {
            let columns = self.definition(table).into_iter().flat_map(|it| &it.columns);
            self.tables[table].columns.extend(columns.map(|it| it.name.to_lowercase()));
        }
    }
}

/// The argument of a MIN or MAX, whose value is that of some row.
fn extreme_of(expr: &Expr) -> Option<&Expr> {
    let Expr::Function(Function { name, args: FunctionArguments::List(list), .. }) = expr else {
        return None;
    };
    let [FunctionArg::Unnamed(FunctionArgExpr::Expr(argument))] = &list.args[..] else { return None };
    is_among("min max", &name.to_string()).then_some(argument)
}
