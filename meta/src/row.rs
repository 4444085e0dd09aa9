//! A destination's cursors and schema history in a cluster's database.

use std::cell::RefCell;
use std::path::PathBuf;

use canal_cluster::Tenure;
use canal_cluster_mysql::{ClusterDatabase, Record, Token};
use canal_model::ErrorKind;
use tokio::runtime::Handle;

use crate::backend::{Backend, CURSORS, HISTORY};
use crate::parts::{self, Parts};
use crate::{Error, Result};

const REMEDY: &str =
    "set that column to NULL: the cursors stay, and definitions are read from the server again";

/// Every call blocks, so it belongs on one of Tokio's blocking threads.
pub(crate) struct Row {
    place: Place,
    record: RefCell<Record>,
    /// The next cursors that are written are the first.
    is_beginning: bool,
}

struct Place {
    /// What messages call the row.
    name: String,
    tenure: Option<Tenure>,
}

/// The history of a record that is in use.
struct History<'a>(&'a Place, &'a mut Record);

impl Place {
    fn failure(&self, error: canal_model::Error) -> Error {
        if error.kind != ErrorKind::Interrupted {
            return Error::Unreachable(error.to_string());
        }
        self.tenure.iter().for_each(Tenure::start_over);
        Error::Overwritten(self.name.clone())
    }

    fn path_of(&self, name: &str) -> PathBuf {
        format!("the `{}` of {}", if name == HISTORY { "history" } else { "cursors" }, self.name).into()
    }
}

impl Row {
    /// For reading only, beside any owner, unless there is a `tenure`.
    pub(crate) fn peek(
        database: &ClusterDatabase,
        destination: &str,
        tenure: Option<Tenure>,
    ) -> Result<Self> {
        let place = Place { name: format!("{destination} in {database}"), tenure };
        let token = place.tenure.as_ref().and_then(Tenure::token);
        let record = Handle::current().block_on(Record::read(database, destination, token));
        Ok(Self { record: record.map_err(|error| place.failure(error))?.into(), place, is_beginning: false })
    }

    /// Without a `tenure`, refuses a destination that has an owner.
    pub(crate) fn open(
        database: &ClusterDatabase,
        destination: &str,
        tenure: Option<Tenure>,
    ) -> Result<Self> {
        let mut row = Self::peek(database, destination, tenure)?;
        match (row.record.get_mut().owner.take(), &row.place.tenure) {
            (Some(owner), None) => Err(Error::Owned { destination: destination.to_owned(), owner }),
            _ => Ok(row),
        }
    }

    fn with_history<T>(&self, work: impl AsyncFnOnce(&mut History<'_>) -> Result<T>) -> Result<T> {
        Handle::current().block_on(work(&mut History(&self.place, &mut self.record.borrow_mut())))
    }
}

impl Backend for Row {
    fn path_of(&self, name: &str) -> PathBuf {
        self.place.path_of(name)
    }

    fn read(&self, name: &str) -> Result<Option<Vec<u8>>> {
        if name == CURSORS {
            return Ok(
                Some(self.record.borrow().cursors.clone().into_bytes()).filter(|text| !text.is_empty())
            );
        }
        self.with_history(async |history| parts::read(history).await)
    }

    fn replace(&mut self, name: &str, bytes: &[u8]) -> Result<()> {
        if name == HISTORY {
            return self.with_history(async |history| parts::replace(history, bytes).await);
        }
        let write =
            self.record.get_mut().set_cursors(String::from_utf8_lossy(bytes).into(), self.is_beginning);
        Handle::current().block_on(write).map_err(|error| self.place.failure(error))
    }

    fn append_at(&self, _: &str, _: u64, bytes: &[u8]) -> Result<()> {
        self.with_history(async |history| parts::append(history, bytes).await)
    }

    fn begin_first_save(&mut self) -> Result<()> {
        self.is_beginning = true;
        Ok(())
    }

    fn is_in_first_save(&self) -> bool {
        !self.record.borrow().has_run
    }

    fn is_known_to_have_run(&self) -> bool {
        let token = self.place.tenure.as_ref().and_then(Tenure::token::<Token>);
        token.is_some_and(|token| token.has_run) || self.record.borrow().has_run
    }

    fn is_logged(&self) -> bool {
        true
    }
}

impl Parts for History<'_> {
    fn head(&self) -> Option<&[u8]> {
        Some(self.1.history.as_bytes()).filter(|head| !head.is_empty())
    }

    async fn set_head(&mut self, head: String) -> Result<()> {
        self.1.set_history(head).await.map_err(|error| self.0.failure(error))
    }

    async fn part_names(&self) -> Result<Vec<String>> {
        self.1.parts().await.map_err(|error| self.0.failure(error))
    }

    async fn part(&self, part: &str) -> Result<Option<Vec<u8>>> {
        self.1.part(part).await.map_err(|error| self.0.failure(error))
    }

    async fn add_part(&mut self, part: &str, bytes: &[u8]) -> Result<()> {
        self.1.add_part(part, bytes).await.map_err(|error| self.0.failure(error))
    }

    async fn remove_part(&mut self, part: &str) -> Result<()> {
        self.1.remove_part(part).await.map_err(|error| self.0.failure(error))
    }

    fn damage(&self, cause: impl ToString) -> Error {
        Error::Damaged { path: self.0.path_of(HISTORY), cause: cause.to_string(), remedy: REMEDY }
    }
}
