//! A server's configuration: its own settings, and the layers that its instances stand on.

use std::cell::RefCell;
use std::path::Path;
use std::{fmt, io};

use canal_server::{InstanceSettings, check_destination};

use super::destinations::{Destination, Mode, destination};
use super::input::{Document, Overrides};
use super::layer::Role;
use super::problem::{Place, Warning};
use super::server::{self, ServerSettings};
use super::spelling::Spelling;
use super::stack::Stack;
use super::{Result, parse, table};

/// A server's configuration. Instances are read from it one by one, so that a broken one stops no other.
#[derive(Clone)]
#[non_exhaustive]
pub struct ServerConfig {
    /// The settings that the server has once.
    pub settings: ServerSettings,
    warnings: Vec<Warning>,
    pub(super) stack: Stack,
}

impl ServerConfig {
    /// Reads the text of a main file. Relative paths start from `dir`, and `read_file` is asked for each
    /// password file. Nothing else is read, here or in [`Self::parse_instance`].
    #[doc(hidden)]
    pub fn parse(
        dir: &Path,
        main: &Document,
        overrides: &Overrides,
        read_file: fn(&Path) -> io::Result<String>,
    ) -> Result<Self> {
        let (overrides, main) = (parse::overrides(overrides, main)?, parse::document(main, Role::Main)?);
        Self::new(Stack { dir: dir.to_owned(), overrides, main, remote: None, read_file })
    }

    /// This configuration on top of the server text that a manager holds, in place of any earlier one.
    pub fn with_remote(&self, remote: &Document) -> Result<Self> {
        Self::new(Stack { remote: Some(parse::document(remote, Role::Main)?), ..self.stack.clone() })
    }

    fn new(stack: Stack) -> Result<Self> {
        let layers = [&stack.overrides, &stack.main].into_iter().chain(&stack.remote);
        let warnings = RefCell::new(layers.flat_map(|layer| layer.warnings.clone()).collect());
        let view = stack.view(None, None, None, &warnings);
        let settings = server::assemble(&view)?;
        destination(&view)?;
        for name in &settings.listed {
            destination(&view.of_destination(name))?;
        }
        Ok(Self { settings, warnings: warnings.into_inner(), stack })
    }

    /// What deserves a look in the main file and the overrides.
    pub fn warnings(&self) -> &[Warning] {
        &self.warnings
    }

    /// What the main file says about the destination `name`, listed or not.
    pub fn destination(&self, name: &str) -> Result<Destination> {
        destination(&self.stack.view(Some(name), None, None, &RefCell::default()))
    }

    /// The mode of a destination that has none of its own.
    pub(crate) fn default_mode(&self) -> Result<Mode> {
        Ok(destination(&self.stack.view(None, None, None, &RefCell::default()))?.mode)
    }

    /// The admin password's hash in the letter case of the file, as Canal sends it to a manager.
    pub(crate) fn admin_hash_as_written(&self) -> String {
        let hash = self.settings.admin_login.password_hash.expose();
        let warnings = RefCell::default();
        let written = self.stack.view(None, None, None, &warnings).value(table::ADMIN_HASH);
        let written = written.map(|value| value.text).ok().filter(|text| text.eq_ignore_ascii_case(hash));
        written.unwrap_or_else(|| hash.to_ascii_uppercase())
    }

    /// The instance `name`, from the text of its `local` file and the `remote` text that a manager holds.
    pub fn parse_instance(
        &self,
        name: &str,
        local: Option<&Document>,
        remote: Option<&Document>,
    ) -> Result<(InstanceSettings, Vec<Warning>)> {
        let (settings, warnings) = self.instance_spelling(name, local, remote)?.assemble();
        Ok((settings?, warnings))
    }

    pub(crate) fn spelling(&self) -> Spelling<'_> {
        Spelling::of_server(&self.stack)
    }

    pub(crate) fn instance_spelling<'a>(
        &'a self,
        name: &'a str,
        local: Option<&Document>,
        remote: Option<&Document>,
    ) -> Result<Spelling<'a>> {
        self.check_name(name)?;
        Spelling::of_instance(&self.stack, name, local, remote)
    }

    pub(super) fn check_name(&self, name: &str) -> Result<()> {
        check_destination(name).map_err(|error| Place::whole(self.settings.conf_dir.display()).error(error))
    }
}

impl fmt::Debug for ServerConfig {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ServerConfig").field("settings", &self.settings).finish_non_exhaustive()
    }
}
