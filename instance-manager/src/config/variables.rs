//! Settings from environment variables: `source.tls.mode` is `CANAL_SOURCE_TLS_MODE`.

use super::Result;
use super::input::{Document, ENVIRONMENT, Overrides};
use super::keys::{self, KAFKA, KAFKA_PROPERTY};
use super::layer::{Entry, Layer};
use super::problem::Place;
use super::table::{self, ALL, Scope, Setting};

/// A file may use any of these names as a placeholder, for only one instance. So they are settings only if this says so,
/// or there is no file.
const SWITCH: &str = "CANAL_OVERRIDE_FILES";
/// The commands that talk to a server or start a manager read these.
const OF_COMMANDS: [&str; 2] = ["CANAL_ADMIN_PASSWORD", "CANAL_MANAGER_PASSWORD"];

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
pub(super) fn read(overrides: &Overrides, main: &Document, layer: &mut Layer) -> Result<()> {
    let known: Vec<_> = ALL.iter().filter(|it| !it.toml.is_empty()).map(|it| (it.variable(), it)).collect();
    let place_of = |name: &str| Place { key: Some(name.to_owned()), ..Place::whole(ENVIRONMENT) };
    let switch = overrides.environment.get(SWITCH).map(|it| it.trim().to_ascii_lowercase());
    match switch.as_deref().unwrap_or_default() {
        _ if main.is_environment() => {}
        "true" => {}
        "false" => return Ok(()),
        "" => {
            let message = format!(
                "beside files this is only a placeholder; set {SWITCH} to true to make it a setting, or to false"
            );
            for name in
                given(overrides).filter(|it| !OF_COMMANDS.contains(&it.as_str()) && !main.text.contains(*it))
            {
                if let Some((_, setting)) = known.iter().find(|(variable, _)| variable == name) {
                    let risk = if keys::is_meant_to_hide(setting.toml) {
                        ". Unless a file uses it, it hides nothing"
                    } else {
                        ""
                    };
                    layer.pass_over(&place_of(name), format!("{message}{risk}"), false)?;
                }
            }
            return Ok(());
        }
        _ => return Err(place_of(SWITCH).error("expected true or false")),
    }
    let properties = KAFKA_PROPERTY.variable() + "_";
    for name in given(overrides) {
        let place = place_of(name);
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
