//! A throwaway database server.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use crate::janitor::Janitor;
use crate::{Flavor, Session, eventually, free_port, test_home};

/// Raise this when a change here makes the cached data folders unfit.
const TEMPLATE_VERSION: u32 = 1;

/// Commits reach the kernel but not the disk, so they survive [`Database::kill`].
const QUICK: &[&str] = &[
    "--innodb-flush-log-at-trx-commit=2",
    "--innodb-flush-method=nosync",
    "--innodb-doublewrite=0",
    "--innodb-use-native-aio=0",
    "--innodb-buffer-pool-dump-at-shutdown=0",
    "--innodb-buffer-pool-load-at-startup=0",
    "--sync-binlog=0",
    "--performance-schema=OFF",
];

/// A server on a free loopback port, killed and removed on drop.
pub struct Database {
    flavor: Flavor,
    port: u16,
    folder: PathBuf,
    data_dir: PathBuf,
    options: Vec<String>,
    server: Option<Child>,
    janitor: Janitor,
}

impl Database {
    /// An account with only SELECT, REPLICATION SLAVE and REPLICATION CLIENT. Root has an empty password.
    pub const USER: &str = "canal";
    pub const PASSWORD: &str = "canal-Secret1";

    /// Starts an empty server in UTC, with server id 1 and a row binlog in `mysql-bin.NNNNNN`. MySQL logs no
    /// GTIDs. `options`, such as `--binlog-row-image=MINIMAL`, override any of that.
    pub async fn start(flavor: Flavor, options: &[&str]) -> Self {
        let template = template(flavor).await;
        let mut database = Self::new(flavor, &[&["--log-bin=mysql-bin", "--server-id=1"], options].concat());
        copy_folder(&template, &database.data_dir).expect("cannot copy the data folder");
        database.resume().await;
        database
    }

    fn new(flavor: Flavor, options: &[&str]) -> Self {
        let (janitor, folder) = Janitor::with_folder("canal-db-", "KILL");
        let options = options.iter().map(ToString::to_string).collect();
        Self {
            flavor,
            port: free_port(),
            data_dir: folder.join("data"),
            folder,
            options,
            server: None,
            janitor,
        }
    }

    pub fn flavor(&self) -> Flavor {
        self.flavor
    }

    pub fn port(&self) -> u16 {
        self.port
    }

    /// The folder that holds the binlog files.
    pub fn data_dir(&self) -> &Path {
        &self.data_dir
    }

    /// What the server has logged.
    pub fn log(&self) -> String {
        String::from_utf8_lossy(&fs::read(self.folder.join("log")).unwrap_or_default()).into_owned()
    }

    /// A new connection as root. It uses the Unix socket, so it works whatever TLS the server demands.
    pub async fn session(&self) -> Session {
        let session = Session::connect(self.flavor, &self.socket()).await;
        session.unwrap_or_else(|error| panic!("cannot connect to {}: {error:#}\n{}", self.flavor, self.log()))
    }

    /// The URL of the account [`Database::USER`].
    pub fn url(&self) -> String {
        format!("mysql://{}:{}@127.0.0.1:{}", Self::USER, Self::PASSWORD, self.port)
    }

    /// Feeds `script` to this server's own command-line client, as root. Gives what that printed, or its errors.
    pub async fn client(&self, options: &[&str], script: &str) -> Result<String, String> {
        let path = self.folder.join("script.sql");
        let script =
            fs::write(&path, script).and_then(|()| File::open(path)).expect("cannot write the script");
        let program = self.flavor.program(if self.flavor.is_mariadb() { "mariadb" } else { "mysql" });
        let mut client = tokio::process::Command::new(program);
        client.args(["--no-defaults", "--user=root", &option("socket", &self.socket())]).args(options);
        let output = client.stdin(script).output().await.expect("cannot run the client");
        let [printed, errors] =
            [output.stdout, output.stderr].map(|it| String::from_utf8_lossy(&it).into_owned());
        if output.status.success() && !errors.contains("ERROR") { Ok(printed) } else { Err(errors) }
    }

    /// Shuts the server down cleanly.
    pub async fn stop(&mut self) {
        // The server may hang up before it answers.
        let _ = self.session().await.try_run("SHUTDOWN").await;
        let server = self.server.as_mut().expect("the server is running");
        eventually("the server to stop", async || server.try_wait().expect("cannot wait")).await;
        self.end();
    }

    /// Ends the server as a crash would.
    pub async fn kill(&mut self) {
        self.end();
    }

    /// Starts a stopped or killed server again, on the same port and data.
    pub async fn resume(&mut self) {
        assert!(self.server.is_none(), "the server is already running");
        let (flavor, socket) = (self.flavor, self.socket());
        let server = self.command().args(&self.options).spawn().expect("cannot run the server");
        self.janitor.watch(Some(&server));
        let server = self.server.insert(server);
        let exit =
            eventually("the server to start", async || match server.try_wait().expect("cannot wait") {
                Some(status) => Some(Some(status)),
                None => Session::connect(flavor, &socket).await.ok().map(|_| None),
            });
        if let Some(status) = exit.await {
            panic!("{flavor} did not start ({status}):\n{}", self.log());
        }
    }

    /// A copy of all its files, binlogs included, for which it is stopped and started.
    pub async fn back_up(&mut self) -> tempfile::TempDir {
        let backup = tempfile::TempDir::with_prefix("canal-backup-").expect("cannot make a folder");
        self.stop().await;
        copy_folder(&self.data_dir, backup.path()).expect("cannot copy the data folder");
        self.resume().await;
        backup
    }

    /// Kills the server, and starts it on a copy of the data folder `copy`.
    pub async fn restore(&mut self, copy: &Path) {
        self.end();
        fs::remove_dir_all(&self.data_dir).expect("cannot remove the data folder");
        copy_folder(copy, &self.data_dir).expect("cannot copy the data folder");
        self.resume().await;
    }

    fn end(&mut self) {
        if let Some(mut server) = self.server.take() {
            let _ = server.kill();
            self.janitor.watch(None);
            let _ = server.wait();
        }
    }

    fn socket(&self) -> PathBuf {
        self.folder.join("socket")
    }

    /// `program`, set to work inside this server's folder.
    fn confined(&self, program: &Path) -> Command {
        let log = || File::options().create(true).append(true).open(self.folder.join("log")).expect("no log");
        let mut command = Command::new(program);
        command.env("TZ", "UTC").stdin(Stdio::null()).stdout(log()).stderr(log()).arg("--no-defaults");
        command.args([option("datadir", &self.data_dir), option("tmpdir", &self.folder)]).args(QUICK);
        command.arg(match self.flavor {
            Flavor::MySql57 | Flavor::MariaDb | Flavor::MariaDb11 => "--innodb-log-file-size=16M",
            Flavor::MySql80 | Flavor::MySql84 | Flavor::MySql9 => "--innodb-redo-log-capacity=32M",
        });
        if let (Flavor::MariaDb11, Some(prefix)) = (self.flavor, self.flavor.prefix()) {
            command.arg(option("basedir", &prefix));
        }
        command
    }

    fn command(&self) -> Command {
        let mut command = self.confined(&self.flavor.server());
        command.args([option("socket", &self.socket()), option("pid-file", &self.folder.join("pid"))]);
        command.args(["--bind-address=127.0.0.1", &format!("--port={}", self.port)]);
        // Without `--user`, the server refuses to run as root. Anyone else gets only a warning for it.
        command.args(["--user=root", "--default-time-zone=+00:00", "--max-allowed-packet=1G"]);
        command.arg("--secure-file-priv=").args(match self.flavor {
            Flavor::MySql57 => &[][..],
            // These builds default to utf8mb3, unlike Oracle's.
            Flavor::MySql80 | Flavor::MySql84 => &["--loose-mysqlx=OFF", "--character-set-server=utf8mb4"],
            Flavor::MySql9 => &["--loose-mysqlx=OFF", "--gtid-mode=OFF", "--enforce-gtid-consistency=OFF"],
            Flavor::MariaDb | Flavor::MariaDb11 => &["--binlog-format=ROW"],
        });
        if let (Flavor::MySql57, Some(prefix)) = (self.flavor, self.flavor.prefix()) {
            // This build does not find its own error messages and plugins.
            command.arg(option("plugin-dir", &prefix.join("lib/plugin")));
            command.arg(option("lc-messages-dir", &prefix.join("share/mysql")));
        }
        command
    }

    async fn initialise(&mut self) {
        let status = if self.flavor.is_mariadb() {
            let mut installer = self.confined(&self.flavor.program("mariadb-install-db"));
            installer.args(["--auth-root-authentication-method=normal", "--skip-test-db"]).status()
        } else {
            self.command().args(&self.options).arg("--initialize-insecure").status()
        };
        assert!(
            status.is_ok_and(|status| status.success()),
            "cannot set up {}:\n{}",
            self.flavor,
            self.log()
        );

        self.resume().await;
        let (user, password) = (Self::USER, Self::PASSWORD);
        let account = format!(
            "CREATE USER '{user}'@'%' IDENTIFIED BY '{password}';
             GRANT SELECT, REPLICATION SLAVE, REPLICATION CLIENT ON *.* TO '{user}'@'%'"
        );
        self.session().await.run(&account).await;
        self.stop().await;
        // Each copy then makes up its own server UUID.
        let _ = fs::remove_file(self.data_dir.join("auto.cnf"));
    }
}

impl Drop for Database {
    fn drop(&mut self) {
        self.end();
    }
}

/// The data folder that each server of this flavor starts from, made on first use.
async fn template(flavor: Flavor) -> PathBuf {
    let built = fs::metadata(flavor.server()).expect("cannot read the server's program").len();
    let templates = test_home().join("templates");
    // The program's size tells one build from another, as when the distribution upgrades MariaDB.
    let template = templates.join(format!("{flavor}-{built}-v{TEMPLATE_VERSION}"));
    if template.exists() {
        return template;
    }

    fs::create_dir_all(&templates).expect("cannot write to the test home");
    let lock = File::create(templates.join(format!("{flavor}.lock"))).expect("cannot write to the test home");
    let lock = tokio::task::spawn_blocking(move || lock.lock().map(|()| lock));
    let _held = lock.await.expect("locking does not panic").expect("cannot lock the template");
    if !template.exists() {
        let mut database = Database::new(flavor, &["--skip-log-bin"]);
        database.initialise().await;
        let partial = templates.join(format!("{flavor}.partial"));
        let _ = fs::remove_dir_all(&partial);
        copy_folder(&database.data_dir, &partial)
            .and_then(|()| fs::rename(&partial, &template))
            .expect("cannot save the template");
    }
    template
}

fn option(name: &str, path: &Path) -> String {
    format!("--{name}={}", path.display())
}

pub(crate) fn copy_folder(from: &Path, to: &Path) -> io::Result<()> {
    fs::create_dir_all(to)?;
    for entry in fs::read_dir(from)? {
        let entry = entry?;
        let target = to.join(entry.file_name());
        if entry.file_type()?.is_dir() {
            copy_folder(&entry.path(), &target)?;
        } else {
            fs::copy(entry.path(), target)?;
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use mysql_async::prelude::Queryable;

    use super::*;

    async fn grants_of_the_account(port: u16) -> String {
        let url =
            format!("mysql://{}:{}@127.0.0.1:{port}?prefer_socket=false", Database::USER, Database::PASSWORD);
        let mut connection = mysql_async::Conn::from_url(url).await.unwrap();
        connection.query::<String, _>("SHOW GRANTS").await.unwrap().concat()
    }

    #[tokio::test]
    async fn a_server_keeps_its_commits_through_a_stop_and_a_kill_and_leaves_nothing_behind() {
        for flavor in Flavor::all() {
            let mut database = Database::start(flavor, &[]).await;
            let grants =
                grants_of_the_account(database.port()).await.replace("BINLOG MONITOR", "REPLICATION CLIENT");
            assert!(
                grants.starts_with("GRANT SELECT, REPLICATION SLAVE, REPLICATION CLIENT ON *.* TO"),
                "{grants}"
            );
            let mut session = database.session().await;
            assert_eq!(session.binlog_end().await.0, "mysql-bin.000001");
            assert_eq!(session.value("SELECT @@binlog_format").await, "ROW");
            session.run("CREATE DATABASE d; CREATE TABLE d.t (id INT); INSERT INTO d.t VALUES (1)").await;
            let error = session.try_run("DO 1; DO 2; SELECT * FROM d.missing").await.unwrap_err();
            assert!(format!("{error:#}").contains("'d.missing' doesn't exist"), "{error:#}");

            database.stop().await;
            database.resume().await;
            database.session().await.run("INSERT INTO d.t VALUES (NULL)").await;
            database.kill().await;
            database.resume().await;
            let rows = database.session().await.rows("SELECT id FROM d.t ORDER BY id").await;
            assert_eq!(rows, [[None], [Some("1".to_owned())]]);

            let (folder, port) = (database.folder.clone(), database.port());
            drop(database);
            assert!(!folder.exists());
            assert!(std::net::TcpStream::connect(("127.0.0.1", port)).is_err());
        }
    }
}
