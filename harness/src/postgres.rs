//! A throwaway PostgreSQL server.

use std::fs::{self, File};
use std::os::unix::fs::{PermissionsExt, chown};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use tokio_postgres::{Client, Config, NoTls};

use crate::janitor::{Janitor, hand_over};
use crate::{Authority, Target, eventually, free_port};

/// Commits reach the kernel but not the disk, so they survive [`Postgres::kill`].
const QUICK: &[&str] = &["fsync=off", "full_page_writes=off", "shared_buffers=32MB"];

/// A server on a free loopback port, ended and removed on drop. [`Target::USER`] owns [`Postgres::DATABASE`], and
/// logs in by SCRAM.
pub struct Postgres {
    port: u16,
    folder: PathBuf,
    /// Whom the server runs as, if not as ourselves.
    user: Option<u32>,
    settings: Vec<String>,
    server: Option<Child>,
    janitor: Janitor,
}

impl Postgres {
    pub const DATABASE: &str = "reports";

    /// Starts an empty server. `settings` are such as `work_mem=64MB`.
    pub async fn start(settings: &[&str]) -> Self {
        Self::start_durable(&[QUICK, settings].concat()).await
    }

    /// With the server's own defaults, by which each commit reaches the disk.
    pub async fn start_durable(settings: &[&str]) -> Self {
        let (janitor, folder) = Janitor::with_folder("canal-pg-", "QUIT");
        let user = hand_over(&folder);
        let settings = settings.iter().map(ToString::to_string).collect();
        let mut postgres = Self { port: free_port(), folder, user, settings, server: None, janitor };
        let mut setup = postgres.command("initdb");
        setup.args(["--no-sync", "--username=postgres", "--encoding=UTF8", "--locale=C"]);
        let status = setup.args(["--auth-local=trust", "--auth-host=scram-sha-256"]).status();
        assert!(status.as_ref().is_ok_and(|it| it.success()), "initdb: {status:?}\n{}", postgres.log());
        postgres.resume().await;

        let (user, password) = (Target::USER, Target::PASSWORD);
        let client = postgres.connect("postgres").await.expect("the server has started");
        for sql in [
            format!("CREATE ROLE {user} LOGIN PASSWORD '{password}'"),
            format!("CREATE DATABASE {} OWNER {user}", Self::DATABASE),
        ] {
            client.batch_execute(&sql).await.expect("cannot set up PostgreSQL");
        }
        postgres
    }

    pub fn port(&self) -> u16 {
        self.port
    }

    /// What the server has logged.
    pub fn log(&self) -> String {
        String::from_utf8_lossy(&fs::read(self.folder.join("log")).unwrap_or_default()).into_owned()
    }

    /// A new connection to [`Postgres::DATABASE`] as the superuser, over the Unix socket.
    pub async fn client(&self) -> Client {
        let client = self.connect(Self::DATABASE).await;
        client.unwrap_or_else(|error| panic!("cannot connect to PostgreSQL: {error:?}\n{}", self.log()))
    }

    async fn connect(&self, database: &str) -> Result<Client, tokio_postgres::Error> {
        let mut config = Config::new();
        config.host_path(&self.folder).port(self.port).user("postgres").dbname(database);
        let (client, connection) = config.connect(NoTls).await?;
        tokio::spawn(connection);
        Ok(client)
    }

    /// Restarts the server with a certificate for `localhost` from `authority`, which it also trusts for those of
    /// clients. `rules` are the lines of `pg_hba.conf` for TCP.
    pub async fn secure(&mut self, authority: &Authority, rules: &str) {
        let (certificate, key) = authority.issue("localhost");
        let rules = format!("local all all trust\n{rules}\n");
        let files = [
            ("server.crt", certificate),
            ("server.key", key),
            ("ca.crt", authority.pem()),
            ("pg_hba.conf", rules),
        ];
        for (name, content) in files {
            let path = self.folder.join("data").join(name);
            fs::write(&path, content)
                .and_then(|()| fs::set_permissions(&path, fs::Permissions::from_mode(0o600)))
                .and_then(|()| chown(&path, self.user, self.user))
                .expect("cannot write");
        }
        self.settings.extend(["ssl=on", "ssl_ca_file=ca.crt"].map(String::from));
        self.stop().await;
        self.resume().await;
    }

    /// Shuts the server down cleanly.
    pub async fn stop(&mut self) {
        self.end(Signal::SIGINT);
    }

    /// Ends all of the server's processes as a crash would, so that it must recover at its next start.
    pub async fn kill(&mut self) {
        self.end(Signal::SIGQUIT);
    }

    /// Starts a stopped or killed server again, on the same port and data.
    pub async fn resume(&mut self) {
        assert!(self.server.is_none(), "the server is already running");
        let mut command = self.command("postgres");
        command.args(["-h", "127.0.0.1", "-p", &self.port.to_string(), "-k"]).arg(&self.folder);
        command.args(self.settings.iter().flat_map(|setting| ["-c", setting]));
        let mut server = command.spawn().expect("cannot run the server");
        self.janitor.watch(Some(&server));
        let exit =
            eventually("PostgreSQL to start", async || match server.try_wait().expect("cannot wait") {
                Some(status) => Some(Some(status)),
                None => self.connect("postgres").await.ok().map(|_| None),
            });
        let exit = exit.await;
        assert!(exit.is_none(), "PostgreSQL did not start ({exit:?}):\n{}", self.log());
        self.server = Some(server);
    }

    fn end(&mut self, signal: Signal) {
        if let Some(mut server) = self.server.take() {
            let _ = kill(Pid::from_raw(server.id().cast_signed()), signal);
            self.janitor.watch(None);
            let _ = server.wait();
        }
    }

    /// The program `name`, set to work inside this server's folder.
    fn command(&self, name: &str) -> Command {
        let log = || File::options().create(true).append(true).open(self.folder.join("log")).expect("no log");
        let mut command = Command::new(programs().join(name));
        command
            .env_clear()
            .env("TZ", "UTC")
            .current_dir(&self.folder)
            .arg("-D")
            .arg(self.folder.join("data"));
        command.stdin(Stdio::null()).stdout(log()).stderr(log());
        if let Some(user) = self.user {
            command.uid(user).gid(user);
        }
        command
    }
}

impl Drop for Postgres {
    fn drop(&mut self) {
        self.end(Signal::SIGQUIT);
    }
}

/// The folder of the server on the PATH, or else of Debian's newest.
fn programs() -> PathBuf {
    let versions = Path::new("/usr/lib/postgresql").read_dir().into_iter().flatten().flatten();
    let mut folders: Vec<_> = versions.map(|version| version.path().join("bin")).collect();
    folders.sort();
    let path = std::env::var_os("PATH").unwrap_or_default();
    let mut folders = std::env::split_paths(&path).chain(folders.into_iter().rev());
    folders.find(|it| it.join("postgres").is_file()).expect("PostgreSQL is missing; scripts/test installs it")
}
