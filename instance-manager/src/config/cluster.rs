//! Assembles the settings of ZooKeeper and of the cluster.

use std::net::IpAddr;

use canal_server::{ClusterSettings, Ensemble, Secret};

use super::Result;
use super::table;
use super::view::View;

/// Where Canal keeps cursors when no server is named.
const DEFAULT_SERVERS: &str = "127.0.0.1:2181";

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

pub(super) fn assemble(view: &View) -> Result<Option<ClusterSettings>> {
    if !view.value(table::ZOOKEEPER)?.is_set() {
        return Ok(None);
    }
    let (bind, registered): (IpAddr, _) = (view.get(table::BIND)?, view.value(table::REGISTER_IP)?);
    let ip = match () {
        () if registered.is_set() => registered.text.clone(),
        () if bind.is_unspecified() => canal_cluster::own_ip(),
        () => bind.to_string(),
    };
    if ip.contains([':', '/']) {
        let message =
            "Canal's clients need an IPv4 address or a host name for each server of a cluster; set one";
        return Err(registered.place.error(message));
    }
    let mut cluster =
        ClusterSettings::new(ensemble(view)?, format!("{ip}:{}", view.get::<u16>(table::CLIENT_PORT)?));
    cluster.takeover_delay = view.get(table::TAKEOVER_DELAY)?;
    cluster.balance = view.get(table::BALANCE)?;
    Ok(Some(cluster))
}

/// For an instance whose cursors are not in ZooKeeper.
pub(super) fn warn_of_local_cursors(view: &View) -> Result<()> {
    if view.value(table::ZOOKEEPER)?.is_set() {
        let message = "in a cluster this leaves the cursors behind at a failover, so the next server repeats or skips \
                       changes; keep them in ZooKeeper (`zookeeper`, or default-instance.xml), unless all servers share the folder";
        view.warn(&view.value(table::STORAGE)?.place, message);
    }
    Ok(())
}
