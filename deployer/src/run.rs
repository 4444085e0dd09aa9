//! `canal run`.

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::{Context, bail};
use canal_instance_manager::{FolderSource, Monitor, ServerSettings, TlsFiles};
use canal_server::admin::{self, Administration, Order};
use canal_server::{Certificate, Listener, Server, web};
use futures::future::OptionFuture;
use tokio::net::{TcpListener, TcpSocket};

use crate::conf::Conf;
use crate::log_files::LogFiles;

const BACKLOG: u32 = 1024;

pub(crate) async fn run(conf: &Conf, log_files: &LogFiles) -> anyhow::Result<()> {
    let termination = crate::signals::termination()?;
    let source = conf.open().await?;
    let server = source.settings().cluster.clone().map_or_else(Server::new, Server::in_cluster);
    let served = tokio::select! {
        served = serve(source, &server, log_files) => served,
        () = termination => Ok(()),
    };
    let saved = server.shutdown().await;
    served?;
    Ok(saved?)
}

async fn serve(source: FolderSource, server: &Server, log_files: &LogFiles) -> anyhow::Result<()> {
    let settings = source.settings().clone();
    let [clients, http, admin] =
        [("client", settings.client_port), ("HTTP", settings.http_port), ("admin", settings.admin_port)]
            .map(|(role, port)| port.map(|port| Port::reserve(role, &settings, port)).transpose());
    let (clients, http, admin) = (clients?, http?, admin?);
    let client_tls = certificate("client", clients.as_ref().and(settings.client_tls.as_ref())).await?;
    let http_tls = certificate("HTTP", http.as_ref().and(settings.http_tls.as_ref())).await?;
    if admin.is_some() {
        log_files.open(&settings.log_dir);
    }

    server.set_balancing(false);
    let monitor = Arc::new(Monitor::start(source, server.clone()).await);
    if settings.manager.is_none() && monitor.started_nothing() {
        bail!("no instance could be started; the reasons are above");
    }
    // Whoever finds a port open may count on the changes that are committed from then on.
    server.settled().await;
    // The client port comes last, so that it tells that all are open.
    let [admin, http, clients] = [admin, http, clients].map(|port| port.map(Port::listen).transpose());
    let (clients, http, admin) = (clients?, http?, admin?);
    let clients = clients.map(|socket| Listener::new(socket, client_tls));
    let http = http.map(|socket| Listener::new(socket, http_tls));
    server.set_balancing(true);
    let controller =
        Arc::new(Controller { server: server.clone(), monitor: monitor.clone(), is_running: true.into() });
    let ServerSettings { client, admin_login, log_dir, .. } = settings;
    let routes = server.http_routes(admin_login.clone(), web::orders(controller.clone()));
    let routes = routes.merge(canal_console::server_pages());
    tokio::join!(
        OptionFuture::from(clients.map(|listener| server.serve_clients(listener, client))),
        OptionFuture::from(http.map(|listener| web::serve(listener, routes))),
        OptionFuture::from(admin.map(|listener| admin::serve(
            listener,
            admin_login.clone(),
            log_dir,
            controller
        ))),
    );
    std::future::pending().await
}

async fn certificate(role: &str, files: Option<&TlsFiles>) -> anyhow::Result<Option<Certificate>> {
    let loading = OptionFuture::from(files.map(|files| Certificate::load(&files.certificate, &files.key)));
    loading.await.transpose().with_context(|| format!("the {role} port cannot use TLS"))
}

/// A port that is bound before any instance starts, so that a clash shows at once.
struct Port {
    role: &'static str,
    address: SocketAddr,
    socket: TcpSocket,
}

impl Port {
    fn reserve(role: &'static str, settings: &ServerSettings, port: u16) -> anyhow::Result<Self> {
        let address = SocketAddr::new(settings.bind, port);
        let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
        socket.set_reuseaddr(true)?;
        socket.bind(address).with_context(|| unusable(role, address))?;
        Ok(Self { role, address, socket })
    }

    fn listen(self) -> anyhow::Result<TcpListener> {
        let listener = self.socket.listen(BACKLOG).with_context(|| unusable(self.role, self.address))?;
        tracing::info!("the {} port is open at {}", self.role, self.address);
        Ok(listener)
    }
}

fn unusable(role: &str, address: SocketAddr) -> String {
    format!("the {role} port cannot open at {address} (stop what uses it, or configure another)")
}

/// Carries out the orders of the admin port and of the console.
struct Controller {
    server: Server,
    monitor: Arc<Monitor>,
    is_running: AtomicBool,
}

impl Administration for Controller {
    fn is_running(&self) -> bool {
        self.is_running.load(Ordering::Relaxed)
    }

    fn server(&self) -> &Server {
        &self.server
    }

    async fn order_server(&self, order: Order) -> bool {
        self.is_running.store(!matches!(order, Order::Stop), Ordering::Relaxed);
        self.monitor.order(None, order).await
    }

    async fn order_instance(&self, destination: &str, order: Order) -> bool {
        self.monitor.order(Some(destination), order).await
    }

    async fn refresh(&self) {
        self.monitor.refresh().await;
    }

    async fn release(&self, destination: &str) -> bool {
        self.server.release(destination).await.is_ok() || self.order_instance(destination, Order::Stop).await
    }
}
