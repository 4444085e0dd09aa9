//! From a document, or the overrides, to a layer.

use super::input::{Document, ENVIRONMENT, Form, MAX_TEXT_BYTES, Overrides};
use super::keys::Key;
use super::layer::{Entry, Layer, Role, too_large};
use super::problem::{Place, Warning};
use super::{Result, properties, toml_form, variables};

pub(super) fn document(document: &Document, role: Role) -> Result<Layer> {
    let mut layer = Layer::new(&document.origin, document.form, true);
    if document.text.len() > MAX_TEXT_BYTES {
        return Err(layer.place.error(too_large()));
    }
    if document.text.contains('\0') {
        return Err(layer.place.error("this is not UTF-8 text; save it as UTF-8"));
    }
    let text = document.text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n");
    match document.form {
        Form::Toml => toml_form::read(&text, role, &mut layer)?,
        Form::Properties => properties::read(&text, role, &mut layer)?,
    }
    layer.warnings.sort_by_key(Warning::line);
    Ok(layer)
}

/// The overrides, whose relative paths are read as those of `main`.
pub(super) fn overrides(overrides: &Overrides, main: &Document) -> Result<Layer> {
    let mut layer = Layer::new("overrides", main.form, false);
    variables::read(overrides, main, &mut layer)?;
    for (origin, values) in [(ENVIRONMENT, &overrides.environment), ("command line", &overrides.defines)] {
        for (key, text) in values {
            let place = Place { key: Some(key.clone()), ..Place::whole(origin) };
            let is_ours = key.starts_with("canal.");
            if is_ours && matches!(Key::of(key), Key::Unknown) {
                layer.pass_over(&place, properties::unknown(key), properties::is_meant_to_hide(key))?;
            }
            let text = if is_ours { text.trim() } else { text };
            layer.entries.insert(key.clone(), Entry { text: text.to_owned(), place });
        }
    }
    Ok(layer)
}
