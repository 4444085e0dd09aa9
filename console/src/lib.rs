//! Internal to canal: the manager that `canal manager` runs, and the web console.
//!
//! It holds the configuration of clusters, nodes and instances. Operators change it through `api`, and
//! nodes read it through `polling`. `service` passes each change through the rules of `registry` and the
//! checks of `validation` and `placement`, and then writes it to `store`. Orders for running nodes go through `nodes`.
//!
//! `pages` serves the folder `web`, for the manager and for `canal run`.

mod api;
mod error;
mod nodes;
mod pages;
mod placement;
mod polling;
mod properties;
mod record;
mod registry;
mod secrets;
mod service;
mod store;
mod validation;

use std::path::Path;
use std::sync::{Arc, Mutex, PoisonError};

use canal_protocol::login::hash_password;
use canal_server::{Listener, web};
use canal_web::{Login, guarded};

use crate::error::{Error, Result};
pub use crate::pages::server_pages;
use crate::service::Service;
pub use crate::store::OpenError;

/// A manager on its database. Its clones are the same manager.
#[derive(Clone)]
pub struct Manager(Arc<Mutex<Service>>);

impl Manager {
    /// Opens the database at `path`, or creates it.
    pub fn open(path: &Path) -> Result<Self, OpenError> {
        Ok(Self(Arc::new(Mutex::new(Service::open(path)?))))
    }

    /// Serves nodes and operators until the future is dropped.
    pub async fn serve(&self, listener: Listener, user: &str, password: &str) {
        let mut login = Login::default();
        login.user = user.to_owned();
        login.password_hash = hash_password(password).into();
        let api = api::routes(self).merge(nodes::routes(self, user, password));
        let for_operators = guarded(api, login.clone()).merge(pages::manager_pages());
        web::serve(listener, for_operators.merge(polling::routes(self, login))).await;
    }

    /// Runs `work` alone, and to its end even if the caller leaves.
    async fn with<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Service) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let service = self.0.clone();
        // The service changes its state in one last step, so a panic spoils nothing.
        let work = move || work(&mut service.lock().unwrap_or_else(PoisonError::into_inner));
        tokio::task::spawn_blocking(work).await.map_err(Error::internal)?
    }
}
