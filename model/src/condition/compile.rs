//! Fits a condition to the types of one table. It converts nothing, and refuses what depends on a collation.

use canal_charset::Charset;
use canal_schema::{Column, Kind, Table, TableName};
use jiff::tz::TimeZone;

use super::compare::{Constant, Order, is_binary};
use super::like::Pattern;
use super::predicate::{Amount, Number, Predicate};
use super::tree::{Comparison, Expr, Operator, truth_word};
use crate::FilterError;
use crate::scanner::Result;

/// BETWEEN, IN and rows repeat their left side, so nesting them multiplies the work.
const MAX_STEPS: usize = 500_000;
const MAX_ROW_LEN: usize = 64;
/// What an `i128` holds.
const MAX_DIGITS: u32 = 38;

/// The bounds of an exact number.
#[derive(Clone, Copy)]
struct Size {
    largest: f64,
    scale: u32,
}

/// A number, with its size if it is exact.
type Bounded = (Number, Option<Size>);

pub(super) struct Compiler<'a> {
    name: &'a TableName,
    table: &'a Table,
    zone: &'a TimeZone,
    tested: &'a mut Vec<usize>,
    steps: usize,
}

fn constant(tree: &Expr) -> Option<Constant<'_>> {
    Some(match tree {
        Expr::Number(digits) => Constant::Number(digits.clone()),
        Expr::Truth(truth) => Constant::Number(u8::from((*truth)?).to_string()),
        Expr::Text(text) => Constant::Text(text),
        Expr::Negative(inner) => {
            let Constant::Number(number) = constant(inner)? else { return None };
            Constant::Number(number.strip_prefix('-').map_or_else(|| format!("-{number}"), str::to_owned))
        }
        _ => return None,
    })
}

impl<'a> Compiler<'a> {
    pub(super) fn new(
        name: &'a TableName,
        table: &'a Table,
        zone: &'a TimeZone,
        tested: &'a mut Vec<usize>,
    ) -> Self {
        Self { name, table, zone, tested, steps: 0 }
    }

    pub(super) fn predicate(&mut self, tree: &Expr) -> Result<Predicate> {
        self.step()?;
        Ok(match tree {
            Expr::All(tests) => Predicate::All(self.each(tests, Self::predicate)?),
            Expr::Any(tests) => Predicate::Any(self.each(tests, Self::predicate)?),
            Expr::Not(test) => Predicate::Not(Box::new(self.predicate(test)?)),
            Expr::Truth(truth) => Predicate::Fixed(*truth),
            Expr::Compare(left, comparison, right) => self.compare(left, *comparison, right)?,
            Expr::Between(parts) => self.between(parts)?,
            Expr::In(value, members) => self.is_in(value, members)?,
            Expr::Is(value, truth) => match self.subject(value)? {
                Some(column) if truth.is_none() => Predicate::IsNull(column),
                _ => Predicate::Is(Box::new(self.predicate(value)?), *truth),
            },
            Expr::Like(value, pattern) => self.like(value, pattern)?,
            Expr::Column(_)
            | Expr::Number(_)
            | Expr::Text(_)
            | Expr::Row(_)
            | Expr::Negative(_)
            | Expr::Arithmetic(..) => {
                self.compare_numbers(tree, Comparison::Unequal, &Expr::Truth(Some(false)))?
            }
        })
    }

    fn each(
        &mut self,
        trees: &[Expr],
        compile: impl Fn(&mut Self, &Expr) -> Result<Predicate>,
    ) -> Result<Vec<Predicate>> {
        trees.iter().map(|tree| compile(self, tree)).collect()
    }

    fn step(&mut self) -> Result<()> {
        self.steps += 1;
        if self.steps > MAX_STEPS {
            Err(self.refusal("is too much work for each row; simplify it"))
        } else {
            Ok(())
        }
    }

    /// The place of the column that `tree` is, if it is one.
    fn column(&mut self, tree: &Expr) -> Result<Option<usize>> {
        let Expr::Column(name) = tree else { return Ok(None) };
        let table = self.name;
        let lacks =
            || format!("{table} has no column `{name}`, which a condition names; correct the condition");
        self.place(name).ok_or_else(|| FilterError(lacks())).map(Some)
    }

    /// As `column`, for what stands left of an operator. There, a name such as `2024` needs no backticks.
    fn subject(&mut self, tree: &Expr) -> Result<Option<usize>> {
        match tree {
            Expr::Number(digits) => Ok(self.place(digits)),
            Expr::Truth(truth) => Ok(self.place(truth_word(*truth))),
            _ => self.column(tree),
        }
    }

    fn place(&mut self, name: &str) -> Option<usize> {
        let place = self.table.place_of(name).filter(|&place| !self.table.columns[place].internal)?;
        if !self.tested.contains(&place) {
            self.tested.push(place);
        }
        Some(place)
    }

    fn compare(&mut self, left: &Expr, comparison: Comparison, right: &Expr) -> Result<Predicate> {
        self.step()?;
        let columns = [self.subject(left)?, self.column(right)?];
        match (left, right, columns) {
            (Expr::Row(left), Expr::Row(right), _) => self.compare_rows(left, comparison, right),
            (_, Expr::Truth(None), [Some(_), _]) | (Expr::Truth(None), _, [None, Some(_)]) => {
                Ok(Predicate::Fixed(None))
            }
            (.., [Some(a), Some(b)]) => match self.common_order(a, b)? {
                Order::Float => self.compare_numbers(left, comparison, right),
                order => Ok(Predicate::Columns([a, b], order, comparison)),
            },
            (.., [Some(column), None]) | (.., [None, Some(column)]) => {
                let (other, facing) =
                    if columns[0].is_some() { (right, comparison) } else { (left, comparison.mirrored()) };
                let Some(constant) = constant(other) else {
                    return self.compare_numbers(left, comparison, right);
                };
                let constant = self.fit(constant, column)?;
                let order = Order::against(std::slice::from_ref(&constant), &self.table.columns[column].kind);
                Ok(Predicate::Constant(column, order, facing, constant))
            }
            (.., [None, None]) => self.compare_numbers(left, comparison, right),
        }
    }

    fn between(&mut self, [value, low, high]: &[Expr; 3]) -> Result<Predicate> {
        let from = self.compare(value, Comparison::AtLeast, low)?;
        Ok(Predicate::All(vec![from, self.compare(value, Comparison::AtMost, high)?]))
    }

    fn is_in(&mut self, value: &Expr, members: &[Expr]) -> Result<Predicate> {
        let constants = members.iter().map(constant).collect::<Option<Vec<_>>>();
        let Some((column, constants)) = self.subject(value)?.zip(constants) else {
            let equals =
                |compiler: &mut Self, member: &Expr| compiler.compare(value, Comparison::Equal, member);
            return self.each(members, equals).map(Predicate::Any);
        };
        let mut members = constants.into_iter().map(|it| self.fit(it, column)).collect::<Result<Vec<_>>>()?;
        let order = Order::against(&members, &self.table.columns[column].kind);
        members.sort_by(|a, b| order.compare(a, b));
        Ok(Predicate::IsIn(column, order, members))
    }

    /// Two rows are in the order of their first values that differ.
    fn compare_rows(&mut self, left: &[Expr], comparison: Comparison, right: &[Expr]) -> Result<Predicate> {
        if left.len() != right.len() || left.len() > MAX_ROW_LEN {
            return Err(self.unfit_row());
        }
        let (mut alternatives, pairs) = (Vec::new(), left.iter().zip(right).enumerate());
        for (place, (a, b)) in pairs.clone() {
            let deciding = match comparison {
                _ if place + 1 == left.len() => comparison,
                Comparison::Equal => continue,
                Comparison::Unequal => comparison,
                Comparison::Less | Comparison::AtMost => Comparison::Less,
                Comparison::Greater | Comparison::AtLeast => Comparison::Greater,
            };
            let mut tests = Vec::new();
            for (_, (a, b)) in pairs.clone().take(if comparison == Comparison::Unequal { 0 } else { place }) {
                tests.push(self.compare(a, Comparison::Equal, b)?);
            }
            tests.push(self.compare(a, deciding, b)?);
            alternatives.push(Predicate::All(tests));
        }
        Ok(Predicate::Any(alternatives))
    }

    fn like(&mut self, value: &Expr, pattern: &Expr) -> Result<Predicate> {
        let (Some(place), Expr::Text(pattern)) = (self.column(value)?, pattern) else {
            return Err(self.refusal("may have LIKE only between a column and a pattern in 'single quotes'"));
        };
        let column = &self.table.columns[place];
        if is_binary(&column.kind) {
            return Ok(Predicate::Like(place, Pattern::new(&Charset::BINARY.decode(pattern.as_bytes()))));
        }
        if !is_text(column) {
            return Err(self.unfit(column, "LIKE takes only text and binary columns"));
        }
        self.text_order(column).map(|_| Predicate::Like(place, Pattern::new(pattern)))
    }

    fn fit(&self, constant: Constant<'_>, place: usize) -> Result<Vec<u8>> {
        let column = &self.table.columns[place];
        let fitted = constant.fitted(&column.kind, self.zone).map(String::into_bytes);
        fitted.map_err(|fit| self.unfit(column, &format!("test it with {fit}")))
    }

    /// How two columns compare, if the server converts neither.
    fn common_order(&self, a: usize, b: usize) -> Result<Order> {
        let (a, b) = (&self.table.columns[a], &self.table.columns[b]);
        let is_instant = |column: &Column| matches!(column.kind, Kind::Timestamp { .. });
        let order = match (Order::of(&a.kind), Order::of(&b.kind)) {
            // The server takes a YEAR for a date when it meets one, and a small number for a year.
            _ if (a.kind == Kind::Year) != (b.kind == Kind::Year) => None,
            (Order::Exact, Order::Exact) => Some(Order::Exact),
            (Order::Exact | Order::Float, Order::Exact | Order::Float) => Some(Order::Float),
            (Order::Date, Order::Date) if is_instant(a) == is_instant(b) => Some(Order::Date),
            (Order::Time, Order::Time) => Some(Order::Time),
            _ if is_binary(&a.kind) && is_binary(&b.kind) => Some(Order::Text),
            _ if is_text(a) && is_text(b) => {
                let order = self.text_order(a).and(self.text_order(b))?;
                (a.collation == b.collation).then_some(order)
            }
            _ => None,
        };
        order.ok_or_else(|| {
            FilterError(format!(
                "`{}` and `{}` of {} are of the types {} and {}; a rule's condition compares two columns only if both \
                 are numbers, years, dates, TIMESTAMPs, times, binary, or text of one binary collation",
                a.name, b.name, self.name, a.column_type, b.column_type
            ))
        })
    }

    /// The order of a text column's collation, if it is that of the code points.
    fn text_order(&self, column: &Column) -> Result<Order> {
        let is_unicode =
            column.charset.is_some_and(|it| matches!(it.name(), "utf8mb4" | "utf8mb3" | "ascii"));
        let collation = match &column.collation {
            Some(collation) if collation.is_binary() && is_unicode => {
                return Ok(if collation.pads() { Order::PaddedText } else { Order::Text });
            }
            Some(collation) => format!("the collation {collation}"),
            None => "a collation that is not known (`canal schema reset` reads it anew)".to_owned(),
        };
        Err(FilterError(format!(
            "`{}` of {} has {collation}, and a rule's condition needs a `_bin` one of utf8mb4, utf8mb3 or ascii for \
             LIKE and for comparing two columns; compare it with constants instead",
            column.name, self.name
        )))
    }

    fn compare_numbers(&mut self, left: &Expr, comparison: Comparison, right: &Expr) -> Result<Predicate> {
        let ((left, left_size), (right, right_size)) = (self.number(left)?, self.number(right)?);
        // To be compared, the two are brought to one scale, as for a subtraction.
        self.size_of(left_size, Operator::Subtract, right_size)?;
        Ok(Predicate::Numbers(Box::new([left, right]), comparison))
    }

    fn number(&mut self, tree: &Expr) -> Result<Bounded> {
        self.step()?;
        if let Some(place) = self.column(tree)? {
            return self.number_in(place);
        }
        Ok(match tree {
            Expr::Number(digits) => match Amount::parse(digits) {
                Some(amount @ Amount::Exact(unscaled, scale)) if scale <= MAX_DIGITS => {
                    let largest = unscaled as f64 / 10f64.powi(scale.cast_signed());
                    (Number::Constant(amount), Some(Size { largest, scale }))
                }
                _ => return Err(self.too_many_digits()),
            },
            Expr::Text(_) => return Err(self.refusal("may compare 'text' only with a column")),
            Expr::Row(_) => return Err(self.unfit_row()),
            Expr::Negative(inner) => {
                let (number, size) = self.number(inner)?;
                (Number::Negative(Box::new(number)), size)
            }
            Expr::Arithmetic(first, rest) => self.arithmetic(first, rest)?,
            test => (Number::Truth(self.predicate(test)?), Some(Size { largest: 1.0, scale: 0 })),
        })
    }

    fn arithmetic(&mut self, first: &Expr, rest: &[(Operator, Expr)]) -> Result<Bounded> {
        let ((first, mut size), mut operands) = (self.number(first)?, Vec::new());
        for (operator, operand) in rest {
            let (operand, operand_size) = self.number(operand)?;
            size = self.size_of(size, *operator, operand_size)?;
            operands.push((*operator, operand));
        }
        Ok((Number::Arithmetic(Box::new(first), operands), size))
    }

    fn number_in(&self, place: usize) -> Result<Bounded> {
        let column = &self.table.columns[place];
        let exact = |largest, scale| Ok((Number::ExactColumn(place), Some(Size { largest, scale })));
        match column.kind {
            // The server compares these only to the number of decimals that they were declared with.
            Kind::Float | Kind::Double if column.column_type.contains(',') => {
                Err(self.unfit(column, "compare it only with a constant"))
            }
            Kind::Float => Ok((Number::FloatColumn(place), None)),
            Kind::Double => Ok((Number::DoubleColumn(place), None)),
            Kind::Decimal { precision, .. } if u32::from(precision) > MAX_DIGITS => {
                Err(self.too_many_digits())
            }
            Kind::Decimal { precision, scale } => {
                exact(10f64.powi(i32::from(precision) - i32::from(scale)), scale.into())
            }
            _ if Order::of(&column.kind) == Order::Exact => exact(u64::MAX as f64, 0),
            _ => {
                Err(self
                    .unfit(column, "it cannot stand for a number or a truth, so compare it with a constant"))
            }
        }
    }

    /// The size of a result, if it is exact. Refuses one that an `i128` may not hold.
    fn size_of(&self, left: Option<Size>, operator: Operator, right: Option<Size>) -> Result<Option<Size>> {
        let Some((left, right)) = left.zip(right) else { return Ok(None) };
        let (sum, scale) = (left.largest + right.largest, left.scale.max(right.scale));
        if sum * 10f64.powi(scale.cast_signed()) > 1.5e38 {
            return Err(self.too_many_digits());
        }
        Ok(Some(Size { largest: if operator == Operator::Remainder { right.largest } else { sum }, scale }))
    }

    fn refusal(&self, what: &str) -> FilterError {
        FilterError(format!("a rule's condition on {} {what}", self.name))
    }

    fn too_many_digits(&self) -> FilterError {
        self.refusal(&format!(
            "may need more than {MAX_DIGITS} digits; compare such a column only with a constant"
        ))
    }

    fn unfit_row(&self) -> FilterError {
        self.refusal(&format!("may compare a row only with one of as many values, {MAX_ROW_LEN} at most"))
    }

    fn unfit(&self, column: &Column, remedy: &str) -> FilterError {
        let Column { name, column_type, .. } = column;
        FilterError(format!("`{name}` of {} is of type {column_type}; in its condition, {remedy}", self.name))
    }
}

fn is_text(column: &Column) -> bool {
    matches!(column.kind, Kind::Char { .. } | Kind::VarChar { .. } | Kind::Text { .. })
}
