//! Runs instances that the program itself defines, here from lines on standard input:
//!
//! ```text
//! orders 127.0.0.1:3306 shop\..*
//! orders 127.0.0.1:3306 shop\.orders
//! orders
//! ```
//!
//! The first line starts `orders`, the second reloads it, and the third stops it. The account is in
//! `MYSQL_USER` and `MYSQL_PASSWORD`, and Canal clients connect to port 11111.

use std::collections::BTreeMap;
use std::env;

use canal_instance_manager::{BoxError, ConfigSource, InstanceConfig, Monitor};
use canal_server::{ClientPortSettings, InstanceSettings, Server, SourceSettings, Storage};
use tokio::net::TcpListener;
use tokio::sync::watch;

/// Each destination's database address and table filter.
struct Directory(watch::Receiver<BTreeMap<String, (String, String)>>);

impl ConfigSource for Directory {
    async fn destinations(&mut self) -> Result<Vec<String>, BoxError> {
        Ok(self.0.borrow().keys().cloned().collect())
    }

    /// Canal's `findCanal` and `findFilter` in one.
    async fn definition(&mut self, destination: &str) -> Result<InstanceConfig, BoxError> {
        let (address, filter) =
            self.0.borrow().get(destination).cloned().ok_or("it has just been removed")?;
        let source =
            SourceSettings::new(address.parse()?, env::var("MYSQL_USER")?, env::var("MYSQL_PASSWORD")?);
        let mut settings = InstanceSettings::new(source, Storage::Files("data".into()));
        settings.filter.tables = filter.parse()?;
        Ok(InstanceConfig::new(settings))
    }

    async fn changed(&mut self) {
        if self.0.changed().await.is_err() {
            std::future::pending().await
        }
    }
}

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    tracing_subscriber::fmt::init();
    let (directory, reader) = watch::channel(BTreeMap::new());
    let typing = tokio::task::spawn_blocking(move || {
        for line in std::io::stdin().lines().map_while(Result::ok) {
            directory.send_modify(|entries| match *line.split_whitespace().collect::<Vec<_>>() {
                [name, address, filter] => {
                    drop(entries.insert(name.to_owned(), (address.to_owned(), filter.to_owned())))
                }
                [name] => drop(entries.remove(name)),
                _ => eprintln!("expected NAME ADDRESS FILTER, or NAME alone"),
            });
        }
    });

    let (server, listener) = (Server::new(), TcpListener::bind("127.0.0.1:11111").await?);
    let monitor = Monitor::start(Directory(reader), server.clone()).await;
    tokio::select! {
        () = server.serve_clients(listener, ClientPortSettings::default()) => {}
        ended = typing => ended?,
    }
    drop(monitor);
    Ok(server.shutdown().await?)
}
