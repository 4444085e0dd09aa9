//! Where a source is, how to log in to it and how its values are written.

use std::fmt;
use std::path::PathBuf;
use std::str::FromStr;
use std::time::Duration;

use canal_protocol::{GtidSet, Position};
use jiff::tz::{Offset, TimeZone};

use crate::PoolSettings;

/// One database whose binlog is followed.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct SourceSettings {
    /// The server to read from.
    pub node: Node,
    /// Other servers that can take its place.
    pub pool: PoolSettings,
    /// An account with SELECT, REPLICATION SLAVE and REPLICATION CLIENT.
    pub user: String,
    /// The account's password.
    pub password: Secret,
    /// The default database at login. It is not a filter.
    pub database: Option<String>,
    /// Resume by GTID set, and put the set in each entry.
    pub gtid: bool,
    /// The replica server id of the instance's first subscription. Others draw a random one.
    pub replica_id: Option<u32>,
    /// How long the link may stay silent. Heartbeats are asked for at a third of this.
    pub timeout: Duration,
    /// Accepted values of `binlog_format`, in upper case. Empty accepts any.
    pub binlog_formats: Vec<String>,
    /// Accepted values of `binlog_row_image`, in upper case. Empty accepts any.
    pub row_images: Vec<String>,
    /// Jump to the end of the binlog when the saved position is gone. This loses changes.
    pub skip_purged: bool,
    /// How far to step back in time when a cursor without GTIDs meets another server.
    pub fallback_interval: Duration,
}

impl SourceSettings {
    /// Settings that follow `address` from its present end.
    pub fn new(address: Address, user: impl Into<String>, password: impl Into<Secret>) -> Self {
        Self {
            node: Node::new(address),
            pool: PoolSettings::default(),
            user: user.into(),
            password: password.into(),
            database: None,
            gtid: false,
            replica_id: None,
            timeout: Duration::from_secs(30),
            binlog_formats: Vec::new(),
            row_images: Vec::new(),
            skip_purged: false,
            fallback_interval: Duration::from_secs(60),
        }
    }
}

/// One database server.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Node {
    /// Where it listens.
    pub address: Address,
    /// How the link to it is secured.
    pub tls: TlsSettings,
    /// Where to begin when no position is saved.
    pub start: Start,
}

impl Node {
    /// The server at `address`, without TLS, read from its present end.
    pub fn new(address: Address) -> Self {
        Self { address, tls: TlsSettings::default(), start: Start::End }
    }
}

/// A place in the binlog to begin at.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub enum Start {
    /// The present end.
    #[default]
    End,
    /// The transaction at this file and offset.
    At(Position),
    /// The first transaction logged at or after this time, in milliseconds since the epoch.
    Time(u64),
    /// As `Time`, looking only in the named file.
    TimeInFile(u64, String),
    /// Every transaction that is not in this set.
    After(GtidSet),
}

/// A host and a port.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Address {
    /// A name or an IP address, without brackets.
    pub host: String,
    /// The TCP port.
    pub port: u16,
}

impl Address {
    /// The address `host:port`.
    pub fn new(host: impl Into<String>, port: u16) -> Self {
        Self { host: host.into(), port }
    }
}

impl FromStr for Address {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        text.rsplit_once(':')
            .and_then(|(host, port)| {
                Some(Self::new(host.trim().trim_matches(['[', ']']), port.trim().parse().ok()?))
            })
            .filter(|address| !address.host.is_empty() && !address.host.contains(['/', '@', ' ']))
            .ok_or_else(|| "expected host:port, such as 127.0.0.1:3306".to_owned())
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { host, port } = self;
        if host.contains(':') { write!(f, "[{host}]:{port}") } else { write!(f, "{host}:{port}") }
    }
}

/// Text that is never printed.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Secret(String);

impl Secret {
    /// The text itself.
    pub fn expose(&self) -> &str {
        &self.0
    }
}

impl<T: Into<String>> From<T> for Secret {
    fn from(text: T) -> Self {
        Self(text.into())
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("<hidden>")
    }
}

/// TLS towards a database. All files are PEM.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct TlsSettings {
    /// Whether to encrypt, and what to verify.
    pub mode: SslMode,
    /// The certificates to trust. Without it, the system's are used.
    pub ca: Option<PathBuf>,
    /// A client certificate chain.
    pub certificate: Option<PathBuf>,
    /// The client certificate's key. Without it, the key is read from `certificate`.
    pub key: Option<PathBuf>,
    /// The allowed versions. Empty allows both.
    pub versions: Vec<TlsVersion>,
}

/// MySQL's `--ssl-mode`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum SslMode {
    /// No TLS.
    #[default]
    Disabled,
    /// TLS if the server offers it; the certificate is not checked.
    Preferred,
    /// TLS; the certificate is not checked.
    Required,
    /// TLS with a certificate from a trusted authority.
    VerifyCa,
    /// As `VerifyCa`, and the certificate must name the host.
    VerifyIdentity,
}

impl FromStr for SslMode {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text.to_ascii_uppercase().replace('-', "_").as_str() {
            "DISABLED" => Ok(Self::Disabled),
            "PREFERRED" => Ok(Self::Preferred),
            "REQUIRED" => Ok(Self::Required),
            "VERIFY_CA" => Ok(Self::VerifyCa),
            "VERIFY_IDENTITY" => Ok(Self::VerifyIdentity),
            _ => Err("expected DISABLED, PREFERRED, REQUIRED, VERIFY_CA or VERIFY_IDENTITY".to_owned()),
        }
    }
}

/// A version of TLS.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum TlsVersion {
    /// TLS 1.2.
    V1_2,
    /// TLS 1.3.
    V1_3,
}

/// How column values are written as text.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct ValueSettings {
    /// The zone of TIMESTAMP values. The default is the process's.
    pub time_zone: Zone,
    /// ENUM and SET as labels, in place of the index and the bit mask.
    pub enum_labels: bool,
}

/// A time zone, parsed from a name such as `Asia/Shanghai` or an offset such as `+08:00`.
#[derive(Clone, Debug, PartialEq)]
pub struct Zone(pub(crate) TimeZone);

impl Default for Zone {
    fn default() -> Self {
        Self(TimeZone::system())
    }
}

impl FromStr for Zone {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let offset = |text: &str| {
            let sign = if text.starts_with('-') { -1 } else { 1 };
            let digits = text.strip_prefix(['+', '-'])?;
            let (hours, minutes) = digits.split_once(':').unwrap_or((digits, "0"));
            let (hours, minutes) =
                (hours.parse::<u8>().ok()?, minutes.parse::<u8>().ok().filter(|m| *m < 60)?);
            Offset::from_seconds(sign * (i32::from(hours) * 3600 + i32::from(minutes) * 60)).ok()
        };
        // Java writes fixed offsets as `GMT+8`.
        let upper = text.to_ascii_uppercase();
        match offset(upper.trim_start_matches("GMT").trim_start_matches("UTC")) {
            Some(offset) => Ok(Self(TimeZone::fixed(offset))),
            None => TimeZone::get(text).map(Self).map_err(|_| {
                "expected a zone such as Asia/Shanghai or UTC, or an offset such as +08:00".to_owned()
            }),
        }
    }
}
