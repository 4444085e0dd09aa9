//! Writes a value as TOML.

use std::path::{Path, PathBuf};
use std::time::Duration;

use canal_server::{SslMode, TlsSettings};

use super::nested;
use super::table::Kind;
use super::value::{SIZE_UNITS, TIME_UNITS, Value, timestamp, with_unit};

/// `value` in TOML's own type, or as a string if it has a placeholder or is blank.
pub(super) fn literal(value: &Value) -> String {
    let text = &value.text;
    let string = |text: &str| toml::Value::from(text).to_string();
    let typed = || match value.setting.kind {
        _ if text.is_empty() || text.starts_with("${") => None,
        Kind::Text if text.eq_ignore_ascii_case(value.setting.default) => Some(string(value.setting.default)),
        Kind::Text | Kind::Secret => None,
        Kind::Choice(_) => Some(string(&value.read::<String>().ok()?)),
        Kind::Flag => Some(value.read::<bool>().ok()?.to_string()),
        Kind::NumberOrNone(_) | Kind::Time if value.read::<Option<u64>>() == Ok(None) => {
            Some(if value.setting.default.is_empty() { string("") } else { "0".to_owned() })
        }
        Kind::Number(..) | Kind::NumberOrNone(_) => Some(text.parse::<i64>().ok()?.to_string()),
        Kind::Duration(_) | Kind::Period(_) => {
            let millis = value.read::<Duration>().ok()?.as_millis().try_into().ok()?;
            Some(string(&with_unit(millis, TIME_UNITS)))
        }
        Kind::Size | Kind::Slots => Some(string(&with_unit(value.read().ok()?, SIZE_UNITS))),
        Kind::Time => Some(timestamp(value.read().ok()?)?.to_string()),
        // A comma inside brackets or after a backslash separates nothing.
        Kind::List if text.contains(',') && (text.contains(['(', '[', '{']) || text.contains(r"\,")) => None,
        Kind::List => Some(toml::Value::from(text.split(',').collect::<Vec<_>>()).to_string()),
        kind @ (Kind::Routes | Kind::Documents | Kind::Headers) => {
            Some(nested::value(text, kind)?.to_string())
        }
        Kind::Path => Some(string(relative(&value.read::<PathBuf>().ok()?, value).to_str()?)),
    };
    typed().unwrap_or_else(|| string(text))
}

/// A value that is read back as `text`. `${:$}` is a placeholder that always gives `$`, and what a placeholder gives
/// is not looked at again.
pub(super) fn verbatim(text: &str) -> String {
    text.replace("${", "${:$}{")
}

/// A line that is read back as `value`, or none if that is empty.
pub(super) fn line(key: &str, value: impl Into<toml::Value>) -> String {
    let mut value = value.into();
    nested::strings(&mut value).into_iter().for_each(|text| *text = verbatim(text));
    let literal = value.to_string();
    if [r#""""#, "[]", "{}"].contains(&&*literal) { String::new() } else { format!("{key} = {literal}\n") }
}

/// Each key begins with `start`.
pub(super) fn tls_lines(start: &str, tls: &TlsSettings) -> String {
    let mode = match tls.mode {
        SslMode::Disabled => "disabled",
        SslMode::Preferred => "preferred",
        SslMode::Required => "required",
        SslMode::VerifyCa => "verify_ca",
        _ => "verify_identity",
    };
    let mut text = line(&format!("{start}mode"), mode);
    for (key, path) in [("ca", &tls.ca), ("certificate", &tls.certificate), ("key", &tls.key)] {
        if let Some(path) = path {
            let path = std::path::absolute(path).unwrap_or_else(|_| path.clone());
            text += &line(&format!("{start}{key}"), &*path.to_string_lossy());
        }
    }
    text
}

/// `path` as seen from the configuration folder, unless it was written as an absolute path elsewhere.
fn relative(path: &Path, value: &Value) -> PathBuf {
    let levels = if Path::new(&value.text).is_absolute() { 1 } else { usize::MAX };
    let found = value.dir.ancestors().take(levels).enumerate().find_map(|(up, ancestor)| {
        let rest = path.strip_prefix(ancestor).ok()?;
        Some(std::iter::repeat_n("..".as_ref(), up).chain(rest).collect::<PathBuf>())
    });
    match found {
        Some(found) if found.as_os_str().is_empty() => ".".into(),
        found => found.unwrap_or_else(|| path.to_owned()),
    }
}
