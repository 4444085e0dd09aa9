//! Fills in `${key}` and `${key:default}`.

use std::path::PathBuf;

use super::input::{Form, MAX_TEXT_BYTES};
use super::keys::{DESTINATION_NAME, Key};
use super::layer::{Entry, too_large};
use super::lookup::{Lookup, first_entry};
use super::table::{Kind, Setting};
use super::value::Value;
use super::{Result, nested};

/// The most placeholders in one value, nested ones included. This also ends a cycle.
pub(super) const MAX_PLACEHOLDERS: usize = 100;

pub(super) fn fill(lookup: &Lookup, entry: &Entry, setting: &'static Setting) -> Result<String> {
    let mut filler = Filler { lookup, entry, setting, filled: 0 };
    if let Some(mut value) = nested::value(&entry.text, setting.kind) {
        // One by one, so that a quote or a backslash in a variable stays text.
        for text in nested::strings(&mut value) {
            *text = filler.text(text)?;
        }
        return Ok(value.to_string());
    }
    let text = filler.text(&entry.text)?;
    Ok(if setting.kind == Kind::Secret { text } else { text.trim().to_owned() })
}

struct Filler<'a> {
    lookup: &'a Lookup<'a>,
    entry: &'a Entry,
    setting: &'static Setting,
    filled: usize,
}

impl Filler<'_> {
    fn text(&mut self, mut rest: &str) -> Result<String> {
        let mut text = String::new();
        while let Some((before, inside, after)) = split(rest) {
            self.filled += 1;
            if self.filled > MAX_PLACEHOLDERS {
                return Err(self.entry.place.error(format!(
                    "the placeholders refer to each other in a circle, or number more than {MAX_PLACEHOLDERS}; \
                     write the value out"
                )));
            }
            text += before;
            text += &self.placeholder(inside)?;
            if text.len() > MAX_TEXT_BYTES {
                return Err(self.entry.place.error(too_large()));
            }
            rest = after;
        }
        Ok(text + rest)
    }

    fn placeholder(&mut self, inside: &str) -> Result<String> {
        let lookup = self.lookup;
        let (name, default) = split_default(inside);
        let name = self.text(name)?;
        if let (DESTINATION_NAME, Some(destination), false) =
            (&*name, lookup.destination, lookup.keeps_placeholders)
        {
            return Ok(destination.to_owned());
        }
        let key = Key::of(&name);
        let layers = lookup.layers_for(self.setting);
        let (text, form) =
            match (first_entry(layers, &name).filter(|(entry, ..)| !entry.text.is_empty()), default, key) {
                // A variable such as DB_PASSWORD is taken as it is, whatever it holds.
                (Some((entry, layer, _)), _, Key::Unknown) if !layer.is_file => {
                    return Ok(entry.text.clone());
                }
                (Some((entry, layer, _)), ..) => (self.text(&entry.text)?, layer.form),
                (None, Some(default), Key::Unknown) if lookup.keeps_placeholders => {
                    return Ok(format!("${{{name}:{}}}", self.text(default)?));
                }
                (None, None, Key::Unknown) if lookup.keeps_placeholders => return Ok(format!("${{{name}}}")),
                (None, Some(default), _) => return self.text(default),
                (None, None, Key::Plain(setting)) if setting.kind == Kind::Path => {
                    (setting.default.to_owned(), Form::Toml)
                }
                (None, None, Key::Unknown)
                    if self.setting.kind == Kind::Secret && self.setting.is_for_main_file() =>
                {
                    return Err(self
                        .entry
                        .place
                        .error("the placeholder is not set, which would leave the port open; set it"));
                }
                (None, None, Key::Unknown) => {
                    // In a password, the name may be a piece of the password.
                    let name =
                        if matches!(self.setting.kind, Kind::Secret | Kind::Headers) { "…" } else { &name };
                    let message = format!(
                        "${{{name}}} is not set and counts as empty; set it, or write ${{{name}:default}}"
                    );
                    lookup.warn(&self.entry.place, message);
                    return Ok(String::new());
                }
                (None, None, _) => return Ok(String::new()),
            };
        match key {
            // The two forms start a relative path from different folders, so it must travel whole.
            Key::Plain(setting)
                if setting.kind == Kind::Path && !text.is_empty() && !text.starts_with("${") =>
            {
                let place = self.entry.place.clone();
                let path: PathBuf =
                    Value { setting, text, place, form, dir: lookup.dir, rank: None }.read()?;
                Ok(path.display().to_string())
            }
            _ => Ok(text),
        }
    }
}

/// The text before, inside and after the first placeholder. One that is never closed is plain text.
pub(super) fn split(text: &str) -> Option<(&str, &str, &str)> {
    let (before, rest) = text.split_once("${")?;
    let end = find_outside_braces(rest, '}')?;
    Some((before, &rest[..end], &rest[end + 1..]))
}

pub(super) fn split_default(inside: &str) -> (&str, Option<&str>) {
    find_outside_braces(inside, ':').map_or((inside, None), |at| (&inside[..at], Some(&inside[at + 1..])))
}

fn find_outside_braces(text: &str, wanted: char) -> Option<usize> {
    let mut depth = 0usize;
    text.find(|c| {
        let found = c == wanted && depth == 0;
        match c {
            '{' => depth += 1,
            '}' => depth = depth.saturating_sub(1),
            _ => {}
        }
        found
    })
}
