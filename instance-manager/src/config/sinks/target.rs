//! The settings of a database or a store that keeps copies of tables.

use std::path::PathBuf;

use canal_server::{Secret, SslMode, TargetKind, TargetSettings, TlsSettings};

use super::brokers;
use crate::config::database_url::{self, DatabaseUrl};
use crate::config::value::Value;
use crate::config::view::View;
use crate::config::{Result, table};

pub(super) fn settings(view: &View, kind: TargetKind) -> Result<Box<TargetSettings>> {
    let text: String =
        view.require(table::TARGET_URL, &format!("a URL such as {}", database_url::example(kind)))?;
    let written = view.value(table::TARGET_URL)?;
    let url = DatabaseUrl::parse(&text, kind).map_err(|message| written.place.error(message))?;
    if url.kind != kind {
        let (ours, theirs) = (kind.name(), url.kind.name());
        return Err(written
            .place
            .error(format!("this is for {theirs}, but the type is {ours}; change one of them")));
    }
    let mut target = TargetSettings::new(kind, url.address.clone(), &*url.user);
    target.tls = tls(view, &url, &written)?;
    target.password = password(view, url.password.is_some())?.or(url.password).unwrap_or_default();
    target.database = url.database;
    target.path = url.path;
    target.state_database = view.get(table::STATE_DATABASE)?;
    target.routes = view.get::<Option<_>>(table::ROUTES)?.unwrap_or_default();
    target.ddl = view.get(table::DDL)?;
    target.invalid_dates = view.get(table::INVALID_DATES)?;
    target.nul_characters = view.get(table::NUL_CHARACTERS)?;
    if !kind.is_sql() {
        super::stores::complete(view, &mut target)?;
    }
    let keeps_databases = matches!(kind, TargetKind::MySql | TargetKind::ClickHouse);
    if keeps_databases && target.database.is_some() && !view.value(table::ROUTES)?.is_set() {
        let routes = view.spelled(table::ROUTES);
        view.warn(
            &written.place,
            format!("the database here has no effect, and tables keep their own; to move them, set {routes}"),
        );
    }
    Ok(Box::new(target))
}

/// The password that holds in place of the URL's.
pub(super) fn password(view: &View, is_in_url: bool) -> Result<Option<Secret>> {
    view.password_beside(
        &view.value(table::TARGET_URL)?,
        is_in_url,
        &[table::TARGET_PASSWORD, table::TARGET_PASSWORD_FILE],
    )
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
        if key.is_set() && (file.is_none() || key.overrides(written)?) {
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
    let is_keyed = mode.is_set() && (!url.has_ssl_mode || mode.overrides(written)?);
    if is_keyed {
        tls.mode = mode.read()?;
    } else if is_implied && !url.has_ssl_mode {
        tls.mode = SslMode::VerifyIdentity;
    }
    if !url.kind.is_sql() {
        brokers::check_tls_mode(tls.mode, url.is_secure, if is_keyed { &mode } else { written })?;
    }
    Ok(tls)
}
