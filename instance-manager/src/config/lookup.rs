//! Finds the entry of a setting in a stack of layers.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::io;
use std::path::Path;

use super::input::{ENVIRONMENT, Form};
use super::keys::{self, Key};
use super::layer::{Entry, Layer};
use super::problem::{Place, Warning};
use super::table::{Scope, Setting};
use super::value::Value;

pub(super) type ReadFile = fn(&Path) -> io::Result<String>;

/// What a blank value in a layer does.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Blank {
    GivesDefault,
    IsSkipped,
}

/// The layers to look in, and the destination, member or sink to look for.
#[derive(Clone)]
pub(super) struct Lookup<'a> {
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

impl<'a> Lookup<'a> {
    pub(super) fn layers_for(&self, setting: &Setting) -> &[(&'a Layer, Blank)] {
        if setting.is_for_main_file() { &self.server_layers } else { &self.layers }
    }

    /// Whether `value` was set for this very member or destination. Such values outrank all shared ones.
    pub(super) fn is_own(&self, value: &Value) -> bool {
        value.rank.is_some_and(|rank| rank < self.layers_for(value.setting).len())
    }

    pub(super) fn find(&self, setting: &Setting) -> Option<Hit<'a>> {
        let layers = self.layers_for(setting);
        let shared = || {
            first_entry(layers, setting.key).map(|(entry, layer, rank)| (entry, layer, rank + layers.len()))
        };
        if let (Some(name), Scope::Sink) = (self.sink, setting.scope) {
            let own = first_entry(layers, &keys::sink_key(name, setting.key));
            return own.or_else(|| shared().filter(|_| setting.is_inherited_by_sinks()));
        }
        let own_key = match (self.destination, self.member) {
            (Some(name), _) if setting.scope == Scope::Destination => Some(setting.destination_key(name)),
            (_, Some(member)) if setting.is_for_source() => Some(setting.member_key(member)),
            _ => None,
        };
        let own = own_key.and_then(|key| first_entry(layers, &key));
        if self.member.is_some() && setting.scope == Scope::Node {
            return own;
        }
        own.filter(|(entry, ..)| !entry.text.is_empty()).or_else(shared)
    }

    /// How the home file would spell `setting`.
    pub(super) fn spelled(&self, setting: &Setting) -> String {
        if *self.home.place.origin == *ENVIRONMENT && !setting.toml.is_empty() {
            return setting.variable();
        }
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

    /// The numbers of a group's members; none for a single source.
    pub(super) fn members(&self) -> BTreeSet<u32> {
        let keys = self.layers.iter().flat_map(|(layer, _)| layer.entries.keys());
        let is_set =
            |key: &str| first_entry(&self.layers, key).is_some_and(|(entry, ..)| !entry.text.is_empty());
        keys.filter_map(|key| match Key::of(key) {
            Key::OfMember(member) if is_set(key) => Some(member),
            _ => None,
        })
        .collect()
    }

    pub(super) fn warn(&self, place: &Place, message: impl std::fmt::Display) {
        let (warning, mut warnings) = (place.warning(message), self.warnings.borrow_mut());
        if !warnings.contains(&warning) {
            warnings.push(warning);
        }
    }
}

/// The entry for `key` in the strongest layer that counts.
pub(super) fn first_entry<'a>(layers: &[(&'a Layer, Blank)], key: &str) -> Option<Hit<'a>> {
    layers.iter().enumerate().find_map(|(rank, &(layer, blank))| {
        let entry =
            layer.entries.get(key).filter(|entry| !entry.text.is_empty() || blank == Blank::GivesDefault)?;
        Some((entry, layer, rank))
    })
}
