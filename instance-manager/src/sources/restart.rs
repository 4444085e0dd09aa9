//! Which changes to the server's settings a running process cannot take up.

use crate::ServerSettings;

/// A notice if `new` differs from what the process was started with in such a way.
pub(super) fn notice(started: &ServerSettings, new: &ServerSettings) -> Option<String> {
    // Taken apart, so that a new setting cannot be forgotten here.
    let ServerSettings {
        bind,
        register_ip,
        client_port,
        client,
        client_tls,
        http_port,
        http_tls,
        admin_port,
        admin_login,
        admin_password: _,
        manager,
        cluster,
        cache_dir,
        log_dir,
        listed: _,
        auto_scan: _,
        scan_interval: _,
        conf_dir: _,
    } = new;
    let differences = [
        ("the bind address", *bind != started.bind),
        ("the register address", *register_ip != started.register_ip),
        ("the client port", *client_port != started.client_port),
        ("the clients' login or limits", *client != started.client),
        ("the HTTP port", *http_port != started.http_port),
        ("the paths of TLS files", (client_tls, http_tls) != (&started.client_tls, &started.http_tls)),
        ("the admin port", *admin_port != started.admin_port),
        ("the admin login", *admin_login != started.admin_login),
        ("the manager", *manager != started.manager),
        ("the manager's cache folder", *cache_dir != started.cache_dir),
        ("ZooKeeper or the cluster", *cluster != started.cluster),
        ("the log folder", *log_dir != started.log_dir),
    ];
    let changed: Vec<_> =
        differences.into_iter().filter_map(|(what, differs)| differs.then_some(what)).collect();
    (!changed.is_empty()).then(|| format!("a restart is needed for the change to {}", changed.join(", ")))
}
