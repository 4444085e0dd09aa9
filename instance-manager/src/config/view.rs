//! Lookup through a stack of layers.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::io;
use std::path::{Path, PathBuf};

use canal_server::Secret;

use super::input::Form;
use super::keys::{self, Key};
use super::layer::{Entry, Layer};
use super::problem::{ConfigError, Place, Warning};
use super::table::{CANAL_DEFAULTS, Scope, Setting};
use super::value::{Read, Value};
use super::{Result, legacy, placeholder};

pub(super) type ReadFile = fn(&Path) -> io::Result<String>;

/// What a blank value in a layer does.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Blank {
    GivesDefault,
    IsSkipped,
}

#[derive(Clone)]
pub(super) struct View<'a> {
    /// Strongest first.
    pub layers: Vec<(&'a Layer, Blank)>,
    /// The layers of server and destination keys, strongest first.
    pub server_layers: Vec<(&'a Layer, Blank)>,
    /// The file that a missing value belongs in.
    pub home: &'a Layer,
    pub dir: &'a Path,
    pub destination: Option<&'a str>,
    pub member: Option<u32>,
    pub sink: Option<&'a str>,
    /// Leave in the text each placeholder that no layer fills.
    pub keeps_placeholders: bool,
    pub read_file: ReadFile,
    pub warnings: &'a RefCell<Vec<Warning>>,
}

/// Where lookup ended: the entry, its layer, and how many layers are stronger.
pub(super) type Hit<'a> = (&'a Entry, &'a Layer, usize);

impl<'a> View<'a> {
    pub(super) fn get<T: Read>(&self, setting: &'static Setting) -> Result<T> {
        self.value(setting)?.read()
    }

    /// As `get`, for a setting without a default. `example` completes "set it to".
    pub(super) fn require<T: Read>(&self, setting: &'static Setting, example: &str) -> Result<T> {
        let value = self.value(setting)?;
        value.read::<Option<T>>()?.ok_or_else(|| self.missing(&value, example))
    }

    fn missing(&self, value: &Value, example: &str) -> ConfigError {
        // An error hides the warnings, and one of them may be its cause: a misspelt key, an empty variable.
        let key = value.place.key.as_deref().unwrap_or_default();
        let warnings = self.warnings.borrow();
        let cause =
            warnings.iter().find(|warning| warning.key() == Some(key) || warning.message().ends_with(key));
        let cause = cause.map(|warning| format!(" ({warning})")).unwrap_or_default();
        value.place.error(format!("this is not set; set it to {example}{cause}"))
    }

    pub(super) fn value(&self, setting: &'static Setting) -> Result<Value<'a>> {
        legacy::translate(self, self.written(setting)?)
    }

    /// The value under the setting's own key, or its default.
    pub(super) fn written(&self, setting: &'static Setting) -> Result<Value<'a>> {
        let canal_default =
            CANAL_DEFAULTS.iter().find(|row| row.0 == setting && self.home.form == Form::Properties);
        let mut value = Value {
            setting,
            text: canal_default.map_or(setting.default, |row| row.1).to_owned(),
            place: Place { key: Some(self.spelled(setting)), ..self.home.place.clone() },
            form: Form::Toml,
            dir: self.dir,
            rank: None,
        };
        if let Some((entry, layer, rank)) = self.find(setting) {
            value.place = entry.place.clone();
            let text = placeholder::fill(self, entry, setting)?;
            if text.contains(char::REPLACEMENT_CHARACTER) {
                return Err(entry.place.error("the value is not UTF-8 text; save the file as UTF-8"));
            }
            if !text.is_empty() {
                value = Value { text, form: layer.form, rank: Some(rank), ..value };
            }
        }
        Ok(value)
    }

    pub(super) fn layers_for(&self, setting: &Setting) -> &[(&'a Layer, Blank)] {
        if setting.is_for_main_file() { &self.server_layers } else { &self.layers }
    }

    /// Whether `value` was set for this very member or destination. Such values outrank all shared ones.
    pub(super) fn is_own(&self, value: &Value) -> bool {
        value.rank.is_some_and(|rank| rank < self.layers_for(value.setting).len())
    }

    fn find(&self, setting: &Setting) -> Option<Hit<'a>> {
        let layers = self.layers_for(setting);
        let shared =
            || lookup(layers, setting.key).map(|(entry, layer, rank)| (entry, layer, rank + layers.len()));
        if let (Some(name), Scope::Sink) = (self.sink, setting.scope) {
            let own = lookup(layers, &keys::sink_key(name, setting.key));
            return own.or_else(|| shared().filter(|_| setting.is_inherited_by_sinks()));
        }
        let own_key = match (self.destination, self.member) {
            (Some(name), _) if setting.scope == Scope::Destination => Some(setting.destination_key(name)),
            (_, Some(member)) if setting.is_for_source() => Some(setting.member_key(member)),
            _ => None,
        };
        let own = own_key.and_then(|key| lookup(layers, &key));
        if self.member.is_some() && setting.scope == Scope::Node {
            return own;
        }
        own.filter(|(entry, ..)| !entry.text.is_empty()).or_else(shared)
    }

    /// How the home file would spell `setting`.
    pub(super) fn spelled(&self, setting: &Setting) -> String {
        if let (Some(name), Scope::Sink) = (self.sink, setting.scope) {
            return match self.home.form {
                Form::Toml => setting.toml.replacen("sink", &format!("sinks.{name}"), 1),
                Form::Properties => keys::sink_key(name, setting.key),
            };
        }
        match (self.home.form, self.member.filter(|_| setting.scope == Scope::Node)) {
            (Form::Toml, Some(member)) => setting.toml.replacen("source", &format!("sources[{member}]"), 1),
            (Form::Properties, Some(member)) => setting.member_key(member),
            (form, None) => setting.spelled(form).to_owned(),
        }
    }

    /// The strongest of several ways to say one thing.
    pub(super) fn one_of(&self, settings: &[&'static Setting]) -> Result<Option<Value<'a>>> {
        let mut values = settings.iter().map(|setting| self.value(setting)).collect::<Result<Vec<_>>>()?;
        values.retain(Value::is_set);
        values.sort_by_key(|value| value.rank);
        if let [first, second, ..] = &values[..]
            && first.rank == second.rank
        {
            let other = first.place.key.as_deref().unwrap_or_default();
            return Err(second.place.error(format!("{other} is set too; keep one of them")));
        }
        Ok(values.into_iter().next())
    }

    /// The password in the file that `value` names.
    pub(super) fn password_in(&self, value: &Value) -> Result<Secret> {
        let path: PathBuf = value.read()?;
        let failed = |cause: String| {
            value
                .place
                .error(format!("cannot read the password file: {cause}; check its path, rights and content"))
        };
        let text = (self.read_file)(&path).map_err(|error| failed(error.to_string()))?;
        match text.trim_end_matches(['\r', '\n']) {
            "" => Err(failed("it is empty".to_owned())),
            line if line.contains(['\n', char::REPLACEMENT_CHARACTER]) => {
                Err(failed("it is not one line of UTF-8 text".to_owned()))
            }
            line => Ok(line.into()),
        }
    }

    /// The numbers of a group's members; none for a single source.
    pub(super) fn members(&self) -> BTreeSet<u32> {
        let keys = self.layers.iter().flat_map(|(layer, _)| layer.entries.keys());
        let is_set = |key: &str| lookup(&self.layers, key).is_some_and(|(entry, ..)| !entry.text.is_empty());
        keys.filter_map(|key| match Key::of(key) {
            Key::OfMember(member) if is_set(key) => Some(member),
            _ => None,
        })
        .collect()
    }

    pub(super) fn of_member(&self, member: u32) -> Self {
        Self { member: Some(member), ..self.clone() }
    }

    pub(super) fn warn(&self, place: &Place, message: impl std::fmt::Display) {
        let (warning, mut warnings) = (place.warning(message), self.warnings.borrow_mut());
        if !warnings.contains(&warning) {
            warnings.push(warning);
        }
    }
}

pub(super) fn lookup<'a>(layers: &[(&'a Layer, Blank)], key: &str) -> Option<Hit<'a>> {
    layers.iter().enumerate().find_map(|(rank, &(layer, blank))| {
        let entry =
            layer.entries.get(key).filter(|entry| !entry.text.is_empty() || blank == Blank::GivesDefault)?;
        Some((entry, layer, rank))
    })
}
