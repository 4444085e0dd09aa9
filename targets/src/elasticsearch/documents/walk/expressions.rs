//! The walk through an expression, with its functions and subqueries.

use std::ops::ControlFlow;

use sqlparser::ast::{Expr, Function, FunctionArguments, Query, VisitMut, VisitorMut};

use super::{Result, Walk, cannot, is_among, parts};

/// Of operators and brackets within each other.
const MAX_DEPTH: usize = 100;
const AGGREGATES: &str = "avg bit_and bit_or bit_xor count group_concat json_arrayagg json_objectagg max \
    min st_collect \
    std stddev stddev_pop stddev_samp sum var_pop var_samp variance";
/// Their values change though no row does.
const VOLATILE: &str = "connection_id curdate current_date current_role current_time current_timestamp current_user \
    curtime found_rows get_lock last_insert_id load_file localtime localtimestamp nextval now rand random_bytes \
    row_count session_user sleep sys_guid sysdate system_user user utc_date utc_time utc_timestamp uuid uuid_short";

/// A variable, or a function that needs no brackets.
fn is_volatile_word(word: &str) -> bool {
    word.starts_with('@') || is_among("current_user utc_date utc_time utc_timestamp", word)
}

impl Walk<'_> {
    pub(super) fn visit(&mut self, node: &mut impl VisitMut) -> Result {
        node.visit(self).break_value().map_or(Ok(()), Err)
    }

    fn call(&mut self, function: &Function) -> Result {
        let [name] = &parts(&function.name)[..] else {
            return cannot(format_args!("the stored function {}", function.name), "write out what it does");
        };
        let is_bare = matches!(&function.args, FunctionArguments::List(list) if list.args.is_empty());
        if is_among(VOLATILE, &name.value) || is_bare && is_among("unix_timestamp", &name.value) {
            return cannot(format_args!("{name}(), which changes by itself,"), "leave that out");
        }
        let (is_window, is_aggregate) = (function.over.is_some(), is_among(AGGREGATES, &name.value));
        self.scope().has_window |= is_window;
        self.scope().has_aggregate |= is_aggregate && !is_window;
        self.inputs.extend((is_window || is_aggregate).then_some(None));
        Ok(())
    }

    fn expression(&mut self, expr: &mut Expr) -> Result {
        self.depth += 1;
        match expr {
            _ if self.depth > MAX_DEPTH => {
                Err(format!("an expression may have {MAX_DEPTH} levels of operators at most"))
            }
            Expr::Identifier(name) if name.quote_style.is_none() && is_volatile_word(&name.value) => {
                cannot(format_args!("{name}, which changes by itself,"), "leave that out")
            }
            Expr::Identifier(name) => self.read(std::slice::from_ref(name)).map(drop),
            Expr::CompoundIdentifier(parts) => {
                // Without its database, the same name also serves for a table of constants.
                parts.drain(..parts.len().saturating_sub(2));
                self.read(parts).map(drop)
            }
            Expr::Function(function) => self.call(function),
            Expr::MatchAgainst { .. } => cannot("MATCH, which weighs all rows,", "leave that out"),
            _ => Ok(()),
        }
    }

    /// Walks a subquery in an expression.
    fn subquery(&mut self, query: &mut Query) -> Result {
        let start = self.inputs.len();
        self.enter(query, false)?;
        self.scopes.pop();
        self.inputs.truncate(start);
        self.inputs.push(None);
        Ok(())
    }
}

fn flow(outcome: Result) -> ControlFlow<String> {
    outcome.map_or_else(ControlFlow::Break, ControlFlow::Continue)
}

impl VisitorMut for Walk<'_> {
    type Break = String;

    fn pre_visit_query(&mut self, query: &mut Query) -> ControlFlow<String> {
        let outcome = if self.skipped == 0 { self.subquery(query) } else { Ok(()) };
        self.skipped += 1;
        flow(outcome)
    }

    fn post_visit_query(&mut self, _: &mut Query) -> ControlFlow<String> {
        self.skipped -= 1;
        ControlFlow::Continue(())
    }

    fn pre_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<String> {
        flow(if self.skipped == 0 { self.expression(expr) } else { Ok(()) })
    }

    fn post_visit_expr(&mut self, _: &mut Expr) -> ControlFlow<String> {
        self.depth -= usize::from(self.skipped == 0);
        ControlFlow::Continue(())
    }
}
