//! Settings from environment variables: `source.tls.mode` is `CANAL_SOURCE_TLS_MODE`.

use super::Result;
use super::input::{ENVIRONMENT, Overrides};
use super::keys::{self, KAFKA, KAFKA_PROPERTY};
use super::layer::{Entry, Layer};
use super::problem::Place;
use super::table::{self, ALL, Scope, Setting};

impl Setting {
    pub(super) fn variable(&self) -> String {
        let section = if self.scope == Scope::Destination { "instance." } else { "" };
        format!("canal.{section}{}", self.toml).replace('.', "_").to_ascii_uppercase()
    }
}

fn given(overrides: &Overrides) -> impl Iterator<Item = &String> {
    // Kubernetes sets CANAL_ADMIN_PORT=tcp://… for a Service that is called canal-admin.
    let is_link = |name: &str, text: &str| name.ends_with("_PORT") && text.starts_with("tcp://");
    let ours = overrides.environment.iter().filter(|(name, _)| name.starts_with("CANAL_"));
    ours.filter(move |(name, text)| !text.is_empty() && !is_link(name, text)).map(|(name, _)| name)
}

pub(super) fn name_a_source(overrides: &Overrides) -> bool {
    given(overrides).any(|name| *name == table::ADDRESS.variable())
}

/// A name that is far from all of ours may be meant for a placeholder, and is passed over in silence.
pub(super) fn read(overrides: &Overrides, layer: &mut Layer) -> Result<()> {
    let known: Vec<_> = ALL.iter().filter(|it| !it.toml.is_empty()).map(|it| (it.variable(), it)).collect();
    let properties = KAFKA_PROPERTY.variable() + "_";
    for name in given(overrides) {
        let place = Place { key: Some(name.clone()), ..Place::whole(ENVIRONMENT) };
        let nearest = known.iter().map(|(variable, it)| (keys::distance(variable, name), variable, it));
        let key = match (nearest.min_by_key(|(distance, ..)| *distance), name.strip_prefix(&properties)) {
            (_, Some(property)) => format!("{KAFKA}{}", property.to_ascii_lowercase().replace('_', ".")),
            (Some((0, _, setting)), _) => setting.key.to_owned(),
            (Some((..=2, variable, setting)), _) => {
                let message =
                    format!("unknown variable, which has no effect; the nearest known one is {variable}");
                layer.pass_over(&place, message, keys::is_meant_to_hide(setting.toml))?;
                continue;
            }
            _ => continue,
        };
        // A placeholder takes a variable as it is, whatever it holds.
        layer.entries.insert(key, Entry { text: format!("${{{name}}}"), place });
    }
    Ok(())
}
