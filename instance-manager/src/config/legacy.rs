//! The keys that only Canal's form has: some stand in for a setting of ours, and some are refused.

use canal_server::SslMode;

use super::Result;
use super::input::Form;
use super::pool::Role;
use super::table::{self, Kind, REFUSED, Scope, Setting};
use super::value::{SIZE_UNITS, Value, with_unit};
use super::view::View;

/// Canal's default `memory.buffer.size`.
const DEFAULT_SLOTS: u64 = 16384;

/// One of our settings, the URL and type of the store that stands in for it, and whose it is.
type KeyStore = (&'static Setting, &'static Setting, &'static Setting, Role);

const KEY_STORES: &[KeyStore] = &[
    (table::TLS_CA, table::TRUST_STORE, table::TRUST_STORE_TYPE, Role::Master),
    (table::TLS_CERTIFICATE, table::CLIENT_STORE, table::CLIENT_STORE_TYPE, Role::Master),
    (table::STANDBY_TLS_CA, table::STANDBY_TRUST_STORE, table::STANDBY_TRUST_STORE_TYPE, Role::Standby),
    (
        table::STANDBY_TLS_CERTIFICATE,
        table::STANDBY_CLIENT_STORE,
        table::STANDBY_CLIENT_STORE_TYPE,
        Role::Standby,
    ),
];

/// What `value` comes to once Canal's own ways of saying it are taken into account.
pub(super) fn translate<'a>(view: &View<'a>, value: Value<'a>) -> Result<Value<'a>> {
    let stand_in = match value.setting {
        setting if setting.scope == Scope::Sink || setting == table::CLIENT_DISABLED => {
            super::sinks::stand_in(view, &value)?
        }
        table::WINDOW => window(view, &value)?,
        table::FLUSH_PERIOD => zookeeper_flush_period(view)?,
        _ if value.is_set() => None,
        table::STORAGE => storage(view)?,
        table::FAILOVER => failover(view)?,
        ours if let Some(store) = KEY_STORES.iter().find(|store| store.0 == ours) => key_store(view, store)?,
        _ => None,
    };
    Ok(match stand_in {
        Some((text, source)) => Value { setting: value.setting, text, ..source },
        None => value,
    })
}

/// The text for a setting, and the value that it was derived from.
pub(super) type StandIn<'a> = Option<(String, Value<'a>)>;

fn window<'a>(view: &View<'a>, window: &Value<'a>) -> Result<StandIn<'a>> {
    let unit = view.value(table::BATCH_UNIT)?;
    let (slots, source) = match window.text.parse::<u64>() {
        Ok(slots) => (slots, window),
        Err(_) if !window.is_set() && unit.form == Form::Properties => (DEFAULT_SLOTS, &unit),
        Err(_) => return Ok(None),
    };
    Ok(Some((with_unit(slots.saturating_mul(unit.read()?), SIZE_UNITS), source.clone())))
}

fn storage<'a>(view: &View<'a>) -> Result<StandIn<'a>> {
    let (xml, servers) = (view.value(table::SPRING_XML)?, view.value(table::ZOOKEEPER)?);
    let kind = match file_name(&xml).as_str() {
        "" if servers.is_set() => return Ok(Some(("zookeeper".to_owned(), servers))),
        "" => return Ok(None),
        "file-instance.xml" | "group-instance.xml" => "files",
        "memory-instance.xml" => "memory",
        "default-instance.xml" => "zookeeper",
        _ => {
            return Err(xml.place.error(
                "a Spring file of your own is not supported; \
                 use default-instance.xml, file-instance.xml, memory-instance.xml or group-instance.xml",
            ));
        }
    };
    Ok(Some((kind.to_owned(), xml)))
}

/// Canal has one period for files and one for ZooKeeper.
fn zookeeper_flush_period<'a>(view: &View<'a>) -> Result<StandIn<'a>> {
    let period = view.value(table::ZK_FLUSH_PERIOD)?;
    let applies = period.is_set() && view.get::<String>(table::STORAGE)? == "zookeeper";
    Ok(applies.then(|| (period.text.clone(), period)))
}

/// In Canal's form a standby is used only when that is asked for.
fn failover<'a>(view: &View<'a>) -> Result<StandIn<'a>> {
    let standby = view.value(table::STANDBY)?;
    Ok((standby.is_set() && standby.form == Form::Properties).then(|| ("false".to_owned(), standby)))
}

pub(super) fn demands_group(view: &View) -> Result<bool> {
    Ok(file_name(&view.value(table::SPRING_XML)?) == "group-instance.xml")
}

/// The last part of a class-path resource, in lower case.
fn file_name(resource: &Value) -> String {
    resource.text.rsplit(['/', '\\', ':']).next().unwrap_or_default().to_ascii_lowercase()
}

fn key_store<'a>(view: &View<'a>, &(ours, url, kind, role): &KeyStore) -> Result<StandIn<'a>> {
    let (url, kind) = (view.value(url)?, view.value(kind)?);
    if !url.is_set() || matches!(view.get(role.own_or_masters(view, table::TLS_MODE)?), Ok(SslMode::Disabled))
    {
        return Ok(None);
    }
    let looks_like_pem = [".pem", ".crt"].iter().any(|end| file_name(&url).ends_with(end));
    if !(kind.text.eq_ignore_ascii_case("PEM") || !kind.is_set() && looks_like_pem) {
        let message =
            format!("Java key stores are not supported; export it as PEM and name that in {}", ours.key);
        return Err(url.place.error(message));
    }
    let path = match url.text.strip_prefix("file:") {
        Some(path) => {
            percent_encoding::percent_decode_str(path.trim_start_matches("//")).decode_utf8_lossy().into()
        }
        None if url.text.contains("://") || url.text.starts_with("classpath:") => {
            return Err(url.place.error("only a file is supported here; give a path or a file: URL"));
        }
        None => url.text.clone(),
    };
    Ok(Some((path, url)))
}

/// Fails on the first key of `scope` that switches on something that is not supported.
pub(super) fn refuse(view: &View, scope: Scope) -> Result<()> {
    for &(setting, message) in REFUSED.iter().filter(|(setting, _)| setting.scope == scope) {
        let value = view.value(setting)?;
        let is_on = match setting.kind {
            Kind::Flag => value.read()?,
            _ => !value.text.eq_ignore_ascii_case(setting.default),
        };
        if is_on {
            return Err(value.place.error(message));
        }
    }
    Ok(())
}

/// Schema history lives beside the cursors, where Canal keeps its H2 file.
pub(super) fn refuse_shared_history(view: &View) -> Result<()> {
    let (url, xml) = (view.value(table::HISTORY_URL)?, view.value(table::HISTORY_XML)?);
    let shared = if url.is_set() && !url.text.to_ascii_lowercase().starts_with("jdbc:h2:") {
        url
    } else if xml.is_set() && file_name(&xml) != "h2-tsdb.xml" {
        xml
    } else {
        return Ok(());
    };
    Err(shared.place.error(
        "schema history in a database is not supported; remove this key to keep it in the data folder",
    ))
}
