//! The two sides of a [`Monitor`](crate::Monitor): where definitions come from, and what runs them.

use canal_server::{InstanceSettings, Server};

/// Any error. Its text goes to the log and the status, so it must hold no secret.
pub type BoxError = Box<dyn std::error::Error + Send + Sync>;

/// One destination's definition.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct InstanceConfig {
    /// What the instance follows and delivers.
    pub settings: InstanceSettings,
    /// Start it at the first subscription.
    pub lazy: bool,
    /// What deserves a look. Each is logged once.
    pub warnings: Vec<String>,
}

impl InstanceConfig {
    /// An instance that starts at once.
    pub fn new(settings: InstanceSettings) -> Self {
        Self { settings, lazy: false, warnings: Vec::new() }
    }
}

/// Lists destinations and fetches their definitions.
pub trait ConfigSource: Send + 'static {
    /// The destinations that should run. An error leaves every instance as it is.
    fn destinations(&mut self) -> impl Future<Output = Result<Vec<String>, BoxError>> + Send;

    /// The definition of a destination that was just listed. An error leaves its instance as it is.
    fn definition(
        &mut self,
        destination: &str,
    ) -> impl Future<Output = Result<InstanceConfig, BoxError>> + Send;

    /// Returns when it is worth asking again. The future may be dropped unfinished.
    fn changed(&mut self) -> impl Future<Output = ()> + Send;

    /// Fetches now whatever it would otherwise learn at a later poll.
    #[doc(hidden)]
    fn catch_up(&mut self) -> impl Future<Output = ()> + Send {
        async {}
    }

    /// What is wrong with the source as a whole, though it still answers.
    fn problems(&self) -> Vec<String> {
        Vec::new()
    }
}

/// Starts, reloads and stops instances. Calls for one destination never overlap.
pub trait InstanceAction: Send + Sync + 'static {
    /// After an error it is called again, with backoff.
    fn start(
        &self,
        destination: &str,
        config: &InstanceConfig,
    ) -> impl Future<Output = Result<(), BoxError>> + Send;

    /// After an error the instance must run on as it was. It is then called again, with backoff.
    fn reload(
        &self,
        destination: &str,
        config: &InstanceConfig,
    ) -> impl Future<Output = Result<(), BoxError>> + Send;

    /// The instance counts as stopped even after an error.
    fn stop(&self, destination: &str) -> impl Future<Output = Result<(), BoxError>> + Send;

    /// Is told all that is now wrong with one destination, or with the source as a whole, on each change.
    fn report(&self, destination: Option<&str>, problems: &[String]) {
        let _ = (destination, problems);
    }
}

impl InstanceAction for Server {
    async fn start(&self, destination: &str, config: &InstanceConfig) -> Result<(), BoxError> {
        self.start_lazily(destination, config.settings.clone()).await?;
        if !config.lazy {
            self.wake(destination).await?;
        }
        Ok(())
    }

    async fn reload(&self, destination: &str, config: &InstanceConfig) -> Result<(), BoxError> {
        Server::reload(self, destination, config.settings.clone()).await?;
        if !config.lazy {
            self.wake(destination).await?;
        }
        Ok(())
    }

    async fn stop(&self, destination: &str) -> Result<(), BoxError> {
        Ok(Server::stop(self, destination).await?)
    }

    fn report(&self, destination: Option<&str>, problems: &[String]) {
        Server::report(self, destination, problems);
    }
}
