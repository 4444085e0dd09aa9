//! A setting's value: what is written under its key, or what one of Canal's other keys says in its place.

use canal_server::SslMode;

use super::input::Form;
use super::lookup::Lookup;
use super::problem::Place;
use super::role::Role;
use super::table::{self, CANAL_DEFAULTS, Scope, Setting};
use super::value::{SIZE_UNITS, Value, with_unit};
use super::{Result, placeholder};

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

/// The value of `setting`, whichever key gives it.
pub(super) fn resolve<'a>(lookup: &Lookup<'a>, setting: &'static Setting) -> Result<Value<'a>> {
    translate(lookup, written(lookup, setting)?)
}

pub(super) fn own_or_masters(
    lookup: &Lookup,
    role: Role,
    setting: &'static Setting,
) -> Result<&'static Setting> {
    Ok(if resolve(lookup, role.own(setting))?.is_set() { role.own(setting) } else { setting })
}

/// The value under the setting's own key, or its default.
fn written<'a>(lookup: &Lookup<'a>, setting: &'static Setting) -> Result<Value<'a>> {
    let canal_default =
        CANAL_DEFAULTS.iter().find(|row| row.0 == setting && lookup.home.form == Form::Properties);
    let mut value = Value {
        setting,
        text: canal_default.map_or(setting.default, |row| row.1).to_owned(),
        place: Place { key: Some(lookup.spelled(setting)), ..lookup.home.place.clone() },
        form: Form::Toml,
        dir: lookup.dir,
        rank: None,
    };
    if let Some((entry, layer, rank)) = lookup.find(setting) {
        value.place = entry.place.clone();
        let text = placeholder::fill(lookup, entry, setting)?;
        if text.contains(char::REPLACEMENT_CHARACTER) {
            return Err(entry.place.error("the value is not UTF-8 text; save the file as UTF-8"));
        }
        if !text.is_empty() {
            value = Value { text, form: layer.form, rank: Some(rank), ..value };
        }
    }
    Ok(value)
}

/// What `value` comes to once Canal's own ways of saying it are taken into account.
fn translate<'a>(lookup: &Lookup<'a>, value: Value<'a>) -> Result<Value<'a>> {
    let stand_in = match value.setting {
        setting if setting.scope == Scope::Sink || setting == table::CLIENT_DISABLED => {
            of_sink(lookup, &value)?
        }
        table::WINDOW => window(lookup, &value)?,
        table::FLUSH_PERIOD => zookeeper_flush_period(lookup)?,
        _ if value.is_set() => None,
        table::STORAGE => storage(lookup)?,
        table::FAILOVER => failover(lookup)?,
        ours if let Some(store) = KEY_STORES.iter().find(|store| store.0 == ours) => {
            key_store(lookup, store)?
        }
        _ => None,
    };
    Ok(match stand_in {
        Some((text, source)) => Value { setting: value.setting, text, ..source },
        None => value,
    })
}

/// The text for a setting, and the value that it was derived from.
type StandIn<'a> = Option<(String, Value<'a>)>;

fn window<'a>(lookup: &Lookup<'a>, window: &Value<'a>) -> Result<StandIn<'a>> {
    let unit = resolve(lookup, table::BATCH_UNIT)?;
    let (slots, source) = match window.text.parse::<u64>() {
        Ok(slots) => (slots, window),
        Err(_) if !window.is_set() && unit.form == Form::Properties => (DEFAULT_SLOTS, &unit),
        Err(_) => return Ok(None),
    };
    Ok(Some((with_unit(slots.saturating_mul(unit.read()?), SIZE_UNITS), source.clone())))
}

fn storage<'a>(lookup: &Lookup<'a>) -> Result<StandIn<'a>> {
    let (xml, servers) = (resolve(lookup, table::SPRING_XML)?, resolve(lookup, table::ZOOKEEPER)?);
    let url = resolve(lookup, table::CLUSTER_URL)?;
    let kind = match file_name(&xml).as_str() {
        "" | "file-instance.xml" | "group-instance.xml" | "default-instance.xml" if url.is_set() => {
            return Ok(Some(("mysql".to_owned(), url)));
        }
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
fn zookeeper_flush_period<'a>(lookup: &Lookup<'a>) -> Result<StandIn<'a>> {
    let period = resolve(lookup, table::ZK_FLUSH_PERIOD)?;
    let applies = period.is_set() && resolve(lookup, table::STORAGE)?.read::<String>()? == "zookeeper";
    Ok(applies.then(|| (period.text.clone(), period)))
}

/// In Canal's form a standby is used only when that is asked for.
fn failover<'a>(lookup: &Lookup<'a>) -> Result<StandIn<'a>> {
    let standby = resolve(lookup, table::STANDBY)?;
    Ok((standby.is_set() && standby.form == Form::Properties).then(|| ("false".to_owned(), standby)))
}

/// The last part of a class-path resource, in lower case.
pub(super) fn file_name(resource: &Value) -> String {
    resource.text.rsplit(['/', '\\', ':']).next().unwrap_or_default().to_ascii_lowercase()
}

fn key_store<'a>(lookup: &Lookup<'a>, &(ours, url, kind, role): &KeyStore) -> Result<StandIn<'a>> {
    let (url, kind) = (resolve(lookup, url)?, resolve(lookup, kind)?);
    if !url.is_set()
        || matches!(
            resolve(lookup, own_or_masters(lookup, role, table::TLS_MODE)?).and_then(|mode| mode.read()),
            Ok(SslMode::Disabled)
        )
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

/// What Canal's own keys for a sink say in place of `value`.
fn of_sink<'a>(lookup: &Lookup<'a>, value: &Value<'a>) -> Result<StandIn<'a>> {
    // An old key overrides the new one, but not one that a named sink has to itself.
    let old = |setting: &'static Setting| {
        let old = resolve(lookup, setting)?;
        Ok((old.is_set() && (lookup.is_own(&old) || !lookup.is_own(value))).then_some(old))
    };
    let as_written = |old: Option<Value<'a>>| old.map(|old| (old.text.clone(), old));
    Ok(match value.setting {
        table::KAFKA_SERVERS | table::ROCKET_SERVERS | table::RABBIT_ADDRESS => {
            as_written(old(table::OLD_SERVERS)?)
        }
        table::ROCKET_GROUP => as_written(old(table::OLD_GROUP)?),
        table::ROCKET_NAMESPACE => as_written(old(table::OLD_NAMESPACE)?),
        table::SINK_FORMAT => match old(table::FLAT_MESSAGE)? {
            Some(flat) if !value.is_set() || lookup.is_own(&flat) && !lookup.is_own(value) => {
                Some((if flat.read()? { "flat" } else { "protobuf" }.to_owned(), flat))
            }
            _ => None,
        },
        table::SINK_TRANSACTIONS if !value.is_set() => {
            // Canal's publisher takes a missing filter.transaction.entry for true.
            let (raw, skip) =
                (resolve(lookup, table::RAW_ENTRIES)?, resolve(lookup, table::SKIP_TRANSACTIONS)?);
            let drops = raw.form == Form::Properties && !raw.read()? && (!skip.is_set() || skip.read()?);
            drops.then(|| ("false".to_owned(), raw))
        }
        table::CLIENT_DISABLED => {
            let mode = resolve(lookup, table::SINK_TYPE)?;
            let is_broker = mode.read::<String>()? != "none";
            (is_broker && mode.form == Form::Properties).then(|| ("true".to_owned(), mode))
        }
        _ => None,
    })
}
