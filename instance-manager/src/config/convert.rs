//! Turns the `.properties` files of a folder into the equal TOML, and adds an adapter's sinks to that.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use canal_server::InstanceSettings;

use super::adapter::Translation;
use super::destinations::Mode;
use super::files::{self, INSTANCE, MAIN};
use super::input::{Document, Form, Overrides};
use super::keys::Key;
use super::layer::Role;
use super::literal::literal;
use super::problem::{ConfigError, Place, Warning};
use super::server_config::ServerConfig;
use super::table::{self, ALL, CANAL_DEFAULTS, Scope, Setting};
use super::value::Value;
use super::view::View;
use super::{Result, parse};

/// The TOML files that equal the `.properties` files of a configuration folder.
#[derive(Debug)]
pub struct Conversion {
    /// Each old file, and the text that replaces it.
    files: Vec<(PathBuf, Document)>,
    warnings: Vec<Warning>,
    /// The server as it will be.
    config: ServerConfig,
    /// The instances that run from a file of their own: its old path and its new text, and what that means.
    instances: BTreeMap<String, (PathBuf, Document, InstanceSettings)>,
}

impl Conversion {
    /// Converts `dir` in memory, and checks that old and new load to equal settings under `overrides`.
    ///
    /// No override gets into the text: a placeholder for an environment variable stays a placeholder.
    pub fn plan(dir: impl AsRef<Path>, overrides: &Overrides) -> Result<Self> {
        let old = ServerConfig::load(dir, overrides)?;
        let (dir, unheeded) = (&old.stack.dir, RefCell::default());
        let mut conversion = Self {
            files: Vec::new(),
            warnings: old.warnings().to_vec(),
            config: old.clone(),
            instances: BTreeMap::new(),
        };

        let defaults = of_files(old.stack.view(None, None, None, &unheeded));
        let main = conversion.add(files::require(dir, MAIN)?, |_| main_text(&defaults))?;
        let new = ServerConfig::parse(dir, &main, overrides, files::read_text)?;
        check_equal(&old.stack.main.place, &old.settings, &new.settings)?;
        if old.settings.manager.is_some() && old.stack.main.form == Form::Properties {
            let message = "the new file's keys beat the manager's; check that it sets just those that should";
            conversion.warnings.push(old.stack.main.place.warning(message));
        }

        let mut names = files::scan(&old.settings.conf_dir)?;
        names.extend(old.settings.listed.iter().cloned());
        for name in &names {
            let destination = old.destination(name)?;
            check_equal(&old.stack.main.place, &destination, &new.destination(name)?)?;
            let Some(path) = files::find(&old.settings.conf_dir.join(name), INSTANCE)? else {
                let settings =
                    |config: &ServerConfig| config.instance(name).ok().map(|(settings, _)| settings);
                check_equal(&old.stack.main.place, &settings(&old), &settings(&new))?;
                continue;
            };
            let before = files::read(&path)?;
            let after = conversion.add(path.clone(), |document| {
                let layer = parse::document(document, Role::Instance)?;
                instance_text(&of_files(old.stack.view(Some(name), Some(&layer), None, &unheeded)), &defaults)
            })?;
            let loaded = old.parse_instance(name, Some(&before), None);
            // Under a manager, the local file need not be complete.
            if destination.mode == Mode::Files || loaded.is_ok() {
                let ((settings, warnings), place) = (loaded?, Place::whole(&before.origin));
                check_equal(&place, &settings, &new.parse_instance(name, Some(&after), None)?.0)?;
                conversion.warnings.extend(warnings);
                if destination.mode == Mode::Files {
                    conversion.instances.insert(name.clone(), (path, after, settings));
                }
            }
        }
        conversion.config = new;
        Ok(conversion)
    }

    /// Adds the sinks that take the place of the adapter whose `application.yml` is in `dir`: all, or none of them.
    pub fn add_adapter(&mut self, dir: &Path, overrides: &Overrides) -> Result<(), Vec<ConfigError>> {
        let settings = self.instances.iter().map(|(name, (.., settings))| (name.clone(), settings.clone()));
        let Translation { sinks, faults, mut warnings, .. } =
            Translation::of(dir, overrides, &settings.collect());
        if !faults.is_empty() {
            self.warnings.extend(warnings);
            return Err(faults);
        }
        let mut files = self.files.clone();
        for (name, (text, place)) in sinks {
            let (path, old, _) = &self.instances[&name];
            let new = Document::toml(&old.origin, format!("{}\n{text}", old.text.trim_end()));
            let (settings, found) =
                self.config.parse_instance(&name, Some(&new), None).map_err(|fault| vec![fault])?;
            canal_server::check_instance(&settings).map_err(|error| vec![place.error(error)])?;
            let is_about_sinks =
                |it: &Warning| it.origin() == &*new.origin && it.line() > Some(old.text.lines().count());
            warnings.extend(found.into_iter().filter(is_about_sinks));
            files.retain(|(other, _)| other != path);
            files.push((path.clone(), new));
        }
        self.files = files;
        self.warnings.extend(warnings);
        Ok(())
    }

    /// The file at `path` as TOML. `convert` is called unless it is TOML already.
    fn add(&mut self, path: PathBuf, convert: impl FnOnce(&Document) -> Result<String>) -> Result<Document> {
        let old = files::read(&path)?;
        if old.form == Form::Toml {
            return Ok(old);
        }
        let new = Document::toml(&path.with_extension("toml").display().to_string(), convert(&old)?);
        self.files.push((path, new.clone()));
        Ok(new)
    }

    /// The path and the text of each new file. The text holds the passwords that the old file held.
    pub fn files(&self) -> impl Iterator<Item = (PathBuf, &str)> {
        self.files.iter().map(|(old, new)| (successor(old), new.text.as_str()))
    }

    /// What deserves a look in the old files. A key that has no effect is not carried over.
    pub fn warnings(&self) -> &[Warning] {
        &self.warnings
    }

    /// Writes the new files with the rights of the old ones, and keeps those under a name that ends in `.bak`.
    ///
    /// Nothing is lost, and a failure puts back what was there.
    pub fn apply(&self) -> Result<()> {
        for (done, (old, new)) in self.files.iter().enumerate() {
            if let Err(error) = replace(old, &new.text) {
                for (old, _) in &self.files[..done] {
                    // The first failure is the one to report; at worst the backup stays where it is.
                    if fs::rename(backup(old), old).is_ok() && successor(old) != *old {
                        let _ = fs::remove_file(successor(old));
                    }
                }
                let message = format!("cannot be replaced: {error}; put that right and convert again");
                return Err(Place::whole(old.display()).error(message));
            }
        }
        Ok(())
    }
}

fn successor(old: &Path) -> PathBuf {
    let is_toml = old.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("toml"));
    if is_toml { old.to_owned() } else { old.with_extension("toml") }
}

fn backup(old: &Path) -> PathBuf {
    old.with_added_extension("bak")
}

fn replace(old: &Path, text: &str) -> io::Result<()> {
    if backup(old).try_exists()? {
        return Err(io::Error::other(format!("{} is in the way", backup(old).display())));
    }
    // A temporary file is its owner's alone until it has the old file's rights.
    let mut file = tempfile::NamedTempFile::new_in(old.parent().unwrap_or(old))?;
    file.write_all(text.as_bytes())?;
    file.as_file().set_permissions(fs::metadata(old)?.permissions())?;
    file.as_file().sync_all()?;
    let new = successor(old);
    if new == old {
        // A server that scans the folder must never find it without the file.
        fs::copy(old, backup(old))?;
        return file
            .persist(old)
            .map(drop)
            .map_err(io::Error::from)
            .inspect_err(|_| drop(fs::remove_file(backup(old))));
    }
    let _: File = file.persist_noclobber(&new)?;
    fs::rename(old, backup(old)).inspect_err(|_| drop(fs::remove_file(new)))
}

fn check_equal<T: PartialEq>(place: &Place, old: &T, new: &T) -> Result<()> {
    let message = "the TOML would not mean the same; write out the placeholders in paths, or convert by hand";
    if old == new { Ok(()) } else { Err(place.error(message)) }
}

/// `view` without the overrides.
fn of_files(mut view: View) -> View {
    view.0.layers.retain(|(layer, _)| layer.is_file);
    view.0.server_layers.retain(|(layer, _)| layer.is_file);
    view.0.keeps_placeholders = true;
    view
}

fn rows(is_wanted: impl Fn(&Setting) -> bool) -> impl Iterator<Item = &'static Setting> {
    ALL.iter()
        .copied()
        .filter(move |setting| !setting.toml.is_empty() && setting.scope != Scope::Sink && is_wanted(setting))
}

fn main_text(view: &View) -> Result<String> {
    let mut writer = Writer::default();
    for setting in rows(|_| true) {
        let value = view.value(setting)?;
        let default = Value { text: setting.default.to_owned(), form: Form::Toml, ..value.clone() };
        let differs_by_form = CANAL_DEFAULTS.iter().any(|row| row.0 == setting);
        // A cluster has other defaults.
        let has_database = view.value(table::CLUSTER_URL)?.is_set();
        let is_implied = setting == table::STORAGE
            && (has_database || view.value(table::ZOOKEEPER)?.is_set())
            || setting == table::TAKEOVER_DELAY && has_database && value.is_set();
        if differs_by_form || is_implied || literal(&value) != literal(&default) {
            writer.set(if setting.scope == Scope::Server { "" } else { "instance." }, setting.toml, &value);
        }
    }
    writer.sinks("instance.", view, None)?;
    writer.members("instance.sources", &members(view)?, &[]);
    let names = view.home.entries.keys().filter_map(|key| match Key::of(key) {
        Key::OfDestination(name) => Some(name),
        _ => None,
    });
    for name in names.collect::<BTreeSet<_>>() {
        let view = view.of_destination(name);
        for setting in rows(|setting| setting.scope == Scope::Destination) {
            let value = view.value(setting)?;
            if view.is_own(&value) {
                writer.set(&format!("destination.{}.", toml::Value::from(name)), setting.toml, &value);
            }
        }
    }
    Ok(writer.finish())
}

/// What `view` has that `defaults` lacks.
fn instance_text(view: &View, defaults: &View) -> Result<String> {
    let mut writer = Writer::default();
    for setting in rows(|setting| !setting.is_for_main_file()) {
        let value = view.value(setting)?;
        if literal(&value) != literal(&defaults.value(setting)?) {
            writer.set("", setting.toml, &value);
        }
    }
    writer.sinks("", view, Some(defaults))?;
    writer.members("sources", &members(view)?, &members(defaults)?);
    Ok(writer.finish())
}

/// What one member of a group has of its own: literals by their key in `[[sources]]`.
type Member = Vec<(&'static str, String)>;

fn members(view: &View) -> Result<Vec<Member>> {
    let mut members = Vec::new();
    for view in view.members().into_iter().map(|member| view.of_member(member)) {
        let values = rows(Setting::is_for_source).map(|setting| view.value(setting));
        let own = values.collect::<Result<Vec<_>>>()?.into_iter().filter(|value| view.is_own(value));
        members.push(own.map(|it| (it.setting.toml.trim_start_matches("source."), literal(&it))).collect());
    }
    Ok(members)
}

/// Lines by section, in the order of first use.
#[derive(Default)]
struct Writer(Vec<(String, String)>);

impl Writer {
    fn set(&mut self, prefix: &str, path: &str, value: &Value) {
        let path = format!("{prefix}{path}");
        let (section, name) = path.rsplit_once('.').unwrap_or(("", &path));
        self.line(section, name, &literal(value));
    }

    fn sinks(&mut self, prefix: &str, view: &View, inherited: Option<&View>) -> Result<()> {
        for ((section, name), literal) in super::sinks::convert::lines(view, inherited)? {
            self.line(&format!("{prefix}{section}"), &name, &literal);
        }
        Ok(())
    }

    fn line(&mut self, section: &str, name: &str, literal: &str) {
        let line = format!("{name} = {literal}\n");
        match self.0.iter_mut().find(|(known, _)| known == section) {
            Some((_, lines)) => *lines += &line,
            None => self.0.push((section.to_owned(), line)),
        }
    }

    /// Members are matched with `inherited` ones by their place in the list; a blank hides what is inherited.
    fn members(&mut self, section: &str, members: &[Member], inherited: &[Member]) {
        if members == inherited {
            return;
        }
        for index in 0..members.len().max(inherited.len()) {
            let [own, inherited] =
                [members, inherited].map(|list| list.get(index).map_or(&[][..], Vec::as_slice));
            let hidden = inherited.iter().filter(|(key, _)| own.iter().all(|(own, _)| own != key));
            let lines = own.iter().map(|(key, literal)| format!("{key} = {literal}\n"));
            let lines = lines.chain(hidden.map(|(key, _)| format!("{key} = \"\"\n")));
            self.0.push((format!("[{section}]"), lines.collect()));
        }
    }

    fn finish(self) -> String {
        let (top, sections): (Vec<_>, Vec<_>) =
            self.0.into_iter().partition(|(section, _)| section.is_empty());
        let sections = sections.into_iter().map(|(section, lines)| format!("[{section}]\n{lines}"));
        top.into_iter().map(|(_, lines)| lines).chain(sections).collect::<Vec<_>>().join("\n")
    }
}
