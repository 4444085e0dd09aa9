//! Flattens YAML as Spring does, so that `a.b: 1` equals `a: {b: 1}`. Each key keeps its line.

use std::collections::HashMap;
use std::rc::Rc;

use yaml_rust2::Event;
use yaml_rust2::parser::Parser;
use yaml_rust2::scanner::TScalarStyle;

use crate::config::Result;
use crate::config::problem::{ConfigError, Place};

const MAX_DEPTH: usize = 32;
/// Those that an alias repeats count again.
const MAX_VALUES: usize = 20_000;

/// A key, or a place in a list.
#[derive(Clone)]
pub(super) struct Step {
    pub name: Rc<str>,
    pub line: usize,
}

#[derive(Clone)]
pub(super) struct Leaf {
    pub path: Vec<Step>,
    /// Empty for null.
    pub text: Rc<str>,
    /// The highest holds under one path: that of a later document, and then one that `<<` has not merged in.
    pub rank: (usize, bool),
}

pub(super) fn parse(text: &str, file: &Place) -> Result<Vec<Leaf>> {
    if text.contains('\0') {
        return Err(file.error("this is not UTF-8 text; save it as UTF-8"));
    }
    let text = text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n");
    let parser = Parser::new_from_str(&text);
    let mut reader = Reader { parser, text: &text, file, anchors: HashMap::new(), document: 0, values: 0 };
    let mut leaves = Vec::new();
    loop {
        match reader.next()? {
            (Event::StreamEnd, _) => return Ok(leaves),
            (Event::DocumentStart, _) => reader.document += 1,
            (Event::StreamStart | Event::DocumentEnd, _) => {}
            (event, line) => {
                let found = reader.value(event, line, 0)?;
                if found.iter().any(|leaf| leaf.path.is_empty() && !leaf.text.is_empty()) {
                    return Err(reader
                        .fault(line, "expected keys; write `key: value`, with a space behind the colon"));
                }
                leaves.extend(found.into_iter().filter(|leaf| !leaf.path.is_empty()));
            }
        }
    }
}

struct Reader<'a> {
    parser: Parser<std::str::Chars<'a>>,
    text: &'a str,
    file: &'a Place,
    anchors: HashMap<usize, Vec<Leaf>>,
    document: usize,
    values: usize,
}

impl Reader<'_> {
    fn fault(&self, line: usize, message: impl std::fmt::Display) -> ConfigError {
        Place { line: Some(line), ..self.file.clone() }.error(message)
    }

    fn next(&mut self) -> Result<(Event, usize)> {
        self.parser.next_token().map(|(event, mark)| (event, mark.line())).map_err(|error| {
            let remedy = "indent with spaces, type `: ` in ASCII, and put text with signs in 'quotes'";
            // The parser blames the value before a tab.
            let mut lines = (1..).zip(self.text.lines()).skip(error.marker().line().saturating_sub(1));
            let tab = lines.find(|(_, line)| line.contains('\t')).filter(|_| error.info().ends_with("a tab"));
            let line = tab.map_or(error.marker().line(), |(number, _)| number);
            self.fault(line, format!("this is not valid YAML: {}; {remedy}", error.info()))
        })
    }

    /// The leaves of the value that `event` begins, with their paths from there on.
    fn value(&mut self, event: Event, line: usize, depth: usize) -> Result<Vec<Leaf>> {
        self.check_depth(depth, line)?;
        let (leaves, anchor) = match event {
            Event::Scalar(text, style, anchor, _) => {
                let is_null = style == TScalarStyle::Plain && ["~", "null", "Null", "NULL"].contains(&&*text);
                let text = if is_null { "" } else { &text };
                self.values += 1;
                (vec![Leaf { path: Vec::new(), text: text.into(), rank: (self.document, true) }], anchor)
            }
            Event::SequenceStart(anchor, _) => (self.list(depth)?, anchor),
            Event::MappingStart(anchor, _) => (self.map(depth)?, anchor),
            Event::Alias(anchor) => {
                let leaves = self.anchors.get(&anchor).cloned().unwrap_or_default();
                self.values += leaves.len();
                (leaves, 0)
            }
            _ => return Err(self.fault(line, "this is not valid YAML: a value is missing")),
        };
        if self.values > MAX_VALUES {
            return Err(self.fault(line, format!("a file may have {MAX_VALUES} values at most; remove some")));
        }
        if anchor != 0 {
            self.anchors.insert(anchor, leaves.clone());
        }
        Ok(leaves)
    }

    fn list(&mut self, depth: usize) -> Result<Vec<Leaf>> {
        let mut leaves = Vec::new();
        for index in 0usize.. {
            let (event, line) = self.next()?;
            if event == Event::SequenceEnd {
                break;
            }
            leaves.extend(self.under(&index.to_string(), line, event, depth)?);
        }
        Ok(leaves)
    }

    fn map(&mut self, depth: usize) -> Result<Vec<Leaf>> {
        let mut leaves = Vec::new();
        loop {
            let (key, line) = match self.next()? {
                (Event::MappingEnd, _) => return Ok(leaves),
                (Event::Scalar(key, ..), line) => (key, line),
                (_, line) => {
                    return Err(self.fault(line, "expected a key; put text with brackets in 'quotes'"));
                }
            };
            let (event, _) = self.next()?;
            if key != "<<" {
                leaves.extend(self.under(&key, line, event, depth)?);
                continue;
            }
            let is_list = matches!(event, Event::SequenceStart(..));
            for mut leaf in self.value(event, line, depth + 1)? {
                leaf.path.drain(..usize::from(is_list));
                leaf.rank.1 = false;
                leaves.push(leaf);
            }
        }
    }

    fn under(&mut self, key: &str, line: usize, event: Event, depth: usize) -> Result<Vec<Leaf>> {
        let names = key.split(['.', '[', ']']).map(str::trim).filter(|name| !name.is_empty());
        let steps: Vec<_> = names.map(|name| Step { name: name.into(), line }).collect();
        let mut leaves = self.value(event, line, depth + steps.len().max(1))?;
        for leaf in &mut leaves {
            leaf.path.splice(..0, steps.iter().cloned());
            self.check_depth(leaf.path.len(), line)?;
        }
        Ok(leaves)
    }

    fn check_depth(&self, depth: usize, line: usize) -> Result<()> {
        let too_deep =
            || self.fault(line, format!("keys may be nested {MAX_DEPTH} deep at most; remove some"));
        if depth > MAX_DEPTH { Err(too_deep()) } else { Ok(()) }
    }
}
