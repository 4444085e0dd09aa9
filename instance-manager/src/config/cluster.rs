//! Assembles the settings of ZooKeeper and of the cluster.

use std::net::IpAddr;
use std::time::Duration;

use canal_server::{Address, ClusterDatabase, ClusterSettings, Ensemble, Secret, TargetKind};

use super::Result;
use super::database_url::DatabaseUrl;
use super::table;
use super::value::Value;
use super::view::View;

/// Where Canal keeps cursors when no server is named.
const DEFAULT_SERVERS: &str = "127.0.0.1:2181";
const URL_FORM: &str = "a URL such as mysql://user@host:3306/database";
const LEASES: std::ops::RangeInclusive<Duration> = Duration::from_secs(1)..=Duration::from_mins(10);

/// For the election, and for whatever else is kept in ZooKeeper.
pub(super) fn ensemble(view: &View) -> Result<Ensemble> {
    let servers = view.value(table::ZOOKEEPER)?;
    let text = if servers.is_set() { &servers.text } else { DEFAULT_SERVERS };
    let ensemble: Ensemble = text.parse().map_err(|error| servers.place.error(error))?;
    let ensemble = ensemble.session_timeout(view.get(table::ZK_TIMEOUT)?);
    Ok(match login(view)? {
        Some((user, password)) => ensemble.login(&user, password.expose()),
        None => ensemble,
    })
}

pub(super) fn login(view: &View) -> Result<Option<(String, Secret)>> {
    let user = view.value(table::ZK_USER)?;
    let password: Secret = match view.one_of(&[table::ZK_PASSWORD, table::ZK_PASSWORD_FILE])? {
        None if user.is_set() => {
            return Err(user
                .place
                .error(format!("a user needs a password; set {}", view.spelled(table::ZK_PASSWORD))));
        }
        None => return Ok(None),
        Some(value) => view.secret_of(&value)?,
    };
    Ok(Some((view.require(table::ZK_USER, "the name that goes with the password")?, password)))
}

pub(super) fn database(view: &View) -> Result<ClusterDatabase> {
    let (url, written) =
        (view.require::<String>(table::CLUSTER_URL, URL_FORM)?, view.value(table::CLUSTER_URL)?);
    let misshapen = || {
        written.place.error(format!("expected {URL_FORM}, with any of #/?% in a password percent-encoded"))
    };
    if !["mysql:", "mariadb:"].iter().any(|scheme| url.trim().to_ascii_lowercase().starts_with(scheme)) {
        return Err(misshapen());
    }
    let DatabaseUrl {
        kind: TargetKind::MySql, address, user, password, database: Some(name), mut tls, ..
    } = DatabaseUrl::parse(&url, TargetKind::MySql).map_err(|message| written.place.error(message))?
    else {
        return Err(misshapen());
    };
    let keys = [table::CLUSTER_PASSWORD, table::CLUSTER_PASSWORD_FILE];
    let password =
        view.password_beside(&written, password.is_some(), &keys)?.or(password).unwrap_or_default();
    for path in [&mut tls.ca, &mut tls.certificate, &mut tls.key].into_iter().flatten() {
        *path = Value { text: path.display().to_string(), ..written.clone() }.read()?;
    }
    let mut database = ClusterDatabase::new(address, user, password, name);
    database.tls = tls;
    database.lease = view.get(table::LEASE)?;
    if !LEASES.contains(&database.lease) {
        return Err(view.value(table::LEASE)?.place.error("expected a duration from 1s to 10m"));
    }
    Ok(database)
}

pub(super) fn assemble(view: &View) -> Result<Option<ClusterSettings>> {
    let (servers, has_database) = (view.value(table::ZOOKEEPER)?, view.value(table::CLUSTER_URL)?.is_set());
    if !servers.is_set() && !has_database {
        return Ok(None);
    }
    let (bind, registered): (IpAddr, _) = (view.get(table::BIND)?, view.value(table::REGISTER_IP)?);
    let ip = match () {
        () if registered.is_set() => registered.text.clone(),
        () if bind.is_unspecified() => canal_cluster::own_ip(),
        () => bind.to_string(),
    };
    if ip.contains('/') || ip.contains(':') && !(has_database && ip.parse::<IpAddr>().is_ok()) {
        let message =
            "Canal's clients need an IPv4 address or a host name for each server of a cluster; set one";
        return Err(registered.place.error(message));
    }
    let address = Address::new(ip, view.get(table::CLIENT_PORT)?).to_string();
    let mut cluster = match has_database {
        true => ClusterSettings::in_database(database(view)?, address),
        false => ClusterSettings::new(ensemble(view)?, address),
    };
    if has_database && servers.is_set() {
        let url = view.spelled(table::CLUSTER_URL);
        let message = format!(
            "the cluster meets at {url}, so a server that still meets here must not have its destinations"
        );
        view.warn(&servers.place, message);
    }
    if view.value(table::TAKEOVER_DELAY)?.is_set() {
        cluster.takeover_delay = view.get(table::TAKEOVER_DELAY)?;
    }
    cluster.balance = view.get(table::BALANCE)?;
    Ok(Some(cluster))
}

/// For an instance whose cursors are not where its cluster meets.
pub(super) fn warn_of_local_cursors(view: &View) -> Result<()> {
    let remedy = match (view.value(table::CLUSTER_URL)?.is_set(), view.value(table::ZOOKEEPER)?.is_set()) {
        (true, _) => "the cluster's database (`mysql`)",
        (false, true) => "ZooKeeper (`zookeeper`, or default-instance.xml)",
        (false, false) => return Ok(()),
    };
    let message = format!(
        "in a cluster this leaves the cursors behind at a failover, so the next server repeats or skips changes; keep \
         them in {remedy}, unless all servers share the folder"
    );
    view.warn(&view.value(table::STORAGE)?.place, message);
    Ok(())
}
