use std::fmt;
use std::str::FromStr;
use std::time::Duration;

const USUAL_PORT: u16 = 2181;

/// The ZooKeeper servers, parsed from text such as `a:2181,b:2181;c:2181/chroot`.
///
/// A list after a `;` is tried only when no server of those before it answers.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Ensemble {
    pub(crate) lists: Vec<Vec<String>>,
    pub(crate) chroot: String,
    pub(crate) session_timeout: Duration,
    /// `user:password`.
    pub(crate) digest: Option<String>,
}

impl Ensemble {
    /// How long ZooKeeper waits for a silent node. The default is 8 s.
    #[must_use]
    pub fn session_timeout(self, session_timeout: Duration) -> Self {
        Self { session_timeout, ..self }
    }

    /// Logs in by the `digest` scheme. The nodes that are then created are open to this login alone.
    #[must_use]
    pub fn login(self, user: &str, password: &str) -> Self {
        Self { digest: Some(format!("{user}:{password}")), ..self }
    }
}

impl FromStr for Ensemble {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (mut lists, mut chroot) = (Vec::new(), "");
        for list in text.split(';').filter(|list| !list.trim().is_empty()) {
            let (servers, path) = list.split_at(list.find('/').unwrap_or(list.len()));
            let path = path.trim().trim_end_matches('/');
            if path.split('/').skip(1).any(|part| matches!(part, "" | "." | "..") || part.contains(',')) {
                return Err(
                    "expected servers as host:port,host:port, and at most one /chroot after them".to_owned()
                );
            }
            if !path.is_empty() && !["", path].contains(&std::mem::replace(&mut chroot, path)) {
                return Err("the lists of servers name different chroots; give one".to_owned());
            }
            let servers = servers.split(',').map(str::trim).filter(|server| !server.is_empty());
            lists.push(
                servers
                    .map(with_port)
                    .collect::<Option<Vec<_>>>()
                    .ok_or("expected each server as host:port")?,
            );
        }
        if lists.is_empty() || lists.iter().any(Vec::is_empty) {
            return Err("expected servers as host:port,host:port".to_owned());
        }
        Ok(Self { lists, chroot: chroot.to_owned(), session_timeout: Duration::from_secs(8), digest: None })
    }
}

fn with_port(server: &str) -> Option<String> {
    let (host, port) = match server.rsplit_once(':').filter(|_| !server.ends_with(']')) {
        Some((host, port)) => (host, port.parse().ok()?),
        None => (server, USUAL_PORT),
    };
    let is_host = !host.is_empty() && host.chars().all(|c| c.is_ascii_alphanumeric() || ".-_:[]".contains(c));
    is_host.then(|| format!("{host}:{port}"))
}

impl fmt::Display for Ensemble {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let lists: Vec<_> = self.lists.iter().map(|list| list.join(",")).collect();
        write!(f, "{}{}", lists.join(";"), self.chroot)
    }
}

impl fmt::Debug for Ensemble {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Ensemble({self}, {:?})", self.session_timeout)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lists_ports_and_the_chroot_are_read() {
        let read = |text: &str| text.parse::<Ensemble>().map(|ensemble| ensemble.to_string());
        assert_eq!(read(" a , b:1 /x/y/ ; [::1] ;").unwrap(), "a:2181,b:1;[::1]:2181/x/y");
        assert_eq!(read("a/x;b/x").unwrap(), "a:2181;b:2181/x");
        for wrong in ["", "/x", "a:port", "a b", "a，b", "zk://a", "a/x,b/x", "a/x;b/y", "a/../x"] {
            assert!(read(wrong).is_err(), "{wrong}");
        }
        assert!(!format!("{:?}", "a".parse::<Ensemble>().unwrap().login("u", "hunter")).contains("hunter"));
    }
}
