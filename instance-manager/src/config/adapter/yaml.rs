//! Finds values in the adapter's files as Spring does: under any spelling of a key, with placeholders filled in.

use std::path::{Path, PathBuf};

use super::leaves::{self, Leaf};
use crate::config::input::{Form, MAX_TEXT_BYTES, Overrides};
use crate::config::layer::too_large;
use crate::config::placeholder::{MAX_PLACEHOLDERS, split, split_default};
use crate::config::problem::{Place, Warning};
use crate::config::value::{self, Value};
use crate::config::{Result, files, keys, table};

pub(super) struct File {
    place: Place,
    leaves: Vec<Leaf>,
}

impl File {
    pub(super) fn read(path: &Path) -> Result<Self> {
        let place = Place::whole(path.display());
        Ok(Self { leaves: leaves::parse(&files::read(path)?.text, &place)?, place })
    }

    pub(super) fn root<'a>(&'a self, context: Context<'a>) -> Node<'a> {
        Node { context, leaves: self.leaves.iter().collect(), depth: 0, place: self.place.clone() }
    }
}

/// What gives placeholders and relative paths their meaning.
#[derive(Clone, Copy)]
pub(super) struct Context<'a> {
    pub application: &'a File,
    pub overrides: &'a Overrides,
    /// The adapter's `conf`.
    pub dir: &'a Path,
}

/// A key, which may be missing, and all that stands under it.
#[derive(Clone)]
pub(super) struct Node<'a> {
    context: Context<'a>,
    leaves: Vec<&'a Leaf>,
    /// How many steps of their paths lead here.
    depth: usize,
    /// For a missing key, the line is that of the key above.
    pub place: Place,
}

fn is_spelling(known: &str, written: &str) -> bool {
    let fold = |name: &str| name.replace(['-', '_'], "").to_lowercase();
    fold(known) == fold(written)
}

impl<'a> Node<'a> {
    /// `name` may have dots.
    pub(super) fn get(&self, name: &str) -> Self {
        name.split('.').fold(self.clone(), |node, step| node.child(step, is_spelling))
    }

    fn child(&self, name: &str, matches: fn(&str, &str) -> bool) -> Self {
        let is_under = |leaf: &&Leaf| leaf.path.get(self.depth).is_some_and(|step| matches(name, &step.name));
        let leaves: Vec<_> = self.leaves.iter().copied().filter(is_under).collect();
        let written = leaves.first().map(|leaf| &leaf.path[self.depth]);
        let name = written.map_or(name, |step| &step.name);
        let key = match &self.place.key {
            Some(above) if name.parse::<usize>().is_ok() => format!("{above}[{name}]"),
            Some(above) => format!("{above}.{name}"),
            None => name.to_owned(),
        };
        let line = written.map(|step| step.line).or(self.place.line);
        let place = Place { line, key: Some(key), ..self.place.clone() };
        Self { context: self.context, leaves, depth: self.depth + 1, place }
    }

    /// The keys right under it as they are written, or the items of a list.
    pub(super) fn children(&self) -> Result<Vec<(&'a str, Self)>> {
        let mut names = Vec::new();
        for leaf in self.leaves.iter().copied() {
            match leaf.path.get(self.depth) {
                Some(step) if !names.contains(&&*step.name) => names.push(&*step.name),
                None if !leaf.text.is_empty() => {
                    let message =
                        "expected keys below this; write `key: value`, with a space behind the colon";
                    return Err(self.place.error(message));
                }
                _ => {}
            }
        }
        Ok(names.into_iter().map(|name| (name, self.child(name, str::eq))).collect())
    }

    /// A warning for each key right under it that is none of `known`.
    pub(super) fn unknown_keys(&self, known: &[&str]) -> Result<Vec<Warning>> {
        let mut children = self.children()?;
        children.retain(|(name, _)| !known.iter().any(|known| is_spelling(known, name)));
        let known = || known.iter().map(|&name| name.to_owned());
        Ok(children.iter().map(|(name, node)| node.place.warning(keys::unknown(name, known()))).collect())
    }

    /// Its one value as it is written; empty if it has none.
    fn written(&self) -> Result<&'a str> {
        if self.leaves.iter().any(|leaf| leaf.path.len() > self.depth) {
            return Err(self.place.error("expected one value; put text with signs in 'quotes'"));
        }
        let Some(last) = self.leaves.iter().copied().max_by_key(|leaf| leaf.rank) else { return Ok("") };
        if self.leaves.iter().any(|leaf| leaf.rank == last.rank && leaf.text != last.text) {
            let line = last.path.last().map(|step| step.line).unwrap_or_default();
            return Err(self.place.error(format!("line {line} sets this again; remove one of them")));
        }
        if last.text.contains(char::REPLACEMENT_CHARACTER) {
            return Err(self.place.error("the value is not UTF-8 text; save the file as UTF-8"));
        }
        Ok(&last.text)
    }

    /// With the spaces around it.
    pub(super) fn exact_text(&self) -> Result<String> {
        Filler { node: self, filled: 0 }.text(self.written()?, false)
    }

    pub(super) fn text(&self) -> Result<Option<String>> {
        Ok(Some(self.exact_text()?.trim().to_owned()).filter(|text| !text.is_empty()))
    }

    /// `example` completes "set it to".
    pub(super) fn require(&self, example: &str) -> Result<String> {
        self.text()?.ok_or_else(|| self.place.error(format!("this is not set; set it to {example}")))
    }

    /// The value for a file of ours. A placeholder for a variable stays one, so that no password moves into the file.
    pub(super) fn secret(&self) -> Result<String> {
        Filler { node: self, filled: 0 }.text(self.written()?, true)
    }

    pub(super) fn flag(&self) -> Result<bool> {
        self.text()?.map_or(Ok(false), |text| value::flag(&text).map_err(|message| self.place.error(message)))
    }

    /// A list, or items separated by commas.
    pub(super) fn texts(&self) -> Result<Vec<String>> {
        let items = self.children().unwrap_or_else(|_| vec![("", self.clone())]);
        let text = items.iter().map(|(_, item)| item.exact_text()).collect::<Result<Vec<_>>>()?.join(",");
        Ok(text.split(',').map(str::trim).filter(|item| !item.is_empty()).map(str::to_owned).collect())
    }

    /// The file that `text` names. Like Canal, the adapter runs in the `bin` beside its `conf`.
    pub(super) fn path(&self, text: String) -> Result<PathBuf> {
        let (place, dir) = (self.place.clone(), self.context.dir);
        Value { setting: table::SINK_TLS_CA, text, place, form: Form::Properties, dir, rank: None }.read()
    }
}

struct Filler<'a> {
    node: &'a Node<'a>,
    filled: usize,
}

impl Filler<'_> {
    fn text(&mut self, mut rest: &str, keeps_variables: bool) -> Result<String> {
        let mut text = String::new();
        while let Some((before, inside, after)) = split(rest) {
            self.filled += 1;
            if self.filled > MAX_PLACEHOLDERS {
                return Err(self.node.place.error(format!(
                    "the placeholders refer to each other in a circle, or number more than {MAX_PLACEHOLDERS}"
                )));
            }
            text += before;
            text += &self.placeholder(inside, keeps_variables)?;
            if text.len() > MAX_TEXT_BYTES {
                return Err(self.node.place.error(too_large()));
            }
            rest = after;
        }
        Ok(text + rest)
    }

    fn placeholder(&mut self, inside: &str, keeps_variables: bool) -> Result<String> {
        let context = self.node.context;
        let (name, default) = split_default(inside);
        let name = self.text(name, false)?;
        // Spring finds `db.host` in the variable DB_HOST too.
        let (variables, upper) =
            (&context.overrides.environment, name.replace(['.', '-'], "_").to_uppercase());
        let variable = if variables.contains_key(&name) { &name } else { &upper };
        let own = context.application.root(context).get(&name).written().unwrap_or_default();
        match (variables.get(variable), default) {
            (None, _) if !own.is_empty() => self.text(own, keeps_variables),
            (_, Some(default)) if keeps_variables => {
                Ok(format!("${{{variable}:{}}}", self.text(default, true)?))
            }
            (_, None) if keeps_variables => Ok(format!("${{{variable}}}")),
            (Some(value), _) => Ok(value.clone()),
            (None, Some(default)) => self.text(default, false),
            (None, None) => Err(self.node.place.error(format!(
                "${{{name}}} is not set; convert with the environment variables that the adapter has"
            ))),
        }
    }
}
