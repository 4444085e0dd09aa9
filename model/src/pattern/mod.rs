//! The regular expressions that users write for names, in filters, row rules and routing rules.

mod dialect;
mod nesting;
#[cfg(test)]
mod tests;

use std::fmt;

use fancy_regex::{CompileError, Error, Expr, Regex};

pub(crate) use self::nesting::Nesting;
pub use self::nesting::escape_inner_separators;
use crate::FilterError;

/// The memory that the expressions of one setting may take once they are compiled.
const MAX_BYTES: usize = 64 << 20;

/// About the most that the library takes for an expression, and for each time that one has or repeats a class
/// of all letters, of all digits, any other class, or a character.
const EXPRESSION_BYTES: usize = 20 << 10;
const LETTERS_BYTES: usize = 96 << 10;
const DIGITS_BYTES: usize = 12 << 10;
const CLASS_BYTES: usize = 1 << 10;
const CHAR_BYTES: usize = 128;

/// Matches the whole of a name, in any letter case.
pub struct Pattern {
    text: String,
    form: Form,
}

enum Form {
    /// Only characters, and `None` for a dot that takes any. Lists of thousands of names need no compiling.
    Name(Vec<Option<char>>),
    Expression(Box<Regex>),
}

/// Compiles the expressions of one setting, and refuses the first that would take it past the limit.
#[derive(Default)]
pub struct PatternCompiler {
    bytes: usize,
}

impl PatternCompiler {
    /// A list that is too large is refused before any of it is compiled.
    pub fn compile_all(texts: &[&str]) -> Result<Vec<Pattern>, FilterError> {
        let mut trial = Self::default();
        texts.iter().try_for_each(|text| trial.admit(text))?;
        let mut compiler = Self::default();
        texts.iter().map(|text| compiler.compile(text)).collect()
    }

    /// Counts an expression that is compiled elsewhere.
    pub(crate) fn admit(&mut self, text: &str) -> Result<(), FilterError> {
        self.parse(text, &dialect::translate(text)).map(drop)
    }

    pub fn compile(&mut self, text: &str) -> Result<Pattern, FilterError> {
        let translated = dialect::translate(text);
        let form = match self.parse(text, &translated)? {
            Some(name) => Form::Name(name),
            None => {
                let regex = Regex::new(&format!("(?is)\\A(?:{translated})\\z"));
                Form::Expression(regex.map_err(|error| refusal(text, &error))?.into())
            }
        };
        Ok(Pattern { text: text.to_owned(), form })
    }

    /// Gives the characters of a mere name. It is parsed alone, so that it cannot close a group around it.
    fn parse(&mut self, text: &str, translated: &str) -> Result<Option<Vec<Option<char>>>, FilterError> {
        let tree = Expr::parse_tree(&format!("(?is){translated}")).map_err(|error| refusal(text, &error))?;
        let mut name = Vec::new();
        if spell(&tree.expr, &mut name) {
            return Ok(Some(name));
        }
        self.bytes = self.bytes.saturating_add(size(&tree.expr)).saturating_add(EXPRESSION_BYTES);
        if self.bytes > MAX_BYTES {
            return Err(FilterError(format!(
                "with `{text:.80}` the expressions would take more than {} MiB once compiled; {SHRINK}",
                MAX_BYTES >> 20
            )));
        }
        Ok(None)
    }
}

const SHRINK: &str = r"repeat less, or write `[a-z0-9_]` for `\w` and `[0-9]` for `\d`";

impl Pattern {
    /// An expression for just `name`, whatever that holds.
    pub fn escape(name: &str) -> String {
        let is_plain = |c: char| c.is_alphanumeric() || "_-".contains(c);
        let escape = |c| if is_plain(c) { c.to_string() } else { format!("\\x{{{:x}}}", u32::from(c)) };
        name.chars().map(escape).collect()
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    /// Whether it spells out one name.
    pub(crate) fn is_name(&self) -> bool {
        matches!(self.form, Form::Name(_))
    }

    /// How many groups it captures.
    pub(crate) fn groups(&self) -> usize {
        if let Form::Expression(regex) = &self.form { regex.captures_len() - 1 } else { 0 }
    }

    /// What each group has captured of `subject`, which it matches.
    pub(crate) fn captures<'a>(&self, subject: &'a str) -> Vec<&'a str> {
        let Form::Expression(regex) = &self.form else { return Vec::new() };
        let captures = regex.captures(subject).ok().flatten();
        captures.iter().flat_map(|all| all.iter().skip(1)).map(|it| it.map_or("", |it| it.as_str())).collect()
    }

    pub fn matches(&self, subject: &str) -> Result<bool, FilterError> {
        match &self.form {
            Form::Name(name) => {
                let mut chars = subject.chars();
                let is_same = |ours: char, theirs: char| ours == theirs || fold(ours) == fold(theirs);
                let takes =
                    |ours: &Option<char>| chars.next().is_some_and(|c| ours.is_none_or(|it| is_same(it, c)));
                Ok(name.iter().all(takes) && chars.next().is_none())
            }
            Form::Expression(regex) => regex.is_match(subject).map_err(|error| {
                FilterError(format!("`{}` fails on `{subject}`: {error}; simplify it", self.text))
            }),
        }
    }
}

impl fmt::Debug for Pattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.text.fmt(f)
    }
}

/// By way of the capital, which `σ` and `ς` share.
fn fold(c: char) -> char {
    let mut capitals = c.to_uppercase();
    let capital = capitals.next().filter(|_| capitals.len() == 0).unwrap_or(c);
    capital.to_lowercase().next().unwrap_or(c)
}

/// Adds the characters of `expression` to `name`, and says whether it has nothing else.
fn spell(expression: &Expr, name: &mut Vec<Option<char>>) -> bool {
    match expression {
        Expr::Literal { val, casei: true } => name.extend(val.chars().map(Some)),
        Expr::Any { newline: true, .. } => name.push(None),
        Expr::Concat(parts) => return parts.iter().all(|part| spell(part, name)),
        other => return *other == Expr::Empty,
    }
    true
}

/// The library has a limit for each part of an expression, but none for the whole, and builds before it refuses.
fn size(expression: &Expr) -> usize {
    let parts = expression.children_iter().map(size).fold(0, usize::saturating_add);
    match expression {
        Expr::Repeat { lo, hi, .. } => parts.saturating_mul(if *hi == usize::MAX { *lo } else { *hi }.max(1)),
        Expr::Delegate { inner, .. } => {
            let has = |classes: &[&str]| classes.iter().any(|class| inner.contains(class));
            let own = inner.len() * CHAR_BYTES;
            match (has(&[r"\w", r"\W", r"\p", r"\P"]), has(&[r"\d", r"\D"])) {
                (true, _) => own + LETTERS_BYTES,
                (_, true) => own + DIGITS_BYTES,
                _ => own + CLASS_BYTES,
            }
        }
        Expr::Any { .. } => CLASS_BYTES,
        // It is compiled apart from what is around it.
        Expr::LookAround(..) | Expr::AtomicGroup(_) => parts.saturating_add(2 * EXPRESSION_BYTES),
        Expr::SubroutineCall(_) => MAX_BYTES,
        _ => parts.saturating_add(CHAR_BYTES),
    }
}

fn refusal(text: &str, error: &Error) -> FilterError {
    // The library's own message points into the translated text, and hides the cause that its parser gave.
    let cause = match error {
        Error::ParseError(_, cause) => cause.to_string(),
        Error::CompileError(cause) if let CompileError::InnerError(inner) = &**cause => {
            match inner.syntax_error() {
                Some(cause) => cause.to_string().rsplit("error: ").next().unwrap_or_default().to_owned(),
                None => return FilterError(format!("`{text:.80}` is too large once compiled; {SHRINK}")),
            }
        }
        _ => error.to_string(),
    };
    FilterError(format!("`{text:.200}` is not a regular expression: {cause}"))
}
