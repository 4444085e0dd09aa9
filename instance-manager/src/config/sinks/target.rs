//! The settings of a database that keeps copies of tables.

use std::cmp::Ordering;
use std::path::PathBuf;

use canal_server::{DateStandIn, DdlPolicy, NulStandIn, SslMode, TargetKind, TargetSettings, TlsSettings};

use crate::config::database_url::DatabaseUrl;
use crate::config::value::Value;
use crate::config::view::View;
use crate::config::{Result, table};

pub(super) fn settings(view: &View, kind: TargetKind) -> Result<Box<TargetSettings>> {
    let example = match kind {
        TargetKind::MySql => "a URL such as mysql://user@host:3306",
        _ => "a URL such as postgres://user@host:5432/database",
    };
    let (url, written) =
        (view.require::<DatabaseUrl>(table::TARGET_URL, example)?, view.value(table::TARGET_URL)?);
    if url.kind != kind {
        let (ours, theirs) = (kind.name(), url.kind.name());
        return Err(written
            .place
            .error(format!("this is for {theirs}, but the type is {ours}; change one of them")));
    }
    let mut target = TargetSettings::new(kind, url.address.clone(), &*url.user);
    target.tls = tls(view, &url, &written)?;
    target.password = match view.one_of(&[table::TARGET_PASSWORD, table::TARGET_PASSWORD_FILE])? {
        Some(key) if url.password.is_none() || overrides(&key, &written)? => match key.setting {
            table::TARGET_PASSWORD_FILE => view.password_in(&key)?,
            _ => key.read()?,
        },
        _ => url.password.unwrap_or_default(),
    };
    target.database = url.database;
    target.state_database = view.get(table::STATE_DATABASE)?;
    target.routes = view.get::<Option<_>>(table::ROUTES)?.unwrap_or_default();
    target.ddl = match &*view.get::<String>(table::DDL)? {
        "no-drops" => DdlPolicy::NoDrops,
        "stop" => DdlPolicy::Stop,
        _ => DdlPolicy::All,
    };
    target.invalid_dates = match &*view.get::<String>(table::INVALID_DATES)? {
        "null" => DateStandIn::Null,
        "-infinity" => DateStandIn::MinusInfinity,
        _ => DateStandIn::Stop,
    };
    target.nul_characters = match &*view.get::<String>(table::NUL_CHARACTERS)? {
        "remove" => NulStandIn::Remove,
        "replace" => NulStandIn::Replace,
        _ => NulStandIn::Stop,
    };
    if kind == TargetKind::MySql && target.database.is_some() && !view.value(table::ROUTES)?.is_set() {
        let routes = view.spelled(table::ROUTES);
        view.warn(
            &written.place,
            format!("the database here has no effect, and tables keep their own; to move them, set {routes}"),
        );
    }
    Ok(Box::new(target))
}

/// Whether `key` holds in place of what the URL says of the same thing.
fn overrides(key: &Value, url: &Value) -> Result<bool> {
    match key.rank.cmp(&url.rank) {
        Ordering::Equal => Err(key.place.error("the URL sets this too; keep one of them")),
        order => Ok(order.is_lt()),
    }
}

fn tls(view: &View, url: &DatabaseUrl, written: &Value) -> Result<TlsSettings> {
    let (mut tls, mut is_implied) = (url.tls.clone(), false);
    let files = [
        (table::SINK_TLS_CA, &mut tls.ca),
        (table::SINK_TLS_CERTIFICATE, &mut tls.certificate),
        (table::SINK_TLS_KEY, &mut tls.key),
    ];
    for (setting, file) in files {
        let key = view.value(setting)?;
        if key.is_set() && (file.is_none() || overrides(&key, written)?) {
            *file = key.read()?;
            is_implied = true;
        } else if let Some(path) = file {
            *path = Value { text: path.display().to_string(), ..written.clone() }.read::<PathBuf>()?;
        }
    }
    if tls.key.is_some() && tls.certificate.is_none() {
        view.require::<String>(table::SINK_TLS_CERTIFICATE, "the certificate that belongs to the key")?;
    }
    let mode = view.value(table::SINK_TLS_MODE)?;
    if mode.is_set() && (!url.has_ssl_mode || overrides(&mode, written)?) {
        tls.mode = mode.read()?;
    } else if is_implied && !url.has_ssl_mode {
        tls.mode = SslMode::VerifyIdentity;
    }
    Ok(tls)
}
