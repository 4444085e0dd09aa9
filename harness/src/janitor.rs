//! Cleaning up after a server, however the test's process ends.

use std::io::Write;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};

/// Reads the server's current process id, and cleans up when its input closes. Even a signal closes that.
const SCRIPT: &str = r#"while read -r line; do pid=$line; done; [ -z "$pid" ] || { kill -"$2" "$pid"; sleep 1; }; rm -rf "$1""#;

/// Gives our own `folder` to the user and group as which a server runs in place of root, which it refuses. `None`
/// if we are not root.
#[cfg(feature = "full")]
pub(crate) fn hand_over(folder: &std::path::Path) -> Option<u32> {
    use std::os::unix::fs::{MetadataExt, chown};
    const NOBODY: u32 = 65_534;
    let user = (folder.metadata().expect("it was just made").uid() == 0).then_some(NOBODY);
    chown(folder, user, user).expect("cannot give the folder away");
    user
}

/// A process that ends a server and removes its folder, on drop at the latest.
pub(crate) struct Janitor(Child);

impl Janitor {
    /// Makes the folder. The server is ended by the signal of this name.
    pub(crate) fn with_folder(prefix: &str, signal: &str) -> (Self, PathBuf) {
        let folder = tempfile::TempDir::with_prefix(prefix).expect("cannot make a folder").keep();
        let process = Command::new("sh")
            .args(["-c", SCRIPT, "janitor"])
            .arg(&folder)
            .arg(signal)
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .process_group(0) // Out of reach of Ctrl-C.
            .spawn();
        (Self(process.expect("cannot run sh")), folder)
    }

    pub(crate) fn watch(&mut self, server: Option<&Child>) {
        if let Some(input) = &mut self.0.stdin {
            let _ = writeln!(input, "{}", server.map(|it| it.id().to_string()).unwrap_or_default());
        }
    }
}

impl Drop for Janitor {
    fn drop(&mut self) {
        // Waiting closes its input.
        let _ = self.0.wait();
    }
}
