//! Every version of every record, in one redb file.

use std::fs::{self, File, Permissions};
use std::io;
use std::ops::RangeInclusive;
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

use redb::backends::FileBackend;
use redb::{Database, ReadableDatabase, ReadableTable, ReadableTableMetadata, TableDefinition, TableError};

use crate::record::{Id, Kind, Record};
use crate::registry::Registry;

const FORMAT_VERSION: u64 = 1;
const OWNER_ONLY: u32 = 0o600;
const CACHE_BYTES: usize = 16 << 20;
const MAX_FORMER_NODES: u64 = 10_000;

const FORMAT: TableDefinition<&str, u64> = TableDefinition::new("format");
/// By kind and name. A deleted record keeps its number, so that an edit of it never fits a new namesake.
const NEWEST: TableDefinition<(&str, &str), u64> = TableDefinition::new("newest");
/// A [`Record`] in JSON, by kind, name and version.
const VERSIONS: TableDefinition<(&str, &str, u64), &[u8]> = TableDefinition::new("versions");
/// The name, ip and admin port of each [`FormerNode`], oldest first. It is missing until there is one.
const FORMER_NODES: TableDefinition<u64, (&str, &str, u16)> = TableDefinition::new("former nodes");

type Result<T, E = redb::Error> = std::result::Result<T, E>;

/// The database cannot be used. It prints the cause and the remedy.
#[derive(Debug, thiserror::Error)]
#[error("{}: {message}", path.display())]
pub struct OpenError {
    path: PathBuf,
    message: String,
}

/// Where a node was before it was deleted or given another address. A server may still run there.
pub(crate) struct FormerNode<'a> {
    pub name: &'a str,
    pub ip: &'a str,
    pub admin_port: u16,
}

pub(crate) struct Store(Database);

impl Store {
    pub(crate) fn open(path: &Path) -> Result<(Self, Registry), OpenError> {
        let failed = |message| OpenError { path: path.to_owned(), message };
        let explained = |error| failed(explain(&error));
        let store = Self::open_file(path).map_err(explained)?;
        let format = store.format().map_err(explained)?;
        if format != FORMAT_VERSION {
            let known = format!("this canal reads only {FORMAT_VERSION}");
            return Err(failed(format!("its format is version {format}, and {known}; upgrade canal")));
        }
        let registry = store.newest().map_err(explained)?;
        // A copy from a backup may have wider rights.
        let narrowed = fs::set_permissions(path, Permissions::from_mode(OWNER_ONLY));
        narrowed.map_err(|error| explained(error.into()))?;
        Ok((store, registry))
    }

    fn open_file(path: &Path) -> Result<Self> {
        path.parent().map_or(Ok(()), fs::create_dir_all)?;
        let mut builder = Database::builder();
        builder.set_cache_size(CACHE_BYTES).set_check_integrity_on_open(true);
        let file = match File::options().read(true).write(true).create_new(true).mode(OWNER_ONLY).open(path) {
            // This refuses a file that was cut to nothing. Taking it for new would stop every instance.
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {
                return Ok(Self(builder.open(path)?));
            }
            file => file?,
        };
        let database = builder.create_with_backend(FileBackend::new(file))?;
        let transaction = database.begin_write()?;
        transaction.open_table(FORMAT)?.insert("version", FORMAT_VERSION)?;
        transaction.open_table(NEWEST)?;
        transaction.open_table(VERSIONS)?;
        transaction.commit()?;
        Ok(Self(database))
    }

    fn format(&self) -> Result<u64> {
        let table = self.0.begin_read()?.open_table(FORMAT)?;
        let version = table.get("version")?.map(|version| version.value());
        version.ok_or_else(|| damaged("it has no format version"))
    }

    fn newest(&self) -> Result<Registry> {
        let (transaction, mut registry) = (self.0.begin_read()?, Registry::default());
        let (newest, versions) = (transaction.open_table(NEWEST)?, transaction.open_table(VERSIONS)?);
        for row in newest.iter()? {
            let (key, version) = row?;
            let (plural, name) = key.value();
            let kind = Kind::ALL.into_iter().find(|kind| kind.plural() == plural);
            let kind = kind.ok_or_else(|| damaged("it has a record of an unknown kind"))?;
            if let Some(json) = versions.get((plural, name, version.value()))? {
                registry.insert(Id::new(kind, name), decode(json.value())?);
            }
        }
        Ok(registry)
    }

    /// What `view` makes of each version of `id` in `range`, oldest first.
    pub(crate) fn versions<T>(
        &self,
        id: &Id,
        range: RangeInclusive<u64>,
        view: impl Fn(Record) -> T,
    ) -> Result<Vec<T>> {
        let table = self.0.begin_read()?.open_table(VERSIONS)?;
        let rows = table.range(key(id, *range.start())..=key(id, *range.end()))?;
        rows.map(|row| decode(row?.1.value()).map(&view)).collect()
    }

    /// Whether there is or was a record `id`.
    pub(crate) fn has_had(&self, id: &Id) -> Result<bool> {
        let newest = self.0.begin_read()?.open_table(NEWEST)?;
        Ok(newest.get((id.kind.plural(), id.name.as_str()))?.is_some())
    }

    /// Gives `record` the next version of `id`, and returns once it is on the disk.
    pub(crate) fn append(&self, id: &Id, record: &mut Record) -> Result<()> {
        let transaction = self.0.begin_write()?;
        {
            let (mut newest, name) = (transaction.open_table(NEWEST)?, (id.kind.plural(), id.name.as_str()));
            record.version = newest.get(name)?.map_or(0, |version| version.value()) + 1;
            newest.insert(name, record.version)?;
            let json = serde_json::to_vec(record).map_err(io::Error::other)?;
            transaction.open_table(VERSIONS)?.insert(key(id, record.version), json.as_slice())?;
        }
        Ok(transaction.commit()?)
    }

    pub(crate) fn delete(&self, id: &Id) -> Result<()> {
        let transaction = self.0.begin_write()?;
        transaction.open_table(VERSIONS)?.retain_in(key(id, 0)..=key(id, u64::MAX), |_, _| false)?;
        Ok(transaction.commit()?)
    }

    pub(crate) fn add_former_node(&self, node: &FormerNode) -> Result<()> {
        let transaction = self.0.begin_write()?;
        {
            let mut table = transaction.open_table(FORMER_NODES)?;
            let number = table.last()?.map_or(0, |(number, _)| number.value() + 1);
            table.insert(number, (node.name, node.ip, node.admin_port))?;
            if table.len()? > MAX_FORMER_NODES {
                table.pop_first()?;
            }
        }
        Ok(transaction.commit()?)
    }

    /// The ip and admin port of the newest one that is wanted.
    pub(crate) fn former_node(
        &self,
        is_wanted: impl Fn(&FormerNode) -> bool,
    ) -> Result<Option<(String, u16)>> {
        let table = match self.0.begin_read()?.open_table(FORMER_NODES) {
            Err(TableError::TableDoesNotExist(_)) => return Ok(None),
            table => table?,
        };
        for row in table.iter()?.rev() {
            let (_, row) = row?;
            let (name, ip, admin_port) = row.value();
            if is_wanted(&FormerNode { name, ip, admin_port }) {
                return Ok(Some((ip.to_owned(), admin_port)));
            }
        }
        Ok(None)
    }
}

fn key(id: &Id, version: u64) -> (&str, &str, u64) {
    (id.kind.plural(), &id.name, version)
}

fn decode(json: &[u8]) -> Result<Record> {
    // The parser's message might quote a password.
    serde_json::from_slice(json).map_err(|_| damaged("a record cannot be read"))
}

fn damaged(cause: &str) -> redb::Error {
    redb::Error::Corrupted(cause.to_owned())
}

fn explain(error: &redb::Error) -> String {
    match error {
        redb::Error::DatabaseAlreadyOpen => {
            "another process has it open; stop that one, or choose another file".to_owned()
        }
        redb::Error::Io(cause) if cause.raw_os_error().is_some() => {
            format!("{cause}; check the path, its rights and the disk")
        }
        _ => {
            format!("it is damaged, or not a manager's database ({error}); restore a backup, or move it away")
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_later_format_is_refused() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("manager.redb");
        let (store, _) = Store::open(&path).unwrap();
        let transaction = store.0.begin_write().unwrap();
        transaction.open_table(FORMAT).unwrap().insert("version", 2).unwrap();
        transaction.commit().unwrap();
        drop(store);
        let error = Store::open(&path).err().unwrap().to_string();
        assert!(error.contains("its format is version 2") && error.ends_with("upgrade canal"), "{error}");
    }

    #[test]
    fn a_changed_byte_gives_an_error_or_the_newest_record() {
        let folder = tempfile::tempdir().unwrap();
        let (path, id) = (folder.path().join("manager.redb"), Id::new(Kind::Instance, "a"));
        let (store, _) = Store::open(&path).unwrap();
        for content in ["old", "new"] {
            store.append(&id, &mut Record { content: content.to_owned(), ..Record::default() }).unwrap();
        }
        drop(store);
        let (whole, mut rng, mut refused) = (fs::read(&path).unwrap(), fastrand::Rng::with_seed(6), 0);
        let used: Vec<_> = (0..whole.len()).filter(|&at| whole[at] != 0).collect();
        for _ in 0..100 {
            let (mut bytes, at) = (whole.clone(), used[rng.usize(..used.len())]);
            bytes[at] ^= rng.u8(1..);
            fs::write(&path, bytes).unwrap();
            match Store::open(&path) {
                Ok((_, registry)) => {
                    assert_eq!(registry.find(&id).map(|it| &*it.content), Some("new"), "{at}")
                }
                Err(_) => refused += 1,
            }
        }
        assert!(refused > 0);
    }
}
